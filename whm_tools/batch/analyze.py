"""`whm analyze`: running `09_your_data` on a user's file."""

import argparse
import csv
import re
import sys
from pathlib import Path
from typing import Any

from whm_core.errors import WhmError
from whm_tools.batch.shipped import outputs_dir
from whm_tools.reading.flags import with_flags
from whm_tools.reading.options import HELP, ReadOptions

_NOTEBOOK = "09_your_data"
_PRINTED = 10  # lines of each kind; the page has the rest


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "forecast your own file from its past episodes, and write a page about it"
    command = commands.add_parser(
        "analyze", help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    command.set_defaults(handler=_analyze)
    add = command.add_argument
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("file", metavar="FILE", help="a CSV, Parquet or Excel file, long or wide")
    add("--horizon", type=int, required=True, metavar="H", help="how many rows to forecast")
    add("--output", type=Path, metavar="DIR", help="default: outputs/analysis_<the file's name>")
    add("--level", type=float, metavar="PERCENT", help="of the intervals; default: 80", **many)
    add("--as-of", metavar="TIME", help="answer as of this time, and use no later reading")
    add("--series", metavar="NAME", help="the series to picture; default: up to eight", **many)
    add(
        "--retriever",
        metavar="NAME",
        help="scenarios (default), pattern, anchored_l2, guided or learned",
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
    add("--covariates", metavar="COLUMN", help=HELP["covariates"], **many)
    add(
        "--future",
        metavar="FILE",
        help="the covariates over the horizon, if FILE does not have them",
    )

    add = command.add_argument_group("which episodes are listed").add_argument
    add("--episodes", type=int, metavar="K", help="how many for each series; default: 10")
    add("--scope", choices=["same", "cross"], help="from the same series (default), or from any")
    add(
        "--include",
        metavar="DATES",
        help="only these: 2024, 2024-03 or 2024-03-01/2024-06-30",
        **many,
    )
    add("--exclude", metavar="DATES", help="none that touches these", **many)

    add = command.add_argument_group(
        "reading the file, where it leaves the matter open"
    ).add_argument
    kinds: dict[str, dict[str, Any]] = {
        "na_values": many,
        "real_values": many,
        "dayfirst": {"action": argparse.BooleanOptionalAction},
    }
    for name, text in HELP.items():
        if name != "covariates":
            add(f"--{name.replace('_', '-')}", help=text, **kinds.get(name, {}))


def _analyze(options: argparse.Namespace) -> int:
    try:
        return _run(options)
    except WhmError as error:
        message = re.sub(r"(?m)^The parameter '(\w+)'", r"--\1", with_flags(str(error)))
        raise WhmError(message) from None


def _run(options: argparse.Namespace) -> int:
    from whm_tools.batch import folders
    from whm_tools.batch.execute import NotebookFailed, execute
    from whm_tools.batch.plan import defaults
    from whm_tools.batch.your_data import YourData

    given = vars(options).copy()
    del given["handler"]
    output = given.pop("output", None)
    reading = {name: given.pop(name) for name in HELP if name in given and name != "covariates"}
    ReadOptions.of(**reading)  # so that the message names the option, and not their group
    for name in given.keys() & {"file", "future", "events"}:
        if not (path := Path(given[name]).expanduser()).is_file():
            raise WhmError(f"There is no file {given[name]!r}.")
        given[name] = str(path.absolute())
    parameters = YourData.check(defaults(_NOTEBOOK) | given | {"reading": reading})
    folder = (output or outputs_dir(f"analysis_{parameters.dataset}")).expanduser().resolve()
    folders.check_free(folder, ("notebook.ipynb",))
    parameters.check_folder(folder)
    print(f"Analysing {options.file}", file=sys.stderr, flush=True)
    with folders.drafting(folder) as draft:
        values = parameters.model_dump() | {"output_dir": str(draft)}
        try:
            execute(_NOTEBOOK, values, draft / "notebook.ipynb")
        except NotebookFailed as failure:
            plain = str(failure).partition("WhmError: ")[2] if failure.kind == "WhmError" else None
            raise WhmError(plain or f"The analysis failed, at {failure}") from None
        folders.move_in(draft, folder)
    _print_rows(folder / "warnings.csv", "{unique_id}: {message}", sys.stderr)
    _print_rows(folder / "backtest.csv", "{unique_id}: {verdict}", sys.stdout)
    print(f"Page: {folder / 'index.html'}")
    return 0


def _print_rows(path: Path, layout: str, stream: Any) -> None:
    from whm_tools.reading.cells import FORMULA

    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [layout.format_map(row) for row in csv.DictReader(file)]
    lines = [re.sub(f"^'(?={FORMULA})", "", line) for line in lines]  # only a spreadsheet needs it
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
