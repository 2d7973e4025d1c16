"""Lesson 08: the Wald, likelihood-ratio and score tests as three measurements of one curve."""

from typing import override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE
from mlekit.widgets.controls import Choice, Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle, dot

WORKING_COUNT, SAMPLE_SIZE = 7, 29  # in the Mroz data, of those with two or more children under six
SHARE = WORKING_COUNT / SAMPLE_SIZE
CRITICAL_VALUE, MAX_BAR_HEIGHT, MIN_PLOTTED_LOGLIK = 3.841, 20, -9.5
# Ways to write the share θ, each with its derivative.
PARAMETERIZATIONS = {
    "share θ": (lambda t: t, lambda t: 1.0),
    "odds θ/(1−θ)": (lambda t: t / (1 - t), lambda t: (1 - t) ** -2),
    "log-odds": (lambda t: np.log(t / (1 - t)), lambda t: 1 / (t * (1 - t))),
    "inverse 1/θ": (lambda t: 1 / t, lambda t: -(t**-2)),
}


def compute_relative_loglik(share: Array | float, n: int) -> Array | float:
    """The log-likelihood at a share, less its maximum."""
    return n * (SHARE * np.log(share / SHARE) + (1 - SHARE) * np.log((1 - share) / (1 - SHARE)))


class ThreeDistances(Widget):
    """Move the null value, and watch three tests measure how far it is from the estimate."""

    controls = {
        "null": Slider("null value θ₀", 0.06, 0.6, 0.5),
        "n": Stops("women n", [SAMPLE_SIZE, 4 * SAMPLE_SIZE, 16 * SAMPLE_SIZE], SAMPLE_SIZE),
        "form": Choice("Wald test of", list(PARAMETERIZATIONS), "share θ"),
    }
    panels = [("share who work, θ", "log-likelihood, less its maximum"), ("", "statistic")]
    widths = (1.8, 1)

    @override
    def backdrop(self, axes: Panels, n: int) -> None:
        curve, bars = axes
        grid = np.linspace(0.02, 0.68, 400)
        curve.plot(grid, compute_relative_loglik(grid, n), color=BLACK)
        curve.plot(SHARE, 0, "o", color=BLACK, zorder=5)
        curve.set(xlim=(0, 0.68), ylim=(MIN_PLOTTED_LOGLIK, 1), title="One curve")
        bars.axhline(
            CRITICAL_VALUE, color=GREY, ls="--", lw=1.2, label="5% critical value", zorder=3
        )
        bars.set_xticks(range(3), ["Wald", "LR", "score"])
        bars.set(xlim=(-0.6, 2.6), ylim=(0, MAX_BAR_HEIGHT), title="Three statistics")

    @override
    def draw(self, axes: Panels, null: float, n: int, form: str) -> Readout:
        curve, bars = axes
        g, derivative = PARAMETERIZATIONS[form]
        height, slope = (
            float(compute_relative_loglik(null, n)),
            n * (SHARE - null) / (null * (1 - null)),
        )
        statistics = {
            "Wald": (g(SHARE) - g(null)) ** 2 / (derivative(SHARE) ** 2 * SHARE * (1 - SHARE) / n),
            "LR": -2 * height,
            "score": slope**2 * null * (1 - null) / n,
        }
        curve.plot([SHARE, null], [0, 0], color=BLUE, lw=3.5, label="Wald: across")
        curve.plot(
            [null, null], [0, height], color=ORANGE, lw=3.5, dashes=(2, 0.6), label="LR: down"
        )
        tangent_offsets = np.array([-0.06, 0.06]) * np.sqrt(SAMPLE_SIZE / n)
        tangent = null + tangent_offsets, height + slope * tangent_offsets
        curve.plot(*tangent, color=GREEN, lw=3.5, dashes=(0.8, 0.5), label="score: slope")
        dot(curve, null, height, color=BLACK, mfc="white")
        Handle(curve, null, 0, lambda x, _: {"null": x})
        heights = np.minimum(list(statistics.values()), MAX_BAR_HEIGHT)
        bars.bar(range(3), heights, width=0.6, color=[BLUE, ORANGE, GREEN])
        # These bars go on beyond the panel.
        clipped_indices = np.flatnonzero(heights == MAX_BAR_HEIGHT)
        bars.plot(clipped_indices, heights[clipped_indices] - 1.2, "^", color="white", ms=10)

        rejecting = [name for name, statistic in statistics.items() if statistic > CRITICAL_VALUE]
        verdict = {0: "No test rejects", 3: "All three reject"}.get(len(rejecting))
        note = (
            f"{verdict} at 5%." if verdict else f"Rejected at 5% by {' and '.join(rejecting)} only."
        )
        if height < MIN_PLOTTED_LOGLIK:
            note += " The null value is far down the curve, below the picture."
        return {name: f"{value:z.2f}" for name, value in statistics.items()} | {"note": note}
