"""Lesson 09: one outlier, and the lines that three losses fit."""

from typing import override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider, Switch
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

X = np.linspace(1, 8, 12)
Y = 2 + X + np.array([0.5, -0.7, 0.2, 0.9, -0.4, -1.0, 0.6, 0.1, -0.5, 0.8, -0.2, 0.3])
MIN_Y, MAX_Y = -15, 40


def fit_least_squares(x: Array, y: Array) -> Array:
    return np.polyfit(x, y, 1)[::-1]


def compute_pairwise_lines(x: Array, y: Array) -> tuple[Array, Array]:
    """The slope through each pair of points, and y less that slope times x, in sorted rows."""
    i, j = np.nonzero(x[:, None] < x)
    slopes = (y[j] - y[i]) / (x[j] - x[i])
    return slopes, np.sort(y - slopes[:, None] * x, axis=1)


def fit_least_absolute(x: Array, y: Array) -> Array:
    """Exact, since a best line passes through two of the points."""
    slopes, intercept_candidates = compute_pairwise_lines(x, y)
    intercepts = intercept_candidates[:, len(x) // 2]
    best_index = abs(intercept_candidates - intercepts[:, None]).sum(axis=1).argmin()
    return np.array([intercepts[best_index], slopes[best_index]])


def fit_least_median(x: Array, y: Array) -> Array:
    """The middle of the thinnest band that holds a majority of an odd number of points."""
    slopes, intercept_candidates = compute_pairwise_lines(x, y)
    bottom, top = intercept_candidates[:, : len(x) // 2 + 1], intercept_candidates[:, len(x) // 2 :]
    best_index = np.unravel_index((top - bottom).argmin(), top.shape)
    return np.array([(top[best_index] + bottom[best_index]) / 2, slopes[best_index[0]]])


FITS = {
    "OLS": (fit_least_squares, BLUE, "-"),
    "LAD": (fit_least_absolute, ORANGE, "--"),
    "median of squares": (fit_least_median, GREEN, ":"),
}


class Outlier(Widget):
    """Move one point, and see which fitted line follows it."""

    controls = {
        "height": Slider("red point's y", MIN_Y, MAX_Y, 22.0, step=0.5),
        "position": Slider("red point's x", 4.5, 30, 9.0, step=0.5),
        "median": Switch("add the median of squares"),
    }
    panels = [("x", "y"), ("the red point's y", "fitted slope")]
    widths = (1.3, 1)

    @override
    def backdrop(self, axes: Panels, position: float, median: bool) -> None:
        data, influence_ax = axes
        data.plot(X, Y, "o", color=BLACK, ms=4, zorder=3)
        data.set(xlim=(0, 31), ylim=(MIN_Y - 3, MAX_Y + 3), title="Data and fitted lines")
        heights, x = np.linspace(MIN_Y, MAX_Y, 81), np.append(X, position)
        for fit, colour, dashes in list(FITS.values())[: 2 + median]:
            slopes = [fit(x, np.append(Y, height))[1] for height in heights]
            influence_ax.plot(heights, slopes, dashes, color=colour, lw=2)
        influence_ax.axhline(1, color=GREY, lw=0.8, zorder=0)
        influence_ax.set(ylim=(-1, 2.9), title="How far the point pulls each slope")

    @override
    def draw(self, axes: Panels, height: float, position: float, median: bool) -> Readout:
        data, influence_ax = axes
        x, y = np.append(X, position), np.append(Y, height)
        readout: dict[str, str] = {}
        for name, (fit, colour, dashes) in list(FITS.items())[: 2 + median]:
            intercept, slope = fit(x, y)
            data.axline((0, intercept), slope=slope, color=colour, ls=dashes, lw=2, label=name)
            influence_ax.plot(height, slope, "o", color=colour, ms=9, mec="white")
            readout[f"{name} slope"] = f"{slope:z.2f}"
        data.plot(position, height, "o", color=RED, ms=9, mec="white", zorder=4)
        Handle(data, position, height, lambda x, y: {"position": x, "height": y})
        return readout | {"note": "The other points scatter round a line with slope 1."}
