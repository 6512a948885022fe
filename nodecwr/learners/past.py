"""With times, a learner trains on a graph from which all that came after its labels is gone.

No edge leads back in time, so the later nodes could change no training node's inputs. But batch statistics, the
consistency loss and the trees' reduction of the features would read them.
"""

from dataclasses import replace

import numpy as np

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import IntArray, Labelled, Task


def cut_to_past(graph: GraphArrays, task: Task) -> tuple[GraphArrays, Task]:
    """Return the graph up to the task's latest validation node, and the task in its rows.

    The graph's `seen` ends with the latest training node. Without edges, it has only the nodes that have a label.
    """
    assert graph.time is not None
    if graph.edge_index.size:
        last_trained = graph.time[task.train.nodes].max()
        last_validated = graph.time[task.val.nodes].max(initial=last_trained)
        seen: IntArray = np.flatnonzero(graph.time <= last_trained)
        later: IntArray = np.flatnonzero((graph.time > last_trained) & (graph.time <= last_validated))
    else:
        seen = task.train.nodes
        later = task.val.nodes
    nodes = np.concatenate([seen, later])
    row_of_node = np.full(graph.num_nodes, -1, np.int32)
    row_of_node[nodes] = np.arange(len(nodes))

    def cut() -> GraphArrays:
        return replace(graph.subgraph(nodes), earlier=graph.subgraph(seen) if len(later) else None)

    def in_rows(labelled: Labelled) -> Labelled:
        return Labelled(row_of_node[labelled.nodes].astype(np.int64), labelled.labels)

    # Seeds with one split get the same object, and so train in one pass.
    past = graph.feature_cache.get_or_compute("past", (seen, later), cut)
    return past, replace(task, train=in_rows(task.train), val=in_rows(task.val))
