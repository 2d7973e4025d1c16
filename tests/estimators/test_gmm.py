import ast
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, optimize, special, stats

import mlekit as mk
from mlekit.display.notes import NoteCode

N = 400
ZEROS = np.zeros(3)


def sample(rng, n=N):
    """A linear and a count outcome, with an endogenous regressor and five instruments."""
    z, w, v = rng.normal(size=(n, 3)), rng.normal(size=n), rng.normal(size=n)
    X = np.column_stack([np.ones(n), 0.4 * z.sum(axis=1) + 0.5 * v, w])
    y = X @ [1, 2, -1] + (v + rng.normal(size=n)) * np.exp(z[:, 0] / 3)
    counts = rng.poisson(np.exp(X @ [1.5, 0.3, -0.2] + 0.2 * v - 0.02))
    return y, counts, X, np.column_stack([np.ones(n), z, w])


y, counts, X, Z = sample(np.random.default_rng(0))
GROUPS = np.arange(N) // 5


def compute_linear_moments(b):
    return Z * (y - X @ b)[:, None]


def compute_nonlinear_moments(b):
    return Z * (counts * np.exp(-X @ b) - 1)[:, None]


def outer(g):
    return g.T @ g


def compute_cluster_meat(g):
    return outer(g.reshape(-1, 5, g.shape[1]).sum(axis=1)) * 80 / 79


def compute_closed_form(W, meat=outer, X=X):
    """Linear GMM: the estimate, its sandwich errors, gᵀW g, and the inverse of S there."""
    G = Z.T @ X
    A = np.linalg.solve(G.T @ W @ G, G.T @ W)
    g = Z * (y - X @ (b := A @ Z.T @ y))[:, None]
    errors = np.sqrt(np.diag(A @ meat(g) @ A.T))
    return b, errors, g.sum(axis=0) @ W @ g.sum(axis=0), np.linalg.inv(meat(g))


def solve_iterated(rounds=50, **options):
    W = np.eye(5)
    for _ in range(rounds):
        *answer, W = compute_closed_form(W, **options)
    return answer


def assert_answer(fit, b, errors, J=None, within=1e-3):
    assert abs((fit.params - b) / errors).max() < within
    np.testing.assert_allclose(fit.std_errors, errors, rtol=within)
    assert J is None or fit.j_test().statistic.item() == pytest.approx(J, rel=within)


def capture_gmm_error(moments, start, **options):
    with pytest.raises((ValueError, mk.EstimationError)) as caught:
        mk.gmm(moments, start, **options)
    return caught.value


def test_iterated_and_two_step_match_their_closed_forms():
    assert_answer(mk.gmm(compute_linear_moments, ZEROS), *solve_iterated())
    assert_answer(mk.gmm(compute_linear_moments, ZEROS, weighting="two-step"), *solve_iterated(2))


def test_clusters_enter_the_weights_and_the_standard_errors():
    assert_answer(
        mk.gmm(compute_linear_moments, ZEROS, groups=GROUPS),
        *solve_iterated(meat=compute_cluster_meat),
    )


def test_serial_correlation_enters_the_weights_and_the_standard_errors():
    def compute_newey_west_meat(g):
        return g.T @ g + sum((1 - j / 3) * (g[j:].T @ g[:-j] + g[:-j].T @ g[j:]) for j in (1, 2))

    assert_answer(
        mk.gmm(compute_linear_moments, ZEROS, cov="hac", lags=2),
        *solve_iterated(meat=compute_newey_west_meat),
    )


def test_a_two_way_mean_has_the_variance_of_cameron_gelbach_and_miller():
    rng, (rows, columns) = np.random.default_rng(0), np.divmod(np.arange(900), 30)
    y = rng.normal(size=30)[rows] + rng.normal(size=30)[columns] + rng.normal(size=900)
    table = (y - y.mean()).reshape(30, 30)
    one_way = sum(30 / 29 * np.sum(table.sum(axis) ** 2) for axis in (0, 1))
    expected = np.sqrt(one_way - 900 / 899 * np.sum(table**2)) / 900
    fit = mk.gmm(lambda m: (y - m[0])[:, None], [0], groups=[rows, columns])
    np.testing.assert_allclose(fit.std_errors, expected, rtol=1e-5)


def test_two_way_clusters_in_any_units():
    other, units = np.arange(N) % 57, np.array([1, 1e6, 1, 1e-6, 1])

    def compute_two_way_meat(g):
        sums = pd.DataFrame(g).groupby(other).sum().to_numpy()
        ways = compute_cluster_meat(g), outer(sums) * 57 / 56
        variances, vectors = linalg.eigh(sum(ways) - outer(g) * N / (N - 1), outer(g))
        floors = np.minimum(*(np.diag(vectors.T @ way @ vectors) for way in ways))
        inverse = np.linalg.inv(vectors)
        return inverse.T * np.maximum(variances, floors) @ inverse

    fit = mk.gmm(lambda b: compute_linear_moments(b) * units, ZEROS, groups=[GROUPS, other])
    params, _, j_statistic = solve_iterated(meat=compute_two_way_meat)
    np.testing.assert_allclose([*fit.params, fit.j[0]], [*params, j_statistic], rtol=1e-3)
    unscaled = mk.gmm(compute_linear_moments, ZEROS, groups=[GROUPS, other])
    assert_answer(fit, params, unscaled.std_errors, j_statistic)


@pytest.mark.parametrize("weighting", ["iterated", "two-step", "continuous", np.eye(5)])
def test_counts_equal_repeated_rows(weighting):
    times = np.arange(N) % 4
    gaps = np.where(times == 0, np.nan, 0)[:, None]
    fit = mk.gmm(
        lambda b: compute_nonlinear_moments(b) + gaps, ZEROS, counts=times, weighting=weighting
    )
    repeated = mk.gmm(
        lambda b: compute_nonlinear_moments(b).repeat(times, 0), ZEROS, weighting=weighting
    )
    assert_answer(fit, repeated.params, repeated.std_errors, repeated.j[0])
    assert fit.nobs == 600 and np.isfinite(fit.bootstrap(20)).all(axis=None)


def test_sampling_weights_multiply_the_moments_at_any_scale():
    w = 1 + np.arange(N) % 3
    fit, expected = (
        mk.gmm(compute_linear_moments, ZEROS, weights=1e4 * w),
        mk.gmm(lambda b: (compute_linear_moments(b).T * w).T, ZEROS),
    )
    assert_answer(fit, expected.params, expected.std_errors, expected.j[0])
    np.testing.assert_allclose(fit.bootstrap(20), expected.bootstrap(20), atol=1e-4)


def test_data_are_copied_and_the_fit_is_saved_with_its_j_test(tmp_path):
    def moments(beta, data):
        return pd.DataFrame(Z).mul(data.y - X @ beta, axis=0)

    frame = pd.DataFrame({"y": y, "firm": GROUPS})
    fit = mk.gmm(moments, {"beta": ZEROS}, data=frame, groups="firm")
    frame["y"] = 0.0
    assert_answer(fit, *solve_iterated(meat=compute_cluster_meat))
    assert fit.estimates["beta"].shape == (3,) and abs(fit.scores.sum()).max() < 0.1
    fit.save(tmp_path / "fit.json")
    loaded = mk.load(tmp_path / "fit.json")
    assert repr(loaded) == repr(fit) and loaded.j_test().equals(fit.j_test())
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def derivatives(b):
    return -(Z * (counts * np.exp(-X @ b))[:, None])[:, :, None] * X[:, None]


@pytest.mark.parametrize("reduce", [lambda d: d, lambda d: d.sum(0), lambda d: d.mean(0)])
def test_a_gradient_is_used_and_checked(reduce):
    plain = mk.gmm(compute_nonlinear_moments, ZEROS)
    fit = mk.gmm(compute_nonlinear_moments, ZEROS, gradient=lambda b: reduce(derivatives(b)))
    assert_answer(fit, plain.params, plain.std_errors)
    assert fit.search.evaluations < plain.search.evaluations / 2
    np.testing.assert_allclose(fit.bootstrap(20), plain.bootstrap(20), atol=1e-4)


def test_automatic_derivatives_work_or_raise():
    plain, fit = (
        mk.gmm(compute_nonlinear_moments, ZEROS),
        mk.gmm(compute_nonlinear_moments, ZEROS, derivatives="automatic"),
    )
    assert_answer(fit, plain.params, plain.std_errors)
    error = capture_gmm_error(
        lambda b: Z * (y - stats.logistic.cdf(X @ b))[:, None], ZEROS, derivatives="automatic"
    )
    assert "cannot follow" in str(error)


def test_a_wrong_gradient_is_named():
    error = capture_gmm_error(
        compute_nonlinear_moments, ZEROS, gradient=lambda b: derivatives(b) * [1, 1.1, 1]
    )
    assert "wrong for theta[1]:" in str(error)
    assert "(400, 5, 3)" in str(
        capture_gmm_error(compute_nonlinear_moments, ZEROS, gradient=lambda b: derivatives(b).T)
    )
    stale = capture_gmm_error(
        compute_nonlinear_moments, ZEROS, gradient=lambda b: derivatives(np.minimum(b, 1.4))
    )
    assert "gradient is wrong" in str(stale)


def test_the_limit_is_taken_on_a_bound():
    size = np.exp(np.random.default_rng(0).normal(size=N) - np.random.default_rng(1).gamma(1, 1, N))

    def moments(power, mean):  # Box and Cox's transformation is 0 / 0 where it becomes the log
        gap = (size**-power - 1) / power - mean
        return np.column_stack([gap, gap**3])

    fit = mk.gmm(moments, {"power": 0.5, "mean": 0}, bounds={"power": (0, None)})
    assert fit.params["power"] == 0 and np.isnan(fit.std_errors["power"])


def test_the_table_warns_of_a_weak_instrument_only():
    def fitted(z):
        return mk.gmm(lambda b: np.c_[Z[:, ::4], z] * (y - X @ b)[:, None], ZEROS)

    [note] = fitted(np.random.default_rng(5).normal(size=N)).structured_notes
    assert note.code == NoteCode.WEAK_IDENTIFICATION
    assert not fitted(Z[:, 1]).notes and not mk.gmm(compute_nonlinear_moments, ZEROS).notes


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_given_matrix_has_sandwich_standard_errors_and_a_valid_j_at_any_scale(scale):
    W = np.linalg.inv(Z.T @ Z)
    b, errors, _, best = compute_closed_form(W)
    assert_answer(
        mk.gmm(compute_linear_moments, ZEROS, weighting=scale * W),
        b,
        errors,
        compute_closed_form(best)[2],
    )


def test_continuous_updating_minimises_its_criterion():
    def criterion(b):
        g = compute_nonlinear_moments(b)
        return g.sum(axis=0) @ np.linalg.solve(g.T @ g, g.sum(axis=0))

    best = optimize.minimize(criterion, [1.5, 0.3, -0.2], method="Nelder-Mead", tol=1e-9)
    g = compute_nonlinear_moments(best.x)
    G = -(Z * (counts * np.exp(-X @ best.x))[:, None]).T @ X
    errors = np.sqrt(np.diag(np.linalg.inv(G.T @ np.linalg.solve(g.T @ g, G))))
    assert_answer(
        mk.gmm(compute_nonlinear_moments, ZEROS, weighting="continuous"), best.x, errors, best.fun
    )


def test_scores_as_moments_give_the_sandwich():
    peer = sm.Poisson(counts, X).fit(cov_type="HC0", disp=0)
    fit = mk.gmm(lambda b: X * (counts - np.exp(X @ b))[:, None], ZEROS)
    assert_answer(fit, peer.params, peer.bse)
    assert fit.j_test().df.item() == 0 and np.isnan(fit.j_test().pvalue.item())


@pytest.mark.parametrize("seed", range(8))
def test_neither_units_nor_the_start_matter(seed):
    rng, plain = np.random.default_rng(seed), mk.gmm(compute_nonlinear_moments, ZEROS)
    units, sizes = 10 ** rng.uniform(-6, 6, 3), 10 ** rng.uniform(-6, 6, 5)
    start = rng.normal(size=3) * 3 * (seed % 2) / units
    fit = mk.gmm(lambda b: compute_nonlinear_moments(b * units) * sizes, start)
    assert_answer(fit, plain.params / units, plain.std_errors / units, plain.j[0])


HEIGHTS = np.random.default_rng(2).normal(1000, 50, N)


def compute_central_moments(b):
    e = HEIGHTS - b[0]
    return np.column_stack([e, e**2 - b[1] ** 2, e**3, e**4 - 3 * b[1] ** 4])


def compute_dispersion_moments(b):
    return np.column_stack([HEIGHTS - b[0], (HEIGHTS - b[0]) ** 2 - 2.5 * b[0]])


@pytest.mark.parametrize(
    ("moments", "near", "far"),
    [
        (compute_central_moments, [1000, 50], [0, 1]),
        (compute_central_moments, [1000, 50], [9000, 9]),
        (compute_dispersion_moments, [1000], [1]),
    ],
)
def test_a_start_where_every_row_misses_alike_will_do(moments, near, far):
    fit, expected = mk.gmm(moments, far), mk.gmm(moments, near, starts=0)
    np.testing.assert_allclose(abs(fit.params), expected.params, rtol=1e-5)
    assert abs(fit.params.iloc[0] - HEIGHTS.mean()) < fit.std_errors.iloc[0]


@pytest.mark.parametrize(
    "means",
    [
        lambda b: compute_dispersion_moments(b).mean(axis=0),
        lambda b: pd.DataFrame(compute_dispersion_moments(b)).mean(),
        lambda b: [np.mean(HEIGHTS**p) - b[0] ** p for p in (1, 2, 3)],
        lambda b: Z.T @ (y - b[0])[:, None] / N,
    ],
)
def test_with_one_parameter_means_are_not_taken_for_observations(means):
    assert "leave out the mean" in str(capture_gmm_error(means, [1]))


def test_a_few_observations_are_not_taken_for_means():
    few, draws = HEIGHTS[:8], np.random.default_rng(0).normal(size=(8, 100))
    assert mk.gmm(lambda b: few - b, [0]).params.item() == pytest.approx(few.mean())
    fit = mk.gmm(lambda b: few - (b + draws).mean(axis=1), [0])
    assert fit.params.item() == pytest.approx(few.mean() - draws.mean())


def test_fresh_draws_are_named_even_if_the_start_hides_them():
    rng = np.random.default_rng(0)

    def moments(b):
        simulated = b[0] + b[1] * rng.normal(size=N)
        return np.column_stack([y - simulated, y**2 - simulated**2])

    assert "draw the random numbers once" in str(capture_gmm_error(moments, [0, 0]))


def make_interrupting_moments(last, moments):
    calls = itertools.count(1)

    def interrupted(b):
        if next(calls) == last:
            raise KeyboardInterrupt
        return moments(b)

    return interrupted, calls


@pytest.mark.parametrize("constraints", [None, "theta[1] + theta[2] = 0.1"])
def test_an_interrupt_gives_the_latest_point_as_a_start(constraints):
    whole, calls = make_interrupting_moments(0, compute_nonlinear_moments)
    fit = mk.gmm(whole, ZEROS, starts=0, constraints=constraints)
    with pytest.raises(KeyboardInterrupt) as stop:
        mk.gmm(
            make_interrupting_moments(next(calls) // 2, compute_nonlinear_moments)[0],
            ZEROS,
            constraints=constraints,
        )
    start = ast.literal_eval(str(stop.value).partition("start = ")[2])
    assert start == stop.value.search.x.tolist() and abs(fit.params - start).max() < 0.3
    assert_answer(
        mk.gmm(compute_nonlinear_moments, start, constraints=constraints),
        fit.params,
        fit.std_errors,
    )


@pytest.mark.parametrize("weighting", ["iterated", "two-step", "continuous"])
def test_one_interrupt_ends_the_starts_under_every_weighting(weighting):
    moments, calls = make_interrupting_moments(600, compute_nonlinear_moments)
    fit = mk.gmm(moments, ZEROS, weighting=weighting, starts=200)
    assert fit.interrupted and next(calls) < 900
    expected = mk.gmm(compute_nonlinear_moments, ZEROS, weighting=weighting)
    assert_answer(fit, expected.params, expected.std_errors)


def test_a_callback_or_a_time_limit_stops_the_search():
    error = capture_gmm_error(compute_nonlinear_moments, ZEROS, callback=lambda step: step.x[0] > 1)
    assert "callback asked" in str(error) and error.search.x[0] > 1
    assert "time limit" in str(capture_gmm_error(compute_nonlinear_moments, ZEROS, max_time=1e-9))


def test_a_trend_in_calendar_years_gives_the_same_slope():
    def fitted(t):
        trend = np.column_stack([t, t**2])
        XX, ZZ = np.hstack([X, trend]), np.hstack([Z, trend])
        return mk.gmm(lambda b: ZZ * (counts * np.exp(-XX @ b) - 1)[:, None], np.zeros(5))

    raw, centred = (fitted(np.arange(N) % 30 + first) for first in (1990.0, -15.0))
    assert raw.params.iloc[1] == pytest.approx(centred.params.iloc[1], rel=1e-4)
    assert raw.std_errors.iloc[4] == pytest.approx(centred.std_errors.iloc[4], rel=1e-3)


def test_single_precision_is_enough():
    X32, plain = X.astype("f"), mk.gmm(compute_nonlinear_moments, ZEROS)
    fit = mk.gmm(lambda b: Z * (counts * np.exp(-X32 @ b.astype("f")) - 1)[:, None], ZEROS)
    assert_answer(fit, plain.params, plain.std_errors, within=5e-3)


def test_a_dummy_for_one_observation_only_drops_it():
    first = np.arange(N) == 0
    fit = mk.gmm(lambda b: np.c_[Z, first] * (y - np.c_[X, first] @ b)[:, None], np.zeros(4))
    dropped = mk.gmm(lambda b: compute_linear_moments(b)[1:], ZEROS)
    np.testing.assert_allclose(fit.params[:3], dropped.params, rtol=1e-4)
    np.testing.assert_allclose(fit.j, dropped.j, rtol=1e-3)


@pytest.mark.parametrize("weighting", ["iterated", "two-step", "continuous"])
def test_the_global_search_passes_a_local_minimum(weighting):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 300)
    wave = np.sin(2.3 * t) + 0.3 * rng.normal(size=300)
    instruments = np.column_stack([f(k * t) for k in (1, 2, 2.5, 3) for f in (np.sin, np.cos)])

    def moments(speed):
        return instruments * (wave - np.sin(speed * t))[:, None]

    fit = mk.gmm(moments, {"speed": 1}, weighting=weighting)
    assert fit.params["speed"] == pytest.approx(2.3, abs=0.02)
    assert "Other minima" in repr(fit) and fit.search_result.status.name == "FOUND_BETTER_OPTIMUM"
    local = mk.gmm(moments, {"speed": 1}, weighting="two-step", starts=0)
    assert abs(local.params["speed"] - 2.3) > 0.5 and "The J test rejects" in repr(local)


def test_a_constraint_or_a_bound_gives_the_smaller_model():
    b, errors, J = solve_iterated(X=X[:, :2])
    for limits in ({"constraints": "c = 0"}, {"bounds": {"c": (0, 0)}}, {"bounds": {"c": (0, 1)}}):
        fit = mk.gmm(compute_linear_moments, ZEROS, names="a b c", **limits)
        assert abs((fit.params[:2] - b) / errors).max() < 2e-3
        np.testing.assert_allclose([*fit.std_errors[:2], fit.j[0]], [*errors, J], rtol=2e-3)
    assert mk.gmm(compute_linear_moments, ZEROS, names="a b c", constraints="c = 0").j[1] == 3


def test_a_constraint_can_make_up_for_a_missing_moment():
    fit = mk.gmm(
        lambda b: compute_linear_moments(b)[:, :2], ZEROS, names="a b c", constraints="c = -1"
    )
    expected = np.linalg.solve(Z[:, :2].T @ X[:, :2], Z[:, :2].T @ (y + X[:, 2]))
    np.testing.assert_allclose(fit.params[:2], expected, rtol=1e-5)


def test_for_linear_moments_the_three_tests_and_both_intervals_coincide():
    fit = mk.gmm(compute_linear_moments, ZEROS, names="a b c")
    tests = fit.test("b = 1.9, a + c = 0")
    assert list(tests.index) == ["wald", "distance", "score"] and tests.pvalue.notna().all()
    assert tests.statistic["distance"] == pytest.approx(tests.statistic["wald"], rel=1e-3)
    assert tests.statistic["score"] == pytest.approx(tests.statistic["wald"], rel=0.05)
    np.testing.assert_allclose(fit.conf_int(method="profile"), fit.conf_int(), rtol=1e-4)
    assert fit.delta("2 * b").std_error.item() == pytest.approx(2 * fit.std_errors["b"])
    other = mk.gmm(compute_linear_moments, ZEROS, names="a b c", weighting=np.eye(5)).test("b = 2")
    assert np.isnan(other.pvalue["distance"]) and "efficient weights" in repr(other)


def test_the_bootstrap_recentres_the_moments():
    fit = mk.gmm(lambda b: compute_linear_moments(b) + [0, 0.3, -0.3, 0, 0], ZEROS)
    draws, rng = fit.bootstrap(20, seed=3), np.random.default_rng(3)
    g = compute_linear_moments(fit.values) + [0, 0.3, -0.3, 0, 0]
    W, drawn = np.linalg.inv(g.T @ g), rng.integers(N, size=N)
    G = Z[drawn].T @ X[drawn]
    step = np.linalg.solve(G.T @ W @ G, G.T @ W @ (g[drawn].sum(axis=0) - g.sum(axis=0)))
    np.testing.assert_allclose(draws.iloc[0] - fit.params, step, atol=1e-4)


def test_no_likelihood_is_shown():
    fit = mk.gmm(compute_linear_moments, ZEROS)
    assert isinstance(fit, mk.Fit) and (fit.loglik, fit.aic, fit.bic) == (None, None, None)
    for text in (repr(fit), repr(mk.compare(fit, fit))):
        assert "ikelihood" not in text and "AIC" not in text
    assert f"{fit.j[0]:.3f} on 2 df" in repr(fit)


def test_the_report_begins_at_the_start():
    search = mk.gmm(compute_nonlinear_moments, ZEROS).search
    assert not search.path.iloc[0].any() and search.algorithm.startswith("Gauss-Newton")


def test_changed_data_are_noticed():
    shift = np.zeros(1)
    fit = mk.gmm(lambda b: compute_linear_moments(b) + shift, ZEROS)
    shift += 1
    with pytest.raises(ValueError, match="has been changed"):
        fit.bootstrap(20)


@pytest.mark.slow
def test_intervals_cover_and_j_rejects_at_the_nominal_rates():
    pvalues = []

    def run_experiment(rng):
        _, counts, X, Z = sample(rng)
        fit = mk.gmm(lambda b: Z * (counts * np.exp(-X @ b) - 1)[:, None], ZEROS, starts=0)
        pvalues.append(fit.j_test().pvalue.item())
        return fit

    coverage = mk.monte_carlo(run_experiment, [1.5, 0.3, -0.2], draws=400).table.coverage
    assert coverage.between(0.92, 0.98).all()
    assert 0.025 < np.mean(np.less(pvalues, 0.05)) < 0.075
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_simulated_moments_may_have_many_small_kinks():
    rng = np.random.default_rng(1)
    draws, seen = rng.normal(size=(500, 20)), np.maximum(0, 0.3 + 1.2 * rng.normal(size=500))

    def moments(mu, sigma, draws=draws):
        simulated = np.maximum(0, mu + sigma * draws)
        return np.column_stack([seen**p - (simulated**p).mean(axis=1) for p in (0.5, 1, 2)])

    fit = mk.gmm(moments, {"mu": 0, "sigma": 1})
    tobit = mk.mle(
        lambda mu, sigma: np.where(
            seen > 0, stats.norm.logpdf(seen, mu, sigma), stats.norm.logcdf(-mu / sigma)
        ),
        {"mu": 0, "sigma": 1},
    )
    assert abs((fit.params - tobit.params) / tobit.std_errors).max() < 0.7
    assert (fit.std_errors / tobit.std_errors).between(0.95, 1.2).all()
    draw_fresh_moments = capture_gmm_error(
        lambda b: moments(*b, rng.normal(size=(500, 20))), [0, 1]
    )
    assert draw_fresh_moments.cause == "not smooth" and "draw the random numbers once" in str(
        draw_fresh_moments
    )


@pytest.mark.parametrize(
    ("moments", "k", "cause", "parameters"),
    [
        (lambda b: compute_linear_moments(b)[:, :2], 3, "not identified", "abc"),
        (lambda b: compute_linear_moments(b[:3]), 4, "not identified", "d"),
        (lambda b: compute_linear_moments([b[0], b[1], b[2] + b[3]]), 4, "not identified", "cd"),
        (
            lambda b: compute_nonlinear_moments([b[0], b[1], b[2] * b[3] / 9]),
            4,
            "not identified",
            "cd",
        ),
        (lambda b: counts + b**2, 1, "not identified", "a"),
        (lambda b: counts + np.exp(b), 1, "no maximum", "a"),
        (lambda b: X * ((X[:, 1] > 0) - special.expit(X @ b))[:, None], 3, "no maximum", None),
        (lambda b: Z[:40] * ((y[:40] < b) - 0.5)[:, None], 1, "not smooth", "a"),
    ],
)
def test_moments_with_no_estimate_raise(moments, k, cause, parameters):
    error = capture_gmm_error(moments, np.full(k, 0.5), names=list("abcd")[:k])
    assert error.cause == cause and "ikelihood" not in str(error)
    assert parameters is None or error.parameters == list(parameters)


@pytest.mark.parametrize("weighting", ["iterated", "two-step", np.eye(5)])
@pytest.mark.parametrize("start", [[1, 1], [0, 0]])
def test_an_error_term_with_no_scale_raises(weighting, start):
    def moments(b):
        return Z * (b[0] * y - b[1] * X[:, 1])[:, None]

    error = capture_gmm_error(moments, start, weighting=weighting, starts=0)
    assert error.cause == "not identified" and "needs a scale" in str(error)


GAP = np.where(np.arange(N) == 7, np.nan, 0)[:, None]


@pytest.mark.parametrize(
    ("moments", "options", "pattern"),
    [
        (lambda b: compute_linear_moments(b).mean(axis=0), {}, "leave out the mean"),
        (lambda b: compute_linear_moments(b).mean(axis=0, keepdims=True), {}, "leave out the mean"),
        (lambda b: y - X @ b, {}, "multiply them by the instruments"),
        (lambda b: compute_linear_moments(b).T, {}, "transpose"),
        (lambda b: y[:, None] - X @ b, {}, ".ravel()"),
        (lambda b: None, {}, "`return` missing"),
        (lambda b: [y, X], {}, "real numbers"),
        (
            lambda b: compute_linear_moments(b) + GAP,
            {},
            "row 7, counting from 0, where moment 0 is NaN. Look for",
        ),
        (
            lambda b: pd.DataFrame(compute_linear_moments(b) + GAP).convert_dtypes(),
            {},
            "row 7, counting from 0",
        ),
        (lambda b: compute_linear_moments(b).mean(axis=0)[:, None], {}, "leave out the mean"),
        (
            lambda b: compute_nonlinear_moments(b - [400, 0, 0]),
            {},
            "nearer to zero if exp overflows",
        ),
        (lambda b: compute_linear_moments(b) / b[0], {}, "Start at values that the model allows"),
        (
            lambda b: compute_linear_moments(b) @ np.eye(5)[:, [0, 1, 2, 3, 1]],
            {},
            "Moments 1 and 4 (counting",
        ),
        (
            lambda b: np.c_[compute_linear_moments(b), 0 * y + b[0] - 1],
            {},
            "5 (counting from 0) is the same",
        ),
        (lambda b: pd.DataFrame(compute_linear_moments(b)).assign(zero=0), {}, "zero"),
        (compute_linear_moments, {"groups": np.arange(N) % 4}, "With 4 clusters"),
        (compute_linear_moments, {"cov": "hessian"}, "needs a likelihood"),
        (compute_linear_moments, {"weighting": "twostep"}, "Did you mean 'two-step'"),
        (compute_linear_moments, {"weighting": np.eye(3)}, "shape (5, 5)"),
        (compute_linear_moments, {"weighting": -np.eye(5)}, "positive semi-definite"),
        (compute_linear_moments, {"weighting": np.tri(5)}, "symmetric"),
    ],
)
def test_mistakes_are_named(moments, options, pattern):
    assert pattern in str(capture_gmm_error(moments, ZEROS, **options))


@pytest.mark.parametrize("weighting", ["iterated", "two-step", "continuous", np.eye(Z.shape[1])])
def test_data_without_noise_are_said_to_fit_exactly(weighting):
    exact = X @ [1.5, 2.5, -0.5]
    with pytest.raises(
        mk.EstimationError, match=r"At \[ 1.5,  2.5, -0.5\] .* fits the data exactly"
    ):
        mk.gmm(lambda b: Z * (exact - X @ b)[:, None], ZEROS, weighting=weighting)
