"""Compare the coverage of `nodecwr.calibrate` with that of MAPIE's risk control, at the same promise.

    python benchmarks/risk_control_peer.py [--draws 100] [--labels 1000 5000 20000] [--without-peers]

Both get the same scores, calibration nodes and confidence, and are judged on a pool of 200,000 unlabelled nodes.
MAPIE runs as it comes, and in two stronger ways: on thresholds at the pool's percentiles, it tests fixed sequences from
five starts, or the one sequence that it learns on our validation nodes. It always takes its loosest valid threshold.
"""

import argparse
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from mapie.risk_control import BinaryClassificationController
from mapie.risk_control.fwer_control import FWERFixedSequenceTesting
from scipy.special import expit, softmax

import nodecwr
from nodecwr.core.types import BoolArray, FloatArray, IntArray

POOL_SIZE = 200_000
CONFIDENCE = 0.9
METHODS = ("MAPIE as it comes", "MAPIE, five starts", "MAPIE, learnt sequence")
PERCENTILES = np.linspace(0.99, 0, 100)


class Task(NamedTuple):
    """A task is an aim of `calibrate`, on generated scores of so many classes."""

    title: str
    num_classes: int
    aim: dict[str, float]


TASKS = (
    Task("Risk 5%, two classes", 2, {"risk": 0.05}),
    Task("Risk 10%, five classes", 5, {"risk": 0.1}),
    Task("Precision 80%", 2, {"positive": 1, "precision": 0.8}),
    Task("Recall 90%", 2, {"positive": 1, "recall": 0.9}),
)


class Draw(NamedTuple):
    """A draw holds every node's probabilities and true class, and what `calibrate` made of the labelled ones."""

    probabilities: FloatArray
    truth: IntArray
    part: np.ndarray
    accepted: BoolArray
    best_guess: IntArray


def draw(task: Task, num_labels: int, seed: int) -> Draw:
    """Generate a calibrated model's scores, and let `calibrate` decide on them. The labelled nodes come first."""
    rng = np.random.default_rng([seed, num_labels])
    num_nodes = num_labels + POOL_SIZE
    if task.num_classes == 2:
        p = expit(rng.normal(-3, 3, num_nodes))
        probabilities = np.column_stack([1 - p, p])
    else:
        probabilities = softmax(rng.normal(0, 4, (num_nodes, task.num_classes)), axis=1)
    truth = (rng.random((num_nodes, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    labels = np.where(np.arange(num_nodes) < num_labels, truth, -1)
    table = nodecwr.calibrate(probabilities, labels, **task.aim, seed=seed).predictions
    best_guess = table["best_guess"].astype("category").cat.rename_categories(int).to_numpy(int)
    return Draw(probabilities, truth, table["part"][:num_labels].to_numpy(), table["accepted"].to_numpy(), best_guess)


def judge(task: Task, settled: BoolArray, guesses: IntArray, truth: IntArray) -> tuple[float, bool]:
    """Return the share of the pool that is answered, flagged or cleared, and whether the promise is broken there."""
    if "recall" in task.aim:
        broken = (settled & (truth == 1)).sum() > (1 - task.aim["recall"]) * (truth == 1).sum()
    else:
        error_allowed = task.aim["risk"] if "risk" in task.aim else 1 - task.aim["precision"]
        broken = (settled & (guesses != truth)).sum() > error_allowed * settled.sum()
    return float(settled.mean()), bool(broken)


def ours(task: Task, drawn: Draw) -> tuple[float, bool]:
    """Return the coverage of `calibrate`, and whether it broke its promise."""
    pool = slice(len(drawn.part), None)
    return judge(task, drawn.accepted[pool], drawn.best_guess[pool], drawn.truth[pool])


def peers(task: Task, drawn: Draw) -> Iterator[tuple[float, bool]]:
    """Yield the same for each of `METHODS`. To MAPIE, an error rate is the precision of answering."""
    if "risk" in task.aim:
        guesses = drawn.probabilities.argmax(axis=1)
        score = drawn.probabilities.max(axis=1)
        is_success = guesses == drawn.truth
        risk, target = "precision", 1 - task.aim["risk"]
    else:
        guesses = np.ones(len(drawn.truth), int)
        score = drawn.probabilities[:, 1]
        is_success = drawn.truth == 1
        risk = "recall" if "recall" in task.aim else "precision"
        target = task.aim[risk]

    pool = slice(len(drawn.part), None)
    thresholds = np.quantile(score[pool], PERCENTILES)
    if risk == "recall":
        thresholds = thresholds[::-1]  # the safest first
    settings = [
        {},
        {"list_predict_params": thresholds, "fwer_method": FWERFixedSequenceTesting(n_starts=5)},
        {"list_predict_params": thresholds, "fwer_method": "split_fixed_sequence"},
    ]
    val = np.flatnonzero(drawn.part == "validation")
    calibration = np.flatnonzero(drawn.part == "calibration")
    for setting in settings:
        controller = BinaryClassificationController(_as_probabilities, risk, target, CONFIDENCE, **setting)
        if setting.get("fwer_method") == "split_fixed_sequence":
            controller.learn_fixed_sequence_order(score[val], is_success[val].astype(int), binary=True)
        valid = controller.calibrate(score[calibration], is_success[calibration].astype(int)).valid_predict_params
        if risk == "recall":
            settled = score[pool] < max(valid, default=-np.inf)
        else:
            settled = score[pool] >= min(valid, default=np.inf)
        yield judge(task, settled, guesses[pool], drawn.truth[pool])


def _as_probabilities(score: FloatArray) -> FloatArray:
    return np.column_stack([1 - score, score])


def main() -> None:
    """Print the mean coverage of each method, with the share of draws in which it broke its promise."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--labels", type=int, nargs="+", default=[1_000, 5_000, 20_000])
    parser.add_argument("--without-peers", action="store_true", help="leave MAPIE out, to afford more draws")
    arguments = parser.parse_args()
    methods = () if arguments.without_peers else METHODS
    warnings.filterwarnings("ignore", module="mapie")  # it warns whenever no threshold is valid
    print(f"| Aim | Labels | {' | '.join(['nodecwr', *methods])} |")
    print("|---" * (3 + len(methods)) + "|")
    for task in TASKS:
        for num_labels in arguments.labels:
            outcomes = []
            for seed in range(arguments.draws):
                drawn = draw(task, num_labels, seed)
                outcomes.append([ours(task, drawn), *(peers(task, drawn) if methods else ())])
            means = np.mean(outcomes, axis=0)
            cells = [f"{coverage:.3f} ({broken:.0%})" for coverage, broken in means]
            print(f"| {task.title} | {num_labels:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
