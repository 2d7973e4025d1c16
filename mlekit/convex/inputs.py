"""Validate the matrix, targets and initial weights of a convex fit, keeping their labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import frames
from mlekit.data.numbers import align_column, get_row_labels, to_array, to_finite_floats
from mlekit.errors import format_list, format_suggestion

MAX_WEIGHT_COUNT = 5_000
# The range of the largest difference, whose square must stay well within a float.
DIFFERENCE_RANGE = 1e-100, 1e100
# A row's differences over the largest; near 1e-10 they are taken for rounding error.
NEGLIGIBLE_ROW_RATIO = 1e-9


class LabelledMatrix(NamedTuple):
    values: Array
    names: Any  # a pandas Index or, for an array, a range
    row_labels: pd.Index | None

    @property
    def labelled(self) -> bool:
        return self.row_labels is not None


def validate_inputs(A: Any, b: Any) -> tuple[LabelledMatrix, LabelledMatrix]:
    """Return `A` and `b` as matrices with aligned rows. If `b` is None, the targets are `A`."""
    if np.isscalar(b):
        if isinstance(A, pd.DataFrame) and isinstance(b, str) and b in A.columns:
            advice = f"Pass A.drop(columns={b!r}) and A[{b!r}]."
        else:
            advice = f"Did you mean lam={b!r}?"
        raise ValueError(f"b={b!r} is a scalar, but needs a value for each row of A. {advice}")
    A, b = _drop_empty_rows(_to_table(A, "A"), None if b is None else _to_table(b, "b"))
    if A.shape[1] > MAX_WEIGHT_COUNT:
        raise ValueError(
            f"A has {A.shape[1]:,} columns, and the limit is {MAX_WEIGHT_COUNT:,}. Each column "
            "gets a weight; if those should be the rows, pass A.T."
        )
    columns = _to_matrix(A, "A")
    if b is None:
        if A.shape[1] < 2:
            raise ValueError("A has only one column, and b is None. Pass b, or more columns.")
        return columns, _validate_target_names(columns)
    targets = _validate_target_names(_to_matrix(b, "b"))
    if len(b) != len(A):
        hint = " Should A be transposed?" * (len(b) == A.shape[1])
        hint += " Should b be transposed?" * (b.shape[1] == len(A) and not hint)
        raise ValueError(f"b has {len(b):,} row{'s' * (len(b) > 1)}, but A has {len(A):,}.{hint}")
    if (
        columns.row_labels is not None
        and targets.row_labels is not None
        and not b.index.equals(A.index)
    ):
        order = align_column(pd.Series(range(len(b)), b.index), "b", A.index, "A").to_numpy()
        targets = LabelledMatrix(targets.values[order], targets.names, A.index)
    return columns, targets


def compute_differences(A: Array, target: Array) -> tuple[Array, Array]:
    """Return `A` minus `target`, and the indices of rows of negligible relative magnitude."""
    D = A - target[:, None]
    row_maxima = abs(D).max(axis=1)
    max_difference = row_maxima.max()
    if max_difference and not DIFFERENCE_RANGE[0] <= max_difference <= DIFFERENCE_RANGE[1]:
        raise ValueError(
            f"A differs from b by up to {max_difference:.3g}, which is too "
            f"{'large' if max_difference > 1 else 'small'} to square. Change the units."
        )
    beyond_rounding = row_maxima > 1e-13 * abs(target)
    return D, np.flatnonzero(beyond_rounding & (row_maxima < NEGLIGIBLE_ROW_RATIO * max_difference))


def validate_start_weights(start: Any, columns: LabelledMatrix) -> Array | None:
    """Return `start` as weights on the simplex, or None."""
    return (
        None if start is None else validate_weights(start, columns.names, "start", "columns", True)
    )


def validate_weights(
    weights: Any, names: Any, name: str, noun: str, must_sum_to_one: bool = False
) -> Array:
    """Return normalised `weights` for `names`, from a list or a mapping that omits zeros."""
    is_positional = isinstance(weights, pd.Series) and isinstance(weights.index, pd.RangeIndex)
    if isinstance(weights, Mapping | pd.Series) and not is_positional:
        by_name = dict(weights.items())
        for key in by_name.keys() - set(names):
            raise ValueError(
                f"{key!r} in {name} is none of the {noun}. {format_suggestion(key, names)}"
            )
        weights = [by_name.get(key, 0) for key in names]
    values = to_finite_floats(weights, name, ndim=1)
    if len(values) != len(names):
        raise ValueError(f"{name} has {len(values)} values for {len(names)} {noun}.")
    if values.min() < -1e-12 or values.sum() <= 0:
        raise ValueError(f"{name}={values} is negative or all zero. Pass non-negative weights.")
    if must_sum_to_one and abs(values.sum() - 1) > 0.011:  # accepts thirds typed as 0.33
        raise ValueError(f"The weights in {name} must sum to one, not {values.sum():.4g}.")
    return np.maximum(values, 0) / values.sum()


def _to_table(values: Any, name: str) -> Any:
    values = frames.convert_polars(values)
    if isinstance(values, pd.Series):
        return values.to_frame()
    if isinstance(values, pd.DataFrame | Mapping):
        return frames.to_frame(values, name)
    return to_array(values, name, 2)


def _drop_empty_rows(A: Any, b: Any) -> tuple[Any, Any]:
    """Drop the empty rows and unnamed empty columns that spreadsheets export."""
    if not isinstance(A, pd.DataFrame) or A.empty:
        return A, b
    if len(used_columns := frames.find_data_columns(A)) not in (0, A.shape[1]):
        A = A.iloc[:, used_columns]
    empty = frames.find_empty_rows(A.iloc[:, 0], A)
    if empty.any() and b is None:
        return A[~empty], None
    if empty.any() and isinstance(b, pd.DataFrame) and b.size and b.index.equals(A.index):
        empty &= frames.find_empty_rows(b.iloc[:, 0], b)
        return A[~empty], b[~empty]
    return A, b


def _validate_target_names(targets: LabelledMatrix) -> LabelledMatrix:
    if targets.labelled and not targets.names.is_unique:
        duplicates = format_list(map(repr, targets.names[targets.names.duplicated()].unique()))
        raise ValueError(f"b has several columns named {duplicates}. Rename or drop one.")
    return targets


def _to_matrix(table: Any, name: str) -> LabelledMatrix:
    vector = table.shape[1] == 1  # a message about it should name no column
    values = to_finite_floats(table.squeeze(axis=1) if vector else table, name, ndim=2)
    row_labels = get_row_labels(table)
    if row_labels is None:
        return LabelledMatrix(values, range(values.shape[1]), None)
    return LabelledMatrix(values, table.columns, row_labels)
