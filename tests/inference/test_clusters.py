"""Clustered standard errors, against a dense textbook CR2 and against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import mlekit as mk
from mlekit.display.notes import NoteCode

FIXED_EFFECTS = "y ~ policy + C(state) + C(year)"


def make_panel(treated_count, seed=0, state_count=30, year_count=8):
    rng = np.random.default_rng(seed)
    state, year = np.divmod(np.arange(state_count * year_count), year_count)
    data = pd.DataFrame({"state": state, "year": year, "x": rng.normal(size=len(state))})
    data["policy"] = 1.0 * ((state < treated_count) & (year >= year_count // 2))
    data["y"] = 0.5 * data.x + rng.normal(size=(state_count, year_count)).cumsum(axis=1).ravel() / 3
    return data.assign(success=1 * (data.y + 3 * rng.normal(size=len(data)) > 0))


def compute_dense_cr2(X, residuals, clusters, j):
    """Return coefficient j's standard error and degrees of freedom, from n × n matrices."""
    influence = np.linalg.pinv(X)[j]
    annihilator = np.eye(len(X)) - X @ np.linalg.pinv(X)
    columns = []
    for cluster in np.unique(clusters):
        rows = np.flatnonzero(clusters == cluster)
        eigenvalues, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        vectors, eigenvalues = vectors[:, eigenvalues > 1e-9], eigenvalues[eigenvalues > 1e-9]
        columns.append(
            annihilator[:, rows] @ (vectors / eigenvalues**0.5 @ vectors.T) @ influence[rows]
        )
    P = np.column_stack(columns)
    return np.linalg.norm(residuals @ P), np.trace(P.T @ P) ** 2 / np.sum((P.T @ P) ** 2)


@pytest.mark.parametrize("formula", ["y ~ policy + x", FIXED_EFFECTS])
@pytest.mark.parametrize("seed", range(3))
def test_few_treated_clusters_get_textbook_cr2(formula, seed):
    data = make_panel(3, seed).sample(frac=0.9, random_state=seed)
    fit = mk.ols(formula, data, groups="state")
    j = fit.names.index("policy")
    std_error, dof = compute_dense_cr2(
        fit.design.X, fit.residuals.to_numpy(), data.state.to_numpy(), j
    )
    assert_allclose([fit.std_errors["policy"], fit.dof[j]], [std_error, dof])
    assert_allclose(fit.pvalues["policy"], 2 * stats.t.sf(abs(fit.values[j]) / std_error, dof))
    assert "CR2 for policy" in fit.summary().header_fields["Standard errors"]


def test_a_coefficient_without_bias_keeps_cr1():
    data = make_panel(3)
    expected = smf.ols("y ~ policy + x", data).fit(
        cov_type="cluster", cov_kwds={"groups": data.state}, use_t=True
    )
    fit = mk.ols("y ~ policy + x", data, groups="state")
    assert_allclose(fit.conf_int().loc["x"], expected.conf_int().loc["x"])
    explicit = mk.ols("y ~ policy + x", data, groups="state", cov="cluster")
    assert_allclose(explicit.conf_int(), expected.conf_int())


def test_probit_gets_cr2_of_its_weighted_least_squares_form():
    data = make_panel(4)
    fit = mk.probit("success ~ policy + x", data, groups="state")
    sign, index = 2 * data.success.to_numpy() - 1, fit.design.X @ fit.values
    slope = sign * stats.norm.pdf(index) / stats.norm.cdf(sign * index)
    root_weights = np.sqrt(slope * (slope + index))
    expected = compute_dense_cr2(
        fit.design.X * root_weights[:, None], slope / root_weights, data.state.to_numpy(), 1
    )
    assert_allclose([fit.std_errors["policy"], fit.dof[1]], expected, rtol=1e-4)


def fit_custom_logit(data):
    def loglike(b, data):
        return special.log_expit(
            (2 * data.success - 1) * (b[0] + b[1] * data.policy + b[2] * data.x)
        )

    return mk.mle(
        loglike, np.zeros(3), data=data, groups="state", names=["Intercept", "policy", "x"]
    )


def fit_least_squares_moments(data, groups="state"):
    X = np.column_stack([np.ones(len(data)), data.policy, data.x])
    instruments, y = X[:, ::-1] * [1, 100, 0.1], data.y.to_numpy()
    return mk.gmm(
        lambda b: instruments * (y - X @ b)[:, None],
        np.zeros(3),
        groups=data[groups],
        names=["Intercept", "policy", "x"],
    )


def test_a_custom_likelihood_agrees_with_the_built_in_model():
    data = make_panel(4)
    fit, expected = fit_custom_logit(data), mk.logit("success ~ policy + x", data, groups="state")
    assert_allclose(fit.conf_int(), expected.conf_int(), rtol=2e-3, atol=1e-4)
    effects = fit.marginal_effects(
        lambda b, data: special.expit(b[0] + b[1] * data.policy + b[2] * data.x), level=0.95
    )
    assert_allclose(
        effects.loc["policy"], expected.marginal_effects(level=0.95).loc["policy"], rtol=2e-3
    )


@pytest.mark.parametrize(
    "estimator",
    [fit_least_squares_moments, lambda data: mk.normal("y ~ policy + x", data, groups="state")],
)
def test_least_squares_by_other_estimators_has_the_same_cr2(estimator):
    data = make_panel(3)
    fit, expected = estimator(data), mk.ols("y ~ policy + x", data, groups="state")
    assert_allclose(fit.std_errors["policy"], expected.std_errors["policy"], rtol=1e-4)
    assert_allclose(fit.dof[1], expected.dof[1], rtol=0.05)
    assert_allclose(fit.test("policy = 0").pvalue["wald"], fit.pvalues["policy"])


@pytest.mark.parametrize(
    "estimator",
    [
        lambda data: mk.ols(FIXED_EFFECTS + " + x", data, groups="state"),
        lambda data: mk.ols("y ~ policy + x", data, groups=["state", "year"]),
        lambda data: mk.lad("y ~ policy + x", data, groups="state"),
        lambda data: mk.normal("y ~ policy + x", data, groups="state"),
        fit_custom_logit,
        fit_least_squares_moments,
    ],
)
def test_one_treated_cluster_has_no_standard_error(estimator):
    fit = estimator(make_panel(1, year_count=20))
    assert np.isnan(fit.std_errors["policy"]) and fit.std_errors["x"] > 0
    assert any("placebo" in note for note in fit.notes)


def test_tests_and_effects_of_other_parameters_survive_cluster_dummies():
    data = make_panel(1, state_count=12, year_count=40)
    fit = mk.poisson("success ~ x + policy + C(state)", data, groups="state")
    assert NoteCode.SINGLE_CLUSTER in [note.code for note in fit.structured_notes]
    assert_allclose(fit.test("x = 0").pvalue["wald"], fit.pvalues["x"])
    assert np.isnan(fit.test("policy = 0").pvalue["wald"])
    std_errors = fit.marginal_effects().std_error
    assert std_errors["x"] > 0 and np.isnan(std_errors["policy"])


def test_degrees_of_freedom_reach_derived_results(tmp_path):
    fit = mk.ols("y ~ policy + x", make_panel(3).eval("y = y + 1.5 * policy"), groups="state")
    interval = fit.conf_int().loc["policy"]
    assert_allclose(fit.delta("2 * policy").iloc[0, 2:], 2 * interval)
    assert_allclose(fit.marginal_effects(level=0.95).loc["policy"].iloc[2:], interval)
    assert_allclose(fit.test("policy = 0").pvalue, fit.pvalues["policy"])
    fit.save(tmp_path / "fit.json")
    loaded = mk.load(tmp_path / "fit.json")
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.delta("policy + x"), fit.delta("policy + x"))
    assert_array_equal(loaded.test("policy = x = 0"), fit.test("policy = x = 0"))
    stars = "*" * sum(fit.pvalues["policy"] < level for level in (0.1, 0.05, 0.01))
    for result in fit, loaded, fit.marginal_effects()[::-1]:
        assert (
            f"{fit.params['policy']:.3f}{stars}"
            in repr(mk.compare(result, digits=3, stars=(0.1, 0.05, 0.01))).split()
        )


def test_monte_carlo_uses_each_samples_degrees_of_freedom():
    fits = []

    def run_experiment(rng):
        fits.append(mk.ols("y ~ policy + x", make_panel(rng.integers(2, 5), rng), groups="state"))
        return fits[-1]

    result = mk.monte_carlo(run_experiment, {"policy": 0}, draws=30, level=0.6)
    assert result.table.coverage["policy"] == np.mean([fit.pvalues["policy"] > 0.4 for fit in fits])


def test_predictions_do_not_depend_on_the_origin_of_a_regressor():
    data = make_panel(3).assign(size=lambda data: (data.state == 0) * 2.0 + data.state % 3)
    fit, shifted = (
        mk.ols("y ~ size + x", data.eval(f"size = size + {origin}"), groups="state")
        for origin in (0, 2000)
    )
    assert_allclose(
        fit.predict(level=0.95).std_error, shifted.predict(level=0.95).std_error, rtol=0.1
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_two_way_variance_is_no_less_than_the_smaller_one_way(seed):
    rng = np.random.default_rng(seed)
    data = make_panel(4, seed, 8, 8).assign(y=rng.normal(size=64), z=rng.normal(size=64))
    for cov in None, "cluster":
        first, second, both = (
            mk.ols("y ~ x + z", data, groups=groups, cov=cov).std_errors
            for groups in ("state", "year", ["state", "year"])
        )
        assert (both >= np.minimum(first, second) * (1 - 1e-9)).all()


@pytest.mark.parametrize("seed", range(8))
def test_gmm_accepts_an_indefinite_two_way_covariance(seed):
    rng = np.random.default_rng(seed)
    z, groups = rng.normal(size=(144, 3)), np.column_stack(np.divmod(np.arange(144), 12))
    x = z.sum(axis=1) + rng.normal(size=144)
    y = x + rng.normal(size=144)
    fit = mk.gmm(lambda b: z * (y - b[0] * x)[:, None], [0.0], groups=groups)
    assert 0.01 < fit.std_errors.iloc[0] < 0.15 and abs(fit.values[0] - 1) < 0.25


@pytest.mark.parametrize("model", [mk.ols, mk.lad, mk.poisson])
def test_the_bootstrap_accepts_cluster_dummies(model):
    data = make_panel(0, state_count=20, year_count=20)
    outcome = "success" if model is mk.poisson else "y"
    fit = model(f"{outcome} ~ x + C(state)", data, groups="state")
    draws = fit.bootstrap(40)
    assert len(draws) == 40 and draws["C(state)[T.1]"].isna().all()
    assert 0.6 < draws["x"].std() / fit.std_errors["x"] < 1.5


@pytest.mark.parametrize("cov", [None, "sandwich"])
@pytest.mark.parametrize("model", [mk.ols, mk.logit])
def test_a_predictions_standard_error_does_not_depend_on_the_origin(model, cov):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.integers(-15, 16, 600)})
    data["y"] = 1 * (data.t / 10 + rng.logistic(size=600) > 0)
    centred, by_year = (
        model("y ~ t + I(t**2) + I(t**3)", frame, cov=cov).predict(level=0.95).std_error
        for frame in (data, data.assign(t=data.t + 2005))
    )
    np.testing.assert_allclose(by_year, centred, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e3, 1e6])
@pytest.mark.parametrize("model", [mk.ols, mk.logit])
def test_a_chained_test_does_not_depend_on_units(model, scale):
    data = mk.datasets.load("mroz").eval(f"income = {scale} * nwifeinc")
    fit = model("inlf ~ income + I(income**2) + city", data)
    expected = fit.test("income = 0, I(income**2) = 0, city = 0")
    assert_allclose(fit.test("income = I(income**2) = city = 0"), expected, rtol=1e-4)
