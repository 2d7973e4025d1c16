"""Lesson 18: without an excluded variable, the inverse Mills ratio is nearly linear in x."""

from typing import override

import numpy as np
from scipy.stats import norm

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, RED
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

POPULATION_SIZE, PLOTTED_WORKER_COUNT = 20_000, 150
X_COEFFICIENT = 0.5  # in the selection index
UNIFORM_LIMIT = np.sqrt(3)  # gives a uniform variable a variance of 1
INDEX_LIMITS, RATIO_LIMITS = (-3.7, 3.7), (-0.2, 4.0)


def compute_mills_ratio(index: Array | float) -> Array:
    return norm.pdf(index) / norm.cdf(index)


class MillsRatio(Widget):
    """Add a variable that affects only selection, and separate the Mills ratio from x."""

    controls = {
        "excluded": Slider("effect of z", 0, 1, 0.5, step=0.05),
        "intercept": Slider("intercept", -1, 1, 0.2, step=0.1),
    }
    panels = [("selection index", "inverse Mills ratio"), ("regressor x", "inverse Mills ratio")]

    @override
    def prepare(self) -> None:
        rng = np.random.default_rng(18)
        self.x, self.z = rng.uniform(-UNIFORM_LIMIT, UNIFORM_LIMIT, (2, POPULATION_SIZE))
        self.error_terms = rng.normal(size=POPULATION_SIZE)

    @override
    def backdrop(self, axes: Panels) -> None:
        curve_ax, workers_ax = axes
        grid = np.linspace(*INDEX_LIMITS)
        curve_ax.plot(grid, compute_mills_ratio(grid), color=BLUE, lw=2.5, label="φ / Φ")
        curve_ax.set(xlim=INDEX_LIMITS, ylim=RATIO_LIMITS, title="The curve")
        workers_ax.set(xlim=(-1.9, 1.9), ylim=RATIO_LIMITS, title="Among the workers")

    @override
    def draw(self, axes: Panels, excluded: float, intercept: float) -> Readout:
        curve_ax, workers_ax = axes
        index = intercept + X_COEFFICIENT * self.x + excluded * self.z
        is_selected = index + self.error_terms > 0
        x, ratios = self.x[is_selected], compute_mills_ratio(index[is_selected])
        r_squared = np.corrcoef(x, ratios)[0, 1] ** 2

        half_width = (X_COEFFICIENT + excluded) * UNIFORM_LIMIT
        curve_ax.axvspan(
            intercept - half_width,
            intercept + half_width,
            color=GREY,
            alpha=0.2,
            lw=0,
            label="range of the index",
        )
        Handle(
            curve_ax,
            intercept,
            float(compute_mills_ratio(intercept)),
            lambda position, _: {"intercept": position},
        )
        Handle(
            curve_ax,
            intercept + half_width,
            2.5,
            lambda edge, _: {"excluded": (edge - intercept) / UNIFORM_LIMIT - X_COEFFICIENT},
        )

        plotted, ends = slice(PLOTTED_WORKER_COUNT), np.array([-UNIFORM_LIMIT, UNIFORM_LIMIT])
        workers_ax.plot(x[plotted], ratios[plotted], "o", color=BLACK, ms=3, mew=0)
        fitted = np.polyval(np.polyfit(x, ratios, 1), ends)
        workers_ax.plot(ends, fitted, "--", color=RED, lw=2, label="least squares line")
        return {
            "share who work": f"{is_selected.mean():.0%}",
            "R² of the line": f"{r_squared:.3f}",
            "std. error inflated by": f"{(1 - r_squared) ** -0.5:.1f}",
        }
