"""The input layer of every regression: convert (y, X) or (formula, data) to a `Design`."""

import inspect
from collections import ChainMap, Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlekit.data import frames, text
from mlekit.data.assembly import Design, align_extras, assemble_design
from mlekit.data.factor import Factor, bind_factor
from mlekit.data.formula import has_dot, parse_formula
from mlekit.data.lags import resolve_lag_columns
from mlekit.data.matrices import build_from_arrays
from mlekit.data.numbers import get_row_labels, to_array
from mlekit.data.rank import check_rank
from mlekit.data.sample import collect_extras, collect_time_extras
from mlekit.data.summary_rows import check_summary_rows
from mlekit.errors import format_list, validate_choice, validate_flag

__all__ = ["Design", "check_rank", "build_design"]

# Allowed range of a column's largest magnitude. A variance holds the squared ratio of two.
MAGNITUDE_RANGE = (1e-70, 1e70)


def build_design(
    first: Any,
    second: Any = None,
    *,
    data: Any = None,
    intercept: bool = True,
    missing: str = "refuse",
    groups: Any = None,
    counts: Any = None,
    weights: Any = None,
    offset: Any = None,
    time: Any = None,
    unit: Any = None,
    needs_time: bool = False,
) -> Design:
    """Build a validated design from `(y, X)` or `(formula, data)`.

    With `data`, y, X and the other columns may be column names. Completely empty rows and rows
    of zero weight are ignored. A missing value raises ValueError unless `missing="drop"`.
    With `needs_time`, or with one of `time` and `unit`, those that are None are inferred.

    >>> data = pd.DataFrame({"y": [1, 2, 4], "x": [1, 2, 3], "side": ["l", "r", "r"]})
    >>> build_design("y ~ np.log(x) + side", data).names
    ['Intercept', 'np.log(x)', 'side[T.r]']
    >>> build_design([1, 2, 4], [1, 2, 3]).names
    ['Intercept', 'X1']
    """
    drop = validate_choice("missing", missing, ["refuse", "drop"]) == "drop"
    intercept = validate_flag("intercept", intercept)
    extras = collect_extras(groups, counts=counts, weights=weights, offset=offset)
    needs_time = needs_time or time is not None or unit is not None
    if isinstance(first, str) and ("~" in first or data is None or second is None):
        if second is not None and data is not None:
            raise ValueError(
                "The data were passed twice: after the formula and as data=. Pass them once."
            )
        frame = frames.to_frame(second if data is None else data)
        design = _build_from_formula(
            first, frame, intercept, drop, extras, (time, unit) if needs_time else None
        )
    else:
        if data is not None:
            data = frames.to_frame(data)
            is_list = isinstance(second, list | tuple | pd.Index)
            if is_list and {isinstance(x, str) for x in second} == {True}:
                second = pd.concat([_resolve_column(data, name) for name in second], axis=1)
            first, second = _resolve_column(data, first), _resolve_column(data, second)
            extras = {name: _resolve_column(data, value) for name, value in extras.items()}
            if isinstance(first, pd.Series) and first.index.equals(data.index) and len(data):
                check_summary_rows([first], data)  # its label may be in a column that X lacks
        elif isinstance(second, str):
            raise ValueError(
                f"The second argument is the string {second!r}. The formula comes first, then the "
                "data."
            )
        if needs_time:
            extras |= collect_time_extras(
                _get_row_frame(first, second, data), time, unit, counts is not None
            )
        design = build_from_arrays(first, second, intercept, drop, extras)
    if not design.names:
        raise ValueError("The model has no terms: X has no columns, and there is no intercept.")
    if len(set(design.names)) < len(design.names):
        duplicates = [repr(name) for name, count in Counter(design.names).items() if count > 1]
        raise ValueError(
            f"Several columns are named {format_list(duplicates)}. Rename or drop one."
        )
    _check_magnitudes(design)
    return replace(design, offset_column=offset) if isinstance(offset, str) else design


def _get_row_frame(y: Any, X: Any, data: pd.DataFrame | None) -> pd.DataFrame:
    """Return the frame, or at least the row labels, that came with `y` and `X`."""
    if data is not None:
        return data
    X = frames.convert_polars(X)
    if isinstance(X, pd.DataFrame | Mapping):
        return frames.to_frame(X, "X")
    index = get_row_labels(X if isinstance(X, pd.Series) else y)
    return pd.DataFrame(index=range(len(to_array(y, "y", 1))) if index is None else index)


def _check_magnitudes(design: Design) -> None:
    """Raise ValueError if a column's units would make a variance overflow or underflow."""
    step = max(len(design.y) // 8, 1)  # a subsample passes nearly every column
    sampled_maxima = np.maximum.reduce(abs(design.X[::step])).tolist()
    sampled_maxima.append(max(map(abs, design.y[::step].tolist())))
    for j, magnitude in enumerate(sampled_maxima):
        if not MAGNITUDE_RANGE[0] <= magnitude <= MAGNITUDE_RANGE[1]:
            magnitude = abs(design.X[:, j] if j < len(design.names) else design.y).max()
            if magnitude and not MAGNITUDE_RANGE[0] <= magnitude <= MAGNITUDE_RANGE[1]:
                raise ValueError(
                    f"{[*design.names, design.outcome][j]} reaches {magnitude:.3g}, which is too "
                    f"{'large' if magnitude > 1 else 'small'} to compute with. Change its units."
                )


def _resolve_column(data: pd.DataFrame, value: Any) -> Any:
    """Return the column of `data` that `value` names, or `value` itself if it is no string."""
    return frames.find_column(data, value) if isinstance(value, str) else value


def _build_from_formula(
    formula: str,
    data: pd.DataFrame,
    intercept: bool,
    drop: bool,
    extras: Mapping[str, Any],
    time_and_unit: tuple[Any, Any] | None,
) -> Design:
    dot_columns = data.columns[frames.find_data_columns(data)] if has_dot(formula) else ()
    parsed = parse_formula(formula, tuple(map(text.normalize_label, dot_columns)))
    caller = _get_caller_namespace()
    factors = {
        name: bind_factor(name, data, caller) if name in parsed.computed else Factor(name, (name,))
        for name in dict.fromkeys([parsed.outcome, *(f for term in parsed.terms for f in term)])
    }
    variables = {v: frames.find_column(data, v) for f in factors.values() for v in f.variables}
    extras = align_extras(
        {k: _resolve_column(data, v) for k, v in extras.items()}, data.index, "data"
    )
    if time_and_unit:
        extras |= collect_time_extras(data, *time_and_unit, "counts" in extras)
    extras |= resolve_lag_columns(parsed.computed, data, extras)
    terms = [term for term in parsed.terms if term or intercept]
    design = assemble_design(
        factors.pop(parsed.outcome), terms, factors, variables, data, extras, drop
    )
    return replace(design, by_position=False)


def _get_caller_namespace() -> Mapping[str, Any]:
    """Return the variables of the nearest caller outside this package."""
    frame: Any = inspect.currentframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mlekit."):
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)
