"""Sums inside a user's function are seen, however they are written and whatever else is running."""

import cProfile
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mlekit.core.validation.reductions import trace_reductions

x = np.array([1.0, 2.0, 4.0])
with_nan = pd.Series([1.0, np.nan, 4.0])


def sum_squares(x):
    return np.sum(x**2)


class Model:
    def __call__(self, x):
        return sum_squares(x)


@pytest.mark.parametrize(
    "function",
    [
        sum_squares,
        Model(),
        lambda x: (x**2).sum(),
        lambda x: sum(x**2),
        lambda x: sum([v**2 for v in x]),
        lambda x: sum(v**2 for v in x),
        lambda x: np.mean(x**2),
        lambda x: pd.Series(x**2).sum(),
        lambda x: pl.Series(x**2).sum(),
        lambda x: pd.DataFrame({"x": x}).apply(sum_squares),
    ],
)
def test_the_argument_of_a_sum_is_recorded(function):
    [reduction] = trace_reductions(function, x)[1]
    assert_array_equal(reduction.array, x**2)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (with_nan * x).sum(), 1),
        (lambda x: np.sum(with_nan * x), 1),
        (lambda x: (with_nan.convert_dtypes() * x / 3).sum(), 1),
        (lambda x: (with_nan * x).groupby([0, 0, 1]).sum(), 1),
        (lambda x: (with_nan * x).groupby([0, 0, 1]).prod(), 1),
        (lambda x: (pl.Series([1.0, None, 4.0]) * x[0]).sum(), 1),
        (lambda x: pd.DataFrame({"a": with_nan * x}).sum(axis=1), 1),
        (lambda x: sum(with_nan * x), None),
        (lambda x: np.sum(with_nan.to_numpy() * x), None),
    ],
)
def test_skipped_values_are_counted(function, expected):
    [reduction] = trace_reductions(function, x)[1]
    assert reduction.skipped_count == expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a: a.sum(), True),
        (lambda a: np.sum(a), True),
        (lambda a: a.sum(1), False),
        (lambda a: np.sum(a, axis=0), False),
    ],
)
def test_a_sum_along_an_axis_is_no_total(function, expected):
    [reduction] = trace_reductions(function, np.eye(3))[1]
    assert reduction.is_total == expected


def test_each_thread_sees_its_own_sums():
    def trace_sizes(size):
        return [
            r.array.size
            for _ in range(200)
            for r in trace_reductions(sum_squares, np.ones(size))[1]
        ]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(trace_sizes, range(2, 6))) == [[size] * 200 for size in range(2, 6)]


def test_tracing_works_under_cprofile():
    with cProfile.Profile():
        assert len(trace_reductions(sum_squares, x)[1]) == 1


def test_a_profile_function_stays_installed():
    def record_event(frame, event, argument):
        pass

    sys.setprofile(record_event)
    try:
        assert len(trace_reductions(sum_squares, x)[1]) == 1
        assert sys.getprofile() is record_event
    finally:
        sys.setprofile(None)
