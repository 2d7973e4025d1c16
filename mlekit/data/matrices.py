"""Build a design from `(y, X)`, given as arrays, lists or frames."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import frames, text
from mlekit.data.assembly import Design, align_extras, assemble_design, parse_extras, with_extras
from mlekit.data.factor import Factor
from mlekit.data.numbers import align_column, get_row_labels, is_all_finite, to_array, to_series
from mlekit.data.sample import find_zero_weight_rows
from mlekit.data.summary_rows import has_labelled_rows, has_summary_tail

MAX_BULK_COPY_CELLS = 1_000_000  # up to this size, copying a frame whole is faster than by column
TRANSPOSE_BLOCK_ROWS = 2048  # rows that can be transposed within the processor's cache


def build_from_arrays(
    y: Any, X: Any, intercept: bool, drop: bool, extras: Mapping[str, Any]
) -> Design:
    """Build the design directly if all values are finite numbers, and otherwise by column."""
    y, X = frames.convert_polars(y), frames.convert_polars(X)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    outcome = "y" if getattr(y, "name", None) is None else text.normalize_label(y.name)
    values = to_array(y, "y", 1)
    if isinstance(X, Mapping):
        X = frames.to_frame(X, "X")
    elif isinstance(X, pd.Series):
        X = X.to_frame()
    elif not isinstance(X, pd.DataFrame):
        X = np.empty((len(values), 0)) if X is None else to_array(X, "X", 2)
    if len(values) != len(X) and (get_row_labels(X) is None or get_row_labels(y) is None):
        transpose_hint = " X needs a row for each observation: try X.T." * (
            X.shape[1] == len(values)
        )
        raise ValueError(f"y has {len(values):,} rows, but X has {len(X):,}.{transpose_hint}")

    index, y_index = get_row_labels(X), get_row_labels(y)
    labels = None
    if isinstance(X, pd.DataFrame) and not isinstance(X.columns, pd.RangeIndex):
        labels = [text.normalize_label(label) for label in X.columns.tolist()]
    is_aligned = index is None or y_index is None or index.equals(y_index)
    index = next((i for i in (index, y_index) if i is not None), None)
    if index is None:  # without labels, rows are matched by position
        extras = {k: v.to_numpy() if isinstance(v, pd.Series) else v for k, v in extras.items()}
    is_clean = not labels or not (outcome in labels or "Unnamed: " in "".join(labels))
    is_clean = is_clean and (index is None or not has_labelled_rows(index))
    if is_aligned and is_clean and (isinstance(X, np.ndarray) or X.size <= MAX_BULK_COPY_CELLS):
        numbers = to_array(X, "X")
        design = _build_from_numbers(values, numbers, outcome, labels, index, intercept, extras)
        if design is not None:
            return design

    table = pd.DataFrame(X, index, copy=False) if isinstance(X, np.ndarray) else X
    return _build_from_columns(y, table, outcome, labels, intercept, drop, extras)


def _build_from_numbers(
    y: Array,
    X: Array,
    outcome: str,
    labels: list[str] | None,
    index: pd.Index | None,
    intercept: bool,
    extras: Mapping[str, Any],
) -> Design | None:
    if y.dtype.kind not in "biuf" or X.dtype.kind not in "iuf" or len(y) == 0:
        return None
    y = np.array(y, float)
    if not is_all_finite(y) or has_summary_tail(y):
        return None
    candidates = (X[0] == X[-1]).nonzero()[0].tolist()
    constant = next((j for j in candidates if _is_constant(X[:, j])), None)
    names = labels or _generate_names(X.shape[1], constant)
    variables, notes = names, _describe_constant(names, constant, intercept)
    if intercept and constant is None:
        X, names, constant = _add_intercept(X), ["Intercept", *names], 0
    else:
        X = np.array(X, float)
    if not is_all_finite(X):
        return None
    if labels:  # named columns may come from a file with missing-value codes
        notes += tuple(frames.describe_missing_codes([(outcome, y), *zip(names, X.T)]))
    rows = pd.RangeIndex.from_range(range(len(y))) if index is None else index
    columns = parse_extras(align_extras(extras, rows, "X"))
    if not all(map(frames.is_complete, columns.values())) or (
        columns and find_zero_weight_rows(columns).any()
    ):
        return None
    design = Design(y, X, names, outcome, rows, constant, variables, bool(labels), notes=notes)
    return with_extras(design, columns)


def _build_from_columns(
    y: Any,
    X: pd.DataFrame,
    outcome: str,
    labels: list[str] | None,
    intercept: bool,
    drop: bool,
    extras: Mapping[str, Any],
) -> Design:
    y = align_column(
        to_series(y, "y").to_numpy() if get_row_labels(y) is None else y, "y", X.index, "X"
    )
    columns = [column for _, column in X.items()]
    data_indices = frames.find_data_columns(X)
    numeric = (j for j in data_indices if columns[j].dtype.kind in "iuf" and len(X))
    constant = next((j for j in numeric if _is_constant(columns[j].to_numpy(float))), None)
    names = labels or _generate_names(X.shape[1], constant)
    variables = {names[j]: columns[j] for j in data_indices}
    if outcome in variables and variables[outcome].equals(y):
        raise ValueError(f"X contains the outcome, {outcome}. Use X.drop(columns={outcome!r}).")
    if len(variables) < len(data_indices):
        raise ValueError("Several columns of X have the same name. Rename or drop one.")
    factors = {name: Factor(name, (name,)) for name in variables}
    terms = [()] * (intercept or constant is not None) + [(name,) for name in variables]
    key = f"{outcome} (the outcome)"  # X may have another column of the same name
    design = assemble_design(
        Factor(outcome, (key,)), terms, factors, variables | {key: y}, X,
        align_extras(extras, X.index, "X"), drop, None if constant is None else names[constant],
    )  # fmt: skip
    notes = design.notes + _describe_constant(names, constant, intercept)
    return replace(design, by_name=bool(labels), notes=notes)


def _add_intercept(X: Array) -> Array:
    """Return [1, X] in column-major order, which suits the estimators' column sums."""
    result = np.empty((len(X), X.shape[1] + 1), order="F")
    result[:, 0] = 1
    step = len(X) if X.flags.f_contiguous else TRANSPOSE_BLOCK_ROWS
    for start in range(0, len(X), step):
        result[start : start + step, 1:] = X[start : start + step]
    return result


def _is_constant(column: Array) -> bool:
    """Test whether all non-missing values of `column` equal one nonzero number."""
    if column[0] < column[-1] or column[0] > column[-1]:
        return False
    if not np.count_nonzero(column != column[0]):
        return bool(column[0])
    lowest = np.fmin.reduce(column)
    return bool(lowest == np.fmax.reduce(column) and lowest != 0)


def _generate_names(k: int, constant: int | None) -> list[str]:
    names = [f"X{j}" for j in range(1, k + (constant is None))]
    if constant is not None:
        names.insert(constant, "Intercept")
    return names


def _describe_constant(names: list[str], constant: int | None, intercept: bool) -> tuple[str, ...]:
    intercept_names = ("intercept", "const", "constant", "_cons", "one", "ones")
    if constant is None or not intercept or names[constant].casefold() in intercept_names:
        return ()
    return (f"{names[constant]} is the same in every row, so it serves as the intercept.",)
