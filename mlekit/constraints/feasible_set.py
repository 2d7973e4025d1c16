"""The parameter values that the bounds and constraints allow, and the multipliers at one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from mlekit.arrays import Array
from mlekit.constraints.constraints import CONSTRAINT_ROUNDING_RTOL, Constraints
from mlekit.linalg import abs_or_one, find_independent_rows
from mlekit.optimize.differences import compute_directional_gradient, compute_scales
from mlekit.optimize.objective import Objective

MIN_MULTIPLIER = 1e-6  # in f per scale: no more than the error of a differenced gradient
MAX_SCALE_TO_MAGNITUDE = 1e9  # the objective does not depend on a parameter with a larger ratio


@dataclass(frozen=True, eq=False)
class FeasibleSet:
    """The x with lower <= x <= upper that meet the constraints."""

    names: Sequence[str]
    lower: Array
    upper: Array
    constraints: Constraints | None

    @cached_property
    def all_constraints(self) -> Constraints:
        """The constraints in the order given, and then the bounds."""
        bounds = Constraints.from_bounds(self.lower, self.upper, self.names)
        return bounds if self.constraints is None else self.constraints + bounds

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The lower and upper limits that bounds and single-parameter constraints set."""
        lower, upper, constraints = self.lower.copy(), self.upper.copy(), self.all_constraints
        for i, j in zip(*np.nonzero(constraints.matrix * constraints.bounds[:, None])):
            # A plain minus could give −0.0.
            limit = 0.0 - constraints.constant[i] / constraints.matrix[i, j]
            if constraints.equality[i] or constraints.matrix[i, j] < 0:
                lower[j] = max(lower[j], limit)
            if constraints.equality[i] or constraints.matrix[i, j] > 0:
                upper[j] = min(upper[j], limit)
        # The same value reached by two roundings is no conflict.
        is_crossed = (upper < lower) & np.isclose(
            upper, lower, rtol=CONSTRAINT_ROUNDING_RTOL, atol=0
        )
        return lower, np.where(is_crossed, lower, upper)

    def contains(self, x: Array, scales: Array) -> bool:
        return bool((self.all_constraints.compute_violation(x, np.diag(scales)) <= 0).all())

    def find_active_set(self, x: Array, scales: Array) -> Array:
        """Return the mask of constraints that are active at `x`, equalities included."""
        return self.all_constraints.compute_violation(x, np.diag(scales)) >= 0

    def compute_scales(self, objective: Objective, x: Array) -> Array:
        """Return each parameter's approximate standard error if all the others were known.

        One that f does not depend on takes its scale from the constraints that involve it.
        """
        scales = (
            np.zeros(len(x))
            if objective.hessian is None
            else abs(objective.hessian(x).diagonal()) ** -0.5
        )
        if not ((scales > 0) & (scales < np.inf)).all():
            scales = compute_scales(
                Objective(objective.function, self.lower, self.upper, calls=objective.calls), x
            )
        if (is_unused := scales > MAX_SCALE_TO_MAGNITUDE * np.maximum(abs(x), 1)).any():
            J = abs(self.all_constraints.compute_jacobian(x))
            implied = (J[:, ~is_unused] @ scales[~is_unused])[:, None] / J
            implied = np.where(implied > 0, implied, np.inf).min(axis=0, initial=np.inf)
            scales = np.where(is_unused, np.where(implied < np.inf, implied, abs_or_one(x)), scales)
        return scales

    def compute_multipliers(
        self, objective: Objective, x: Array, scales: Array
    ) -> tuple[Array, float]:
        """Return the λ of the KKT conditions, −∇f = Σ λᵢ ∇cᵢ over the active constraints.

        An inequality must have λᵢ >= 0. Also returns the residual of ∇f that this causes, per
        scale, which is zero at a minimum. Of redundant constraints, the first has the multiplier.
        """
        constraints, result = self.all_constraints, np.zeros(len(self.all_constraints))
        active = np.flatnonzero(self.find_active_set(x, scales))
        J = constraints.compute_jacobian(x)[active] * scales
        is_constrained = J.any(axis=0)
        if not is_constrained.any():
            return result, 0.0
        unfixed = Objective(
            objective.function,
            self.lower,
            self.upper,
            objective.sign,
            objective.gradient,
            calls=objective.calls,
        )
        g = -compute_directional_gradient(unfixed, x, np.diag(scales)[:, is_constrained])
        norms = abs_or_one(np.linalg.norm(J, axis=1))
        J, inequality = J[:, is_constrained] / norms[:, None], ~constraints.equality[active]
        equalities_first = np.argsort(inequality, kind="stable")
        independent = equalities_first[find_independent_rows(J[equalities_first])]
        multipliers, kkt_residual = np.zeros(len(active)), 0.0
        multipliers[independent] = np.linalg.lstsq(J[independent].T, np.nan_to_num(g))[0]
        if (multipliers[inequality] < 0).any():
            # Solve again with λ >= 0. An equality's λ has either sign, so it is plus − minus.
            equal, free_residual = (
                independent[~inequality[independent]],
                np.linalg.norm(g - multipliers @ J),
            )
            solution, residual = nnls(np.vstack([J[inequality], J[equal], -J[equal]]).T, g)
            ends = np.cumsum([inequality.sum(), len(equal)])
            multipliers[inequality], plus, minus = np.split(solution, ends)
            multipliers[equal], kkt_residual = (
                plus - minus,
                np.sqrt(max(residual**2 - free_residual**2, 0)),
            )
        result[active] = np.where(abs(multipliers) < MIN_MULTIPLIER, 0, multipliers / norms)
        return result, kkt_residual
