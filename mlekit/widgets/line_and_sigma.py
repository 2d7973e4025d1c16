"""Lesson 01: a candidate line and σ, each point's density, and the likelihood surface."""

from typing import override

import numpy as np
from matplotlib.collections import LineCollection

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Switch
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

X = np.arange(1.0, 9.0)
Y = np.array([2.9, 1.6, 4.4, 3.3, 6.2, 4.4, 7.7, 6.4])
INTERCEPT = 1.5  # held fixed, so that the whole surface fits on a page
DENSITY_SCALE = 1.9  # units of x for one unit of density
HANDLE_X = 6.7  # the x at which the line has its handle


def compute_log_density(residual: Array, sigma: Array | float) -> Array:
    return -0.5 * np.log(2 * np.pi * sigma**2) - 0.5 * (residual / sigma) ** 2


class LineAndSigma(Widget):
    """Find the line and the σ that make eight points least surprising."""

    controls = {
        "slope": Slider("slope β₁", 0, 1.4, 0.3),
        "sigma": Slider("noise σ", 0.5, 3, 1.6),
        "reveal": Switch("show the maximum"),
    }
    panels = [("x", "y"), ("slope β₁", "noise σ")]
    widths = (1.35, 1)

    @override
    def prepare(self) -> None:
        self.best_slope = X @ (Y - INTERCEPT) / (X @ X)
        residuals = Y - INTERCEPT - self.best_slope * X
        self.best_sigma = np.sqrt(np.mean(residuals**2))
        self.max_loglik = compute_log_density(residuals, self.best_sigma).sum()

    @override
    def backdrop(self, axes: Panels) -> None:
        data, surface = axes
        data.set(xlim=(0.6, 9.3), ylim=(-2, 12), title="Each point's density")
        slope, sigma = np.meshgrid(np.linspace(0, 1.4, 120), np.linspace(0.45, 3.05, 120))
        residuals = Y - INTERCEPT - slope[..., None] * X
        height = compute_log_density(residuals, sigma[..., None]).sum(axis=-1)
        levels = [-60, -30, -20, -16, -14, -13]
        shades = [(BLUE, alpha) for alpha in np.linspace(0.05, 0.4, len(levels))]
        surface.contourf(slope, sigma, height, [*levels, -11], colors=shades)
        lines = surface.contour(slope, sigma, height, levels, colors=BLUE, linestyles="-")
        lines.set_linewidth(0.7)
        surface.clabel(lines, fontsize=9)
        surface.set(xlim=(-0.03, 1.43), title="The log-likelihood")

    @override
    def draw(self, axes: Panels, slope: float, sigma: float, reveal: bool) -> Readout:
        data, surface = axes
        mean = INTERCEPT + slope * X
        contributions = compute_log_density(Y - mean, sigma)

        offsets = np.linspace(-3, 3, 41) * sigma
        density_curve = DENSITY_SCALE * np.exp(compute_log_density(offsets, sigma))
        density_curves = [
            np.column_stack([x + density_curve, m + offsets]) for x, m in zip(X, mean)
        ]
        bars = [
            [(x, y), (x + DENSITY_SCALE * d, y)] for x, y, d in zip(X, Y, np.exp(contributions))
        ]
        data.add_collection(LineCollection(density_curves, colors=GREY, lw=1, label="normal curve"))
        data.add_collection(LineCollection(bars, colors=ORANGE, lw=4, label="density of the point"))
        data.axline((0, INTERCEPT), slope=slope, color=RED, label="your line")
        data.plot(X, Y, "o", color=BLACK, ms=4, label="data")
        surface.plot(slope, sigma, "o", color=RED, ms=9, mec="white", label="your choice")
        Handle(
            data,
            HANDLE_X,
            INTERCEPT + slope * HANDLE_X,
            lambda _, y: {"slope": (y - INTERCEPT) / HANDLE_X},
        )
        Handle(surface, slope, sigma, lambda x, y: {"slope": x, "sigma": y})
        if reveal:
            surface.plot(self.best_slope, self.best_sigma, "*", color=BLACK, ms=12)

        loglik_gap = self.max_loglik - contributions.sum()
        likelihood_ratio = (
            f"{np.exp(loglik_gap):,.{int(loglik_gap < 3)}f}"
            if loglik_gap < np.log(1e6)
            else "over a million"
        )
        note = (
            f"The maximum makes these data {likelihood_ratio} times as likely as your choice does."
        )
        return {
            "log-likelihood": f"{contributions.sum():.2f}",
            "lowest density of a point": f"{np.exp(contributions.min()):.2g}",
            "note": "You are at the maximum, or very nearly." if loglik_gap < 0.05 else note,
        }
