"""Where the notebooks and parameter files are, a user's copies of them, and their seal.

In a checkout, the shipped notebooks are the very ones that JupyterLab saves. So what was released
is kept apart, in `seal.json`, which `make seal` writes:

- "code": a digest of each code cell of each notebook
- "defaults": the values in each notebook's first cell
- "settings": all the values of each parameter file, which is named as "tier/name"
- "analysis": the cells that `whm analyze` runs
"""

import ast
import contextlib
import functools
import hashlib
import itertools
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from whm_core.files import written_whole

PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PARAMS = ROOT / "params"
SEAL = Path(__file__).with_name("seal.json")
TIERS = ("paper", "reduced", "demo")
NO_EFFECT = ("jobs", "heavy", "cache")  # the parameters that change no result


def workspace() -> Path:
    """The current folder, except that JupyterLab starts a kernel in its `notebooks/`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def outputs_dir(name: str) -> Path:
    return workspace() / "outputs" / name


def portable(path: str | Path) -> str:
    """A path as records keep it: from the workspace if it lies there, so that both can be moved."""
    homes = (home for home in (workspace(), ROOT.resolve()) if Path(path).is_relative_to(home))
    return next((Path(path).relative_to(home) for home in homes), Path(path)).as_posix()


def own_or_shipped(relative: Path, beside: Path | None = None) -> Path:
    """A user's copy comes first: in the copy that the file `beside` is in, or in the workspace."""
    folders = beside.parents[:2] if beside else ()
    homes = [*(folder.parent for folder in folders if folder.name == "params"), workspace()]
    copies = (home / relative for home in homes if home != ROOT.resolve())
    return next((copy for copy in copies if copy.exists()), ROOT / relative)


def notebook_path(name: str, beside: Path | None = None) -> Path:
    return own_or_shipped(Path("notebooks", f"{name}.ipynb"), beside)


def copy_to(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks and parameter files. Returns those written, and those already there."""
    written, kept = [], []
    for source in [*sorted(NOTEBOOKS.glob("*.ipynb")), *sorted(PARAMS.glob("*/*.yaml"))]:
        target = folder / source.relative_to(ROOT)
        if target.exists() or target.is_symlink():
            kept.append(target)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(target) as draft:  # half a copy would be kept as the user's own
            shutil.copyfile(source, draft)
        written.append(target)
    return written, kept


def code_cells(notebook: Path) -> list[str]:
    cells = json.loads(notebook.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def statements(cell: str) -> list[ast.stmt]:
    try:
        return ast.parse(cell).body
    except SyntaxError:
        return []


def assignments(cell: str) -> dict[str, ast.expr]:
    found: dict[str, ast.expr] = {}
    for node in statements(cell):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found |= {name: value} if value else {}
    return found


def plain_values(cell: str) -> dict[str, Any]:
    """The values that a cell assigns, where they are literals."""
    values = {}
    for name, expression in assignments(cell).items():
        with contextlib.suppress(ValueError, TypeError):
            values[name] = ast.literal_eval(expression)
    return values


def is_injected(cell: str) -> bool:
    """Papermill puts its values in a cell of their own, under this comment."""
    return cell.startswith("# Parameters\n")


def code_digests(cells: Iterable[str]) -> list[str]:
    """Of each cell that does more than give the parameters plain values."""

    def sets_parameters(cell: str) -> bool:
        lines = [plain_values(ast.unparse(statement)) for statement in statements(cell)]
        return bool(lines) and all(lines) and (is_injected(cell) or "notebook" in assignments(cell))

    code = (cell.strip() for cell in cells if cell.strip() and not sets_parameters(cell))
    return [hashlib.sha256(cell.encode()).hexdigest()[:12] for cell in code]


@functools.cache
def seal() -> dict[str, dict[str, Any]]:
    return json.loads(SEAL.read_bytes())


def is_sealed(file: Path) -> bool:
    """Whether a parameter file is one of those that were shipped, and not a copy."""
    name = f"{file.parent.name}/{file.stem}"
    return file.resolve().parent.parent == PARAMS.resolve() and name in seal()["settings"]


def is_edited(notebook: Path) -> bool:
    with contextlib.suppress(ValueError, KeyError, TypeError):  # it may be no notebook any more
        return code_digests(code_cells(notebook)) != seal()["code"][notebook.stem]
    return True


def ran_as_sealed(notebook: str, history: Iterable[str]) -> bool:
    """Whether a kernel has run only this notebook's sealed cells, and lately from the top."""
    sealed = seal()["code"][notebook]
    ran = [digest for digest, _ in itertools.groupby(code_digests(history))]
    in_order = any(ran[-count:] == sealed[:count] for count in range(1, len(sealed) + 1))
    return in_order and set(ran) <= set(sealed)


def departures(settings: Mapping[str, Any], file: str) -> list[str]:
    """The settings that are not those of a shipped file, given as "tier/name"."""
    sealed = seal()["settings"][file]
    fixed = (name for name in sealed if name not in (*NO_EFFECT, "horizons"))
    return [name for name in fixed if settings.get(name) != sealed[name]]


def was_steered(settings: Mapping[str, Any], file: str) -> bool:
    """Whether a run of a shipped file took other defaults from its notebook than the sealed."""
    if file not in seal()["settings"]:
        return False
    own = yaml.safe_load((PARAMS / f"{file}.yaml").read_bytes())
    return any(name in settings and name not in own for name in departures(settings, file))


def shipped_as(settings: Mapping[str, Any]) -> str | None:
    """The shipped file, as "tier/name", that has these settings for these or other horizons."""
    return next((file for file in seal()["settings"] if not departures(settings, file)), None)
