"""The function that an algorithm minimises, with its bounds and call counts."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array

# An unknown `value_scale` is estimated as these fractions of |f| and of the change in f over
# a relative step of SCALE_PROBE_STEP.
SCALE_VALUE_FRACTION, SCALE_CHANGE_FRACTION, SCALE_PROBE_STEP = 1e-3, 1e-4, 1e-3
MIN_VALUE_SCALE = 1e-200  # division by it does not overflow
DOMAIN_ERRORS = ArithmeticError, np.linalg.LinAlgError  # treated as a value of NaN


class EvaluationLimitExceeded(Exception):
    """`max_evals` or the deadline has been reached."""


class Point(NamedTuple):
    """An evaluated point. `value` is the sum of `contributions`, or +inf if that is not finite."""

    x: Array
    contributions: Array
    value: float


@dataclass
class Calls:
    """How often the function and its exact derivatives were called."""

    function: int = 0
    gradient: int = 0
    hessian: int = 0


@dataclass
class RunRecord:
    """The deadline of a run, and its best evaluation, which survives an interrupted iteration."""

    deadline: float = math.inf
    best_value: float = math.inf
    best_x: Array | None = None


@dataclass
class Objective:
    """f(x) = sum(sign * function(x)), for lower <= x <= upper. It holds no solver state.

    Every algorithm minimises; `sign=-1` makes it maximise `function`, which returns a number or
    an array of contributions. `gradient` and `hessian` are optional exact derivatives of their
    sum, and `jacobian` has a row for each contribution.

    Tolerances are relative to `value_scale`, a significant change in f: 1 for a log-likelihood.
    Unless `has_known_scale`, solvers estimate it with `rescale`.
    """

    function: Callable[[Array], Any]
    lower: Array
    upper: Array
    sign: float = 1.0
    gradient: Callable[[Array], Array] | None = None
    hessian: Callable[[Array], Array] | None = None
    value_scale: float = 1.0
    has_known_scale: bool = False
    vectorized: bool = False
    max_evals: float = math.inf
    calls: Calls = field(default_factory=Calls)
    jacobian: Callable[[Array], Array] | None = None

    def __post_init__(self) -> None:
        self.has_bounds = bool(np.count_nonzero(np.isfinite(self.lower) | np.isfinite(self.upper)))
        self.record = RunRecord()

    def __call__(self, x: Array) -> float:
        """Return f(x), or +inf where it is not finite."""
        self._count_calls(1)
        try:
            result = self.function(x[None].copy() if self.vectorized else x.copy())
        except DOMAIN_ERRORS:
            return math.inf
        if not isinstance(result, float):  # a cheap scalar function should not pay for an array
            result = np.add.reduce(np.asarray(result, dtype=float).ravel())
        value = self.sign * float(result) if math.isfinite(result) else math.inf
        if value < self.record.best_value:
            self.record.best_value, self.record.best_x = value, x.copy()
        return value

    def evaluate_contributions(self, x: Array) -> Array:
        """Return the signed contributions at `x`, as a new one-dimensional array."""
        self._count_calls(1)
        try:  # the function gets a copy, since it may write into its argument
            result = self.function(x[None].copy() if self.vectorized else x.copy())
        except DOMAIN_ERRORS:
            result = np.nan
        return self.sign * np.asarray(result, dtype=float).ravel()

    def evaluate_point(self, x: Array) -> Point:
        values = self.evaluate_contributions(x)
        total = values.item() if len(values) == 1 else float(np.add.reduce(values))
        return Point(x, values, total if math.isfinite(total) else math.inf)

    def evaluate_step(self, x: Array, step: Array) -> Point:
        """Evaluate `x + step`, placed exactly on any bound that the step reaches."""
        trial = x + step
        if self.has_bounds:
            np.copyto(trial, self.lower, where=step <= self.lower - x)
            np.copyto(trial, self.upper, where=step >= self.upper - x)
        return self.evaluate_point(trial)

    def evaluate_batch(self, points: Array) -> Array:
        """Return f at each row of `points`."""
        if not self.vectorized:
            return np.array([self(point) for point in points])
        self._count_calls(len(points))
        values = self.sign * np.asarray(self.function(points.copy()), dtype=float).ravel()
        values, record = np.where(np.isfinite(values), values, np.inf), self.record
        if len(values) and values[best := values.argmin()] < record.best_value:
            record.best_value, record.best_x = float(values[best]), points[best].copy()
        return values

    def evaluate_gradient(self, x: Array) -> Array:
        assert self.gradient is not None
        self.calls.gradient += 1
        return self.sign * self.gradient(x)

    def evaluate_jacobian(self, x: Array) -> Array:
        assert self.jacobian is not None
        self.calls.gradient += 1
        return self.sign * self.jacobian(x)

    def evaluate_hessian(self, x: Array) -> Array:
        assert self.hessian is not None
        self.calls.hessian += 1
        return self.sign * self.hessian(x)

    def with_value_scale(self, point: Point, x0: Array) -> Objective:
        """Return the objective with `value_scale` estimated at `point`, unless it is known."""
        if self.has_known_scale:
            return self
        magnitudes = np.maximum(abs(point.x), abs(point.x - x0))
        step = SCALE_PROBE_STEP * self.get_interior_direction(point.x)
        trial = self.evaluate_step(point.x, step * np.where(magnitudes == 0, 1, magnitudes))
        change = np.nan_to_num(abs(trial.value - point.value), posinf=0)
        scale = SCALE_VALUE_FRACTION * abs(point.value) + SCALE_CHANGE_FRACTION * change
        rescaled = copy.copy(self)  # shares `calls` and `record`
        rescaled.value_scale = max(scale, MIN_VALUE_SCALE)
        return rescaled

    def get_interior_direction(self, x: Array) -> Array:
        """Return +1 or −1 for each coordinate: the direction of its more distant bound."""
        return np.where(self.upper - x > x - self.lower, 1, -1)

    def perturb_within_bounds(self, x: Array, step: Array) -> Array:
        """Return `x + step`, with each coordinate moved at most half of the way to its bound."""
        return x + step.clip((self.lower - x) / 2, (self.upper - x) / 2)

    def compute_max_step(self, x: Array, direction: Array) -> float:
        """Return the largest t with `lower <= x + t * direction <= upper`."""
        if not self.has_bounds:
            return math.inf
        distances, moving = np.where(direction > 0, self.upper, self.lower) - x, direction != 0
        return min((distances[moving] / direction[moving]).tolist(), default=math.inf)

    def find_active_bounds(self, x: Array, gradient: Array) -> Array:
        """Return the active set: coordinates on a bound whose descent direction points outside."""
        return (x <= self.lower) & (gradient >= 0) | (x >= self.upper) & (gradient <= 0)

    def _count_calls(self, count: int) -> None:
        call_count = self.calls.function + count
        if call_count > self.max_evals or time.perf_counter() > self.record.deadline:
            raise EvaluationLimitExceeded
        self.calls.function = call_count
