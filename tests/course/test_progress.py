"""Progress as read from saved notebooks, and a scoreboard that agrees with its page."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook, new_output

from mlekit.cli import main
from mlekit.course.copies import find_notebook, list_lessons
from mlekit.course.progress import read_course_progress
from mlekit.course.saved_notebook import read_notebook
from mlekit.exercises import course_progress, lesson00, lesson01
from mlekit.exercises.checker import get_exercises
from tools.discover import find_exercise_modules

IMPORT = (
    "from mlekit.exercises import lesson01 as exercises\nfrom mlekit.exercises import scoreboard"
)
FIRST_FOUR = ["normal", "sigma", "coin", "fan"]


def make_result(text):
    return new_output("execute_result", {"text/plain": text})


def make_check_cell(name, *outputs, count=1):
    return new_code_cell(f"exercises.{name}.check(f)", outputs=list(outputs), execution_count=count)


def write_notebook(path, *cells):
    nbformat.write(new_notebook(cells=[new_code_cell(IMPORT), *cells]), path)
    return path


def record_as_passed(path):
    path.write_text(path.read_text("utf-8").replace("Not attempted", "Passed"), "utf-8")


@pytest.fixture
def directory(tmp_path, monkeypatch):
    for lesson in list_lessons():
        shutil.copy(lesson, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_reader_finds_every_exercise_under_its_own_number():
    modules = {module.__name__[-2:]: module for module in find_exercise_modules()}
    for saved in map(read_notebook, list_lessons()):
        names = get_exercises(modules[saved.path.name[:2]])
        assert saved.numbers == {name: number for number, name in enumerate(names, start=1)}
        assert set(saved.statuses.values()) == {"not attempted"}


ERROR = new_output("error", ename="NameError", evalue="f", traceback=[])
PASSED, WRONG = make_result("Passed. That is right."), make_result("Not yet. Take the root.")


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ([make_check_cell("sigma", PASSED)], "passed"),
        ([make_check_cell("sigma")], "not run"),
        ([make_check_cell("sigma", ERROR)], "not yet"),
        ([make_check_cell("sigma", PASSED, ERROR)], "passed"),
        (
            [make_check_cell("sigma", new_output("stream", text="Passed. That is right.\n"))],
            "passed",
        ),
        (
            [make_check_cell("sigma", new_output("stream", text="Passed. I hope\n"), WRONG)],
            "not yet",
        ),
        (
            [make_check_cell("sigma", WRONG, count=9), make_check_cell("sigma", PASSED, count=4)],
            "not yet",
        ),
        ([make_check_cell("sigma", PASSED), make_check_cell("sigma", count=None)], "passed"),
        ([new_code_cell("# exercises.sigma.check(f)", outputs=[PASSED])], None),
    ],
)
def test_a_status_is_what_the_page_shows(cells, status, tmp_path):
    assert (
        read_notebook(write_notebook(tmp_path / "any name.ipynb", *cells)).statuses.get("sigma")
        == status
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["source", "outputs", "cell_type", "execution_count"]),
    st.recursive(
        st.none() | st.integers() | st.text(max_size=3),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["data", "text"]), inner),
        max_leaves=4,
    ),
)
def test_a_damaged_cell_spoils_no_other(tmp_path_factory, key, invalid_value):
    cells = [
        new_code_cell(IMPORT),
        {**make_check_cell("coin"), key: invalid_value},
        invalid_value,
        make_check_cell("fan", PASSED),
    ]
    path = tmp_path_factory.getbasetemp() / "damaged.ipynb"
    path.write_text(json.dumps({"cells": cells}))
    assert read_notebook(path).statuses["fan"] == "passed"


def test_progress_says_where_to_go_on_and_stores_nothing(directory, capsys):
    record_as_passed(directory / find_notebook("0").name)
    write_notebook(
        directory / "my copy.ipynb",
        make_check_cell("normal", PASSED),
        make_check_cell("sigma", WRONG),
    )
    (directory / find_notebook("5").name).write_text('{"cells": [')
    before = sorted(directory.iterdir())
    main(["progress"])
    output_text = " ".join(capsys.readouterr().out.split())
    assert "1 of 4 2, 3 and 4" in output_text
    assert "Go on with my copy.ipynb, at exercise 2." in output_text
    assert f"damaged: {find_notebook('5').name}." in output_text
    assert 'href="my%20copy.ipynb"' in read_course_progress(directory)._repr_html_()
    assert sorted(directory.iterdir()) == before


def test_an_older_copy_is_finished_with_the_exercises_that_it_has(directory):
    tour = write_notebook(directory / find_notebook("0").name, make_check_cell("chance", PASSED))
    tour.write_text(tour.read_text().replace("lesson01", "lesson00"))
    assert read_course_progress(directory).next_lesson.copy.name == find_notebook("1").name
    write_notebook(
        directory / find_notebook("1").name, *(make_check_cell(name, PASSED) for name in FIRST_FOUR)
    )
    assert read_course_progress(directory).next_lesson.copy.name == find_notebook("2").name


def test_the_table_says_when_it_was_computed(directory):
    before = datetime.now()
    progress = read_course_progress(directory)
    assert before <= progress.read_time <= datetime.now()
    assert f"{progress.read_time:%Y-%m-%d %H:%M}" in progress._repr_html_()


def test_a_skipped_lesson_is_offered_last(directory):
    for lesson in list_lessons()[1:]:
        record_as_passed(directory / lesson.name)
    assert read_course_progress(directory).next_lesson.copy.name == find_notebook("0").name
    record_as_passed(directory / find_notebook("0").name)
    assert "You have finished the course." in repr(read_course_progress(directory))


def test_a_check_that_is_not_saved_yet_counts_in_its_own_notebook(directory, monkeypatch):
    for exercise in (
        e for module in find_exercise_modules() for e in get_exercises(module).values()
    ):
        monkeypatch.setattr(exercise, "status", None)
    assert repr(course_progress()).startswith("No exercise attempted yet")
    lesson00.chance.check(lesson00.chance.solved)
    assert repr(course_progress()).startswith("1 of ")


def test_the_scoreboard_follows_its_page_through_a_restart_and_later_edits(tmp_path, monkeypatch):
    page = write_notebook(
        tmp_path / "mine.ipynb", *(make_check_cell(name, PASSED) for name in FIRST_FOUR)
    )
    monkeypatch.setenv("JPY_SESSION_NAME", str(page))
    sources = [
        IMPORT,
        "print(scoreboard(exercises))",
        "scoreboard(exercises)",
        "exercises.sigma.check(lambda r: r.std())",
        "def broken(:\nexercises.coin.check(broken)",
    ]
    notebook = new_notebook(cells=list(map(new_code_cell, sources)))
    cells = NotebookClient(notebook, allow_errors=True).execute(cwd=Path(tmp_path)).cells
    assert cells[1].outputs[0].text.startswith("4 of 4 exercises passed")
    board = " ".join(cells[2].outputs[0].data["text/plain"].split())
    assert board.startswith("2 of 4 exercises passed")
    assert f"{lesson01.coin.title} not yet" in board
    assert "since the kernel started: 1 and 4." in board
