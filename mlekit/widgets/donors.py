"""Lesson 12: synthetic California, with donors on and off and a penalty on the weights."""

from typing import override

import numpy as np

import mlekit as mk
from mlekit.convex.result import sort_nonzero_weights
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.widgets.controls import Several, Stops
from mlekit.widgets.frame import Panels, Readout, Widget

SALES = mk.datasets.load("prop99").pivot(index="year", columns="state", values="cigsale")
STATES = tuple(SALES.columns.drop("California"))
TREATMENT_YEAR, MAX_BARS = 1989, 7


class Donors(Widget):
    """Choose which states may stand in for California."""

    controls = {
        "lam": Stops("penalty λ", [0, 100, 300, 1_000, 3_000, 10_000, 100_000, 1_000_000], 0),
        "donors": Several("donors", STATES, STATES),
    }
    panels = [("year", "packs per person"), ("weight", "")]
    widths = (1.9, 1)
    height = 290

    @override
    def backdrop(self, axes: Panels) -> None:
        paths, bars = axes
        paths.plot(SALES["California"], color=BLUE, lw=2.4, label="California")
        paths.axvline(TREATMENT_YEAR, color=GREY, ls=":")
        paths.set(ylim=(30, 165))
        bars.set(xlim=(0, 1), ylim=(MAX_BARS - 0.4, -0.6), yticks=[])

    @override
    def draw(self, axes: Panels, lam: float, donors: tuple[str, ...]) -> Readout:
        paths, bars = axes
        if not donors:
            return {"note": "Tick at least one state."}
        pool, is_pre_treatment = SALES[list(donors)], SALES.index < TREATMENT_YEAR
        weights = mk.convex_fit(
            pool[is_pre_treatment], SALES["California"][is_pre_treatment], lam
        ).weights
        synthetic = pool @ weights
        gap = SALES["California"] - synthetic
        if synthetic.max() > 165:
            paths.set_ylim(30, 310)
        else:
            paths.set_ylim(30, 165)
        paths.plot(synthetic, "--", color=ORANGE, lw=2.4, label="synthetic California")

        nonzero_weights = sort_nonzero_weights(weights)
        bar_lengths = dict(nonzero_weights.iloc[: MAX_BARS - (len(nonzero_weights) > MAX_BARS)])
        if len(nonzero_weights) > MAX_BARS:
            bar_lengths[f"{len(nonzero_weights) - len(bar_lengths)} others"] = 1 - sum(
                bar_lengths.values()
            )
        bars.hlines(
            range(len(bar_lengths)), 0, list(bar_lengths.values()), color=ORANGE, lw=15, alpha=0.55
        )
        for row, (state, weight) in enumerate(bar_lengths.items()):
            bars.text(0.015, row, f"{state} {weight:.2f}", color=BLACK, fontsize=11, va="center")
        return {
            "effect, 1989 to 2000": f"{gap[~is_pre_treatment].mean():z.1f} packs",
            "MSPE before 1989": f"{np.mean(gap[is_pre_treatment] ** 2):.1f}",
            "states with weight": f"{len(nonzero_weights)} of {len(donors)}",
        }
