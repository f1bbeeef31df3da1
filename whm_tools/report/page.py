"""One document, written as self-contained HTML and as Markdown."""

import base64
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import jinja2
import pandas as pd
from IPython.display import Image
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from PIL import Image as Pixels

from whm_tools.batch.record import render
from whm_tools.batch.report_pages import REPORT_TITLE, check_report_free
from whm_tools.studies.display import formatted


@dataclass(frozen=True)
class Link:
    text: str
    target: str

    def __str__(self) -> str:
        return self.text


@dataclass
class _Section:
    title: str
    html: list[Markup] = field(default_factory=list)
    markdown: list[str] = field(default_factory=list)


class Page:
    """Blocks are added in reading order. All text is escaped, and empty sections are left out."""

    def __init__(self, folder: Path, summary: str) -> None:
        check_report_free(folder)
        self._folder, self._summary = folder, summary
        self._sections: list[_Section] = []
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, ""), autoescape=True
        )
        self._template = environment.get_template("page.html.jinja")
        for exports in ("tables", "figures"):
            (folder / exports).mkdir(parents=True, exist_ok=True)

    def section(self, title: str) -> None:
        self._sections.append(_Section(title))

    def table(
        self, name: str, title: str, caption: str, table: pd.DataFrame
    ) -> pd.DataFrame | None:
        """Add a table, export it as CSV and LaTeX, and return it as text to be shown."""
        exports = {"CSV": f"tables/{name}.csv", "LaTeX": f"tables/{name}.tex"}
        if table.empty:
            for path in exports.values():
                (self._folder / path).unlink(missing_ok=True)
            return None
        text, has_index = formatted(table), any(table.index.names)
        flat = _flatten(table, has_index)
        flat.to_csv(self._folder / exports["CSV"], index=False, float_format="%.6g")
        (self._folder / exports["LaTeX"]).write_text(_latex(text, has_index), encoding="utf-8")

        cells = text.mask(table.map(lambda cell: isinstance(cell, Link)), table)
        grid = cells.map(_html_cell).rename(index=escape, columns=escape)
        html = grid.to_html(index=has_index, escape=False, border=0, justify="left", classes=name)
        rows = _flatten(cells, has_index)
        lines = [
            map(_markdown, rows.columns),
            ["---"] * rows.shape[1],
            *rows.map(_markdown).to_numpy(),
        ]
        markdown = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        self._add(title, caption, exports, Markup(f'<div class="scroll">{html}</div>'), markdown)
        return text

    def figure(self, name: str, title: str, caption: str, figure: Figure) -> Image:
        """Add a figure that belongs to the report itself."""
        files = render(figure)
        for extension, content in files.items():
            (self._folder / "figures" / f"{name}.{extension}").write_bytes(content)
        self.stored_figure(f"figures/{name}", title, caption)
        return Image(files["png"], alt=caption)

    def stored_figure(self, stem: str, title: str, caption: str, *, folded: bool = False) -> None:
        """Add a figure from its path in the folder, without the extension."""
        exports = {"PNG": f"{stem}.png", "PDF": f"{stem}.pdf"}
        small = io.BytesIO()
        with Pixels.open(self._folder / exports["PNG"]) as stored:
            picture = stored.convert("RGB")  # a palette would be resized without smoothing
        picture.thumbnail((700, 700), Pixels.Resampling.LANCZOS)  # the PNG is a click away
        picture.save(small, "WEBP", quality=50)
        data = base64.b64encode(small.getvalue()).decode()
        html = Markup('<img alt="{}" src="data:image/webp;base64,{}">').format(caption, data)
        markdown = f"![{_markdown(title)}]({quote(exports['PNG'])})"
        self._add(title, caption, exports, html, markdown, folded)

    def _add(
        self,
        title: str,
        caption: str,
        exports: dict[str, str],
        html: Markup,
        markdown: str,
        folded: bool = False,
    ) -> None:
        links = [Link(kind, quote(path)) for kind, path in exports.items()]
        note = Markup("<p>{} {}</p>").format(caption, Markup(" · ").join(map(_html_cell, links)))
        prose = f"{_markdown(caption)} {' · '.join(map(_markdown, links))}\n\n{markdown}"
        section = self._sections[-1]
        if folded:
            summary = Markup("<details><summary>{}</summary>").format(title)
            section.html.append(summary + note + html + Markup("</details>"))
            section.markdown.append(f"{summary}\n\n{prose}\n\n</details>")
        else:
            section.html.append(Markup("<h3>{}</h3>").format(title) + note + html)
            section.markdown.append(f"### {_markdown(title)}\n\n{prose}")

    def write(self) -> None:
        sections = [section for section in self._sections if section.html]
        parts = [f"# {_markdown(REPORT_TITLE)}", _markdown(self._summary)]
        for section in sections:
            parts += [f"## {_markdown(section.title)}", *section.markdown]
        (self._folder / "index.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        html = self._template.render(title=REPORT_TITLE, summary=self._summary, sections=sections)
        (self._folder / "index.html").write_text(html, encoding="utf-8")


def _flatten(table: pd.DataFrame, has_index: bool) -> pd.DataFrame:
    names = [", ".join(name) if isinstance(name, tuple) else name for name in table.columns]
    return table.set_axis(names, axis=1).reset_index(drop=not has_index)


def _latex(text: pd.DataFrame, has_index: bool) -> str:
    styled = text.style.format(escape="latex").format_index(escape="latex", axis=1)
    styled = styled.format_index(escape="latex") if has_index else styled.hide()
    latex = styled.to_latex(hrules=True, multicol_align="c", sparse_index=False)
    symbols = {"<": "$<$", "×": r"$\times$", "−": "$-$", "–": "--", "†": r"\dag{}", "‡": r"\ddag{}"}
    return latex.translate(str.maketrans(symbols))


def _html_cell(cell: object) -> str:
    if isinstance(cell, Link):
        return Markup('<a href="{}">{}</a>').format(cell.target, cell.text)
    if status := re.match("(reproduced|differs|holds|not run)( on the .* run)?$", str(cell)):
        return Markup('<span class="status {}">{}</span>').format(status[1].split()[0], cell)
    return escape(cell)


def _markdown(cell: object) -> str:
    if isinstance(cell, Link):
        return f"[{_markdown(cell.text)}]({cell.target})"
    return re.sub(r"[\\`*\[\]<>|$&~]|\b_|_\b", r"\\\g<0>", " ".join(str(cell).split()))
