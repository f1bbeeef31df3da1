"""The guide: a point forecast for each step, which blends the simple forecasts among the features.

It is cross-fitted. Time is cut into blocks that belong to three folds in turn, and a row that was
learnt from is always forecast by the fit that never saw its fold. So its surprises are honest ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from whm_core.guidance.relevance import FOLDS, Layers, train_briefly
from whm_core.training import restored, seeded, weights_of

UNSEEN = -1  # the fold of a row that came after the fit
_NOISE = 0.7, 1.5  # on the inputs, which keeps a network smooth; each fold has one for each
_WIDTH, _BATCH = 48, 160
_USUAL_BLEND = np.array([0.35, 0.23, 0.34])  # of the regression, and of each network
_PENALTIES = np.array([1e-3, 1e-2, 0.1, 1, 10, 1e3])


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Rows to learn from: one step of one window each."""

    inputs: np.ndarray  # (rows, features), as `Features.inputs`
    forecasts: int
    target: np.ndarray
    importance: np.ndarray  # of the row's absolute error
    number: np.ndarray  # of its series
    block: np.ndarray  # of time
    periods: float  # how many separate horizons they amount to

    @property
    def fold(self) -> np.ndarray:
        return self.block % FOLDS


class _Gates(nn.Module):
    """Small networks that say, from all the inputs, how far to follow each simple forecast."""

    def __init__(self, width: int, forecasts: int) -> None:
        super().__init__()
        self.layers = Layers(width, _WIDTH, _WIDTH, forecasts + 1, start=0.1, copies=len(_NOISE))

    def forward(self, inputs: Tensor, forecasts: Tensor, fold: int | None = None) -> Tensor:
        gates = self.layers(inputs, fold)
        return 0.1 * (gates[..., -1] + (gates[..., :-1] * forecasts).sum(dim=-1))


@dataclass(frozen=True, kw_only=True)
class Guide:
    forecasts: int
    bounds: np.ndarray  # (2, features): inputs are held within what was seen
    mean: np.ndarray
    spread: np.ndarray
    linear: np.ndarray  # (series with their own + 1, folds, columns); the last is for any other
    gates: np.ndarray
    blend: np.ndarray  # of the regression and the networks

    @classmethod
    def fit(cls, examples: Examples, named: int, steps: int) -> Self:
        """Each of the first `named` series gets its own regression, shrunk towards that of all."""
        some = examples.inputs[:: 1 + len(examples.inputs) // 20_000]
        squashed, nothing = _squashed(some), np.empty(0)
        guide = cls(
            forecasts=examples.forecasts,
            bounds=np.array([examples.inputs.min(axis=0), examples.inputs.max(axis=0)]),
            mean=squashed.mean(axis=0),
            spread=np.maximum(squashed.std(axis=0), 0.1),
            linear=nothing,
            gates=nothing,
            blend=nothing,
        )
        columns = (
            guide._design(examples.inputs),
            examples.target,
            examples.importance,
            examples.fold,
        )
        # Few periods would choose a weak penalty by luck.
        penalties = _PENALTIES + (18 / examples.periods) ** 2

        def regress(rows: np.ndarray | slice, prior: np.ndarray) -> np.ndarray:
            return _least_absolute([column[rows] for column in columns], prior, penalties)

        shared = regress(slice(None), np.zeros((FOLDS, columns[0].shape[1]), np.float32))
        linear = np.array([*(regress(examples.number == n, shared) for n in range(named)), shared])
        guide = replace(guide, linear=linear, gates=guide._trained(examples, steps))
        members = guide._members(examples.inputs, examples.number, examples.fold)
        return replace(guide, blend=_blend(members, examples))

    def __call__(self, inputs: np.ndarray, number: np.ndarray, fold: np.ndarray) -> np.ndarray:
        return self._members(inputs, number, fold) @ self.blend

    def standardised(self, inputs: np.ndarray) -> np.ndarray:
        return (_squashed(inputs.clip(*self.bounds)) - self.mean) / self.spread

    def _design(self, inputs: np.ndarray) -> np.ndarray:
        """Each simple forecast has one weight, and another that fades with the steps ahead."""
        simple, nearness = self._simple(inputs), inputs[:, self.forecasts, None]
        return np.hstack([simple, simple * nearness, 1 - nearness])

    def _simple(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[:, : self.forecasts].clip(*self.bounds[:, : self.forecasts])

    def _trained(self, examples: Examples, steps: int) -> np.ndarray:
        arrays = self.standardised(examples.inputs), self._simple(examples.inputs)
        inputs, simple = map(torch.as_tensor, arrays)
        target, importance, fold = map(
            torch.as_tensor, (examples.target, examples.importance, examples.fold)
        )
        seen = [(fold != held).nonzero()[:, 0] for held in range(FOLDS)]
        size = torch.tensor(_NOISE).repeat_interleave(FOLDS)[:, None, None]

        def draw() -> Tensor:
            each = seen * len(_NOISE)
            return torch.stack([rows[torch.randint(len(rows), (_BATCH,))] for rows in each])

        def loss(model: nn.Module, rows: Tensor) -> Tensor:
            start = int(torch.randint(len(noise) - _BATCH, ()))
            said = model(inputs[rows].addcmul_(size, noise[start : start + _BATCH]), simple[rows])
            misses = nn.functional.smooth_l1_loss(said, target[rows], reduction="none", beta=0.1)
            return (misses * importance[rows]).mean()

        with seeded(0):
            noise = torch.randn(16 * _BATCH, inputs.shape[1])  # drawing it afresh would be slow
            model = _Gates(inputs.shape[1], self.forecasts)
            train_briefly(model, loss, draw, steps, rate=0.006)
        return weights_of(model)

    @cached_property
    def _networks(self) -> nn.Module:
        return restored(lambda: _Gates(len(self.mean), self.forecasts), self.gates)

    @torch.inference_mode()
    def _members(self, inputs: np.ndarray, number: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """(rows, members): what each says, by the fits that did not see the row."""
        said = np.zeros((len(inputs), 1 + len(_NOISE)), np.float32)
        own = np.minimum(number, len(self.linear) - 1)
        for held in range(FOLDS):
            every = np.flatnonzero((fold == held) | (fold == UNSEEN))
            for rows in np.array_split(every, 1 + len(every) // 4096):
                some, weights = inputs[rows], self.linear[own[rows], held]
                said[rows, 0] += np.einsum("rc,rc->r", self._design(some), weights)
                given = torch.as_tensor(self.standardised(some)).expand(len(_NOISE), -1, -1)
                gated = self._networks(given, torch.as_tensor(self._simple(some)), held)
                said[rows, 1:] += gated.T.numpy()
        return said / np.where(fold == UNSEEN, FOLDS, 1).astype(np.float32)[:, None]


def _squashed(inputs: np.ndarray) -> np.ndarray:
    return np.copysign(np.log1p(np.abs(inputs)), inputs)


def _least_absolute(
    columns: list[np.ndarray], prior: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """(folds, columns): a ridge regression on absolute error, by reweighting, without each fold."""
    design, target, importance, fold = columns
    folds = fold == np.arange(FOLDS)[:, None]
    parts = [(design[rows], target[rows], importance[rows]) for rows in folds]
    weights = prior
    for _ in range(3):
        grams, aims = [], []
        for (x, y, weight), own in zip(parts, weights, strict=True):
            root = np.sqrt(weight / np.maximum(np.abs(y - x @ own), 0.3))
            x = x * root[:, None]
            grams.append(x.T @ x)
            aims.append((y * root) @ x)
        gram, aim = (np.sum(each, axis=0, dtype=float) - each for each in (grams, aims))
        size = np.diagonal(gram, axis1=1, axis2=2)
        size = size + 0.3 * size.mean(axis=1, keepdims=True) + 1e-6
        ridge = penalties[:, None, None, None] * size[..., None] * np.eye(size.shape[1])
        moves = np.linalg.solve(gram + ridge, aim[..., None] - gram @ prior[..., None])
        tried = (prior + moves[..., 0]).astype(np.float32)
        errors = sum(
            weight @ np.abs(y[:, None] - x @ tried[:, held].T)
            for held, (x, y, weight) in enumerate(parts)
        )
        weights = tried[np.argmin(errors)]
    return weights


def _blend(members: np.ndarray, examples: Examples) -> np.ndarray:
    """The members' weights. With few periods to judge by, they stay near a cautious default."""
    periods = examples.periods
    blend = usual = _USUAL_BLEND * periods / (periods + 6)
    importance = examples.importance * 1.4**examples.block  # the latest are most like what comes
    for _ in range(5):
        miss = examples.target - members @ blend
        weight = importance / np.maximum(np.abs(miss), 0.3)
        weighted = members.T * weight
        gram, aim = weighted @ members, weighted @ (examples.target - members @ usual)
        ridge = 8 / periods * (weight @ miss**2) + 1e-3 * np.trace(gram) + 1e-9
        blend = (usual + np.linalg.solve(gram + ridge * np.eye(len(gram)), aim)).clip(0)
    return blend.astype(np.float32)
