"""The default covariance is valid whatever the objective's scale, and under misspecification."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import mlekit as mk
from mlekit.core.validation.summands import SummedContributions
from mlekit.display.notes import NoteCode

mroz = mk.datasets.load("mroz")
y = np.random.default_rng(0).normal(30, 20, 300)
n = len(y)


def compute_log_densities(mean, sd):
    return stats.norm.logpdf(y, mean, sd)


def compute_textbook_sum(mean, sd):
    return -n * np.log(sd) - np.sum((y - mean) ** 2) / (2 * sd**2)


def accumulate_deviance(mean, sd):
    total = 0.0
    for i in range(n):
        total -= math.log(sd**2) + ((y[i] - mean) / sd) ** 2
    return total


SCALED_OBJECTIVES = {
    "twice each row": lambda mean, sd: 2 * compute_log_densities(mean, sd),
    "each row over n": lambda mean, sd: compute_log_densities(mean, sd) / n,
    "log10": lambda mean, sd: np.log10(stats.norm.pdf(y, mean, sd)).sum(),
    "built-in sum": lambda mean, sd: 3 * sum(compute_log_densities(mean, sd)),
    "generator": lambda mean, sd: sum(
        -math.log(sd**2) - ((v - mean) / sd) ** 2 for v in y.tolist()
    ),
    "two groups": lambda mean, sd: (
        2 * sum(p.sum() for p in np.split(compute_log_densities(mean, sd), [100]))
    ),
    "twice the textbook form": lambda mean, sd: 2 * compute_textbook_sum(mean, sd),
    "a dot product": lambda mean, sd: -n * np.log(sd**2) - (y - mean) @ (y - mean) / sd**2,
    "a loop over indices": accumulate_deviance,
    "a mean inside": lambda mean, sd: -np.log(sd) - np.mean((y - mean) ** 2) / (2 * sd**2),
    "n log sd in each row": lambda mean, sd: -n * np.log(sd) - ((y - mean) / sd) ** 2 / 2,
}


@pytest.mark.parametrize("name", SCALED_OBJECTIVES)
def test_a_scaled_log_likelihood_gets_the_standard_error_of_the_mean(name):
    fit = mk.mle(SCALED_OBJECTIVES[name], {"mean": 25, "sd": 15}, starts=0)
    assert fit.fit_statistics.cov == "sandwich"
    assert_allclose(fit.std_errors["mean"], y.std() / n**0.5, rtol=0.01)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("row_count", [15, 300])
def test_a_sum_of_squares_gets_the_standard_error_of_the_mean(scale, row_count):
    x = scale * y[:row_count]
    fit = mk.mle(lambda mean: -np.sum((x - mean) ** 2), {"mean": 0}, starts=0)
    assert_allclose(fit.std_errors["mean"], x.std() / row_count**0.5, rtol=0.01)


@pytest.mark.parametrize(("row_count", "rtol"), [(40, 1e-3), (500, 1e-3), (12_000, 0.05)])
def test_a_dot_product_in_a_helper_gets_whites_standard_errors(row_count, rtol):
    rng = np.random.default_rng(row_count)
    X = np.c_[np.ones(row_count), rng.normal(size=row_count)]
    outcome = X @ [1, 2] + 10 * rng.normal(size=row_count) * (1 + abs(X[:, 1]))

    def compute_residuals(b):
        return outcome - X @ b

    fit = mk.mle(lambda b: -compute_residuals(b) @ compute_residuals(b), [0, 0])
    assert_allclose(fit.std_errors, sm.OLS(outcome, X).fit(cov_type="HC0").bse, rtol=rtol)
    assert fit.nobs == row_count


def test_a_sum_that_gets_the_sandwich_keeps_its_nobs_and_has_tests():
    fit = mk.mle(lambda mean: -np.sum((y - mean) ** 2), {"mean": 0}, nobs=2 * n)
    assert fit.nobs == 2 * n
    assert_allclose(fit.bootstrap(100).std(), fit.std_errors, rtol=0.25)
    expected = n * (y.mean() - 28) ** 2 / y.var()
    assert_allclose(fit.test("mean = 28").statistic["wald"], expected, rtol=1e-3)


def test_a_pandas_sum_of_squares_gets_the_standard_error_of_the_mean():
    fit = mk.mle(lambda mean, data: -((data - mean) ** 2).sum(), {"mean": 0}, data=pd.Series(y))
    assert isinstance(fit.problem.criterion.function, SummedContributions)
    assert_allclose(fit.std_errors, y.std() / n**0.5, rtol=1e-3)


class SumOfSquares:
    def __init__(self, outcome):
        self.outcome, self.history = outcome, [0.0] * 1000

    def evaluate_loglik(self, mean):
        self.history.append(value := -(self.outcome - mean) @ (self.outcome - mean))
        return value


def test_a_method_gets_the_sandwich_and_its_history_no_single_rows():
    model = SumOfSquares(y)
    fit = mk.mle(model.evaluate_loglik, {"mean": 0})
    assert_allclose(pickle.loads(pickle.dumps(fit)).std_errors, y.std() / n**0.5, rtol=1e-3)
    assert_allclose(max(model.history[1000:]), fit.loglik)


def test_a_mean_square_by_a_dot_product_gets_the_standard_error_of_the_mean():
    fit = mk.mle(lambda mean: -(y - mean) @ (y - mean) / len(y), {"mean": 0})
    assert_allclose(fit.std_errors, y.std() / n**0.5, rtol=1e-3)


def test_a_dot_product_of_two_samples_keeps_the_hessian():
    first, second = np.split((y - 30) / 20, [120])

    def loglike(a, b):
        return -((first - a) @ (first - a) + (second - b) @ (second - b)) / 2

    assert_allclose(mk.mle(loglike, {"a": 1, "b": 1}).std_errors, [120**-0.5, 180**-0.5], 1e-4)


def test_a_precomputed_mean_keeps_the_hessian():
    counts = np.random.default_rng(0).poisson(3, n)
    mean = counts.mean()
    fit = mk.mle(lambda m: n * (mean * np.log(m) - m) - special.gammaln(counts + 1).sum(), {"m": 1})
    assert_allclose(fit.std_errors, (mean / n) ** 0.5, rtol=1e-3)


@pytest.mark.parametrize("convert", [np.transpose, lambda table: [x.tolist() for x in table]])
@pytest.mark.parametrize("total", [np.dot, lambda a, b: np.sum(a * b)])
def test_counts_in_a_table_or_a_list_keep_the_hessian(convert, total):
    table = np.unique(np.random.default_rng(0).poisson(3, 5000), return_counts=True)

    def loglike(m, data):
        values, counts = data.T if isinstance(data, np.ndarray) else data
        return total(counts, stats.poisson.logpmf(values, m))

    fit = mk.mle(loglike, {"m": 1}, data=convert(table))
    assert_allclose(fit.std_errors, np.sqrt(fit.params / 5000), rtol=1e-3)


VALID_DOT_PRODUCTS = {
    "independent rows": lambda m, sd: -n * np.log(sd) - (y - m) @ (y - m) / (2 * sd**2),
    "a time series": lambda m, sd: -n * np.log(sd) - (e := y[1:] - m * y[:-1]) @ e / (2 * sd**2),
}


@pytest.mark.parametrize("name", VALID_DOT_PRODUCTS)
def test_a_valid_dot_product_keeps_the_hessian(name):
    fit = mk.mle(VALID_DOT_PRODUCTS[name], {"m": 0.5, "sd": 15})
    assert (fit.fit_statistics.cov, fit.notes) == ("hessian", ())


def test_a_sum_over_a_loop_takes_each_item_for_an_observation():
    def loglike(mean):
        return sum([-np.sum((person - mean) ** 2) for person in np.split(y, 75)])

    expected = y.reshape(75, 4).mean(axis=1).std() / 75**0.5
    assert_allclose(mk.mle(loglike, {"mean": 0}).std_errors, expected, rtol=1e-3)


def test_a_positive_outcome_is_not_taken_for_counts():
    workers = mroz.query("hours > 0")
    fit = mk.mle(lambda b, data: data.hours * b - np.exp(b), {"b": 7}, data=workers)
    assert_allclose(
        fit.std_errors, mk.poisson("hours ~ 1", workers, cov="sandwich").std_errors, rtol=1e-3
    )


def test_a_valid_sum_keeps_the_hessian():
    fit = mk.mle(compute_textbook_sum, {"mean": 25, "sd": 15})
    assert (fit.fit_statistics.cov, fit.notes) == ("hessian", ())


def test_a_sum_over_counted_cells_keeps_the_hessian():
    value, count = np.unique(np.random.default_rng(0).poisson(3, 5000), return_counts=True)
    fit = mk.mle(lambda m: np.sum(count * stats.poisson.logpmf(value, m)), {"m": 1})
    assert_allclose(fit.std_errors, np.sqrt(fit.params / 5000), rtol=1e-3)


@pytest.mark.parametrize(("cov", "peer_cov"), [(None, "HC0"), ("hessian", "nonrobust")])
def test_poisson_on_hours_equals_statsmodels(cov, peer_cov):
    expected = smf.poisson("hours ~ 1", mroz).fit(disp=0, cov_type=peer_cov).bse
    custom = mk.mle(lambda b: stats.poisson.logpmf(mroz.hours, np.exp(b[0])), [5], cov=cov)
    for fit in (mk.poisson("hours ~ 1", mroz, cov=cov), custom):
        assert_allclose(fit.std_errors, expected, rtol=1e-3)
        assert [note.code for note in fit.structured_notes] == [NoteCode.INFORMATION_EQUALITY_FAILS]


def test_a_failure_in_one_parameter_changes_its_standard_error_alone():
    rng = np.random.default_rng(0)
    X, outcome = rng.normal(size=(3000, 12)), rng.laplace(size=3000)
    fit, hessian, sandwich = (
        mk.normal(outcome, X, cov=cov) for cov in (None, "hessian", "sandwich")
    )
    assert_allclose(fit.std_errors, [*hessian.std_errors[:-1], sandwich.std_errors["sigma"]])
    assert fit.test("sigma = 1.4").pvalue.isna().tolist() == [False, True, False]
    assert fit.test("X1 = 0").pvalue.notna().all()


def test_lr_has_a_statistic_and_no_pvalue_under_misspecification():
    small, large = mk.poisson("hours ~ 1", mroz), mk.poisson("hours ~ educ", mroz)
    for row in (mk.lr_test(small, large).loc["lr"], large.test("educ = 0").loc["lr"]):
        assert row.statistic == pytest.approx(2 * (large.loglik - small.loglik))
        assert pd.isna(row.pvalue)


def test_a_valid_model_seldom_gets_the_sandwich():
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(2, 40)) for _ in range(300))
    assert sum(bool(mk.normal(*sample).notes) for sample in samples) <= 5
