"""The built-in guides. The default is a blend of the first two."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.cache import Arrays, cached
from whm_core.training import Hardware, Objective, Schedule, fit_network, seeded, train, weights_of

_WIDTH = 256
_BATCH = 256
_STAGES = 20  # the learning rate is set this many times


class Ridge:
    def fit(
        self, inputs: np.ndarray, futures: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        weighted = inputs.T if sample_weight is None else inputs.T * sample_weight
        gram = (weighted @ inputs).astype(float)
        penalty = 0.01 * gram.diagonal().mean() * np.eye(len(gram))
        self._weights = np.linalg.solve(gram + penalty, weighted @ futures).astype(np.float32)
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self._weights


@dataclass(kw_only=True)
class Network:
    """Three hidden layers, shared by all channels."""

    passes: float = 4  # over the training windows; more would memorise them
    huber: float = 1.0  # errors past this many training stds count linearly; near 0, it is a median
    precision: str = "auto"
    seed: int = 0

    def fit(
        self, inputs: np.ndarray, futures: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Self:
        weight = np.ones(len(inputs), np.float32) if sample_weight is None else sample_weight
        steps = max(200, int(self.passes * len(inputs) / _BATCH))
        model, _ = fit_network(
            _train_network,
            *(inputs, futures, weight, steps, self.huber),
            build=lambda: _layers(inputs.shape[1], futures.shape[1]),
            seed=self.seed,
            precision=self.precision,
        )
        self._model = model.cpu()
        return self

    @torch.inference_mode()
    def predict(self, inputs: np.ndarray) -> np.ndarray:
        parts = np.array_split(inputs, math.ceil(len(inputs) / 2048))
        return torch.cat([self._model(torch.tensor(part)) for part in parts]).numpy()


def _layers(inputs: int, outputs: int) -> nn.Module:
    hidden = [
        m for width in (inputs, _WIDTH, _WIDTH) for m in (nn.Linear(width, _WIDTH), nn.GELU())
    ]
    last = nn.Linear(_WIDTH, outputs)
    nn.init.zeros_(last.weight)  # it starts as the no-change forecast
    nn.init.zeros_(last.bias)
    return nn.Sequential(*hidden, last)


@cached
def _train_network(
    inputs: np.ndarray,
    futures: np.ndarray,
    weight: np.ndarray,
    steps: int,
    huber: float,
    hardware: Hardware,
    seed: int,
) -> Arrays:
    x = torch.tensor(inputs, dtype=hardware.dtype, device=hardware.device)
    y, unit = (torch.tensor(a, device=hardware.device) for a in (futures, np.sqrt(weight)[:, None]))

    def loss(model: nn.Module, rows: Tensor) -> Tensor:
        with hardware.autocast():
            forecast = model(x.index_select(0, rows))
        miss = (forecast.float() - y.index_select(0, rows)) * unit.index_select(0, rows)
        return nn.functional.smooth_l1_loss(miss, torch.zeros_like(miss), beta=huber)

    objective = Objective(len(x), loss, replayable=True)

    def batches(stage: int) -> Iterator[tuple[Objective, Tensor]]:
        for rows in torch.randint(len(x), (steps // _STAGES, _BATCH)).to(hardware.device):
            yield objective, rows

    def warm_up_then_decay(stage: int) -> float:
        return (1 + math.cos(math.pi * stage / _STAGES)) / 2 if stage else 0.3

    schedule = Schedule(
        learning_rate=3e-3, weight_decay=0.5, max_epochs=_STAGES, max_gradient_norm=1
    )
    with seeded(seed):
        model = _layers(x.shape[1], y.shape[1]).to(hardware.device)
        train(model, batches, schedule, rate_factor=warm_up_then_decay)
    return {"weights": weights_of(model)}


class NoChange:
    """A guide with no skill, to show what is gained without any."""

    pretrained = True

    def fit(self, inputs: np.ndarray, futures: np.ndarray) -> None:
        self._horizon = futures.shape[1]

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return np.zeros((len(inputs), self._horizon), np.float32)
