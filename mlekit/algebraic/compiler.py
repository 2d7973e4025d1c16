"""Translate Pyomo expressions into a `Graph`, visiting each function call once."""

import math
import sys
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import expr, value
from pyomo.core.expr.numvalue import native_numeric_types
from scipy import sparse

from mlekit.algebraic.graph import Graph
from mlekit.algebraic.operations import OPERATIONS
from mlekit.progress import track_progress

MAX_TERMS = 20_000_000  # products of a coefficient with a variable or a function call
MAX_INLINED_TERMS = 8  # a longer sum becomes a node, so that expressions can share it
MAX_EXPRESSION_DEPTH = 1_000_000  # Python frames
MIN_TRACKED_TERMS = 1000  # in a sum that may show a progress bar
CONSTANT_NODE = 0
NON_FINITE_DATA = (
    "A number in the model's expressions is NaN or infinite. Look for missing values in the data, "
    "and drop those rows before you build the model."
)
_RECURSION_LIMIT_LOCK = threading.Lock()

type Terms = tuple[list[int], list[float]]  # the nodes of a linear combination, and coefficients


class CompiledExpressions(NamedTuple):
    """A graph, the Pyomo variables that are its first nodes, and a row for each expression."""

    graph: Graph
    variables: list[Any]
    rows: sparse.csr_array


def compile_expressions(
    expressions: Sequence[Any], fixed_parameters: Iterable[Any] = ()
) -> CompiledExpressions:
    """Compile `expressions`. A fixed variable is a constant unless it is in `fixed_parameters`."""
    compiler = _Compiler({id(variable) for variable in fixed_parameters})
    with PauseGC(), _raise_recursion_limit(), np.errstate(all="ignore"):
        outputs = [
            compiler.store_row(compiler.collect_terms([expression]))
            for expression in _wrap_with_progress(expressions)
        ]
    return compiler.build_graph(outputs)


def _to_float(constant: Any) -> float:
    return float(constant if type(constant) in native_numeric_types else value(constant))


def _wrap_with_progress(terms: Sequence[Any]) -> Iterable[Any]:
    return terms if len(terms) < MIN_TRACKED_TERMS else track_progress(terms, "Reading the model")


@contextmanager
def _raise_recursion_limit() -> Iterator[None]:
    """Allow a recursion over time, such as GARCH's, whose expression is as deep as the sample."""
    with _RECURSION_LIMIT_LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, MAX_EXPRESSION_DEPTH))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


class _Kind(Enum):
    NUMBER = auto()
    PARAMETER = auto()  # a Param, or an expression of Params
    VARIABLE = auto()
    NAMED = auto()
    SUM = auto()
    CALL = auto()
    COMPARISON = auto()


def _classify_term(term: Any) -> _Kind:
    if not hasattr(term, "is_potentially_variable"):
        return _Kind.NUMBER
    if not term.is_potentially_variable():
        return _Kind.PARAMETER
    if term.is_variable_type():
        return _Kind.VARIABLE
    if term.is_named_expression_type():
        return _Kind.NAMED
    if term.is_expression_type(expr.ExpressionType.RELATIONAL):
        return _Kind.COMPARISON
    return _Kind.SUM if isinstance(term, expr.SumExpression) else _Kind.CALL


class _Compiler:
    """Numbers the nodes in the order of discovery. A variable has depth 1, a constant depth 0."""

    def __init__(self, fixed_parameter_ids: set[int]) -> None:
        self.fixed_parameter_ids = fixed_parameter_ids
        self.kinds: dict[type, _Kind] = {}
        self.nodes_by_id: dict[int, int] = {}
        self.variables: list[Any] = []
        self.columns, self.coefficients, self.row_ends = array("i"), array("d"), array("i", [0])
        self.operations, self.depths = [""], [0]
        self.first_rows = [self.store_row(([CONSTANT_NODE], [1.0]))]

    def collect_terms(self, terms: Sequence[Any]) -> Terms:
        """Return the sum of the Pyomo `terms` as a linear combination of nodes."""
        nodes: list[int] = []
        coefficients: list[float] = []
        find_node, monomial_type = self.nodes_by_id.get, expr.MonomialTermExpression
        for term in _wrap_with_progress(terms):
            weight = 1.0
            if type(term) is monomial_type:
                weight, term = term.args
                if type(weight) is not float:
                    weight = _to_float(weight)
                if not weight:
                    continue
            if node := find_node(id(term)):
                nodes.append(node)
                coefficients.append(weight)
            else:
                self.add_term(term, weight, nodes, coefficients)
        return nodes, coefficients

    def add_term(self, term: Any, weight: float, nodes: list[int], weights: list[float]) -> None:
        """Append `weight × term` to the linear combination (`nodes`, `weights`)."""
        while weight and not (node := self.nodes_by_id.get(id(term))):
            kind = self.kinds.get(type(term))
            if kind is _Kind.CALL:
                name, operands = term.getname(), term.args
                if name == "neg":
                    weight, term = -weight, operands[0]
                elif name in ("prod", "mon") and self.is_constant(operands[0]):
                    weight, term = weight * _to_float(operands[0]), operands[1]
                elif name == "prod" and self.is_constant(operands[1]):
                    weight, term = weight * _to_float(operands[1]), operands[0]
                elif name == "div" and self.is_constant(operands[1]):
                    weight, term = weight / (_to_float(operands[1]) or math.nan), operands[0]
                else:
                    node, factor = self.add_call(term, name, operands)
                    weight *= factor
                    break
            elif kind is _Kind.SUM:
                inner_nodes, inner_weights = inner = self.collect_terms(term.args)
                if len(inner_nodes) > MAX_INLINED_TERMS and any(inner_nodes):
                    node = self.nodes_by_id[id(term)] = self.add_node("identity", [inner])
                    break
                nodes += inner_nodes
                weights += inner_weights if weight == 1 else [weight * w for w in inner_weights]
                return
            elif kind is _Kind.NAMED:
                if term.expr is None:
                    raise ValueError(f"The expression {term.name} has no value. Give it expr=.")
                term = term.expr
            elif kind is _Kind.COMPARISON:
                name = f"{type(term).__name__}({getattr(term, 'strict', '')})"
                node, factor = self.add_call(term, name, term.args)
                weight *= factor
                break
            elif kind is None:
                self.kinds[type(term)] = _classify_term(term)
            elif kind is _Kind.NUMBER or self.is_constant(term):
                node, weight = CONSTANT_NODE, weight * _to_float(term)
                break
            else:
                self.variables.append(term)
                self.nodes_by_id[id(term)] = self.add_node("", [([len(self.depths)], [1.0])])
        if weight:
            nodes.append(node or CONSTANT_NODE)
            weights.append(weight)

    def is_constant(self, term: Any) -> bool:
        if (kind := self.kinds.get(type(term))) is None:
            kind = self.kinds[type(term)] = _classify_term(term)
        if kind is _Kind.VARIABLE:
            return term.fixed and id(term) not in self.fixed_parameter_ids
        return kind is _Kind.NUMBER or kind is _Kind.PARAMETER

    def add_call(self, term: Any, name: str, operands: Sequence[Any]) -> tuple[int, float]:
        """Return the node of a function call, and the constant that multiplies it."""
        factor = 1.0
        if name == "pow" and self.is_constant(operands[1]) and _to_float(operands[1]) == 2:
            name, operands = "square", operands[:1]
        elif name == "log10":
            name, factor = "log", 1 / math.log(10)
        if name not in OPERATIONS or type(term) is expr.ExternalFunctionExpression:
            raise ValueError(
                f"The model calls {name}, which mlekit cannot differentiate. Write it with "
                "Pyomo's elementary functions, or use mk.mle, which takes any Python function."
            )
        rows: list[Terms] = []
        for operand in operands:
            rows.append(([], []))
            self.add_term(operand, 1.0, *rows[-1])
        if not any([any(nodes) for nodes, _ in rows]):  # noqa: C419 (a list is faster)
            constants = [np.float64(sum(weights)) for _, weights in rows]
            return CONSTANT_NODE, factor * float(OPERATIONS[name].evaluate(*constants))
        node = self.add_node(name, rows)
        if factor == 1:
            self.nodes_by_id[id(term)] = node
        return node, factor

    def add_node(self, operation: str, operands: list[Terms]) -> int:
        node, depth = len(self.depths), 0
        get_depth: Callable[[int], int] = self.depths.__getitem__
        self.depths.append(0)
        self.operations.append(operation)
        self.first_rows.append(len(self.row_ends) - 1)
        for row in operands:
            self.store_row(row)
            depth = max(depth, *map(get_depth, row[0]))
        self.depths[node] = depth + 1
        return node

    def store_row(self, terms: Terms) -> int:
        nodes, coefficients = terms
        if not nodes:
            nodes += [CONSTANT_NODE]
            coefficients += [0.0]
        self.columns.fromlist(nodes)
        self.coefficients.fromlist(coefficients)
        self.row_ends.append(term_count := len(self.columns))
        if term_count > MAX_TERMS:
            raise ValueError(
                f"The model has more than {MAX_TERMS:,} terms, which is the limit. Merge equal "
                "rows, reduce the data to sufficient statistics, or use mk.mle."
            )
        return len(self.row_ends) - 2

    def build_graph(self, outputs: list[int]) -> CompiledExpressions:
        """Sort the nodes: the variables, the constant, then the calls by depth and operation."""
        coefficients = np.array(self.coefficients)
        if not np.isfinite(coefficients).all():
            raise ValueError(NON_FINITE_DATA)
        names = sorted(set(self.operations))
        codes = np.array(list(map({name: i for i, name in enumerate(names)}.get, self.operations)))
        depths = np.maximum(np.array(self.depths) - 1, 0)
        order = np.lexsort([np.arange(len(codes)) == CONSTANT_NODE, codes, depths])
        columns = np.argsort(order).astype(np.int32)[self.columns]
        shape = len(self.row_ends) - 1, len(order)
        matrix = sparse.csr_array((coefficients, columns, np.array(self.row_ends)), shape=shape)
        arities = np.array([OPERATIONS[name].arity if name else 1 for name in names])[codes[order]]
        first_rows = np.r_[0, arities.cumsum()]
        offsets = (np.array(self.first_rows)[order] - first_rows[:-1]).repeat(arities)
        operands = matrix[offsets + np.arange(len(offsets))]
        operations = np.array(names)[codes[order]]
        graph = Graph(operands, first_rows, operations, depths[order], len(self.variables))
        rows = matrix[outputs]
        rows.sum_duplicates()
        return CompiledExpressions(graph, self.variables, rows)
