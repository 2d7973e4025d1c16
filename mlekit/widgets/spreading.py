"""Lesson 11: a penalty spreads the weights, and cross-validation says how far it should."""

from typing import override

import numpy as np

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

GRID = np.logspace(-1, 3, 41)


def noisy_towns(seed: int = 0) -> tuple[Array, Array]:
    """Sales in 12 years in 20 towns, and in a target. The first 8 towns share its trend."""
    rng = np.random.default_rng(seed)
    trends = np.r_[np.ones(8), np.linspace(1.2, 2.5, 12)]
    years = np.arange(1.0, 13)
    return np.outer(years, trends) + rng.normal(size=(12, 20)), years + rng.normal(size=12)


class Spreading(Widget):
    """Raise the penalty, and watch the weights spread and the two errors part."""

    controls = {"lam": Slider("penalty λ", 0.1, 1000, 0.1, step=0.1, log=True)}
    panels = [("town", "weight"), ("penalty λ", "mean squared error")]

    @override
    def prepare(self) -> None:
        self.A, self.b = noisy_towns()
        self.validation_errors = mk.convex_fit(self.A, self.b, GRID).cv.to_numpy()
        self.fits = [mk.convex_fit(self.A, self.b, lam) for lam in GRID]
        self.training_errors = np.array([fit.rss / len(self.b) for fit in self.fits])

    @override
    def backdrop(self, axes: Panels) -> None:
        bars, errors = axes
        bars.axvspan(0.4, 8.5, color=GREEN, alpha=0.12, lw=0, label="towns with the target's trend")
        bars.set(xlim=(0.4, 20.6), ylim=(0, 0.3), xticks=[1, 5, 10, 15, 20])
        errors.plot(
            GRID, self.training_errors, "--", color=BLUE, lw=2, label="years used in the fit"
        )
        errors.plot(GRID, self.validation_errors, color=BLUE, lw=2, label="years left out")
        errors.set(xscale="log", ylim=(0, 1.08 * self.validation_errors.max()))
        errors.minorticks_off()

    @override
    def draw(self, axes: Panels, lam: float) -> Readout:
        bars, errors = axes
        index, best_index = np.abs(np.log(GRID / lam)).argmin(), self.validation_errors.argmin()
        weights = self.fits[index].weights
        bars.vlines(np.arange(1, 21), 0, weights, color=BLUE, lw=9)
        errors.plot(
            [GRID[index]] * 2,
            [self.training_errors[index], self.validation_errors[index]],
            "o:",
            color=BLACK,
        )
        Handle(errors, GRID[index], self.validation_errors[index], lambda x, _: {"lam": x})
        note = f"A {'larger' if index < best_index else 'smaller'} λ would predict better."
        return {
            "towns used": f"{np.count_nonzero(weights)}",
            "error in the fit": f"{self.training_errors[index]:.2f}",
            "error in years left out": f"{self.validation_errors[index]:.2f}",
            "note": "This λ predicts best." if index == best_index else note,
        }
