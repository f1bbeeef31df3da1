"""The `whm` command. It imports nothing heavy until there is work to do."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from whm_core.batch import analyze
from whm_core.batch.shipped import TIERS, outputs_dir
from whm_core.errors import WhmError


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
    summary = "run a notebook for each parameter file, then write the report"
    run = commands.add_parser("run", help=summary, description=summary)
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
    run.set_defaults(handler=_run)
    analyze.add_command(commands)
    return parser


def _run(options: argparse.Namespace) -> int:
    from whm_core.batch.plan import parameter_files, plan, too_heavy

    files = parameter_files(options.params)
    jobs = plan(files, dict(options.overrides), workers=options.jobs)
    tier = "custom" if options.overrides else files[0].parent.name  # a trial replaces no full run
    results = (options.output or outputs_dir(tier if tier in TIERS else "custom")).resolve()
    if results == outputs_dir("reference").resolve():
        raise WhmError("Only `make publish` writes to outputs/reference. Choose another folder.")

    from whm_core.batch.runner import run_jobs

    skipped = [] if options.heavy else too_heavy(jobs, options.params)
    failures = run_jobs([job for job in jobs if job not in skipped], results)
    for job in skipped:
        print(f"Not run: {job.name} would take a CPU hours. Name its file, or add --heavy.")
    if (results / "index.html").exists():
        print(f"Report: {results / 'index.html'}")
    if failures:
        print("\nNot completed:", *failures, sep="\n- ", file=sys.stderr)
    return 1 if failures else 0
