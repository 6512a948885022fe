"""Measure what a guarantee costs, and how often it breaks, by the number of unlabelled nodes that it is about.

    python benchmarks/finite_pools.py promises [--draws 500] [--calibration 2500]
    python benchmarks/finite_pools.py labels

`promises` generates the scores of a calibrated two-class model, and draws all the nodes anew each time. `labels` gives
the fewest calibration nodes with which each promise can pass.
"""

import argparse
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nodecwr.core.types import IntArray, Scores
from nodecwr.rules import CertifiedRule, RiskRule, Rule
from nodecwr.rules.p_values import passes
from nodecwr.rules.protocol import LabelledDecisions
from nodecwr.rules.recall import certify_recall
from nodecwr.rules.rule import Evidence, Threshold

POOL_SIZES = (300, 1_000, 10_000, 200_000)
VALIDATION_SIZE = 2_500
DELTA = 0.1

# The log-odds of class 1 are normal. These give it a share of 19%, and a model that answers all is wrong on 12%.
MEAN_LOG_ODDS = -3
LOG_ODDS_DEVIATION = 3

RULES = {
    "Risk 5%": RiskRule(risk=0.05, delta=DELTA),
    "Precision 80%": CertifiedRule(positive=1, precision=0.8, delta=DELTA),
    "Recall 90%": CertifiedRule(positive=1, recall=0.9, delta=DELTA),
}

# The table of labels is for these promises, and for positives that are this share of the nodes.
PROMISED_SHARES = (0.8, 0.9, 0.95)
POSITIVE_SHARE = 0.05
ANSWER_COUNTS = (30, 100, 300, 1_000, 10_000, None)
MOST_LABELS = 10_000


class Nodes(NamedTuple):
    """These are the scores of some nodes, and their true labels."""

    scores: Scores
    labels: IntArray


class Outcome(NamedTuple):
    """An outcome says whether a threshold broke its promise on a pool, and what share of the pool it settled."""

    broken: bool
    coverage: float


def judge(rule: Rule, threshold: Threshold, pool: Nodes) -> Outcome:
    """Return how the threshold of a rule with a guarantee fares on a pool. No answers break no promise."""
    decisions = rule.decide(pool.scores, threshold)
    decided = LabelledDecisions(labels=pool.labels, decisions=decisions, rule=rule)
    broken = False
    if threshold.certificate:
        broken |= _falls_short(decided.correct[decisions.accepted], 1 - threshold.certificate.risk)
    if threshold.precision:
        broken |= _falls_short(decided.correct[decided.flagged], threshold.precision.precision)
    if threshold.recall:
        broken |= _falls_short(decided.positives_kept, threshold.recall.recall)
    return Outcome(broken, float(decisions.accepted.mean()))


def _falls_short(is_success: np.ndarray, promised_share: float) -> bool:
    """The rounding keeps a share that is met exactly from counting as broken."""
    return bool(is_success.sum() < round(promised_share * len(is_success), 6))


def generate_nodes(count: int, rng: np.random.Generator) -> Nodes:
    """Return independent nodes whose labels follow their scores."""
    log_odds = rng.normal(MEAN_LOG_ODDS, LOG_ODDS_DEVIATION, count)
    labels = (rng.random(count) < expit(log_odds)).astype(np.int64)
    return Nodes(Scores(np.column_stack([np.zeros(count), log_odds])), labels)


def simulate(rule: Rule, pool_size: int, calibration_size: int, draws: int) -> tuple[Outcome, Outcome]:
    """Return the mean outcome of the rule, and that of the same rule if it takes the pool to be endless."""
    rng = np.random.default_rng(pool_size)
    finite = []
    endless = []
    for _ in range(draws):
        evidence = Evidence(generate_nodes(VALIDATION_SIZE, rng), generate_nodes(calibration_size, rng))
        pool = generate_nodes(pool_size, rng)
        finite.append(judge(rule, rule.calibrate(evidence._replace(pool=pool.scores)), pool))
        endless.append(judge(rule, rule.calibrate(evidence), pool))
    return Outcome(*np.mean(finite, axis=0)), Outcome(*np.mean(endless, axis=0))


def print_promises(pool_sizes: list[int], calibration_size: int, draws: int) -> None:
    """Print a row for each aim and size of pool."""
    print("| Aim | Unlabelled nodes | Broken | Settled | Broken, if taken as endless | Settled, if taken as endless |")
    print("|---" * 6 + "|")
    for aim, rule in RULES.items():
        for pool_size in pool_sizes:
            outcomes = simulate(rule, pool_size, calibration_size, draws)
            cells = [f"{outcome.broken:.1%} | {outcome.coverage:.1%}" for outcome in outcomes]
            print(f"| {aim} | {pool_size:,} | {' | '.join(cells)} |", flush=True)


def answers_needed(share: float, pool_answers: int | None) -> int:
    """Return how many calibration answers, all of them right, certify that share of right answers in the pool."""
    return bisect_left(range(MOST_LABELS), True, key=lambda count: passes(0, count, pool_answers, 1 - share, DELTA))


def positives_needed(recall: float, pool_size: int | None) -> int:
    """Return how many calibration positives certify a recall, where they are `POSITIVE_SHARE` of the nodes."""

    def is_certified(num_positives: int) -> bool:
        is_positive = np.arange(round(num_positives / POSITIVE_SHARE)) < num_positives
        _, certificate = certify_recall(is_positive.astype(float), is_positive, recall, DELTA, pool_size)
        return certificate.certified

    return next(count for count in range(1, MOST_LABELS) if is_certified(count))


def print_labels() -> None:
    """Print the table for a risk or a precision, and the table for a recall."""
    tables = [
        ("Answers or flags in the pool", ANSWER_COUNTS, answers_needed),
        ("Unlabelled nodes", (*POOL_SIZES, None), positives_needed),
    ]
    for title, sizes, count_needed in tables:
        print(f"\n| {title} | " + " | ".join(f"{size:,}" if size else "Endless" for size in sizes) + " |")
        print("|---" * (len(sizes) + 1) + "|")
        for share in PROMISED_SHARES:
            print(f"| {share:.0%} | " + " | ".join(str(count_needed(share, size)) for size in sizes) + " |")


def main() -> None:
    """Print the table that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["promises", "labels"])
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--calibration", type=int, default=2_500, help="the number of calibration nodes")
    parser.add_argument("--pools", type=int, nargs="+", default=POOL_SIZES, help="the numbers of unlabelled nodes")
    options = parser.parse_args()
    if options.table == "labels":
        print_labels()
    else:
        print_promises(options.pools, options.calibration, options.draws)


if __name__ == "__main__":
    main()
