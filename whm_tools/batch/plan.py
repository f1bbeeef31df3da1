"""From parameter files and overrides to a checked list of runs, before any work starts."""

import ast
import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from whm_core.errors import WhmError, check_choice, suggest
from whm_tools.batch.checking import Parameters, assignments
from whm_tools.batch.parameters import BY_NOTEBOOK
from whm_tools.batch.shipped import NOTEBOOKS, PARAMS, TIERS, notebook_path, own_or_shipped


@dataclass(frozen=True)
class Job:
    file: Path
    notebook: Path
    parameters: Parameters

    @property
    def name(self) -> str:
        return self.file.stem


def defaults(notebook: str, path: Path | None = None) -> dict[str, Any]:
    """The values in a notebook's `parameters` cell. A copy may add names of its own there."""
    path = path or notebook_path(notebook)
    try:
        cells = json.loads(path.read_bytes())["cells"]
        (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
        values = assignments("".join(cell["source"]))
        declared = BY_NOTEBOOK[notebook].model_fields
        return {name: ast.literal_eval(values[name]) for name in values if name in declared}
    except (ValueError, KeyError, TypeError, SyntaxError):
        raise WhmError(
            f"{path} must be a notebook with one cell tagged `parameters`, which gives each "
            "parameter a plain value, such as [24, 48]."
        ) from None


def parameter_files(arguments: Iterable[str]) -> list[Path]:
    """Each argument is a file, a folder of them, or the name of a shipped folder."""
    files: list[Path] = []
    for argument in arguments:
        path = Path(argument)
        if argument in TIERS:
            path = own_or_shipped(Path("params", argument))
        elif not path.exists() and path.parts[:1] == ("params",):
            path = own_or_shipped(path)  # so that documented commands work outside a checkout
        if not path.exists():
            nearby = [
                *TIERS,
                *(str(Path(argument).with_name(f.name)) for f in path.parent.glob("*.yaml")),
            ]
            raise WhmError(f"There is no file or folder {argument!r}. {suggest(argument, nearby)}")
        found = sorted([*path.glob("*.yaml"), *path.glob("*.yml")]) if path.is_dir() else [path]
        if not found:
            raise WhmError(f"{argument} holds no YAML files.")
        files += [file.resolve() for file in found]
    return list(dict.fromkeys(files))


def plan(
    files: Sequence[Path],
    overrides: Mapping[str, Any],
    *,
    workers: int | None = None,
    find_notebook: Callable[[str, Path], Path] = notebook_path,
) -> list[Job]:
    """Jobs in notebook order. An override goes to each notebook that has such a parameter."""
    contents = {file: _read(file) for file in files}
    kinds = {file: BY_NOTEBOOK[values["notebook"]] for file, values in contents.items()}
    known = {name: None for kind in kinds.values() for name in kind.model_fields}
    for name in overrides:
        check_choice("parameter", name, known)
    if workers is not None:
        overrides = {**overrides, "jobs": workers}
    jobs: dict[str, Job] = {}
    for file, values in contents.items():
        if file.stem in jobs:
            raise WhmError(f"Two parameter files are named {file.stem}, and would share a folder.")
        if "output_dir" in values or "output_dir" in overrides:
            raise WhmError("`whm run` sets output_dir itself. Use --output to choose the folder.")
        notebook = find_notebook(values["notebook"], file)
        declared = defaults(values["notebook"], notebook)
        changes = {name: value for name, value in overrides.items() if name in declared}
        try:
            checked = kinds[file].check(declared | values | changes)
        except WhmError as error:
            raise WhmError(f"{file.name}: {error}") from None
        jobs[file.stem] = Job(file, notebook, checked)
    return sorted(jobs.values(), key=lambda job: job.parameters.notebook)


def _read(file: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise WhmError(f"{file} is not valid YAML: {error}") from None
    if not isinstance(values, dict) or "notebook" not in values:
        raise WhmError(f"{file} must name its notebook, as in `notebook: 03_confirmatory_suite`.")
    name, studies = str(values["notebook"]), [name for name in BY_NOTEBOOK if name != "10_report"]
    if name not in studies:
        raise WhmError(f"{file.name}: there is no study {name!r}. {suggest(name, studies)}")
    return values


def too_heavy(jobs: Iterable[Job], arguments: Iterable[str]) -> list[Job]:
    """The heavy jobs that came in with a folder, if there is no GPU for them."""
    named = {Path(argument).stem for argument in arguments}
    heavy = [
        job for job in jobs if getattr(job.parameters, "heavy", False) and job.name not in named
    ]
    if not heavy:
        return []
    import torch

    return [] if torch.cuda.is_available() else heavy


def shipped_jobs(tier: str) -> list[Job]:
    """As they were shipped, whatever copies a user has."""
    return [_shipped_job(file) for file in sorted((PARAMS / tier).glob("*.yaml"))]


def _shipped_job(file: Path) -> Job:
    return plan([file], {}, find_notebook=lambda name, file: NOTEBOOKS / f"{name}.ipynb")[0]


def shipped_as(parameters: Parameters) -> str | None:
    """The shipped file, as "tier/name", that has these settings for these or other horizons."""

    def essence(some: Parameters) -> dict[str, Any]:
        return some.model_dump(exclude={"output_dir", "jobs", "horizons", "heavy"})

    for tier in TIERS:
        for file in sorted((PARAMS / tier).glob(f"{parameters.study}_*.yaml")):
            with contextlib.suppress(WhmError):  # a slip in another file must not cost this run
                if essence(_shipped_job(file).parameters) == essence(parameters):
                    return f"{tier}/{file.stem}"
    return None
