"""Maximum likelihood for any function that a student writes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.autodiff import AutodiffError, trace_derivatives, validate_traced_gradient
from mlekit.core.boundary_extrapolation import BoundaryExtrapolation
from mlekit.core.criterion import FunctionCriterion
from mlekit.core.diagnosis.status import Status
from mlekit.core.global_search import GlobalSearchResult
from mlekit.core.local_search import SearchOptions
from mlekit.core.monitor import Monitor
from mlekit.core.multistart import LocalOptimum
from mlekit.core.pipeline import find_optimum, validate_optimum, validate_sign
from mlekit.core.problem import Problem, require_scores
from mlekit.core.validation import mean_detection
from mlekit.core.validation.likelihood import validate_contributions, validate_logarithm
from mlekit.core.validation.probe import validate_repeatable
from mlekit.data.sample import Sample
from mlekit.display.notes import Note
from mlekit.errors import validate_count
from mlekit.estimators.custom_covariance import compute_valid_covariance
from mlekit.estimators.custom_fit import CustomFit
from mlekit.estimators.custom_model import (
    CustomModel,
    is_automatic,
    prepare_custom_model,
    prepare_search,
)
from mlekit.estimators.custom_sample import build_custom_sample
from mlekit.estimators.user_gradient import attach_gradient, validate_gradient_at_end
from mlekit.estimators.zero_log_zero import search_with_zero_log_zero
from mlekit.inference.covariance import (
    CovarianceType,
    is_hac,
    parse_covariance_options,
)
from mlekit.optimize.linear_predictors import has_linear_predictor
from mlekit.optimize.search import Step
from mlekit.warning_control import suppress_warnings

MAX_SCORE_ELEMENTS = 5e8  # observations × parameters: 4 GB of scores
MIN_AUTODIFF_PARAMETERS = 30  # with this many and no linear predictor, autograd beats differences


def mle(
    loglike: Callable[..., Any],
    start: Any,
    *,
    data: Any = None,
    bounds: Any = None,
    constraints: Any = None,
    names: Sequence[str] | None = None,
    method: str = "robust",
    derivatives: str | None = None,
    gradient: Callable[..., Any] | None = None,
    cov: str | None = None,
    groups: Any = None,
    lags: int | None = None,
    time: Any = None,
    unit: Any = None,
    counts: Any = None,
    weights: Any = None,
    nobs: int | None = None,
    starts: int | Sequence[Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    max_time: float | None = None,
    callback: Callable[[Step], object] | None = None,
) -> CustomFit:
    """Find the θ that maximises ℓ(θ) = Σ ℓᵢ(θ), with its standard errors.

    Parameters
    ----------
    loglike : callable
        Any NumPy or SciPy code that returns the ℓᵢ, one for each observation, or their sum.
    start : dict or array_like
        A number or an array for each argument of `loglike`; or a vector, if it takes one.
    data : object, optional
        Passed to `loglike` as its argument `data`. The fit keeps its own copy.
    bounds : dict or sequence, optional
        A (lower, upper) pair by name, or for each element of the vector. None is an open side.
    constraints : str or callable, optional
        Text such as "a + b = 1, c >= 0", or a function of the parameters `p` that returns a list
        of comparisons.
    names : sequence of str, optional
        A name for each element, to show in the table.
    method : {"robust", "newton", "bfgs", "bhhh", "nelder-mead", "evolution", "ipopt"}
        The local search. Newton's method finishes each.
    derivatives : {"numerical", "automatic"}, optional
        By default, whichever is right and faster.
    gradient : callable, optional
        Takes the arguments of `loglike`, and returns ∂ℓ/∂θ or a row of scores for each
        observation. It is checked against finite differences.
    cov : {"hessian", "opg", "sandwich", "cluster", "hac"}, optional
        The covariance estimator. By default the inverse Hessian or, if the information matrix test
        rejects, the sandwich.
    groups : array_like or str, optional
        The cluster of each observation, or a list of two such columns. Unless `cov` is "cluster",
        a parameter that few clusters inform gets CR2, and one that a single cluster determines NaN.
    lags : int, optional
        How many periods apart the scores may be correlated, for "hac".
    time, unit : array_like or str, optional
        The period of each observation and, in a panel, its unit, for "hac". By default the evident
        columns of `data`; without any, the rows are one series in order.
    counts : array_like or str, optional
        How many identical observations each row stands for.
    weights : array_like or str, optional
        Sampling weights. Like `groups` and `counts`, they may name a column of `data`.
    nobs : int, optional
        The number of observations, if `loglike` returns a sum.
    starts : int or sequence, optional
        Further starts, or how many to draw at random. 0 is the local search alone; otherwise a
        global search follows wherever there may be another maximum.
    seed : int
        For random starts and for "evolution".
    workers : int
        How many processes share the starts; -1 is one for each core.
    max_time : float, optional
        The seconds after which the search stops.
    callback : callable, optional
        Receives each iteration's Step. If it returns True, the search stops.

    Returns
    -------
    Fit
        The estimates, with their covariance, tests and plots.

    Raises
    ------
    EstimationError
        With the cause and the parameters involved, if there is no estimate. If the search was
        stopped before any maximum, its `search` has the best point.

    Examples
    --------
    >>> waits = np.array([0.3, 1.9, 0.2, 0.8, 2.6, 0.5])
    >>> def loglike(rate):
    ...     return np.log(rate) - rate * waits
    >>> fit = mle(loglike, {"rate": 1.0}, bounds={"rate": (0, None)})
    >>> print(f"{fit.params['rate']:.3f} ± {fit.std_errors['rate']:.3f}")
    0.952 ± 0.389
    """
    model = prepare_custom_model("loglike", loglike, start, data, names, bounds, constraints)
    monitor = Monitor(model.problem.layout, max_time, callback)
    with suppress_warnings(), monitor, model.report_exceptions():
        problem, row_labels = _build_problem(
            model, nobs, is_hac(cov, lags),
            groups=groups, counts=counts, weights=weights, time=time, unit=unit,
        )  # fmt: skip
        other_starts, options = prepare_search(
            problem, model.x0, method, starts, seed, workers, monitor
        )
        starts = [model.start, *other_starts]
        covariance_options = parse_covariance_options(
            cov, problem.sample, lags, infers_time=time is None and unit is None
        )
        if covariance_options.type != CovarianceType.HESSIAN:
            require_scores(problem, f'cov="{covariance_options.type}"')
        if options.method == "bhhh":
            require_scores(problem, 'method="bhhh"')

        # 1. Find the optimum, with exact derivatives if there are any.
        if gradient is not None:
            problem = attach_gradient(problem, model.bind_gradient(gradient, derivatives), model.x0)
            result = find_optimum(problem, starts, options)
            validate_gradient_at_end(problem, result.best)
        elif traced := _find_optimum_with_autodiff(model, problem, derivatives, starts, options):
            problem, result = traced
        else:
            result = find_optimum(problem, starts, options)
        notes: list[Note] = []
        if retry := search_with_zero_log_zero(problem, result.best, starts, options):
            problem, result, notes = retry

        # 2. Raise unless it is a maximum of a log-likelihood.
        _validate_likelihood(model, problem, result.best)
        validate_optimum(problem, result.best, covariance_options.type == CovarianceType.OPG)

        # 3. Compute the covariance.
        covariance, (problem, row_count) = compute_valid_covariance(
            model, problem, result.best, covariance_options
        )

    # 4. Return the result.
    return CustomFit(
        problem=problem, search_result=result, covariance_estimate=covariance, model_notes=notes,
        observation_count=nobs or row_count, row_labels=row_labels, data=model.user_function.data,
    )  # fmt: skip


def _build_problem(
    model: CustomModel, nobs: int | None, needs_time: bool, **sampling: Any
) -> tuple[Problem, Any]:
    """Return the Problem of the log-likelihood, and the labels of its rows."""
    problem, function, row_count = model.problem, model.function, model.probe.values.size
    objective = problem.build_objective()
    validate_contributions(objective.function, objective, model.x0, model.probe)
    mean_detection.validate_totals(model.probe)
    if row_count * len(model.x0) > MAX_SCORE_ELEMENTS:
        raise ValueError(
            f"{row_count:,} observations × {len(model.x0)} parameters is past the limit of "
            f"{MAX_SCORE_ELEMENTS:,.0f}. Return the sum of the log-likelihood instead of its terms."
        )
    if objective.has_bounds:
        function = BoundaryExtrapolation(function, *problem.box, model.x0)
    nobs = 0 if nobs is None else validate_count("nobs", nobs, 1)
    if row_count == 1:
        problem = replace(problem, criterion=FunctionCriterion(function, has_scores=False))
        for name, option in sampling.items():
            if option is not None:
                require_scores(problem, f"{name}=")
        return replace(problem, sample=Sample(nobs)), None
    sample, row_labels = build_custom_sample(model, row_count, needs_time, **sampling)
    if nobs not in (0, sample.nobs):
        raise ValueError(
            f"nobs={nobs:,}, but loglike returns the contributions of {sample.nobs:,} "
            "observations. Leave out nobs; if a row stands for several, pass counts=."
        )
    criterion = FunctionCriterion(function, sample.totals)
    return replace(problem, criterion=criterion, sample=sample), row_labels


def _find_optimum_with_autodiff(
    model: CustomModel,
    problem: Problem,
    derivatives: str | None,
    starts: list[Array],
    options: SearchOptions,
) -> tuple[Problem, GlobalSearchResult] | None:
    """Return None if autograd's derivatives are not worth using, or prove wrong by default."""
    x0, weights, function = (
        model.x0,
        problem.criterion.weights,
        model.problem.criterion.evaluate_contributions,
    )
    if derivatives is None and len(x0) < MIN_AUTODIFF_PARAMETERS:
        return None
    objective = problem.build_objective()
    is_requested = (
        not has_linear_predictor(objective, x0)
        if derivatives is None
        else is_automatic(derivatives)
    )
    if not is_requested or objective(x0) == np.inf:
        return None
    gradient, hessian = trace_derivatives(
        function if weights is None else lambda theta: weights * function(theta).ravel()
    )
    assert isinstance(problem.criterion, FunctionCriterion)
    criterion = replace(problem.criterion, compute_gradient=gradient, compute_hessian=hessian)
    problem = replace(problem, criterion=criterion)
    try:
        validate_traced_gradient(problem, x0)
        result = find_optimum(problem, starts, options)
        if result.best.status == Status.OK:
            validate_traced_gradient(problem, result.best.x)
    except AutodiffError:
        if derivatives is None:
            return None
        raise
    return problem, result


def _validate_likelihood(model: CustomModel, problem: Problem, optimum: LocalOptimum) -> None:
    """Raise for the mistakes that a failed search, or the shape of the maximum, reveals."""
    objective = problem.build_objective()
    if optimum.status != Status.OK:
        # At the start, a standard deviation of 0 can hide redrawn random numbers.
        values, repeated_values = (
            objective.evaluate_contributions(model.test_point) for _ in range(2)
        )
        validate_repeatable(values, repeated_values, "loglike")
    if (model.probe.values >= 0).all():
        if optimum.status != Status.OK:  # a flipped sign also gives positive values
            validate_sign(problem, optimum)
        validate_logarithm(objective, model.x0, model.probe)
