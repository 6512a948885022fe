"""A chart is panels of lines. On the page each panel is a picture of its own, so that they wrap on a phone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from io import BytesIO
from itertools import islice
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from nodecwr.core.types import FloatArray
from nodecwr.files import atomic_write

# Okabe and Ito's palette, less its yellow, then two of Paul Tol's. Every colour has its own marker too.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#aa4499", "#999933"]
MARKERS = "os^Dv<>PX"
DASHES = ["-", "--", ":"]
PANEL_INCHES = (4.4, 3.2)
MOST_MARKERS = 60
RC: Any = {
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 9.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "nodecwr",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9e9e9",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str = ""
    dash: str = "-"
    size: float = 4.5
    hollow: bool = False

    @classmethod
    def nth(cls, index: int, variation: int = 0) -> "Style":
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        return cls(colour, marker, DASHES[variation], hollow=variation == 1)

    def unjoined(self) -> "Style":
        return replace(self, dash="none")

    def arguments(self) -> dict[str, Any]:
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": self.dash,
            "linewidth": 1.5,
            "markersize": self.size,
            "markerfacecolor": "white" if self.hollow else self.colour,
        }


GUIDE = Style("#777777", dash=":")
ANSWER_ALL = Style("#222222", dash="-.")


@dataclass(frozen=True)
class Line:
    """`spread` is a low and a high end for each y. A `guide` is drawn behind, and does not widen the axes."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Style
    spread: tuple[ArrayLike, ArrayLike] | None = None
    guide: bool = False


@dataclass(frozen=True)
class Axis:
    """An axis without a label has no scale. `names` makes it a list of things, at 0, 1, 2..."""

    label: str = ""
    percent: bool = False
    log: bool = False
    whole: bool = False
    names: Sequence[str] = ()


COVERAGE = Axis("Coverage (% of nodes answered)", percent=True)
ERROR = Axis("Error on answered nodes (%)", percent=True)


@dataclass(frozen=True)
class Chart:
    """`name` is its file name when exported, and `panels` are keyed by title.

    All panels have the same axes, which also hold the lines of the charts that stand `beside` this one.
    """

    name: str
    title: str
    note: str
    x: Axis
    y: Axis
    panels: dict[str, list[Line]] = field(default_factory=dict)
    beside: Sequence["Chart"] = ()

    def __bool__(self) -> bool:
        return bool(self.panels)

    @property
    def legend(self) -> dict[str, Style]:
        lines = sorted((line for lines in self.panels.values() for line in lines), key=lambda line: line.guide)
        return {line.label: line.style for line in lines if line.label}

    def panel_svgs(self, most: int) -> dict[str, bytes]:
        """The first panels, by title. They take turns on one set of axes, which is slow to build."""
        pictures, left = {}, 0.32 if self.y.names else 0.15
        with rc_context(RC):
            figure = Figure(PANEL_INCHES)
            axes = figure.add_axes((left, 0.15, 0.97 - left, 0.83) if self.x.label else (0, 0, 1, 1))
            self._label(axes)
            for title, lines in islice(self.panels.items(), most):
                for drawn in list(axes.lines):
                    drawn.remove()
                _draw(axes, lines)
                pictures[title] = _svg(figure)
        return pictures

    def save(self, path: Path) -> None:
        """All panels and the legend as one figure, in the format that the suffix names."""
        count, legend = len(self.panels), self.legend
        columns = 2 if count == 4 else min(count, 3)
        rows, legend_columns = ceil(count / columns), min(columns, max(len(legend), 1))
        width, height = PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows
        with rc_context(RC):
            figure = Figure((width, height + 0.23 * ceil(len(legend) / legend_columns)))
            figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
            for place, (title, lines) in enumerate(self.panels.items(), start=1):
                axes = figure.add_subplot(rows, columns, place)
                axes.set_title(fill(title, 48), fontsize=10)
                self._label(axes)
                _draw(axes, lines)
            handles = [Line2D([], [], **style.arguments()) for style in legend.values()]
            if legend:
                options = {"ncols": legend_columns, "frameon": False, "handlelength": 3}
                figure.legend(handles, list(legend), loc="outside lower center", **options)
            with atomic_write(path) as temporary:
                figure.savefig(temporary, format=path.suffix[1:], dpi=150)

    @cached_property
    def _points(self) -> FloatArray:
        """(x, y) of all that the axes must hold."""
        lines = [line for chart in (self, *self.beside) for own in chart.panels.values() for line in own]
        ends = [(line.x, y) for line in lines if not line.guide for y in (line.y, *(line.spread or ()))]
        return np.hstack([np.empty((2, 0)), *(np.array(end, dtype=float) for end in ends)]).T

    def _label(self, axes: Axes) -> None:
        axes.set(xscale="log" if self.x.log else "linear", yscale="log" if self.y.log else "linear")
        axes.update_datalim(self._points)
        if not self.x.label:
            axes.set_axis_off()
        for drawn, axis in ((axes.xaxis, self.x), (axes.yaxis, self.y)):
            drawn.set_label_text(axis.label)
            drawn.set_minor_locator(NullLocator())
            if axis.names:
                drawn.set_ticks(range(len(axis.names)), axis.names)
                axes.margins(y=0.15)
                continue
            if not axis.log:
                drawn.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=axis.whole))
            drawn.set_major_formatter(FuncFormatter(_percent if axis.percent else _number))


@cache
def swatch_svg(style: Style) -> bytes:
    """The sample of a style that goes in a legend."""
    with rc_context(RC):
        figure = Figure((0.42, 0.14))
        figure.add_artist(Line2D([0, 0.5, 1], [0.5] * 3, markevery=[1], **style.arguments()))
        return _svg(figure)


def _draw(axes: Axes, lines: list[Line]) -> None:
    for line in lines:
        x, y = np.asarray(line.x, dtype=float), np.asarray(line.y, dtype=float)
        if line.guide:
            axes.add_artist(Line2D(x, y, zorder=1.5, **line.style.arguments()))
            continue
        dense = len(x) > MOST_MARKERS and line.style.dash != "none"
        axes.plot(x, y, markevery=len(x) // 8 if dense else None, **line.style.arguments())
        if line.spread is not None:
            # One line with gaps draws much faster than a collection of bars.
            ends = np.column_stack([*line.spread, np.full(len(x), np.nan)]).ravel()
            axes.plot(x.repeat(3), ends, color=line.style.colour, alpha=0.4, linewidth=1, zorder=1.8)


def _svg(figure: Figure) -> bytes:
    image = BytesIO()
    figure.savefig(image, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return image.getvalue()


def _percent(value: float, _position: int) -> str:
    return _number(100 * value, _position) if value <= 1.00001 else ""


def _number(value: float, _position: int) -> str:
    return f"{round(value, 10):g}"
