"""The sampling design of the rows: clusters, frequency counts, sampling weights and periods."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import frames
from mlekit.data.columns import Column, check_unambiguous, parse_categories, parse_column
from mlekit.data.frequency import combine_periods, compute_period_numbers
from mlekit.data.numbers import align_column, to_finite_floats, to_series
from mlekit.data.time_index import has_period_columns, resolve_time_columns

CLUSTER_COLUMNS = ("groups", "the second of groups")
MAX_OBSERVATIONS = 1e12  # beyond this, rounding error in ℓ exceeds the convergence tolerance


@dataclass(frozen=True, eq=False)
class Sample:
    """Row i represents counts[i] observations, each with the sampling weight weights[i].

    None means all ones. The weights have mean one over the observations, and a row of zero
    weight has zero count. `groups` holds the codes 0, …, G − 1 for each clustering dimension.
    `time` holds period numbers, in which an absent period is a gap, and `unit` the codes of a
    panel's units. No two rows share both.
    """

    rows: int = 0
    groups: tuple[Array, ...] = ()
    counts: Array | None = None
    weights: Array | None = None
    unit: Array | None = None
    time: Array | None = None

    @cached_property
    def nobs(self) -> int:
        return self.rows if self.counts is None else int(self.counts.sum())

    @cached_property
    def totals(self) -> Array | None:
        """Count × weight: the multiplier of each row's contribution."""
        if self.counts is None or self.weights is None:
            return self.weights if self.counts is None else self.counts
        return self.counts * self.weights

    def mean(self, values: Array) -> Any:
        """Return the weighted mean of `values` over the rows."""
        if self.totals is None:
            return values.mean(axis=0)
        used = slice(None) if self.totals.all() else self.totals > 0
        return self.totals[used] @ values[used] / self.nobs

    def build_header_fields(self) -> dict[str, str]:
        """Return the fields that describe the weights in a summary's header."""
        kinds = [f"counts, on {self.rows:,} rows"] * (self.counts is not None)
        if self.weights is not None:
            only_zeros = self.counts is not None and self.counts.max() == 1
            kinds = [*([] if only_zeros else kinds), "sampling weights"]
        return {"Weights": "; ".join(kinds)} if kinds else {}


def build_sample(
    rows: int,
    index: pd.Index | None = None,
    data: Any = None,
    *,
    time: Any = None,
    unit: Any = None,
    needs_time: bool = False,
    **options: Any,
) -> Sample:
    """Validate `groups`, `counts`, `weights`, `time` and `unit` for `rows` rows labelled `index`.

    Each option may be the name of a column of `data`. With `needs_time`, or with one of `time`
    and `unit`, those that are None are inferred from `data` and `index`.

    >>> build_sample(3, counts=[2, 0, 5]).nobs
    7
    """
    if needs_time or time is not None or unit is not None:
        frame = _select_observed_rows(data, rows, index, time is None)
        options |= collect_time_extras(frame, time, unit, options.get("counts") is not None)
    columns = {}
    for name, value in collect_extras(**options).items():
        if isinstance(value, str):
            value = _find_option_column(data, name, value)
        series = to_series(value, name)
        if len(series) != rows and (index is None or not isinstance(value, pd.Series)):
            raise ValueError(
                f"{name} has {len(series):,} values, but there are {rows:,} observations."
            )
        series = series if index is None else align_column(value, name, index, "data")
        columns[name] = parse_extra(series, name)
        if (is_missing := columns[name].find_missing()).any():
            raise ValueError(
                f"{name} has {is_missing.sum():,} missing values, the first at row "
                f"{series.index[is_missing.argmax()]}."
            )
    return (
        assemble_sample(columns, pd.RangeIndex(rows) if index is None else index)
        if columns
        else Sample(rows)
    )


def collect_extras(groups: Any = None, **others: Any) -> dict[str, Any]:
    """Return the options that are not None, with two-way `groups` split into two columns."""
    options = {k: frames.convert_polars(x) for k, x in others.items() if x is not None}
    if groups is None:
        return options
    clusterings = [groups := frames.convert_polars(groups)]
    if isinstance(groups, pd.DataFrame):
        clusterings = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.shape[1:] == (2,):
        clusterings = list(groups.T)
    elif isinstance(groups, list | tuple) and len(groups):
        groups = list(map(frames.convert_polars, groups)) if len(groups) <= 2 else groups
        are_names = len(groups) <= 2 and all(isinstance(clustering, str) for clustering in groups)
        if are_names or all(
            isinstance(clustering, list | np.ndarray | pd.Series | pd.Index)
            for clustering in groups
        ):
            clusterings = list(groups)
    if not 1 <= len(clusterings) <= 2:
        raise ValueError(
            f"groups has {len(clusterings):,} columns, but clustering must be one-way or two-way."
        )
    return dict(zip(CLUSTER_COLUMNS, clusterings)) | options


def collect_time_extras(
    data: pd.DataFrame, time: Any, unit: Any, has_counts: bool = False
) -> dict[str, pd.Series]:
    """Return the options `time` and `unit` as series on the rows of `data`, inferring any None."""

    def resolve_column(value: Any, name: str) -> pd.Series:
        if isinstance(value, str):
            if data.columns.empty and value not in data.index.names:
                raise ValueError(f"{name}={value!r} names a column, so it needs data=.")
            return frames.find_column(data, value)
        return align_column(value, name, data.index, "data").rename(getattr(value, "name", name))

    is_short_list = isinstance(time, list | tuple) and 0 < len(time) < len(data)
    if is_short_list and all(isinstance(part, str | pd.Series) for part in time):
        time = combine_periods([resolve_column(part, "time") for part in time])
    time = None if time is None else resolve_column(time, "time")
    unit = None if unit is None else resolve_column(unit, "unit")
    columns = resolve_time_columns(data, time, unit)
    if has_counts and time is None and not has_period_columns(data):
        return {}  # a row is not one period, but as many consecutive observations as its count
    return {name: resolve_column(value, name) for name, value in columns.items()}


def _select_observed_rows(
    data: Any, row_count: int, index: pd.Index | None, infers_time: bool
) -> pd.DataFrame:
    """Return the rows of `data` that are the observations, or no columns if those are unknown."""
    if isinstance(data, Mapping):
        columns = {name: x for name, x in data.items() if getattr(x, "ndim", 1) == 1}
        data = pd.DataFrame(
            {k: x for k, x in columns.items() if isinstance(x, Sized) and len(x) == row_count}
        )
    data = frames.convert_polars(data)
    if isinstance(data, pd.DataFrame) and not data.columns.empty:
        if len(data) == row_count and (index is None or index.equals(data.index)):
            return data
        if index is not None and data.index.is_unique and index.isin(data.index).all():
            return data.loc[index]
        # Row order is the time order of any contiguous subset of one sorted series without gaps.
        columns = resolve_time_columns(data, None, None) if infers_time else {}
        if columns and (
            "unit" in columns
            or (abs(np.diff(compute_period_numbers(pd.Series(columns["time"])))) != 1).any()
        ):
            raise ValueError(
                f"The {row_count:,} observations cannot be matched to the {len(data):,} rows of "
                "data, which are not one sorted series. Pass time=, and in a panel unit=, with "
                "one value for each observation."
            )
    return pd.DataFrame(index=pd.RangeIndex(row_count) if index is None else index)


def parse_extra(series: pd.Series, name: str) -> Column:
    """Parse clusters and units as categories, time as period numbers, and the rest as numbers."""
    if name == "time":
        return Column(compute_period_numbers(series))
    if name in (*CLUSTER_COLUMNS, "unit"):
        return parse_categories(series, name)
    return parse_column(series, name, False)


def find_zero_weight_rows(columns: Mapping[str, Column]) -> Any:
    """Return a mask of the rows with zero count or weight, or False if neither is given."""
    return np.logical_or.reduce(
        [columns[k].values == 0 for k in ("counts", "weights") if k in columns]
    )


def assemble_sample(columns: Mapping[str, Column], index: pd.Index) -> Sample:
    """Build the `Sample` from `columns`, which have no missing values."""
    counts, weights = (
        _validate_weights(columns[name].values, name, index) if name in columns else None
        for name in ("counts", "weights")
    )
    used: Any = slice(None)
    if (has_zero_weight := find_zero_weight_rows(columns)).any():
        check_total_weight(has_zero_weight)
        used, counts = (
            ~has_zero_weight,
            np.where(has_zero_weight, 0.0, 1.0 if counts is None else counts),
        )
    if weights is not None:
        weights = weights / (weights.mean() if counts is None else counts @ weights / counts.sum())
    clusterings = [columns[name] for name in CLUSTER_COLUMNS if name in columns]
    check_unambiguous(clusterings)
    # A cluster of zero weight is not counted. Its rows join cluster 0, and contribute nothing.
    groups = tuple(clustering.drop_unused_levels(used).values.clip(0) for clustering in clusterings)
    return Sample(len(index), groups, counts, weights, *_validate_time(columns, index))


def _validate_time(columns: Mapping[str, Column], index: pd.Index) -> tuple[Any, Any]:
    """Return the unit codes and the period numbers, which must together identify each row."""
    if "time" not in columns:
        return None, None
    time, unit = columns["time"].values.astype(np.int64), None
    if "unit" in columns:
        check_unambiguous([columns["unit"]])
        unit = columns["unit"].drop_unused_levels().values
    is_duplicate = pd.Index(time if unit is None else time * (unit.max() + 1) + unit).duplicated()
    if is_duplicate.any():
        raise ValueError(
            f"time repeats an earlier period in row {index[is_duplicate.argmax()]}. Each unit must "
            "have one row per period: in a panel pass the units as unit=, or else a finer time=."
        )
    return unit, time


def check_total_weight(has_zero_weight: Array) -> None:
    if has_zero_weight.all():
        raise ValueError("Every count or weight is zero, so there are no observations.")


def _validate_weights(values: Array, name: str, index: pd.Index) -> Array:
    def check_rows(is_invalid: Array, description: str, remedy: str) -> None:
        if count := int(is_invalid.sum()):
            first = is_invalid.argmax()
            raise ValueError(
                f"{name} is {description} in {count:,} row{'s' * (count > 1)}, such as row "
                f"{index[first]}, where it is {values[first]:g}. {remedy}"
            )

    values = np.array(to_finite_floats(values, name))
    check_rows(values < 0, "negative", "Convert any missing-value code to NaN.")
    if name == "counts":
        remedy = (
            "A count is a number of identical observations. For sampling weights, use weights=."
        )
        check_rows(abs(values - values.round()) > 1e-9 * values, "not an integer", remedy)
        if values.sum() > MAX_OBSERVATIONS:
            raise ValueError(f"counts adds up to more than the limit of {MAX_OBSERVATIONS:.0e}.")
        return values.round()
    return values


def _find_option_column(data: Any, option: str, name: str) -> Any:
    if isinstance(data, Mapping) and name in data:
        return data[name]
    if data is None:
        raise ValueError(f"{option}={name!r} names a column, so it needs data=.")
    if isinstance(data, Mapping):
        data = pd.DataFrame(columns=list(data))
    return frames.find_column(frames.to_frame(data), name)
