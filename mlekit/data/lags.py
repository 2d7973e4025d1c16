"""Lags, which count periods and never cross from one unit of a panel into the next."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mlekit.data.frequency import combine_periods, compute_period_numbers
from mlekit.data.periods import format_period
from mlekit.data.time_index import detect_panel, has_period_columns, resolve_time_columns

SHIFTS = ("lag", "shift", "diff", "pct_change")  # functions that read another row
READS_OTHER_ROWS = re.compile(rf"\b({'|'.join(SHIFTS)}|cum(sum|prod|min|max)|rolling|[bf]fill)\(")
NAMES_TIME = re.compile(r"\b(by|time) ?=")


def lag(x: Any, offset: int = 1, *, by: Any = None, time: Any = None) -> pd.Series:
    """Return `x` as it was `offset` periods of `time` earlier, in the same unit `by`.

    Without `time`, return the value `offset` rows above.

    >>> person, year = pd.Series(["a", "a", "b", "b"]), pd.Series([2001, 2000, 2000, 2001])
    >>> lag(pd.Series([1.0, 2, 3, 4]), by=person, time=year).tolist()
    [2.0, nan, nan, 3.0]
    """
    if time is None and by is None:
        return pd.Series(x).shift(offset)
    if isinstance(time, list) and time and all(isinstance(part, pd.Series) for part in time):
        time = combine_periods(time)
    if not (isinstance(time, pd.Series) and isinstance(by, pd.Series | None)):
        raise ValueError("name both columns, without quotes, as in lag(x, by=person, time=year).")
    x, by = pd.Series(x, time.index), pd.Series(0, time.index) if by is None else by
    periods = compute_period_numbers(time)
    rows = np.flatnonzero(~np.isnan(periods) & by.notna())
    units, periods = pd.factorize(by)[0][rows], periods[rows]
    cells = pd.MultiIndex.from_arrays([units, periods])
    if cells.has_duplicates:
        row = rows[cells.duplicated().argmax()]
        raise ValueError(
            f"row {time.index[row]} repeats the period {format_period(time.iloc[row])} in its "
            "unit. by= must name the units, and each must have one row per period."
        )
    earlier = cells.get_indexer(pd.MultiIndex.from_arrays([units, periods - offset]))
    source = np.full(len(x), -1)
    source[rows] = np.where(earlier < 0, -1, rows[earlier])
    return x.iloc[source].set_axis(x.index).where(source >= 0)


def resolve_lag_columns(
    factors: Iterable[str], data: pd.DataFrame, extras: Mapping[str, pd.Series]
) -> dict[str, pd.Series]:
    """Return the `time` and `unit` columns for the calls of `lag` that do not name their own.

    Raise ValueError if one of `factors` would read another unit's rows, or rows out of order.
    """
    columns = {name: extras[name] for name in ("time", "unit") if name in extras}
    for factor in factors:
        functions = {match[1] for match in READS_OTHER_ROWS.finditer(factor)}
        if not functions or NAMES_TIME.search(factor):
            continue
        if functions == {"lag"} and "unit" in columns:
            continue
        evidence = "unit= is given" if "unit" in columns else "" if columns else detect_panel(data)
        if not columns and "groups" in extras and extras["groups"].duplicated().any():
            evidence = "groups= puts several rows in a group"
        if evidence and "groupby(" not in factor:
            raise ValueError(
                f"{factor} would run from the last row of one unit into the first of the next: "
                f"{evidence}, so the rows are a panel. Name the columns of units and of periods, "
                "as in lag(x, by=person, time=year). If the rows are a single series, write "
                "lag(x, time=date)."
            )
        if evidence or not (columns or has_period_columns(data)):
            continue
        columns = columns or resolve_time_columns(data, None, None)
        if functions != {"lag"} and (np.diff(compute_period_numbers(columns["time"])) < 0).any():
            raise ValueError(
                f"{factor} reads the rows above, but the rows are not in time order. Sort the "
                "data from oldest to newest, or write lag(x, time=date)."
            )
    return columns
