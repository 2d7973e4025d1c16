"""Compute a step from a quadratic model: within bounds, and with Levenberg-Marquardt damping."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.linalg import extend_orthonormal_basis, whiten
from mlekit.optimize.differences import clip_scalar
from mlekit.optimize.objective import Objective, Point

# Given axes B and the gradient g in them, return the allowed B z that minimises gᵀz + ½ zᵀz, and z.
type Subproblem = Callable[[Array, Array], tuple[Array, Array]]

ARMIJO_FRACTION = 0.01  # of the predicted decrease, which a step must achieve
SHORTENED_ARMIJO_FRACTION = 10 * ARMIJO_FRACTION
FRACTION_TO_BOUNDARY = 0.9  # of the distance to a distant bound, in one step
INITIAL_ITERATIONS = 4
INITIAL_MAX_GROWTH, MAX_GROWTH = 4, 10  # of a coordinate in one step: in those, and afterwards
MAX_STEP_TRIALS = 40  # successive halvings then span twelve digits
MAX_SHORTENED_OVERSHOOT = 1000  # a step that is too long by a larger factor is damped at once
MAX_SHORTENING = 4
MIN_DAMPING = 1e-13  # it keeps a singular matrix positive definite
DAMPING_DIVISOR_RANGE = 2, 6  # the intended shortening of a rejected step
SIGNIFICANT_DAMPING = 0.1  # as a fraction of the curvature along the step


def compute_step_limits(objective: Objective, x: Array, scales: Array) -> tuple[Array, Array]:
    """Return the lower and upper limits of one step from `x`.

    A bound is reached only from within one scale of it: a likelihood is often degenerate on its
    bounds, and a search that jumps there may never leave.
    """
    if not objective.has_bounds:
        return objective.lower, objective.upper
    lower, upper = objective.lower - x, objective.upper - x
    return (
        np.where(-lower < scales, lower, FRACTION_TO_BOUNDARY * lower),
        np.where(upper < scales, upper, FRACTION_TO_BOUNDARY * upper),
    )


def limit_relative_step(
    x: Array, x0: Array, limits: tuple[Array, Array], iteration: int
) -> tuple[Array, Array]:
    """Tighten `limits` for each coordinate with `x0 != 0`, whose start indicates its magnitude.

    Initially it stays within INITIAL_MAX_GROWTH of `x`; later it may change sign. Longer steps
    compensate one parameter's error with the others, which then cross a pole.
    """
    lower, upper = limits[0].copy(), limits[1].copy()
    for j in x0.nonzero()[0].tolist():
        value = x.item(j)
        if iteration < INITIAL_ITERATIONS:
            ends = value / INITIAL_MAX_GROWTH - value, value * INITIAL_MAX_GROWTH - value
        else:
            length = MAX_GROWTH * max(abs(value), abs(x0.item(j)))
            ends = -length, length
        lower[j], upper[j] = max(lower.item(j), min(ends)), min(upper.item(j), max(ends))
    return lower, upper


def solve_bounded_subproblem(
    lower: Array, upper: Array, axes: Array, gradient: Array
) -> tuple[Array, Array]:
    """Solve the Subproblem for `lower <= step <= upper`, by an active-set method.

    It moves toward the Newton point. A coordinate that reaches its limit joins the active set.
    """
    target_z = -gradient
    target = axes.dot(target_z)
    if not np.count_nonzero((target < lower) | (target > upper)):
        return target, target_z
    z, step, is_active = np.zeros(len(target_z)), np.zeros(len(target)), np.zeros(len(target), bool)
    normals = np.empty((0, len(z)))  # an orthonormal basis for those of the active limits
    while np.count_nonzero(is_violated := (target < lower) | (target > upper)):
        clipped, fractions = target.clip(lower, upper), np.full(len(target), np.inf)
        np.divide(clipped - step, target - step, out=fractions, where=is_violated)
        j = int(fractions.argmin())
        z = z + fractions[j] * (target_z - z)
        step = (step + fractions[j] * (target - step)).clip(lower, upper)
        step[j], is_active[j] = clipped[j], True
        normals = extend_orthonormal_basis(normals, axes[j])
        target_z = normals.dot(z + gradient).dot(normals) - gradient
        target = np.where(is_active, step, axes @ target_z)
    return target, target_z


class DampedStep(NamedTuple):
    """The last trial point, which is no improvement if every trial was rejected."""

    trial: Point
    slope: float  # the directional derivative along the full step
    inverse_hessian_factor: Array  # of the damped matrix
    damping: float
    is_damped: bool  # significantly
    rejection_count: int
    is_shortened: bool
    left_domain: bool  # f was undefined at some trial point


def compute_damped_step(
    objective: Objective,
    current: Point,
    gradient: Array,
    M: Array,
    free: Array,
    subproblem: Subproblem,
    damping: float,
    min_decrease: float,
    may_shorten: bool = True,
) -> DampedStep:
    """Take the Levenberg-Marquardt step −(M + μ diag M)⁻¹ g, increasing μ after each rejection.

    Only `free` coordinates move. A step that predicts less than `min_decrease` is not evaluated.
    """
    x, _, value = current
    diagonal, free_count = M.diagonal(), np.count_nonzero(free)
    M = M if free_count == len(x) else M[free][:, free]
    trial, damped_M, is_shortened, left_domain = current, M.copy(), False, False
    for rejection_count in range(MAX_STEP_TRIALS):
        damped_M.flat[:: free_count + 1] = (1 + MIN_DAMPING + damping) * M.diagonal()
        axes = whiten(damped_M)[0]
        if free_count < len(x):
            axes = np.eye(len(x))[:, free] @ axes
        step, z = subproblem(axes, gradient.dot(axes))
        slope = float(gradient.dot(step))
        if not -slope > min_decrease:
            break
        if (trial := objective.evaluate_step(x, step)).value < value + ARMIJO_FRACTION * slope:
            break
        overshoot = 2 * (trial.value - value - slope) / -slope  # by quadratic interpolation
        # Damping nearly stops progress along a narrow valley, so a shorter step is tried first.
        if may_shorten and not rejection_count and overshoot < MAX_SHORTENED_OVERSHOOT:
            length = 1 / min(overshoot, MAX_SHORTENING)
            shortened = objective.evaluate_step(x, length * step)
            if shortened.value < value + SHORTENED_ARMIJO_FRACTION * length * slope:
                trial, is_shortened = shortened, True
                break
        left_domain |= trial.value == math.inf
        # The damped curvature along the step is zᵀz. Multiply it by `divisor`.
        divisor = clip_scalar(overshoot, DAMPING_DIVISOR_RANGE)
        damping += (divisor - 1) * z.dot(z) / (step * step).dot(diagonal)
    is_damped = damping > 0 and damping * (step * step).dot(diagonal) > SIGNIFICANT_DAMPING * z.dot(
        z
    )
    return DampedStep(
        trial, slope, axes, damping, is_damped, rejection_count, is_shortened, left_domain
    )
