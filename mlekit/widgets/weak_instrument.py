"""Lesson 16: an instrument fades, and its estimate stops being normal.

The samples are drawn in the limit of Staiger and Stock (1997), where n is large and the first
stage's t statistic has the mean `strength`. In its standard errors, the moment is then u − b ξ:
b is the slope less the truth, ξ = strength + v is that t statistic, and u and v are standard
normals with the correlation of the error term and the regressor.
"""

from typing import override

import numpy as np
from matplotlib.collections import LineCollection
from scipy.stats import chi2

from mlekit.display.style import BLACK, BLUE, GREY, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

SAMPLE_COUNT, PLOTTED_SAMPLE_COUNT, TRUE_SLOPE = 4000, 25, 1.0
MAX_BAR_HEIGHT = 0.7  # fraction of the samples in one bar
IRRELEVANT_INSTRUMENT_COUNTS = [0, 2, 10, 30]
AXIS_LIMITS = np.array([-1.0, 3.0])
BIN_EDGES = np.linspace(AXIS_LIMITS[0], AXIS_LIMITS[1], 41)


class WeakInstrument(Widget):
    """Weaken an instrument, or add useless ones, and watch many samples' estimates."""

    controls = {
        "strength": Slider("strength", 0, 8, 6.0, step=0.1),
        "rho": Slider("endogeneity", 0, 0.95, 0.9, step=0.05),
        "useless": Stops("useless extras", IRRELEVANT_INSTRUMENT_COUNTS, 0),
    }
    panels = [("slope β", "moment, in standard errors"), ("estimate of β", "share of samples")]

    @override
    def prepare(self) -> None:
        self.v, self.e = np.random.default_rng(16).normal(
            size=(2, SAMPLE_COUNT, 1 + IRRELEVANT_INSTRUMENT_COUNTS[-1])
        )

    @override
    def backdrop(self, axes: Panels) -> None:
        lines, histogram_ax = axes
        lines.axhline(0, color=BLACK, lw=0.8)
        lines.set(
            xlim=AXIS_LIMITS, ylim=(-9, 9), title=f"The moment in {PLOTTED_SAMPLE_COUNT} samples"
        )
        histogram_ax.axvline(TRUE_SLOPE, color=BLACK, lw=1.5, label="truth")
        histogram_ax.set(xlim=AXIS_LIMITS, ylim=(0, MAX_BAR_HEIGHT), title="Where it is zero")

    @override
    def draw(self, axes: Panels, strength: float, rho: float, useless: int) -> Readout:
        lines, histogram_ax = axes
        v, e = self.v[:, : 1 + useless], self.e[:, : 1 + useless]
        u, xi = rho * v + np.sqrt(1 - rho**2) * e, v + strength * (np.arange(1 + useless) == 0)
        slope = np.linalg.norm(xi, axis=1) * np.sign(xi[:, 0])  # of the one moment that 2SLS uses
        estimation_errors = np.vecdot(xi, u) / slope**2
        standard_errors = np.sqrt(1 - 2 * rho * estimation_errors + estimation_errors**2) / abs(
            slope
        )

        heights = slope[:PLOTTED_SAMPLE_COUNT, None] * (
            estimation_errors[:PLOTTED_SAMPLE_COUNT, None] - (AXIS_LIMITS - TRUE_SLOPE)
        )
        segments = [np.column_stack([AXIS_LIMITS, line_heights]) for line_heights in heights]
        lines.add_collection(LineCollection(segments, color=GREY, lw=0.7), autolim=False)
        exact = strength * (TRUE_SLOPE - AXIS_LIMITS)
        lines.plot(AXIS_LIMITS, exact, color=BLUE, lw=3, label="without noise")
        Handle(lines, TRUE_SLOPE - 1, strength, lambda _, height: {"strength": height})
        shares = np.histogram(TRUE_SLOPE + estimation_errors, BIN_EDGES)[0] / SAMPLE_COUNT
        histogram_ax.stairs(shares, BIN_EDGES, fill=True, color=BLUE, alpha=0.5, label="estimates")
        histogram_ax.plot(
            [TRUE_SLOPE + rho] * 2,
            [0, MAX_BAR_HEIGHT],
            "--",
            color=RED,
            lw=2,
            label="least squares",
        )
        Handle(
            histogram_ax,
            TRUE_SLOPE + rho,
            0.9 * MAX_BAR_HEIGHT,
            lambda x, _: {"rho": x - TRUE_SLOPE},
        )

        anderson_rubin_covers = np.vecdot(u, u) < chi2.ppf(0.95, 1 + useless)
        return {
            "mean first-stage F": f"{np.mean(slope**2) / (1 + useless):.1f}",
            "median estimate": f"{TRUE_SLOPE + np.median(estimation_errors):.2f}",
            "Wald covers": f"{np.mean(abs(estimation_errors) < 1.96 * standard_errors):.0%}",
            "Anderson-Rubin covers": f"{anderson_rubin_covers.mean():.0%}",
            "note": f"{1 - shares.sum():z.0%} of the estimates lie outside the picture.",
        }
