"""How a graph differs from the fit's: input that is plainly broken, and milder change."""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from nodecwr.core.settings import Settings
from nodecwr.core.types import FloatArray
from nodecwr.data.columns import Column, category_positions
from nodecwr.data.encoders import CLIP, sampled
from nodecwr.data.encoders.curves import Number
from nodecwr.data.encoders.keys import required_keys
from nodecwr.data.encoders.matrices import Standardised, Vectors
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoders.vocabularies import Category
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.schema import Schema, folded

FEWEST = 20  # filled cells to expect, before their absence means anything
FEWEST_EDGES = 100
GONE = 0.02  # of the share that the fit had
OTHER_UNITS, NEAR_UNITS, APART = 4, 1.5, 0.85  # factors; the smaller counts if the values hardly overlap
NOTICEABLE = 0.2  # a change in some share of the rows
MOST_OF_A_MATRIX, MOST_CATEGORIES = 256, 20
LEVELS = np.linspace(0.05, 0.95, 19)
_DATE_LIKE = re.compile(r"time|(.* )?(\w*stamp|date|datetime|step|day|week|month|quarter|year|epoch|period|at|ts)")


class Change(NamedTuple):
    text: str
    broken: bool = False


class Quantiles(Settings):
    """Values at `LEVELS`, and the share of the rows that are at most each, which ties may raise."""

    values: list[float]
    shares: list[float]
    rows: int

    @classmethod
    def of(cls, values: FloatArray) -> Self | None:
        if not len(values):
            return None
        points = np.quantile(values := np.sort(values), LEVELS, method="lower")
        shares = (values.searchsorted(points, "right") / len(values)).round(4)
        return cls(values=points.tolist(), shares=shares.tolist(), rows=len(values))

    @property
    def quartiles(self) -> FloatArray:
        return np.array(self.values[4::5])

    def distance(self, values: FloatArray) -> float:
        """Kolmogorov and Smirnov's, at these points; 0 if chance could explain it."""
        points = np.array(self.values) + 1e-6 * np.abs(self.values)  # a tie outlasts a change of precision
        gap = np.abs(np.sort(values).searchsorted(points, "right") / len(values) - self.shares).max()
        return float(gap) if gap > _by_chance(self.rows, len(values)) else 0


class ColumnProfile(Settings):
    """Of numbers, `sizes` are the magnitudes of those that are not 0. `known` is the share of rows in a known category.

    A profile that is not `exact` is a cautious guess, good only for telling that a column is broken.
    """

    rows: int
    filled: float
    exact: bool = True
    numbers: Quantiles | None = None
    sizes: Quantiles | None = None
    known: float | None = None
    commonest: dict[str, float] = {}  # noqa: RUF012

    @classmethod
    def of(cls, column: Column, categories: Sequence[str] | None) -> Self:
        if categories is None:
            values = np.asarray(column, float)
            values = values[~np.isnan(values)]
            numbers, sizes = Quantiles.of(values), Quantiles.of(np.abs(values[values != 0]))
            return cls(rows=len(column), filled=len(values) / len(column), numbers=numbers, sizes=sizes)
        shares = _shares(column, categories).drop("", errors="ignore")
        commonest = shares.nlargest(MOST_CATEGORIES).round(4).to_dict()
        return cls(rows=len(column), filled=_filled(column), known=shares.sum(), commonest=commonest)

    def change(self, column: Column, categories: Sequence[str] | None) -> Change | None:
        """Its text follows the column's name."""
        rows, filled = len(column), _filled(column)
        was = f" ({1 - self.filled:.0%} in the fit)" * self.exact
        blank = f"is blank in {1 - filled:.0%} of the rows{was}"
        if filled <= GONE * self.filled and rows * self.filled >= FEWEST:
            return Change(blank, broken=True)
        found = (
            self._of_numbers(np.asarray(column, float)) if categories is None else self._of_words(column, categories)
        )
        return found or (Change(blank) if self._noticeable(abs(filled - self.filled), rows) else None)

    def _noticeable(self, gap: float, rows: int) -> bool:
        return self.exact and gap > max(NOTICEABLE, _by_chance(self.rows, rows))

    def _of_numbers(self, values: FloatArray) -> Change | None:
        values = values[~np.isnan(values)]
        sizes = np.abs(values[values != 0])
        if not (self.numbers and len(values)):
            return None
        if self.sizes and len(sizes) >= FEWEST and (distance := self.sizes.distance(sizes)):
            then, now = self.sizes.quartiles, np.quantile(sizes, LEVELS[4::5], method="lower")
            for small, large in (then, now), (now, then):
                stretched = large[1] >= NEAR_UNITS * small[1] and np.ptp(large) >= NEAR_UNITS * np.ptp(small) > 0
                if (large >= OTHER_UNITS * small).all() or (stretched and distance >= APART and self.exact):
                    return Change(
                        f"seems to be in other units: its usual size is {now[1]:.4g}, against {then[1]:.4g} in the fit",
                        True,
                    )
        if self.exact and self.numbers.distance(values) > NOTICEABLE:
            low, _, high = self.numbers.quartiles
            new_low, new_high = np.quantile(values, [0.25, 0.75], method="lower")
            ranges = f"{new_low:.4g} to {new_high:.4g}, against {low:.4g} to {high:.4g} in the fit"
            return Change(f"has shifted: half of its values lie from {ranges}")
        return None

    def _of_words(self, column: Column, categories: Sequence[str]) -> Change | None:
        if not self.known:
            return None
        shares, filled = _shares(column, categories).drop("", errors="ignore"), _filled(column)
        expected = filled * self.known / self.filled
        if not shares.any() and len(column) * expected >= FEWEST:
            return Change(f'has only categories that the fit never saw; it knew such as "{shares.index[0]}"', True)
        if self._noticeable(expected - shares.sum(), len(column)):
            return Change(f"has a category that the fit never saw in {filled - shares.sum():.0%} of the rows")
        name = max(self.commonest, key=lambda name: abs(shares[name] - self.commonest[name]), default=None)
        if name is not None and self._noticeable(abs(shares[name] - self.commonest[name]), len(column)):
            return Change(
                f'is "{name}" in {shares[name]:.0%} of the rows, against {self.commonest[name]:.0%} in the fit'
            )
        return None


class Profile(Settings):
    """What a model remembers of its input. Columns and edge tables are under the names that messages give them."""

    nodes: int
    edges: dict[str, int]
    columns: dict[str, ColumnProfile]

    @classmethod
    def of(cls, graph: Graph, encoding: Encoding) -> Self:
        columns = {one.title: ColumnProfile.of(one.values, one.categories) for one in _inputs(graph, encoding)}
        return cls(nodes=graph.num_nodes, edges=_edge_counts(graph, encoding), columns=columns)

    @classmethod
    def guessed(cls, encoding: Encoding, understood: Sequence[str]) -> Self:
        """For a model that stored none, from its encoders and its account of the fit."""
        said, columns = "\n".join(understood).replace(",", ""), {}
        nodes, edges = re.match(r"Nodes: (\d+)", said), re.search(r"\nEdges: (\d+) (undirected)?", said)
        rows = int(nodes[1]) if nodes else 1
        for encoder in encoding.encoders:
            if isinstance(encoder, Number):
                guess = ColumnProfile.of(_values_like(encoder), None).model_dump()
                own = guess | {"filled": 0.1 if encoder.flags_missing else 1}
            elif isinstance(encoder, Category):
                filled = 0.1 if "" in encoder.categories else 1
                own = {"filled": filled, "known": filled / 5 * any(encoder.categories)}
            else:
                continue
            columns[_title(encoder.column)] = ColumnProfile.model_validate(own | {"rows": rows, "exact": False})
        counts = {"edges": int(edges[1]) * (2 if edges[2] else 1)} if edges else {}
        return cls(nodes=rows, edges=counts, columns=columns)

    def changes(self, graph: Graph, encoding: Encoding, reads: Schema, reads_edges: bool) -> list[Change]:
        """Dates, keys and text move on by their nature, so they are never called broken."""
        found = list(self._of_edges(graph, encoding)) if reads_edges else []
        for title, name, values, categories, lenient in _inputs(graph, encoding):
            is_date = (name in reads.types and reads.types[name].is_date) or _DATE_LIKE.fullmatch(folded(name))
            if (known := self.columns.get(title)) and (change := known.change(values, categories)):
                text = "has moved away from the fit's dates" if is_date and "blank" not in change.text else change.text
                found.append(Change(f"{title} {text}.", change.broken and not (lenient or is_date)))
        return found

    def _of_edges(self, graph: Graph, encoding: Encoding) -> Iterator[Change]:
        """A random share s of the nodes keeps a share s² of the edges, and growth loses none."""
        for name, count in _edge_counts(graph, encoding).items():
            if not (then := self.edges.get(name)):
                continue
            growth = graph.num_nodes / self.nodes
            counts = f"{count / graph.num_nodes:.3g} a node, against {then / self.nodes:.3g} in the fit."
            if (fewest := then * min(growth, 1) ** 2) >= FEWEST_EDGES and count < fewest / 2:
                yield Change(f"Most {name} are missing: there are {counts}", broken=True)
            elif then * growth >= FEWEST_EDGES and not 2 / 3 < count / (then * growth) < 3 / 2:
                yield Change(f"There are {'fewer' if count < then * growth else 'more'} {name}: {counts}")


class _Input(NamedTuple):
    title: str
    name: str
    values: Column
    categories: Sequence[str] | None = None
    lenient: bool = False


def _inputs(graph: Graph, encoding: Encoding) -> Iterator[_Input]:
    """A sample of each column that the model uses. Of text, keys and vectors, only whether they are there."""

    def presence(name: str, there: np.ndarray, lenient: bool) -> _Input:
        return _Input(_title(name), name, np.where(sampled(there), 0.0, np.nan), lenient=lenient)

    for one in encoding.encoders:
        if isinstance(one, Number | Category | Text | Embedded | Vectors):
            column = graph.column(one.column)
            assert column is not None, "encoding has checked"
            if isinstance(one, Text | Embedded):
                yield presence(one.column, np.asarray(column != ""), lenient=True)
            elif isinstance(one, Vectors):
                yield presence(one.column, np.asarray(~np.isnan(column).all(axis=1)), lenient=False)
            else:
                yield _Input(_title(one.column), one.column, sampled(column), getattr(one, "categories", None))
        elif isinstance(one, Standardised) and isinstance(graph.x, np.ndarray):
            for name, values in zip(one.feature_names, sampled(graph.x[:, :MOST_OF_A_MATRIX]).T, strict=False):
                yield _Input(_title(name), name, values)
    for link in encoding.links:
        yield presence(link.column, np.diff(required_keys(graph, link.column).members.indptr) > 0, lenient=True)
    for table in encoding.edge_tables:
        for name, column in table.edges(graph).columns.items() if table.columns else ():
            if len(column):
                yield _Input(f"{_title(name)} of {table.table}", name, sampled(column), table.categories.get(name))


def _title(column: str) -> str:
    return f'Column "{column}"'


def _edge_counts(graph: Graph, encoding: Encoding) -> dict[str, int]:
    """Edges in all, counting each direction, and the distinct pairs of each kind."""
    if encoding.joins_neighbours or encoding.keys_only:
        return {}
    kinds: Mapping = graph.edge_tables if len(graph.edge_tables) > 1 else {}
    return {"edges": graph.num_edges} | {f'edges of "{name}"': len(own.undirected()) for name, own in kinds.items()}


def _values_like(curve: Number) -> FloatArray:
    """A sample like the one that a curve was fitted on, or zeros if its knots are too few to tell."""
    z = ndtri(np.linspace(0.001, 0.999, 1000))
    if curve.heights == [-CLIP, CLIP]:
        return np.interp(z, curve.heights, curve.knots)
    nearest = np.abs(z[:, None] - curve.heights).argmin(axis=1)
    return np.array(curve.knots)[nearest] * (len(curve.knots) >= FEWEST)


def _filled(column: Column) -> float:
    return float(np.mean(~np.isnan(column) if isinstance(column, np.ndarray) else column != ""))


def _shares(column: Column, categories: Sequence[str]) -> pd.Series:
    counts = np.bincount(category_positions(column, categories) + 1, minlength=len(categories) + 1)
    return pd.Series(counts[1:] / len(column), pd.Index(categories, dtype="str"))


def _by_chance(rows: int, other_rows: int) -> float:
    """The gap between two samples' shares that chance exceeds about once in a million times."""
    return sqrt(7 * (1 / rows + 1 / other_rows))
