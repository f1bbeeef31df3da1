"""Where the notebooks, the parameter files and the outputs are."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent
NOTEBOOKS = ROOT / "notebooks"
PARAMS = ROOT / "params"
TIERS = ("paper", "reduced", "demo")


def outputs_dir(name: str) -> Path:
    """JupyterLab starts a kernel in `notebooks/`, and its results belong with all the others."""
    here = Path.cwd()
    return (here.parent if here.name == "notebooks" else here) / "outputs" / name
