"""Whether a function multiplies its values by counts, so that a row is many observations."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.validation.model_function import ModelFunction
from mlekit.core.validation.probe import to_float_array

# Between twice a change in the function, and that change under twice the counts.
DOUBLING_RTOL = 1e-5
MAX_TABLE_COLUMNS = 10  # of an array whose columns are tried one at a time


def find_count_multiplier(function: ModelFunction, points: tuple[Array, Array]) -> str | None:
    """Return the name of an array of counts that, when doubled, doubles `function`.

    Only the change between two `points` is compared, since a constant such as log n! does not
    double.
    """

    def compute_change(function: ModelFunction) -> float:
        first, second = (to_float_array(function(theta)).sum() for theta in points)
        return second - first

    expected = 2 * compute_change(function)
    for name, value in function.variables.items():
        for label, doubled in _iter_doubled_counts(name, value):
            try:
                change = compute_change(
                    function.map_variables(partial(_substitute_variable, value, doubled))
                )
            except Exception:  # such as an index that is now out of range
                continue
            if abs(change - expected) < DOUBLING_RTOL * abs(expected):
                return label
    return None


def _substitute_variable(old: Any, new: Any, x: Any) -> Any:
    return new if x is old else x


def _iter_doubled_counts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name of each column of counts in `value`, and `value` with that column doubled."""
    if isinstance(value, pd.DataFrame):
        for label, column in value.items():
            if _is_count_array(column):
                doubled = value.copy(deep=False)
                doubled[label] = 2 * column
                yield str(label), doubled
    elif isinstance(value, list):
        with suppress(ValueError):  # a ragged list
            for label, doubled in _iter_doubled_counts(name, np.array(value)):
                yield label, doubled.tolist()
    elif isinstance(value, np.ndarray) and value.ndim == 2 and value.shape[1] <= MAX_TABLE_COLUMNS:
        for j, column in enumerate(value.T):
            if _is_count_array(column):
                yield f"{name}[:, {j}]", value * np.where(np.arange(value.shape[1]) == j, 2, 1)
    if _is_count_array(value):
        yield name, 2 * value


def _is_count_array(x: Any) -> bool:
    is_numeric = isinstance(x, pd.Series | np.ndarray) and x.dtype.kind in "iuf" and x.size > 1
    return bool(is_numeric and np.all((x >= 0) & (x == x.round())) and x.max() > max(x.min(), 1))
