"""Measure what `fit` does for a rare class, on a pair of fully labelled tables of which most labels are hidden.

python benchmarks/rare_class.py costs nodes.tsv edges.tsv --label banned --positive 1 --rate 0.04
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import nodecwr
from nodecwr.core.types import Scores
from nodecwr.diagnostics.reasons import Explainer
from nodecwr.errors import ChangedGraphWarning
from nodecwr.rules import CertifiedRule
from nodecwr.rules.rule import Evidence

COST, MISS_COST = 0.3, 20


class Draw:
    """The tables with some positives removed, and some labels shown. Ids come first, and ends before edge columns."""

    def __init__(self, options: argparse.Namespace, seed: int) -> None:
        self.options, self.rng = options, np.random.default_rng(seed)
        nodes, edges = (
            pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, sep=None, engine="python")
            for path in (options.nodes, options.edges)
        )
        nodes[options.label] = nodes[options.label].astype("str")
        if options.rate:
            members = np.flatnonzero(nodes[options.label] == options.positive)
            kept = round((len(nodes) - len(members)) * options.rate / (1 - options.rate))
            nodes = nodes.drop(index=self.rng.permutation(members)[kept:]).reset_index(drop=True)
        self.nodes, self.edges, self.truth = nodes, edges, nodes[options.label]
        self.bad, self.shown = (self.truth == options.positive).to_numpy(), self.rng.random(len(nodes)) < options.shown

    def graph(self, nodes: pd.DataFrame | None = None, labels: pd.Series | None = None, **more: Any) -> Any:
        labels = self.truth.where(self.shown) if labels is None else labels
        nodes = (self.nodes if nodes is None else nodes).assign(**{self.options.label: labels})
        edges = self.edges[self.edges.iloc[:, :2].isin(set(nodes.iloc[:, 0])).all(axis=1)]
        features = self.options.features and pd.read_parquet(self.options.features)
        return nodecwr.Graph.from_pandas(nodes, edges, features, label=self.options.label, **more)

    def priced(self, graph: Any, **more: Any) -> Any:
        return nodecwr.fit(graph, positive=self.options.positive, cost=COST, miss_cost=MISS_COST, **more)

    def outcome(self, model: Any, hidden: np.ndarray) -> dict[str, float]:
        """The cost on hidden nodes, and that of the best two thresholds on the same probabilities."""
        table, bad = model.predictions[hidden], self.bad[hidden]
        flagged = (table["prediction"] == self.options.positive).to_numpy()
        paid = np.select([~table["accepted"], flagged], [COST, ~bad], MISS_COST * bad).mean()
        ranked = bad[np.argsort(table[f"p_{self.options.positive}"].to_numpy())]
        clearing, flagging = (np.append(0, own.cumsum()) for own in (MISS_COST * ranked - COST, ~ranked[::-1] - COST))
        best = COST + (np.minimum.accumulate(clearing) + flagging[::-1]).min() / len(bad)
        counts = {"flagged": flagged.sum(), "rightly": (flagged & bad).sum(), "always clear": MISS_COST * bad.mean()}
        return {"cost": paid, "hindsight": best, "ratio": paid / best, **counts}


def costs(draw: Draw) -> Iterator[dict[str, Any]]:
    """Against hindsight; the time that reasons take; and the guarantees, over redraws of the calibration nodes."""
    graph, spent, explain = draw.graph(), [], Explainer.explain

    def timed(*arguments: Any) -> Any:
        started, found = time.process_time(), explain(*arguments)
        spent.append(time.process_time() - started)
        return found

    started = time.process_time()
    with patch.object(Explainer, "explain", timed):
        model = draw.priced(graph)
    seconds = time.process_time() - started
    row = draw.outcome(model, ~draw.shown) | {"CPU s": seconds, "reasons add": spent[0] / (seconds - spent[0])}
    yield row | {"sampling alarm": not model.evaluation.representative} | _guarantees(draw, model)


def _guarantees(draw: Draw, model: Any, redraws: int = 100, count: int = 1500) -> dict[str, float]:
    """Calibration nodes are drawn from the hidden nodes, and each threshold is judged on all of those."""
    chances, bad = model.predictions[f"p_{draw.options.positive}"][~draw.shown], draw.bad[~draw.shown]
    scores = Scores(np.log(np.column_stack([1 - chances, chances]).clip(1e-9)))
    tested = model.evaluation
    own = tested.decisions.probabilities[:, tested.rule.positive]
    val = Scores(np.log(np.column_stack([1 - own, own]).clip(1e-9))), 1 * (tested.labels == tested.rule.positive)
    rule, rows = CertifiedRule(positive=1, recall=0.9, precision=draw.options.precision), []
    for _ in range(redraws):
        drawn = draw.rng.integers(len(bad), size=count)
        decided = rule.decide(scores, rule.calibrate(Evidence(val, (scores[drawn], 1 * bad[drawn]))))
        flagged, cleared = (decided.accepted & (decided.best_guess == label) for label in (1, 0))
        broken = cleared[bad].mean() > 0.1 or (flagged & bad).sum() < rule.precision * flagged.sum()
        rows.append({"broken": broken, "cleared": cleared.mean(), "found": flagged[bad].mean()})
    return pd.DataFrame(rows).mean().to_dict()


def base_rate(draw: Draw) -> Iterator[dict[str, Any]]:
    """With 225 positive and 364 other labels."""
    shown = np.zeros(len(draw.bad), bool)
    for members, count in (draw.bad, 225), (~draw.bad, 364):
        shown[draw.rng.choice(np.flatnonzero(members), count, replace=False)] = True
    graph = draw.graph(labels=draw.truth.where(shown))
    for rate in None, draw.bad[~shown].mean():
        model = draw.priced(graph, base_rate=rate)
        yield {"case": f"base rate {bool(rate)}", "warned": bool(model.evaluation.sampling.warning)} | draw.outcome(
            model, ~shown
        )


def flips(draw: Draw) -> Iterator[dict[str, Any]]:
    """With 5% of the labels changed to another class."""
    codes, names = pd.factorize(draw.truth)
    flipped = draw.shown & (draw.rng.random(len(codes)) < 0.05)
    labels = pd.Series(names[(codes + flipped * draw.rng.integers(1, len(names), len(codes))) % len(names)])
    model = nodecwr.fit(draw.graph(labels=labels.where(draw.shown)), cost=COST)
    yield {"flips": flipped.sum(), "among the first 100": flipped[model.doubtful.index[:100]].sum()}


def drift(draw: Draw) -> Iterator[dict[str, Any]]:
    """A model of a random 70% of the nodes meets other shares of them, in another order, and each column times 100."""
    nodes = draw.nodes.sample(frac=1, random_state=draw.rng)
    model = nodecwr.fit(draw.graph(nodes[: round(0.7 * len(nodes))]), cost=COST, backbone="sgc", max_epochs=1)
    cases = [("same or grown", nodes.head(round(share * len(nodes)))) for share in (0.7, 0.75, 0.8, 0.9, 1)]
    cases += [("a part", nodes.sample(size, random_state=draw.rng)) for size in (5, 30, 100, 300, 3000)]
    cases += [("times 100", nodes.assign(**{name: 100 * nodes[name]})) for name in model.encoding.numeric_columns]
    for case, own in cases:
        graph = draw.graph(own.sample(frac=1, random_state=draw.rng), expected=model.reads)
        for kind, one in ("", model), (", no profile", replace(model, profile=None)):
            with warnings.catch_warnings(record=True, action="always", category=ChangedGraphWarning) as caught:
                try:
                    refused = one.predict(graph) is None
                except nodecwr.InputError:
                    refused = True
            yield {"case": case + kind, "refused": refused, "reported": bool(caught)}


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (costs, base_rate, flips, drift)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("nodes", type=Path)
    parser.add_argument("edges", type=Path)
    parser.add_argument("--features", type=Path, help="sparse features, as Parquet")
    parser.add_argument("--label", default="label")
    parser.add_argument("--positive", default="1")
    parser.add_argument("--rate", type=float, help="remove positives until they have this share")
    parser.add_argument("--shown", type=float, default=0.2, help="the share of the labels that fit sees")
    parser.add_argument("--precision", type=float, default=0.5, help="to certify, with a recall of 90%%")
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    found = (measures[options.measure](Draw(options, seed)) for seed in range(1, options.draws + 1))
    rows = pd.DataFrame({"case": "all", **row} for own in found for row in own)
    print(rows.round(3).to_string() if len(rows) <= 20 else "")
    print(rows.groupby("case").mean().assign(count=rows["case"].value_counts()).round(3).to_string())
