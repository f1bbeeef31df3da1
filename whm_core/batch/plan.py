"""From parameter files and overrides to a checked list of runs, before any work starts."""

import ast
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from whm_core.batch.checking import Parameters, assignments
from whm_core.batch.parameters import BY_NOTEBOOK
from whm_core.batch.shipped import NOTEBOOKS, PARAMS, TIERS
from whm_core.errors import WhmError, check_choice, suggest


@dataclass(frozen=True)
class Job:
    name: str
    parameters: Parameters


@functools.cache
def defaults(notebook: str) -> dict[str, Any]:
    """The values in a notebook's `parameters` cell."""
    cells = json.loads((NOTEBOOKS / f"{notebook}.ipynb").read_bytes())["cells"]
    (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    return {k: ast.literal_eval(v) for k, v in assignments("".join(cell["source"])).items()}


def parameter_files(arguments: Iterable[str]) -> list[Path]:
    """Each argument is a file, a folder of them, or the name of a shipped folder."""
    files: list[Path] = []
    for argument in arguments:
        path = Path(argument)
        if argument in TIERS:
            path = PARAMS / argument
        elif not path.exists() and path.parts[:1] == ("params",):
            path = PARAMS.parent / path  # so that documented commands work outside a checkout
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
    files: Sequence[Path], overrides: Mapping[str, Any], *, workers: int | None = None
) -> list[Job]:
    """Jobs in notebook order. An override goes to each notebook that has such a parameter."""
    contents = {file: _read(file) for file in files}
    known = {name: None for values in contents.values() for name in defaults(values["notebook"])}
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
        declared = defaults(values["notebook"])
        changes = {name: value for name, value in overrides.items() if name in declared}
        try:
            checked = BY_NOTEBOOK[values["notebook"]].check(declared | values | changes)
        except WhmError as error:
            raise WhmError(f"{file.name}: {error}") from None
        jobs[file.stem] = Job(file.stem, checked)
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
    return plan(parameter_files([tier]), {})


def shipped_as(parameters: Parameters) -> str | None:
    """The shipped file, as "tier/name", that has these settings for these or other horizons."""

    def essence(some: Parameters) -> dict[str, Any]:
        return some.model_dump(exclude={"output_dir", "jobs", "horizons", "heavy"})

    for tier in TIERS:
        for job in shipped_jobs(tier):
            if essence(job.parameters) == essence(parameters):
                return f"{tier}/{job.name}"
    return None
