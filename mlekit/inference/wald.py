"""Wald intervals and tests, which need only estimates and their covariance."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints, parse_constraints
from mlekit.core.layout import ParameterLayout
from mlekit.display.annotated_frame import attach_notes
from mlekit.inference.boundary import compute_mixture_pvalue, compute_mixture_weights
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.inference.student import Dof, combine_joint_dof, compute_f_test
from mlekit.linalg import find_independent_rows, whiten

SINGULAR_COVARIANCE_EIGENVALUE = 1e-11  # of the correlation matrix: a smaller one counts as zero
BOUNDARY_TOL = 1e-6  # in standard errors: a restriction so near an inequality lies on it


def compute_critical_value(level: float, dof: Dof = np.inf) -> Any:
    """Return the c for which Student's t lies between −c and c with probability `level`.

    >>> print(compute_critical_value(0.95).round(3))
    1.96
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
    return special.stdtrit(dof, (1 + level) / 2)


def compute_wald_interval(
    values: Array, std_errors: Array, level: float, dof: Dof
) -> dict[str, Array]:
    """Return each value ± a critical value × its standard error, as the columns of a frame."""
    margin = compute_critical_value(level, dof) * std_errors
    return {"lower": values - margin, "upper": values + margin}


def compute_delta_std_errors(
    G: Array, V: Array, factors: tuple[Array, Array] | None = None
) -> Array:
    """Return the square roots of diag(G V Gᵀ); NaN for a row that uses a NaN variance.

    `factors` are F and M with V = F M Fᵀ. Where estimates are nearly collinear, as for a cubic in
    the year, G F loses half as many digits as G V Gᵀ.

    >>> compute_delta_std_errors(np.array([[1.0, -1.0]]), np.diag([9.0, 16.0]))
    array([5.])
    """
    is_known = ~np.isnan(V.diagonal())
    if factors is None:
        rows, matrix = G[:, is_known], V[np.ix_(is_known, is_known)]
    else:
        rows, matrix = G[:, is_known] @ factors[0][is_known], factors[1]
    variances = np.vecdot(rows @ matrix, rows)
    return np.where(G[:, ~is_known].any(axis=1), np.nan, np.sqrt(variances.clip(0)))


def compute_wald_statistic(c: Array, V: Array) -> float:
    """Return cᵀ V⁻¹ c, for values `c` with covariance `V`; NaN if `V` is singular.

    >>> compute_wald_statistic(np.array([3.0]), np.array([[4.0]]))
    2.25
    """
    factor = whiten_directions(np.eye(len(c)), V) if np.isfinite(V).all() else None
    return math.nan if factor is None else float(np.sum((c @ factor) ** 2))


def whiten_directions(Z: Array, information: Array) -> Array | None:
    """Return a basis of span(Z) in which `information` is the identity; None if singular."""
    factor, signs = whiten(information, SINGULAR_COVARIANCE_EIGENVALUE)
    return Z @ factor if (signs > 0).all() else None


def reduce_restrictions(restrictions: Constraints, theta: Array, V: Array) -> tuple[Array, Array]:
    """Return c and its Jacobian C, recombined so that each row has a parameter of its own.

    The Wald statistic is unchanged. But in a = b = c = 0 as written, the parameter with the
    largest standard error dominates two rows, and rounding makes their covariance singular.
    """
    C = restrictions.compute_jacobian(theta)
    constants = np.where(
        restrictions.linear, restrictions.constant, restrictions.values(theta) - C @ theta
    )
    order = np.argsort(-np.nan_to_num(V.diagonal()) * np.vecdot(C.T, C.T))
    if len(pivots := order[find_independent_rows(C.T[order])]) == len(C) > 1:
        C, constants = np.linalg.solve(C[:, pivots], C), np.linalg.solve(C[:, pivots], constants)
        return C @ theta + constants, C
    return restrictions.values(theta), C


def project_covariance(C: Array, V: Array) -> Array:
    """Return C V Cᵀ, which is NaN only if `C` uses a parameter whose variance is NaN."""
    is_used = C.any(axis=0)
    return C[:, is_used] @ V[np.ix_(is_used, is_used)] @ C[:, is_used].T


def compute_wald_pvalue(
    wald: float, q: int, dof: float, cov: str, corrects_bias: bool, mixture_weights: Array
) -> float:
    """Return the p-value from χ² or its mixture; for a finite `dof`, at the same quantile as F."""
    if math.isfinite(dof):
        pvalue = compute_f_test(wald, q, dof, cov, corrects_bias).pvalue
        if len(mixture_weights) == 1:
            return pvalue
        wald = special.chdtri(q, pvalue)
    return compute_mixture_pvalue(wald, q, mixture_weights)


def compute_wald_test(
    layout: ParameterLayout,
    theta: Array,
    V: Array,
    dof: Dof,
    restrictions: Any,
    statistics: FitStatistics,
) -> pd.DataFrame:
    """Test q equalities by the Wald statistic or, for a regression, by F."""
    equalities = parse_constraints(restrictions, layout.names, layout.indices_by_name)
    if not len(equalities) or not equalities.equality.all():
        raise ValueError('This test takes one or more equalities, such as "educ = 0".')
    with np.errstate(all="ignore"):
        c, jacobian = equalities.values(theta), equalities.compute_jacobian(theta)
    if not np.isfinite(np.column_stack([c, jacobian])).all():
        raise ValueError("A restriction is not a finite number at the estimates.")
    is_used = jacobian.any(axis=0)
    if not ((variances := V.diagonal()[is_used]) > 0).all():
        raise ValueError("A coefficient in the restrictions has no standard error to test by.")
    scaled = jacobian[:, is_used] * np.sqrt(variances)
    rows = find_independent_rows(scaled) if is_used.any() else []
    if not rows or len(find_independent_rows(np.column_stack([scaled, c]))) > len(rows):
        raise ValueError("The restrictions contradict each other, or restrict nothing.")
    c, C = reduce_restrictions(equalities.select_rows(rows), theta, V)
    variance, q, dof = project_covariance(C, V), len(rows), combine_joint_dof(dof, C, V)
    wald = compute_wald_statistic(c, variance)
    f_test = compute_f_test(wald, q, dof, statistics.cov, statistics.corrects_bias)
    if math.isnan(f_test.statistic):
        raise ValueError(
            f"The covariance of the {q} restrictions is singular or too imprecise, as it is when "
            "no more clusters than restrictions inform them. Test fewer at once."
        )
    if statistics.is_regression:
        row = {"statistic": f_test.statistic, "df": q, "df_resid": f_test.denominator_dof}
        return pd.DataFrame(row | {"pvalue": f_test.pvalue}, ["F"])
    cone = _find_boundary_cone(statistics, theta, C, c, variance)
    pvalue = compute_wald_pvalue(
        wald, q, dof, statistics.cov, statistics.corrects_bias, compute_mixture_weights(cone)
    )
    notes = ["The restriction lies on a bound, so the p-value is from a mixture of χ²."]
    return build_chi2_frame("wald", wald, q, notes if len(cone) else []).assign(pvalue=pvalue)


def _find_boundary_cone(
    statistics: FitStatistics, theta: Array, C: Array, c: Array, variance: Array
) -> Array:
    """Return the normals of the inequalities that c(θ) = 0 forces to bind, for a whitened c."""
    normals, factor = [], np.linalg.cholesky(variance)
    for indices, coefficients, constant in statistics.inequalities:
        normal = np.zeros(len(theta))
        normal[indices] = coefficients
        if len(find_independent_rows(np.vstack([C, normal]))) == len(C):
            combination = np.linalg.lstsq(C.T, normal)[0]
            slack = normal @ theta + constant - combination @ c  # where the restrictions hold
            if abs(slack) < BOUNDARY_TOL * np.linalg.norm(combination @ factor):
                normals.append(combination @ factor)
    return np.reshape(normals, (-1, len(C)))


def build_chi2_frame(
    name: str, statistic: float, df: int, notes: Sequence[object] = ()
) -> pd.DataFrame:
    """Return one row, with the columns `statistic`, `df` and `pvalue`."""
    if not df:
        notes = ["There are as many moments as parameters, so there is nothing to test."]
    row = {
        "statistic": statistic,
        "df": df,
        "pvalue": special.chdtrc(df, statistic) if df else math.nan,
    }
    return attach_notes(pd.DataFrame(row, [name]), [str(note) for note in notes])
