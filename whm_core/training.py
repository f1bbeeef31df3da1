"""The one training loop, with early stopping."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from whm_core.errors import WhmError


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How a network is optimised. The defaults are the paper's (appendix C.2)."""

    learning_rate: float = 1e-3
    weight_decay: float = 1e-4
    batch_size: int = 128
    max_epochs: int = 30
    patience: int = 6
    min_gain: float = 1e-10
    max_gradient_norm: float = 5.0


@dataclass(frozen=True)
class Hardware:
    """Where, and in what precision, training runs. It moves results, so cache keys cover it."""

    device: str
    precision: str
    torch_version: str

    @classmethod
    def detect(cls, precision: str = "auto") -> "Hardware":
        """CUDA when present. "auto" takes bfloat16 only where it is native, and so faster."""
        if torch.cuda.is_available():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            features = torch.cpu.get_capabilities()
            device, native = "cpu", bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        if precision == "auto":
            precision = "bfloat16" if native else "float32"
        return cls(device, precision, str(torch.__version__))

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.precision)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def train(
    model: nn.Module,
    losses: Callable[[int], Iterable[Tensor]],
    schedule: Schedule,
    *,
    validate: Callable[[], float] | None = None,
    rate_factor: Callable[[int], float] = lambda epoch: 1.0,
) -> list[float]:
    """Take one AdamW step for each loss that `losses(epoch)` yields. Epochs count from 0.

    With `validate`, stop early, leave the best epoch's weights in the model, and return the
    validation errors up to that epoch: their number is the epoch count that was selected.
    """
    weights = list(model.parameters())
    optimiser = torch.optim.AdamW(weights, weight_decay=schedule.weight_decay, fused=True)
    errors: list[float] = []
    best_error, best_count, best_state = math.inf, 0, {}
    for epoch in range(schedule.max_epochs):
        optimiser.param_groups[0]["lr"] = schedule.learning_rate * rate_factor(epoch)
        model.train()
        for loss in losses(epoch):
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(weights, schedule.max_gradient_norm, foreach=True)
            optimiser.step()
        model.eval()
        if not all(weight.isfinite().all() for weight in weights):
            raise WhmError(f"Training diverged in epoch {epoch + 1}: a weight is not finite.")
        if validate is None:
            continue
        errors.append(validate())
        if errors[-1] < best_error - schedule.min_gain:
            best_error, best_count = errors[-1], len(errors)
            best_state = {name: value.clone() for name, value in model.state_dict().items()}
        elif len(errors) - best_count >= schedule.patience:
            break
    if validate is not None:
        model.load_state_dict(best_state)
    return errors[:best_count]
