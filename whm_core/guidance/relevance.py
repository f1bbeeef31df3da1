"""Relevance, learned on a proper score: the weighted candidates are themselves the forecast.

Give each candidate a weight w, and let it offer an outcome y. The CRPS of that forecast is

    Σᵢ wᵢ |yᵢ − y|  −  ½ Σᵢ Σⱼ wᵢ wⱼ |yᵢ − yⱼ|.

The first term is the first paper's target, in absolute error. Trained on that alone, neighbours
huddle. Here a network is trained on both. It turns a row's features into a key and a scale, so that
w = softmax(−‖key − keyᵢ‖²), and candidate i offers guide + scale × residualᵢ / scaleᵢ.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.training import Objective, Schedule, restored, seeded, train, weights_of

FOLDS = 3
_WIDTH, _KEY_WIDTH = 48, 6
_GROUPS, _GROUP_SIZE = 2, 128  # in a batch; a group is its own memory
_STAGES = 10  # the learning rate is set this many times
# The folds that the networks never saw choose how far to trust their keys, and their scales.
_TEMPERATURES, _RESCALINGS = (0.01, 0.1, 0.4, 1), (0.3, 0.65, 1)


def crps_loss(weights: Tensor, offers: Tensor, truth: Tensor, fairness: float = 0) -> Tensor:
    """Each query's CRPS, from (..., queries, candidates) weights on offers in rising order.

    A small memory scores worse than the large one that it stands for, and more so as the weights
    narrow. A `fairness` of 1 removes that bias (Ferro 2014), by leaving out the pairs with i = j.
    """
    gap = offers[..., None, :] - truth[..., None]
    # For sorted offers, half the double sum is Σᵢ wᵢ yᵢ (2 Fᵢ − 1), with F taken at mid-step.
    spread = (weights * gap * (2 * weights.cumsum(dim=-1) - weights - 1)).sum(dim=-1)
    pairs = 1 - fairness * weights.square().sum(dim=-1)
    return (weights * gap.abs()).sum(dim=-1) - spread / pairs


def weighted_quantiles(weights: Tensor, offers: Tensor, levels: Tensor) -> Tensor:
    """(..., queries, levels), from (..., queries, candidates) weights on offers in rising order.

    With n equal weights, the i-th offer is the i / (n + 1) quantile, as in `metrics.quantiles`.
    Unequal ones count as their effective number, 1 / Σ w².
    """
    upper = weights.cumsum(dim=-1)
    half = torch.linalg.vector_norm(weights, dim=-1, keepdim=True).square() / 2
    wanted = levels * (1 + 2 * half) - half
    # The mean of the quantile function over one effective draw, which interpolates.
    area = (weights * offers[..., None, :]).cumsum(dim=-1)
    offers = offers[..., None, :].expand_as(weights)

    def integral(to: Tensor) -> Tensor:
        at = torch.searchsorted(upper, to.contiguous()).clamp(max=upper.shape[-1] - 1)
        return area.gather(-1, at) - (upper.gather(-1, at) - to) * offers.gather(-1, at)

    middle = wanted.clamp(half, 1 - half)
    return (integral(middle + half) - integral(middle - half)) / (2 * half)


class Layers(nn.Module):
    """Small networks, so many `copies` for each fold, run side by side on (networks, rows, inputs).

    `start` scales the last layer's first weights.
    """

    def __init__(self, *widths: int, start: float = 1, copies: int = 1) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.weights = nn.ParameterList(
            (2 * torch.rand(copies * FOLDS, a, b) - 1) / math.sqrt(a) for a, b in pairs
        )
        self.biases = nn.ParameterList(torch.zeros(copies * FOLDS, 1, b) for _, b in pairs)
        self.weights[-1].data *= start

    def forward(self, rows: Tensor, fold: int | None = None) -> Tensor:
        """By all the networks, or by those of one fold."""
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if fold is not None:
                weight, bias = weight[fold::FOLDS], bias[fold::FOLDS]
            rows = torch.baddbmm(bias, nn.functional.silu(rows) if number else rows, weight)
        return rows


def train_briefly(
    model: nn.Module, loss: Callable, draw: Callable[[], Tensor], steps: int, rate: float
) -> None:
    """One cycle of the learning rate, on batches that `draw` picks."""
    schedule = Schedule(
        learning_rate=rate, weight_decay=0.1, max_epochs=_STAGES, max_gradient_norm=1
    )
    objective = Objective(steps, loss)

    def batches(stage: int) -> Iterator[tuple[Objective, Tensor]]:
        return ((objective, draw()) for _ in range(max(1, steps // schedule.max_epochs)))

    def warm_up_then_decay(stage: int) -> float:
        return 1 - (stage - 0.5) / schedule.max_epochs if stage else 0.4

    train(model, batches, schedule, rate_factor=warm_up_then_decay)


@dataclass(frozen=True, kw_only=True)
class Residuals:
    """A guide's past errors, out of sample, with what was known of each beforehand. A row each."""

    inputs: np.ndarray  # (rows, features), standardised
    residual: np.ndarray
    importance: np.ndarray  # of the row's score
    step: np.ndarray  # rows retrieve from those at much the same step
    block: np.ndarray  # of time. A row learns nothing from its own, whose errors it shares

    @property
    def fold(self) -> np.ndarray:
        return self.block % FOLDS


def closeness(queries: Tensor, candidates: Tensor) -> Tensor:
    """−‖key − keyᵢ‖², less a constant for each query."""
    return 2 * queries @ candidates.mT - candidates.square().sum(dim=-1)[..., None, :]


class _Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = Layers(width, _WIDTH, _WIDTH, 1 + _KEY_WIDTH, start=0.5)
        self.linear = Layers(width, 1, start=0)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and log scales."""
        output = self.layers(inputs)
        log_scale = 0.3 * (self.linear(inputs)[..., 0] + output[..., 0])
        return output[..., 1:], log_scale.clamp(-4, 4)


class _Batch(NamedTuple):
    """(folds, groups, rows) of `Residuals`, and what the networks made of them."""

    rows: Tensor
    keys: Tensor
    log_scale: Tensor

    @classmethod
    def of(cls, model: nn.Module, past: Residuals, rows: Tensor, noise: float = 0) -> "_Batch":
        inputs = torch.as_tensor(past.inputs)[rows.flatten(1)]
        keys, log_scale = model(inputs + noise * torch.randn_like(inputs[0]))
        return cls(rows, keys.unflatten(1, rows.shape[1:]), log_scale.view_as(rows))

    def tempered(self, temperature: float, rescaling: float) -> "_Batch":
        return _Batch(self.rows, math.sqrt(temperature) * self.keys, rescaling * self.log_scale)

    def score(self, memory: "_Batch", past: Residuals) -> Tensor:
        """The mean CRPS of these queries, each forecast from its group of the memory."""
        residual, importance, block = map(
            torch.as_tensor, (past.residual, past.importance, past.block)
        )
        offers, order = (residual[memory.rows] / memory.log_scale.exp()).sort()
        keys = memory.keys.gather(-2, order[..., None].expand_as(memory.keys))
        same_block = (
            block[self.rows][..., None] == block[memory.rows.gather(-1, order)][..., None, :]
        )
        weights = (closeness(self.keys, keys) - 30 * same_block).softmax(dim=-1)
        scale = self.log_scale.exp()
        # With full fairness, nothing would keep the keys from fitting the noise.
        losses = crps_loss(weights, offers, residual[self.rows] / scale, fairness=0.5)
        return (losses * scale * importance[self.rows]).mean()


def _draw(by_step: list[Tensor], middle: Tensor, size: int) -> Tensor:
    """(folds, groups, size) of each fold's rows. A group's lie near its `middle` of the horizon."""
    place = (middle + 0.2 * (torch.rand(*middle.shape[:2], size) - 0.5)).abs()
    place = (1 - (1 - place).abs()).clamp(max=1 - 1e-6)  # reflected at both ends
    return torch.stack(
        [rows[(at * len(rows)).long()] for rows, at in zip(by_step, place, strict=True)]
    )


@dataclass(frozen=True)
class Relevance:
    """Three networks, each trained without one fold. Their keys are joined."""

    weights: np.ndarray
    width: int
    temperature: float  # 0 would give equal weights
    rescaling: float  # 0 would leave residuals at their own size

    @classmethod
    def fit(cls, past: Residuals, steps: int, seed: int = 0, noise: float = 0.3) -> "Relevance":
        """`noise` on the inputs keeps the networks from learning rows by heart."""
        by_step = torch.as_tensor(np.argsort(past.step, kind="stable"))
        in_fold = torch.as_tensor(past.fold)[by_step] == torch.arange(FOLDS)[:, None]
        held, seen = ([by_step[own] for own in which] for which in (in_fold, ~in_fold))

        def draw() -> Tensor:
            return _draw(seen, torch.rand(FOLDS, _GROUPS, 1), _GROUP_SIZE)

        def loss(model: nn.Module, rows: Tensor) -> Tensor:
            batch = _Batch.of(model, past, rows, noise)
            return batch.score(batch, past)

        with seeded(seed):
            model = _Network(past.inputs.shape[1])
            train_briefly(model, loss, draw, steps, rate=0.01)
            middle = torch.linspace(0.05, 0.95, 8)[:, None].expand(FOLDS, -1, -1)
            with torch.inference_mode():
                queries = _Batch.of(model, past, _draw(held, middle, 128))
                memory = _Batch.of(model, past, _draw(seen, middle, 192))
                best = min(
                    itertools.product(_TEMPERATURES, _RESCALINGS),
                    key=lambda pair: float(
                        queries.tempered(*pair).score(memory.tempered(*pair), past)
                    ),
                )
        return cls(weights_of(model), past.inputs.shape[1], *best)

    @cached_property
    def _network(self) -> nn.Module:
        return restored(lambda: _Network(self.width), self.weights)

    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's key, whose squared distances give the weights, and its scale."""
        keys, scale = self._network(torch.as_tensor(inputs).expand(FOLDS, -1, -1))
        keys = keys.transpose(0, 1).flatten(1) * math.sqrt(self.temperature / FOLDS)
        return keys.numpy(), (self.rescaling * scale.mean(dim=0)).exp().numpy()
