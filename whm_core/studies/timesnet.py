"""TimesNet (Wu et al. 2023): a window is folded at its strongest periods, and convolved."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from whm_core.studies.backbones import DROPOUT, Standardised, sinusoids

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
