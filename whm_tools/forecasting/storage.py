"""A fitted model as one file: NumPy arrays and a JSON manifest in a zip archive, with no pickle."""

import json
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
from whm_tools.reading import Panel

# Weights mean nothing apart from the features, so a change to those needs a new format. Files in
# earlier ones then give their series and settings, and are fitted afresh.
FORMAT = 2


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


def load(path: Path) -> tuple[dict[str, Any], Calendar, Panel, dict[str, Any]]:
    """What `save` was given. The fit is empty if it must be made again."""
    if not path.is_file():
        raise WhmError(f"There is no saved model at {path}.")
    with path.open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as stored:
                text = stored["manifest"].tobytes()
                if (version := json.loads(text)["format"]) > FORMAT:
                    raise WhmError(
                        f"{path} was saved by a newer release, in format {version}. Upgrade."
                    )
                manifest = json.loads(
                    text,
                    object_hook=lambda part: (
                        stored[part["array"]] if list(part) == ["array"] else part
                    ),
                )
            return _from_format_1(manifest) if version == 1 else _from_format_2(manifest)
        except (WhmError, MemoryError):
            raise
        except Exception as error:  # one flipped bit can make zipfile raise almost anything
            raise WhmError(f"{path} is damaged, or is not a model that `save` wrote.") from error


def _from_format_2(
    manifest: dict[str, Any],
) -> tuple[dict[str, Any], Calendar, Panel, dict[str, Any]]:
    def built(stored: dict[str, Any], **kinds: Any) -> dict[str, Any]:
        return stored | {
            name: stored[name] and kind(**stored[name]) for name, kind in kinds.items()
        }

    fit = manifest["fit"]
    fit["model"] = built(fit["model"], effects=Effects, guide=Guide, relevance=Relevance)
    fit = built(fit, traits=Traits, model=Model, fusion=Fusion)
    return (
        manifest["settings"],
        _calendar(manifest["calendar"]),
        Panel.from_stored(manifest["panel"]),
        fit,
    )


def _from_format_1(
    manifest: dict[str, Any],
) -> tuple[dict[str, Any], Calendar, Panel, dict[str, Any]]:
    setup = manifest["setup"]
    settings = {name: setup[name] for name in ("horizon", "retriever", "lookback")}
    return settings, _calendar(setup["known"]), Panel.from_format_1(manifest), {}


def _calendar(stored: dict[str, Any]) -> Calendar:
    return Calendar(stored["country"], tuple(map(tuple, stored["events"])))
