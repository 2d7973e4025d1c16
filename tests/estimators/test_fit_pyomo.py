import pickle
import shutil

import numpy as np
import pyomo.environ as pyo
import pytest
import statsmodels.api as sm
from pyomo.contrib.solver.solvers.ipopt import Ipopt

import mlekit as mk

pytestmark = pytest.mark.ipopt

N = 60
RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(N), RNG.normal(size=(N, 2))])
Y = X @ [1, 2, 0.1] + 0.5 * RNG.normal(size=N)


def compute_closed_form(X, y=Y):
    beta = np.linalg.lstsq(X, y)[0]
    sigma = np.sqrt(np.mean((y - X @ beta) ** 2))
    errors = sigma * np.sqrt(np.r_[np.diag(np.linalg.inv(X.T @ X)), 0.5 / N])
    return np.r_[beta, sigma], errors


def build_regression(sense=pyo.maximize, X=X, y=Y, residuals=None, **sigma):
    model = pyo.ConcreteModel()
    model.b = pyo.Var(range(X.shape[1]), initialize=0)
    model.s = pyo.Var(**(sigma or {"bounds": (0, None), "initialize": 1}))
    fitted = [sum(x * b for x, b in zip(row, model.b.values())) for row in X.tolist()]
    errors = residuals(model, fitted) if residuals else [a - b for a, b in zip(y.tolist(), fitted)]
    model.rss = pyo.Expression(expr=sum(r**2 for r in errors))
    loglik = -N / 2 * pyo.log(2 * np.pi * model.s**2) - model.rss / (2 * model.s**2)
    model.loglik = pyo.Objective(expr=loglik if sense == pyo.maximize else -loglik, sense=sense)
    return model


def assert_estimates(fit, params, errors):
    np.testing.assert_allclose(fit.params, params, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(fit.std_errors, errors, rtol=1e-5)


@pytest.mark.parametrize("sense", [pyo.maximize, pyo.minimize])
def test_either_sense_gives_the_closed_form(sense):
    model = build_regression(sense)
    fit = mk.fit_pyomo(model, nobs=N)
    assert_estimates(fit, *compute_closed_form(X))
    peer = sm.OLS(Y, X).fit()
    assert fit.loglik == pytest.approx(peer.llf) and fit.bic == pytest.approx(peer.bic + np.log(N))
    assert list(fit.params.index) == ["b[0]", "b[1]", "b[2]", "s"]
    assert model.b[1].value == fit.params["b[1]"] and fit.search.converged
    again = pickle.loads(pickle.dumps(fit))
    lr = 2 * (peer.llf - sm.OLS(Y, X[:, :2]).fit().llf)
    assert again.test(lambda p: p["b"][2] == 0).loc["lr", "statistic"] == pytest.approx(lr)


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_units_do_not_matter(unit):
    scaled = X * [1, unit, 1 / unit]
    fit = mk.fit_pyomo(build_regression(X=scaled))
    assert_estimates(fit, *(np.array(compute_closed_form(X)) / [1, unit, 1 / unit, 1]))


@pytest.mark.parametrize("how", ["fix", "constraint", "twice", "bounds"])
def test_ways_to_pin_a_parameter(how):
    model = build_regression()
    if how == "fix":
        model.b[2].fix(0)
    elif how == "bounds":
        model.b[2].bounds = (0, 0)
    else:
        copies = range(1 if how == "constraint" else 6)
        model.pin = pyo.Constraint(copies, rule=lambda m, i: (i + 1) * m.b[2] == 0)
    fit = mk.fit_pyomo(model)
    params, errors = compute_closed_form(X[:, :2])
    assert_estimates(fit, np.insert(params, 2, 0), np.insert(errors, 2, 0))
    score = X[:, 2] @ (Y - X[:, :2] @ params[:2]) / params[2] ** 2
    assert fit.multipliers.iloc[0] == pytest.approx(score, rel=1e-5)
    assert model.b[2].fixed == (how == "fix")


def test_a_ranged_constraint_is_two_rows():
    model = build_regression()
    model.band = pyo.Constraint(expr=(0, model.b[0] + model.b[1], 2.5))
    fit = mk.fit_pyomo(model)
    assert list(fit.multipliers.index[:2]) == ["band: b[0] + b[1] >= 0", "band: b[0] + b[1] <= 2.5"]
    peer = mk.normal(Y, X, constraints=lambda p: p[0] + p[1] <= 2.5)
    assert_estimates(fit, peer.params, peer.std_errors)
    assert fit.multipliers.iloc[:2].tolist() == pytest.approx([0, peer.multipliers.iloc[0]])


def test_a_defined_scalar_gets_its_delta_method_error():
    model = build_regression()
    model.variance = pyo.Var(initialize=1)
    model.square = pyo.Constraint(expr=model.variance == pyo.exp(2 * pyo.log(model.s)))
    params, errors = compute_closed_form(X)
    variance = [params[3] ** 2, 2 * params[3] * errors[3]]
    assert_estimates(mk.fit_pyomo(model), np.r_[params, variance[0]], np.r_[errors, variance[1]])


def test_a_defined_ratio_gets_its_delta_method_error():
    model = build_regression()
    model.ratio = pyo.Var(initialize=1)
    model.quotient = pyo.Constraint(expr=model.ratio == model.b[1] / model.b[0])
    assert capture_failure(model).cause == "not finite"  # the start divides 0 by 0
    model.b[0].value = 0.5
    found, peer = mk.fit_pyomo(model), mk.normal(Y, X).delta("X1 / Intercept").iloc[0]
    assert found.std_errors["ratio"] == pytest.approx(peer["std_error"], rel=1e-5)


def test_residual_and_unused_variables_are_left_out():
    def add_residuals(model, fitted):
        model.r, model.mean, model.spare = pyo.Var(range(N)), pyo.Var(range(N)), pyo.Var()
        model.gap = pyo.Constraint(range(N), rule=lambda m, i: Y[i] == m.mean[i] + m.r[i])
        model.line = pyo.Constraint(range(N), rule=lambda m, i: 2 * m.mean[i] == 2 * fitted[i])
        return model.r.values()

    fit = mk.fit_pyomo(build_regression(residuals=add_residuals))
    assert_estimates(fit, *compute_closed_form(X))
    assert "r" in fit.notes[0] and "mean" in fit.notes[0] and "spare" in fit.notes[1]


def test_a_recursion_is_substituted_out():
    noise = np.random.default_rng(1).normal(size=201)
    y = noise[1:] + 0.5 * noise[:-1]
    model = pyo.ConcreteModel()
    model.theta, model.e = pyo.Var(bounds=(-1, 1), initialize=0), pyo.Var(range(200))
    model.step = pyo.Constraint(
        range(200), rule=lambda m, t: m.e[t] == y[t] - (m.theta * m.e[t - 1] if t else 0)
    )
    model.minus = pyo.Objective(expr=sum(e**2 for e in model.e.values()) / 2)

    def loglike(theta):
        errors = [0.0]
        for value in y:
            errors.append(value - theta[0] * errors[-1])
        return -np.square(errors) / 2

    fit, peer = mk.fit_pyomo(model), mk.mle(loglike, [0.0])
    np.testing.assert_allclose([fit.params, fit.std_errors], [peer.params, peer.std_errors], 2e-3)


def test_an_index_from_one_is_never_read_as_a_position():
    model = pyo.ConcreteModel()
    model.p = pyo.Var([1, 2, 3], bounds=(0, 1), initialize=0.3)
    loglik = sum(count * pyo.log(p) for count, p in zip([20, 30, 50], model.p.values()))
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    model.whole = pyo.Constraint(expr=sum(model.p.values()) == 1)
    fit = mk.fit_pyomo(model)
    assert_estimates(fit, [0.2, 0.3, 0.5], np.sqrt([0.16, 0.21, 0.25]) / 10)
    with pytest.raises(ValueError, match="no parameter named 'p'"):
        fit.delta(lambda p: p["p"][1])


def test_another_solver():
    class Idle:
        """Claims success and does nothing, so that only the check can find the maximum."""

        def available(self, exception_flag):
            return True

        def solve(self, model, load_solutions):
            return mk.ipopt().solve(model.clone())

    solver = pyo.SolverFactory("ipopt") if shutil.which("ipopt") else Idle()
    assert_estimates(mk.fit_pyomo(build_regression(), solver), *compute_closed_form(X))


def test_a_solver_of_the_new_interface():
    if not shutil.which("ipopt"):
        with pytest.raises(ValueError, match="cannot find the solver"):
            mk.fit_pyomo(build_regression(), Ipopt())
    else:
        fit = mk.fit_pyomo(build_regression(), Ipopt())
        assert_estimates(fit, *compute_closed_form(X))
        assert not fit.notes


def capture_failure(model, solver=None):
    with pytest.raises(mk.EstimationError) as raised:
        mk.fit_pyomo(model, solver)
    assert raised.value.search is not None
    return raised.value


def test_failures_are_explained():
    error = capture_failure(build_regression(), mk.ipopt(max_iter=2))
    assert error.cause == "not converged" and "max_iter" in str(error) and error.search.x[1] != 0

    error = capture_failure(build_regression(initialize=None))
    assert (error.cause, error.parameters) == ("not finite", ["s"])

    model = build_regression()
    model.loglik.sense = pyo.minimize
    error = capture_failure(model)
    assert error.cause == "no maximum" and "sense=pyo.maximize" in str(error)

    model = build_regression()
    model.low, model.high = (pyo.Constraint(expr=e) for e in (model.b[1] <= 0, model.b[1] >= 1))
    error = capture_failure(model)
    assert error.cause == "infeasible" and "low: b[1] <= 0 and high: b[1] >= 1" in str(error)

    error = capture_failure(build_regression(X=X[:, [0, 1, 1]]))
    assert (error.cause, error.parameters) == ("not identified", ["b[1]", "b[2]"])


def test_a_log_likelihood_minimised_within_bounds_is_refused():
    model = build_regression(bounds=(0.1, 10), initialize=1)
    model.b.setlb(-5), model.b.setub(5)
    model.loglik.sense = pyo.minimize
    assert "sense=pyo.maximize" in str(capture_failure(model))


def test_wrong_calls():
    model = build_regression()
    with pytest.raises(TypeError, match="Pyomo solver"):
        mk.fit_pyomo(model, 3)
    with pytest.raises(ValueError, match="cannot find the solver"):
        mk.fit_pyomo(model, "knitroampl")
    with pytest.raises(ValueError, match="nobs"):
        mk.fit_pyomo(model, nobs=0)
    model.loglik.deactivate()
    with pytest.raises(ValueError, match="no active objective"):
        mk.fit_pyomo(model)
    model.squares = pyo.Objective(expr=model.rss)
    for formula in (model.rss, model.rss / N, pyo.sqrt(1 / N * model.rss)):
        model.squares.expr = formula
        with pytest.raises(ValueError, match="sum of squares"):
            mk.fit_pyomo(model)
    with pytest.raises(ValueError, match="NaN"):
        mk.fit_pyomo(build_regression(y=np.r_[np.nan, Y[1:]]))
