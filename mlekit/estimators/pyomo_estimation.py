"""The steps of `fit_pyomo`: read the model, run the solver, then run the shared pipeline."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from mlekit.algebraic.arrays import find_array_indices
from mlekit.algebraic.implicit import IterationLimitExceeded
from mlekit.algebraic.objective_forms import validate_objective_form, validate_objective_scale
from mlekit.algebraic.observations import (
    Observations,
    match_objective,
)
from mlekit.algebraic.pyomo_model import PyomoModel, ReducedModel, read_model_structure
from mlekit.algebraic.validation import validate_model
from mlekit.arrays import Array
from mlekit.core.diagnosis.status import Status
from mlekit.core.layout import ParameterLayout
from mlekit.core.local_search import SearchOptions
from mlekit.core.monitor import Monitor
from mlekit.core.pipeline import find_optimum, validate_optimum
from mlekit.core.problem import Problem
from mlekit.data.sample import Sample
from mlekit.display.notes import Note, NoteCode
from mlekit.errors import EstimationError, format_list, format_suggestion
from mlekit.estimators.custom_model import prepare_search
from mlekit.estimators.gmm import fit_moments, validate_moments
from mlekit.estimators.moment_function import MomentFunction
from mlekit.estimators.pyomo_criterion import PyomoCriterion, PyomoMoments
from mlekit.estimators.pyomo_diagnosis import diagnose_with_exact_hessian
from mlekit.estimators.pyomo_fit import PyomoFit, PyomoMomentFit
from mlekit.estimators.pyomo_options import (
    PyomoOptions,
    build_pyomo_sample,
    collect_observations,
    parse_pyomo_covariance,
)
from mlekit.estimators.pyomo_start import SolverRun, build_monitor_layout, run_initial_solver
from mlekit.inference.covariance import (
    CovarianceOptions,
    CovarianceType,
)
from mlekit.inference.covariance_estimate import compute_covariance
from mlekit.warning_control import suppress_warnings

# The budget of Newton iterations on the equalities. A well-posed fit needs a tenth of it.
BASE_ITERATION_BUDGET, ITERATION_BUDGET_PER_PARAMETER = 1000, 100
SENSE_HINT = (
    "Check the objective's sign and sense: Pyomo minimises unless sense=pyo.maximize, so minimise "
    "−ℓ, or maximise ℓ."
)


def estimate_model(model: Any, options: PyomoOptions) -> PyomoFit:
    """Run the steps of `fit_pyomo`, and leave `model` at the estimates."""
    objective = validate_model(model)
    observations = collect_observations(options, objective is not None)
    sample = build_pyomo_sample(observations, options)
    covariance_options = parse_pyomo_covariance(options, sample)
    monitor = Monitor(ParameterLayout(()), options.max_time, options.callback)
    with suppress_warnings(), monitor:
        expressions = observations.expressions if observations else []
        structure = read_model_structure(model, objective, expressions, options.parameters)
        rows, total = _select_expressions(structure, options, sample, objective is not None)
        run = run_initial_solver(model, structure, total, options.solver, monitor)
        if not observations:
            validate_objective_form(structure, objective, run.reduced.implicit.anchor, options.nobs)
        problem = _build_problem(structure, run.reduced, rows, sample, bool(observations))
        starts, search_options = _prepare_search(problem, run, options, monitor)
        with _record_search(structure, run, search_options, len(starts)):
            if observations is None or options.moments is None:
                fit = _fit_likelihood(problem, run, starts, search_options, covariance_options)
            else:
                function = _build_moment_function(
                    problem, run.reduced, rows, observations.column_labels, covariance_options
                )
                fit = _fit_moments(problem, run.reduced, function, starts, search_options, options)
    return _finish_fit(fit, structure, run, observations)


def _select_expressions(
    structure: PyomoModel, options: PyomoOptions, sample: Sample, has_objective: bool
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the rows that the pipeline uses, and the objective that the solver maximises."""
    rows, objective, weights = (
        structure.compiled.expressions,
        structure.compiled.objective,
        sample.totals,
    )
    if options.moments is not None:  # without a solver, only the constraints must hold at the start
        return rows, sparse.csr_array(objective.shape) if options.solver is None else objective
    if options.contributions is None:
        return objective, objective
    if has_objective:
        rows = rows * match_objective(structure, weights)
    return rows, sparse.csr_array([rows.sum(axis=0) if weights is None else weights @ rows])


def _build_problem(
    structure: PyomoModel,
    reduced: ReducedModel,
    rows: sparse.csr_array,
    sample: Sample,
    has_scores: bool,
) -> Problem:
    criterion = PyomoCriterion(
        reduced.implicit, reduced.implicit_constraints, rows, sample.totals, has_scores
    )
    layout = ParameterLayout(reduced.constraints.names, find_array_indices(reduced.parameters))
    lower, upper = (bound[reduced.implicit.parameters] for bound in structure.compiled.bounds)
    return Problem(criterion, layout, (lower, upper), reduced.constraints or None, sample)


def _build_moment_function(
    problem: Problem, reduced: ReducedModel, rows: sparse.csr_array, labels: list[str],
    covariance_options: CovarianceOptions,
) -> MomentFunction:  # fmt: skip
    moments, sample = PyomoMoments(reduced.implicit, rows, len(labels)), problem.sample
    return MomentFunction(
        moments.evaluate_rows, labels, problem.bounds,
        np.ones(sample.rows) if sample.totals is None else sample.totals, covariance_options,
        exact_jacobian=moments.compute_jacobian, exact_hessian=moments.compute_hessian,
    )  # fmt: skip


def _finish_fit(
    fit: PyomoFit, structure: PyomoModel, run: SolverRun, observations: Observations | None
) -> PyomoFit:
    """Store the estimates in the model, and return `fit` with the notes on the model."""
    run.reduced.implicit.move_anchor(fit.values)
    state = run.reduced.implicit.solve(fit.values)
    structure.compiled.set_values(state.x)
    notes = [*fit.model_notes, *_describe_structure(structure, run.reduced)]
    if not observations:
        free_count = fit.covariance_estimate.active_set.free_count
        notes += validate_objective_scale(structure, state, free_count)
    if not run.is_solved:
        notes.append(Note(NoteCode.SOLVER_FAILED, {"solver": run.report.name}))
    return replace(fit, model_notes=notes, row_labels=observations and observations.row_labels)


def _prepare_search(
    problem: Problem, run: SolverRun, options: PyomoOptions, monitor: Monitor
) -> tuple[list[Array], SearchOptions]:
    """Return the starts, beginning with the solver's, and the options of the search."""
    start, starts = run.search.steps[0].x, options.starts
    if isinstance(starts, list | tuple):
        starts = [
            _flatten_start(problem.layout, start, s) if isinstance(s, Mapping) else s
            for s in starts
        ]
    others, search_options = prepare_search(
        problem, start, options.method, starts, options.seed, options.workers, monitor
    )
    if starts is None and not run.reduced.implicit.is_explicit:
        # Each probe would solve the equalities far from the estimate, and mostly fail to.
        search_options = replace(search_options, is_global=False)
    if (
        run.is_solved
        and options.moments is None
        and not others
        and search_options.method == "robust"
    ):
        search_options = replace(search_options, method="newton")
    return [run.search.steps[run.is_solved].x, *others], search_options


def _flatten_start(layout: ParameterLayout, default: Array, start: Mapping[str, Any]) -> Array:
    """Return `default`, with the values that `start` gives for variables or whole arrays."""
    theta, indices = (
        default.copy(),
        {name: j for j, name in enumerate(layout.names)} | {**layout.indices_by_name},
    )
    for name, value in start.items():
        if str(name) not in indices:
            raise ValueError(
                f"starts names {name!s}, which is no parameter. {format_suggestion(name, indices)}"
            )
        theta[indices[str(name)]] = value
    return theta


@contextmanager
def _record_search(
    structure: PyomoModel, run: SolverRun, options: SearchOptions, start_count: int
) -> Iterator[None]:
    """Bound the work on the equalities, and leave the best point in the model on an interrupt."""
    implicit, names, monitor = run.reduced.implicit, run.reduced.constraints.names, options.monitor
    assert monitor is not None
    monitor.layout, monitor.steps = build_monitor_layout(names), [run.search.steps[run.is_solved]]
    implicit.move_anchor(monitor.steps[0].x)
    is_local = start_count == 1 and not options.is_global
    budget = BASE_ITERATION_BUDGET + ITERATION_BUDGET_PER_PARAMETER * len(names)
    try:
        with (
            implicit.follow_iterates(is_local),
            implicit.limit_iterations(budget if is_local else np.inf),
        ):
            yield
    except KeyboardInterrupt:
        if np.isfinite(x := implicit.solve(monitor.steps[-1].x).x).all():
            structure.compiled.set_values(x)
        raise
    except IterationLimitExceeded:
        detail = f"A search in {format_list(names)} only found no maximum."
        violated = run.reduced.implicit_constraints.select_nearly_active(
            run.search.steps[0].x, None
        )
        if labels := format_list(row.text for row in violated.comparisons):
            detail += f" Check whether {labels} can hold together with the equalities."
        raise run.build_error(detail, names) from None
    except EstimationError as error:
        error.search = error.search or run.search
        if error.status is Status.SIGN_FLIPPED:
            error.args = (f"The log-likelihood has a minimum and no maximum. {SENSE_HINT}",)
        elif error.status is Status.UNBOUNDED:
            error.args = (f"{error} {SENSE_HINT}",)
        raise


def _fit_likelihood(
    problem: Problem, run: SolverRun, starts: list[Array], options: SearchOptions,
    covariance_options: CovarianceOptions,
) -> PyomoFit:  # fmt: skip
    select_constraints = run.reduced.implicit_constraints.select_nearly_active
    problem = problem.with_constraints(select_constraints(starts[0], None))
    if run.reduced.defined:
        starts = [
            diagnose_with_exact_hessian(
                problem, run.reduced.implicit, starts[0], run.search.steps[0].x
            ),
            *starts[1:],
        ]
    history = run.search.steps[:1] if run.is_solved else ()
    result = find_optimum(problem, starts, options, history)
    problem = problem.with_constraints(select_constraints(result.best.x, problem.constraints))
    validate_optimum(problem, result.best, covariance_options.type == CovarianceType.OPG)
    if run.is_solved and result.initial_optimum is None and len(starts) == 1:
        steps = tuple(step._replace(algorithm="") for step in result.best.search.steps)
        search = replace(
            result.best.search, method=f"{run.report.name}, checked by Newton's method", steps=steps
        )
        result = replace(result, optima=(replace(result.best, search=search), *result.optima[1:]))
    return PyomoFit(
        problem=problem, search_result=result,
        covariance_estimate=compute_covariance(problem, result.best, covariance_options),
        title="Maximum likelihood from a Pyomo model", **_describe_defined(run.reduced),
    )  # fmt: skip


def _fit_moments(
    problem: Problem, reduced: ReducedModel, function: MomentFunction, starts: list[Array],
    search_options: SearchOptions, options: PyomoOptions,
) -> PyomoMomentFit:  # fmt: skip
    """Fit again for as long as the estimate reaches a new constraint on a defined variable."""
    validate_moments(problem, function, starts[0])
    weighting = "iterated" if options.weighting is None else options.weighting
    while True:
        fit = fit_moments(
            problem, function, starts, search_options, weighting, options.initial_weighting
        )
        constraints = reduced.implicit_constraints.select_nearly_active(
            fit.values, problem.constraints
        )
        if not constraints:
            values = {field.name: getattr(fit, field.name) for field in fields(fit) if field.init}
            return PyomoMomentFit(**values | _describe_defined(reduced))
        problem = problem.with_constraints(constraints)


def _describe_defined(reduced: ReducedModel) -> dict[str, Any]:
    names = (*reduced.constraints.names, *(variable.name for variable in reduced.defined))
    layout = ParameterLayout(names, find_array_indices(reduced.parameters + reduced.defined))
    return {"implicit_model": reduced.implicit, "full_layout": layout}


def _describe_structure(structure: PyomoModel, reduced: ReducedModel) -> Iterator[Note]:
    if reduced.defined:
        values = {"names": reduced.defined_array_names, "example": reduced.defined[-1].name}
        yield Note(NoteCode.DEFINED_VARIABLES, values)
    undefined = [
        v.name
        for v in reduced.parameters
        if not (v.fixed or id(v) in (structure.selected_ids or ()))
    ]
    if undefined and structure.selected_ids is not None:
        yield Note(NoteCode.UNDEFINED_VARIABLES, {"names": undefined})
    if structure.unused_names:
        yield Note(NoteCode.UNUSED_VARIABLES, {"names": structure.unused_names})
