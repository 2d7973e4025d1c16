"""Run lessons and store their outputs: `python -m tools.refresh` for all, or add `01 07`."""

import argparse
import hashlib
import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbval.plugin import coalesce_streams

from mlekit.course.copies import CONTENT_HASH_KEY, find_notebook, list_lessons
from mlekit.progress import track_progress
from mlekit.widgets.view import WIDGET_VIEW

METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def update_outputs(path: Path) -> None:
    """Store a lesson's outputs, without what only a live kernel can show."""
    notebook = nbformat.read(path, as_version=4)
    notebook.metadata = nbformat.from_dict(METADATA)
    client = NotebookClient(notebook, store_widget_state=False, record_timing=False)
    client.execute(cwd=path.parent, env=os.environ | {"TQDM_DISABLE": "1"})
    # A student's copy keeps this hash, which shows whether the lesson has changed since.
    source = "\n".join(cell.source for cell in notebook.cells)
    content_hash = hashlib.sha256(source.encode()).hexdigest()[:12]
    notebook.metadata = nbformat.from_dict(METADATA | {CONTENT_HASH_KEY: content_hash})
    for cell in notebook.cells:
        if cell.cell_type == "code":
            static_outputs = [
                output for output in cell.outputs if WIDGET_VIEW not in output.get("data", {})
            ]
            cell.outputs = coalesce_streams(static_outputs)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", help="such as 01; by default every lesson")
    numbers = parser.parse_args().numbers
    paths = [find_notebook(number) for number in numbers] or list_lessons()
    for lesson in track_progress(paths, "Running lessons"):
        update_outputs(lesson)
