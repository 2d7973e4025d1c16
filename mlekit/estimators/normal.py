"""The likelihood of the normal linear model, in a form whose cost does not grow with n."""

import math
from dataclasses import dataclass

import numpy as np

from mlekit.arrays import Array
from mlekit.core.criterion import Bounds, Criterion
from mlekit.data.design import Design
from mlekit.data.least_squares import is_exact_fit, solve_least_squares
from mlekit.data.rank import SINGULAR_VALUE_RTOL, compute_r_factor
from mlekit.errors import EstimationError
from mlekit.inference.meat import sum_outer_products
from mlekit.linalg import abs_or_one


@dataclass(frozen=True, eq=False)
class NormalCriterion(Criterion):
    """ℓ(β, σ) = −n log σ − (n/2) log 2π − S(β) / 2σ².

    With RᵀR = XᵀX and least-squares estimates b, S(β) = S(b) + ‖R (β − b)‖².
    """

    design: Design
    n: float  # the sum of the weights
    R: Array
    b: Array
    rss: float  # S(b)
    fits_perfectly: bool
    weights: Array | None = None
    is_concave = True  # in β / σ and 1 / σ

    @classmethod
    def from_design(
        cls, design: Design, weights: Array | None, constrained: bool = False
    ) -> NormalCriterion:
        """If `constrained`, collinear columns are allowed: the constraints may identify them."""
        rows = design if weights is None else design.times(np.sqrt(weights))
        try:
            b, R = solve_least_squares(rows)
        except EstimationError:
            if not constrained:
                raise
            augmented_factor = compute_r_factor(rows.X, rows.y)[: len(design.names)]
            R, column_norms = (
                augmented_factor[:, :-1],
                abs_or_one(np.linalg.norm(augmented_factor[:, :-1], axis=0)),
            )
            b = (
                np.linalg.lstsq(
                    R / column_norms, augmented_factor[:, -1], rcond=SINGULAR_VALUE_RTOL
                )[0]
                / column_norms
            )
        n = len(rows.y) if weights is None else weights.sum()
        residuals = rows.y - rows.X.dot(b)
        rss = float(residuals.dot(residuals))
        return cls(design, n, R, b, rss, is_exact_fit(residuals, b, R), weights)

    def compute_start(self) -> Array:
        """The unconstrained maximum, if there is one."""
        sigma = (self.design.y.std() or 1) if self.fits_perfectly else math.sqrt(self.rss / self.n)
        return np.concatenate([self.b, [sigma]])

    def evaluate_contributions(self, theta: Array) -> float:
        squares, sigma = self._compute_residual_sums(theta)[1], theta[-1]
        return -self.n * np.log(sigma * math.sqrt(2 * math.pi)) - squares / (2 * sigma**2)

    def compute_gradient(self, theta: Array) -> Array:
        (Xr, squares), sigma = self._compute_residual_sums(theta), theta[-1]
        return np.concatenate([Xr / sigma**2, [squares / sigma**3 - self.n / sigma]])

    def compute_hessian(self, theta: Array) -> Array:
        (Xr, squares), sigma = self._compute_residual_sums(theta), theta[-1]
        H = -self.compute_expected_information(theta)
        H[-1, :-1] = H[:-1, -1] = -2 * Xr / sigma**3
        H[-1, -1] = self.n / sigma**2 - 3 * squares / sigma**4
        return H

    def compute_expected_information(self, theta: Array) -> Array:
        information = np.zeros((len(theta), len(theta)))
        information[:-1, :-1], information[-1, -1] = self.R.T.dot(self.R), 2 * self.n
        return information / theta[-1] ** 2

    def compute_scores(
        self, theta: Array, directions: Array, bounds: Bounds, noise: float = 0.0
    ) -> Array:
        z = (self.design.y - self.design.X @ theta[:-1]) / theta[-1]
        scores = np.empty((len(z), len(theta)))
        np.multiply(self.design.X, z[:, None] / theta[-1], out=scores[:, :-1])
        scores[:, -1] = (z**2 - 1) / theta[-1]
        return scores @ directions

    def compute_outer_product(self, theta: Array) -> Array:
        """Σ w s sᵀ, where σ s = (z x, z² − 1) and z is the standardised residual."""
        X, w = self.design.X, 1.0 if self.weights is None else self.weights
        z = (self.design.y - X @ theta[:-1]) / theta[-1]
        excess, meat = z**2 - 1, np.empty((len(theta), len(theta)))
        meat[:-1, :-1] = sum_outer_products(X, w * z**2)
        meat[-1, :-1] = meat[:-1, -1] = (w * z * excess) @ X
        meat[-1, -1] = (w * excess) @ excess
        return meat / theta[-1] ** 2

    def compute_information_rows(self, theta: Array, directions: Array) -> Array:
        """Return a block of rows for β, and one for σ."""
        sigma_rows = np.broadcast_to(
            math.sqrt(2) * directions[-1], (len(self.design.y), directions.shape[1])
        )
        rows = np.vstack([self.design.X @ directions[:-1], sigma_rows]) / theta[-1]
        return rows if self.weights is None else rows * np.tile(np.sqrt(self.weights), 2)[:, None]

    def with_weights(self, weights: Array) -> NormalCriterion:
        return NormalCriterion.from_design(self.design, weights, constrained=True)

    def has_finite_maximum(self, inverse_hessian_factor: Array) -> bool:
        return not self.fits_perfectly

    def _compute_residual_sums(self, theta: Array) -> tuple[Array, float]:
        """Xᵀ(y − Xβ) and S(β)."""
        difference = self.R.dot(self.b - theta[:-1])
        return difference.dot(self.R), self.rss + difference.dot(difference)
