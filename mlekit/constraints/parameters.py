"""The `p` that a user's constraint or function receives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mlekit.arrays import Array
from mlekit.errors import format_list, format_suggestion
from mlekit.terms import find_term

Blocks = Mapping[str, Array]


class Parameters(NDArrayOperatorsMixin):
    """An array of numbers or symbols that can also be indexed by parameter name.

    `blocks` gives the indices of each vector or matrix parameter, in its shape.

    >>> p = Parameters(np.array([1.0, 2, 3]), ["b[0]", "b[1]", "s"], {"b": np.arange(2)})
    >>> print(p["b"], p["b[1]"], p[-1], np.sum(p))
    [1. 2.] 2.0 3.0 6.0
    """

    def __init__(self, values: Array, names: Sequence[str], blocks: Blocks | None = None) -> None:
        self._values, self._names = values, names
        self._indices: dict[str, Any] = {**(blocks or {}), **{n: j for j, n in enumerate(names)}}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._values[self._get_index(key)]
        if isinstance(key, list | tuple) and any(isinstance(item, str) for item in key):
            key = np.hstack([self._get_index(k) if isinstance(k, str) else k for k in key])
        try:
            return self._values[key]
        except IndexError, TypeError, ValueError:
            raise ValueError(
                f"There is no p[{key!r}]. Give a name, or a position from 0 to {len(self) - 1}: "
                f"the parameters are {format_list(self._names, max_items=20)}."
            ) from None

    def _get_index(self, name: str) -> Any:
        if (
            name not in self._indices
            and (name := find_term(name, self._indices)) not in self._indices
        ):
            raise make_unknown_parameter_error(name, list(self._indices))
        return self._indices[name]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        # A parameter named `shape` or `mean` takes precedence over the array's attribute.
        if name not in self._indices:
            if name in ("values", "names"):
                return getattr(self, f"_{name}")
            if hasattr(np.ndarray, name):
                return getattr(self._values, name)
        return self[name]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values, dtype=dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)
        return getattr(ufunc, method)(*_unwrap_parameters(inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return function(
            *_unwrap_parameters(args),
            **{key: _unwrap_parameters(value) for key, value in kwargs.items()},
        )

    def __repr__(self) -> str:
        return f"Parameters({', '.join(self._names)})"


def make_unknown_parameter_error(name: str, names: Sequence[str]) -> ValueError:
    return ValueError(f"There is no parameter named {name!r}. {format_suggestion(name, names)}")


def _unwrap_parameters(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_unwrap_parameters, argument))
    return argument._values if isinstance(argument, Parameters) else argument
