"""The weighting matrix of GMM. The efficient one is S(θ)⁻¹, which takes an outer loop."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.global_search import GlobalSearchResult, GlobalSearchStatus
from mlekit.core.local_search import SearchOptions, step_to_optimum
from mlekit.core.pipeline import find_optimum, validate_optimum
from mlekit.core.problem import Problem, count_free_parameters
from mlekit.core.validation.moments import format_moment_subject
from mlekit.data.numbers import to_finite_floats
from mlekit.errors import EstimationError
from mlekit.estimators.moment_criterion import MomentCriterion
from mlekit.estimators.moment_function import (
    SINGULAR_CORRELATION_EIGENVALUE,
    MomentFunction,
    compute_inverse_factor,
)
from mlekit.linalg import abs_or_one, find_collinear_columns
from mlekit.optimize.quadratic_model import NOISE_SAFETY_FACTOR
from mlekit.optimize.search import Search, Step, Stop
from mlekit.progress import track_progress

MAX_WEIGHT_UPDATES = 200
MAX_FULL_SEARCHES = 4  # each after a global search has moved the estimate away from its weights
# Distances are in standard errors of the moments.
WEIGHT_UPDATE_TOL = 3e-4  # the updates stop if the next would move the estimate by less
FIXED_POINT_TOL = 3e-3  # an estimate further from where its weights were computed needs new ones
MIN_CONTRACTION_RATE = 0.03  # the least fraction of one move that the next is predicted to be
VANISHED_MOMENT_RTOL = 1e-10  # a standard deviation under this fraction of its terms is rounding
INITIAL_RIDGE = 1e-4  # added to the correlations at the start, where a few rows may dominate S
SYMMETRY_RTOL = 1e-6  # more than np.linalg.inv leaves in a symmetric matrix


class Weighting(StrEnum):
    """How the weighting matrix is chosen."""

    ITERATED = "iterated"
    TWO_STEP = "two-step"
    CONTINUOUS = "continuous"
    FIXED = "the given matrix"


def factorize_weights(matrix: Any, labels: Sequence[str], name: str) -> Array:
    """Return R with RᵀR = `matrix`, which was passed as the argument `name`."""
    if isinstance(matrix, pd.DataFrame) and set(matrix.columns) == set(labels):
        matrix = matrix.loc[list(labels), list(labels)]
    W, m = to_finite_floats(matrix, name), len(labels)
    if W.shape != (m, m):
        raise ValueError(
            f"There are {m} moments, so {name} must have shape ({m}, {m}), not {W.shape}. For a "
            "value for each moment use np.diag; for a weight on each observation, weights=."
        )
    scales = np.sqrt(abs_or_one(W.diagonal()))
    scaled = W / scales / scales[:, None]
    if abs(scaled - scaled.T).max() > SYMMETRY_RTOL:
        raise ValueError(f"{name} must be a symmetric matrix.")
    eigenvalues, vectors = np.linalg.eigh((scaled + scaled.T) / 2)
    if eigenvalues[0] < -SYMMETRY_RTOL or not W.any():
        raise ValueError(
            f"{name} must be positive semi-definite, and not all zeros, but it has an eigenvalue "
            f"of {eigenvalues[0]:.3g} once scaled to a unit diagonal."
        )
    return np.sqrt(eigenvalues.clip(0))[:, None] * vectors.T * scales


def build_initial_criterion(moments: MomentFunction, x0: Array) -> MomentCriterion:
    """Return the criterion of the first round, with weights that do not depend on units.

    Far from the data all rows miss alike, so S is nearly g gᵀ/n, and its inverse would give that
    miss almost no weight. So the more of a moment's square its mean makes up, the nearer these
    weights are to a diagonal matrix.
    """
    S, rows, w = moments.compute_covariance(x0), moments.evaluate_rows(x0), moments.weights
    mean_fraction = np.max((w @ rows) ** 2 / abs_or_one(w @ rows**2)) / w.sum()
    factor = compute_inverse_factor(S, max(INITIAL_RIDGE, mean_fraction))
    deviations = np.sqrt(abs_or_one(S.diagonal()))
    return MomentCriterion(
        moments, factor, deviations, moments.linearize_moments(x0, deviations, None)
    )


def update_weights(
    criterion: MomentCriterion, theta: Array, fixed_factor: Array | None = None
) -> MomentCriterion:
    """Return the criterion with W = S(θ)⁻¹, or with a multiple of the W of `fixed_factor`.

    The multiple changes no estimate, and puts Q on the scale of its sampling error.
    """
    moments = criterion.moments
    S, reference = moments.compute_covariance(theta), criterion.linearize_moments(theta)
    deviations, term_sizes = np.sqrt(S.diagonal()), abs(reference.G) @ abs(theta)
    # A moment can vanish in every row, as that of a dummy for one observation does. Its own
    # parameter then meets it whatever its weight, so it keeps its previous standard deviation.
    if (has_vanished := deviations <= VANISHED_MOMENT_RTOL * term_sizes).any():
        if has_vanished.all() and term_sizes.any():
            raise EstimationError(
                "no maximum",
                f"At {np.array2string(theta, separator=', ')} every moment is zero in every row. "
                "The model fits the data exactly, so there is no sampling error to weight by or "
                "to report. In a simulation, add an error term.",
                search=Search(
                    "none", (Step(theta, 0.0),), Stop("converged", "the moments vanished")
                ),
            )
        deviations = np.where(has_vanished, criterion.std_deviations, deviations)
        S = np.where(has_vanished | has_vanished[:, None], np.diag(deviations**2), S)
    efficient_factor = compute_inverse_factor(S)
    if fixed_factor is None:
        return MomentCriterion(moments, efficient_factor, deviations, reference)
    reducible = np.linalg.qr(fixed_factor @ reference.G)[0]  # the residuals that θ can move
    noise = np.linalg.solve(efficient_factor.T, fixed_factor.T @ reducible)
    sizes = np.linalg.svd(np.nan_to_num(noise), compute_uv=False)
    scale = max(sizes[-1], np.sqrt(SINGULAR_CORRELATION_EIGENVALUE) * sizes[0])
    return MomentCriterion(moments, fixed_factor / scale, deviations, reference, is_efficient=False)


def find_weighted_optimum(
    problem: Problem,
    starts: list[Array],
    options: SearchOptions,
    weighting: Weighting,
    fixed_factor: Array | None,
) -> tuple[Problem, GlobalSearchResult]:
    """Return the problem under its final weights, and its optimum.

    `fixed_factor` gives the user's matrix, or that of the first of two steps.
    """
    is_just_identified = len(get_criterion(problem).weight_factor) == len(starts[0])
    if (
        is_just_identified
        and problem.constraints is None
        and np.isinf(np.array(problem.bounds)).all()
    ):
        weighting, fixed_factor = Weighting.ITERATED, None  # every weighting gives the same
    try:
        problem, result, has_converged = _find_fixed_point(problem, starts, options, fixed_factor)
    except EstimationError as error:
        if weighting == Weighting.TWO_STEP:
            error.args = (
                f"{error} That was in the first step, whose weighting matrix is fixed. If the "
                "moments differ greatly in size, the default weighting does better.",
            )
        raise
    if weighting in (Weighting.TWO_STEP, Weighting.CONTINUOUS):
        if weighting == Weighting.TWO_STEP:
            criterion = update_weights(get_criterion(problem), result.best.x)
        else:
            # Far away, J can be made small by making S large, so this search stays near a
            # consistent estimate (Hansen, Heaton and Yaron 1996).
            criterion = replace(get_criterion(problem), is_continuous=True)
            options = replace(options, is_global=False)
        problem = replace(problem, criterion=criterion)
        second = _search_from(problem, result.best.search.steps, [], options, result)
        is_new = second.status != GlobalSearchStatus.NOT_RUN
        result = second if is_new else replace(second, status=result.status)
    if weighting != Weighting.FIXED:
        _validate_invertible(problem, result)
    if weighting == Weighting.ITERATED and not has_converged:
        message = (
            'weighting="iterated" did not converge: each new '
            "matrix moves the estimate again. That is a sign of weak instruments, of too many "
            "moments for the sample, of moments that cannot all hold, or of a start far from the "
            'answer. weighting="two-step" or "continuous" needs no iteration.'
        )
        if result.status == GlobalSearchStatus.INTERRUPTED:
            message = "The search was interrupted before the weighting matrix converged."
        raise EstimationError("not converged", message, search=result.best.search)
    return problem, result


def get_criterion(problem: Problem) -> MomentCriterion:
    assert isinstance(problem.criterion, MomentCriterion)
    return problem.criterion


def _find_fixed_point(
    problem: Problem, starts: list[Array], options: SearchOptions, fixed_factor: Array | None
) -> tuple[Problem, GlobalSearchResult, bool]:
    """Alternate weights and searches. The flag says if the weights are those of the estimate."""
    path, has_changed_optimum = [Step(starts[0], np.nan)], False
    result: GlobalSearchResult | None = None
    for _ in range(MAX_FULL_SEARCHES):
        if result and result.status == GlobalSearchStatus.INTERRUPTED:
            options = replace(options, monitor=None)
        problem, path, next_distance = _iterate_weights(problem, path, options, fixed_factor)
        result = _search_from(problem, path, starts[1:], options, result)
        # Noise ε in a criterion that is distance² / 2 leaves its optimum uncertain by √(2ε).
        tolerance = FIXED_POINT_TOL + (2 * NOISE_SAFETY_FACTOR * result.best.noise) ** 0.5
        if (
            distance := _compute_distance(get_criterion(problem), path[-1].x, result.best.x)
        ) < tolerance:
            if has_changed_optimum and result.status != GlobalSearchStatus.INTERRUPTED:
                result = replace(result, status=GlobalSearchStatus.FOUND_BETTER_OPTIMUM)
            return problem, result, next_distance < tolerance
        path.append(result.best.search.steps[-1])
        has_changed_optimum |= (
            distance > 1 and result.status == GlobalSearchStatus.FOUND_BETTER_OPTIMUM
        )
    assert result is not None
    return problem, result, False


def _iterate_weights(
    problem: Problem, path: list[Step], options: SearchOptions, fixed_factor: Array | None
) -> tuple[Problem, list[Step], float]:
    """Minimise and update the weights in turn. Also return the longer path, and the next move."""
    distance, next_distance = 0.0, np.inf
    for iteration in track_progress(iter(range(MAX_WEIGHT_UPDATES)), "Weighting"):
        previous = path[-1].x
        path = [*path, *step_to_optimum(problem, previous, options, distance)]
        criterion = update_weights(get_criterion(problem), path[-1].x, fixed_factor)
        if not np.isfinite(criterion.weight_factor).all():
            break
        problem = replace(problem, criterion=criterion)
        distance, previous_distance = _compute_distance(criterion, previous, path[-1].x), distance
        # The moves shrink geometrically, which predicts the next.
        rate = (
            max(distance / previous_distance, MIN_CONTRACTION_RATE)
            if distance < previous_distance
            else 1
        )
        if (next_distance := rate * distance) < WEIGHT_UPDATE_TOL and iteration:
            break
    return problem, path, next_distance


def _search_from(
    problem: Problem,
    path: Sequence[Step],
    other_starts: list[Array],
    options: SearchOptions,
    previous: GlobalSearchResult | None,
) -> GlobalSearchResult:
    """Search from the end of `path`. After an interrupted global search, no other is begun."""
    is_interrupted = previous is not None and previous.status == GlobalSearchStatus.INTERRUPTED
    if is_interrupted:
        other_starts, options = [], replace(options, is_global=False, monitor=None)
    evaluate = problem.criterion.evaluate_contributions
    history = [step._replace(value=evaluate(step.x)) for step in path[:-1]]
    result = find_optimum(problem, [path[-1].x, *other_starts], options, history)
    validate_optimum(problem, result.best)
    return replace(result, status=GlobalSearchStatus.INTERRUPTED) if is_interrupted else result


def _compute_distance(criterion: MomentCriterion, a: Array, b: Array) -> float:
    """Return the distance between two values of θ, in standard errors of the moments."""
    change = criterion.moments.evaluate_sum(a) - criterion.moments.evaluate_sum(b)
    if criterion.is_efficient:
        return float(np.linalg.norm(criterion.weight_factor @ change))
    return float(np.linalg.norm(change / criterion.std_deviations))


def _validate_invertible(problem: Problem, result: GlobalSearchResult) -> None:
    """Raise an EstimationError if the weighting matrix is the inverse of a singular S."""
    criterion, ridge = get_criterion(problem), SINGULAR_CORRELATION_EIGENVALUE
    scaled = criterion.weight_factor * criterion.std_deviations
    # A singular S has only its ridge to invert, and the trace of W is then about 1 / ridge.
    if np.vdot(scaled, scaled) * ridge < 0.1 or len(scaled) == count_free_parameters(
        problem, result.best.x
    ):
        return
    is_involved = find_collinear_columns(np.linalg.inv(scaled).T, np.sqrt(100 * ridge))[1]
    raise EstimationError(
        "not identified",
        f"{format_moment_subject(criterion.moments.labels, is_involved)} collinear at the "
        "estimate, so their covariance has no inverse to weight by. Look for instruments that are "
        "zero outside a few rows, or for too few clusters. Drop some moments, or give a matrix as "
        "weighting=.",
        search=result.best.search,
    )
