"""Lesson 11: a target in and out of the hull, and the weights that come closest to it."""

from typing import override

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull

import mlekit as mk
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Switch
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

TOWN_NAMES = list("PQRST")
TOWNS = np.array([[2.0, 3.0, 6.5, 7.0, 4.5], [2.5, 6.0, 6.5, 3.0, 4.0]])  # a column for each
PLANE_LABELS = ("sales in year 1", "sales in year 2")


def draw_hull(ax: Axes) -> None:
    """The towns as points in the plane, and all their weighted averages."""
    vertices = TOWNS[:, ConvexHull(TOWNS.T).vertices]
    ax.fill(*vertices, facecolor=BLUE + "22", edgecolor=BLUE + "88", label="the hull")
    ax.plot(*TOWNS, "o", color=BLACK, ms=5)
    for name, point in zip(TOWN_NAMES, TOWNS.T):
        offset = (-14 if point[0] < 4 else 7, -9 if point[1] < 5 else 2)
        ax.annotate(name, (point[0], point[1]), offset, textcoords="offset points", fontsize=12)
    ax.set_aspect("equal")


class Hull(Widget):
    """Move a target in and out of the hull of five towns."""

    controls = {
        "first": Slider("target, year 1", 0.5, 9.5, 9.0, step=0.1),
        "second": Slider("target, year 2", 0.5, 9.5, 5.5, step=0.1),
        "free": Switch("allow negative weights"),
    }
    panels = [PLANE_LABELS, ("town", "weight")]

    @override
    def backdrop(self, axes: Panels) -> None:
        plane, bars = axes
        draw_hull(plane)
        plane.set(xlim=(0, 10), ylim=(0, 10))
        bars.axhline(0, color=BLACK, lw=0.8)
        bars.set(xlim=(-0.6, 4.6), ylim=(-1.5, 1.9), xticks=range(5), xticklabels=TOWN_NAMES)

    @override
    def draw(self, axes: Panels, first: float, second: float, free: bool) -> Readout:
        plane, bars = axes
        target = np.array([first, second])
        fit = mk.convex_fit(TOWNS, target)
        x = (
            np.linalg.lstsq(np.vstack([TOWNS, np.ones(5)]), [*target, 1])[0]
            if free
            else fit.weights
        )
        fitted = TOWNS @ x

        for town, weight in zip(TOWNS.T, x):
            colour, dashes = (BLUE, "-") if weight >= 0 else (RED, "--")
            plane.plot(*zip(town, fitted), dashes, color=colour, lw=5 * abs(weight))
        plane.plot(*zip(fitted, target), ":", color=GREY)
        plane.plot(*fitted, "o", color=BLUE, ms=12, mec="white", label="weighted average")
        plane.plot(*target, "*", color=ORANGE, ms=15, mec=BLACK, mew=0.6, label="target")
        Handle(plane, first, second, lambda x, y: {"first": x, "second": y})
        bar_container = bars.bar(range(5), x, color=[BLUE if weight > 0 else RED for weight in x])
        bars.bar_label(bar_container, fmt="{:z.2f}", padding=2)

        if free:
            note = "With negative weights every target is matched, however unlike the towns it is."
        elif fit.rss > 1e-12:
            note = "Outside the hull: the fit stops at the edge, and the miss shows."
        elif fit.unique:
            note = "On the edge of the hull: a perfect fit, by one set of weights."
        else:
            note = "Inside the hull: many weights fit perfectly. These are the most even."
        return {
            "distance from the target": f"{np.linalg.norm(fitted - target):.2f}",
            "towns used": f"{np.count_nonzero(x.round(9))}",
            "note": note,
        }
