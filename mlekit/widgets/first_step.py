"""Lesson 18: the first step's sampling error, and the second step's intervals.

The first step estimates π, whose true value is 1. The second regresses y on π̂z, so its estimate is
the slope of y on z divided by π̂. Both slopes are drawn from their joint normal distribution.
"""

from typing import override

import numpy as np
from scipy.special import ndtri

from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

SAMPLE_COUNT, PLOTTED_SAMPLE_COUNT = 10_000, 25
SLOPE_STD_ERROR = 0.1  # of the slope of y on z
CRITICAL_VALUE = ndtri(0.975)
PI_LIMITS, BETA_LIMITS = (0.4, 1.6), (-0.6, 3.0)
RANGE_BAR_HEIGHT = -0.45  # the y coordinate of the bar that spans ± 2 standard errors of π̂


class FirstStep(Widget):
    """Change the first step's precision, and see which intervals cover the truth."""

    controls = {
        "first_std_error": Slider("std. error of π", 0, 0.2, 0.02, step=0.01),
        "beta": Slider("true β", 0, 1.5, 1.0, step=0.05),
        "correlation": Slider("correlation", -0.9, 0.9, 0.0, step=0.1),
    }
    panels = [("first step's estimate of π", "estimate of β"), ("sample", "95% interval for β")]

    @override
    def prepare(self) -> None:
        self.draws = np.random.default_rng(18).normal(size=(2, SAMPLE_COUNT))

    @override
    def backdrop(self, axes: Panels) -> None:
        estimates_ax, intervals_ax = axes
        estimates_ax.set(xlim=PI_LIMITS, ylim=BETA_LIMITS, title="The two estimates")
        intervals_ax.set(
            xlim=(0, PLOTTED_SAMPLE_COUNT + 1), ylim=BETA_LIMITS, title="The intervals"
        )

    @override
    def draw(
        self, axes: Panels, first_std_error: float, beta: float, correlation: float
    ) -> Readout:
        estimates_ax, intervals_ax = axes
        first_draws, independent_draws = self.draws
        second_draws = correlation * first_draws + np.sqrt(1 - correlation**2) * independent_draws
        pi_estimates = 1 + first_std_error * first_draws
        estimates = (beta + SLOPE_STD_ERROR * second_draws) / pi_estimates
        inherited = estimates * first_std_error
        variances = SLOPE_STD_ERROR**2 + inherited * (inherited - 2 * correlation * SLOPE_STD_ERROR)
        naive_margins = CRITICAL_VALUE * SLOPE_STD_ERROR / pi_estimates
        corrected_margins = CRITICAL_VALUE * np.sqrt(variances) / pi_estimates

        plotted, grid = slice(PLOTTED_SAMPLE_COUNT), np.linspace(*PI_LIMITS)
        estimates_ax.plot(grid, beta / grid, "--", color=GREY, label="first step's error alone")
        estimates_ax.plot(pi_estimates[plotted], estimates[plotted], "o", color=BLACK, ms=3.5)
        range_ends = 1 + 2 * first_std_error * np.array([-1, 1])
        estimates_ax.plot(range_ends, [RANGE_BAR_HEIGHT] * 2, "|-", color=GREY, lw=2)
        Handle(
            estimates_ax,
            range_ends[1],
            RANGE_BAR_HEIGHT,
            lambda x, _: {"first_std_error": (x - 1) / 2},
        )

        positions = np.arange(1, PLOTTED_SAMPLE_COUNT + 1)
        for label, margins, colour, width in [
            ("naive (thick)", naive_margins, ORANGE, 5),
            ("corrected (thin)", corrected_margins, BLUE, 1.5),
        ]:
            lower, upper = (estimates - margins)[plotted], (estimates + margins)[plotted]
            intervals_ax.vlines(positions, lower, upper, color=colour, lw=width, label=label)
        intervals_ax.axhline(beta, color=BLACK, lw=1, label="truth")
        Handle(intervals_ax, 0, beta, lambda _, y: {"beta": y})

        distances = abs(estimates - beta)
        return {
            "naive covers": f"{np.mean(distances < naive_margins):.0%}",
            "corrected covers": f"{np.mean(distances < corrected_margins):.0%}",
            "corrected ÷ naive width": f"{np.median(corrected_margins / naive_margins):.2f}",
        }
