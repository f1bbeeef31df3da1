"""The shape of the repository."""

import ast
import subprocess
import sys
import zipfile

import nbformat
import pytest

from whm_tools.batch.parameters import BY_NOTEBOOK
from whm_tools.batch.plan import defaults, shipped_jobs
from whm_tools.batch.shipped import NOTEBOOKS, PARAMS, ROOT, TIERS

# The rooms that each room may import. The modules at the top of the core are open to all.
DATA, PROTOCOL, RETRIEVAL, GUIDANCE, EVALUATION, STUDIES = CORE = [
    f"whm_core.{room}"
    for room in ("data", "protocol", "retrieval", "guidance", "evaluation", "studies")
]
MAY_IMPORT = {
    DATA: [],
    PROTOCOL: [DATA],
    RETRIEVAL: [PROTOCOL],
    GUIDANCE: [PROTOCOL, RETRIEVAL],
    EVALUATION: [DATA, PROTOCOL],
    STUDIES: CORE,
    "whm_tools.reading": [],
    "whm_tools.studies": [*CORE, "whm_tools.reading"],
    "whm_tools.forecasting": [*CORE, "whm_tools.reading", "whm_tools.studies", "whm_tools.batch"],
    "whm_tools.batch": [DATA, "whm_tools.reading"],
    "whm_tools.report": [*CORE, "whm_tools.studies", "whm_tools.batch"],
}


def imported(source):
    """The dotted name of each thing that some code imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "The cache's fingerprint follows only absolute imports."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def room_of(name):
    return ".".join(name.split(".")[:2])


def path_of(name):
    return ROOT.joinpath(*name.split("."))


@pytest.mark.parametrize(
    "line", ["import a.b", "import a.b.c as d", "from a import b", "from a.b import c"]
)
def test_each_form_of_import_is_seen(line):
    assert [room_of(name) for name in imported(f"def f():\n    {line}")] == ["a.b"]


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_imports_run_one_way(room):
    names = {name for path in path_of(room).rglob("*.py") for name in imported(path.read_bytes())}
    assert set(map(room_of, names)) & MAY_IMPORT.keys() <= {room, *MAY_IMPORT[room]}


@pytest.mark.parametrize("package", ["whm_core", "whm_tools"])
def test_source_imports_from_the_module_that_defines_a_name(package):
    """A room's exports are for notebooks and users. The cache's fingerprint follows modules."""
    paths = set(path_of(package).rglob("*.py")) - {ROOT / "whm_core/__init__.py"}
    names = {name for path in paths for name in imported(path.read_bytes())}
    for name in names:
        assert package == "whm_tools" or not name.startswith("whm_tools")
        if name.startswith("whm_") and (path := path_of(name)).parent.is_dir():
            assert path.with_suffix(".py").is_file() or path.is_dir(), name


def test_checking_parameters_loads_nothing_heavy():
    code = "import sys, whm_tools.batch.cli, whm_tools.batch.plan; print(*sys.modules)"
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
    code = "from whm_tools.batch import plan; print(plan.PARAMS, len(plan.shipped_jobs('paper')))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    count = len(list(PARAMS.glob("paper/*.yaml")))
    assert found.strip() == f"{tmp_path / 'site/whm_tools/shipped/params'} {count}"
    assert (tmp_path / "site/whm_tools/studies/published.csv").exists()
