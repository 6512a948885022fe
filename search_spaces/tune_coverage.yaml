about: "Search λ, α, ε, lr and weight decay of NodeCwR-Cov, for each c."
seeds: 5
base: {backbone: gat, objective: coverage}
grid:
  data: [digits]
  objective.coverage: [0.5, 0.7, 0.9]
cases:
  - when: {data: digits}
    base: {rescale: true, max_epochs: 300}
tune:
  minimize: val_selective_error  # the error among answers, at the cell's coverage
  trials: 20
  seeds: 3
  params:
    objective.penalty: {low: 4, high: 128, log: true}
    objective.mix: {low: 0.1, high: 0.9}
    smoothing: {low: 0, high: 0.6}
    lr: {low: 1e-3, high: 3e-2, log: true}
    weight_decay: {low: 1e-6, high: 5e-3, log: true}
rules: [native, coverage]
