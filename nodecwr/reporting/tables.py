"""A table, with exact figures for CSV and readable ones for HTML and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # either could extend the \\ before it
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | {
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "ε": r"$\epsilon$",
        "λ": r"$\lambda$",
        "α": r"$\alpha$",
        "δ": r"$\delta$",
    }
    | dict.fromkeys("\r\n\f", " ")
)


@dataclass(frozen=True)
class Row:
    """`shown` maps headings to text; `exact` maps CSV columns to values. `tone` tints the row on the page."""

    shown: dict[str, str]
    exact: dict[str, Any] = field(default_factory=dict)
    tone: str = ""


@dataclass(frozen=True)
class Table:
    """`name` is its file name when exported. A `folded` table opens on a click.

    On a phone, each row of a wide table is a block that starts with its `leading` columns, or else with its first.
    """

    name: str
    title: str
    note: str
    rows: list[Row]
    folded: bool = False
    leading: Sequence[str] = ("Method", "Against", "Verdict")

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def headings(self) -> list[str]:
        """The columns that have something in them."""
        headings = dict.fromkeys(heading for row in self.rows for heading in row.shown)
        return [heading for heading in headings if any(row.shown.get(heading) for row in self.rows)]

    @property
    def headings_of_figures(self) -> set[str]:
        return {
            heading
            for heading in self.headings
            if all(row.shown.get(heading, "")[:1] in "0123456789+-–" for row in self.rows)
        }

    @property
    def leading_headings(self) -> list[str]:
        headings = self.headings
        return [heading for heading in headings if heading in self.leading] or headings[:1]

    def to_latex(self) -> str:
        """A tabular for the booktabs package."""
        headings, figures = self.headings, self.headings_of_figures
        cells = [headings, *([row.shown.get(heading, "") for heading in headings] for row in self.rows)]
        head, *body = (" & ".join(cell.translate(LATEX) for cell in line) + r" \\" for line in cells)
        columns = "".join("r" if heading in figures else "l" for heading in headings)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return "\n".join([*lines, r"\end{tabular}", ""])
