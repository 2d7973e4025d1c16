"""Whether the values that a function returns belong to the rows of its data, in their order.

Clusters, weights, counts and dates come from the rows of the data, so they are wrong for values
that the function has sorted, split into blocks or summed by person.
"""

from functools import partial

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.validation.model_function import ModelFunction, find_row_labels
from mlekit.core.validation.probe import to_float_array

ROW_RTOL = 1e-9  # between a row's values in two versions of the data
# In a time series, a start value such as the sample variance lets later rows move earlier ones.
MIN_PREFIX_CORRELATION = 0.999
CHECKED_PREFIX_FRACTION = 0.45  # of the rows; a lead changes the last rows of the first half


def validate_row_order(
    function: ModelFunction, theta: Array, row_count: int, option_names: str
) -> None:
    """Raise a ValueError if value i of `function(theta)` belongs neither to row i nor to its label.

    That shows when the `row_count` rows are shuffled: the same values return, but have not moved
    with their rows. A function may sort rows that are sorted already, so it also passes if the
    first rows alone give the first values.
    """
    evaluate = partial(_evaluate_rows, function, theta, row_count)
    expected = evaluate(np.arange(row_count))
    shuffled = evaluate(np.random.default_rng(0).permutation(row_count))
    if expected is None or shuffled is None or not _is_rearranged(shuffled, expected):
        return
    if (prefix := evaluate(np.arange(row_count // 2))) is None:
        return  # it needs all its rows, or reads them from somewhere else
    checked_count = int(CHECKED_PREFIX_FRACTION * row_count)
    if _is_match(*(rows[rows.index < checked_count] for rows in (prefix, expected))):
        return
    raise ValueError(
        f"{option_names} describes the rows of data, but the function returns its values in "
        "another order, or not one for each row. Keep the order of the rows (use np.where "
        "instead of np.concatenate, and sort the data before the fit), or pass an array with an "
        "entry for each value that the function returns."
    )


def compare_values(actual: Array, expected: Array) -> Array:
    """Return where two arrays of a function's values differ by no more than rounding error."""
    atol = ROW_RTOL * abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.isclose(actual, expected, ROW_RTOL, atol, equal_nan=True)


def _evaluate_rows(
    function: ModelFunction, theta: Array, row_count: int, indices: Array
) -> pd.DataFrame | None:
    """Return the values for the rows at `indices`, sorted by the rows that they belong to."""
    try:
        result = function.select_rows(row_count, indices, keeps_index=True)(theta)
        values = to_float_array(result)
    except Exception:  # the function needs all its rows, or needs them in order
        return None
    labels = find_row_labels(function.variables, row_count)
    is_labelled = isinstance(result, pd.Series | pd.DataFrame)
    if is_labelled and labels is not None and labels.is_unique and result.index.isin(labels).all():
        indices = indices[labels.get_indexer(result.index).clip(max=len(indices) - 1)]
    elif values.shape[:1] != indices.shape:
        return None
    return pd.DataFrame(values.reshape(len(values), -1), indices).sort_index(kind="stable")


def _is_rearranged(actual: pd.DataFrame, expected: pd.DataFrame) -> bool:
    """Return whether `actual` holds the values of `expected`, but for other rows."""
    first, second = actual.to_numpy(), expected.to_numpy()
    if (
        first.shape != second.shape
        or not compare_values(np.sort(first, 0), np.sort(second, 0)).all()
    ):
        return False
    return not (actual.index.equals(expected.index) and compare_values(first, second).all())


def _is_match(actual: pd.DataFrame, expected: pd.DataFrame) -> bool:
    if not (actual.index.equals(expected.index) and actual.shape == expected.shape):
        return False
    is_equal = compare_values(actual.to_numpy(), expected.to_numpy()).all(axis=0)
    return bool((is_equal | (actual.corrwith(expected) > MIN_PREFIX_CORRELATION)).all())
