"""Translate Pyomo's constraints on parameters into the form that `mle` uses."""

import math
from collections.abc import Iterator
from typing import Any

import pyomo.core as pyo
from pyomo.core import expr

from mlekit.constraints.constraints import Constraints
from mlekit.constraints.expression import (
    FUNCTIONS,
    apply_function,
    combine_operands,
    make_symbols,
)
from mlekit.constraints.trees import render_tree

MAX_LABEL_LENGTH = 100  # characters; a longer constraint is labelled by its name only
# The graph's operations that a `Constraints` formula can hold.
SUPPORTED_OPERATIONS = ["", "identity", "square", "prod", "div", "pow", *FUNCTIONS]


def translate_constraints(constraints: list[Any], variables: list[Any]) -> Constraints:
    """Translate `constraints`, which use only `variables` and SUPPORTED_OPERATIONS."""
    names = [v.name for v in variables]
    trees = {id(v): symbol for v, symbol in zip(variables, make_symbols(len(variables)))}

    def translate_node(node: Any) -> Any:
        if type(node) in pyo.native_types:
            return float(node)
        if id(node) not in trees:
            trees[id(node)] = translate_operation(node)
        return trees[id(node)]

    def translate_operation(node: Any) -> Any:
        if not (node.is_potentially_variable() and node.is_expression_type()):
            # A free variable gets here only if its coefficient is zero.
            return float(pyo.value(node, exception=False) or 0)
        operands = [translate_node(argument) for argument in node.args]
        if node.is_named_expression_type() or isinstance(node, expr.SumExpression):
            return sum(operands)
        if isinstance(node, expr.NegationExpression):
            return -operands[0]
        if isinstance(node, expr.ProductExpression):
            return (
                operands[1]
                if type(operands[0]) is float and operands[0] == 1
                else operands[0] * operands[1]
            )
        if isinstance(node, expr.DivisionExpression):
            return operands[0] / operands[1]
        if isinstance(node, expr.PowExpression):
            return operands[0] ** operands[1]
        if node.getname() not in FUNCTIONS:  # its operands are constant
            return float(pyo.value(node))
        return apply_function(node.getname(), operands[0])

    def iter_comparisons(constraint: Any) -> Iterator[Any]:
        sides = [translate_node(side) for side in constraint.expr.args]
        relation = "==" if isinstance(constraint.expr, expr.EqualityExpression) else "<="
        if len(sides) == 3 and constraint.equality:
            sides, relation = sides[1:], "=="
        for pair in zip(sides, sides[1:]):
            if not any(type(side) is float and math.isinf(side) for side in pair):
                comparison = combine_operands(relation, *pair)
                # Constraint.Feasible compares a number with itself.
                if type(comparison.left) is float and comparison.left == comparison.right:
                    continue
                left, right = (
                    render_tree(comparison.left, names),
                    render_tree(comparison.right, names),
                )
                comparison.text = f"{constraint.name}: {left} {comparison.relation} {right}"
                if len(comparison.text) > MAX_LABEL_LENGTH:
                    comparison.text = constraint.name
                yield comparison

    return Constraints.from_comparisons(
        [comparison for row in constraints for comparison in iter_comparisons(row)], names
    )
