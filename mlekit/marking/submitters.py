"""Extracts what the path of each submitted file says about its submitter."""

import copy
import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from mlekit.course.copies import DEFAULT_LESSON_DIRECTORY, list_lessons, list_problem_sets
from mlekit.marking.submissions import Submission


class NameSource(StrEnum):
    """The part of a path that a name was read from. The values appear in `files.csv`."""

    MOODLE = "Moodle"
    BLACKBOARD = "Blackboard"
    BRIGHTSPACE = "Brightspace"
    CANVAS = "Canvas"
    DIRECTORY = "directory"
    FILE_NAME = "file name"


# The prefix that each platform gives to a file or directory. `account` distinguishes namesakes.
PLATFORM_PATTERNS = {
    NameSource.MOODLE: re.compile(r"(?P<name>.+?)_(?P<account>\d+)_assignsubmission_"),
    NameSource.BLACKBOARD: re.compile(r"[^_]+_(?:\d\d?_)?(?P<name>.+?)_attempt_\d{4}(-\d\d){5}"),
    NameSource.BRIGHTSPACE: re.compile(r"(?P<account>\d+)-\d+ - (?P<name>.+?) ?- "),
    NameSource.CANVAS: re.compile(
        r"(?P<name>[^_]+)_(?:(?:LATE|late)_)?(?P<account>\d{3,})_\d{3,}_"
    ),
}
# What browsers, Jupyter, file managers and platforms add to the name of a duplicate file.
DUPLICATE_AFFIX_PATTERN = re.compile(
    r"\(\d+\)|(?<![a-z])copy(?:[ _+-]of|\d*)(?![a-z])|-\d$", re.IGNORECASE
)
EXTENSION_PATTERN = re.compile(r"(\.ipynb)?\.\w+$", re.IGNORECASE)


@dataclass(frozen=True)
class Submitter:
    """The evidence in one path. Only a platform's `name` is known to be one person's."""

    source: NameSource
    name: str  # empty if the path has none
    account: str = ""  # the platform's number for the student
    directories: tuple[str, ...] = ()
    file_label: str = ""  # the file's name without the course's name for it
    has_course_file_name: bool = False
    download: tuple[str, ...] = ()  # the directory that holds the platform's files

    @property
    def is_from_platform(self) -> bool:
        """Whether a learning platform wrote the name."""
        return self.source in PLATFORM_PATTERNS


def infer_submitters(submissions: Sequence[Submission]) -> list[Submitter]:
    """Return the submitter of each file. The parts that all paths share identify nobody."""
    course_names = [
        Path(DEFAULT_LESSON_DIRECTORY).name,
        *(path.stem for path in list_lessons() + list_problem_sets()),
    ]
    submitters = [parse_path(submission.path, course_names) for submission in submissions]
    notebook_directories = {
        submitter.directories
        for submitter, submission in zip(submitters, submissions)
        if submitter.directories and (submission.notebook or submission.findings)
    }
    shared_directories = _find_common_names(notebook_directories)
    title = _find_blackboard_title(submitters)

    def remove_shared_parts(submitter: Submitter) -> Submitter:
        if submitter.source is NameSource.BLACKBOARD:
            return copy.replace(submitter, name=submitter.name.removeprefix(title))
        if submitter.source is not NameSource.DIRECTORY:
            return submitter
        # A data file in a subdirectory belongs with the notebook above it.
        directories = submitter.directories
        ancestors = (directories[:depth] for depth in range(len(directories), 0, -1))
        directories = next((a for a in ancestors if a in notebook_directories), directories)
        if name := "/".join(part for part in directories if part not in shared_directories):
            return copy.replace(submitter, name=name)
        return copy.replace(submitter, source=NameSource.FILE_NAME, name=submitter.file_label)

    return [remove_shared_parts(submitter) for submitter in submitters]


def parse_path(path: PurePosixPath, course_names: Collection[str]) -> Submitter:
    """Return the platform's name for the student, or the directories, or the file's label.

    >>> parse_path(PurePosixPath("Ada Byron_4711_assignsubmission_file_/hw.ipynb"), []).name
    'Ada Byron'
    >>> parse_path(PurePosixPath("ada_set1_selection (1).ipynb.txt"), ["set1_selection"]).name
    'ada'
    """
    parts = [unicodedata.normalize("NFC", unquote(part)) for part in path.parts]
    for depth, part in enumerate(parts):
        for platform, pattern in PLATFORM_PATTERNS.items():
            if match := pattern.match(part):
                account = match.groupdict().get("account", "")
                return Submitter(platform, match["name"], account, download=tuple(parts[:depth]))
    directories = tuple(part for part in parts[:-1] if part not in course_names)
    course_name_pattern = "|".join(name.replace("_", "[_ +-]") for name in course_names)
    label, match_count = re.subn(
        course_name_pattern, "", EXTENSION_PATTERN.sub("", parts[-1]), flags=re.IGNORECASE
    )
    label = DUPLICATE_AFFIX_PATTERN.sub("", label).strip(" _-.+")
    source = NameSource.DIRECTORY if directories else NameSource.FILE_NAME
    return Submitter(
        source, "/".join(directories) or label, "", directories, label, match_count > 0
    )


def _find_common_names(directory_paths: Collection[tuple[str, ...]]) -> set[str]:
    """Return the directory names that occur in each of several paths."""
    return set.intersection(*map(set, directory_paths)) if len(directory_paths) > 1 else set()


def _find_blackboard_title(submitters: Sequence[Submitter]) -> str:
    """Return the rest of an assignment title that contains underscores, as user names may too."""
    names = {s.name for s in submitters if s.source is NameSource.BLACKBOARD}
    columns = zip(*(name.split("_")[:-1] for name in names)) if len(names) > 1 else ()
    shared_columns = itertools.takewhile(lambda tokens: len(set(tokens)) == 1, columns)
    return "".join(f"{tokens[0]}_" for tokens in shared_columns)
