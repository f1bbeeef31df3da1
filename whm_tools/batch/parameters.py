"""Each notebook's parameters, checked. Their defaults are in the notebook's first cell."""

import contextlib
import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
import yaml
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, ValidationInfo

from whm_core.data.catalog import MARKETS, dataset_name
from whm_core.errors import WhmError, check_choice, option, suggest
from whm_tools.batch import folders
from whm_tools.batch.shipped import (
    NO_EFFECT,
    assignments,
    is_injected,
    plain_values,
    portable,
    workspace,
)
from whm_tools.reading.options import ReadOptions


def distinct(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError("each value may appear only once")
    return values


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _with_numbers(value: Any) -> Any:
    """YAML takes 1e-3 for text."""
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d+", value)
    return float(value) if is_number else value


def _file(given: str, info: ValidationInfo) -> str:
    """The absolute path. A link keeps its own name, as it may lead to a new file each night."""
    homes = (info.context or {}).get(info.field_name, (Path.cwd(), workspace()))
    for path in (home / Path(given).expanduser() for home in homes):
        if path.is_file():
            return os.path.normpath(
                path.parent.resolve() / path.name if ".." in path.parts else path
            )
    raise WhmError(f"There is no file {given!r}" + f" in {homes[0]}" * (path != Path(given)) + ".")


def _dataset(given: str, info: ValidationInfo, name: Callable[[str], str] = dataset_name) -> str:
    """A built-in data set's name, or else a file's path."""
    try:
        return name(given)
    except WhmError:
        if Path(given).suffix or Path(given).name != given:
            return _file(given, info)
        with contextlib.suppress(WhmError):
            return _file(given, info)
        raise


def _market(given: str, info: ValidationInfo) -> str:
    return _dataset(given, info, partial(dataset_name, known=MARKETS))


def _backbone(given: str, info: ValidationInfo) -> str:
    """In "file.py:name", the file is found as any other is."""
    file, _, name = given.rpartition(":")
    return f"{_file(file, info)}:{name}" if file.endswith(".py") else given


def _readable(options: dict[str, Any]) -> dict[str, Any]:
    ReadOptions.of(**options)
    return options


def _folder_word(file: str) -> str:
    stem = Path(re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", file)).stem
    return re.sub(r"[^\w-]+", "_", stem).encode()[:160].decode(errors="ignore")[:80]


Count = Annotated[int, Field(gt=0, strict=True)]
Whole = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Counts = Annotated[list[Count], Field(min_length=1), AfterValidator(distinct)]
Seeds = Annotated[list[Whole], Field(min_length=1), AfterValidator(distinct)]
# YAML reads 2024-03-01 as a date, and it is wanted as it was written.
Text = Annotated[str, BeforeValidator(str)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Levels = Annotated[list[Annotated[float, Field(ge=1, lt=100)]], BeforeValidator(_as_list)]
Choices = Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]
File = Annotated[str, BeforeValidator(str), AfterValidator(_file)]
Dataset = Annotated[str, BeforeValidator(str), AfterValidator(_dataset)]
Reading = Annotated[dict[str, Any], AfterValidator(_readable)]
Holdout = Literal["test", "validation"]
# What a parameter that has no declared type may be, by the type of its default.
_LIKE: dict[type, Any] = {bool: StrictBool, int: int | float, float: float, str: Text}
_LIKE |= {list: list, tuple: list, dict: dict}


class Parameters(pydantic.BaseModel, frozen=True, extra="allow", coerce_numbers_to_str=True):
    """Besides its declared fields, it holds any name that the notebook's first cell adds."""

    study: ClassVar[str]
    declared_in: ClassVar[str]  # the notebook
    leaves: ClassVar[tuple[str, ...]] = ()  # files that must be free before any work starts
    paths: ClassVar[tuple[str, ...]] = ("dataset",)  # the parameters that may name files
    texts: ClassVar[tuple[str, ...]] = ("notebook", "dataset", "output_dir")  # never read as YAML

    notebook: str
    output_dir: str | None = None

    @classmethod
    def check(
        cls,
        values: Mapping[str, Any],
        added: Mapping[str, Any] | None = None,
        homes: Mapping[str, Sequence[Path]] | None = None,
    ) -> Self:
        """Convert values to their types, or say what is wrong with each.

        `added` has the defaults in the first cell. `homes` has, for a parameter, the folders that
        its paths may be relative to, if those are not the current folder and the workspace.
        """
        added, converted, faults = added or {}, {}, []
        # An added name that is nearly one of these is a slip, which its default would hide.
        unset = [name for name in cls.model_fields if name not in values]
        for name, value in values.items():
            if name in cls.model_fields:
                converted[name] = value if name in cls.texts else _parse(name, value)
            elif name not in added or difflib.get_close_matches(name, unset, cutoff=0.85):
                known = unset if name in added else [*cls.model_fields, *added]
                faults.append(f"There is no parameter {name!r}. {suggest(str(name), known)}")
            else:
                kind = _LIKE.get(type(added[name]), Any)
                try:
                    converted[name] = pydantic.TypeAdapter(kind).validate_python(
                        value if kind is Text else _with_numbers(_parse(name, value))
                    )
                except pydantic.ValidationError as error:
                    faults.append(_explain(error.errors()[-1] | {"loc": (name,)}))
        try:
            checked = cls.model_validate(converted, context=homes)
        except pydantic.ValidationError as error:
            faults += map(_explain, error.errors())
        if faults:
            raise WhmError("\n".join(faults))
        if checked.notebook != cls.declared_in:
            raise WhmError(f"These parameters are for {checked.notebook}, not for this notebook.")
        return checked

    @classmethod
    def from_notebook(cls, namespace: Mapping[str, Any]) -> Self:
        """Check a notebook's globals. Papermill itself would run on past a misspelt name."""
        ran = namespace.get("In", [])
        cells = [cell for cell in ran if is_injected(cell) or "notebook" in assignments(cell)]
        own = [cell for cell in cells if not is_injected(cell)] or cells[:1]
        first, latest = (own[-1], cells[-1]) if cells else ("", "")
        names = [*cls.model_fields, *plain_values(first)]
        names += assignments(latest) if latest != first else []
        values = {name: namespace[name] for name in names if name in namespace}
        return cls.check(values, dict.fromkeys(assignments(first)) | plain_values(first))

    @property
    def folder_name(self) -> str:
        return self.study

    def recorded(self) -> dict[str, Any]:
        """The values as a run's record keeps them."""
        values = self.model_dump(mode="json", exclude={"output_dir"})
        for name in (name for name in self.paths if values.get(name)):
            given = values[name]
            values[name] = (
                list(map(portable, given)) if isinstance(given, list) else portable(given)
            )
        return values

    def identity(self) -> dict[str, Any]:
        """What sets this run apart from one that it may not replace by default."""
        return {n: v for n, v in self.recorded().items() if n not in NO_EFFECT}

    def is_same(self, record: Mapping[str, Any]) -> bool:
        """Whether a stored run is this one. It may be older than some of the parameters."""
        stored = record.get("parameters", {})

        def agrees(name: str, value: Any) -> bool:
            if name in self.paths and isinstance(value, str) and isinstance(stored.get(name), str):
                # Format 1 kept a whole path, with its links followed.
                followed = str(Path(getattr(self, name)).resolve())
                return portable(stored[name]) == value or stored[name] == followed
            return stored.get(name, value) == value

        return all(agrees(name, value) for name, value in self.identity().items())

    def own_files(self) -> list[str]:
        """The user's files that the run reads."""
        given = (one for name in self.paths for one in _as_list(getattr(self, name, None)))
        return [one for one in given if one and Path(one).is_absolute()]

    def check_folder(self, folder: Path, names: Iterable[str] = ()) -> None:
        """Refuse to write over a user's files, the run's own inputs, or another study's run."""
        folders.check_free(folder, (*self.leaves, *names))
        if not (folder / folders.RUN).exists():
            return
        earlier = folders.read_record(folder)
        if earlier.get("parameters", {}).get("notebook") != self.notebook:
            raise folders.FolderInUse(
                f"{folder} holds a run of another kind. Choose another folder."
            )
        self.check_inputs(folder)

    def check_inputs(self, folder: Path) -> None:
        replaced = {(folder / name).resolve() for name in folders.recorded_files(folder)}
        for file in self.own_files():
            if Path(file).resolve() in replaced:
                raise folders.FolderInUse(
                    f"The results would replace {file}. Choose another folder."
                )

    @property
    def is_private(self) -> bool:
        """Whether anything made from the run's data must stay out of the cache."""
        return bool(self.own_files()) and not getattr(self, "cache", False)


def _parse(name: str, value: Any) -> Any:
    """A command line hands over lists and booleans as text."""
    if not isinstance(value, str):
        return value
    try:
        # YAML would take the ticker ON for a boolean.
        return yaml.load(value, yaml.BaseLoader if name == "tickers" else yaml.SafeLoader)
    except (yaml.YAMLError, ValueError):
        return value


def _explain(error: Any) -> str:
    reason = error["msg"].removeprefix("Value error, ")
    if not error["loc"] or isinstance(error.get("ctx", {}).get("error"), WhmError):
        return reason
    name = option(error["loc"][0])
    if error["type"] == "missing":
        return f"{name} is not set. Run the notebook's first cell, which must give it a value."
    example = ', such as "[24, 48]"' if error["type"] == "list_type" else ""
    return f"{name} cannot take {error['input']!r}: {reason.rstrip('.')}{example}."


class OnDataset(Parameters, frozen=True):
    dataset: Dataset = "synthetic"
    holdout: Holdout = "test"
    reading: Reading = {}
    cache: StrictBool = False

    @property
    def is_file(self) -> bool:
        return Path(self.dataset).is_absolute()

    @property
    def folder_name(self) -> str:
        return f"{self.study}_{_folder_word(self.dataset).lower()}"


class Data(OnDataset, frozen=True):
    study, declared_in = "data", "01_data"
    horizons: Counts = [24, 48, 96]
    lookback: Annotated[int, Field(ge=12, strict=True)] = 96

    @property
    def task(self) -> dict[str, Any]:
        """Keywords for `make_tasks`."""
        return self.model_dump(include={"lookback", "holdout"})


class Study(OnDataset, frozen=True):
    leaves = ("metrics.csv", "seeds.csv", "comparisons.csv", "scores.parquet")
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
        names = {"lookback", "pool_size", "k", "protocol", "holdout"}
        return self.model_dump(include=names) | ({"cache": True} if self.cache else {})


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


class GuidedRetrieval(Experiment, WithGuides, frozen=True):
    study, declared_in = "guided", "07_guided_retrieval"
    interval_horizon: Count
    interval_k: Annotated[int, Field(ge=9, strict=True)]  # fewer paths have no 80% interval
    interval_queries: Count
    chronos: StrictBool
    chronos_2: StrictBool = False

    @pydantic.model_validator(mode="after")
    def _interval_k_fits_in_the_pool(self) -> Self:
        return self._within_pool("interval_k")


class Sweep(pydantic.BaseModel, frozen=True, extra="forbid"):
    k: list[Count] = []
    pool_size: list[Count] = []
    lookback: list[Annotated[int, Field(ge=12, strict=True)]] = []
    temperature: list[Annotated[float, Field(gt=0, allow_inf_nan=False)]] = []

    @pydantic.model_validator(mode="before")
    @classmethod
    def _names_are_known(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            check_choice("setting to sweep", name, cls.model_fields)
        return given


class YourRetriever(Experiment, WithGuides, frozen=True):
    study, declared_in = "retriever", "08_your_retriever"
    paths = ("dataset", "datasets", "methods")
    texts = (*Parameters.texts, "methods")
    methods: File | None = None
    datasets: Annotated[list[Dataset], BeforeValidator(_as_list), AfterValidator(distinct)] = []
    grid: Annotated[dict[str, dict[str, Choices]], BeforeValidator(_with_numbers)] = {}
    choose_by: Literal["analog_mse", "forecast_mse", "crps"] = "analog_mse"
    sweep: Sweep = Sweep()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _a_draft_is_not_tested(cls, values: dict[str, Any]) -> dict[str, Any]:
        usual = "test" if values.get("methods") else "validation"
        return values | {"holdout": values.get("holdout") or usual}

    @pydantic.model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.datasets and self.dataset != "synthetic":
            raise ValueError("Set dataset or datasets, and not both.")
        if max(self.sweep.k, default=0) > self.pool_size:
            raise ValueError(f"A swept k cannot be more than pool_size = {self.pool_size}.")
        if min(self.sweep.pool_size, default=self.k) < self.k:
            raise ValueError(f"A swept pool_size cannot be less than k = {self.k}.")
        return self

    @property
    def all_datasets(self) -> list[str]:
        return self.datasets or [self.dataset]

    @property
    def is_private(self) -> bool:
        return any(Path(one).is_absolute() for one in self.all_datasets) and not self.cache

    @property
    def folder_name(self) -> str:
        return f"{self.study}_{_folder_word(self.all_datasets[0]).lower()}"


DirectModel = Literal["linear", "mlp", "mlp_local", "dlinear", "patchtst", "itransformer"]
Ablation = Annotated[str, Field(pattern=r"^(local|global|full)_context_m[1-9]\d*$")]


class Finance(WithGuides, frozen=True):
    study, declared_in = "finance", "05_finance_case_study"
    paths = ("dataset", "price_file")
    texts = (*Parameters.texts, "price_file")
    dataset: Annotated[str, BeforeValidator(str), AfterValidator(_market)]
    tickers: Annotated[list[str], Field(min_length=1)] | None
    price_file: File | None
    split_years: Annotated[Counts, Field(min_length=3, max_length=3), AfterValidator(sorted)]
    gap_check_rows: Count | None
    direct_models: Annotated[list[DirectModel], AfterValidator(distinct)]
    ablations: Annotated[list[Ablation], AfterValidator(distinct)]
    ablation_horizon: Count
    risk_queries: Whole
    heavy: StrictBool

    @pydantic.model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.is_file and self.price_file:
            raise ValueError("Give a file of prices as dataset or as price_file, and not as both.")
        if self.ablations and self.ablation_horizon not in self.horizons:
            raise ValueError('ablation_horizon must be one of horizons, unless ablations is "[]".')
        if self.risk_queries and self.pool_size < 50:
            raise ValueError("Risk takes 50 neighbours: raise pool_size, or set risk_queries to 0.")
        return self

    @property
    def market(self) -> dict[str, Any]:
        """Keywords for `load_market`."""
        given = self.model_dump(include={"dataset", "tickers", "price_file"})
        return given | {"dataset": "SP500", "price_file": self.dataset} if self.is_file else given

    @property
    def task(self) -> dict[str, Any]:
        """Keywords for `cross_stock_task`."""
        names = {"split_years", "holdout", "gap_check_rows", "pool_size", "k"}
        return self.model_dump(include=names)

    @property
    def ablation_settings(self) -> dict[str, tuple[str, int]]:
        """Each ablation's context and pool size."""
        parts = {name: name.split("_context_m") for name in self.ablations}
        return {name: (context, int(size)) for name, (context, size) in parts.items()}


Backbone = Literal["dlinear", "sparsetsf", "patchtst", "timesnet", "chronos"]
PfrpAblation = Annotated[
    str,
    Field(
        pattern=r"^(unmasked|short_exclusion|raw_fusion|no_(confidence_gate|output_gate|gates|backbone)"
        r"|by_(mse|dtw|pearson)|(patchtst|timesnet|forecasting)_encoder|lookback_positives"
        r"|(bank_size|top_k)_[1-9]\d*)$"
    ),
]


class Pfrp(Experiment, WithGuides, frozen=True):
    study, declared_in = "pfrp", "06_pfrp_comparison"
    texts = (*Parameters.texts, "column")
    column: str | None = None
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
        if not self.backbones and (self.ablations or {"pattern", "learned"} & {*self.rivals}):
            raise ValueError("Ablations, and the rivals pattern and learned, need a backbone.")
        if "raft" in self.rivals and min(self.horizons) < 4:
            raise ValueError("RAFT takes means of 4 steps, so it needs horizons of at least 4.")
        return self

    @property
    def target(self) -> dict[str, Any]:
        """Keywords for `make_target`."""
        given = self.model_dump(include={"column", "lookback", "holdout"})
        return given | {"cache": not self.is_private}

    @property
    def limits(self) -> dict[str, Any]:
        """Keywords for `ReleaseSettings`."""
        return self.training | self.model_dump(include={"bank_size", "top_k", "encoder_epochs"})


class YourData(Parameters, frozen=True):
    """These defaults are those of `whm analyze`, which takes none from the notebook."""

    study, declared_in = "analysis", "09_your_data"
    leaves = ("index.html", "forecast.csv")
    paths = ("file", "future", "events")
    texts = (*Parameters.texts, *paths, "holidays", "as_of", "backbone")

    file: File | None = None
    horizon: Count
    level: Annotated[Levels, Field(min_length=1)] = [80.0]
    covariates: Texts = []
    future: File | None = None
    holidays: str | None = None
    events: File | None = None
    as_of: Text | None = None
    series: Texts = []
    episodes: Count = 10
    scope: Literal["same", "cross"] = "cross"
    include: Texts = []
    exclude: Texts = []
    retriever: str = "relevance"
    backbone: Annotated[str, AfterValidator(_backbone)] | None = None
    allow_negative: StrictBool = False
    lookback: Count | None = None
    reading: Reading = {}
    diagnose: StrictBool = True
    jobs: Count | None = None

    @property
    def dataset(self) -> str:
        return _folder_word(self.file or "synthetic")

    @property
    def folder_name(self) -> str:
        return f"{self.study}_{self.dataset}"

    def identity(self) -> dict[str, Any]:
        return {name: self.recorded()[name] for name in ("notebook", "file")}

    @property
    def forecaster(self) -> dict[str, Any]:
        """Keywords for `AnalogForecaster`."""
        names = {"horizon", "retriever", "lookback", "covariates", "holidays", "events", "jobs"}
        return self.model_dump(include={*names, "backbone", "allow_negative"})

    @property
    def search(self) -> dict[str, Any]:
        """Keywords for each question that the forecaster is asked."""
        return self.model_dump(include={"scope", "include", "exclude"}) | {"X_df": self.future}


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
