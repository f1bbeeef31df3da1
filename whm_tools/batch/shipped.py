"""Where the notebooks, the parameter files and the outputs are, and a user's copies of them."""

import json
import shutil
from pathlib import Path

PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PARAMS = ROOT / "params"
TIERS = ("paper", "reduced", "demo")


def workspace() -> Path:
    """The current folder, except that JupyterLab starts a kernel in its `notebooks/`."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" else here


def outputs_dir(name: str) -> Path:
    return workspace() / "outputs" / name


def own_or_shipped(relative: Path, beside: Path | None = None) -> Path:
    """A user's copy comes first: in the copy that the file `beside` is in, or in the workspace."""
    folders = beside.parents[:2] if beside else ()
    homes = [*(folder.parent for folder in folders if folder.name == "params"), workspace()]
    copies = (home / relative for home in homes if home != ROOT.resolve())
    return next((copy for copy in copies if copy.exists()), ROOT / relative)


def notebook_path(name: str, beside: Path | None = None) -> Path:
    return own_or_shipped(Path("notebooks", f"{name}.ipynb"), beside)


def is_edited(notebook: Path, name: str) -> bool:
    """Whether a notebook's code differs from that of the shipped one of this name."""

    def code(path: Path) -> list[str]:
        cells = json.loads(path.read_bytes())["cells"]
        sources = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        return list(filter(None, sources))

    return code(notebook) != code(NOTEBOOKS / f"{name}.ipynb")


def copy_to(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks and parameter files. Returns those written, and those already there."""
    written, kept = [], []
    for source in [*sorted(NOTEBOOKS.glob("*.ipynb")), *sorted(PARAMS.glob("*/*.yaml"))]:
        target = folder / source.relative_to(ROOT)
        if target.exists() or target.is_symlink():
            kept.append(target)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        # Half a copy, left by a full disk, would be kept next time as the user's own.
        shutil.copyfile(source, draft := target.with_name(f".{target.name}.copying"))
        written.append(draft.replace(target))
    return written, kept
