"""The type of each notebook's parameters. Their defaults are in the notebook's first cell."""

import ast
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import yaml
from pydantic import AfterValidator, Field, StrictBool

from whm_core.data.catalog import dataset_name
from whm_core.errors import WhmError, suggest


def _distinct(values: list[int]) -> list[int]:
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


Count = Annotated[int, Field(gt=0, strict=True)]
Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(_distinct)]
Seeds = Annotated[list[Whole], Field(min_length=1), AfterValidator(_distinct)]
_TEXT = ("notebook", "dataset", "output_dir")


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
        return yaml.safe_load(value)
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


class Experiment(OnDataset, frozen=True):
    horizons: Counts
    seeds: Seeds
    lookback: Annotated[int, Field(ge=12, strict=True)]
    pool_size: Count
    k: Count
    max_epochs: Count
    precision: Literal["auto", "float32", "bfloat16"]
    protocol: Literal["confirmatory", "mechanism"]
    keep_sentinels: StrictBool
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
    def task(self) -> dict[str, Any]:
        """Keywords for `make_tasks`."""
        return self.model_dump(include={"lookback", "pool_size", "k", "protocol"})

    @property
    def training(self) -> dict[str, Any]:
        """Keywords for `paper_methods`."""
        return self.model_dump(include={"max_epochs", "precision"})

    @property
    def units(self) -> dict[str, Any]:
        """Keywords for `evaluate`."""
        return self.model_dump(include={"seeds", "jobs"})


class Mechanism(Experiment, frozen=True):
    study = "mechanism"
    truth_draws: Whole


class Confirmatory(Experiment, frozen=True):
    study = "confirmatory"
    cross_channel: StrictBool


class Similarities(Experiment, frozen=True):
    study = "similarities"


class BeyondThePaper(Experiment, frozen=True):
    holdout: Literal["test", "validation"]
    max_windows: Annotated[int, Field(ge=100, strict=True)]

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {"holdout": self.holdout}

    @property
    def guides(self) -> dict[str, Any]:
        """Keywords for `guided_methods`."""
        return self.model_dump(include={"max_windows", "precision"})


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


class Report(Parameters, frozen=True):
    study = "report"


BY_NOTEBOOK: dict[str, type[Parameters]] = {
    "01_data": Data,
    "02_mechanism_study": Mechanism,
    "03_confirmatory_suite": Confirmatory,
    "04_alternative_similarities": Similarities,
    "07_guided_retrieval": GuidedRetrieval,
    "08_your_retriever": YourRetriever,
    "10_report": Report,
}
