"""Interrupts, max_time, callback and workers."""

import itertools
import os

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import mlekit as mk
from mlekit import progress
from mlekit.core import monitor

MROZ = mk.datasets.load("mroz")
START = {"beta": pd.Series(0.0, ["one", "educ"]), "kids": 0}


class Probit:
    """Counts its calls, and is interrupted in the one numbered `last`."""

    def __init__(self, last=np.inf):
        self.calls, self.last = 0, last
        self.y, self.educ, self.kids = MROZ[["inlf", "educ", "kidslt6"]].to_numpy().T

    def __call__(self, beta, kids):
        self.calls += 1
        if self.calls == self.last:
            raise KeyboardInterrupt
        beta = np.asarray(beta)
        return special.log_ndtr(
            (2 * self.y - 1) * (beta[0] + beta[1] * self.educ + kids * self.kids)
        )


def run_as_notebook(code):
    """What the code defines, as in a notebook, where a worker cannot import it."""
    names = {"__name__": "__main__", "np": np, "mk": mk, "os": os}
    exec(code, names)
    return names


NOTEBOOK = run_as_notebook("""
y = np.random.default_rng(0).standard_t(3, 60)
def cauchy(m, s): return np.log(s) - np.log(s**2 + (y - m) ** 2)
def experiment(rng): return mk.ols(rng.normal(size=20), rng.normal(size=20))
outer = np.random.default_rng(0)
def careless(rng): return mk.ols(outer.normal(size=20), rng.normal(size=20))
""")


@pytest.mark.parametrize("constraints", [None, "beta[educ] + kids = -0.4"])
@pytest.mark.parametrize("share", [0.5, 0.9])
def test_an_interrupt_gives_the_best_point_as_a_start(share, constraints):
    options = {"starts": 0, "constraints": constraints, "cov": "sandwich"}
    fit = mk.mle(loglike := Probit(), START, **options)
    with pytest.raises(KeyboardInterrupt) as stop:
        mk.mle(Probit(int(share * loglike.calls)), START, **options)
    search, start = stop.value.search, eval(str(stop.value).partition("start = ")[2])
    assert search.stop.rule == "interrupt" and search.value > fit.search.steps[0].value
    assert loglike(**start).sum() == pytest.approx(search.value)
    assert_allclose(mk.mle(loglike, start, **options).params, fit.params, atol=1e-3)


def test_an_interrupt_among_the_starts_keeps_the_maximum():
    expected = mk.mle(loglike := Probit(), START, starts=0)
    fit = mk.mle(Probit(4 * loglike.calls), START, starts=50)
    assert fit.interrupted and "of 51 starts" in repr(fit)
    assert_allclose(fit.std_errors, expected.std_errors, rtol=1e-3)


def test_a_callback_sees_each_step_and_can_stop():
    seen = []
    fit = mk.mle(Probit(), START, callback=seen.append, constraints="kids = -0.5")
    assert_array_equal(seen[-1].x, fit.values)
    assert seen[-1].value == fit.loglik
    count = len(seen)
    fit.test("beta[educ] = 0")
    assert len(seen) == count
    with pytest.raises(mk.EstimationError, match="callback asked to stop") as error:
        mk.mle(Probit(), START, callback=lambda step: step.value > -500)
    assert error.value.search.value > -500 and error.value.search.stop.rule == "callback"


def test_max_time_stops_the_search_but_not_the_covariance(monkeypatch):
    monkeypatch.setattr(monitor, "time", type("Clock", (), {"time": lambda: loglike.calls}))
    loglike = Probit()
    with pytest.raises(mk.EstimationError, match="(?s)time limit of 20 s.*start = "):
        mk.mle(loglike, START, max_time=20)
    assert loglike.calls < 25
    loglike = Probit()
    fit = mk.mle(loglike, START, starts=100, max_time=300, cov="sandwich")
    assert fit.interrupted and loglike.calls < 350
    assert_allclose(fit.conf_int(method="profile"), fit.conf_int(), atol=0.02)


def test_the_bar_shows_the_log_likelihood(monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    mk.mle(Probit(), START)
    assert f"log-likelihood {753 * np.log(0.5):.8g}" in capsys.readouterr().err


def test_an_interrupted_bootstrap_keeps_its_draws():
    fit = mk.mle(loglike := Probit(), START)
    whole = fit.bootstrap(20)
    loglike.calls, loglike.last = 0, 300
    some = fit.bootstrap(500)
    assert 0 < len(some) < 20 and f"cut short at {len(some)} of 500" in repr(some)
    assert_array_equal(some, whole[: len(some)])


def test_an_interrupted_monte_carlo_keeps_its_draws():
    count = itertools.count()

    def run_experiment(rng):
        if next(count) == 7:
            raise KeyboardInterrupt
        return NOTEBOOK["experiment"](rng)

    result = mk.monte_carlo(run_experiment, [0, 0], 100)
    assert "cut short at 7 of 100" in repr(result)
    assert_array_equal(result.estimates, mk.monte_carlo(run_experiment, [0, 0], 7).estimates)


def run_everything(workers):
    start, bounds = {"m": 5, "s": 1}, {"s": (0, None)}
    fit = mk.mle(NOTEBOOK["cauchy"], start, bounds=bounds, starts=4, workers=workers)
    units = mk.datasets.load("prop99").query("state < 'K'")
    control = mk.synthetic_control(
        units, unit="state", time="year", outcome="cigsale", treated="California", start=1989
    )
    return [
        fit.maxima,
        fit.bootstrap(20, workers=workers),
        mk.logit("inlf ~ np.log(educ)", MROZ).bootstrap(20, workers=workers),
        mk.monte_carlo(NOTEBOOK["experiment"], [0, 0], 20, workers=workers).estimates,
        control.placebos(workers=workers).gaps,
        control.leave_one_out(workers=workers).gaps,
    ]


@pytest.mark.slow
def test_workers_change_nothing():
    for got, expected in zip(run_everything(2), run_everything(1)):
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12)
    with pytest.raises(ValueError, match="another generator"):
        mk.monte_carlo(NOTEBOOK["careless"], [0, 0], 20, workers=2)


@pytest.mark.slow
def test_a_dask_cluster_changes_nothing():
    from distributed import Client

    cluster = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with Client(host="127.0.0.1", **cluster) as client, joblib.parallel_config(backend="dask"):
        results = run_everything(-1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 5
    for got, expected in zip(results, run_everything(1)):
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("workers", [0, -2, 1.5, "all", 10**6])
def test_a_wrong_number_of_workers(workers):
    with pytest.raises(ValueError, match="workers must be"):
        mk.logit("inlf ~ educ", MROZ).bootstrap(20, workers=workers)
