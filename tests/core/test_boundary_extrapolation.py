"""Estimates on a bound, where the function may be undefined."""

import numpy as np
import pytest
from densities import compute_normal_logpdf
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.stats import norm

import mlekit as mk
from mlekit.core.diagnosis.status import Status

POSITIVE = (0, None)
NEGATIVE_BINOMIALS = {
    "scipy": lambda y, m, a: stats.nbinom.logpmf(y, 1 / a, 1 / (1 + a * m)),
    "summed by hand": lambda y, m, a: np.sum(
        special.gammaln(y + 1 / a) - special.gammaln(1 / a) - special.gammaln(y + 1)
        - (y + 1 / a) * np.log(1 + a * m) + y * np.log(a * m)
    ),
}  # fmt: skip


def fit_negative_binomial(y, how="scipy"):
    def loglike(log_mean, a):
        return NEGATIVE_BINOMIALS[how](y, np.exp(log_mean), a)

    return mk.mle(loglike, {"log_mean": 0, "a": 1}, bounds={"a": POSITIVE}, cov="hessian")


@pytest.mark.parametrize("how", NEGATIVE_BINOMIALS)
@pytest.mark.parametrize("seed", range(3))
def test_without_overdispersion_the_limit_is_the_poisson(seed, how):
    y = np.random.default_rng(seed).binomial(12, 0.4, 150)
    fit = fit_negative_binomial(y, how)
    assert fit.params["a"] == 0 and np.isnan(fit.std_errors["a"]) and "on bound" in str(fit)
    assert_allclose(fit.loglik, stats.poisson.logpmf(y, y.mean()).sum(), atol=1e-4)
    assert_allclose(fit.std_errors["log_mean"], y.sum() ** -0.5, rtol=0.01)
    assert (fit.test("a = 0").pvalue == 1).all()


def test_the_test_and_the_profile_reach_the_limit():
    y = np.random.default_rng(1).negative_binomial(20, 0.85, 110)
    fit = fit_negative_binomial(y)
    lr = 2 * (fit.loglik - stats.poisson.logpmf(y, y.mean()).sum())
    assert 0 < lr < 3.8
    assert_allclose(fit.test("a = 0").loc["lr", "pvalue"], stats.chi2.sf(lr, 1) / 2, rtol=1e-3)
    assert fit.conf_int(method="profile", parameters="a").iloc[0, 0] == 0


@pytest.mark.ipopt
def test_categories_that_were_never_chosen():
    counts = np.array([9, 0, 21, 0, 30])
    fit = mk.mle(
        lambda p: np.sum(counts * np.log(p)),
        {"p": [0.2] * 5},
        bounds=(0, 1),
        constraints="sum(p) = 1",
    )
    share = counts / 60
    assert_allclose(fit.params, share, atol=1e-5)
    errors = np.where(counts, np.sqrt(share * (1 - share) / 60), np.nan)
    assert_allclose(fit.std_errors, errors, rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_frontier_with_the_wrong_skew_is_least_squares(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    y = x + rng.normal(size=200) + abs(rng.normal(0, 3, 200))

    def loglike(a, b, s, lam):
        z = (y - a - b * x) / s
        return np.log(2 / s) + compute_normal_logpdf(z) + norm.logcdf(-lam * z)

    fit = mk.mle(
        loglike, {"a": 0, "b": 0, "s": 1, "lam": 1}, bounds={"s": POSITIVE, "lam": POSITIVE}
    )
    assert fit.params["lam"] == 0
    assert_allclose(fit.std_errors.iloc[:3], mk.normal(y, x).std_errors, rtol=0.01)


def test_a_threshold_that_runs_into_the_data_is_no_perfect_fit():
    lives = stats.weibull_min.rvs(0.7, loc=5, scale=2, size=60, random_state=1)
    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(
            lambda k, m, s: stats.weibull_min.logpdf(lives, k, m, s),
            {"k": 1, "m": 0, "s": 5},
            bounds={"k": POSITIVE, "s": POSITIVE},
            starts=0,
        )
    assert caught.value.status is Status.DOMAIN_BOUNDARY and "m" in caught.value.parameters


@pytest.mark.parametrize(("beyond", "error"), [(2.9, 1), (3.1, 0.6)])
def test_errors_are_projected_only_on_a_bound_that_always_binds(beyond, error):
    centre, V = [-beyond, 0], [[1, 0.8], [0.8, 1]]
    fit = mk.mle(
        lambda t: stats.multivariate_normal.logpdf(t, centre, V), [1, 1], bounds=[POSITIVE, None]
    )
    assert_allclose(fit.std_errors.iloc[1], error, rtol=1e-3)
