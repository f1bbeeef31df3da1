"""What produced a run: the code, the libraries and the machine."""

import json
import platform
import subprocess
import sys
from importlib import metadata
from typing import Any

import joblib

from whm_core.batch.shipped import ROOT

_PROJECT = "which-histories-matter"


def versions() -> dict[str, str]:
    libraries = _PROJECT, "numpy", "pandas", "torch", "papermill"
    return {"python": platform.python_version()} | {
        name: metadata.version(name) for name in libraries
    }


def commit() -> str | None:
    """The checkout's commit, with "-modified" if its code has changed, or the installed one."""
    if not (ROOT / ".git").exists():
        source = json.loads(metadata.distribution(_PROJECT).read_text("direct_url.json") or "{}")
        return source.get("vcs_info", {}).get("commit_id")

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    try:
        changes = git("status", "--porcelain", "whm_core", "notebooks", "params")
        return git("rev-parse", "HEAD") + ("-modified" if changes else "")
    except (OSError, subprocess.CalledProcessError):
        return None


def hardware() -> dict[str, Any]:
    found = {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": joblib.cpu_count(),
    }
    if torch := sys.modules.get("torch"):
        from whm_core.training import Hardware

        training = Hardware.detect()
        capabilities = getattr(torch.cpu, "get_capabilities", dict)()  # older torch lacks it
        found["processor"] = capabilities.get("cpu_name") or platform.processor() or None
        found["device"] = torch.cuda.get_device_name() if training.device == "cuda" else "cpu"
        found["auto_precision"] = training.precision
    return found
