"""What produced a run: the code, the libraries and the machine."""

import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib

from whm_core import cluster
from whm_tools.batch.shipped import ROOT, is_edited, notebook_path

_PROJECT = "which-histories-matter"


def versions() -> dict[str, str]:
    libraries = _PROJECT, "numpy", "pandas", "torch", "papermill"
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in libraries
    }


def notebook_is_edited(name: str) -> bool:
    """Whether this kernel runs an edited copy. Plain papermill does not say which file it runs."""
    running = Path(os.environ.get("JPY_SESSION_NAME", ""))
    known = running.suffix == ".ipynb" and running.is_file()
    return is_edited(running if known else notebook_path(name), name)


def commit(*, modified: bool = False) -> str | None:
    """The checkout's commit or the installed one, with "-modified" if its code has changed."""
    if not (ROOT / ".git").exists():
        source = json.loads(metadata.distribution(_PROJECT).read_text("direct_url.json") or "{}")
        installed = source.get("vcs_info", {}).get("commit_id")
        return installed and installed + "-modified" * modified

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    try:
        changes = git("status", "--porcelain", "whm_core", "whm_tools", "notebooks", "params")
        return git("rev-parse", "HEAD") + ("-modified" if changes or modified else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def hardware() -> dict[str, Any]:
    found = {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": joblib.cpu_count(),
    }
    if cluster.scheduler():
        found["units_ran_on"] = "a Dask cluster"
    if torch := sys.modules.get("torch"):
        from whm_core.training import Hardware, processor_features

        training = Hardware.detect()
        found["processor"] = processor_features().get("cpu_name") or platform.processor() or None
        found["device"] = torch.cuda.get_device_name() if training.device == "cuda" else "cpu"
        found["auto_precision"] = training.precision
    return found
