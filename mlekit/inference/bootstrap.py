"""The bootstrap. Drawing an observation twice is the same as giving it twice the weight."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.diagnosis.messages import build_estimation_error
from mlekit.core.diagnosis.status import Status
from mlekit.core.local_search import optimize_from_start
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem
from mlekit.display.annotated_frame import attach_notes
from mlekit.display.notes import Note, NoteCode
from mlekit.errors import EstimationError, capture_error, validate_count
from mlekit.inference.covariance import CovarianceOptions, CovarianceType
from mlekit.optimize.newton import solve_newton
from mlekit.parallel import parallel_map

MAX_DRAWS = 100_000
UNDRAWN_CLUSTER_WEIGHT = 1e-3  # identifies the dummy of a cluster that is not drawn, and no more
MAX_FAILURE_FRACTION = 0.05  # past this share, the resamples that are left no longer stand for all
MAX_REFIT_ITERATIONS = 6  # from the sample's maximum, a resample's takes about three
REFIT_DECREMENT_TOL = 5e-3  # in standard errors: a step so short leaves about its square to go
# Steps are short under separation too, so errors must look finite even times this.
FINITE_MAXIMUM_MARGIN = 10


def run_bootstrap(
    refit: Callable[[Array], Array],
    names: pd.Index,
    options: CovarianceOptions,
    draws: int,
    seed: int,
    workers: int,
    remedy: str = "",
    is_single_cluster: Array | None = None,
) -> pd.DataFrame:
    """The estimates from each resample, a row each. `refit` takes a weight for each row of data.

    Parameters that `is_single_cluster` marks, such as the clusters' dummies, get NaN.
    """
    draws = validate_count("draws", draws, 20, MAX_DRAWS)
    rng = np.random.default_rng(validate_count("seed", seed, 0))
    notes = _describe_resampling(options)
    resamples = (draw_resample_weights(options, rng) for _ in range(draws))
    if is_single_cluster is not None and is_single_cluster.any():
        totals = 1.0 if options.sample.totals is None else options.sample.totals
        resamples = (weights + UNDRAWN_CLUSTER_WEIGHT * totals for weights in resamples)
        refit = partial(_fit_with_mask, refit, is_single_cluster)
        notes.append(str(Note(NoteCode.SINGLE_CLUSTER, {"names": list(names[is_single_cluster])})))
    try_refit = partial(capture_error, refit)
    estimates, failure_count = [], 0
    try:
        with closing(parallel_map(try_refit, resamples, "Bootstrap", draws, workers)) as results:
            for result in results:
                if not isinstance(result, EstimationError):
                    estimates.append(result)
                elif (failure_count := failure_count + 1) > MAX_FAILURE_FRACTION * draws:
                    raise EstimationError(
                        result.cause,
                        f"More than {MAX_FAILURE_FRACTION:.0%} of the resamples have no estimate, "
                        f"so the bootstrap would mislead. {remedy}In the last of them: {result}",
                        result.parameters,
                    )
    except KeyboardInterrupt:
        if not estimates:
            raise
        completed_count = len(estimates) + failure_count
        notes.append(
            f"The bootstrap was interrupted, and cut short at {completed_count:,} of {draws:,} "
            "draws."
        )
    if failure_count:
        notes.append(
            f"{failure_count} of {len(estimates) + failure_count} resamples had no estimate and "
            "are left out."
        )
    return attach_notes(pd.DataFrame(np.array(estimates), columns=names), notes)


def _fit_with_mask(refit: Callable[[Array], Array], mask: Array, weights: Array) -> Array:
    return np.where(mask, np.nan, refit(weights))


def compute_percentile_intervals(estimates: pd.DataFrame, level: float) -> pd.DataFrame:
    """The middle of each column of a bootstrap."""
    ends = np.quantile(estimates, [(1 - level) / 2, (1 + level) / 2], axis=0).T
    intervals = pd.DataFrame(ends, estimates.columns, ["lower", "upper"])
    return attach_notes(intervals, estimates.attrs["notes"])


def fit_resample(problem: Problem, estimate: LocalOptimum, weights: Array) -> Array:
    """Return the maximum under other `weights`, starting from the sample's `estimate`."""
    resample = replace(problem, criterion=problem.criterion.with_weights(weights))
    if (x := _fit_concave_resample(resample, estimate)) is not None:
        return x
    optimum = optimize_from_start(resample, estimate.x)
    is_flat_kink = estimate.status == Status.KINK and optimum.status == Status.FLAT_DIRECTION
    if optimum.status in (Status.OK, Status.KINK) or is_flat_kink:
        return optimum.x
    raise build_estimation_error(resample, optimum)


def _fit_concave_resample(problem: Problem, estimate: LocalOptimum) -> Array | None:
    """Return the maximum by Newton's method alone, if concavity proves that it is one."""
    criterion = problem.criterion
    if problem.constraints or not (criterion.is_concave and criterion.compute_hessian):
        return None
    with np.errstate(all="ignore"):
        # The sample's own Hessian serves for the first step.
        objective, F = problem.build_objective(), estimate.inverse_hessian_factor
        step = -F @ (objective.evaluate_gradient(estimate.x) @ F)
        start = objective.perturb_within_bounds(estimate.x, step)
        stop, model, *_ = solve_newton(objective, start, REFIT_DECREMENT_TOL, MAX_REFIT_ITERATIONS)
    factor = FINITE_MAXIMUM_MARGIN * model.inverse_hessian_factor
    is_maximum = stop.rule == "converged" and model.convex and model.point.value < np.inf
    return model.point.x if is_maximum and criterion.has_finite_maximum(factor) else None


def draw_resample_weights(options: CovarianceOptions, rng: np.random.Generator) -> Array:
    """How often each row is drawn, times its sampling weight, keeping the rows' dependence."""
    sample, n = options.sample, options.sample.nobs

    def draw_frequencies(unit_count: int) -> Array:
        return np.bincount(rng.integers(unit_count, size=unit_count), minlength=unit_count)

    frequencies: Any
    if sample.groups:  # two ways are drawn apart from each other (Owen 2007)
        frequencies = math.prod(draw_frequencies(codes.max() + 1)[codes] for codes in sample.groups)
        frequencies = frequencies if sample.counts is None else frequencies * sample.counts
    elif options.lags and sample.time is None and sample.counts is not None:
        frequencies = _draw_blocks(sample.counts, options.lags + 1, rng)
    elif options.type == CovarianceType.HAC and (options.lags or sample.time is not None):
        frequencies = np.empty(sample.rows)
        frequencies[options.time_order] = _draw_blocks(np.ones(sample.rows), options.lags + 1, rng)
        frequencies = frequencies if sample.counts is None else frequencies * sample.counts
    elif sample.counts is None:
        frequencies = draw_frequencies(n)
    else:
        frequencies = rng.multinomial(n, sample.counts / n)
    return frequencies.astype(float) if sample.weights is None else frequencies * sample.weights


def _draw_blocks(counts: Array, width: int, rng: np.random.Generator) -> Array:
    """Return how often each row lies in random blocks around a circle (Politis and Romano 1992).

    A row stands for `counts` consecutive observations. The blocks that lie wholly within one row
    are alike, so they are drawn as one, and memory does not grow with the counts.
    """
    lengths, total = np.minimum(counts, width).astype(int), int(counts.sum())
    rows = np.repeat(np.arange(len(counts)), lengths)
    multiplicities = np.ones(len(rows))  # of the blocks that start at each position
    multiplicities[(lengths.cumsum() - lengths)[lengths > 0]] += (counts - lengths)[lengths > 0]
    block_count, remainder = divmod(total, width)
    starts = rng.multinomial(block_count, multiplicities / total)
    sums = np.pad(starts, (width, 0), "wrap").cumsum()
    last_block = rng.choice(len(rows), p=multiplicities / total) + np.arange(remainder)
    frequencies = np.bincount(rows, sums[width:] - sums[:-width], len(counts))
    return frequencies + np.bincount(rows.take(last_block, mode="wrap"), minlength=len(counts))


def _describe_resampling(options: CovarianceOptions) -> list[str]:
    if len(options.sample.groups) == 2:
        return ["Both kinds of cluster were drawn, which errs on the side of too much spread."]
    return (
        [f"Blocks of {options.lags + 1} consecutive observations were drawn."]
        if options.lags
        else []
    )
