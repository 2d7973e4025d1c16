"""A model as a function of its structural parameters θ, where equalities c(θ, y) = 0 define y.

By the implicit function theorem, x = (θ, y) moves with θ along Z = (I, −C_y⁻¹ C_θ). The gradient
of ℓ is then Zᵀ∇ℓ, and its Hessian is ZᵀHZ, where H is the Hessian of the Lagrangian ℓ − μᵀc and
C_yᵀ μ = ∇_y ℓ. That is block elimination in the KKT matrix, and it takes one sparse LU of C_y.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mlekit.algebraic.graph import Evaluation, Graph, Matrix, replace_entries
from mlekit.arrays import Array
from mlekit.linalg import abs_or_one
from mlekit.progress import track_progress

NEWTON_STEP_RTOL = 1e-11  # relative to y
NOISY_STEP_RTOL = 1e-8  # a step this short that does not shrink is rounding error
MAX_NEWTON_ITERATIONS = 30  # at one θ
MIN_STEP_LENGTH = 2.0**-7
MAX_CHORD_CONTRACTION = 0.2  # the LU is reused while each step shrinks by this factor
MAX_CONTINUATION_STAGES = 6


class IterationLimitExceeded(Exception):
    """The budget of Newton iterations on the equalities is exhausted."""


class SparseLU:
    """The LU factorization of a matrix. If that is singular, every solution is NaN."""

    def __init__(self, matrix: Matrix) -> None:
        # A long row would fill the factors if it became a pivot, so it is scaled down.
        matrix = sparse.csc_array(matrix, copy=True)
        lengths = np.bincount(matrix.indices, minlength=matrix.shape[0])
        sums = np.bincount(matrix.indices, abs(matrix.data), matrix.shape[0])
        self.row_scales = 1 / abs_or_one(lengths**2 * sums)
        matrix.data *= self.row_scales[matrix.indices]
        try:
            self.lu = splu(matrix) if np.isfinite(matrix.data).all() else None
        except RuntimeError:
            self.lu = None

    def solve(self, b: Array, transposed: bool = False) -> Array:
        if self.lu is None:
            return b * np.nan
        if transposed:
            return (self.lu.solve(b, "T").T * self.row_scales).T
        return self.lu.solve((b.T * self.row_scales).T)


@dataclass(eq=False)
class ImplicitModel:
    """Solves `equalities` for y from the point `anchor`, and so stays on its equilibrium."""

    graph: Graph
    equalities: sparse.csr_array  # c, as rows over the graph's nodes
    parameters: Array  # the indices of θ in x
    defined: Array  # the indices of y in x
    anchor: Array
    _remaining_iterations: float = field(default=np.inf, init=False)
    _follows_iterates: bool = field(default=False, init=False)
    _cached_state: ImplicitState | None = field(default=None, init=False)
    _anchor_state: ImplicitState | None = field(default=None, init=False)

    def __getstate__(self) -> dict[str, Any]:
        # SciPy cannot pickle an LU.
        return self.__dict__ | {"_cached_state": None, "_anchor_state": None}

    @property
    def is_explicit(self) -> bool:
        """Whether C_y is constant, so that the equalities have one solution at every θ."""
        if not len(self.defined):
            return True
        terms = self.graph.expand_sums(self.equalities)
        calls = replace_entries(terms, 1.0 * (terms.indices > self.graph.variable_count))
        nodes = sparse.csr_array([calls.sum(axis=0)])
        return not np.isin(self.graph.find_jacobian_pattern(nodes).indices, self.defined).any()

    def solve(self, theta: Array) -> ImplicitState:
        """Return the model at `theta`. Its x is NaN if the equalities could not be solved."""
        state = self._cached_state
        if state is None or (state.theta != theta).any():
            with np.errstate(all="ignore"):
                x = self._solve_near_anchor(theta)
                x = self._solve_by_continuation(theta) if x is None else x
            state = self._cached_state = ImplicitState(
                self, theta.copy(), x, self.graph.evaluate(x)
            )
        return state

    def move_anchor(self, theta: Array) -> None:
        """Start later solves from the solution at `theta`, if there is one."""
        if len(self.defined) and np.isfinite(x := self.solve(theta).x).all():
            self.anchor, self._anchor_state = x, self.solve(theta)

    def solve_at_iterate(self, theta: Array) -> ImplicitState:
        """Like `solve`, for a point at which a search needs derivatives."""
        if self._follows_iterates:
            self.move_anchor(theta)
        return self.solve(theta)

    @contextmanager
    def follow_iterates(self, is_enabled: bool) -> Iterator[None]:
        """Move the anchor along the path of a local search, so that each solve starts nearby."""
        previous, self._follows_iterates = self._follows_iterates, is_enabled
        try:
            yield
        finally:
            self._follows_iterates = previous

    @contextmanager
    def limit_iterations(self, count: float) -> Iterator[None]:
        """Raise IterationLimitExceeded after `count` Newton iterations, summed over all θ."""
        previous, self._remaining_iterations = self._remaining_iterations, count
        try:
            yield
        finally:
            self._remaining_iterations = previous

    def _solve_near_anchor(self, theta: Array) -> Array | None:
        """Predict y along the anchor's tangent, and correct it, if possible with its LU."""
        if (anchor := self._anchor_state) is None:
            return None
        x = anchor.x + anchor.tangent @ (theta - anchor.theta)
        x[self.parameters] = theta
        solution = self._iterate_chord(x.copy(), anchor.lu, _compute_scales(x[self.defined]))
        if solution is not None:
            return solution
        unchanged = x.copy()
        unchanged[self.defined] = anchor.x[self.defined]
        errors = [
            abs(self.graph.evaluate(p).compute_values(self.equalities)).sum()
            for p in (x, unchanged)
        ]
        return self._solve_by_newton(x) if errors[0] < errors[1] else None

    def _iterate_chord(self, x: Array, lu: SparseLU, scales: Array) -> Array | None:
        """Update `x` in place while the steps with one `lu` shrink fast. Return it if converged."""
        norm = np.inf
        while norm >= NEWTON_STEP_RTOL:
            step = -lu.solve(self.graph.evaluate(x).compute_values(self.equalities))
            if not (next_norm := abs(step / scales).max()) < MAX_CHORD_CONTRACTION * norm:
                return x if max(next_norm, norm) < NOISY_STEP_RTOL else None
            x[self.defined] += step
            norm = next_norm
        return x

    def _solve_by_continuation(self, theta: Array) -> Array:
        """Return x at `theta`. If Newton's method fails, solve at intermediate θ first."""
        x, origin, completed, increment = self.anchor, self.anchor[self.parameters], 0.0, 1.0
        for _ in range(MAX_CONTINUATION_STAGES if (theta != origin).any() else 1):
            fraction, x0 = min(completed + increment, 1.0), x.copy()
            x0[self.parameters] = theta if fraction == 1 else origin + fraction * (theta - origin)
            if (solution := self._solve_by_newton(x0)) is None:
                increment /= 4
            elif fraction == 1:
                return solution
            else:
                x, completed, increment = solution, fraction, 2 * increment
        return x * np.nan

    def _solve_by_newton(self, x: Array) -> Array | None:
        """Solve c = 0 for y, halving a step until the next would be shorter (Deuflhard 2004)."""
        if not len(self.defined):
            return x
        evaluation = self.graph.evaluate(x)
        for _ in track_progress(iter(range(MAX_NEWTON_ITERATIONS)), "Solving the equalities"):
            self._remaining_iterations -= 1
            if self._remaining_iterations < 0:
                raise IterationLimitExceeded
            lu = SparseLU(evaluation.compute_jacobian(self.equalities)[:, self.defined])
            step, y = -lu.solve(evaluation.compute_values(self.equalities)), x[self.defined]
            scales, step_length = _compute_scales(abs(y) + abs(y + step)), 1.0
            norm = abs(step / scales).max()
            while True:
                if not np.isfinite(norm) or step_length < MIN_STEP_LENGTH:
                    return None
                x[self.defined] = y + step_length * step
                evaluation = self.graph.evaluate(x)
                next_norm = abs(lu.solve(evaluation.compute_values(self.equalities)) / scales).max()
                if next_norm < max(norm, NOISY_STEP_RTOL):
                    break
                step_length /= 2
            if next_norm < max(MAX_CHORD_CONTRACTION * norm / 10, NOISY_STEP_RTOL):
                solution = self._iterate_chord(x.copy(), lu, scales)
                if solution is not None:
                    return solution
        return None


@dataclass(frozen=True, eq=False)
class ImplicitState:
    """The model at one θ, with the equalities solved. Derivatives are with respect to θ."""

    model: ImplicitModel
    theta: Array
    x: Array
    evaluation: Evaluation

    @cached_property
    def tangent(self) -> Array:
        """Z, the derivative of x."""
        model = self.model
        Z = np.zeros((len(self.x), len(self.theta)))
        Z[model.parameters, np.arange(len(self.theta))] = 1
        if len(model.defined):
            Z[model.defined] = -self.lu.solve(self._equality_jacobian @ Z)
        return Z

    def compute_jacobian(self, rows: sparse.csr_array) -> Array:
        if self._node_tangents is None:
            return to_dense(self.evaluation.compute_jacobian(rows)[:, self.model.parameters])
        return self.evaluation.compute_jacobian(rows, self._node_tangents)

    def compute_gradient(self, weights: Array) -> Array:
        """Return the gradient of `weights @ nodes`."""
        gradient = self.evaluation.compute_gradient(self.compute_lagrangian(weights))
        return gradient[self.model.parameters]

    def compute_hessian(self, weights: Array) -> Array:
        """Return ZᵀHZ for `weights @ nodes`."""
        H = self.evaluation.compute_hessian(self.compute_lagrangian(weights), self._node_tangents)
        if self._node_tangents is None:
            H = to_dense(H[self.model.parameters][:, self.model.parameters])
        return (H + H.T) / 2

    def compute_lagrangian(self, weights: Array) -> Array:
        """Return the weight of each node in `weights @ nodes − μᵀc`."""
        if not len(self.model.defined):
            return weights
        gradient = self.evaluation.compute_gradient(weights)[self.model.defined]
        return weights - self.lu.solve(gradient, transposed=True) @ self.model.equalities

    @cached_property
    def _node_tangents(self) -> Array | None:
        return self.evaluation.compute_tangents(self.tangent) if len(self.model.defined) else None

    @cached_property
    def _equality_jacobian(self) -> Matrix:
        return self.evaluation.compute_jacobian(self.model.equalities)

    @cached_property
    def lu(self) -> SparseLU:
        return SparseLU(self._equality_jacobian[:, self.model.defined])


@dataclass(frozen=True, eq=False)
class ImplicitFunction:
    """One expression of `model`, as a function of θ."""

    model: ImplicitModel
    row: sparse.csr_array
    _hessian_cache: dict[bytes, Array] = field(default_factory=dict, init=False)

    def compute_value(self, theta: Array) -> float:
        return float(self.model.solve(theta).evaluation.compute_values(self.row)[0])

    def compute_gradient(self, theta: Array) -> Array:
        return self.model.solve(theta).compute_gradient(self.row.toarray()[0])

    def compute_hessian(self, theta: Array) -> Array:
        if (hessian := self._hessian_cache.get(key := theta.tobytes())) is None:
            hessian = self.model.solve_at_iterate(theta).compute_hessian(self.row.toarray()[0])
            self._hessian_cache.clear()
            self._hessian_cache[key] = hessian
        return hessian.copy()

    def evaluate_derivative(self, order: int, theta: Array) -> Any:
        """Return the value (order 0), gradient (1) or Hessian (2), as `Constraints` requires."""
        return (self.compute_value, self.compute_gradient, self.compute_hessian)[order](theta)


def _compute_scales(y: Array) -> Array:
    scales = abs_or_one(y)
    return scales + np.median(scales)


def to_dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
