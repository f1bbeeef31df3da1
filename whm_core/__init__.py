"""Retrieving history for time-series forecasting. The notebooks are built on this core."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whm_core.errors import WhmError
    from whm_tools.forecasting.forecaster import AnalogForecaster, diagnose
    from whm_tools.reading.read import read_series

__all__ = ["AnalogForecaster", "WhmError", "diagnose", "read_series"]

# Each is loaded when first used, so that `whm --help` waits for no numerical library.
_HOMES = {
    "AnalogForecaster": "whm_tools.forecasting.forecaster",
    "WhmError": "whm_core.errors",
    "diagnose": "whm_tools.forecasting.forecaster",
    "read_series": "whm_tools.reading.read",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
