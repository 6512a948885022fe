"""`backbone=trees`: LightGBM on the columns of a node and of its neighbourhood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import Hardware
from nodecwr.core.settings import Part
from nodecwr.core.threads import side_by_side
from nodecwr.core.types import NO_LABELS, FloatArray, IntArray, Labelled, Progress, Scores, Task
from nodecwr.learners.learner import NETWORKS_ONLY, Arrays, Fit, Learner, Scorer, StoredPart, in_chunks
from nodecwr.learners.neighbourhoods import Neighbourhoods
from nodecwr.learners.propagation import class_shares, label_columns
from nodecwr.learners.tree_program import TreeProgram

TURNS = 10  # a label comes back to its node after two hops, so a training row sees none of its own tenth
FEWEST_BINS, LABELS_A_BIN = 15, 4
BIN_SAMPLE = 25_000  # rows; sorting all of a large table to place its bins takes nearly as long as boosting


class TreeKeys(Part):
    kind: Literal["trees"] = "trees"
    leaves: int = Field(15, ge=2, le=1024)
    rate: float = Field(0.06, gt=0, le=1)
    columns: float = Field(0.3, gt=0, le=1)
    random_cuts: bool = False
    reads_labels: bool = False


class Trees(Learner):
    """An epoch is a round of boosting, and stopping watches the validation log-loss."""

    backbone: TreeKeys = TreeKeys()
    sets_itself: ClassVar = NETWORKS_ONLY

    def fit(self, graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress) -> list[Fit]:
        return self.fit_each([self], graph, tasks, hardware, progress)[0]

    @classmethod
    def fit_each(
        cls, learners: Sequence[Self], graph: GraphArrays, tasks: Sequence[Task], hardware: Hardware, progress: Progress
    ) -> list[list[Fit]]:
        """Side by side, since LightGBM's own threads gain little on a small table."""
        reader = Neighbourhoods.of(graph.seen)
        jobs = [partial(one._boost, graph, reader, task, n) for one in learners for task in tasks for n in one._members]
        boosted = iter(side_by_side(jobs, hardware.threads, progress))

        def fit_of(one: Self, task: Task) -> Fit:
            dumps, rounds, curves = zip(*islice(boosted, one.ensemble), strict=True)
            return Fit(Forest(one, reader, class_shares(task), TreeProgram.of(dumps)), rounds[0], curves[0])

        return [[fit_of(one, task) for task in tasks] for one in learners]

    @property
    def trains_inductively(self) -> bool:
        return True

    @property
    def _members(self) -> range:
        return range(self.ensemble)

    def _boost(
        self, graph: GraphArrays, reader: Neighbourhoods, task: Task, member: int, threads: int, progress: Progress
    ) -> tuple[dict[str, Any], int, FloatArray]:
        """The trees up to the best round, its number, and the curve."""
        import lightgbm  # slow to import

        random, keys, train = np.random.default_rng([task.seed, member]), self.backbone, task.train
        table = partial(self.table, reader, class_shares(task))
        turns = np.array_split(random.permutation(len(train.nodes)), TURNS if keys.reads_labels else 1)
        rows = np.vstack([table(graph.seen, train.nodes[own], train.without(train.nodes[own])) for own in turns])
        goal = {"objective": "binary"} if task.classes == 2 else {"objective": "multiclass", "num_class": task.classes}
        # Finding a cut takes time for each bin, and a few labels a class cannot tell many apart.
        bins = np.where(np.arange(rows.shape[1]) < len(reader.kept), 255, 63)
        bins = bins.clip(max=max(FEWEST_BINS, len(rows) // (LABELS_A_BIN * task.classes)))
        settings = goal | {
            "num_leaves": keys.leaves,
            "learning_rate": keys.rate,
            "feature_fraction": keys.columns,
            "extra_trees": keys.random_cuts,
            "min_data_in_leaf": int(np.clip(len(train.nodes) // 30, 2, 20)),
            "lambda_l2": 1,  # or a rare class's leaves, whose curvature is near 0, take huge steps
            "max_bin_by_feature": bins.tolist(),
            "bin_construct_sample_cnt": BIN_SAMPLE,
            "seed": int(random.integers(2**31)),
            "num_threads": threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        data, watched = lightgbm.Dataset(rows, train.labels[np.concatenate(turns)]), []
        losses = dict[str, dict[str, list[float]]]()
        callbacks: list[Callable] = [lambda state: progress((state.iteration + 1) / self.max_epochs)]
        if len(task.val.nodes):
            watched = [data, data.create_valid(table(graph, task.val.nodes, train), task.val.labels)]
            callbacks += [lightgbm.record_evaluation(losses), lightgbm.early_stopping(self.patience, verbose=False)]
        booster = lightgbm.train(settings, data, self.max_epochs, watched, callbacks=callbacks)
        curve = np.array([loss for own in losses.values() for loss in own.values()], np.float32).T
        return booster.dump_model(), booster.best_iteration, curve

    def table(
        self, reader: Neighbourhoods, shares: FloatArray, graph: GraphArrays, nodes: IntArray, known: Labelled
    ) -> FloatArray:
        given = reader.kept, reader.projection, nodes
        table = graph.of_features.recall("table", given, lambda: _rounded(reader.table(graph, nodes), reader.columns))
        if self.backbone.reads_labels:
            return np.hstack([table, _rounded(label_columns(graph, nodes, known, shares))])
        return table

    def restore(self, arrays: Arrays, features: int, classes: int) -> "Forest":
        reader = Neighbourhoods.restore(arrays, features)
        program = TreeProgram(arrays["steps"], arrays["columns"], arrays["values"])
        program.check(reader.width + self.backbone.reads_labels * 2 * (classes + 1), _outputs(classes))
        return Forest(self, reader, arrays["shares"].reshape(classes), program)


@dataclass(frozen=True)
class Forest(Scorer):
    trees: Trees
    reader: Neighbourhoods
    shares: FloatArray
    program: TreeProgram

    def reads_labels(self) -> bool:
        return self.trees.backbone.reads_labels

    def scores(
        self, graph: GraphArrays, nodes: IntArray | None = None, device: str = "cpu", known: Labelled = NO_LABELS
    ) -> Scores:
        def of_chunk(own: IntArray) -> Scores:
            table = self.trees.table(self.reader, self.shares, graph, own, known)
            raw = self.program.run(table, _outputs(len(self.shares)))
            return Scores(np.hstack([-raw / 2, raw / 2]) if len(self.shares) == 2 else raw)

        return in_chunks(of_chunk, graph, nodes)

    def describe(self) -> str:
        return "trees" + " (known labels)" * self.reads_labels()

    def parts(self) -> list[StoredPart]:
        return [StoredPart(self.trees, vars(self.program) | vars(self.reader) | {"shares": self.shares})]


def _rounded(table: FloatArray, first: int = 0) -> FloatArray:
    """Equal sums differ in their last bits with the order of the nodes, and a tree would cut between them."""
    table[:, first:].round(4, out=table[:, first:])
    return table


def _outputs(classes: int) -> int:
    return 1 if classes == 2 else classes
