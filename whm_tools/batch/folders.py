"""Writing a run or a report into a folder, without harming anything else that is there.

Each keeps a record that lists its files, and only those are ever replaced or deleted. The files are
written to a draft. One rename, to `_READY`, makes them the folder's, and they are then moved into
place. If that is cut short, whoever next reads or writes the folder completes it.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import filelock

from whm_core.errors import WhmError
from whm_core.files import written_whole
from whm_tools.batch import shipped

Record = dict[str, Any]

FORMAT = 2
RUN, REPORT = "run.json", ".whm-report.json"  # the two kinds of record
REPORT_PAGES = ("index.html", "index.md")
DRAFT_VARIABLE = "WHM_DRAFT"  # by which a command tells its kernel where to write
_DRAFT, _READY = ".whm-draft", ".whm-ready"
_RETIRED = {RUN: ".whm-replaced", REPORT: ".whm-report-replaced"}  # while its files are deleted


class FolderInUse(WhmError):
    """Writing would replace something that is not ours to replace."""


def failure_folder(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.failed")


def own_folder(usual: Path, identity: object, is_same: Callable[[Record], bool]) -> Path:
    """The usual folder, unless it holds another run than this. Then one named for `identity`."""
    mark = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    other = usual.with_name(f"{usual.name}_{mark}")
    _recover(usual)
    taken = (usual / RUN).exists() and not is_same(read_record(usual))
    return other if taken or (other / RUN).exists() else usual


def run_folders(results: Path) -> list[Path]:
    """Finished runs and failed attempts."""
    for ready in list(results.glob(f"*/{_READY}")):
        _recover(ready.parent)
    records = sorted(results.glob(f"*/{RUN}"))
    return [record.parent for record in records if not record.parent.name.startswith(".")]


def read_record(folder: Path, name: str = RUN) -> Record:
    path = folder / name
    try:
        record = json.loads(path.read_bytes())
        if newer := record["format"] > FORMAT:
            record = {"format": record["format"], "files": []}
        elif record["status"] not in ("finished", "failed"):
            raise ValueError
        elif record["format"] == 1:
            record = _migrated(folder, record)
        if any(file.anchor or ".." in file.parts for file in map(PurePath, record["files"])):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise FolderInUse(f"{path} is damaged or not ours. Move it away.") from None
    if newer:
        raise FolderInUse(
            f"{folder} was written by a newer release, in format {record['format']}. Upgrade."
        )
    return record


def write_record(folder: Path, record: Record, name: str = RUN) -> None:
    with written_whole(folder / name) as draft:
        text = json.dumps(
            {"format": FORMAT} | record | {"files": record.get("files", [])}, indent=2
        )
        draft.write_text(text + "\n", encoding="utf-8")


def recorded_files(folder: Path, name: str = RUN) -> list[str]:
    """The files that the folder's run, or its report, wrote."""
    if (folder / name).exists():
        return read_record(folder, name)["files"]
    return _files_of_old_report(folder) if name == REPORT else []


def check_free(folder: Path, files: Iterable[str] = (), name: str = RUN) -> None:
    """Refuse to write these files over any that the folder's record does not list."""
    _recover(folder)
    _check_free(folder, files, name)


def _check_free(folder: Path, files: Iterable[str], name: str) -> None:
    ours = set(recorded_files(folder, name))
    for file in files:
        parents = (parent.as_posix() for parent in PurePath(file).parents)
        needed_folders = [parent for parent in parents if not (folder / parent).is_dir()]
        for part in (*needed_folders, file):
            path = folder / part
            if os.path.lexists(path) and (part not in ours or path.is_dir()):
                writer = "run" if name == RUN else "report"
                raise FolderInUse(
                    f"{path} is in the way, and no {writer} wrote it. Move it, or choose another "
                    "folder."
                )


@contextlib.contextmanager
def locked(folder: Path, name: str = ".whm-lock") -> Iterator[None]:
    """Wait until no other process is writing to the folder. If it stays empty, it is not kept."""
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / name)  # the system frees a killed process's lock
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        print(f"Waiting for another run that is writing to {folder}", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        # While it is still held: filelock tries again if the file that it locks has gone.
        with contextlib.suppress(OSError):
            (folder / name).unlink()
        lock.release()
        if new:
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def drafting(place: Path | Callable[[], Path]) -> Iterator[Path]:
    """Hold a folder, and yield an empty draft inside it, which is discarded unless it is moved in.

    A function that chooses the folder is asked again once it is held, as another run may have won.
    """
    choose = place if callable(place) else lambda: place
    while True:
        with locked(folder := choose()):
            _settle(folder)
            if choose() != folder:
                continue
            shutil.rmtree(draft := folder / _DRAFT, ignore_errors=True)  # a killed run's
            draft.mkdir()
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return


def write_files(draft: Path, files: Mapping[str, bytes]) -> None:
    for file, content in files.items():
        (draft / file).parent.mkdir(parents=True, exist_ok=True)
        (draft / file).write_bytes(content)


def move_in(draft: Path, record: Record, name: str = RUN) -> None:
    """Replace the folder's run or report with a whole draft, and record the draft's files."""
    files = [file for file in _contents(draft) if file != name]
    _check_free(draft.parent, files, name)
    write_record(draft, record | {"files": files}, name)
    draft.rename(draft.with_name(_READY))
    _settle(draft.parent)


def write_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the folder's report with these files, whose names are relative to it."""
    with drafting(folder) as draft:
        write_files(draft, files)
        move_in(draft, {"status": "finished"}, REPORT)


def remove_report(folder: Path) -> None:
    """An old report and its exports must not pass for those of newer runs."""
    with locked(folder):
        _settle(folder)
        _remove(folder, REPORT)


def _contents(draft: Path) -> list[str]:
    return sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())


def _recover(folder: Path) -> None:
    if (folder / _READY).exists():
        with locked(folder):
            _settle(folder)


def _settle(folder: Path) -> None:
    """Each step can be repeated, and there is no record while the files are a mixture."""
    ready = folder / _READY
    for name in (name for name in (RUN, REPORT) if (ready / name).exists()):
        # An executed notebook may be the one that is running, with its user's edits.
        _remove(folder, name, keep="notebook.ipynb")
        if name == RUN:
            with contextlib.suppress(FolderInUse, OSError):
                _remove(failure := failure_folder(folder.resolve()), RUN)
                failure.rmdir()
        for file in sorted(_contents(ready), key=lambda file: file == name):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (ready / file).replace(folder / file)
    if ready.exists():
        shutil.rmtree(ready)


def _remove(folder: Path, name: str, keep: str | None = None) -> None:
    if name == REPORT and not (folder / name).exists() and (old := _files_of_old_report(folder)):
        write_record(folder, {"status": "finished", "files": old}, name)
    retired = folder / _RETIRED[name]
    if (folder / name).exists():
        read_record(folder, name)  # which refuses one that is not ours
        (folder / name).replace(retired)
    if retired.exists():
        for file in set(read_record(folder, retired.name)["files"]) - {keep}:
            if not (folder / file).is_dir():
                (folder / file).unlink(missing_ok=True)
        retired.unlink()


# Format 1 listed no tables or notebooks, and its reports kept no record. Their files are known by
# name and by content, since a user's own may have one of those names.


def _migrated(folder: Path, record: Record) -> Record:
    """Format 1 also took whatever was saved in a notebook's first cell for the paper's settings."""
    if shipped.was_steered(record.get("parameters", {}), record.get("shipped_as") or ""):
        record = record | {"shipped_as": None}
    return record | {"format": FORMAT, "files": _files_of_old_run(folder, record)}


def _files_of_old_run(folder: Path, record: Record) -> list[str]:
    figures = record.get("figures", {})
    files = [f"figures/{name}.{kind}" for name in figures for kind in ("png", "pdf")]
    if "horizons" in record.get("parameters", {}):  # only a study wrote tables
        tables = ("metrics.csv", "seeds.csv", "comparisons.csv")
        files += [name for name in tables if _read(folder / name).startswith(b"dataset,horizon,")]
        files += ["scores.parquet"] * (b'"name": "variant"' in _read(folder / "scores.parquet"))
    for name in ("notebook.ipynb", "notebook.html"):
        # A command ran it in a draft. A user's own export of it has the default title.
        content = _read(folder / name)
        files += [name] * (_DRAFT.encode() in content and b"<title>notebook<" not in content)
    return [*files, *record.get("files", [])]


def _files_of_old_report(folder: Path) -> list[str]:
    title, files = "Which Histories Matter? A report", set()
    for name, heading in zip(REPORT_PAGES, (f"<title>{title}<", f"# {title}\n"), strict=True):
        page = _read(folder / name).decode("utf-8", "replace").replace("\r\n", "\n")
        if heading in page[:1000]:
            export = r"((?:tables|figures)/[\w-]+\.(?:csv|tex|png|pdf))"
            files |= {name, *re.findall(rf'(?:\[(?:CSV|LaTeX|PNG|PDF)\]\(|href="){export}', page)}
    return sorted(files)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
