"""The local methods by name, and the search that runs any of them and verifies its result."""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.linalg import abs_or_one
from mlekit.optimize.linear_predictors import LinearPredictorStructure
from mlekit.optimize.nelder_mead import iterate_nelder_mead
from mlekit.optimize.newton import iterate_newton
from mlekit.optimize.noise import estimate_roughness, find_kinks
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import QuadraticModel
from mlekit.optimize.quasi_newton import BFGS, iterate_quasi_newton
from mlekit.optimize.search import Step, Stop
from mlekit.optimize.state import Iterations, SolverState
from mlekit.optimize.verification import SHORT_TEST_STEP, has_stable_curvature, verify_model

# The first phase of a local search. Newton's method is the second, and needs no first: None.
type LocalMethod = Callable[[Objective, Point], Iterations] | None

LOCAL_METHODS: dict[str, LocalMethod] = {
    "robust": iterate_quasi_newton,
    "newton": None,
    "bfgs": lambda objective, start: iterate_quasi_newton(objective, start, BFGS()),
    "nelder-mead": iterate_nelder_mead,
}

# Newton decrements at which to stop, in standard errors: with differenced Hessians, with exact
# ones, and after the model has failed its verification.
DECREMENT_TOL, EXACT_DECREMENT_TOL, REFINED_DECREMENT_TOL = 6e-3, 1e-5, 1e-7
# A refined minimum is accepted within this decrement, or this fraction of a difference step.
ACCEPTED_DECREMENT, ACCEPTED_STEP_FRACTION = 2e-3, 0.2
MAX_NOISE = 0.02  # in value scales: with more, no difference gives the curvature within 10%
NEIGHBOUR_STEP, PLATEAU_STEP = 1e-3, 0.1  # relative steps of the derivative-free test
# Its tolerance: these fractions of the total decrease, of |f|, and of the value scale.
NEIGHBOUR_RTOLS = 1e-9, 1e-12, 1e-7


class LocalResult(NamedTuple):
    """The end of a local search."""

    stop: Stop
    model: QuadraticModel | None = None  # Newton's last; None if the search diverged or never began
    is_verified: bool = False  # f agrees with the model, which has a minimum at its centre
    scores: Array | None = None  # from `verify_model`, if that ran
    predictors: LinearPredictorStructure | None = None
    roughness: float = 0.0
    final_newton_iterations: int = 0  # consecutive, at the end of the path
    recession_direction: Array | None = None


def iterate_local_search(
    objective: Objective,
    x0: Array,
    method: LocalMethod,
    is_minimum: Callable[[QuadraticModel], bool] | None = None,
    is_convex: bool = False,
) -> Generator[Step, None, LocalResult]:
    """Minimise from `x0` by `method`, then by Newton's method, and verify the final model.

    If verification fails, it continues with more accurate differences, and at a kink without
    derivatives. `is_minimum(model)` may replace the verification, as convexity allows.
    `is_convex` is as for `iterate_newton`.
    """
    start = objective.evaluate_point(x0)
    yield Step(x0, start.value)
    if start.value == math.inf:
        return LocalResult(Stop("stalled", "the function is not finite at the start"))
    state = SolverState(start) if method is None else (yield from method(objective, start))
    is_cheap = (objective.hessian and method is None) or not objective.has_known_scale
    tolerance = EXACT_DECREMENT_TOL if is_cheap else DECREMENT_TOL
    newton_steps = iterate_newton(objective, state, x0, tolerance, is_convex=is_convex)
    stop, model, iteration_count, direction = yield from newton_steps
    if direction is not None:
        return LocalResult(stop, model, recession_direction=direction)
    if stop.rule == "converged" and model.convex:
        scores, end = None, model.point
        if not objective.has_known_scale:  # the axes then have no meaningful length
            is_verified = _test_neighbours(objective, x0, end, end).rule == "converged"
        elif not (is_verified := bool(is_minimum and is_minimum(model))):
            is_verified = (scores := verify_model(objective, model)) is not None
        if is_verified:
            return LocalResult(stop, model, True, scores, state.predictors)

    result, end = LocalResult(stop, model), model.point
    if objective.has_known_scale:
        result = yield from _refine_minimum(objective, model, x0, iteration_count)
        assert result.model is not None
        if result.is_verified or not find_kinks(objective, end := result.model.point).any():
            return result
    if method is not iterate_nelder_mead:
        end = (yield from iterate_nelder_mead(objective, end)).point
    stop = _test_neighbours(objective, x0, start, end)
    return LocalResult(stop, result.model, roughness=result.roughness)


def _refine_minimum(
    objective: Objective, model: QuadraticModel, x0: Array, iteration_count: int
) -> Generator[Step, None, LocalResult]:
    """Repeat Newton's method with full, higher-order differences, sized for any roughness."""
    axes = model.inverse_hessian_factor.T
    roughness = max((estimate_roughness(objective, model.point, axis) for axis in axes), default=0)
    roughness = roughness if roughness < MAX_NOISE else 0.0
    state, order = SolverState(model.point, model, roughness=roughness), 3 if roughness else 4
    _, model, count, _ = yield from iterate_newton(
        objective, state, x0, REFINED_DECREMENT_TOL, order
    )

    h, scores = model.difference_step, None
    max_decrement = max(ACCEPTED_STEP_FRACTION * h, ACCEPTED_DECREMENT)
    is_verified = model.convex and model.noise < MAX_NOISE and model.decrement < max_decrement
    if is_verified and h > SHORT_TEST_STEP:  # shorter differences would be all noise
        is_verified = (scores := verify_model(objective, model)) is not None
    elif is_verified:
        is_verified = has_stable_curvature(objective, model)
    stop = Stop("stalled", "it found no smooth optimum")
    if is_verified:
        stop = Stop("converged", f"the Newton decrement fell to {model.decrement:.0e}")
    return LocalResult(stop, model, is_verified, scores, None, roughness, iteration_count + count)


def _test_neighbours(objective: Objective, x0: Array, start: Point, end: Point) -> Stop:
    """Test without derivatives whether `end` is a minimum, by perturbing each coordinate."""

    def evaluate_both_sides(steps: Array) -> Array:
        points = (end.x + np.vstack([steps, -steps])).clip(objective.lower, objective.upper)
        return objective.evaluate_batch(points).reshape(2, len(steps))

    scale = objective.with_value_scale(end, x0).value_scale
    tolerance = np.dot(NEIGHBOUR_RTOLS, [start.value - end.value, abs(end.value), scale])
    if abs(objective(end.x) - end.value) > tolerance:
        return Stop("stalled", "the function is noisy: it gave two values at one point")
    values = evaluate_both_sides(np.diag(NEIGHBOUR_STEP * end.x))
    if values.min() < end.value - tolerance:
        return Stop("stalled", "a neighbour of the last point is better")
    is_constant = (values == end.value).all(axis=0) & (objective.lower < objective.upper)
    steps = np.diag(PLATEAU_STEP * abs_or_one(np.maximum(abs(end.x), abs(start.x))))[is_constant]
    if (evaluate_both_sides(steps) == end.value).all(axis=0).any():
        return Stop("stalled", "the function is locally constant, so this may be a plateau")
    return Stop("converged", "no point nearby is better")
