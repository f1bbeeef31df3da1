"""Training and running any network on the benchmark's windows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.studies.pfrp.target import LOOKBACK, Part, Target
from whm_core.training import Objective, Schedule, can_replay, epochs_of, seeded, train, weights_of


class Feed:
    """A network takes a window's past, and then its row of each of `extras`."""

    def __init__(
        self, target: Target, horizon: int, extras: Sequence[np.ndarray], device: str
    ) -> None:
        self.target, self.horizon, self.device = target, horizon, device
        values = torch.tensor(target.values, device=device)
        self._futures = values[LOOKBACK:].unfold(0, horizon, 1)
        self._inputs = [
            values.unfold(0, LOOKBACK, 1),
            *(torch.as_tensor(part, device=device) for part in extras),
        ]

    def inputs(self, windows: Tensor) -> list[Tensor]:
        return [part[windows] for part in self._inputs]

    def loss(self, model: nn.Module, windows: Tensor) -> Tensor:
        return nn.functional.mse_loss(model(*self.inputs(windows)), self._futures[windows])

    @torch.inference_mode()
    def run(self, network: Callable[..., Tensor], part: Part) -> np.ndarray:
        windows = torch.tensor(self.target.windows(part, self.horizon), device=self.device)
        batches = windows.split(256 if self.device == "cpu" else 4096)
        return torch.cat([network(*self.inputs(batch)) for batch in batches]).cpu().numpy()


def learn(
    build: Callable[[], nn.Module], feed: Feed, schedule: Schedule, seed: int
) -> dict[str, Any]:
    """The "weights" of the best epoch on validation. The rate halves from the third epoch on."""
    target, horizon = feed.target, feed.horizon
    truth = target.futures(horizon)[target.windows("validation", horizon)]
    with seeded(seed):
        model = build().to(feed.device)
        objective = Objective(len(target.windows("train", horizon)), feed.loss, can_replay(model))
        train(
            model,
            epochs_of(model, [objective], schedule),
            schedule,
            validate=lambda: float(np.square(feed.run(model, "validation") - truth).mean()),
            rate_factor=lambda epoch: 0.5 ** max(0, epoch - 1),
        )
    return {"weights": weights_of(model)}
