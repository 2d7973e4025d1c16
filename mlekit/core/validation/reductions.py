"""Trace one call of a user's function, and record every array that it sums or averages.

A sum hides what went into it: a table of all pairs, rows that pandas skipped, a division by n.
`sys.monitoring` reports each call that the user's own code makes, with its first argument. Only
that code is instrumented, so nothing depends on a library's internals, and profilers keep working.
"""

import dis
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType, GeneratorType, MethodType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from mlekit.arrays import Array

LINEAR_REDUCTION_NAMES = {"sum", "fsum", "mean", "fmean"}
REDUCTION_NAMES = LINEAR_REDUCTION_NAMES | {"average", "std", "var"}
GROUPED_REDUCTION_NAMES = {"sum", "prod", "agg", "aggregate"}
LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "polars", "scipy", "autograd", "jax"}
TOOL_IDS = 4, 3  # the identifiers that `sys.monitoring` assigns to no kind of tool
EVENTS = sys.monitoring.events.CALL | sys.monitoring.events.PY_YIELD


class Reduction(NamedTuple):
    """One sum or mean in the user's code."""

    array: Array  # its argument; empty for a grouped sum
    name: str  # of the function
    is_total: bool  # whether it reduces every axis, to one number
    skipped_count: int | None = None  # missing values left out; None if it cannot skip any

    @property
    def is_mean(self) -> bool:
        return "sum" not in self.name

    @property
    def is_linear(self) -> bool:
        """Whether it is a multiple of the plain sum."""
        return self.name in LINEAR_REDUCTION_NAMES


def trace_reductions(function: Callable[[Array], Any], x: Array) -> tuple[Any, list[Reduction]]:
    """Return `function(x)`, and the reductions that the user's code made in this thread.

    >>> result, [reduction] = trace_reductions(lambda x: np.sum(x**2) / 2, np.arange(3.0))
    >>> reduction.array
    array([0., 1., 4.])
    """
    trace = _Trace()
    token = _active_trace.set(trace)
    try:
        trace.instrument_callable(function)
        result = sys.call_tracing(function, (x.copy(),))  # a plain call is not traced inside pdb
    finally:
        _active_trace.reset(token)
        _instrumentation.disable_events(trace.code_objects)
    if (outer := _active_trace.get()) is not None:
        outer.calls += trace.calls
    reductions = (_describe_reduction(*call) for call in trace.calls)
    return result, [reduction for reduction in reductions if reduction is not None]


@dataclass
class _Trace:
    """The calls of reductions in one evaluation, and the code instrumented to see them."""

    calls: list[tuple[Any, Any, bool]] = field(default_factory=list)
    code_objects: dict[int, CodeType] = field(default_factory=dict)  # by id: equal code may differ
    generator_items: dict[int, list[Any]] = field(default_factory=dict)  # by id of the code

    def instrument_callable(self, function: Any) -> None:
        """Instrument `function` if it is the user's, and the functions that it names."""
        while isinstance(function, partial | MethodType):
            function = function.func if isinstance(function, partial) else function.__func__
        if not isinstance(function, FunctionType):
            function = type(function).__call__ if callable(function) else None
        if not isinstance(function, FunctionType) or id(function.__code__) in self.code_objects:
            return
        if str(function.__module__).partition(".")[0] not in LIBRARIES:
            self._instrument_code(function.__code__, function.__globals__)

    def _instrument_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        self.code_objects[id(code)] = code
        _instrumentation.enable_events(code)
        for constant in code.co_consts:  # lambdas and generator expressions
            if isinstance(constant, CodeType) and id(constant) not in self.code_objects:
                self._instrument_code(constant, namespace)
        for name in code.co_names:  # functions that only a library calls, as in DataFrame.apply
            if isinstance(value := namespace.get(name), FunctionType):
                self.instrument_callable(value)


class _Instrumentation:
    """Counts the traces that need events from each code object, since threads share the code."""

    def __init__(self) -> None:
        self.lock, self.counts = threading.Lock(), Counter[int]()
        self.tool_id: int | None = None

    def enable_events(self, code: CodeType) -> None:
        with self.lock:
            if self.tool_id is None:
                self.tool_id = _register_tool()
            self.counts[id(code)] += 1
            sys.monitoring.set_local_events(self.tool_id, code, EVENTS)

    def disable_events(self, code_objects: dict[int, CodeType]) -> None:
        with self.lock:
            self.counts -= Counter(code_objects.keys())
            for key, code in code_objects.items():
                if key not in self.counts and self.tool_id is not None:
                    sys.monitoring.set_local_events(self.tool_id, code, 0)


_active_trace = ContextVar[_Trace | None]("active_trace", default=None)
_instrumentation = _Instrumentation()


def _register_tool() -> int:
    monitoring = sys.monitoring
    tool_id = min(TOOL_IDS, key=lambda i: monitoring.get_tool(i) is not None)
    monitoring.use_tool_id(tool_id, "mlekit")
    monitoring.register_callback(tool_id, monitoring.events.CALL, _on_call)
    monitoring.register_callback(tool_id, monitoring.events.PY_YIELD, _on_yield)
    return tool_id


def _on_call(code: CodeType, offset: int, function: Any, argument: Any) -> None:
    if (trace := _active_trace.get()) is None:
        return
    name = getattr(function, "__name__", None)
    if name not in REDUCTION_NAMES and name not in GROUPED_REDUCTION_NAMES:
        if not isinstance(function, np.ufunc):
            trace.instrument_callable(function)
        return
    if isinstance(owner := getattr(function, "__self__", None), np.ndarray | pd.Series):
        argument = owner  # a bound method, as in total = x.sum; total()
    if isinstance(argument, GeneratorType):
        trace.generator_items[id(argument.gi_code)] = argument = []
    # The event gives only the first argument, but the instruction shows whether an axis follows.
    opcode, argument_count = code.co_code[offset : offset + 2]
    is_method = getattr(type(argument), name, None) is function or owner is argument
    has_no_axis = dis.opname[opcode] == "CALL" and argument_count == (not is_method)
    trace.calls.append((function, argument, has_no_axis and function is not sum))


def _on_yield(code: CodeType, offset: int, value: Any) -> None:
    if (trace := _active_trace.get()) is not None and id(code) in trace.generator_items:
        trace.generator_items[id(code)].append(value)


def _describe_reduction(function: Any, argument: Any, has_no_axis: bool) -> Reduction | None:
    """Return the Reduction of a call, or None if it is no sum of floats and no mean of numbers."""
    name = function.__name__
    if isinstance(argument, SeriesGroupBy | DataFrameGroupBy):
        if name not in GROUPED_REDUCTION_NAMES:
            return None
        skipped_count = np.sum(argument.size().to_numpy()) - np.min(argument.count().sum())
        return Reduction(np.empty(0), name, False, int(skipped_count))
    library, skipped_count = type(argument).__module__.partition(".")[0], None
    is_series = library in ("pandas", "polars") and len(getattr(argument, "shape", ())) == 1
    if name not in REDUCTION_NAMES or not (
        is_series or isinstance(argument, np.ndarray | list | pd.DataFrame)
    ):
        return None
    try:
        array = np.asarray(argument)
    except ValueError:  # a ragged list
        return None
    if is_series and type(function).__name__ != "builtin_function_or_method":
        skipped_count = argument.null_count() if library == "polars" else pd.isna(array).sum()
        skipped_count = int(skipped_count)
    if np.ma.isMaskedArray(argument):
        skipped_count = int(np.ma.count_masked(argument))
    if isinstance(argument, pd.DataFrame) and name == "sum":
        skipped_count = int(pd.isna(array).sum())
    if array.dtype.kind not in ("f" if "sum" in name else "fiub"):
        return None
    is_total = array.ndim == 1 or (has_no_axis and not isinstance(argument, pd.DataFrame))
    return Reduction(array, name, is_total, skipped_count)
