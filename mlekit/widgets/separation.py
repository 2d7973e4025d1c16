"""Lesson 04: two classes move apart until the logit's maximum disappears."""

from typing import override

import numpy as np
from scipy import special

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle, dot

SLOPES = np.linspace(-1, 12, 131)
GRID = np.linspace(-5.5, 5.5, 441)


def make_classes(gap: float, class_size: int) -> tuple[Array, Array]:
    """Outcomes and regressor: two normal classes, evenly spread, with their centres `gap` apart.

    They mirror each other, so the best intercept is zero at every slope.
    """
    ones = gap / 2 + special.ndtri((np.arange(class_size) + 0.5) / class_size)
    return np.repeat([0.0, 1.0], class_size), np.concatenate([-ones, ones])


class Separation(Widget):
    """Pull two classes apart, and watch the logit's maximum."""

    controls = {
        "gap": Slider("gap", 0, 5, 1.0, step=0.1),
        "each": Stops("points per class", [5, 10, 20, 40], 10),
    }
    panels = [("x", "y, and its fitted chance"), ("slope β₁", "log-likelihood per point")]
    widths = (1.2, 1)

    @override
    def backdrop(self, axes: Panels) -> None:
        data, curve = axes
        data.axvline(0, color=GREY, lw=0.6)
        data.set(xlim=GRID[[0, -1]], ylim=(-0.08, 1.08), title="The data and the best curve")
        curve.axhline(0, color=BLACK, lw=1, ls=":", label="a perfect fit")
        curve.set(xlim=SLOPES[[0, -1]], ylim=(-1, 0.06), title="The log-likelihood")

    @override
    def draw(self, axes: Panels, gap: float, each: int) -> Readout:
        data, curve = axes
        y, x = make_classes(gap, each)
        signed = (2 * y - 1) * x
        is_misclassified = signed < 0
        groups = [
            (~is_misclassified, "o", GREY, "points"),
            (is_misclassified, "X", ORANGE, "on the wrong side"),
        ]
        for rows, marker, colour, label in groups:
            data.plot(x[rows], y[rows], marker, color=colour, ms=8, mew=0, alpha=0.8, label=label)
        Handle(data, gap / 2, 1, lambda centre, _: {"gap": 2 * centre})
        Handle(data, -gap / 2, 0, lambda centre, _: {"gap": -2 * centre})
        heights = special.log_expit(np.outer(SLOPES, signed)).mean(axis=1)
        curve.plot(SLOPES, heights, color=BLUE, lw=2.5)

        count = {"points on the wrong side": str(is_misclassified.sum())}
        try:
            fit = mk.logit(y, x)
        except mk.EstimationError as error:
            data.plot(GRID, GRID > 0, "--", color=RED, lw=2, label="best curve")
            note = f'The kit says "{error.cause}": a steeper curve always fits better.'
            return count | {"slope": "infinite", "standard error": "none", "note": note}
        slope = fit.params["X1"]
        data.plot(GRID, special.expit(slope * GRID), color=RED, lw=2, label="best curve")
        dot(curve, slope, special.log_expit(slope * signed).mean(), color=RED, mec="white", ms=9)
        return count | {
            "slope": f"{slope:z.2f}",
            "standard error": f"{fit.std_errors['X1']:.2f}",
            "note": "A steeper curve would make the points on the wrong side too surprising.",
        }
