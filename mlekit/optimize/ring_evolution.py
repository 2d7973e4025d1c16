"""Classic differential evolution, with parents drawn from neighbours on a ring."""

from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.generations import iterate_generations
from mlekit.optimize.objective import Objective
from mlekit.optimize.run import Steps

NEIGHBOURHOOD_SIZE = 8
F_MODES, CR_MODES = (0.65, 1.0), (0.1, 0.95)


def iterate_ring_evolution(
    objective: Objective, start: Array | None = None, *, size: int | None = None, **options: Any
) -> Steps:
    """Minimise by DE/rand/1/bin (Storn and Price 1997), after the default of BlackBoxOptim.jl.

    The individuals form a ring. Each trial vector takes each coordinate, with probability CR, from

        a + F (b - c),

    where a, b and c come from a window of `NEIGHBOURHOOD_SIZE` that includes the individual. Its F
    and CR are redrawn when its trial fails. Good points propagate slowly, so the search explores
    for longer than `iterate_evolution`, whose arguments it shares.
    """
    return iterate_generations(objective, start, RingStrategy, size or 50, **options)


class RingStrategy:
    """Builds trial vectors from neighbours, with an F and a CR for each individual."""

    def __init__(self, individuals: Array, rng: np.random.Generator) -> None:
        self.rng = rng
        self.f, self.cr = (
            self.draw_parameters(F_MODES, len(individuals)),
            self.draw_parameters(CR_MODES, len(individuals)),
        )

    def draw_parameters(self, modes: tuple[float, float], count: int) -> Array:
        """Draw `count` numbers in [0, 1] from an equal mixture of Cauchy distributions."""
        centres = np.where(self.rng.random(count) < 0.5, *modes)
        return np.minimum(abs(centres + 0.1 * self.rng.standard_cauchy(count)), 1)

    def generate_trials(self, individuals: Array, values: Array, objective: Objective) -> Array:
        size, dimension = individuals.shape
        rng, indices = self.rng, np.arange(size)
        offsets = rng.random((size, NEIGHBOURHOOD_SIZE)).argsort(axis=1).T
        a, b, c = individuals[(indices + offsets[1:4] - offsets[0]) % size]

        crossover_mask = rng.random((size, dimension)) < self.cr[:, None]
        crossover_mask[indices, rng.integers(dimension, size=size)] = True
        trials = np.where(crossover_mask, a + self.f[:, None] * (b - c), individuals)

        # A value past a bound is redrawn between that bound and the individual's coordinate.
        clipped = trials.clip(objective.lower, objective.upper)
        redrawn = clipped + rng.random((size, dimension)) * (individuals - clipped)
        return np.where(clipped == trials, trials, redrawn)

    def update_parameters(self, individuals: Array, is_improved: Array) -> None:
        self.f = np.where(is_improved, self.f, self.draw_parameters(F_MODES, len(is_improved)))
        self.cr = np.where(is_improved, self.cr, self.draw_parameters(CR_MODES, len(is_improved)))


Ring = RingStrategy  # the name in stored pickles
