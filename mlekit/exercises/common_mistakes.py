"""Diagnose a student's function from its traceback and from the names that its bytecode uses."""

import dis
import inspect
import linecache
import re
import textwrap
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import numpy as np
import pandas as pd

from mlekit.errors import EstimationError, format_list

MAX_MESSAGE_LENGTH = 240  # characters quoted from an exception or a source line
ADVICE_BY_ERROR_TEXT = {
    "truth value of an array": "`if`, `and` and `a < b < c` take one value; use `np.where` or `&`.",
    "bitwise_xor": "A power is `**`, not `^`.",
    "trivial Boolean": (
        "The constraint has no variable in it. A loop over `model.x`, as in `sum(model.x)`, gives "
        "its indices; the variables are `model.x.values()`."
    ),
    "non-constant Pyomo expression": (
        "A variable has no value yet, so `if`, `max` and `a <= x <= b` cannot compare it."
    ),
}
NUMERIC_FUNCTION_ADVICE = (
    "NumPy, SciPy and `math` functions need numbers, and a Pyomo expression has no value yet. "
    "Build each term from arithmetic, `pyo.exp`, `pyo.log` and `pyo.sqrt`."
)


def describe_exception(error: Exception, function: Callable[..., Any]) -> str:
    """Return feedback on `error`: the likely mistake, then the line of `function` that raised it.

    Only the first sentence of `error` is quoted. A library's further advice assumes that the model
    is correct, and in an exercise the model is the likely fault.
    """
    namespace = getattr(function, "__globals__", None)
    stack = [
        (frame, linecache.getline(frame.f_code.co_filename, line_number).strip())
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_globals is namespace
    ]
    line = _truncate_text(stack[-1][1]) if stack else ""
    location = f" at `{line}`" if line else ""
    if _is_numeric_function_error(error) and any(_has_pyomo_local(frame) for frame, _ in stack):
        return f"{NUMERIC_FUNCTION_ADVICE} Your code stopped{location}."

    message = " ".join(str(error).split())
    summary = _truncate_text(re.split(r"(?<=\.) (?=[A-Z])", message)[0]).rstrip(".")
    if isinstance(error, EstimationError):
        return f"Your model has no estimate. {summary}. Compare it with the task, term by term."
    advice = "".join(f"{tip} " for text, tip in ADVICE_BY_ERROR_TEXT.items() if text in message)
    return f"{advice}Your code stopped{location} with {type(error).__name__}: {summary}."


def find_unused_arguments(function: Callable[..., Any], solution: Callable[..., Any]) -> list[str]:
    """Return the arguments that `function` never reads and `solution` does, paired by position."""
    if not inspect.isfunction(function):
        return []
    code, solution_code = function.__code__, solution.__code__
    used, required = find_names(code, "FAST|DEREF"), find_names(solution_code, "FAST|DEREF")
    pairs = zip(
        code.co_varnames[: code.co_argcount], solution_code.co_varnames[: solution_code.co_argcount]
    )
    return [name for name, counterpart in pairs if name not in used and counterpart in required]


def find_notebook_globals(function: Callable[..., Any]) -> list[str]:
    """Return the names of the global arrays, frames, lists and numbers that `function` reads."""
    if not inspect.isfunction(function):
        return []
    data_types = np.ndarray | pd.Series | pd.DataFrame | np.number | float | int | list
    names = find_names(function.__code__, "LOAD_GLOBAL") - {"pi"}
    return sorted(name for name in names if isinstance(function.__globals__.get(name), data_types))


def format_code_names(names: list[str]) -> str:
    """Return `names`, each between backticks, as a list in a sentence."""
    return format_list(f"`{name}`" for name in names)


def find_names(code: CodeType, opname_pattern: str) -> set[str]:
    """Return the operands of the instructions in `code` whose opname matches `opname_pattern`."""
    names: set[str] = set()
    for instruction in _iter_instructions(code):
        if re.search(opname_pattern, instruction.opname):
            operand = instruction.argval
            names.update(operand if isinstance(operand, tuple) else [operand])
    return names


def _iter_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:  # nested functions and generator expressions
        if isinstance(constant, CodeType):
            yield from _iter_instructions(constant)


def _is_numeric_function_error(error: Exception) -> bool:
    """Return whether `error` is a numeric function's rejection of an object that is no number."""
    if isinstance(error, AttributeError):  # a ufunc calls the object's method of the same name
        return isinstance(getattr(np, error.name or "", None), np.ufunc)
    pattern = "ufunc '(?!bitwise_xor)|loop of ufunc|Implicit conversion of Pyomo"
    return isinstance(error, TypeError) and re.search(pattern, str(error)) is not None


def _has_pyomo_local(frame: FrameType) -> bool:
    return any(type(value).__module__.startswith("pyomo.") for value in frame.f_locals.values())


def _truncate_text(text: str) -> str:
    return textwrap.shorten(text, MAX_MESSAGE_LENGTH)
