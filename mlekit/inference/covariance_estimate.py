"""The covariance of a Problem's optimum, with what bounds and constraints do to it.

V = Z (ZᵀHZ)⁻¹ Zᵀ or its robust form, where Z spans the null space of the equalities.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import null_space

from mlekit.arrays import Array
from mlekit.constraints.reduced_space import ReducedSpace
from mlekit.core.diagnosis.status import Status
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, build_equality_space, count_free_parameters
from mlekit.display.notes import Note, NoteCode
from mlekit.inference.covariance import (
    CovarianceOptions,
    CovarianceType,
    Sandwich,
    compute_opg_factor,
    compute_sandwich,
)
from mlekit.inference.information import check_information_equality
from mlekit.inference.leverage import compute_problem_leverage
from mlekit.optimize.hessian import build_quadratic_model
from mlekit.optimize.objective import Objective
from mlekit.optimize.quadratic_model import QuadraticModel
from mlekit.warning_control import suppress_warnings

STRONGLY_ACTIVE_DISTANCE = 3  # standard errors by which the free maximum violates an inequality
FIXED_PARAMETER_TOL = 1e-10  # in scales: what rounding leaves of a fixed parameter's standard error
CURVATURE_PROBE_STEP = 0.1  # in standard errors: where f is compared with its quadratic model


@dataclass(frozen=True)
class ActiveSet:
    """Which constraints bind at the estimate. Arrays follow `FeasibleSet.all_constraints`."""

    is_active: Array
    multipliers: Array
    is_on_bound: Array  # for each parameter
    free_count: int  # the parameters, less the independent equalities


@dataclass(frozen=True)
class CovarianceEstimate:
    """A covariance `matrix`, and what it was computed from."""

    sandwich: Sandwich
    bread_factor: Array
    active_set: ActiveSet
    notes: tuple[Note, ...]

    @property
    def matrix(self) -> Array:
        return self.sandwich.matrix

    @property
    def options(self) -> CovarianceOptions:
        return self.sandwich.options

    @property
    def reported_matrix(self) -> Array:
        """The matrix, with NaN for a parameter on a bound, whose estimate is not normal."""
        if not np.count_nonzero(mask := self.active_set.is_on_bound):
            return self.sandwich.reported_matrix
        return np.where(mask | mask[:, None], np.nan, self.sandwich.reported_matrix)


def compute_covariance(
    problem: Problem,
    optimum: LocalOptimum,
    options: CovarianceOptions,
    find_counts: Callable[[], str | None] | None = None,
) -> CovarianceEstimate:
    """Take the bread from the Hessian at `optimum`, and the meat from its scores.

    By default that is the inverse Hessian, or the sandwich if the information matrix test rejects.
    `find_counts` is as in `check_information_equality`.
    """
    theta, factor, (lower, upper) = optimum.x, optimum.inverse_hessian_factor, problem.box
    is_on_bound, notes = (theta == lower) | (theta == upper), options.list_notes()
    if problem.constraints is None and not np.count_nonzero(is_on_bound):
        bound_count = np.count_nonzero(np.isfinite(np.array(problem.bounds)))
        active_set = ActiveSet(
            np.zeros(bound_count, bool), np.zeros(bound_count), is_on_bound, len(theta)
        )
    else:
        with suppress_warnings():
            active_set = _find_active_set(problem, optimum)
            factor, constraint_notes = _release_weak_inequalities(problem, optimum, active_set)
        notes = constraint_notes + notes

    compute_scores = partial(problem.compute_scores, theta, noise=optimum.noise)
    factor = problem.criterion.compute_bread_factor(theta, factor, optimum.noise)
    if optimum.status == Status.KINK:  # there is no Hessian, so the scores give the bread too
        Z = build_equality_space(problem, theta, optimum.scales).compute_tangent(theta)
        Z /= abs(Z / optimum.scales[:, None]).max(axis=0)
        factor = compute_opg_factor(options.compute_meat(compute_scores(Z)), Z, problem.names)
        notes.append(Note(NoteCode.KINK))
    if options.is_automatic and (
        note := check_information_equality(problem, optimum, factor, find_counts)
    ):
        notes.append(note)
        if note.code == NoteCode.INFORMATION_EQUALITY_FAILS:
            options = replace(options, type=CovarianceType.SANDWICH)
    if factor.shape[1] < len(theta):
        is_fixed = np.linalg.norm(factor, axis=1) < FIXED_PARAMETER_TOL * optimum.scales
        factor = np.where(is_fixed[:, None], 0.0, factor)
    sandwich = compute_problem_sandwich(problem, optimum, factor, options)
    if notes and notes[-1].code == NoteCode.SANDWICH_FOR_SOME:
        sandwich = Sandwich.from_factors(
            notes[-1].values["factors"][:, None] * factor, None, options
        )
    if factor.shape[1] < len(theta):
        sandwich.matrix[is_fixed] = sandwich.matrix[:, is_fixed] = 0.0
    return CovarianceEstimate(
        sandwich, factor, active_set, (*notes, *sandwich.list_notes(problem.names))
    )


def compute_problem_sandwich(
    problem: Problem, optimum: LocalOptimum, bread_factor: Array, options: CovarianceOptions
) -> Sandwich:
    """Apply `compute_sandwich` to the scores and the leverage of `problem` at `optimum`."""
    theta, noise = optimum.x, optimum.noise
    return compute_sandwich(
        bread_factor,
        partial(problem.compute_scores, theta, noise=noise),
        partial(compute_problem_leverage, problem, theta, bread_factor, noise),
        options,
        problem.names,
    )


def compute_inverse_hessian_factor(space: ReducedSpace) -> Array | None:
    """Return B with B Bᵀ = Z (ZᵀHZ)⁻¹ Zᵀ at the space's anchor; None unless that is definite."""
    objective, theta = space.objective, space.anchor
    if not len(space.free):
        return np.zeros((len(theta), 0))
    model = build_quadratic_model(
        objective, objective.evaluate_point(theta[space.free]), hold=False
    )
    if not model.convex or (objective.hessian is None and not _has_curvature(objective, model)):
        return None
    return space.compute_tangent(theta) @ model.inverse_hessian_factor


def _find_active_set(problem: Problem, optimum: LocalOptimum) -> ActiveSet:
    feasible_set, theta, (lower, upper) = problem.feasible_set, optimum.x, problem.box
    constraints = feasible_set.all_constraints
    is_active = feasible_set.find_active_set(theta, optimum.scales)
    multipliers = feasible_set.compute_multipliers(
        problem.build_objective(), theta, optimum.scales
    )[0]
    is_on_bound = ((theta == lower) | (theta == upper)) & (lower < upper)
    for i in np.flatnonzero(is_active & ~constraints.equality & ~constraints.linear):
        indices = constraints.select_rows([i]).get_parameter_indices()
        is_on_bound[indices] |= len(indices) == 1  # exp(b) <= 3 is a bound, too
    return ActiveSet(is_active, multipliers, is_on_bound, count_free_parameters(problem, theta))


def _release_weak_inequalities(
    problem: Problem, optimum: LocalOptimum, active_set: ActiveSet
) -> tuple[Array, list[Note]]:
    """Return the inverse Hessian's factor under the equalities and strongly active inequalities.

    Another inequality might not bind in another sample, and assuming so understates the variance.
    """
    constraints, factor = problem.feasible_set.all_constraints, optimum.inverse_hessian_factor
    if not len(binding := np.flatnonzero(active_set.is_active & ~constraints.equality)):
        return factor, []

    def build_note(code: NoteCode, indices: Array) -> list[Note]:
        texts = [constraints.format_row(i) for i in indices.tolist()]
        values = {"constraints": texts, "threshold": STRONGLY_ACTIVE_DISTANCE}
        return [Note(code, values)] if texts else []

    released = compute_inverse_hessian_factor(
        build_equality_space(problem, optimum.x, optimum.scales)
    )
    if released is None:
        notes = build_note(NoteCode.CONDITIONAL_ON_ACTIVE_SET, binding)
    else:
        multipliers = active_set.multipliers[binding]
        normals = constraints.compute_jacobian(optimum.x)[binding] @ released
        newton_step = multipliers @ normals  # to the free maximum, since the gradient is Jᵀμ
        violations = normals @ newton_step / np.linalg.norm(normals, axis=1)  # in standard errors
        is_strong = (violations > STRONGLY_ACTIVE_DISTANCE) & (multipliers > 0)
        if not is_strong.all():
            factor = released @ null_space(normals[is_strong]) if is_strong.any() else released
        notes = build_note(NoteCode.WEAKLY_ACTIVE, binding[~is_strong])
        notes += build_note(NoteCode.STRONGLY_ACTIVE, binding[is_strong])
    return factor, notes + [Note(NoteCode.ON_BOUND)] * bool(active_set.is_on_bound.any())


def _has_curvature(objective: Objective, model: QuadraticModel) -> bool:
    """Return False if f soon exceeds its quadratic model, so that the curvature is spurious."""
    x, _, value = model.point
    max_increase = 10 * CURVATURE_PROBE_STEP**2 + 100 * model.noise  # 20 times the model's
    for t in (CURVATURE_PROBE_STEP, -CURVATURE_PROBE_STEP):
        for step, linear_term in zip(t * model.inverse_hessian_factor.T, t * model.gradient):
            is_inside = objective.compute_max_step(x, step) > 1
            if is_inside and max_increase < objective(x + step) - value - linear_term < np.inf:
                return False
    return True
