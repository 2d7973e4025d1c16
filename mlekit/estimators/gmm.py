"""The generalised method of moments, for any moments that a student writes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.boundary_extrapolation import BoundaryExtrapolation
from mlekit.core.local_search import DEFAULT_OPTIONS, SearchOptions, step_to_optimum
from mlekit.core.monitor import Monitor
from mlekit.core.problem import Problem, count_free_parameters
from mlekit.core.validation.derivatives import validate_gradient
from mlekit.core.validation.moments import (
    find_redundancy_error,
    validate_aggregate_shape,
    validate_finite,
    validate_moment_shape,
    validate_no_shared_simulation,
    validate_no_single_row,
    validate_nontrivial,
    validate_order_condition,
    validate_sign_identified,
)
from mlekit.core.validation.probe import perturb_point, to_float_array, validate_repeatable
from mlekit.data.sample import Sample
from mlekit.errors import EstimationError, validate_choice
from mlekit.estimators.custom_model import (
    CustomModel,
    is_automatic,
    prepare_custom_model,
    prepare_search,
)
from mlekit.estimators.custom_sample import build_custom_sample
from mlekit.estimators.moment_fit import MomentFit, compute_j_statistic
from mlekit.estimators.moment_function import MomentFunction
from mlekit.estimators.user_jacobian import (
    attach_traced_jacobian,
    attach_user_jacobian,
    build_check_problem,
)
from mlekit.estimators.weighting import (
    Weighting,
    build_initial_criterion,
    factorize_weights,
    find_weighted_optimum,
    get_criterion,
)
from mlekit.inference.covariance import CovarianceType, is_hac, parse_covariance_options
from mlekit.inference.covariance_estimate import compute_covariance
from mlekit.linalg import abs_or_one, find_independent_rows
from mlekit.optimize.search import Step
from mlekit.warning_control import suppress_warnings

# Relative steps from the start, which show whether a fault is in the start alone.
START_PERTURBATIONS = 1e-3, 0.3, -0.999


def gmm(
    moments: Callable[..., Any],
    start: Any,
    *,
    weighting: Any = "iterated",
    initial_weighting: Any = None,
    moment_cov: Any = None,
    simulation_ratio: float | None = None,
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
    starts: int | Sequence[Any] | None = None,
    seed: int = 0,
    workers: int = 1,
    max_time: float | None = None,
    callback: Callable[[Step], object] | None = None,
) -> MomentFit:
    """Find the θ that minimises gᵀW g, where g(θ) = Σ gᵢ(θ) and E[gᵢ] = 0 at the true θ.

    With G the Jacobian of g and S = Σ gᵢgᵢᵀ, the covariance of the estimate is
    (GᵀW G)⁻¹ GᵀW S W G (GᵀW G)⁻¹, which is least for W = S⁻¹ (Hansen 1982).

    Parameters
    ----------
    moments : callable
        Returns the gᵢ, with a row for each observation and a column for each moment.
    start : dict or array_like
        A number or an array for each argument of `moments`; or a vector, if it takes one.
    weighting : {"iterated", "two-step", "continuous"} or array_like
        "iterated" takes W = S⁻¹ at the estimate itself. "two-step" takes it at a first estimate
        with `initial_weighting`. "continuous" minimises gᵀS(θ)⁻¹g. Or give the matrix W.
    initial_weighting : array_like, optional
        The first step's W for "two-step"; by default the identity. Papers use (ZᵀZ)⁻¹.
    moment_cov : array_like, optional
        The covariance S of aggregate moments. `moments` then returns one vector, target less model.
    simulation_ratio : float, optional
        The simulated draws for each observation, if the model's moments are one simulated mean.
        S is multiplied by 1 + 1 / `simulation_ratio`.
    gradient : callable, optional
        Takes the arguments of `moments`, and returns every ∂gᵢ/∂θ, or their sum or mean.
    cov : {"sandwich", "cluster", "hac"}, optional
        How S is estimated, for the weights and the standard errors.
    data, bounds, constraints, names, method, derivatives, groups, lags, time, unit, counts, weights
        As in `mle`.
    starts, seed, workers, max_time, callback
        As in `mle`.

    Returns
    -------
    Fit
        The estimates, with their covariance, `j_test`, `moments` and `sensitivity`.

    Raises
    ------
    EstimationError
        With the cause and the parameters involved, if there is no estimate. If the search was
        stopped before any minimum, its `search` has the latest point.

    Examples
    --------
    >>> waits = np.array([0.3, 1.9, 0.2, 0.8, 2.6, 0.5, 0.1, 1.2])
    >>> def moments(rate):
    ...     return np.column_stack([waits - 1 / rate, waits**2 - 2 / rate**2])
    >>> fit = gmm(moments, {"rate": 1.0}, bounds={"rate": (0, None)})
    >>> print(f"{fit.params['rate']:.3f} ± {fit.std_errors['rate']:.3f}")
    1.212 ± 0.303
    """
    model = prepare_custom_model("moments", moments, start, data, names, bounds, constraints)
    sampling: dict[str, Any] = {
        "cov": cov,
        "lags": lags,
        "time": time,
        "unit": unit,
        "groups": groups,
        "counts": counts,
        "weights": weights,
    }
    if moment_cov is None:
        function, row_labels = _build_row_moments(model, **sampling)
    else:
        function, row_labels = _build_aggregate_moments(model, moment_cov, **sampling), None
    problem, x0 = replace(model.problem, sample=function.covariance_options.sample), model.x0
    if simulation_ratio is not None:
        if not (isinstance(simulation_ratio, Real) and simulation_ratio > 0):
            raise ValueError(
                f"simulation_ratio must be a positive number, not {simulation_ratio!r}."
            )
        function = replace(function, variance_inflation=1 + 1 / simulation_ratio)

    monitor = Monitor(problem.layout, max_time, callback)
    with suppress_warnings(), monitor, model.report_exceptions():
        other_starts, options = prepare_search(problem, x0, method, starts, seed, workers, monitor)
        validate_moments(problem, function, x0)
        if (
            moment_cov is None
            and simulation_ratio is None
            and any(r.is_mean for r in model.probe.reductions)
        ):
            theta = perturb_point(problem.build_objective(), x0)
            validate_no_shared_simulation(
                problem.criterion.evaluate_contributions, theta, model.probe
            )
        if np.isfinite(np.array(problem.box)).any():
            function = _extrapolate_to_bounds(problem, function, x0)
        if gradient is not None:
            jacobian = model.bind_gradient(gradient, derivatives)
            function = attach_user_jacobian(problem, function, jacobian, x0)
        elif derivatives is not None and is_automatic(derivatives):
            function = attach_traced_jacobian(problem, function, x0)
        fit = fit_moments(
            problem, function, [x0, *other_starts], options, weighting, initial_weighting
        )
        if function.exact_jacobian is not None:
            validate_gradient(
                build_check_problem(problem, function, fit.values), fit.values, "at the estimates"
            )
    return replace(fit, row_labels=row_labels, data=model.user_function.data)


def fit_moments(
    problem: Problem,
    moments: MomentFunction,
    starts: list[Array],
    options: SearchOptions,
    weighting: Any,
    initial_weighting: Any = None,
) -> MomentFit:
    """Run the pipeline on `moments`, with the layout, feasible set and sample of `problem`."""
    if options.method == "bhhh":
        raise ValueError('method="bhhh" needs a likelihood. For moments, leave it out.')
    moment_count, cluster_count = len(moments.labels), moments.covariance_options.cluster_count
    if isinstance(weighting, str) or weighting is None:
        choices = [choice.value for choice in Weighting if choice != Weighting.FIXED]
        weighting = Weighting(validate_choice("weighting", weighting, choices))
        fixed_factor = np.eye(moment_count) if weighting == Weighting.TWO_STEP else None
        if 0 < cluster_count <= moment_count > count_free_parameters(problem, starts[0]):
            raise ValueError(
                f"With {cluster_count} clusters, the covariance of {moment_count} moments cannot "
                "be inverted for weights: it takes more clusters than moments. Use fewer moments, "
                "or give a matrix as weighting=."
            )
    else:
        fixed_factor = factorize_weights(weighting, moments.labels, "weighting")
        weighting = Weighting.FIXED
    if initial_weighting is not None:
        if weighting != Weighting.TWO_STEP:
            raise ValueError(
                'initial_weighting is the first step of weighting="two-step". Pass that too, or '
                "give the matrix as weighting= for a one-step estimate."
            )
        fixed_factor = factorize_weights(initial_weighting, moments.labels, "initial_weighting")
    if (
        weighting != Weighting.FIXED
        and moment_count > len(starts[0])
        and moments.covariance_factor is None
    ):
        _validate_weightable(problem, moments, starts[0])

    # 1. Find the optimum, and 2. validate it, under each weighting matrix in turn.
    problem = replace(problem, criterion=build_initial_criterion(moments, starts[0]))
    try:
        problem, result = find_weighted_optimum(problem, starts, options, weighting, fixed_factor)
    except EstimationError as error:
        if error.search is not None:
            validate_nontrivial(moments.evaluate_rows, error.search, problem.names)
        validate_sign_identified(moments.evaluate_rows, starts[0], error, problem.names)
        raise
    validate_nontrivial(moments.evaluate_rows, result.best.search, problem.names)
    # 3. Compute the covariance, and 4. return the result.
    covariance = compute_covariance(problem, result.best, moments.covariance_options)
    j_statistic = compute_j_statistic(problem, result.best)
    problem = replace(problem, criterion=replace(get_criterion(problem), estimate=result.best.x))
    return MomentFit(
        problem=problem, search_result=result, covariance_estimate=covariance,
        weighting=weighting, j=j_statistic,
    )  # fmt: skip


def _build_row_moments(
    model: CustomModel, cov: str | None, lags: int | None, **sampling: Any
) -> tuple[MomentFunction, Any]:
    """Return the moments of a function with a row for each observation, and the rows' labels."""
    labels, row_count = (
        validate_moment_shape(model.probe, len(model.x0), model.user_function.variables),
        len(model.probe.values),
    )
    sample, row_labels = build_custom_sample(model, row_count, is_hac(cov, lags), **sampling)
    infers_time = sampling["time"] is None and sampling["unit"] is None
    options = parse_covariance_options(cov, sample, lags, CovarianceType.SANDWICH, infers_time)
    if not options.is_robust:
        raise ValueError(f'cov="{cov}" needs a likelihood. For moments, leave it out.')
    weights = np.ones(row_count) if sample.totals is None else sample.totals
    return MomentFunction(
        model.function, labels, model.problem.bounds, weights, options
    ), row_labels


def _build_aggregate_moments(
    model: CustomModel, moment_cov: Any, **sampling: Any
) -> MomentFunction:
    if names := [name for name, option in sampling.items() if option is not None]:
        raise ValueError(
            f"moment_cov is the whole covariance of the moments, so leave out {names[0]}=."
        )
    labels = validate_aggregate_shape(model.probe)
    factor = factorize_weights(moment_cov, labels, "moment_cov")
    if len(find_independent_rows(factor.T @ factor)) < len(labels):
        raise ValueError(
            "moment_cov must be positive definite, but it is singular. Drop a moment that has no "
            "variance, or that is a combination of the others."
        )
    options = parse_covariance_options(None, Sample(), None, CovarianceType.SANDWICH)
    return MomentFunction(
        model.function, labels, model.problem.bounds, np.ones(1), options, covariance_factor=factor
    )


def _validate_weightable(problem: Problem, moments: MomentFunction, x0: Array) -> None:
    objective = problem.build_objective()
    theta = perturb_point(objective, x0)
    if np.count_nonzero(moments.evaluate_rows(x0)[:2], axis=0).min() == 2:  # usual, and quick
        return
    rows = moments.evaluate_rows(theta).copy()

    def iter_changes() -> Iterator[Array]:
        for step in np.diag(perturb_point(objective, theta) - theta):
            yield (moments.evaluate_rows(theta + step) != rows).any(axis=1)

    validate_no_single_row(rows, iter_changes, moments.labels)


def _extrapolate_to_bounds(problem: Problem, moments: MomentFunction, x0: Array) -> MomentFunction:
    """Take the standardised moments' limit on a bound where they are undefined."""
    deviations = np.sqrt(abs_or_one(moments.compute_covariance(x0).diagonal()))
    standardized = partial(_scale_columns, moments.function, 1 / deviations)
    extrapolated = BoundaryExtrapolation(standardized, *problem.box, x0)
    return replace(moments, function=partial(_scale_columns, extrapolated, deviations))


def _scale_columns(function: Callable[[Array], Any], factors: Array, theta: Array) -> Array:
    return to_float_array(function(theta)) * factors


def validate_moments(problem: Problem, moments: MomentFunction, x0: Array) -> None:
    """Raise for moments that are too few, not finite, random or redundant."""
    objective, labels, rows = (
        problem.build_objective(),
        moments.labels,
        moments.evaluate_rows(x0).copy(),
    )
    if len(labels) < len(x0):
        validate_order_condition(len(labels), count_free_parameters(problem, x0), problem.names)

    # A start has coincidences, such as zeros and ties, so a fault must show at other points too.
    def iter_other_points() -> Iterator[Array]:
        yield from (perturb_point(objective, x0, step) for step in START_PERTURBATIONS)
        yield objective.perturb_within_bounds(x0, START_PERTURBATIONS[-1] * x0)

    validate_finite(rows, map(moments.evaluate_rows, iter_other_points()), labels)
    theta = perturb_point(objective, x0)
    values, repeated_values = (replace(moments).evaluate_rows(theta).copy() for _ in range(2))
    validate_repeatable(values, repeated_values, "moments")
    is_used = slice(None) if moments.weights.all() else moments.weights > 0
    if len(rows) > 1 and (error := find_redundancy_error(rows[is_used], labels)):
        # Far from the data, the powers of an error term are all but collinear.
        initial = Problem(build_initial_criterion(moments, x0), problem.layout, problem.bounds)
        points = [*iter_other_points()][:-1]
        points += [step.x for step in step_to_optimum(initial, x0, DEFAULT_OPTIONS, 0.0)[-1:]]
        finite_rows = (g for g in map(moments.evaluate_rows, points) if np.isfinite(g).all())
        errors = [find_redundancy_error(g[is_used], labels) for g in finite_rows]
        if all(errors):
            raise next(filter(None, errors), error)
