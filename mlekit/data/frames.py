"""Convert tables to pandas, look up their columns, and find empty or incomplete rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import text
from mlekit.data.columns import Column, ColumnKind
from mlekit.data.numbers import MAX_ABS_VALUE, get_row_labels, is_all_finite, to_array
from mlekit.errors import format_list, format_suggestion

UNNAMED = re.compile(r"Unnamed: \d+")  # pandas.read_csv's label for a column with no header
MISSING_CODES = {sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(2, 9)}  # ±99…
FOOTNOTE = re.compile(r"(sources?|notes?|data from \w+|last updated) ?:.*", re.IGNORECASE)
YEAR = re.compile(r"(yr?)?(1[89]|20)\d\d(\W.*|[qm]\d\d?)?", re.IGNORECASE)  # 2000, 2000 [YR2000]


def to_frame(data: Any, name: str = "data") -> pd.DataFrame:
    """Convert a frame, a mapping of names to columns, or records to a pandas frame."""
    data = convert_polars(data)
    if isinstance(data, pd.DataFrame):
        return data
    records = isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data)
    if records or (isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1):
        return pd.DataFrame(
            {k: data[k] for k in data.dtype.names or ()} if np.ma.isMA(data) else data
        )
    if not isinstance(data, Mapping):
        actual = "None" if data is None else f"a {type(data).__name__}"
        raise ValueError(f"{name} must be a pandas DataFrame with named columns, not {actual}.")
    try:
        return pd.DataFrame(data, index=[0] if all(map(np.isscalar, data.values())) else None)
    except ValueError as error:
        raise ValueError(f"The columns of {name} do not form a table: {error}.") from None


def convert_polars(value: Any) -> Any:
    """Convert a polars frame or series to pandas. Return any other `value` unchanged."""
    if not type(value).__module__.startswith("polars."):
        return value
    if hasattr(value, "collect"):
        raise ValueError("The data are a polars LazyFrame. Pass data.collect().")
    if hasattr(value, "get_columns"):  # its own to_pandas needs pyarrow
        return pd.DataFrame({column.name: convert_polars(column) for column in value.get_columns()})
    cells, kind = value.to_numpy(), type(value.dtype).__name__
    if value.dtype.is_integer() and value.null_count():  # floats would merge large identifiers
        cells = pd.arrays.IntegerArray(value.fill_null(0).to_numpy(), value.is_null().to_numpy())
    if kind in ("Enum", "Categorical"):
        cells = pd.Categorical(cells, list(value.dtype.categories) if kind == "Enum" else None)
    return pd.Series(cells, name=value.name or None)


def to_prediction_frame(
    new: Any, variables: list[str], by_name: bool, by_position: bool
) -> pd.DataFrame:
    """Convert `new` to a frame. A series is one column, or one row if labelled by `variables`."""
    if isinstance(new := convert_polars(new), pd.Series):
        labels = map(text.normalize_label, new.index) if new.index.dtype.kind == "O" else ()
        if set(variables) <= set(labels) or (not by_name and len(variables) > 1):
            new = new.to_frame().T.infer_objects()
        else:
            new = new.to_frame(variables[0] if len(variables) == 1 and not new.name else new.name)
    has_names = isinstance(new, pd.DataFrame) and not isinstance(new.columns, pd.RangeIndex)
    if isinstance(new, Mapping) or (by_name and has_names) or not by_position:
        return to_frame(new, "The new data")
    array, k = np.atleast_1d(to_array(new, "The new data")), len(variables)
    if array.ndim == 1:
        array = array[:, None] if k == 1 else array[None, :]
    if array.ndim != 2 or array.shape[1] != k:
        raise ValueError(
            f"The new data must have the {k} column{'s' * (k != 1)} that X had, but their shape "
            f"is {np.shape(new)}."
        )
    return pd.DataFrame(array, get_row_labels(new), variables).infer_objects()


def find_column(data: pd.DataFrame, name: Any) -> pd.Series:
    """Return the column or index level `name`, or raise ValueError with the probable cause.

    >>> find_column(pd.DataFrame({"educ": [12]}), "Educ")
    Traceback (most recent call last):
    ValueError: The data have no column 'Educ'. Did you mean 'educ'?
    """
    if labels := find_matching_labels(data, name):
        column = data[labels[0]]
        if len(labels) > 1 or column.ndim > 1:
            raise ValueError(f"The data have several columns named {name!r}. Rename or drop one.")
        return column
    if name is not None and name in data.index.names:
        return pd.Series(data.index.get_level_values(name), data.index)
    raise ValueError(f"The data have no column {name!r}. {_format_column_remedy(data, str(name))}")


def find_data_columns(data: pd.DataFrame) -> list[int]:
    """Return the indices of all columns except unnamed ones that are empty or hold row numbers."""

    def is_export_artifact(column: pd.Series) -> bool:
        cells = column.dropna()
        return cells.empty or (cells.dtype.kind in "if" and cells.is_unique and all(cells % 1 == 0))

    return [
        j
        for j, label in enumerate(data.columns.tolist())
        if not (UNNAMED.fullmatch(str(label)) and is_export_artifact(data.iloc[:, j]))
    ]


def find_empty_rows(key_column: pd.Series, data: pd.DataFrame) -> Array:
    """Return a mask of the rows that are blank or a footnote in `key_column` and all of `data`."""
    empty = find_blank_cells(key_column)
    for j in range(data.shape[1]):
        if not empty.any():
            break
        empty[empty] = find_blank_cells(data.iloc[empty, j])
    return empty


def select_complete_rows(
    columns: Mapping[str, Column], index: pd.Index, drop: bool
) -> Array | slice:
    """Return the indices of the rows with no missing value.

    A missing value raises ValueError unless `drop` is true. An infinite value always does.
    """
    columns = {name: column for name, column in columns.items() if not is_complete(column)}
    if not columns:
        return slice(None)
    missing_masks = {
        name: rows for name, column in columns.items() if (rows := column.find_missing()).any()
    }
    is_incomplete = (
        np.logical_or.reduce(list(missing_masks.values()))
        if missing_masks
        else np.zeros(len(index), bool)
    )
    if missing_masks and is_incomplete.all():
        raise ValueError(
            f"No row is complete. Values are missing in {_format_row_counts(missing_masks, index)}."
        )
    if missing_masks and not drop:
        transform_hint = (
            " A transformation returns NaN where it is undefined, as log is below zero."
        )
        raise ValueError(
            f"Values are missing in {_format_row_counts(missing_masks, index)}."
            + transform_hint * any("(" in name for name in missing_masks)
            + f' Pass missing="drop" to use only the {np.sum(~is_incomplete):,} complete rows of '
            f"{len(index):,}."
        )
    check_finite(columns, index, ~is_incomplete)
    return np.flatnonzero(~is_incomplete) if missing_masks else slice(None)


def is_complete(column: Column) -> bool:
    """Test that `column` has no missing or infinite value."""
    if column.kind is ColumnKind.CATEGORY:
        return bool(column.values.min() >= 0)
    return column.values.dtype.kind != "f" or is_all_finite(column.values)


def check_finite(columns: Mapping[str, Column], index: pd.Index, row_mask: Array) -> None:
    """Raise ValueError if one of `columns` is infinite in a row that `row_mask` selects."""
    infinite = {}
    for name, column in columns.items():
        if column.values.dtype.kind == "f":
            is_too_large = abs(column.values) > np.float64(MAX_ABS_VALUE)
            if (
                is_too_large.any()
                and (rows := is_too_large.reshape(len(index), -1).any(axis=1) & row_mask).any()
            ):
                infinite[name] = rows
    if infinite:
        raise ValueError(
            f"Values are infinite or enormous in {_format_row_counts(infinite, index)}. Check for "
            "the log of zero or a division by zero; change the term, or remove those rows."
        )


def describe_missing_codes(columns: Iterable[tuple[str, Array]]) -> list[str]:
    """Return a note for each column whose extreme resembles a missing-value code, such as −99."""
    notes = []
    for name, x in columns:
        for code in MISSING_CODES.intersection([np.fmin.reduce(x), np.fmax.reduce(x)]):
            if not len(others := x[(x != code) & ~np.isnan(x)]):
                continue
            low, high = float(others.min()), float(others.max())
            if code < 0 <= low or max(low - code, code - high) > 2 * (high - low):
                count = int(np.sum(x == code))
                notes.append(
                    f"{name} is {code:.0f} in {count:,} row{'s' * (count > 1)}, and otherwise from "
                    f"{low:g} to {high:g}. If that is a missing-value code, pass it to "
                    "pandas.read_csv as na_values, and refit."
                )
    return notes


def find_blank_cells(column: pd.Series) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.isnan(column.to_numpy())
    if column.dtype.kind != "O":
        return column.isna().to_numpy(copy=True)
    cells = column.astype(object)
    is_blank = [isinstance(c, str) and (not c.strip() or bool(FOOTNOTE.match(c))) for c in cells]
    return np.array(is_blank, bool) | pd.isna(cells.to_numpy())


def _format_row_counts(masks: Mapping[str, Array], index: pd.Index) -> str:
    def format_count(mask: Array) -> str:
        first, total = index[np.argmax(mask)], mask.sum()
        return f"row {first}" if total == 1 else f"{total:,} rows, the first being row {first}"

    return format_list(f"{name} ({format_count(mask)})" for name, mask in masks.items())


def find_matching_labels(data: pd.DataFrame, name: Any) -> list[Any]:
    """Return `[name]` if it is a column, or else the labels that match it after normalisation."""
    if name in data.columns:
        return [name]
    expected = text.normalize_label(name)
    return [label for label in data.columns.tolist() if text.normalize_label(label) == expected]


def _format_column_remedy(data: pd.DataFrame, name: str) -> str:
    labels: Sequence[str] = [str(label) for label in data.columns]
    # A line with more fields than the header puts its first fields in the index.
    head = data.head(20).reset_index(
        drop=data.index.equals(pd.RangeIndex(len(data))), allow_duplicates=True
    )
    lines = [",".join(str(cell) for cell in row if pd.notna(cell)) for row in head.to_numpy(object)]
    for row, line in enumerate([",".join(labels), *lines]):
        for separator in (",", ";", "\t", "|"):
            fields = [field.strip(" \"'") for field in line.split(separator)]
            if name in fields and (row or len(fields) > 1):
                has_comma = separator != "," and re.search(r"\d,\d", "\n".join(lines[row:]))
                options = [f"sep={separator!r}"] * (separator != ",")
                options += ["decimal=','"] * bool(has_comma and separator == ";")
                options += [f"header={row}"] * bool(row)
                cause = "is below other lines" if row else "was not split into columns"
                return (
                    f"The file's header {cause}: read it with "
                    f"pandas.read_csv(..., {', '.join(options or ['skipinitialspace=True'])})."
                )
    for label in labels:
        if label != name and name in re.split(r"\W+", label):
            return f"Did you mean {label!r}? In a formula, put it in backticks: `{label}`."
    if sum(map(bool, map(YEAR.fullmatch, labels))) > 2:
        id_columns = [
            c for c in data.columns if not (YEAR.fullmatch(str(c)) or UNNAMED.fullmatch(str(c)))
        ]
        return (
            f"{format_suggestion(name, id_columns)} The periods are column headers. For one row "
            f"per unit and period, use data.melt({id_columns}, var_name='year', "
            "value_name='value')."
        )
    return format_suggestion(name, data.columns) if labels else "The frame has no columns."
