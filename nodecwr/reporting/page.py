"""A report's parts, as one self-contained HTML file or as files for a paper."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from nodecwr.files import atomic_write, write_csv
from nodecwr.reporting.charts import Chart, swatch_svg
from nodecwr.reporting.tables import Table
from nodecwr.reporting.wording import counted

MOST_ROWS = 1000
MOST_PANELS = 18


class Finding(NamedTuple):
    lead: str
    text: str


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: str
    detail: str


class Section:
    """Charts and tables that hold nothing are left out, and so is a section that is left with nothing."""

    def __init__(self, title: str, blocks: Iterable[Chart | Table | Finding]) -> None:
        self.title, self.blocks = title, [block for block in blocks if block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    findings: list[Finding]
    warnings: list[Finding]
    sections: list[Section]
    footer: str
    tiles: list[Tile] = field(default_factory=list)

    def to_html(self) -> str:
        environment = Environment(
            loader=PackageLoader("nodecwr.reporting"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(swatch=swatch_svg, svg_uri=_svg_uri, counted=counted)
        environment.tests.update(
            chart=lambda block: isinstance(block, Chart), table=lambda block: isinstance(block, Table)
        )
        template = environment.get_template("page.html")
        return template.render(page=self, most_rows=MOST_ROWS, most_panels=MOST_PANELS)

    def write(self, path: Path) -> Path:
        html = self.to_html()
        with atomic_write(path) as temporary:
            temporary.write_text(html, encoding="utf-8")
        return path

    def export(self, folder: Path, figure_format: str = "pdf") -> None:
        """Every table in full as CSV and LaTeX, and every chart with all its panels."""
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Chart):
                block.save(folder / f"{block.name}.{figure_format}")
            elif isinstance(block, Table):
                exact = pd.DataFrame([row.exact or row.shown for row in block.rows])
                write_csv(exact.round(6), folder / f"{block.name}.csv")
                with atomic_write(folder / f"{block.name}.tex") as temporary:
                    temporary.write_text(block.to_latex(), encoding="utf-8")


def _svg_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
