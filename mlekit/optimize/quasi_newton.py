"""Quasi-Newton methods: Newton's step, with a cheap matrix M in place of the Hessian.

BFGS learns M from changes in the gradient. BHHH uses the outer product of the contributions'
gradients, which for a log-likelihood estimates the information. Gauss-Newton suits least squares.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from mlekit.arrays import Array
from mlekit.linalg import EPS, abs_or_one, compute_pseudo_inverse, whiten
from mlekit.optimize.differences import (
    INITIAL_RELATIVE_STEP,
    MIN_VALUE_MAGNITUDE,
    clip_scalar,
    compute_first_difference_size,
    compute_forward_gradient,
    compute_jacobian,
    compute_scales,
)
from mlekit.optimize.hessian import build_quadratic_model
from mlekit.optimize.line_search import expand_line_search, search_coordinates
from mlekit.optimize.linear_predictors import (
    MAX_JACOBIAN_SIZE,
    MIN_CONTRIBUTIONS_PER_PARAMETER,
    MIN_SAVED_COORDINATES,
    LinearPredictorStructure,
)
from mlekit.optimize.noise import estimate_rounding_noise
from mlekit.optimize.objective import Objective, Point
from mlekit.optimize.quadratic_model import NOISE_SAFETY_FACTOR, QuadraticModel
from mlekit.optimize.search import Step
from mlekit.optimize.state import Iterations, Linearization, SolverState
from mlekit.optimize.step import (
    compute_damped_step,
    compute_step_limits,
    limit_relative_step,
    solve_bounded_subproblem,
)

# The predicted length of the next step, in standard errors, at which Newton's method takes over.
# With an exact gradient, further steps cost less than a second Hessian.
STEP_TOL, EXACT_GRADIENT_STEP_TOL = 3e-3, 3e-5
MIN_STEP_FRACTION = 0.01  # of that tolerance: a shorter step is not evaluated
MAX_QUASI_NEWTON_ITERATIONS = 1000
MAX_PREDICTOR_DETECTIONS = 12  # full Jacobians that are searched for linear predictors
BHHH_MEMORY = 5  # BFGS updates that correct the outer product
MIN_HESSIAN_PERIOD = 10  # BFGS iterations between two measured Hessians
MIN_CURVATURE_RATIO = 0.2  # of observed to predicted curvature, at which the outer product suffices
MAX_MEAN_SCORE_FRACTION = 0.5  # of the outer product that the mean gradient may explain at x0
INITIAL_BHHH_DAMPING = 3  # where it explains more
CONVERGENCE_RATE_RANGE = 0.03, 1  # of the predicted ratio of successive step lengths
DAMPED_RELAXATION, UNDAMPED_RELAXATION = 5, 30  # an accepted step divides the damping by these


class GradientAndHessian(NamedTuple):
    """The gradient at `x`, and a positive semi-definite approximation M of the Hessian."""

    x: Array
    gradient: Array
    M: Array
    scales: Array

    @classmethod
    def from_model(cls, model: QuadraticModel) -> GradientAndHessian:
        """Convert to the original coordinates, with the Hessian's eigenvalues made positive."""
        axes, free, scales = model.inverse_hessian_factor, model.free, model.scales
        factor = np.zeros(axes.shape[::-1])
        factor[:, free] = compute_pseudo_inverse(axes[free] / scales[free, None]) / scales[free]
        return cls(model.point.x, model.gradient @ factor, factor.T @ factor, scales)


class HessianApproximation(ABC):
    """The memory of one quasi-Newton run. `predictors` and `linearize` go into its final state."""

    name: str
    previous: GradientAndHessian | None = None
    predictors: LinearPredictorStructure | None = None
    linearize: Linearization | None = None

    @abstractmethod
    def update(self, objective: Objective, state: SolverState, noise: float) -> GradientAndHessian:
        """Return the derivatives at `state.point`. `noise` is 0 until it has been measured."""

    def reset(self) -> None:
        """Discard what earlier steps contributed to M."""
        self.previous = None


def apply_bfgs_update(M: Array, s: Array, y: Array) -> Array:
    """Return M + y yᵀ / (yᵀs) − M s sᵀ M / (sᵀM s), which maps the step s to the gradient change y.

    It stays positive definite if yᵀs > 0.

    >>> apply_bfgs_update(np.eye(2), np.array([1.0, 0.0]), np.array([3.0, 0.0]))
    array([[3., 0.],
           [0., 1.]])
    """
    Ms = M.dot(s)  # dger(c, u, v, a=M) is M + c u vᵀ
    return blas.dger(1 / y.dot(s), y, y, a=blas.dger(-1 / s.dot(Ms), Ms, Ms, a=M))


class BFGS(HessianApproximation):
    """M is updated after each step (Nocedal and Wright, section 6.1).

    It starts as a diagonal matrix or, with a `period`, is reset to the Hessian at that interval.
    """

    def __init__(self, period: int | None = None) -> None:
        self.name, self.period, self.age = "BFGS from the Hessian" if period else "BFGS", period, 0

    def update(self, objective: Objective, state: SolverState, noise: float) -> GradientAndHessian:
        point, previous, scale = state.point, self.previous, objective.value_scale
        if self.period and (previous is None or self.age >= self.period):
            model = build_quadratic_model(objective, point, 1 if noise else 0, False, state)
            self.age, self.previous = 1, GradientAndHessian.from_model(model)
            return self.previous
        scales = compute_scales(objective, point.x) if previous is None else previous.scales
        if objective.gradient is not None:
            gradient = objective.evaluate_gradient(point.x)
        else:
            magnitude = abs(point.value) + MIN_VALUE_MAGNITUDE * scale
            h = 2 * math.sqrt(max(NOISE_SAFETY_FACTOR * EPS * magnitude, noise) / scale)
            gradient = compute_forward_gradient(objective, point, h * scales)
        if previous is None:
            self.age, M = 0, np.diag(scale / scales**2)
        else:
            M, s, y = previous.M, point.x - previous.x, gradient - previous.gradient
            if s.dot(y) > 0:
                if self.age == 1:  # curvature tends to decrease on the way from a poor start
                    M = M * min(1, s.dot(y) / s.dot(M).dot(s))
                M = apply_bfgs_update(M, s, y)
            scales = np.where(M.diagonal() > 0, np.sqrt(scale / M.diagonal()), scales)
        self.age, self.previous = self.age + 1, GradientAndHessian(point.x, gradient, M, scales)
        return self.previous


class BHHH(HessianApproximation):
    """M = Σ gᵢgᵢᵀ over the contributions' gradients gᵢ (Berndt, Hall, Hall and Hausman 1974).

    That is far too large at a poor start. With a `memory`, it is scaled to the curvature along
    the last step, and then given a BFGS update for each of that many recent steps.
    """

    def __init__(self, memory: int = 0, predictors: LinearPredictorStructure | None = None) -> None:
        self.name, self.predictors = "BHHH with BFGS updates" if memory else "BHHH", predictors
        self.secants = deque[tuple[Array, Array]](maxlen=memory)
        self.scales: Array | None = None
        self.last_jacobian: Array | None = None
        self.detection_count = 0

    def update(self, objective: Objective, state: SolverState, noise: float) -> GradientAndHessian:
        (x, contributions, _), previous, scale = state.point, self.previous, objective.value_scale
        change = compute_first_difference_size(objective, contributions, noise)
        G, lengths = self._compute_jacobian(objective, state.point, change)
        self.scales = lengths / change
        gradient, M = G.dot(np.ones(len(contributions))), G.dot(G.T) / scale
        if self.secants.maxlen and previous is None:
            self.secants.clear()
            # Far from a minimum all gradients point one way, and M then mostly reflects that.
            whitened = gradient.dot(whiten(M)[0])
            if whitened.dot(whitened) > MAX_MEAN_SCORE_FRACTION * scale * len(contributions):
                M += INITIAL_BHHH_DAMPING * np.diag(M.diagonal())
        elif self.secants.maxlen and previous is not None:
            s, y = x - previous.x, gradient - previous.gradient
            curvature = s.dot(y)
            observed = curvature if curvature > 0 else abs(s.dot(previous.gradient))
            M *= (ratio := observed / s.dot(M).dot(s))
            # Curvature varies over a long step, so a nearly correct M is the better estimate.
            if not curvature > 0 or (curvature > scale and ratio > MIN_CURVATURE_RATIO):
                self.secants.clear()
            else:
                self.secants.append((s, y))
        for s, y in self.secants:
            M = apply_bfgs_update(M, s, y)
        self.previous = GradientAndHessian(x, gradient, M, scale * self.scales)
        return self.previous

    def _compute_jacobian(
        self, objective: Objective, point: Point, change: float
    ) -> tuple[Array, Array]:
        """Return the contributions' gradients: exact, by the chain rule, or by differences."""
        if objective.jacobian and np.isfinite(G := objective.evaluate_jacobian(point.x).T).all():
            return G, change / abs_or_one(np.linalg.norm(G, axis=1))
        if self.scales is None:
            lengths = INITIAL_RELATIVE_STEP * abs_or_one(point.x)
        else:
            lengths = change * self.scales
        if self.predictors and (
            result := self.predictors.compute_jacobian(objective, point, lengths, change)
        ):
            return result
        self.predictors, self.detection_count = None, self.detection_count + 1
        G, lengths = compute_jacobian(objective, point, lengths, change)
        has_suitable_size = len(G) > MIN_SAVED_COORDINATES and G.size <= MAX_JACOBIAN_SIZE
        if has_suitable_size and self.detection_count < MAX_PREDICTOR_DETECTIONS:
            if self.last_jacobian is not None:
                self.predictors = LinearPredictorStructure.from_jacobians(self.last_jacobian, G)
            self.last_jacobian = G
        return G, lengths


class GaussNewton(HessianApproximation):
    """For f = ½ rᵀr with the Jacobian D of r: the gradient Dᵀr, and M = DᵀD.

    The Hessian's other term, Σ rⱼ ∇²rⱼ, is small where the residuals are. With damping this is
    the Levenberg-Marquardt method (Nocedal and Wright, section 10.3).
    """

    name = "Gauss-Newton"
    linearize: Linearization

    def __init__(self, linearize: Linearization) -> None:
        self.linearize = linearize

    def update(self, objective: Objective, state: SolverState, noise: float) -> GradientAndHessian:
        r, D = self.linearize(x := state.point.x)
        M = D.T @ D
        scales = np.where(M.diagonal() > 0, M.diagonal() ** -0.5, abs_or_one(x))
        return GradientAndHessian(x, r @ D, M, scales)


def select_hessian_approximation(
    objective: Objective, point: Point, predictors: LinearPredictorStructure | None = None
) -> HessianApproximation:
    """Return BHHH if there are enough contributions and no cheaper gradient, and otherwise BFGS."""
    has_scores = len(point.contributions) > MIN_CONTRIBUTIONS_PER_PARAMETER * len(point.x)
    if has_scores and (objective.gradient is None or objective.jacobian):
        return BHHH(BHHH_MEMORY, predictors)
    return BFGS(period=max(MIN_HESSIAN_PERIOD, 2 * len(point.x)))


def iterate_quasi_newton(
    objective: Objective, current: Point, approximation: HessianApproximation | None = None
) -> Iterations:
    """Take damped steps −(M + μ diag M)⁻¹ g until the next would be shorter than STEP_TOL.

    The method is invariant to units, and a point where f is undefined is a rejected trial point.
    The final state has a model with the axes of M, to size the differences of a true Hessian.
    """
    approximation = approximation or select_hessian_approximation(objective, current)
    x0, model, damping, noise, last_length = current.x, None, 0.0, 0.0, math.inf
    tolerance = STEP_TOL if objective.gradient is None else EXACT_GRADIENT_STEP_TOL
    is_reset = True  # no step has been accepted since the last reset
    domain_exit_count = 0  # consecutive iterations with a trial point where f is undefined
    for iteration in range(MAX_QUASI_NEWTON_ITERATIONS):
        objective = objective.with_value_scale(current, x0)
        x, gradient, M, scales = approximation.update(objective, SolverState(current, model), noise)
        free, trial, has_converged = M.diagonal() > 0, current, False
        if objective.has_bounds:
            free &= ~objective.find_active_bounds(x, gradient)
        if np.count_nonzero(free) and math.isfinite(gradient.dot(M).dot(gradient)):
            limits = limit_relative_step(
                x, x0, compute_step_limits(objective, x, scales), iteration
            )
            min_decrease = (MIN_STEP_FRACTION * tolerance) ** 2 * objective.value_scale
            step = compute_damped_step(
                objective, current, gradient, M, free, partial(solve_bounded_subproblem, *limits),
                damping, min_decrease + 4 * EPS * abs(current.value),
            )  # fmt: skip
            trial, damping, axes = step.trial, step.damping, step.inverse_hessian_factor
            model = QuadraticModel(
                current, axes, gradient.dot(axes), np.ones(axes.shape[1]), scales
            )

            # Predict the length of the next step from the observed rate of convergence.
            length = math.sqrt(max(-step.slope, 0) / objective.value_scale)
            rate = 1.0 if last_length == math.inf else length / (last_length or 1)
            if step.rejection_count or step.is_damped:
                has_converged = max(length, last_length) < tolerance
            else:
                has_converged = clip_scalar(rate, CONVERGENCE_RATE_RANGE) * length < tolerance
            last_length, has_improved = length, trial.value < current.value
            domain_exit_count = domain_exit_count + 1 if step.left_domain else 0
            if domain_exit_count > 1 or (domain_exit_count and not has_improved):
                domain_exit_count, other = 0, search_coordinates(objective, current, scales)
                if other.value < min(trial.value, current.value):
                    approximation.reset()
                    trial, damping, has_converged = other, 0.0, False
            elif has_improved and not step.rejection_count:
                damping /= DAMPED_RELAXATION if step.is_damped else UNDAMPED_RELAXATION
                if not (has_converged or step.is_shortened):
                    trial = expand_line_search(objective, current, trial, step.slope, limits)
        if trial.value < current.value:
            current, is_reset = trial, False
            yield Step(current.x, current.value, last_length, algorithm=approximation.name)
        elif is_reset and noise:
            break
        elif not has_converged:  # M or the differences are inaccurate
            approximation.reset()
            is_reset, damping, noise = (
                True,
                0.0,
                estimate_rounding_noise(objective, current, scales),
            )
        if has_converged:
            break
    return SolverState(current, model, approximation.predictors, approximation.linearize)
