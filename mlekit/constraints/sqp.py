"""Minimise under constraints, by sequential quadratic programming with an active set.

Two kinds of step alternate. A local search in the reduced space of the active constraints finds
the best point on them. Unless the KKT conditions hold there, a quadratic model of f is minimised
under all the constraints, which updates the active set (Nocedal and Wright, chapter 18).
The local search handles bounds itself.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.constraints.feasible_set import FeasibleSet
from mlekit.constraints.reduced_space import ReducedSpace
from mlekit.errors import EstimationError
from mlekit.linalg import abs_or_one
from mlekit.optimize.hessian import build_quadratic_model
from mlekit.optimize.local import LocalResult
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import QuadraticModel
from mlekit.optimize.quasi_newton import GradientAndHessian
from mlekit.optimize.search import Search, Step, concatenate_searches
from mlekit.optimize.state import SolverState
from mlekit.optimize.step import compute_damped_step

# Given constraints, x, axes B and g, return the feasible x + B z that minimises gᵀz + ½ zᵀz.
type QuadraticSolver = Callable[[Constraints, Array, Array, Array], Array]

MAX_SQP_ITERATIONS = 200
KKT_TOLERANCE = 1e-4  # in f per scale: the part of the gradient that multipliers leave unexplained
MIN_SQP_DECREASE = 1e-7  # in f
MIN_SQP_CURVATURE = 1e-4  # in f per scale², so that a flat direction has an axis too
SQP_DAMPING_RELAXATION = 10
# The fractions of x's distance to each bound that a projection tries to keep.
BOUND_MARGIN_FRACTIONS = 0.5, 0.01


class SubspaceSearch(NamedTuple):
    """A search in all the parameters, and its solver's result in the coordinates of `space`."""

    search: Search
    result: LocalResult | None = None  # None unless a local search took the last step
    space: ReducedSpace | None = None  # None for the full space


def solve_sqp(
    objective: Objective,
    feasible_set: FeasibleSet,
    x0: Array,
    search_subspace: Callable[[ReducedSpace], SubspaceSearch],
    solver: QuadraticSolver,
) -> SubspaceSearch:
    """Search from `x0`, which satisfies the bounds and the linear equalities.

    `search_subspace` runs a local method in a reduced space, from its anchor.
    """
    constraints, current = feasible_set.all_constraints, objective.evaluate_point(x0)
    scales, active = (
        feasible_set.compute_scales(objective, x0),
        constraints.linear & constraints.equality,
    )
    if feasible_set.contains(x0, scales):  # as at a similar problem's optimum
        active = feasible_set.find_active_set(x0, scales) & (
            constraints.equality | ~constraints.bounds
        )
    path: SubspaceSearch | None = None
    rejected = set()  # active sets whose optimum is infeasible
    model, damping, is_stalled = None, 0.0, False
    for _ in range(MAX_SQP_ITERATIONS):
        if is_stalled or active.tobytes() not in rejected:
            space = _build_active_space(objective, constraints, active, current.x, scales)
            search = (latest := search_subspace(space)).search
            scales = feasible_set.compute_scales(objective, search.x)
            is_feasible = (
                feasible_set.contains(search.x, scales) and active[constraints.equality].all()
            )
            # The optimum without some constraints is a good point from which to add them.
            if is_feasible or (path is None and search.converged):
                combined = concatenate_searches(path.search, search) if path else search
                path, current = latest._replace(search=combined), objective.evaluate_point(search.x)
            else:
                path = path or SubspaceSearch(replace(search, steps=search.steps[:1]))
                rejected.add(active.tobytes())
            is_kkt_point = (
                is_feasible
                and feasible_set.compute_multipliers(objective, search.x, scales)[1] < KKT_TOLERANCE
            )
            # A search may have stopped at the boundary of its reduced space, which SQP can cross.
            has_boundary = space.constraints and (
                objective.has_bounds or not space.constraints.linear.all()
            )
            if is_stalled or (is_kkt_point and (search.converged or not has_boundary)):
                break
        assert path is not None
        model = build_quadratic_model(objective, current, 1, False, SolverState(current, model))
        trial, damping = _compute_sqp_step(objective, feasible_set, model, solver, damping)
        is_stalled, current = trial is current, trial
        scales = feasible_set.compute_scales(objective, current.x)
        active = feasible_set.find_active_set(current.x, scales)  # the active-set update
        step = Step(current.x, objective.sign * current.value, algorithm="SQP with Ipopt")
        path = SubspaceSearch(replace(path.search, steps=(*path.search.steps, step)))
    assert path is not None
    return path


def _build_active_space(
    objective: Objective, constraints: Constraints, active: Array, x: Array, scales: Array
) -> ReducedSpace:
    """Return the reduced space of the `active` constraints. An active bound fixes its parameter."""
    is_fixed = constraints.matrix[active & constraints.bounds].any(axis=0)
    lower, upper = (np.where(is_fixed, x, bound) for bound in (objective.lower, objective.upper))
    equalities = constraints.select_rows(active & ~constraints.bounds)
    return ReducedSpace.from_anchor(
        replace(objective, lower=lower, upper=upper), equalities, x, scales
    )


def _compute_sqp_step(
    objective: Objective,
    feasible_set: FeasibleSet,
    model: QuadraticModel,
    solver: QuadraticSolver,
    damping: float,
) -> tuple[Point, float]:
    """Return a feasible improvement on `model.point`, or else that point; and the damping."""
    current, lower, upper = model.point, objective.lower, objective.upper
    x, gradient, M, _ = GradientAndHessian.from_model(model)
    scales, solutions = feasible_set.compute_scales(objective, x), [x]
    M += np.diag(MIN_SQP_CURVATURE / scales**2)

    def solve_subproblem(axes: Array, g: Array) -> tuple[Array, Array]:
        solutions.append(solver(feasible_set.all_constraints, x, axes, g).clip(lower, upper))
        step = solutions[-1] - x
        return step, np.linalg.lstsq(axes / scales[:, None], step / scales)[0]

    min_decrease = MIN_SQP_DECREASE if (is_feasible := feasible_set.contains(x, scales)) else np.inf
    step = compute_damped_step(
        objective, current, gradient, M, lower < upper, solve_subproblem, damping, min_decrease,
        may_shorten=False,
    )  # fmt: skip
    trial = objective.evaluate_point(solutions[-1])
    if is_feasible:
        has_improved = trial.value < current.value - MIN_SQP_DECREASE
        return trial if has_improved else current, step.damping / SQP_DAMPING_RELAXATION
    if trial.value == np.inf:
        trial = objective.evaluate_point(
            project_to_feasible_set(objective, feasible_set, x, solver)
        )
    return trial, damping


def project_onto_linear_equalities(
    objective: Objective, feasible_set: FeasibleSet, x: Array, solver: QuadraticSolver
) -> Array:
    """Return a point near `x` that satisfies the bounds and the linear equalities."""
    constraints, lower, upper = feasible_set.all_constraints, objective.lower, objective.upper
    equalities = constraints.select_rows(
        constraints.linear & constraints.equality & ~constraints.bounds
    )
    axes, projected = np.diag(abs_or_one(x) * (lower < upper)), x
    if len(equalities):
        # In the metric of an exact Hessian, the projection increases f least.
        if objective.hessian and (point := objective.evaluate_point(x)).value < np.inf:
            model = build_quadratic_model(objective, point, hold=False)
            axes = model.inverse_hessian_factor if model.convex else axes
        projected = equalities.project_point(x, axes)
    is_within_bounds = (lower <= projected).all() and (projected <= upper).all()
    if (
        is_within_bounds
        and not equalities.compute_violation(projected, axes).any()
        and objective(projected) < np.inf
    ):
        return projected
    return project_to_feasible_set(objective, feasible_set, x, solver)


def project_to_feasible_set(
    objective: Objective, feasible_set: FeasibleSet, x: Array, solver: QuadraticSolver
) -> Array:
    """Return a feasible point near `x`, if possible off the bounds, where f may be undefined."""
    axes, gradient, bounds = (
        np.diag(abs_or_one(x)),
        np.zeros(len(x)),
        (objective.lower, objective.upper),
    )
    for fraction in BOUND_MARGIN_FRACTIONS if (bounds[0] <= bounds[1]).all() else ():
        lower, upper = (np.where(np.isfinite(b), b + fraction * (x - b), b) for b in bounds)
        margins = Constraints.from_bounds(lower, upper, feasible_set.names)
        try:
            projected = solver(feasible_set.all_constraints + margins, x, axes, gradient).clip(
                *bounds
            )
        except EstimationError:
            continue
        if objective(projected) < np.inf:
            return projected
    return solver(feasible_set.all_constraints, x, axes, gradient).clip(*bounds)
