"""`fit_pyomo` with contributions and with moments, against the NumPy estimators."""

import signal

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest

import mlekit as mk

pytestmark = pytest.mark.ipopt

N = 80
RNG = np.random.default_rng(0)
Z = np.column_stack([np.ones(N), RNG.normal(size=(N, 2))])
X = Z[:, 1] + Z[:, 2] + RNG.normal(size=N)
Y = 1 + X + RNG.logistic(size=N)


def build_logit(factor=1):
    model = pyo.ConcreteModel()
    model.a, model.b = pyo.Var(initialize=0), pyo.Var(initialize=0)
    signs = np.sign(Y).tolist()
    model.term = pyo.Expression(
        range(N), rule=lambda m, i: -pyo.log(1 + pyo.exp(-signs[i] * (m.a + m.b * X[i])))
    )
    model.loglik = pyo.Objective(expr=factor * sum(model.term.values()), sense=pyo.maximize)
    return model


def assert_same_estimates(fit, expected, rtol=1e-4):
    np.testing.assert_allclose(fit.params, expected.params, rtol=rtol)
    np.testing.assert_allclose(fit.std_errors, expected.std_errors, rtol=rtol)


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "sandwich"},
        {"groups": np.arange(N) // 2},
        {"lags": 3, "time": np.arange(N)[::-1]},
        {"counts": np.arange(N) % 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_contributions_give_the_built_in_covariances(options):
    model = build_logit()
    fit = mk.fit_pyomo(model, contributions=model.term, **options)
    assert_same_estimates(fit, mk.logit(Y > 0, X, **options))


def test_options_name_columns_of_the_data():
    model, data = build_logit(), pd.DataFrame({"firm": np.arange(N) // 2})
    fit = mk.fit_pyomo(model, contributions=model.term, data=data, groups="firm")
    assert_same_estimates(fit, mk.logit(Y > 0, X, groups=data.firm))


def build_cauchy_location():
    model = pyo.ConcreteModel()
    model.center = pyo.Var(initialize=0)
    points = [-0.2, 0.0, 0.2, 19.6, 19.8, 20.0, 20.2, 20.4]
    loglik = -sum(pyo.log(1 + (y - model.center) ** 2) for y in points)
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    return model


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"starts": 0}, 0.1), ({}, 19.9), ({"starts": [{"center": 18}], "workers": 2}, 19.9)],
    ids=["local", "default", "workers"],
)
def test_starts_decide_between_two_maxima(options, expected):
    fit = mk.fit_pyomo(build_cauchy_location(), **options)
    assert fit.params["center"] == pytest.approx(expected, abs=0.1)


def test_contributions_must_sum_to_the_objective():
    model = build_logit(factor=2)
    with pytest.raises(ValueError, match="contributions"):
        mk.fit_pyomo(model, contributions=model.term)


def test_a_robust_covariance_needs_contributions():
    with pytest.raises(ValueError, match="contributions="):
        mk.fit_pyomo(build_logit(), cov="sandwich")


@pytest.mark.parametrize("weighting", ["iterated", "continuous", np.eye(3)], ids=list("icw"))
def test_moments_through_defined_variables_equal_gmm(weighting):
    model = pyo.ConcreteModel()
    model.a, model.b, model.e = pyo.Var(), pyo.Var(), pyo.Var(range(N))
    model.line = pyo.Constraint(range(N), rule=lambda m, i: m.e[i] == Y[i] - m.a - m.b * X[i])
    model.moment = pyo.Expression(range(N), range(3), rule=lambda m, i, k: Z[i, k] * m.e[i])
    fit = mk.fit_pyomo(model, moments=model.moment, weighting=weighting)
    expected = mk.gmm(lambda p: Z * (Y - p[0] - p[1] * X)[:, None], [0, 0], weighting=weighting)
    assert_same_estimates(fit, expected, rtol=1e-3)


def test_ctrl_c_in_ipopt_leaves_the_best_point():
    def send_interrupt(step):
        if step.x.any():
            signal.raise_signal(signal.SIGINT)

    model = build_logit()
    with pytest.raises(KeyboardInterrupt) as raised:
        mk.fit_pyomo(model, callback=send_interrupt)
    assert raised.value.search.x.tolist() == [model.a.value, model.b.value] != [0, 0]


def test_max_time_stops_ipopt():
    with pytest.raises(mk.EstimationError) as raised:
        mk.fit_pyomo(build_logit(), max_time=1e-6)
    assert raised.value.cause == "not converged" and raised.value.search is not None
