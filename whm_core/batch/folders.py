"""The layout of a run's folder, and replacing one without harming what else is there."""

import contextlib
import json
import shutil
from pathlib import Path
from typing import Any

from whm_core.errors import WhmError

FORMAT = 1
TABLES = ("metrics", "seeds", "comparisons")
RESULTS = ("scores.parquet", *(f"{table}.csv" for table in TABLES))
REPORT_TITLE = "Which Histories Matter? A report"
REPORT_PAGES = ("index.html", "index.md")
_WRITTEN = ("notebook.ipynb", "notebook.html", *RESULTS)


def failure_folder(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.failed")


def draft_folder(folder: Path) -> Path:
    """An empty, hidden folder beside a run's own, to be moved in once it is whole."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    return draft


def check_free(folder: Path) -> None:
    """Refuse to write a run over files that no run wrote."""
    taken = [name for name in RESULTS if (folder / name).exists()]
    if taken and not (folder / "run.json").exists():
        raise WhmError(f"{folder} holds a {taken[0]} that no run wrote. Choose another folder.")


def check_report_free(results: Path) -> None:
    for page in (results / name for name in REPORT_PAGES):
        if page.exists() and REPORT_TITLE.encode() not in page.read_bytes()[:1000]:
            raise WhmError(f"The report would replace your own {page}. Choose another folder.")


def clear(folder: Path, names: tuple[str, ...] = _WRITTEN) -> None:
    """Remove what a run wrote. Any other file in its folder is a user's, and stays."""
    record = folder / "run.json"
    figures = read_record(folder).get("figures", {}) if record.exists() else {}
    record.unlink(missing_ok=True)
    for name in figures:
        for extension in ("png", "pdf"):
            (folder / "figures" / f"{name}.{extension}").unlink(missing_ok=True)
    for name in names:
        (folder / name).unlink(missing_ok=True)


def move_in(draft: Path, folder: Path) -> None:
    """Make a whole draft the run in `folder`."""
    for earlier in (failure_folder(folder), folder):
        clear(earlier)
        with contextlib.suppress(OSError):
            earlier.rmdir()
    files = [path for path in draft.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path.name == "run.json"):
        target = folder / path.relative_to(draft)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
    shutil.rmtree(draft)


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Do this last: it is what marks a folder as a run."""
    draft = folder / ".run.json"
    draft.write_text(json.dumps({"format": FORMAT} | record, indent=2) + "\n", encoding="utf-8")
    draft.replace(folder / "run.json")


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / "run.json").read_bytes())
        version = record["format"]
    except (ValueError, KeyError, TypeError):
        raise WhmError(f"{folder / 'run.json'} is damaged or not ours. Move it away.") from None
    if version > FORMAT:
        raise WhmError(f"{folder} was written by a newer release, in format {version}. Upgrade.")
    return record


def run_folders(results: Path) -> list[Path]:
    """Finished runs and failed attempts. Drafts are hidden, and left out."""
    records = sorted(results.glob("*/run.json"))
    return [record.parent for record in records if not record.parent.name.startswith(".")]
