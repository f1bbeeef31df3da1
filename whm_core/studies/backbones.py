"""Forecasting networks for one series. Each maps (windows, lookback) to (windows, horizon)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

DROPOUT = 0.1


def mlp(inputs: int, horizon: int) -> nn.Module:
    """The reranker's layers, with an output for each step."""
    return nn.Sequential(
        *(nn.Linear(inputs, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(DROPOUT)),
        *(nn.Linear(128, 64), nn.GELU(), nn.Dropout(DROPOUT), nn.Linear(64, horizon)),
    )


class DLinear(nn.Module):
    """One linear map of a moving average, and one of the rest (Zeng et al. 2023)."""

    def __init__(self, lookback: int, horizon: int, *, window: int) -> None:
        super().__init__()
        self.window = window
        self.trend, self.rest = nn.Linear(lookback, horizon), nn.Linear(lookback, horizon)
        for layer in (self.trend, self.rest):
            nn.init.constant_(layer.weight, 1 / lookback)

    def forward(self, past: Tensor) -> Tensor:
        padded = functional.pad(past, (self.window // 2, self.window // 2), "replicate")
        trend = padded.unfold(1, self.window, 1).mean(dim=2)
        return self.trend(trend) + self.rest(past - trend)


class SparseTSF(nn.Module):
    """One small linear map, shared by every phase of a period (Lin et al. 2024)."""

    def __init__(self, lookback: int, horizon: int, *, period: int) -> None:
        super().__init__()
        self.period, self.horizon = period, horizon
        self.smooth = nn.Conv1d(1, 1, period + 1, padding=period // 2, bias=False)
        self.across = nn.Linear(lookback // period, -(-horizon // period), bias=False)

    def forward(self, past: Tensor) -> Tensor:
        mean = past.mean(dim=1, keepdim=True)
        centred = past - mean
        # The convolution as a product: torch's own is many times slower for a single channel.
        padded = functional.pad(centred, (self.period // 2, self.period // 2))
        smoothed = centred + padded.unfold(1, self.period + 1, 1) @ self.smooth.weight.flatten()
        phases = smoothed.unflatten(1, (-1, self.period)).mT
        return self.across(phases).mT.flatten(1)[:, : self.horizon] + mean


class Standardised(nn.Module):
    """Runs `body` on each window's own scale."""

    body: Any

    def forward(self, past: Tensor) -> Tensor:
        mean = past.mean(dim=1, keepdim=True)
        spread = (past.var(dim=1, keepdim=True, correction=0) + 1e-5).sqrt()
        return self.body((past - mean) / spread) * spread + mean


def _encoder(width: int, heads: int, layers: int, hidden: int) -> list[nn.Module]:
    return [
        nn.TransformerEncoderLayer(width, heads, hidden, DROPOUT, "gelu", batch_first=True)
        for _ in range(layers)
    ]


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.dstack([angles.sin(), angles.cos()]).flatten(1)


class _Patches(nn.Module):
    """Overlapping pieces of the past, each projected and marked with its position."""

    positions: Tensor

    def __init__(self, count: int, patch: int, stride: int, width: int) -> None:
        super().__init__()
        self.patch, self.stride = patch, stride
        self.project = nn.Linear(patch, width, bias=False)
        self.register_buffer("positions", sinusoids(count, width))

    def forward(self, past: Tensor) -> Tensor:
        padded = functional.pad(past, (0, self.stride), "replicate")
        return self.project(padded.unfold(1, self.patch, self.stride)) + self.positions


class _TokenBatchNorm(nn.BatchNorm1d):
    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.flatten(0, 1)).view_as(tokens)


class PatchTST(Standardised):
    """A transformer over patches of the past (Nie et al. 2023)."""

    def __init__(
        self,
        lookback: int,
        horizon: int,
        *,
        patch: int,
        stride: int,
        width: int,
        heads: int,
        layers: int,
        hidden: int,
    ) -> None:
        super().__init__()
        count = (lookback - patch) // stride + 2
        self.body = nn.Sequential(
            *(_Patches(count, patch, stride, width), nn.Dropout(DROPOUT)),
            *(*_encoder(width, heads, layers, hidden), _TokenBatchNorm(width)),
            *(nn.Flatten(), nn.Linear(count * width, horizon), nn.Dropout(DROPOUT)),
        )


class ITransformer(Standardised):
    """A transformer whose tokens are whole series, so that here it has one (Liu et al. 2024)."""

    def __init__(
        self, lookback: int, horizon: int, *, width: int, heads: int, layers: int, hidden: int
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Linear(lookback, width), nn.Dropout(DROPOUT), nn.Unflatten(1, (1, width))),
            *(*_encoder(width, heads, layers, hidden), nn.LayerNorm(width)),
            *(nn.Flatten(), nn.Linear(width, horizon)),
        )
