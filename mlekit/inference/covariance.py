"""Covariance matrices, from bread and meat: V = bread × meat × bread.

The bread is the inverse of the information, −H. It is kept as a factor B, with B Bᵀ = (−H)⁻¹, and
the scores are taken along the columns of B. The bread is then the identity, and no digits are
lost to collinearity. The meat is the variance of the sum of the scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.data.sample import Sample
from mlekit.display.notes import Note, NoteCode
from mlekit.errors import EstimationError, format_list, validate_choice, validate_count
from mlekit.inference.clusters import compute_corrected_meat
from mlekit.inference.leverage import LeverageFunction
from mlekit.inference.meat import (
    combine_two_way_meats,
    compute_cluster_meat,
    compute_gapped_newey_west_meat,
    compute_intersection_meat,
    compute_newey_west_meat,
    compute_white_meat,
    sum_outer_products,
)
from mlekit.inference.student import Dof, compute_fixed_b_dof, reduce_dof

MIN_RELIABLE_CLUSTERS = 30
CANCELLED_VARIANCE_RTOL = 1e-9  # under this fraction of a variance, scores have cancelled
MIN_NULL_SPACE_LOADING = 0.1  # of a parameter's standard error, for an error to name it


class CovarianceType(StrEnum):
    """The values of `cov`. To add one, give it a label below and a meat in `compute_meat`."""

    HESSIAN = "hessian"
    CLASSICAL = "classical"  # the name that `ols` gives to HESSIAN
    OPG = "opg"
    SANDWICH = "sandwich"
    CLUSTER = "cluster"
    HAC = "hac"


COVARIANCE_LABELS: dict[str, str] = {
    CovarianceType.HESSIAN: "inverse Hessian",
    CovarianceType.OPG: "outer product of scores",
    CovarianceType.SANDWICH: "sandwich",
    CovarianceType.CLUSTER: "clustered",
    CovarianceType.HAC: "Newey-West",
}


@dataclass(frozen=True)
class CovarianceOptions:
    """Which covariance estimator to apply to the rows of `sample`."""

    type: CovarianceType = CovarianceType.HESSIAN
    sample: Sample = Sample()
    lags: int = 0
    is_automatic: bool = False  # whether the information matrix test chooses the `type`
    corrects_bias: bool = False  # whether CR2 replaces CR1 where the clusters' leverage is high

    @property
    def is_robust(self) -> bool:
        """Whether it is valid in a misspecified model, where the information equality fails."""
        return self.type not in (
            CovarianceType.HESSIAN,
            CovarianceType.CLASSICAL,
            CovarianceType.OPG,
        )

    @property
    def cluster_counts(self) -> list[int]:
        return [int(codes.max()) + 1 for codes in self.sample.groups]

    @property
    def cluster_count(self) -> int:
        """The number of clusters; in two-way clustering, the smaller."""
        return min(self.cluster_counts, default=0)

    @cached_property
    def time_order(self) -> Array:
        """The indices that sort the rows by unit and period."""
        sample = self.sample
        if sample.time is None:
            return np.arange(sample.rows)
        return np.lexsort([sample.time] if sample.unit is None else [sample.time, sample.unit])

    @cached_property
    def positions(self) -> Array:
        """The periods of the rows in `time_order`, on one axis where no lag joins two units."""
        assert self.sample.time is not None
        steps = np.diff(self.sample.time[self.time_order]).clip(max=self.lags + 1)
        if self.sample.unit is not None:
            steps[np.diff(self.sample.unit[self.time_order]) != 0] = self.lags + 1
        return np.concatenate([[0], steps.cumsum()])

    def compute_hac_dof(self) -> float:
        """Return the degrees of freedom for Newey-West, which fall as the lags span the sample."""
        sample = self.sample
        mean_weight = self.compute_meat(np.ones((sample.rows, 1))).item() / sample.nobs**2
        dof = compute_fixed_b_dof(mean_weight)
        if sample.unit is not None and self.lags >= count_periods(sample) and sample.unit.any():
            return min(dof, sample.unit.max() / 2)  # the units are all but clusters, without CR1
        return dof

    def compute_meat(self, scores: Array) -> Array:
        """Return the variance of Σ w s. `scores` has the unweighted s of each row.

        >>> clustered = CovarianceOptions("cluster", Sample(3, (np.array([0, 0, 1]),)))
        >>> clustered.compute_meat(np.array([[1.0], [2.0], [-3.0]]))
        array([[36.]])
        """
        sample = self.sample
        if not self.is_robust:  # Σ w s sᵀ, which estimates the information
            return sum_outer_products(scores, sample.totals)
        if len(sample.groups) == 2:
            first, second = (compute_cluster_meat(scores, x, sample.totals) for x in sample.groups)
            intersection = compute_intersection_meat(scores, *sample.groups, sample.totals)
            return combine_two_way_meats(first, second, intersection)
        if sample.groups:
            return compute_cluster_meat(scores, sample.groups[0], sample.totals)
        if self.type == CovarianceType.HAC and sample.time is not None:
            weighted = scores if sample.totals is None else scores * sample.totals[:, None]
            rows = weighted.take(self.time_order, axis=0)
            if self.positions[-1] == len(rows) - 1:
                return compute_newey_west_meat(rows, self.lags)
            return compute_gapped_newey_west_meat(rows, self.positions, self.lags)
        if self.lags:  # without periods, a row with a count is that many consecutive rows
            weighted = scores if sample.weights is None else scores * sample.weights[:, None]
            return compute_newey_west_meat(weighted, self.lags, sample.counts)
        return compute_white_meat(scores, sample)

    def format_label(self, name: str = "") -> str:
        """Return the estimator's description for a table, under another `name` if given."""
        name = name or COVARIANCE_LABELS.get(self.type, self.type.value)
        if self.type == CovarianceType.HAC:
            unit = self.sample.unit
            within = "" if unit is None else f" within each of {unit.max() + 1:,} units"
            return f"{name}, {self.lags} lag{'s' * (self.lags != 1)}{within}"
        if self.is_automatic and self.is_robust:
            return f"{name}, as the information matrix test rejects"
        counts = " and ".join(f"{count:,}" for count in self.cluster_counts)
        return f"{name}, {counts} clusters" if counts else name

    def list_notes(self) -> list[Note]:
        if self.sample.weights is not None and not self.is_robust:
            return [Note(NoteCode.PRECISION_WEIGHTS)]
        if 0 < self.cluster_count < MIN_RELIABLE_CLUSTERS and not self.corrects_bias:
            return [Note(NoteCode.FEW_CLUSTERS, {"count": self.cluster_count})]
        return []


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A covariance `matrix` from `options`, with the degrees of freedom of its t statistics.

    The masks are those of a ClusterMeat.
    """

    matrix: Array
    options: CovarianceOptions
    dof: Dof = np.inf
    is_biased: Array = field(default_factory=lambda: np.zeros(1, bool))
    is_single_cluster: Array = field(default_factory=lambda: np.zeros(1, bool))
    factors: tuple[Array, Array] | None = None  # F and M, with `matrix` = F M Fᵀ

    @classmethod
    def from_factors(
        cls, factor: Array, meat: Array | None, options: CovarianceOptions, **fields: Any
    ) -> Sandwich:
        """Return the covariance F M Fᵀ. A `meat` of None is the identity."""
        if meat is None:
            matrix, meat = factor @ factor.T, np.eye(factor.shape[1])
        else:
            matrix = factor @ meat @ factor.T
        return cls(matrix, options, factors=(factor, meat), **fields)

    @property
    def reported_matrix(self) -> Array:
        """The matrix with NaN, by default, for a parameter that one cluster determines."""
        if not (self.options.corrects_bias and (mask := self.is_single_cluster).any()):
            return self.matrix
        return np.where(mask | mask[:, None], np.nan, self.matrix)

    def format_label(self, names: Sequence[str], estimator_name: str = "") -> str:
        """Return the estimator's description for a table of the parameters `names`."""
        label = self.options.format_label(estimator_name)
        if not (self.options.corrects_bias and self.is_biased.any()):
            return label
        if (self.is_biased | self.is_single_cluster).all():
            return f"{label}; CR2"
        return f"{label}; CR2 for {format_list(compress(names, self.is_biased), max_items=3)}"

    def list_notes(self, names: Sequence[str]) -> list[Note]:
        """Return notes on the parameters that have no standard error, or a doubtful one."""
        options, is_nan = self.options, np.isnan(self.matrix.diagonal())
        if not options.is_robust:
            return []
        if options.corrects_bias:
            masks = {
                NoteCode.SCORES_CANCEL: is_nan & ~self.is_single_cluster,
                NoteCode.SINGLE_CLUSTER: self.is_single_cluster,
                NoteCode.CR2: self.is_biased,
            }
        else:
            is_understated = (self.is_biased | self.is_single_cluster) & ~is_nan
            masks = {NoteCode.SCORES_CANCEL: is_nan, NoteCode.CR1_BIASED: is_understated}
        unit = "cluster" if options.cluster_count else "row"
        return [
            Note(code, {"names": list(compress(names, mask)), "unit": unit})
            for code, mask in masks.items()
            if np.count_nonzero(mask)
        ]


def parse_covariance_options(
    cov: object,
    sample: Sample,
    lags: object = None,
    default: CovarianceType = CovarianceType.HESSIAN,
    infers_time: bool = False,
) -> CovarianceOptions:
    """Validate `cov` and `lags`. Without `cov`, the groups, lags or sampling weights decide.

    `infers_time` says that neither `time` nor `unit` was given. A panel that is already sorted,
    without gaps, is then one series: products of scores across units have mean zero.
    """
    if cov is None:
        cov_type = default if sample.weights is None else CovarianceType.SANDWICH
        cov_type = CovarianceType.HAC if lags is not None else cov_type
        cov_type = CovarianceType.CLUSTER if sample.groups else cov_type
    elif str(cov).casefold() in ("robust", "white", "hc0", "hc1", "hc2", "hc3"):
        raise ValueError(f'There is no cov={cov!r}. Did you mean "sandwich"?')
    else:
        choices = [str(choice) for choice in dict.fromkeys([default, *COVARIANCE_LABELS])]
        cov_type = CovarianceType(validate_choice("cov", cov, choices))
    if cov_type == CovarianceType.CLUSTER and not sample.groups:
        raise ValueError('cov="cluster" needs groups=, the cluster of each observation.')
    if cov_type != CovarianceType.CLUSTER and sample.groups:
        raise ValueError(
            f'cov="{cov_type}" would ignore groups. Use cov="cluster", or drop groups.'
        )
    if cov_type != CovarianceType.HAC:
        if lags is not None:
            raise ValueError(f'cov="{cov_type}" would ignore lags. Use cov="hac", or drop lags.')
        return CovarianceOptions(
            cov_type,
            sample,
            is_automatic=cov is None and cov_type == CovarianceType.HESSIAN,
            corrects_bias=cov is None and cov_type == CovarianceType.CLUSTER,
        )
    if infers_time and _is_stacked_panel(sample):
        sample = replace(sample, unit=None, time=np.arange(sample.rows))
    period_count = count_periods(sample)
    if lags is None:  # Newey and West (1994)
        size = sample.nobs if sample.time is None else sample.rows
        lags = min(int(4 * (size / 100) ** (2 / 9)), period_count - 1)
    max_lags = period_count - 1 if sample.unit is None else max(period_count, sample.rows)
    return CovarianceOptions(cov_type, sample, validate_count("lags", lags, 0, max_lags))


def is_hac(cov: object, lags: object) -> bool:
    """Return whether the options ask for Newey-West, which needs the periods of the rows."""
    return lags is not None or str(cov).casefold() == CovarianceType.HAC


def _is_stacked_panel(sample: Sample) -> bool:
    """Return whether each unit's rows are adjacent, and in consecutive periods."""
    if sample.unit is None or sample.time is None:
        return False
    is_same_unit = np.diff(sample.unit) == 0
    is_adjacent = np.count_nonzero(~is_same_unit) == sample.unit.max()
    return bool(is_adjacent and (np.diff(sample.time)[is_same_unit] == 1).all())


def count_periods(sample: Sample) -> int:
    """Return the number of periods from the first to the last."""
    return max(sample.nobs, 1) if sample.time is None else int(np.ptp(sample.time)) + 1


def compute_sandwich(
    bread_factor: Array,
    compute_scores: Callable[[Array], Array],
    compute_leverage: LeverageFunction,
    options: CovarianceOptions,
    names: Sequence[str],
    meat_factor: float = 1.0,
) -> Sandwich:
    """Return V, from a factor of the bread and a function for the scores along its columns.

    `meat_factor` is a correction for small samples, which CR2 does not need. A parameter whose
    scores cancel has a variance of mere rounding error, and gets NaN.
    """
    if not (bread_factor.size and (options.is_robust or options.type == CovarianceType.OPG)):
        return Sandwich.from_factors(bread_factor, None, options)
    scores = compute_scores(bread_factor)
    if not np.isfinite(np.vdot(scores, scores)):
        raise EstimationError("not finite", f'The scores for cov="{options.type}" are not finite.')
    if options.type == CovarianceType.OPG:
        factor = compute_opg_factor(meat_factor * options.compute_meat(scores), bread_factor, names)
        return Sandwich.from_factors(factor, None, options)
    if options.sample.groups:
        meat = compute_corrected_meat(
            scores,
            bread_factor,
            options.sample,
            compute_leverage,
            meat_factor,
            options.corrects_bias,
        )
        sandwich = Sandwich.from_factors(
            bread_factor, meat.matrix, options, dof=reduce_dof(meat.dof),
            is_biased=meat.is_biased, is_single_cluster=meat.is_single_cluster,
        )  # fmt: skip
    else:
        dof = options.compute_hac_dof() if options.lags else np.inf
        sandwich = Sandwich.from_factors(
            bread_factor, meat_factor * options.compute_meat(scores), options, dof=dof
        )
    V = sandwich.matrix
    is_cancelled = _find_cancelled_variances(V, bread_factor, scores, options.sample)
    if options.corrects_bias:  # the average effects of other parameters need these variances
        is_cancelled &= ~sandwich.is_single_cluster
    V[is_cancelled] = V[:, is_cancelled] = np.nan
    return sandwich


def compute_opg_factor(meat: Array, directions: Array, names: Sequence[str]) -> Array:
    """Return a factor of the inverse outer product of scores that were taken along `directions`."""
    eigenvalues, eigenvectors = np.linalg.eigh(meat)
    if eigenvalues[0] < CANCELLED_VARIANCE_RTOL * eigenvalues[-1]:
        loadings = abs(directions @ eigenvectors[:, 0]) / np.linalg.norm(directions, axis=1)
        involved = [name for name, x in zip(names, loadings) if x > MIN_NULL_SPACE_LOADING]
        raise EstimationError(
            "not identified",
            f"The scores of {format_list(involved)} do not vary enough between observations, so "
            'their outer product is singular. Leave out cov="opg".',
            involved,
        )
    return directions @ eigenvectors / np.sqrt(eigenvalues)


def _find_cancelled_variances(
    V: Array, bread_factor: Array, scores: Array, sample: Sample
) -> Array:
    """Return which variances are negligible beside what the size of the scores implies.

    The score of a dummy for one row is zero, and that of a dummy for one cluster sums to zero.
    """
    totals = sample.totals
    squares = np.vdot(scores, scores) if totals is None else totals @ np.vecdot(scores, scores)
    typical = squares / bread_factor.shape[1] * np.vecdot(bread_factor, bread_factor)
    is_cancelled = V.diagonal() < CANCELLED_VARIANCE_RTOL**2 * typical
    if sample.groups:
        unclustered = np.vecdot(bread_factor @ sum_outer_products(scores, totals), bread_factor)
        is_cancelled |= V.diagonal() < CANCELLED_VARIANCE_RTOL * unclustered
    return is_cancelled
