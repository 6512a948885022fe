"""A sweep's graphs and their splits, each read and hashed once."""

from collections.abc import Collection
from dataclasses import replace

from nodecwr.core.arrays import GraphArrays
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.inductive import Induced
from nodecwr.data.splits import Split, SplitConfig, make_split, require_labels
from nodecwr.experiment.executors.plugin_payload import Parcel
from nodecwr.experiment.store.fits import digest
from nodecwr.experiment.trial import Inputs, Problem


class Dataset:
    """`inputs` is what workers get. The labels of test and calibration nodes stay here, with the driver."""

    def __init__(self, graph: Graph, plugins: Collection[str] = (), set_aside: bool = False) -> None:
        require_labels(graph)
        self.graph, self.set_aside = graph, set_aside
        self.inputs = Inputs(problems={}, parcel=Parcel(plugins))
        self.arrays = Encoding.fit(graph).apply(graph)
        self.splits: dict[str, Split] = {}
        self._names: dict[tuple[SplitConfig, int, bool], str] = {}
        self._induced: dict[str, tuple[Induced, GraphArrays]] = {}

    def problem(self, config: SplitConfig, seed: int, calibration: bool) -> str:
        """The hash of the graph and of one seed's nodes and labels, after the split and the noise."""
        if (asked := (config, seed, calibration)) not in self._names:
            self._names[asked] = self._new_problem(*asked)
        return self._names[asked]

    def _new_problem(self, config: SplitConfig, seed: int, calibration: bool) -> str:
        split = make_split(self.graph, config, seed, calibrated=calibration, set_aside=self.set_aside)
        task, arrays = split.task, self.arrays
        problem = Problem(arrays, task, arrays, task.train, split.scored)
        if config.inductive:
            induced, arrays = self._induce(split)
            problem = replace(problem, graph=induced.arrays, task=induced.renumbered(task), whole=arrays)
        nodes, labels = [task.train.nodes, *split.scored.values()], [own.labels for own in split.held_out.values()]
        graphs = [own.digest for own in (arrays, problem.graph, problem.graph.seen)]
        name = digest(graphs, arrays.x.shape, seed, task.classes, *nodes, task.train.labels, *labels)
        self.splits[name], self.inputs.problems[name] = split, problem
        return name

    def _induce(self, split: Split) -> tuple[Induced, GraphArrays]:
        """With the whole graph in its encoding. Seeds that hold out the same nodes share both, and so a pass."""
        if (name := digest(*(own.nodes for own in split.held_out.values()))) not in self._induced:
            induced = Induced.of(self.graph, split)
            self._induced[name] = induced, induced.encoding.apply(self.graph)
        return self._induced[name]
