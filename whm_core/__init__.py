"""Retrieving history for time-series forecasting. The notebooks are built on this core."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whm_core.analogs.diagnosis import diagnose
    from whm_core.analogs.forecaster import AnalogForecaster
    from whm_core.data.files.read import read_series
    from whm_core.errors import WhmError

__all__ = ["AnalogForecaster", "WhmError", "diagnose", "read_series"]

# Each is loaded when first used, so that `whm --help` waits for no numerical library.
_HOMES = {
    "AnalogForecaster": "analogs.forecaster",
    "WhmError": "errors",
    "diagnose": "analogs.diagnosis",
    "read_series": "data.files.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
