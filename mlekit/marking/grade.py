"""`mlekit grade`: read each file, grade it, and group the files by student."""

from collections.abc import Mapping
from pathlib import Path

from mlekit.course.copies import list_lessons
from mlekit.course.saved_notebook import read_notebook
from mlekit.marking.class_checks import check_class
from mlekit.marking.keys import INSTRUCTOR_DIRECTORY, KEY_FILE_PATTERN, Key, load_keys
from mlekit.marking.roster import read_roster
from mlekit.marking.roster_matching import match_roster
from mlekit.marking.scoring import grade_submission
from mlekit.marking.students import Student, StudentFile, group_files
from mlekit.marking.submissions import find_files, read_submission
from mlekit.marking.submitters import infer_submitters
from mlekit.progress import track_progress


def load_all_keys(submission_directory: Path, key_directory: Path | None) -> dict[str, Key]:
    """Load a clone's own keys, and then those in `key_directory`, which take precedence."""
    if key_directory and not any(key_directory.glob(KEY_FILE_PATTERN)):
        raise ValueError(f"--keys {key_directory} has no file named {KEY_FILE_PATTERN}.")
    directories = list(filter(None, [INSTRUCTOR_DIRECTORY, key_directory]))
    for directory in directories:
        if directory.resolve().is_relative_to(submission_directory.resolve()):
            raise ValueError(
                f"The keys in {directory} are inside the submissions, {submission_directory}. "
                "Keys are executed and submissions must not be, so separate the two directories."
            )
    return {name: key for directory in directories for name, key in load_keys(directory).items()}


def grade_directory(
    directory: Path, keys: Mapping[str, Key], roster_path: Path | None = None
) -> list[Student]:
    """Grade every file in `directory`, and return the gradebook's rows, sorted by name."""
    if not directory.is_dir():
        raise ValueError(f"The directory {directory} does not exist.")
    roster = read_roster(roster_path) if roster_path else None
    paths = [p for p in find_files(directory) if not (roster_path and p.samefile(roster_path))]
    if not paths:
        raise ValueError(f"The directory {directory} has no files.")
    lessons = {notebook.lesson: notebook for notebook in map(read_notebook, list_lessons())}
    graded_files = [
        grade_submission(read_submission(path, directory, keys), keys, lessons)
        for path in track_progress(paths, "Grading")
    ]
    submitters = infer_submitters([graded.submission for graded in graded_files])
    students = group_files(list(map(StudentFile, graded_files, submitters)))
    if roster:
        students = match_roster(students, roster)
    students = check_class(students, has_roster=roster is not None)
    return sorted(students, key=lambda student: (student.name.casefold(), student.identifier))
