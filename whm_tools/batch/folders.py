"""The layout of a run's folder, and replacing one without harming what else is there.

A run is written to a draft. One rename, to `_READY`, then makes it the folder's run, and its files
are moved into place. If that is cut short, whoever next reads or writes the folder completes it.
"""

import contextlib
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from whm_core.errors import WhmError
from whm_tools.batch.locks import locked

FORMAT = 1
TABLES = ("metrics", "seeds", "comparisons")
RESULTS = ("scores.parquet", *(f"{table}.csv" for table in TABLES))
PAGES = ("notebook.ipynb", "notebook.html")
_DRAFT, _READY, _REPLACED = ".whm-draft", ".whm-ready", ".whm-replaced"


def failure_folder(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.failed")


@contextlib.contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Hold a run's folder, and yield an empty draft, which is discarded unless it is moved in."""
    draft = folder / _DRAFT
    with locked(folder):
        _settle(folder)
        shutil.rmtree(draft, ignore_errors=True)  # a killed run's
        draft.mkdir()
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def move_in(draft: Path, folder: Path) -> None:
    """Make a whole draft, from `drafting`, the run in `folder`."""
    _check_free(folder, [path.relative_to(draft).as_posix() for path in _files(draft)])
    draft.rename(folder / _READY)
    _settle(folder)


def _settle(folder: Path) -> None:
    """Each step can be repeated, and there is no run.json while the files are a mixture."""
    ready = folder / _READY
    if (ready / "run.json").exists():
        _remove_run(folder, (*RESULTS, "notebook.html"))  # a notebook there may be the one running
        failure = failure_folder(folder.resolve())
        _remove_run(failure, (*RESULTS, *PAGES))
        with contextlib.suppress(OSError):
            failure.rmdir()
        for path in sorted(_files(ready), key=lambda path: path == ready / "run.json"):
            target = folder / path.relative_to(ready)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    if ready.exists():
        shutil.rmtree(ready)


def _files(draft: Path) -> list[Path]:
    return [path for path in draft.rglob("[!.]*") if path.is_file()]


def _listed(record: dict[str, Any]) -> list[str]:
    """The files, beyond the usual ones, that a record says its run wrote."""
    figures = record.get("figures", {})
    pictures = (f"figures/{name}.{kind}" for name in figures for kind in ("png", "pdf"))
    return [*pictures, *record.get("files", [])]


def _remove_run(folder: Path, names: tuple[str, ...]) -> None:
    """Remove what a run wrote. Any other file in its folder is a user's, and stays."""
    replaced = folder / _REPLACED
    if (folder / "run.json").exists():
        read_record(folder)  # which refuses one that is not ours
        (folder / "run.json").replace(replaced)
    if replaced.exists():
        for name in (*names, *_listed(json.loads(replaced.read_bytes()))):
            (folder / name).unlink(missing_ok=True)
        replaced.unlink()


def _recover(folder: Path) -> None:
    if (folder / _READY).exists():
        with locked(folder):
            _settle(folder)


def check_free(folder: Path, names: tuple[str, ...] = RESULTS) -> None:
    """Refuse to write a run over files that no run wrote."""
    _recover(folder)
    _check_free(folder, names)


def _check_free(folder: Path, names: Iterable[str]) -> None:
    ours = set()
    if (folder / "run.json").exists():
        ours = {"run.json", *RESULTS, *PAGES, *_listed(read_record(folder))}
    if taken := [name for name in names if name not in ours and (folder / name).exists()]:
        raise WhmError(f"{folder} holds a {taken[0]} that no run wrote. Choose another folder.")


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Do this last: it is what marks a folder as a run."""
    draft = folder / ".run.json"
    draft.write_text(json.dumps({"format": FORMAT} | record, indent=2) + "\n", encoding="utf-8")
    draft.replace(folder / "run.json")


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / "run.json").read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise WhmError(f"{folder / 'run.json'} is damaged or not ours. Move it away.") from None
    if newer:
        raise WhmError(
            f"{folder} was written by a newer release, in format {record['format']}. Upgrade."
        )
    return record


def run_folders(results: Path) -> list[Path]:
    """Finished runs and failed attempts."""
    for ready in list(results.glob(f"*/{_READY}")):
        _recover(ready.parent)
    records = sorted(results.glob("*/run.json"))
    return [record.parent for record in records if not record.parent.name.startswith(".")]
