"""The type of each notebook's parameters. Their defaults are in the notebook's first cell."""

import ast
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import yaml
from pydantic import AfterValidator, Field, StrictBool

from whm_core.data.catalog import MARKETS, dataset_name
from whm_core.errors import WhmError, suggest


def _distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


Count = Annotated[int, Field(gt=0, strict=True)]
Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(_distinct)]
Seeds = Annotated[list[Whole], Field(min_length=1), AfterValidator(_distinct)]
DirectModel = Literal["linear", "mlp", "mlp_local", "dlinear", "patchtst", "itransformer"]
Ablation = Annotated[str, Field(pattern=r"^(local|global|full)_context_m[1-9]\d*$")]
_TEXT = ("notebook", "dataset", "output_dir", "price_file")


class Parameters(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    study: ClassVar[str]

    notebook: str
    output_dir: str | None

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Convert values to their declared types, or say what is wrong with each."""
        try:
            checked = cls.model_validate({name: _parse(name, v) for name, v in values.items()})
        except pydantic.ValidationError as error:
            raise WhmError("\n".join(map(cls._explain, error.errors()))) from None
        if BY_NOTEBOOK.get(checked.notebook) is not cls:
            raise WhmError(f"These parameters are for {checked.notebook}, not for this notebook.")
        return checked

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Check a notebook's globals. Papermill itself would run on past a misspelt name."""
        injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
        names = [*cls.model_fields, *(assignments(injected[-1]) if injected else [])]
        return cls.check({name: namespace[name] for name in names if name in namespace})

    @classmethod
    def _explain(cls, error: Any) -> str:
        reason = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            return reason
        name = error["loc"][0]
        if error["type"] in ("extra_forbidden", "invalid_key"):
            return f"There is no parameter {name!r}. {suggest(str(name), cls.model_fields)}"
        if error["type"] == "missing":
            return f"The parameter {name!r} is not set. Run the first cell."
        example = ', such as "[24, 48]"' if error["type"] == "list_type" else ""
        return (
            f"The parameter {name!r} cannot take {error['input']!r}: {reason.rstrip('.')}{example}."
        )


def _parse(name: str, value: Any) -> Any:
    """A command line hands over lists and booleans as text."""
    if name in _TEXT or not isinstance(value, str):
        return value
    try:
        # YAML would take the ticker ON for a boolean.
        return yaml.load(value, yaml.BaseLoader if name == "tickers" else yaml.SafeLoader)
    except yaml.YAMLError:
        return value


def assignments(cell: str) -> dict[str, ast.expr]:
    return {
        node.targets[0].id: node.value
        for node in ast.parse(cell).body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }


class OnDataset(Parameters, frozen=True):
    dataset: Annotated[str, AfterValidator(dataset_name)]


class Data(OnDataset, frozen=True):
    study = "data"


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
    study = "mechanism"
    truth_draws: Whole


class Confirmatory(Experiment, frozen=True):
    study = "confirmatory"
    cross_channel: StrictBool


class Similarities(Experiment, frozen=True):
    study = "similarities"


class BeyondThePaper(Experiment, WithGuides, frozen=True):
    holdout: Literal["test", "validation"]

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {"holdout": self.holdout}


class GuidedRetrieval(BeyondThePaper, frozen=True):
    study = "guided"
    interval_horizon: Count
    interval_k: Count
    interval_queries: Count
    chronos: StrictBool

    @pydantic.model_validator(mode="after")
    def _interval_k_fits_in_the_pool(self) -> Self:
        return self._within_pool("interval_k")


class YourRetriever(BeyondThePaper, frozen=True):
    study = "retriever"


class Finance(WithGuides, frozen=True):
    study = "finance"
    dataset: Annotated[str, AfterValidator(partial(dataset_name, known=MARKETS))]
    tickers: Annotated[list[str], Field(min_length=1)] | None
    price_file: str | None
    split_years: Annotated[Counts, Field(min_length=3, max_length=3), AfterValidator(sorted)]
    gap_check_rows: Count | None
    direct_models: Annotated[list[DirectModel], AfterValidator(_distinct)]
    ablations: Annotated[list[Ablation], AfterValidator(_distinct)]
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


class Report(Parameters, frozen=True):
    study = "report"


BY_NOTEBOOK: dict[str, type[Parameters]] = {
    "01_data": Data,
    "02_mechanism_study": Mechanism,
    "03_confirmatory_suite": Confirmatory,
    "04_alternative_similarities": Similarities,
    "05_finance_case_study": Finance,
    "07_guided_retrieval": GuidedRetrieval,
    "08_your_retriever": YourRetriever,
    "10_report": Report,
}
