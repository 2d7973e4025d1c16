"""Formulas in the parameters, recorded as trees.

A user's function is called once with symbols in place of numbers. Each operator then
records itself instead of computing, and the tree can be printed, recognised as linear, or
replayed on numbers, on CasADi's symbols or on Pyomo's variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from mlekit.arrays import Array
from mlekit.errors import format_list

# Pyomo, CasADi and NumPy all have these, under these names.
FUNCTIONS = (
    *("exp", "log", "log10", "sqrt", "abs", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
MIRRORED = {"==": "==", "<=": ">=", ">=": "<=", "<": ">", ">": "<"}
NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class Expression:
    """An operation and its arguments, each a float or another Expression.

    The operation is "+" (of any number of terms), "*", "/", "**", "neg", one of FUNCTIONS,
    "parameter" (of an index), or "dot" (of an array of weights and one of indices).
    """

    __slots__ = ("operation", "arguments")

    def __init__(self, operation: str, arguments: tuple[Any, ...]) -> None:
        self.operation, self.arguments = operation, arguments

    def __add__(self, other: Any) -> Any:
        if type(other) is not Expression:
            if not isinstance(other, NUMBERS):
                return _join_operands("+", self, other)
            other = float(other)
        # One flat sum, so that a long one does not become a deep tree.
        return Expression("+", (*self.arguments, other) if self.operation == "+" else (self, other))

    def __radd__(self, other: Any) -> Any:
        return self if type(other) is int and other == 0 else _join_operands("+", other, self)

    def __sub__(self, other: Any) -> Any:
        return self + (np.negative(other) if isinstance(other, list | tuple) else -other)

    def __rsub__(self, other: Any) -> Any:
        return _join_operands("+", other, -self)

    def __mul__(self, other: Any) -> Any:
        return _join_operands("*", self, other)

    def __rmul__(self, other: Any) -> Any:
        return (
            Expression("*", (other, self))
            if type(other) is float
            else _join_operands("*", other, self)
        )

    def __truediv__(self, other: Any) -> Any:
        return _join_operands("/", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _join_operands("/", other, self)

    def __pow__(self, other: Any) -> Any:
        return _join_operands("**", self, other)

    def __rpow__(self, other: Any) -> Any:
        return _join_operands("**", other, self)

    def __neg__(self) -> Expression:
        return Expression("neg", (self,))

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return Expression("abs", (self,))

    def __eq__(self, other: Any) -> Any:
        return _join_operands("==", self, other)

    def __le__(self, other: Any) -> Any:
        return _join_operands("<=", self, other)

    def __ge__(self, other: Any) -> Any:
        return _join_operands(">=", self, other)

    def __lt__(self, other: Any) -> Any:
        return _join_operands("<", self, other)

    def __gt__(self, other: Any) -> Any:
        return _join_operands(">", self, other)

    def __ne__(self, other: Any) -> NoReturn:
        raise_not_equal()

    def __xor__(self, other: Any) -> NoReturn:
        raise ValueError("In Python ^ is not a power. Write p[0]**2.")

    def __float__(self) -> NoReturn:
        raise_unsupported_function(
            "a function that needs a plain number, such as math.exp or float"
        )

    def __bool__(self) -> NoReturn:
        raise_unsupported_function("`if`, `and` or `or` on a parameter")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.multiply and type(inputs[0]) is np.float64:  # the commonest call by far
            return Expression("*", (float(inputs[0]), self))
        return apply_ufunc(ufunc, method, inputs, options)


@dataclass(eq=False, slots=True)
class Comparison:
    """One constraint, left `relation` right, with its source text if it was parsed."""

    left: Expression | float
    relation: str
    right: Expression | float
    text: str | None = None

    def build_residual(self) -> Expression:
        """Return c(x), which is zero or non-positive where the constraint holds."""
        larger, smaller = (
            (self.right, self.left) if ">" in self.relation else (self.left, self.right)
        )
        return Expression("+", (larger, -smaller))

    def __bool__(self) -> NoReturn:
        raise ValueError(
            "Python was asked whether a constraint is true before the parameters have values. "
            "Give the constraints as a list: [0 <= p[0], p[0] <= 1], not 0 <= p[0] <= 1, and "
            "with no `and`, `or` or `if`. To compare several at once write p[[0, 1]] >= 0, not "
            "np.array([p[0], p[1]]) >= 0. Pyomo cannot express max, min or scipy.stats functions."
        )

    def __and__(self, other: Any) -> list[Any]:
        return [self, other]

    __rand__ = __and__

    def __or__(self, other: Any) -> NoReturn:
        raise ValueError("Constraints must all hold. For one or the other, fit each and compare.")


def _join_operands(operation: str, left: Any, right: Any) -> Any:
    """left `operation` right, element by element where one of them is an array."""
    sides: list[Any] = []
    for side in (left, right):
        if type(side) is Expression:
            sides.append(side)
        elif isinstance(side, NUMBERS):
            sides.append(float(side))
        elif isinstance(side, str) or not (np.iterable(side) or isinstance(side, np.ndarray)):
            raise ValueError(
                f"A constraint joins a parameter by {operation} to {side!r}, which is not a number."
            )
        else:
            return apply_elementwise(lambda a, b: combine_operands(operation, a, b), left, right)
    if operation in MIRRORED:
        return Comparison(sides[0], operation, sides[1])
    return Expression(operation, tuple(sides))


def combine_operands(operation: str, left: Any, right: Any) -> Any:
    """left `operation` right. As in Python, a comparison puts the parameters on its left."""
    if operation in MIRRORED and type(right) is Expression and type(left) is not Expression:
        return _join_operands(MIRRORED[operation], right, left)
    if operation == "+" and type(left) is Expression:
        return left + right
    return _join_operands(operation, left, right)


def raise_not_equal() -> NoReturn:
    raise ValueError(
        "A constraint cannot use !=, since the feasible set would be open. "
        "Use ==, <= or >=. To test against 'not equal', state the null hypothesis with ==."
    )


def raise_unsupported_function(description: str) -> NoReturn:
    raise ValueError(
        f"Pyomo cannot express {description}. Use + - * / ** @, np.sum and NumPy's "
        f"{format_list(FUNCTIONS, max_items=20)}. Often the function can move to the other side: "
        "p[0] <= norm.ppf(0.9) in place of norm.cdf(p[0]) <= 0.9."
    )


def apply_function(name: str, argument: Any) -> Any:
    """Apply the function `name` of FUNCTIONS to a symbol or a number."""
    if type(argument) is Expression:
        return Expression(name, (argument,))
    return float(getattr(np, name)(argument))


BINARY = {
    **{"add": "+", "multiply": "*", "divide": "/", "power": "**", "float_power": "**"},
    **{"equal": "==", "less_equal": "<=", "greater_equal": ">=", "less": "<", "greater": ">"},
}
# By the name of the NumPy or SciPy function.
RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(combine_operands, operation) for name, operation in BINARY.items()},
    **{getattr(np, name).__name__: partial(apply_function, name) for name in FUNCTIONS},
    "subtract": lambda a, b: combine_operands("+", a, -b),
    "negative": lambda a: -a,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "fabs": abs,
    "square": lambda a: a**2,
    "reciprocal": lambda a: 1 / a,
    "hypot": lambda a, b: apply_function("sqrt", a**2 + b**2),
    "log1p": lambda a: apply_function("log", 1 + a),
    "log2": lambda a: apply_function("log", a) / np.log(2),
    "expm1": lambda a: apply_function("exp", a) - 1,
    "expit": lambda a: 1 / (1 + apply_function("exp", -a)),
    "logit": lambda a: apply_function("log", a / (1 - a)),
    "arctanh": lambda a: apply_function("log", (1 + a) / (1 - a)) / 2,
    "not_equal": lambda a, b: raise_not_equal(),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_xor": lambda a, b: a ^ b,
}


class Symbols(np.ndarray):
    """An array of expressions. Comparing it gives constraints, where NumPy would give bools."""

    def __array_ufunc__(self, ufunc: Any, method: Any, /, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.linalg.norm and len(args) == 1 and not kwargs:
            return apply_function("sqrt", np.sum(self**2))
        if function in (np.all, np.any):
            return self if function is np.all else raise_unsupported_function("np.any")
        return _to_symbols(super().__array_function__(function, (Symbols,), args, kwargs))


def make_symbols(count: int) -> Symbols:
    """Return a symbol for each of `count` parameters."""
    return np.fromiter((Expression("parameter", (j,)) for j in range(count)), object).view(Symbols)


def apply_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Apply the NumPy function `ufunc` to `inputs`, some of which are symbols."""
    name = ufunc.__name__
    options.pop("out", None)  # `total += ...` then creates a new array and mutates no other
    if name == "matmul":
        return _compute_matrix_product(*inputs)
    if name == "logical_and" and method == "reduce":  # (p >= 0).all()
        return inputs[0]
    if name not in RULES:
        raise_unsupported_function(name)
    if method == "__call__":
        return apply_elementwise(RULES[name], *inputs)
    return _to_symbols(getattr(ufunc, method)(*map(_to_object_array, inputs), **options))


def apply_elementwise(rule: Callable[..., Any], *inputs: Any) -> Any:
    """Apply `rule` to each element of `inputs`, whose shapes must match."""
    arrays = [_to_object_array(item) for item in inputs]
    shapes = [array.shape for array in arrays]
    try:
        # A column against a row would broadcast to a constraint for every pair.
        shapes_match = np.broadcast_shapes(*shapes) in shapes
    except ValueError:
        shapes_match = False
    if not shapes_match:
        raise ValueError(
            f"A constraint joins arrays of shapes {shapes[0]} and {shapes[1]}, which do not match."
        )
    return _to_symbols(np.frompyfunc(rule, len(arrays), 1)(*arrays))


def _compute_matrix_product(left: Any, right: Any) -> Any:
    left, right = (np.asarray(side) for side in (left, right))
    if not (left.ndim and right.ndim and left.shape[-1] == right.shape[-min(right.ndim, 2)]):
        raise ValueError(
            f"A constraint multiplies (@) arrays of shapes {left.shape} and {right.shape}, which "
            "do not match. p holds every parameter of the table; a slice such as p[:-1] takes some."
        )
    weights, vector = (right.T, left) if left.dtype == object else (left, right)
    is_parameter_vector = all(
        type(item) is Expression and item.operation == "parameter" for item in vector.flat
    )
    if not (
        is_parameter_vector and vector.ndim == 1 and weights.dtype != object and weights.ndim <= 2
    ):
        return _to_symbols(left.astype(object) @ right.astype(object))
    indices = np.array([item.arguments[0] for item in vector], dtype=int)
    rows = np.atleast_2d(weights).astype(float)
    sums = [Expression("dot", (row[used], indices[used])) for row, used in zip(rows, rows != 0)]
    return sums[0] if weights.ndim == 1 else _to_symbols(np.fromiter(sums, object))


def _to_object_array(values: Any) -> Array:
    return np.asarray(values).astype(object, copy=False)


def _to_symbols(result: Any) -> Any:
    is_symbolic = isinstance(result, np.ndarray) and result.dtype == object
    return result.view(Symbols) if is_symbolic else result
