"""The report's pages, which must neither outlive their runs nor replace a user's own."""

import contextlib
import re
from pathlib import Path

from whm_core.errors import WhmError

REPORT_TITLE = "Which Histories Matter? A report"
REPORT_PAGES = ("index.html", "index.md")
_EXPORT = re.compile(r"\[(?:CSV|LaTeX|PNG|PDF)\]\(((?:tables|figures)/[\w-]+\.\w+)\)")


def check_report_free(results: Path) -> None:
    for page in (results / name for name in REPORT_PAGES):
        with contextlib.suppress(FileNotFoundError):
            start = page.read_bytes()[:1000]  # a writer that was killed leaves it empty
            if start and REPORT_TITLE.encode() not in start:
                raise WhmError(f"The report would replace your own {page}. Choose another folder.")


def remove_report(results: Path) -> None:
    """An old report, and the exports that it links to, must not pass for those of newer runs."""
    check_report_free(results)
    with contextlib.suppress(FileNotFoundError):
        for export in _EXPORT.findall((results / "index.md").read_text("utf-8", "replace")):
            (results / export).unlink(missing_ok=True)
    for page in REPORT_PAGES:
        (results / page).unlink(missing_ok=True)
