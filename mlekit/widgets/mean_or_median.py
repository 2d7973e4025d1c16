"""Lesson 13: the sample mean and the sample median, against the Cramér-Rao bound."""

from typing import override

import numpy as np
from scipy.special import gamma
from scipy.stats import gennorm, norm

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, ORANGE
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

SAMPLE_COUNT = 4000
POWERS = np.linspace(1, 3, 41)
GRID = np.linspace(-4, 4, 161)
BINS = np.linspace(-5, 5, 42)
NOTES: dict[float, str] = {
    1: "These are Laplace errors, so the median is the maximum likelihood estimate.",
    2: "These are normal errors, so the mean is the maximum likelihood estimate.",
}


def compute_scale(power: Array | float) -> Array:
    """The a that gives variance 1 to the density proportional to exp(−|ε/a|^power)."""
    return np.sqrt(gamma(1 / power) / gamma(3 / power))


def compute_density(error: Array | float, power: Array | float) -> Array:
    return gennorm.pdf(error, power, scale=compute_scale(power))


def compute_information(power: float) -> float:
    """The variance of one observation's score for the centre."""
    return (power / compute_scale(power)) ** 2 * gamma(2 - 1 / power) / gamma(1 / power)


class MeanOrMedian(Widget):
    """Estimate a centre by the mean and by the median, in 4,000 samples."""

    controls = {
        "power": Slider("power p", 1, 3, 2.0, step=0.05),
        "n": Stops("observations n", [5, 25, 101, 301], 101),
    }
    panels = [("error term ε", "density"), ("√n × (estimate − truth)", "density")]

    @remember
    def simulate_estimation_errors(self, power: float, n: int) -> tuple[Array, Array]:
        """√n times each sample's mean, and its median, when the truth is zero."""
        rng = np.random.default_rng(1)
        errors = gennorm.rvs(
            power, scale=compute_scale(power), size=(SAMPLE_COUNT, n), random_state=rng
        )
        return np.sqrt(n) * errors.mean(axis=1), np.sqrt(n) * np.median(errors, axis=1)

    @override
    def backdrop(self, axes: Panels) -> None:
        axes[0].set(xlim=(-4, 4), ylim=(0, 0.76), title="The errors, with variance 1")
        axes[1].set(xlim=(-5, 5), ylim=(0, 0.76), title="The estimates")

    @override
    def draw(self, axes: Panels, power: float, n: int) -> Readout:
        errors, estimates = axes
        errors.plot(GRID, compute_density(GRID, power), color=GREEN, lw=2, label="errors")
        peaks = compute_density(0, POWERS)
        peak = float(compute_density(0, power))
        Handle(errors, 0, peak, lambda _, y: {"power": np.interp(-y, -peaks, POWERS)})

        means, medians = self.simulate_estimation_errors(power, n)
        heights = [
            np.histogram(estimation_errors, BINS, density=True)[0]
            for estimation_errors in (means, medians)
        ]
        estimates.stairs(heights[0], BINS, color=BLUE, alpha=0.35, fill=True, label="mean")
        estimates.stairs(heights[1], BINS, color=ORANGE, lw=2, label="median")
        bound = 1 / compute_information(power)
        bound_density = norm.pdf(GRID, 0, np.sqrt(bound))
        estimates.plot(GRID, bound_density, "--", color=BLACK, label="normal at the bound")
        return {
            "n × variance of the mean": f"{means.var():.2f}",
            "of the median": f"{medians.var():.2f}",
            "Cramér-Rao bound": f"{bound:.2f}",
            "note": NOTES.get(power, "Here the maximum likelihood estimate is neither of the two."),
        }
