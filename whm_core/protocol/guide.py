"""What a guide is: any forecaster with scikit-learn's `fit` and `predict`."""

from typing import Any, Protocol

import numpy as np


class Guide(Protocol):
    """It maps a row of inputs to a row of `horizon` future values.

    The first `lookback` inputs are the past. Past and future are both measured from the past's
    last value, in units of the past's own size. The other inputs describe the window further.

    If `fit` takes a `sample_weight`, it is given the squares of those units. A guide with
    `pretrained = True` learns nothing here, so it is taken at its word and not cross-fitted.
    """

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> Any: ...

    def predict(self, inputs: np.ndarray) -> np.ndarray: ...
