"""Lesson 05: how often each kind of interval covers a slope, when the model's noise is wrong."""

from collections.abc import Mapping
from typing import override

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.special import ndtri

from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, RED
from mlekit.widgets.controls import Slider, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember

SAMPLE_COUNT, RESAMPLE_COUNT = 1000, 199
CRITICAL_VALUE = ndtri(0.975)
COLOURS = {
    "Hessian": ORANGE,
    "OPG": PURPLE,
    "sandwich": BLUE,
    "bootstrap": GREEN,
    "clustered": RED,
}
PANELS = [("x", "y"), ("kind of 95% interval", "coverage, %")]


def fit_slopes(x: Array, y: Array) -> tuple[Array, Array]:
    """The slope and the residuals of each sample, which is a row. Each x has mean zero."""
    slope = np.sum(x * y, axis=-1) / np.sum(x**2, axis=-1)
    return slope, y - y.mean(axis=-1, keepdims=True) - slope[:, None] * x


def compute_standard_errors(x: Array, residuals: Array) -> dict[str, Array]:
    """The normal model's Hessian and sandwich standard errors for the slope, in each sample."""
    x_sum_of_squares, squares = np.sum(x**2, axis=-1), residuals**2
    return {
        "Hessian": np.sqrt(squares.mean(axis=-1) / x_sum_of_squares),
        "sandwich": np.sqrt(np.sum(x**2 * squares, axis=-1)) / x_sum_of_squares,
    }


def compute_opg_standard_error(x: Array, residuals: Array) -> Array:
    """The slope's standard error from the outer product of the scores of β₀, β₁ and σ."""
    sigma = np.sqrt(np.mean(residuals**2, axis=-1, keepdims=True))
    z = residuals / sigma
    scores = np.stack([z, z * x, z**2 - 1], axis=1)
    return sigma[:, 0] * np.sqrt(np.linalg.inv(scores @ scores.swapaxes(1, 2))[:, 1, 1])


def compute_bootstrap_interval(x: Array, y: Array, weights: Array) -> Array:
    """Percentile intervals for the slope. A row of `weights` is one resample, and sums to 1."""
    centred = x - (weights @ x)[:, None]
    slope_weights = weights * centred / np.sum(weights * centred**2, axis=1, keepdims=True)
    tail = round(0.025 * (len(weights) + 1))
    return np.sort(y @ slope_weights.T, axis=1)[:, [tail - 1, -tail]].T


def draw_coverage_axes(ax: Axes, kinds: list[str]) -> None:
    ax.axhline(95, color=BLACK, lw=1, ls="--", label="nominal 95%", zorder=3)
    ax.set_xticks(range(len(kinds)), kinds)
    ax.set(xlim=(-0.6, len(kinds) - 0.4), ylim=(0, 102), title=f"{SAMPLE_COUNT:,} samples")


def draw_coverage_bars(ax: Axes, covered: Mapping[str, Array]) -> dict[str, str]:
    """Draw the fraction of samples that each kind of interval covers, and return it as text."""
    rates = {kind: hits.mean() for kind, hits in covered.items()}
    heights, colours = [100 * s for s in rates.values()], [COLOURS[kind] for kind in rates]
    ax.bar(range(len(rates)), heights, width=0.65, color=colours)
    return {kind: f"{share:.0%}" for kind, share in rates.items()}


class UnevenNoise(Widget):
    """Move the noise to the ends of the line or to its middle, and measure the coverage."""

    controls = {
        "tilt": Slider("noise at the ends", -2, 2, 2.0, step=0.1),
        "n": Stops("observations n", [15, 30, 60, 120, 250], 120),
    }
    panels = PANELS
    kinds = ["Hessian", "OPG", "sandwich", "bootstrap"]

    @remember
    def simulate_samples(self, n: int) -> tuple[Array, Array, Array]:
        rng = np.random.default_rng(0)
        weights = rng.multinomial(n, np.full(n, 1 / n), RESAMPLE_COUNT) / n
        return np.linspace(-1, 1, n), rng.normal(size=(SAMPLE_COUNT, n)), weights

    @override
    def backdrop(self, axes: Panels) -> None:
        data, bars = axes
        data.axline((0, 0), slope=1, color=BLACK, lw=1.5, label="true line")
        data.set(xlim=(-1.05, 1.05), ylim=(-8.5, 8.5), yticks=range(-8, 9, 4), title="One sample")
        draw_coverage_axes(bars, self.kinds)

    @override
    def draw(self, axes: Panels, tilt: float, n: int) -> Readout:
        data, bars = axes
        x, standard_noise, weights = self.simulate_samples(n)
        sigma = np.exp(2 * tilt * x**2)
        sigma /= np.sqrt(np.mean(sigma**2))  # the noise moves, but its average variance stays 1
        noise = sigma * standard_noise
        estimation_errors, residuals = fit_slopes(x, noise)
        standard_errors = compute_standard_errors(x, residuals) | {
            "OPG": compute_opg_standard_error(x, residuals)
        }
        covered = {
            kind: abs(estimation_errors) <= CRITICAL_VALUE * error
            for kind, error in standard_errors.items()
        }
        lower, upper = compute_bootstrap_interval(x, noise, weights)
        covered["bootstrap"] = (lower <= 0) & (upper >= 0)

        band = x - 2 * sigma, x + 2 * sigma
        data.fill_between(x, *band, color=GREY, alpha=0.25, lw=0, label="± 2σ of the true noise")
        data.plot(x, x + noise[0], "o", color=BLACK, ms=3, mew=0)
        return draw_coverage_bars(bars, {kind: covered[kind] for kind in self.kinds}) | {
            "note": f"The slope estimates have standard deviation {estimation_errors.std():.2f}. "
            "The mean standard error is "
            f"{standard_errors['Hessian'].mean():.2f} by the Hessian and "
            f"{standard_errors['sandwich'].mean():.2f} by the sandwich."
        }


class Clusters(Widget):
    """Let the observations of a cluster share their noise, and measure the coverage."""

    controls = {
        "shared": Slider("shared noise", 0, 0.9, 0.5, step=0.05),
        "count": Stops("clusters G", [4, 6, 10, 20, 40, 80], 40),
    }
    panels = PANELS
    n = 240

    @remember
    def simulate_samples(self, count: int) -> tuple[Array, Array, Array]:
        """The regressor, which a cluster shares, and the clusters' and the points' own noise."""
        rng = np.random.default_rng(0)
        x, common = np.linspace(-1, 1, count), rng.normal(size=(SAMPLE_COUNT, count))
        size = self.n // count
        return x.repeat(size), common.repeat(size, axis=1), rng.normal(size=(SAMPLE_COUNT, self.n))

    @override
    def backdrop(self, axes: Panels) -> None:
        data, bars = axes
        data.axline((0, 0), slope=1, color=BLACK, lw=1.5, label="true line")
        data.set(xlim=(-1.1, 1.1), ylim=(-4.5, 4.5), title=f"One sample of {self.n}")
        draw_coverage_axes(bars, ["Hessian", "sandwich", "clustered"])

    @override
    def draw(self, axes: Panels, shared: float, count: int) -> Readout:
        data, bars = axes
        x, common, idiosyncratic = self.simulate_samples(count)
        noise = np.sqrt(shared) * common + np.sqrt(1 - shared) * idiosyncratic
        estimation_errors, residuals = fit_slopes(x, noise)
        sums = (x * residuals).reshape(SAMPLE_COUNT, count, -1).sum(axis=2)
        clustered = np.sqrt(np.sum(sums**2, axis=1) * count / (count - 1)) / (x @ x)
        standard_errors = compute_standard_errors(x, residuals) | {"clustered": clustered}

        points = np.column_stack([x, x + noise[0]])
        cluster_lines = LineCollection(
            list(points.reshape(count, -1, 2)), colors=GREY, label="a cluster"
        )
        data.add_collection(cluster_lines)
        data.plot(*points.T, "o", color=BLACK, ms=3, mew=0)
        return draw_coverage_bars(
            bars,
            {k: abs(estimation_errors) <= CRITICAL_VALUE * e for k, e in standard_errors.items()},
        ) | {
            "note": f"Each cluster has {self.n // count} observations. The slope estimates have "
            f"standard deviation {estimation_errors.std():.2f}, and the mean sandwich standard "
            f"error is {standard_errors['sandwich'].mean():.2f}."
        }
