"""The `whm` command. It imports nothing heavy until there is work to do."""

import argparse
import csv
import re
import sys
import typing
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from whm_core.errors import WhmError
from whm_tools.batch.shipped import TIERS, copy_to, outputs_dir
from whm_tools.reading.options import HELP, ReadOptions

_PRINTED = 10  # lines of each kind; the page has the rest
_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}
_READING = [name for name in HELP if name != "covariates"]  # which is the forecaster's too


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.handler(options)
    except (WhmError, OSError) as error:
        print(f"whm: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nwhm: stopped. The same command resumes from what is finished.", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("whm", description="Which histories matter for a forecast?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, handler: Callable) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=handler)
        return added

    run = command("run", "run a notebook for each parameter file, then write the report", _run)
    run.add_argument(
        "params", nargs="+", metavar="PARAMS", help="YAML files, folders, or demo, paper or reduced"
    )
    run.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="default: outputs/demo, paper or reduced, like the files; with -p, outputs/custom",
    )
    run.add_argument("--jobs", type=int, metavar="N", help="worker processes; default: one a core")
    run.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="use this Dask scheduler's workers instead, as in tcp://10.0.0.1:8786",
    )
    run.add_argument(
        "--heavy",
        action="store_true",
        help="without a GPU, also run a folder's heavy files, which take hours",
    )
    run.add_argument(
        "-p",
        dest="overrides",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help='override a parameter, as in -p horizons "[24]"',
    )
    _add_analyze(commands)
    copy = command("copy", "make editable copies of the notebooks and parameter files", _copy)
    copy.add_argument("folder", type=Path, metavar="DIR", help="files already there are kept")
    cache = command(
        "cache", "show what the cache of models and searches holds, or clear it", _cache
    )
    cache.add_argument("action", nargs="?", choices=["inspect", "clear"], default="inspect")
    return parser


def _add_analyze(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "forecast your own file from its past episodes, and write a page about it"
    command = commands.add_parser(
        "analyze", help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    command.set_defaults(handler=_analyze)
    add = command.add_argument
    add("file", metavar="FILE", help="a CSV, Parquet or Excel file, long or wide")
    add("--horizon", type=int, required=True, metavar="H", help="how many rows to forecast")
    add("--output", type=Path, metavar="DIR", help="default: outputs/analysis_<the file's name>")
    add("--level", type=float, metavar="PERCENT", help="of the intervals; default: 80", **_MANY)
    add("--as-of", metavar="TIME", help="answer as of this time, and use no later reading")
    add("--series", metavar="NAME", help="the series to list first on the page", **_MANY)
    add(
        "--retriever",
        metavar="NAME",
        help="relevance (default), equal, pattern, anchored_l2, guided or learned",
    )
    add(
        "--backbone",
        metavar="MODEL",
        help="a forecaster to fuse with the episodes: amazon/chronos-2, or FILE.py:NAME",
    )
    add(
        "--allow-negative",
        action="store_true",
        help="let a series that was never negative be forecast below zero",
    )
    add(
        "--lookback",
        type=int,
        metavar="ROWS",
        help="the past to match; default: chosen from the data",
    )
    add(
        "--no-diagnose",
        dest="diagnose",
        action="store_false",
        help="skip ranking retrievers and the regime",
    )
    add(
        "--jobs",
        type=int,
        metavar="N",
        help="worker processes, for many series; default: one a core",
    )

    add = command.add_argument_group("what is known ahead").add_argument
    add("--holidays", metavar="COUNTRY", help="a code, as US, DE or GB-SCT")
    add(
        "--events", metavar="FILE", help="a CSV file with the columns event, ds and, if wanted, end"
    )
    add("--covariates", metavar="COLUMN", help=HELP["covariates"], **_MANY)
    add(
        "--future",
        metavar="FILE",
        help="the covariates over the horizon, if FILE does not have them",
    )

    add = command.add_argument_group("which episodes make the forecast").add_argument
    add("--episodes", type=int, metavar="K", help="how many to list for each series; default: 10")
    add("--scope", choices=["same", "cross"], help="from the same series, or any (default)")
    add(
        "--include",
        metavar="DATES",
        help="only these: 2024, 2024-03 or 2024-03-01/2024-06-30",
        **_MANY,
    )
    add("--exclude", metavar="DATES", help="none that touches these", **_MANY)

    add = command.add_argument_group(
        "reading the file, where it leaves the matter open"
    ).add_argument
    kinds = typing.get_type_hints(ReadOptions)
    for name in _READING:
        add(f"--{name.replace('_', '-')}", help=HELP[name], **_flag_for(kinds[name]))


def _flag_for(kind: Any) -> dict[str, Any]:
    """How argparse takes a reading option of this type."""
    if typing.get_origin(kind) is tuple:
        return _MANY
    allowed = set(typing.get_args(kind) or [kind]) - {type(None)}
    if allowed == {bool}:
        return {"action": argparse.BooleanOptionalAction}
    return {"type": allowed.pop()} if allowed in ({int}, {float}) else {}


def _run(options: argparse.Namespace) -> int:
    from whm_tools.batch.plan import parameter_files, plan, too_heavy

    files = parameter_files(options.params)
    jobs = plan(files, dict(options.overrides), workers=options.jobs)
    tier = "custom" if options.overrides else files[0].parent.name  # a trial replaces no full run
    results = options.output or outputs_dir(tier if tier in TIERS else "custom")
    results = results.expanduser().resolve()
    if results == outputs_dir("reference").resolve():
        raise WhmError("Only `make publish` writes to outputs/reference. Choose another folder.")

    from whm_core import workers
    from whm_tools.batch.runner import environment, run_jobs

    with environment(WHM_SCHEDULER=options.scheduler or workers.scheduler() or ""):
        if workers.scheduler():
            workers.connect().close()  # a wrong address stops the command before any work
        skipped = [] if options.heavy else too_heavy(jobs, options.params)
        wanted = [job for job in jobs if job not in skipped]
        failures = run_jobs(wanted, results, keep_others=not options.output)
    for job in skipped:
        print(f"Not run: {job.name} would take a CPU hours. Name its file, or add --heavy.")
    if (results / "index.html").exists():
        print(f"Report: {results / 'index.html'}")
    if failures:
        print("\nNot completed:", *failures, sep="\n- ", file=sys.stderr)
    return 1 if failures else 0


def _analyze(options: argparse.Namespace) -> int:
    from whm_tools.batch.parameters import YourData
    from whm_tools.batch.runner import analyze, environment

    given = {name: value for name, value in vars(options).items() if name != "handler"}
    output = given.pop("output", None)
    reading = {name: given.pop(name) for name in _READING if name in given}
    with environment(WHM_FLAGS="1"):  # so that messages name flags, and not Python's keywords
        parameters = YourData.check(given | {"notebook": YourData.declared_in, "reading": reading})
        folder = analyze(parameters, output and output.expanduser().resolve())
    _print_rows(folder / "warnings.csv", "{unique_id}: {message}", sys.stderr)
    _print_rows(folder / "backtest.csv", "{unique_id}: {verdict}", sys.stdout)
    print(f"Page: {folder / 'index.html'}")
    return 0


def _print_rows(path: Path, layout: str, stream: Any) -> None:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [layout.format_map(row) for row in csv.DictReader(file)]
    lines = [re.sub(r"^'(?=\W)", "", line) for line in lines]  # only a spreadsheet needs it
    if len(lines) > _PRINTED:
        lines[_PRINTED:] = [f"{len(lines) - _PRINTED} more are in {path.name}."]
    for line in lines:  # a name must not drive the terminal, nor one that it cannot spell stop us
        shown = "".join(
            letter if letter.isprintable() else " " for letter in line.replace("−", "-")
        )
        print(
            shown.encode(stream.encoding or "utf-8", "replace").decode(stream.encoding or "utf-8"),
            file=stream,
        )


def _copy(options: argparse.Namespace) -> int:
    written, kept = copy_to(options.folder.expanduser())
    print(f"Copied {len(written)} files to {options.folder}.")
    if kept:
        print(f"Kept {len(kept)} that were already there. Delete one to get a fresh copy.")
    print("In that folder, `whm` runs these copies, and `jupyter lab` opens them.")
    return 0


def _cache(options: argparse.Namespace) -> int:
    from whm_core import cache

    files = cache.clear() if options.action == "clear" else cache.stored_files()
    stages = defaultdict(list)
    for path, size in files.items():
        stages[path.parent.name.strip("_")].append(size)
    print(f"{'Removed from' if options.action == 'clear' else 'In'} {cache.cache_dir()}:")
    for name, sizes in [*stages.items(), ("total", list(files.values()))]:
        print(f"  {name:<24}{len(sizes):>7,} entries{sum(sizes) / 1e6:>12,.1f} MB")
    return 0
