"""Chronos-Bolt (Ansari et al.), a pretrained forecaster, as a guide and as a rival."""

import functools
import warnings
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Self

import numpy as np
import torch

from whm_core.errors import WhmError
from whm_core.fingerprint import digest
from whm_core.training import weights_of

MODEL = "amazon/chronos-bolt-small"


@functools.cache
def load_chronos(model: str) -> Any:
    """By its name on Hugging Face, or from a folder."""
    try:
        with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for widgets
            import chronos
            import transformers
    except ImportError:
        raise WhmError(
            'Chronos-Bolt is optional. Install it with: pip install ".[chronos]"'
        ) from None
    transformers.utils.logging.disable_progress_bar()
    return chronos.ChronosBoltPipeline.from_pretrained(model, device_map="cpu")


@functools.cache
def chronos_fingerprint() -> str:
    """For cache keys, since a model's name tells neither its revision nor what runs it."""
    versions = [metadata.version(name) for name in ("chronos-forecasting", "transformers", "torch")]
    return digest((weights_of(load_chronos(MODEL).model), versions))


def chronos_quantiles(past: np.ndarray, horizon: int, model: str = MODEL) -> np.ndarray:
    """(queries, 9, horizon) quantiles at 0.1 … 0.9, as changes from each past's last value."""
    pipeline = load_chronos(model)
    batches = torch.tensor(past - past[:, -1:]).split(max(1, 2**14 // past.shape[1]))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "We recommend keeping prediction length")
        return torch.cat([pipeline.predict(batch, horizon) for batch in batches]).numpy()


@dataclass
class ChronosGuide:
    """It reads the first `lookback` inputs, and forecasts the mean of its nine quantiles."""

    lookback: int = 96
    model: str = MODEL

    pretrained = True

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> Self:
        self._horizon = futures.shape[1]
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return chronos_quantiles(inputs[:, : self.lookback], self._horizon, self.model).mean(axis=1)
