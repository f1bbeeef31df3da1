"""The choices that define PFRP's encoder, bank and gates."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from whm_core.errors import WhmError, check_counts
from whm_core.training import Schedule


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """How the encoder is trained."""

    network: Literal["mlp", "patchtst", "timesnet"] = "mlp"
    objective: Literal["future", "lookback", "forecast"] = "future"  # what picks a positive
    apart: int = 48  # windows that start fewer steps apart than this are no pair
    epochs: int = 80


@dataclass(frozen=True, kw_only=True)
class Design:
    """The defaults follow the paper's text, and let no training window see its own future."""

    bank_size: int
    top_k: int
    bank_horizon: int | None = None  # steps of future in an entry: 720 in the paper
    gate_width: int = 128
    encoding: Encoding = Encoding()
    masked: bool = True
    normalised_fusion: bool = True
    confidence_gate: bool = True
    output_gate: bool = True
    with_backbone: bool = True

    def __post_init__(self) -> None:
        check_counts(bank_size=self.bank_size, top_k=self.top_k, gate_width=self.gate_width)
        if self.top_k > self.bank_size:
            raise WhmError(f"top_k = {self.top_k} cannot come from a bank of {self.bank_size}.")

    def bank_steps(self, lookback: int, horizon: int) -> int:
        """An entry's future is scaled by its own mean and spread, so it must not be too short."""
        return max(horizon, self.bank_horizon or lookback)


def plain_adam(**choices: Any) -> Schedule:
    return Schedule(weight_decay=0, max_gradient_norm=math.inf, **choices)
