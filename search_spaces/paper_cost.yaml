about: "The NodeCwR paper's cost model: Tables 2 and 4 to 6."
seeds: 10
base: {backbone: gat, lr: 5e-3, weight_decay: 5e-4, max_epochs: 10000, patience: 100}
grid:
  data: [cora, citeseer, pubmed]
  noise: [0, 0.1, 0.2]
  objective: [cost, plain]
  smoothing: [0, 0.5]
  objective.cost: &cora [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 1]
cases:
  - when: {data: citeseer}
    grid:
      objective.cost: &citeseer [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.83, 1]
  - when: {data: pubmed}
    grid:
      objective.cost: &pubmed [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 1]

  # Not in the paper: one plain GAT per graph and noise level, with Chow's rule at each of the same costs.
  - when: {objective: plain}
    base: {smoothing: 0, rule.cost: *cora}
    rules: [chow]
  - when: {objective: plain, data: citeseer}
    base: {rule.cost: *citeseer}
  - when: {objective: plain, data: pubmed}
    base: {rule.cost: *pubmed}
rules: [native, chow]
