"""One document, written as self-contained HTML and as Markdown, with its tables and figures."""

import base64
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import jinja2
import pandas as pd
from IPython.display import Image, Markdown
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from PIL import Image as Pixels

from whm_tools.batch.folders import write_report
from whm_tools.batch.record import render
from whm_tools.studies.display import bullets, csv_bytes, flattened, formatted, latex

REPORT_TITLE = "Which Histories Matter? A report"


@dataclass(frozen=True)
class Cell:
    """Text that the page makes a link, a link's target, or highlights by a claim's status."""

    text: str
    link: str | None = None
    anchor: str | None = None
    status: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass
class _Block:
    title: str
    caption: str
    exports: dict[str, str]  # the path of each kind of file
    content: pd.DataFrame | bytes  # a table, or a PNG
    folded: bool
    marks: Mapping[tuple[int, int], str] = field(default_factory=dict)


@dataclass
class _Section:
    findings: list[str] = field(default_factory=list)
    blocks: dict[str, _Block] = field(default_factory=dict)


class Page:
    """Nothing reaches the disk until `write`. All text is escaped, and what is empty is left out.

    Adding a table, a figure or findings again replaces them, so a notebook's cell can be rerun.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sections: dict[str, _Section] = {}
        self._current = _Section()
        self._pictures: dict[str, bytes] = {}
        self.tables: dict[str, pd.DataFrame] = {}

    def section(self, title: str) -> None:
        """Begin a section, or go back to one."""
        self._current = self._sections.setdefault(title, _Section())

    def findings(self, *sentences: str | None) -> Markdown | None:
        """Open the current section with those sentences that there are, and show them."""
        self._current.findings = [sentence for sentence in sentences if sentence]
        text = bullets(*map(_markdown, self._current.findings))
        return Markdown(text) if text else None

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        title: str,
        caption: str,
        *,
        folded: bool = False,
        marks: Mapping[tuple[int, int], str] | None = None,
    ) -> None:
        """`marks` gives a status to each (row, column) position that is to be highlighted."""
        self.tables[name] = table
        if not table.empty:
            exports = {"CSV": f"tables/{name}.csv", "LaTeX": f"tables/{name}.tex"}
            self._current.blocks[name] = _Block(title, caption, exports, table, folded, marks or {})

    def show(self, name: str) -> pd.DataFrame | None:
        return None if self.tables[name].empty else formatted(self.tables[name])

    def figure(self, name: str, title: str, caption: str, figure: Figure) -> Image:
        """Open the current section with a figure of the report's own, and show it."""
        files = render(figure)
        self._pictures |= {f"figures/{name}.{kind}": content for kind, content in files.items()}
        stem, blocks = f"figures/{name}", self._current.blocks
        block = _figure(stem, title, caption, files["png"], folded=False)
        self._current.blocks = {stem: block} | blocks | {stem: block}
        return Image(files["png"], alt=caption)

    def stored_figure(self, stem: str, title: str, caption: str) -> None:
        """Add a run's figure from its path in the folder, without the extension."""
        png = (self._folder / f"{stem}.png").read_bytes()
        self._current.blocks[stem] = _figure(stem, title, caption, png, folded=True)

    def write(self, summary: str) -> None:
        files, html = dict(self._pictures), {}
        markdown = [f"# {_markdown(REPORT_TITLE)}", _markdown(summary)]
        blocks = (block for section in self._sections.values() for block in section.blocks.values())
        count = sum(isinstance(block.content, bytes) for block in blocks)
        side = round(700 * (60 / max(count, 60)) ** 0.5)  # so that many figures take no more room
        for title, section in self._sections.items():
            if not section.blocks:
                continue
            parts = [_laid_out(name, block, side) for name, block in section.blocks.items()]
            html[title] = section.findings, [part for part, _ in parts]
            markdown += [f"## {_markdown(title)}", bullets(*map(_markdown, section.findings))]
            markdown += [part for _, part in parts]
            for block in section.blocks.values():
                if isinstance(block.content, pd.DataFrame):
                    files[block.exports["CSV"]] = csv_bytes(flattened(block.content), digits=6)
                    files[block.exports["LaTeX"]] = latex(block.content).encode()
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
        template = pages.get_template("page.html.jinja")
        files["index.html"] = template.render(
            title=REPORT_TITLE, summary=summary, sections=html
        ).encode()
        files["index.md"] = ("\n\n".join(filter(None, markdown)) + "\n").encode()
        write_report(self._folder, files)


def _figure(stem: str, title: str, caption: str, png: bytes, *, folded: bool) -> _Block:
    return _Block(title, caption, {"PNG": f"{stem}.png", "PDF": f"{stem}.pdf"}, png, folded)


def _laid_out(name: str, block: _Block, side: int) -> tuple[Markup, str]:
    """A block as HTML and as Markdown. A folded figure is shrunk to `side` pixels."""
    if isinstance(block.content, pd.DataFrame):
        html, markdown = _grid(name, block.content, block.marks)
    else:
        picture = '<img alt="{}" src="data:image/webp;base64,{}">'
        html = Markup(picture).format(
            block.caption, _embedded(block.content, side if block.folded else None)
        )
        markdown = f"![{_markdown(block.title)}]({quote(block.exports['PNG'])})"
    links = [Cell(kind, link=quote(path)) for kind, path in block.exports.items()]
    caption = Cell(block.caption, anchor=name)
    html = (
        Markup("<p>{} {}</p>").format(_html(caption), Markup(" · ").join(map(_html, links))) + html
    )
    markdown = f"{_markdown(caption)} {' · '.join(map(_markdown, links))}\n\n{markdown}"
    if block.folded:
        start = Markup("<details><summary>{}</summary>").format(block.title)
        return start + html + Markup("</details>"), f"{start}\n\n{markdown}\n\n</details>"
    heading = Markup("<h3>{}</h3>").format(block.title)
    return heading + html, f"### {_markdown(block.title)}\n\n{markdown}"


def _grid(
    name: str, table: pd.DataFrame, marks: Mapping[tuple[int, int], str]
) -> tuple[Markup, str]:
    cells = formatted(table).astype(object)
    cells = cells.mask(table.map(lambda cell: isinstance(cell, Cell)), table)
    for place, status in marks.items():
        cells.iat[place] = Cell(cells.iat[place], status=status)
    html = (
        cells.map(_html)
        .rename(index=escape, columns=escape)
        .to_html(index=any(table.index.names), escape=False, border=0, justify="left")
    )
    rows = flattened(cells)
    lines = [map(_markdown, rows.columns), ["---"] * rows.shape[1], *rows.map(_markdown).to_numpy()]
    compact = Markup("".join(map(str.strip, html.splitlines())))
    return (
        Markup('<div class="scroll" data-table="{}">{}</div>').format(name, compact),
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
    )


def _embedded(png: bytes, side: int | None) -> str:
    with Pixels.open(io.BytesIO(png)) as stored:
        picture = stored.convert("RGB")  # a palette would be resized without smoothing
    if side:
        picture.thumbnail((side, side), Pixels.Resampling.LANCZOS)  # the PNG is a click away
    picture.save(small := io.BytesIO(), "WEBP", quality=50 if side else 80)
    return base64.b64encode(small.getvalue()).decode()


def _html(cell: object) -> Markup:
    text = escape(cell)
    if not isinstance(cell, Cell):
        return text
    if cell.link:
        text = Markup('<a href="{}">{}</a>').format(cell.link, text)
    if cell.status:
        text = Markup('<mark title="{}">{}</mark>').format(cell.status, text)
    return _anchor(cell) + text


def _markdown(cell: object) -> str:
    text = re.sub(r"[\\`*\[\]<>|$&~]|\b_|_\b", r"\\\g<0>", " ".join(str(cell).split()))
    if not isinstance(cell, Cell):
        return text
    if cell.link:
        text = f"[{text}]({cell.link})"
    return str(_anchor(cell)) + (f"**{text}**" if cell.status else text)


def _anchor(cell: Cell) -> Markup:
    return Markup('<a id="{}"></a>').format(cell.anchor) if cell.anchor else Markup()
