"""From parameter files and overrides to a checked list of runs, before any work starts."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from whm_core.errors import WhmError, check_choice, suggest
from whm_tools.batch import folders, shipped
from whm_tools.batch.parameters import BY_NOTEBOOK, Parameters
from whm_tools.batch.shipped import (
    NO_EFFECT,
    NOTEBOOKS,
    PARAMS,
    TIERS,
    notebook_path,
    own_or_shipped,
)


@dataclass(frozen=True)
class Job:
    file: Path
    notebook: Path
    parameters: Parameters
    overridden: tuple[str, ...] = ()
    unheeded: tuple[str, ...] = ()  # values saved in a shipped notebook, which this run ignores

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def request(self) -> dict[str, Any]:
        """The parameter file and the -p values. The same request replaces its earlier run."""
        values = self.parameters.recorded()
        overrides = {name: values[name] for name in self.overridden if name not in NO_EFFECT}
        return {"file": shipped.portable(self.file), "overrides": overrides}

    def own_folder(self, results: Path) -> Path:
        def is_same(record: folders.Record) -> bool:
            if "request" in record:
                return record["request"] == self.request
            return results.name in TIERS or self.parameters.is_same(record)  # from format 1

        return folders.own_folder(results / self.name, self.request, is_same)

    def why_not_judged(self) -> str | None:
        """For a file that bears the name of one of the paper's, what sets it apart."""
        if (file := f"paper/{self.name}") not in shipped.seal()["settings"]:
            return None
        if changed := shipped.departures(self.parameters.recorded(), file):
            return f"it has other values of {', '.join(changed)}"
        return "its notebook's code was edited" if shipped.is_edited(self.notebook) else None


def _first_cell(path: Path) -> dict[str, Any]:
    """Each name in the `parameters` cell, with its value, or `...` if that is computed."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        cells = json.loads(path.read_bytes())["cells"]
        (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
        source = "".join(cell["source"])
        if "notebook" in (values := shipped.plain_values(source)):
            return dict.fromkeys(shipped.assignments(source), ...) | values
    raise WhmError(f"{path} must be a notebook with one cell tagged `parameters`, in plain Python.")


def defaults(notebook: str, path: Path | None = None) -> dict[str, Any]:
    """The plain values in a notebook's `parameters` cell."""
    cell = _first_cell(path or notebook_path(notebook))
    return {name: value for name, value in cell.items() if value is not ...}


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
    sealed: bool = True,
) -> list[Job]:
    """Jobs in notebook order. An override goes to each notebook that has such a parameter."""
    contents = {file: _read(file) for file in files}
    notebooks = {file: find_notebook(values["notebook"], file) for file, values in contents.items()}
    known = {
        file: [*_first_cell(path), *BY_NOTEBOOK[path.stem].model_fields]
        for file, path in notebooks.items()
    }
    for name in overrides:
        check_choice("parameter", name, [name for names in known.values() for name in names])
    if workers is not None:
        overrides = {**overrides, "jobs": workers}
    jobs: dict[str, Job] = {}
    for file, values in contents.items():
        if file.stem in jobs:
            raise WhmError(f"Two parameter files are named {file.stem}, and would share a folder.")
        if "output_dir" in values or "output_dir" in overrides:
            raise WhmError("`whm run` sets output_dir itself. Use --output to choose the folder.")
        changes = {name: value for name, value in overrides.items() if name in known[file]}
        try:
            jobs[file.stem] = _job(file, notebooks[file], values, changes, sealed)
        except WhmError as error:
            raise WhmError(f"{file.name}: {error}") from None
    return sorted(jobs.values(), key=lambda job: job.parameters.notebook)


def _job(
    file: Path, notebook: Path, values: dict[str, Any], changes: dict[str, Any], sealed: bool
) -> Job:
    """A shipped file means what it did when it was sealed, whatever JupyterLab has saved since."""
    kind, saved = BY_NOTEBOOK[notebook.stem], _first_cell(notebook)
    sealed = sealed and notebook.parent == NOTEBOOKS and shipped.is_sealed(file)
    cell = saved | shipped.seal()["defaults"][notebook.stem] if sealed else saved
    given = cell | values | changes
    if computed := [name for name in kind.model_fields if given.get(name) is ...]:
        raise WhmError(
            f"{notebook} must give {computed[0]} a plain value, such as 3 or [24, 48], unless the "
            "parameter file sets it."
        )
    # A path is relative to where it was written.
    homes = dict.fromkeys(cell, (notebook.parent, notebook.parent.parent))
    homes |= dict.fromkeys(values, (file.parent, Path.cwd()))
    homes |= dict.fromkeys(changes, (Path.cwd(), shipped.workspace()))
    checked = kind.check({n: v for n, v in given.items() if v is not ...}, cell, homes)
    unheeded = (n for n in saved if saved[n] != cell[n] and n not in (*values, *changes))
    return Job(file, notebook, checked, tuple(changes), tuple(unheeded))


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


def shipped_jobs(tier: str, *, sealed: bool = True) -> list[Job]:
    """Whatever copies a user has. Unless `sealed`, with the notebooks' present defaults."""
    files = sorted((PARAMS / tier).glob("*.yaml"))
    return plan(
        files, {}, find_notebook=lambda name, file: NOTEBOOKS / f"{name}.ipynb", sealed=sealed
    )
