"""Build a quadratic model from exact derivatives where possible, and otherwise from differences.

Differences along the coordinates lose the weak directions of an ill-conditioned Hessian in
rounding error. So they are taken along axes with a curvature near one, and repeated along the
resulting axes until the Hessian in that basis is well conditioned.
"""

import math
from functools import partial

import numpy as np
from scipy.linalg import lapack

from mlekit.arrays import Array
from mlekit.linalg import EPS, abs_or_one, compute_pseudo_inverse, whiten
from mlekit.optimize.differences import (
    calibrate_step_size,
    compute_forward_gradient,
    compute_scales,
    compute_second_differences,
)
from mlekit.optimize.noise import (
    MAX_DIFFERENCE_STEP,
    TIGHT_DIFFERENCE_RANGE,
    estimate_rounding_noise,
)
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import (
    MIN_SIGNAL_TO_NOISE,
    NOISE_SAFETY_FACTOR,
    QuadraticModel,
    compute_second_difference_size,
)
from mlekit.optimize.state import SolverState

MAX_REFINEMENTS = 5
MIN_EIGENVALUE_BY_ORDER = 1e-4, 0.03, 0.003, 0.003, 0.003  # in a basis that needs no refinement
MAX_CONDITION_NUMBER = 1e10  # of an exact Hessian that is inverted
FORMULA_RTOL = 8 * EPS  # the rounding error of a value with exact derivatives
NOISE_REUSE_TOL = 1e-3  # in value scales: a noise estimate holds within this change in f
CURVATURE_RESOLUTION = 1e-9  # the smallest curvature, relative to a larger difference
MAX_FLAT_EIGENVALUE = 0.1  # a larger eigenvalue is significant at any level of noise
FLAT_GRADIENT_TOL = 1e-8  # in value scales: a smaller change along a flat axis is ignored
# If a scale shrinks by more, the steps were badly sized: in the interior, and next to a bound.
MIN_SCALE_RATIO, MIN_SCALE_RATIO_AT_BOUND = 1e-3, 0.3
SCALE_RATIO_RANGE = 1e-6, 1e3  # in one refinement
MIN_NOISE_AT_BOUND = 1e-10  # in value scales: it sizes the difference that finds active bounds
LONG_SECOND_DIFFERENCE = 0.1  # in value scales: beyond it f may not be quadratic
LOOSE_DIFFERENCE_RANGE = 0.1, 30  # accepted multiples of the target of a shorter one
# Differences next to a bound are centred inside it by a margin: in steps, if that is under the
# limit in scales; at least, in steps; and at most, as a fraction of the interval.
MARGIN_STEPS, MAX_MARGIN_SCALES, MIN_MARGIN_STEPS, MAX_MARGIN_FRACTION = 20, 0.1, 3, 0.01


def build_quadratic_model(
    objective: Objective,
    point: Point,
    order: int = 2,
    hold: bool = True,
    state: SolverState | None = None,
) -> QuadraticModel:
    """Return the model at `point`, from a new Hessian.

    `order` is the accuracy of the differences: 1 to 4, or 0 for a model that only chooses a step.
    With `hold`, coordinates on an active bound are fixed. `state` is that of an earlier iterate.
    """
    state, model, noise = state or SolverState(point), None, FORMULA_RTOL * abs(point.value)
    if objective.hessian is not None:
        gradient, H = objective.evaluate_gradient(point.x), objective.evaluate_hessian(point.x)
        model = _factorize_hessian(objective, point, gradient, H, hold, noise)
    elif state.linearize is not None:
        r, D = state.linearize(point.x)
        model = _factorize_hessian(objective, point, r @ D, D.T @ D, hold, noise)
    elif state.predictors and state.model and order <= 2:
        expansion = state.predictors.expand_contributions(
            objective, point, state.model.inverse_hessian_factor
        )
        if expansion:
            model = _factorize_hessian(objective, point, *expansion.compute_derivatives(), False, 0)
            if not (model and model.convex and expansion.is_accurate(objective, model)):
                model = None
    return model or _build_by_differences(objective, point, order, hold, state)


def _factorize_hessian(
    objective: Objective, point: Point, gradient: Array, H: Array, hold: bool, noise: float
) -> QuadraticModel | None:
    """Return the model with these derivatives; None if `H` is too ill-conditioned."""
    if objective.has_bounds:
        free = objective.lower < objective.upper
        free = ~objective.find_active_bounds(point.x, gradient) if hold else free
        axes = np.zeros((len(free), np.count_nonzero(free)))
        axes[free], signs = whiten(H[free][:, free])
    else:
        axes, signs = whiten(H)
    diagonal, gradient = abs(H.diagonal()), gradient.dot(axes)
    scales = np.sqrt(objective.value_scale / diagonal)
    if not (
        np.count_nonzero(signs) == len(signs)
        and np.vecdot(axes, axes).dot(diagonal) < MAX_CONDITION_NUMBER  # the sum of the VIFs
        and math.isfinite(gradient.dot(gradient) + scales.dot(scales))
    ):
        return None
    return QuadraticModel(point, axes, gradient, signs, scales, noise)


def _build_by_differences(
    objective: Objective, point: Point, order: int, hold: bool, state: SolverState
) -> QuadraticModel:
    """Start from the axes of `state.model`, or else the coordinates, and refine them."""

    def estimate_noise(scales: Array) -> float:
        return max(estimate_rounding_noise(objective, point, scales * free), state.roughness)

    (x, contributions, value), previous, scale = point, state.model, objective.value_scale
    lower, upper = objective.lower, objective.upper
    free, noise = lower < upper, 0.0
    on_bound = hold and objective.has_bounds and (free & ((x <= lower) | (x >= upper))).any()
    scales = compute_scales(objective, x) if previous is None or on_bound else previous.scales
    scales = np.where((scales > 0) & (scales < np.inf), scales, abs_or_one(x))
    if order == 0:
        noise = MIN_SIGNAL_TO_NOISE * EPS * math.sqrt(contributions.dot(contributions))
    if previous and abs(previous.point.value - value) < NOISE_REUSE_TOL * scale:
        noise = previous.noise or noise
    if on_bound:  # a bound is active unless the gradient points inward by more than its error
        noise = noise or estimate_noise(scales)
        length = math.sqrt(max(noise / scale, MIN_NOISE_AT_BOUND))
        error = NOISE_SAFETY_FACTOR * length * scale * objective.get_interior_direction(x) / scales
        gradient = compute_forward_gradient(objective, point, length * scales)
        free &= ~objective.find_active_bounds(x, gradient + error)

    axes = np.diag(scales / math.sqrt(scale))[:, free]
    if previous and len(previous.signs) == axes.shape[1] and (previous.free == free).all():
        axes = previous.inverse_hessian_factor
    elif order == 0:  # far from a minimum, the scales reflect the gradient and not the curvature
        axes *= math.sqrt(1 + 0.1 * abs(value) / scale)
    zeros = np.zeros(axes.shape[1])
    model = QuadraticModel(point, axes, zeros, zeros, scales)
    for _ in range(MAX_REFINEMENTS if len(zeros) else 0):
        noise = max(noise or estimate_noise(model.scales), state.roughness)
        refined, min_eigenvalue = _refine_model(objective, model, noise, max(order, 1))
        axes = refined.inverse_hessian_factor
        is_finite = math.isfinite(np.vdot(axes, axes))
        if not (is_finite and axes.any(axis=0).all() and (refined.free == free).all()):
            return model._replace(gradient=zeros, signs=zeros)
        model = refined
        if min_eigenvalue > MIN_EIGENVALUE_BY_ORDER[order]:
            break
        order, noise = 2 if order == 1 else order, 0.0  # the noise depends on the new scales
    return model if order else model._replace(noise=0.0)


def _refine_model(
    objective: Objective, model: QuadraticModel, noise: float, order: int
) -> tuple[QuadraticModel, float]:
    """Take differences along the axes of `model`, and return the resulting model.

    Also returns a lower bound on the Hessian's smallest eigenvalue in the old basis.
    """
    (x, contributions, _), free, scale = model.point, model.free, objective.value_scale
    target = compute_second_difference_size(noise, scale)
    centre, max_steps = _choose_centre(objective, model, math.sqrt(target / scale))
    if is_shifted := centre is not x and (centre != x).any():
        contributions = objective.evaluate_contributions(centre)
    ones, evaluate = np.ones(len(contributions)), objective.evaluate_contributions

    def compute_change(step: Array) -> float:
        # Subtracting before summing cancels most of the rounding error of a long sum.
        return float((evaluate(centre + step) - contributions).dot(ones))

    def measure_change(step: Array, t: float) -> tuple[float, tuple[float, float]]:
        plus = float((evaluate(centre + t * step) - contributions).dot(ones))
        minus = float((evaluate(centre - t * step) - contributions).dot(ones))
        # Where the gradient dominates, a longer step would not resolve the curvature either.
        size = max(abs(plus + minus), CURVATURE_RESOLUTION * abs(plus - minus))
        return size / target, (plus, minus)

    steps, calibrated = model.inverse_hessian_factor * math.sqrt(target), []
    is_long = target > LONG_SECOND_DIFFERENCE * scale
    accepted = TIGHT_DIFFERENCE_RANGE if is_long else LOOSE_DIFFERENCE_RANGE
    for step, limit in zip(steps.T, (max_steps[free, None] / abs(steps[free])).min(0).tolist()):
        result = calibrate_step_size(partial(measure_change, step), 1.0, accepted, limit, power=2)
        calibrated.append((result[0], *result[2]) if result else (min(1.0, limit), 0.0, 0.0))
    lengths, forward, backward = np.array(calibrated).T
    steps *= lengths
    gradient, H = compute_second_differences(compute_change, steps, forward, backward, order)
    if not math.isfinite(H.sum() + gradient.sum()):
        gradient, H = (np.where(np.isfinite(part), part, 0) for part in (gradient, H))

    # `to_steps` maps a displacement in parameter scales to multiples of the steps.
    to_steps = compute_pseudo_inverse(steps[free] / model.scales[free, None])
    if is_shifted:
        gradient = gradient + H @ to_steps @ ((x - centre) / model.scales)[free]
    diagonal = abs((to_steps * (H @ to_steps)).sum(axis=0))  # of the Hessian, in the old scales
    scale_ratios = np.where(diagonal > 0, np.sqrt(scale / diagonal).clip(*SCALE_RATIO_RANGE), 1)
    scales = model.scales.copy()
    scales[free] *= scale_ratios

    # The new axes are the eigenvectors of H, scaled to a curvature of ±1.
    # Noise alone can produce an eigenvalue of up to `floor`.
    floor = max(MIN_SIGNAL_TO_NOISE * order * noise / target, CURVATURE_RESOLUTION)
    floor, curvatures = min(floor, MAX_FLAT_EIGENVALUE), abs(forward + backward)
    is_flat = curvatures < floor * target
    norms = np.sqrt(np.where(is_flat, target, curvatures))
    eigenvalues, vectors = lapack.dsyevd(H / norms / norms[:, None])[:2]
    change_of_basis = vectors / norms[:, None] / np.sqrt(np.maximum(abs(eigenvalues), floor))
    signs = np.sign(eigenvalues) * (abs(eigenvalues) > floor)

    # Along a flat axis, a gradient that is only noise would produce a huge step.
    gradient, tolerance = (
        gradient @ change_of_basis,
        MIN_SIGNAL_TO_NOISE * noise + FLAT_GRADIENT_TOL * scale,
    )
    gradient[(signs == 0) & (abs(gradient) * math.sqrt(floor * target) < tolerance)] = 0

    refined = QuadraticModel(model.point, steps @ change_of_basis, gradient, signs, scales, noise)
    if scale_ratios.min() < (MIN_SCALE_RATIO_AT_BOUND if is_shifted else MIN_SCALE_RATIO):
        return refined, 0.0
    smallest = np.sort(abs(eigenvalues))[np.count_nonzero(is_flat) :].min(initial=1)
    return refined, smallest - 3 * floor


def _choose_centre(objective: Objective, model: QuadraticModel, h: float) -> tuple[Array, Array]:
    """Return the centre for differences of `h` axes, and each coordinate's longest step."""
    x, max_steps = model.point.x, MAX_DIFFERENCE_STEP * model.scales
    if not objective.has_bounds:
        return x, max_steps
    lower, upper = objective.lower, objective.upper
    margin = max(min(MARGIN_STEPS * h, MAX_MARGIN_SCALES), MIN_MARGIN_STEPS * h) * model.scales
    margin = np.minimum(margin, MAX_MARGIN_FRACTION * (upper - lower)) * model.free
    centre = x.clip(lower + margin, upper - margin)
    # A mixed difference adds two steps, and must stay strictly inside.
    return centre, np.minimum(np.minimum(centre - lower, upper - centre) / 2.001, max_steps)
