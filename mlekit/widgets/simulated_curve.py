"""Lesson 15: simulated log-likelihoods around the exact one, by the number and kind of draws."""

from typing import override

import numpy as np
from scipy.special import expit, roots_hermitenorm
from scipy.stats import norm, qmc

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, ORANGE, RED
from mlekit.widgets.controls import Choice, Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle, dot

PERSON_COUNT, QUESTION_COUNT, TRUE_SIGMA = 100, 6, 1.5
DRAW_SET_COUNT = 5  # of draws, each of which gives one curve
SIGMAS = np.linspace(0, 4, 41)
TASTES = np.linspace(-4, 4, 161)
EXAMPLE_YES_COUNT = 5  # the number of times that the person in the first panel said yes
EXAMPLE_PERSON_INDEX = 16  # this person's first few draws miss the integrand's narrow peak
REDRAWN = "random, afresh"
KINDS = ["random", "Halton", "quadrature", REDRAWN]


def compute_conditional_likelihood(yes: Array | int, taste: Array) -> Array:
    """The probability of a person's answers, if each is yes with probability expit(taste)."""
    p = expit(taste)
    return p**yes * (1 - p) ** (QUESTION_COUNT - yes)


def make_integration_rule(kind: str, R: int, seed: int) -> tuple[Array, Array]:
    """R values of z for each person, and the weights with which to average over them."""
    if kind == "quadrature":
        nodes, weights = roots_hermitenorm(R)
        return np.tile(nodes, (PERSON_COUNT, 1)), weights / weights.sum()
    if kind == "Halton":
        sequence = qmc.Halton(1, scramble=False).fast_forward(100 + 37 * seed)
        z = norm.ppf(sequence.random(PERSON_COUNT * R)).reshape(PERSON_COUNT, R)
    else:
        z = np.random.default_rng(seed).normal(size=(R, PERSON_COUNT)).T
    return z, np.full(R, 1 / R)


class SimulatedCurve(Widget):
    """Replace each person's integral by an average of R terms."""

    controls = {
        "sigma": Slider("std. deviation σ", 0, 4, 1.5, step=0.1),
        "R": Stops("draws R", [2, 5, 10, 20, 50, 100], 5),
        "kind": Choice("kind of draws", KINDS, "random"),
    }
    panels = [
        ("z", "probability of her answers"),
        ("standard deviation of tastes σ", "log-likelihood"),
    ]
    widths = (1, 1.25)

    @override
    def prepare(self) -> None:
        rng = np.random.default_rng(11)
        self.yes = rng.binomial(
            QUESTION_COUNT, expit(TRUE_SIGMA * rng.normal(size=(PERSON_COUNT, 1)))
        )
        self.exact = self.compute_loglik_curve("quadrature", 200, 0)

    def get_rule(self, kind: str, R: int, set_index: int, step: int) -> tuple[Array, Array]:
        """The draws behind one point of a curve. Only the kind REDRAWN depends on `step`."""
        return self.get_cached_rule(kind, R, set_index + DRAW_SET_COUNT * step * (kind == REDRAWN))

    @remember
    def get_cached_rule(self, kind: str, R: int, seed: int) -> tuple[Array, Array]:
        return make_integration_rule(kind, R, seed)

    @remember
    def compute_loglik_curve(self, kind: str, R: int, set_index: int) -> Array:
        rules = (self.get_rule(kind, R, set_index, step) for step in range(len(SIGMAS)))
        likelihoods = [
            compute_conditional_likelihood(self.yes, s * z) @ w for s, (z, w) in zip(SIGMAS, rules)
        ]
        return np.log(likelihoods).sum(axis=1)

    @override
    def backdrop(self, axes: Panels, R: int, kind: str) -> None:
        person, sample = axes
        person.set(xlim=(-4, 4), ylim=(-0.003, 0.072), title="One person's integral")
        sample.set(xlim=(-0.1, 4.1), ylim=(-470, -350), title="All 100 people")
        for set_index in range(1 if kind == "quadrature" else DRAW_SET_COUNT):
            sample.plot(
                SIGMAS,
                self.compute_loglik_curve(kind, R, set_index),
                color=BLUE,
                lw=1,
                label="approximate",
            )
        sample.plot(SIGMAS, self.exact, "--", color=BLACK, lw=2, label="exact")

    @override
    def draw(self, axes: Panels, sigma: float, R: int, kind: str) -> Readout:
        person, sample = axes
        step = int(abs(SIGMAS - sigma).argmin())
        all_nodes, weights = self.get_rule(kind, R, 0, step)
        z = all_nodes[EXAMPLE_PERSON_INDEX]
        heights, is_visible = (
            compute_conditional_likelihood(EXAMPLE_YES_COUNT, sigma * z),
            abs(z) <= TASTES[-1],
        )
        (nodes, *_), exact_weights = self.get_cached_rule("quadrature", 200, 0)
        person.plot(
            TASTES,
            compute_conditional_likelihood(EXAMPLE_YES_COUNT, sigma * TASTES),
            ":",
            color=GREEN,
            label="P(z)",
        )
        person.axhline(float(heights @ weights), color=BLUE, lw=1)
        person.axhline(
            float(compute_conditional_likelihood(EXAMPLE_YES_COUNT, sigma * nodes) @ exact_weights),
            color=BLACK,
            ls="--",
            lw=2,
        )
        person.plot(z[is_visible], heights[is_visible], "D", color=ORANGE, ms=4, label="her draws")

        curves = np.array(
            [self.compute_loglik_curve(kind, R, set_index) for set_index in range(DRAW_SET_COUNT)]
        )
        dot(sample, sigma, curves[0, step], color=RED, ms=6, label="with these draws")
        Handle(sample, sigma, self.exact[step], lambda x, _: {"sigma": x})
        maximizers = SIGMAS[curves.argmax(axis=1)]
        return {
            "mean error of ℓ at this σ": f"{curves[:, step].mean() - self.exact[step]:+z.1f}",
            "exact maximum at": f"{SIGMAS[self.exact.argmax()]:.1f}",
            "approximate ones at": ", ".join(f"{top:.1f}" for top in np.unique(maximizers)),
        }
