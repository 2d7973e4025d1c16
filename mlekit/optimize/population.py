"""The population of differential evolution: initialization, selection and convergence."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mlekit.arrays import Array
from mlekit.optimize.differences import MAX_STEP_RATIO, calibrate_step_size
from mlekit.optimize.migration import MigratesPickledFields
from mlekit.optimize.objective import Objective

EQUALITY_RTOL = 1e-12  # values or coordinates within this relative difference are equal
BOUND_SNAP_RTOL = 1e-7  # of `initial_width`: a best individual this near a bound is tried on it
MAX_STALLED_GENERATIONS = 40  # without improvement in the best or the median value


class MutationStrategy(Protocol):
    """The mutation and crossover of one variant of differential evolution."""

    def __init__(self, individuals: Array, rng: np.random.Generator) -> None: ...

    def generate_trials(self, individuals: Array, values: Array, objective: Objective) -> Array:
        """Return a trial vector for each individual, within the bounds of `objective`."""

    def update_parameters(self, individuals: Array, is_improved: Array) -> None:
        """Adapt F and CR; `is_improved` marks the individuals whose trials were better."""


@dataclass(frozen=True)
class Population(MigratesPickledFields):
    """The individuals, one per row, and their objective values."""

    RENAMED_FIELDS = {
        "members": "individuals", "first_width": "initial_width", "idle": "stalled_generations",
        "first_spread": "initial_value_range", "standing": "best_and_median",
    }  # fmt: skip
    individuals: Array
    values: Array
    initial_width: Array  # range of the initial individuals in each coordinate
    initial_value_range: float  # typical difference between their values
    best_and_median: tuple[float, float] = (math.inf, math.inf)
    stalled_generations: int = 0

    @classmethod
    def from_individuals(cls, individuals: Array, objective: Objective) -> Population:
        values = objective.evaluate_batch(individuals)
        return cls(individuals, values, np.ptp(individuals, axis=0), compute_typical_range(values))

    def run_generation(self, strategy: MutationStrategy, objective: Objective) -> Population:
        """Replace each individual by its trial vector, unless that has a higher value."""
        trials = strategy.generate_trials(self.individuals, self.values, objective)
        trial_values = objective.evaluate_batch(trials)
        strategy.update_parameters(self.individuals, trial_values < self.values)
        individuals = np.where((trial_values <= self.values)[:, None], trials, self.individuals)
        values = np.minimum(trial_values, self.values)
        ranked = np.sort(values)
        best_and_median = ranked[0], ranked[len(ranked) // 2]
        stalled_generations = (
            self.stalled_generations + 1 if best_and_median == self.best_and_median else 0
        )
        return Population(
            individuals,
            values,
            self.initial_width,
            self.initial_value_range,
            best_and_median,
            stalled_generations,
        )

    def project_best_to_bounds(self, objective: Objective) -> Population:
        """Move the best individual onto nearby bounds, unless its value increases."""
        x = self.x
        for bound in (objective.lower, objective.upper):
            x = np.where(abs(x - bound) <= BOUND_SNAP_RTOL * self.initial_width, bound, x)
        if (x == self.x).all() or (value := objective(x)) > self.value + self.get_value_tolerance(
            0
        ):
            return self
        individuals, values, best_index = (
            self.individuals.copy(),
            self.values.copy(),
            self.values.argmin(),
        )
        individuals[best_index], values[best_index] = x, min(value, self.value)
        return replace(
            self,
            individuals=individuals,
            values=values,
            stalled_generations=MAX_STALLED_GENERATIONS,
        )

    @property
    def x(self) -> Array:
        return self.individuals[self.values.argmin()].copy()

    @property
    def value(self) -> float:
        return float(self.values.min())

    @property
    def value_range(self) -> float:
        return float(self.values.max()) - self.value

    @property
    def has_converged(self) -> bool:
        """Whether the values or the individuals are all equal, or the search has stalled."""
        if self.stalled_generations >= MAX_STALLED_GENERATIONS:
            return True
        if self.value_range <= self.get_value_tolerance(EQUALITY_RTOL) < self.initial_value_range:
            return True
        reference = self.individuals[0]
        return bool(
            (abs(self.individuals - reference) <= self.get_coordinate_tolerance(reference)).all()
        )

    def get_value_tolerance(self, rtol: float) -> float:
        """Return a negligible difference in value, invariant to an additive constant."""
        size = abs(self.value)
        return max(rtol * min(size, self.initial_value_range), 1e-15 * size)

    def get_coordinate_tolerance(self, x: Array) -> Array:
        """Return a negligible change in each coordinate of `x`."""
        # The second term is for a coordinate that tends to zero. It lies far below the width,
        # since users give wide bounds, and even 1e100 for "none".
        return EQUALITY_RTOL * abs(x) + 1e-25 * np.minimum(self.initial_width, 1e10)


def compute_typical_range(values: Array) -> float:
    """Return the range of the lowest quartile of finite `values`; if zero, the full range."""
    finite = np.sort(values[np.isfinite(values)])
    if len(finite) < 2:
        return math.inf
    best_quartile_range = finite[len(finite) // 4] - finite[0]
    return float(
        best_quartile_range
        if best_quartile_range > EQUALITY_RTOL * abs(finite[0])
        else np.ptp(finite)
    )


def sample_latin_hypercube(
    lower: Array, upper: Array, size: int, rng: np.random.Generator
) -> Array:
    """Draw `size` points in a box, one in each of `size` equal strata of every coordinate."""
    strata = rng.permuted(np.tile(np.arange(size), (len(lower), 1)), axis=1).T
    fraction = (strata + rng.random(strata.shape)) / size
    return np.clip((1 - fraction) * lower + fraction * upper, lower, upper)


def estimate_search_radius(objective: Objective, start: Array) -> Array:
    """Return distances from `start` that change the objective by 1% or more, for open bounds."""
    value = objective(start)
    distances = np.where(start == 0, 1.0, 2 * abs(start))
    if not 0 < abs(value) < math.inf:
        return distances

    def measure_relative_change(distance: float) -> tuple[float, None]:
        points = np.array([start, start])
        points[:, j] += [-distance, distance]
        values = objective.evaluate_batch(np.clip(points, objective.lower, objective.upper))
        return min(float(abs(values / value - 1).max()), MAX_STEP_RATIO), None

    for j in np.flatnonzero(np.isinf(objective.upper - objective.lower)).tolist():
        accepted_range = 0.01, 10 if start[j] == 0 else math.inf  # zero has no scale
        calibration = calibrate_step_size(
            measure_relative_change, distances[j], accepted_range, MAX_STEP_RATIO * distances[j]
        )
        # Without a calibrated step, the objective is locally constant.
        if calibration and calibration[1] > accepted_range[0]:
            distances[j] = calibration[0]
    return distances
