"""Lesson 06: hold one coefficient of a large regression at a value, and see the others respond."""

from typing import Any, override

import numpy as np

from mlekit.arrays import Array
from mlekit.display.style import BLUE, GREY, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.marks import Handle

BETA = np.array([2.15, *[0.10, 0.50, 0.10, 0.75, 1.2] * 3])
SIGMA, N = 0.3, 50_000
LOW, HIGH = -0.5, 2.0
UNCONSTRAINED_STYLE: dict[str, Any] = {
    "marker": "o",
    "ls": "",
    "ms": 10,
    "mfc": "none",
    "mec": GREY,
}


def simulate_regression_data(correlation: float = 0.0) -> tuple[Array, Array]:
    """The lesson's y and X. Each normal column has this correlation with its two copies."""
    rng = np.random.default_rng(6)
    shared = np.random.default_rng(7).normal(size=(4, N))
    columns = [np.ones(N)]
    for _ in range(3):
        z = np.sqrt(1 - correlation) * rng.normal(size=(4, N)) + np.sqrt(correlation) * shared
        columns += [5 + 3 * z[0], rng.random(N), 2.5 + 2 * z[1], 15 + 3 * z[2], 0.7 - 0.1 * z[3]]
    X = np.column_stack(columns)
    return X @ BETA + SIGMA * rng.normal(size=N), X


class PinnedCoefficient(Widget):
    """Pin one coefficient, and see how the others respond."""

    controls = {
        "value": Slider("pinned at", LOW, HIGH, 0.0, step=0.05),
        "j": Slider("j in beta[j]", 1, 15, 14, step=1),
        "correlation": Stops("correlation", [0, 0.5, 0.9], 0),
    }
    panels = [
        ("j in beta[j], where beta[0] is the intercept", "estimate"),
        ("pinned at", "estimate"),
        ("pinned at", "estimate"),
    ]
    widths = (2.8, 1, 1)

    @remember
    def fit_unconstrained(self, correlation: float) -> tuple[Array, Array, float]:
        """The OLS coefficients, (XᵀX)⁻¹ and the residual sum of squares."""
        y, X = simulate_regression_data(correlation)
        inverse = np.linalg.inv(X.T @ X)
        beta = inverse @ (X.T @ y)
        return beta, inverse, np.sum((y - X @ beta) ** 2)

    def fit_constrained(self, value: float, j: int, correlation: float) -> tuple[Array, float]:
        """The estimates of β and σ when coefficient j is held at the value."""
        beta, inverse, rss = self.fit_unconstrained(correlation)
        shift = (value - beta[j]) / inverse[j, j]
        return beta + shift * inverse[j], np.sqrt((rss + shift**2 * inverse[j, j]) / N)

    @override
    def backdrop(self, axes: Panels, j: int, correlation: float) -> None:
        slopes, intercept, noise = axes
        unconstrained = self.fit_unconstrained(correlation)[0]
        slopes.plot(range(1, 16), unconstrained[1:], **UNCONSTRAINED_STYLE, label="free")
        slopes.set_xticks(range(1, 16), map(str, range(1, 16)), fontsize="small")
        slopes.set(xlim=(0.4, 15.6), ylim=(-1.4, 2.3), title="The 15 slopes")
        grid = np.linspace(LOW, HIGH, 101)
        betas, sigmas = zip(*[self.fit_constrained(value, j, correlation) for value in grid])
        intercept.plot(grid, [beta[0] for beta in betas], color=BLUE, lw=1)
        intercept.plot(unconstrained[j], unconstrained[0], **UNCONSTRAINED_STYLE)
        intercept.set(xlim=(LOW - 0.2, HIGH + 0.2), ylim=(-20, 24), title="The intercept")
        noise.plot(grid, sigmas, color=BLUE, lw=1)
        noise.plot(
            unconstrained[j],
            self.fit_constrained(unconstrained[j], j, correlation)[1],
            **UNCONSTRAINED_STYLE,
        )
        noise.set(xlim=(LOW - 0.2, HIGH + 0.2), ylim=(0, 6.3), title="σ")

    @override
    def draw(self, axes: Panels, value: float, j: int, correlation: float) -> Readout:
        slopes, intercept, noise = axes
        unconstrained, _, rss = self.fit_unconstrained(correlation)
        beta, sigma = self.fit_constrained(value, j, correlation)
        slopes.vlines(range(1, 16), unconstrained[1:], beta[1:], color=GREY, lw=1)
        slopes.plot(range(1, 16), beta[1:], "o", ms=5, color=BLUE, label="under the constraint")
        slopes.plot(j, value, "s", ms=8, color=RED, label="pinned")
        slopes.axvline(j, color=RED, ls=":", lw=0.8)
        Handle(slopes, j, value, lambda _, y: {"value": y})
        Handle(slopes, j, -1.15, lambda x, _: {"j": x})
        intercept.plot(value, beta[0], "o", ms=6, color=BLUE)
        noise.plot(value, sigma, "o", ms=6, color=BLUE)
        return {
            "intercept": f"{beta[0]:z.2f}",
            "σ": f"{sigma:.3f}",
            "log-likelihood lost": f"{N / 2 * np.log(N * sigma**2 / rss):z,.0f}",
            "note": f"The truth: beta[{j}] is {BETA[j]:g}, the intercept 2.15 and σ 0.3.",
        }
