"""Lesson 20: a random-coefficients logit for five cereals that differ in sugar."""

from typing import override

import numpy as np
from scipy.stats import norm

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY
from mlekit.widgets.controls import Slider, Steps
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

SUGAR = np.linspace(-1, 1, 5)
POSITIONS = np.arange(len(SUGAR) + 1)  # of the bars: the outside good, then the cereals
OPTION_LABELS = ["outside", *map(str, POSITIONS[1:])]
OPTION_AXIS_LABEL = "cereal, from plain to sweet"
NODES = np.linspace(-5, 5, 201)  # of the standard normal taste
WEIGHTS = norm.pdf(NODES) / norm.pdf(NODES).sum()
MAX_SIGMA = 3.0
EQUAL_SHARES = np.full(len(SUGAR), 0.1)
CONVERGED_ITERATION_COUNT = 400  # reproduces EQUAL_SHARES to 1e-9 at MAX_SIGMA
MAX_DISPLAYED_ITERATIONS = 30
MIN_DISPLAYED_ERROR = 1e-12  # in the log of a share


def compute_probabilities(mean_utilities: Array, sigma: float) -> Array:
    """Return the choice probabilities, with a row for each cereal and a column for each node."""
    numerators = np.exp(mean_utilities[:, None] + sigma * np.outer(SUGAR, NODES))
    return numerators / (1 + numerators.sum(axis=0))


def iterate_contraction(shares: Array, sigma: float, iteration_count: int) -> Array:
    """Return the mean utilities of the logit and of each later iteration, a row each."""
    iterates = [np.log(shares / (1 - shares.sum()))]
    for _ in range(iteration_count):
        predicted = compute_probabilities(iterates[-1], sigma) @ WEIGHTS
        iterates.append(iterates[-1] + np.log(shares / predicted))
    return np.array(iterates)


class Substitution(Widget):
    """Let tastes differ, and see where a cereal's lost customers go."""

    controls = {
        "sigma": Slider("std. deviation σ", 0, MAX_SIGMA, 0.5, step=0.05),
        "cereal": Slider("dearer cereal", 1, len(SUGAR), len(SUGAR), step=1),
    }
    panels = [
        ("taste for sugar", "density, relative to its peak"),
        (OPTION_AXIS_LABEL, "% of the lost sales"),
    ]

    @remember
    def solve_probabilities(self, sigma: float) -> Array:
        """Return the choice probabilities at the mean utilities that give EQUAL_SHARES."""
        iterates = iterate_contraction(EQUAL_SHARES, sigma, CONVERGED_ITERATION_COUNT)
        return compute_probabilities(iterates[-1], sigma)

    def compute_diversion(self, sigma: float, cereal: int) -> Array:
        """Return the diversion ratios from `cereal` to each of POSITIONS; its own is zero."""
        P = self.solve_probabilities(sigma)
        gains = np.vstack([1 - P.sum(axis=0), P]) @ (WEIGHTS * P[cereal - 1])
        gains[cereal] = 0
        return gains / gains.sum()

    @override
    def backdrop(self, axes: Panels) -> None:
        taste_ax, diversion_ax = axes
        taste_ax.set(xlim=(-9, 9), ylim=(0, 1.1), title="Who buys it")
        diversion_ax.set(xlim=(-0.6, 5.6), ylim=(-4, 80), title="Where they go")
        diversion_ax.set_xticks(POSITIONS, OPTION_LABELS)

    @override
    def draw(self, axes: Panels, sigma: float, cereal: int) -> Readout:
        taste_ax, diversion_ax = axes
        buyers = WEIGHTS * self.solve_probabilities(sigma)[cereal - 1]
        taste_ax.plot(sigma * NODES, WEIGHTS / WEIGHTS.max(), "--", color=GREY, label="everyone")
        taste_ax.plot(sigma * NODES, buyers / buyers.max(), color=BLUE, lw=2.5, label="its buyers")
        Handle(taste_ax, -sigma, np.exp(-0.5), lambda x, _: {"sigma": -x})
        ratios, logit_ratios = (100 * self.compute_diversion(s, cereal) for s in (sigma, 0))
        is_competitor = cereal != POSITIONS
        diversion_ax.bar(POSITIONS, ratios, color=BLUE, alpha=0.6)
        diversion_ax.plot(
            POSITIONS[is_competitor], logit_ratios[is_competitor], "D", color=BLACK, label="logit"
        )
        Handle(diversion_ax, cereal, 0, lambda x, _: {"cereal": x})
        return {
            "to the closest rival": f"{ratios[1:].max():.0f}%",
            "to the outside good": f"{ratios[0]:.0f}%",
        }


class ShareInversion(Widget):
    """Follow the contraction as it matches the observed shares."""

    controls = {
        "iteration": Steps("iteration", MAX_DISPLAYED_ITERATIONS, milliseconds=300),
        "outside": Slider("outside share", 0.05, 0.9, 0.5, step=0.01),
        "sigma": Slider("std. deviation σ", 0.5, MAX_SIGMA, 2.0, step=0.1),
    }
    panels = [(OPTION_AXIS_LABEL, "share"), ("iteration", "largest error in a log share")]

    @remember
    def compute_shares(self, outside: float, sigma: float) -> tuple[Array, Array]:
        """Return the cereals' observed shares, and the predicted shares of each iteration."""
        observed = np.full(len(SUGAR), (1 - outside) / len(SUGAR))
        iterates = iterate_contraction(observed, sigma, MAX_DISPLAYED_ITERATIONS)
        return observed, np.array([compute_probabilities(m, sigma) @ WEIGHTS for m in iterates])

    @override
    def backdrop(self, axes: Panels) -> None:
        share_ax, error_ax = axes
        share_ax.set(xlim=(-0.6, 5.6), ylim=(0, 1), title="The shares")
        share_ax.set_xticks(POSITIONS, OPTION_LABELS)
        error_ax.set(
            yscale="log", ylim=(MIN_DISPLAYED_ERROR / 5, 10), yticks=[1e-12, 1e-8, 1e-4, 1]
        )
        error_ax.set(xlim=(-1, MAX_DISPLAYED_ITERATIONS + 1), title="The error")

    @override
    def draw(self, axes: Panels, iteration: int, outside: float, sigma: float) -> Readout:
        share_ax, error_ax = axes
        observed, predicted = self.compute_shares(outside, sigma)
        heights = np.r_[1 - predicted[iteration].sum(), predicted[iteration]]
        share_ax.bar(POSITIONS, heights, color=BLUE, alpha=0.6, label="predicted")
        share_ax.plot(POSITIONS, np.r_[outside, observed], "D", color=BLACK, label="observed")
        Handle(share_ax, 0, outside, lambda _, y: {"outside": y})
        errors = abs(np.log(predicted / observed)).max(axis=1).clip(MIN_DISPLAYED_ERROR)
        error_ax.plot(errors, color=GREY)
        error_ax.plot(iteration, errors[iteration], "o", color=BLUE)
        return {"largest error": f"{errors[iteration]:.1e}"}
