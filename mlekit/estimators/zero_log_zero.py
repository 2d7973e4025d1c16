"""Read 0 × log 0 as 0 in a likelihood such as y log p + (1 − y) log(1 − p).

Once p is rounded to 1, that code gives NaN for an observation that the model predicts with
certainty. For a probit this happens at an index of 8.3, which a valid model can reach.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.criterion import FunctionCriterion
from mlekit.core.diagnosis.messages import PERFECT_PREDICTION_TOL, build_estimation_error
from mlekit.core.diagnosis.status import Status
from mlekit.core.global_search import GlobalSearchResult
from mlekit.core.local_search import SearchOptions
from mlekit.core.multistart import LocalOptimum
from mlekit.core.pipeline import find_optimum
from mlekit.core.problem import Problem
from mlekit.display.notes import Note, NoteCode
from mlekit.warning_control import record_floating_point_errors

ROUNDED_LOG_PROBABILITY = 1e-12  # one so near zero is about to be rounded to it


def search_with_zero_log_zero(
    problem: Problem, optimum: LocalOptimum, starts: list[Array], options: SearchOptions
) -> tuple[Problem, GlobalSearchResult, list[Note]] | None:
    """If the search ended against such NaN, search again with them read as 0; else return None."""
    criterion = problem.criterion
    if optimum.status == Status.OK or not criterion.has_scores:
        return None
    if (
        not 0
        <= problem.build_objective().evaluate_contributions(optimum.x).min()
        < ROUNDED_LOG_PROBABILITY
    ):
        return None
    assert isinstance(criterion, FunctionCriterion)
    function = partial(_evaluate_nan_as_zero, criterion.function)
    extended = replace(problem, criterion=FunctionCriterion(function, criterion.weights))
    result = find_optimum(extended, starts, options)
    if result.best.status == Status.OK:
        is_conclusive = _is_limit_zero(problem, result.best.search.steps[0].x, result.best.x)
    else:
        is_conclusive = build_estimation_error(extended, result.best).cause == "no maximum"
    return (extended, result, [Note(NoteCode.ZERO_LOG_ZERO)]) if is_conclusive else None


def _evaluate_nan_as_zero(function: Callable[[Array], Any], theta: Array) -> Array:
    with record_floating_point_errors() as error_types:
        values = np.asarray(function(theta), dtype=float)
    if "overflow" in error_types:  # the diagnosis must see that, so it happens again unrecorded
        return function(theta)
    return np.where(np.isnan(values), 0.0, values) if "divide by zero" in error_types else values


def _is_limit_zero(problem: Problem, x0: Array, theta: Array) -> bool:
    """Return whether each contribution that is NaN at `theta` reached 0 on the line from `x0`."""
    objective = problem.build_objective()
    last_finite = objective.evaluate_contributions(x0)
    for fraction in np.geomspace(1e-8, 1, 400):
        contributions = objective.evaluate_contributions(x0 + fraction * (theta - x0))
        last_finite = np.where(np.isnan(contributions), last_finite, contributions)
    return bool((abs(last_finite[np.isnan(contributions)]) < PERFECT_PREDICTION_TOL).all())
