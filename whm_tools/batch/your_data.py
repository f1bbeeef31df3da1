"""The parameters of `09_your_data`."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from whm_core.errors import WhmError
from whm_tools.batch import folders
from whm_tools.batch.checking import Count, Parameters
from whm_tools.reading.options import ReadOptions

TABLES = ("forecast", "analogs", "peak_and_total", "backtest", "warnings")
FILES = ("index.html", *(f"{name}.csv" for name in TABLES))


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _readable(options: dict[str, Any]) -> dict[str, Any]:
    ReadOptions.of(**options)
    return options


# YAML reads 2024-03-01 as a date, and it is wanted as it was written.
Texts = Annotated[list[Annotated[str, BeforeValidator(str)]], BeforeValidator(_as_list)]
Levels = Annotated[list[Annotated[float, Field(ge=1, lt=100)]], BeforeValidator(_as_list)]


@dataclass(frozen=True)
class Source:
    """What a run's record says of its data."""

    name: str
    origin: str
    sha256: str


class YourData(Parameters, frozen=True):
    study, declared_in = "analysis", "09_your_data"
    texts = (*Parameters.texts, "file", "future", "events", "holidays", "as_of")

    file: str | None
    horizon: Count
    level: Annotated[Levels, Field(min_length=1)]
    covariates: Texts
    future: str | None
    holidays: str | None
    events: str | None
    as_of: Annotated[str, BeforeValidator(str)] | None
    series: Texts
    episodes: Count
    scope: Literal["same", "cross"]
    include: Texts
    exclude: Texts
    retriever: str
    lookback: Count | None
    reading: Annotated[dict[str, Any], AfterValidator(_readable)]
    diagnose: pydantic.StrictBool
    jobs: Count | None

    @property
    def dataset(self) -> str:
        """A name for the run's folder."""
        if self.file is None:
            return "synthetic"
        stem = Path(re.sub(r"(?i)\.(gz|bz2|xz|zip)$", "", self.file)).stem
        return re.sub(r"[^\w-]+", "_", stem)[:80]

    @property
    def forecaster(self) -> dict[str, Any]:
        """Keywords for `AnalogForecaster`."""
        names = {"horizon", "retriever", "lookback", "covariates", "holidays", "events", "jobs"}
        return self.model_dump(include=names)

    @property
    def search(self) -> dict[str, Any]:
        """Keywords for `analogs`."""
        return self.model_dump(include={"scope", "include", "exclude"}) | {"X_df": self.future}

    def source(self) -> Source:
        assert self.file is not None
        with Path(self.file).expanduser().open("rb") as file:
            return Source(
                Path(self.file).name, "user", hashlib.file_digest(file, "sha256").hexdigest()
            )

    def check_folder(self, folder: Path) -> None:
        """Refuse to write over the user's inputs, their other files, or a study's run."""
        names = (*FILES, *folders.RESULTS)
        folders.check_free(folder, names)
        if (folder / "run.json").exists():
            earlier = folders.read_record(folder).get("parameters", {}).get("notebook")
            if earlier != self.notebook:
                raise WhmError(f"{folder} holds a run of another kind. Choose another folder.")
        written = {(folder / name).resolve() for name in names}
        for given in filter(None, (self.file, self.future, self.events)):
            if Path(given).expanduser().resolve() in written:
                raise WhmError(f"The results would replace {given}. Choose another folder.")
