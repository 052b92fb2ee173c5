"""The notebooks run on a small budget, and are committed with clean outputs."""

import nbformat
import pytest

from scripts.run_notebooks import NOTEBOOKS, local_paths, run

pytestmark = pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)


def assert_presentable(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if "WARNING" in output.get("text", "")]
    assert not local_paths(notebook)


def test_as_committed(file):
    assert_presentable(nbformat.read(file, as_version=4))


@pytest.mark.one_in(4)
@pytest.mark.slow
def test_it_runs(file, request):
    if file != NOTEBOOKS[0]:  # One shows that they can start Ray.
        request.getfixturevalue("shared_ray")
    assert_presentable(run(file, steps=1))
