"""The shape of the repository."""

import ast
import subprocess
import sys
import zipfile

import nbformat
import pytest

from whm_core.batch.parameters import BY_NOTEBOOK
from whm_core.batch.plan import defaults, shipped_jobs
from whm_core.batch.shipped import NOTEBOOKS, PACKAGE, PARAMS, ROOT, TIERS

# The rooms that each room may import. The modules at the top of the package are open to all.
CORE = {"data", "protocol", "retrieval", "evaluation"}
MAY_IMPORT = {
    "data": set(),
    "protocol": {"data"},
    "retrieval": {"protocol"},
    "evaluation": {"data", "protocol"},
    "guidance": {"protocol", "retrieval"},
    "studies": CORE | {"guidance"},
    "analogs": CORE | {"guidance", "plots"},
    "plots": {"protocol", "evaluation"},
    "batch": {"data"},
    "report": {"data", "evaluation", "studies", "batch"},
}


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_imports_run_one_way(room):
    nodes = (
        node
        for path in (PACKAGE / room).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
    )
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    rooms = {module.split(".")[1] for module in modules if module.startswith("whm_core.")}
    assert rooms & MAY_IMPORT.keys() <= MAY_IMPORT[room] | {room}


def test_checking_parameters_loads_nothing_heavy():
    code = "import sys, whm_core.cli, whm_core.batch.plan; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "pandas", "matplotlib", "papermill"} & set(loaded)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_committed_clean_and_declares_its_parameters(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert code[0].metadata.tags == ["parameters"]
    assert any("assert " in cell.source for cell in code)
    assert BY_NOTEBOOK[path.stem].check(defaults(path.stem)).notebook == path.stem


@pytest.mark.parametrize("tier", TIERS)
def test_parameter_files_are_valid_and_named_for_their_study_and_data(tier):
    for job in shipped_jobs(tier):
        assert job.name.startswith(f"{job.parameters.study}_{job.parameters.dataset.lower()}")
        assert job.name.endswith("_reduced") == (tier == "reduced")


def test_the_wheel_carries_the_notebooks_and_parameters(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = "from whm_core.batch import plan; print(plan.PARAMS, len(plan.shipped_jobs('paper')))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    count = len(list(PARAMS.glob("paper/*.yaml")))
    assert found.strip() == f"{tmp_path / 'site/whm_core/shipped/params'} {count}"
    assert (tmp_path / "site/whm_core/studies/published.csv").exists()
