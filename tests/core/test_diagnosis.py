import pickle

import numpy as np
import pytest
from densities import compute_normal_logpdf
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.stats import norm

import mlekit as mk
from mlekit.core.diagnosis.status import Status

rng = np.random.default_rng(0)
x, w, rare = rng.uniform(0, 10, 150), rng.normal(size=150), np.arange(150) < 6
y = 1 + 2 * x + 1.5 * rng.normal(size=150)
binary = 1.0 * (rare | (rng.random(150) < special.expit(w)))
counts = rng.poisson(np.exp(1 + 0.3 * w)) * ~rare
LINE_START = {"a": 0, "b": 0, "s": 1}
LOGIT_START = {"a": 0, "b": 0, "c": 0}
REDUNDANT_START = {"a": 0, "b": 1, "c": 1, "s": 1}


def compute_bernoulli_loglik(outcome, p):
    return outcome * np.log(p) + (1 - outcome) * np.log(1 - p)


# The likelihood, its start, the status, and the parameters named (None: not checked).
# fmt: off
CASES = {
    "separation": (
        lambda a, b: compute_bernoulli_loglik(x > 4, special.expit(a + b * x)),
        {"a": 0, "b": 0}, Status.SEPARATION, "a b"),
    "separation in a probit": (
        lambda a, b: compute_bernoulli_loglik(x > 4, norm.cdf(a + b * x)),
        {"a": 0, "b": 0}, Status.SEPARATION, "a b"),
    "a dummy that always wins": (
        lambda a, b, c: norm.logcdf((2 * binary - 1) * (a + b * w + c * rare)),
        LOGIT_START, Status.SEPARATION, "c"),
    "a base category that always wins": (
        lambda a, b, c: -np.logaddexp(0, (1 - 2 * binary) * (a + b * w + c * ~rare)),
        LOGIT_START, Status.SEPARATION, "a c"),
    "a group of zero counts": (
        lambda a, b, c: stats.poisson.logpmf(counts, np.exp(a + b * w + c * rare)),
        LOGIT_START, Status.SEPARATION, "c"),
    "infinite degrees of freedom": (
        lambda a, df, s: stats.t.logpdf(x, df, a, s),
        {"a": 0, "df": 5, "s": 1}, Status.SUPREMUM_AT_INFINITY, "df"),
    "perfect fit": (
        lambda a, b, s: compute_normal_logpdf(3 + 2 * x, a + b * x, s),
        LINE_START, Status.DEGENERATE, "s"),
    "perfect fit in logs": (
        lambda a, b, c: compute_normal_logpdf(0.1 + x / 3, a + b * x, np.exp(c)),
        LOGIT_START, Status.DEGENERATE, "c"),
    "a missing term": (
        lambda a, b: counts * (a + b * w),
        {"a": 0, "b": 0}, Status.UNBOUNDED, None),
    "a rise as slow as a logarithm": (
        lambda s: np.log(s) + 0 * x,
        {"s": 1}, Status.UNBOUNDED, "s"),
    "flipped sign": (
        lambda a, b, s: -compute_normal_logpdf(y, a + b * x, s),
        LINE_START, Status.SIGN_FLIPPED, ""),
    "flipped sign in a logit": (
        lambda a, b: -compute_bernoulli_loglik(binary, special.expit(a + b * w)),
        {"a": 0, "b": 0}, Status.SIGN_FLIPPED, ""),
    "flipped sign between bounds": (
        lambda p: -compute_bernoulli_loglik(binary, p),
        {"p": 0.3}, Status.SIGN_FLIPPED, ""),
    "unused": (
        lambda a, b, c, s: compute_normal_logpdf(y, a + b * x, s),
        REDUNDANT_START, Status.UNUSED_PARAMETER, "c"),
    "dummy trap": (
        lambda a, b, c, s: compute_normal_logpdf(y, a + b * rare + c * ~rare, s),
        REDUNDANT_START, Status.FLAT_DIRECTION, "a b c"),
    "product": (
        lambda a, b, c, s: compute_normal_logpdf(y, a + b * c * x, s),
        REDUNDANT_START, Status.FLAT_DIRECTION, "b c"),
    "two variances": (
        lambda a, b, c, s: compute_normal_logpdf(y, a + b * x, np.hypot(c, s)),
        REDUNDANT_START, Status.FLAT_DIRECTION, "c s"),
    "the scale of a probit": (
        lambda a, b, s: norm.logcdf((2 * binary - 1) * (a + b * w) / s),
        LINE_START, Status.FLAT_DIRECTION, "a b s"),
    "kink": (
        lambda a, s: stats.laplace.logpdf(y[:101], a, s),
        {"a": 0, "s": 1}, Status.KINK, "a"),
    "edge of the support": (
        lambda s: stats.uniform.logpdf(x, 0, s),
        {"s": 20}, Status.DOMAIN_BOUNDARY, "s"),
}
# fmt: on


def capture_error(loglike, start, **options):
    limits = {"s": (0, None), "df": (0, None), "p": (0.01, 0.99)}
    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(loglike, start, bounds={k: v for k, v in limits.items() if k in start}, **options)
    return caught.value


# A sum hides which outcomes are predicted perfectly, and the limit of 0 × log(0).
SUMMED_STATUSES = {
    "separation": Status.ZERO_LOG_ZERO,
    "separation in a probit": Status.ZERO_LOG_ZERO,
    "a dummy that always wins": Status.SUPREMUM_AT_INFINITY,
    "a base category that always wins": Status.SUPREMUM_AT_INFINITY,
    "a group of zero counts": Status.SUPREMUM_AT_INFINITY,
}


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_the_status_and_the_parameters(name, summed):
    loglike, start, status, parameters = CASES[name]
    error = capture_error((lambda **p: np.sum(loglike(**p))) if summed else loglike, start)
    assert error.status is (SUMMED_STATUSES.get(name, status) if summed else status)
    if parameters is not None:
        assert error.parameters == parameters.split()


@pytest.mark.parametrize("name", ["a dummy that always wins", "product", "kink"])
def test_the_search_of_an_error_has_not_converged(name):
    assert not capture_error(*CASES[name][:2], starts=0).search.converged


@pytest.mark.parametrize(
    ("name", "direction"),
    [("a dummy that always wins", "c rises"), ("a group of zero counts", "c falls")],
)
def test_the_message_gives_the_direction_of_divergence(name, direction):
    assert direction in str(capture_error(*CASES[name][:2], starts=0))


@pytest.mark.parametrize("method", ["newton", "bfgs", "bhhh", "nelder-mead"])
@pytest.mark.parametrize("name", ["a dummy that always wins", "product", "perfect fit"])
def test_the_status_does_not_depend_on_the_method(name, method):
    loglike, start, status, parameters = CASES[name]
    error = capture_error(loglike, start, method=method, starts=0)
    assert (error.status, error.parameters) == (status, parameters.split())


def test_missing_data_are_counted():
    gaps = np.where(np.arange(150) % 50 == 7, np.nan, y)
    error = capture_error(lambda a, b, s: compute_normal_logpdf(gaps, a + b * x, s), LINE_START)
    assert error.cause == "not finite"
    assert all(text in str(error) for text in ("3 of 150", "row 7", "missing values"))


def test_underflow_is_attributed_to_the_start():
    error = capture_error(lambda a, b, s: np.log(norm.pdf(1e4 + y, a + b * x, s)), LINE_START)
    assert (error.cause, error.parameters) == ("not finite", ["s"]) and "logpdf" in str(error)


@pytest.mark.parametrize("total", [np.asarray, np.sum])
def test_a_column_broadcast_against_a_vector(total):
    column = y[:, None]
    with pytest.raises(ValueError, match=r"\(150, 150\).*ravel"):
        mk.mle(lambda a, b, s: total(compute_normal_logpdf(column, a + b * x, s)), LINE_START)


def test_a_column_that_is_used_rightly_is_left_alone():
    column, regressor = y[:, None], x[:, None]
    fit = mk.mle(
        lambda a, b, s: compute_normal_logpdf(column, a + b * regressor, s).sum(), LINE_START
    )
    assert_allclose(fit.params[["b", "a"]], np.polyfit(x, y, 1), rtol=1e-4)


def test_a_function_that_draws_new_random_numbers():
    assert "once" in str(capture_error(lambda a: -((a - rng.normal(size=9)) ** 2), {"a": 0}))


def test_the_remedy_for_a_kink_works():
    loglike, start, *_ = CASES["kink"]
    fit, median = mk.mle(loglike, start, cov="opg"), np.median(y[:101])
    scale = np.mean(abs(y[:101] - median))
    assert_allclose(fit.params, [median, scale], rtol=1e-3)
    assert_allclose(fit.std_errors["a"], scale / np.sqrt(101), rtol=0.03)


def test_equal_components_of_a_mixture_are_left_as_a_saddle():
    draw = np.random.default_rng(2)
    z = np.r_[draw.normal(0, 1, 100), draw.normal(6, 1, 200)]

    def loglike(t):
        return np.log(t[0] * norm.pdf(z, t[1], t[3]) + (1 - t[0]) * norm.pdf(z, t[2], t[4]))

    limits = [(0, 1), None, None, (0, None), (0, None)]
    fit = mk.mle(loglike, [0.5, z.mean(), z.mean(), z.std(), z.std()], bounds=limits)
    assert_allclose(sorted(fit.params.iloc[1:3]), [z[:100].mean(), z[100:].mean()], atol=0.05)


def test_the_error_survives_pickling():
    error = pickle.loads(pickle.dumps(capture_error(*CASES["unused"][:2])))
    assert (error.status, error.parameters) == (Status.UNUSED_PARAMETER, ["c"])


@pytest.mark.parametrize(("n", "seed"), [(5000, 66), (20_000, 34), (100_000, 29), (100_000, 35)])
def test_thousands_of_kinks_do_not_pass_for_a_wrong_curvature(n, seed):
    sample = np.random.default_rng(seed).laplace(size=n)
    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(lambda t: (-np.log(2 * t[1]) - abs(sample - t[0]) / t[1]).sum(), [1, 1], starts=0)
    assert (caught.value.status, caught.value.parameters) == (Status.KINK, ["theta[0]"])


@pytest.mark.parametrize("seed", range(4))
def test_a_scale_that_every_coefficient_can_absorb_is_not_identified_in_a_sum(seed):
    mroz = mk.datasets.load("mroz").sample(300, random_state=seed)
    X, sign = np.column_stack([np.ones(300), mroz.educ, mroz.age]), 2 * mroz.inlf.to_numpy() - 1
    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(lambda t: norm.logcdf(sign * (X @ t[:3]) / np.exp(t[3])).sum(), np.zeros(4))
    assert caught.value.cause == "not identified"


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(
    "log_shares",
    [
        lambda v: special.log_softmax(v, axis=1),
        lambda v: v - special.logsumexp(v, axis=1, keepdims=True),
        lambda v: np.log(np.exp(v) / np.exp(v).sum(axis=1, keepdims=True)),
    ],
)
def test_an_income_that_is_added_to_every_utility_is_said_to_cancel(log_shares, summed):
    rng = np.random.default_rng(1)
    cost, income = rng.uniform(0, 90, (150, 4)), rng.uniform(5, 70, (150, 1))
    chosen = (rng.gumbel(size=(150, 4)) - 0.02 * cost).argmax(axis=1)

    def loglike(price, rich):
        terms = log_shares(price * cost + rich * income)[np.arange(150), chosen]
        return terms.sum() if summed else terms

    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(loglike, {"price": 0, "rich": 0})
    assert (caught.value.status, caught.value.parameters) == (Status.CANCELLED_PARAMETER, ["rich"])


def test_a_tiny_effect_is_not_said_to_cancel():
    def loglike(a, b, c, s):
        return compute_normal_logpdf(y, a + c + 1e-13 * b * x, s)

    error = capture_error(loglike, REDUNDANT_START, starts=0)
    assert (error.status, error.parameters) == (Status.FLAT_DIRECTION, ["a", "c"])
