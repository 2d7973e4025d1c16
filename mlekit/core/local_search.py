"""One local search for the maximum of a Problem, and the diagnosis of the point where it ends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlekit.algebraic.subproblem import solve_quadratic
from mlekit.arrays import Array
from mlekit.constraints.reduced_space import ReducedSpace
from mlekit.constraints.sqp import (
    KKT_TOLERANCE,
    SubspaceSearch,
    project_onto_linear_equalities,
    solve_sqp,
)
from mlekit.core.diagnosis.optimality import diagnose_optimum
from mlekit.core.diagnosis.start import raise_start_error
from mlekit.core.diagnosis.status import Diagnosis, Status
from mlekit.core.monitor import Monitor
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, project_to_interior
from mlekit.linalg import abs_or_one
from mlekit.optimize.evolution import iterate_evolution
from mlekit.optimize.local import LOCAL_METHODS, LocalMethod, LocalResult, iterate_local_search
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import QuadraticModel
from mlekit.optimize.quasi_newton import BHHH, GaussNewton, iterate_quasi_newton
from mlekit.optimize.run import record_search
from mlekit.optimize.search import Search, Step, Stop, concatenate_searches
from mlekit.optimize.state import Iterations, SolverState
from mlekit.warning_control import suppress_warnings

METHODS = [*LOCAL_METHODS, "bhhh", "evolution", "ipopt"]
MAX_RESTARTS = 12  # from better points that the diagnosis finds
MAX_CANCELLED_CURVATURE = 10  # of Q's own curvature, relative to what the constraints leave of it
MAX_KKT_RESIDUAL = 100 * KKT_TOLERANCE  # SQP aims at its tolerance; only this much is a failure
# An approach ends within this many standard errors of the maximum, where GMM's S is about as
# accurate as at the maximum, once successive steps shrink by this ratio.
APPROACH_DECREMENT, APPROACH_STEP_RATIO = 3.0, 3


@dataclass(frozen=True)
class SearchOptions:
    """How to search for the maximum."""

    method: str = "robust"
    seed: int = 0
    is_global: bool = True  # whether to look for other maxima, where there may be any
    workers: int = 1
    monitor: Monitor | None = None  # applies max_time and callback


DEFAULT_OPTIONS = SearchOptions()


def optimize_from_start(
    problem: Problem,
    x0: Array,
    options: SearchOptions = DEFAULT_OPTIONS,
    history: Sequence[Step] = (),
) -> LocalOptimum:
    """Run one local optimisation from `x0`, and diagnose the point where it ends.

    It restarts from any better point that the diagnosis finds, as at a saddle. `history` holds
    the steps that led to `x0`, if an earlier stage took any.
    """
    objective, optimum = build_monitored_objective(problem, options.monitor), None
    has_constraints = problem.constraints is not None or np.count_nonzero(
        objective.lower >= objective.upper
    )
    run_search = _search_with_constraints if has_constraints else _search_space
    with suppress_warnings():
        start = problem.criterion.adjust_start(objective, problem.feasible_set, x0)
        for _ in range(1 + MAX_RESTARTS):
            search, result, space = run_search(problem, objective, start, options)
            if search.value == -np.inf:
                raise_start_error(problem, search.steps[0].x, search.steps[0].x)
            if optimum:
                search = concatenate_searches(optimum.search, search)
            elif history:
                search = replace(search, steps=(*history, *search.steps))
            optimum = _build_optimum(problem, objective, SubspaceSearch(search, result, space))
            if optimum.diagnosis.restart_point is None:
                break
            start = optimum.diagnosis.restart_point
        assert optimum is not None
        lazy_constraints = problem.criterion.find_lazy_constraints(optimum.x, problem.constraints)
    if lazy_constraints:
        return optimize_from_start(problem.with_constraints(lazy_constraints), x0, options, history)
    return optimum


def step_to_optimum(
    problem: Problem, x0: Array, options: SearchOptions, previous_decrement: float
) -> list[Step]:
    """Return Gauss-Newton steps toward a maximum that need not be reached, as in iterated GMM.

    They end once they shrink fast. `previous_decrement` is the length of the step before them.
    """
    objective, monitor = build_monitored_objective(problem, options.monitor), options.monitor
    linearize = problem.criterion.get_linearization()
    if problem.constraints is not None:
        return list(_search_with_constraints(problem, objective, x0, options).search.steps[1:])
    if options.method != "robust" or linearize is None:
        return list(_search_space(problem, objective, x0, options).search.steps[1:])
    steps, start = [], objective.evaluate_point(x0)
    if monitor is not None and not monitor.steps:
        monitor.record_step(Step(x0, -start.value))
    for step in iterate_quasi_newton(objective, start, GaussNewton(linearize)):
        steps.append(step._replace(value=-step.value))
        if monitor is not None:
            monitor.record_step(steps[-1], is_comparable=False)
            monitor.call_callback(steps[-1])
        if step.criterion < min(APPROACH_DECREMENT, previous_decrement / APPROACH_STEP_RATIO):
            break
        previous_decrement = step.criterion
    return steps


def build_monitored_objective(problem: Problem, monitor: Monitor | None) -> Objective:
    """Return the problem's objective, which checks any time limit at each evaluation."""
    objective = problem.build_objective()
    if monitor is None or monitor.max_time == np.inf:
        return objective
    return replace(objective, function=partial(monitor.call_before_deadline, objective.function))


def _search_with_constraints(
    problem: Problem, objective: Objective, x0: Array, options: SearchOptions
) -> SubspaceSearch:
    """Run SQP from `x0`, which need not satisfy the bounds or the constraints."""

    def search_subspace(space: ReducedSpace) -> SubspaceSearch:
        if not len(space.free):
            stop = Stop("converged", "the constraints leave only one point")
            step = Step(space.anchor, -space.full(space.anchor))
            return SubspaceSearch(Search("none", (step,), stop), LocalResult(stop), space)
        u0 = space.anchor[space.free]
        search, result, _ = _search_space(problem, space.objective, u0, options, space)
        steps = (
            step._replace(x=space.build_point(step.x), population=None) for step in search.steps
        )
        return SubspaceSearch(replace(search, steps=tuple(steps)), result, space)

    feasible_set, solver = problem.feasible_set, solve_quadratic
    x = project_to_interior(objective, x0)
    if objective(x := project_onto_linear_equalities(objective, feasible_set, x, solver)) == np.inf:
        raise_start_error(problem, x0, x)
    return solve_sqp(objective, feasible_set, x, search_subspace, solver)


def _search_space(
    problem: Problem,
    objective: Objective,
    x0: Array,
    options: SearchOptions,
    space: ReducedSpace | None = None,
) -> SubspaceSearch:
    """Run the local method within the bounds, in the coordinates of `space` if there is one."""
    monitor, is_likelihood = options.monitor, problem.criterion.is_likelihood

    def record_step(step: Step) -> Step:
        step = step._replace(x=space.build_point(step.x)) if space else step
        if monitor and (not space or problem.feasible_set.contains(step.x, abs_or_one(step.x))):
            monitor.record_step(step, is_comparable=is_likelihood)
        return step

    x0 = x0 if space else project_to_interior(objective, x0)
    method, is_minimum = (
        _select_method(problem, options, space),
        partial(_is_proven_maximum, problem, space),
    )
    is_convex = bool(
        problem.criterion.is_concave and objective.hessian and not (space or objective.has_bounds)
    )
    steps = iterate_local_search(objective, x0, method, is_minimum, is_convex)
    try:
        search, result = record_search(
            options.method, steps, objective,
            callback=(lambda step: monitor.call_callback(record_step(step))) if monitor else None,
            stop_on_divergence=True, quantity="log-likelihood" if is_likelihood else "objective",
        )  # fmt: skip
    except KeyboardInterrupt:
        if objective.record.best_x is not None:  # from the interrupted iteration
            record_step(Step(objective.record.best_x, -objective.record.best_value))
        raise
    return SubspaceSearch(search, result or LocalResult(search.stop), space)


def _build_optimum(problem: Problem, objective: Objective, end: SubspaceSearch) -> LocalOptimum:
    """Diagnose the end of a search in the space where it ended, and map that to all parameters."""
    (search, result, space), x, feasible_set = end, end.search.x, problem.feasible_set
    model = result.model if result else None
    factor = (
        model.inverse_hessian_factor if model else np.zeros((len(space.free if space else x), 0))
    )
    scales = model.scales if model else abs_or_one(x)
    if space or result is None:
        scales = feasible_set.compute_scales(objective, x)
        is_kkt_point = (
            feasible_set.contains(x, scales)
            and not feasible_set.compute_multipliers(objective, x, scales)[1] > MAX_KKT_RESIDUAL
        )
        result = result if is_kkt_point else None

    if result is None:
        diagnosis, factor = Diagnosis(Status.NOT_CONVERGED, 0 * x), np.zeros((len(x), 0))
    elif space is None:
        diagnosis = diagnose_optimum(objective, result, [Step(s.x, -s.value) for s in search.steps])
    elif not len(space.free):
        return LocalOptimum(search, Diagnosis(Status.OK, 0 * x), space.compute_tangent(x), scales)
    else:
        path = [Step(step.x[space.free], -step.value) for step in search.steps]
        status, direction, restart = diagnose_optimum(space.objective, result, path)
        Z, restart = (
            space.compute_tangent(x),
            None if restart is None else space.build_point(restart),
        )
        diagnosis, factor = Diagnosis(status, Z @ direction, restart), Z @ factor
    stop = (
        search.stop
        if diagnosis.status is Status.OK
        else Stop("stalled", "it found no smooth maximum")
    )
    search = Search(search.algorithm, search.steps, stop, replace(objective.calls))
    scores = result.scores if result else None
    optimum = LocalOptimum(
        search, diagnosis, factor, scales, model.noise if model else 0.0,
        scores @ scores.T if scores is not None and len(scores) else None,
        result.predictors if result and not space else None,
    )  # fmt: skip
    return problem.criterion.refine_diagnosis(objective, optimum)


def _is_proven_maximum(problem: Problem, space: ReducedSpace | None, model: QuadraticModel) -> bool:
    """Return whether concavity proves a strict maximum, so that `model` needs no verification."""
    criterion, factor = problem.criterion, model.inverse_hessian_factor
    if not criterion.is_concave or criterion.compute_hessian is None:
        return False
    if space is not None:
        x = space.build_point(model.point.x)
        factor = space.compute_tangent(x) @ factor
        # A constraint's curvature can cancel that of a concave Q, and leave a flat direction.
        if not space.constraints.linear.all():
            curvature = -np.trace(factor.T @ criterion.compute_hessian(x) @ factor)
            if not curvature < factor.shape[1] + MAX_CANCELLED_CURVATURE:
                return False
    return criterion.has_finite_maximum(factor)


def _select_method(
    problem: Problem, options: SearchOptions, space: ReducedSpace | None
) -> LocalMethod:
    """Return the method that `options.method` names; "robust" depends on the criterion."""
    criterion = problem.criterion
    match options.method:
        case "robust" if linearize := criterion.get_linearization():

            def linearize_in_space(u: Array) -> tuple[Array, Array]:
                residuals, jacobian = linearize(x := space.build_point(u) if space else u)
                return residuals, jacobian @ space.compute_tangent(x) if space else jacobian

            return partial(iterate_quasi_newton, approximation=GaussNewton(linearize_in_space))
        case "robust" if criterion.is_concave and criterion.compute_hessian is not None:
            return LOCAL_METHODS["newton"]
        case "bhhh":
            return partial(iterate_quasi_newton, approximation=BHHH())
        case "ipopt" | "evolution":
            return partial(_iterate_external_method, options)
    return LOCAL_METHODS[options.method]


def _iterate_external_method(
    options: SearchOptions, objective: Objective, start: Point
) -> Iterations:
    """Run Ipopt or differential evolution as the first phase of a local search."""
    steps: Iterator[Step]
    if options.method == "ipopt":
        from mlekit.algebraic.callbacks import iterate_ipopt

        name, steps = "Ipopt", iterate_ipopt(objective, start)
    else:
        name, steps = (
            "differential evolution",
            iterate_evolution(objective, start.x, seed=options.seed),
        )
    x = start.x
    for step in steps:
        x = step.x
        yield step._replace(algorithm=name)
    return SolverState(objective.evaluate_point(x))
