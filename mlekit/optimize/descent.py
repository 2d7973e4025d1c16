"""The short descents of a multistart, and the rule for how many to run."""

import math
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.linear_predictors import LinearPredictorStructure
from mlekit.optimize.objective import Calls, Objective
from mlekit.optimize.quasi_newton import iterate_quasi_newton, select_hessian_approximation
from mlekit.optimize.starts import Start

MAX_FIXED_STEPS, MAX_DESCENT_STEPS = 4, 40  # with the start's coordinate fixed, and then free
# A descent has returned to a minimum once it is within this many standard errors, and f agrees
# with that minimum's quadratic model within these tolerances.
BASIN_RADIUS, BASIN_RTOL, BASIN_ATOL = 3, 0.3, 0.25


class Basin(NamedTuple):
    """A known minimum, with the matrix that maps a displacement from it to standard errors."""

    x: Array
    value: float
    hessian_factor: Array

    def contains_point(self, x: Array, value: float) -> bool:
        distance = np.linalg.norm(self.hessian_factor @ (x - self.x))
        increase, predicted = value - self.value, distance**2 / 2
        agrees = abs(increase - predicted) < BASIN_RTOL * predicted + BASIN_ATOL
        return bool(distance < BASIN_RADIUS and agrees)


class Descent(NamedTuple):
    """The end of a short descent."""

    x: Array
    value: float
    has_converged: bool
    evaluation_count: int


def run_descent(
    objective: Objective,
    basin: Basin | None,
    predictors: LinearPredictorStructure | None,
    start: Start,
) -> Descent:
    """Take a few quasi-Newton steps from `start`, and stop as soon as they enter `basin`.

    It shares no state with other descents, so the result is the same in any process.
    """
    objective = replace(objective, calls=(calls := Calls()))
    point = objective.evaluate_point(start.x.clip(objective.lower, objective.upper))
    x, value, step_count, phases = point.x, point.value, 0, [(objective, MAX_DESCENT_STEPS)]
    if start.fixed_index is not None and len(x) > 1:
        is_fixed = np.arange(len(x)) == start.fixed_index
        lower, upper = (
            np.where(is_fixed, x, bound) for bound in (objective.lower, objective.upper)
        )
        phases.insert(0, (replace(objective, lower=lower, upper=upper), MAX_FIXED_STEPS))
    for restricted, max_steps in phases if value < math.inf else ():
        point, step_count = point if x is point.x else objective.evaluate_point(x), 0
        approximation = select_hessian_approximation(restricted, point, predictors)
        for x, value, *_ in islice(
            iterate_quasi_newton(restricted, point, approximation), max_steps
        ):
            step_count += 1
            if basin and basin.contains_point(x, value):
                return Descent(basin.x, basin.value, True, calls.function)
    return Descent(x, value, step_count < MAX_DESCENT_STEPS, calls.function)


def count_required_searches(minimum_count: int) -> int:
    """Return how many local searches suffice, once they have found `minimum_count` minima.

    After n searches that found w minima, the posterior mean of their total number is
    w (n − 1) / (n − w − 2). The search stops once that is at most w + ½ (Boender and Rinnooy Kan
    1987, "Bayesian stopping rules for multistart global optimization methods").

    >>> [count_required_searches(w) for w in (1, 2, 3)]
    [7, 16, 29]
    """
    return 2 * minimum_count**2 + 3 * minimum_count + 2
