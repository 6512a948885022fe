"""Measure what `fit` does for a rare class, on a pair of fully labelled tables of which most labels are hidden.

    python benchmarks/rare_class.py costs nodes.tsv edges.tsv --label banned --positive 1 --rate 0.04

The first column of the nodes holds their ids, and the first two of the edges hold their ends.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from finite_pools import Nodes, judge

import nodecwr
from nodecwr.classifier.migrations import guess_profile
from nodecwr.core.types import BoolArray, FloatArray, Scores
from nodecwr.rules import CertifiedRule
from nodecwr.rules.rule import Evidence

COST = 0.3
MISS_COST = 20
RECALL = 0.9
CALIBRATION_SIZE = 1_500
CALIBRATION_DRAWS = 100
# These are the labels of a user who has sought out the positives.
SOUGHT_POSITIVES = 225
SOUGHT_OTHERS = 364
FLIPPED_SHARE = 0.05

Row = dict[str, Any]


class Draw:
    """A draw holds the tables with some positives removed, and says which labels `fit` is shown."""

    def __init__(self, options: argparse.Namespace, seed: int) -> None:
        self.options = options
        self.rng = np.random.default_rng(seed)
        nodes = _read_table(options.nodes).astype({options.label: "str"})
        if options.rate:
            positives = np.flatnonzero(nodes[options.label] == options.positive)
            num_kept = round((len(nodes) - len(positives)) * options.rate / (1 - options.rate))
            nodes = nodes.drop(index=self.rng.permutation(positives)[num_kept:]).reset_index(drop=True)
        self.nodes = nodes
        self.edges = _read_table(options.edges)
        self.true_labels = nodes[options.label]
        self.is_positive = (self.true_labels == options.positive).to_numpy()
        self.is_shown = self.rng.random(len(nodes)) < options.shown

    def graph(
        self, nodes: pd.DataFrame | None = None, labels: pd.Series | None = None, **reading: Any
    ) -> nodecwr.Graph:
        """Return the graph among `nodes` with `labels`. By default these are all the nodes, and the labels shown."""
        if nodes is None:
            nodes = self.nodes
        if labels is None:
            labels = self.true_labels.where(self.is_shown)
        nodes = nodes.assign(**{self.options.label: labels})
        has_both_ends = self.edges.iloc[:, :2].isin(set(nodes.iloc[:, 0])).all(axis=1)
        features = pd.read_parquet(self.options.features) if self.options.features else None
        return nodecwr.Graph.from_pandas(
            nodes, self.edges[has_both_ends], features, label=self.options.label, **reading
        )

    def fit_with_costs(self, graph: nodecwr.Graph, base_rate: float | None = None) -> nodecwr.Model:
        """Return the default model for `COST` and `MISS_COST`."""
        return nodecwr.fit(graph, positive=self.options.positive, cost=COST, miss_cost=MISS_COST, base_rate=base_rate)

    def probabilities(self, model: nodecwr.Model) -> FloatArray:
        """Return each node's probability of being positive."""
        return model.predictions[f"p_{self.options.positive}"].to_numpy()

    def outcome(self, model: nodecwr.Model, is_hidden: BoolArray) -> Row:
        """Return the cost on the hidden nodes, beside that of the best two thresholds on the same probabilities."""
        predictions = model.predictions[is_hidden]
        is_positive = self.is_positive[is_hidden]
        is_flagged = (predictions["prediction"] == self.options.positive).to_numpy()
        cost = np.select([~predictions["accepted"], is_flagged], [COST, ~is_positive], MISS_COST * is_positive).mean()
        lowest_cost = _cost_in_hindsight(self.probabilities(model)[is_hidden], is_positive)
        return {
            "cost": cost,
            "hindsight": lowest_cost,
            "ratio": cost / lowest_cost,
            "flagged": is_flagged.sum(),
            "rightly": (is_flagged & is_positive).sum(),
            "always clear": MISS_COST * is_positive.mean(),
        }


def _read_table(path: Path) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",")


def _cost_in_hindsight(probabilities: FloatArray, is_positive: BoolArray) -> float:
    """Return the lowest mean cost of clearing the least likely nodes, flagging the likeliest and reviewing the rest."""
    ascending = is_positive[np.argsort(probabilities)]
    # Entry i is what it costs, beyond reviewing them, to clear the first i nodes or to flag all the others.
    clearing = np.append(0, np.cumsum(MISS_COST * ascending - COST))
    flagging = np.append(0, np.cumsum(~ascending[::-1] - COST))[::-1]
    return COST + (np.minimum.accumulate(clearing) + flagging).min() / len(is_positive)


def costs(draw: Draw) -> Iterator[Row]:
    """Yield the cost against hindsight, and how the guarantees fare on the same model's scores."""
    graph = draw.graph()
    started = time.process_time()
    model = draw.fit_with_costs(graph)
    about_fit = {"CPU s": time.process_time() - started, "sampling alarm": not model.evaluation.representative}
    yield draw.outcome(model, ~draw.is_shown) | about_fit | _guarantees(draw, model)


def _guarantees(draw: Draw, model: nodecwr.Model) -> Row:
    """Divide the hidden nodes into calibration nodes and a pool many times, and judge each threshold on its pool."""
    probabilities = draw.probabilities(model)
    tested = model.evaluation
    validation = _as_nodes(
        tested.decisions.probabilities[:, tested.rule.positive], tested.labels == tested.rule.positive
    )
    rule = CertifiedRule(positive=1, recall=RECALL, precision=draw.options.precision)

    rows = []
    for _ in range(CALIBRATION_DRAWS):
        parts = np.split(draw.rng.permutation(np.flatnonzero(~draw.is_shown)), [CALIBRATION_SIZE])
        calibration, pool = (_as_nodes(probabilities[part], draw.is_positive[part]) for part in parts)
        threshold = rule.calibrate(Evidence(validation, calibration, pool=pool.scores))
        decisions = rule.decide(pool.scores, threshold)
        is_flagged = decisions.accepted & (decisions.best_guess == 1)
        rows.append(
            {
                "pool": len(pool.labels),
                "broken": judge(rule, threshold, pool).broken,
                "cleared": (decisions.accepted & ~is_flagged).mean(),
                "positives flagged": is_flagged[pool.labels == 1].mean(),
            }
        )
    return pd.DataFrame(rows).mean().to_dict()


def _as_nodes(probabilities: FloatArray, is_positive: BoolArray) -> Nodes:
    """Return two-class scores and labels, in which the positive class is 1."""
    logits = np.log(np.column_stack([1 - probabilities, probabilities]).clip(min=1e-9))
    return Nodes(Scores(logits), is_positive.astype(np.int64))


def base_rate(draw: Draw) -> Iterator[Row]:
    """Yield the outcome where the positives were sought out, without the base rate and with it."""
    is_shown = np.zeros(len(draw.nodes), bool)
    for is_member, count in (draw.is_positive, SOUGHT_POSITIVES), (~draw.is_positive, SOUGHT_OTHERS):
        is_shown[draw.rng.choice(np.flatnonzero(is_member), count, replace=False)] = True
    graph = draw.graph(labels=draw.true_labels.where(is_shown))
    for case, rate in {"no base rate": None, "true base rate": draw.is_positive[~is_shown].mean()}.items():
        model = draw.fit_with_costs(graph, rate)
        yield {"case": case, "warned": bool(model.evaluation.sampling.warning)} | draw.outcome(model, ~is_shown)


def flips(draw: Draw) -> Iterator[Row]:
    """Yield how many of the 100 most doubtful labels are among those that were changed to another class."""
    classes, class_names = pd.factorize(draw.true_labels)
    is_flipped = draw.is_shown & (draw.rng.random(len(classes)) < FLIPPED_SHARE)
    other_classes = (classes + draw.rng.integers(1, len(class_names), len(classes))) % len(class_names)
    labels = pd.Series(class_names[np.where(is_flipped, other_classes, classes)])
    model = nodecwr.fit(draw.graph(labels=labels.where(draw.is_shown)), cost=COST)
    yield {"flips": is_flipped.sum(), "among the first 100": is_flipped[model.doubtful.index[:100]].sum()}


def drift(draw: Draw) -> Iterator[Row]:
    """Yield what a model of 70% of the nodes says to other shares of them, shuffled, and to each column times 100."""
    nodes = draw.nodes.sample(frac=1, random_state=draw.rng)
    model = nodecwr.fit(draw.graph(nodes[: round(0.7 * len(nodes))]), cost=COST, backbone="sgc", max_epochs=1)
    like_format_1 = replace(model, profile=guess_profile(model.encoding, model.evaluation.data_summary))

    cases = [("same or grown", nodes.head(round(share * len(nodes)))) for share in (0.7, 0.75, 0.8, 0.9, 1)]
    cases += [("a part", nodes.sample(size, random_state=draw.rng)) for size in (5, 30, 100, 300, 3000)]
    cases += [("times 100", nodes.assign(**{name: 100 * nodes[name]})) for name in model.encoding.numeric_columns]
    for case, changed_nodes in cases:
        graph = draw.graph(changed_nodes.sample(frac=1, random_state=draw.rng), expected=model.reads)
        yield {"case": case} | _reaction(model, graph)
        yield {"case": f"{case}, format 1"} | _reaction(like_format_1, graph)


def _reaction(model: nodecwr.Model, graph: nodecwr.Graph) -> Row:
    try:
        _, findings = model.predict_with_findings(graph)
    except nodecwr.InputError:
        return {"refused": True, "reported": False}
    return {"refused": False, "reported": bool(findings)}


def main() -> None:
    """Print the rows of the measurement that the command line names, and their means."""
    measurements = {measurement.__name__: measurement for measurement in (costs, base_rate, flips, drift)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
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

    rows = []
    for seed in range(1, options.draws + 1):
        for row in measurements[options.measurement](Draw(options, seed)):
            rows.append({"case": "all"} | row)
    table = pd.DataFrame(rows)
    if len(table) <= 20:
        print(table.round(3).to_string())
    print(table.groupby("case").mean().assign(count=table["case"].value_counts()).round(3).to_string())


if __name__ == "__main__":
    main()
