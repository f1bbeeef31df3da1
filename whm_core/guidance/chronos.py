"""The pretrained Chronos forecasters (Ansari et al.), as guides and as rivals."""

import functools
import warnings
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Self

import numpy as np
import torch

from whm_core.errors import WhmError
from whm_core.fingerprint import digest
from whm_core.training import seeded, weights_of

MODEL = "amazon/chronos-bolt-small"


@functools.cache
def load_chronos(model: str) -> Any:
    """The pipeline of any Chronos model, by its name on Hugging Face or from a folder."""
    try:
        with warnings.catch_warnings(action="ignore"):  # in a notebook it asks for widgets
            import chronos
            import transformers
    except ImportError:
        raise WhmError('Chronos is optional. Install it with: pip install ".[chronos]"') from None
    transformers.utils.logging.disable_progress_bar()
    try:
        return chronos.BaseChronosPipeline.from_pretrained(model, device_map="cpu")
    except Exception as error:  # the hub, its HTTP client and safetensors each have their own
        raise WhmError(
            f"The Chronos model {model!r} could not be loaded. Check its name, and that Hugging "
            f"Face can be reached; or give the folder of a copy. The cause: {error}"
        ) from None


@functools.cache
def chronos_fingerprint(model: str = MODEL) -> str:
    """For cache keys, since a model's name tells neither its revision nor what runs it."""
    versions = [metadata.version(name) for name in ("chronos-forecasting", "transformers", "torch")]
    return digest((weights_of(load_chronos(model).model), versions))


def chronos_quantiles(past: np.ndarray, horizon: int, model: str = MODEL) -> np.ndarray:
    """(queries, 9, horizon) quantiles at 0.1 … 0.9, as changes from each past's last value."""
    pipeline = load_chronos(model)
    batches = torch.tensor(past - past[:, -1:]).split(max(1, 2**14 // past.shape[1]))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "We recommend keeping prediction length")
        with seeded(0):  # the first Chronos models draw samples
            # Their default levels are these nine. Chronos-2 gives a list, with an axis of variates.
            found = [pipeline.predict_quantiles(list(batch), horizon)[0] for batch in batches]
    rows = [row.reshape(horizon, 9).T for batch in found for row in batch]
    return torch.stack(rows).float().numpy()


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
