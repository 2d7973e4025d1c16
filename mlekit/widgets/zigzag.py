"""Lesson 11: Frank-Wolfe's steps, its zigzag, and the duality gap that bounds its error."""

from typing import override

import numpy as np

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, RED
from mlekit.display.table import format_number
from mlekit.widgets.controls import Choice, Steps, Switch
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.hull import PLANE_LABELS, TOWN_NAMES, TOWNS, draw_hull
from mlekit.widgets.marks import dot

TARGETS = {"outside the hull": (4.6, 6.7), "inside the hull": (4.6, 5.6)}
ZOOM_LIMITS = {"outside the hull": (4.4, 5.0, 5.75, 6.35), "inside the hull": (4.4, 4.8, 5.3, 5.7)}
START = np.array([1.0, 0, 0, 0, 0])
MIN_PLOTTED_ERRORS = {"outside the hull": 1e-4, "inside the hull": 1e-13}  # of the axis of errors
MAX_ITERATIONS = 60
ZERO_GAP_TOLERANCE = 1e-14  # a gap or an error below this is zero


class Zigzag(Widget):
    """Step through Frank-Wolfe, with and without away steps."""

    controls = {
        "step": Steps("step", MAX_ITERATIONS, 8, milliseconds=350),
        "where": Choice("target", list(TARGETS), "outside the hull"),
        "away": Switch("allow away steps"),
    }
    panels = [PLANE_LABELS, ("close-up", ""), ("step", "error and its bound")]
    widths = (1.25, 0.9, 1.1)

    @remember
    def search(self, where: str, away: bool) -> tuple[Array, Array, Array]:
        """After each step: the weights, the duality gap, and the objective less its minimum."""
        method = "away-step" if away else "frank-wolfe"
        fit = mk.convex_fit(
            TOWNS, TARGETS[where], method=method, start=START, max_iter=MAX_ITERATIONS
        )
        excess = fit.search.trace.value - mk.convex_fit(TOWNS, TARGETS[where]).objective
        return fit.search.path.to_numpy(), fit.search.trace.criterion.to_numpy(), excess.to_numpy()

    @override
    def last_step(self, where: str, away: bool) -> int:
        return len(self.search(where, away)[0]) - 1

    @override
    def backdrop(self, axes: Panels, where: str) -> None:
        plane, zoom_ax, errors = axes
        draw_hull(plane)
        plane.plot(*TARGETS[where], "*", color=ORANGE, ms=15, mec=BLACK, mew=0.6, label="target")
        plane.set(xlim=(1.3, 7.7), ylim=(2, 7.2))
        left, right, low, high = ZOOM_LIMITS[where]
        plane.fill([left, right, right, left], [low, low, high, high], fill=False, color=GREY)
        zoom_ax.fill(*TOWNS[:, :4], facecolor=BLUE + "22", edgecolor=BLUE + "88")
        zoom_ax.set(xlim=(left, right), ylim=(low, high), xticks=[], yticks=[], aspect="equal")
        dot(zoom_ax, *TARGETS[where], "*", color=ORANGE, ms=15, mec=BLACK, mew=0.6)
        zoom_ax.spines[:].set(visible=True, color=GREY)
        errors.set(
            xlim=(-1, MAX_ITERATIONS + 1), yscale="log", ylim=(MIN_PLOTTED_ERRORS[where], 200)
        )
        errors.minorticks_off()
        errors.yaxis.set_major_formatter("{x:g}")

    @override
    def draw(self, axes: Panels, step: int, where: str, away: bool) -> Readout:
        plane, zoom_ax, errors = axes
        weights, gaps, excess = (record[: step + 1] for record in self.search(where, away))
        path = TOWNS @ weights.T
        plane.plot(*path, color=BLUE, lw=1.3, label="path of the fit")
        zoom_ax.plot(*path, color=BLUE, lw=1, marker="o", ms=5, markevery=[-1])
        readout = {}
        for name, record, colour, dashes in [
            ("duality gap", gaps, RED, "-"),
            ("true error", excess, GREEN, "--"),
        ]:
            errors.plot(
                np.maximum(record, ZERO_GAP_TOLERANCE), dashes, color=colour, lw=2, label=name
            )
            dot(errors, step, max(record[-1], ZERO_GAP_TOLERANCE), color=colour, ms=6)
            readout[name] = format_number(record[-1] * (record[-1] > ZERO_GAP_TOLERANCE))

        note = "Converged: the duality gap certifies that next to nothing is left to gain."
        if step < self.last_step(where, away) or step == MAX_ITERATIONS:
            note = "It has not converged within the iteration limit."
        if step < self.last_step(where, away):
            change = self.search(where, away)[0][step + 1] - weights[-1]
            # A step towards a town raises one weight; a step away raises all the others.
            towards = np.count_nonzero(change > 0) == 1
            town = change.argmax() if towards else change.argmin()
            plane.plot(*zip(path[:, -1], TOWNS[:, town]), "--", color=GREY, lw=1)
            note = f"The next step is {'towards' if towards else 'away from'} {TOWN_NAMES[town]}."
        return readout | {"weight on P": f"{weights[-1, 0]:.3f}", "note": note}
