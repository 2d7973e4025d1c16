"""Lesson 19: a logit with a dummy for each person, against the conditional logit.

The regressor is 0 in the first half of the periods and 1 in the second. Both estimators equate the
second half's count of ones to its expectation given each person's total, and differ only in how
they compute that expectation. So a sample reduces to its number of people with each pair of counts.
"""

from typing import override

import numpy as np
from scipy.special import comb, expit, roots_hermitenorm
from scipy.stats import binom

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

SAMPLE_COUNT, NODE_COUNT = 1000, 30
PERIOD_COUNTS = np.arange(2, 21, 2)
BETA_GRID = np.linspace(-4, 10, 281)  # the estimates are interpolated between these values
BIN_EDGES = np.linspace(-1, 4.5, 56)
MAX_SHARES = {100: 0.45, 400: 0.8, 1600: 1.0}  # the histogram's upper limit, by n
ESTIMATORS = {"dummies": (RED, "o-"), "conditional": (BLUE, "s--")}


def compute_cell_probabilities(period_count: int, beta: float) -> Array:
    """Return P(count in the first half, count in the second), for effects that are N(−β/2, 1)."""
    nodes, weights = roots_hermitenorm(NODE_COUNT)
    counts = np.arange(period_count // 2 + 1)[:, None]
    first, second = (
        binom.pmf(counts, period_count // 2, expit(nodes + shift))
        for shift in (-beta / 2, beta / 2)
    )
    return first * weights / weights.sum() @ second.T


def compute_expected_counts(period_count: int) -> dict[str, Array]:
    """Return each estimator's expected second-half count, by total (rows) and `BETA_GRID`."""
    half, totals = period_count // 2, np.arange(period_count + 1)[:, None]
    counts, odds_ratio = np.arange(half + 1), np.exp(BETA_GRID)
    weights = (comb(half, counts) * comb(half, totals - counts))[:, :, None] * (
        odds_ratio ** counts[:, None]
    )
    conditional = counts @ weights / weights.sum(axis=1)
    # With the dummy fitted, the expected count c solves the quadratic equation
    # c (half − total + c) = odds_ratio (total − c) (half − c).
    linear = half - totals + odds_ratio * (half + totals)
    constant = odds_ratio * totals * half
    dummies = 2 * constant / (linear + np.sqrt(linear**2 + 4 * (1 - odds_ratio) * constant))
    return {"dummies": dummies, "conditional": conditional}


def estimate_slopes(cell_counts: Array, expected_counts: Array) -> Array:
    """Return the estimate for each of `cell_counts`, whose shape is (sample, first, second)."""
    first, second = np.indices(cell_counts.shape[1:]).reshape(2, -1)
    rows = cell_counts.reshape(len(cell_counts), -1).astype(float)
    negative_scores = rows @ (expected_counts[first + second] - second[:, None])
    return np.array([np.interp(0, row, BETA_GRID) for row in negative_scores])


class IncidentalParameters(Widget):
    """Change the numbers of people and of periods, and compare two estimators of β."""

    controls = {
        "periods": Slider("periods T", 2, 20, 4, step=2),
        "beta": Slider("true β", 0, 1.5, 1.0, step=0.1),
        "n": Stops("people n", list(MAX_SHARES), 100),
    }
    panels = [("periods T", "limit of the estimate"), ("estimate of β", "share of samples")]

    @override
    def prepare(self) -> None:
        self.expected_counts = {T: compute_expected_counts(T) for T in PERIOD_COUNTS.tolist()}

    @remember
    def compute_limits(self, beta: float) -> dict[str, Array]:
        """Return each estimator's probability limit at each of `PERIOD_COUNTS`."""
        populations = {T: compute_cell_probabilities(T, beta)[None] for T in self.expected_counts}
        return {
            name: np.concatenate(
                [
                    estimate_slopes(population, self.expected_counts[T][name])
                    for T, population in populations.items()
                ]
            )
            for name in ESTIMATORS
        }

    @override
    def backdrop(self, axes: Panels, n: int) -> None:
        limit_ax, histogram_ax = axes
        limit_ax.set(xlim=(0, 21), ylim=(-0.2, 3.2), xticks=[2, 8, 14, 20], title="As n → ∞")
        histogram_ax.set(
            xlim=BIN_EDGES[[0, -1]], ylim=(0, MAX_SHARES[n]), title=f"{SAMPLE_COUNT:,} samples"
        )

    @override
    def draw(self, axes: Panels, periods: int, beta: float, n: int) -> Readout:
        limit_ax, histogram_ax = axes
        period_index = abs(PERIOD_COUNTS - periods).argmin()
        period_count, limits = int(PERIOD_COUNTS[period_index]), self.compute_limits(beta)
        probabilities = compute_cell_probabilities(period_count, beta)
        samples = np.random.default_rng(19).multinomial(n, probabilities.ravel(), SAMPLE_COUNT)
        samples = samples.reshape(SAMPLE_COUNT, *probabilities.shape)

        readout = {}
        for name, (colour, line_format) in ESTIMATORS.items():
            limit_ax.plot(PERIOD_COUNTS, limits[name], line_format, color=colour, ms=4, label=name)
            estimates = estimate_slopes(samples, self.expected_counts[period_count][name])
            shares = np.histogram(estimates, BIN_EDGES)[0] / SAMPLE_COUNT
            histogram_ax.stairs(shares, BIN_EDGES, color=colour, ls=line_format[1:], lw=2)
            readout[name] = (
                f"limit {limits[name][period_index]:z.2f}, std. deviation {estimates.std():.2f}"
            )
        histogram_ax.axvline(beta, color=BLACK, lw=1, ls=":", label="truth")
        Handle(limit_ax, period_count, limits["dummies"][period_index], lambda x, _: {"periods": x})
        Handle(histogram_ax, beta, 0.9 * MAX_SHARES[n], lambda x, _: {"beta": x})
        return readout
