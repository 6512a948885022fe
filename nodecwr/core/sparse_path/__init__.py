"""The sparse path speeds up a user's torch module on the CPU, where the graph's features are sparse.

The module is given `x` as a sparse tensor (`features`), and PyG's `GCNConv` and `GATConv` inside it pass their messages
without a tensor of one row for each edge (`layers`). The results, random draws included, are those of the dense path
apart from rounding. `backbones.module_probe` checks that on each module before it relies on it.
"""
