"""Derivatives and level changes of the design matrix, from which marginal effects follow."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.data.assembly import Design
from mlekit.data.columns import ColumnKind, parse_column
from mlekit.inference.effects.variables import Variables

# Fractions of a variable's range, down to rounding error.
RELATIVE_STEPS = 10.0 ** -np.arange(4, 16)
KINK_RTOL = 0.01  # relative difference of the one-sided derivatives that indicates a kink
DERIVATIVE_RTOL = 1e-5  # relative change between two step sizes at convergence
NOISY_DERIVATIVE_RTOL = 1e-3  # the same, once rounding error makes smaller steps less accurate


class DesignDerivative(NamedTuple):
    """∂X/∂x for a continuous variable x, NaN where undefined. It is zero outside `columns`."""

    label: str
    columns: Array
    dX: Array


class LevelChange(NamedTuple):
    """X with a discrete variable at its base level in every row, and at another level.

    Both are zero outside `columns`, so the cost of a level is independent of the level count.
    """

    label: str
    columns: Array
    X_base: Array
    X_level: Array


class Contrast(NamedTuple):
    """Variables that change together, from their values in row `base` to those in `rows`."""

    names: list[str]
    base: int
    rows: dict[str, int]  # by label


def select_effect_variables(design: Design, at: Any = None) -> Variables:
    """Return the variables that have marginal effects, with the values in `at` set.

    A factor with no derivative by any variable (a step, a lag, a date part) becomes a variable.
    """
    frame = design.model_frame
    frame.check_unchanged()
    constant = None if design.intercept is None else design.names[design.intercept]
    variables = Variables(frame, constant)
    step_factors = [name for name in frame.factors if not _has_effect_path(variables, name)]
    evaluation_frame = variables.build_frame_at(at)
    if step_factors:
        variables = Variables(frame.with_factors_as_variables(step_factors), constant)
        evaluation_frame = (
            variables.frame
            if evaluation_frame is frame
            else evaluation_frame.with_factors_as_variables(step_factors)
        )
    variables.evaluation_frame = evaluation_frame
    return variables


def build_counterfactuals(variables: Variables) -> Iterator[DesignDerivative | LevelChange]:
    """Yield a derivative for each continuous variable, and a change for each discrete level."""
    for contrast in build_contrasts(variables):
        yield from (
            _build_design_derivative(variables, contrast)
            if isinstance(contrast, str)
            else _build_level_changes(variables, *contrast)
        )


def build_contrasts(variables: Variables) -> Iterator[str | Contrast]:
    """Yield the name of each continuous variable, and a `Contrast` for each discrete one."""
    category_of = {name: names for names in variables.categories for name in names}
    for name, column in variables.columns.items():
        names = category_of.get(name, [name])
        if name in variables.products or name != names[0]:
            continue
        if column.kind is ColumnKind.CATEGORY and len(names) == 1:
            codes, first_rows = np.unique(column.values, return_index=True)
            rows = {
                f"{name}[T.{column.levels[j]}]": row
                for j, row in zip(codes, first_rows.tolist())
                if j >= 0
            }
            base_label = f"{name}[T.{getattr(column.contrasts, 'base', None)}]"
            base = rows.pop(base_label if base_label in rows else next(iter(rows)))
            yield Contrast(names, base, rows)
        elif name in variables.dummies:
            rows = dict(_locate_dummy(variables, dummy) for dummy in names)
            base_rows = np.flatnonzero(
                ~np.any([variables.dummies[dummy] for dummy in names], axis=0)
            )
            base = int(base_rows[0]) if len(base_rows) else rows.pop(next(iter(rows)))
            yield Contrast(names, base, rows)
        else:
            yield name


def _locate_dummy(variables: Variables, dummy: str) -> tuple[str, int]:
    """Return the label of `dummy`, and the index of a row in which it is 1."""
    column, row = variables.columns[dummy], int(np.argmax(variables.dummies[dummy]))
    return f"{dummy}[T.{column.levels[column.values[row]]}]" if column.levels else dummy, row


def _build_level_changes(
    variables: Variables, names: list[str], base: int, rows: dict[str, int]
) -> Iterator[LevelChange]:
    """Set the variables `names` in every row to their values in row `base`, then in `rows`.

    Each column of X is a product of two parts: W, from the factors of those variables alone, has
    a row for each level; U, from the other factors, has a row for each observation.
    """
    frame, n, changed_names = variables.frame, len(variables.columns[names[0]].values), set(names)
    pure = {name for name in frame.factors if variables.find_dependencies(name) <= changed_names}
    mixed = [
        name
        for name in frame.factors.keys() - pure
        if variables.find_dependencies(name) & changed_names
    ]
    level_rows = np.array([base, *rows.values()])
    at_levels = {
        name: column.select_rows(level_rows) if name in pure else column.make_ones(len(level_rows))
        for name, column in frame.columns.items()
    }
    W = frame.build_matrix(at_levels, len(level_rows))

    def build_row_part(row: int) -> Array:
        changed = {name: frame.variables[name].array[np.full(n, row)] for name in names if mixed}
        ones = {name: frame.columns[name].make_ones(n) for name in pure}
        return variables.evaluation_frame.build_matrix(
            ones | variables.evaluate_factors(mixed, changed), n
        )

    U_base = build_row_part(base)
    for (label, row), w in zip(rows.items(), W[1:]):
        U, columns = (
            build_row_part(row) if mixed else U_base,
            np.flatnonzero((W[0] != 0) | (w != 0)),
        )
        change = LevelChange(
            label, columns, U_base[:, columns] * W[0, columns], U[:, columns] * w[columns]
        )
        if (change.X_base != change.X_level).any():  # otherwise the level equals the base
            yield change


def _build_design_derivative(variables: Variables, variable: str) -> Iterator[DesignDerivative]:
    """Apply the product rule: X is linear in each factor, so substitute each one's derivative."""
    frame = variables.evaluation_frame
    total: dict[int, Array] = {}
    ones = {name: column.make_ones(1) for name, column in frame.columns.items()}
    for name, column in frame.columns.items():
        if (derivative := _differentiate_factor(variables, name, variable)).any():
            dX = frame.build_matrix({name: replace(column, values=derivative)}, len(derivative))
            zeroed_row = frame.build_matrix(
                ones | {name: replace(ones[name], values=0 * ones[name].values)}, 1
            )
            for j in np.flatnonzero(
                zeroed_row[0] == 0
            ).tolist():  # the columns that hold the factor
                total[j] = total.get(j, 0) + dX[:, j]
    if total:
        yield DesignDerivative(
            variable, np.array(list(total)), np.column_stack(list(total.values()))
        )


def _has_effect_path(variables: Variables, factor: str) -> bool:
    """Test whether `factor` depends on a discrete variable or has a nonzero derivative."""
    if variables.frame.factors[factor].expression is None:
        return True
    return factor in variables.frame.rowwise_factors and any(
        name in variables.dummies
        or variables.columns[name].kind is ColumnKind.CATEGORY
        or np.nan_to_num(_differentiate_factor(variables, factor, name)).any()
        for name in variables.find_dependencies(factor) & variables.columns.keys()
    )


def _differentiate_factor(variables: Variables, factor: str, variable: str) -> Array:
    column, x = variables.frame.columns[factor], variables.columns[variable].values
    if column.kind is not ColumnKind.NUMBER or variable not in variables.find_dependencies(factor):
        return np.zeros(1)
    if factor == variable:
        return np.ones(len(x))
    is_set = (
        variables.evaluation_frame.variables[variable] is not variables.frame.variables[variable]
    )
    points = (
        parse_column(variables.evaluation_frame.variables[variable], variable).values
        if is_set
        else x
    )
    return differentiate_rows(
        lambda x: variables.evaluate_factors([factor], {variable: x})[factor].values,
        points.astype(float),
        x,
    )


def differentiate_rows(f: Callable[[Array], Array], x: Array, observed: Array) -> Array:
    """Differentiate `f` in each row by finite differences, shrinking the step until convergence.

    Steps stay within the range of `x` and `observed`, outside which a spline is undefined. At a
    kink or a discontinuity, the one-sided derivative of smaller magnitude is used.
    """
    centre, low, high = f(x).T, np.nanmin([x, observed]), np.nanmax([x, observed])
    if low == high:
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    derivative = previous = previous_change = np.full(centre.shape, np.nan)
    with np.errstate(all="ignore"):
        for step in (high - low) * RELATIVE_STEPS:
            ends = [np.clip(x + sign * step, low, high) for sign in (-1, 1)]
            left, right = ((f(end).T - centre) / (end - x) for end in ends)
            one_sided = np.where(np.isnan(right) | (abs(left) < abs(right)), left, right)
            is_smooth = abs(left - right) <= KINK_RTOL * abs(left + right)
            current = np.where(np.isnan(x), 0, np.where(is_smooth, (left + right) / 2, one_sided))
            current = np.where(np.isnan(centre), 0, current)
            mean_magnitude = np.nan_to_num(abs(current), posinf=0).mean()
            change, magnitude = abs(current - previous), abs(current) + mean_magnitude
            is_noisy = (previous_change < change) & (
                previous_change <= NOISY_DERIVATIVE_RTOL * magnitude
            )
            estimate = np.select(
                [is_noisy, change <= DERIVATIVE_RTOL * magnitude], [previous, current], np.nan
            )
            derivative = np.where(np.isnan(derivative), estimate, derivative)
            previous, previous_change = current, change
            if not np.isnan(derivative).any():
                break
    return derivative.T
