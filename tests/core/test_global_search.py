import numpy as np
import pytest
from densities import compute_normal_logpdf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.stats import norm

import mlekit as mk
from mlekit import progress
from mlekit.core.global_search import GlobalSearchStatus
from mlekit.optimize.descent import count_required_searches

MONTH = np.arange(96.0)
SALES = 2 * np.sin(2 * np.pi * MONTH / 12 + 1) + np.random.default_rng(3).normal(size=96)
START, BOUNDS = {"size": 1, "period": 10, "phase": 0, "s": 1}, {"s": (0, None)}


def compute_cycle_loglik(size, period, phase, s):
    return compute_normal_logpdf(SALES, size * np.sin(2 * np.pi * MONTH / period + phase), s)


@pytest.mark.parametrize("total", [np.asarray, np.sum])
def test_a_cycle_is_found_from_the_wrong_period(total):
    def loglike(**p):
        return total(compute_cycle_loglik(**p))

    local, fit = (mk.mle(loglike, START, bounds=BOUNDS, starts=starts) for starts in (0, None))
    best = optimize.minimize(lambda t: -compute_cycle_loglik(*t).sum(), [2, 12, 1, 1])
    assert abs(local.params["period"] - 12) > 1
    assert_allclose(fit.loglik, -best.fun, atol=1e-4)
    assert fit.search_result.status is GlobalSearchStatus.FOUND_BETTER_OPTIMUM
    assert_allclose(fit.maxima["loglik"].iloc[[0, -1]], [fit.loglik, local.loglik])


@pytest.mark.parametrize("seed", range(3))
def test_a_higher_maximum_at_the_opposite_sign_is_found(seed):
    x, w, noise = np.random.default_rng(seed).normal(size=(3, 100))
    y = (0.3 * x - 2) ** 2 - 0.4 * w + 0.5 * noise

    def loglike(t):
        return compute_normal_logpdf(y, (t[0] + t[1] * x) ** 2 + 0.2 * t[0] * w, t[2])

    bounds = [None, None, (0, None)]
    assert mk.mle(loglike, [1, 0, 1], bounds=bounds, starts=0).values[0] > 0
    assert_allclose(mk.mle(loglike, [1, 0, 1], bounds=bounds).values, [-2, 0.3, 0.5], atol=0.1)


def test_the_search_repeats_and_keeps_the_users_own_labelling():
    start = START | {"size": -2, "period": 12, "phase": 4}
    first, again = (mk.mle(compute_cycle_loglik, start, bounds=BOUNDS) for _ in range(2))
    assert first.params.equals(again.params) and first.params["size"] < 0
    assert first.search_result.status is GlobalSearchStatus.NO_BETTER_OPTIMUM


def test_an_interrupt_in_the_global_search_keeps_the_known_maximum():
    local, calls = mk.mle(compute_cycle_loglik, START, bounds=BOUNDS, starts=0), []

    def loglike(**p):
        calls.append(1)
        if len(calls) == local.search.evaluations + 40:
            raise KeyboardInterrupt
        return compute_cycle_loglik(**p)

    fit = mk.mle(loglike, START, bounds=BOUNDS)
    assert fit.loglik == local.loglik and fit.interrupted


def test_a_function_that_fails_far_away_does_not_lose_the_fit():
    def loglike(**p):
        assert 8 < p["period"] < 14
        return compute_cycle_loglik(**p)

    assert mk.mle(loglike, START, bounds=BOUNDS).params["period"] == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_a_mixture_does_not_move_to_a_few_close_points(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal(0, 1, 50), rng.normal(3, 1, 40), 1.5 + 1e-3 * rng.normal(size=3)]

    def loglike(t):
        return np.log(t[0] * norm.pdf(y, t[1], t[3]) + (1 - t[0]) * norm.pdf(y, t[2], t[4]))

    bounds = [(0, 1), None, None, (0, None), (0, None)]
    assert mk.mle(loglike, [0.5, 0, 3, 1, 1], bounds=bounds).params.iloc[3:].min() > 0.3


def test_a_concave_likelihood_is_probed_and_no_more():
    counts = np.random.default_rng(0).poisson(3, 100)

    def loglike(b):
        return stats.poisson.logpmf(counts, np.exp(b[0] + b[1] * np.arange(100) / 100))

    assert mk.mle(loglike, [0, 0]).search_result.status is GlobalSearchStatus.NOT_RUN


def test_the_global_search_keeps_to_the_constraints():
    fit = mk.mle(compute_cycle_loglik, START, bounds=BOUNDS, constraints="size = 2 * s")
    assert fit.params["period"] == pytest.approx(12, abs=0.2)
    assert fit.params["size"] == pytest.approx(2 * fit.params["s"])


@pytest.mark.ipopt
def test_the_better_branch_of_a_constraint_that_is_not_convex():
    centre = np.array([0.3, -0.2])
    for start in ([2, 2], [-2, -2]):
        fit = mk.mle(
            lambda t: -np.sum((t - centre) ** 2), start, constraints=lambda p: p[0] * p[1] == 4
        )
        assert (fit.params > 0).all()


@pytest.mark.parametrize("count", range(1, 6))
def test_the_required_searches_are_the_fewest_that_meet_the_bayesian_rule(count):
    def estimate_total(n):
        return count * (n - 1) / (n - count - 2)

    n = count_required_searches(count)
    assert estimate_total(n) <= count + 0.5 < estimate_total(n - 1)


def compute_cauchy_loglik(t, y=SALES):
    return np.log(t[1]) - np.log(t[1] ** 2 + (y - t[0]) ** 2)


def test_a_unique_maximum_ends_the_search_early():
    calls = []
    fit = mk.mle(
        lambda t: calls.append(t) or compute_cauchy_loglik(t), [0, 1], bounds=[None, (0, None)]
    )
    assert fit.search_result.status is GlobalSearchStatus.NO_BETTER_OPTIMUM
    assert len(calls) < 400


@pytest.mark.slow
def test_workers_do_not_change_the_result():
    def loglike(t, y=SALES, month=MONTH):
        return -((y - t[0] * np.sin(2 * np.pi * month / t[1] + t[2])) ** 2) / 2

    serial, parallel = (mk.mle(loglike, [1, 10, 0], workers=workers) for workers in (1, 2))
    assert parallel.search_result.status is GlobalSearchStatus.FOUND_BETTER_OPTIMUM
    assert serial.maxima.equals(parallel.maxima)


def test_the_progress_bar_reports_the_known_maximum(monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    fit = mk.mle(compute_cauchy_loglik, [0, 1], bounds=[None, (0, None)])
    assert f"maximum found at {fit.loglik:.8g}; at most" in capsys.readouterr().err
