"""Vectorized evaluation of a model's expressions, with exact first and second derivatives.

The nodes of the graph are the variables x, the constant 1, and one node for each elementary
function call, whose operands are linear combinations of earlier nodes. Calls of the same shape
(function and depth) form a group, which takes one sparse product and one NumPy call to evaluate.
A likelihood has a few groups, however many observations it has.

An expression is a linear combination of nodes too: a row of a sparse matrix, here called `rows`.
With U the Jacobian of the operands, and C the second derivatives of each function times its
adjoint, an expression's Hessian is UᵀCU (Griewank and Walther, Evaluating Derivatives, 2008).
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlekit.algebraic.operations import OPERATIONS
from mlekit.arrays import Array

type Matrix = Any  # a NumPy array or a SciPy sparse array

MAX_UNSCALED_EXPONENT = 300  # exp(u)² is within the range of a float up to this |u|
MIN_DENSE_FRACTION = 1 / 8  # of nonzero derivatives, above which dense products are faster
MAX_SMALL_JACOBIAN_SIZE = 20_000  # entries, below which SciPy's overhead outweighs sparsity
MIN_PAIRWISE_TERMS = 1000  # in a sum whose rounding error could stall Ipopt's line search


class Group(NamedTuple):
    """Consecutive nodes of one shape, with their parts of `Graph.operands` and `transition`."""

    operation: str
    nodes: slice
    rows: slice
    entries: slice
    operands: sparse.csr_array
    transition: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Graph:
    """Node i applies `operations[i]` to `operands[first_rows[i]:first_rows[i + 1]] @ nodes`.

    The nodes are sorted by `depths`. The variables and the constant have depth 0, the operation
    "", and themselves as their operand.
    """

    operands: sparse.csr_array
    first_rows: Array
    operations: Array
    depths: Array
    variable_count: int

    @cached_property
    def groups(self) -> list[Group]:
        is_new = (self.operations[1:] != self.operations[:-1]) | (np.diff(self.depths) > 0)
        edges, groups = [*(np.flatnonzero(is_new) + 1).tolist(), len(self.depths)], []
        for start, stop in zip(edges, edges[1:]):
            rows = slice(*self.first_rows[[start, stop]].tolist())
            entries = slice(*self.operands.indptr[[rows.start, rows.stop]].tolist())
            name, nodes = str(self.operations[start]), slice(start, stop)
            parts = self.operands[rows], self.transition[nodes]
            groups.append(Group(name, nodes, rows, entries, *parts))
        return groups

    @cached_property
    def calls(self) -> dict[str, tuple[Array, Array]]:
        """For each operation in use, its nodes, and their operand rows with shape (arity, n)."""
        calls = {}
        for name in sorted({group.operation for group in self.groups}):
            nodes = np.flatnonzero(self.operations == name)
            calls[name] = nodes, self.first_rows[nodes] + np.arange(OPERATIONS[name].arity)[:, None]
        return calls

    @cached_property
    def operand_widths(self) -> Array:
        """An upper bound on the number of variables that each operand depends on."""
        count = self.variable_count
        node_widths = 1.0 * (np.arange(len(self.depths)) < count)
        widths = 1.0 * (np.arange(self.operands.shape[0]) < count)
        for name, nodes, rows, _, matrix, _ in self.groups:
            total = np.add.reduceat(node_widths[matrix.indices], matrix.indptr[:-1])
            widths[rows] = np.minimum(total, count)
            node_widths[nodes] = widths[rows].reshape(-1, OPERATIONS[name].arity).sum(axis=1)
        return widths

    @cached_property
    def is_dense(self) -> bool:
        """Whether derivatives with respect to x are stored as dense arrays."""
        widths = self.operand_widths[self.operand_widths > 0]
        size = len(widths) * self.variable_count
        return bool(size <= MAX_SMALL_JACOBIAN_SIZE or widths.sum() >= MIN_DENSE_FRACTION * size)

    @cached_property
    def curvature_pattern(self) -> CurvaturePattern:
        pairs = [
            (rows[i], rows[j])
            for name, (_, rows) in self.calls.items()
            for i, j in OPERATIONS[name].pairs
        ]
        left, right = np.concatenate([np.zeros((2, 0), int), *pairs], axis=1)
        upper = np.flatnonzero(self.operand_widths[left] * self.operand_widths[right])
        mixed = upper[left[upper] != right[upper]]
        used, rows = np.unique(np.r_[left[upper], right[mixed]], return_inverse=True)
        columns = np.searchsorted(used, np.r_[right[upper], left[mixed]])
        sources = sparse.csr_array((np.r_[upper, mixed], (rows, columns)), shape=(len(used),) * 2)
        return CurvaturePattern(used, self.operands[used], sources)

    @cached_property
    def entry_rows(self) -> Array:
        """The row of each stored entry of `operands`."""
        return np.repeat(np.arange(self.operands.shape[0]), np.diff(self.operands.indptr))

    @cached_property
    def entry_nodes(self) -> Array:
        """The node that each stored entry of `operands` belongs to."""
        return np.repeat(np.arange(len(self.depths)), np.diff(self.first_rows))[self.entry_rows]

    @np.errstate(all="ignore")
    def evaluate(self, x: Array) -> Evaluation:
        """Evaluate every node at `x`. A node that is undefined there is NaN."""
        values, operands = np.ones(len(self.depths)), np.zeros(self.operands.shape[0])
        values[: len(x)] = x
        for name, nodes, rows, _, matrix, _ in self.groups:
            operands[rows] = u = sum_terms(matrix, values)
            values[nodes] = OPERATIONS[name].evaluate(*u.reshape(-1, OPERATIONS[name].arity).T)
        if "exp" in self.calls:
            is_extreme = (abs(operands[self.calls["exp"][1]]) > MAX_UNSCALED_EXPONENT).any()
            if is_extreme or np.isinf(values).any():
                return self._evaluate_scaled(values, operands)
        return Evaluation(self, values, operands, self.operands.data)

    def _evaluate_scaled(self, values: Array, operands: Array) -> Evaluation:
        """Store node i as values[i] × exp(scales[i]), so that log(Σ exp) stays finite.

        The scales are constants for differentiation, so they only change the coefficients.
        """
        scales, coefficients = np.zeros(len(values)), self.operands.data.copy()
        for name, nodes, rows, entries, matrix, _ in self.groups:
            operation, inherited = OPERATIONS[name], scales[matrix.indices]
            common = np.zeros(matrix.shape[0])
            if inherited.any():
                if operation.degrees or name == "log":
                    common = np.maximum.reduceat(inherited, matrix.indptr[:-1])
                coefficients[entries] *= np.exp(inherited - common.repeat(np.diff(matrix.indptr)))
                matrix = replace_entries(matrix, coefficients[entries])
            operands[rows] = u = matrix @ values
            if name == "exp":
                scales[nodes] = np.nan_to_num(u, posinf=0, neginf=0)
                u = u - scales[nodes]
            elif operation.degrees:
                scales[nodes] = common.reshape(-1, operation.arity) @ operation.degrees
            values[nodes] = operation.evaluate(*u.reshape(-1, operation.arity).T)
            if name == "log":
                values[nodes] += common
        return Evaluation(self, values, operands, coefficients, np.exp(scales))

    @cached_property
    def transition(self) -> sparse.csr_array:
        """The pattern of `operands` with one row for each node."""
        structure = self.operands.indices, self.operands.indptr[self.first_rows]
        return sparse.csr_array((np.ones(self.operands.nnz), *structure), (len(self.depths),) * 2)

    def apply_chain_rule(self, rows: Matrix, partials: Array) -> sparse.csr_array:
        """Return the sparse Jacobian of `rows`, given a derivative for each `transition` entry."""
        transition = replace_entries(self.transition, partials)
        while rows.indices.max(initial=0) > self.variable_count:
            rows = rows @ transition
        return rows[:, : self.variable_count]

    def find_jacobian_pattern(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Return ones where an expression of `rows` depends on a variable."""
        ones = replace_entries(rows, np.ones(rows.nnz))
        pattern = self.apply_chain_rule(ones, self.transition.data)
        return replace_entries(pattern, np.ones(pattern.nnz))

    def find_hessian_pattern(self) -> sparse.csr_array:
        """Return a matrix that is nonzero wherever the Hessian of any expression can be."""
        _, operands, sources = self.curvature_pattern
        U = self.find_jacobian_pattern(operands)
        return U.T @ (replace_entries(sources, np.ones(sources.nnz)) @ U)

    def expand_sums(self, rows: sparse.csr_array) -> sparse.csr_array:
        """Return `rows` with each "identity" node, which is a long sum, replaced by its terms."""
        is_sum = self.operations == "identity"
        terms = replace_entries(self.transition, self.operands.data * is_sum[self.entry_nodes])
        while is_sum[rows.indices].any():
            rows = rows @ terms + rows @ sparse.diags_array(1.0 * ~is_sum)
        return rows

    def add_constants(self, rows: sparse.csr_array, constants: Array) -> sparse.csr_array:
        """Return the expressions `rows` plus `constants`."""
        indices = np.arange(len(constants)), np.full(len(constants), self.variable_count)
        return rows + sparse.csr_array((constants, indices), shape=rows.shape)

    def has_other_operations(self, rows: sparse.csr_array, operations: list[str]) -> Array:
        """Return whether each of `rows` calls a function that is not among `operations`."""
        is_other = 1.0 * ~np.isin(self.operations, operations)
        if is_other.any():
            for group in self.groups:
                is_other[group.nodes] += group.transition @ is_other > 0
        return abs(rows) @ is_other > 0

    def substitute_constants(self, variables: Array, x: Array) -> Graph:
        """Return the graph in which the operands use x[variables] in place of those variables."""
        operands = self.operands.copy()
        is_replaced = np.isin(operands.indices, variables) & (self.entry_rows > len(x))
        operands.data[is_replaced] *= x[operands.indices[is_replaced]]
        operands.indices[is_replaced] = len(x)
        return replace(self, operands=operands)


class CurvaturePattern(NamedTuple):
    """The operands with second derivatives, and the index of each entry of C among those."""

    rows: Array
    operands: sparse.csr_array
    sources: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The graph at one point. If `factors` is given, node i equals values[i] × factors[i]."""

    graph: Graph
    values: Array
    operands: Array
    coefficients: Array
    factors: Array | None = None

    def compute_values(self, rows: sparse.csr_array) -> Array:
        return sum_terms(self._remove_scaling(rows), self.values)

    @np.errstate(all="ignore")
    def compute_adjoints(self, weights: Array) -> Array:
        """Return the derivative of `weights @ nodes` with respect to each node (reverse mode)."""
        graph, partials = self.graph, self._partials
        adjoints = weights * (1.0 if self.factors is None else np.where(weights, self.factors, 0))
        for _, _, _, entries, matrix, _ in reversed(graph.groups):
            seeds = adjoints[graph.entry_nodes[entries]]
            np.add.at(adjoints, matrix.indices, np.where(seeds, seeds * partials[entries], 0))
        return adjoints

    def compute_gradient(self, weights: Array) -> Array:
        """Return the gradient of `weights @ nodes`."""
        return self.compute_adjoints(weights)[: self.graph.variable_count]

    def compute_tangents(self, directions: Array) -> Array:
        """Return the derivative of each node along each column of `directions` (forward mode)."""
        tangents = np.zeros((len(self.values), directions.shape[1]))
        tangents[: len(directions)] = directions
        for group in self.graph.groups:
            transition = replace_entries(group.transition, self._partials[group.entries])
            tangents[group.nodes] = transition @ tangents
        return tangents

    def compute_jacobian(self, rows: sparse.csr_array, tangents: Array | None = None) -> Matrix:
        """Return the derivatives of `rows` with respect to x, or along `tangents` if given."""
        return self._differentiate_rows(self._remove_scaling(rows), tangents)

    @np.errstate(all="ignore")
    def compute_hessian(self, weights: Array, tangents: Array | None = None) -> Matrix:
        """Return the Hessian of `weights @ nodes` with respect to x, or along `tangents`."""
        used, operands, sources = self.graph.curvature_pattern
        if self.factors is not None:
            operands = replace_entries(self.graph.operands, self.coefficients)[used]
        adjoints = self.compute_adjoints(weights)
        products = [
            np.where(adjoints[nodes], adjoints[nodes] * second, 0)
            for name, (nodes, rows) in self.graph.calls.items()
            for second in self._derivatives[name][len(rows) :]
        ]
        C = replace_entries(sources, np.concatenate([[], *products])[sources.data])
        U = self._differentiate_rows(operands, tangents)
        return U.T @ (C @ U)

    def _differentiate_rows(self, rows: sparse.csr_array, tangents: Array | None) -> Matrix:
        if tangents is None and not self.graph.is_dense:
            return self.graph.apply_chain_rule(rows, self._partials)
        return rows @ (self._coordinate_tangents if tangents is None else tangents)

    def _remove_scaling(self, rows: sparse.csr_array) -> sparse.csr_array:
        if self.factors is None:
            return rows
        return replace_entries(rows, rows.data * self.factors[rows.indices])

    @cached_property
    def _coordinate_tangents(self) -> Array:
        return self.compute_tangents(np.eye(self.graph.variable_count))

    @cached_property
    @np.errstate(all="ignore")
    def _derivatives(self) -> dict[str, tuple[Any, ...]]:
        return {
            name: OPERATIONS[name].differentiate(self.values[nodes], *self.operands[rows])
            for name, (nodes, rows) in self.graph.calls.items()
        }

    @cached_property
    @np.errstate(all="ignore")
    def _partials(self) -> Array:
        """For each entry of the operands, the derivative of its node with respect to its term."""
        graph, partials = self.graph, np.ones(len(self.operands))
        for name, (nodes, rows) in graph.calls.items():
            for row, partial in zip(rows, self._derivatives[name]):
                partials[row] = partial
            if "Expr_if" in graph.calls:  # the branch that is not taken may be undefined
                partials[rows[:, ~np.isfinite(self.values[nodes])]] = 0
        partials[graph.operand_widths == 0] = 0
        return self.coefficients * partials[graph.entry_rows]


def sum_terms(matrix: sparse.csr_array, values: Array) -> Array:
    """Return `matrix @ values`. NumPy adds long rows pairwise, with far less rounding error."""
    is_long = matrix.nnz > MIN_PAIRWISE_TERMS * matrix.shape[0] and np.diff(matrix.indptr).all()
    if not is_long:
        return matrix @ values
    return np.add.reduceat(matrix.data * values[matrix.indices], matrix.indptr[:-1])


def replace_entries(matrix: sparse.csr_array, entries: Array) -> sparse.csr_array:
    """Return a matrix with the sparsity pattern of `matrix` and the given stored `entries`."""
    result = copy.copy(matrix)  # a tenth of the constructor's time
    result.data = entries
    return result
