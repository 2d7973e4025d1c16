"""Lesson 16: three moments for two parameters, and the weights that determine the estimate."""

from typing import override

import numpy as np
from scipy.stats import chi2

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, RED
from mlekit.widgets.controls import Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

X = np.array([[1.0, -1], [1, 0], [1, 1]])  # a constant, and each group's mean of x
VARIANCES = np.array([0.01, 0.01, 0.1])  # of the groups' moments
# The combination of the moments that no line can change.
OVERIDENTIFYING_COMBINATION = np.array([1.0, -2, 1])
GROUP_STYLES = [("A", BLUE, "s", "--"), ("B", GREEN, "^", "-."), ("C", ORANGE, "D", ":")]
SLOPES = np.array([0.85, 2.3])


def estimate_line(means: Array, weights: Array) -> tuple[Array, float]:
    """The intercept and slope that minimise Σ wⱼ gⱼ², and the slope's standard error."""
    A = np.linalg.solve(X.T * weights @ X, X.T * weights)
    return A @ means, float(np.sqrt(A[1] ** 2 @ VARIANCES))


def compute_implied_weights(means: Array, beta: Array) -> dict[str, float]:
    """The weights that make beta the estimate: each wⱼ gⱼ must be proportional to its entry of
    OVERIDENTIFYING_COMBINATION."""
    if abs(gap := OVERIDENTIFYING_COMBINATION @ means) < 1e-9:
        return {}
    weights = OVERIDENTIFYING_COMBINATION**2 / np.maximum(
        OVERIDENTIFYING_COMBINATION * (means - X @ beta) / gap, 1e-3
    )
    return {"a": weights[0] / weights[1], "c": weights[2] / weights[1]}


class ThreeLines(Widget):
    """Weight three moments that cannot all be zero."""

    controls = {
        "a": Slider("weight of A", 0.01, 100, 1.0, step=0.05, log=True),
        "c": Slider("weight of C", 0.01, 100, 1.0, step=0.05, log=True),
        "top": Slider("mean y in C", 2, 3.2, 2.6, step=0.02),
    }
    panels = [("mean of x", "mean of y"), ("intercept β₀", "slope β₁")]

    @override
    def backdrop(self, axes: Panels) -> None:
        axes[0].set(xlim=(-1.3, 1.3), ylim=(-1.3, 4), title="The data: three groups")
        axes[1].set(xlim=(0.9, 1.68), ylim=SLOPES, title="The parameters: three moments")

    @override
    def draw(self, axes: Panels, a: float, c: float, top: float) -> Readout:
        data, plane = axes
        means = np.array([0, 1, top])
        beta, standard_error = estimate_line(means, np.array([a, 1, c]))
        for x, y, variance, (name, colour, marker, dashes) in zip(
            X[:, 1], means, VARIANCES, GROUP_STYLES
        ):
            data.vlines(x, *(y + np.array([-1.96, 1.96]) * variance**0.5), color=colour, lw=2)
            data.plot(x, y, marker, color=colour, ms=7, label=name)
            plane.plot(y - x * SLOPES, SLOPES, dashes, color=colour, lw=2, label=f"{name} is met")
        intersections = np.array(
            [np.linalg.solve(X[pair], means[pair]) for pair in ([0, 1], [1, 2], [0, 2])]
        )
        plane.fill(*intersections.T, color=GREY, alpha=0.15, lw=0)
        ends = np.array([-1.3, 1.3])
        data.plot(ends, beta[0] + beta[1] * ends, color=BLACK, lw=1.5, label="fitted line")
        plane.plot(*beta, "o", color=RED, mec="white", ms=9, label="estimate")
        Handle(data, 1, top, lambda _, y: {"top": y})
        Handle(
            plane, beta[0], beta[1], lambda *point: compute_implied_weights(means, np.array(point))
        )

        J = (OVERIDENTIFYING_COMBINATION @ means) ** 2 / (
            OVERIDENTIFYING_COMBINATION**2 @ VARIANCES
        )
        efficient_standard_error = estimate_line(means, 1 / VARIANCES)[1]
        note = "B has weight 1. " + (
            "No other weights give a smaller standard error."
            if standard_error < 1.0005 * efficient_standard_error
            else f"The best weights would give a standard error of {efficient_standard_error:.3f}."
        )
        return {
            "slope": f"{beta[1]:.2f}",
            "its standard error": f"{standard_error:.3f}",
            "J, under the best weights": f"{J:.1f}",
            "its p-value": f"{chi2.sf(J, 1):.3f}",
            "note": note,
        }
