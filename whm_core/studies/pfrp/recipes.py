"""Everything that defines one forecaster."""

import math
from dataclasses import dataclass
from typing import Any, Literal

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
    gate_width: int = 128
    encoding: Encoding = Encoding()
    retrieval: Literal["encoder", "mse", "dtw", "pearson", "pattern", "learned"] = "encoder"
    masked: bool = True
    normalised_fusion: bool = True
    confidence_gate: bool = True
    output_gate: bool = True
    with_backbone: bool = True


@dataclass(frozen=True)
class Recipe:
    backbone: str
    shape: dict[str, Any]  # keywords for the backbone
    schedule: Schedule
    design: Design | None  # None: the backbone alone
    precision: str


def plain_adam(**choices: Any) -> Schedule:
    return Schedule(weight_decay=0, max_gradient_norm=math.inf, **choices)
