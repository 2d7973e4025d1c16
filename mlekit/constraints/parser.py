"""Parse constraints and formulas that are written as text, using the parameter names."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mlekit.constraints.expression import (
    FUNCTIONS,
    MIRRORED,
    RULES,
    Comparison,
    Expression,
    apply_elementwise,
    make_symbols,
    raise_not_equal,
    raise_unsupported_function,
)
from mlekit.constraints.parameters import Blocks, Parameters, make_unknown_parameter_error
from mlekit.constraints.trees import add_linear, evaluate_tree
from mlekit.terms import find_term

SPELLINGS = {
    **{"=": "==", "≤": "<=", "≥": ">=", "=<": "<=", "=>": ">=", "≠": "!=", "<>": "!="},
    **{"^": "**", "−": "-", "–": "-", "×": "*", "·": "*"},
    **dict.fromkeys([";", "\n", "&", "&&", "and"], ","),
}
CALLS: dict[str, Any] = {name: getattr(np, name) for name in FUNCTIONS} | {
    **{name: RULES[name] for name in ("log1p", "log2", "expm1", "expit", "logit")},
    **{name: RULES[name] for name in ("arcsin", "arccos", "arctan", "arctanh")},
    "ln": np.log,
}
REDUCTIONS: dict[str, Any] = {"sum": np.sum, "mean": np.mean, "prod": np.prod}
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
SIGN = r"\*\*|[=!<>]=|=[<>]|<>|&&|and\b|[-+*/^()=<>,;&\n≤≥≠−–×·]"
WORD = r"(?:[\w.:]+|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\))+"


class Token(NamedTuple):
    kind: str  # "number", "name", "call" or "sign"
    value: str
    start: int
    end: int


def parse_comparisons(text: str, names: Sequence[str], blocks: Blocks | None) -> list[Comparison]:
    """Return the constraints in `text`. A chain such as a = b = 0 gives one per operator."""
    parser, parsed = Parser(text, names, blocks), []
    for _ in parser.iterate_items():
        bracketed = parser.is_bracketed_comparison() and parser.accept_sign("(")
        start, left = parser.get_offset(), parser.parse_sum()
        if parser.get_next_sign() not in MIRRORED:
            parser.expect_item_end()
            parser.raise_syntax_error(
                f"{parser.get_text_since(start)!r} has no =, <= or >=. Write 'educ = 0'. "
                "A comma separates constraints, so a number needs a decimal point: 0.5, not 0,5"
            )
        while relation := parser.accept_sign(*MIRRORED):
            middle, right = parser.get_offset(), parser.parse_sum()
            link = apply_elementwise(lambda a, b: Comparison(a, relation, b), left, right)
            if isinstance(link, Comparison):
                link.text = parser.get_text_since(start)
                if Expression not in (type(left), type(right)):
                    parser.raise_syntax_error(
                        f"{link.text} has no parameter in it. If a parameter's name is a number, "
                        "put it between backticks: `2020` = 0"
                    )
            parsed += np.ravel(link).tolist()
            start, left = middle, right
        if bracketed:
            parser.expect_sign(")")
    return parsed


def parse_formulas(text: str, names: Sequence[str], blocks: Blocks | None) -> list[tuple[str, Any]]:
    """Return the source text and the tree of each formula in `text`."""
    parser, parsed = Parser(text, names, blocks), []
    for _ in parser.iterate_items():
        start, tree = parser.get_offset(), parser.parse_sum()
        parsed.append((parser.get_text_since(start), tree))
    return parsed


class Parser:
    """A recursive-descent parser: a sum of products of powers of atoms."""

    def __init__(
        self, text: str, names: Sequence[str], blocks: Blocks | None, check_ambiguity: bool = True
    ) -> None:
        self.text, self.token_index = text, 0
        self.p = Parameters(make_symbols(len(names)), names, blocks)
        self.tokens = [
            *self._tokenize_text([*names, *(blocks or {})]),
            Token("sign", "", len(text), 0),
        ]
        self.ambiguous_terms = _find_ambiguous_terms(names) if check_ambiguity else {}

    def _tokenize_text(self, names: list[str]) -> Iterator[Token]:
        compact_text = "".join(self.text.split())
        present = [n for n in names if "".join(n.split()) in compact_text and n.strip()]
        candidates = re.findall(rf"(?<![\w.])(?=({WORD}|{{[^}}]*}}))", self.text)
        present += [word for word in candidates if _is_spelling(word, names)]
        present = [n for n in present if not re.fullmatch(NUMBER, n)]
        name_pattern = (
            "|".join(map(_build_name_pattern, sorted(present, key=len, reverse=True))) or "(?!)"
        )
        pattern = re.compile(
            rf"`(?P<quoted>[^`]*)`|(?P<name>{name_pattern})(?![\w.:(\[])|(?P<number>{NUMBER})"
            rf"|(?P<sign>{SIGN})|(?:np\.|numpy\.|math\.)?(?P<call>\w+)\s*\(|(?P<other>\S)"
        )
        for match in pattern.finditer(self.text):
            kind = str(match.lastgroup)
            value = match[kind]
            if kind == "other" or (kind == "call" and value not in CALLS | REDUCTIONS):
                word = re.compile(WORD).match(self.text, match.start())
                if not word:
                    self.raise_syntax_error(f"{value!r} has no meaning here")
                if kind == "call" and value not in ("I", "C", "Q") and value not in names:
                    _check_function_name(value, word[0], names)
                raise make_unknown_parameter_error(word[0], names)
            if kind == "sign":
                value = SPELLINGS.get(value, value)
            if value == "!=":
                raise_not_equal()
            yield Token("name" if kind == "quoted" else kind, value, *match.span())

    def iterate_items(self) -> Iterator[None]:
        """Yield at the start of each comma-separated item."""
        while self.token_index < len(self.tokens) - 1:
            if not self.accept_sign(","):
                yield
                self.expect_item_end()

    def expect_item_end(self) -> None:
        if self.get_next_sign() not in (",", ""):
            self.raise_unexpected("an operator or a comma")

    def is_bracketed_comparison(self) -> bool:
        """Whether a whole constraint is in brackets, as in (a = b), (c = 0)."""
        depth = 0
        for kind, value, *_ in self.tokens[self.token_index :]:
            depth += (kind == "call" or value == "(") - (value == ")")
            if depth == 0 or value in MIRRORED:
                break
        return depth > 0

    def parse_sum(self) -> Any:
        total = self.parse_product()
        while sign := self.accept_sign("+", "-"):
            total = total + self.parse_product() if sign == "+" else total - self.parse_product()
        return total

    def parse_product(self) -> Any:
        start, total = self.get_offset(), self.parse_power()
        while True:
            self.check_term_ambiguity(total, start)
            # "2 educ" is a product, but 1/2 educ could be read in two ways.
            before = [
                token.value
                for token in self.tokens[max(self.token_index - 2, 0) : self.token_index - 1]
            ]
            implied = self.tokens[self.token_index - 1].kind == "number" and before != ["/"]
            if self.accept_sign("*") or (
                implied and self.tokens[self.token_index].kind in ("name", "call")
            ):
                total = total * self.parse_power()
            elif self.accept_sign("/"):
                total = total / self.parse_power()
            else:
                return total

    def parse_power(self) -> Any:
        if sign := self.accept_sign("+", "-"):
            return self.parse_power() if sign == "+" else -self.parse_power()
        start, value = self.get_offset(), self.parse_atom()
        value = value ** self.parse_power() if self.accept_sign("**") else value
        self.check_term_ambiguity(value, start)
        return value

    def check_term_ambiguity(self, tree: Any, start: int) -> None:
        """Raise ValueError if `tree`, such as exper**2, is also a term of the model."""
        name = self.ambiguous_terms and self.ambiguous_terms.get(
            _compute_fingerprint(tree, len(self.p))
        )
        if name and "`" not in (source_text := self.get_text_since(start)):
            quoted = re.sub(r"[^\W\d]\w*(?![\w.(])", r"`\g<0>`", source_text)
            self.raise_syntax_error(
                f"{source_text} could be the coefficient of the term {name}, or arithmetic on "
                f"coefficients. Write {name} for the first, or {quoted} for the second"
            )

    def parse_atom(self) -> Any:
        kind, value, *_ = self.tokens[self.token_index]
        if kind == "sign" and value != "(":
            self.raise_unexpected("a name or a number")
        self.token_index += 1
        if kind == "number":
            return np.float64(value)
        if kind == "name":
            return self.p[value]
        argument = self.parse_sum()
        self.expect_sign(")")
        if value in REDUCTIONS:
            return argument if type(argument) is Expression else REDUCTIONS[value](argument)
        return argument if value == "(" else _call_function(value, argument)

    def get_next_sign(self) -> str | None:
        """The next token if it is a sign; the empty sign ends the text."""
        token = self.tokens[self.token_index]
        return token.value if token.kind == "sign" else None

    def accept_sign(self, *signs: str) -> str:
        if (sign := self.get_next_sign()) is None or sign not in signs:
            return ""
        self.token_index += 1
        return sign

    def expect_sign(self, sign: str) -> None:
        if not self.accept_sign(sign):
            self.raise_unexpected(repr(sign))

    def get_offset(self) -> int:
        return self.tokens[self.token_index].start

    def get_text_since(self, start: int) -> str:
        return self.text[start : self.tokens[self.token_index - 1].end]

    def raise_unexpected(self, expected: str) -> NoReturn:
        rest = self.text[self.get_offset() :]
        self.raise_syntax_error(
            f"{expected} should come " + (f"before {rest[:30]!r}" if rest else "at the end")
        )

    def raise_syntax_error(self, reason: str) -> NoReturn:
        raise ValueError(f"Cannot read {self.text[:200]!r}: {reason}.")


def _is_spelling(word: str, names: list[str]) -> bool:
    """Whether a word is another spelling of a name, and cannot be arithmetic on parameters."""
    call = re.fullmatch(r"(?:np\.)?(\w+)\((.*)\)", word)
    is_arithmetic = call and call[1] in CALLS and call[2].strip() in names
    return not is_arithmetic and word not in names and find_term(word, names) in names


def _find_ambiguous_terms(names: Sequence[str]) -> dict[Any, str]:
    """The terms that can also be read as arithmetic on other parameters, by their fingerprints."""
    plain, parsed = [name if re.fullmatch(r"[\w.]+", name) else "" for name in names], {}
    for name in (name for name in names if re.search(r"[(:]", name) and "[" not in name):
        with suppress(ValueError):  # the term uses a name that is not a parameter
            parser = Parser(
                re.sub(r"\bI\(", "(", name).replace(":", "*"), plain, None, check_ambiguity=False
            )
            parsed[_compute_fingerprint(parser.parse_sum(), len(names))] = name
    parsed.pop(None, None)
    return parsed


def _compute_fingerprint(tree: Any, count: int) -> str | None:
    """Return a key that is equal for equivalent formulas and their multiples; None if linear.

    The key is the ratio of the values of `tree` at two arbitrary points.
    """
    if type(tree) is not Expression or add_linear(tree, 1.0, [0.0] * (count + 1)):
        return None
    points = 1 + np.sqrt(np.arange(2, 2 * count + 2)).reshape(2, count) / math.pi % 1
    first, second = (evaluate_tree(tree, x, partial(getattr, np)) for x in points)
    return f"{first / second:.10g}"


def _build_name_pattern(name: str) -> str:
    """Return a pattern that matches `name`, with any spacing inside its brackets."""
    pattern, depth = "", 0
    for character in name:
        depth += (character in "([") - (character in ")]")
        if not (depth and character == " "):
            pattern += re.escape(character) + (r"\s*" if depth > 0 else "")
    return pattern


def _check_function_name(function: str, call_text: str, names: list[str]) -> None:
    if not any(name.startswith(f"{function}(") for name in names):
        raise_unsupported_function(f"{function} in {call_text!r}, and no parameter has that name")


def _call_function(function: str, argument: Any) -> Any:
    result = apply_elementwise(CALLS[function], argument)
    # NumPy's numbers give NaN for 1/0 or (-1)**0.5, where Python's raise or turn complex.
    return np.float64(result) if isinstance(result, float) else result
