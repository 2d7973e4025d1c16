"""A problem set, one student's sample, and the answers that the student records.

An answer is recorded by printing a line, which the notebook saves. Students submit notebooks that
earlier releases ran, so the format of these lines and each identifier's sample never change.
"""

import hashlib
import json
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from mlekit.display.table import Summary, SummaryMixin, Table
from mlekit.errors import format_suggestion
from mlekit.problem_sets.questions import Answer, Choice, Number, Question, validate_points

MAX_IDENTIFIER_LENGTH = 100  # characters: enough for an e-mail address
TRIAL_IDENTIFIER = "example"  # sets and keys are tested on its sample when they are defined


@dataclass(frozen=True)
class ProblemSet:
    """A generator of samples and the questions about them. It is validated when it is defined.

    Parameters
    ----------
    name : str
        The Python name by which the notebook calls the set, as in ``name.start(identifier)``.
    draw : callable
        Maps a `numpy.random.RandomState`, whose stream is the same in every NumPy release, to a
        DataFrame. It must round its columns: the last digits of `exp` differ between machines.
    questions : mapping of str to Number or Choice
        The questions, by the keyword under which each answer is recorded.
    written : sequence of int, optional
        The points for each written part, which the instructor awards.

    Examples
    --------
    >>> def draw_sample(rng):
    ...     return pd.DataFrame({"y": rng.poisson(3, size=50)})
    >>> counts = ProblemSet("counts", draw_sample, {"mean": Number(low=0)})
    >>> counts.draw_sample("ab123").shape
    (50, 1)
    """

    name: str
    draw: Callable[[np.random.RandomState], pd.DataFrame] = field(repr=False)
    questions: Mapping[str, Question] = field(repr=False)
    written: Sequence[int] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        _validate_python_name("name", self.name)
        if not (isinstance(self.questions, Mapping) and self.questions):
            raise TypeError(f"questions must be a non-empty dict, but it is {self.questions!r}.")
        for name, question in self.questions.items():
            _validate_python_name("Each key of questions", name)
            if not isinstance(question, Number | Choice):
                raise TypeError(
                    f"questions[{name!r}] must be Number(...) or Choice(...), not {question!r}."
                )
        if not np.iterable(self.written):
            raise TypeError(f"written must be a list of points, but it is {self.written!r}.")
        for points in self.written:
            validate_points("Each element of written", points)
        sample = self.draw_sample(TRIAL_IDENTIFIER)
        if not isinstance(sample, pd.DataFrame):
            raise TypeError(f"draw must return a DataFrame, not {type(sample).__name__}.")
        if not sample.equals(self.draw_sample(TRIAL_IDENTIFIER)):
            raise ValueError(
                "draw returned two different samples for one identifier, so no submission could "
                "be graded. Take every random number from its argument, as in rng.normal(...) "
                "or frame.sample(..., random_state=rng)."
            )

    def draw_sample(self, identifier: str) -> pd.DataFrame:
        """Draw the sample that belongs to an identifier.

        Parameters
        ----------
        identifier : str
            The student's identifier. Letter case and spaces are ignored.

        Returns
        -------
        pandas.DataFrame
            The result of `draw`, seeded by the set's name and the identifier.
        """
        digest = hashlib.sha256(f"{self.name} {normalize_identifier(identifier)}".encode()).digest()
        return self.draw(np.random.RandomState(np.frombuffer(digest, dtype="<u4")))

    def start(self, identifier: str) -> AnswerSheet:
        """Draw your own sample, and open an answer sheet for it.

        Parameters
        ----------
        identifier : str
            The identifier that your instructor gave you. Letter case and spaces are ignored.

        Returns
        -------
        AnswerSheet
            Has your sample as `data`, and records your answers with `record`.
        """
        identifier = normalize_identifier(identifier)
        data = self.draw_sample(identifier)
        sheet = AnswerSheet(self, identifier, data, compute_fingerprint(data))
        print(f"Started {sheet.signature}")
        return sheet


@dataclass(repr=False, eq=False)
class AnswerSheet(SummaryMixin):
    """One student's sample, and the answers recorded since it was drawn.

    Attributes
    ----------
    data : pandas.DataFrame
        The sample.
    answers : dict
        The recorded answers, by question.
    """

    problem_set: ProblemSet
    identifier: str
    data: pd.DataFrame
    fingerprint: str  # of the sample as it was drawn, even if the student modifies `data`
    answers: dict[str, Answer] = field(default_factory=dict)

    @property
    def signature(self) -> str:
        """The suffix of each printed line, which identifies the set, the sample and the student."""
        return f"[{self.problem_set.name}, sample {self.fingerprint}, for {self.identifier}]"

    def record(self, /, *positional: Any, **answers: Any) -> None:
        """Record answers. You are told if one has the wrong form, but not whether it is correct.

        Parameters
        ----------
        *positional
            Not accepted: every answer needs its question's name.
        **answers
            The answers, by question. ``...`` and None count as blank.
        """
        questions = self.problem_set.questions
        if positional:
            raise TypeError(f"Name each answer, as in record({next(iter(questions))}=...).")
        for name, answer in answers.items():
            self.answers.pop(name, None)
            if name not in questions:
                hint = format_suggestion(name, questions)
                print(f"Not recorded: {name} is not a question. {hint}", file=sys.stderr)
            elif answer is ... or answer is None:
                print(f"Not recorded: {name} is still blank.")
            else:
                self._record_answer(name, answer)

    def _record_answer(self, name: str, answer: Any) -> None:
        try:
            self.answers[name] = value = self.problem_set.questions[name].validate_answer(answer)
        except ValueError as error:
            print(f"Not recorded: {name} {error}", file=sys.stderr)
        else:
            print(f"Recorded {name} = {json.dumps(value)}  {self.signature}")

    def summary(self) -> Summary:
        """Tabulate the recorded answers.

        Returns
        -------
        Summary
            A row for each question.
        """
        questions = self.problem_set.questions
        rows = [
            (name, str(self.answers.get(name, "not recorded")), str(question.marks))
            for name, question in questions.items()
        ]
        return Summary(
            f"{len(self.answers)} of {len(questions)} answers recorded for {self.identifier}",
            [Table(["Question", "Your answer", "Out of"], rows)],
            notes=["The grader reads the lines that begin with Recorded. Save them with the file."],
        )


def normalize_identifier(identifier: object) -> str:
    """Remove letter case and spaces from an identifier. Raise ValueError if it is invalid.

    >>> normalize_identifier(" AB 123 "), normalize_identifier(4711)
    ('ab123', '4711')
    """
    text = str(identifier) if isinstance(identifier, str | Integral) else ""
    text = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    if not any(character.isalnum() for character in text):
        raise ValueError(
            "Put the identifier that your instructor gave you between the quotation marks, as in "
            'start("ab123"). It determines your sample.'
        )
    if len(text) > MAX_IDENTIFIER_LENGTH or not text.isprintable():
        raise ValueError(
            f"identifier must have at most {MAX_IDENTIFIER_LENGTH} printable characters, "
            f"but it is {text!r:.120}."
        )
    return text


def compute_fingerprint(data: pd.DataFrame) -> str:
    """Return a short hash, by which the grader verifies that it has drawn the student's sample."""
    columns = [data[name].tolist() for name in data]
    return hashlib.sha256(repr(columns).encode()).hexdigest()[:6]


def _validate_python_name(argument_name: str, value: object) -> None:
    if not (isinstance(value, str) and value.isidentifier()):
        raise ValueError(
            f"{argument_name} must be a Python name, such as 'set_5', but it is {value!r}."
        )
