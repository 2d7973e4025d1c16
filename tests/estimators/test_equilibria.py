"""Pyomo models whose equalities define most variables, against the same models solved by hand."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo import dae
from scipy import optimize, special

import mlekit as mk
from mlekit.core.diagnosis.status import Status
from mlekit.display.notes import NoteCode

pytestmark = pytest.mark.ipopt

RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
Y = X + RNG.logistic(size=60) > 0


def build_implicit_logit(y=Y, x=X, cap=1, index=lambda m, x: m.a + m.b * x):
    m, rows = pyo.ConcreteModel(), range(len(y))
    m.a, m.b, m.c = (pyo.Var(initialize=0) for _ in range(3))
    m.p = pyo.Var(rows, bounds=(0, cap), initialize=0.5)
    m.odds = pyo.Constraint(
        rows, rule=lambda m, i: pyo.log(m.p[i] / (1 - m.p[i])) == index(m, x[i])
    )
    loglik = sum(pyo.log(m.p[i] if y[i] else 1 - m.p[i]) for i in rows)
    m.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    return m


def assert_same_estimates(fit, peer, names=None, rtol=1e-4):
    names = names or list(fit.names)
    np.testing.assert_allclose(fit.params[names], peer.params, rtol=rtol, atol=1e-6)
    np.testing.assert_allclose(fit.std_errors[names], peer.std_errors, rtol=10 * rtol)
    assert fit.aic == pytest.approx(peer.aic, abs=1e-4)


def test_inference_equals_that_of_the_explicit_model():
    model = build_implicit_logit()
    fit, peer = pickle.loads(pickle.dumps(mk.fit_pyomo(model))), mk.logit(Y, X)
    assert_same_estimates(fit, peer)
    assert "define them from the parameters: p." in fit.notes[0]
    np.testing.assert_allclose(fit.test("b = 0.5"), peer.test(lambda p: p[1] == 0.5), rtol=1e-4)
    profiles = [each.conf_int(method="profile") for each in (fit, peer)]
    np.testing.assert_allclose(*profiles, rtol=1e-5)
    shares = peer.delta(lambda p: special.expit(p[0] + p[1] * X))
    np.testing.assert_allclose(fit.delta("p"), shares, rtol=1e-5)
    np.testing.assert_allclose([v.value for v in model.p.values()], shares["estimate"], rtol=1e-6)
    assert fit.delta(lambda p: p[-1]).iloc[0, 0] == fit.params["b"]
    with pytest.raises(ValueError, match="no parameter named 'q'"):
        fit.delta("q")


def test_parameters_overrides_the_choice():
    model, peer = build_implicit_logit(), mk.logit(Y, X)
    fit = mk.fit_pyomo(model, parameters=["b", model.p[3]])
    share = peer.delta(lambda p: special.expit(p[0] + p[1] * X[3])).iloc[0]
    assert list(fit.names) == ["b", "p[3]"] and fit.aic == pytest.approx(peer.aic)
    assert fit.std_errors["p[3]"] == pytest.approx(share["std_error"], rel=1e-5)

    fit = mk.fit_pyomo(model, parameters=["a", "b", "p[3]"])
    lr = peer.test(lambda p: p[0] + p[1] * X[3] == 0).loc["lr", "statistic"]
    assert fit.test("p[3] = 0.5").loc["lr", "statistic"] == pytest.approx(lr, rel=1e-5)
    assert "no equality defines them: a" in str(mk.fit_pyomo(model, parameters="b").notes)
    with pytest.raises(ValueError, match="Did you mean 'b'"):
        mk.fit_pyomo(model, parameters=["B"])


@pytest.mark.parametrize("binds", [True, False], ids=["at the estimate", "in a profile"])
def test_a_bound_on_a_defined_variable_is_kept(binds):
    top = mk.logit(Y, X).predict().max() + (-0.05 if binds else 0.01)
    fit = mk.fit_pyomo(build_implicit_logit(cap=top))
    peer = mk.logit(Y, X, constraints=lambda p: p[0] + p[1] * X.max() <= special.logit(top))
    np.testing.assert_allclose(fit.params, peer.params, rtol=1e-5)
    np.testing.assert_allclose(fit.std_errors, peer.std_errors, rtol=0.2 if binds else 1e-5)
    assert (f"p[{X.argmax()}] <= " in str(fit.summary())) == binds
    profiles = [each.conf_int(method="profile", parameters=1) for each in (fit, peer)]
    np.testing.assert_allclose(*profiles, rtol=1e-4)


def test_failures_name_the_parameters():
    for model, cause, names in [
        (
            build_implicit_logit(index=lambda m, x: m.a + (m.b + m.c) * x),
            "not identified",
            ["b", "c"],
        ),
        (
            build_implicit_logit(index=lambda m, x: m.a + (m.b + 1) * m.c * x),
            "not identified",
            ["b", "c"],
        ),
        (build_implicit_logit(y=X > 0), "no maximum", ["b"]),
    ]:
        with pytest.raises(mk.EstimationError) as raised:
            mk.fit_pyomo(model)
        assert raised.value.cause == cause and set(names) <= set(raised.value.parameters)
        assert len(str(raised.value)) < 600


def test_equalities_with_no_solution():
    model = build_implicit_logit()
    model.odds[0] = model.p[0] ** 2 + model.a**2 == -1
    with pytest.raises(mk.EstimationError, match="could not be solved for p, given a and b"):
        mk.fit_pyomo(model)


@pytest.mark.parametrize("relative", [False, True])
def test_rusts_table_ix(relative):
    data = mk.datasets.load("buses").query("group == 4").dropna()
    moves = np.bincount(data.increment.astype(int)) / len(data)
    m = pyo.ConcreteModel()
    m.RC, m.cost, m.level = pyo.Var(initialize=5), pyo.Var(initialize=1), pyo.Var(initialize=0)
    m.EV = pyo.Var(range(90), initialize=0)
    gain = [m.RC - 0.001 * m.cost * x + 0.9999 * (m.EV[x] - m.EV[0]) for x in range(90)]
    best = [pyo.log(1 + pyo.exp(g)) for g in gain]
    base = m.level if relative else 0.9999 * m.EV[0] - m.RC
    m.EV[0].fixed = relative
    m.bellman = pyo.Constraint(
        range(90),
        rule=lambda m, x: (
            m.EV[x] == base + sum(p * best[min(x + j, 89)] for j, p in enumerate(moves))
        ),
    )
    counts = data.groupby("state")["replace"].agg(["size", "sum"])
    loglik = sum((n - r) * gain[x] - n * best[x] for x, n, r in counts.itertuples())
    m.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)

    fit = mk.fit_pyomo(m)
    assert list(fit.names) == ["RC", "cost", "level"][: 2 + relative]
    np.testing.assert_allclose([*fit.values[:2], fit.aic], [10.075, 2.293, 331.168], rtol=1e-4)
    np.testing.assert_allclose(fit.std_errors[:2], [1.351, 0.554], rtol=1e-3)
    low = float(fit.conf_int(method="profile", parameters="RC").iloc[0, 0])
    m.RC.fix(low)
    mk.ipopt().solve(m)
    assert 2 * (fit.loglik - pyo.value(m.loglik)) == pytest.approx(3.8415, abs=1e-3)
    assert fit.test(f"RC = {low}").loc["lr", "pvalue"] == pytest.approx(0.05, abs=1e-4)


def test_an_unknown_initial_condition_is_a_parameter():
    t = np.arange(1.0, 9)
    observed = 3 * np.exp(-0.4 * t) + 0.05 * np.random.default_rng(1).normal(size=8)
    m = pyo.ConcreteModel()
    m.t = dae.ContinuousSet(bounds=(0, 8), initialize=t.tolist())
    m.k, m.y = pyo.Var(initialize=1), pyo.Var(m.t, initialize=1)
    m.dy = dae.DerivativeVar(m.y)
    m.decay = pyo.Constraint(m.t, rule=lambda m, u: m.dy[u] == -m.k * m.y[u])
    m.loss = pyo.Objective(expr=sum((m.y[u] - v) ** 2 for u, v in zip(t, observed)) / (2 * 0.05**2))
    pyo.TransformationFactory("dae.collocation").apply_to(m, nfe=16, ncp=3)
    fit = mk.fit_pyomo(m)
    assert list(fit.names) == ["k", "y[0]"]
    assert_same_estimates(
        fit, mk.mle(lambda p: -(((p[1] * np.exp(-p[0] * t) - observed) / 0.05) ** 2) / 2, [1, 1])
    )


@pytest.mark.parametrize("goods", [4, 25])
@pytest.mark.parametrize("numeraire", ["fixed", "sum", "none"])
def test_an_exchange_economy_in_which_the_last_market_clears_by_itself(goods, numeraire):
    """Three households with CES tastes. Relative prices are observed with error."""
    rng = np.random.default_rng(2)
    owned, tastes = rng.uniform(0.5, 2, (2, 3, goods))

    def iter_demands(p, elasticity, power):
        for w, a in zip(owned.tolist(), tastes.tolist()):
            pull = [a[g] ** power * p[g] ** -elasticity for g in range(goods)]
            income, cost = (sum(q[g] * p[g] for g in range(goods)) for q in (w, pull))
            yield [each * income / cost for each in pull]

    def solve_log_prices(*theta):
        def compute_excess(z):
            return (np.sum(list(iter_demands(np.exp(np.r_[0, z]), *theta)), 0) - owned.sum(0))[1:]

        return optimize.root(compute_excess, np.zeros(goods - 1), tol=1e-13).x

    observed = solve_log_prices(1.5, 1) + 0.02 * rng.normal(size=goods - 1)
    m = pyo.ConcreteModel()
    m.elasticity, m.power = pyo.Var(initialize=1.2), pyo.Var(initialize=1)
    m.p = pyo.Var(range(goods), bounds=(0, None), initialize=1)
    bought = list(iter_demands(m.p, m.elasticity, m.power))
    m.market = pyo.Constraint(
        range(goods), rule=lambda m, g: sum(b[g] for b in bought) == owned[:, g].sum()
    )
    m.p[0].fixed = numeraire == "fixed"
    if numeraire == "sum":
        m.unit = pyo.Constraint(expr=sum(m.p.values()) == goods)
    errors = [(pyo.log(m.p[g + 1] / m.p[0]) - v) / 0.02 for g, v in enumerate(observed.tolist())]
    m.loss = pyo.Objective(expr=sum(e**2 for e in errors) / 2)
    if numeraire == "none":
        with pytest.raises(mk.EstimationError) as raised:
            mk.fit_pyomo(m)
        assert (raised.value.cause, raised.value.parameters) == ("not identified", ["p[0]"])
    else:
        peer = mk.mle(
            lambda p: -(((solve_log_prices(*p) - observed) / 0.02) ** 2) / 2, [1.5, 1], starts=0
        )
        assert_same_estimates(mk.fit_pyomo(m), peer)


@pytest.mark.parametrize("tie", ["equal", "below", "each", "minimised"])
@pytest.mark.slow
def test_an_objective_held_in_variables(tie):
    m = pyo.ConcreteModel()
    m.a, m.b = pyo.Var(initialize=0), pyo.Var(initialize=0)
    terms = [y * (m.a + m.b * x) - pyo.log(1 + pyo.exp(m.a + m.b * x)) for y, x in zip(1.0 * Y, X)]
    m.t = pyo.Var(range(60)) if tie == "each" else pyo.Var()
    if tie == "each":
        m.tie = pyo.Constraint(range(60), rule=lambda m, i: m.t[i] <= terms[i])
    else:
        total = sum(terms)
        forms = {"equal": m.t == total, "below": m.t <= total, "minimised": m.t + total >= 0}
        m.tie = pyo.Constraint(expr=forms[tie])
    sense = pyo.minimize if tie == "minimised" else pyo.maximize
    m.loglik = pyo.Objective(expr=sum(m.t.values()), sense=sense)
    assert_same_estimates(mk.fit_pyomo(m), mk.logit(Y, X))


def test_a_fixed_power_of_a_negative_number():
    m = pyo.ConcreteModel()
    m.mean, m.power = pyo.Var(initialize=0), pyo.Var(initialize=2)
    m.power.fix()
    m.loss = pyo.Objective(expr=sum((x - m.mean) ** m.power for x in X) / 2)
    assert mk.fit_pyomo(m).std_errors["mean"] == pytest.approx(60**-0.5)


@pytest.mark.parametrize("n", [12, 60])
def test_a_block_for_each_observation(n):
    m = pyo.ConcreteModel()
    m.a, m.b = pyo.Var(initialize=0), pyo.Var(initialize=0)
    m.person = pyo.Block(range(n))
    for i, person in m.person.items():
        person.p, person.x = pyo.Var(bounds=(0, 1), initialize=0.5), pyo.Var()
        person.x.fix(X[i])
        person.odds = pyo.Constraint(
            expr=pyo.log(person.p / (1 - person.p)) == m.a + m.b * person.x
        )
    loglik = sum(pyo.log(person.p if Y[i] else 1 - person.p) for i, person in m.person.items())
    m.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    fit = mk.fit_pyomo(m)
    assert_same_estimates(fit, mk.logit(Y[:n], X[:n]))
    assert "person[:].p." in fit.notes[0]
    assert fit.delta("person[3].p").iloc[0, 0] == pytest.approx(m.person[3].p.value)


def test_one_price_that_clears_a_market_of_many_firms():
    """Firm i hires labour until z ℓ^(α−1) equals the wage, and the supply of labour is 60."""
    z = np.exp(0.3 * X)

    def compute_log_labour(alpha):
        return np.log(60 * special.softmax(np.log(z) / (1 - alpha)))

    observed = compute_log_labour(0.6) + 0.2 * np.random.default_rng(3).normal(size=60)
    m = pyo.ConcreteModel()
    m.alpha, m.wage = pyo.Var(bounds=(0, 0.9), initialize=0.5), pyo.Var(initialize=1)
    m.labour = pyo.Var(range(60), bounds=(0, None), initialize=1)
    m.market = pyo.Constraint(expr=sum(m.labour.values()) == 60)
    m.hires = pyo.Constraint(
        range(60), rule=lambda m, i: z[i] * m.labour[i] ** (m.alpha - 1) == m.wage
    )
    m.loss = pyo.Objective(
        expr=sum((pyo.log(m.labour[i]) - observed[i]) ** 2 for i in range(60)) / 0.08
    )
    peer = mk.mle(
        lambda alpha: -((compute_log_labour(alpha) - observed) ** 2) / 0.08,
        {"alpha": 0.5},
        starts=0,
    )
    for parameters in [None, "alpha"]:
        fit = mk.fit_pyomo(m.clone(), parameters=parameters)
        assert_same_estimates(fit, peer, ["alpha"])
        assert ("wage" in fit.names) == (parameters is None)
        assert NoteCode.SOLVER_FAILED not in [note.code for note in fit.model_notes]


def test_a_start_at_which_the_equalities_have_no_solution():
    m = pyo.ConcreteModel()
    m.a, m.root = pyo.Var(initialize=-1), pyo.Var(range(60), initialize=1)
    m.squares = pyo.Constraint(range(60), rule=lambda m, i: m.root[i] ** 2 == m.a)
    m.loss = pyo.Objective(expr=sum((3 + X[i] - m.root[i]) ** 2 for i in range(60)) / 2)
    fit, mean = mk.fit_pyomo(m), 3 + X.mean()
    np.testing.assert_allclose([*fit.values, *fit.std_errors], [mean**2, 2 * mean / 60**0.5])


def build_cubic_model(sense=pyo.minimize, log_sigma=60):
    """Normal errors around y, where y + y³ = a + b x."""
    m = pyo.ConcreteModel()
    m.a, m.b, m.sigma = pyo.Var(initialize=0), pyo.Var(initialize=1), pyo.Var(initialize=1)
    m.sigma.setlb(0)
    m.y = pyo.Var(range(60), initialize=0)
    m.cubic = pyo.Constraint(range(60), rule=lambda m, i: m.y[i] + m.y[i] ** 3 == m.a + m.b * X[i])
    rss = sum((m.y[i] - 1.0 * Y[i]) ** 2 for i in range(60))
    m.loss = pyo.Objective(expr=log_sigma * pyo.log(m.sigma) + rss / (2 * m.sigma**2), sense=sense)
    return m


def test_a_wrong_sense_and_a_wrong_term_are_told_apart():
    with pytest.raises(mk.EstimationError) as raised:
        mk.fit_pyomo(build_cubic_model(sense=pyo.maximize))
    assert raised.value.status is Status.SIGN_FLIPPED
    with pytest.raises(mk.EstimationError) as raised:
        mk.fit_pyomo(build_cubic_model(log_sigma=-60))
    assert raised.value.status is Status.UNBOUNDED and "sigma" in raised.value.parameters


def test_a_constraint_that_the_equalities_rule_out_is_named():
    model = build_cubic_model()
    model.b.setlb(0)
    model.wrong_order = pyo.Constraint(expr=model.y[X.argmax()] == model.y[X.argmin()] - 1)
    with pytest.raises(mk.EstimationError, match="wrong_order"):
        mk.fit_pyomo(model)


def test_a_solver_that_ends_on_a_worse_equilibrium_is_overruled():
    """y³ − 3y = a has three branches. The data lie on the start's, and the solver leaves it."""

    class Strays:
        name, available = "A stray solver", staticmethod(lambda exception_flag: True)

        def solve(self, model, **_):
            model.y.set_values(dict.fromkeys(model.y, 0.0))
            return mk.ipopt().solve(model)

    observed = 2 + 0.1 * X
    m = pyo.ConcreteModel()
    m.a, m.y = pyo.Var(bounds=(-1, 5), initialize=1), pyo.Var(range(60), initialize=2)
    m.cubic = pyo.Constraint(range(60), rule=lambda m, i: m.y[i] ** 3 - 3 * m.y[i] == m.a)
    m.loss = pyo.Objective(expr=sum((m.y[i] - observed[i]) ** 2 for i in range(60)) / 0.02)
    fit = mk.fit_pyomo(m, Strays())
    assert fit.params["a"] == pytest.approx(observed.mean() ** 3 - 3 * observed.mean())
    assert fit.model_notes[-1].code is NoteCode.SOLVER_FAILED


def test_a_test_of_a_defined_variable_says_how_to_make_it_a_parameter():
    model = pyo.ConcreteModel()
    model.a, model.mean = pyo.Var(initialize=0), pyo.Var(range(30), initialize=1)
    model.link = pyo.Constraint(range(30), rule=lambda m, i: m.mean[i] == pyo.exp(m.a + i / 30))
    loss = sum(model.mean[i] - i % 4 * pyo.log(model.mean[i]) for i in range(30))
    model.loss = pyo.Objective(expr=loss)
    with pytest.raises(ValueError, match="list it in parameters="):
        mk.fit_pyomo(model).test("mean[5] = 1")
