"""The likelihood of a family on data, with exact derivatives by the chain rule."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.core.criterion import Bounds, Criterion
from mlekit.estimators.families import Family, Triple, is_binary
from mlekit.inference.meat import sum_outer_products

MAX_INDEX_STD_ERROR = 300  # a standard error of an index that only separation gives
PERFECT_PREDICTION_ATOL = 1e-5  # the log-density of an outcome that is predicted perfectly
MIN_UNEXPLAINED_FRACTION = 0.3  # of 1 − R², by which the start's slopes are divided
MAX_INDEX_CHANGE = 5  # in any row's index, by the start's step


@dataclass(frozen=True, eq=False)
class IndexCriterion(Criterion):
    """ℓ(β) = Σ wᵢ log f(yᵢ | xᵢᵀβ + offsetᵢ), so ∇ℓ = Xᵀu and −∇²ℓ = XᵀWX.

    u holds each term's derivative in its index, and the diagonal of W minus the second derivative.
    """

    family: Family
    y: Array
    X: Array
    gram: Array  # XᵀX
    offset: Array | None = None
    weights: Array | None = None
    is_concave = True
    _cache: dict[bytes, Triple] = field(default_factory=dict, init=False)

    def compute_start(self, intercept: int | None) -> Array:
        """The intercept that fits the mean, and one step from there that needs only XᵀX."""
        beta, w = np.zeros(len(self.gram)), self.weights
        if intercept is None:
            return beta

        def compute_mean(x: Array) -> float:
            return x.sum() / len(x) if w is None else w.dot(x) / w.sum()

        mean = compute_mean(self.y)
        level, is_binary_outcome = self.family.link(mean), self.family.allowed is is_binary
        if self.offset is not None:  # on the scale of the index, the offset's typical value
            exposure = compute_mean(self.offset if is_binary_outcome else np.exp(self.offset))
            level -= exposure if is_binary_outcome else np.log(exposure)
        beta[intercept] = level / self.X[0, intercept]
        deviations = self.y - mean
        weighted, gram = (
            (deviations, self.gram)
            if w is None
            else (w * deviations, sum_outer_products(self.X, w))
        )
        covariances = weighted.dot(self.X)
        _, slopes, singular = lapack.dposv(gram, covariances)
        if singular or self.offset is not None or not np.isfinite(level):
            return beta
        # A linear model's slopes, in the units of the index. For an outcome of 0 or 1 they are
        # too flat by about 1 − R² (as in Fisher's discriminant).
        step = slopes / self.family.mean(level)[1]
        if is_binary_outcome:
            rsquared = slopes.dot(covariances) / weighted.dot(deviations)
            step /= max(1 - rsquared, MIN_UNEXPLAINED_FRACTION)
        change = self.X.dot(step)
        excess = max(1, np.maximum.reduce(abs(change)) / MAX_INDEX_CHANGE)
        if not is_binary_outcome:  # the slopes raise a convex mean, which the intercept offsets
            raised = compute_mean(self.family.mean(level + change / excess)[0])
            beta[intercept] -= (self.family.link(raised) - level) / self.X[0, intercept]
        return beta + step / excess

    def evaluate_contributions(self, beta: Array) -> float:
        return np.add.reduce(self._compute_density(beta)[0]) + self._constant

    def compute_gradient(self, beta: Array) -> Array:
        return self._compute_density(beta)[1].dot(self.X)

    def compute_hessian(self, beta: Array) -> Array:
        return -sum_outer_products(self.X, self._compute_density(beta)[2])

    def compute_scores(
        self, beta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        """Return uᵢ xᵢ along each direction."""
        scores = self.X.dot(directions)
        scores *= self.family.density(self.y, self._compute_index(beta))[1][:, None]
        return scores

    def compute_outer_product(self, beta: Array) -> Array:
        """Σ w u² x xᵀ."""
        squares = self.family.density(self.y, self._compute_index(beta))[1] ** 2
        return sum_outer_products(
            self.X, squares if self.weights is None else self.weights * squares
        )

    def compute_information_rows(self, beta: Array, directions: Array) -> Array:
        rows = self.X.dot(directions)
        rows *= np.sqrt(self._compute_density(beta)[2])[:, None]
        return rows

    def compute_expected_information(self, beta: Array) -> Array:
        """Σ w m′(η)² / Var(y | η) x xᵀ, where m is the mean."""
        index = self._compute_index(beta)
        slope, variance = self.family.mean(index)[1], self.family.variance(index)
        row_information = slope**2 / np.maximum(variance, 1e-300)
        return sum_outer_products(
            self.X, row_information if self.weights is None else self.weights * row_information
        )

    def with_weights(self, weights: Array) -> IndexCriterion:
        return replace(self, weights=weights)

    def has_finite_maximum(self, inverse_hessian_factor: Array) -> bool:
        """ℓ is concave, so it fails only by separation: an index with a huge standard error."""
        total_variance = np.vdot(inverse_hessian_factor, self.gram.dot(inverse_hessian_factor))
        if total_variance < MAX_INDEX_STD_ERROR**2:  # of all the rows' indices
            return True
        return bool(abs(self.X @ inverse_hessian_factor).max() < MAX_INDEX_STD_ERROR)

    def count_perfect_predictions(self, beta: Array) -> int:
        """How many outcomes are predicted with all but certainty."""
        with np.errstate(all="ignore"):
            return int(np.sum(abs(self._compute_density(beta)[0]) < PERFECT_PREDICTION_ATOL))

    def _compute_density(self, beta: Array) -> Triple:
        """The log-densities, u and W. Newton's method asks for each in turn, so they are kept."""
        key = beta.tobytes()
        if key not in self._cache:
            self._cache.clear()
            parts = self.family.density(self.y, self._compute_index(beta))
            w = self.weights
            self._cache[key] = parts if w is None else (w * parts[0], w * parts[1], w * parts[2])
        return self._cache[key]

    def _compute_index(self, beta: Array) -> Array:
        return self.X.dot(beta) if self.offset is None else self.X.dot(beta) + self.offset

    @cached_property
    def _constant(self) -> float:
        if self.family.constant is None:
            return 0.0
        constants = self.family.constant(self.y)
        return float(constants.sum() if self.weights is None else constants @ self.weights)
