"""The type of each notebook's parameters. Their defaults are in the notebook's first cell."""

from functools import partial
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, Field, StrictBool

from whm_core.data.catalog import MARKETS, dataset_name
from whm_tools.batch.checking import Count, Counts, Parameters, Seeds, Whole, distinct
from whm_tools.batch.your_data import YourData

DirectModel = Literal["linear", "mlp", "mlp_local", "dlinear", "patchtst", "itransformer"]
Backbone = Literal["dlinear", "sparsetsf", "patchtst", "timesnet", "chronos"]
PfrpAblation = Annotated[
    str,
    Field(
        pattern=r"^(unmasked|short_exclusion|raw_fusion|no_(confidence_gate|output_gate|gates|backbone)"
        r"|by_(mse|dtw|pearson)|(patchtst|timesnet|forecasting)_encoder|lookback_positives"
        r"|(bank_size|top_k)_[1-9]\d*)$"
    ),
]
Ablation = Annotated[str, Field(pattern=r"^(local|global|full)_context_m[1-9]\d*$")]


class OnDataset(Parameters, frozen=True):
    dataset: Annotated[str, AfterValidator(dataset_name)]


class Data(OnDataset, frozen=True):
    study, declared_in = "data", "01_data"


class Study(OnDataset, frozen=True):
    horizons: Counts
    seeds: Seeds
    pool_size: Count
    k: Count
    max_epochs: Count
    precision: Literal["auto", "float32", "bfloat16"]
    significance: Literal["robust", "paper"]
    jobs: Count | None

    @pydantic.model_validator(mode="after")
    def _k_fits_in_the_pool(self) -> Self:
        return self._within_pool("k")

    def _within_pool(self, name: str) -> Self:
        if (k := getattr(self, name)) > self.pool_size:
            raise ValueError(f"{name} = {k} cannot be more than pool_size = {self.pool_size}.")
        return self

    @property
    def training(self) -> dict[str, Any]:
        """Keywords for `paper_methods`."""
        return self.model_dump(include={"max_epochs", "precision"})

    @property
    def units(self) -> dict[str, Any]:
        """Keywords for `evaluate`."""
        return self.model_dump(include={"seeds", "jobs"})


class Experiment(Study, frozen=True):
    lookback: Annotated[int, Field(ge=12, strict=True)]
    protocol: Literal["confirmatory", "mechanism"]
    keep_sentinels: StrictBool

    @property
    def task(self) -> dict[str, Any]:
        """Keywords for `make_tasks`."""
        return self.model_dump(include={"lookback", "pool_size", "k", "protocol"})


class WithGuides(Study, frozen=True):
    max_windows: Annotated[int, Field(ge=100, strict=True)]

    @property
    def guides(self) -> dict[str, Any]:
        """Keywords for `guided_methods`."""
        return self.model_dump(include={"max_windows", "precision"})


class Mechanism(Experiment, frozen=True):
    study, declared_in = "mechanism", "02_mechanism_study"
    truth_draws: Whole


class Confirmatory(Experiment, frozen=True):
    study, declared_in = "confirmatory", "03_confirmatory_suite"
    cross_channel: StrictBool


class Similarities(Experiment, frozen=True):
    study, declared_in = "similarities", "04_alternative_similarities"


class BeyondThePaper(Experiment, WithGuides, frozen=True):
    holdout: Literal["test", "validation"]

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {"holdout": self.holdout}


class GuidedRetrieval(BeyondThePaper, frozen=True):
    study, declared_in = "guided", "07_guided_retrieval"
    interval_horizon: Count
    interval_k: Annotated[int, Field(ge=9, strict=True)]  # fewer paths have no 80% interval
    interval_queries: Count
    chronos: StrictBool

    @pydantic.model_validator(mode="after")
    def _interval_k_fits_in_the_pool(self) -> Self:
        return self._within_pool("interval_k")


class YourRetriever(BeyondThePaper, frozen=True):
    study, declared_in = "retriever", "08_your_retriever"


class Finance(WithGuides, frozen=True):
    study, declared_in = "finance", "05_finance_case_study"
    texts = (*Parameters.texts, "price_file")
    dataset: Annotated[str, AfterValidator(partial(dataset_name, known=MARKETS))]
    tickers: Annotated[list[str], Field(min_length=1)] | None
    price_file: str | None
    split_years: Annotated[Counts, Field(min_length=3, max_length=3), AfterValidator(sorted)]
    gap_check_rows: Count | None
    direct_models: Annotated[list[DirectModel], AfterValidator(distinct)]
    ablations: Annotated[list[Ablation], AfterValidator(distinct)]
    ablation_horizon: Count
    risk_queries: Whole
    heavy: StrictBool

    @pydantic.model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.ablations and self.ablation_horizon not in self.horizons:
            raise ValueError('ablation_horizon must be one of horizons, unless ablations is "[]".')
        if self.risk_queries and self.pool_size < 50:
            raise ValueError("Risk takes 50 neighbours: raise pool_size, or set risk_queries to 0.")
        return self

    @property
    def task(self) -> dict[str, Any]:
        """Keywords for `cross_stock_task`."""
        return self.model_dump(include={"split_years", "gap_check_rows", "pool_size", "k"})

    @property
    def ablation_settings(self) -> dict[str, tuple[str, int]]:
        """Each ablation's context and pool size."""
        parts = {name: name.split("_context_m") for name in self.ablations}
        return {name: (context, int(size)) for name, (context, size) in parts.items()}


class Pfrp(BeyondThePaper, frozen=True):
    study, declared_in = "pfrp", "06_pfrp_comparison"
    backbones: Annotated[list[Backbone], AfterValidator(distinct)]
    variants: Annotated[
        list[Literal["pfrp", "pfrp_as_released"]], Field(min_length=1), AfterValidator(distinct)
    ]
    bank_size: Count | None
    top_k: Count | None
    encoder_epochs: Count
    ablations: Annotated[list[PfrpAblation], AfterValidator(distinct)]
    rivals: Annotated[list[Literal["pattern", "learned", "raft", "ours"]], AfterValidator(distinct)]
    as_retriever: StrictBool
    heavy: StrictBool

    @pydantic.model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not self.backbones and (self.ablations or self.rivals or not self.as_retriever):
            raise ValueError("With no backbones, only as_retriever can be run.")
        if self.backbones and (max(self.horizons) > 720 or min(self.horizons) < 4):
            raise ValueError("PFRP's benchmark takes horizons from 4 to its bank's 720 steps.")
        if self.backbones and self.lookback != 96:
            raise ValueError("PFRP's benchmark has a lookback of 96.")
        return self

    @property
    def limits(self) -> dict[str, Any]:
        """Keywords for `Cookbook`."""
        return self.training | self.model_dump(
            include={"dataset", "bank_size", "top_k", "encoder_epochs"}
        )


class Report(Parameters, frozen=True):
    study, declared_in = "report", "10_report"


BY_NOTEBOOK: dict[str, type[Parameters]] = {
    kind.declared_in: kind
    for kind in (
        Data,
        Mechanism,
        Confirmatory,
        Similarities,
        Finance,
        Pfrp,
        GuidedRetrieval,
        YourRetriever,
        YourData,
        Report,
    )
}
