"""The function that an estimator maximises. To add an estimator, subclass `Criterion`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.constraints.feasible_set import FeasibleSet
from mlekit.core.diagnosis.concavity import compute_search_radius, find_nonconcave_parameters
from mlekit.core.multistart import LocalOptimum
from mlekit.optimize.differences import CENTRAL_STEP, compute_central_differences
from mlekit.optimize.objective import Objective, Point
from mlekit.warning_control import suppress_warnings

type ArrayFunction = Callable[[Array], Array]
type Bounds = tuple[Array, Array]  # lower, upper

SCORE_DERIVATIVE_STEP = 1e-3  # in standard errors


class Criterion(ABC):
    """Q(θ) = Σ wᵢ qᵢ(θ), the objective of an extremum estimator.

    For maximum likelihood the contribution qᵢ is the log-density of observation i. Any other Q
    should be scaled likewise, so that it falls by about ½ one standard error from its maximum.
    A subclass with `weights` also overrides `compute_scores` and `with_weights`. Otherwise only
    `evaluate_contributions` is required. All else has a default that uses finite differences.
    """

    weights: Array | None = None  # the wᵢ; None for all ones. FunctionCriterion shows their use.
    has_scores: bool = True  # False if only the sum Q is known, and nothing of single observations
    is_likelihood: bool = True  # if not, there is no AIC, and messages speak of moments
    is_concave: bool = False  # in some parametrisation, so that a local maximum is global
    is_efficient: bool = False  # whether 2 ΔQ is χ² under a robust covariance, as in efficient GMM

    # Optional exact derivatives of Q, weights included.
    compute_gradient: ArrayFunction | None = None
    compute_hessian: ArrayFunction | None = None
    compute_jacobian: ArrayFunction | None = None  # a row for each contribution
    compute_expected_information: ArrayFunction | None = None
    compute_outer_product: ArrayFunction | None = None  # Σ wᵢ sᵢsᵢᵀ, without storing the scores

    @abstractmethod
    def evaluate_contributions(self, theta: Array) -> Any:
        """Return the weighted contributions wᵢ qᵢ(θ), or their sum."""

    def compute_scores(
        self, theta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        """Return the derivative of each unweighted qᵢ (a row) along each column of `directions`.

        The columns are about one standard error long. `noise` is the rounding error in Q.
        """
        return differentiate_rows(self.evaluate_contributions, theta, directions, bounds, noise)

    def compute_bread_factor(self, theta: Array, hessian_factor: Array, noise: float) -> Array:
        """Return F with F Fᵀ equal to the sandwich's bread, given such a factor of (−H)⁻¹."""
        return hessian_factor

    def compute_information_rows(self, theta: Array, directions: Array) -> Array | None:
        """Return Z, with ZᵀZ the information along `directions`; None if there is no such design.

        Z has a row for each observation, or several blocks of such rows.
        """
        return None

    def iter_score_derivatives(
        self, theta: Array, directions: Array, steps: Array, bounds: Bounds, noise: float
    ) -> Iterator[Array]:
        """Yield the derivative of `compute_scores` along each column of `steps`; NaN if unknown."""
        scores = self.compute_scores(theta, directions, bounds, noise)
        length = max(SCORE_DERIVATIVE_STEP, noise ** (1 / 4))
        for step in length * steps.T:
            sign = 1 if ((bounds[0] <= theta + step) & (theta + step <= bounds[1])).all() else -1
            if ((bounds[0] <= (point := theta + sign * step)) & (point <= bounds[1])).all():
                yield (
                    sign * (self.compute_scores(point, directions, bounds, noise) - scores) / length
                )
            else:
                yield scores * np.nan

    def with_weights(self, weights: Array) -> Criterion:
        """Return the criterion with other `weights`, for a bootstrap resample."""
        return FunctionCriterion(self.evaluate_contributions, weights, self.is_likelihood)

    def clear_cache(self) -> None:  # noqa: B027
        """Discard memoised values, so that the next evaluation calls the user's function."""

    # The remaining methods let a criterion use its structure in the search and the diagnosis.

    def get_linearization(self) -> Callable[[Array], tuple[Array, Array]] | None:
        """For Q = −½ rᵀr, return θ ↦ (r, ∂r/∂θ), which selects the Gauss-Newton method."""
        return None

    def has_finite_maximum(self, inverse_hessian_factor: Array) -> bool:
        """Return True if concavity and this Hessian prove a strict maximum without any probe."""
        return False

    def refine_diagnosis(self, objective: Objective, optimum: LocalOptimum) -> LocalOptimum:
        """Apply the criterion's own optimality conditions, after the general ones."""
        return optimum

    def find_nonconcave_parameters(
        self, objective: Objective, point: Point, optimum: LocalOptimum, scales: Array
    ) -> list[int]:
        """Return the coordinates of `objective` along which a higher maximum may lie."""
        return find_nonconcave_parameters(objective, point, scales, optimum.linear_predictors)

    def compute_search_radius(self, point: Point, scales: Array) -> Array:
        """Return how far each parameter must move to change a single contribution markedly."""
        return compute_search_radius(point, scales)

    def adjust_start(self, objective: Objective, feasible_set: FeasibleSet, x0: Array) -> Array:
        """Return the point from which a local search requested at `x0` should begin."""
        return x0

    def find_lazy_constraints(
        self, theta: Array, imposed: Constraints | None
    ) -> Constraints | None:
        """Return the constraints that are imposed only once `theta` reaches them, if any."""
        return None


@dataclass(frozen=True, eq=False)
class FunctionCriterion(Criterion):
    """A criterion from a function that returns the unweighted contributions, or their sum."""

    function: Callable[[Array], Any]
    weights: Array | None = None
    is_likelihood: bool = True
    has_scores: bool = True
    compute_gradient: ArrayFunction | None = None
    compute_hessian: ArrayFunction | None = None
    compute_jacobian: ArrayFunction | None = None

    @property
    def evaluate_contributions(self) -> Callable[[Array], Any]:  # type: ignore[override]
        """The weighted function itself: a method around it would add a call to each evaluation."""
        if self.weights is None:
            return self.function
        return partial(_apply_weights, self.function, self.weights)

    def compute_scores(
        self, theta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        # A formula for the scores may be undefined on a bound where the contributions have a limit.
        if self.compute_jacobian is not None:
            scores = self.compute_jacobian(theta) @ directions
            if np.isfinite(scores.sum()):
                return scores
        function = self.function
        if self.weights is not None:
            function = partial(_apply_weights, function, self.weights > 0)
        return differentiate_rows(function, theta, directions, bounds, noise)

    def with_weights(self, weights: Array) -> FunctionCriterion:
        return replace(
            self, weights=weights, compute_gradient=None, compute_hessian=None,
            compute_jacobian=None,
        )  # fmt: skip


def differentiate_rows(
    function: Callable[[Array], Any], theta: Array, directions: Array, bounds: Bounds, noise: float
) -> Array:
    """Return central differences of each element of `function`, with a step of noise^(1/3)."""
    step_length = max(CENTRAL_STEP, noise ** (1 / 3))
    with suppress_warnings():
        objective = Objective(function, *bounds)
        if not np.count_nonzero((theta == bounds[0]) | (theta == bounds[1])):
            return compute_central_differences(objective, theta, directions, step_length)
        # In a corner of the bounds, only the coordinates are sure to admit a finite difference.
        scales = np.linalg.norm(directions, axis=1)
        moves = scales > 0
        steps = np.diag(scales)[:, moves]
        derivatives = compute_central_differences(objective, theta, steps, step_length)
    return derivatives @ (directions[moves] / scales[moves, None])


def _apply_weights(function: Callable[[Array], Any], weights: Array, theta: Array) -> Array:
    """A row with weight 0 contributes 0, even if its value is NaN."""
    return np.where(weights, weights * np.ravel(function(theta)), 0.0)
