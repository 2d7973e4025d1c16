"""Workers give the parent process's results, and a late exception loses no finished work."""

import importlib
import itertools
import os
import sys
from types import SimpleNamespace

import pytest
from numpy.testing import assert_array_equal

import mlekit as mk
from mlekit.parallel import parallel_map

SOURCE = "FACTOR = {}\ndef multiply(x):\n    return FACTOR * x\n"


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "edited_module.py").write_text(SOURCE.format(2.0))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("edited_module")
    del sys.modules["edited_module"]


def map_in_workers(task):
    return list(parallel_map(task, [1, 2], "Test", 2, workers=2))


@pytest.mark.slow
def test_workers_run_the_edited_and_reloaded_module(module, tmp_path):
    assert map_in_workers(module.multiply) == [2, 4]
    (tmp_path / "edited_module.py").write_text(SOURCE.format(30.0))
    assert map_in_workers(importlib.reload(module).multiply) == [30, 60]


def test_variable_changed_only_in_the_parent_raises(module):
    module.FACTOR = 3.0
    with pytest.raises(ValueError, match="workers=1"):
        map_in_workers(module.multiply)


def test_workers_inherit_64_bit_jax(monkeypatch):
    jax = SimpleNamespace(config=SimpleNamespace(jax_enable_x64=True))
    monkeypatch.setitem(sys.modules, "jax", jax)
    assert map_in_workers(lambda _: os.environ.get("JAX_ENABLE_X64", "0")) == ["1", "1"]


def test_late_exception_is_counted_as_a_failed_draw():
    counter = itertools.count()

    def run_experiment(rng):
        if next(counter) == 7:
            raise ZeroDivisionError("in one draw")
        return mk.ols(rng.normal(size=9))

    result = mk.monte_carlo(run_experiment, [0], 10)
    assert result.failures == {"ZeroDivisionError": 1}
    assert_array_equal(result.estimates, mk.monte_carlo(run_experiment, [0], 10).estimates.drop(7))


def test_exception_in_the_first_draw_is_raised():
    with pytest.raises(ZeroDivisionError):
        mk.monte_carlo(lambda rng: 1 / 0, [0], 10)


def test_sample_that_lacks_a_category_is_counted_as_a_failed_draw():
    counter = itertools.count()

    def run_experiment(rng):
        arms = list("aabbbb" if next(counter) == 3 else "aabbcc")
        return mk.ols("y ~ arm", {"y": rng.normal(size=6), "arm": arms})

    assert mk.monte_carlo(run_experiment, [0, 0, 0], 5).failures == {"different parameters": 1}
