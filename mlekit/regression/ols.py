"""Ordinary least squares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.core.layout import ParameterLayout
from mlekit.data.design import Design, build_design
from mlekit.data.least_squares import is_exact_fit, solve_least_squares
from mlekit.data.rank import MIN_CHOLESKY_RCOND, try_cholesky
from mlekit.display.notes import Note, NoteCode
from mlekit.display.table import format_number
from mlekit.inference.covariance import (
    CovarianceOptions,
    CovarianceType,
    Sandwich,
    compute_sandwich,
    is_hac,
    parse_covariance_options,
)
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.inference.leverage import Leverage, compute_row_leverage
from mlekit.regression.result import RegressionWithCovariance, count_residual_dof


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LeastSquares(RegressionWithCovariance):
    """An OLS fit. `sigma` is √(rss / (n − k)), and `rss` the sum of squared residuals."""

    rss: float
    sigma: float
    rsquared: float

    @property
    def scores(self) -> pd.DataFrame:
        """x r, a row for each observation, before any count or weight."""
        return self._build_scores(self.residuals.to_numpy())

    def _compute_statistics(self) -> FitStatistics:
        """The log-likelihood is that of `normal`, which counts σ among the parameters."""
        statistics, n = (
            replace(
                super()._compute_statistics(), rsquared=self.rsquared, model="Normal linear model"
            ),
            self.design.sampling.nobs,
        )
        if not self.rss:
            return statistics
        loglik = -n / 2 * (math.log(2 * math.pi * self.rss / n) + 1)
        return statistics.with_likelihood(loglik, len(self.values) + 1)

    def _build_refit(self) -> Callable[[Array], Array]:
        design = self.design
        return lambda weights: solve_least_squares(design.times(np.sqrt(weights)))[0]


def ols(
    y: Any,
    X: Any = None,
    *,
    data: Any = None,
    cov: str | None = None,
    groups: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    counts: Any = None,
    weights: Any = None,
    intercept: bool = True,
    missing: str = "refuse",
) -> LeastSquares:
    """Minimise Σ (y − Xβ)². Takes `(y, X)` or `(formula, data)`.

    Parameters
    ----------
    y : array_like or str
        The outcome, or a formula.
    X : array_like or DataFrame, optional
        The regressors or, with a formula, the data.
    data : DataFrame, optional
        The frame whose columns the other arguments name.
    cov : {"classical", "opg", "sandwich", "cluster", "hac"}, optional
        By default s² (XᵀX)⁻¹, with s² = Σ r² / (n − k). "sandwich" is HC1.
    groups, lags, time, unit, counts, weights
        As in `mle`.
    intercept : bool
        Whether to add a constant.
    missing : {"refuse", "drop"}
        What to do with rows that have a missing value.

    Returns
    -------
    LeastSquares
        The coefficients, with their covariance, tests, predictions and effects.

    Examples
    --------
    >>> fit = ols([1, 3, 2, 5], [0, 1, 2, 3])
    >>> fit.equation()
    y = 1.100 + 1.100 X1
    >>> fit.std_errors.round(3).tolist()
    [0.972, 0.52]
    """
    design = build_design(
        y, X, data=data, intercept=intercept, missing=missing,
        groups=groups, counts=counts, weights=weights,
        time=time, unit=unit, needs_time=is_hac(cov, lags),
    )  # fmt: skip
    sample = design.sampling
    options = parse_covariance_options(
        "classical" if str(cov).casefold() == "hessian" else cov,
        sample,
        lags,
        CovarianceType.CLASSICAL,
        infers_time=time is None and unit is None,
    )
    sqrt_weights = None if sample.totals is None else np.sqrt(sample.totals)
    beta, R = solve_least_squares(design.times(sqrt_weights))
    residuals = design.y - design.X @ beta
    weighted = residuals if sqrt_weights is None else sqrt_weights * residuals
    n, k, rss = sample.nobs, len(beta), float(weighted @ weighted)
    notes = options.list_notes()
    if n == k or is_exact_fit(weighted, beta, R):
        rss, sandwich = 0.0, Sandwich(np.full((k, k), 0.0 if n > k else np.nan), options)
        notes.append(Note(NoteCode.PERFECT_FIT))
    else:
        sandwich = _compute_ols_covariance(design, residuals, rss, R, options)
        notes += sandwich.list_notes(design.names)

    centered = design.y - sample.mean(design.y) if _has_constant(design) else design.y
    total = float(centered @ (centered if sqrt_weights is None else sample.totals * centered))
    rsquared = 1 - rss / total if total else math.nan
    sigma = math.sqrt(rss / (n - k)) if n > k else math.nan
    header_fields = {
        "R²" if centered is not design.y else "R² about zero": format_number(rsquared),
        "Residual std. dev.": format_number(sigma),
        "Standard errors": sandwich.format_label(design.names),
    }
    return LeastSquares(
        design=design, layout=ParameterLayout(tuple(design.names)), values=beta, sandwich=sandwich,
        covariance_factors=sandwich.factors,
        covariance=sandwich.reported_matrix, dof=count_residual_dof(design, sandwich),
        title="Least squares regression", header_fields=header_fields, notes=[*map(str, notes)],
        rss=rss, sigma=sigma, rsquared=rsquared,
    )  # fmt: skip


def _compute_ols_covariance(
    design: Design, residuals: Array, rss: float, R: Array, options: CovarianceOptions
) -> Sandwich:
    """The bread is s² (XᵀX)⁻¹ and the scores are x r / s², with Stata's small-sample factor."""
    n, k, weights = design.sampling.nobs, len(R), design.sampling.totals
    sigma, inverse = math.sqrt(rss / (n - k)), lapack.dtrtri(R)[0]
    orthonormalize = cache(lambda: design.X @ inverse)

    def compute_scores(_: Array) -> Array:
        return orthonormalize() * (residuals / sigma)[:, None]

    def compute_leverage(codes: Array, _: Array) -> Leverage | None:
        rows = orthonormalize()
        return compute_row_leverage(
            rows if weights is None else rows * np.sqrt(weights)[:, None], codes
        )

    factor = (n - bool(options.cluster_count)) / (n - k)
    return compute_sandwich(
        sigma * inverse, compute_scores, compute_leverage, options, design.names, factor
    )


def _has_constant(design: Design) -> bool:
    """Whether some columns add up to a constant, as a full set of dummies does."""
    if design.intercept is not None:
        return True
    sums, n = design.X.sum(axis=0), len(design.y)
    R = try_cholesky(design.gram, MIN_CHOLESKY_RCOND)
    return R is not None and bool(sums @ lapack.dpotrs(R, sums)[0] > n * (1 - 1e-10))
