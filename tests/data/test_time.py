"""Period numbers and units, given as options or inferred from the frame."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mlekit.data.datasets import load
from mlekit.data.design import build_design
from mlekit.data.frequency import compute_period_numbers
from mlekit.data.sample import build_sample

KEPT = np.delete(np.arange(60), [7, 20, 21, 22])
SHUFFLED = np.random.default_rng(0).permutation(KEPT)
MONTHS = pd.date_range("2000", periods=60, freq="MS")
PANEL = load("wagepan")[["nr", "year", "lwage", "union"]][:80].sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    "periods",
    [
        1900 + np.arange(60),
        1788 + 4 * np.arange(60),
        2000 + np.arange(60) / 12,
        [2000 + j // 4 + (j % 4 + 1) / 10 for j in range(60)],
        [20001 + j // 4 * 10 + j % 4 for j in range(60)],
        MONTHS.year + MONTHS.month / 100,
        MONTHS.strftime("%Y%m").astype(int),
        MONTHS.strftime("%d/%m/%Y"),
        pd.period_range("2000", periods=60, freq="Q"),
        pd.date_range("2020-03-01", periods=60, tz="Europe/Paris"),
        pd.date_range("2020-10-24", periods=60, freq="h", tz="Europe/Paris"),
        *(
            pd.date_range("2000", periods=60, freq=f)
            for f in ["YE", "QS", "BME", "W", "D", "15min"]
        ),
    ],
)
def test_absent_periods_of_a_regular_calendar_are_gaps(periods):
    assert_array_equal(compute_period_numbers(pd.Series(periods).iloc[SHUFFLED]), SHUFFLED)


@pytest.mark.parametrize(
    "periods",
    [
        pd.bdate_range("2020", periods=60)[KEPT],
        pd.date_range("2020", periods=60, freq="bh"),
        [1970, 1980, 1991, 2001],
        np.sort(np.random.default_rng(0).choice(5000, 60, replace=False)),
    ],
)
def test_irregular_calendar_counts_observed_periods(periods):
    assert_array_equal(compute_period_numbers(pd.Series(periods)), np.arange(len(periods)))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"observed": MONTHS}),
        pd.DataFrame({"observed": MONTHS.strftime("%Y-%m-%d")}),
        pd.DataFrame({"month": MONTHS.strftime("%Y-%m")}),
        pd.DataFrame({"Year": MONTHS.year, "Month": MONTHS.strftime("%b")}),
        pd.DataFrame({"year": np.arange(60) // 4, "quarter": [f"Q{j % 4 + 1}" for j in range(60)]}),
        pd.DataFrame({"date": MONTHS, "year": MONTHS.year, "month": MONTHS.month}),
        pd.DataFrame({"year": MONTHS.year, "month": MONTHS.month, "day": 1}),
        pd.DataFrame(index=MONTHS),
    ],
)
def test_time_is_inferred_from_the_frame(frame):
    data = frame.assign(y=np.cos(np.arange(60))).iloc[SHUFFLED]
    assert_array_equal(build_design("y ~ 1", data, needs_time=True).sampling.time, SHUFFLED)
    assert_array_equal(build_sample(len(data), None, data, needs_time=True).time, SHUFFLED)


def test_dropped_rows_of_arrays_are_gaps():
    y = np.where(np.isin(np.arange(60), KEPT), np.cos(np.arange(60)), np.nan)
    design = build_design(y, np.sin(np.arange(60)), missing="drop", needs_time=True)
    assert_array_equal(design.sampling.time, KEPT)


@pytest.mark.parametrize(
    "data, options",
    [
        (PANEL, {"needs_time": True}),
        (PANEL, {"time": "year"}),
        (PANEL.rename(columns={"nr": "man"}), {"unit": "man"}),
        (PANEL.rename(columns={"nr": "man"}).set_index(["man", "year"]), {"needs_time": True}),
        (PANEL[["lwage"]], {"time": PANEL.year.to_numpy(), "unit": PANEL.nr}),
    ],
)
def test_panel_has_units_and_periods(data, options):
    sample = build_design("lwage ~ 1", data, **options).sampling
    assert_array_equal(sample.time, PANEL.year - 1980)
    assert_array_equal(sample.unit, pd.factorize(PANEL.nr, sort=True)[0])


@pytest.mark.parametrize(
    "data, options",
    [
        (PANEL.rename(columns={"nr": "man"}), {"needs_time": True}),
        (PANEL.rename(columns={"nr": "man"}), {"time": "year"}),
        (PANEL.drop(columns="year").sort_index(), {"needs_time": True}),
        (PANEL[["lwage"]], {"needs_time": True}),
        (PANEL[["lwage"]].assign(t=range(80), year=PANEL.index), {"needs_time": True}),
    ],
)
def test_unknown_time_order_raises(data, options):
    with pytest.raises(ValueError, match="time=.*unit=|unit=.*time="):
        build_design("lwage ~ 1", data, **options)


def test_fewer_observations_than_rows_need_one_sorted_series():
    macro = load("macro")
    assert_array_equal(build_sample(201, None, macro, needs_time=True).time, np.arange(201))
    with pytest.raises(ValueError, match="time="):
        build_sample(79, None, PANEL, needs_time=True)
