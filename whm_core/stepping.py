"""One optimiser step, taken directly or, on CUDA, replayed from a recording."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_STEPS_BEFORE_RECORDING = 3  # libraries set themselves up in these, which a recording forbids
_ADAMW_DEFAULTS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
}


@dataclass(frozen=True, eq=False)
class Lesson:
    """A set of rows to learn from, and the model's loss on any batch of them."""

    size: int
    loss: Callable[[Any, Tensor], Tensor]
    replayable: bool = False  # the loss stays on the device, and batches of one size run alike


def can_replay(model: nn.Module) -> bool:
    """A part whose steps differ with the data says so, by `replayable = False`."""
    return all(getattr(part, "replayable", True) for part in model.modules())


class Stepper:
    """AdamW. These networks are so small that a GPU waits for Python, unless steps are replayed."""

    def __init__(self, model: nn.Module, weight_decay: float, max_gradient_norm: float) -> None:
        self._model, self._max_gradient_norm = model, max_gradient_norm
        self._weights = list(model.parameters())
        self._cuda = self._weights[0].is_cuda
        self._weight_decay = weight_decay
        # A recording reads the rate in place.
        self._rate: Tensor | float = torch.ones((), device="cuda") if self._cuda else 1
        self._moments = [
            (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for weight in self._weights
        ]
        self._taken: Counter[tuple[Lesson, int]] = Counter()
        self._recordings: dict[tuple[Lesson, int], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def __call__(self, lesson: Lesson, rows: Tensor) -> None:
        kind = lesson, len(rows)
        self._taken[kind] += 1
        if not (self._cuda and lesson.replayable and self._taken[kind] > _STEPS_BEFORE_RECORDING):
            self._step(lesson, rows)
            return
        if kind not in self._recordings:
            self._recordings[kind] = graph, slot = torch.cuda.CUDAGraph(), rows.clone()
            with torch.cuda.graph(graph):
                self._step(lesson, slot)
        graph, slot = self._recordings[kind]
        slot.copy_(rows)
        graph.replay()

    def _step(self, lesson: Lesson, rows: Tensor) -> None:
        for weight in self._weights:
            weight.grad = None
        lesson.loss(self._model, rows).backward()
        if math.isfinite(self._max_gradient_norm):
            nn.utils.clip_grad_norm_(self._weights, self._max_gradient_norm, foreach=True)
        self._update()

    @torch.no_grad()
    def _update(self) -> None:
        """Through torch's function: its class loads the compiler, a second in every worker."""
        used = [
            (weight, weight.grad, *moments)
            for weight, moments in zip(self._weights, self._moments, strict=True)
            if weight.grad is not None
        ]
        weights, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            counts,
            fused=True,
            capturable=self._cuda,
            lr=self._rate,
            weight_decay=self._weight_decay,
            **_ADAMW_DEFAULTS,
        )
