"""Lesson 19: each EM iteration maximises a lower bound that touches the log-likelihood.

The data are years of union membership, and the model has two latent classes. Only the second
class's probability of membership is free, so that the log-likelihood is a curve.
"""

from typing import override

import numpy as np
from scipy.special import logsumexp, softmax

from mlekit.arrays import Array
from mlekit.data import datasets
from mlekit.display.style import BLACK, BLUE, RED
from mlekit.widgets.controls import Slider, Steps
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

CLASS_SHARES, FIRST_CLASS_PROBABILITY = np.array([0.72, 0.28]), 0.06
MAX_ITERATIONS, YEAR_COUNT = 10, 8
START_LIMITS = 0.1, 0.95
PROBABILITY_GRID = np.linspace(0.02, 0.99, 195)


def compute_log_joint(probability: Array | float, year_count: int) -> Array:
    """Return log P(class, sequence), with the axes of `probability`, then total, then class."""
    totals = np.arange(year_count + 1)[:, None]
    by_class = np.stack(np.broadcast_arrays(FIRST_CLASS_PROBABILITY, probability), axis=-1)
    by_class = by_class[..., None, :]
    return (
        np.log(CLASS_SHARES)
        + totals * np.log(by_class)
        + (year_count - totals) * np.log1p(-by_class)
    )


class EmLowerBound(Widget):
    """Step through EM, and watch each lower bound lead to the next."""

    controls = {
        "iteration": Steps("iteration", MAX_ITERATIONS),
        "start": Slider("start", *START_LIMITS, 0.15, step=0.05),
        "years": Slider("years T", 1, YEAR_COUNT, 2, step=1),
    }
    panels = [
        ("class 2's chance of membership", "ℓ, less its maximum"),
        ("years in a union", "posterior of class 2"),
    ]
    widths = (1.4, 1)

    @override
    def prepare(self) -> None:
        self.membership = datasets.load("wagepan").union.to_numpy().reshape(-1, YEAR_COUNT)

    @remember
    def count_men_by_total(self, years: int) -> Array:
        return np.bincount(self.membership[:, :years].sum(axis=1), minlength=years + 1)

    def compute_loglik(self, probability: Array | float, years: int) -> Array:
        log_joint = compute_log_joint(probability, years)
        return logsumexp(log_joint, axis=-1) @ self.count_men_by_total(years)

    @override
    def backdrop(self, axes: Panels, years: int) -> None:
        loglik_ax, posterior_ax = axes
        logliks = self.compute_loglik(PROBABILITY_GRID, years)
        depth = logliks.max() - self.compute_loglik(np.array(START_LIMITS), years).min()
        loglik_ax.plot(PROBABILITY_GRID, logliks - logliks.max(), color=BLUE, lw=2.5, label="ℓ")
        loglik_ax.set(xlim=(0, 1), ylim=(-1.1 * depth, 0.1 * depth), title="The M step")
        posterior_ax.set(
            xlim=(-0.6, years + 0.6), xticks=range(years + 1), ylim=(0, 1.05), title="The E step"
        )

    @override
    def draw(self, axes: Panels, iteration: int, start: float, years: int) -> Readout:
        loglik_ax, posterior_ax = axes
        counts, totals, path = self.count_men_by_total(years), np.arange(years + 1), [start]
        for _ in range(iteration + 1):
            posteriors = softmax(compute_log_joint(path[-1], years), axis=1)
            path.append(np.average(totals, weights=counts * posteriors[:, 1]) / years)
        *visited, next_value = path

        maximum = self.compute_loglik(PROBABILITY_GRID, years).max()
        log_joint = compute_log_joint(np.r_[PROBABILITY_GRID, next_value], years)
        bounds = np.sum(posteriors * (log_joint - np.log(posteriors)), axis=-1) @ counts - maximum
        heights = self.compute_loglik(np.array(visited), years) - maximum
        loglik_ax.plot(PROBABILITY_GRID, bounds[:-1], "--", color=RED, lw=2, label="lower bound")
        loglik_ax.plot(visited, heights, "o", color=BLACK, ms=5, label="estimates so far")
        loglik_ax.plot(next_value, bounds[-1], "^", color=RED, ms=8, label="the bound's maximum")
        Handle(loglik_ax, start, heights[0], lambda x, _: {"start": x})
        posterior_ax.bar(totals, posteriors[:, 1], color=BLUE, alpha=0.6)
        return {
            "estimate": f"{visited[-1]:.3f}",
            "next": f"{next_value:.3f}",
            "ℓ below its maximum by": f"{max(-heights[-1], 0):.1f}",
        }
