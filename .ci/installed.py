"""Install from a wheel or a git URL into a clean environment, and use it outside the checkout."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import venv
from datetime import datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def install(source: str, home: Path) -> Path:
    """Returns the environment's folder of commands."""
    environment = home / "venv"
    commands = environment / ("Scripts" if sys.platform == "win32" else "bin")
    if sys.platform == "linux":  # for the CPU build of torch
        make = ["make", f"PYTHON={sys.executable}", f"VENV={environment}"]
        subprocess.run([*make, environment / "has-torch"], cwd=ROOT, check=True)
    else:
        venv.create(environment, with_pip=True)
    pip = [commands / "python", "-m", "pip", "--quiet"]
    package: str | Path = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", home, ROOT], check=True)
        (package,) = home.glob("*.whl")
    subprocess.run([*pip, "install", package], check=True)
    return commands


def use(commands: Path, folder: Path) -> None:
    def whm(*arguments: str) -> None:
        subprocess.run([commands / "whm", *arguments], cwd=folder, check=True)

    whm("run", "demo")
    assert (folder / "outputs/demo/index.html").exists()

    rows = (f"{datetime(2024, 1, 1) + timedelta(hours=n)},{n % 24 + n % 5}" for n in range(2000))
    (folder / "load.csv").write_text("\n".join(["time,load", *rows]))
    whm("analyze", "load.csv", "--horizon", "24", "--output", "analysis")
    assert list((folder / "analysis").rglob("*.html"))

    whm("copy", ".")
    path = folder / "notebooks/01_data.ipynb"
    notebook = json.loads(path.read_bytes())
    *_, last = (cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    last["source"].insert(0, "open('the copy ran', 'w').close()\n")
    path.write_text(json.dumps(notebook))
    whm("run", "params/demo/data_synthetic.yaml")
    assert (folder / "the copy ran").exists()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"])
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WHM_CACHE_DIR"] = str(Path(scratch, "cache"))
        (folder := Path(scratch, "mes données")).mkdir()
        use(install(source, Path(scratch)), folder)
