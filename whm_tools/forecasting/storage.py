"""A fitted model as one file: NumPy arrays and a JSON manifest in a zip archive, with no pickle."""

import io
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from whm_core.errors import WhmError
from whm_core.files import written_whole
from whm_core.guidance.relevance import Relevance
from whm_tools.forecasting.backbone import Fusion
from whm_tools.forecasting.calendar import Calendar
from whm_tools.forecasting.effects import Effects
from whm_tools.forecasting.guide import Guide
from whm_tools.forecasting.model import Model
from whm_tools.forecasting.timeline import Traits
from whm_tools.reading.read import Panel

# Weights mean nothing apart from the features, so a change to those needs a new format. Files in
# earlier ones then give their series and settings, and are fitted afresh.
FORMAT = 2
Stored = tuple[dict[str, Any], Calendar, Panel, dict[str, Any]]  # settings first, and the fit last


def save(
    path: Path, settings: dict[str, Any], calendar: Calendar, panel: Panel, **fit: Any
) -> None:
    """An earlier file at `path` is replaced only by a whole new one."""
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:  # NumPy would pickle it
            raise TypeError(f"A {type(value).__name__} cannot be saved.")
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}

    manifest = {
        "format": FORMAT,
        "settings": settings,
        "calendar": asdict(calendar),
        "panel": panel.stored(),
        "fit": {name: part and asdict(part) for name, part in fit.items()},
    }
    text = json.dumps(manifest, default=set_aside)
    if not path.parent.is_dir() or path.is_dir():
        raise WhmError(f"A model cannot be saved as {path}: name a file in a folder that exists.")
    with written_whole(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)


def load(path: Path) -> Stored:
    """What `save` was given. The fit is empty if it must be made again."""
    if not path.is_file():
        raise WhmError(f"There is no saved model at {path}.")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except (WhmError, MemoryError):
            raise
        except Exception as error:  # one flipped bit can make zipfile raise almost anything
            raise WhmError(f"{path} is damaged, or is not a model that `save` wrote.") from error


def _read(archive: zipfile.ZipFile, path: Path) -> Stored:
    def array(name: str) -> np.ndarray:
        # A checksum is only checked at the end, which NumPy need not reach in a damaged entry.
        return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    def restored(part: dict[str, Any]) -> Any:
        names_an_array = list(part) == ["array"] and isinstance(part["array"], str)
        return array(part["array"]) if names_an_array else part

    text = array("manifest").tobytes()
    if (version := json.loads(text)["format"]) > FORMAT:
        raise WhmError(f"{path} was saved by a newer release, in format {version}. Upgrade.")
    manifest = json.loads(text, object_hook=restored)
    return _from_format_1(manifest) if version == 1 else _from_format_2(manifest)


def _from_format_2(manifest: dict[str, Any]) -> Stored:
    def built(stored: dict[str, Any], **kinds: Any) -> dict[str, Any]:
        parts = {name: stored[name] and kind(**stored[name]) for name, kind in kinds.items()}
        return stored | parts

    fit, panel = manifest["fit"], Panel.from_stored(manifest["panel"])
    fit["model"] = built(fit["model"], effects=Effects, guide=Guide, relevance=Relevance)
    fit = built(fit, traits=Traits, model=Model, fusion=Fusion)
    return manifest["settings"], _calendar(manifest["calendar"]), panel, fit


def _from_format_1(manifest: dict[str, Any]) -> Stored:
    setup = manifest["setup"]
    settings = {name: setup[name] for name in ("horizon", "retriever", "lookback")}
    return settings, _calendar(setup["known"]), Panel.from_format_1(manifest), {}


def _calendar(stored: dict[str, Any]) -> Calendar:
    return Calendar(stored["country"], tuple(map(tuple, stored["events"])))
