"""Reshape a long frame, with one row per unit and period, to tables of periods by units."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import frames, text
from mlekit.data.columns import check_unambiguous, parse_categories, parse_column
from mlekit.data.numbers import MAX_ABS_VALUE
from mlekit.data.periods import Calendar, format_period, parse_periods
from mlekit.errors import format_list, format_suggestion

MAX_PANEL_CELLS = 20_000_000  # units times periods


@dataclass(frozen=True, eq=False)
class Panel:
    """A frame, with each row's index into `units` and into the calendar's periods."""

    data: pd.DataFrame
    units: pd.Index
    calendar: Calendar
    unit_of_row: Array
    period_of_row: Array

    @property
    def periods(self) -> pd.Index:
        return self.calendar.periods

    def find_units(self, names: Sequence[Any]) -> list[Hashable]:
        """Return the units that match `names`, ignoring letter case."""
        unit_by_key = {text.casefold_label(unit): unit for unit in self.units}
        if len(unit_by_key) < len(self.units):  # codes that differ only in case
            unit_by_key = {text.get_category_key(unit): unit for unit in self.units}
        keys = [
            text.get_category_key(n)
            if text.get_category_key(n) in unit_by_key
            else text.casefold_label(n)
            for n in names
        ]
        for name, key in zip(names, keys):
            if key not in unit_by_key:
                raise ValueError(
                    f"The column {self.units.name!r} has no unit {name!r}. "
                    + format_suggestion(name, self.units)
                )
        return [unit_by_key[key] for key in keys]

    def table(self, column: Hashable, units: Sequence[Hashable]) -> pd.DataFrame:
        """Return `column` with a row for each period and a column for each of `units`.

        A missing value or a missing row is NaN. The rows of other units are not parsed.
        """
        columns = pd.Index(units, name=self.units.name, tupleize_cols=False)
        position = columns.get_indexer(self.units)[self.unit_of_row]
        rows = np.flatnonzero(position >= 0)
        cells = self.period_of_row[rows] * len(units) + position[rows]
        if len(repeated := np.flatnonzero(np.bincount(cells) > 1)):
            raise ValueError(
                f"There is more than one row for {self.format_cells(repeated, columns)}. Each unit "
                "must have one row per period: drop or average the duplicates. If they hold "
                "different series, as in a World Bank export, select one or pivot them."
            )
        values = np.full(len(self.periods) * len(units), np.nan)
        series = frames.find_column(self.data, column).iloc[rows]
        values[cells] = parse_column(series, str(column), allow_categories=False).values
        if len(infinite_cells := np.flatnonzero(np.abs(values) > MAX_ABS_VALUE)):
            raise ValueError(
                f"{column} is infinite or enormous for "
                f"{self.format_cells(infinite_cells, columns)}."
            )
        return pd.DataFrame(values.reshape(-1, len(units)), self.periods, columns)

    def format_cells(self, cells: Array, units: pd.Index) -> str:
        """Format `cells`, which are row-major indices into a table of periods by `units`."""
        periods, columns = np.divmod(cells[:5], len(units))
        names = [
            f"{units[j]} in {format_period(self.periods[t])}" for t, j in zip(periods, columns)
        ]
        return format_list(names + [f"{len(cells) - 5:,} more"] * (len(cells) > 5))


def build_panel(data: Any, unit: Hashable, time: Hashable) -> Panel:
    """Index `data` by `unit` and `time`, ignoring empty rows and merging spellings of a unit.

    >>> data = {"town": ["Ayr", "ayr ", "Ely", "Ely"], "year": [2001, 2000] * 2, "y": [1, 2, 3, 4]}
    >>> build_panel(data, "town", "year").table("y", ["Ely", "Ayr"]).to_numpy()
    array([[4., 2.],
           [3., 1.]])
    """
    data = frames.to_frame(data)
    if not all(isinstance(name, Hashable) for name in (unit, time)) or unit == time:
        raise ValueError(
            f"unit={unit!r:.40} and time={time!r:.40} must name two different columns."
        )
    # melt assigns a period to empty rows too, and turns an empty unnamed column into a period.
    times = frames.find_column(data, time)
    empty = frames.find_empty_rows(
        frames.find_column(data, unit), data.drop(columns=time, errors="ignore")
    )
    if times.dtype.kind == "O":
        empty |= times.astype(str).str.fullmatch(frames.UNNAMED.pattern, na=False).to_numpy(bool)
    data = data[~empty]
    if data.empty:
        raise ValueError("The data are empty: no row has a value.")
    names, times = (frames.find_column(data, name).rename(name) for name in (unit, time))
    # A categorical may list units that no row has, or one unit in several spellings.
    categorical = isinstance(names.dtype, pd.CategoricalDtype)
    units = parse_categories(
        names.astype(object).infer_objects() if categorical else names, str(unit)
    )
    check_unambiguous([] if categorical else [units])
    for name, is_missing in (
        (unit, units.find_missing()),
        (time, frames.find_empty_rows(times, times.to_frame())),
    ):
        if is_missing.any():
            rows = format_list(data.index[is_missing], max_items=3)
            raise ValueError(
                f"The column {name!r} is empty in row {rows}. Every row needs its unit and its "
                "period: fill them in, or drop the rows that hold notes or totals."
            )
    calendar, periods = parse_periods(times)
    if len(units.levels) * len(calendar.periods) > MAX_PANEL_CELLS:
        raise ValueError(
            f"The panel has {len(units.levels):,} units and {len(calendar.periods):,} periods; the "
            f"limit is {MAX_PANEL_CELLS:,} pairs. Check unit={unit!r} and time={time!r}."
        )
    return Panel(data, pd.Index(units.levels, name=unit), calendar, units.values, periods)
