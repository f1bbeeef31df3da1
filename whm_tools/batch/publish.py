"""`make publish`: copy finished runs into `outputs/reference/`, and rebuild its report."""

import shutil
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from whm_tools.batch import folders
from whm_tools.batch.runner import build_report
from whm_tools.batch.shipped import outputs_dir


def publish(sources: list[Path], reference: Path) -> None:
    reference.mkdir(parents=True, exist_ok=True)
    for folder in (folder for source in sources for folder in folders.run_folders(source)):
        record, target = folders.read_record(folder), reference / folder.name
        if objection := _objection(folder, record, target):
            print(f"Left out {folder.name}: {objection}.")
            continue
        with folders.drafting(target) as draft:
            for name in (*(f"{table}.csv" for table in folders.TABLES), "run.json"):
                if (folder / name).exists():
                    shutil.copy(folder / name, draft)
            if (folder / "figures").is_dir():
                shutil.copytree(folder / "figures", draft / "figures")
            folders.move_in(draft, target)
        print(f"Published {folder.name}.")
    build_report(reference)
    for picture in sorted(reference.rglob("*.png")):
        _to_palette(picture)


def _to_palette(path: Path) -> None:
    """With 256 colours a figure looks the same, and takes a third of the space."""
    with Image.open(path) as picture:
        if picture.mode == "P":
            return
        small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(draft := path.with_suffix(".draft"), "PNG", optimize=True)
    draft.replace(path)


def _objection(folder: Path, record: dict[str, Any], target: Path) -> str | None:
    if record["status"] == "failed":
        # The report says why a study is missing, but a failure never displaces a result.
        worth_saying = record["error"] == "DataUnavailable" and not target.with_suffix("").exists()
        return None if worth_saying else "it failed"
    if folders.failure_folder(folder).exists():
        return "a later attempt failed"
    if Path(record["shipped_as"] or "").name != folder.name:
        return "its settings are not those of the parameter file of that name"
    if not record["commit"] or record["commit"].endswith("-modified"):
        return "it was not made from committed code"
    if (target / "run.json").exists():
        new, old = (
            r["parameters"].get("horizons", []) for r in (record, folders.read_record(target))
        )
        if not set(new) >= set(old):
            return "the published run has more horizons"
    return None


if __name__ == "__main__":
    publish([Path(source) for source in sys.argv[1:]], outputs_dir("reference"))
