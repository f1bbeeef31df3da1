"""A fitted model as one file: NumPy arrays and a JSON manifest in a zip archive, with no pickle."""

import json
import tempfile
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from whm_core.errors import WhmError
from whm_core.guidance.crossfit import Forecaster
from whm_tools.forecasting.choices import Choices
from whm_tools.forecasting.effects import Effects
from whm_tools.forecasting.fitting import Fit, Setup
from whm_tools.forecasting.known import Known
from whm_tools.forecasting.model import SeriesModel
from whm_tools.forecasting.regression import StepRegression
from whm_tools.reading.clock import Clock
from whm_tools.reading.panel import UserSeries

# Weights mean nothing apart from the guide's inputs, so a change to those needs a new format.
FORMAT = 1


def save(path: Path, about: dict[str, Any], models: list[SeriesModel]) -> None:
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
        "about": about,
        "setup": asdict(models[0].setup) | {"clock": models[0].setup.clock.to_json()},
        "series": [_series_out(model.given) | {"fit": asdict(model.fit)} for model in models],
    }
    text = json.dumps(manifest, default=set_aside)
    if not path.parent.is_dir() or path.is_dir():
        raise WhmError(f"A model cannot be saved as {path}: name a file in a folder that exists.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
        draft = Path(folder) / "model.npz"
        np.savez_compressed(draft, manifest=np.frombuffer(text.encode(), np.uint8), **arrays)
        draft.replace(path)


def load(path: Path) -> tuple[dict[str, Any], list[SeriesModel]]:
    if not path.is_file():
        raise WhmError(f"There is no saved model at {path}.")
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            text = stored["manifest"].tobytes()
            if (version := json.loads(text)["format"]) > FORMAT:
                raise WhmError(
                    f"{path} was saved by a newer release, in format {version}. Upgrade."
                )
            manifest = json.loads(
                text,
                object_hook=lambda part: stored[part["array"]] if list(part) == ["array"] else part,
            )
        known = manifest["setup"]["known"]
        parts = {
            "clock": Clock.from_json(manifest["setup"]["clock"]),
            "known": Known(known["country"], tuple(map(tuple, known["events"]))),
        }
        setup = Setup(**manifest["setup"] | parts)
        models = [
            SeriesModel(_series_in(one), _fit_in(one["fit"]), setup) for one in manifest["series"]
        ]
        return manifest["about"], models
    except WhmError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise WhmError(f"{path} is damaged, or is not a model that `save` wrote.") from None


def _series_out(series: UserSeries) -> dict[str, Any]:
    times, zone = series.times, None
    if getattr(times, "tz", None) is not None:
        times, zone = times.tz_convert(None), pyarrow.array(times[:1]).type.tz
    return vars(series) | {"times": times.to_numpy(), "zone": zone}


def _series_in(stored: dict[str, Any]) -> UserSeries:
    times = pd.Index(stored["times"])
    if stored["zone"]:
        times = times.tz_localize("UTC").tz_convert(stored["zone"])
    return UserSeries(stored["name"], times, stored["values"], stored["covariates"])


def _fit_in(stored: dict[str, Any]) -> Fit:
    def forecaster(part: dict[str, Any]) -> Forecaster:
        members = [(weight, StepRegression(**guide)) for weight, guide in part["members"]]
        return Forecaster(members, part["horizon"], part["edges"])

    choices, effects = stored["choices"], stored["effects"]
    parts: dict[str, Any] = {
        "choices": Choices(**choices | {"cycles": tuple(choices["cycles"])}),
        "effects": Effects(**effects | {"names": tuple(effects["names"])}),
        "guide": forecaster(stored["guide"]),
        "sizes": forecaster(stored["sizes"]),
    }
    return Fit(**stored | parts)
