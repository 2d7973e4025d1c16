"""Named parameters of any shape, flattened into the one vector θ that the solvers work on."""

import inspect
import pickle
from annotationlib import Format
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.errors import format_list, format_suggestion
from mlekit.optimize.bounds import is_pair, parse_bounds
from mlekit.terms import find_term

MAX_PARAMETERS = 500


@dataclass(frozen=True)
class ParameterLayout:
    """The name of each element of θ, and the indices of each argument of the user's function.

    If `indices_by_name` is empty, the function takes the whole vector. `labels` has the index of
    each argument whose start is a Series; the key of a whole vector is "".

    >>> ParameterLayout.from_start({"beta": [0, 0], "sigma": 1}).names
    ('beta[0]', 'beta[1]', 'sigma')
    """

    names: tuple[str, ...]
    indices_by_name: Mapping[str, Array] = field(default_factory=dict)
    labels: Mapping[str, list[str]] = field(default_factory=dict)

    @classmethod
    def from_start(cls, start: Any, names: Sequence[str] | None = None) -> ParameterLayout:
        """Return the layout of `start`, a dict by argument or a vector."""
        default_names: list[str] = []
        indices_by_name, labels = {}, {}
        if isinstance(start, Mapping):
            for key, value in start.items():
                name, array = str(key), _to_finite_array(value, f"start[{key!r}]")
                indices = np.arange(array.size).reshape(array.shape)
                indices_by_name[name], labels[name] = (
                    len(default_names) + indices,
                    _get_labels(value),
                )
                subscripts = labels[name] or [
                    ",".join(map(str, i)) for i in np.ndindex(array.shape)
                ]
                default_names += [f"{name}[{i}]" if array.ndim else name for i in subscripts]
        else:
            array = _to_finite_array(start, "start")
            if array.size != max(array.shape, default=1):
                raise ValueError(
                    f"start has shape {array.shape}, but must be a vector, or a dict such as "
                    '{"B": matrix}. For several starts, use starts=.'
                )
            labels[""] = _get_labels(start)
            default_names = labels[""] or [f"theta[{j}]" for j in range(array.size)]
        if not 0 < len(default_names) <= MAX_PARAMETERS:
            raise ValueError(
                f"start has {len(default_names)} parameters; the limit is 1 to {MAX_PARAMETERS}."
            )
        return cls(_validate_names(names, default_names), indices_by_name, labels)

    def flatten(self, start: Any) -> Array:
        """Return `start`, a dict by argument or a plain vector, as θ."""
        if isinstance(start, Mapping) and self.indices_by_name:
            values = {str(key): value for key, value in start.items()}
            if values.keys() != self.indices_by_name.keys():
                raise ValueError(
                    f"Each start must give {format_list(self.indices_by_name)}, not "
                    f"{format_list(start)}."
                )
            arrays = [_to_finite_array(values[k], f"start[{k!r}]") for k in self.indices_by_name]
            theta = np.concatenate(arrays, axis=None)
        else:
            theta = _to_finite_array(start, "start").ravel()
        if len(theta) != len(self.names):
            raise ValueError(f"A start has {len(theta)} values for {len(self.names)} parameters.")
        return theta

    def unflatten(self, theta: Array) -> Any:
        """Return `theta` in the form of the start: a dict by argument, or a vector."""

        def attach_labels(name: str, array: Array) -> Any:
            if self.labels.get(name):
                return pd.Series(array, self.labels[name])
            return array if array.ndim else float(array)

        arguments = {k: attach_labels(k, theta[i]) for k, i in self.indices_by_name.items()}
        return arguments or attach_labels("", theta.copy())

    def bind_function(
        self, function: Callable[..., Any], data: Any = None, nan_on_error: bool = False
    ) -> VectorFunction:
        """Return the user's `function` as a function of θ, with any `data` as its argument."""
        arguments = [(k, i if i.ndim else int(i)) for k, i in self.indices_by_name.items()]
        if data is not None and callable(function):
            function = partial(function, data=data)
        return VectorFunction(function, arguments, nan_on_error)

    def validate_signature(self, function: Callable[..., Any], data: Any = None) -> None:
        """Raise a TypeError unless `function` takes the start's arguments, and any `data`."""
        try:
            signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        except ValueError:  # a compiled function has no signature
            return
        keywords = {**self.indices_by_name, **({} if data is None else {"data": data})}
        try:
            signature.bind(*[None] * (not self.indices_by_name), **keywords)
        except TypeError:
            names = format_list(self.indices_by_name)
            provided = f"gives {names}" if names else "is one vector"
            raise TypeError(
                f"The function takes {format_list(signature.parameters) or 'no arguments'}, but "
                f"the start {provided}{', and there is data=' * (data is not None)}. Give a dict "
                "with a start for each argument, or a vector for a function of one argument. "
                "Whatever you pass as data= goes to an argument named data."
            ) from None

    def parse_bounds(self, bounds: Any) -> tuple[Array, Array]:
        """Return lower and upper bounds from a dict by name, or from a pair for each element."""
        if not isinstance(bounds, Mapping):
            return parse_bounds(bounds, self.names)
        pairs: list[Any] = [None] * len(self.names)
        lookup = {name: np.array(j) for j, name in enumerate(self.names)} | {**self.indices_by_name}
        for name, value in bounds.items():
            if (name := find_term(name, lookup)) not in lookup:
                raise ValueError(
                    f"bounds names {name!r}, which is no parameter. "
                    f"{format_suggestion(name, lookup)}"
                )
            indices = lookup[name].ravel()
            is_list = np.iterable(value) and not isinstance(value, str) and not is_pair(value)
            if is_list and len(value) != len(indices):
                raise ValueError(
                    f"The bounds of {name} must be one (lower, upper) pair, or one for each of "
                    f"its {len(indices)} elements."
                )
            for j, pair in zip(indices, value if is_list else [value] * len(indices)):
                pairs[j] = pair
        return parse_bounds(pairs, self.names)


@dataclass(frozen=True)
class VectorFunction:
    """Calls `function` with θ, or with its slices as keyword `arguments`.

    With `nan_on_error`, a ValueError gives NaN: that is how math.log and SciPy's multivariate
    densities report a trial point outside their domain.
    """

    function: Callable[..., Any]
    arguments: list[tuple[str, Any]]
    nan_on_error: bool

    def __call__(self, theta: Array) -> Any:
        try:
            if not self.arguments:
                return self.function(theta)
            return self.function(**{name: theta[indices] for name, indices in self.arguments})
        except ValueError:
            if self.nan_on_error:
                return np.nan
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle would store only the name of a notebook's function, which no other process has.
        import cloudpickle

        pickled = cloudpickle.dumps(self.function)
        return _restore_function, (pickled, self.arguments, self.nan_on_error)


def _restore_function(pickled: bytes, *fields: Any) -> VectorFunction:
    return VectorFunction(pickle.loads(pickled), *fields)


def _validate_names(names: Any, default_names: list[str]) -> tuple[str, ...]:
    if not (names is None or np.iterable(names)):
        raise ValueError(f"names must be a list with a name for each parameter, not {names!r}.")
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    names = tuple(default_names if names is None else map(str, names))
    if len(names) != len(default_names):
        raise ValueError(f"There are {len(names)} names for {len(default_names)} parameters.")
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Each parameter needs its own name, but {format_list(repeated)} repeats.")
    return names


def _get_labels(value: Any) -> list[str]:
    is_labelled = isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex)
    return [str(label) for label in value.index] if is_labelled else []


def _to_finite_array(value: Any, name: str) -> Array:
    try:
        array = np.array(value, dtype=float)
    except TypeError, ValueError:
        raise ValueError(
            f"{name} must be a number or an array of numbers, not {value!r}."
        ) from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but it is {value!r}.")
    return array
