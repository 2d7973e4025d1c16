"""Find the columns of a frame that identify each row's period and unit."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mlekit.data import text
from mlekit.data.columns import parse_categories
from mlekit.data.frequency import combine_periods, compute_period_numbers
from mlekit.errors import format_list

PERIOD_NAME = re.compile(r"years?|yr|(\w+_)?date|datetime|timestamp|period|wave|time|t")
UNIT_NAME = re.compile(r"(\w+_)?p?id|nr|person|individual|household|subject|firm|country|unit")
SEASON_NAMES = ["season", "quarter", "qtr", "q", "month", "mon", "week", "day", "hour"]


def resolve_time_columns(data: pd.DataFrame, time: Any, unit: Any) -> dict[str, Any]:
    """Return the columns `time` and, in a panel, `unit`. Either is inferred from `data` if None.

    Data with no column of periods are in row order. Ambiguous data raise ValueError.
    """
    periods = _find_period_columns(data) if time is None else {"time=": time}
    units = _find_unit_columns(data) if unit is None else {"unit=": unit}
    if not periods:
        if units or not (data.index.is_monotonic_increasing or data.index.is_monotonic_decreasing):
            reason = f"{format_list(units)} identifies units" if units else "the index is unsorted"
            raise ValueError(
                f"The time order of the rows is unknown: {reason}, and no column of periods is "
                "evident. Pass the periods as time=, and in a panel the units as unit=."
            )
        return {"time": np.arange(len(data))}
    if time is not None and (unit is not None or not units):
        return {"time": time} | ({} if unit is None else {"unit": unit})

    keys: dict[bytes, tuple[str, dict[str, Any]]] = {}  # the distinct ways to identify the rows
    for period_name, period_column in periods.items():
        numbers = compute_period_numbers(period_column)
        for unit_name, unit_column in list(units.items()) or [("", pd.Series(0, data.index))]:
            codes = pd.factorize(parse_categories(unit_column, unit_name).values)[0]
            cells = pd.DataFrame({"unit": codes, "time": numbers})
            if not cells.dropna().duplicated().any():
                columns = {"time": period_column} | ({"unit": unit_column} if units else {})
                name = f"{period_name} within {unit_name}" if units else period_name
                keys.setdefault(cells.to_numpy().tobytes(), (name, columns))
    if len(keys) != 1:
        reason = (
            f"{format_list(name for name, _ in keys.values())} give different orders or gaps"
            if keys
            else f"several rows have the same {next(iter(periods)).rstrip('=')}"
        )
        raise ValueError(
            f"The time order of the rows is ambiguous: {reason}. Pass the periods as time=, and "
            "in a panel the units as unit=."
        )
    return next(iter(keys.values()))[1]


def detect_panel(data: pd.DataFrame) -> str:
    """Return a description of the evidence that `data` is a panel, or "" if there is none."""
    if units := _find_unit_columns(data):
        return f"several rows have the same {next(iter(units))}"
    periods = _find_period_columns(data)
    if (
        periods
        and pd.DataFrame({k: x.array for k, x in periods.items()}).dropna().duplicated().any()
    ):
        return f"several rows have the same {next(iter(periods))}"
    return ""


def has_period_columns(data: pd.DataFrame) -> bool:
    return bool(_find_period_columns(data))


def _get_index_columns(data: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        f"index level {j}" if name is None else str(name): pd.Series(
            data.index.get_level_values(j), data.index, name=name
        )
        for j, name in enumerate(data.index.names)
    }


def _get_columns(data: pd.DataFrame) -> dict[str, pd.Series]:
    return _get_index_columns(data) | {str(name): column for name, column in data.items()}


def _find_unit_columns(data: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns with repeated values that are named like units, or lead a MultiIndex."""
    columns = {
        k: x for k, x in _get_columns(data).items() if UNIT_NAME.fullmatch(text.casefold_label(k))
    }
    if data.index.nlevels > 1:
        columns |= {
            name: level
            for name, level in _get_index_columns(data).items()
            if not (_is_period_column(name, level) or text.casefold_label(name) in SEASON_NAMES)
        }
    return {name: x for name, x in columns.items() if 1 < x.nunique() < x.count()}


def _is_period_column(name: str, column: pd.Series) -> bool:
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind == "f" and (column % 1 > 0).any() and name.casefold() in ("time", "t"):
        return bool(column.is_monotonic_increasing)  # otherwise it is probably a duration
    first_cells = map(text.casefold_label, column.iloc[:20].dropna())
    has_dates = column.dtype.kind == "O" and any(map(text.DATE.fullmatch, first_cells))
    return has_dates or bool(PERIOD_NAME.fullmatch(text.casefold_label(name)))


def _find_period_columns(data: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the candidate time columns. One that repeats is refined by a season, if any."""
    columns = _get_columns(data)
    periods = {name: x for name, x in columns.items() if _is_period_column(name, x)}
    by_label = {text.casefold_label(name): x for name, x in columns.items()}
    seasons = {name: by_label[name] for name in SEASON_NAMES if name in by_label}
    if "month" in seasons:
        seasons = {k: x for k, x in seasons.items() if k in ("month", "day", "hour")}
    for name, column in list(periods.items()):
        if seasons and column.dropna().duplicated().any():
            with suppress(ValueError):  # such as seasons named "spring"
                periods[f"{name} and {format_list(seasons)}"] = combine_periods(
                    [column, *seasons.values()]
                )
    # With no year, a column such as month holds whole periods, unless it cycles.
    return periods or {k: x for k, x in seasons.items() if x.nunique() > 12 or x.dropna().is_unique}
