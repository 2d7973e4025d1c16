"""Test whether there may be another maximum. A sum of concave contributions has only one."""

import math

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.linear_predictors import LinearPredictorStructure
from mlekit.optimize.objective import Objective, Point

CONVEXITY_TOL = 1e-4  # in f: a contribution further above a chord is not convex
# The number of contributions in a scalar output is unknown. So its search radius, in parameter
# scales, is a guess, and multiples of it are tested.
SCALAR_SEARCH_RADIUS, SCALAR_RADIUS_MULTIPLES = 16, (1 / 4, 1, 4)
LINE_SCAN_DOUBLINGS = 5
PLATEAU_RATIO = 0.05  # of the increases in f over successive doublings of the distance


def compute_search_radius(point: Point, scales: Array) -> Array:
    """Return the step of each parameter that changes a single contribution by about one."""
    count = len(point.contributions)
    return scales * (math.sqrt(count) if count > 1 else SCALAR_SEARCH_RADIUS)


def find_nonconcave_parameters(
    objective: Objective,
    point: Point,
    scales: Array,
    predictors: LinearPredictorStructure | None = None,
) -> list[int]:
    """Return the parameters in which some contribution to f = −ℓ is not convex.

    A single one is usual, as σ is in a regression. It is returned only if it is on a bound, or f
    has another local minimum or a plateau along it.
    """
    x, radii = point.x, compute_search_radius(point, scales)
    multiples = np.array([1.0] if len(point.contributions) > 1 else SCALAR_RADIUS_MULTIPLES)
    # A contribution is convex in every coefficient of a linear predictor if it is in the pivot.
    pivots = np.arange(len(x))
    if predictors:
        pivots = np.take(predictors.pivot_indices, predictors.predictor_indices)
    tested = np.unique(pivots[objective.lower < objective.upper]).tolist()
    failed = {j for j in tested if not _is_convex_along(objective, point, j, radii[j] * multiples)}
    indices = [j for j, pivot in enumerate(pivots.tolist()) if pivot in failed]
    if len(indices) != 1:
        return indices
    [j] = indices
    is_on_bound = x[j] in (objective.lower[j], objective.upper[j])
    return indices if is_on_bound or _has_plateau_or_minimum(objective, point, j, radii[j]) else []


def _evaluate_along(objective: Objective, x: Array, j: int, step: float) -> Point:
    steps = step * (np.arange(len(x)) == j)
    return objective.evaluate_point(objective.perturb_within_bounds(x, steps))


def _is_convex_along(objective: Objective, point: Point, j: int, distances: Array) -> bool:
    """Return whether each contribution is under its chords, at `distances` to either side.

    It is also tested at zero and at the opposite sign, where a model that is nearly symmetric in
    the parameter has its other maximum.
    """
    samples, x = {point.x[j]: point.contributions}, point.x[j]
    has_mirror = abs(x) > distances.min() and objective.lower[j] < -x < objective.upper[j]
    for step in (*distances, *-distances, *([-x, -2 * x] if has_mirror else [])):
        if (trial := _evaluate_along(objective, point.x, j, step)).value < math.inf:
            samples[trial.x[j]] = trial.contributions
    if len(samples) < 3:  # on a bound, or on the boundary of the domain
        step = objective.get_interior_direction(point.x)[j] * distances[0] / 4
        trial = _evaluate_along(objective, point.x, j, step)
        samples[trial.x[j]] = trial.contributions
    grid = sorted(samples)
    for a, b, c in zip(grid, grid[1:], grid[2:]):
        chord = ((c - b) * samples[a] + (b - a) * samples[c]) / (c - a)
        if (samples[b] - chord).max() > CONVEXITY_TOL:
            return False
    return True


def _has_plateau_or_minimum(objective: Objective, point: Point, j: int, distance: float) -> bool:
    """Return whether f decreases again, or reaches a plateau, further along coordinate `j`."""
    for side in (1, -1):
        last, increase = point, 0.0
        for doubling in range(LINE_SCAN_DOUBLINGS + 1):
            trial = _evaluate_along(objective, point.x, j, side * distance * 2**doubling)
            if trial.x[j] == last.x[j] or trial.value == math.inf:
                break
            if trial.value - last.value < PLATEAU_RATIO * increase:
                return True
            last, increase = trial, trial.value - last.value
    return False
