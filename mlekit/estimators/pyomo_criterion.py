"""A Pyomo model's log-likelihood or moments, as functions of its structural parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mlekit.algebraic.implicit import ImplicitFunction, ImplicitModel
from mlekit.algebraic.implicit_constraints import ImplicitConstraints
from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.constraints.feasible_set import FeasibleSet
from mlekit.core.criterion import Bounds, Criterion
from mlekit.core.problem import project_to_interior
from mlekit.optimize.objective import Objective

INTERIOR_POINT_SLACK_TOL = 1e-4  # in standard errors: Ipopt stops this near an active constraint


@dataclass(frozen=True, eq=False)
class PyomoCriterion(Criterion):
    """ℓ(θ, y(θ)), where equalities define y. `rows` has the contributions, or only their sum."""

    model: ImplicitModel
    implicit_constraints: ImplicitConstraints
    rows: sparse.csr_array
    weights: Array | None = None
    has_scores: bool = True

    @cached_property
    def total(self) -> ImplicitFunction:
        weights = np.ones(self.rows.shape[0]) if self.weights is None else self.weights
        return ImplicitFunction(self.model, sparse.csr_array([weights @ self.rows]))

    def evaluate_contributions(self, theta: Array) -> Any:
        state = self.model.solve(theta)
        values = state.evaluation.compute_values(self.rows)
        return values if self.weights is None else np.where(self.weights, self.weights * values, 0)

    def compute_gradient(self, theta: Array) -> Array:  # type: ignore[override]
        return self.total.compute_gradient(theta)

    def compute_hessian(self, theta: Array) -> Array:  # type: ignore[override]
        return self.total.compute_hessian(theta)

    def compute_scores(
        self, theta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        scores = self.model.solve(theta).compute_jacobian(self.rows) @ directions
        return scores if self.weights is None else np.where(self.weights[:, None], scores, 0)

    def with_weights(self, weights: Array) -> PyomoCriterion:
        return replace(self, weights=weights)

    def adjust_start(self, objective: Objective, feasible_set: FeasibleSet, x0: Array) -> Array:
        """Return the nearest point on the constraints that are nearly active at `x0`."""
        if feasible_set.constraints is None:
            return x0
        constraints, axes = (
            feasible_set.all_constraints,
            np.diag(feasible_set.compute_scales(objective, x0)),
        )
        is_active = constraints.equality | (
            abs(constraints.compute_violation(x0, axes)) < INTERIOR_POINT_SLACK_TOL
        )
        x = constraints.select_rows(is_active).project_point(x0, axes) if is_active.any() else x0
        return x if (project_to_interior(objective, x) == x).all() and objective(x) < np.inf else x0

    def find_lazy_constraints(self, theta: Array, imposed: Constraints | None) -> Constraints:
        return self.implicit_constraints.select_nearly_active(theta, imposed)


@dataclass(frozen=True, eq=False)
class PyomoMoments:
    """The gᵢ(θ, y(θ)). `rows` has `moment_count` consecutive expressions for each observation."""

    model: ImplicitModel
    rows: sparse.csr_array
    moment_count: int

    def evaluate_rows(self, theta: Array) -> Array:
        values = self.model.solve(theta).evaluation.compute_values(self.rows)
        return values.reshape(-1, self.moment_count)

    def compute_jacobian(self, theta: Array, weights: Array) -> Array:
        """Return G = Σ wᵢ ∂gᵢ/∂θ."""
        sums = sparse.kron(weights[None], sparse.eye_array(self.moment_count), "csr") @ self.rows
        return self.model.solve_at_iterate(theta).compute_jacobian(sums)

    def compute_hessian(self, theta: Array, weights: Array, multipliers: Array) -> Array:
        """Return the Hessian of `multipliers @ g`."""
        return self.model.solve(theta).compute_hessian(np.kron(weights, multipliers) @ self.rows)
