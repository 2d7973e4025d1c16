"""The clustered meat, corrected for the few clusters that may inform a parameter.

CR1 is G / (G − 1) Σ S Sᵀ over the clusters' summed scores S. It is too small where clusters have
high leverage L. CR2 replaces S with (I − L)^(−1/2) S, which removes that bias, and gives each
parameter its own degrees of freedom (Bell and McCaffrey 2002).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from mlekit.arrays import Array
from mlekit.data.sample import Sample
from mlekit.inference.leverage import MAX_CR1_BIAS, Leverage, LeverageFunction, Spectrum
from mlekit.inference.meat import (
    combine_two_way_meats,
    compute_intersection_meat,
    scale_cluster_sums,
    sum_by_cluster,
    sum_outer_products,
)

UNIT_LEVERAGE_ATOL = 1e-4  # an eigenvalue so near 1 is a direction that one cluster determines
MIN_MIXING_ANGLE = 0.3  # in radians, between the parameters that have CR1 and those that have CR2


@dataclass(frozen=True, eq=False)
class ClusterMeat:
    """The meat's `matrix`. The other arrays have an element for each parameter."""

    matrix: Array
    dof: Array
    is_biased: Array  # whether CR1 is too small, so that by default the parameter has CR2
    is_single_cluster: Array  # whether one cluster determines it: no residual shows its variance


def compute_corrected_meat(
    scores: Array,
    bread_factor: Array,
    sample: Sample,
    compute_leverage: LeverageFunction,
    cr1_factor: float,
    corrects_bias: bool,
) -> ClusterMeat:
    """Return the one-way or two-way meat of `scores`, which are along `bread_factor`'s columns.

    `cr1_factor` multiplies CR1. Without `corrects_bias`, the bias is reported but not removed.
    """
    ways = []
    for codes in sample.groups:
        sums, leverage = (
            sum_by_cluster(scores, codes, sample.totals),
            compute_leverage(codes, scores),
        )
        ways.append(_compute_one_way_meat(sums, bread_factor, leverage, cr1_factor, corrects_bias))
    if len(ways) == 1:
        return ways[0]
    first, second = ways
    is_single_cluster = first.is_single_cluster | second.is_single_cluster
    first_codes, second_codes = sample.groups
    intersection = compute_intersection_meat(scores, first_codes, second_codes, sample.totals)
    contrasts = bread_factor[~(is_single_cluster & corrects_bias)]
    return ClusterMeat(
        _clip_two_way_meat(first.matrix, second.matrix, cr1_factor * intersection, contrasts),
        np.minimum(first.dof, second.dof),
        (first.is_biased | second.is_biased) & ~is_single_cluster,
        is_single_cluster,
    )


def _compute_one_way_meat(
    sums: Array,
    bread_factor: Array,
    leverage: Leverage | None,
    cr1_factor: float,
    corrects_bias: bool,
) -> ClusterMeat:
    cr1_sums, is_biased = scale_cluster_sums(sums, cr1_factor), np.zeros(len(bread_factor), bool)
    dof = np.full(len(bread_factor), len(sums) - 1.0)
    meat = ClusterMeat(sum_outer_products(cr1_sums), dof, is_biased, is_biased)
    if leverage is None:
        return meat
    contrasts = leverage.transform_contrasts(bread_factor)
    if not (is_biased := leverage.compute_cr1_bias(contrasts) >= MAX_CR1_BIAS).any():
        return meat
    spectrum = leverage.compute_spectrum()
    is_unit = spectrum.eigenvalues.real > 1 - UNIT_LEVERAGE_ATOL
    projector = (spectrum.right_vectors[is_unit].T @ spectrum.left_vectors[is_unit]).real
    is_single_cluster = is_biased & (np.vecdot(contrasts @ projector, contrasts) >= MAX_CR1_BIAS)
    is_biased &= ~is_single_cluster
    meat = replace(meat, is_biased=is_biased, is_single_cluster=is_single_cluster)
    if not (corrects_bias and is_biased.any()):
        return meat

    # Two estimators for nearly collinear parameters would distort the variance of their sum.
    has_variance = ~is_single_cluster & contrasts.any(axis=1)
    if (is_unbiased := has_variance & ~is_biased).any():
        angles = linalg.subspace_angles(contrasts[is_biased].T, contrasts[is_unbiased].T)
        is_biased = has_variance if angles.min() < MIN_MIXING_ANGLE else is_biased
    factors = np.where(is_unit, 0, np.where(is_unit, 1, 1 - spectrum.eigenvalues) ** -0.5)
    for j in np.flatnonzero(is_biased):
        dof[j] = _compute_bell_mccaffrey_dof(spectrum, factors, contrasts[j], len(sums))

    sums, cr1_sums = sums @ leverage.basis, cr1_sums @ leverage.basis
    loadings = (factors - 1) * np.einsum("ij,ij->i", spectrum.left_vectors, sums[spectrum.clusters])
    cr2_sums = sums + _sum_vectors(spectrum, loadings, spectrum.right_vectors, len(sums))
    # The least change of the CR1 sums that gives CR2 to the biased parameters alone.
    changes = (contrasts * is_biased[:, None])[has_variance] @ (cr2_sums - cr1_sums).T
    mixed_sums = cr1_sums + np.linalg.lstsq(contrasts[has_variance], changes)[0].T
    matrix = sum_outer_products(mixed_sums @ np.linalg.inv(leverage.basis))
    return ClusterMeat(matrix, dof, is_biased, is_single_cluster)


def _compute_bell_mccaffrey_dof(
    spectrum: Spectrum, factors: Array, contrast: Array, cluster_count: int
) -> float:
    """Return Satterthwaite's tr(C)² / tr(C²), for the covariance C of the clusters' CR2 sums.

    Off its diagonal C is −Y Yᵀ, where Y has few columns, so no matrix of clusters² is needed.
    """
    loadings = spectrum.eigenvalues * (spectrum.right_vectors @ contrast)
    variances = (loadings * (spectrum.left_vectors @ contrast)).real * (factors != 0)
    diagonal = np.bincount(spectrum.clusters, variances)
    Y = _sum_vectors(spectrum, factors * loadings, spectrum.left_vectors, cluster_count)
    gram = sum_outer_products(Y if len(Y) > len(contrast) else Y.T)
    off_diagonal = np.vdot(gram, gram) - np.sum(np.vecdot(Y, Y) ** 2)
    dof = diagonal.sum() ** 2 / (diagonal @ diagonal + off_diagonal)
    return float(np.clip(dof, 1, cluster_count - 1))


def _sum_vectors(spectrum: Spectrum, weights: Array, vectors: Array, cluster_count: int) -> Array:
    """Return the weighted sum of each cluster's eigenvectors."""
    indices = spectrum.clusters, np.arange(len(weights) + 1)
    return (sparse.csc_array((weights, *indices), (cluster_count, len(weights))) @ vectors).real


def _clip_two_way_meat(first: Array, second: Array, intersection: Array, contrasts: Array) -> Array:
    """Return a meat that gives no row of `contrasts` less than its smaller one-way variance.

    The textbook `first + second − intersection` is kept if it does so and is semi-definite.
    """
    lengths = np.linalg.norm(contrasts, axis=1, keepdims=True)
    contrasts = contrasts / np.where(lengths > 0, lengths, 1)
    floors = np.minimum(*(np.vecdot(contrasts @ way, contrasts) for way in (first, second)))
    meat = first + second - intersection
    if not (np.isfinite(meat).all() and contrasts.any()):
        return meat
    # Directions that affect only cluster dummies are left out: their repair would inflate the rest.
    span = linalg.orth(contrasts.T)
    if (
        np.linalg.eigvalsh(span.T @ meat @ span)[0] >= 0
        and (np.vecdot(contrasts @ meat, contrasts) >= floors).all()
    ):
        return meat
    meat = (
        span
        @ combine_two_way_meats(*(span.T @ x @ span for x in (first, second, intersection)))
        @ span.T
    )
    for contrast, floor in zip(contrasts, floors):
        if (deficit := floor - contrast @ meat @ contrast) > 0:
            direction = (first + second) @ contrast  # the others move by their correlation with it
            meat += deficit * np.outer(direction, direction) / (contrast @ direction) ** 2
    return meat
