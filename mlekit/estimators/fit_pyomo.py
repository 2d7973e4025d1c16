"""Estimates and standard errors from a user's own Pyomo model."""

from collections.abc import Callable, Sequence
from typing import Any

from mlekit.estimators.fit import Fit
from mlekit.optimize.search import Step


def fit_pyomo(
    model: Any,
    solver: Any = None,
    *,
    contributions: Any = None,
    moments: Any = None,
    parameters: Any = None,
    nobs: int | None = None,
    weighting: Any = None,
    initial_weighting: Any = None,
    data: Any = None,
    cov: str | None = None,
    groups: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    counts: Any = None,
    weights: Any = None,
    method: str = "robust",
    starts: int | Sequence[Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    max_time: float | None = None,
    callback: Callable[[Step], object] | None = None,
) -> Fit:
    """Estimate a Pyomo model by maximum likelihood, or by GMM.

    The Hessian's covariance is V = Z (ZᵀHZ)⁻¹ Zᵀ, where H is the negative Hessian of the
    Lagrangian and Z spans the directions that the equality constraints allow.

    Parameters
    ----------
    model : pyomo.environ.ConcreteModel
        Its objective is ℓ, to maximise, or −ℓ, to minimise. With `contributions` or `moments` it
        needs none. Its variables give the start, and are left at the estimates.
    solver : Pyomo solver or str, optional
        By default, the Ipopt library.
    contributions : pyomo.environ.Expression or list, optional
        Each observation's log-likelihood. Robust covariances and the bootstrap need it.
    moments : pyomo.environ.Expression, optional
        Indexed by observation, then by moment. The estimator is then that of `gmm`.
    parameters : list, optional
        The variables for the table, or their names. By default it omits the arrays that
        equalities define, such as a value function; `fit.delta` gives their standard errors.
    nobs : int, optional
        The number of observations, if neither `contributions` nor `moments` gives it.
    weighting : {"iterated", "two-step", "continuous"} or array_like, optional
        The weighting of `moments`, as in `gmm`.
    initial_weighting : array_like, optional
        The weighting matrix of the first step, as in `gmm`.
    data : DataFrame, optional
        A row for each observation, in which `groups`, `counts` and `weights` may name columns.
    cov, groups, lags, time, unit, counts, weights : optional
        The covariance estimator and the sampling design, as in `mle`.
    method, starts, seed, workers, max_time, callback : optional
        The search that follows the solver, and the limits of both, as in `mle`.

    Returns
    -------
    Fit
        The result of `mle` or, with `moments`, of `gmm`.

    Raises
    ------
    EstimationError
        With the cause and the parameters involved, if there is no estimate.

    Examples
    --------
    >>> import pyomo.environ as pyo
    >>> waits = [0.3, 1.9, 0.2, 0.8, 2.6, 0.5]
    >>> model = pyo.ConcreteModel()
    >>> model.rate = pyo.Var(bounds=(0, None), initialize=1)
    >>> terms = [pyo.log(model.rate) - model.rate * wait for wait in waits]
    >>> model.loglik = pyo.Objective(expr=sum(terms), sense=pyo.maximize)
    >>> fit = fit_pyomo(model, contributions=terms)
    >>> print(f"{fit.params['rate']:.3f} ± {fit.std_errors['rate']:.3f}")
    0.952 ± 0.389
    """
    from mlekit.estimators.pyomo_estimation import estimate_model  # imports Pyomo
    from mlekit.estimators.pyomo_options import PyomoOptions

    sampling = {"groups": groups, "counts": counts, "weights": weights, "time": time, "unit": unit}
    options = PyomoOptions(
        solver, contributions, moments, parameters, nobs, weighting, initial_weighting, data, cov,
        lags, sampling, method, starts, seed, workers, max_time, callback,
    )  # fmt: skip
    return estimate_model(model, options)
