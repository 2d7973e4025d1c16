"""The exact Jacobian of GMM's moments, from the `gradient` argument or from autograd."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.core.autodiff import trace_derivatives, validate_traced_gradient
from mlekit.core.criterion import FunctionCriterion
from mlekit.core.layout import ParameterLayout
from mlekit.core.problem import Problem
from mlekit.core.validation.derivatives import find_gradient_errors, validate_gradient
from mlekit.core.validation.probe import perturb_point
from mlekit.estimators.moment_function import MomentFunction
from mlekit.linalg import abs_or_one
from mlekit.optimize.differences import make_probe_direction


@dataclass(frozen=True)
class UserJacobian:
    """G = Σ wᵢ ∂gᵢ/∂θ, from a function that returns every ∂gᵢ/∂θ, or their sum or mean."""

    function: Callable[[Array], Any]
    layout: ParameterLayout
    moment_count: int
    is_mean: bool = False

    def __call__(self, theta: Array, weights: Array) -> Array | None:
        """Return None if the `weights` differ, and the function has already summed its rows."""
        n, m, k, result = len(weights), self.moment_count, len(theta), self.function(theta.copy())
        try:
            if isinstance(result, Mapping):
                parts = [
                    (np.asarray(result[name]), i) for name, i in self.layout.indices_by_name.items()
                ]
                result = np.concatenate(
                    [a.reshape(*a.shape[: a.ndim - i.ndim], -1) for a, i in parts], axis=-1
                )
            values = np.asarray(result, float)
        except KeyError, TypeError, ValueError:
            values = np.empty(0)
        if values.size == n * m * k and values.shape == (n, m, k)[: values.ndim]:
            return np.tensordot(weights[weights > 0], values.reshape(n, m, k)[weights > 0], 1)
        if values.shape == (m, k) or (values.size == m and k == 1):
            return (
                values.reshape(m, k) * (n if self.is_mean else 1) if (weights == 1).all() else None
            )
        raise ValueError(
            f"gradient must return the derivatives of the moments: in shape ({n}, {m}, {k}), or "
            f"their sum or mean in shape ({m}, {k}); as one array, or in a dict by argument. It "
            + (f"returned shape {values.shape}." if values.size else f"returned {result!r:.80}.")
        )


def attach_user_jacobian(
    problem: Problem, moments: MomentFunction, function: Callable[[Array], Any], x0: Array
) -> MomentFunction:
    """Return `moments` with the user's derivatives, once they are checked near `x0`."""
    theta = perturb_point(problem.build_objective(), x0)
    jacobian = UserJacobian(function, problem.layout, len(moments.labels))
    if jacobian(theta, moments.weights) is None:
        raise ValueError("With counts or weights, gradient must return each row's derivatives.")
    as_mean = replace(moments, exact_jacobian=replace(jacobian, is_mean=True))
    if not find_gradient_errors(
        build_check_problem(problem, as_mean, theta).build_objective(), theta
    ):
        return as_mean
    moments = replace(moments, exact_jacobian=jacobian)
    validate_gradient(build_check_problem(problem, moments, theta), theta, "near the start")
    return moments


def attach_traced_jacobian(problem: Problem, moments: MomentFunction, x0: Array) -> MomentFunction:
    """Return `moments` with autograd's derivatives of the function that `problem` holds."""
    function, theta = (
        problem.criterion.evaluate_contributions,
        perturb_point(problem.build_objective(), x0),
    )
    moments = replace(
        moments, exact_jacobian=partial(_trace_jacobian, function, len(moments.labels))
    )
    validate_traced_gradient(build_check_problem(problem, moments, theta), theta)
    return moments


def build_check_problem(problem: Problem, moments: MomentFunction, theta: Array) -> Problem:
    """Return a least-squares problem whose gradient near `theta` involves every element of G."""
    moments = replace(moments)  # with a cache of its own, which counts no evaluation of the search
    exact_jacobian: Any = moments.exact_jacobian
    deviations = np.sqrt(abs_or_one(moments.compute_covariance(theta).diagonal()))
    target = moments.evaluate_sum(theta) - deviations * make_probe_direction(len(deviations))

    def compute_residuals(x: Array) -> Array:
        return (moments.evaluate_sum(x) - target) / deviations

    criterion = FunctionCriterion(
        lambda x: -0.5 * np.sum(compute_residuals(x) ** 2),
        is_likelihood=False,
        compute_jacobian=lambda x: exact_jacobian(x, moments.weights) / deviations[:, None],
        compute_gradient=lambda x: (
            -compute_residuals(x) / deviations @ exact_jacobian(x, moments.weights)
        ),
    )
    return replace(problem, criterion=criterion)


def _trace_jacobian(
    function: Callable[[Array], Any], m: int, theta: Array, weights: Array
) -> Array:
    def differentiate_moment(j: int) -> Array:
        return trace_derivatives(lambda x: weights * function(x).reshape(-1, m)[:, j])[0](theta)

    return np.array([differentiate_moment(j) for j in range(m)])
