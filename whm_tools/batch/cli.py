"""The `whm` command. It imports nothing heavy until there is work to do."""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from whm_core.errors import WhmError
from whm_tools.batch import analyze
from whm_tools.batch.shipped import TIERS, copy_to, outputs_dir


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
    analyze.add_command(commands)
    copy = command("copy", "make editable copies of the notebooks and parameter files", _copy)
    copy.add_argument("folder", type=Path, metavar="DIR", help="files already there are kept")
    cache = command(
        "cache", "show what the cache of models and searches holds, or clear it", _cache
    )
    cache.add_argument("action", nargs="?", choices=["inspect", "clear"], default="inspect")
    return parser


def _run(options: argparse.Namespace) -> int:
    from whm_tools.batch.plan import parameter_files, plan, too_heavy

    files = parameter_files(options.params)
    jobs = plan(files, dict(options.overrides), workers=options.jobs)
    tier = "custom" if options.overrides else files[0].parent.name  # a trial replaces no full run
    results = (options.output or outputs_dir(tier if tier in TIERS else "custom")).resolve()
    if results == outputs_dir("reference").resolve():
        raise WhmError("Only `make publish` writes to outputs/reference. Choose another folder.")
    if options.scheduler:
        os.environ["WHM_SCHEDULER"] = options.scheduler  # which each notebook's kernel inherits

    from whm_core import cluster
    from whm_tools.batch.runner import run_jobs

    if cluster.scheduler():
        cluster.connect().close()  # a wrong address stops the command before any work
    skipped = [] if options.heavy else too_heavy(jobs, options.params)
    failures = run_jobs([job for job in jobs if job not in skipped], results)
    for job in skipped:
        print(f"Not run: {job.name} would take a CPU hours. Name its file, or add --heavy.")
    if (results / "index.html").exists():
        print(f"Report: {results / 'index.html'}")
    if failures:
        print("\nNot completed:", *failures, sep="\n- ", file=sys.stderr)
    return 1 if failures else 0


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
