import numpy as np
import pyomo.environ as pyo
import pytest

import mlekit as mk

pytestmark = pytest.mark.ipopt

N = 100
X, NOISE = np.random.default_rng(1).normal(size=(2, N))
PEER = mk.normal(1 + X + 0.2 * NOISE, X)


def build_regression(objective, sigma=0.2):
    m = pyo.ConcreteModel()
    m.a, m.b, m.s = (
        pyo.Var(initialize=0),
        pyo.Var(initialize=0),
        pyo.Var(bounds=(0, 9), initialize=1),
    )
    m.r = [y - m.a - m.b * x for x, y in zip(X.tolist(), (1 + X + sigma * NOISE).tolist())]
    m.rss = pyo.Expression(expr=sum(r**2 for r in m.r))
    m.loss = pyo.Objective(expr=objective(m))
    return m


def add_epigraph(m, formula):
    m.t = pyo.Var()
    m.tie = pyo.Constraint(expr=m.t >= formula)
    return m.t


def expand_squares(m):
    y = 1 + X + 0.2 * NOISE
    return sum(v**2 - 2 * v * (m.a + m.b * x) + (m.a + m.b * x) ** 2 for x, v in zip(X, y))


SQUARES = {
    "product": lambda m: sum(r * r for r in m.r),
    "product of copies": lambda m: sum(r * r.clone() for r in m.r),
    "each over n": lambda m: sum(r**2 / N for r in m.r),
    "over n - k": lambda m: m.rss / (N - 2),
    "power": lambda m: m.rss**0.5,
    "log": lambda m: pyo.log(m.rss),
    "n log": lambda m: N * pyo.log(m.rss / N),
    "half": lambda m: m.rss / 2,
    "half and a constant": lambda m: 0.5 * m.rss + 7,
    "a multiple": lambda m: 1000 * m.rss,
    "weighted": lambda m: sum((1 + i % 3) * r**2 for i, r in enumerate(m.r)),
    "chi-square": lambda m: sum((r / 0.2) ** 2 for r in m.r),
    "absolute": lambda m: sum(abs(r) ** 2 for r in m.r),
    "held": lambda m: add_epigraph(m, m.rss),
    "expanded": expand_squares,
    "quadratic form": lambda m: m.r[0] ** 2 + m.r[0] * m.r[1] + m.r[1] ** 2 + m.r[2] ** 2,
    "Pearson": lambda m: sum(r**2 / (9 + m.a) for r in m.r),
}


@pytest.mark.parametrize("form", SQUARES)
def test_a_sum_of_squares_is_rejected(form):
    with pytest.raises(ValueError, match="sum of squares"):
        mk.fit_pyomo(build_regression(SQUARES[form]))


def test_squares_that_are_a_log_likelihood_are_accepted():
    unit = PEER.std_errors.to_numpy()[:2] / PEER.params["sigma"]
    for objective, sigma in [(lambda m: m.rss / 2, 1), (lambda m: m.rss / (2 * 0.2**2), 0.2)]:
        np.testing.assert_allclose(
            mk.fit_pyomo(build_regression(objective, sigma)).std_errors, sigma * unit
        )
    concentrated = mk.fit_pyomo(build_regression(lambda m: N / 2 * pyo.log(m.rss / N)))
    np.testing.assert_allclose(concentrated.std_errors, PEER.std_errors[:2], rtol=1e-6)

    stated = mk.fit_pyomo(build_regression(lambda m: N * np.log(3) + m.rss / (2 * 3**2)))
    assert "sigma = 3" in stated.notes[-1]
    model = build_regression(lambda m: m.rss / (2 * m.s**2))
    model.s.fix(3)
    np.testing.assert_allclose(mk.fit_pyomo(model).std_errors[:2], 3 * unit)


MULTIPLES = {
    "of the sum": lambda m: sum(pyo.log(m.s) + (r / m.s) ** 2 / 2 for r in m.r) / N,
    "of each": lambda m: sum(pyo.log(1 + r**2) / N for r in m.r),
    "by hand": lambda m: pyo.log(m.s) + m.rss / (2 * N * m.s**2),
    "of the formula": lambda m: (N * pyo.log(m.s) + m.rss / (2 * m.s**2)) / N,
    "shares": lambda m: -0.3 * pyo.log(m.s) - 0.7 * pyo.log(9 - m.s),
    "normal deviance": lambda m: N * pyo.log(2 * np.pi * m.s**2) + m.rss / m.s**2,
    "deviance": lambda m: -2 * (-N * pyo.log(m.s) - m.rss / (2 * m.s**2)),
    "negated deviance": lambda m: -((-N * pyo.log(m.s) - m.rss / (2 * m.s**2)) * 2),
}


@pytest.mark.parametrize("form", MULTIPLES)
def test_a_multiple_of_the_log_likelihood_is_rejected(form):
    with pytest.raises(ValueError, match="twice" if "deviance" in form else "mean of the log"):
        mk.fit_pyomo(build_regression(MULTIPLES[form]))


def test_a_log_likelihood_to_base_10_is_rejected():
    with pytest.raises(ValueError, match="base 10"):
        mk.fit_pyomo(build_regression(lambda m: sum(pyo.log10(1 + r**2) for r in m.r)))


def test_a_mean_within_a_log_likelihood_is_accepted():
    fit = mk.fit_pyomo(build_regression(lambda m: N * (pyo.log(m.s) + m.rss / N / (2 * m.s**2))))
    np.testing.assert_allclose(fit.std_errors, PEER.std_errors, rtol=1e-6)
    # A Poisson process with 40 events, whose integral is a mean over draws.
    fit = mk.fit_pyomo(build_regression(lambda m: sum(pyo.exp(m.a + x) for x in X) / N - 40 * m.a))
    assert fit.std_errors["a"] == pytest.approx(40**-0.5)
