"""Derivatives from few evaluations, where contributions depend on x through linear predictors.

In a regression, contribution i depends on β only through ηᵢ = β₀ + Σ xᵢⱼ βⱼ. Its derivative in βⱼ
is then xᵢⱼ times its derivative in β₀, at any β. The Jacobians at two points reveal that structure
and the xᵢⱼ. From then on only the pivot β₀ is perturbed, and the chain rule gives the rest.

Each use is verified by one step in all coordinates at once.
"""

import math
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.linalg import EPS, abs_or_one, compute_pseudo_inverse
from mlekit.optimize.differences import (
    INITIAL_RELATIVE_STEP,
    compute_first_difference_size,
    compute_jacobian,
    compute_second_differences,
    compute_total_error,
    make_probe_direction,
)
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import (
    NOISE_SAFETY_FACTOR,
    QuadraticModel,
    compute_second_difference_size,
)

MAX_JACOBIAN_SIZE = 1.5e8  # elements; the structure takes three times a Jacobian's memory
MIN_CONTRIBUTIONS_PER_PARAMETER = 2  # for methods that rely on the contributions' gradients
MIN_SAVED_COORDINATES = 2  # a structure that saves fewer evaluations is not used
PROPORTIONALITY_RTOL = 1e-6  # between two rows of a forward-difference Jacobian
CHAIN_RULE_GRADIENT_RTOL, CHAIN_RULE_HESSIAN_RTOL = 1e-5, 1e-4
MIN_EXPANSION_STEP = 3e-3  # of second differences, in axes
DETECTION_SAMPLE_SIZE = 12  # coordinates that `has_linear_predictor` tests


class LinearPredictorStructure(NamedTuple):
    """∂fᵢ/∂xⱼ = ratios[j, i] × ∂fᵢ/∂xₚ, with the pivot p = pivot_indices[predictor_indices[j]]."""

    pivot_indices: list[int]  # one coordinate of each predictor, usually its intercept
    predictor_indices: Array  # the predictor of each coordinate
    ratios: Array

    @classmethod
    def from_jacobians(cls, first: Array, second: Array) -> LinearPredictorStructure | None:
        """Detect the structure from the Jacobians at two points; None unless it saves work."""
        # Rows j and l keep their ratio if first[j] × second[l] = first[l] × second[j].
        cross, squares = first.dot(second.T), np.vecdot(second, second)
        norms = np.sqrt(np.multiply.outer(np.vecdot(first, first), squares))
        tolerance = np.minimum(PROPORTIONALITY_RTOL * (norms + norms.T), abs(cross))
        is_proportional, (k, n) = abs(cross - cross.T) < tolerance, second.shape
        is_proportional.flat[:: k + 1] = True
        if np.count_nonzero(is_proportional) < k + 2 * MIN_SAVED_COORDINATES:
            return None
        # An intercept is the best divisor, since its derivatives are the most uniform.
        uniformity = abs(second).dot(np.ones(n)) ** 2 / squares
        pivot_of = np.where(is_proportional, uniformity, -1).argmax(axis=1).tolist()
        pivots = sorted(set(pivot_of))
        if len(pivots) > min(k - MIN_SAVED_COORDINATES, 2 * math.sqrt(k)):
            return None
        predictors, divisors = np.array([pivots.index(j) for j in pivot_of]), second.take(pivots, 0)
        ratios = np.where(divisors, 1 / divisors, 0).take(predictors, 0)
        ratios *= second
        return cls(pivots, predictors, ratios)

    def compute_jacobian(
        self, objective: Objective, point: Point, lengths: Array, change: float
    ) -> tuple[Array, Array] | None:
        """As `differences.compute_jacobian`; None if the structure does not hold at `point`."""
        x, contributions, _ = point
        pivot_rows = compute_jacobian(objective, point, lengths, change, self.pivot_indices)[0]
        rows = pivot_rows.take(self.predictor_indices, 0)
        rows *= self.ratios
        lengths = change / np.sqrt(np.vecdot(rows, rows))
        step = lengths * make_probe_direction(len(x))
        if not math.isfinite(step.dot(step)):
            return None
        trial = x + step
        if objective.has_bounds:
            trial = objective.perturb_within_bounds(x, objective.get_interior_direction(x) * step)
        error = objective.evaluate_contributions(trial) - contributions - (trial - x).dot(rows)
        is_accurate = error.dot(error) < (CHAIN_RULE_GRADIENT_RTOL * change) ** 2
        return (rows, lengths) if is_accurate else None

    def expand_contributions(
        self, objective: Objective, point: Point, axes: Array
    ) -> Expansion | None:
        """Expand each contribution in its predictors, with steps sized by a model's `axes`."""
        x, contributions, _ = point
        if axes.shape[1] < len(x):
            return None
        noise = NOISE_SAFETY_FACTOR * EPS * math.sqrt(contributions.dot(contributions))
        scale, inverse = objective.value_scale, compute_pseudo_inverse(axes).T
        h = math.sqrt(
            max(MIN_EXPANSION_STEP**2 * scale, compute_second_difference_size(noise, scale))
        )
        lengths = h / np.sqrt(np.vecdot(inverse, inverse))
        if not _is_interior(objective, x, lengths):
            return None

        def compute_change(step: Array) -> Array:
            return objective.evaluate_contributions(x + step) - contributions

        steps = np.diag(lengths).take(self.pivot_indices, 1)
        forward, backward = (np.array(list(map(compute_change, s.T))) for s in (steps, -steps))
        u, W = compute_second_differences(compute_change, steps, forward, backward, order=2)
        membership = self.predictor_indices == np.arange(len(self.pivot_indices))[:, None]
        return Expansion(self, membership / lengths.take(self.pivot_indices)[:, None], u, W, h)


class Expansion(NamedTuple):
    """fᵢ(x + s) ≈ fᵢ(x) + uᵢᵀdᵢ + ½ dᵢᵀWᵢdᵢ, where dᵢ is the change in the predictors of i."""

    structure: LinearPredictorStructure
    weights: Array  # d = (weights × s) @ ratios
    u: Array
    W: Array
    h: float  # the step length of the differences, in axes

    def compute_derivatives(self) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of Σ fᵢ."""
        _, predictors, ratios = self.structure
        hessian = np.empty((len(predictors), len(predictors)))
        for predictor, curvatures in enumerate(self.W):
            weighted = curvatures.take(predictors, 0)
            weighted *= ratios
            rows = predictors == predictor
            hessian[rows] = ratios[rows].dot(weighted.T)
        per_step = np.add.reduce(self.weights)
        gradient = np.vecdot(ratios.dot(self.u.T), self.weights.T)
        return gradient, hessian * per_step * per_step[:, None]

    def is_accurate(self, objective: Objective, model: QuadraticModel) -> bool:
        """Return whether it predicts the first and second differences along a mix of the axes."""
        x, contributions, _ = model.point
        step = model.inverse_hessian_factor.dot(self.h * make_probe_direction(len(x)))
        if not _is_interior(objective, x, abs(step)):
            return False
        forward = objective.evaluate_contributions(x + step) - contributions
        backward = objective.evaluate_contributions(x - step) - contributions
        d = (self.weights * step).dot(self.structure.ratios)
        first = compute_total_error((forward - backward) / 2 - np.add.reduce(self.u * d))
        second = compute_total_error(forward + backward - np.einsum("abi,ai,bi->i", self.W, d, d))
        return max(first * MIN_EXPANSION_STEP, second) < CHAIN_RULE_HESSIAN_RTOL * self.h**2


def _is_interior(objective: Objective, x: Array, margins: Array) -> bool:
    distances = np.minimum(x - objective.lower, objective.upper - x)
    return np.count_nonzero(margins < distances) == len(x)


def has_linear_predictor(objective: Objective, x: Array) -> bool:
    """Return whether an evenly spaced sample of coordinates shares a few linear predictors."""
    point, k = objective.evaluate_point(x), len(x)
    has_suitable_size = (
        MIN_CONTRIBUTIONS_PER_PARAMETER * k < len(point.contributions) <= MAX_JACOBIAN_SIZE / k
    )
    if not (has_suitable_size and point.value < math.inf):
        return False
    sample = np.unique(np.linspace(0, k - 1, DETECTION_SAMPLE_SIZE, dtype=int)).tolist()
    lengths, step = INITIAL_RELATIVE_STEP * abs_or_one(x), np.zeros(k)
    change = compute_first_difference_size(objective, point.contributions, 0.0)
    first, lengths[sample] = compute_jacobian(objective, point, lengths, change, sample)
    step[sample] = lengths[sample] / change * make_probe_direction(len(sample))
    other = objective.evaluate_point(objective.perturb_within_bounds(x, step))
    second = compute_jacobian(objective, other, lengths, change, sample)[0]
    return LinearPredictorStructure.from_jacobians(first, second) is not None
