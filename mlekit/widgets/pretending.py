"""Lesson 12: pretend that another state was treated, or that the treatment came earlier."""

from typing import override

import numpy as np
from matplotlib.collections import LineCollection

import mlekit as mk
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.widgets.controls import Choice, Slider
from mlekit.widgets.donors import SALES, TREATMENT_YEAR
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

FIRST_PLACEBO_YEAR = 1980
MAX_PLOTTED_RATIO = 3e4  # where the infinite ratio of a perfect fit is drawn


class Pretending(Widget):
    """Pretend that the law was passed in another state, or in another year."""

    controls = {
        "year": Slider("first year", FIRST_PLACEBO_YEAR, TREATMENT_YEAR, TREATMENT_YEAR, step=1),
        "state": Choice("treated state", list(SALES.columns), "California"),
    }
    panels = [("year", "gap, packs per person"), ("rank", "MSPE after / MSPE before")]
    widths = (1.5, 1)

    @override
    def prepare(self) -> None:
        fit = mk.synthetic_control(
            mk.datasets.load("prop99"), unit="state", time="year", outcome="cigsale",
            treated="California", start=TREATMENT_YEAR,
        )  # fmt: skip
        self.placebos = {TREATMENT_YEAR: fit.placebos()}
        for year in range(FIRST_PLACEBO_YEAR, TREATMENT_YEAR):
            self.placebos[year] = fit.placebo_in_time(year).placebos()

    @override
    def backdrop(self, axes: Panels) -> None:
        gaps, ranking = axes
        gaps.axhline(0, color=BLACK, lw=0.8)
        gaps.set(xlim=(1969.5, 2000.5))
        ranking.set(xlim=(-0.5, 40.5), xticks=[1, 10, 20, 30, 39], yscale="log", ylim=(0.02, 5e4))
        ranking.minorticks_off()

    @override
    def draw(self, axes: Panels, year: int, state: str) -> Readout:
        gaps, ranking = axes
        placebos = self.placebos[year]
        years, ratios, row = placebos.gaps.index, placebos.ratios, placebos.table.loc[state]
        rank, colour = ratios.index.get_loc(state) + 1, BLUE if state == "California" else ORANGE

        lines = [np.column_stack([years, gap]) for gap in placebos.gaps.to_numpy().T]
        gaps.add_collection(LineCollection(lines, colors=GREY, lw=0.6, alpha=0.6))
        gaps.axvline(year, color=BLACK, ls=":")
        gaps.plot(years, placebos.gaps[state].to_numpy(), color=colour, lw=2.6)
        gaps.set_ylim(-45, 65 if placebos.gaps[state].max() < 65 else 115)
        Handle(gaps, year, -37, lambda x, _: {"year": x})
        heights = np.minimum(ratios.to_numpy(), MAX_PLOTTED_RATIO)
        ranking.plot(np.arange(1, 40), heights, "o", color=GREY, ms=4, label="all states")
        ranking.plot(rank, heights[rank - 1], "o", color=colour, ms=10, label=state)

        note = (
            "Proposition 99 itself." if state == "California" else f"{state} had no such programme."
        )
        return {
            "mean gap after": f"{row.effect:z.1f}",
            "MSPE before": f"{row.pre_mspe:.2f}",
            "ratio": f"{row.ratio:.2f}",
            "rank": f"{rank} of 39",
            "note": note
            if year == TREATMENT_YEAR
            else f"No law began in {year}. The data stop in 1988.",
        }
