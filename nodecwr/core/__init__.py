"""This package trains networks on graphs that are held as arrays. To read it, start from `training.py`.

| Subject | Modules |
|---|---|
| What goes in | `types`, `arrays` for the graph, and `settings` and `config` for the keys |
| What a step reads of the graph | `subgraph`, `views`, `graph_sample` |
| The network | `backbones`, which are built from `ops`, and their initial `weights` |
| What is minimised | `losses` and `objectives`, on `base_loss` and `base_objective`, and `consistency` |
| The loop | `passes` groups the replicas, `training` runs them, and `stopping` and `monitors` end them |
| Hardware | `devices`, `probe`, `compile`, `cuda_graph`, `memory`, `malloc`, `threads`, `library_threads`, `forks` |
| Users' code | `plugins`, `plugin_*`, `objective_*`, `module_*`, `untrained_parameters`, `sparse_path` |

A replica is one network among several that train together, and a pass is one such run of training. A probe is a small
run on made-up data, or on a copy that is thrown away, which finds out whether something works before it is relied on.
"""
