"""Least squares over the convex combinations of the columns of a matrix."""

import warnings
from collections.abc import Generator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.convex.away_step import select_toward_or_away_target
from mlekit.convex.cross_validation import choose_lam
from mlekit.convex.frank_wolfe import iterate_frank_wolfe, select_best_vertex
from mlekit.convex.inputs import (
    LabelledMatrix,
    compute_differences,
    validate_inputs,
    validate_start_weights,
)
from mlekit.convex.problem import (
    compute_duality_gap,
    compute_squared_norms,
    compute_value_and_gradient,
    reduce_rows,
)
from mlekit.convex.result import ConvexFit, ConvexFits, ConvexMethod
from mlekit.convex.ties import minimize_weight_norm, solve_min_norm_weights
from mlekit.errors import EstimationError, validate_choice, validate_count
from mlekit.interrupts import collect_until_interrupt
from mlekit.optimize.objective import Calls, Objective
from mlekit.optimize.run import run_algorithm
from mlekit.optimize.search import Search, Step, Stop
from mlekit.progress import track_progress

TARGET_RULES = {
    ConvexMethod.FRANK_WOLFE: select_best_vertex,
    ConvexMethod.AWAY_STEP: select_toward_or_away_target,
}
DEFAULT_MAX_ITER = 10_000
# The trace keeps every weight of every step.
MAX_ITER_LIMIT, MAX_TRACE_SIZE = (
    1_000_000,
    200_000_000,
)


def convex_fit(
    A: Any,
    b: Any = None,
    lam: Any = 0,
    *,
    folds: int | None = None,
    method: str = "exact",
    start: Any = None,
    tol: float = 1e-6,
    max_iter: int | None = None,
) -> Any:
    """Minimise |Ax - b|^2 + lam |x|^2 over weights x >= 0 that sum to one.

    If the minimiser is not unique, the result has the one of smallest norm and `unique` is False.

    Parameters
    ----------
    A : array_like or DataFrame
        A column for each weight.
    b : array_like, optional
        The target, or a matrix of targets. If None, each column of `A` is fitted from the others.
    lam : float, list of float, "cv" or callable, default 0
        The penalty. A list, "cv" (a grid scaled to the data) or a function that minimises the
        loss that it is passed selects the penalty by cross-validation over the rows.
    folds : int, optional
        The number of contiguous blocks of rows. The default is leave-one-out.
    method : {"exact", "frank-wolfe", "away-step"}
        The algorithm. The iterative methods record their steps in `search`.
    start : array_like or mapping, optional
        The initial weights of an iterative method. The default is equal weights.
    tol : float, default 1e-6
        An iterative method converges when the duality gap is at most `tol` times the objective.
    max_iter : int, optional
        Its iteration limit. Reaching the default, 10,000, gives a warning.

    Returns
    -------
    ConvexFit or ConvexFits
        The fit or, for several targets, a fit for each.

    Examples
    --------
    >>> fit = convex_fit([[1, 0, 1], [0, 1, 1]], [1, 1], lam=0.5)
    >>> fit.weights.round(6), round(fit.objective, 6)
    (array([0.2, 0.2, 0.6]), 0.3)
    """
    columns, targets = validate_inputs(A, b)
    solver = Solver(
        ConvexMethod(validate_choice("method", method, [*map(str, ConvexMethod)])),
        validate_start_weights(start, columns),
        tol,
        max_iter,
    )

    def fit_target(j: int) -> ConvexFit:
        indices = np.arange(columns.values.shape[1])
        indices = indices[indices != j] if b is None else indices
        return _fit_target(columns, indices, targets.values[:, j], lam, folds, solver)

    def iterate_fits() -> Generator[ConvexFit]:
        for j in track_progress(range(len(targets.names)), "Fitting"):
            yield (fit := fit_target(j))
            if fit.cv_interrupted:
                raise KeyboardInterrupt

    if b is not None and len(targets.names) == 1 and np.ndim(b) < 2:
        result: Any = fit_target(0)
    else:
        fits = dict(zip(targets.names, collect_until_interrupt(iterate_fits(), "targets")[0]))
        result = ConvexFits(fits, columns.labelled or targets.labelled)
    if (
        solver.method is not ConvexMethod.EXACT
        and max_iter is None
        and not np.all(result.converged)
    ):
        warnings.warn(
            f"{solver.method} has not converged in {DEFAULT_MAX_ITER:,} steps. "
            'Use method="exact", or set max_iter.',
            stacklevel=2,
        )
    return result


@dataclass(frozen=True)
class Solver:
    """A method and its settings."""

    method: ConvexMethod
    start: Array | None
    tol: float
    max_iter: int | None

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 <= self.tol < 1):
            raise ValueError(f"tol must be a number from 0 to below 1, not {self.tol!r}.")
        if self.max_iter is not None:
            validate_count("max_iter", self.max_iter, 0, MAX_ITER_LIMIT)

    def run_search(self, D: Array, lam: float, indices: Array) -> Search:
        max_iter = DEFAULT_MAX_ITER if self.max_iter is None else self.max_iter
        if max_iter * len(indices) > MAX_TRACE_SIZE:
            raise ValueError(
                f"max_iter={max_iter:,} on {len(indices):,} columns makes the trace too long. "
                f'Use method="exact", or max_iter={MAX_TRACE_SIZE // len(indices)} or less.'
            )
        x = np.ones(len(indices)) if self.start is None else self.start[indices]
        x = x if x.any() else np.ones(len(indices))  # all of the start was on the target itself
        lower, upper = np.zeros(len(x)), np.ones(len(x))
        objective = Objective(lambda x: compute_value_and_gradient(D, lam, x)[0], lower, upper)
        algorithm = iterate_frank_wolfe(
            D, lam, x / x.sum(), TARGET_RULES[self.method], self.tol, max_iter, objective.calls
        )
        return run_algorithm(self.method.value, algorithm, objective)


def _fit_target(
    columns: LabelledMatrix,
    indices: Array,
    target: Array,
    lam: Any,
    folds: int | None,
    solver: Solver,
) -> ConvexFit:
    """Fit `target` from the columns at `indices`."""
    D, negligible_rows = compute_differences(columns.values[:, indices], target)
    lam, cv, cv_interrupted = choose_lam(D, lam, folds)
    reduced = reduce_rows(D)
    x, unique = solve_min_norm_weights(reduced, lam)
    search = None
    if solver.method is not ConvexMethod.EXACT:
        search = solver.run_search(reduced, lam, indices)
        x = minimize_weight_norm(reduced, search.x) if search.converged and not unique else search.x
    objective, gradient = compute_value_and_gradient(D, lam, x)
    gap = compute_duality_gap(gradient, x)
    if search is None:
        if not gap <= 1e-7 * objective:
            _check_duality_gap(reduced, lam, x, gap)
        solved = Stop("converged", "the problem was solved exactly")
        search = Search(ConvexMethod.EXACT.value, (Step(x, objective, gap),), solved, Calls(1, 1))

    weights: Any = np.zeros(columns.values.shape[1])
    weights[indices] = x
    residual = D @ x
    fitted: Any = columns.values @ weights
    if columns.labelled:
        weights = pd.Series(weights, columns.names, name="weight")
        fitted = pd.Series(fitted, columns.row_labels, name="fitted")
    if columns.labelled or len(indices) < len(weights):
        search = replace(search, names=tuple(map(str, np.asarray(columns.names)[indices])))
    rss = float(residual @ residual)
    faint_rows = (
        negligible_rows if columns.row_labels is None else columns.row_labels[negligible_rows]
    ).tolist()
    return ConvexFit(
        weights, fitted, rss, objective, gap, unique, lam, cv, search, faint_rows, cv_interrupted
    )


def _check_duality_gap(D: Array, lam: float, x: Array, gap: float) -> None:
    """Raise EstimationError if `gap` exceeds the rounding error of an exact solution."""
    norms = np.sqrt(compute_squared_norms(D))
    if not gap <= 1e-7 * (norms.max() * max(norms @ x, np.median(norms)) + lam):
        raise EstimationError(
            "not converged",
            f"The weights could not be found accurately: their duality gap is {gap:.3g}. Put the "
            "rows on similar scales, or give lam a small positive value.",
        )
