about: "What `fit` trains, folds included. Seed 0 has the metrics of `fit --cost 0.3`."
seeds: 3
base:
  data: digits
  backbone: auto
  split: fit
  folds: auto
  rule.cost: 0.3
rules: [chow]
