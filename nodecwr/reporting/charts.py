"""A chart is panels of lines, and this module alone draws them with matplotlib.

On a page each panel is a picture of its own, so that panels wrap on a phone. An export is one figure of them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from io import BytesIO
from itertools import islice
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any, Self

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
BLUE, ORANGE, GREEN = COLOURS[:3]
MARKERS = "os^Dv<>PX"
DASHES = ["-", "--", ":"]

# These sizes were set by eye.
PANEL_WIDTH_INCHES = 4.4
PANEL_HEIGHT_INCHES = 3.2
LEGEND_ROW_INCHES = 0.23
SWATCH_INCHES = (0.42, 0.14)
TITLE_CHARACTERS = 48
MAX_MARKERS = 60  # With more points than this, a line's markers would hide it, so it gets only a few.
FEW_MARKERS = 8

MATPLOTLIB_SETTINGS: Any = {
    "text.parse_math": False,  # A "$" in a user's name for something is a dollar sign.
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
    """A style says how a line looks. `marker` and `dash` take matplotlib's codes."""

    colour: str
    marker: str = ""
    dash: str = "-"
    size: float = 4.5
    hollow: bool = False

    @classmethod
    def nth(cls, index: int, variation: int = 0) -> Self:
        """Return the style of a chart's nth series. A `variation` of it keeps the colour and changes the dash."""
        colour = COLOURS[index % len(COLOURS)]
        marker = MARKERS[index % len(MARKERS)]
        return cls(colour, marker, DASHES[variation], hollow=variation == 1)

    @classmethod
    def scatter(cls, colour: str, marker: str, size: float = 4.5, hollow: bool = False) -> Self:
        """Return a style of markers with no line between them."""
        return cls(colour, marker, "none", size, hollow)

    def unjoined(self) -> Self:
        """Return this style without the line between its markers."""
        return replace(self, dash="none")

    def to_matplotlib(self) -> dict[str, Any]:
        """Return the keyword arguments that give a `Line2D` this style."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": self.dash,
            "linewidth": 1.5,
            "markersize": self.size,
            "markerfacecolor": "white" if self.hollow else self.colour,
        }


GUIDE_STYLE = Style("#777777", dash=":")
ANSWER_ALL_STYLE = Style("#222222", dash="-.")


@dataclass(frozen=True)
class Line:
    """A line is a series of points, with a low and a high end for each in `error_bars`.

    A `guide` is drawn behind the others, and does not widen the axes. A line with no `label` is not in the legend.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Style
    error_bars: tuple[ArrayLike, ArrayLike] | None = None
    guide: bool = False


@dataclass(frozen=True)
class Axis:
    """An axis has a label and a scale. A chart whose x axis has no label shows no axes at all.

    With `percent`, the values are fractions and the ticks are percentages. `names` are tick labels for 0, 1, 2...
    """

    label: str = ""
    percent: bool = False
    log: bool = False
    integer: bool = False
    names: Sequence[str] = ()


COVERAGE_AXIS = Axis("Coverage (% of nodes answered)", percent=True)
ERROR_AXIS = Axis("Error on answered nodes (%)", percent=True)


@dataclass(frozen=True)
class Chart:
    """A chart is a block of `panels`, keyed by title, and is exported under `name`.

    All its panels have the same limits, which are also wide enough for the charts in `shares_limits_with`.
    """

    name: str
    title: str
    note: str
    x: Axis
    y: Axis
    panels: dict[str, list[Line]] = field(default_factory=dict)
    shares_limits_with: Sequence["Chart"] = ()

    def __bool__(self) -> bool:
        return bool(self.panels)

    @property
    def lines(self) -> list[Line]:
        """Return the lines of all panels."""
        return [line for lines in self.panels.values() for line in lines]

    @property
    def legend(self) -> dict[str, Style]:
        """Return the style of each label, with the guides last."""
        guides_last = sorted(self.lines, key=lambda line: line.guide)
        return {line.label: line.style for line in guides_last if line.label}

    def panel_svgs(self, limit: int) -> dict[str, bytes]:
        """Return a picture of each of the first `limit` panels, by title."""
        left = 0.32 if self.y.names else 0.15
        rectangle = (left, 0.15, 0.97 - left, 0.83) if self.x.label else (0, 0, 1, 1)
        pictures = {}
        with rc_context(MATPLOTLIB_SETTINGS):
            # Axes are slow to build, so the panels take turns on one set.
            figure = Figure((PANEL_WIDTH_INCHES, PANEL_HEIGHT_INCHES))
            axes = figure.add_axes(rectangle)
            self._set_up(axes)
            for title, lines in islice(self.panels.items(), limit):
                for artist in list(axes.lines):
                    artist.remove()
                _draw(axes, lines)
                pictures[title] = _to_svg(figure)
        return pictures

    def save(self, path: Path) -> None:
        """Write all panels and the legend as one figure, in the format that the path's suffix names."""
        num_panels = len(self.panels)
        num_columns = 2 if num_panels == 4 else min(num_panels, 3)
        num_rows = ceil(num_panels / num_columns)
        legend = self.legend
        legend_columns = min(num_columns, max(len(legend), 1))
        legend_rows = ceil(len(legend) / legend_columns)
        width = PANEL_WIDTH_INCHES * num_columns
        height = PANEL_HEIGHT_INCHES * num_rows + LEGEND_ROW_INCHES * legend_rows
        with rc_context(MATPLOTLIB_SETTINGS):
            figure = Figure((width, height))
            figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
            for position, (title, lines) in enumerate(self.panels.items(), start=1):
                axes = figure.add_subplot(num_rows, num_columns, position)
                axes.set_title(fill(title, TITLE_CHARACTERS), fontsize=10)
                self._set_up(axes)
                _draw(axes, lines)
            if legend:
                handles = [Line2D([], [], **style.to_matplotlib()) for style in legend.values()]
                labels = list(legend)
                figure.legend(
                    handles, labels, loc="outside lower center", ncols=legend_columns, frameon=False, handlelength=3
                )
            with atomic_write(path) as draft:
                figure.savefig(draft, format=path.suffix.removeprefix("."), dpi=150)

    @cached_property
    def _points_in_view(self) -> FloatArray:
        """Return every point that the limits must hold, with shape (points, 2)."""
        points = [np.empty((0, 2))]
        for chart in (self, *self.shares_limits_with):
            for line in chart.lines:
                if line.guide:
                    continue
                for y in (line.y, *(line.error_bars or ())):
                    points.append(np.array([line.x, y], dtype=float).T)
        return np.vstack(points)

    def _set_up(self, axes: Axes) -> None:
        axes.set_xscale("log" if self.x.log else "linear")
        axes.set_yscale("log" if self.y.log else "linear")
        axes.update_datalim(self._points_in_view)
        if not self.x.label:
            axes.set_axis_off()
        for drawn_axis, axis in ((axes.xaxis, self.x), (axes.yaxis, self.y)):
            drawn_axis.set_label_text(axis.label)
            drawn_axis.set_minor_locator(NullLocator())
            if axis.names:
                drawn_axis.set_ticks(range(len(axis.names)), axis.names)
                axes.margins(y=0.15)
                continue
            if not axis.log:
                drawn_axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=axis.integer))
            drawn_axis.set_major_formatter(FuncFormatter(_percent_tick if axis.percent else _number_tick))


@cache
def swatch_svg(style: Style) -> bytes:
    """Return the small picture of a style that stands in a page's legend."""
    with rc_context(MATPLOTLIB_SETTINGS):
        figure = Figure(SWATCH_INCHES)
        figure.add_artist(Line2D([0, 0.5, 1], [0.5, 0.5, 0.5], markevery=[1], **style.to_matplotlib()))
        return _to_svg(figure)


def _draw(axes: Axes, lines: list[Line]) -> None:
    for line in lines:
        x = np.asarray(line.x, dtype=float)
        y = np.asarray(line.y, dtype=float)
        if line.guide:
            # Unlike `plot`, `add_artist` leaves the limits as they are.
            axes.add_artist(Line2D(x, y, zorder=1.5, **line.style.to_matplotlib()))
            continue
        is_crowded = len(x) > MAX_MARKERS and line.style.dash != "none"
        marker_step = len(x) // FEW_MARKERS if is_crowded else None
        axes.plot(x, y, markevery=marker_step, **line.style.to_matplotlib())
        if line.error_bars is not None:
            # One line with gaps draws much faster than a collection of bars.
            low, high = line.error_bars
            gaps = np.full(len(x), np.nan)
            bar_ends = np.column_stack([low, high, gaps]).ravel()
            axes.plot(x.repeat(3), bar_ends, color=line.style.colour, alpha=0.4, linewidth=1, zorder=1.8)


def _to_svg(figure: Figure) -> bytes:
    image = BytesIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])  # So the same results give the same bytes.
    figure.savefig(image, format="svg", transparent=True, metadata=no_metadata)
    return image.getvalue()


def _percent_tick(value: float, position: int) -> str:
    # An axis's margin may reach past 100%, which no share can.
    return _number_tick(100 * value, position) if value <= 1.00001 else ""


def _number_tick(value: float, position: int) -> str:
    return f"{round(value, 10):g}"
