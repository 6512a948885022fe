about: "How small are the 90% prediction sets of LAC, APS and DAPS, with a GCN and with the default model?"
seeds: 5
base:
  data: digits
  split: random
  labels_per_class: 20
  rule.alpha: 0.1
  rule.set_score: [lac, aps, daps]
grid:
  backbone: [gcn, auto]
cases:
  - when: {backbone: gcn}
    base: {lr: 0.02, rescale: true, max_epochs: 300}
rules: [conformal]
