"""Does `--risk` keep its promise, and what does it cost in coverage?

One model per graph. The pool is every labelled node that took no part in training or stopping. Calibration
nodes are drawn from it again and again, and each threshold is judged on the whole pool.

    python benchmarks/risk_guarantee.py [--redraws 500] [KEY=VALUE ...]
"""

import argparse

import numpy as np

from nodecwr.core.types import IntArray, Scores
from nodecwr.data.encoding import Encoding
from nodecwr.data.load import load_graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.learners import Learner, learner_for_fit
from nodecwr.learners.seeds import fit_seeds
from nodecwr.metrics import Curve, risk_coverage_curve
from nodecwr.rules import RiskRule
from nodecwr.rules.rule import Evidence, Threshold
from nodecwr.rules.temperature import fit_temperature

SPLITS = {"cora": SplitConfig(), "dblp": SplitConfig(train_size=800, val_size=400)}
RISKS = (0.05, 0.1, 0.15)
CALIBRATION_NODES = (250, 1000)

Sample = tuple[Scores, IntArray]


def validation_and_pool(name: str, config: Learner) -> tuple[Sample, Sample]:
    graph = load_graph(name)
    task = make_split(graph, SPLITS[name], seed=0, calibrated=True).task
    arrays = Encoding.fit(graph).apply(graph)
    (trained,) = fit_seeds(arrays, config, [task])
    scores = trained.model.scores(arrays, known=task.train)
    pool = np.setdiff1d(np.flatnonzero(graph.y >= 0), np.append(task.train.nodes, task.val.nodes))
    return (scores[task.val.nodes], task.val.labels), (scores[pool], graph.y[pool])


def loosest_point(curve: Curve, risk: float) -> tuple[float, float]:
    """The threshold and coverage of the last point whose error is within `risk`."""
    within = np.flatnonzero(curve.error <= risk)
    return (curve.threshold[within[-1]], curve.coverage[within[-1]]) if len(within) else (np.inf, 0.0)


def measure(validation: Sample, pool: Sample, risk: float, size: int, redraws: int) -> str:
    scores, labels = pool
    rule, random = RiskRule(risk=risk), np.random.default_rng(0)
    ranked = rule.decide(scores, Threshold(temperature=fit_temperature(validation[0].logits, validation[1])))
    correct = ranked.best_guess == labels

    def broken(cut: float) -> bool:
        accepted = ranked.score >= cut
        return (~correct[accepted]).sum() > risk * accepted.sum()

    cuts, plain_cuts = [], []
    for _ in range(redraws):
        drawn = random.choice(len(labels), size, replace=False)
        cuts.append(rule.calibrate(Evidence(validation, (scores[drawn], labels[drawn]))).cut)
        plain_cuts.append(loosest_point(risk_coverage_curve(correct[drawn], ranked.score[drawn]), risk)[0])
    coverages = np.array([(ranked.score >= cut).mean() for cut in cuts])
    best = loosest_point(risk_coverage_curve(correct, ranked.score), risk)[1]
    return (
        f"{risk} | {size:,} | {sum(map(broken, cuts))} | {np.mean(coverages > 0):.0%} | {coverages.mean():.2f} "
        f"| {best:.2f} | {sum(map(broken, plain_cuts))}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--redraws", type=int, default=500)
    parser.add_argument("keys", nargs="*", help="training keys; by default those of `nodecwr fit`")
    options = parser.parse_args()
    config = learner_for_fit(dict(key.split("=", 1) for key in options.keys))
    print(
        f"| Graph | A | Calibration nodes | Above A, of {options.redraws} | Certified | Mean coverage "
        "| Best possible | Above A with a plain threshold |\n" + "|---" * 8 + "|"
    )
    for name in SPLITS:
        validation, pool = validation_and_pool(name, config)
        for risk in RISKS:
            for size in CALIBRATION_NODES:
                print(f"| {name} | {measure(validation, pool, risk, size, options.redraws)} |", flush=True)


if __name__ == "__main__":
    main()
