"""Intervals cover, and tests hold their size, to within three simulation standard errors."""

import numpy as np
import pytest
from scipy.special import expit

import mlekit as mk

pytestmark = pytest.mark.slow

TRUTH = np.array([0.2, 0.6, 0.8])  # the slopes add up to 1.4 and lie on the unit circle
LINE, CIRCLE = "X1 + X2 = 1.4", "X1**2 + X2**2 = 1"


def generate_samples(model, count, n):
    rng = np.random.default_rng(4)
    for _ in range(count):
        X = rng.normal(size=(n, 2))
        index = TRUTH[0] + X @ TRUTH[1:]
        if model is mk.logit:
            yield 1 * (rng.random(n) < expit(index)), X
        else:
            yield index + rng.normal(size=n), X


def is_close_to_rate(shares, rate, count):
    return np.all(abs(np.asarray(shares) - rate) < 3 * np.sqrt(rate * (1 - rate) / count))


CASES = pytest.mark.parametrize(
    ("model", "constraint", "count"),
    [(mk.logit, LINE, 600), pytest.param(mk.normal, CIRCLE, 250, marks=pytest.mark.ipopt)],
    ids=["linear", "nonlinear"],
)


@CASES
def test_projected_intervals_cover_and_naive_ones_are_too_wide(model, constraint, count):
    ratios, widths = [], []
    for y, X in generate_samples(model, count, 400):
        fit = model(y, X, constraints=constraint)
        ratios.append(((fit.params - [*TRUTH, 1][: len(fit.params)]) / fit.std_errors).iloc[:3])
        widths.append(fit.unprojected_std_errors["X2"] / fit.std_errors["X2"])
    assert is_close_to_rate(np.mean(np.abs(ratios) < 1.96, axis=0), 0.95, count)
    np.testing.assert_allclose(np.std(ratios, axis=0), 1, atol=3 / np.sqrt(2 * count))
    assert np.median(widths) > 1.3


@CASES
def test_the_three_tests_hold_their_size(model, constraint, count):
    pvalues = [
        model(y, X).test(constraint)["pvalue"] for y, X in generate_samples(model, count, 400)
    ]
    for level in (0.05, 0.5):
        assert is_close_to_rate(np.mean(np.less(pvalues, level), axis=0), level, count)


def test_robust_tests_hold_their_size_under_heteroskedasticity():
    rng, pvalues = np.random.default_rng(5), []
    for _ in range(400):
        x = rng.normal(size=400)
        fit = mk.normal(x * rng.normal(size=400), x, cov="sandwich")
        pvalues.append(fit.test("X1 = 0")["pvalue"][["wald", "score"]])
    assert is_close_to_rate(np.mean(np.less(pvalues, 0.05), axis=0), 0.05, 400)


def test_the_boundary_mixture_holds_its_size():
    rng, pvalues = np.random.default_rng(6), []
    for _ in range(400):
        y, x = rng.normal(size=(2, 200))
        pvalues.append(mk.normal(y, x, constraints="X1 >= 0").test("X1 = 0")["pvalue"])
    for level in (0.05, 0.25):
        assert is_close_to_rate(np.mean(np.less(pvalues, level), axis=0), level, 400)
