"""A table holds each row twice: as text for HTML and LaTeX, and as exact values for CSV."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from nodecwr.reporting.wording import UNDEFINED

# A table with more rows than this opens on a click. It is about two screens, by judgement.
MAX_UNFOLDED_ROWS = 60

LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, either of these would be read as an argument of the \\ before it.
        **{character: f"{{{character}}}" for character in "[*"},
        **{character: f"${character}$" for character in "<>|"},
        **dict.fromkeys("\r\n\f", " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "–": "--",
        "±": r"$\pm$",
        "≥": r"$\geq$",
        "ε": r"$\epsilon$",
        "λ": r"$\lambda$",
        "α": r"$\alpha$",
        "δ": r"$\delta$",
    }
)
NUMBER_STARTS = (*"0123456789+-", UNDEFINED)

Tone: TypeAlias = Literal["", "good", "bad", "current"]


@dataclass(frozen=True)
class Row:
    """A row maps headings to text in `shown`, and CSV columns to values in `exact`. Its `tone` tints it."""

    shown: dict[str, str]
    exact: dict[str, Any] = field(default_factory=dict)
    tone: Tone = ""


@dataclass(frozen=True)
class ReportTable:
    """A table is a block of rows, which is exported under `name`. A `folded` table opens on a click.

    On a phone, each row of a wide table is a block that starts with its `leading` columns, or else with its first.
    The column headed `below` holds long text, which the page shows on a line of its own under each row.
    """

    name: str
    title: str
    note: str
    rows: list[Row]
    folded: bool = False
    leading: Sequence[str] = ("Method",)
    below: str | None = None

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def headings(self) -> list[str]:
        """Return the headings of the columns that are not empty."""
        headings = dict.fromkeys(heading for row in self.rows for heading in row.shown)
        return [heading for heading in headings if any(self._column(heading))]

    @property
    def numeric_headings(self) -> set[str]:
        """Return the headings of the columns that hold numbers, which are aligned on the right."""
        return {heading for heading in self.headings if self._is_numeric(heading)}

    @property
    def leading_headings(self) -> list[str]:
        """Return the headings of the columns that start a row on a phone."""
        headings = self.headings
        return [heading for heading in headings if heading in self.leading] or headings[:1]

    def to_latex(self) -> str:
        """Return the table as a tabular for the booktabs package."""
        headings = self.headings
        numeric_headings = self.numeric_headings
        alignment = "".join("r" if heading in numeric_headings else "l" for heading in headings)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", _latex_row(headings), r"\midrule"]
        for row in self.rows:
            lines.append(_latex_row([row.shown.get(heading, "") for heading in headings]))
        lines += [r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def _column(self, heading: str) -> list[str]:
        return [row.shown.get(heading, "") for row in self.rows]

    def _is_numeric(self, heading: str) -> bool:
        return all(text.startswith(NUMBER_STARTS) for text in self._column(heading) if text)


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cell.translate(LATEX_ESCAPES) for cell in cells) + r" \\"
