"""The release's choices for each data set, and the ablations of them."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from whm_core.errors import check_choice
from whm_core.studies.pfrp.recipes import Design, Encoding, Recipe, plain_adam
from whm_core.studies.pfrp.target import PFRP_HORIZONS, Target
from whm_core.training import Schedule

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
DEPARTURES = "unmasked", "short_exclusion", "raw_fusion"  # of the release from our default
_ABLATIONS: dict[str, dict[str, Any]] = {
    "unmasked": {"masked": False},
    "raw_fusion": {"normalised_fusion": False},
    "no_confidence_gate": {"confidence_gate": False},
    "no_output_gate": {"output_gate": False},
    "no_gates": {"confidence_gate": False, "output_gate": False},
    "no_backbone": {"with_backbone": False},
    **{
        f"by_{rule}": {"retrieval": rule}
        for rule in ("mse", "dtw", "pearson", "pattern", "learned")
    },
}
_ENCODINGS: dict[str, dict[str, Any]] = {
    "patchtst_encoder": {"network": "patchtst"},
    "timesnet_encoder": {"network": "timesnet"},
    "lookback_positives": {"objective": "lookback"},
    "forecasting_encoder": {"objective": "forecast"},
}


@dataclass(frozen=True, kw_only=True)
class Cookbook:
    """The release's recipes for a data set, within a run's limits. Other data takes ETTh1's."""

    dataset: str
    bank_size: int | None = None
    top_k: int | None = None
    encoder_epochs: int = 80
    max_epochs: int = 30
    precision: str = "auto"

    def recipe(self, name: str, target: Target, horizon: int) -> Recipe:
        """`name` is "backbone", "backbone/pfrp" or "backbone/pfrp_as_released", then any ablation.

        An example is "sparsetsf/pfrp_no_output_gate".
        """
        backbone, _, variant = name.partition("/")
        check_choice("backbone", backbone, _SHAPES)
        as_released = variant.startswith("pfrp_as_released")
        column = min(range(len(PFRP_HORIZONS)), key=lambda i: abs(PFRP_HORIZONS[i] - horizon))
        chosen = dict(_SHAPES[backbone])
        chosen.update(_SPARSE if backbone == "sparsetsf" else _TRAINING)
        for key, value in _RELEASE.get((self.dataset, backbone), {}).items():
            chosen[key] = value[column] if isinstance(value, list) else value
        if as_released and (self.dataset, backbone, horizon) == ("ETTm1", "dlinear", 336):
            chosen["max_epochs"] = 10  # ten times as long as the baseline that it is set against
        design = None
        if variant:
            bank_size, top_k = _BANKS.get(self.dataset, (1000, 50))
            design = Design(
                bank_size=self.bank_size or bank_size,
                top_k=self.top_k or top_k,
                gate_width=chosen.get("gate_width", 128),
                encoding=Encoding(epochs=self.encoder_epochs),
            )
            changes = DEPARTURES * as_released
            for change in filter(None, [*changes, re.sub("^pfrp(_as_released)?_?", "", variant)]):
                design = _changed(design, change, target)
        shape = {key: chosen[key] for key in _SHAPES[backbone]}
        schedule = self.schedule(**{key: chosen[key] for key in _TRAINING})
        return Recipe(backbone, shape, schedule, design, self.precision)

    def schedule(self, **changes: Any) -> Schedule:
        schedule = plain_adam(**_TRAINING | changes)
        return replace(schedule, max_epochs=min(schedule.max_epochs, self.max_epochs))


def _changed(design: Design, ablation: str, target: Target) -> Design:
    if size := re.fullmatch(r"(bank_size|top_k)_([1-9]\d*)", ablation):
        return replace(design, **{size[1]: int(size[2])})  # type: ignore[arg-type]
    encodings = _ENCODINGS | {
        "short_exclusion": {"apart": math.ceil(4 * 3600 / target.step_seconds)}
    }
    check_choice("ablation", ablation, [*_ABLATIONS, *encodings, "bank_size_500", "top_k_5"])
    if ablation in encodings:
        return replace(design, encoding=replace(design.encoding, **encodings[ablation]))
    return replace(design, **_ABLATIONS[ablation])
