"""Classify the variables of a design matrix, and track the dependencies between them."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data.columns import Column, ColumnKind, parse_column
from mlekit.data.frames import is_complete
from mlekit.data.model_frame import ModelFrame
from mlekit.errors import format_list, format_suggestion
from mlekit.inference.effects.relations import find_categories, find_products

MAX_DISCRETE_LEVELS = 20  # of a category whose dummies are candidate parts of a product


class Variables:
    """The variables of a model `frame`, excluding the `constant` and unparsable ones like dates.

    Attributes
    ----------
    columns : dict of Column
        Each variable as the model parses it.
    products : dict of Product
        The variables that are squares or products of others.
    dummies : dict of ndarray
        For each remaining 0/1 variable, a mask of the rows in which it is 1.
    categories : list of list of str
        The dummies, in mutually exclusive sets.
    evaluation_frame : ModelFrame
        The frame at which effects are evaluated: `frame`, unless `at` sets variables.
    """

    def __init__(self, frame: ModelFrame, constant: str | None) -> None:
        self.frame = self.evaluation_frame = frame
        parsed = {}
        for name in frame.variables.keys() - {constant}:
            with suppress(ValueError):
                parsed[name] = parse_column(frame.variables[name], name)
        numbers = {
            name: parsed[name].values.astype(float, copy=False)
            for name in frame.variables
            if name in parsed and parsed[name].kind is not ColumnKind.CATEGORY
        }
        # Other possible parts of a product: a computed factor, or the dummy of one level.
        self._parts: dict[str, tuple[str, int | None]] = {}
        for name, column in frame.columns.items():
            if (expression := frame.factors[name].expression) and expression.categorical_variable:
                parsed[expression.categorical_variable] = column
            if name not in frame.rowwise_factors or column.values.ndim > 1:
                continue
            if expression and not column.levels:
                self._parts[name] = name, None
            elif len(column.levels) <= MAX_DISCRETE_LEVELS:
                self._parts |= {f"{name}[{v}]": (name, j) for j, v in enumerate(column.levels)}
        self.columns = {name: parsed[name] for name in frame.variables if name in parsed}
        self.products = find_products(
            {name: x for name, x in numbers.items() if np.ptp(x) > 0},
            {part: self._get_part_values(part, frame.columns) for part in self._parts},
            {part: frame.factors[factor].variables for part, (factor, _) in self._parts.items()},
        )
        self.dummies = {
            name: x == 1
            for name, x in numbers.items()
            if name not in self.products and _is_dummy(x)
        }
        self.categories = find_categories(self.dummies)

    @property
    def notes(self) -> list[str]:
        """A note for each detected product and each set of mutually exclusive dummies."""
        products = [
            f"{name} is {f'{multiple:g} × ' * (multiple != 1)}{' × '.join(parts)} in every row, so "
            f"its effect is included in that of {format_list(self.find_source_variables([name]))}."
            for name, (multiple, parts) in self.products.items()
        ]
        return products + [
            f"{format_list(names)} are never 1 together, so they change as levels of one category."
            for names in self.categories
            if len(names) > 1
        ]

    def find_dependencies(self, factor: str) -> set[str]:
        """Return the variables on which `factor` depends, with products expanded to their parts."""
        return set(self.find_source_variables(self.frame.factors[factor].variables))

    def evaluate_factors(
        self, factors: list[str], changed: Mapping[str, Array]
    ) -> dict[str, Column]:
        """Evaluate `factors` with the variables in `changed` replaced and their products
        updated.
        """
        data = dict(self.evaluation_frame.variables)
        data |= {name: pd.Series(x, data[name].index, copy=False) for name, x in changed.items()}
        required = {variable for name in factors for variable in self.frame.factors[name].variables}
        for name in required & self.products.keys():
            multiple, parts = self.products[name]
            part_columns = self.frame.evaluate_factors(
                {self._parts[p][0] for p in parts if p in self._parts}, data
            )
            values = (
                self._get_part_values(p, part_columns)
                if p in self._parts
                else parse_column(data[p], p).values
                for p in parts
            )
            data[name] = pd.Series(math.prod(values, start=multiple), data[name].index)
        return self.frame.evaluate_factors(factors, data)

    def build_frame_at(self, at: Any) -> ModelFrame:
        """Return the frame with the variables in `at` set in every row, and their factors
        updated.
        """
        frame = self.frame
        if not (setting := parse_at(at, frame.variables, self)):
            return frame
        affected = [name for name in frame.factors if self.find_dependencies(name) & setting.keys()]
        if cross_row_factors := [name for name in affected if name not in frame.rowwise_factors]:
            raise ValueError(
                f"at= cannot set the variables of {cross_row_factors[0]}, which depends on other "
                "rows."
            )
        columns = self.evaluate_factors(affected, {name: x.array for name, x in setting.items()})
        if undefined := [name for name, column in columns.items() if not is_complete(column)]:
            raise ValueError(f"With these values of at=, {undefined[0]} is not a finite number.")
        variables, columns = {**frame.variables, **setting}, {**frame.columns, **columns}
        return replace(frame, variables=variables, columns=columns)

    def _get_part_values(self, part: str, columns: Mapping[str, Column]) -> Array:
        factor, level = self._parts[part]
        values = columns[factor].values
        return np.asarray(values if level is None else values == level, float)

    def find_source_variables(self, names: Iterable[str]) -> list[str]:
        roots: list[str] = []
        for name in names:
            for part in self.products[name].parts if name in self.products else [name]:
                is_computed = part in self._parts
                roots += (
                    self.frame.factors[self._parts[part][0]].variables if is_computed else [part]
                )
        return list(dict.fromkeys(roots))


def parse_at(at: Any, data: Mapping[str, pd.Series], variables: Variables) -> dict[str, pd.Series]:
    """Return the columns that `at` sets. Setting a dummy to 1 sets the rest of its category to
    0.
    """
    if at is None:
        return {}
    if not isinstance(at, Mapping | pd.Series):
        raise ValueError(f'at must be a dict of values, such as {{"age": 40}}, not {at!r:.80}.')
    values = dict(at.items())
    for name, value in at.items():
        if name not in data:
            raise ValueError(
                f"at names {name!r}, which is no variable of the model. "
                f"{format_suggestion(name, data)}"
            )
        if name in variables.products:
            parts = format_list(variables.find_source_variables([name]))
            raise ValueError(f"{name} follows from {parts} in every row. Set {parts} instead.")
        is_number = isinstance(value, Real | np.bool_) and math.isfinite(value)
        if data[name].dtype.kind in "biuf" and not is_number or np.ndim(value) or pd.isna(value):
            raise ValueError(
                f"at[{name!r}] must be one value of that column's type, not {value!r:.80}."
            )
        for names in variables.categories:
            if name in names and value == 1:
                values = {other: 0 for other in names if data[other].dtype.kind in "biuf"} | values
    return {name: _fill_column(data[name], name, value) for name, value in values.items()}


def _fill_column(column: pd.Series, name: str, value: Any) -> pd.Series:
    """Return `value` in every row, with the dtype of `column` if that can represent it."""
    if len(matching_rows := np.flatnonzero((column == value).fillna(False))):
        return column.iloc[np.full(len(column), matching_rows[0])].set_axis(column.index)
    if column.dtype.kind in "biuf":
        return pd.Series(float(value), column.index)
    if column.dtype.kind == "O" and not isinstance(value, Real):
        levels = column.dropna().unique()
        raise ValueError(f"{name} is never {value!r}. {format_suggestion(value, levels)}")
    return pd.Series(value, column.index)


def _is_dummy(x: Array) -> bool:
    zeros, ones = x == 0, x == 1
    return bool(zeros.any() and ones.any() and (zeros | ones | np.isnan(x)).all())
