"""Recover the contributions of a sum that no trace shows, such as a dot product or a loop.

If Q = Σᵢ qᵢ + a constant, the function of a block of rows alone gives that block's contribution.
"""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.multistart import LocalOptimum
from mlekit.core.validation.model_function import ModelFunction, count_rows
from mlekit.core.validation.probe import perturb_point, to_float_array
from mlekit.optimize.objective import Objective

ADDITIVITY_RTOL = 1e-6  # of the change in Q between two points
ADDITIVITY_STEP = 0.1  # relative to each parameter's magnitude
MIN_ROW_COUNT = 8


class RowStructure(NamedTuple):
    """The number of rows that a function adds up, and whether it then divides by that number."""

    row_count: int
    is_mean: bool

    def evaluate_block(self, block: ModelFunction, size: int, theta: Array) -> float:
        """Return the contribution to Q of a `block` of `size` rows."""
        return _evaluate_sum(block, theta) * (size / self.row_count if self.is_mean else 1)


def find_row_structure(
    function: ModelFunction, objective: Objective, optimum: LocalOptimum
) -> RowStructure | None:
    """Return how `function` combines its rows, or None if it is neither a sum nor a mean."""
    points = optimum.x, perturb_point(objective, optimum.x, ADDITIVITY_STEP)
    row_counts = sorted(set(map(count_rows, function.variables.values())), reverse=True)
    candidates = (
        RowStructure(n, is_mean)
        for n in row_counts
        if n >= MIN_ROW_COUNT
        for is_mean in (False, True)
    )
    return next(
        (structure for structure in candidates if _is_additive(function, structure, points)), None
    )


def _is_additive(
    function: ModelFunction, structure: RowStructure, points: tuple[Array, Array]
) -> bool:
    """Return whether the changes between `points` in a partition of the rows add up to that in Q.

    They do not for a time series or a concentrated likelihood, nor if Q has a term from other
    data, such as a second sample or a precomputed Xᵀy.
    """
    row_count, variables = structure.row_count, function.variables.values()
    others = [
        x
        for x in variables
        if isinstance(x, float | np.floating | np.ndarray | pd.Series)
        and count_rows(x) != row_count
    ]
    if others and (structure.is_mean or any(type(x) is int and x == row_count for x in variables)):
        return False  # a precomputed statistic would pass for a sum of equal terms

    def compute_change(indices: Array) -> float:
        block = function.select_rows(row_count, np.sort(indices))
        first, second = (structure.evaluate_block(block, len(indices), x) for x in points)
        return second - first

    rows = np.random.default_rng(0).permutation(row_count)
    try:  # a block may be a single row
        *changes, total = map(compute_change, [*np.split(rows, [1, row_count // 2]), rows])
    except Exception:  # the function needs all its rows
        return False
    tolerance = ADDITIVITY_RTOL * np.abs(changes).sum()
    is_constant = abs(changes[0] * row_count - total) < tolerance  # the rows have no effect
    return bool(abs(sum(changes) - total) < tolerance and not is_constant)


@dataclass(frozen=True)
class BlockContributions:
    """The contributions of `block_count` random blocks of the rows, which add up to Q."""

    function: ModelFunction
    structure: RowStructure
    block_count: int

    def __call__(self, theta: Array) -> Array:
        try:
            values = np.array(
                [self.structure.evaluate_block(*block, theta) for block in self._blocks]
            )
        except ValueError:  # outside the domain, as in VectorFunction
            return np.full(self.block_count, np.nan)
        return values + (_evaluate_sum(self.function, theta) - values.sum()) / self.block_count

    @cached_property
    def _blocks(self) -> list[tuple[ModelFunction, int]]:
        row_count = self.structure.row_count
        labels = np.arange(row_count) % self.block_count
        if self.block_count < row_count:
            np.random.default_rng(0).shuffle(labels)
        blocks = np.array_split(labels.argsort(kind="stable"), self.block_count)
        return [(self.function.select_rows(row_count, block), len(block)) for block in blocks]

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # as for VectorFunction

        fields = self.function.function, self.function.data, self.function.layout
        return _restore_blocks, (cloudpickle.dumps(fields), self.structure, self.block_count)


def _restore_blocks(pickled: bytes, *fields: Any) -> BlockContributions:
    return BlockContributions(ModelFunction(*pickle.loads(pickled)), *fields)


def _evaluate_sum(function: ModelFunction, theta: Array) -> float:
    return to_float_array(function(theta)).item()
