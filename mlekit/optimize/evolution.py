"""Adaptive differential evolution, a derivative-free global optimizer."""

from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.generations import iterate_generations
from mlekit.optimize.migration import MigratesPickledFields
from mlekit.optimize.objective import Objective
from mlekit.optimize.run import Steps

ELITE_FRACTION = 0.1  # of the population, from which x_pbest is drawn
ADAPTATION_RATE = 0.2  # of the means of F and CR toward the successful values


def iterate_evolution(
    objective: Objective, start: Array | None = None, *, size: int | None = None, **options: Any
) -> Steps:
    """Minimise by DE/current-to-pbest/1/bin with adaptive F and CR (Zhang and Sanderson 2009).

    The trial vector of an individual x takes each coordinate, with probability CR, from

        x + F (elite - x) + F (a - b),

    where a and b are random individuals and `elite` is one of the best. Some trials cross over
    along the population's principal axes, which suits correlated parameters (Guo and Yang 2015).

    `start` joins the initial population, and is required if a bound is infinite. `size` is the
    population size. `options` are passed to `iterate_generations`.
    """
    size = size or min(16 + 4 * len(objective.lower), 300)
    return iterate_generations(objective, start, AdaptiveStrategy, size, **options)


class AdaptiveStrategy(MigratesPickledFields):
    """Adapts F, CR and the probability of rotated crossover to the successful trials."""

    RENAMED_FIELDS = {"typical_f": "mean_f", "typical_cr": "mean_cr", "success": "success_rate"}

    def __init__(self, individuals: Array, rng: np.random.Generator) -> None:
        self.rng = rng
        self.archive = individuals.copy()  # replaced individuals, which preserve diversity
        # Each pair is for crossover along (the coordinates, the principal axes).
        self.mean_f = np.array([0.6, 0.6])
        self.mean_cr = np.array([0.5, 0.8])
        self.success_rate = np.array([0.2, 0.2])

    def generate_trials(self, individuals: Array, values: Array, objective: Objective) -> Array:
        size, dimension = individuals.shape
        rng, indices = self.rng, np.arange(size)
        u = rng.random((7, size))  # a row for each choice below: one call is quicker than seven
        rotation_probability = min(max(self.success_rate[1] / self.success_rate.sum(), 0.1), 0.9)
        self.rotated = (u[0] < rotation_probability).astype(int)
        cauchy = np.tan(np.pi * (u[1] - 0.5))
        self.f = np.minimum(abs(self.mean_f[self.rotated] + 0.1 * cauchy), 1)
        self.cr = (self.mean_cr[self.rotated] + 0.1 * rng.standard_normal(size)).clip(0, 1)

        elite = individuals[values.argsort()[(u[2] * max(2, ELITE_FRACTION * size)).astype(int)]]
        a = individuals[(indices + 1 + (u[3] * (size - 1)).astype(int)) % size]
        b = np.concatenate([individuals, self.archive])[(u[4] * 2 * size).astype(int)]
        step = self.f[:, None] * (elite - individuals + a - b)

        crossover_mask = rng.random((size, dimension)) < self.cr[:, None]
        crossover_mask[indices, (u[5] * dimension).astype(int)] = True
        to_principal, from_principal = compute_principal_axes(individuals)
        step = np.where(
            self.rotated[:, None],
            (step @ to_principal * crossover_mask) @ from_principal,
            step * crossover_mask,
        )

        # A step past a bound mostly goes half way to it, and at times all the way, so that
        # an optimum on a bound is met exactly.
        trials = individuals + step
        clipped = trials.clip(objective.lower, objective.upper)
        halved = (clipped != trials) & (u[6, :, None] < 0.9)
        return np.where(halved, (individuals + clipped) / 2, clipped)

    def update_parameters(self, individuals: Array, is_improved: Array) -> None:
        replaced = individuals[is_improved]
        self.archive[self.rng.permutation(len(individuals))[: len(replaced)]] = replaced
        for rotated in (0, 1):
            in_group = self.rotated == rotated
            f, cr = self.f[is_improved & in_group], self.cr[is_improved & in_group]
            rate = (len(f) + 0.01) / (np.count_nonzero(in_group) + 1)
            self.success_rate[rotated] += ADAPTATION_RATE * (rate - self.success_rate[rotated])
            if len(f):
                # Short steps succeed more often but improve less, so long ones get more weight.
                self.mean_f[rotated] += ADAPTATION_RATE * (f @ f / f.sum() - self.mean_f[rotated])
                mean_cr = cr.sum() / len(cr)
                self.mean_cr[rotated] += ADAPTATION_RATE * (mean_cr - self.mean_cr[rotated])


Adaptive = AdaptiveStrategy  # the name in stored pickles


def compute_principal_axes(individuals: Array) -> tuple[Array, Array]:
    """Return the matrices to and from the principal axes of the standardised `individuals`."""
    centred = individuals - individuals.sum(axis=0) / len(individuals)
    scale = abs(centred).max(axis=0)
    divisor = np.where(scale > 0, scale, 1)
    standard = centred / divisor
    axes = np.linalg.eigh(standard.T @ standard)[1]
    return axes / divisor[:, None], axes.T * scale
