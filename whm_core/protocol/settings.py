"""Everything that defines a task, and the paper's choices for each data set."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from whm_core.errors import WhmError, check_choice


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are those of the paper's confirmatory suite."""

    horizon: int
    lookback: int = 96
    stride: int = 8
    pool_size: int = 100
    k: int = 10
    min_pool: int | None = None  # accept a pool as short as this; None: it must be full
    search_depth: int = 0  # search this deep and cut, so that several pool sizes share one search
    pattern: Literal["centred", "from_start"] = "centred"  # what a past is measured from
    scope: Literal["same", "cross"] = "same"  # the channels that a query may retrieve from
    target: Literal["fixed", "local", "floored"] = "fixed"  # what futures are divided by
    split: tuple[int, int] | None = None  # ends of training and validation; None: 70% and 80%
    holdout: Literal["test", "validation"] = "test"  # "validation" never reads a test row
    max_channels: int | None = None
    memory_cap: int = 50_000
    query_caps: tuple[int, int, int] = (10_000, 10_000, 12_000)  # train, validation, test
    sampling: Literal["balanced", "uniform"] = "balanced"
    sampling_seed: int = 0
    prior_from: Literal["all", "sampled"] = "all"  # the queries whose futures make the prior
    shuffle: Literal["roll", "permute", "permute_all"] = "roll"  # the Shuffled Future control
    cache: bool | None = None  # whether costly steps are kept on disk; None: unless it is your data

    def __post_init__(self) -> None:
        for field in fields(self):
            if get_origin(field.type) is Literal:
                check_choice(field.name, getattr(self, field.name), get_args(field.type))
        if min(self.horizon, self.stride, self.k) < 1 or self.lookback < 8:
            raise WhmError("horizon, stride and k must be at least 1, and lookback at least 8.")
        if self.k > self.pool_size:
            raise WhmError(f"k = {self.k} neighbours cannot come from a pool of {self.pool_size}.")

    @property
    def variant(self) -> str:
        """The name of this cell of the pool × target grid in result tables."""
        cell = f"{self.scope}_{self.target}"
        return "" if cell == "same_fixed" else cell

    def boundaries(self, rows: int) -> tuple[int, int, int, int]:
        """The ends of the first memory, of training, of validation, and of the held-out rows."""
        train, validation = self.split or (int(0.7 * rows), int(0.8 * rows))
        if self.holdout == "validation":
            train, validation, rows = before_the_test(train, validation)
        return int(0.6 * train), train, validation, rows


def before_the_test(train: int, validation: int) -> tuple[int, int, int]:
    """The ends of three parts of the rows before the test rows. The last is the validation rows."""
    return train * train // validation, train, validation


def validation_name(dataset: str) -> str:
    """Under a name of its own, a trial on validation rows is never set beside a test figure."""
    return f"{dataset.lower()}_validation"


_ELECTRICITY = {"stride": 24, "sampling_seed": 3303, "max_channels": 32}
_TRAFFIC = {"stride": 24, "sampling_seed": 4404, "max_channels": 32}
_WEATHER = {"stride": 24, "sampling_seed": 2202, "split": (36887, 42156)}
_ETTH = {"stride": 8, "sampling_seed": 1101, "split": (8640, 11520)}
_ETTM = {"stride": 24, "sampling_seed": 1101, "split": (34560, 46080)}
_BY_DATASET: dict[str, dict[str, Any]] = {
    "ETTh1": _ETTH,
    "Weather": _WEATHER,
    "Electricity": _ELECTRICITY,
    "Traffic": _TRAFFIC,
    "Exchange": {"stride": 8, "sampling_seed": 5505},
    "Solar": {"stride": 24, "sampling_seed": 6606},
    # The paper does not use these; each follows its nearest relative.
    "ETTh2": _ETTH,
    "ETTm1": _ETTM,
    "ETTm2": _ETTM,
    "weather_repaired": _WEATHER,
    "electricity_partial": _ELECTRICITY,
    "traffic_partial": _TRAFFIC,
}
# The authors' code for ETTh1 and Weather departs from the paper's text in these ways.
_BY_PROTOCOL: dict[str, dict[str, Any]] = {
    "confirmatory": {},
    "mechanism": {
        "query_caps": (6_000, 6_000, 8_000),
        "sampling": "uniform",
        "prior_from": "sampled",
        "shuffle": "permute",
    },
}


def settings_for(
    dataset: str, horizon: int, *, protocol: str = "confirmatory", **changes: Any
) -> Settings:
    """The paper's settings for a data set, with any field changed by name."""
    check_choice("protocol", protocol, _BY_PROTOCOL)
    for name in changes:
        check_choice("setting", name, [field.name for field in fields(Settings)])
    paper = Settings(horizon=horizon, **_BY_DATASET.get(dataset, {}), **_BY_PROTOCOL[protocol])
    return replace(paper, **changes)
