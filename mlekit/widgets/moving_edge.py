"""Lesson 13: the estimate of a uniform distribution's upper end, which is never normal."""

from typing import override

import numpy as np
from scipy.stats import norm

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, RED
from mlekit.widgets.controls import Choice, Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

TRUE_THETA = 10.0  # minutes between buses
SAMPLE_SIZES = [5, 10, 30, 100, 1000]
RATE_EXPONENTS = {"√n": 0.5, "n": 1.0}  # powers of n
HISTOGRAM_SETTINGS = {
    "√n": (np.linspace(-15, 6, 43), 0.85),
    "n": (np.linspace(-50, 20, 36), 0.21),
}  # bins, y limit


def compute_relative_likelihood(theta: Array | float, waits: Array) -> Array:
    """L(θ) over its maximum. It is zero if any wait is longer than θ."""
    longest = waits.max()
    return (theta >= longest) * (longest / np.maximum(theta, longest)) ** len(waits)


class MovingEdge(Widget):
    """Estimate the time between buses from waits that are uniform below it."""

    controls = {
        "theta": Slider("trial θ", 6, 14, 11.0, step=0.05),
        "n": Stops("waits n", SAMPLE_SIZES, 5),
        "magnifier": Choice("magnify by", list(RATE_EXPONENTS), "√n"),
    }
    panels = [("θ, minutes", "likelihood / its maximum"), ("magnified error", "share of samples")]

    @override
    def backdrop(self, axes: Panels, n: int, magnifier: str) -> None:
        likelihood_ax, histogram_ax = axes
        self.waits = np.random.default_rng(2).uniform(0, TRUE_THETA, size=SAMPLE_SIZES[-1])[:n]
        longest = self.waits.max()
        grid = np.r_[0, np.nextafter(longest, 0), np.geomspace(longest, 14.5, 400)]
        likelihood_ax.plot(
            grid, compute_relative_likelihood(grid, self.waits), color=GREEN, label="likelihood"
        )
        likelihood_ax.plot(self.waits, np.full(n, -0.06), "|", color=BLACK, label="waits")
        likelihood_ax.axvline(TRUE_THETA, color=GREY, ls=":", label="truth")
        likelihood_ax.set(xlim=(0, 14.5), ylim=(-0.12, 1.08), title="One sample")

        # The longest wait is below t with probability (t/θ)ⁿ, so no simulation is needed.
        factor = n ** RATE_EXPONENTS[magnifier]
        bins, y_max = HISTOGRAM_SETTINGS[magnifier]
        probabilities = np.diff(np.clip(1 + bins / factor / TRUE_THETA, 0, 1) ** n)
        self.bias = -factor * TRUE_THETA / (n + 1)
        self.standard_deviation = -self.bias * np.sqrt(n / (n + 2))
        normal_probabilities = np.diff(norm.cdf(bins, self.bias, self.standard_deviation))
        histogram_ax.stairs(
            probabilities, bins, color=BLUE, alpha=0.45, fill=True, label="estimates"
        )
        histogram_ax.stairs(
            normal_probabilities, bins, color=BLACK, ls="--", label="matching normal"
        )
        title = f"All samples: {magnifier} × (estimate − 10)"
        histogram_ax.set(xlim=bins[[0, -1]], ylim=(0, y_max), title=title)

    @override
    def draw(self, axes: Panels, theta: float) -> Readout:
        height = float(compute_relative_likelihood(theta, self.waits))
        axes[0].plot(theta, height, "o", color=RED, ms=8, mec="white", label="trial θ")
        Handle(axes[0], theta, height, lambda x, _: {"theta": x})
        impossible = theta < self.waits.max()
        return {
            "likelihood / its maximum": f"{height:.2f}",
            "longest wait": f"{self.waits.max():.2f}",
            "mean magnified error": f"{self.bias:.2f}",
            "its standard deviation": f"{self.standard_deviation:.2f}",
            "note": "You saw a wait longer than this θ, so its likelihood is zero."
            if impossible
            else "Every wait is possible, and a smaller θ would give each a higher density.",
        }
