"""The reduced problem of ridge and the lasso: centred, scaled and without an intercept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.data.design import Design
from mlekit.data.rank import compute_r_factor, try_cholesky


@dataclass(frozen=True)
class Penalty:
    """A penalty. Its functions take an X and a y from which the intercept has been removed."""

    name: str
    slopes: Callable[[Array, Array, Array], Array]  # a row for each λ
    grid: Callable[[Array, Array], Array]  # values of λ that cover the path, descending
    evaluate: Callable[[Array], float]  # the penalty on the slopes at λ = 1
    knots: Callable[[Array, Array], tuple[Array, Array]] | None = None  # with their slopes


@dataclass(frozen=True, eq=False)
class SlopeProblem:
    """A problem in the slopes alone: ‖y − X b‖² is the sum of squares, up to a constant.

    Centring takes the intercept out. With more rows than columns, X is a square factor of the data.
    """

    X: Array
    y: Array
    penalised: Array  # marks the design's columns that have slopes
    scales: Array  # the design's slopes are b / scales
    means: Array  # of its columns, if there is an intercept
    mean: float  # and of its outcome

    @classmethod
    def from_design(
        cls, design: Design, standardize: bool, row_mask: Array | None = None
    ) -> SlopeProblem:
        """Build the problem from the rows of `design` in `row_mask`, by default all."""
        row_mask = np.ones(len(design.y), bool) if row_mask is None else row_mask
        n, k = int(row_mask.sum()), len(design.names)
        penalised, y, mean = np.arange(k) != design.intercept, design.y[row_mask], 0.0
        if design.intercept is not None:
            y, mean = _centre_columns(y)
        reduced = _reduce_from_gram(design, row_mask, y, penalised) if n > k else None
        X, y, means = reduced or _reduce_from_rows(design, row_mask, y, penalised)
        scales = np.ones(X.shape[1])
        if standardize:
            scales = np.sqrt(np.einsum("ij,ij->j", X, X) / n)
            scales[scales == 0] = 1
        return cls(np.divide(X, scales, order="F"), y, penalised, scales, means, mean)

    def compute_coefficients(self, method: Penalty, lams: Array) -> Array:
        """Return a row of coefficients of the design for each of `lams`."""
        return self.restore_coefficients(method.slopes(self.X, self.y, lams))

    def restore_coefficients(self, slopes: Array) -> Array:
        """Convert rows of `slopes` to the units of the data, and add the intercept."""
        values = np.zeros((len(slopes), len(self.penalised)))
        values[:, self.penalised] = slopes / self.scales
        for j in np.flatnonzero(~self.penalised):
            values[:, j] = (self.mean - values @ self.means) / self.means[j]
        return values


def _reduce_from_gram(
    design: Design, row_mask: Array, y: Array, penalised: Array
) -> tuple[Array, Array, Array] | None:
    """Return the factor, outcome and means from XᵀX; None if it is ill-conditioned."""
    excluded = design.X.T.compress(~row_mask, axis=1)
    gram = design.gram - excluded @ excluded.T
    order = np.argsort(penalised, kind="stable")  # with the intercept first, the rest is centred
    is_accurate = (gram.diagonal() > 1e-3 * design.gram.diagonal()).all()
    R = try_cholesky(gram[np.ix_(order, order)], 1e-5) if is_accurate else None
    if R is None:
        return None
    outcome = np.zeros(len(row_mask))
    outcome[row_mask] = y
    outcome = lapack.dtrtrs(R, (outcome @ design.X)[order], trans=1)[0]
    if (j := design.intercept) is None:
        return R, outcome, np.zeros(len(R))
    return R[1:, 1:], outcome[1:], gram[j] / gram[j, j] * design.X[0, j]


def _reduce_from_rows(
    design: Design, row_mask: Array, y: Array, penalised: Array
) -> tuple[Array, Array, Array]:
    X, means = design.X.T.compress(row_mask, axis=1).T, np.zeros(len(penalised))
    if design.intercept is not None:
        X, means = _centre_columns(X)
    if len(X) > X.shape[1]:
        factor = compute_r_factor(X, y)
        X, y = factor[:, :-1], factor[:, -1]
    return X[:, penalised], y, means


def _centre_columns(values: Array) -> tuple[Array, Any]:
    """Centre `values`. Subtracting the first row first makes a constant exactly zero."""
    first = values[0].copy()
    values -= first
    remainder = values.mean(axis=0)
    values -= remainder
    return values, first + remainder
