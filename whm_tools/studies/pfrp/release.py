"""The release's choices for each data set, and the ablations of them."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any

from whm_core.errors import check_choice
from whm_core.studies.pfrp.recipes import Design, Encoding, plain_adam
from whm_core.studies.pfrp.target import PFRP_HORIZONS, Target
from whm_core.training import Schedule
from whm_tools.studies.pfrp.recipes import Recipe

_SHAPES: dict[str, dict[str, Any]] = {
    "dlinear": {"window": 25},
    "sparsetsf": {"period": 24},
    "patchtst": {"patch": 16, "stride": 8, "width": 512, "heads": 8, "layers": 2, "hidden": 2048},
    "timesnet": {"width": 16, "hidden": 32, "periods": 5},
    "chronos": {},
}
_TRAINING = {"learning_rate": 1e-4, "batch_size": 32, "max_epochs": 10, "patience": 3}
_SPARSE = {"learning_rate": 0.02, "batch_size": 256, "max_epochs": 30, "patience": 5}
_SPARSE_MINUTES = {"period": 4, "learning_rate": 1e-4, "batch_size": 32}
_BANKS = {  # bank_size and top_k
    "ETTm1": (3000, 200),
    "ETTm2": (3000, 100),
    "Electricity": (1000, 20),
    "Traffic": (4000, 10),
    "Weather": (4000, 20),
}
# Where the release's scripts leave the defaults above. A list has a value for each horizon.
_RELEASE: dict[tuple[str, str], dict[str, Any]] = {
    ("ETTm1", "dlinear"): {"max_epochs": [10, 1, 1, 10], "gate_width": 8},
    ("Traffic", "dlinear"): {"batch_size": 4},
    ("ETTh2", "sparsetsf"): {"learning_rate": 0.03},
    ("ETTm1", "sparsetsf"): _SPARSE_MINUTES,
    ("ETTm2", "sparsetsf"): _SPARSE_MINUTES,
    ("Electricity", "sparsetsf"): {"batch_size": 128},
    ("Traffic", "sparsetsf"): {"batch_size": 128, "learning_rate": 0.03},
    ("Weather", "sparsetsf"): {"period": 4},
    ("ETTh1", "patchtst"): {"layers": 1, "heads": [2, 8, 8, 16]},
    ("ETTh2", "patchtst"): {"layers": 3, "heads": 4},
    ("ETTm1", "patchtst"): {
        "layers": [1, 3, 1, 3],
        "heads": [2, 2, 4, 4],
        "batch_size": [32, 128, 128, 128],
        "max_epochs": 1,
    },
    ("ETTm2", "patchtst"): {
        "layers": [3, 3, 1, 3],
        "heads": [16, 2, 4, 4],
        "batch_size": [32, 128, 32, 128],
    },
    ("Electricity", "patchtst"): {"batch_size": 16, "max_epochs": [10, 10, 10, 3]},
    ("Traffic", "patchtst"): {"batch_size": 4, "hidden": 512},
    ("Weather", "patchtst"): {"heads": [4, 16, 4, 4], "batch_size": [32, 32, 128, 128]},
    ("ETTh2", "timesnet"): {"width": 32, "gate_width": 64},
    ("ETTm1", "timesnet"): {"max_epochs": 1, "gate_width": 64},
    ("ETTm2", "timesnet"): {"periods": 3, "gate_width": 8},
    ("Electricity", "timesnet"): {"gate_width": 32},
    ("Traffic", "timesnet"): {"width": 64, "hidden": 64},
    ("Weather", "timesnet"): {"width": 32},
}
# It gets ten times the epochs of the baseline that it is set against.
_TRAINED_LONGER = "ETTm1", "dlinear", "pfrp_as_released", 336
_BANK_HORIZON = 720
_ABLATIONS: dict[str, dict[str, Any]] = {
    "unmasked": {"masked": False},
    "short_exclusion": {"apart_hours": 4},
    "raw_fusion": {"normalised_fusion": False},
    "no_confidence_gate": {"confidence_gate": False},
    "no_output_gate": {"output_gate": False},
    "no_gates": {"confidence_gate": False, "output_gate": False},
    "no_backbone": {"with_backbone": False},
    "by_mse": {"retrieval": "mse"},
    "by_dtw": {"retrieval": "dtw"},
    "by_pearson": {"retrieval": "pearson"},
    "by_pattern": {"retrieval": "pattern"},
    "by_learned": {"retrieval": "learned"},
    "patchtst_encoder": {"network": "patchtst"},
    "timesnet_encoder": {"network": "timesnet"},
    "lookback_positives": {"objective": "lookback"},
    "forecasting_encoder": {"objective": "forecast"},
}
_VARIANTS: dict[str, dict[str, Any]] = {
    "pfrp": {},
    "pfrp_as_released": {"masked": False, "apart_hours": 4, "normalised_fusion": False},
}


@dataclass(frozen=True)
class Ablation:
    name: str
    changes: tuple[tuple[str, Any], ...]

    @classmethod
    def named(cls, name: str) -> "Ablation":
        """From the word in a parameter file."""
        if size := re.fullmatch(r"(bank_size|top_k)_([1-9]\d*)", name):
            return cls(name, ((size[1], int(size[2])),))
        check_choice("ablation", name, [*_ABLATIONS, "bank_size_500", "top_k_5"])
        return cls(name, tuple(_ABLATIONS[name].items()))

    def alters(self, variant: str) -> bool:
        """Three of the ablations are what the release does anyway."""
        return not set(self.changes) <= _VARIANTS[variant].items()


@dataclass(frozen=True)
class Method:
    """A backbone: alone, or within a variant of PFRP, which may be ablated."""

    backbone: str
    variant: str | None = None
    ablation: Ablation | None = None

    def __post_init__(self) -> None:
        check_choice("backbone", self.backbone, _SHAPES)
        if self.variant or self.ablation:
            check_choice("variant", str(self.variant), _VARIANTS)

    @property
    def name(self) -> str:
        """In result tables, as "sparsetsf/pfrp_no_output_gate"."""
        name = f"{self.backbone}/{self.variant}" if self.variant else self.backbone
        return f"{name}_{self.ablation.name}" if self.ablation else name


@dataclass(frozen=True, kw_only=True)
class ReleaseSettings:
    """The release's settings for a data set, within a run's limits. Other data takes ETTh1's."""

    dataset: str
    bank_size: int | None = None
    top_k: int | None = None
    encoder_epochs: int = 80
    max_epochs: int = 30
    precision: str = "auto"

    def recipe(self, method: Method, target: Target, horizon: int) -> Recipe:
        backbone, variant = method.backbone, method.variant
        column = min(range(len(PFRP_HORIZONS)), key=lambda i: abs(PFRP_HORIZONS[i] - horizon))
        training = _SPARSE if backbone == "sparsetsf" else _TRAINING
        chosen: dict[str, Any] = _SHAPES[backbone] | training
        for key, value in _RELEASE.get((self.dataset, backbone), {}).items():
            chosen[key] = value[column] if isinstance(value, list) else value
        if (self.dataset, backbone, variant, horizon) == _TRAINED_LONGER:
            chosen["max_epochs"] = 10
        if variant:
            chosen |= _VARIANTS[variant] | dict(method.ablation.changes if method.ablation else ())
        return Recipe(
            backbone=backbone,
            shape={key: chosen[key] for key in _SHAPES[backbone]},
            schedule=self.schedule(**{key: chosen[key] for key in _TRAINING}),
            design=self.design(target, horizon, **chosen) if variant else None,
            retrieval=chosen.get("retrieval", "encoder"),
            reranker_epochs=self.max_epochs,
            precision=self.precision,
        )

    def design(self, target: Target, horizon: int, **chosen: Any) -> Design:
        """Any of `chosen` that is a field of the design or of its encoding takes effect."""
        bank_size, top_k = _BANKS.get(self.dataset, (1000, 50))
        design = Design(bank_size=1, top_k=1, bank_horizon=None if target.own else _BANK_HORIZON)
        bank_size, top_k = self.bank_size or bank_size, self.top_k or top_k
        if target.own:  # it may be far shorter than a benchmark
            steps = design.bank_steps(target.lookback, horizon)
            bank_size = min(bank_size, len(target.windows("train", steps)))
        chosen = {"bank_size": bank_size, "top_k": top_k, "epochs": self.encoder_epochs} | chosen
        if "apart_hours" in chosen:
            apart = math.ceil(chosen["apart_hours"] * 3600 / target.step_seconds)
            chosen["apart"] = min(apart, Encoding.apart)  # or short steps would leave no pair

        def of(kind: type) -> dict[str, Any]:
            return {part.name: chosen[part.name] for part in fields(kind) if part.name in chosen}

        return replace(design, encoding=Encoding(**of(Encoding)), **of(Design))

    def schedule(self, **changes: Any) -> Schedule:
        schedule = plain_adam(**_TRAINING | changes)
        return replace(schedule, max_epochs=min(schedule.max_epochs, self.max_epochs))
