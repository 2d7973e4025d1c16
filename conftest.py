"""Runs the lessons with the other tests, compares their outputs strictly, and shares the cores."""

import os
import re
from functools import cache
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parent
# Started first, so that no worker is still in one of them when the others have finished.
LONG = ("tests/site/", "tests/course/test_lessons.py", "tests/widgets/", "lessons/", "tests/core/")
IPOPT_PATTERN = re.compile(r"pyomo|ipopt|constraints=|\.test\(")  # in a lesson that calls it

collect_ignore = ["tests/site"]  # it needs the dependency group `site`, so runs only when named

# Workers and kernels inherit these. BLAS reads its own when NumPy is first imported.
os.environ["TQDM_DISABLE"] = "1"  # a bar appears only on a slow machine, so no output may hold one
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a worker already


def pytest_configure(config: pytest.Config) -> None:
    import matplotlib

    matplotlib.use("agg")  # no test opens a window
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS and not config.option.markexpr:
        config.option.markexpr = "not slow"  # a file that is named runs whole
    config.option.nbval_sanitize_with = str(ROOT / "tests" / "sanitize.cfg")


def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """A worker takes whole files, so a single file or test needs none."""
    return 0 if len(config.args) == 1 and not Path(config.args[0]).is_dir() else None


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.path.suffix == ".ipynb":
        item.add_marker("lesson")
        if is_ipopt_lesson(item.path):
            item.add_marker("ipopt")
    if item.get_closest_marker("browser"):
        item.add_marker("slow")


@cache
def is_ipopt_lesson(path: Path) -> bool:
    cells = nbformat.read(path, as_version=4).cells
    return any(IPOPT_PATTERN.search(cell.source) for cell in cells if cell.cell_type == "code")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in LONG])
