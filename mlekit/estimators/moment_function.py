"""The sample moments g(θ) = Σ gᵢ(θ), their Jacobian G, and their covariance S = Σ gᵢgᵢᵀ.

Textbooks divide all three by n. Every n then cancels from the estimate, its covariance and J.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.core.criterion import Bounds, differentiate_rows
from mlekit.core.validation.probe import to_float_array
from mlekit.inference.covariance import CovarianceOptions
from mlekit.inference.meat import sum_outer_products
from mlekit.linalg import abs_or_one
from mlekit.optimize.differences import (
    compute_first_difference_size,
    compute_jacobian,
)
from mlekit.optimize.objective import Objective

MAX_CACHED_SUMS = 2000
SINGULAR_CORRELATION_EIGENVALUE = 1e-13  # one that rounding alone could give
JACOBIAN_REUSE_RADIUS = 0.01  # in scales: so near to where G was measured, it is not measured again
MOMENT_NOISE = 1e-9  # in standard deviations: the error in g that its differences tolerate


class Linearization(NamedTuple):
    """G at `theta`, and the step in each parameter that changes g by its standard deviation."""

    theta: Array
    G: Array
    scales: Array


@dataclass
class _Cache:
    """Exact results by θ, so that a new weighting matrix needs no new call of the function."""

    sums: dict[bytes, Array] = field(default_factory=dict)
    rows: dict[bytes, Array] = field(default_factory=dict)  # at the latest θ only
    call_count: int = 0


@dataclass(frozen=True, eq=False)
class MomentFunction:
    """A `function` that returns the gᵢ, a row for each observation, and what follows from it."""

    function: Callable[[Array], Any]
    labels: Sequence[str]
    bounds: Bounds
    weights: Array  # of each row in the sum
    covariance_options: CovarianceOptions
    center: Array | float = 0.0  # subtracted from g; 0 except in the bootstrap
    exact_jacobian: Callable[[Array, Array], Array | None] | None = None  # G, given θ and `weights`
    exact_hessian: Callable[[Array, Array, Array], Array] | None = None  # of λᵀg: θ, `weights`, λ
    # For aggregate moments, which have one row: a factor F of their known covariance, S = FᵀF.
    covariance_factor: Array | None = None
    variance_inflation: float = 1.0  # 1 + n/R, if all rows share a mean of R simulated draws
    cache: _Cache = field(default_factory=_Cache, init=False)

    def evaluate_rows(self, theta: Array) -> Array:
        """Return the gᵢ, which are all NaN where the function is undefined."""
        if (rows := self.cache.rows.get(key := theta.tobytes())) is not None:
            return rows
        self.cache.call_count += 1
        try:
            rows = to_float_array(self.function(theta.copy()))
        except ArithmeticError, np.linalg.LinAlgError:
            rows = np.array(np.nan)
        if rows.shape != (shape := (len(self.weights), len(self.labels))):
            is_complete = rows.size == shape[0] * shape[1]  # a mask may have dropped rows
            rows = rows.reshape(shape) if is_complete else np.full(shape, np.nan)
        if (counts := self.covariance_options.sample.counts) is not None and not counts.all():
            rows = np.where(counts[:, None], rows, 0.0)  # a row with weight 0 may hold NaN
        self.cache.rows = {key: rows}
        return rows

    def evaluate_sum(self, theta: Array) -> Array:
        """Return g = Σ wᵢ gᵢ."""
        sums = self.cache.sums
        if (g := sums.get(key := theta.tobytes())) is None:
            if len(sums) == MAX_CACHED_SUMS:
                sums.clear()
            g = sums[key] = self.weights.dot(self.evaluate_rows(theta)) - self.center
        return g

    def evaluate_deviations(self, theta: Array) -> Array:
        """Return the rows whose meat is S: the gᵢ, unless S is known or has simulation noise."""
        rows = (
            self.evaluate_rows(theta) if self.covariance_factor is None else self.covariance_factor
        )
        return rows if self.variance_inflation == 1 else np.sqrt(self.variance_inflation) * rows

    def compute_covariance(self, theta: Array) -> Array:
        """Return S, the meat of a sandwich: it allows for clusters and serial correlation."""
        rows, options = self.evaluate_deviations(theta), self.covariance_options
        if len(options.sample.groups) < 2 or not np.isfinite(rows).all():
            return options.compute_meat(rows)
        # Two-way clustering may drop a negative eigenvalue, which must not depend on units.
        R = compute_inverse_factor(sum_outer_products(rows, self.weights))
        return np.linalg.solve(R, np.linalg.solve(R, options.compute_meat(rows @ R.T)).T)

    def linearize_moments(
        self, theta: Array, std_deviations: Array, reference: Linearization | None
    ) -> Linearization:
        """Return G by forward differences, sized by the scales of an earlier `reference`."""
        if (
            reference
            and (abs(theta - reference.theta) <= JACOBIAN_REUSE_RADIUS * reference.scales).all()
        ):
            return reference
        if self.exact_jacobian and (G := self.exact_jacobian(theta, self.weights)) is not None:
            return Linearization(theta, G, 0 * theta)
        objective = Objective(lambda x: self.evaluate_sum(x) / std_deviations, *self.bounds)
        point = objective.evaluate_point(theta)
        change = compute_first_difference_size(objective, point.contributions, MOMENT_NOISE)
        scales = (
            reference.scales if reference and reference.scales.all() else abs_or_one(theta) / 100
        )
        jacobian, steps = compute_jacobian(objective, point, change * scales, change)
        # A parameter that changes nothing here has no scale by which to judge a move.
        scales = np.where(jacobian.any(axis=1), steps / change, MOMENT_NOISE * abs_or_one(theta))
        return Linearization(theta, jacobian.T * std_deviations[:, None], scales)

    def differentiate_along(self, theta: Array, directions: Array, noise: float = 0.0) -> Array:
        """Return G times `directions` of about one standard error, by central differences."""
        if (
            noise < MOMENT_NOISE
            and self.exact_jacobian
            and (G := self.exact_jacobian(theta, self.weights)) is not None
        ):
            return G @ directions
        return differentiate_rows(self.evaluate_sum, theta, directions, self.bounds, noise)


def compute_inverse_factor(S: Array, ridge: float = SINGULAR_CORRELATION_EIGENVALUE) -> Array:
    """Return R with RᵀR = S⁻¹, once `ridge` is added to the diagonal of the correlations."""
    deviations = np.sqrt(abs_or_one(S.diagonal()))
    correlations = S / deviations / deviations[:, None] + ridge * np.eye(len(S))
    factor, failed = lapack.dpotrf(correlations, True)
    return S * np.nan if failed else lapack.dtrtri(factor, True)[0] / deviations
