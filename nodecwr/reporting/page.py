"""A page holds a report's blocks, and writes them as one self-contained HTML file or as files for a paper."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nodecwr.files import atomic_write, write_csv
from nodecwr.findings import with_flags
from nodecwr.phrases import counted
from nodecwr.reporting.charts import Chart, swatch_svg
from nodecwr.reporting.tables import ReportTable

# These limits, set by judgement, keep a page small enough to mail and quick to draw. Exports are never cut.
MAX_ROWS = 1000
MAX_PANELS = 18

EXPORTED_DECIMALS = 6


class Paragraph(NamedTuple):
    """A paragraph is a `lead` in bold and the `text` that follows it. Either may be a `Finding`."""

    lead: str
    text: str


class Tile(NamedTuple):
    """A tile shows one metric in large type at the top of a page."""

    label: str
    value: str
    detail: str


@dataclass(frozen=True)
class Widget:
    """A widget is a block with a style and a script of its own. A page has at most one, and runs no other script."""

    html: Markup
    style: Markup
    script: Markup

    @classmethod
    def render(cls, name: str, scripts: Sequence[str], **context: Any) -> Self:
        """Return the widget of the templates `name`.html and `name`.css. No script is filled in with anything."""
        html = _environment().get_template(f"{name}.html").render(context)
        script = "\n".join(['"use strict";', *map(_template_text, scripts)])
        return cls(Markup(html), Markup(_template_text(f"{name}.css")), Markup(script))

    @property
    def script_hash(self) -> str:
        """This is how the page's content security policy names the script."""
        return "sha256-" + b64encode(sha256(self.script.encode()).digest()).decode()


Block: TypeAlias = Chart | ReportTable | Paragraph | Widget


class Section:
    """A section is a titled run of blocks. It drops empty charts and tables, and is not shown if none is left."""

    def __init__(self, title: str, blocks: Iterable[Block]) -> None:
        self.title = title
        self.blocks = [block for block in blocks if block]


@dataclass(frozen=True)
class Page:
    """A page shows its title, `opening`, `warnings`, `tiles`, `opening_tables`, `highlights` and `sections` in turn."""

    title: str
    subtitle: str
    highlights: list[Paragraph]
    warnings: list[Paragraph]
    sections: list[Section]
    footer: str
    opening: str = ""
    tiles: list[Tile] = field(default_factory=list)
    opening_tables: list[ReportTable] = field(default_factory=list)

    def to_html(self) -> str:
        """Return the page as HTML that loads nothing, and runs no script but a widget's."""
        widgets = [block for section in self.sections for block in section.blocks if isinstance(block, Widget)]
        template = _environment().get_template("page.html")
        return template.render(page=self, widgets=widgets, max_rows=MAX_ROWS, max_panels=MAX_PANELS)

    def write(self, path: Path) -> Path:
        """Write the page as HTML, and return its path."""
        _write_text(self.to_html(), path)
        return path

    def export(self, folder: Path, figure_format: str = "pdf") -> None:
        """Write every table in full as CSV and LaTeX, and every chart with all its panels."""
        for section in [Section("", self.opening_tables), *self.sections]:
            for block in section.blocks:
                if isinstance(block, Chart):
                    block.save(folder / f"{block.name}.{figure_format}")
                elif isinstance(block, ReportTable):
                    frame = pd.DataFrame([row.exact or row.shown for row in block.rows])
                    write_csv(frame.round(EXPORTED_DECIMALS), folder / f"{block.name}.csv")
                    _write_text(block.to_latex(), folder / f"{block.name}.tex")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("nodecwr.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=with_flags,  # Those who read a report mostly use the command line.
    )
    environment.filters.update(swatch=swatch_svg, svg_uri=_svg_uri, counted=counted)
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    environment.tests["table"] = lambda block: isinstance(block, ReportTable)
    environment.tests["widget"] = lambda block: isinstance(block, Widget)
    return environment


def _template_text(name: str) -> str:
    return (files("nodecwr.reporting") / "templates" / name).read_text(encoding="utf-8")


def _write_text(text: str, path: Path) -> None:
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _svg_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
