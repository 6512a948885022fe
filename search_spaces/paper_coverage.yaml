about: "The NodeCwR paper's coverage model: Tables 1 and 3."
seeds: 10
base:
  backbone: gat
  objective.penalty: 32
  objective.mix: 0.5
  lr: 5e-3
  weight_decay: 5e-4
  max_epochs: 10000
  patience: 100
grid:
  data: [cora, citeseer, pubmed]
  noise: [0, 0.1, 0.2]
  objective: [coverage, plain]
  smoothing: [0, 0.5]
  objective.coverage: &coverages [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
cases:
  # Not in the paper: one plain GAT per graph and noise level, cut at each of the same coverages.
  - when: {objective: plain}
    base: {smoothing: 0, rule.coverage: *coverages}
    rules: [coverage]
rules: [native, coverage]
