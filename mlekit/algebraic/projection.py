"""Project a point onto a set of constraints, as a Pyomo model for Ipopt."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.constraints.trees import evaluate_tree
from mlekit.linalg import find_independent_rows

OPTIONS = {"tol": 1e-10, "max_iter": 200, "mu_strategy": "adaptive", "nlp_scaling_method": "none"}
QP_OPTIONS = dict.fromkeys(["jac_c_constant", "jac_d_constant", "hessian_constant"], "yes")
PROJECTION_FEASIBILITY_TOL = 1e-6  # in z
MAX_PROJECTION_STARTS = 6  # before nonlinear constraints are reported as infeasible
MAX_RESCALINGS = 6  # of the constraints, from one start
MAX_START_DRAWS = 400  # in the search for a start at which the constraints are defined


class ProjectionResult(NamedTuple):
    """The solution, or None; and whether any feasible point was found."""

    x: Array | None
    is_feasible: bool


@dataclass(frozen=True)
class Projection:
    """Minimize |z − target|² / 2 over the z for which x = centre + factor @ z is feasible."""

    constraints: Constraints
    centre: Array
    factor: Array
    target: Array

    def compute_point(self, z: Array) -> Array:
        return self.centre + self.factor @ z

    def select_constraints(self, selection: Any) -> Projection:
        return replace(self, constraints=self.constraints.select_rows(selection))

    def solve(self, feasibility_only: bool = False) -> ProjectionResult:
        found_feasible = False
        for z in islice(self._iter_starts(), MAX_PROJECTION_STARTS):
            # The constraints are scaled by their gradients at the start, which may change greatly.
            for _ in range(MAX_RESCALINGS):
                initial_norms = self._linearize_constraints(z)[2]
                z, is_active, has_converged = self._run_ipopt(z)
                # Ipopt stops slightly inside the active inequalities, so project onto them.
                x = self.compute_point(z)
                projected = self.constraints.select_rows(is_active).project_point(x, self.factor)
                x = projected if has_converged and np.isfinite(projected).all() else x
                violation = self.constraints.compute_violation(x, self.factor)
                is_feasible = bool((violation <= PROJECTION_FEASIBILITY_TOL).all())
                is_scaled = np.allclose(
                    np.log10(self._linearize_constraints(z)[2] / initial_norms), 0, atol=1
                )
                if is_feasible and (feasibility_only or (has_converged and is_scaled)):
                    return ProjectionResult(x, True)
                found_feasible |= is_feasible
                if is_scaled or not has_converged:
                    break
        return ProjectionResult(None, found_feasible)

    def _linearize_constraints(self, z: Array) -> tuple[Array, Array, Array]:
        """Return each constraint's value and gradient over the gradient's norm, and that norm."""
        x = self.compute_point(z)
        normals = self.constraints.compute_jacobian(x) @ self.factor
        norms = np.linalg.norm(normals, axis=1)
        norms[~np.isfinite(norms) | (norms == 0)] = 1.0
        return self.constraints.values(x) / norms, normals / norms[:, None], norms

    def _run_ipopt(self, start: Array) -> tuple[Array, Array, bool]:
        """Return Ipopt's last iterate, the constraints active there, and whether it converged."""
        import pyomo.core as pyo
        from pyomo.core.expr import LinearExpression

        from mlekit.algebraic.backends import solve_model

        def build_affine(constant: Any, weights: Array) -> Any:
            terms = [w * v for w, v in zip(weights.tolist(), model.step.values()) if w]
            return LinearExpression([float(constant), *terms])

        def get_function(name: str) -> Any:
            return abs if name == "abs" else getattr(pyo, name)

        constraints, (values, normals, norms) = self.constraints, self._linearize_constraints(start)
        # Ipopt fails on redundant equalities.
        equalities = np.flatnonzero(constraints.equality).tolist()
        equalities.sort(key=lambda i: not constraints.linear[i])
        imposed = np.flatnonzero(~constraints.equality & normals.any(axis=1)).tolist()
        imposed += [equalities[i] for i in find_independent_rows(normals[equalities])]
        # Its tolerances are absolute, so the step is scaled by the remaining distance.
        violations = np.where(constraints.equality, abs(values), values)
        scale = max(violations.max(), *abs(self.target - start)) / 100 or 1.0

        model = pyo.ConcreteModel()
        model.step = pyo.Var(range(len(start)), initialize=0.0)  # z = start + scale * step
        targets = zip(model.step.values(), ((self.target - start) / scale).tolist())
        model.distance = pyo.Objective(expr=sum((v - target) ** 2 for v, target in targets) / 2)
        nonlinear, x = constraints.select_rows(~constraints.linear), self.compute_point(start)
        model.x = pyo.Expression(
            nonlinear.get_parameter_indices(),
            rule=lambda _, j: build_affine(x[j], scale * self.factor[j]),
        )
        model.rows = pyo.ConstraintList()
        for i in imposed:
            if constraints.linear[i]:
                body = build_affine(values[i] / scale, normals[i])
            else:
                tree = constraints.comparisons[i].build_residual()
                body = evaluate_tree(tree, model.x, get_function) / float(scale * norms[i])
            model.rows.add((0.0 if constraints.equality[i] else None, body, 0.0))
        _, rows, result = solve_model(model, OPTIONS if len(nonlinear) else OPTIONS | QP_OPTIONS)

        z = start + scale * np.array([variable.value for variable in model.step.values()])
        multipliers = np.zeros(len(values))
        if len(result.duals):
            multipliers[[imposed[row.index() - 1] for row in rows]] = -scale * result.duals
        # An interior-point method drives either the multiplier or the slack to zero.
        slacks = -constraints.compute_violation(self.compute_point(z), self.factor)
        is_active = constraints.equality | (multipliers >= slacks)
        return z, is_active, result.status.condition == "optimal"

    def _iter_starts(self) -> Iterator[Array]:
        """Yield points at which every constraint has a finite value and gradient."""
        if self.constraints.linear.all():
            yield self.target
            return
        rng, centre, inverse = np.random.default_rng(0), self.centre, np.linalg.pinv(self.factor)
        std_errors = abs(self.factor).sum(axis=1)
        magnitudes = abs(centre) + std_errors
        for attempt in range(MAX_START_DRAWS):
            draw = rng.normal(size=len(centre))
            if attempt == 0:  # the centre, perturbed off any saddle point
                x = centre + 1e-3 * std_errors * draw
            elif attempt == 1:  # its reflection
                x = -centre + 1e-3 * magnitudes * draw
            else:  # alternately positive or signed, in the parameters' scale or in units of 1
                scale = magnitudes if attempt % 4 < 2 else 1.0
                scale = scale * 10 ** rng.normal(0, min(attempt / 8, 2))
                x = scale * (abs(draw) if attempt % 2 else draw)
            values, normals, _ = self._linearize_constraints(z := inverse @ (x - centre))
            if np.isfinite(values).all() and np.isfinite(normals).all():
                yield z
