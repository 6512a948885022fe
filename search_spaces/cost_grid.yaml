about: "NodeCwR-Cost: accuracy, coverage and risk as the cost of rejection d moves."
seeds: 3
base: {backbone: gat, objective: cost, lr: 5e-3, weight_decay: 5e-4}
grid:
  data: [digits]
  smoothing: [0, 0.5]
  objective.cost: [0.2, 0.35, 0.5, 0.8, 1]
cases:
  - when: {data: digits}
    base: {lr: 0.02, rescale: true, max_epochs: 500}  # the first run should take about a minute
    grid: {objective.cost: [0.05, 0.2, 0.4, 0.6, 0.8]}
rules: [native, chow]
