"""A user's function with the variables that it reads, so that it can be tried on other data.

Those are its `data` argument, its defaults, and the variables of its module and enclosing scopes,
also where its helper functions read them. A copy of the function gets the replacements.
"""

import copy
import dis
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.layout import ParameterLayout

MAX_CONTAINER_LENGTH = 4  # a list so short holds variables, as in data=[y, X]; a longer one, rows


@dataclass(frozen=True, eq=False)
class ModelFunction:
    """A likelihood or moment `function`, with the `data` that is passed to it, or None."""

    function: Callable[..., Any]
    data: Any
    layout: ParameterLayout

    def __call__(self, theta: Array) -> Any:
        return self.layout.bind_function(self.function, self.data)(theta.copy())

    @cached_property
    def variables(self) -> dict[str, Any]:
        """What the function reads, by name. These are the values that `map_variables` replaces."""
        return self._map_function(lambda x: x)[1]

    @cached_property
    def isolated(self) -> ModelFunction:
        """A copy with its own lists, so that a history of the calls does not record the trials."""
        return self.map_variables(lambda x: x.copy() if isinstance(x, list) else x)

    def map_variables(self, transform: Callable[[Any], Any]) -> ModelFunction:
        """Return a copy that reads `transform(x)` in place of each variable x."""
        return self._map_function(transform)[0]

    def select_rows(
        self, row_count: int, indices: Array, keeps_index: bool = False
    ) -> ModelFunction:
        """Return the function of the rows at `indices`, in each variable with `row_count` rows.

        With `keeps_index`, a frame's labels stay in their positions when its rows move.
        """

        def select_variable_rows(x: Any) -> Any:
            if type(x) is int and x == row_count:  # n = len(y)
                return len(indices)
            if count_rows(x) != row_count:
                return x
            if isinstance(x, pd.DataFrame | pd.Series):
                rows = x.iloc[indices]
                return rows.set_axis(x.index[: len(indices)]) if keeps_index else rows
            return x[indices] if isinstance(x, np.ndarray) else [x[i] for i in indices]

        return self.isolated.map_variables(select_variable_rows)

    def _map_function(
        self, transform: Callable[[Any], Any]
    ) -> tuple[ModelFunction, dict[str, Any]]:
        mapper = _VariableMapper(transform, _get_module(self.function))
        data = mapper.map_value(self.data, "data")
        function = mapper.map_value(self.function, "function")
        return replace(self, function=function, data=data), mapper.variables


def count_rows(x: Any) -> int:
    """Return the length of a frame, an array or a list; 0 for anything else."""
    is_array = isinstance(x, pd.DataFrame | pd.Series | np.ndarray) and x.ndim
    return len(x) if is_array or isinstance(x, list) else 0


def get_data_variables(data: Any) -> dict[str, Any]:
    """Return the entries of a dict, or else `data` itself, by name."""
    return dict(data) if isinstance(data, Mapping) else {"data": data}


def find_row_labels(variables: dict[str, Any], row_count: int) -> pd.Index | None:
    """Return the index of `data`, or else the one that all frames with `row_count` rows share."""
    indexes = {
        name: value.index
        for name, value in variables.items()
        if isinstance(value, pd.Series | pd.DataFrame) and len(value) == row_count
    }
    index = indexes.get("data", next(iter(indexes.values()), None))
    return index if "data" in indexes or all(i.equals(index) for i in indexes.values()) else None


@dataclass(frozen=True)
class _VariableMapper:
    """Applies `transform` inside containers, and inside the functions and objects of `module`."""

    transform: Callable[[Any], Any]
    module: str | None
    variables: dict[str, Any] = field(default_factory=dict)  # the arguments of `transform`
    copies: dict[int, Any] = field(default_factory=dict)  # by id of the original, to end cycles

    def map_value(self, x: Any, name: str) -> Any:
        if id(x) in self.copies:
            return self.copies[id(x)]
        if type(x) is dict:
            result = self.copies[id(x)] = {}
            result.update({key: self.map_value(value, str(key)) for key, value in x.items()})
            return result
        if isinstance(x, tuple) or (type(x) is list and len(x) <= MAX_CONTAINER_LENGTH):
            items = [self.map_value(item, f"{name}[{i}]") for i, item in enumerate(x)]
            return type(x)(*items) if hasattr(x, "_fields") else type(x)(items)
        if isinstance(x, partial):
            function, arguments, keywords = self.map_value((x.func, x.args, x.keywords), name)
            return partial(function, *arguments, **keywords)
        if isinstance(x, MethodType):
            return MethodType(*self.map_value((x.__func__, x.__self__), name))
        if isinstance(x, FunctionType) and x.__module__ == self.module:
            return self._copy_function(x)
        if type(x) is SimpleNamespace or (
            type(x).__module__ == self.module and hasattr(x, "__dict__")
        ):
            instance = self.copies[id(x)] = copy.copy(x)
            vars(instance).update(self.map_value(vars(x), name))
            return instance
        is_taken = self.variables.setdefault(name, x) is not x  # by a variable of another scope
        if is_taken:
            self.variables[f"{name} ({len(self.variables)})"] = x
        return self.transform(x)

    def _copy_function(self, function: FunctionType) -> FunctionType:
        code, cells = function.__code__, function.__closure__ or ()
        namespace = {"__name__": self.module, "__builtins__": function.__builtins__}
        result = FunctionType(code, namespace, closure=tuple(CellType() for _ in cells))
        self.copies[id(function)] = result
        for name in sorted(function.__globals__.keys() & _list_global_names(code)):
            namespace[name] = self.map_value(function.__globals__[name], name)
        for name, source, target in zip(code.co_freevars, cells, result.__closure__ or ()):
            with suppress(ValueError):  # a variable that has no value yet
                target.cell_contents = self.map_value(source.cell_contents, name)
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        result.__defaults__ = tuple(map(self.map_value, defaults, names))
        if function.__kwdefaults__:
            result.__kwdefaults__ = self.map_value(function.__kwdefaults__, "")
        vars(result).update(vars(function))
        return result


def _get_module(function: Any) -> str | None:
    return (
        _get_module(function.func)
        if isinstance(function, partial)
        else getattr(function, "__module__", None)
    )


@lru_cache(maxsize=256)
def _list_global_names(code: CodeType) -> frozenset[str]:
    """Return the global names that `code` reads, in its lambdas and generator expressions too."""
    instructions = dis.get_instructions(code)
    names = {i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    nested = (_list_global_names(c) for c in code.co_consts if isinstance(c, CodeType))
    return frozenset(names.union(*nested))
