"""Newton's method, with absolute eigenvalues and backtracking."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.hessian import build_quadratic_model
from mlekit.optimize.line_search import backtrack_line_search
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import (
    NOISE_SAFETY_FACTOR,
    QuadraticModel,
    compute_second_difference_size,
)
from mlekit.optimize.search import Step, Stop
from mlekit.optimize.state import SolverState
from mlekit.optimize.step import compute_step_limits, solve_bounded_subproblem

ALGORITHM_NAME = "Newton's method"
MAX_NEWTON_ITERATIONS = 200
MIN_NEWTON_DECREASE = 1e-8  # in value scales: an iteration with less has stalled
MAX_STALLED_ITERATIONS = 4
MAX_NOISY_DECREMENT = 0.1  # in standard errors: the largest tolerance that noise justifies
# Near a minimum convergence is quadratic, and toward an infimum at infinity it is linear. If it is
# linear under this decrement, the step is extended by this factor as a test.
LINEAR_CONVERGENCE_RATE, RECESSION_TEST_DECREMENT, RECESSION_STEPS = 0.3, 0.03, 20
SADDLE_STEPS = 1, -1, 0.1, -0.1, 0.01, -0.01  # the trial lengths t, in axes
MIN_SADDLE_DECREASE = 0.1  # times t²: a fifth of what a curvature of −1 predicts


class NewtonResult(NamedTuple):
    stop: Stop
    model: QuadraticModel  # at the last iterate
    iteration_count: int
    recession_direction: Array | None = None  # along which a convex f has its infimum at infinity


def iterate_newton(
    objective: Objective,
    state: SolverState,
    x0: Array,
    tolerance: float,
    order: int = 1,
    max_iterations: int = MAX_NEWTON_ITERATIONS,
    is_convex: bool = False,
    value_error: float = 0.0,
) -> Generator[Step, None, NewtonResult]:
    """Minimise from `state.point` by the steps −|H|⁻¹g, halved until f decreases.

    |H| is the Hessian with absolute eigenvalues, so the step is a descent direction even where f
    is not convex. It stops when the Newton decrement √(gᵀH⁻¹g) is under `tolerance`, after one
    last step (Boyd and Vandenberghe, section 9.5). `order` is the accuracy of the differences,
    and `x0` the start of the whole search. If f `is_convex`, with an exact Hessian and no bounds,
    it also stops on finding a direction of recession. `value_error` is the acceptable error in the
    final value, which may save its evaluation.
    """
    current, stalled_count, last_decrement = state.point, 0, math.inf
    for iteration in range(max_iterations):
        objective, order = (
            objective.with_value_scale(current, x0),
            max(order, 2) if iteration > 1 else order,
        )
        model = build_quadratic_model(objective, current, order, state=state)
        if objective.has_bounds:
            limits = compute_step_limits(objective, current.x, model.scales)
            step, z = solve_bounded_subproblem(
                *limits, model.inverse_hessian_factor, model.gradient
            )
        else:
            step = model.inverse_hessian_factor.dot(z := -model.gradient)
        scale, value_tolerance = objective.value_scale, NOISE_SAFETY_FACTOR * model.noise
        decrement = math.sqrt(max(-float(model.gradient.dot(z)), 0) / scale)

        # Noise in f perturbs the gradient, and so limits the attainable decrement.
        difference = compute_second_difference_size(model.noise, scale)
        decrement_noise = 3 * model.noise * math.sqrt(len(z) / difference / scale)
        threshold = max(tolerance, min(decrement_noise, MAX_NOISY_DECREMENT))
        is_linear = LINEAR_CONVERGENCE_RATE * last_decrement < decrement < RECESSION_TEST_DECREMENT
        if (
            is_convex
            and is_linear
            and (limit := _search_recession_direction(objective, current, step))
        ):
            yield Step(limit.x, limit.value, decrement, algorithm=ALGORITHM_NAME)
            stop = Stop("stalled", "the value improves monotonically toward infinity")
            return NewtonResult(stop, model._replace(point=limit), iteration, step)
        last_decrement = decrement
        if decrement > threshold:
            trial = backtrack_line_search(objective, current, step, value_tolerance)
            decrease = current.value - trial.value if trial else 0.0
            is_stalled = decrease < MIN_NEWTON_DECREASE * scale + value_tolerance
            stalled_count = stalled_count + 1 if is_stalled else 0
            if trial is None or stalled_count > MAX_STALLED_ITERATIONS:
                stop = Stop("stalled", "no step in Newton's direction improves the value")
                return NewtonResult(stop, model, iteration)
        elif (trial := _escape_saddle(objective, model)) is None:
            last = (
                _apply_last_step(objective, model, step, model.noise + value_error)
                if decrement > 0
                else None
            )
            if last and last.value <= current.value + value_tolerance:
                model = model._replace(point=last, gradient=model.gradient + model.signs * z)
                yield Step(last.x, last.value, decrement, algorithm=ALGORITHM_NAME)
            message = f"the Newton decrement fell to {decrement:.0e}, below {threshold:.0e}"
            return NewtonResult(Stop("converged", message), model, iteration)
        current, state = trial, SolverState(trial, model, *state[2:])
        yield Step(current.x, current.value, decrement, algorithm=ALGORITHM_NAME)
    stop = Stop("iterations", f"the limit of {max_iterations} iterations was reached")
    return NewtonResult(
        stop, build_quadratic_model(objective, current, state=state), max_iterations
    )


def solve_newton(
    objective: Objective, x0: Array, tolerance: float, max_iterations: int = MAX_NEWTON_ITERATIONS
) -> NewtonResult:
    """Run `iterate_newton` from `x0`, without a trace. The final value is within `tolerance`³."""
    state = SolverState(objective.evaluate_point(x0))
    steps = iterate_newton(
        objective, state, x0, tolerance, max_iterations=max_iterations, value_error=tolerance**3
    )
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


def _search_recession_direction(objective: Objective, current: Point, step: Array) -> Point | None:
    """Return a point many Newton steps away, if f is lower there and has stopped decreasing."""
    limit = objective.evaluate_step(current.x, RECESSION_STEPS * step)
    if not limit.value < current.value:
        return None
    gradient, H = objective.evaluate_gradient(limit.x), objective.evaluate_hessian(limit.x)
    return limit if (gradient**2 <= RECESSION_TEST_DECREMENT**2 * H.diagonal()).all() else None


def _apply_last_step(
    objective: Objective, model: QuadraticModel, step: Array, max_error: float
) -> Point:
    """Return the point after `step`, with a predicted value if its error is under `max_error`."""
    current = model.point
    is_exact = objective.hessian and len(current.contributions) == 1 and not objective.has_bounds
    if is_exact and model.convex and (decrement := model.decrement) ** 3 < max_error:
        value = current.value - decrement**2 / 2
        return Point(current.x + step, np.array([value]), value)
    return objective.evaluate_step(current.x, step)


def _escape_saddle(objective: Objective, model: QuadraticModel) -> Point | None:
    """Return a significantly lower point along an axis of negative curvature, if there is one.

    Where the value scale is only estimated, any axis may hide an inflection point.
    """
    (x, _, value), scale = model.point, objective.value_scale
    for i, sign in enumerate(model.signs.tolist()):
        for t in SADDLE_STEPS if sign < 0 or not objective.has_known_scale else ():
            trial = objective.evaluate_step(
                x, t * math.sqrt(scale) * model.inverse_hessian_factor[:, i]
            )
            min_decrease = MIN_SADDLE_DECREASE * t**2 * scale + NOISE_SAFETY_FACTOR * model.noise
            if trial.value < value - min_decrease:
                return trial
    return None
