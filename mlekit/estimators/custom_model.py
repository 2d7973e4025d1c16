"""The set-up that estimators of a user-defined model share: its data, starts and search options."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.criterion import FunctionCriterion
from mlekit.core.layout import ParameterLayout
from mlekit.core.local_search import METHODS, SearchOptions
from mlekit.core.monitor import Monitor
from mlekit.core.problem import Problem, project_to_interior
from mlekit.core.validation.counts import find_count_multiplier
from mlekit.core.validation.model_function import ModelFunction
from mlekit.core.validation.probe import (
    ProbeResult,
    perturb_point,
    probe_function,
    propagate_nan,
)
from mlekit.data.frames import convert_polars
from mlekit.errors import EstimationError, validate_choice, validate_count
from mlekit.linalg import abs_or_one
from mlekit.optimize.starts import draw_random_starts
from mlekit.parallel import validate_workers
from mlekit.warning_control import suppress_warnings

MAX_STARTS = 10_000
EXCEPTION_PROBE_STEPS = 1e-3, -1e-3, 0.1, -0.1  # relative to each parameter's magnitude


@dataclass(frozen=True, eq=False)
class CustomModel:
    """A user's function with its data and feasible set, once it has been tried at the start."""

    user_function: ModelFunction
    problem: Problem  # its criterion is the plain sum of the function's values
    start: Array
    x0: Array  # the start, moved within the bounds
    probe: ProbeResult

    @cached_property
    def function(self) -> Callable[[Array], Any]:
        """The function of θ, which is NaN wherever it fails or pandas skips a NaN inside it."""
        function = self.problem.criterion.evaluate_contributions
        return partial(propagate_nan, function) if self.probe.may_skip_nan else function

    @cached_property
    def test_point(self) -> Array:
        """A point near the start, without its zeros and ties."""
        return perturb_point(self.problem.build_objective(), self.x0)

    @contextmanager
    def report_exceptions(self) -> Iterator[None]:
        """If a search fails beside a point where the function raises, add that to its error.

        The search itself takes such an exception for the boundary of the function's domain.
        """
        try:
            yield
        except EstimationError as error:
            for step in EXCEPTION_PROBE_STEPS if error.search else ():
                theta = perturb_point(self.problem.build_objective(), error.search.x, step)
                try:
                    self.user_function(theta)
                except (ValueError, ArithmeticError) as exception:
                    point = np.array2string(theta, precision=4, separator=", ")
                    error.args = (
                        f"{error} Nearby, at {point}, the function raised {exception!r}.",
                    )
                    raise error from exception
            raise

    def find_count_multiplier(self) -> str | None:
        """Return the name of the counts that the function multiplies its values by, if any."""
        return find_count_multiplier(self.user_function, (self.x0, self.test_point))

    def bind_gradient(self, gradient: Any, derivatives: str | None) -> Callable[[Array], Any]:
        """Return the user's `gradient` as a function of θ."""
        if derivatives is not None:
            raise ValueError("Give gradient= or derivatives=, not both.")
        if not callable(gradient):
            raise TypeError(f"gradient must be a function, not a {type(gradient).__name__}.")
        self.problem.layout.validate_signature(gradient, self.user_function.data)
        return self.problem.layout.bind_function(gradient, self.user_function.data)


def prepare_custom_model(
    argument_name: str, function: Any, start: Any, data: Any, names: Any, bounds: Any,
    constraints: Any,
) -> CustomModel:  # fmt: skip
    """Validate an estimator's arguments, and call `function` at the start."""
    if not callable(function):
        raise TypeError(
            f"{argument_name} must be a function, not a {type(function).__name__}. Pass the "
            "function itself as the first argument, without calling it."
        )
    layout, data = ParameterLayout.from_start(start, names), copy_data(data)
    criterion = FunctionCriterion(layout.bind_function(function, data, nan_on_error=True))
    problem = Problem(criterion, layout, layout.parse_bounds(bounds)).with_constraints(constraints)
    start = layout.flatten(start)
    with suppress_warnings():
        x0 = project_to_interior(problem.build_objective(), start)
        try:
            probe = probe_function(layout.bind_function(function, data), x0, argument_name)
        except TypeError:
            layout.validate_signature(function, data)
            raise
    return CustomModel(ModelFunction(function, data, layout), problem, start, x0, probe)


def prepare_search(
    problem: Problem, x0: Array, method: str, starts: Any, seed: int, workers: int, monitor: Monitor
) -> tuple[list[Array], SearchOptions]:
    """Return the further starts, given or drawn around `x0`, and the options of the search."""
    if isinstance(starts, list | tuple | np.ndarray):
        other_starts = [problem.layout.flatten(start) for start in starts]
    elif starts is None or (type(starts) is int and starts == 0):
        other_starts = []
    elif isinstance(starts, Integral) and 0 <= int(starts) <= MAX_STARTS:
        rng = np.random.default_rng(validate_count("seed", seed, 0))
        other_starts = [*draw_random_starts(x0, abs_or_one(x0), *problem.bounds, int(starts), rng)]
    else:
        raise ValueError(
            f"starts must be a list of starts, or a number from 0 to {MAX_STARTS:,}, not "
            f"{starts!r}."
        )
    is_global = starts is None or bool(other_starts)
    method = validate_choice("method", method, METHODS)
    return other_starts, SearchOptions(method, seed, is_global, validate_workers(workers), monitor)


def is_automatic(derivatives: str) -> bool:
    """Return whether the option `derivatives` asks for autograd."""
    return validate_choice("derivatives", derivatives, ["numerical", "automatic"]) == "automatic"


def copy_data(data: Any) -> Any:
    """Return a copy of `data` in 64 bits: Stata's float32 is too coarse, and its int8 overflows.

    Integers stay integers, so that they can index an array.

    >>> copy_data({"age": np.array([50], np.int8)})["age"] ** 2
    array([2500])
    """
    if data is None:
        return None
    data = convert_polars(data)
    if isinstance(data, pd.DataFrame):
        result = data.copy()
        for j, dtype in enumerate(data.dtypes):
            if dtype.kind in "biuf" and dtype not in (np.float64, np.int64, np.bool_):
                result.isetitem(j, copy_data(data.iloc[:, j]))
        return result
    if isinstance(data, pd.Series | np.ndarray) and data.dtype.kind in "biuf":
        has_missing = isinstance(data, pd.Series) and data.hasnans
        dtypes: dict[str, Any] = {"b": bool, "f": float}
        return data.astype(float if has_missing else dtypes.get(data.dtype.kind, np.int64)).copy()
    if type(data) is dict:
        return {key: copy_data(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(copy_data, data))
    return copy.deepcopy(data)


def iter_numeric_columns(variables: dict[str, Any], row_count: int) -> Iterator[tuple[str, Array]]:
    """Yield the name and values of each numeric column of `row_count` rows in `variables`."""
    for name, value in variables.items():
        columns = value.items() if isinstance(value, pd.DataFrame | dict) else [(name, value)]
        for label, column in columns:
            is_column = isinstance(column, pd.Series | np.ndarray) and column.shape == (row_count,)
            if is_column and column.dtype.kind in "biuf":
                yield str(label), pd.Series(column).to_numpy(float, na_value=np.nan)
