"""Naive starts, from which a long step ends between poles or far out on a plateau."""

import numpy as np
import pytest
from densities import compute_normal_logpdf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import curve_fit

import mlekit as mk

# The curve, its true parameters, and the standard_deviation of the errors.
CURVES = {
    "Michaelis-Menten": (lambda x, top, half: top * x / (half + x), [200, 60], 8),
    "hyperbola": (lambda x, top, rate: top / (1 + rate * x), [100, 0.02], 4),
    "decay": (lambda x, a, rate, c: a * np.exp(-rate * x / 100) + c, [50, 0.8, 10], 2),
    "growth": (lambda x, top, m, w: top / (1 + np.exp((m - x / 100) / w)), [100, 2.5, 0.4], 4),
    "peak": (lambda x, top, m, w: top * np.exp(-(((x / 100 - m) / w) ** 2)), [40, 2, 0.8], 2),
}


@pytest.mark.parametrize("style", ["sigma = 1", "sigma from the data", "log sigma", "summed"])
@pytest.mark.parametrize("name", CURVES)
@pytest.mark.slow
def test_the_least_squares_curve_is_found(name, style):
    curve, truth, standard_deviation = CURVES[name]
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 500, [40, 300][seed % 2])
        y = curve(x, *truth) + standard_deviation * rng.normal(size=len(x))

        def loglike(t, x=x, y=y):
            sigma = np.exp(t[-1]) if style == "log sigma" else t[-1]
            values = compute_normal_logpdf(y, curve(x, *t[:-1]), sigma)
            return values.sum() if style == "summed" else values

        sigma = {"sigma from the data": y.std(), "log sigma": 0}.get(style, 1)
        fit = mk.mle(loglike, [1] * len(truth) + [sigma])
        best = curve_fit(curve, x, y, truth)[0]
        assert_allclose(curve(x, *fit.params[:-1]), curve(x, *best), atol=1e-3 * standard_deviation)


@pytest.mark.parametrize("summed", [False, True])
def test_a_start_with_the_wrong_signs_and_sizes_converges(summed):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(100), rng.normal(size=(100, 2))])
    y = X @ [-3e4, 1e-3, -2] + rng.normal(size=100)

    def loglike(t):
        values = compute_normal_logpdf(y, X @ t[:3], t[3])
        return values.sum() if summed else values

    fit = mk.mle(loglike, [1e-9, -50, 1, 1])
    assert_allclose(fit.params[:3], np.linalg.lstsq(X, y)[0], atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("scale", "start"), [(abs, 1), (np.exp, 0), (np.sqrt, 1), (np.exp, 1)])
@pytest.mark.slow
def test_a_scale_that_starts_too_large_does_not_send_student_t_to_the_normal(scale, start, seed):
    returns = stats.t.rvs(4, 0.0004, 0.009, 600, random_state=seed)
    fit = mk.mle(lambda t: stats.t.logpdf(returns, t[0], t[1], scale(t[2])), [5, 0, start])
    best = stats.t.fit(returns, 4, loc=0, scale=0.01)
    assert fit.loglik == pytest.approx(stats.t.logpdf(returns, *best).sum(), abs=1e-2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_start_of_ones_for_molar_concentrations(seed):
    def compute_binding(dose, top, half, slope):
        return top * dose / (half + dose) + slope * dose

    dose, truth = np.geomspace(1e-11, 1e-6, 50), [2e-12, 5e-9, 3e-7]
    y = np.random.default_rng(seed).normal(compute_binding(dose, *truth), 1e-13)
    limits = [(0, None), (0, None), None, (0, None)]
    start = np.exp(np.random.default_rng(seed).normal(0, 0.1 * (seed % 3), 4))
    fit = mk.mle(
        lambda t: compute_normal_logpdf(y, compute_binding(dose, *t[:3]), t[3]),
        start,
        bounds=limits,
    )
    best = curve_fit(
        lambda x, *t: 1e12 * compute_binding(x, *np.multiply(t, truth)), dose, 1e12 * y, [1] * 3
    )
    assert_allclose(fit.params[:3], best[0] * truth, rtol=1e-3)
