"""Number the periods of a time column at its regular frequency, so that absent ones are gaps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data.frames import find_blank_cells
from mlekit.data.periods import MONTHS, parse_periods

SPACING_TOL = 0.02  # distance of a period from the regular grid, in steps
MIN_ADJACENT_FRACTION = 1 / 3  # of the intervals that must equal one step in a regular calendar
MAX_DAY_OF_MONTH_RANGE = 6  # monthly dates may follow a weekday, such as the last trading day
MIN_COMPACT_DATE = 180001  # 1800-01 as yyyymm
DATE_PARTS = {"year", "month", "day", "hour"}


def compute_period_numbers(column: pd.Series) -> Array:
    """Return each row's period number, counted from 0, or NaN if the period is missing.

    If the calendar is irregular, as trading days are, the observed periods are consecutive.

    >>> compute_period_numbers(pd.Series([2006, 2000, 2002]))
    array([3., 0., 1.])
    >>> compute_period_numbers(pd.Series(["2020-01-31", "2020-02-29", None, "2020-04-30"]))
    array([ 0.,  1., nan,  3.])
    """
    if column.dtype == np.int64 and (np.diff(column.to_numpy()) == 1).all():  # the usual case
        return np.arange(len(column), dtype=float)
    numbers = np.full(len(column), np.nan)
    column = column[is_present := ~find_blank_cells(column)]
    if column.empty:
        return numbers
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "M" or (
        column.dtype.kind in "iuf" and np.isfinite(column).all() and column.min() < MIN_COMPACT_DATE
    ):
        codes, periods = pd.factorize(column, sort=True)
    else:
        calendar, codes = parse_periods(column)
        periods = calendar.periods
    if isinstance(periods, pd.DatetimeIndex):
        grid = _fit_date_grid(periods)
    else:
        grid = _fit_numeric_grid(periods.to_numpy(float))
    numbers[is_present] = codes if grid is None else grid[codes]
    return numbers


def combine_periods(columns: Sequence[pd.Series]) -> pd.Series:
    """Return one time column from `columns` in decreasing order of unit, such as year and month."""
    first, *parts = columns
    by_name = {str(column.name).strip().casefold(): column.array for column in columns}
    if by_name.keys() in (DATE_PARTS, DATE_PARTS - {"hour"}):
        dates = pd.DataFrame(by_name).assign(month=lambda parts: _parse_season(parts.month))
        return pd.to_datetime(dates).set_axis(first.index)
    for part in parts:
        seasons = compute_period_numbers(_parse_season(part))
        season_count = np.nanmax(seasons, initial=0) + 1
        first = pd.Series(compute_period_numbers(first) * season_count + seasons, first.index)
        if season_count > len(MONTHS):  # the number of weeks or days varies between years
            first = first.rank(method="dense")
    return first


def _parse_season(column: pd.Series) -> pd.Series:
    """Convert month names and labels such as Q1 to numbers."""
    if column.dtype.kind != "O":
        return column
    labels = column.astype(str).str.strip().str.casefold()
    months = labels.str[:3].map({month: j for j, month in enumerate(MONTHS, 1)})
    numbers = months.fillna(labels.str.extract(r"^[a-z]? ?(\d+)$")[0].astype(float))
    return numbers if numbers.count() == column.count() else column


def _fit_grid(values: Array) -> Array | None:
    """Return the sorted `values` in steps of their smallest interval, or None if irregular."""
    intervals = np.diff(values)
    if not len(intervals):
        return None
    steps = intervals / intervals.min()
    is_on_grid = (abs(steps - steps.round()) <= SPACING_TOL).all()
    if not is_on_grid or np.mean(steps.round() == 1) < MIN_ADJACENT_FRACTION:
        return None
    return np.append(0, np.cumsum(steps.round()))


def _fit_numeric_grid(values: Array) -> Array | None:
    """Fit a grid to numbers, which may encode a year and a season, as 2001.4 and 20014 do."""
    for multiplier, base in (1, 10), (1, 100), (10, 10), (100, 100):
        years, seasons = np.divmod((multiplier * values).round(6), base)
        if 1800 <= years[0] <= years[-1] <= 2100 and seasons.all() and not (seasons % 1).any():
            levels, ranks = np.unique(seasons, return_inverse=True)
            if years[0] < years[-1]:
                return _fit_grid(years * len(levels) + ranks)
    return _fit_grid(values)


def _fit_date_grid(dates: pd.DatetimeIndex) -> Array | None:
    """Fit a grid to `dates`, in months or else in elapsed time."""
    months = (12 * dates.year + dates.month).to_numpy()
    if np.diff(months).all() and np.ptp(dates.day.to_numpy()) <= MAX_DAY_OF_MONTH_RANGE:
        return _fit_grid(months)
    if (dates == dates.normalize()).all():  # a day has 23 or 25 hours when the clocks change
        dates = dates.tz_localize(None)
    elapsed = dates - dates[0]
    step = (dates[1:] - dates[:-1]).min()
    for cycle in pd.Timedelta(days=1), pd.Timedelta(weeks=1):
        is_repeated = step < cycle < elapsed[-1] and cycle % step == pd.Timedelta(0)
        if is_repeated and (elapsed % cycle).nunique() < cycle // step:
            return None  # some hours or weekdays never occur: a trading calendar
    return _fit_grid((elapsed / step).to_numpy())
