about: "NodeCwR-Cov: accuracy as the target coverage c moves."
seeds: 3
base: {backbone: gat, objective: coverage, objective.penalty: 32, objective.mix: 0.5, lr: 5e-3, weight_decay: 5e-4}
grid:
  data: [digits]
  smoothing: [0, 0.5]
  objective.coverage: [0.3, 0.5, 0.7, 0.9]
cases:
  - when: {data: digits}  # the first run should take about a minute
    base: {lr: 0.02, rescale: true, max_epochs: 500}
rules: [native, coverage]
