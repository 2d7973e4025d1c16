"""The `gradient` argument of `mle`: its shape, its check, and the Hessian that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.boundary_extrapolation import BoundaryExtrapolation
from mlekit.core.criterion import ArrayFunction, Bounds, FunctionCriterion, differentiate_rows
from mlekit.core.diagnosis.status import Status
from mlekit.core.layout import ParameterLayout
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem
from mlekit.core.validation.derivatives import validate_gradient
from mlekit.linalg import abs_or_one, compute_pseudo_inverse, whiten
from mlekit.optimize.differences import (
    CENTRAL_STEP,
    MAX_STEP_RATIO,
    calibrate_step_size,
    compute_central_differences,
    make_probe_direction,
)
from mlekit.optimize.objective import Objective

SCORE_RTOL = 0.02  # between the user's scores and differenced ones
MAX_VARIANCE_INFLATION = 1e3  # past this, differences along the coordinates lose digits
CURVATURE_RANGE = 1e-3, 10  # of the Hessian's diagonal, in the step sizes that it is measured with


def attach_gradient(problem: Problem, function: Callable[[Array], Any], x0: Array) -> Problem:
    """Return `problem` with the user's gradient or scores, once they are checked near `x0`."""
    criterion, objective = problem.criterion, problem.build_objective()
    assert isinstance(criterion, FunctionCriterion)
    if (point := objective.evaluate_point(x0)).value == np.inf:  # the search reports the cause
        return problem
    weights = criterion.weights
    user_gradient = UserGradient(
        function, problem.layout, weights is not None, len(point.contributions)
    )
    returns_scores = user_gradient.to_array(function(x0.copy())).ndim == 2 and criterion.has_scores
    derivatives: ArrayFunction = user_gradient
    if objective.has_bounds:
        derivatives = BoundaryExtrapolation(user_gradient, *problem.box, x0)
    gradient = partial(_sum_scores, derivatives, weights)
    scores = derivatives if returns_scores and weights is None else None
    criterion = replace(
        criterion,
        compute_gradient=gradient,
        compute_hessian=partial(_differentiate_gradient, gradient, scores, problem.bounds),
        compute_jacobian=scores,
    )
    problem = replace(problem, criterion=criterion)
    validate_gradient(problem, x0, "near the start")
    return problem


def validate_gradient_at_end(problem: Problem, optimum: LocalOptimum) -> None:
    """Raise a ValueError if the user's gradient is wrong where the search ended."""
    criterion, factor = problem.criterion, optimum.inverse_hessian_factor
    if optimum.status == Status.NOT_CONVERGED:
        validate_gradient(problem, optimum.x, "where the search ended")
    if optimum.status != Status.OK:
        return
    validate_gradient(problem, optimum.x, "near the estimates")
    if criterion.compute_jacobian is None:
        return
    # Scores in another order have the right sum, but would be clustered wrongly.
    direction = factor @ make_probe_direction(factor.shape[1])[:, None]
    expected = differentiate_rows(
        criterion.evaluate_contributions, optimum.x, direction, problem.bounds, optimum.noise
    )
    errors = problem.compute_scores(optimum.x, direction) - expected
    if np.linalg.norm(errors) > SCORE_RTOL * np.linalg.norm(expected):
        raise ValueError(
            "The scores from gradient have the right sum, but their rows are not the derivatives "
            f"of those of loglike, as at row {abs(errors).argmax()}. Return them in the same "
            "order, or return their sum."
        )


@dataclass(frozen=True)
class UserGradient:
    """The gradient or the scores as an array, from a function that may return them by argument."""

    function: Callable[[Array], Any]
    layout: ParameterLayout
    is_weighted: bool
    row_count: int  # 1 for a sum over an unknown number of rows

    def __call__(self, theta: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                result = self.function(theta.copy())
        except ValueError, ArithmeticError:  # a trial point is outside its domain
            return np.full(len(theta), np.nan)
        return self.to_array(result)

    def to_array(self, result: Any) -> Array:
        arguments, k = self.layout.indices_by_name, len(self.layout.names)
        try:
            if isinstance(result, Mapping):
                result = [result[name] for name in arguments]
            if isinstance(result, list | tuple) and (
                len(result) == len(arguments) or not arguments
            ):
                sizes = [indices.size for indices in arguments.values()] or [1] * len(result)
                result = np.hstack([np.reshape(a, (-1, size)) for a, size in zip(result, sizes)])
            values = np.asarray(result, float)
        except KeyError, TypeError, ValueError:
            values = np.empty(0)
        if values.size == k and not self.is_weighted:
            return values.ravel()
        scores = values[:, None] if values.ndim == k == 1 else values
        if scores.shape[1:] == (k,) and self.row_count in (1, len(scores)):
            return scores
        expected = [f"the {k} derivatives of the sum"] * (not self.is_weighted)
        expected += [f"the scores, in shape ({self.row_count}, {k})"] * (self.row_count > 1)
        raise ValueError(
            f"{'With counts or weights, ' * self.is_weighted}gradient must return "
            f"{', or '.join(expected)}; as one array, or in a dict by argument. It returned "
            + (f"shape {values.shape}." if values.size else f"{result!r:.80}.")
        )


def _sum_scores(derivatives: ArrayFunction, weights: Array | None, theta: Array) -> Array:
    """Return ∇ Σ wᵢℓᵢ. A row with weight 0 may hold NaN."""
    if np.ndim(scores := derivatives(theta)) < 2:
        return scores
    return scores.sum(axis=0) if weights is None else weights[weights > 0] @ scores[weights > 0]


def _differentiate_gradient(
    gradient: ArrayFunction, scores: ArrayFunction | None, bounds: Bounds, theta: Array
) -> Array:
    """Return the Hessian, by central differences with steps over which its diagonal is about 1.

    The outer product of any `scores` predicts those steps, which saves most of their calibration.
    """
    (lower, upper), k = bounds, len(theta)
    objective, H = Objective(gradient, lower, upper), np.zeros((k, k))
    is_free, max_steps = lower < upper, (upper - lower) / (4 * CENTRAL_STEP)
    magnitudes = abs_or_one(theta)
    initial_steps = magnitudes / 10
    if scores is not None:
        norms = np.linalg.norm(np.atleast_2d(scores(theta)), axis=0)
        np.divide(1, norms, out=initial_steps, where=(norms > 0) & (norms < np.inf))

    def measure_column(step: float) -> tuple[float, Array]:
        column = compute_central_differences(objective, theta, step * np.eye(k)[:, [j]])[:, 0]
        return abs(column[j]) * step, column / step

    for j in np.flatnonzero(is_free).tolist():
        max_step = min(max_steps[j], MAX_STEP_RATIO * magnitudes[j])
        result = calibrate_step_size(
            measure_column, initial_steps[j], CURVATURE_RANGE, max_step, power=2
        )
        H[j] = result[2] if result else np.nan
    H = (H + H.T) / 2
    if not (is_free.all() and np.isfinite(H).all()):
        return H
    basis, signs = whiten(H)  # an ill-conditioned Hessian is measured again in this basis
    if signs.all() and (np.vecdot(basis, basis) * abs(H.diagonal())).max() > MAX_VARIANCE_INFLATION:
        whitened = basis.T @ compute_central_differences(objective, theta, basis)
        if np.isfinite(whitened).all():
            inverse = compute_pseudo_inverse(basis)
            return inverse.T @ (whitened + whitened.T) / 2 @ inverse
    return H
