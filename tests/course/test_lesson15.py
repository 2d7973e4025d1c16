"""Lesson 15's own code against the published mixed logit, and its integrals against SciPy's."""

import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import norm, qmc

from mlekit.exercises import lesson15
from mlekit.widgets import simulated_curve
from tools.cells import load_definitions

# Train and Croissant's exercises for mlogit: 100 Halton draws, after dropping 100.
MEANS = [-0.9734, -0.2056, 2.0757, 1.4756, -9.0525, -9.1038]
STANDARD_DEVIATIONS = [0.2199, 0.3783, 1.4830, 1.0001, 2.2895, 1.1809]


@pytest.fixture(scope="module")
def lesson():
    return load_definitions("15", "mixed")


@pytest.mark.slow
def test_it_reproduces_the_published_mixed_logit(lesson):
    np.testing.assert_allclose(lesson["mixed"].params, MEANS + STANDARD_DEVIATIONS, atol=5e-4)


def test_the_likelihood_is_the_formula_for_each_customer(lesson):
    offers, z = lesson["offers"], lesson["random"](361, 7, 6)
    contributions = lesson["loglike"](np.array(MEANS), np.array(STANDARD_DEVIATIONS), z)
    for i in [0, 360, *np.flatnonzero(offers.groupby("id").size() < 48)]:
        customer_offers = offers[offers.id == i + 1]
        v = (
            customer_offers[lesson["features"]].to_numpy()
            @ (MEANS + STANDARD_DEVIATIONS * z[i].T).T
        )
        log_p = log_softmax(v.reshape(-1, 4, 7), axis=1).reshape(-1, 7)[customer_offers.choice == 1]
        assert contributions[i] == pytest.approx(lesson15.simulated_contributions(log_p[None])[0])


def test_halton_points_are_scipys():
    points = [[lesson15.halton_point(i, base) for base in (2, 3, 5)] for i in range(130)]
    np.testing.assert_allclose(points, qmc.Halton(3, scramble=False).random(130))


@pytest.mark.parametrize("digit_count", [4, 8, 16])
def test_a_halton_point_with_a_fixed_number_of_digits_fails(digit_count):
    def truncate_digits(i, base):
        return lesson15.halton_point(i % base**digit_count, base)

    assert lesson15.reflect.check(truncate_digits).status == "not yet"


def test_quadrature_gives_the_mean_of_a_log_normal():
    assert lesson15.expectation(np.exp, 1, 0.5, 12) == pytest.approx(np.exp(1 + 0.5**2 / 2))


def test_own_taste_is_the_posterior_mean():
    beta = norm.ppf((np.arange(4000) + 0.5) / 4000)[None]
    # A standard normal prior, and one observation of 1.4 with variance 1, meet half way.
    assert lesson15.own_taste(beta, norm.pdf(1.4, beta))[0] == pytest.approx(0.7, abs=1e-3)


def test_the_widgets_exact_curve_is_the_integral_and_few_draws_fall_below_it():
    widget = simulated_curve.SimulatedCurve()
    z = np.linspace(-9, 9, 3601)
    for step in [15, 40]:
        given = simulated_curve.compute_conditional_likelihood(
            widget.yes, simulated_curve.SIGMAS[step] * z
        )
        exact = np.log(np.trapezoid(given * norm.pdf(z), z)).sum()
        assert widget.exact[step] == pytest.approx(exact, abs=0.02)
        assert all(
            widget.compute_loglik_curve("random", 5, number)[step] < exact for number in range(5)
        )
        assert widget.compute_loglik_curve("Halton", 100, 0)[step] == pytest.approx(exact, abs=1)
