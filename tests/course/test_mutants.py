"""A check fails every small change to its solution, unless the change is shown to be harmless."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from mlekit.exercises.checker import Exercise, Question, get_exercises, suppress_diagnostics
from tools.discover import find_exercise_modules
from tools.mutants import compile_mutant, generate_mutants

EXERCISES = {
    f"{module.__name__.rpartition('.')[2]}.{name}": exercise
    for module in find_exercise_modules()
    for name, exercise in get_exercises(module).items()
    if not isinstance(exercise, Question)
}
EQUIVALENT = tomllib.loads(Path(__file__).with_name("equivalent_mutants.toml").read_text("utf-8"))


def find_surviving_mutants(exercise, cases, labels=None):
    """Return the labels of the mutants that match the solution on every case where it succeeds."""
    with suppress_diagnostics():
        expected_outcomes = [
            (case, exercise.evaluate_case(exercise.solved, case)) for case in cases
        ]
        expected_outcomes = [
            (case, expected)
            for case, expected in expected_outcomes
            if not isinstance(expected, Exception)
        ]
        return {
            label
            for label, mutant in generate_mutants(exercise.solution().code)
            if labels is None or label in labels
            for function in [compile_mutant(mutant, exercise.solved.__name__)]
            if all(
                exercise.is_same_outcome(exercise.evaluate_case(function, case), expected)
                for case, expected in expected_outcomes
            )
        }


def rescale_cases(cases):
    """Scale each float argument down, which preserves probabilities' range and definiteness."""
    rng = np.random.default_rng(0)

    def shrink_value(value):
        real = isinstance(value, float | np.ndarray) and np.asarray(value).dtype == float
        return value * rng.uniform(0.2, 1) if real else value

    return [tuple(map(shrink_value, case)) for case in cases for _ in range(2)]


@pytest.mark.parametrize("name", EXERCISES)
@pytest.mark.slow
def test_no_mutant_of_the_solution_passes(name):
    exercise, (lesson, key) = EXERCISES[name], name.split(".")
    cases = exercise.cases() if exercise.cases else [()]
    listed = set(EQUIVALENT.get(lesson, {}).get(key, {}))
    survivors = find_surviving_mutants(exercise, cases)
    problems = [f"passes the check: {label}" for label in survivors - listed]
    problems += [f"is listed as equivalent, but does not pass: {x}" for x in listed - survivors]
    if listed and exercise.cases:
        refuted = (listed & survivors) - find_surviving_mutants(
            exercise, rescale_cases(cases), listed
        )
        problems += [f"is listed as equivalent, but differs on other inputs: {x}" for x in refuted]
    if problems:
        pytest.fail("\n".join(sorted(problems)), pytrace=False)


@pytest.mark.parametrize("name", [name for name in EXERCISES if EXERCISES[name].measure])
def test_a_measure_names_its_quantities(name):
    exercise = EXERCISES[name]
    case = exercise.cases()[0] if exercise.cases else ()
    assert isinstance(exercise.measure(exercise.solved(*case), *case), dict)


def clip_below_one(x):
    return x if x >= 1 else 0


def test_a_missing_edge_case_lets_a_mutant_through():
    exercise = Exercise("", clip_below_one, [], {}, cases=list)
    assert find_surviving_mutants(exercise, [(1.5,), (-1.0,)]) == {"return x if x > 1 else 0"}
    assert find_surviving_mutants(exercise, [(1.5,), (-1.0,), (1.0,)]) == set()
