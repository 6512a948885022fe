"""Simulate what docs/decisions.md promises, through `nodecwr.calibrate`. Every draw generates all its nodes anew.

python benchmarks/decisions.py groups [--draws 300]
python benchmarks/decisions.py costs [--draws 20]
python benchmarks/decisions.py trained [--draws 20]
python benchmarks/decisions.py time
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.special import expit, logit

import nodecwr
from nodecwr.core.types import BoolArray, FloatArray, IntArray

# Each group's share of the nodes, and the factor from the model's log-odds to the true ones.
GROUP_SHARES = np.array([0.4, 0.3, 0.15, 0.1, 0.048, 0.002])
GROUP_FACTORS = np.array([1, 1.2, 0.6, 1, 0.8, 1])
GROUP_AIMS: dict[str, dict[str, Any]] = {
    "Risk 5%": {"risk": 0.05},
    "Recall 90%": {"positive": 1, "recall": 0.9},
    "Recall 90%, precision 80%": {"positive": 1, "recall": 0.9, "precision": 0.8},
}
SCALES: dict[str, Callable[[FloatArray], FloatArray]] = {
    "The true probability p": lambda p: p,
    "As if trained on balanced classes": lambda p: expit(logit(p) + 3),
    "Too sure": lambda p: expit(2 * logit(p)),
    "Points, 1,000 √p": lambda p: 1_000 * np.sqrt(p),
    "Ranks": lambda p: p.argsort().argsort().astype(float),
}
SCORINGS = ("In sample", "Labelled rows out of fold", "All rows out of fold")
REVIEW_COST = 0.3
REVIEWS = 200


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def hide(truth: BoolArray, num_labels: int) -> IntArray:
    """Return the labels of the leading nodes, and -1 for the others."""
    return np.where(np.arange(len(truth)) < num_labels, truth, -1)


def is_broken(aim: dict[str, Any], pool: pd.DataFrame, truth: BoolArray) -> bool:
    """Return whether the decisions on these nodes break any part of the aim."""
    flagged = (pool["prediction"] == "1").to_numpy()
    cleared = (pool["prediction"] == "0").to_numpy()
    wrong_flags = (flagged & ~truth).sum()
    misses = (cleared & truth).sum()
    excesses = [
        wrong_flags + misses - aim.get("risk", 1) * (flagged | cleared).sum(),
        misses - (1 - aim.get("recall", 0)) * truth.sum(),
        wrong_flags - (1 - aim.get("precision", 0)) * flagged.sum(),
    ]
    return bool(max(excesses) > 1e-6)


def groups(draws: int) -> None:
    """Print how often a promise breaks in any of six groups, with one threshold for all and with one for each."""
    num_labels = 10_000
    print_row("Aim", "Unlabelled nodes", "Broken in a group", "Settled", "Broken, without `--by`", "Settled, without")
    for title, aim in GROUP_AIMS.items():
        for pool_size in 2_000, 20_000:
            rng = np.random.default_rng(pool_size)
            outcomes = []
            for _ in range(draws):
                group = rng.choice(len(GROUP_SHARES), num_labels + pool_size, p=GROUP_SHARES)
                odds = rng.normal(-3, 4, len(group))
                truth = rng.random(len(group)) < expit(GROUP_FACTORS[group] * odds)
                for by in group, None:
                    table = nodecwr.calibrate(expit(odds), hide(truth, num_labels), **aim, by=by).predictions
                    is_pool = table["label"].isna().to_numpy()
                    # The smallest group is left out, since one threshold for all breaks it by chance alone.
                    pools = [is_pool & (group == number) for number in range(len(GROUP_SHARES) - (by is None))]
                    broken = any(is_broken(aim, table.loc[pool, ["prediction"]], truth[pool]) for pool in pools)
                    outcomes.append([broken, table["accepted"][is_pool].mean()])
            means = np.reshape(outcomes, (draws, 4)).mean(axis=0)
            print_row(title, f"{pool_size:,}", *(f"{mean:.1%}" for mean in means))


def costs(draws: int) -> None:
    """Print the expected cost on the pool as a multiple of that with the true probabilities: the mean and the worst."""
    print_row("Scores", "Labels", "`--cost 0.3`", f"`--reviews {REVIEWS}`", "`--cost 0.3`, with the mean amount")
    for title, to_scale in SCALES.items():
        for num_labels in 2_000, 20_000:
            rng = np.random.default_rng(num_labels)
            ratios = np.array([_cost_ratios(rng, to_scale, num_labels) for _ in range(draws)])
            print_row(title, f"{num_labels:,}", *(f"{column.mean():.3f}; {column.max():.3f}" for column in ratios.T))


def _cost_ratios(
    rng: np.random.Generator, to_scale: Callable[[FloatArray], FloatArray], num_labels: int
) -> list[float]:
    p = expit(rng.normal(-4.5, 2, num_labels + 20_000))
    amounts = rng.lognormal(3, 1.5, len(p))
    labels = hide(rng.random(len(p)) < p, num_labels)
    is_pool = labels < 0
    cheaper_answer = np.minimum(1 - p, p * amounts)[is_pool]

    def cost_of(review_cost: float, **aim: Any) -> float:
        table = nodecwr.calibrate(to_scale(p), labels, positive=1, **aim).predictions
        choices = [~table["accepted"], table["best_guess"] == "1"]
        return float(np.select(choices, [review_cost, 1 - p], p * amounts)[is_pool].sum())

    least = np.minimum(cheaper_answer, REVIEW_COST).sum()
    return [
        cost_of(REVIEW_COST, cost=REVIEW_COST, miss_cost=amounts) / least,
        cost_of(0, reviews=REVIEWS, miss_cost=amounts) / np.sort(cheaper_answer)[:-REVIEWS].sum(),
        cost_of(REVIEW_COST, cost=REVIEW_COST, miss_cost=amounts.mean()) / least,
    ]


def trained(draws: int) -> None:
    """Print what becomes of a recall of 90% on LightGBM's scores, if it trained on the labels and if it did not."""
    num_labels = 4_000
    print_row("Columns", "Scores", "Certified", "Cautioned", "Mean recall on the unlabelled nodes")
    for num_columns in 2, 12:
        rng = np.random.default_rng(num_columns)
        outcomes: dict[str, list[list[float]]] = {kind: [] for kind in SCORINGS}
        for _ in range(draws):
            x = rng.normal(size=(num_labels + 8_000, num_columns))
            truth = rng.random(len(x)) < expit(2 * x[:, 0] + x[:, 1] - 3)
            for kind, probabilities in zip(SCORINGS, _scorings(x, hide(truth, num_labels)), strict=True):
                model = nodecwr.calibrate(probabilities, hide(truth, num_labels), positive=1, recall=0.9)
                kept = ~model.predictions["accepted"][num_labels:][truth[num_labels:]]
                outcomes[kind].append([model.certified, bool(model.evaluation.cautions), kept.mean()])
        for kind, rows in outcomes.items():
            print_row(num_columns, kind, *(f"{mean:.0%}" for mean in np.mean(rows, axis=0)))


def _scorings(x: FloatArray, labels: IntArray) -> list[FloatArray]:
    """Return the probabilities of each of `SCORINGS`. In the second, the model of all labels scores the other rows."""
    is_labelled = labels >= 0
    trees = LGBMClassifier(verbose=-1, n_jobs=1)
    in_sample = trees.fit(x[is_labelled], labels[is_labelled]).predict_proba(x)
    out_of_fold = np.empty_like(in_sample)
    fold_of_row = np.arange(len(x)) % 5
    for fold in range(5):
        trains = is_labelled & (fold_of_row != fold)
        out_of_fold[fold_of_row == fold] = trees.fit(x[trains], labels[trains]).predict_proba(x[fold_of_row == fold])
    return [in_sample, np.where(is_labelled[:, None], out_of_fold, in_sample), out_of_fold]


def times(draws: int) -> None:
    """Print the median CPU time of `calibrate` and of `predict`, after a first call that imports what they need."""
    print_row("Labels", "Unlabelled nodes", "`cost=0.3`", "`risk=0.05`", "`risk=0.05`, six groups", "`predict`")
    rng = np.random.default_rng(0)
    for num_labels, pool_size in (1_000, 1_000), (10_000, 20_000), (20_000, 200_000), (200_000, 2_000_000):
        p = expit(rng.normal(-3, 4, num_labels + pool_size))
        probabilities = np.column_stack([1 - p, p])
        labels = hide(rng.random(len(p)) < p, num_labels)
        group = rng.choice(len(GROUP_SHARES), len(p), p=GROUP_SHARES)
        aims: list[dict[str, Any]] = [{"cost": 0.3}, {"risk": 0.05}, {"risk": 0.05, "by": group}]
        cells = [_median_time(draws, nodecwr.calibrate, probabilities, labels, **aim) for aim in aims]
        predict = nodecwr.calibrate(probabilities, labels, cost=0.3).predict
        print_row(f"{num_labels:,}", f"{pool_size:,}", *cells, _median_time(draws, predict, probabilities))


def _median_time(repeats: int, function: Callable[..., object], *arguments: Any, **keywords: Any) -> str:
    seconds = []
    for _ in range(1 + repeats):
        started = time.process_time()
        function(*arguments, **keywords)
        seconds.append(time.process_time() - started)
    return f"{1_000 * np.median(seconds[1:]):,.0f} ms"


if __name__ == "__main__":
    studies = {"groups": (groups, 300), "costs": (costs, 20), "trained": (trained, 20), "time": (times, 3)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--draws", type=int)
    options = parser.parse_args()
    study, default_draws = studies[options.study]
    study(options.draws or default_draws)
