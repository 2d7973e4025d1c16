"""The leverage of each cluster: its fraction L_g of the information, so that Σ L_g = I.

In least squares, L_g has the eigenvalues of the hat matrix's block for cluster g. Other estimators
are linearised: L_g is then the cluster's fraction of the derivative of the scores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.core.problem import Problem
from mlekit.inference.meat import sum_by_cluster, sum_outer_products
from mlekit.linalg import whiten

MAX_CR1_BIAS = 0.1  # as a fraction of the variance: from here on, CR2 replaces CR1
ZERO_LEVERAGE_ATOL = 1e-12  # a smaller eigenvalue is rounding error
SINGULAR_INFORMATION_EIGENVALUE = 1e-9  # along directions of about one standard error
MAX_MATRIX_ELEMENTS = 5e6  # clusters × parameters², for derivatives by finite differences


class Spectrum(NamedTuple):
    """L_g = Σ λ u vᵀ, over the eigenvalues λ and eigenvectors u and v (a row each) of cluster g."""

    clusters: Array
    eigenvalues: Array
    right_vectors: Array
    left_vectors: Array


@dataclass(frozen=True, eq=False)
class Leverage(ABC):
    """The L_g, in the coordinates `scores @ basis`, where the working variance is the identity."""

    basis: Array
    cluster_count: int

    def transform_contrasts(self, bread_factor: Array) -> Array:
        """Return each parameter's direction in these coordinates: a row of length 1, or of 0."""
        contrasts = np.linalg.solve(self.basis, bread_factor.T).T
        lengths = np.linalg.norm(contrasts, axis=1, keepdims=True)
        return contrasts / np.where(lengths > 0, lengths, 1)

    def compute_cr1_bias(self, contrasts: Array) -> Array:
        """Return the fraction of each variance that G / (G − 1) Σ S Sᵀ misses on average.

        The estimate absorbs L_g of a cluster's score, so Σ S Sᵀ has the mean I − Σ L_g L_gᵀ.
        """
        retained = 1 - np.vecdot(contrasts @ self.sum_squares(), contrasts)
        return 1 - retained * self.cluster_count / (self.cluster_count - 1)

    @abstractmethod
    def sum_squares(self) -> Array:
        """Return Σ L_g L_gᵀ."""

    @abstractmethod
    def compute_spectrum(self) -> Spectrum:
        """Return the eigenvalues and eigenvectors of every L_g."""


type LeverageFunction = Callable[[Array, Array], Leverage | None]  # of cluster codes and scores


@dataclass(frozen=True, eq=False)
class RowLeverage(Leverage):
    """L_g = Z_gᵀZ_g, for the cluster's rows Z_g of a design. Memory is linear in the rows."""

    batches: list[tuple[Array, Array]]  # clusters of similar size, and their zero-padded rows

    def sum_squares(self) -> Array:
        total = np.zeros_like(self.basis)
        for _, rows in self.batches:
            is_tall = rows.shape[1] >= len(total)
            left = rows.mT @ rows if is_tall else rows
            right = left if is_tall else rows @ rows.mT @ rows
            total += left.reshape(-1, len(total)).T @ right.reshape(-1, len(total))
        return total

    def compute_spectrum(self) -> Spectrum:
        parts = []
        for clusters, rows in self.batches:
            if rows.shape[1] >= len(self.basis):
                eigenvalues, vectors = np.linalg.eigh(rows.mT @ rows)
            else:  # Z Zᵀ is the smaller matrix, and has the same eigenvalues
                eigenvalues, vectors = np.linalg.eigh(rows @ rows.mT)
                vectors = rows.mT @ vectors / np.sqrt(eigenvalues.clip(ZERO_LEVERAGE_ATOL))[:, None]
            is_kept = eigenvalues > ZERO_LEVERAGE_ATOL
            parts.append(
                (clusters[is_kept.nonzero()[0]], eigenvalues[is_kept], vectors.mT[is_kept])
            )
        clusters, eigenvalues, vectors = map(np.concatenate, zip(*parts))
        return Spectrum(clusters, eigenvalues, vectors, vectors)


@dataclass(frozen=True, eq=False)
class MatrixLeverage(Leverage):
    """The L_g as a stack of `matrices`. Those of GMM are not symmetric."""

    matrices: Array
    is_symmetric: bool

    def sum_squares(self) -> Array:
        return sum_outer_products(self.matrices.mT.reshape(-1, len(self.basis)))

    def compute_spectrum(self) -> Spectrum:
        decompose: Any = np.linalg.eigh if self.is_symmetric else np.linalg.eig
        eigenvalues, vectors = decompose(self.matrices)
        inverses = vectors.mT if self.is_symmetric else np.linalg.pinv(vectors)
        is_kept = abs(eigenvalues) > ZERO_LEVERAGE_ATOL
        return Spectrum(
            is_kept.nonzero()[0], eigenvalues[is_kept], vectors.mT[is_kept], inverses[is_kept]
        )


def compute_row_leverage(
    rows: Array, codes: Array, min_leverage: float = MAX_CR1_BIAS
) -> RowLeverage | None:
    """Return the leverage in a weighted design; None if no eigenvalue can reach `min_leverage`.

    `rows` are along directions of about one standard error, and `codes` are their clusters.
    """
    eigenvalues, vectors = np.linalg.eigh(sum_outer_products(rows))
    traces = np.bincount(codes, np.einsum("ij,ij->i", rows, rows))
    if traces.max() < min_leverage * eigenvalues[0]:
        return None
    basis = vectors / np.sqrt(_replace_singular_eigenvalues(eigenvalues))
    return RowLeverage(basis, len(traces), list(_iter_cluster_batches(rows @ basis, codes)))


def compute_problem_leverage(
    problem: Problem, theta: Array, bread_factor: Array, noise: float, codes: Array, scores: Array
) -> Leverage | None:
    """Return the leverage of the clusters `codes`; None if it is too small to bias CR1.

    Without an exact design, the `scores` stand in for one. That suffices to rule out a bias;
    otherwise they are differentiated, which costs a few Hessians.
    """
    criterion, weights = problem.criterion, problem.sample.totals
    if (rows := criterion.compute_information_rows(theta, bread_factor)) is not None:
        return compute_row_leverage(rows, np.tile(codes, len(rows) // len(codes)))
    rows = scores if weights is None else scores * np.sqrt(weights)[:, None]
    if (approximation := compute_row_leverage(rows, codes, MAX_CR1_BIAS / 2)) is None:
        return None
    basis, cluster_count = approximation.basis, approximation.cluster_count
    bias = approximation.compute_cr1_bias(approximation.transform_contrasts(bread_factor))
    if bias.max() < MAX_CR1_BIAS / 2 and np.allclose(
        sum_outer_products(rows @ basis).diagonal(), 1
    ):
        return None
    if cluster_count * basis.size > MAX_MATRIX_ELEMENTS:
        return approximation

    # A likelihood's working variance is its inverse Hessian, and GMM's the unclustered sandwich.
    steps = bread_factor if criterion.is_likelihood else bread_factor @ np.linalg.inv(basis).T
    derivatives = criterion.iter_score_derivatives(theta, bread_factor, steps, problem.box, noise)
    matrices = -np.stack([sum_by_cluster(x, codes, weights) for x in derivatives], axis=2)
    if not np.isfinite(matrices).all():
        return approximation
    if not criterion.is_likelihood:
        matrices = np.linalg.solve(matrices.sum(axis=0), matrices)
        return MatrixLeverage(basis, cluster_count, matrices, is_symmetric=False)
    matrices = (matrices + matrices.mT) / 2
    basis, signs = whiten(matrices.sum(axis=0), SINGULAR_INFORMATION_EIGENVALUE)
    if signs.min() < 1:
        return approximation
    return MatrixLeverage(basis, cluster_count, basis.T @ matrices @ basis, is_symmetric=True)


def _replace_singular_eigenvalues(eigenvalues: Array) -> Array:
    """A direction without variation, such as the score of a dummy for one row, keeps its length."""
    return np.where(eigenvalues > SINGULAR_INFORMATION_EIGENVALUE, eigenvalues, 1.0)


def _iter_cluster_batches(rows: Array, codes: Array) -> Iterator[tuple[Array, Array]]:
    """Yield clusters whose sizes are within a factor of two, and a stack of their padded rows."""
    sizes = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # radix sort
    starts, size_classes = sizes.cumsum() - sizes, np.frexp(sizes)[1]
    for size_class in np.unique(size_classes):
        clusters = np.flatnonzero(size_classes == size_class)
        offsets = np.arange(sizes[clusters].max())
        batch = rows.take(order.take(starts[clusters, None] + offsets, mode="clip"), axis=0)
        batch[offsets >= sizes[clusters, None]] = 0
        yield clusters, batch
