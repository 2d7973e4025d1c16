"""Lesson 14: a change in one fare, and who switches under the logit and the nested logit."""

from typing import override

import numpy as np
from scipy.special import log_softmax, logsumexp

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLUE, GREY, ORANGE
from mlekit.widgets.controls import Choice, Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

MODES = ["air", "train", "bus", "car"]
IS_GROUND_MODE = np.array([False, True, True, True])
COST_INDEX = 3  # the index of the cost among the coefficients
CHANGES = np.linspace(-100, 100, 21)  # per cent of the fare
MODEL_STYLES = {"logit": (BLUE, "-", ""), "nested logit": (ORANGE, "--", "//")}


def compute_log_probabilities(v: Array, lam: float) -> Array:
    """The nested logit with the ground modes in one nest. λ = 1 gives the logit."""
    inclusive = logsumexp(v[:, IS_GROUND_MODE] / lam, axis=1, keepdims=True)
    return log_softmax(np.where(IS_GROUND_MODE, v / lam + (lam - 1) * inclusive, v), axis=1)


class WhoSwitches(Widget):
    """Change one fare for the 210 travellers, and see who switches to what."""

    controls = {
        "change": Slider("fare change, %", -100, 100, -50, step=5),
        "mode": Choice("whose fare", MODES, "train"),
    }
    panels = [("change in the fare, %", "travellers"), ("", "change in travellers")]

    @override
    def prepare(self) -> None:
        travel = mk.datasets.load("travel_mode")
        constants = [travel["mode"] == mode for mode in MODES[:3]]
        X = np.column_stack([*constants, travel.gc, travel.ttme, constants[0] * travel.hinc])
        X, chosen = X.reshape(-1, 4, 6), travel.choice.to_numpy().reshape(-1, 4) == 1
        self.fares = travel.invc.to_numpy().reshape(-1, 4)

        def loglike(beta: Array, lam: float = 1.0) -> Array:
            return compute_log_probabilities(X @ beta, lam)[chosen]

        # The local search alone, so that the widget appears at once. It finds the lesson's fits.
        beta = mk.mle(loglike, np.zeros(6), starts=0).params.to_numpy()
        start, bounds = {"beta": beta, "lam": 1.0}, {"lam": (0.05, None)}
        nested = mk.mle(loglike, start, bounds=bounds, starts=0).params.to_numpy()
        self.models = {
            "logit": (X @ beta, beta[COST_INDEX], 1.0),
            "nested logit": (X @ nested[:6], nested[COST_INDEX], nested[6]),
        }

    def compute_demand(self, model: str, mode: str, change: float) -> Array:
        """The expected number of travellers by each mode."""
        v, cost, lam = self.models[model]
        dollars = self.fares * (np.array(MODES) == mode) * change / 100
        return np.exp(compute_log_probabilities(v + cost * dollars, lam)).sum(axis=0)

    @override
    def backdrop(self, axes: Panels, mode: str) -> None:
        curve, bars = axes
        for model, (colour, dashes, _) in MODEL_STYLES.items():
            numbers = [
                self.compute_demand(model, mode, change)[MODES.index(mode)] for change in CHANGES
            ]
            curve.plot(CHANGES, numbers, dashes, color=colour, lw=2, label=model)
        curve.set(xlim=(-105, 105), ylim=(0, 115), title=f"Demand for travel by {mode}")
        bars.axhline(0, color=GREY, lw=1)
        bars.set(xlim=(-0.6, 3.6), ylim=(-40, 50), title="Who switches")
        bars.set_xticks(range(4), MODES)

    @override
    def draw(self, axes: Panels, change: int, mode: str) -> Readout:
        curve, bars = axes
        j, readout = MODES.index(mode), {}
        for offset, (model, (colour, _, hatch)) in zip((-0.2, 0.2), MODEL_STYLES.items()):
            demand_change = self.compute_demand(model, mode, change) - self.compute_demand(
                model, mode, 0
            )
            bars.bar(
                np.arange(4) + offset, demand_change, 0.38, color=colour, hatch=hatch, label=model
            )
            readout[model] = ", ".join(f"{name} {n:+z.1f}" for name, n in zip(MODES, demand_change))
        Handle(
            curve, change, self.compute_demand("logit", mode, change)[j], lambda x, _: {"change": x}
        )
        return readout
