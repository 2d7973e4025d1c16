"""What `import mlekit` does in a Jupyter kernel: short tracebacks, and figures beside Pyomo."""

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

SETUP = """\
import numpy as np, pandas as pd, mlekit as mk
data = pd.DataFrame({"weeks": [1.0, 2.0, 4.0, 3.0], "age": [3.0, 1.0, 2.0, 5.0]})
fit = mk.normal("weeks ~ age", data)
def misspelt(m):
    return -(data["weks"] - m) ** 2
def unpacking(theta):
    mean, log_sigma = theta
    return -((data.weeks - mean) / np.exp(log_sigma)) ** 2 / 2 - log_sigma
"""
# By name: the cell, the exception's type, and the innermost of the user's lines.
MISTAKES = {
    "column": ("mk.mle(misspelt, {'m': 0.0})", "KeyError", 'data["weks"]'),
    "parameter": ("fit.params['agee']", "KeyError", "fit.params['agee']"),
    "start": ("mk.mle(unpacking, [0, 0, 0])", "ValueError", "mean, log_sigma = theta"),
    "directory": ("fit.save('missing/fit.json')", "FileNotFoundError", "fit.save("),
    "option": ("mk.mle(unpacking, [0, 0], method='newtn')", "ValueError", "newtn"),
    "unbounded": ("mk.mle(lambda t: -t[0], [0])", "EstimationError", "lambda t"),
}
PLOT = "plt.plot([0, 1])\nplt.show()"


def execute_cells(*sources):
    notebook = new_notebook(cells=list(map(new_code_cell, sources)))
    NotebookClient(notebook, allow_errors=True).execute()
    return [cell.outputs for cell in notebook.cells]


@pytest.fixture(scope="module")
def outputs():
    """The last output of each cell, by name. The cells share one kernel."""
    cells = {name: source for name, (source, _, _) in MISTAKES.items()}
    cells |= {"full": "%tb", "unrelated": "import json; json.loads('x')"}
    cells["figure"] = f"import matplotlib.pyplot as plt\nimport pyomo.environ\n{PLOT}"
    _, *results = execute_cells(SETUP, *cells.values())
    return {name: result[-1] for name, result in zip(cells, results)}


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.slow
def test_a_mistake_shows_the_users_line_and_a_short_message(outputs, name):
    _, error_type, source_line = MISTAKES[name]
    *frames, _, message = outputs[name].traceback
    assert outputs[name].ename == error_type
    assert error_type in message
    assert source_line in frames[-1]
    assert len(frames) <= 2


def test_the_tb_magic_shows_the_library_frames(outputs):
    assert "mle.py" in "".join(outputs["full"].traceback)


def test_an_error_outside_mlekit_keeps_its_traceback(outputs):
    assert "decoder.py" in "".join(outputs["unrelated"].traceback)


@pytest.mark.slow
def test_a_figure_is_shown_when_pyomo_is_imported_after_mlekit(outputs):
    assert "image/png" in outputs["figure"].data


@pytest.mark.slow
def test_a_figure_is_shown_when_pyomo_is_imported_before_mlekit():
    imports = "import matplotlib.pyplot as plt, pytest\nimport pyomo.environ\nimport mlekit"
    _, (explicit,), (*_, implicit) = execute_cells(imports, PLOT, "plt.plot([0, 1]);")
    assert "image/png" in explicit.data
    assert "image/png" in implicit.data
