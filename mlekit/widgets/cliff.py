"""Lesson 09: the lasso's path when the loss is squared, and its discontinuity when it is not."""

from typing import override

import numpy as np

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

X = np.random.default_rng(0).random((100, 3))
NOISE = np.random.default_rng(1).normal(size=100)
TRUE_SLOPES = np.array([1.0, 2.0, -1.0])
AXIS_MAXIMA = (20, 3.1)  # of the two axes of λ
CURVE_STYLES = {"β₁": (BLUE, "-"), "β₂": (ORANGE, "--"), "β₃": (GREEN, "-.")}


class Cliff(Widget):
    """The same penalty, added to the squared length of the residuals and to their length."""

    controls = {
        "lam": Slider("unsquared λ", 0.1, 3.0, 1.0, step=0.05),
        "noise": Slider("noise σ", 0, 1, 0.0, step=0.05),
    }
    panels = [("penalty λ", "slope")] * 2

    @remember
    def compute_paths(self, noise: float) -> tuple[Array, Array, Array]:
        """Return each textbook λ, the unsquared λ with the same fit, and the slopes of that fit.

        The gradient of ‖r‖ is that of ½‖r‖² divided by ‖r‖, so the second λ is the first / ‖r‖.
        """
        y, lams = X @ TRUE_SLOPES + noise * NOISE, np.r_[1e-6, np.linspace(0.02, 60, 3000)]
        values = mk.lasso(y, X, lams).params.to_numpy()
        residual_norms = np.linalg.norm(y - values[:, :1] - values[:, 1:] @ X.T, axis=1)
        return lams, np.maximum.accumulate(lams / residual_norms), values[:, 1:]

    @override
    def backdrop(self, axes: Panels, noise: float) -> None:
        *lams, slopes = self.compute_paths(noise)
        titles = ["Textbook: ½‖r‖₂² + λ‖β‖₁", "Unsquared: ‖r‖₂ + λ‖β‖₁"]
        for ax, x, end, title in zip(axes, lams, AXIS_MAXIMA, titles):
            ax.axhline(0, color=GREY, lw=0.8)
            for y, (name, (colour, dashes)) in zip(slopes.T, CURVE_STYLES.items()):
                label = name if ax is axes[0] else None
                ax.plot(np.r_[0, x], np.r_[y[0], y], dashes, color=colour, lw=2, label=label)
            ax.set(xlim=(-0.02 * end, 1.02 * end), ylim=(-1.6, 2.6), title=title)

    @override
    def draw(self, axes: Panels, lam: float, noise: float) -> Readout:
        textbook, unsquared, slopes = self.compute_paths(noise)
        lam_max = textbook[slopes.any(axis=1).argmin()]  # the smallest λ with all slopes zero
        equivalent_lam = min(float(np.interp(lam, unsquared, textbook)), lam_max)
        beta = [np.interp(lam, unsquared, column) for column in slopes.T]
        for ax, x in zip(axes, (equivalent_lam, lam)):
            ax.axvline(x, color=BLACK, ls=":")
            ax.plot([x] * 3, beta, "o", color=BLACK, ms=6)
        Handle(axes[1], lam, -1.35, lambda x, _: {"lam": x})
        return {
            "slopes": ", ".join(f"{b:z.2f}" for b in beta),
            "textbook λ with the same fit": f"{equivalent_lam:.1f}"
            + " or more" * bool(equivalent_lam == lam_max),
        }
