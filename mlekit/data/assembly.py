"""The validated design, and its assembly from columns that may have missing values."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import frames
from mlekit.data.columns import Column, ColumnKind, check_unambiguous, parse_column
from mlekit.data.factor import Factor
from mlekit.data.model_frame import ModelFrame
from mlekit.data.model_matrix import Terms, build_model_matrix, check_terms, is_additive
from mlekit.data.numbers import align_column, get_row_labels
from mlekit.data.sample import (
    Sample,
    assemble_sample,
    check_total_weight,
    find_zero_weight_rows,
    parse_extra,
)
from mlekit.data.summary_rows import check_header_rows, check_summary_rows


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """An outcome `y` and a matrix `X` of finite floats, which share no memory with the input."""

    y: Array
    X: Array
    names: list[str]  # of the columns of X
    outcome: str
    index: pd.Index  # the labels of the rows that were kept
    intercept: int | None  # the index of the constant column
    variables: list[str]  # the columns that new data must have
    by_name: bool = True  # whether new data may be matched by column name
    by_position: bool = True  # whether new data may be matched by column position
    source_frame: ModelFrame | None = None  # None if X holds the variables untransformed
    dropped_count: int = 0  # rows with a missing value, excluding completely empty rows
    explicit_sample: Sample | None = None  # if clusters, counts, weights or periods were given
    offset: Array | None = None
    offset_column: str | None = None  # its name, if the offset was given by name
    notes: tuple[str, ...] = ()  # changes made to the data, for the summary's footer

    @cached_property
    def sampling(self) -> Sample:
        return self.explicit_sample or Sample(len(self.y))

    @property
    def groups(self) -> Array | None:
        """The cluster codes 0, …, G − 1, for a method that supports only one-way clustering."""
        if len(ways := self.sampling.groups) > 1:
            raise ValueError(
                "groups has two columns, but this method supports only one-way clustering. Pass "
                "one column."
            )
        return ways[0] if ways else None

    def times(self, factors: Array | None) -> Design:
        """Return the design with row i of y and X multiplied by `factors[i]`."""
        if factors is None:
            return self
        return replace(self, y=self.y * factors, X=self.X * factors[:, None])

    @cached_property
    def gram(self) -> Array:
        """XᵀX."""
        return self.X.T.dot(self.X)

    @cached_property
    def model_frame(self) -> ModelFrame:
        """The variables, factors and terms behind X."""
        if self.source_frame is not None:
            return self.source_frame
        columns = {name: x for name, x in zip(self.names, self.X.T) if name in self.variables}
        return ModelFrame(
            [(name,) if name in columns else () for name in self.names],
            {name: Factor(name, (name,)) for name in columns},
            {name: pd.Series(x, copy=False) for name, x in columns.items()},
            {name: Column(x) for name, x in columns.items()},
        )

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical factor, including its base."""
        columns = self.source_frame.columns if self.source_frame else {}
        return {
            name: list(map(str, column.levels))
            for name, column in columns.items()
            if column.kind is ColumnKind.CATEGORY
        }

    def build_matrix(self, new: Any = None) -> Array:
        """Return the design matrix of `new`, or X if that is None. An incomplete row is NaN."""
        return self.X if new is None else self.model_frame.build_new_matrix(self._to_frame(new))

    def label_predictions(self, predictions: Array, new: Any = None) -> pd.Series:
        """Return `predictions` as a series with the row labels of `new`, or else of the fit."""
        index = self.index if new is None else get_row_labels(new)
        if isinstance(new, pd.Series):
            index = self._to_frame(new).index
        return pd.Series(predictions, index, name=self.outcome)

    def _to_frame(self, new: Any) -> pd.DataFrame:
        return frames.to_prediction_frame(new, self.variables, self.by_name, self.by_position)


def assemble_design(
    outcome: Factor,
    terms: Terms,
    factors: Mapping[str, Factor],
    variables: Mapping[str, pd.Series],
    data: pd.DataFrame,
    extras: Mapping[str, Any],
    drop: bool,
    constant: str | None = None,
) -> Design:
    """Evaluate the factors, select the rows, and build the design matrix.

    `variables` share the index of `data`. The variable `constant`, if given, replaces the
    intercept.
    """
    empty = frames.find_empty_rows(variables[outcome.variables[0]], data)
    variables, extras = _drop_empty_rows(empty, variables), _drop_empty_rows(empty, extras)
    check_header_rows(variables.values())
    check_summary_rows(variables.values(), data[~empty] if empty.any() else data)
    extra_columns = parse_extras(extras)
    y = outcome.fit(variables, extra_columns, ColumnKind.NUMBER)
    if y.levels:
        raise ValueError(f"The outcome {outcome.name} must be one column of numbers.")
    columns = {name: factor.fit(variables, extra_columns) for name, factor in factors.items()}
    checked = {outcome.name + " (the outcome)" * (outcome.name in columns): y} | columns
    checked |= {name + "=" * (name in checked): column for name, column in extra_columns.items()}
    check_unambiguous(checked.values())
    all_labels = variables[outcome.variables[0]].index
    rows = frames.select_complete_rows(checked, all_labels, drop)
    index, notes = all_labels[rows], [column.note for column in checked.values() if column.note]
    categorical_variables = {
        factor.expression.categorical_variable for factor in factors.values() if factor.expression
    }
    numeric_variables = (
        v for v, x in variables.items() if x.dtype.kind in "iuf" and v not in categorical_variables
    )
    notes += frames.describe_missing_codes(
        (v, parse_column(variables[v], v).values[rows]) for v in numeric_variables
    )
    if dropped_count := len(all_labels) - len(index):
        count = f"{dropped_count:,} row{'s' * (dropped_count > 1)} of {len(all_labels):,}"
        notes.append(f"{count} had missing values and went unused.")
    kept_extras = {name: column.select_rows(rows) for name, column in extra_columns.items()}
    if (has_zero_weight := find_zero_weight_rows(kept_extras)).any():
        check_total_weight(has_zero_weight)
        rows, index = np.arange(len(all_labels))[rows][~has_zero_weight], index[~has_zero_weight]

    columns = {name: column.drop_unused_levels(rows) for name, column in columns.items()}
    check_terms(terms, columns, len(index))
    variable_names = list(dict.fromkeys(v for factor in factors.values() for v in factor.variables))
    frame = None
    if not is_additive(terms, columns) or any(factor.expression for factor in factors.values()):
        kept_variables = {name: variables[name].iloc[rows].copy() for name in variable_names}
        kept_columns = {name: column.select_rows(rows) for name, column in columns.items()}
        frame = ModelFrame(terms, factors, kept_variables, kept_columns, constant is not None)
    X, names = build_model_matrix(terms, columns, len(index), rows)
    intercept = 0 if () in terms else None
    if constant is not None:
        X, names, intercept = X[:, 1:], names[1:], names.index(constant, 1) - 1
    design = Design(
        np.array(y.values[rows], float), X, names, outcome.name, index, intercept, variable_names,
        source_frame=frame, dropped_count=dropped_count, notes=tuple(notes),
    )  # fmt: skip
    return with_extras(
        design, {name: column.select_rows(rows) for name, column in extra_columns.items()}
    )


def align_extras(
    extras: Mapping[str, Any], index: pd.Index, index_owner: str
) -> dict[str, pd.Series]:
    """Return `extras`, such as `groups` and `offset`, as series on `index`."""
    for name, value in extras.items():
        if isinstance(value, str):
            raise ValueError(f"{name}={value!r} names a column, so it needs data=.")
    return {name: align_column(value, name, index, index_owner) for name, value in extras.items()}


def parse_extras(extras: Mapping[str, pd.Series]) -> dict[str, Column]:
    return {name: parse_extra(series, name) for name, series in extras.items()}


def with_extras(design: Design, extras: Mapping[str, Column]) -> Design:
    if extras:
        design = replace(design, explicit_sample=assemble_sample(extras, design.index))
    if "offset" in extras:
        design = replace(design, offset=extras["offset"].values.astype(float))
    return design


def _drop_empty_rows(empty: Array, columns: Mapping[str, pd.Series]) -> Mapping[str, pd.Series]:
    if empty.all():
        raise ValueError("The data are empty: no row has a value.")
    if not empty.any():
        return columns
    kept = {name: column[~empty] for name, column in columns.items()}
    for name, column in columns.items():
        if column.dtype.kind == "O" and column[empty].notna().any():
            with suppress(ValueError, TypeError):  # whitespace in those rows made the column text
                kept[name] = pd.to_numeric(kept[name])
    return kept
