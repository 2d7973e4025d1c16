"""Lesson 10: where the contours of least squares meet the lasso's diamond and ridge's circle."""

from typing import override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREY, ORANGE
from mlekit.regression.homotopy import compute_lasso_slopes
from mlekit.regression.ridge import compute_ridge_slopes
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

OLS_FIRST_SLOPE = 2.0  # the least squares estimate of β₁
ANGLES = np.linspace(0, 2 * np.pi, 121)
CIRCLE = np.array([np.cos(ANGLES), np.sin(ANGLES)])
PENALTIES = {"lasso": (compute_lasso_slopes, 1, ORANGE), "ridge": (compute_ridge_slopes, 2, BLUE)}


def make_design_matrix(correlation: float) -> Array:
    """Two columns of length one with that correlation."""
    return np.array([[1, correlation], [0, np.sqrt(1 - correlation**2)]])


def compute_contour(X: Array, centre: Array, radius: float) -> Array:
    """The slopes β at which ‖X (β − centre)‖ = radius, all of which fit equally well."""
    return centre[:, None] + radius * np.linalg.solve(X, CIRCLE)


class Diamond(Widget):
    """Raise the price of large slopes, and see where each penalty takes them."""

    controls = {
        "lam": Slider("penalty λ", 0, 3.5, 1.0, step=0.05),
        "second": Slider("OLS slope β₂", -1.5, 1.5, 0.8, step=0.1),
        "correlation": Slider("correlation", -0.8, 0.8, 0.0, step=0.1),
    }
    panels = [("slope β₁", "slope β₂")] * 2
    height = 370

    @override
    def backdrop(self, axes: Panels, second: float, correlation: float) -> None:
        X, ols_slopes = make_design_matrix(correlation), np.array([OLS_FIRST_SLOPE, second])
        lams = np.r_[0, np.geomspace(0.01, 100, 200)]
        for ax, (name, (solve, _, colour)) in zip(axes, PENALTIES.items()):
            ax.axhline(0, color=GREY, lw=0.8)
            ax.axvline(0, color=GREY, lw=0.8)
            for radius in (0.5, 1, 1.5, 2):
                ax.plot(*compute_contour(X, ols_slopes, radius), color=GREY, lw=0.6, alpha=0.5)
            ax.plot(*solve(X, X @ ols_slopes, lams).T, ":", color=colour, lw=2)
            ax.plot(
                *ols_slopes, "+", color=BLACK, ms=11, mew=2, label="OLS" if ax is axes[0] else None
            )
            ax.set(xlim=(-3, 4.5), ylim=(-2.85, 2.85), aspect="equal", title=name.capitalize())

    @override
    def draw(self, axes: Panels, lam: float, second: float, correlation: float) -> Readout:
        X, ols_slopes = make_design_matrix(correlation), np.array([OLS_FIRST_SLOPE, second])
        readout, zero_count = {}, 0
        for ax, (name, (solve, power, colour)) in zip(axes, PENALTIES.items()):
            beta = solve(X, X @ ols_slopes, np.array([lam]))[0]
            outline = CIRCLE / np.linalg.norm(CIRCLE, power, axis=0) * np.linalg.norm(beta, power)
            ax.fill(*outline, color=colour, alpha=0.3)
            ax.plot(
                *compute_contour(X, ols_slopes, float(np.linalg.norm(X @ (beta - ols_slopes)))),
                color=BLACK,
                lw=1.2,
            )
            ax.plot(*beta, "o", color=colour, ms=10, mec=BLACK, label=name)
            Handle(ax, OLS_FIRST_SLOPE, second, lambda _, y: {"second": y})
            readout[f"{name} slopes"] = ", ".join(f"{b:z.2f}" if b else "0" for b in beta)
            zero_count = zero_count or int(np.sum(beta == 0))
        description = ["both variables", "one variable: it sits on a corner", "no variable"][
            zero_count
        ]
        return readout | {"note": f"The lasso keeps {description}."}
