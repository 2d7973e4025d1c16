"""Lesson 09: a population of candidate lines, generation by generation."""

import itertools
from typing import override

import numpy as np
from matplotlib.collections import LineCollection

import mlekit as mk
from mlekit.arrays import Array
from mlekit.display.style import BLACK, BLUE, ORANGE, RED
from mlekit.widgets.controls import Choice, Slider, Steps, Stops
from mlekit.widgets.frame import Panels, Readout, Widget, remember
from mlekit.widgets.outlier import fit_least_absolute, fit_least_median, fit_least_squares

# Thirteen points near the line 2 + 3x, and a second group of six near -4 - 3x.
X = np.concatenate([np.linspace(-1, 2, 13), np.linspace(-0.6, 1.9, 6)])
Y = np.where(np.arange(19) < 13, 2 + 3 * X, -4 - 3 * X) + 0.7 * np.sin(2.4 * np.arange(19))
LOSSES = {
    "OLS": mk.losses.norm(2),
    "LAD": mk.losses.absolute(),
    "median of squares": mk.losses.median_of_squares(),
}
EXACT_SOLVERS = {
    "OLS": fit_least_squares,
    "LAD": fit_least_absolute,
    "median of squares": fit_least_median,
}
BOX, MAX_GENERATIONS = (-10, 10), 40
SMALL_POPULATION_SIZE = 4
COLLAPSE_TOLERANCE = 0.05  # members whose coefficients differ by less than this have collapsed
MAX_LOSS_RATIO = 1.02  # a loss within this factor of the minimum counts as success


def compute_loss(lines: Array, loss: str) -> Array:
    """The loss of each (intercept, slope) along the last axis."""
    return LOSSES[loss](Y - lines[..., :1] - lines[..., 1:] * X)


def simulate_small_population(loss: str, seed: int) -> list[Array]:
    """The generations of four members, each against the trial vector a + (b − c) / 2.

    `minimize` rejects so small a population, because it often converges prematurely.
    """
    rng = np.random.default_rng(seed)
    history = [rng.uniform(*BOX, size=(SMALL_POPULATION_SIZE, 2))]
    for _ in range(MAX_GENERATIONS):
        lines = history[-1].copy()
        for i in range(SMALL_POPULATION_SIZE):
            a, b, c = rng.permutation(np.delete(lines, i, axis=0))
            trial = np.clip(a + (b - c) / 2, *BOX)
            if compute_loss(trial, loss) < compute_loss(lines[i], loss):
                lines[i] = trial
        history.append(lines)
    return history


class Generations(Widget):
    """Watch a population of lines close in on the best one."""

    controls = {
        "generation": Steps("generation", MAX_GENERATIONS, 0, milliseconds=350),
        "loss": Choice("loss", list(LOSSES), "LAD"),
        "method": Choice("method", ["evolution", "ring-evolution"], "evolution"),
        "members": Stops("members", [SMALL_POPULATION_SIZE, 8, 12, 20, 50], 20),
        "seed": Slider("seed", 0, 9, 0, step=1),
    }
    panels = [("x", "y"), ("intercept β₀", "slope β₁")]

    @override
    def prepare(self) -> None:
        self.min_loss = {
            loss: float(compute_loss(fit(X, Y), loss)) for loss, fit in EXACT_SOLVERS.items()
        }

    @remember
    def simulate_population(self, loss: str, method: str, members: int, seed: int) -> list[Array]:
        if members == SMALL_POPULATION_SIZE:
            return simulate_small_population(loss, seed)
        generation = itertools.count()
        search = mk.minimize(
            lambda lines: compute_loss(lines, loss),
            bounds=[BOX, BOX],
            vectorized=True,
            method=method,
            population=members,
            seed=seed,
            restarts=0,
            callback=lambda _: next(generation) == MAX_GENERATIONS,
        )
        return list(search.populations.values())

    @override
    def backdrop(self, axes: Panels, loss: str) -> None:
        data, surface = axes
        data.set(xlim=(-1.2, 2.2), ylim=(-14, 14), title="Each member is a line")
        grid = np.stack(np.meshgrid(*[np.linspace(*BOX, 121)] * 2), axis=-1)
        height = compute_loss(grid, loss)
        levels = np.quantile(height, [0, 0.002, 0.01, 0.03, 0.07, 0.13, 0.22, 0.35, 0.5, 0.7, 1])
        shades = [(BLUE, alpha) for alpha in np.linspace(0.6, 0.02, 10)]
        surface.contourf(grid[..., 0], grid[..., 1], height, levels, colors=shades)
        surface.set(xlim=(-10.4, 10.4), ylim=(-10.4, 10.4), title="The loss: bluer is lower")

    @override
    def draw(
        self, axes: Panels, generation: int, loss: str, method: str, members: int, seed: int
    ) -> Readout:
        data, surface = axes
        history = self.simulate_population(loss, method, members, seed)
        lines = history[min(generation, len(history) - 1)]
        values = compute_loss(lines, loss)
        intercept, slope = lines[values.argmin()]

        segments = [[(x, b0 + b1 * x) for x in data.get_xlim()] for b0, b1 in lines]
        data.add_collection(LineCollection(segments, colors=ORANGE, lw=1, alpha=0.7))
        data.axline((0, intercept), slope=slope, color=RED, lw=2)
        data.plot(X, Y, "o", color=BLACK, ms=4, label="data")
        surface.plot(*lines.T, "o", color=ORANGE, ms=6, mec=BLACK, mew=0.5, label="members")
        surface.plot(intercept, slope, "*", color=RED, ms=14, mec="white", label="best member")
        note = f"The lowest possible loss is {self.min_loss[loss]:.2f}."
        if (
            np.ptp(lines, axis=0).max() < COLLAPSE_TOLERANCE
            and values.min() > MAX_LOSS_RATIO * self.min_loss[loss]
        ):
            note += " The population has collapsed short of it, so the search has failed."
        elif members == SMALL_POPULATION_SIZE:
            note += " Both methods need more members, so these four use the textbook's rule."
        return {
            "best loss": f"{values.min():.2f}",
            "worst loss": f"{values.max():.2f}",
            "best line": f"{intercept:z.2f} {'−' if slope < 0 else '+'} {abs(slope):.2f} x",
            "evaluations": str(members * (generation + 1)),
            "note": note,
        }
