"""The information matrix equality, as a specification test (White 1982).

In a correctly specified model the variance of the scores equals minus the Hessian. Where the two
differ by more than chance, and by enough to matter, the Hessian's standard errors are wrong. The
sandwich is still valid, and does not change when the objective is multiplied by a constant.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from mlekit.arrays import Array
from mlekit.core.diagnosis.status import Status
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem
from mlekit.display.notes import Note, NoteCode
from mlekit.display.table import format_number
from mlekit.inference.meat import sum_outer_products

# With standard errors too small by this factor, a test at 5% rejects a true null 10% of the time.
MATERIAL_STD_ERROR_RATIO = 1.2
CRITICAL_Z = 3.5  # for the log of the ratio of two variances
MIN_EFFECTIVE_OBSERVATIONS = 10  # of one parameter: with fewer, small scores are no evidence
MIN_RESIDUAL_DOF = 5  # with fewer, the scores are small whatever the model


def check_information_equality(
    problem: Problem,
    optimum: LocalOptimum,
    bread_factor: Array,
    find_counts: Callable[[], str | None] | None = None,
) -> Note | None:
    """Return a note if the equality fails, for one parameter or for all of them together.

    `find_counts()` names any counts that the function multiplies by. The equality then only seems
    to fail, because a row is many observations; the note says so.
    """
    criterion, (lower, upper) = problem.criterion, problem.box
    is_testable = criterion.has_scores and optimum.status == Status.OK
    if not (is_testable and 0 < bread_factor.shape[1] <= problem.sample.nobs - MIN_RESIDUAL_DOF):
        return None
    if not _may_be_material(problem, optimum, bread_factor):
        return None
    weights = criterion.weights
    scores = problem.compute_scores(optimum.x, bread_factor, optimum.noise)
    if not _is_material(sum_outer_products(scores, weights), bread_factor):
        return None

    # How far each observation moves each estimate, in the Hessian's standard errors. The weighted
    # squares in a column sum to one if the equality holds. The last column pools all directions.
    std_errors = np.linalg.norm(bread_factor, axis=1)
    indices = np.flatnonzero((std_errors > 0) & (lower < optimum.x) & (optimum.x < upper))
    influence = scores @ (bread_factor[indices].T / std_errors[indices])
    squares = np.column_stack([influence**2, np.vecdot(scores, scores) / scores.shape[1]])
    weighted = squares if weights is None else squares * weights[:, None]
    ratios = weighted.sum(axis=0)  # the sandwich's variance over the Hessian's
    with np.errstate(all="ignore"):
        # Kish's effective number of observations. The log of a ratio has a variance of 1 over it.
        effective_n = ratios**2 / np.vecdot(weighted.T, squares.T)
        discrepancies = abs(np.log(ratios))
        is_significant = discrepancies * np.sqrt(effective_n) > CRITICAL_Z
    is_significant &= (ratios > 1) | (effective_n > MIN_EFFECTIVE_OBSERVATIONS)
    # Even in a small sample, scores that are all far too small are evidence: the ratio is χ²/df.
    df = 2 * effective_n[-1]
    is_significant[-1] |= special.chdtr(df, df * ratios[-1]) < special.ndtr(-CRITICAL_Z)
    is_material = discrepancies > 2 * math.log(MATERIAL_STD_ERROR_RATIO)
    if not (len(indices) and (rejects := is_significant & is_material).any()):
        return None
    if find_counts and weights is None and (name := find_counts()):
        return Note(NoteCode.COUNT_MULTIPLIER, {"name": name})
    i = int(np.where(rejects | rejects[-1], discrepancies, 0)[:-1].argmax())
    hessian = float(std_errors[indices[i]])
    values: dict[str, Any] = {
        "name": problem.names[indices[i]],
        "hessian": format_number(hessian),
        "sandwich": format_number(hessian * math.sqrt(ratios[i])),
    }
    if not is_material[-1]:  # the model as a whole is near the equality, and a few parameters not
        factors = np.ones(len(std_errors))
        factors[indices] = np.where(rejects, np.sqrt(ratios), 1)[:-1]
        names = [problem.names[j] for j in indices[rejects[:-1]]]
        return Note(NoteCode.SANDWICH_FOR_SOME, values | {"names": names, "factors": factors})
    return Note(NoteCode.INFORMATION_EQUALITY_FAILS, values)


def _may_be_material(problem: Problem, optimum: LocalOptimum, bread_factor: Array) -> bool:
    """Return False if a meat that needs no matrix of scores shows no discrepancy."""
    criterion = problem.criterion
    if criterion.compute_outer_product is not None:
        meat = bread_factor.T @ criterion.compute_outer_product(optimum.x) @ bread_factor
        return _is_material(meat, bread_factor)
    if optimum.outer_product is None or criterion.weights is not None:
        return True
    return _is_material(optimum.outer_product, optimum.inverse_hessian_factor)  # the search's own


def _is_material(meat: Array, factor: Array) -> bool:
    """Return whether any standard error of the sandwich differs materially from the Hessian's."""
    hessian, sandwich = np.vecdot(factor, factor), np.vecdot(factor @ meat, factor)
    max_ratio = MATERIAL_STD_ERROR_RATIO**2
    return not ((hessian / max_ratio <= sandwich) & (sandwich <= hessian * max_ratio)).all()
