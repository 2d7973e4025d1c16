"""How far ℓ falls over a grid of values, for the plots of the contours and of the three tests."""

import math
import re

import numpy as np

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.core.local_search import optimize_from_start
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, build_equality_space
from mlekit.errors import EstimationError
from mlekit.inference.covariance_estimate import CovarianceEstimate
from mlekit.inference.hypothesis_tests import HypothesisTests
from mlekit.inference.wald import compute_critical_value
from mlekit.linalg import abs_or_one
from mlekit.progress import track_progress

MIN_CORRELATION_DETERMINANT = 1e-12  # 1 − ρ² for two estimates that can only move together


def compute_contour_grid(
    problem: Problem,
    optimum: LocalOptimum,
    covariance: CovarianceEstimate,
    pair: list[int],
    level: float,
) -> tuple[Array, Array, Array]:
    """A grid in two parameters, and how far ℓ has fallen there.

    The other parameters follow along their regression on these two, which is their best value
    to first order. Holding them still would make the contours far too narrow.
    """
    compute_critical_value(level)  # refuses a level that is none
    V = covariance.bread_factor @ covariance.bread_factor[pair].T
    std_errors = np.sqrt(V[pair].diagonal())
    with np.errstate(all="ignore"):
        if (
            not np.linalg.det(V[pair] / std_errors / std_errors[:, None])
            > MIN_CORRELATION_DETERMINANT
        ):
            names = " and ".join(problem.names[j] for j in pair)
            raise ValueError(
                f"The constraints do not let {names} move separately. Pick another pair."
            )
        slopes = V / std_errors @ np.linalg.inv(V[pair] / std_errors)
        max_std_errors = np.maximum(std_errors, np.sqrt(covariance.matrix.diagonal()[pair]))
        # A little beyond the ellipse.
        span = 1.4 * math.sqrt(-2 * math.log(1 - level)) * max_std_errors
        first, second = (optimum.x[j] + np.linspace(-s, s, 61) for j, s in zip(pair, span))
        space = build_equality_space(problem, optimum.x, abs_or_one(optimum.scales))
        objective = problem.build_objective()

        def compute_decrease(a: float, b: float) -> float:
            x = space.build_point((optimum.x + slopes @ ([a, b] - optimum.x[pair]))[space.free])
            is_feasible = not len(
                problem.feasible_set.all_constraints
            ) or problem.feasible_set.contains(x, optimum.scales)
            return optimum.value + objective(x) if is_feasible else math.inf

        decreases = [
            [compute_decrease(a, b) for a in first] for b in track_progress(second, "Contours")
        ]
    return first, second, np.array(decreases)


def compute_restriction_curve(
    problem: Problem, optimum: LocalOptimum, restrictions: Constraints, tests: HypothesisTests
) -> tuple[str, Array, Array, float]:
    """ℓ as the restrictions are moved from the null, c = 0, to the estimate, c = ĉ, and beyond.

    Returns a label, the values of c (or the share of the way, for several restrictions), how far
    ℓ is below its maximum at each, and the estimate's place.
    """
    if tests.statistics["lr"] == 0:
        raise ValueError(
            "The estimate meets the restrictions exactly, so there is nothing to draw."
        )
    c, fractions = restrictions.values(optimum.x), np.arange(-3, 16) / 10
    decreases = np.full(len(fractions), np.nan)
    for outward in (np.flatnonzero(fractions >= 0), np.flatnonzero(fractions < 0)[::-1]):
        x = tests.restricted.x
        for i in outward:
            try:
                constrained = optimize_from_start(
                    problem.with_constraints(restrictions.shift_rows(fractions[i] * c)), x
                )
            except EstimationError:  # beyond what the constraints or the function allow
                continue
            x, decreases[i] = constrained.x, optimum.value - constrained.value
    if len(restrictions) > 1:
        return "share of the way from the restrictions to the estimate", fractions, decreases, 1.0
    left, _, right = (
        part.strip() for part in restrictions.format_row(0).replace("==", "=").rpartition("=")
    )
    subtracted = right if re.fullmatch(r"[\w.]+", right) else f"({right})"
    label = left if right == "0" else f"{left} − {subtracted}"
    return label, c[0] * fractions, decreases, c[0]
