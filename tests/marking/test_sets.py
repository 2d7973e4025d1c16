"""The sets as students get them, and their solutions against their keys.

After changing a set or its key, run this file with MLEKIT_TEST_STUDENTS=20 in the environment.
"""

import hashlib
import itertools
import os
import re
import tomllib
from functools import cache

import nbformat
import pytest
from marking.alternative_solutions import ALTERNATIVE_SOLVERS

from mlekit.cli import main
from mlekit.course.copies import CONTENT_HASH_KEY, list_lessons, list_problem_sets
from mlekit.marking.grade import grade_directory
from mlekit.marking.keys import INSTRUCTOR_DIRECTORY
from tools.submissions import (
    execute_notebook,
    get_problem_set_path,
    get_solution_path,
    make_submission,
    write_notebook,
)

# The sample of "ab123" in each released set.
FINGERPRINTS = {
    "selection": "0a5418",
    "hidden_groups": "4d7c96",
    "cost_shares": "30f2f7",
    "cost_function": "487acb",
    "sugar_tax": "b366c7",
    "electricity_plans": "ab9165",
    "safety_net": "c1008e",
    "market_entry": "692f3a",
}
SET_NAMES = [name for name in FINGERPRINTS if name != "cost_shares"]  # it has no notebook now
SLOW_SETS = {"electricity_plans", "safety_net"}
every_set = pytest.mark.parametrize("name", SET_NAMES)


@pytest.fixture(scope="module")
def get_class_answers(keys):
    @cache
    def compute_class_answers(name):
        samples = (keys[name].problem_set.draw_sample(f"s{number}") for number in range(4))
        return [keys[name].compute_expected(sample) for sample in samples]

    return compute_class_answers


def assert_full_points(directory, keys, student_count):
    students = grade_directory(directory, keys)
    assert len(students) == student_count
    for graded in (student.files[0].graded for student in students):
        assert [s.comment for s in graded.scores.values() if s.points != s.max_points] == []
        assert graded.points and not graded.findings


@every_set
@pytest.mark.slow
def test_the_worked_solution_gets_full_points(name, keys, tmp_path):
    student_count = 1 if name in SLOW_SETS else 20
    student_count = int(os.environ.get("MLEKIT_TEST_STUDENTS", student_count))
    for number in range(student_count):
        notebook = execute_notebook(get_solution_path(keys[name]), f"student {number}")
        write_notebook(notebook, tmp_path / f"{number}.ipynb")
    assert_full_points(tmp_path, keys, student_count)


@pytest.mark.parametrize("name", ALTERNATIVE_SOLVERS)
def test_another_correct_method_gets_full_points(name, keys, tmp_path):
    student_count = int(os.environ.get("MLEKIT_TEST_STUDENTS", 1))
    for number in range(student_count):
        identifier = f"student {number}"
        answers = ALTERNATIVE_SOLVERS[name](keys[name].problem_set.draw_sample(identifier))
        write_notebook(
            make_submission(keys[name], identifier, answers), tmp_path / f"{number}.ipynb"
        )
    assert_full_points(tmp_path, keys, student_count)


def test_answers_to_the_first_edition_of_set_3_get_full_points(keys, tmp_path):
    answers = {
        "free_cross": -0.044418145,
        "free_loglik": 989.55168,
        "cross": -0.024312564,
        "cross_error": 0.0063300945,
        "restrictions": 3,
        "lr_statistic": 23.792395,
        "wald_statistic": 24.518888,
        "verdict": '"reject"',
        "labour_elasticity": -0.32855981,
    }
    signature = "[cost_shares, sample 30f2f7, for ab123]"
    lines = [f"Recorded {name} = {value}  {signature}\n" for name, value in answers.items()]
    write_notebook({"cells": [{"outputs": [{"text": lines}]}]}, tmp_path / "a.ipynb")
    assert_full_points(tmp_path, keys, 1)


@every_set
def test_a_classmate_s_answers_are_incorrect(name, get_class_answers):
    for own, other in itertools.pairwise(get_class_answers(name)):
        assert sum(own[question].is_correct(other[question].value) for question in own) <= 2


@every_set
def test_each_known_mistake_is_diagnosed(name, get_class_answers):
    listed, diagnosed = set(), set()
    for answers in get_class_answers(name):
        for question, expected in answers.items():
            for message, value in expected.mistakes.items():
                listed.add((question, message))
                if not expected.is_correct(value):
                    diagnosed.add((question, expected.diagnose_mistake(value)))
    assert listed - diagnosed == set()


@every_set
def test_answers_may_be_rounded_as_the_set_says(name, get_class_answers):
    for answers in get_class_answers(name):
        for question, expected in answers.items():
            value = expected.value
            if isinstance(value, float):
                value = round(value, 2) if "loglik" in question else float(f"{value:.4g}")
            assert expected.is_correct(value), question


@every_set
def test_the_notebook_states_the_points_of_each_part(name, keys):
    problem_set = keys[name].problem_set
    cells = nbformat.read(get_problem_set_path(keys[name]), as_version=4).cells
    source = "\n".join(cell.source for cell in cells)
    table_rows = re.findall(r"^\| `(\w+)` \|.*\| (\d+) \|$", source, re.MULTILINE)
    assert table_rows == [(key, str(q.marks)) for key, q in problem_set.questions.items()]
    assert list(map(int, re.findall(r"### Written.*\((\d+) marks", source))) == problem_set.written


@every_set
def test_the_blank_notebook_runs_and_asks_each_question(name, keys):
    notebook = execute_notebook(get_problem_set_path(keys[name]), "ab123")
    blank_names = re.findall(r"(\w+) is still blank", str(notebook))
    assert blank_names == list(keys[name].problem_set.questions)


@pytest.mark.parametrize("path", list_problem_sets(), ids=lambda path: path.stem)
def test_the_notebook_has_no_outputs_and_a_current_content_hash(path):
    notebook = nbformat.read(path, as_version=4)
    source = "\n".join(cell.source for cell in notebook.cells)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert notebook.metadata[CONTENT_HASH_KEY] == hashlib.sha256(source.encode()).hexdigest()[:12]


def test_the_rubric_has_a_criterion_for_each_written_point(keys):
    rubric = (INSTRUCTOR_DIRECTORY / "rubric.md").read_text(encoding="utf-8")
    counts = [
        [part.count("\n- ") for part in re.split(r"^\*\*\d\. ", section, flags=re.MULTILINE)[1:]]
        for section in rubric.split("\n## Set ")[1:]
    ]
    assert counts == [keys[name].problem_set.written for name in SET_NAMES]


def test_a_released_sample_never_changes(keys):
    actual = {name: key.problem_set.start("ab123").fingerprint for name, key in keys.items()}
    assert actual == FINGERPRINTS


@pytest.mark.parametrize("path", list_problem_sets(), ids=lambda path: path.stem)
def test_a_set_links_to_lessons_that_exist(path):
    links = set(re.findall(r"\]\(([^)]+)\)", path.read_text(encoding="utf-8")))
    assert links and links <= {lesson.name for lesson in list_lessons()}


def test_an_edited_set_is_not_overwritten(tmp_path):
    edited, *others = (tmp_path / path.name for path in list_problem_sets())
    edited.write_text("my work")
    main(["lessons", str(tmp_path)])
    assert edited.read_text() == "my work"
    assert others and all(path.exists() for path in others)


def test_the_wheel_includes_the_sets_and_not_the_instructor_directory():
    project = tomllib.loads((INSTRUCTOR_DIRECTORY.parent / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["force-include"].keys() == {"lessons", "sets"}
    assert wheel["packages"] == ["mlekit"]
