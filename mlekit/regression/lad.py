"""Least absolute deviations, and regression for any other quantile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.core.layout import ParameterLayout
from mlekit.data.design import Design, build_design
from mlekit.data.least_squares import is_exact_fit, solve_least_squares
from mlekit.data.rank import try_cholesky
from mlekit.display.table import format_number
from mlekit.inference.covariance import (
    CovarianceOptions,
    CovarianceType,
    Sandwich,
    compute_sandwich,
    is_hac,
    parse_covariance_options,
)
from mlekit.inference.leverage import Leverage, compute_row_leverage
from mlekit.regression import losses
from mlekit.regression.interior_point import QuantileSolution, solve_quantile
from mlekit.regression.result import RegressionWithCovariance, count_residual_dof


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class QuantileFit(RegressionWithCovariance):
    """A quantile regression. `objective` is Σ r (τ − [r < 0]); `unique` says if β alone has it."""

    quantile: float
    objective: float
    unique: bool
    signs: Array  # τ − [r < 0], or zero on the fit

    @property
    def scores(self) -> pd.DataFrame:
        """x (τ − [r < 0]), a row for each observation, before any count or weight."""
        return self._build_scores(self.signs)

    def _build_refit(self) -> Callable[[Array], Array]:
        design, tau = self.design, self.quantile

        def fit_coefficients(weights: Array) -> Array:
            drawn = weights > 0
            rows = replace(design, y=design.y[drawn], X=design.X[drawn]).times(weights[drawn])
            solution, _, inverse = _solve_orthonormal(rows, tau)
            return inverse @ solution.beta

        return fit_coefficients


def lad(
    y: Any,
    X: Any = None,
    quantile: float = 0.5,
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
) -> QuantileFit:
    """Minimise Σ r (τ − [r < 0]), where r = y − Xβ and τ is `quantile`. At τ = ½ that is ½ Σ |r|.

    Parameters
    ----------
    y, X
        As in `ols`.
    quantile : float
        τ, strictly between 0 and 1.
    cov : {"sandwich", "cluster", "hac"}, optional
        The meat of Powell's kernel sandwich.
    data, groups, lags, time, unit, counts, weights, intercept, missing
        As in `ols`.

    Returns
    -------
    QuantileFit
        The coefficients, with their covariance, tests, predictions and effects.

    Examples
    --------
    >>> lad([1, 2, 3, 4, 50], [1, 2, 3, 4, 5]).equation()
    y = 1.000 X1
    """
    losses.validate_number("quantile", quantile, "strictly between 0 and 1", lambda q: 0 < q < 1)
    design = build_design(
        y, X, data=data, intercept=intercept, missing=missing,
        groups=groups, counts=counts, weights=weights,
        time=time, unit=unit, needs_time=is_hac(cov, lags),
    )  # fmt: skip
    tau, sample = float(quantile), design.sampling
    options = parse_covariance_options(
        cov, sample, lags, CovarianceType.SANDWICH, infers_time=time is None and unit is None
    )
    if not options.is_robust:
        raise ValueError(f'A quantile regression has no cov="{options.type}". Leave it out.')
    rows = design.times(sample.totals)  # w times the loss of r is the loss of w r
    (solution, Q, inverse), (n, k) = _solve_orthonormal(rows, tau), rows.X.shape
    beta = inverse @ solution.beta
    residuals = np.where(solution.is_interpolated, 0, design.y - design.X @ beta)
    signs = np.where(residuals == 0, 0, tau - (residuals < 0))
    w = np.ones(n) if sample.totals is None else sample.totals
    objective = float(losses.quantile(tau)(w * residuals))

    counts = np.ones(n) if sample.counts is None else sample.counts
    density = _estimate_density(residuals, counts, tau, k)
    directions = Q if sample.totals is None else Q / w[:, None]
    sandwich = _compute_powell_covariance(directions, inverse, w * density, signs, tau, options)
    covariance_label = sandwich.format_label(design.names, "kernel sandwich")
    has_no_covariance = bool(np.isnan(sandwich.matrix).all())
    notes = options.list_notes() + ([] if has_no_covariance else sandwich.list_notes(design.names))
    return QuantileFit(
        design=design, layout=ParameterLayout(tuple(design.names)), values=beta, sandwich=sandwich,
        covariance_factors=sandwich.factors,
        covariance=sandwich.reported_matrix, dof=count_residual_dof(design, sandwich),
        title="Median regression" if tau == 0.5 else f"Quantile {tau:g} regression",
        header_fields={"Loss": format_number(objective), "Standard errors": covariance_label},
        notes=[*map(str, notes), *_list_notes(solution, counts, tau, has_no_covariance)],
        quantile=tau, objective=objective, unique=solution.unique, signs=signs,
    )  # fmt: skip


def _solve_orthonormal(rows: Design, tau: float) -> tuple[QuantileSolution, Array, Array]:
    """The fit on orthonormal columns Q = X R⁻¹, with Q and R⁻¹."""
    (n, k), (start, R) = rows.X.shape, solve_least_squares(rows)
    inverse = lapack.dtrtri(R)[0]
    Q = (inverse.T @ rows.X.T).T  # orthonormal, and stored by columns
    if n == k or is_exact_fit(rows.y - rows.X @ start, start, R):
        solution = QuantileSolution(R @ start, np.ones(n, bool), unique=True)
    else:
        # A quantile too near 0 or 1 to have a row beyond it has the fit of any other such.
        solution = solve_quantile(Q, rows.y, float(np.clip(tau, 1e-7, 1 - 1e-7)), R @ start)
    return solution, Q, inverse


def _compute_powell_covariance(
    X: Array, basis: Array, density: Array, signs: Array, tau: float, options: CovarianceOptions
) -> Sandwich:
    """Powell's τ (1 − τ) H⁻¹ XᵀX H⁻¹, where H = Σ f x xᵀ and f is the weighted `density`.

    `X` is the design times `basis`.
    """
    if not density.any() or (R := try_cholesky((X.T * density) @ X)) is None:
        return Sandwich(np.full(basis.shape, np.nan), options)
    inverse, weights = lapack.dtrtri(R)[0], options.sample.totals
    rows = X @ inverse

    def compute_scores(_: Array) -> Array:
        if options.cluster_count or options.lags:
            return rows * signs[:, None]
        return rows * np.sqrt(tau * (1 - tau))  # each score's square is replaced by its expectation

    def compute_leverage(codes: Array, _: Array) -> Leverage | None:
        # The density of one row is too noisy, so the working model has the mean for all.
        w = np.ones(len(rows)) if weights is None else weights
        return compute_row_leverage(rows * np.sqrt(w * density.sum() / w.sum())[:, None], codes)

    return compute_sandwich(basis @ inverse, compute_scores, compute_leverage, options, ())


def _estimate_density(residuals: Array, counts: Array, tau: float, k: int) -> Array:
    """Each row's part in f, the density of the noise at zero; zeros if that cannot be told.

    It comes from a normal kernel, whose width is 0.3 of Hall and Sheather's window: the whole
    window flattens the density, and the intervals are too wide.
    """
    # The fit makes k residuals zero whatever the noise, so they say nothing about its density.
    informative = (residuals != 0) | _has_many_ties(residuals == 0, counts, k)
    informative_residuals, informative_counts = residuals[informative], counts[informative]
    if (m := informative_counts.sum()) < 4:
        return 0 * residuals
    z, n = special.ndtri(tau), counts.sum()
    bandwidth = (1.96**2 * 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / n) ** (1 / 3)
    bandwidth = min(bandwidth, 0.9 * tau, 0.9 * (1 - tau))
    order = np.argsort(informative_residuals)
    quartiles = order[np.searchsorted(informative_counts[order].cumsum(), [m // 4 + 1, m - m // 4])]
    deviation = np.sqrt(
        informative_counts
        @ (informative_residuals - informative_counts @ informative_residuals / m) ** 2
        / m
    )
    scale = min(deviation, np.ptp(informative_residuals[quartiles]) / 1.34)
    width = 0.3 * scale * (special.ndtri(tau + bandwidth) - special.ndtri(tau - bandwidth))
    if not width > 0:
        return 0 * residuals
    distance = np.minimum(abs(residuals), 40 * width) / width
    density = np.exp(-(distance**2) / 2) / (width * np.sqrt(2 * np.pi))
    # The fit also draws the rows nearest to it onto itself, which leaves a hole around zero.
    density[~informative] = (
        0.75 * informative_counts @ density[informative] / m + 0.25 * density[~informative]
    )
    return density


def _has_many_ties(on_fit: Array, counts: Array, k: int) -> bool:
    """Whether more rows lie on the fit than its k coefficients and a few repeated rows explain."""
    return bool(counts @ on_fit > 2 * k + np.sqrt(counts.sum()))


def _list_notes(
    solution: QuantileSolution, counts: Array, tau: float, has_no_covariance: bool
) -> list[str]:
    n, k, on_fit = counts.sum(), len(solution.beta), int(counts @ solution.is_interpolated)
    notes = []
    if not solution.unique:
        notes.append(
            "Other coefficients have exactly the same loss, as any number between the middle two "
            "is a median of an even count. These lie inside that range."
        )
    if has_no_covariance:
        notes.append("Too few rows lie off the fit to give standard errors.")
    elif _has_many_ties(solution.is_interpolated, counts, k):
        notes.append(
            f"{on_fit:,} rows lie exactly on the fit. The standard errors assume a continuous "
            "outcome, and with so many ties they are not reliable."
        )
    elif n * min(tau, 1 - tau) < 2 * k:
        notes.append("Few rows lie beyond this quantile, so the standard errors are rough.")
    return notes
