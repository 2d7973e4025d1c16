"""The checks that every user-defined function gets: it returns real numbers, and repeats them."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.validation.reductions import Reduction, trace_reductions
from mlekit.errors import EstimationError
from mlekit.linalg import abs_or_one
from mlekit.optimize.differences import make_probe_direction
from mlekit.optimize.objective import Objective

REPEATABILITY_RTOL = 1e-13  # threads may add the same numbers in another order
TIE_BREAKING_STEP = 1e-3  # relative to each parameter's magnitude


@dataclass(frozen=True)
class ProbeResult:
    """What two calls of a function at the start showed."""

    values: Array
    row_labels: pd.Index | None  # if it returned a Series or a frame
    column_labels: pd.Index | None
    reductions: list[Reduction]
    is_masked: bool  # whether it returned a masked array

    @property
    def may_skip_nan(self) -> bool:
        """Whether pandas or polars adds up its values, and so would hide NaN at a trial point."""
        return self.is_masked or any(
            _count_skipped(self.values, r) is not None for r in self.reductions
        )


def probe_function(function: Callable[[Array], Any], x0: Array, name: str) -> ProbeResult:
    """Call `function` twice at `x0`, and raise unless it repeats real numbers and skips no NaN.

    `name` is the estimator's argument that `function` was passed as.
    """
    try:
        result = function(x0.copy())
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise EstimationError(
            "not finite",
            f"{name} cannot be computed at the start: {error}. Start at values that the model "
            "allows, such as 1 for a standard deviation.",
        ) from error
    values = _to_real_array(result, name)
    repeated_result, reductions = trace_reductions(function, x0)
    validate_repeatable(values, to_float_array(repeated_result), name)
    for reduction in reductions:
        if (count := _count_skipped(values, reduction)) and not np.isnan(values).all():
            total = f" of the {reduction.array.size:,}" * bool(reduction.array.size)
            raise EstimationError(
                "not finite",
                f"At the start, {count:,}{total} values in a sum or mean inside {name} are NaN or "
                "missing, and pandas, polars and masked arrays skip those silently. Drop the rows "
                "with missing data first, as in data.dropna(), or write .fillna(0) to count them "
                "as zero. If there are none, start at values that the model allows.",
            )
    row_labels = result.index if isinstance(result, pd.Series | pd.DataFrame) else None
    return ProbeResult(
        values,
        row_labels,
        getattr(result, "columns", None),
        reductions,
        np.ma.isMaskedArray(result),
    )


def validate_repeatable(values: Array, repeated_values: Array, name: str) -> None:
    """Raise an EstimationError unless two calls at the same parameters agree."""
    if np.array_equal(values, repeated_values):  # usual, and far quicker
        return
    if values.shape != repeated_values.shape or not np.allclose(
        values, repeated_values, rtol=REPEATABILITY_RTOL, atol=0, equal_nan=True
    ):
        raise EstimationError(
            "not smooth",
            f"{name} gives different values at the same parameters. If it simulates, draw the "
            "random numbers once, outside the function, and use the same draws in every call. If "
            "it changes its data in place, work on a copy.",
        ) from None


def perturb_point(
    objective: Objective, x: Array, relative_step: float = TIE_BREAKING_STEP
) -> Array:
    """Return a point near `x` without its zeros and ties, which can hide a mistake."""
    direction = objective.get_interior_direction(x) * abs_or_one(x) * make_probe_direction(len(x))
    return objective.perturb_within_bounds(x, relative_step * direction)


def to_float_array(result: Any) -> Array:
    """Return `result` with NaN for the missing values of nullable or masked arrays."""
    if isinstance(result, pd.DataFrame | pd.Series):
        return result.to_numpy(float, na_value=np.nan)
    if np.ma.isMaskedArray(result):
        return result.astype(float).filled(np.nan)
    return np.asarray(result, dtype=float)


def propagate_nan(function: Callable[[Array], Any], x: Array) -> Any:
    """Return `function(x)`, but NaN if a pandas or polars sum inside it skipped any value."""
    result, reductions = trace_reductions(function, x)
    values = to_float_array(result)
    is_incomplete = any(_count_skipped(values, reduction) for reduction in reductions)
    return values * math.nan if is_incomplete else values


def _count_skipped(values: Array, reduction: Reduction) -> int | None:
    """Beside a value for each row, a column's total is a statistic, such as a mean to impute."""
    return None if reduction.is_total and values.size > 1 else reduction.skipped_count


def _to_real_array(result: Any, name: str) -> Array:
    if result is None:
        raise ValueError(f"{name} returned None. Is its `return` missing?")
    description = f"a {type(result).__name__}."
    with suppress(TypeError, ValueError):  # ragged lists, or objects that are no numbers
        array = np.asarray(result)
        if array.dtype.kind in "fiu" or (array.dtype.kind == "O" and array.ndim):
            if not array.size:
                description = "no values. Are the data empty?"
                raise TypeError
            return to_float_array(result).copy()  # the function may write into the array again
        description = description if array.dtype.kind == "O" else f"{array.dtype} values."
    raise ValueError(f"{name} must return real numbers, but it returned {description}")
