"""Compare a student's answer with the solution and with the common mistakes."""

import copy
import inspect
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlekit.errors import EstimationError
from mlekit.exercises.common_mistakes import (
    describe_exception,
    find_notebook_globals,
    find_unused_arguments,
    format_code_names,
)
from mlekit.exercises.feedback import Feedback, Status
from mlekit.exercises.quantities import (
    DEFAULT_QUANTITY_NAME,
    Quantities,
    Wrong,
    describe_difference,
    format_value,
    is_close,
    to_array,
    to_quantities,
)
from mlekit.exercises.source import Listing, extract_standalone_source

__all__ = ["Exercise", "Question", "Status", "Wrong", "get_exercises"]

type Function = Callable[..., Any]
type Case = tuple[Any, ...]
type Outcome = Quantities | Exception

BLANK_MESSAGE = "Replace each ... with your own code, then run the cell again."


class _BlankAnswer(Exception):
    """The outcome of an answer that still contains `...`."""


@dataclass(eq=False, repr=False)
class Exercise:
    """A task with a worked solution and a check.

    Parameters
    ----------
    title : str
        The title, as in the lesson's heading.
    solved : callable
        A correct answer, named as in the lesson's cell. If the answer is a value, returns it.
    hints : sequence of str
        The hints, from the weakest to the strongest.
    mistakes : mapping of callable to str
        Functions like `solved` that make one common mistake each, and the feedback for each.
    cases : callable, optional
        Returns the argument tuples to test a function on. None if the answer is a value.
    measure : callable, optional
        `measure(result, *arguments)` returns what all correct answers share: a dict of numbers,
        arrays or strings, keyed by the names that feedback uses. It may raise `Wrong`.
    tolerance, floor : float
        The relative and the absolute tolerance of the comparison.
    lesson : str
        Text appended to the feedback for a correct answer.
    gives : str or sequence of str
        Without `measure`, the name of the result, or of each element of a tuple result.

    Examples
    --------
    >>> square = Exercise("Square", lambda x: x**2, ["Use **."], {}, cases=lambda: [(3.0,)])
    >>> square.check(lambda x: 2 * x)
    Not yet. With `x=3`, your answer is 6, but should be 9.
    """

    title: str
    solved: Function
    hints: Sequence[str]
    mistakes: Mapping[Function, str]
    cases: Callable[[], Sequence[Case]] | None = None
    measure: Function | None = None
    tolerance: float = 1e-6
    floor: float = 1e-9
    lesson: str = ""
    gives: str | Sequence[str] = DEFAULT_QUANTITY_NAME
    status: Status | None = field(default=None, init=False)  # None until the first check
    _outcome_cache: dict[tuple[Function, int], Outcome] = field(default_factory=dict, init=False)

    def check(self, answer: Any) -> Feedback:
        """Check an answer, and record the result in `status`.

        Parameters
        ----------
        answer : callable or value
            The student's function, or the value that the exercise asks for.

        Returns
        -------
        Feedback
            The status and, for a wrong answer, the likely mistake.
        """
        with suppress_diagnostics():
            feedback = self._grade_answer(answer)
        self.status = feedback.status
        return feedback

    def hint(self, number: int = 1) -> Feedback:
        """Return a hint.

        Parameters
        ----------
        number : int, default 1
            Which hint. A higher number gives a stronger one, up to the last.

        Returns
        -------
        Feedback
            The hint, and the call that gives further help.
        """
        number = min(max(number, 1), len(self.hints))
        next_call = f"`.hint({number + 1})`" if number < len(self.hints) else "`.solution()`"
        return Feedback(Status.HINT, f"{self.hints[number - 1]} Still stuck? Try {next_call}.")

    def solution(self) -> Listing:
        """Return a correct answer, as code that runs when pasted into a cell."""
        call = "" if self.cases else f"\n\n\n{self.solved.__name__}()"
        return Listing(extract_standalone_source(self.solved) + call)

    def __repr__(self) -> str:
        return f"Exercise: {self.title}. Use .check(answer), .hint() or .solution()."

    def evaluate_case(self, function: Function, case: Case) -> Outcome:
        """Return the quantities of `function(*case)`, or the exception that the call raises."""
        try:
            result = function(*copy.deepcopy(case))
            if _is_blank(result):
                return _BlankAnswer()
            if result is None:
                return Wrong("Your function returns nothing. Does it end with `return`?")
            if self.measure:
                return to_quantities(self.measure(result, *copy.deepcopy(case)))
            return self._to_quantities(result)
        except Exception as error:
            return _BlankAnswer() if "ellipsis" in str(error).lower() else error

    def is_same_outcome(self, actual: Outcome, expected: Outcome) -> bool:
        """Return whether both outcomes are equal quantities, or both are the same exception."""
        if isinstance(actual, EstimationError) and isinstance(expected, EstimationError):
            return actual.cause == expected.cause
        if isinstance(actual, Exception) or isinstance(expected, Exception):
            return type(actual) is type(expected) and str(actual) == str(expected)
        return self._find_mismatch(actual, expected) is None

    def _iter_cached_outcomes(self, function: Function, cases: Sequence[Case]) -> Iterator[Outcome]:
        """Yield the outcomes of the solution or of a common mistake, computing each only once."""
        for index, case in enumerate(cases):
            if (function, index) not in self._outcome_cache:
                self._outcome_cache[function, index] = self.evaluate_case(function, case)
            yield self._outcome_cache[function, index]

    def _to_quantities(self, result: Any) -> Quantities:
        if isinstance(self.gives, str):
            return {self.gives: to_array(result)}
        if not np.iterable(result) or len(parts := list(result)) != len(self.gives):
            raise Wrong(f"Return {len(self.gives)} things: {', then '.join(self.gives)}.")
        return to_quantities(dict(zip(self.gives, parts)))

    def _find_mismatch(self, actual: Quantities, expected: Quantities) -> str | None:
        """Return the name of the first quantity that differs, or None."""
        for name in expected | actual:
            pair = actual.get(name, ""), expected.get(name, "")
            if not is_close(*pair, self.tolerance, self.floor):
                return name
        return None

    def _grade_answer(self, answer: Any) -> Feedback:
        if answer is None or _is_blank(answer):
            return Feedback(Status.NOT_ATTEMPTED, BLANK_MESSAGE)
        if self.cases and not callable(answer):
            call = f"`check({self.solved.__name__})`"
            return Feedback(
                Status.NOT_YET, f"Pass the function itself, without calling it: {call}."
            )
        is_nullary = inspect.isfunction(answer) and not inspect.signature(answer).parameters
        function = answer if self.cases or is_nullary else lambda: answer
        cases = self.cases() if self.cases else [()]

        outcomes = []
        for case in cases:
            outcomes.append(self.evaluate_case(function, case))
            if isinstance(outcomes[-1], _BlankAnswer):
                return Feedback(Status.NOT_ATTEMPTED, BLANK_MESSAGE)
        expected_outcomes = self._iter_cached_outcomes(self.solved, cases)
        failures = [
            (actual, expected, case)
            for actual, expected, case in zip(outcomes, expected_outcomes, cases)
            if not self.is_same_outcome(actual, expected)
        ]
        if not failures:
            summary = f"Right on all {len(cases)} test inputs." if cases[1:] else "That is right."
            return Feedback(Status.PASSED, f"{summary} {self.lesson}".strip())
        for mistake, message in self.mistakes.items():
            if all(map(self.is_same_outcome, outcomes, self._iter_cached_outcomes(mistake, cases))):
                return Feedback(Status.NOT_YET, message)
        return Feedback(Status.NOT_YET, self._diagnose_failure(answer, *failures[0]))

    def _diagnose_failure(self, answer: Any, actual: Outcome, expected: Outcome, case: Case) -> str:
        """Describe a failure that matches no entry of `mistakes`: the cause, then the symptom."""
        if isinstance(expected, Exception):
            raise expected
        unused = find_unused_arguments(answer, self.solved)
        global_names = find_notebook_globals(answer) if self.cases else []
        globals_clause = (
            f"takes {format_code_names(global_names)} from the notebook. The check calls it on "
            "other data, so work only from its arguments."
        )
        if unused and global_names:
            return f"Your function never uses {format_code_names(unused)}, and {globals_clause}"
        if isinstance(actual, Exception):
            symptom = self._describe_exception(answer, actual)
        else:
            symptom = self._describe_mismatch(actual, expected, case)
        if global_names:
            return f"Your function {globals_clause} {symptom}"
        if unused and not isinstance(actual, Exception):
            return f"Your function never uses {format_code_names(unused)}. {symptom}"
        return symptom

    def _describe_exception(self, answer: Any, error: Exception) -> str:
        if isinstance(error, Wrong):
            return str(error)
        message = describe_exception(error, answer)
        arguments = ", ".join(inspect.signature(self.solved).parameters)
        is_call_error = isinstance(error, TypeError) and re.search(r"\(\) .* argument", str(error))
        if arguments and is_call_error:
            return f"{message} It was called with `({arguments})`."
        return message

    def _describe_mismatch(self, actual: Quantities, expected: Quantities, case: Case) -> str:
        name = str(self._find_mismatch(actual, expected))
        value, expected_value = actual.get(name, "missing"), expected.get(name, "absent")
        message = describe_difference(name, value, expected_value, self.tolerance, self.floor)
        if self.cases:
            pairs = zip(inspect.signature(self.solved).parameters, case)
            inputs = ", ".join(f"{label}={format_value(argument)}" for label, argument in pairs)
            message = f"With `{inputs}`, {message}"
        elif not self.measure and self._has_wrong_magnitude(value, expected_value):
            # `expected_value` is the whole answer, so the feedback must not contain it.
            size = "large" if np.greater(value, expected_value) else "small"
            message = f"{name} is {format_value(value)}, which is too {size}. `.hint()` may help."
        return message[0].upper() + message[1:]

    def _has_wrong_magnitude(self, value: Any, expected: Any) -> bool:
        """Return whether both are scalars and `value` is neither NaN nor `-expected`."""
        if np.ndim(value) or np.ndim(expected) or np.isnan(value):
            return False
        return not is_close(-value, expected, self.tolerance, self.floor)


class Question(Exercise):
    """A multiple-choice exercise, whose options the lesson's text lists.

    Parameters
    ----------
    title : str
        The title, as in the lesson's heading.
    options : mapping of str to str
        Each option's label, and the feedback for a student who chooses it.
    right : str
        The label of the correct option.
    hints : sequence of str
        The hints, from the weakest to the strongest.

    Examples
    --------
    >>> Question("Why?", {"a": "No.", "b": "Yes."}, right="b", hints=["Plot it."]).check("b")
    Passed. Yes.
    """

    def __init__(
        self, title: str, options: Mapping[str, str], right: str, hints: Sequence[str]
    ) -> None:
        def make_answer(label: str) -> Function:
            return lambda: label

        mistakes = {make_answer(label): text for label, text in options.items() if label != right}
        super().__init__(title, make_answer(right), hints, mistakes, lesson=options[right])
        self.options, self.right = options, right

    def solution(self) -> Listing:
        """Return the correct option's label, with its explanation as a comment."""
        return Listing.with_comment(f'"{self.right}"', self.lesson)

    def _grade_answer(self, answer: Any) -> Feedback:
        labels = format_code_names([f'"{label}"' for label in self.options])
        choices = labels.replace("` and `", "` or `")
        if answer is None or _is_blank(answer):
            message = f"Replace ... with {choices}, then run the cell again."
            return Feedback(Status.NOT_ATTEMPTED, message)
        for label, message in self.options.items():
            if isinstance(answer, str) and answer.strip(" ().").casefold() == label.casefold():
                return Feedback(Status.PASSED if label == self.right else Status.NOT_YET, message)
        return Feedback(Status.NOT_YET, f"Choose one of {choices}.")


@contextmanager
def suppress_diagnostics() -> Iterator[None]:
    """Suppress warnings and log records, which would push the feedback off the screen."""
    previous_level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)


def get_exercises(lesson: object) -> dict[str, Exercise]:
    """Return the exercises of the module `lesson` by name, in definition order."""
    members = getattr(lesson, "__dict__", {}).items()
    return {name: member for name, member in members if isinstance(member, Exercise)}


def _is_blank(result: object) -> bool:
    """Return whether `result` is `...` or a container that holds it."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, np.ndarray) and result.dtype == object:
        result = result.ravel().tolist()
    return any(map(_is_blank, result)) if isinstance(result, tuple | list) else result is ...
