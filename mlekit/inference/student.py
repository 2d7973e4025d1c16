"""Student's t and F, for estimates whose degrees of freedom may differ by parameter."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from mlekit.arrays import Array

type Dof = float | Array  # one number for all parameters, or one for each

MAX_UNCORRECTED_F_BIAS = 0.1  # from here on, a clustered F statistic gets Hotelling's correction
# Kiefer and Vogelsang (2005): the 97.5% point of t under Bartlett's kernel, a cubic in b.
FIXED_B_COEFFICIENTS = (1.96, 2.9694, 0.4160, -0.5324)
FIXED_B_GROWTH = 0.25  # of the critical value of F, for each further restriction, times 1 / dof


class FTest(NamedTuple):
    statistic: float
    denominator_dof: float
    pvalue: float


def reduce_dof(dof: Array) -> Dof:
    """Return one number if all parameters have the same degrees of freedom."""
    return dof if np.ptp(dof) else int(dof[0]) if dof[0].is_integer() else float(dof[0])


def label_dof(dof: Dof, labels: Iterable[object]) -> float | dict[str, float]:
    """Return `dof` for a frame's `attrs`: by label, so that it survives a selection of rows."""
    return dict(zip(map(str, labels), dof.tolist())) if isinstance(dof, np.ndarray) else dof


def combine_dof(dof: Dof, G: Array, V: Array) -> Dof:
    """Return the degrees of freedom of each linear combination, a row of `G`.

    It is the harmonic mean of `dof`, weighted by each parameter's term in the variance.

    >>> combine_dof(np.array([2.0, 30.0]), np.array([[1.0, 0.0], [1.0, 1.0]]), np.eye(2))
    array([2.  , 3.75])
    """
    if not isinstance(dof, np.ndarray):
        return dof
    terms = np.nan_to_num(G**2 * V.diagonal())
    terms[~terms.any(axis=1)] = 1.0
    return terms.sum(axis=1) / (terms @ (1 / dof))


def combine_joint_dof(dof: Dof, C: Array, V: Array) -> float:
    """Return the degrees of freedom of independent restrictions `C`, however they are written."""
    if not isinstance(dof, np.ndarray):
        return dof
    span = np.linalg.qr((C * np.sqrt(np.nan_to_num(V.diagonal()).clip(0))).T)[0]
    return float(len(C) / (np.vecdot(span, span) @ (1 / dof)))


def compute_fixed_b_dof(mean_kernel_weight: float) -> float:
    """Return the degrees of freedom at which t has Newey-West's fixed-b 5% critical value.

    `mean_kernel_weight` is over all pairs of observations. For one series whose kernel spans a
    fraction b of it, that is b − b²/3.

    >>> round(compute_fixed_b_dof(2 / 3), 1)
    1.8
    """
    b = 1.5 * (1 - math.sqrt(1 - 4 / 3 * min(mean_kernel_weight, 2 / 3)))
    critical_value = sum(c * b**power for power, c in enumerate(FIXED_B_COEFFICIENTS))
    return float(special.stdtridf(0.975, critical_value))


def compute_f_test(wald: float, q: int, dof: float, cov: str, corrects_bias: bool) -> FTest:
    """Refer the Wald statistic of `q` restrictions to F. The p-value is NaN if `dof` is too small.

    `cov` and `corrects_bias` are those of the fit's CovarianceOptions.
    """
    statistic = wald / q
    if cov == "hac":
        statistic /= 1 + FIXED_B_GROWTH * (q - 1) / dof
    elif cov == "cluster" and (
        q > dof or (corrects_bias and (q - 1) / dof >= MAX_UNCORRECTED_F_BIAS)
    ):
        statistic, dof = statistic * (dof - q + 1) / dof, dof - q + 1  # Hotelling's T²
    if not dof > 0:
        return FTest(math.nan, math.nan, math.nan)
    return FTest(statistic, dof, float(special.fdtrc(q, dof, statistic)))
