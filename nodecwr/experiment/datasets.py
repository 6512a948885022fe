"""A sweep's graphs and their splits, each read and hashed once."""

from collections.abc import Collection

from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.splits import Split, SplitConfig, make_split, require_labels
from nodecwr.experiment.fit_store import digest
from nodecwr.experiment.parcel import Parcel
from nodecwr.experiment.trial import Inputs, Problem


class Dataset:
    """`inputs` is what workers get. The labels of test and calibration nodes stay here, with the driver."""

    def __init__(self, graph: Graph, plugins: Collection[str] = (), set_aside: bool = False) -> None:
        require_labels(graph)
        self.graph, self.set_aside = graph, set_aside
        self.inputs = Inputs(Encoding.fit(graph).apply(graph), problems={}, parcel=Parcel(plugins))
        self.splits: dict[str, Split] = {}
        self._names: dict[tuple[SplitConfig, int, bool], str] = {}

    def problem(self, config: SplitConfig, seed: int, calibration: bool) -> str:
        """The hash of the graph and of one seed's nodes and labels, after the split and the noise."""
        if (asked := (config, seed, calibration)) not in self._names:
            self._names[asked] = self._new_problem(*asked)
        return self._names[asked]

    def _new_problem(self, config: SplitConfig, seed: int, calibration: bool) -> str:
        split = make_split(self.graph, config, seed, calibrated=calibration, set_aside=self.set_aside)
        task, arrays = split.task, self.inputs.graph
        nodes, labels = [task.train.nodes, *split.scored.values()], [own.labels for own in split.held_out.values()]
        name = digest(arrays.digest, arrays.x.shape, seed, task.classes, *nodes, task.train.labels, *labels)
        self.splits[name], self.inputs.problems[name] = split, Problem(task, split.scored)
        return name
