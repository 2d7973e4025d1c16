"""The shape of the stored lessons. Their outputs are compared by nbval."""

import ast
import importlib
import os
import re

import nbformat
import pytest

from mlekit.course.copies import list_lessons
from mlekit.exercises.checker import get_exercises
from mlekit.exercises.common_mistakes import find_names
from tools.discover import find_widget_classes
from tools.refresh import WIDGET_VIEW
from tools.rerun import is_rerunnable

LESSONS = list_lessons()
every_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: f"lesson{path.stem}")


def read_cells(path, kind=None):
    return [c for c in nbformat.read(path, as_version=4).cells if kind in (None, c.cell_type)]


def read_source(path, kind):
    return "\n".join(cell.source for cell in read_cells(path, kind))


@every_lesson
def test_every_cell_has_a_slide_type(path):
    types = [cell.metadata.slideshow.slide_type for cell in read_cells(path)]
    assert types[0] == "slide"
    assert set(types) <= {"slide", "subslide", "fragment", "skip", "notes", "-"}


@every_lesson
def test_links_lead_to_files_and_include_both_neighbours(path):
    links = set(re.findall(r"\]\(([^)#:]+)[#)]", read_source(path, "markdown")))
    index = LESSONS.index(path)
    neighbours = {
        lesson.name for lesson in LESSONS[max(index - 1, 0) : index + 2] if lesson != path
    }
    assert neighbours <= links
    assert [link for link in links if not (path.parent / link).is_file()] == []


@every_lesson
def test_outputs_come_from_one_clean_run_and_need_no_kernel(path):
    code = read_cells(path, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    for output in (output for cell in code for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        assert WIDGET_VIEW not in output.get("data", {})
        output_text = output.get("text") or output.data.get("text/plain", "")
        assert not re.search(
            r"/(home|root|work|tmp|opt|Users)/|site-packages| at 0x|it/s", output_text
        )
    assert "widgets" not in nbformat.read(path, as_version=4).metadata


@every_lesson
def test_no_cell_is_exempt_from_comparison(path):
    assert "NBVAL" not in read_source(path, "code")
    assert not any(cell.metadata.get("tags") for cell in read_cells(path))


@every_lesson
def test_it_has_the_parts_of_a_lesson(path):
    prose, code = read_source(path, "markdown"), read_source(path, "code")
    assert "mlekit.widgets" in code
    assert "<details>" in prose
    assert "Sources" in prose
    number = path.stem[:2]
    exercises = get_exercises(importlib.import_module(f"mlekit.exercises.lesson{number}"))
    checked = re.findall(r"exercises\.(\w+)\.check\(", code)
    assert set(checked) == set(exercises)
    headings = re.findall(r"^#+ Exercise (\d+)", prose, flags=re.MULTILINE)
    if len(exercises) > 1:
        assert headings == [str(list(exercises).index(n) + 1) for n in dict.fromkeys(checked)]
    if number != "00":  # the five-minute tour is shorter
        assert len(exercises) >= 3
        assert "scoreboard(" in code
        for part in ["Predict", "Break it", "Recap"]:
            assert part in prose


@every_lesson
def test_exercises_are_stored_blank(path):
    for cell in read_cells(path, "code"):
        if re.search(r"exercises\.\w+\.check\(", cell.source):
            assert "Not attempted" in cell.outputs[-1].data["text/plain"]


def test_every_widget_is_in_a_lesson():
    code = "\n".join(read_source(path, "code") for path in LESSONS)
    assert [
        kind.__name__ for kind in find_widget_classes() if f"{kind.__name__}(" not in code
    ] == []


@every_lesson
def test_a_name_that_cells_share_has_one_meaning(path):
    """Otherwise running one cell again changes what another does."""
    assigning_cells, shared = {}, set()
    for number, cell in enumerate(read_cells(path)):
        if cell.cell_type == "code":
            tree = ast.parse(cell.source)
            tree.body = [s for s in tree.body if not isinstance(s, ast.Import | ast.ImportFrom)]
            code = compile(tree, path.name, "exec")
            assigned = find_names(code, "STORE_NAME|STORE_GLOBAL")
            shared |= find_names(code, "LOAD_NAME|LOAD_GLOBAL") - assigned
            for name in assigned:
                assigning_cells.setdefault(name, []).append(number)
    duplicates = [
        f"{name} in cells {at}" for name, at in assigning_cells.items() if name in shared and at[1:]
    ]
    if duplicates:
        pytest.fail(f"Assigned {'; '.join(duplicates)}.", pytrace=False)


@every_lesson
@pytest.mark.lesson
@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="Each cell runs again in a forked process.")
def test_solved_it_runs_cleanly_and_any_cell_run_again_gives_the_same_output(path):
    assert is_rerunnable(path), "The captured output names the cells."
