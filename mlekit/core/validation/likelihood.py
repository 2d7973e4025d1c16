"""Whether a function is a log-likelihood, or one of the common mistakes that resemble it."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.validation.probe import REPEATABILITY_RTOL, ProbeResult, perturb_point
from mlekit.core.validation.reductions import Reduction, trace_reductions
from mlekit.linalg import abs_or_one
from mlekit.optimize.objective import Objective

SINGLE_PRECISION_RTOL = 1e-6  # two numbers from the same computation agree to this, even in float32
RANK_TEST_SIZE = 60  # rows and columns of a square table that suffice to estimate its rank
MIN_TABLE_SIZE = 6  # a smaller square array is more likely a covariance matrix
DENSITY_PROBE_STEPS = 1e-3, 1, 1e3, 1e6  # relative; a log-likelihood turns negative within these
VANISHED_DENSITY_FRACTION = 1e-3  # of their total at the start, which densities fall below

BROADCAST_MESSAGE = (
    "A column of shape ({n}, 1) was combined with a vector of shape ({n},), and NumPy broadcasts "
    "them to every pair of observations, in shape ({n}, {n}). Flatten the column with .ravel()."
)


def validate_contributions(
    loglike: Callable[[Array], Any], objective: Objective, x0: Array, probe: ProbeResult
) -> None:
    """Raise a ValueError unless `loglike` returns a value for each observation, or their sum."""
    values = probe.values
    if values.size != max(values.shape, default=1):
        remedy = "If the rows are the observations, add up each row with .sum(axis=1)."
        if values.ndim == 2 and values.shape[0] == values.shape[1]:
            remedy = BROADCAST_MESSAGE.format(n=len(values))
        raise ValueError(
            f"loglike returned shape {values.shape}, not one value for each observation. {remedy}"
        )
    if any(_is_square(reduction.array) for reduction in probe.reductions):
        with suppress(ArithmeticError, np.linalg.LinAlgError):
            _validate_no_broadcast(*trace_reductions(loglike, perturb_point(objective, x0)))


def validate_logarithm(objective: Objective, x0: Array, probe: ProbeResult) -> None:
    """Raise a ValueError for densities: values that are never negative, and vanish far away."""
    if not (probe.values >= 0).all():
        return
    initial_total = min_total = probe.values.sum()
    max_value = probe.values.max()
    # A parameter keeps its sign: with a negative σ or p, a density is negative too.
    min_step = np.maximum(objective.lower - x0, np.where(x0 > 0, -x0, -np.inf))
    is_probability = (x0 > 0) & (x0 < 1) & (max_value <= 1)
    max_step = np.where(is_probability, np.minimum(objective.upper, 1), objective.upper) - x0
    for direction in np.diag(abs_or_one(x0)):
        for length in np.outer(DENSITY_PROBE_STEPS, [1, -1]).flat:
            step = (length * direction).clip(0.999 * min_step, 0.999 * max_step)
            values = -objective.evaluate_contributions(x0 + step)
            values = values[np.isfinite(values)]
            if (values < 0).any():
                return
            min_total = min(min_total, values.sum())
            max_value = max(max_value, values.max(initial=0))
    if max_value <= 1 or min_total < VANISHED_DENSITY_FRACTION * initial_total:
        raise ValueError(
            "loglike is never negative, at any parameter values, so it returns probabilities or "
            "densities without their log. Return the log of each: use logpdf or logpmf, and a sum "
            "in place of a product."
        )


def _is_square(array: Array) -> bool:
    return array.ndim == 2 and array.shape[0] == array.shape[1] >= MIN_TABLE_SIZE


def _validate_no_broadcast(result: Any, reductions: list[Reduction]) -> None:
    """Raise a ValueError for a sum over a table g(yᵢ, mⱼ) of every outcome against every mean.

    Such a table has a low rank and no symmetry, unlike the links of a network or the pairs of a
    composite likelihood. A kernel's or a simulation's table is averaged before a log is taken.
    """
    for reduction in reductions:
        table, is_mean, is_total = reduction.array, reduction.is_mean, reduction.is_total
        if (
            _is_square(table)
            and np.isfinite(block := table[:RANK_TEST_SIZE, :RANK_TEST_SIZE]).all()
        ):
            total = table.sum() / (len(table) if is_mean else 1)
            is_result = math.isclose(abs(np.sum(result)), abs(total), rel_tol=SINGLE_PRECISION_RTOL)
            rank = np.linalg.matrix_rank(block, rtol=SINGLE_PRECISION_RTOL / 10)
            is_symmetric = np.allclose(block, block.T, rtol=REPEATABILITY_RTOL, atol=0)
            if (is_result or is_total) and rank <= len(block) // 2 and not is_symmetric:
                raise ValueError(BROADCAST_MESSAGE.format(n=len(table)))
