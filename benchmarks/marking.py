"""`mlekit grade` on 300 submissions of each problem set, from the command's start to its end."""

import base64
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Result, run_python, time_call
from mlekit.marking.keys import INSTRUCTOR_DIRECTORY, Key, load_keys
from tools.submissions import compute_correct_answers, make_submission, write_notebook

STUDENT_COUNT = 300
FIGURE_BYTES = 750_000  # in each notebook: about ten figures
TARGET_SECONDS = 60


def run_benchmarks() -> Iterator[Result]:
    for name, key in load_keys(INSTRUCTOR_DIRECTORY).items():
        with tempfile.TemporaryDirectory() as temporary_name:
            directory, output_directory = Path(temporary_name, "in"), Path(temporary_name, "out")
            write_submissions(key, directory)
            arguments = ["grade", str(directory), "--to", str(output_directory)]
            code = f"from mlekit.cli import main; main({arguments!r})"
            elapsed = time_call(partial(run_python, code))
            assert len(list((output_directory / "feedback").iterdir())) == STUDENT_COUNT
        label = f"{STUDENT_COUNT} submissions of {name}"
        yield Result(label, elapsed, TARGET_SECONDS, is_upper_limit=True, unit=" s")


def write_submissions(key: Key, directory: Path) -> None:
    """Write a class in which every second student copies, since wrong answers cost the most."""
    data = {"image/png": base64.b64encode(os.urandom(FIGURE_BYTES)).decode()}
    figures = {"cell_type": "code", "outputs": [{"output_type": "display_data", "data": data}]}
    for author in range(0, STUDENT_COUNT, 2):
        answers = compute_correct_answers(key, f"s{author}")
        for number in (author, author + 1):
            notebook = make_submission(key, f"s{number}", answers)
            notebook["cells"].append(figures)
            name = f"student{number}_{1000 + number}_{5000 + number}_work.ipynb"
            write_notebook(notebook, directory / name)
