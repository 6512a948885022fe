"""Measure whether `--risk` keeps its promise on real graphs, and what it costs in coverage.

    python benchmarks/risk_guarantee.py [--draws 200] [KEY=VALUE ...]

One model is trained on each graph. The labelled nodes that took no part in training or stopping are then divided,
many times, into calibration nodes and a pool that plays the unlabelled nodes. Each threshold is judged on its pool.
"""

import argparse

import numpy as np
from finite_pools import Nodes, judge

from nodecwr.data.encoding import Encoding
from nodecwr.data.load import load_graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.learners import learner_for_fit
from nodecwr.learners.learner import Learner
from nodecwr.learners.seeds import fit_seeds
from nodecwr.metrics import risk_coverage_curve
from nodecwr.rules import RiskRule
from nodecwr.rules.rule import HIGHEST_CUT, Evidence, Threshold

SPLITS = {"cora": SplitConfig(), "dblp": SplitConfig(train_size=800, val_size=400)}
RISKS = (0.05, 0.1, 0.15)
CALIBRATION_SIZES = (250, 1000)


def score_graph(name: str, learner: Learner) -> tuple[Nodes, Nodes]:
    """Train on a graph, and return its validation nodes and the labelled nodes that the model never saw."""
    graph = load_graph(name)
    task = make_split(graph, SPLITS[name], seed=0, calibrated=True).task
    arrays = Encoding.fit(graph).apply(graph)
    (fit,) = fit_seeds(arrays, learner, [task])
    scores = fit.model.scores(arrays, known=task.train)
    unseen = np.setdiff1d(np.flatnonzero(graph.y >= 0), np.append(task.train.nodes, task.val.nodes))
    return Nodes(scores[task.val.nodes], task.val.labels), Nodes(scores[unseen], graph.y[unseen])


def plain_threshold(rule: RiskRule, threshold: Threshold, nodes: Nodes) -> Threshold:
    """Return `threshold` with the loosest cut whose error rate on `nodes` is within the rule's risk."""
    decisions = rule.decide(nodes.scores, threshold)
    curve = risk_coverage_curve(decisions.best_guess == nodes.labels, decisions.score)
    return threshold.replace(cut=curve.threshold[curve.error <= rule.risk].min(initial=HIGHEST_CUT))


def measure(validation: Nodes, unseen: Nodes, risk: float, calibration_size: int, draws: int) -> str:
    """Return the cells of one row of the table."""
    rule = RiskRule(risk=risk)
    rng = np.random.default_rng(0)
    rows = []
    for _ in range(draws):
        parts = np.split(rng.permutation(len(unseen.labels)), [calibration_size])
        calibration, pool = (Nodes(unseen.scores[part], unseen.labels[part]) for part in parts)
        threshold = rule.calibrate(Evidence(validation, calibration, pool=pool.scores))
        outcome = judge(rule, threshold, pool)
        best = judge(rule, plain_threshold(rule, threshold, pool), pool)
        plain = judge(rule, plain_threshold(rule, threshold, calibration), pool)
        rows.append([outcome.broken, threshold.certificate.certified, outcome.coverage, best.coverage, plain.broken])

    broken, certified, coverage, best_coverage, plain_broken = np.mean(rows, axis=0)
    pool_size = len(unseen.labels) - calibration_size
    return (
        f"{risk:.0%} | {calibration_size:,} | {pool_size:,} | {broken:.1%} | {certified:.0%} | {coverage:.2f} "
        f"| {best_coverage:.2f} | {plain_broken:.0%}"
    )


def main() -> None:
    """Print a row for each graph, risk and number of calibration nodes."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("keys", nargs="*", help="training keys; by default those of `nodecwr fit`")
    options = parser.parse_args()
    learner = learner_for_fit(dict(key.split("=", 1) for key in options.keys))
    print(
        "| Graph | A | Calibration nodes | Pool | Broken | Certified | Mean coverage | Best possible "
        "| Broken with a plain threshold |"
    )
    print("|---" * 9 + "|")
    for name in SPLITS:
        validation, unseen = score_graph(name, learner)
        for risk in RISKS:
            for calibration_size in CALIBRATION_SIZES:
                print(f"| {name} | {measure(validation, unseen, risk, calibration_size, options.draws)} |", flush=True)


if __name__ == "__main__":
    main()
