"""Clusters, weights and counts reach the observations that they describe, or there is an error."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit

import mlekit as mk

rng = np.random.default_rng(0)
panel = pd.DataFrame({"person": np.repeat(np.arange(1, 61), 4), "x": rng.normal(size=240)})
panel["w"] = np.repeat(rng.uniform(0.2, 5, 60), 4)
panel["y"] = 1 * (panel.x * (1 + np.log(panel.w)) + rng.logistic(size=240) > 0)


def compute_rows(b, data):
    return log_expit((2 * data.y - 1) * (b[0] + b[1] * data.x))


def sum_by_person(b, data):
    return compute_rows(b, data).groupby(data.person).sum()


@pytest.mark.parametrize("option", [{"groups": "person"}, {"groups": "person", "weights": "w"}])
@pytest.mark.parametrize(
    "loglike", [sum_by_person, lambda b, data: compute_rows(b, data.sort_values("x"))]
)
def test_labelled_contributions_equal_the_built_in_model(loglike, option):
    fit, expected = (
        mk.mle(loglike, [0, 0], data=panel, **option),
        mk.logit("y ~ x", panel, **option),
    )
    assert_allclose(
        [*fit.params, *fit.std_errors], [*expected.params, *expected.std_errors], rtol=2e-3
    )


MISALIGNED = {
    "blocks": lambda b, data: np.concatenate([compute_rows(b, data[data.y == y]) for y in (1, 0)]),
    "an inner sort": lambda b, data: compute_rows(b, data.sort_values("x")).to_numpy(),
    "unnamed person labels": lambda b, data: (
        compute_rows(b, data).groupby(data.person.to_numpy()).sum()
    ),
}


@pytest.mark.parametrize("name", MISALIGNED)
def test_contributions_in_another_order_raise(name):
    with pytest.raises(ValueError, match="weights= describes the rows of data"):
        mk.mle(MISALIGNED[name], [0, 0], data=panel, weights="w")


def test_an_array_that_is_a_column_of_the_data_is_in_its_order():
    with pytest.raises(ValueError, match="weights= describes the rows of data"):
        mk.mle(MISALIGNED["blocks"], [0, 0], data=panel, weights=panel.w.to_numpy())


@pytest.mark.parametrize("weights", [panel.w, panel.w.to_numpy()])
@pytest.mark.parametrize("name", ["blocks", "an inner sort"])
def test_contributions_in_another_order_raise_without_the_data_argument(name, weights):
    function = MISALIGNED[name]
    with pytest.raises(ValueError, match="weights= describes the rows of data"):
        mk.mle(lambda b: function(b, panel), [0, 0], weights=weights)


def test_labels_order_the_weights_without_the_data_argument():
    weights = panel.w.to_numpy()
    fit = mk.mle(lambda b: compute_rows(b, panel.sort_values("x")), [0, 0], weights=weights)
    assert_allclose(fit.params, mk.logit("y ~ x", panel, weights="w").params, rtol=1e-3)


IN_ORDER = {
    "a circular lag": lambda x: x - np.roll(x, 1) / 2,
    "a demeaned lag": lambda x: (x - x.mean()) * np.r_[0, x[:-1] - x.mean()],
    "draws by position": lambda x: x - np.random.default_rng(0).normal(size=(2, len(x))).mean(0),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_values_that_depend_on_their_position_are_in_order(name):
    def moments(b, data):
        return IN_ORDER[name](data.x.to_numpy())[:, None] - b

    assert mk.gmm(moments, [0], data=panel, groups="person").nobs == 240


def test_a_reshaped_panel_is_in_order():
    x = panel.x.to_numpy()

    def loglike(mean):
        table = x.reshape(60, -1)
        return -((table - table.mean(axis=1, keepdims=True) - mean) ** 2).ravel()

    assert mk.mle(loglike, {"mean": 1}, weights=panel.w).nobs == 240


def test_a_column_given_by_value_follows_the_labels():
    def loglike(b, data):
        return compute_rows(b, data.sort_values("x"))

    fit = mk.mle(loglike, [0, 0], data=panel, weights=panel.w.to_numpy())
    assert_allclose(fit.params, mk.logit("y ~ x", panel, weights="w").params, rtol=1e-3)


def test_moments_in_another_order_raise():
    def moments(b, data):
        return np.sort(data.x.to_numpy() - b[0])[:, None]

    with pytest.raises(ValueError, match="groups= describes the rows of data"):
        mk.gmm(moments, [0], data=panel, groups="person")


def test_a_weight_that_varies_within_a_person_raises():
    with pytest.raises(ValueError, match="weights differs between the rows of person 1"):
        mk.mle(sum_by_person, [0, 0], data=panel.assign(w=abs(panel.x)), weights="w")


def test_a_recursion_with_a_sample_statistic_is_in_order():
    def loglike(b, data):
        x = data.x.to_numpy()
        return -((x - b[0] * np.r_[x.mean(), x[:-1]]) ** 2) / 2

    assert mk.mle(loglike, [0], data=panel, groups="person").nobs == 240


def test_an_inner_mean_under_weights_raises():
    with pytest.raises(ValueError, match="ignores weights="):
        mk.mle(
            lambda b, data: compute_rows(b, data.assign(x=data.x - data.x.mean())),
            [0, 0],
            data=panel,
            weights="w",
        )


INNER_STATISTICS = {
    "a matrix's mean": lambda data: data[["x", "y"]].to_numpy().mean(axis=0)[0],
    "a frame's mean": lambda data: data[["x", "y"]].mean()["x"],
    "average": lambda data: np.average(data.x),
    "median": lambda data: np.median(data.x),
    "a sum over the length": lambda data: data.x.sum() / len(data),
}


@pytest.mark.parametrize("name", INNER_STATISTICS)
def test_any_unweighted_statistic_under_counts_raises(name):
    def loglike(b, data):
        return compute_rows(b, data.assign(x=data.x - INNER_STATISTICS[name](data)))

    with pytest.raises(ValueError, match="ignores counts="):
        mk.mle(loglike, [0, 0], data=panel.assign(count=np.ceil(panel.w)), counts="count")


@pytest.mark.parametrize(
    "average", [lambda x, w: np.average(x, weights=w), lambda x, w: (x * w).mean() / w.mean()]
)
def test_a_weighted_inner_mean_equals_the_centred_built_in_model(average):
    def loglike(b, data):
        return compute_rows(b, data.assign(x=data.x - average(data.x, data.w)))

    fit = mk.mle(loglike, [0, 0], data=panel, weights="w")
    assert_allclose(fit.params, mk.logit("y ~ center(x)", panel, weights="w").params, rtol=1e-3)


def test_a_statistic_within_each_person_is_accepted_under_weights():
    def loglike(b, data):
        return compute_rows(
            b, data.assign(x=data.x - data.x.groupby(data.person).transform("mean"))
        )

    within = panel.assign(x=panel.x - panel.groupby("person").x.transform("mean"))
    fit = mk.mle(loglike, [0, 0], data=panel, weights="w")
    assert_allclose(fit.params, mk.logit("y ~ x", within, weights="w").params, rtol=1e-3)


def test_nobs_that_contradicts_the_contributions_raises():
    with pytest.raises(ValueError, match="nobs=10"):
        mk.mle(compute_rows, [0, 0], data=panel, nobs=10)


@pytest.mark.parametrize("reduce", [lambda x: x, np.sum])
def test_masked_values_are_missing(reduce):
    y = np.ma.masked_equal([1.0, 2.0, -99.0, 4.0], -99)
    with pytest.raises(mk.EstimationError) as caught:
        mk.mle(lambda m: reduce(-((y - m) ** 2) / 2), {"m": 0})
    assert caught.value.cause == "not finite"
