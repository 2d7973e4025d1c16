"""A factor, such as `educ` or `np.log(wage)`, and its evaluation on the fit's data or new data."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import text
from mlekit.data.columns import Column, ColumnKind, parse_categories, parse_column
from mlekit.data.expression import Expression, Scope, parse_expression
from mlekit.data.frames import find_column, find_matching_labels
from mlekit.data.numbers import to_series
from mlekit.data.transforms import Categories, get_formula_namespace
from mlekit.errors import format_suggestion

HANDLES_MISSING = re.compile(
    r"\b(fillna|[bf]fill|is(na|nan|null|finite)|not(na|null)|nan_to_num)\b"
)
MAX_REPEATED_ROWS = 20_000_000
MUTABLE = list | dict | set | np.ndarray | pd.Series | pd.DataFrame
FOREIGN_FUNCTION_HINTS = {  # names from R and Stata
    "offset": "Pass it as offset=.",
    "ln": "The natural logarithm is log.",
    "factor": "Categories are marked with C.",
}


class Binding(NamedTuple):
    """The value of a name in an expression, its missing rows, and any ambiguity in its labels."""

    value: Any
    is_missing: Any = False
    ambiguity: str = ""


@dataclass(frozen=True, eq=False)
class Factor:
    """One variable of the data or, with an `expression`, a function of several."""

    name: str
    variables: tuple[str, ...]
    expression: Expression | None = None
    context: Mapping[tuple[str, bool], Any] = field(default_factory=dict)  # the caller's variables
    state: dict[Any, Any] = field(default_factory=dict)  # fitted, such as a spline's knots

    def fit(
        self,
        variables: Mapping[str, pd.Series],
        extras: Mapping[str, Column],
        kind: ColumnKind | None = None,
    ) -> Column:
        """Evaluate the factor, fitting its `state` under the weights and periods in `extras`."""
        if self.expression is None or not extras:
            return self.evaluate(variables, kind)
        index = variables[self.variables[0]].index
        counts, weights = _get_multiplicities(extras, len(index))
        lag_options = {
            option: pd.Series(extras[name].values, index).mask(extras[name].find_missing())
            for name, option in [("time", "time"), ("unit", "by")]
            if name in extras
        }
        unweighted_calls: list[str] = []
        column = self.evaluate(
            variables, kind, lag_options=lag_options, unweighted_calls=unweighted_calls,
            weights=counts * weights if extras.keys() & {"counts", "weights"} else None,
        )  # fmt: skip
        if not unweighted_calls or (counts == 1).all():
            return column
        # Knots, quantiles and the like have no weighted form: fit them on the repeated rows.
        if counts.sum() > MAX_REPEATED_ROWS:
            raise ValueError(
                f"{self.name} depends on all {counts.sum():,.0f} observations of counts; the limit "
                f"is {MAX_REPEATED_ROWS:,}. Give its knots or constants as numbers."
            )
        rows = np.repeat(np.arange(len(index)), counts.round().astype(int))
        self.state.clear()
        repeated = {v: variables[v].iloc[rows].reset_index(drop=True) for v in self.variables}
        self.evaluate(repeated, kind, weights=weights[rows])
        return self.evaluate(variables, kind, lag_options=lag_options)

    def evaluate(
        self, variables: Mapping[str, pd.Series], kind: ColumnKind | None = None, **options: Any
    ) -> Column:
        """Evaluate the factor as a column of `kind`, if given. `options` are fields of `Scope`."""
        first = variables[self.variables[0]]
        if (expression := self.expression) is None:
            return _parse_as_kind(first, self.name, kind)
        bindings = [self._resolve_name(use, variables, expression) for use in expression.names]
        masks = [np.zeros(len(first), bool) | x.is_missing for x in bindings]
        scope = Scope([x.value for x in bindings], masks, self.state, **options)
        column = _to_column(
            self._evaluate_expression(expression, scope, variables), self.name, first.index, kind
        )
        if column.kind is ColumnKind.CATEGORY and len(
            {*map(text.casefold_label, column.levels)}
        ) == len(column.levels):
            column = replace(
                column, levels=_match_literal_spelling(column.levels, expression.literals)
            )
        if ".str." not in self.name:  # a string method may resolve the ambiguity
            column = replace(
                column, ambiguity=max(column.ambiguity, *(x.ambiguity for x in bindings))
            )
        # A comparison converts NaN to False, so missing values are propagated explicitly.
        unlagged_masks = [
            rows for j, rows in enumerate(scope.missing_masks) if j not in expression.lagged_uses
        ]
        is_missing = np.any(unlagged_masks + scope.lag_missing_masks, axis=0)
        if HANDLES_MISSING.search(self.name) or not is_missing.any():
            return column
        missing_value = -1 if column.kind is ColumnKind.CATEGORY else np.nan
        return replace(column, values=np.where(is_missing, missing_value, column.values.T).T)

    def _resolve_name(
        self, use: tuple[str, bool], variables: Mapping[str, pd.Series], expression: Expression
    ) -> Binding:
        """Resolve one use of a name. A variable is parsed as it would be outside an expression."""
        name, called = use
        if called or name not in self.variables:
            return Binding(
                self.context[use] if use in self.context else get_formula_namespace()[name]
            )
        series = variables[name]
        if name == expression.categorical_variable:
            return Binding(series)
        try:
            column = parse_column(series, name)
        except ValueError:  # dates or formatted text, which the expression may convert
            return Binding(series, series.isna().to_numpy())
        categorical = isinstance(series.dtype, pd.CategoricalDtype)
        case_matters = self.state.setdefault(use, categorical or bool(column.ambiguity))
        if categorical:
            return Binding(series, column.find_missing())
        if column.kind is ColumnKind.CATEGORY:
            levels = _match_literal_spelling(
                column.levels, [] if case_matters else expression.literals
            )
            values = np.array([*levels, np.nan], object)[column.values]
        elif column.kind is ColumnKind.BOOLEAN:
            values = column.values == 1
        else:
            # Small integer types overflow silently.
            values = column.values.astype(float, copy=False)
        return Binding(
            pd.Series(values, series.index, copy=False), column.find_missing(), column.ambiguity
        )

    def _evaluate_expression(
        self, expression: Expression, scope: Scope, variables: Mapping[str, pd.Series]
    ) -> Any:
        try:
            with np.errstate(all="ignore"):
                return eval(expression.source, {"scope": scope})
        except Exception as error:
            for name in self.variables:  # a variable that was read as text is the likely cause
                if name not in expression.label_variables and variables[name].dtype.kind == "O":
                    parse_column(variables[name], name, allow_categories=False)
            raise ValueError(f"{self.name} cannot be computed: {error}") from error


def bind_factor(source: str, data: pd.DataFrame, caller: Mapping[str, Any]) -> Factor:
    """Resolve each name in `source` to a column, a variable of `caller`, or a built-in function."""
    expression, variables = parse_expression(source), []
    context: dict[tuple[str, bool], Any] = {}
    for name, called in expression.names:
        caller_value = caller.get(name)
        if called:
            # math.log does not accept arrays, and I and C are common names of matrices.
            from_math = getattr(caller_value, "__module__", "") == "math"
            if callable(caller_value) and name not in ("I", "C") and not from_math:
                context[name, called] = caller_value
            elif name not in get_formula_namespace():
                advice = FOREIGN_FUNCTION_HINTS.get(name) or format_suggestion(
                    name, get_formula_namespace()
                )
                raise ValueError(f"In {source}, there is no function {name}. {advice}")
        elif find_matching_labels(data, name) or name in data.index.names:
            variables.append(name)
        elif getattr(caller_value, "shape", None) in ((len(data),), (len(data), 1)):
            raise ValueError(
                f"{source} uses {name}, which is a Python variable but not a column of the data. "
                f"Add it, as in data.assign({name}={name})."
            )
        elif name in caller and name not in ("np", "pd", "contr"):
            context[name, called] = (
                copy.deepcopy(caller_value) if isinstance(caller_value, MUTABLE) else caller_value
            )
        elif name not in get_formula_namespace():
            find_column(data, name)
    if not variables:
        for name in (name for name, called in context if not called):
            find_column(data, name)
        raise ValueError(f"{source} uses no column of the data.")
    return Factor(source, tuple(dict.fromkeys(variables)), expression, context)


def _get_multiplicities(extras: Mapping[str, Column], row_count: int) -> tuple[Array, Array]:
    """Return the counts, and the weights scaled to mean one. Invalid values count as zero."""
    counts, weights = (
        np.nan_to_num(extras[name].values.astype(float), posinf=0).clip(0)
        if name in extras
        else np.ones(row_count)
        for name in ("counts", "weights")
    )
    counts = np.where(weights > 0, counts, 0)
    return counts, weights * counts.sum() / (counts @ weights or 1)


def _match_literal_spelling(levels: Sequence[Any], literals: list[str]) -> list[Any]:
    """Respell `levels` like the expression's `literals`, so that sex == "male" matches "Male"."""
    literal_by_key = {text.casefold_label(literal): literal for literal in literals}
    return [
        literal_by_key.get(text.casefold_label(v), v)
        if isinstance(v, str) and v not in literals
        else v
        for v in levels
    ]


def _to_column(result: Any, name: str, index: pd.Index, kind: ColumnKind | None) -> Column:
    values = result.values if isinstance(result, Categories) else result
    if isinstance(values, dict) or np.ndim(values) == 2:
        values = _expand_basis(values, index)
    reordered = isinstance(values, pd.Series) and not values.index.equals(index)
    if reordered or np.ndim(values) == 0 or len(values) != len(index):
        raise ValueError(f"{name} must give one value for each row of the data, in order.")
    if isinstance(result, Categories):
        column = parse_categories(to_series(values, name), name)
        if result.levels is not None:
            column = column.map_to_levels(list(result.levels), name)
        return replace(column, contrasts=result.contrasts)
    if isinstance(values, pd.DataFrame):
        spans = values.shape[1] > 1 and np.allclose(values.dropna().sum(axis=1), 1)
        return Column(values.to_numpy(float), levels=list(values), spans_intercept=spans)
    return _parse_as_kind(to_series(values, name), name, kind)


def _expand_basis(basis: Any, index: pd.Index) -> pd.DataFrame:
    """Return a matrix or dict of columns as a frame, with formulaic's names for the columns."""
    from formulaic import model_matrix

    if isinstance(basis, dict | pd.DataFrame):
        return pd.DataFrame(dict(basis), index)
    matrix = model_matrix(
        "0 + x", pd.DataFrame(index=index), context={"x": basis}, na_action="ignore"
    )
    return pd.DataFrame(matrix.to_numpy(), index, [label[2:-1] for label in matrix.columns])


def _parse_as_kind(series: pd.Series, name: str, kind: ColumnKind | None) -> Column:
    if kind is ColumnKind.CATEGORY:
        return parse_categories(series, name)
    return parse_column(series, name, allow_categories=kind is None)
