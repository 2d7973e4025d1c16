"""A linear regression under any loss and any penalty."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.layout import ParameterLayout
from mlekit.data.design import Design, build_design, check_rank
from mlekit.errors import format_list, format_suggestion, validate_choice
from mlekit.optimize.minimize import EVOLUTIONS
from mlekit.optimize.search import Search
from mlekit.regression.loss_search import search_coefficients
from mlekit.regression.losses import CostFunction
from mlekit.regression.result import Regression

MAX_SEARCH_COEFFICIENTS = 100
SEARCH_OPTIONS = ["method", "max_evals", "max_time", "target", "population", "restarts"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BlackBoxRegression(Regression):
    """The coefficients that a search found. `on_bound` names those on an active bound."""

    search: Search
    on_bound: list[str]
    not_unique: list[str]  # coefficients that differ between two optima of equal value

    @property
    def objective(self) -> float:
        """The loss plus the penalty."""
        return self.search.value

    @property
    def converged(self) -> bool:
        return self.search.converged


def regress(
    y: Any,
    X: Any = None,
    loss: Any = None,
    penalty: Any = None,
    bounds: Any = None,
    seed: int = 0,
    *,
    data: Any = None,
    intercept: bool = True,
    missing: str = "refuse",
    **options: Any,
) -> BlackBoxRegression:
    """Minimise loss(y - Xβ) + penalty(slopes) by differential evolution.

    Parameters
    ----------
    y, X : array_like
        The outcome and the regressors, or a formula and its data.
    loss : callable
        Maps the residuals to a number. See `mk.losses`.
    penalty : callable, optional
        Maps the slopes to a number. See `mk.penalties`.
    bounds : tuple, list of tuple or dict, optional
        (lower, upper) for all coefficients, the intercept included; for each; or by name.
    seed : int, default 0
        The seed of the search.
    data : DataFrame, optional
        The data of a formula.
    intercept : bool, default True
        Whether to add an intercept.
    missing : {"refuse", "drop"}
        The treatment of rows with missing values.
    **options
        `method`, `max_evals`, `max_time`, `target`, `population` and `restarts` of `minimize`.

    Returns
    -------
    BlackBoxRegression
        The coefficients and the search.

    Examples
    --------
    >>> regress([3, 5, 7, 9, 50], [1, 2, 3, 4, 5], lambda r: np.sqrt(abs(r)).sum()).equation()
    y = 1.000 + 2.000 X1
    """
    if loss is None:
        raise TypeError("regress needs a loss, such as mk.losses.absolute() or lambda r: r @ r.")
    for name in options:
        if name not in SEARCH_OPTIONS:
            raise TypeError(f"There is no option {name}. {format_suggestion(name, SEARCH_OPTIONS)}")
    method = validate_choice("method", options.get("method", "evolution"), list(EVOLUTIONS))
    design = build_design(y, X, data=data, intercept=intercept, missing=missing)
    if len(design.names) > MAX_SEARCH_COEFFICIENTS:
        raise ValueError(
            f"There are {len(design.names):,} coefficients, and regress takes at most "
            f"{MAX_SEARCH_COEFFICIENTS}. Use an exact solver: mk.ols, mk.lad, mk.lasso or mk.ridge."
        )
    if penalty is None:
        check_rank(design)
    lower, upper = ParameterLayout(tuple(design.names)).parse_bounds(bounds)

    settings: Any = options | {"method": method, "seed": seed}
    search, second_optimum = search_coefficients(design, loss, penalty, lower, upper, settings)
    names = np.array(design.names, dtype=object)
    tolerance = compute_coefficient_tolerance(design, search.x, 1e-9)
    on_bound = list(names[np.minimum(search.x - lower, upper - search.x) <= tolerance])
    distance = 0 if second_optimum is None else abs(second_optimum - search.x)
    not_unique = list(names[distance > compute_coefficient_tolerance(design, search.x, 1e-3)])

    notes = []
    if not search.converged:
        notes.append(f"The search did not converge: {search.message}.")
        if search.stop.rule not in ("evaluations", "time"):
            warnings.warn(notes[0], stacklevel=2)
    if on_bound:
        notes.append(
            f"{format_list(on_bound)} {'is' if len(on_bound) == 1 else 'are'} on a bound, which "
            "affects the other coefficients. Unless that is intended, widen or omit bounds."
        )
    if not_unique:
        notes.append(
            f"The optimum is not unique: other values of {format_list(not_unique)} fit too."
        )
    header_fields = {"Loss": describe_cost(loss)} | (
        {} if penalty is None else {"Penalty": describe_cost(penalty)}
    )
    header_fields |= {
        "Objective": f"{search.value:z.6g}",
        "Converged": "yes" if search.converged else "no",
    }
    return BlackBoxRegression(
        design=design, values=search.x, title="Black-box regression", notes=notes,
        header_fields=header_fields, search=search, on_bound=on_bound, not_unique=not_unique,
    )  # fmt: skip


def compute_coefficient_tolerance(design: Design, beta: Array, rtol: float) -> Array:
    """Return `rtol` times the larger of |beta| and each coefficient's scale in units of y."""
    outcome_scale = np.std(design.y) or abs(design.y[0]) or 1.0
    with np.errstate(divide="ignore"):
        scales = outcome_scale / abs(design.X).max(axis=0)
    return rtol * np.maximum(abs(beta), np.where(np.isfinite(scales), scales, 1.0))


def describe_cost(function: Any) -> str:
    if isinstance(function, CostFunction):
        return function.name
    return str(getattr(function, "__name__", "<lambda>")).replace("<lambda>", "user-defined")
