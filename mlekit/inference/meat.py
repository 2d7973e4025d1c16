"""The variance of a sum of scores, a row each, under each kind of dependence between the rows."""

from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from mlekit.arrays import Array
from mlekit.data.sample import Sample

CACHE_BLOCK_SIZE = 32_000  # scores handled at a time: few enough to stay in the processor's cache


def sum_outer_products(scores: Array, counts: Array | None = None) -> Array:
    """Σ s sᵀ, with each row taken as many times as its count."""
    if counts is None:
        return scores.T.dot(scores)
    sqrt_counts, block_size = (
        np.sqrt(counts)[:, None],
        max(CACHE_BLOCK_SIZE // (scores.shape[1] or 1), 512),
    )
    blocks = (
        scores[i : i + block_size] * sqrt_counts[i : i + block_size]
        for i in range(0, len(scores), block_size)
    )
    return reduce(np.add, map(sum_outer_products, blocks))


def compute_white_meat(scores: Array, sample: Sample) -> Array:
    """Σ w² s sᵀ over the observations, with sampling weights w (White 1980).

    >>> compute_white_meat(np.array([[1.0], [-2.0]]), Sample(2, counts=np.array([4, 1])))
    array([[8.]])
    """
    w = sample.weights
    return sum_outer_products(scores, sample.counts if w is None else sample.totals * w)


def sum_by_cluster(scores: Array, codes: Array, weights: Array | None = None) -> Array:
    """Return S, a row for each cluster: the sum of its weighted scores."""
    n, G = len(codes), int(codes.max()) + 1
    if G < 2:
        raise ValueError("groups puts every observation in one cluster; it takes at least two.")
    weights = np.ones(n) if weights is None else weights
    return sparse.csc_array((weights, codes, np.arange(n + 1)), shape=(G, n)) @ scores


def scale_cluster_sums(sums: Array, factor: float = 1.0) -> Array:
    """Return the rows whose outer products add up to `factor` × G / (G − 1) Σ S Sᵀ."""
    return sums * (factor * len(sums) / (len(sums) - 1)) ** 0.5


def compute_cluster_meat(scores: Array, codes: Array, weights: Array | None = None) -> Array:
    """G / (G − 1) Σ S Sᵀ, where S adds up the weighted scores of one of the G clusters."""
    return sum_outer_products(scale_cluster_sums(sum_by_cluster(scores, codes, weights)))


def compute_intersection_meat(
    scores: Array, first_codes: Array, second_codes: Array, weights: Array | None = None
) -> Array:
    """The meat of the clusters that share both codes, which two one-way meats count twice."""
    is_used = slice(None) if weights is None or weights.all() else weights > 0
    codes = pd.factorize((first_codes * (second_codes.max() + 1) + second_codes)[is_used])[0]
    return compute_cluster_meat(
        scores[is_used], codes, None if weights is None else weights[is_used]
    )


def combine_two_way_meats(first: Array, second: Array, intersection: Array) -> Array:
    """Return `first + second − intersection` (Cameron, Gelbach and Miller 2011), with a floor.

    No eigenvalue stays below the smaller one-way variance along its eigenvector. The scores are
    along axes that are a standard error long, so this does not depend on units.
    """
    if not np.isfinite(meat := first + second - intersection).all():
        return meat
    variances, directions = np.linalg.eigh(meat)
    floors = np.minimum(*(np.vecdot(directions.T @ way, directions.T) for way in (first, second)))
    return meat + directions * (floors - variances).clip(0) @ directions.T


def compute_newey_west_meat(scores: Array, lags: int, counts: Array | None = None) -> Array:
    """Γ₀ + Σⱼ (1 − j / (L + 1)) (Γⱼ + Γⱼᵀ) over the lags j = 1, …, L, where Γⱼ = Σₜ sₜ sₜ₋ⱼᵀ.

    Two rows j apart share L + 1 − j of the windows of L + 1 rows. So that is Σ S Sᵀ / (L + 1) over
    the windows' sums S, whose cost hardly grows with L.

    >>> compute_newey_west_meat(np.array([[1.0], [2.0], [-3.0]]), lags=1)
    array([[10.]])
    """
    width = lags + 1
    if counts is not None:  # once a row fills a window, each repeat adds one more such window
        repeat_counts = np.minimum(counts, width).astype(int)
        return compute_newey_west_meat(
            scores.repeat(repeat_counts, 0), lags
        ) + width * sum_outer_products(scores, counts - repeat_counts)
    (n, k), total = scores.shape, np.zeros(2 * scores.shape[1:])
    block_size = max(CACHE_BLOCK_SIZE // k, 4 * width)
    for start in range(0, n + lags, block_size):  # the windows that end in this block of rows
        rows, offset = scores[max(start - lags, 0) : start + block_size], max(lags - start, 0)
        padded = np.zeros((min(block_size, n + lags - start) + lags, k))
        padded[offset : offset + len(rows)] = rows
        total += sum_outer_products(_sum_windows(padded, width))
    return total / width


def compute_gapped_newey_west_meat(scores: Array, positions: Array, lags: int) -> Array:
    """The same for rows at increasing integer `positions`, with zero scores between them.

    A window's sum changes only where a row enters or leaves it, so gaps cost nothing.

    >>> compute_gapped_newey_west_meat(np.array([[1.0], [2.0], [-3.0]]), np.array([0, 1, 5]), 1)
    array([[16.]])
    """
    width = lags + 1
    changes = np.concatenate([positions, positions + width])
    order = np.argsort(changes, kind="stable")
    sums = np.concatenate([scores, -scores])[order[:-1]].cumsum(axis=0)
    return sum_outer_products(sums, np.diff(changes[order]).astype(float)) / width


def _sum_windows(rows: Array, width: int) -> Array:
    """The sum of each run of `width` rows, from those of half that width."""
    if not (half := width // 2):
        return rows
    halves = _sum_windows(rows, half)
    sums = halves[:-half] + halves[half:]
    return sums[:-1] + rows[width - 1 :] if width % 2 else sums
