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
        period = min(period, lookback)
        self.period, self.horizon = period, horizon
        self.smooth = nn.Conv1d(1, 1, period // 2 * 2 + 1, padding=period // 2, bias=False)
        self.across = nn.Linear(lookback // period, -(-horizon // period), bias=False)

    def forward(self, past: Tensor) -> Tensor:
        mean = past.mean(dim=1, keepdim=True)
        centred = past - mean
        # The convolution as a product: torch's own is many times slower for a single channel.
        padded = functional.pad(centred, (self.period // 2, self.period // 2))
        kernel = self.smooth.weight.flatten()
        smoothed = centred + padded.unfold(1, len(kernel), 1) @ kernel
        phases = smoothed[:, past.shape[1] % self.period :].unflatten(1, (-1, self.period)).mT
        return self.across(phases).mT.flatten(1)[:, : self.horizon] + mean


class Standardised(nn.Module):
    """Runs `body` on each window's own scale."""

    body: Any

    def forward(self, past: Tensor) -> Tensor:
        mean = past.mean(dim=1, keepdim=True)
        spread = (past.var(dim=1, keepdim=True, correction=0) + 1e-5).sqrt()
        return self.body((past - mean) / spread) * spread + mean


class Dropout(nn.Module):
    """On a CPU, torch's own makes one draw for each unit. Here a draw of 64 bits serves four."""

    def forward(self, units: Tensor) -> Tensor:
        if not self.training or units.is_cuda:
            return functional.dropout(units, DROPOUT, self.training)
        draws = torch.empty(-(-units.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: units.numel()].view(units.shape).float()
        return units * levels.ge_((DROPOUT - 0.5) * 2**16).div_(1 - DROPOUT).to(units.dtype)


class TransformerLayer(nn.TransformerEncoderLayer):
    """Torch's layer. For a CPU it is written out, and it trains its large products in `dtype`."""

    def __init__(self, width: int, heads: int, hidden: int, dtype: torch.dtype) -> None:
        super().__init__(width, heads, hidden, DROPOUT, "gelu", batch_first=True)
        self.drop, self._dtype = Dropout(), dtype

    def forward(self, tokens: Tensor) -> Tensor:  # type: ignore[override]
        if tokens.is_cuda:
            return super().forward(tokens)
        dtype = self._dtype if self.training else torch.float32

        def linear(inputs: Tensor, *weights: Tensor) -> Tensor:
            return functional.linear(*(part.to(dtype) for part in (inputs, *weights)))

        attention, drop = self.self_attn, self.drop
        projected = linear(tokens, attention.in_proj_weight, attention.in_proj_bias).float()
        query, key, value = projected.unflatten(2, (3, attention.num_heads, -1)).unbind(2)
        # The keys come first, since a softmax along a short last axis is not vectorised.
        logits = torch.einsum("bkhd,bqhd->kbhq", key, query) / attention.head_dim**0.5
        mixed = torch.einsum("kbhq,bkhd->bqhd", drop(logits.softmax(dim=0)), value).flatten(2)
        tokens = self.norm1(tokens + drop(linear(mixed, *attention.out_proj.parameters())))
        hidden = drop(functional.gelu(linear(tokens, *self.linear1.parameters())))
        return self.norm2(tokens + drop(linear(hidden, *self.linear2.parameters())))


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
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        patch = min(patch, lookback)
        count = (lookback - patch) // stride + 2
        self.body = nn.Sequential(
            *(_Patches(count, patch, stride, width), Dropout()),
            *(TransformerLayer(width, heads, hidden, dtype) for _ in range(layers)),
            *(_TokenBatchNorm(width), nn.Flatten(), nn.Linear(count * width, horizon), Dropout()),
        )


class ITransformer(Standardised):
    """A transformer whose tokens are whole series, so that here it has one (Liu et al. 2024)."""

    def __init__(
        self, lookback: int, horizon: int, *, width: int, heads: int, layers: int, hidden: int
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *(nn.Linear(lookback, width), Dropout(), nn.Unflatten(1, (1, width))),
            *(TransformerLayer(width, heads, hidden, torch.float32) for _ in range(layers)),
            *(nn.LayerNorm(width), nn.Flatten(), nn.Linear(width, horizon)),
        )


_REACH = 5  # of the largest kernel, on each side
_MOMENTUM = 0.05


class Inception(nn.Module):
    """The mean of six convolutions, of sizes 1, 3, …, 11, taken as one with their mean kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        kernels = (torch.empty(outputs, inputs, 2 * i + 1, 2 * i + 1) for i in range(_REACH + 1))
        self.kernels = nn.ParameterList(nn.init.kaiming_normal_(k, mode="fan_out") for k in kernels)
        self.biases = nn.Parameter(torch.zeros(_REACH + 1, outputs))

    def merged(self) -> tuple[Tensor, Tensor]:
        padded = [functional.pad(kernel, [_REACH - i] * 4) for i, kernel in enumerate(self.kernels)]
        return torch.stack(padded).mean(dim=0), self.biases.mean(dim=0)


def convolve(image: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """The part of the kernel that could only meet padding is left out."""
    down, across = (min(_REACH, size - 1) for size in image.shape[2:])
    kernel = kernel[..., _REACH - down : _REACH + down + 1, _REACH - across : _REACH + across + 1]
    return functional.conv2d(image, kernel, bias, padding=(down, across))


class _Block(nn.Module):
    """In training, the batch's mean spectrum picks the periods, as in the authors' code.

    They do so in testing too, where it lets later windows move earlier forecasts. Here a running
    mean from training picks them, as batch normalisation does.
    """

    spectrum: Tensor
    replayable = False  # the periods set the shapes

    def __init__(self, steps: int, width: int, hidden: int, periods: int) -> None:
        super().__init__()
        self.periods = periods
        self.widen, self.narrow = Inception(width, hidden), Inception(hidden, width)
        self.register_buffer("spectrum", torch.zeros(steps // 2))

    def forward(self, tokens: Tensor) -> Tensor:
        steps, channels = tokens.shape[1], tokens.transpose(1, 2)
        amplitudes = torch.fft.rfft(channels).abs().mean(dim=1)[:, 1:]
        spectrum = self.spectrum
        if self.training:
            spectrum = amplitudes.detach().mean(dim=0)
            self.spectrum.lerp_(spectrum, _MOMENTUM)
        strongest = spectrum.topk(self.periods).indices
        widen, narrow, results = self.widen.merged(), self.narrow.merged(), []
        for period in (steps // (strongest + 1)).tolist():
            image = functional.pad(channels, (0, -steps % period)).unflatten(2, (-1, period))
            image = convolve(functional.gelu(convolve(image, *widen)), *narrow)
            results.append(image.flatten(2)[..., :steps])
        shares = amplitudes[:, strongest].softmax(dim=1)
        return tokens + torch.einsum("bpct,bp->btc", torch.stack(results, dim=1), shares)


class TimesNet(Standardised):
    positions: Tensor

    def __init__(
        self, lookback: int, horizon: int, *, width: int, hidden: int, periods: int
    ) -> None:
        super().__init__()
        self.horizon, steps = horizon, lookback + horizon
        self.embed = nn.Conv1d(1, width, 3, padding=1, padding_mode="circular", bias=False)
        nn.init.kaiming_normal_(self.embed.weight)
        self.register_buffer("positions", sinusoids(lookback, width).T.contiguous())
        self.extend = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(lookback, steps))
        self.blocks = nn.ModuleList(_Block(steps, width, hidden, periods) for _ in range(2))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 1)

    def body(self, past: Tensor) -> Tensor:
        tokens = self.extend(self.embed(past[:, None]) + self.positions).transpose(1, 2)
        for block in self.blocks:
            tokens = self.norm(block(tokens))
        return self.head(tokens[:, -self.horizon :])[..., 0]
