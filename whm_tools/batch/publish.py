"""What a release fixes: the seal (`make seal`), and the reference's runs (`make publish`)."""

import io
import json
import sys
from pathlib import Path
from typing import Any

from PIL import Image

from whm_core.errors import WhmError
from whm_core.files import written_whole
from whm_tools.batch import folders, shipped
from whm_tools.batch.parameters import YourData
from whm_tools.batch.plan import defaults, shipped_jobs
from whm_tools.batch.runner import build_report

_LEFT_BEHIND = ("scores.parquet", "notebook.ipynb", "notebook.html")  # large, and not in the report


def current_seal() -> dict[str, dict[str, Any]]:
    """Of the notebooks and parameter files as they are now."""
    notebooks = {path.stem: path for path in sorted(shipped.NOTEBOOKS.glob("*.ipynb"))}
    analysis = json.loads(notebooks[YourData.declared_in].read_bytes())["cells"]
    return {
        "code": {n: shipped.code_digests(shipped.code_cells(p)) for n, p in notebooks.items()},
        "defaults": {name: defaults(name, path) for name, path in notebooks.items()},
        "settings": {
            f"{tier}/{job.name}": job.parameters.recorded()
            for tier in shipped.TIERS
            for job in shipped_jobs(tier, sealed=False)
        },
        "analysis": {
            str(number): [cell["cell_type"], "".join(cell["source"])]
            for number, cell in enumerate(analysis)
            if "parameters" not in cell["metadata"].get("tags", ())
        },
    }


def write_seal() -> None:
    """A line for each entry, so that a diff shows which of them changed."""
    parts = []
    for part, entries in current_seal().items():
        lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
        parts.append(f'"{part}": {{\n' + ",\n".join(lines) + "\n}")
    with written_whole(shipped.SEAL) as draft:
        draft.write_text("{" + ", ".join(parts) + "}\n", encoding="utf-8")


def publish(sources: list[Path], reference: Path) -> None:
    """Copy finished runs into the reference, and rebuild its report."""
    folders.check_free(reference, folders.REPORT_PAGES, folders.REPORT)
    for folder in (folder for source in sources for folder in folders.run_folders(source)):
        record, target = folders.read_record(folder), reference / folder.name
        if objection := _objection(folder, record, target):
            print(f"Left out {folder.name}: {objection}.")
            continue
        files = [name for name in record["files"] if name not in _LEFT_BEHIND]
        with folders.drafting(target) as draft:
            folders.write_files(draft, {name: _compact(folder / name) for name in files})
            folders.move_in(draft, record)
        print(f"Published {folder.name}.")
    build_report(reference)
    for name in folders.recorded_files(reference, folders.REPORT):
        if name.endswith(".png"):
            with written_whole(reference / name) as draft:
                draft.write_bytes(_compact(reference / name))


def _compact(path: Path) -> bytes:
    """With 256 colours a figure looks the same, and takes a third of the space."""
    if path.suffix != ".png":
        return path.read_bytes()
    with Image.open(path) as picture:
        small = picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    small.save(buffer := io.BytesIO(), "PNG", optimize=True)
    return buffer.getvalue()


def _objection(folder: Path, record: folders.Record, target: Path) -> str | None:
    if record["status"] == "failed":
        return "it failed"
    if folders.failure_folder(folder).exists():
        return "a later attempt failed"
    if Path(record["shipped_as"] or "").name != folder.name:
        return "its settings are not those of the parameter file of that name"
    if not record["commit"] or record["commit"].endswith("-modified"):
        return "it was not made from committed code"
    if (target / folders.RUN).exists():
        new, old = (
            r["parameters"].get("horizons", []) for r in (record, folders.read_record(target))
        )
        if not set(new) >= set(old):
            return "the published run has more horizons"
    return None


if __name__ == "__main__":
    try:
        if sys.argv[1:] == ["--seal"]:
            write_seal()
        else:
            publish([Path(source) for source in sys.argv[1:]], shipped.outputs_dir("reference"))
    except WhmError as error:
        sys.exit(str(error))
