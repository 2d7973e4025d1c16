"""Synthetic controls against known effects, published weights and explicit refits."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize

import mlekit as mk

CALIFORNIA = {
    "unit": "state", "time": "year", "outcome": "cigsale", "treated": "California", "start": 1989,
}  # fmt: skip
LAGS = [("cigsale", year, year) for year in (1975, 1980, 1988)]
COVARIATES = [(name, 1980, 1988) for name in ("lnincome", "retprice", "age15to24")]
COVARIATES += [("beer", 1984, 1988)]


@pytest.fixture(scope="module")
def smoking():
    return mk.datasets.load("prop99")


@pytest.fixture(scope="module")
def fit(smoking):
    return mk.synthetic_control(smoking, **CALIFORNIA)


def fit_known_effect(**options):
    """Unit 0 is 0.3 of unit 1 and 0.7 of unit 2 throughout, with an effect of 5 from t = 12."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 6, 16))
    values[:, 0] = 0.3 * values[:, 1] + 0.7 * values[:, 2]
    values[0, 0, 12:] += 5
    index = pd.MultiIndex.from_product([range(6), range(16)], names=["id", "t"])
    data = pd.DataFrame(values.reshape(3, -1).T, index, ["y", "x", "z"])
    study = {"unit": "id", "time": "t", "outcome": "y", "treated": 0, "start": 12}
    return mk.synthetic_control(data, **study | options)


@pytest.mark.parametrize("predictors", [None, ["x", "z", ("y", 0, 3), ("y", 4, 7), ("x", 9, 9)]])
def test_a_known_effect_is_found(predictors):
    fit = fit_known_effect(predictors=predictors)
    assert_allclose(fit.weights, [0.3, 0.7, 0, 0, 0], atol=1e-9)
    assert fit.effect == pytest.approx(5) and fit.pre_mspe == 0
    assert_allclose(fit.balance.treated, fit.balance.synthetic, atol=1e-9)
    assert fit.placebo_in_time(8).effect == pytest.approx(0, abs=1e-8)


def test_a_perfect_fit_has_an_infinite_ratio():
    placebos = fit_known_effect().placebos()
    assert placebos.ratios[0] == np.inf and placebos.pvalue == 1 / 6
    assert len(placebos.summary().notes) == 1
    assert placebos.plot_ratios(Figure().add_subplot()).has_data()


def test_the_outcome_breaks_ties_between_predictor_matches(smoking):
    fit = mk.synthetic_control(smoking, **CALIFORNIA, predictors=LAGS)
    assert not fit.unique and len(fit.notes) == 1
    assert_allclose(fit.balance.synthetic, fit.balance.treated, rtol=1e-6)
    wide = smoking.pivot(index="year", columns="state", values="cigsale").loc[:1988]
    D = wide.drop(columns="California").sub(wide.California, axis=0) / 100
    matched = np.vstack([D.loc[[1975, 1980, 1988]], np.ones(38)])
    best = minimize(
        lambda w: np.mean((D.to_numpy() @ w) ** 2) * 1e4, np.full(38, 1 / 38), method="SLSQP",
        bounds=[(0, 1)] * 38, constraints=LinearConstraint(matched, [0, 0, 0, 1], [0, 0, 0, 1]),
    )  # fmt: skip
    assert fit.pre_mspe == pytest.approx(best.fun, rel=1e-4)
    assert fit_known_effect(predictors=("x", 0, 5)).effect == pytest.approx(5)


def test_importances_that_give_the_best_possible_fit_are_found():
    data = mk.datasets.load("texas")
    study = CALIFORNIA | {"outcome": "bmprison", "treated": "Texas", "start": 1993}
    predictors = ["alcohol", "aidscapita", "income", "ur", "poverty", "black", "perc1519"]
    predictors += [("bmprison", year, year) for year in (1988, 1990, 1992)]
    fit = mk.synthetic_control(data, **study, predictors=predictors)
    assert fit.pre_mspe == pytest.approx(mk.synthetic_control(data, **study).pre_mspe, rel=1e-4)
    assert fit.zero_importance_fit is None


def test_the_specification_of_the_paper_gives_its_weights(smoking):
    fit = mk.synthetic_control(smoking, **CALIFORNIA, predictors=COVARIATES + LAGS)
    # Abadie, Diamond and Hainmueller (2010), table 2.
    paper = {"Utah": 0.334, "Nevada": 0.234, "Montana": 0.199, "Colorado": 0.164}
    assert_allclose(fit.weights[list(paper)], list(paper.values()), atol=0.005)
    # All importance on sales in 1980 nearly attains the lower bound of 2.7437.
    alternative = fit.zero_importance_fit
    assert alternative.pre_mspe == pytest.approx(2.744, abs=1e-3) and len(fit.notes) == 1
    assert alternative.effect == pytest.approx(-19.5, abs=0.05)


def test_a_predictor_with_nearly_all_the_importance_is_named(smoking):
    fit = mk.synthetic_control(smoking, **CALIFORNIA, predictors=COVARIATES)
    assert fit.importances["lnincome 1980 to 1988"] > 0.99
    assert "lnincome 1980 to 1988" in fit.notes[0]
    assert fit.zero_importance_fit.predictors == ["age15to24 1980 to 1988"]


@pytest.mark.parametrize(
    ("importances", "named"), [([1], False), ([1, 9], False), ([1, 99], True), ([0, 1], True)]
)
def test_only_a_dominant_importance_among_several_is_noted(importances, named):
    fit = fit_known_effect(predictors=["x", "z"][: len(importances)], importances=importances)
    assert any("z 0 to 11" in note for note in fit.notes) == named


def test_proposition_99(fit):
    # As printed by the mlsynth package for the same problem.
    weights = {"Utah": 0.3939, "Montana": 0.2318, "Nevada": 0.2049, "Connecticut": 0.1091}
    assert_allclose(fit.weights[list(weights)], list(weights.values()), atol=1e-4)
    assert fit.effect == pytest.approx(-19.5136, abs=1e-4) == fit.gap.loc[1989:].mean()
    assert fit.pre_mspe == pytest.approx(np.mean(fit.gap.loc[:1988] ** 2))
    assert_allclose(fit.observed - fit.synthetic, fit.gap)


@pytest.mark.parametrize("options", [{}, {"lam": [10, 1000], "folds": 2}])
def test_placebos_are_refits_without_the_treated_unit(smoking, options):
    placebos = mk.synthetic_control(smoking, **CALIFORNIA, **options).placebos()
    others = smoking.query("state != 'California'")
    ohio = mk.synthetic_control(others, **CALIFORNIA | {"treated": "Ohio"}, **options)
    assert_allclose(placebos.gaps["Ohio"], ohio.gap, atol=1e-9)
    ratios = (placebos.gaps.loc[1989:] ** 2).mean() / (placebos.gaps.loc[:1988] ** 2).mean()
    assert placebos.pvalue == (ratios >= ratios["California"]).sum() / 39


def test_leaving_out_a_donor_is_a_choice_of_donors(smoking, fit):
    effects = fit.leave_one_out().effects
    assert set(effects.index) == set(fit.weights.index[fit.weights > 0])
    donors = [state.upper() for state in smoking.state if state != "Utah"]
    assert effects["Utah"] == pytest.approx(
        mk.synthetic_control(smoking, **CALIFORNIA, donors=donors).effect
    )


def test_a_placebo_in_time_sees_nothing_after_its_start(smoking):
    early = smoking.query("year < 1989")
    moved = [("cigsale", year - 9, year - 9) for year in (1980, 1988)]
    expected = mk.synthetic_control(early, **CALIFORNIA | {"start": 1980}, predictors=moved)
    fit = mk.synthetic_control(smoking, **CALIFORNIA, predictors=LAGS, importances=[1, 1, 1])
    placebo = fit.placebo_in_time(1980)
    assert_allclose(placebo.gap, expected.gap, atol=1e-6)
    assert len(placebo.importances) == 2 and "cigsale 1975" in placebo.notes[0]
    with pytest.raises(ValueError, match="before the true start"):
        fit.placebo_in_time(1989)


@pytest.mark.slow
def test_importances_are_better_than_random_ones_in_any_units_and_order():
    data = mk.datasets.load("texas")
    study = CALIFORNIA | {"outcome": "bmprison", "treated": "Texas", "start": 1993}
    study["predictors"] = ["income", "poverty", "alcohol", ("bmprison", 1990, 1992)]
    fit = mk.synthetic_control(data, **study)
    for importances in 10 ** np.random.default_rng(0).uniform(-8, 0, size=(20, 4)):
        assert fit.pre_mspe <= mk.synthetic_control(data, **study, importances=importances).pre_mspe
    assert fit.importances.sum() == pytest.approx(1)

    before = data.query("year < 1993")
    table = before.groupby("state")[["income", "poverty", "alcohol"]].mean()
    table["lag"] = before.query("year >= 1990").groupby("state").bmprison.mean()
    assert_allclose(fit.balance.treated, table.loc["Texas"])
    scaled = (table / table.std() * np.sqrt(fit.importances.to_numpy())).T
    expected = mk.convex_fit(scaled.drop(columns="Texas"), scaled["Texas"])
    assert_allclose(fit.weights, expected.weights, atol=1e-6)

    other = data.assign(income=data.income / 1000, bmprison=data.bmprison * 10)[::-1]
    assert_allclose(mk.synthetic_control(other, **study).weights, fit.weights, atol=1e-3)


def test_a_unit_beyond_all_donors_is_reported(smoking):
    fit = mk.synthetic_control(smoking, **CALIFORNIA | {"treated": "Utah"})
    assert len(fit.notes) == 1 and fit.gap.loc[:1988].max() < 0


def test_plots_show_the_results(smoking, fit):
    def get_line_data(plot, **options):
        ax = plot(Figure().add_subplot(), **options)
        ax.figure.draw_without_rendering()
        return [line.get_ydata() for line in ax.lines if len(line.get_ydata()) > 2]

    assert_allclose(get_line_data(fit.plot), [fit.observed, fit.synthetic])
    assert_allclose(get_line_data(fit.plot_gap), [fit.gap])
    placebos = fit.placebos()
    assert_allclose(get_line_data(placebos.plot), placebos.gaps.T)
    assert len(get_line_data(placebos.plot, within=2)) == sum(
        placebos.table.pre_mspe <= 2 * fit.pre_mspe
    )
    assert len(get_line_data(fit.leave_one_out().plot)) == 7
    chosen = mk.synthetic_control(smoking, **CALIFORNIA, lam=[0, 10, 100])
    assert_allclose(get_line_data(chosen.plot_cv), [chosen.cv])
    bars = fit.plot_weights(Figure().add_subplot()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1)


def test_names_stay_text(smoking):
    name = r"<b>$\oops$"
    data = smoking.replace({"state": {"California": name}}).rename(columns={"cigsale": name})
    fit = mk.synthetic_control(data, **CALIFORNIA | {"treated": name, "outcome": name})
    assert name not in fit._repr_html_()
    for plot in (fit.plot, fit.placebos().plot, fit.placebos().plot_ratios):
        plot(Figure().add_subplot()).figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"treated": "Califronia"}, "Did you mean 'California'"),
        ({"treated": ["Utah", "UTAH"]}, "treated names Utah"),
        ({"treated": []}, "treated is empty"),
        ({"treated": {"Utah": 1989}}, "start=1989"),
        ({"method": "did"}, "method='did'"),
        ({"method": "sdid", "predictors": LAGS}, "Omit predictors"),
        ({"method": "sdid", "lam": 1}, "Omit lam"),
        ({"method": "sdid", "start": 1971}, "start=1971"),
        ({"donors": ["Utha"]}, "Did you mean 'Utah'"),
        ({"donors": []}, "no donors"),
        ({"outcome": "cigsales"}, "Did you mean 'cigsale'"),
        ({"outcome": "state"}, "must hold numbers"),
        ({"outcome": ["cigsale"]}, "one column"),
        ({"time": "state"}, "two different columns"),
        ({"start": 1970}, "no period before"),
        ({"start": 2001}, "no period from then on"),
        ({"start": None}, "start is None"),
        ({"start": np.nan}, "cannot be read as a period"),
        ({"lam": -1}, "negative"),
        ({"seed": "a"}, "seed"),
        ({"predictors": []}, "from 1 to 50"),
        ({"predictors": [("cigsale", 1980)]}, "column, first, last"),
        ({"predictors": [("cigsale", 1988, 1980)]}, "covers no period"),
        ({"predictors": [("cigsale", 1980, 1989)]}, "end it by 1988"),
        ({"predictors": LAGS, "lam": "cv"}, "must be a number"),
        ({"predictors": LAGS, "importances": [1, 2]}, "2 values for 3 predictors"),
        ({"importances": [1]}, "no predictors"),
    ],
)
def test_invalid_arguments_raise(smoking, options, pattern):
    with pytest.raises(ValueError, match=pattern):
        mk.synthetic_control(smoking, **CALIFORNIA | options)


def test_missing_cells_are_named_only_in_units_that_are_used(smoking):
    for broken in (smoking.drop(index=3), pd.concat([smoking, smoking[3:4]])):
        with pytest.raises(ValueError, match="Alabama in 1973"):
            mk.synthetic_control(broken, **CALIFORNIA)
        assert mk.synthetic_control(broken, **CALIFORNIA, donors="Utah").weights["Utah"] == 1
    data = smoking.assign(x=smoking.cigsale.where(smoking.state != "Ohio"))
    with pytest.raises(ValueError, match="x 1970 to 1988 has no value for Ohio"):
        mk.synthetic_control(data, **CALIFORNIA, predictors=["x"])


@pytest.mark.slow
def test_seeds_agree_where_the_best_importances_have_a_small_basin():
    predictors = [("bmprison", year, year) for year in (1988, 1990, 1992)]
    predictors += ["income", "ur", "poverty", "black"]
    study = {"unit": "state", "time": "year", "outcome": "bmprison", "start": 1993}
    study |= {"data": mk.datasets.load("texas"), "treated": "Texas", "predictors": predictors}
    fits = [mk.synthetic_control(**study, seed=seed) for seed in (1, 3)]
    assert_allclose(fits[0].weights, fits[1].weights, atol=0.01)
    # The local minimum with the largest basin is 827,127.
    assert max(fit.pre_mspe for fit in fits) < 751_000
    again = mk.synthetic_control(**study, importances=fits[0].importances)
    assert_allclose([again.pre_mspe, fits[0].search.value], fits[0].pre_mspe, rtol=1e-6)


def test_a_start_between_periods_is_reported(smoking):
    dated = smoking.assign(year=smoking.year.astype(str) + "-01-01")
    study = {"unit": "state", "time": "year", "outcome": "cigsale", "treated": "California"}
    late = mk.synthetic_control(dated, **study, start="1989-06-01")
    assert late.start == pd.Timestamp("1990-01-01") and len(late.notes) == 1
    assert not mk.synthetic_control(dated, **study, start=1989).notes
