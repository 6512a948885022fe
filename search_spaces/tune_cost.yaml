about: "Search ε, lr and weight decay of NodeCwR-Cost, for each d."
seeds: 5
base: {backbone: gat, objective: cost}
grid:
  data: [digits]
  objective.cost: [0.1, 0.3, 0.5]
cases:
  - when: {data: digits}
    base: {rescale: true, max_epochs: 300}
tune:
  minimize: val_risk
  trials: 20
  seeds: 3
  params:
    smoothing: {low: 0, high: 0.6}
    lr: {low: 1e-3, high: 3e-2, log: true}
    weight_decay: {low: 1e-6, high: 5e-3, log: true}
rules: [native, chow]
