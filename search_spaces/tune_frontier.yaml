about: "Cost against coverage, both tuned: each objective's best trade-offs of accuracy against coverage."
seeds: 3
base: {backbone: gat}
grid:
  data: [digits]
  objective: [cost, coverage]
cases:
  - when: {data: digits}
    base: {rescale: true, max_epochs: 300}
tune:
  maximize: [val_accuracy, val_coverage]
  trials: 30
  seeds: 3
  params:
    objective.cost: {low: 0.05, high: 0.95}
    objective.coverage: {low: 0.1, high: 1}
    objective.penalty: {low: 4, high: 128, log: true}
    objective.mix: {low: 0.1, high: 0.9}
    smoothing: {low: 0, high: 0.6}
    lr: {low: 1e-3, high: 3e-2, log: true}
    weight_decay: {low: 1e-6, high: 5e-3, log: true}
rules: [native]
