"""Lesson 07: a constraint on returns to scale, the collapsed ellipse, and the multiplier."""

from typing import override

import numpy as np

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, RED
from mlekit.widgets.controls import Choice, Slider
from mlekit.widgets.frame import Panels, Readout, Widget
from mlekit.widgets.marks import Handle

LOW, HIGH = 0.98, 1.10
CONSTRAINT_ROW = np.array([1.0, 1.0])  # capital + labour
HANDLE_CAPITAL = 0.33  # the elasticity of capital at which the constraint has its handle
MULTIPLIER_NOTES = {
    "≤ q": " The multiplier is the gain from raising q, which is the slope.",
    "≥ q": " The multiplier is the gain from lowering q, which is minus the slope.",
}
STATES = mk.datasets.load("munnell").query("year == 1986")
LOGS = np.log(STATES[["output", "capital", "labour"]].to_numpy())
LOGS -= LOGS.mean(axis=0)  # centring removes the intercept
Y, X = LOGS[:, 0], LOGS[:, 1:]
OLS_BETA = np.linalg.lstsq(X, Y)[0]


class ConstraintLine(Widget):
    """Move a constraint across the estimates of a production function."""

    controls = {
        "q": Slider("sum q", LOW, HIGH, float(CONSTRAINT_ROW @ OLS_BETA), step=0.002),
        "relation": Choice("capital + labour", ["= q", "≤ q", "≥ q"], "= q"),
    }
    panels = [("elasticity of capital", "elasticity of labour"), ("sum q", "log-likelihood")]

    @override
    def prepare(self) -> None:
        self.n, self.inverse = len(Y), np.linalg.inv(X.T @ X)
        self.beta = OLS_BETA
        self.rss = np.sum((Y - X @ self.beta) ** 2)
        self.sum_variance_factor = CONSTRAINT_ROW @ self.inverse @ CONSTRAINT_ROW

    def compute_variance(self, total: Array | float) -> Array:
        """The estimate of σ² when the two elasticities add up to `total`."""
        return (
            self.rss + (total - CONSTRAINT_ROW @ self.beta) ** 2 / self.sum_variance_factor
        ) / self.n

    def loglik(self, total: Array | float) -> Array:
        return -self.n / 2 * (np.log(2 * np.pi * self.compute_variance(total)) + 1)

    def compute_constrained_sum(self, q: Array | float, relation: str) -> Array:
        """The sum of the elasticities at the constrained maximum."""
        low, high = -np.inf if relation == "≤ q" else q, np.inf if relation == "≥ q" else q
        return np.clip(CONSTRAINT_ROW @ self.beta, low, high)

    @override
    def backdrop(self, axes: Panels, relation: str) -> None:
        plane, profile = axes
        angle = np.linspace(0, 2 * np.pi, 100)
        covariance_factor = np.linalg.cholesky(self.rss / self.n * self.inverse)
        ellipse = self.beta[:, None] + 1.96 * covariance_factor @ [np.cos(angle), np.sin(angle)]
        plane.fill(*ellipse, facecolor=(BLUE, 0.2), edgecolor=BLUE, lw=1)
        plane.plot(*self.beta, "o", color=BLUE, label="free estimate")
        title = (
            "The ellipse collapses onto the line" if relation == "= q" else "One side is ruled out"
        )
        plane.set(xlim=(0.07, 0.43), ylim=(0.62, 0.93), title=title)
        grid = np.linspace(LOW - 0.005, HIGH + 0.005, 131)
        profile.plot(grid, self.loglik(self.compute_constrained_sum(grid, relation)), color=BLACK)
        max_loglik = self.loglik(CONSTRAINT_ROW @ self.beta)
        profile.set(
            xlim=grid[[0, -1]],
            ylim=(max_loglik - 15, max_loglik + 3),
            title="The best fit for each q",
        )

    @override
    def draw(self, axes: Panels, q: float, relation: str) -> Readout:
        plane, profile = axes
        total = float(self.compute_constrained_sum(q, relation))
        shift, is_active = (
            (total - CONSTRAINT_ROW @ self.beta) / self.sum_variance_factor,
            total == q,
        )
        beta, slope = (
            self.beta + shift * self.inverse @ CONSTRAINT_ROW,
            -shift / self.compute_variance(total),
        )
        direction = np.array([1.0, -1.0])
        standard_error = np.sqrt(
            self.compute_variance(total) / (direction @ np.linalg.solve(self.inverse, direction))
        )

        capital_limits = np.array([0.0, 0.6])
        plane.plot(capital_limits, q - capital_limits, color=GREY, lw=1.2, label="constraint")
        if relation == "= q":
            ends = beta[:, None] + 1.96 * standard_error * np.outer(direction, [-1, 1])
            plane.plot(*ends, color=RED, lw=4, alpha=0.6, solid_capstyle="butt")
        else:
            plane.fill_between(
                capital_limits,
                q - capital_limits,
                2 if relation == "≤ q" else 0,
                color=GREY,
                alpha=0.15,
            )
        plane.plot(*beta, "o", color=RED, mec="white", ms=8, label="constrained estimate")
        tangent_offsets = np.array([-0.02, 0.02])
        height = float(self.loglik(total))
        profile.plot(
            q + tangent_offsets,
            height + slope * tangent_offsets,
            color=GREEN,
            lw=3,
            label="tangent",
        )
        profile.plot(q, height, "o", color=RED, mec="white", ms=8)
        Handle(
            plane,
            HANDLE_CAPITAL,
            q - HANDLE_CAPITAL,
            lambda capital, labour: {"q": capital + labour},
        )
        Handle(profile, q, height, lambda x, _: {"q": x})

        readout = {
            "capital": f"{beta[0]:.3f}",
            "labour": f"{beta[1]:.3f}",
            "slope of the tangent": f"{slope:z.0f}",
            "multiplier": f"{slope if relation == '= q' else abs(slope):z.0f}",
            "log-likelihood lost": f"{self.loglik(CONSTRAINT_ROW @ self.beta) - height:z.2f}",
        }
        if relation == "= q":
            free = np.sqrt(self.rss / self.n * self.inverse.diagonal())
            note = (
                f"Standard errors: {free[0]:.4f} and {free[1]:.4f} free, "
                f"both {standard_error:.4f} here."
            )
        else:
            effect = "is active" if is_active else "is inactive, so its multiplier is 0"
            note = f"The grey side is ruled out. The constraint {effect}."
            if is_active:
                note += MULTIPLIER_NOTES[relation]
        return readout | {"note": note}
