"""Lesson 07: estimates pile up on a bound, and projected intervals lose their coverage."""

from typing import Any, override

import numpy as np

from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

SAMPLE_COUNT, PLOTTED_SAMPLE_COUNT = 100_000, 400
BAR_STYLES: list[dict[str, Any]] = [
    {"facecolor": ORANGE, "hatch": "//", "edgecolor": "white"},
    {"facecolor": GREEN},
]


class NearABound(Widget):
    """Move the truth towards the bound θ₁ ≥ 0, and check the intervals for θ₂."""

    controls = {
        "truth": Slider("true θ₁", 0, 2.5, 1.0, step=0.05),
        "correlation": Slider("correlation", 0, 0.95, 0.9, step=0.05),
    }
    panels = [("estimate of θ₁", "estimate of θ₂"), ("samples", "coverage, %")]
    widths = (1.25, 1)

    @override
    def prepare(self) -> None:
        self.draws = np.random.default_rng(0).normal(size=(2, SAMPLE_COUNT))

    @override
    def backdrop(self, axes: Panels) -> None:
        estimates_ax, bars = axes
        estimates_ax.axvspan(-1, 0, color=GREY, alpha=0.15, lw=0)
        estimates_ax.set(
            xlim=(-0.7, 5.8), ylim=(-4, 4), title=f"Estimates from {PLOTTED_SAMPLE_COUNT} samples"
        )
        bars.axhline(95, color=BLACK, lw=1, ls="--", zorder=3)
        bars.set_xticks([0, 1], ["on the bound", "all"])
        bars.set(xlim=(-0.6, 1.6), ylim=(0, 102), title="95% intervals for θ₂")

    @override
    def draw(self, axes: Panels, truth: float, correlation: float) -> Readout:
        estimates_ax, bars = axes
        # Both free estimates have standard error 1, and the true θ₂ is 0.
        projected = np.sqrt(1 - correlation**2)
        unconstrained = truth + self.draws[0]
        is_active, first = unconstrained < 0, np.maximum(unconstrained, 0)
        second = correlation * (first - truth) + projected * self.draws[1]
        standard_errors = {
            "projected": np.where(is_active, projected, 1),
            "not projected": np.ones(SAMPLE_COUNT),
        }
        covered = {name: abs(second) <= 1.96 * error for name, error in standard_errors.items()}

        groups = [(~is_active, "o", BLUE, "off the bound"), (is_active, "s", RED, "on the bound")]
        for rows, marker, colour, label in groups:
            points = (
                values[:PLOTTED_SAMPLE_COUNT][rows[:PLOTTED_SAMPLE_COUNT]]
                for values in (first, second)
            )
            estimates_ax.plot(*points, marker, ms=3.5, mew=0, alpha=0.6, color=colour, label=label)
        estimates_ax.plot(truth, 0, "*", color=BLACK, mec="white", ms=15, label="truth")
        Handle(estimates_ax, truth, 0, lambda x, _: {"truth": x})
        readout = {"samples on the bound": f"{is_active.mean():.0%}"}
        for (name, hits), offset, bar_style in zip(covered.items(), (-0.2, 0.2), BAR_STYLES):
            coverage_on_bound, overall = 100 * hits[is_active].mean(), 100 * hits.mean()
            bars.bar(
                [offset, 1 + offset],
                [coverage_on_bound, overall],
                width=0.38,
                label=name,
                **bar_style,
            )
            readout[name] = f"{coverage_on_bound:.0f}% of those, {overall:.0f}% of all"
        return readout | {"note": "In the samples off the bound, the two intervals are the same."}
