"""Recover the contributions of a function that returns only their sum, from its traced sums.

If Q = Σⱼ cⱼ Sⱼ + a remainder without data in it, and Sⱼ = Σᵢ aᵢⱼ, then observation i contributes
Σⱼ cⱼ aᵢⱼ. The coefficients cⱼ follow from how Q and the Sⱼ change together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.core.multistart import LocalOptimum
from mlekit.core.validation.reductions import trace_reductions
from mlekit.optimize.objective import Objective

LINEARITY_RTOL = 1e-2  # of the changes in Q, which those in the sums must explain
MAX_SUMS = 3  # that a formula has; more come from a loop, and an array so short holds such sums
LINEARITY_STEP = 0.1  # in scales


class Evaluation(NamedTuple):
    """Q at one point, and the summands of each of its traced sums, a row for each observation."""

    value: float
    summands: list[Array]

    @property
    def sums(self) -> Array:
        return np.array([array.sum() for array in self.summands])


@dataclass(frozen=True)
class SummedContributions:
    """The contributions of `function`, which add up to its value."""

    function: Callable[[Array], Any]
    coefficients: Array  # the cⱼ; 0 for a sum that is constant
    # Where the one coefficient depends on θ, as −1/2σ² does: a step that changes Q only through S.
    calibration_step: Array | None = None

    def __call__(self, theta: Array) -> Array:
        evaluation, coefficients = _evaluate_summands(self.function, theta), self.coefficients
        if len(evaluation.summands) != len(coefficients):
            return np.array(np.nan)
        if self.calibration_step is not None:
            shifted = _evaluate_summands(self.function, theta + self.calibration_step)
            change = (shifted.sums - evaluation.sums) @ (coefficients != 0)
            coefficients = (coefficients != 0) * (shifted.value - evaluation.value) / change
        parts = [c * array for c, array in zip(coefficients, evaluation.summands) if c]
        rows = sum(parts) if len({len(part) for part in parts}) == 1 else np.concatenate(parts)
        return np.asarray(rows + (evaluation.value - np.sum(rows)) / np.size(rows))


def recover_contributions(
    objective: Objective, optimum: LocalOptimum
) -> SummedContributions | None:
    """Return the contributions of a summed function, or None if its sums do not determine them."""
    function, theta = objective.function, optimum.x
    center = _evaluate_summands(function, theta)
    if not center.summands:
        return None

    def fit_coefficients(steps: Array) -> Array | None:
        points = (objective.perturb_within_bounds(theta, step * optimum.scales) for step in steps)
        evaluations = [_evaluate_summands(function, point) for point in points]
        if any(len(e.summands) != len(center.summands) for e in evaluations):
            return None
        changes = np.array([e.value - center.value for e in evaluations])
        sum_changes = np.array([e.sums - center.sums for e in evaluations])
        if not (np.isfinite(sum_changes).all() and sum_changes.any()):
            return None
        coefficients = np.linalg.lstsq(sum_changes, changes)[0] * sum_changes.any(axis=0)
        residual = np.linalg.norm(changes - sum_changes @ coefficients)
        return coefficients if residual < LINEARITY_RTOL * np.linalg.norm(changes) else None

    directions = np.random.default_rng(0).normal(size=(len(center.summands) + 1, len(theta)))
    coefficients = fit_coefficients(LINEARITY_STEP * np.vstack([directions, -directions[0]]))
    if coefficients is not None:
        # Sums of different lengths may be disjoint groups of observations, or rows and a penalty.
        used = coefficients[coefficients != 0]
        lengths = {len(array) for c, array in zip(coefficients, center.summands) if c}
        is_partition = np.allclose(used, used[0], rtol=LINEARITY_RTOL) and not np.isclose(
            abs(used[0]), 1, rtol=LINEARITY_RTOL
        )
        return (
            SummedContributions(function, coefficients)
            if len(lengths) == 1 or is_partition
            else None
        )
    nearby = _evaluate_summands(
        function, objective.perturb_within_bounds(theta, directions[0] * optimum.scales)
    )
    if len(nearby.summands) != len(center.summands) or (nearby.sums != center.sums).sum() != 1:
        return None
    for axis in np.eye(len(theta)):
        if (coefficients := fit_coefficients(LINEARITY_STEP * np.array([axis, -axis]))) is not None:
            step = objective.perturb_within_bounds(theta, axis * optimum.scales) - theta
            return SummedContributions(function, coefficients, step)
    return None


def _evaluate_summands(function: Callable[[Array], Any], theta: Array) -> Evaluation:
    """Trace one call. The rows of a table are taken to lie along its longest axis."""
    value, reductions = trace_reductions(function, theta)
    arrays = [r.array for r in reductions if r.is_total and r.is_linear and r.array.size > MAX_SUMS]
    if len(arrays) > MAX_SUMS:  # a loop: an outer sum of its items, or else disjoint parts
        outer = [a for a in (arrays[0], arrays[-1]) if (len(reductions) - 1) % a.size == 0]
        arrays = outer[:1] or [np.concatenate(arrays, axis=None)]
    tables = (np.moveaxis(a, int(np.argmax(a.shape)), 0).reshape(max(a.shape), -1) for a in arrays)
    return Evaluation(
        np.asarray(value, float).item(), [table.sum(axis=1, dtype=float) for table in tables]
    )
