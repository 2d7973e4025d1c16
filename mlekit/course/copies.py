"""Where the lessons are, and the student's copies of them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from mlekit.errors import format_suggestion

PACKAGE_DIRECTORY = Path(__file__).parents[1]
# A wheel has the lessons inside the package; a clone has them beside it.
BUNDLED_LESSON_DIRECTORY = (
    PACKAGE_DIRECTORY / "lessons"
    if (PACKAGE_DIRECTORY / "lessons").is_dir()
    else PACKAGE_DIRECTORY.parent / "lessons"
)
# In the home directory, so that it depends on neither the working directory nor a clone.
DEFAULT_LESSON_DIRECTORY = "~/mlekit-lessons"
CONTENT_HASH_KEY = "mlekit_edition"  # the key, in a lesson's metadata, of the hash of its cells
# A lesson's number never changes, since students hold copies. These are out of numerical order.
PRECEDING_LESSON = {"13": "03"}
# The student's copy of the package's source. Python cannot import a directory with a hyphen in its
# name, so the copy never shadows the installed package.
SOURCE_DIRECTORY_NAME = "mlekit-source"


@dataclass(frozen=True)
class CopyResult:
    """What `copy_lessons` did, by file name."""

    copied: list[str]
    kept: list[str]
    outdated: list[str]  # those kept that were copied from a version with another content hash


def list_lessons() -> list[Path]:
    """The lessons that came with the package, in the course's order."""
    paths = BUNDLED_LESSON_DIRECTORY.glob("[0-9]*.ipynb")
    return sorted(
        paths, key=lambda path: (PRECEDING_LESSON.get(path.name[:2], path.name[:2]), path.name)
    )


def list_problem_sets() -> list[Path]:
    """The problem sets that came with the package."""
    return sorted(BUNDLED_LESSON_DIRECTORY.with_name("sets").glob("set*.ipynb"))


def find_notebook(name: str) -> Path:
    """The notebook at a path, or the shipped lesson with a number or a name such as `3`."""
    if Path(name).is_file():
        return Path(name)
    for lesson in list_lessons():
        number, _, topic = lesson.stem.partition("_")
        if name.casefold().zfill(2) in (number, topic, lesson.stem, lesson.name):
            return lesson
    choices = [lesson.stem for lesson in list_lessons()]
    raise ValueError(f"There is no lesson or file {name!r}. {format_suggestion(name, choices)}")


def copy_lessons(directory: Path) -> CopyResult:
    """Copy into `directory` the lessons and problem sets that it lacks, and the package's source.

    No notebook, and nothing that the student has edited, is ever overwritten.
    """
    directory.mkdir(parents=True, exist_ok=True)
    _copy_source(directory / SOURCE_DIRECTORY_NAME)
    copies = CopyResult([], [], [])
    for lesson in list_lessons() + list_problem_sets():
        copy = directory / lesson.name
        try:
            with copy.open("xb") as file:
                # JupyterLab opens nothing above the directory that it serves.
                file.write(
                    lesson.read_bytes().replace(
                        b"](../mlekit/", f"]({SOURCE_DIRECTORY_NAME}/".encode()
                    )
                )
            copies.copied.append(copy.name)
        except FileExistsError:
            copies.kept.append(copy.name)
            if _read_content_hash(copy) not in (None, _read_content_hash(lesson)):
                copies.outdated.append(copy.name)
    return copies


def _copy_source(directory: Path) -> None:
    """Copy the package's code. A file is brought up to date only while it is as it was copied."""
    manifest = directory / ".copied.json"
    try:
        hashes = dict(json.loads(manifest.read_bytes()))
    except OSError, ValueError, TypeError:
        hashes = {}
    previous_hashes = hashes.copy()
    for file in [*PACKAGE_DIRECTORY.rglob("*.py"), *PACKAGE_DIRECTORY.rglob("*.js")]:
        name, code = file.relative_to(PACKAGE_DIRECTORY).as_posix(), file.read_bytes()
        copy, source_hash = directory / name, hashlib.sha256(code).hexdigest()
        copy_hash = hashlib.sha256(copy.read_bytes()).hexdigest() if copy.exists() else None
        if copy_hash != source_hash and copy_hash in (None, hashes.get(name)):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(code)
            hashes[name] = source_hash
    if hashes != previous_hashes:
        manifest.write_text(json.dumps(hashes))


def _read_content_hash(path: Path) -> str | None:
    try:
        return json.loads(path.read_bytes())["metadata"][CONTENT_HASH_KEY]
    except OSError, ValueError, KeyError, TypeError:  # the student's file, whatever it now holds
        return None
