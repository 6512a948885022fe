"""`backbone=trees` is gradient-boosted trees on the columns of a node and of its neighbourhood.

`neighbourhoods` and `label_features` build the table, `boosting` trains on it, and `tree_program` runs the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.base_objective import Monitor
from nodecwr.core.config import EpochConfig
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.threads import run_in_threads
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.boosting import Boosted, LabelledTable, boost
from nodecwr.learners.label_features import class_shares, label_columns, num_label_columns
from nodecwr.learners.learner import Arrays, Fit, Learner, Scorer, StoredPart, score_in_chunks
from nodecwr.learners.neighbourhoods import Neighbourhoods
from nodecwr.learners.tree_program import TreeProgram

# The constants below were set by judgement.

# A label comes back to its own node after two hops, so a training row is built with its group's labels hidden. More
# groups hide fewer labels, and each costs a sparse product.
MASKING_GROUPS = 10
# Finding a split takes time for each bin of a column, and a few labels a class cannot tell many bins apart.
NODE_COLUMN_BINS = 255
OTHER_COLUMN_BINS = 63
MIN_BINS = 15
LABELS_PER_BIN = 4  # of each class
# Bins are placed from this many rows. Sorting all of a large table takes nearly as long as boosting.
BIN_SAMPLE_ROWS = 25_000
# Equal sums differ in their last bits with the order of the nodes, and a tree would split between them.
DECIMALS = 4
# With times, a label's weight halves with each such share of later labels. Less follows change sooner, but noisily.
HALF_LIFE_SHARE = 0.35


class TreeKeys(Part):
    """These are the `backbone.*` keys of the trees."""

    kind: Literal["trees"] = "trees"
    leaves: int = Field(15, ge=2, le=1024)
    rate: float = Field(0.06, gt=0, le=1)
    columns: float = Field(0.3, gt=0, le=1)
    random_cuts: bool = False
    reads_labels: bool = False
    routes: int = Field(16, ge=0)


class Trees(EpochConfig, Learner):
    """This learner trains `ensemble` forests for each task. An epoch is a round of boosting."""

    backbone: TreeKeys = TreeKeys()

    @property
    def monitor_used(self) -> Monitor:
        """What early stopping watches, which is always the validation log-loss."""
        return "loss"

    @property
    def trains_inductively(self) -> bool:
        """True, since the training rows are built from `graph.seen`."""
        return True

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        """Return the mean of the forests for each task."""
        return self.fit_each([self], graph, tasks, hardware, progress)[0]

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list[Fit]]:
        """Return each learner's fits. The forests train side by side, which gains more than LightGBM's own threads."""
        neighbourhoods = Neighbourhoods.of(graph.seen)
        jobs = []
        for learner in learners:
            for task in tasks:
                inputs = learner._inputs(neighbourhoods, class_shares(task), len(graph.routes))
                jobs += [partial(learner._boost, graph, inputs, task, replica) for replica in range(learner.ensemble)]
        forests = iter(run_in_threads(jobs, hardware.threads, progress))

        def next_fit(learner: Self, task: Task) -> Fit:
            ensemble = list(islice(forests, learner.ensemble))
            program = TreeProgram.of([forest.dump for forest in ensemble])
            inputs = learner._inputs(neighbourhoods, class_shares(task), len(graph.routes))
            return Fit(TreeScorer(learner, inputs, program), ensemble[0].best_round, ensemble[0].curve)

        return [[next_fit(learner, task) for task in tasks] for learner in learners]

    def restore(self, arrays: Arrays, features: int, classes: int) -> "TreeScorer":
        """Rebuild the scorer, after checking that its trees read only columns that exist."""
        num_routes = len(arrays.get("routes", ()))
        inputs = self._inputs(Neighbourhoods.restore(arrays, features), arrays["shares"].reshape(classes), num_routes)
        program = TreeProgram(arrays["steps"], arrays["columns"], arrays["values"])
        program.check(inputs.width, _num_outputs(classes))
        return TreeScorer(self, inputs, program)

    def _inputs(self, neighbourhoods: Neighbourhoods, shares: FloatArray, num_routes: int) -> "TreeInputs":
        return TreeInputs(neighbourhoods, shares, self.backbone.reads_labels, min(num_routes, self.backbone.routes))

    def _boost(
        self, graph: GraphArrays, inputs: "TreeInputs", task: Task, replica: int, threads: int, progress: Progress
    ) -> Boosted:
        rng = np.random.default_rng([task.seed, replica])
        shuffled = task.train[rng.permutation(len(task.train.nodes))]
        train = inputs.training_table(graph.seen, task.train, shuffled)
        val = None
        if len(task.val.nodes):
            val = inputs.table(graph, task.val.nodes, known=task.train), task.val.labels
        params = self._lightgbm_params(inputs, task, seed=int(rng.integers(2**31)))
        weights = None if graph.time is None else _recency_weights(graph.time[shuffled.nodes])
        if graph.monotone is not None and task.classes == 2:
            kept = inputs.neighbourhoods.kept
            params["monotone_constraints"] = np.pad(graph.monotone[kept], (0, inputs.width - len(kept))).tolist()
        return boost(
            params,
            train,
            val,
            max_rounds=self.max_epochs,
            patience=self.patience,
            threads=threads,
            progress=progress,
            weights=weights,
        )

    def _lightgbm_params(self, inputs: "TreeInputs", task: Task, seed: int) -> dict[str, Any]:
        num_labels = len(task.train.nodes)
        is_node_column = np.arange(inputs.width) < len(inputs.neighbourhoods.kept)
        max_bins = max(MIN_BINS, num_labels // (LABELS_PER_BIN * task.classes))
        bins = np.where(is_node_column, NODE_COLUMN_BINS, OTHER_COLUMN_BINS).clip(max=max_bins)
        return {
            "objective": "binary" if task.classes == 2 else "multiclass",
            "num_class": _num_outputs(task.classes),
            "num_leaves": self.backbone.leaves,
            "learning_rate": self.backbone.rate,
            "feature_fraction": self.backbone.columns,
            "extra_trees": self.backbone.random_cuts,
            "min_data_in_leaf": int(np.clip(num_labels // 30, 2, 20)),  # LightGBM's 20 allows few labels no split
            "lambda_l2": 1,  # or a rare class's leaves, whose curvature is near 0, take huge steps
            "max_bin_by_feature": bins.tolist(),
            "bin_construct_sample_cnt": BIN_SAMPLE_ROWS,
            "seed": seed,
        }


@dataclass(frozen=True)
class TreeInputs:
    """These turn a node into a row for the trees: its neighbourhood's columns, and perhaps its known labels'."""

    neighbourhoods: Neighbourhoods
    class_shares: FloatArray
    reads_labels: bool
    num_routes: int = 0

    @property
    def width(self) -> int:
        """The number of columns in the table."""
        if self.reads_labels:
            return self.neighbourhoods.width + num_label_columns(len(self.class_shares), self.num_routes)
        return self.neighbourhoods.width

    def table(self, graph: GraphArrays, nodes: IntArray, known: Labelled) -> FloatArray:
        """Return the table (nodes, `width`). The features' part is cached, since every fold's trees need it."""
        cache_key = self.neighbourhoods.kept, self.neighbourhoods.projection, nodes
        features = graph.feature_cache.get_or_compute("table", cache_key, partial(self._feature_columns, graph, nodes))
        if not self.reads_labels:
            return features
        labels = label_columns(graph, nodes, known, self.class_shares, self.num_routes)
        labels.round(DECIMALS, out=labels)
        return np.hstack([features, labels])

    def training_table(self, graph: GraphArrays, train: Labelled, shuffled: Labelled) -> LabelledTable:
        """Return the training rows and their labels in the order of `shuffled`. No row is built from its own label."""
        tables = []
        for nodes in np.array_split(shuffled.nodes, MASKING_GROUPS if self.reads_labels else 1):
            tables.append(self.table(graph, nodes, known=train.without(nodes)))
        return np.vstack(tables), shuffled.labels

    def _feature_columns(self, graph: GraphArrays, nodes: IntArray) -> FloatArray:
        table = self.neighbourhoods.table(graph, nodes)
        from_neighbours = table[:, self.neighbourhoods.num_columns :]
        from_neighbours.round(DECIMALS, out=from_neighbours)
        return table


@dataclass(frozen=True)
class TreeScorer(Scorer):
    """This scorer runs trained trees on the table that `inputs` builds. It needs no LightGBM."""

    learner: Trees
    inputs: TreeInputs
    program: TreeProgram

    def reads_labels(self) -> bool:
        """Return whether the table has columns for the known labels."""
        return self.inputs.reads_labels

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        """Return the trees' logits for the nodes, always on the CPU."""
        num_classes = len(self.inputs.class_shares)

        def score_chunk(chunk: IntArray) -> Scores:
            outputs = self.program.run(self.inputs.table(graph, chunk, known), _num_outputs(num_classes))
            if num_classes == 2:
                return Scores(np.hstack([-outputs / 2, outputs / 2]))
            return Scores(outputs)

        return score_in_chunks(score_chunk, graph, nodes)

    def describe(self) -> str:
        """Return the method's name, and say whether it reads labels."""
        if self.inputs.neighbourhoods.mean_hops is not None and self.learner.backbone.random_cuts:
            return "trees (random cuts)"  # with times, both kinds of trees in the default model read no labels
        return "trees (known labels)" if self.reads_labels() else "trees"

    def parts(self) -> list[StoredPart]:
        """Return the learner, with the arrays of the program and of the inputs together."""
        arrays = self.program.to_arrays() | self.inputs.neighbourhoods.to_arrays()
        arrays["shares"] = self.inputs.class_shares
        if self.inputs.num_routes:
            arrays["routes"] = np.arange(self.inputs.num_routes)
        return [StoredPart(self.learner, arrays)]


def _recency_weights(times: FloatArray) -> FloatArray:
    """Return weights with mean 1, which fall with the share of the labels that are later."""
    later_share = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
    weights = 0.5 ** (later_share / HALF_LIFE_SHARE)
    return weights / weights.mean()


def _num_outputs(num_classes: int) -> int:
    """For two classes, LightGBM's only output is the log-odds of the second."""
    return 1 if num_classes == 2 else num_classes
