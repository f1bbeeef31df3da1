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

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.training import Objective, Schedule, restored, seeded, train, weights_of

FOLDS = 3
import os


def P(name, default):
    return type(default)(float(os.environ["P_" + name])) if "P_" + name in os.environ else default


_TEMPERATURES = 0.03, 0.15, 0.4, 1
_STAGES = 10  # the learning rate is set this many times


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
    """One small network for each fold, run side by side on (folds, rows, inputs)."""

    def __init__(self, *widths: int, start: float = 1, copies: int = 1) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.weights = nn.ParameterList(
            (2 * torch.rand(copies * FOLDS, a, b) - 1) / math.sqrt(a) for a, b in pairs
        )
        self.biases = nn.ParameterList(torch.zeros(copies * FOLDS, 1, b) for _, b in pairs)
        self.weights[-1].data *= start

    def forward(self, rows: Tensor, which: slice | None = None) -> Tensor:
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if which:
                weight, bias = weight[which], bias[which]
            rows = torch.baddbmm(bias, nn.functional.silu(rows) if number else rows, weight)
        return rows


def train_briefly(
    model: nn.Module, loss: Callable, draw: Callable[[], Tensor], steps: int, **rates: float
) -> None:
    """One cycle of the learning rate, on batches that `draw` picks."""
    schedule = Schedule(max_epochs=_STAGES, max_gradient_norm=1, **rates)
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


class _Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = Layers(width, P("KW", 48), P("KW", 48), P("KEY", 6) + 1, start=P("KST", 0.5))
        self.linear = Layers(width, 1, start=0)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Keys and log scales."""
        output = self.layers(inputs)
        return output[..., 1:], (self.linear(inputs)[..., 0] * 0.3 + output[..., 0] * 0.3).clamp(
            -4, 4
        )


def closeness(queries: Tensor, candidates: Tensor) -> Tensor:
    """−‖key − keyᵢ‖², less a constant for each query."""
    return 2 * queries @ candidates.mT - candidates.square().sum(dim=-1)[..., None, :]


@dataclass(frozen=True)
class Relevance:
    """Three networks, each trained without one fold. Their keys are joined."""

    weights: np.ndarray
    width: int
    temperature: float  # 0 gives equal weights
    rescaling: float  # 0 leaves residuals at their own size

    @classmethod
    def fit(cls, past: Residuals, steps: int, seed: int = 0) -> "Relevance":
        """Each batch is its own memory. The fold that a network never saw chooses its settings."""
        inputs, residual, importance, time = map(
            torch.as_tensor, (past.inputs, past.residual, past.importance, past.block)
        )
        by_step = torch.as_tensor(np.argsort(past.step, kind="stable"))
        held = [torch.as_tensor(past.fold)[by_step] == fold for fold in range(FOLDS)]

        def draw(among: list[Tensor], middle: Tensor, size: int) -> Tensor:
            """(folds, groups, size) rows. A group's rows are at nearby steps."""
            place = (middle + 0.2 * (torch.rand(*middle.shape[:2], size) - 0.5)).abs()
            place = (1 - (1 - place).abs()).clamp(max=1 - 1e-6)
            return torch.stack(
                [rows[(at * len(rows)).long()] for rows, at in zip(among, place, strict=True)]
            )

        def encode(model: nn.Module, rows: Tensor) -> tuple[Tensor, Tensor]:
            given = inputs[rows.flatten(1)]
            if model.training:
                given = given + P("RDROP", 0.3) * torch.randn_like(given[0])
            keys, scale = model(given)
            return keys.unflatten(1, rows.shape[1:]), scale.view_as(rows)

        def shared(asking: Tensor, memory: Tensor) -> Tensor:
            return (time[asking][..., None] == time[memory][..., None, :]) * -30.0

        def score(
            asking: Tensor, memory: Tensor, logits: Callable, scale: Tensor, theirs: Tensor
        ) -> Tensor:
            offers, order = (residual[memory] / theirs.exp()).sort()
            weights = (logits(order) + shared(asking, memory.gather(-1, order))).softmax(dim=-1)
            return (
                crps_loss(weights, offers, residual[asking] / scale.exp(), P("FAIR", 0.5))
                * scale.exp()
                * importance[asking]
            )

        def ordered(keys: Tensor, order: Tensor) -> Tensor:
            return keys.gather(-2, order[..., None].expand_as(keys))

        def loss(model: nn.Module, rows: Tensor) -> Tensor:
            keys, scale = encode(model, rows)
            return score(
                rows, rows, lambda order: closeness(keys, ordered(keys, order)), scale, scale
            ).mean()

        seen = [by_step[~own] for own in held]
        with seeded(seed):
            model = _Network(inputs.shape[1])
            train_briefly(
                model,
                loss,
                lambda: draw(seen, torch.rand(FOLDS, P("G", 2), 1), P("B", 128)),
                steps,
                learning_rate=P("RLR", 0.01),
                weight_decay=P("RWD", 0.1),
            )
            middle = torch.linspace(0.05, 0.95, 8)[None, :, None].expand(FOLDS, -1, -1)
            asking, memory = (
                draw([by_step[own] for own in held], middle, 128),
                draw(seen, middle, 192),
            )
        with torch.inference_mode():
            (keys, scale), (their_keys, theirs) = encode(model, asking), encode(model, memory)
            errors = {
                (t, r): float(
                    score(
                        asking,
                        memory,
                        lambda order: t * closeness(keys, ordered(their_keys, order)),
                        r * scale,
                        r * theirs,
                    ).mean()
                )
                for t in _TEMPERATURES
                for r in (0.3, 0.65, 1)
            }
        return cls(weights_of(model), inputs.shape[1], *min(errors, key=errors.__getitem__))

    @cached_property
    def _network(self) -> nn.Module:
        return restored(lambda: _Network(self.width), self.weights)

    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's key, whose squared distances give the weights, and its scale."""
        keys, scale = self._network(torch.as_tensor(inputs).expand(FOLDS, -1, -1))
        keys = keys.transpose(0, 1).flatten(1) * math.sqrt(self.temperature / FOLDS)
        return keys.numpy(), (self.rescaling * scale.mean(dim=0)).exp().numpy()
