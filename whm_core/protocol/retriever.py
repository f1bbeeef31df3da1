"""What a retriever and a guide are, what they may learn from, and what they return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from whm_core.protocol.settings import Settings
from whm_core.protocol.windows import Queries, RobustScaler, Windows


@dataclass(frozen=True)
class Phase:
    """Past queries, with their futures, and the memory that was there before the first of them."""

    memory: Windows
    queries: Windows


@dataclass(frozen=True, kw_only=True)
class History:
    """All that a retriever may learn from. It ends where the test queries begin."""

    settings: Settings
    memory: Windows  # what test queries retrieve from
    train: Phase
    validation: Phase
    values: np.ndarray  # (channels, rows), standardised
    train_end: int  # the first validation row
    calendar: np.ndarray  # seconds since 1970 for each time, test times too: it is known ahead
    train_mean_future: np.ndarray  # (channels, horizon), over the training queries
    mean_future: np.ndarray  # the same, over training and validation queries
    context_scaler: RobustScaler | None = None  # what scaled every window's context
    scale: float = 1  # the size of a large move, where values are not standardised
    aligned: bool = True  # False: each channel counts its own rows, and `values` ends in NaN


@dataclass(frozen=True)
class Neighbours:
    """Each query's chosen windows, best first."""

    memory: Windows
    index: np.ndarray  # (queries, k) rows of `memory`
    paths: np.ndarray | None = None  # (queries, k, horizon), in place of futures as a forecast

    @property
    def futures(self) -> np.ndarray:
        return self.memory.future[self.index]

    @property
    def forecasts(self) -> np.ndarray:
        return self.futures if self.paths is None else self.paths


Retrieve = Callable[[Queries], Neighbours]


class Retriever(Protocol):
    """Anything whose `fit` returns a function from queries to their `settings.k` neighbours.

    Three attributes are optional:

    - `lookback`: how many steps of each query's past it wants, if not the task's.
    - `seeded = False`: it ignores the seed, so it is run once.
    - `batched = True`: it treats each query alone, so it may be handed all of them at once. Later
      queries' pasts hold earlier ones' futures, so otherwise it is asked a moment at a time.
    """

    def fit(self, history: History, seed: int) -> Retrieve: ...


class Guide(Protocol):
    """It maps a row of inputs to a row of `horizon` future values.

    The first `lookback` inputs are the past. Past and future are both measured from the past's
    last value, in units of the past's own size. The other inputs describe the window further.

    If `fit` takes a `sample_weight`, it is given the squares of those units. A guide with
    `pretrained = True` learns nothing here, so it is taken at its word and not cross-fitted.
    """

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> Any: ...

    def predict(self, inputs: np.ndarray) -> np.ndarray: ...
