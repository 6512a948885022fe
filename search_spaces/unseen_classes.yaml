about: "Which score finds the nodes of classes that training never saw?"
seeds: 5
base:
  data: digits
  unseen_classes: 3
  backbone: gcn
  lr: 0.02
  rescale: true
  max_epochs: 300
  rule.score: [confidence, entropy, margin, energy]
  rule.coverage: 0.7
rules: [coverage]
