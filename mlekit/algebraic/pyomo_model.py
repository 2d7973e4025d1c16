"""Reduce a user's Pyomo model to a function of its structural parameters, under constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.core as pyo
from scipy import sparse

from mlekit.algebraic.arrays import Members, group_into_arrays
from mlekit.algebraic.compiled_model import CompiledModel, compile_model
from mlekit.algebraic.feasibility import minimize_residuals
from mlekit.algebraic.implicit import ImplicitModel
from mlekit.algebraic.implicit_constraints import ImplicitConstraints
from mlekit.algebraic.pyomo_constraints import SUPPORTED_OPERATIONS, translate_constraints
from mlekit.algebraic.structure import (
    VariableArray,
    find_nonsingular_block,
    select_definable_arrays,
)
from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints
from mlekit.errors import format_suggestion

MAX_VARIABLES = 500_000
MAX_PARAMETERS = 2000  # their covariance matrix is dense
MAX_TANGENT_ENTRIES = 100_000_000  # variables × parameters, since Z is dense too


@dataclass(frozen=True, eq=False)
class ReducedModel:
    """A model split into parameters and defined variables."""

    implicit: ImplicitModel
    parameters: list[Any]
    defined: list[Any]
    constraints: Constraints  # on the parameters only
    implicit_constraints: ImplicitConstraints

    @property
    def defined_array_names(self) -> list[str]:
        return list(group_into_arrays(self.defined))


@dataclass(frozen=True, eq=False)
class PyomoModel:
    """The structure of a model, which does not depend on the variables' values."""

    compiled: CompiledModel
    arrays: list[Members]
    order: Array  # the indices of x in declaration order
    pattern: sparse.csr_array  # of the constraints' Jacobian
    equalities: Array  # the constraints that may define variables
    candidates: Array  # the variables that may be defined, with the likeliest parameters first
    epigraphs: dict[int, int]  # see `_find_epigraphs`
    unused_names: list[str]
    selected_ids: set[int] | None  # of the variables that the user lists as parameters

    def solve_equalities(self, x: Array) -> Array | None:
        """Return `x` with the defined variables solved for within their bounds, or else None."""
        implicit, (lower, upper) = self.build_implicit(x)[0], self.compiled.bounds

        def solve_from(anchor: Array) -> Array | None:
            solution = replace(implicit, anchor=anchor).solve(x[implicit.parameters]).x
            is_inside = (lower <= solution) & (solution <= upper)
            return solution if is_inside[implicit.defined].all() else None

        solution = solve_from(x)
        return (
            solve_from(minimize_residuals(implicit, (lower, upper)))
            if solution is None
            else solution
        )

    def reduce_at(self, x: Array) -> ReducedModel:
        """Split the variables by the rank of the equalities' Jacobian at `x`."""
        compiled, (implicit, defining) = self.compiled, self.build_implicit(x)
        _validate_parameter_count(len(implicit.parameters), len(x))
        parameters, defined = (
            [compiled.variables[j] for j in indices.tolist()]
            for indices in (implicit.parameters, implicit.defined)
        )
        is_implicit = self.pattern[:, implicit.defined].sum(axis=1) > 0
        is_implicit |= compiled.graph.has_other_operations(compiled.bodies, SUPPORTED_OPERATIONS)
        direct = [compiled.constraints[i] for i in np.flatnonzero(~is_implicit)]
        constraints = translate_constraints(direct, parameters)
        is_implicit[defining] = False
        others = _collect_constraints(
            compiled, implicit, np.flatnonzero(is_implicit), constraints.names
        )
        return ReducedModel(implicit, parameters, defined, constraints, others)

    def build_residual_rows(self, indices: Array) -> sparse.csr_array:
        """Return each constraint's body minus its finite bound."""
        lower, upper = (bound[indices] for bound in self.compiled.constraint_bounds)
        bounds = np.where(np.isfinite(upper), upper, lower)
        return self.compiled.graph.add_constants(self.compiled.bodies[indices], -bounds)

    def substitute_epigraphs(self) -> sparse.csr_array:
        """Return the objective with each epigraph variable replaced by what bounds it."""
        objective, variables = self.compiled.objective, list(self.epigraphs)
        if not variables:
            return objective
        rows = self.build_residual_rows(np.array([*self.epigraphs.values()]))
        gains, coefficients = (
            self.compiled.graph.expand_sums(r)[:, variables] for r in (objective, rows)
        )
        return objective - sparse.csr_array(gains.toarray() / coefficients.diagonal()) @ rows

    def build_implicit(self, x: Array) -> tuple[ImplicitModel, Array]:
        """Return the implicit model anchored at `x`, and the constraints that it solves."""
        graph, variables = self.compiled.graph, self.compiled.variables
        rows, defined = self.equalities, self.candidates
        if len(rows):
            J = graph.evaluate(x).compute_jacobian(self.compiled.bodies[rows])[:, defined]
            is_defining, is_defined = find_nonsingular_block(J)
            rows, defined = rows[is_defining], defined[is_defined]
        # The fixed members of a defined array are normalizations or initial conditions.
        excluded = {id(variables[j]) for j in defined.tolist()}
        for array in self.arrays:
            if not excluded.isdisjoint(map(id, array.values())):
                excluded.update(id(variable) for variable in array.values() if variable.fixed)
        parameters = np.array(
            [j for j in self.order.tolist() if id(variables[j]) not in excluded], int
        )
        return ImplicitModel(graph, self.build_residual_rows(rows), parameters, defined, x), rows


def read_model_structure(
    model: Any, objective: Any, expressions: Sequence[Any], parameters: Any
) -> PyomoModel:
    """Compile `model`. Its parameters are `parameters`, and all that the equalities leave free."""
    selected_ids = _find_selected_variables(model, parameters)
    declared = list(model.component_data_objects(pyo.Var))
    if len(declared) > MAX_VARIABLES:
        raise ValueError(
            f"The model has {len(declared):,} variables, and fit_pyomo takes at most "
            f"{MAX_VARIABLES:,}. Declare those that have a formula with pyo.Expression."
        )
    arrays = list(group_into_arrays(declared).values())
    compiled = _compile_with_fixed_parameters(model, objective, expressions, arrays)
    variables, constraints = compiled.variables, compiled.constraints
    indices = {id(variable): j for j, variable in enumerate(variables)}
    ordered_ids = dict.fromkeys(map(id, [*declared, *variables]))
    order = np.array([indices[key] for key in ordered_ids if key in indices])

    pattern = compiled.graph.find_jacobian_pattern(compiled.bodies)
    epigraphs = _find_epigraphs(compiled, pattern)
    is_equality = np.equal(*compiled.constraint_bounds)
    equality_arrays = group_into_arrays(constraints[i] for i in np.flatnonzero(is_equality))
    is_equality[list(epigraphs.values())] = True
    # If some equalities only restrict the parameters, they are most likely those with no index.
    rows = np.flatnonzero(is_equality)
    rows = rows[np.argsort([constraints[i].index() is not None for i in rows], stable=True)]
    if selected_ids is None:
        indexed = []
        for array in arrays:
            free = [indices[id(v)] for v in array.values() if id(v) in indices and not v.fixed]
            if free and () not in array:
                indexed.append(VariableArray(np.array(free), frozenset(array)))
        keys = [frozenset(array) for array in equality_arrays.values()]
        definable = [*select_definable_arrays(indexed, keys, pattern[rows]), *epigraphs]
    else:
        definable = [j for j, v in enumerate(variables) if not (v.fixed or id(v) in selected_ids)]
    candidates = order[np.isin(order, definable)]
    rows = rows[pattern[rows][:, candidates].sum(axis=1) > 0]
    candidates = candidates[pattern[rows][:, candidates].sum(axis=0) > 0]
    unused_names = [v.name for v in declared if id(v) not in indices and not v.fixed]
    return PyomoModel(
        compiled, arrays, order, pattern, rows, candidates, epigraphs, unused_names, selected_ids
    )


def _find_selected_variables(model: Any, parameters: Any) -> set[int] | None:
    """Return the ids of the variables in `parameters`, given as components or by name."""
    if parameters is None:
        return None
    selected_ids: set[int] = set()
    for item in parameters if isinstance(parameters, list | tuple | set) else [parameters]:
        variable = model.find_component(item) if isinstance(item, str) else item
        if not (getattr(variable, "ctype", None) is pyo.Var and variable.model() is model.model()):
            names = [variable.name for variable in model.component_objects(pyo.Var)]
            raise ValueError(
                f"parameters lists {item!s:.60}, which is not a variable of this model. "
                + format_suggestion(item, names)
            )
        selected_ids.update(map(id, variable.values() if variable.is_indexed() else [variable]))
    return selected_ids


def _compile_with_fixed_parameters(
    model: Any, objective: Any, expressions: Sequence[Any], arrays: list[Members]
) -> CompiledModel:
    """Keep the fixed variables as nodes, so that each has a multiplier. A fixed array is data."""
    partly_free = (a for a in arrays if () in a or not all(v.fixed for v in a.values()))
    fixed = (v for array in partly_free for v in array.values() if v.fixed and v.value is not None)
    compiled = compile_model(
        model, objective, expressions, filter(lambda v: v.is_continuous(), fixed)
    )
    if (is_fixed := np.equal(*compiled.bounds)).any():
        # The derivative for a fixed variable may not exist, as for sqrt(variance) at 0.
        x, rows = compiled.get_values(), [compiled.objective, compiled.bodies, compiled.expressions]
        gradient = compiled.graph.evaluate(x).compute_gradient(abs(sparse.vstack(rows)).sum(axis=0))
        graph = compiled.graph.substitute_constants(
            np.flatnonzero(is_fixed & ~np.isfinite(gradient)), x
        )
        compiled = replace(compiled, graph=graph)
    return compiled


def _find_epigraphs(compiled: CompiledModel, pattern: sparse.csr_array) -> dict[int, int]:
    """Map each variable t of "maximize t subject to t <= ℓ" to its constraint, which is active."""
    graph, (lower, upper), epigraphs = compiled.graph, compiled.constraint_bounds, {}
    objective = graph.expand_sums(compiled.objective)
    if not compiled.constraints or objective.indices.max(initial=0) > graph.variable_count:
        return {}
    columns, coefficients = pattern.tocsc(), graph.expand_sums(compiled.bodies)
    for j, gain in zip(objective.indices.tolist(), objective.data.tolist()):
        rows = columns.indices[slice(*columns.indptr[j : j + 2])] if j < pattern.shape[1] else []
        if len(rows) == 1 and (coefficient := coefficients[i := int(rows[0]), j]):
            is_pushed_up = gain * coefficient > 0
            has_bounds = np.isfinite([upper[i], lower[i]]).tolist()
            if lower[i] == upper[i] or has_bounds == [is_pushed_up, not is_pushed_up]:
                epigraphs[j] = i
    return epigraphs if len(set(epigraphs.values())) == len(epigraphs) else {}


def _collect_constraints(
    compiled: CompiledModel, implicit: ImplicitModel, indices: Array, names: tuple[str, ...]
) -> ImplicitConstraints:
    """Return each finite side of the constraints at `indices`, and of the bounds on y."""
    y_rows = sparse.eye_array(*compiled.bodies.shape[1:], format="csr")[implicit.defined]
    rows = sparse.vstack([compiled.bodies[indices], y_rows], format="csr")
    lower, upper = (
        np.r_[of_constraints[indices], of_variables[implicit.defined]]
        for of_constraints, of_variables in zip(compiled.constraint_bounds, compiled.bounds)
    )
    below, above = np.isfinite(lower) & (lower < upper), np.isfinite(upper)
    sides = np.r_[np.flatnonzero(below), np.flatnonzero(above)]
    signs, bounds = (
        np.repeat([-1.0, 1.0], [below.sum(), above.sum()]),
        np.r_[lower[below], upper[above]],
    )
    is_equality = (lower == upper)[sides]
    components = [compiled.constraints[i] for i in indices]
    components += [compiled.variables[j] for j in implicit.defined.tolist()]
    names_by_row = [component.name for component in components] if len(sides) else []
    labels = [
        f"{names_by_row[i]} {'==' if equal else '>=' if sign < 0 else '<='} {bound:g}"
        if i >= len(indices)
        else names_by_row[i] + " (lower bound)" * bool(sign < 0 and above[i])
        for i, sign, bound, equal in zip(*(a.tolist() for a in (sides, signs, bounds, is_equality)))
    ]
    excess = sparse.diags_array(signs) @ compiled.graph.add_constants(rows[sides], -bounds)
    return ImplicitConstraints(implicit, names, excess, is_equality, labels)


def _validate_parameter_count(parameter_count: int, variable_count: int) -> None:
    if not parameter_count:
        raise ValueError(
            "The equalities determine every variable, so there is nothing to estimate. Free a "
            "parameter, or solve the equations with mk.ipopt().solve(model)."
        )
    if parameter_count > (maximum := min(MAX_PARAMETERS, MAX_TANGENT_ENTRIES // variable_count)):
        raise ValueError(
            f"The equalities leave {parameter_count:,} of the model's variables free, and at this "
            f"size fit_pyomo gives standard errors for at most {maximum:,}. Check whether an "
            "equality is missing. For the estimates only, use mk.ipopt().solve(model)."
        )
