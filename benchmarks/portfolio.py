"""Choose the default model's candidates from their stored out-of-fold scores, and judge the choice on other graphs.

    python benchmarks/portfolio.py FOLDER [--out runs] [--space portfolio]

Each folder in FOLDER is a graph, of whose labels a fifth is shown. Or FOLDER has a `tasks.csv`, in which a row has a
graph's `name` (a folder beside it, or a benchmark such as cora) and the `share` of its labels to show. A row may also
have `options` such as `--link payer`, and the share of the shown labels to flip as `noise`.

The first step sweeps the space on each task, and trains only what OUT lacks. The second picks candidates one by one, by
what each takes off the out-of-fold risk, less a price for its work. The hidden labels choose nothing.
"""

import argparse
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import gmean

import nodecwr
from nodecwr.api import plan_sweep
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Task
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.experiment.space.files import find_space, read_document
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.learners.candidates import NOMINAL_LABELS
from nodecwr.learners.mix import Mix
from nodecwr.learners.work import Sizes, within

DEFAULT_SHARE = 0.2
TRAINING_SHARE = 0.8  # of the shown labels, in five folds
BILLION = 1e9
# A billion units of work on the average task must take this share off the risk, at an effort of 1 and of 10.
PRICES = {"usual": 0.004, "further": 0.0002}
# One more weight always fits the labels that choose it a little better, so a smaller gain counts as none.
MIN_GAIN = 0.0005
NUM_GROUPS = 4  # of graphs, each of which is left out of the choice in turn


@dataclass
class Results:
    """These are one task's stored fits and estimated work, by candidate. Too costly a candidate has neither."""

    name: str
    graph_name: str
    fits: dict[str, StoredFit]
    work: dict[str, float]
    _risks: dict[frozenset[str], dict[str, float]] = field(default_factory=dict)

    def risk(self, candidates: Sequence[str], part: str) -> float:
        """Return the risk of the blend that the folds choose, on their nodes (`val`) or on the hidden ones (`test`)."""
        available = frozenset(candidates).intersection(self.fits)
        if available not in self._risks:
            self._risks[available] = self._blend_risks(sorted(available))
        return self._risks[available][part]

    def _blend_risks(self, candidates: list[str]) -> dict[str, float]:
        labels = {part: held_out.labels for part, held_out in next(iter(self.fits.values())).held_out.items()}
        if not candidates:
            log_shares = np.log(np.bincount(labels["val"]) + 1)[None]
            return {part: mean_chow_risk(log_shares, labels[part]) for part in ("val", "test")}
        logits = {part: [self.fits[name].scores[part].logits for name in candidates] for part in ("val", "test")}
        mix = Mix.fit(logits["val"], labels["val"])
        return {part: mean_chow_risk(mix.of(logits[part]), labels[part]) for part in logits}


def mean_chow_risk(logits: FloatArray, labels: IntArray) -> float:
    """Return the 0-d-1 risk of Chow's rule, averaged over every d from 0 to 1."""
    confidence = softmax(logits, axis=1).max(axis=1)
    is_wrong = logits.argmax(axis=1) != labels
    return float(np.mean((1 - confidence) ** 2 / 2 + is_wrong * confidence))


def read_tasks(folder: Path) -> Iterator[tuple[str, str, Graph]]:
    """Yield each task's name, its graph's name, and the graph with masks for the shown and the hidden labels."""
    if (folder / "tasks.csv").exists():
        table = pd.read_csv(folder / "tasks.csv")
    else:
        table = pd.DataFrame({"name": sorted(path.name for path in folder.iterdir() if path.is_dir())})
    defaults = {"share": DEFAULT_SHARE, "noise": 0.0, "options": ""}
    table = table.reindex(columns=["name", *defaults]).astype(object).fillna(defaults).drop_duplicates()

    options_parser = argparse.ArgumentParser()
    options_parser.add_argument("--link", action="append", default=argparse.SUPPRESS)
    for option in "--label", "--id", "--edges", "--features":
        options_parser.add_argument(option, default=argparse.SUPPRESS)
    for name, share, noise, options in table.itertuples(index=False):
        source = folder / name if (folder / name).exists() else name
        graph = nodecwr.load_graph(source, **vars(options_parser.parse_args(shlex.split(options))))
        random = np.random.default_rng(1)
        is_shown = (graph.y >= 0) & (random.random(graph.num_nodes) < share)
        is_flipped = is_shown & (random.random(graph.num_nodes) < noise)
        other_classes = (graph.y + random.integers(1, graph.num_classes, graph.num_nodes)) % graph.num_classes
        graph.y = np.where(is_flipped, other_classes, graph.y)
        graph.train_mask, graph.val_mask, graph.test_mask = is_shown, None, (graph.y >= 0) & ~is_shown
        graph_name = Path(name).stem
        yield f"{graph_name}-{100 * share:g}" + (f"-noise{100 * noise:g}" if noise else ""), graph_name, graph


def sweep_task(name: str, graph_name: str, graph: Graph, space: str, out: Path, max_work: float) -> Results:
    """Sweep the candidates that take no more than `max_work` on this task."""
    training_nodes = np.flatnonzero(graph.train_mask)[: round(TRAINING_SHARE * graph.train_mask.sum())]
    task = Task(0, graph.num_classes, Labelled(training_nodes, graph.y[training_nodes]), NO_LABELS)
    sizes = Sizes.of(Encoding.fit(graph).apply(graph), task)
    work = {cell.keys["method"]: within(cell.config, sizes, np.inf).work for cell in plan_sweep(space).cells}
    work = {method: estimate for method, estimate in work.items() if estimate <= max_work}

    document: dict[str, Any] = read_document(find_space(space))
    document["grid"]["method"] = list(work)
    document["cases"] = [case for case in document["cases"] if case["when"]["method"] in work]
    for case in document["cases"]:
        if "weight_decay" in case["base"]:
            case["base"]["weight_decay"] *= NOMINAL_LABELS / sizes.labels
    sweep = nodecwr.sweep(document, data=graph, out=out, name=name, inline=True)
    rows = sweep.results.query("status == 'ok'")
    fits = {method: sweep.stored_fit(fit) for method, fit in zip(rows["method"], rows["fit"], strict=True)}
    return Results(name, graph_name, fits, work)


def choose(tasks: Sequence[Results]) -> dict[str, list[tuple[str, float]]]:
    """Return the usual and the further candidates in order of worth, each with what it took off the risk."""
    remaining = sorted({candidate for task in tasks for candidate in task.fits})
    chosen: list[str] = []
    lists: dict[str, list[tuple[str, float]]] = {}
    for tier, price in PRICES.items():
        lists[tier] = []
        while remaining:
            gains = {candidate: _gain(tasks, chosen, candidate) for candidate in remaining}
            costs = {name: price * np.mean([task.work.get(name, 0) for task in tasks]) / BILLION for name in remaining}
            best = max(remaining, key=lambda candidate: gains[candidate] - costs[candidate])
            if gains[best] <= costs[best] + MIN_GAIN:
                break
            chosen.append(best)
            remaining.remove(best)
            lists[tier].append((best, gains[best]))
    return lists


def _gain(tasks: Sequence[Results], chosen: list[str], candidate: str) -> float:
    return 1 - gmean([task.risk([*chosen, candidate], "val") / task.risk(chosen, "val") for task in tasks])


def judge(tasks: Sequence[Results]) -> pd.DataFrame:
    """Return each task's risk on its hidden labels, under lists that were chosen without its graph."""
    graph_names = sorted({task.graph_name for task in tasks})
    rows = {}
    for group in range(NUM_GROUPS):
        left_out = graph_names[group::NUM_GROUPS]
        lists = choose([task for task in tasks if task.graph_name not in left_out])
        usual, further = ([name for name, _ in lists[tier]] for tier in PRICES)
        for task in (task for task in tasks if task.graph_name in left_out):
            rows[task.name] = {
                "usual": task.risk(usual, "test"),
                "with further": task.risk(usual + further, "test"),
                "all candidates": task.risk(list(task.fits), "test"),
                "best one in hindsight": min(task.risk([name], "test") for name in task.fits),
            }
    return pd.DataFrame(rows).T.sort_index()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--space", default="portfolio")
    parser.add_argument("--max-work", type=float, default=3, help="in billions; a costlier candidate is left out there")
    args = parser.parse_args()

    tasks = []
    for name, graph_name, graph in read_tasks(args.folder):
        tasks.append(sweep_task(name, graph_name, graph, args.space, args.out, args.max_work * BILLION))
        print(f"{name}: {len(tasks[-1].fits)} candidates", flush=True)
    for tier, picks in choose(tasks).items():
        print(f"\nThe {tier} candidates, with what each takes off the out-of-fold risk of those before it:")
        print(*(f"  {gain:6.1%}  {name}" for name, gain in picks), sep="\n", flush=True)

    risks = judge(tasks)
    print("\nThe risk on the hidden labels, of lists that were chosen on other graphs:")
    print(risks.round(4).to_string())
    print("\nAgainst the best one in hindsight, as a geometric mean:")
    print(risks.div(risks["best one in hindsight"], axis=0).apply(gmean).round(3).to_string())


if __name__ == "__main__":
    main()
