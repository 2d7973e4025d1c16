"""The outer optimization of a synthetic control, over the importances of its predictors.

With importances v, the weights w(v) minimise sum_h v_h (predictor h's mismatch)^2 + lam |w|^2.
The importances minimise the mean squared gap in the outcome, before treatment, at w(v). That outer
problem is not convex: it has flat regions and many local minima (Abadie and Gardeazabal 2003).
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from mlekit.arrays import Array
from mlekit.convex.exact import solve_exact_weights
from mlekit.convex.faces import MIN_IMPORTANCE_RATIO, optimize_on_face, scale_by_importance
from mlekit.optimize.evolution import iterate_evolution
from mlekit.optimize.objective import Objective
from mlekit.optimize.run import run_algorithm
from mlekit.optimize.search import Search
from mlekit.progress import track_progress

# Several short searches reach a lower MSPE than one long one, which converges to one local minimum.
POPULATION_COUNT = 10
EVALUATIONS_PER_PREDICTOR = 100  # for each population; three times as many with a penalty


def optimize_importances(
    mismatch: Array, gaps: Array, lam: float, seed: int
) -> tuple[Array, Search | None]:
    """Return importances that sum to one, and their search (None if they have no effect).

    Column j of `mismatch` holds donor j's standardised predictors less the treated unit's, and
    column j of `gaps` its outcomes less the treated unit's.
    """
    predictor_count = len(mismatch)
    equal = np.full(predictor_count, 1 / predictor_count)
    is_matched_exactly = np.abs(mismatch @ solve_exact_weights(mismatch)).max() < 1e-10
    if predictor_count == 1 or (is_matched_exactly and not lam):
        return equal, None

    def compute_mspe(exponents: Array) -> float:
        gap = gaps @ solve_exact_weights(
            scale_by_importance(mismatch, _to_importances(exponents)), lam
        )
        return gap @ gap / len(gap)

    def optimize_exponents(exponents: Array) -> Array:
        # With a penalty, the weights do not lie on a face.
        return exponents if lam else np.log10(optimize_on_face(mismatch, gaps, 10.0**exponents))

    # The MSPE of weights fitted to the outcome itself is a lower bound.
    outcome_weights = solve_exact_weights(gaps)
    target_mspe = np.mean((gaps @ outcome_weights) ** 2) * (1 + 1e-4)
    starts = [
        _find_supporting_importances(outcome_weights, mismatch),
        np.zeros(predictor_count),
    ] + [None] * (POPULATION_COUNT - 2)
    box = np.full(predictor_count, np.log10(MIN_IMPORTANCE_RATIO)), np.zeros(predictor_count)
    evaluations = EVALUATIONS_PER_PREDICTOR * max(predictor_count, 5) * (3 if lam else 1)
    rng, searches = np.random.default_rng(seed), []
    for start in track_progress(starts, "Choosing importances"):
        objective = Objective(
            lambda x: compute_mspe(optimize_exponents(x)), *box, max_evals=evaluations
        )
        algorithm = iterate_evolution(objective, start, seed=rng, restarts=0)
        searches.append(run_algorithm("evolution", algorithm, objective, target=target_mspe))
        if searches[-1].stop.rule == "target":
            break
    best = min(searches, key=lambda search: search.value)
    last = best.steps[-1]._replace(x=optimize_exponents(best.x))
    return _to_importances(last.x), replace(best, steps=(*best.steps[:-1], last))


def _find_supporting_importances(w: Array, mismatch: Array) -> Array | None:
    """Return the log importances that minimise the duality gap of `w`.

    The duality gap of w is the largest of some linear functions of the importances, so this is a
    linear programme. Where the gap can be zero, it solves the whole problem.
    """
    residual = mismatch @ w
    gains = residual * (residual - mismatch.T)  # of moving toward each donor, by predictor
    solution = linprog(
        c=[*np.zeros(len(residual)), 1],
        A_ub=np.column_stack([gains, -np.ones(len(w))]),
        b_ub=np.zeros(len(w)),
        A_eq=[[*residual**2, 0]],  # fixes the scale of the importances
        b_eq=[1],
    )
    if not solution.success:
        return None
    return np.log10(np.maximum(solution.x[:-1] / solution.x[:-1].max(), MIN_IMPORTANCE_RATIO))


def _to_importances(exponents: Array) -> Array:
    importances = 10.0**exponents
    return importances / importances.sum()
