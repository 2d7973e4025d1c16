"""The one exception of the package, and the wording that many messages share."""

import difflib
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from numbers import Integral
from typing import Any, Literal

import numpy as np

Cause = Literal[
    "not finite", "no maximum", "not identified", "not smooth", "infeasible", "not converged"
]

ASCII_SPELLINGS = {
    "−": "-",
    "χ": "chi",
    "ℓ": "l",
    "λ": "lambda",
    "σ": "sigma",
    "β": "beta",
    "√": "sqrt ",
}


class EstimationError(Exception):
    """The data or the model admit no estimate.

    Attributes
    ----------
    cause : "not finite", "no maximum", "not identified", "not smooth", "infeasible"
        or "not converged".
    status : the diagnosis's `Status`, which is more specific, or None if no diagnosis ran.
    parameters : the names of the parameters involved.
    search : the path so far, or None if no search began.
    """

    def __init__(
        self,
        cause: Cause,
        message: str,
        parameters: Iterable[str] = (),
        search: Any = None,
        status: StrEnum | None = None,
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.parameters = list(parameters)
        self.search = search
        self.status = status

    def __str__(self) -> str:
        return make_printable(super().__str__())

    def __reduce__(self) -> tuple[Any, ...]:
        # Worker processes send exceptions home by pickling them.
        return type(self), (self.cause, str(self), self.parameters, self.search, self.status)


def capture_error[Result](
    function: Callable[[Any], Result], argument: Any
) -> Result | EstimationError:
    """`attempt(given)`, or its failure as a value, so that one among many does not end the rest."""
    try:
        return function(argument)
    except EstimationError as failure:
        return failure


def make_printable(text: str) -> str:
    """The text, with plain letters for symbols that the output lacks, as a Windows pipe does."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    plain = {
        ord(symbol): word
        for symbol, word in ASCII_SPELLINGS.items()
        if not symbol.encode(encoding, "ignore")
    }
    return text.translate(plain).encode(encoding, "backslashreplace").decode(encoding)


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join items as in a sentence.

    >>> format_list(["a", "b", "c"])
    'a, b and c'
    >>> format_list(range(100), max_items=2)
    '0, 1 and 98 more'
    """
    texts = [str(item) for item in items]
    if len(texts) > max_items + 1:
        texts = [*texts[:max_items], f"{len(texts) - max_items} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def format_suggestion(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest choice, or lists the choices if none is near.

    >>> format_suggestion("Educ", ["age", "educ"])
    "Did you mean 'educ'?"
    """
    spellings = {str(choice).casefold().strip(): choice for choice in choices}
    matches = difflib.get_close_matches(str(name).casefold().strip(), spellings, n=1)
    if matches:
        return f"Did you mean {spellings[matches[0]]!r}?"
    return f"The choices are {format_list(map(repr, spellings.values()), max_items=20)}."


def validate_choice(option: str, value: object, choices: Sequence[str]) -> str:
    """The choice that `value` spells, in any letter case; otherwise a ValueError.

    >>> validate_choice("method", "BFGS", ["newton", "bfgs"])
    'bfgs'
    """
    for choice in choices:
        if isinstance(value, str) and value.casefold().strip() == choice.casefold():
            return choice
    raise ValueError(f"There is no {option}={value!r}. {format_suggestion(value, choices)}")


def validate_count(name: str, count: Any, minimum: int, maximum: float = math.inf) -> int:
    """A whole number within its limits; otherwise a ValueError."""
    if not (isinstance(count, Integral) and minimum <= int(count) <= maximum):
        allowed_range = (
            f"from {minimum} to {maximum}" if maximum < math.inf else f"of {minimum} or more"
        )
        raise ValueError(f"{name} must be a whole number {allowed_range}, but it is {count!r:.80}.")
    return int(count)


def validate_flag(option: str, value: object) -> bool:
    """True or False. Anything else is refused, since to Python "no" is true."""
    if not (isinstance(value, int | np.bool_) and value in (0, 1)):
        raise ValueError(f"{option} must be True or False, not {value!r:.80}.")
    return bool(value)
