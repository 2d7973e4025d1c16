"""Lesson 03: the Hessian of one sample's log-likelihood, and the estimates of many samples."""

from typing import override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.likelihood_plots import compute_ellipse
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember

SAMPLE_SIZES = [10, 25, 50, 100, 200]
SAMPLE_COUNT = 500
TRUE_BETA = np.ones(2)
SELECTABLE_SAMPLE_COUNT = 20  # the samples that the student can step through
MIN_AXIS_RADIUS = 1.5  # of the axes from the truth, unless the estimates need more
# The 95% point of χ² with 2 degrees of freedom.
CHI2_CRITICAL_VALUE = -2 * np.log(0.05)


class Cloud(Widget):
    """Compare one sample's curvature with the estimates from 500 samples."""

    controls = {
        "correlation": Slider("correlation", 0, 0.95, 0.0, step=0.05),
        "n": Stops("observations n", SAMPLE_SIZES, 25),
        "sample": Slider("your sample", 1, SELECTABLE_SAMPLE_COUNT, 1, step=1),
    }
    panels = [("β₁", "β₂"), ("estimate of β₁", "estimate of β₂")]
    height = 370

    @remember
    def simulate_samples(self, n: int) -> tuple[Array, Array]:
        """Return two regressors with mean square 1 and no correlation, and each sample's noise."""
        # At every n, one or two of the first 20 ellipses miss the truth.
        rng = np.random.default_rng(0)
        return np.sqrt(n) * np.linalg.qr(rng.normal(size=(n, 2)))[0], rng.normal(
            size=(SAMPLE_COUNT, n)
        )

    @override
    def backdrop(self, axes: Panels) -> None:
        titles = ["What you see: one log-likelihood", "What you never see: 500 samples"]
        for ax, title in zip(axes, titles):
            ax.set_title(title)

    @override
    def draw(self, axes: Panels, correlation: float, n: int, sample: int) -> Readout:
        contour_ax, estimates_ax = axes
        uncorrelated, noise = self.simulate_samples(n)
        X = uncorrelated @ np.array([[1, correlation], [0, np.sqrt(1 - correlation**2)]])
        V = np.linalg.inv(X.T @ X)  # σ is known to be 1, so the information is XᵀX
        estimation_errors = noise @ X @ V
        estimates = TRUE_BETA + estimation_errors
        selected_estimate = estimates[sample - 1]

        max_deviation = max(
            abs(estimation_errors).max(),
            abs(estimation_errors[:SELECTABLE_SAMPLE_COUNT]).max()
            + np.sqrt(CHI2_CRITICAL_VALUE * V[0, 0]),
        )
        axis_radius = max(MIN_AXIS_RADIUS, np.ceil(2 * max_deviation) / 2)
        limits, ticks = (
            (1 - axis_radius, 1 + axis_radius),
            1 + np.floor(axis_radius) * np.array([-1, 0, 1]),
        )
        for ax in axes:
            ax.set(xlim=limits, ylim=limits, xticks=ticks, yticks=ticks)

        for drop in (1, 6, 12, 24):
            contour = compute_ellipse(selected_estimate, V, 1 - np.exp(-drop))
            contour_ax.plot(*contour, color=GREY, lw=0.8, label="contours")
        contour_ax.plot(
            *compute_ellipse(selected_estimate, V),
            color=ORANGE,
            lw=2.5,
            label="3 below the maximum",
        )
        estimates_ax.plot(
            *estimates.T, "o", color=BLUE, ms=3, mew=0, alpha=0.5, label="other estimates"
        )
        estimates_ax.plot(*compute_ellipse(TRUE_BETA, V), color=ORANGE, lw=2.5)
        for ax in axes:
            ax.plot(*TRUE_BETA, "+", color=BLACK, ms=11, mew=2, label="truth")
            ax.plot(*selected_estimate, "o", color=RED, ms=7, mec="white", label="your estimate")

        is_covered = np.sum((estimation_errors @ X.T) ** 2, axis=1) <= CHI2_CRITICAL_VALUE
        note = f"Your own ellipse {'contains' if is_covered[sample - 1] else 'misses'} the truth."
        if axis_radius > MIN_AXIS_RADIUS:
            note += " The axes have grown, to hold every estimate."
        return {
            "standard error of β₁ from the Hessian": f"{np.sqrt(V[0, 0]):.2f}",
            "standard deviation of its estimates": f"{estimates[:, 0].std():.2f}",
            "inside the ellipse": f"{is_covered.mean():.0%}",
            "note": note,
        }
