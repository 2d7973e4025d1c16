"""Lesson 00: fit a probit curve to real data by hand."""

from typing import override

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, RED
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle, dot

SLOPES = np.linspace(-0.04, 0.16, 81)
MIN_PLOTTED_LOGLIK = -800  # of the axis of log-likelihoods
HANDLE_EXPERIENCE = 12  # the years of experience at which the curve has its second handle


def compute_probit_index(share: float) -> float:
    """The index at which the curve has that height. A handle can be dragged beyond 0 and 1."""
    return ndtri(np.clip(share, 0, 1))


class WhoWorks(Widget):
    """Fit the chance of working to years of experience, by hand."""

    controls = {
        "slope": Slider("slope", SLOPES[0], SLOPES[-1], 0.0, step=0.002),
        "intercept": Slider("intercept", -1.5, 1, -0.8, step=0.02),
    }
    panels = [("years of work experience", "share who work"), ("slope", "log-likelihood")]
    widths = (1.4, 1)

    @override
    def prepare(self) -> None:
        groups = mk.datasets.load("mroz").groupby("exper").inlf.agg(["size", "sum"])
        self.years = groups.index.to_numpy()
        self.women, self.working = groups.to_numpy().T
        fit = mk.mle(lambda beta: self.loglik(*beta), np.zeros(2))
        self.max_loglik = float(self.loglik(*fit.params))

    def loglik(self, intercept: float, slope: Array | float) -> Array:
        index = intercept + np.multiply.outer(slope, self.years)
        return log_ndtr(index) @ self.working + log_ndtr(-index) @ (self.women - self.working)

    @override
    def backdrop(self, axes: Panels) -> None:
        data, loglik_ax = axes
        label = "women (larger dot: more)"
        share = self.working / self.women
        data.scatter(self.years, share, 4 * self.women, color=BLUE, alpha=0.55, lw=0, label=label)
        data.set(xlim=(-2.5, 46), ylim=(-0.05, 1.05), title="The data and your curve")
        loglik_ax.axhline(self.max_loglik, color=BLACK, ls="--", lw=1, label="the best possible")
        loglik_ax.set(
            xlim=(-0.045, 0.165), ylim=(MIN_PLOTTED_LOGLIK, -440), title="How well it fits"
        )

    @override
    def draw(self, axes: Panels, slope: float, intercept: float) -> Readout:
        data, loglik_ax = axes
        years, loglik = np.linspace(0, 45, 60), float(self.loglik(intercept, slope))
        data.plot(years, ndtr(intercept + slope * years), color=RED, lw=2.5, label="your curve")
        loglik_ax.plot(SLOPES, self.loglik(intercept, SLOPES), color=GREY, label="other slopes")
        dot(loglik_ax, slope, loglik, color=RED, ms=9)
        Handle(
            data, 0, ndtr(intercept), lambda _, share: {"intercept": compute_probit_index(share)}
        )
        middle = ndtr(intercept + slope * HANDLE_EXPERIENCE)
        Handle(
            data,
            HANDLE_EXPERIENCE,
            middle,
            lambda _, share: {
                "slope": (compute_probit_index(share) - intercept) / HANDLE_EXPERIENCE
            },
        )
        Handle(loglik_ax, slope, max(loglik, MIN_PLOTTED_LOGLIK), lambda x, _: {"slope": x})
        loglik_gap = self.max_loglik - loglik
        return {
            "your log-likelihood": f"{loglik:.1f}",
            "the best possible": f"{self.max_loglik:.1f}",
            "note": "You have found the maximum."
            if loglik_gap < 0.5
            else f"{loglik_gap:.1f} to go.",
        }
