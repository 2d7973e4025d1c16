"""Match options such as `groups` and `weights` to the values that a user's function returns."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.core.validation.model_function import ModelFunction, count_rows, find_row_labels
from mlekit.core.validation.rows import validate_row_order
from mlekit.core.validation.sample_statistics import validate_weighted_statistics
from mlekit.data.sample import Sample, build_sample
from mlekit.data.time_index import has_period_columns
from mlekit.errors import format_list
from mlekit.estimators.custom_model import CustomModel
from mlekit.warning_control import suppress_warnings


def build_custom_sample(
    model: CustomModel, row_count: int, needs_time: bool = False, **options: Any
) -> tuple[Sample, pd.Index | None]:
    """Return the Sample of `row_count` values that `options` describe, and its row labels."""
    function, labels = model.user_function, model.probe.row_labels
    options = {name: value for name, value in options.items() if value is not None}
    if function.data is None and not (needs_time or options):
        return Sample(row_count), labels
    if labels is not None and (keys := _find_group_keys(function, labels)) is not None:
        data, aggregate = None, partial(_aggregate_option, function.data, keys, labels)
        options = {name: aggregate(name, value) for name, value in options.items()}
    else:
        labels = find_row_labels(function.variables, row_count) if labels is None else labels
        data, options = _align_options(model, row_count, labels, needs_time, options)
    sample = build_sample(row_count, labels, data, needs_time=needs_time, **options)
    for name, weights in [("counts", sample.counts), ("weights", sample.weights)]:
        if name in options and weights is not None and np.ptp(weights):
            with suppress_warnings():
                validate_weighted_statistics(function, model.probe, model.test_point, weights, name)
    return sample, labels


def _align_options(
    model: CustomModel,
    row_count: int,
    labels: pd.Index | None,
    needs_time: bool,
    options: dict[str, Any],
) -> tuple[Any, dict[str, Any]]:
    """Return the data and the options in the order of the function's values, or raise."""
    function, infers_time = model.user_function, needs_time and "time" not in options
    data = function.data
    if data is None and infers_time:
        data = _find_period_frame(function, row_count)
    names = [f"{name}=" for name, value in options.items() if _is_from_data(function, value)]
    if infers_time and isinstance(data, pd.DataFrame) and len(data) == row_count:
        names += ['cov="hac"'] * has_period_columns(data)
    if not names:
        return data, options
    with suppress_warnings():
        validate_row_order(
            function, model.test_point, _count_data_rows(function) or row_count, format_list(names)
        )
    return _sort_by_labels(function, data, labels, options)


def _count_data_rows(function: ModelFunction) -> int:
    """Return the length of `data`, or of its longest column if it is a dict; 0 if there is none."""
    columns = function.data.values() if isinstance(function.data, dict) else [function.data]
    return max((count_rows(x) for x in columns if not isinstance(x, list)), default=0)


def _is_from_data(function: ModelFunction, value: Any) -> bool:
    """Return whether an option is a column of the data, by name or by value, so in their order."""
    if _is_two_way(value):
        return any(_is_from_data(function, dimension) for dimension in value)
    if isinstance(value, str | pd.Series | pd.DataFrame):
        return True
    tables = [function.data, *function.variables.values()]
    columns = (
        column for x in tables if isinstance(x, pd.DataFrame | dict) for _, column in x.items()
    )
    return any(np.array_equal(column, value) for column in columns)


def _is_two_way(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) <= 2


def _sort_by_labels(
    function: ModelFunction, data: Any, labels: pd.Index | None, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return `data`, and the options that are its columns by value, in the order of `labels`."""
    frames = [data] if data is not None else function.variables.values()
    for frame in frames:
        if (
            isinstance(frame, pd.DataFrame)
            and frame.index.is_unique
            and labels is not None
            and labels.isin(frame.index).all()
        ):
            ordered = {
                name: pd.Series(value, frame.index).loc[labels]
                for name, value in options.items()
                if isinstance(value, np.ndarray | list)
                and len(value) == len(frame)
                and _is_from_data(function, value)
            }
            return None if data is None else frame.loc[labels], options | ordered
    return data, options


def _find_period_frame(function: ModelFunction, row_count: int) -> pd.DataFrame | None:
    """Return a frame of `row_count` rows with periods, among those that the function reads."""
    frames = (
        x
        for x in function.variables.values()
        if isinstance(x, pd.DataFrame) and len(x) == row_count
    )
    return next(filter(has_period_columns, frames), None)


def _find_group_keys(function: ModelFunction, labels: pd.Index) -> pd.Series | None:
    """Return the column by which the function groups a frame's rows, if its labels name one."""
    for frame in function.variables.values():
        if isinstance(frame, pd.DataFrame) and labels.name in frame and len(frame) > len(labels):
            return frame[labels.name]
    return None


def _aggregate_option(data: Any, keys: pd.Series, labels: pd.Index, name: str, value: Any) -> Any:
    """Return the option `name` for values that are summed by `keys`, such as a person's id."""
    if _is_two_way(value):
        return [_aggregate_option(data, keys, labels, name, dimension) for dimension in value]
    is_column_name = isinstance(value, str) and value in getattr(data, "columns", ())
    column = data[value] if is_column_name else value
    if np.shape(column) != keys.shape:
        return value
    is_labelled = isinstance(column, pd.Series) and keys.index.is_unique
    column = column.reindex(keys.index) if is_labelled else pd.Series(column)
    grouped = column.groupby(np.asarray(keys), dropna=False)
    if (is_varying := grouped.nunique(dropna=False) > 1).any():
        raise ValueError(
            f"The function returns a value for each {labels.name}, but {name} differs between the "
            f"rows of {labels.name} {is_varying.idxmax()}. Give it one value for each."
        )
    return grouped.first().reindex(labels)
