"""Lesson 10: the slopes of the diabetes data along λ, and how well they predict."""

from typing import override

import numpy as np
import pandas as pd

import mlekit as mk
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY
from mlekit.regression.cross_validation import compute_cv_losses
from mlekit.widgets.controls import Choice, Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

DECADES = np.linspace(0, 5, 101)
LAMS = 10**DECADES
CURVE_STYLES = {
    "bmi": (RED, "-"),
    "s5": (GREEN, "--"),
    "bp": (ORANGE, "-."),
    "s1": (PURPLE, ":"),
    "s3": (SKY, (0, (3, 1, 1, 1, 1, 1))),
}
NOISE_COLUMN_COUNTS, PENALTIES = [0, 30, 150], ["lasso", "ridge"]


class PenaltyPath(Widget):
    """Choose a penalty for the diabetes data, with and without useless columns."""

    controls = {
        "lam": Slider("penalty λ", 1, 1e5, 1e4, step=0.05, log=True),
        "junk": Stops("junk columns", NOISE_COLUMN_COUNTS, 0),
        "penalty": Choice("penalty", PENALTIES, "lasso"),
    }
    panels = [("penalty λ", "slope per standard deviation"), ("penalty λ", "mean squared error")]

    @override
    def prepare(self) -> None:
        self.curves = {
            (j, penalty): self.fit_path(j, penalty)
            for j in NOISE_COLUMN_COUNTS
            for penalty in PENALTIES
        }

    def fit_path(self, junk: int, penalty: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the standardised slopes and the training and validation errors at every λ."""
        X = mk.datasets.load("diabetes")
        y = X.pop("target")
        X = X.join(pd.DataFrame(np.random.default_rng(1).normal(size=(junk, len(y))).T))
        path = {"lasso": mk.lasso, "ridge": mk.ridge}[penalty](y, X, LAMS, standardize=True)
        residuals = y.to_numpy() - path.params.to_numpy() @ path.design.X.T
        errors = compute_cv_losses(path.design, path.method, True, LAMS, folds=10, seed=0)
        slopes = path.params.iloc[:, 1:] * X.std(ddof=0).to_numpy()
        return slopes, errors.assign(own=np.mean(residuals**2, axis=1))

    @override
    def backdrop(self, axes: Panels, junk: int, penalty: str) -> None:
        (path_ax, error_ax), (slopes, errors) = axes, self.curves[junk, penalty]
        if junk:
            path_ax.plot(LAMS, slopes.to_numpy()[:, 10:], color=GREY, lw=0.4, alpha=0.5)
        for name in slopes.columns[:10]:
            colour, dashes = CURVE_STYLES.get(name, (BLACK, "-"))
            width, label = (2.2, name) if name in CURVE_STYLES else (0.7, None)
            path_ax.plot(
                LAMS, slopes[name].to_numpy(), color=colour, ls=dashes, lw=width, label=label
            )
        error_ax.plot(LAMS, errors.loss.to_numpy(), color=BLUE, lw=2, label="rows held out")
        error_ax.plot(LAMS, errors.own.to_numpy(), "--", color=BLUE, lw=2, label="rows fitted")
        path_ax.set(xscale="log", xlim=(0.8, 1.2e5), ylim=(-55, 50), title="The path")
        error_ax.set(xscale="log", xlim=(0.8, 1.2e5), ylim=(1000, 6500), title="Prediction error")
        for ax in axes:
            ax.minorticks_off()

    @override
    def draw(self, axes: Panels, lam: float, junk: int, penalty: str) -> Readout:
        slopes, errors = self.curves[junk, penalty]
        i = int(abs(DECADES - np.log10(lam)).argmin())
        is_nonzero, validation_error, training_error = (
            slopes.to_numpy()[i] != 0,
            errors.loss.iloc[i],
            errors.own.iloc[i],
        )
        for ax in axes:
            ax.axvline(LAMS[i], color=BLACK, ls=":")
            Handle(ax, LAMS[i], np.dot(ax.get_ylim(), [0.92, 0.08]), lambda x, _: {"lam": x})
        axes[1].plot(
            [LAMS[i]] * 2, [validation_error, training_error], "o", color=BLUE, ms=9, mec="white"
        )
        best_index = errors.loss.to_numpy().argmin()
        return {
            "real columns kept": f"{is_nonzero[:10].sum()} of 10",
            "junk kept": f"{is_nonzero[10:].sum()} of {junk}",
            "error on rows fitted": f"{training_error:.0f}",
            "on rows held out": f"{validation_error:.0f}",
            "note": f"The error on rows held out is least at λ = {LAMS[best_index]:.0f}.",
        }
