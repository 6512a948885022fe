about: "The loss study with few labels per class: Figure 2."
seeds: 10
base: {objective: plain, monitor: error, patience: 100, split: random, val_size: 500, test_size: 1000}
grid:
  data: [cora, citeseer, pubmed]
  backbone: [sgc, gcn, gat]
  loss: [ce, hinge, mse, mae]
  labels_per_class: [5, 10, 20, 30, 60]
cases:
  # Table III. These settings hold for Cora, CiteSeer and PubMed.
  - when: {backbone: gat}
    base: {lr: 5e-3, weight_decay: 5e-4, backbone.heads: 8, backbone.hidden: 8, backbone.dropout: 0.6, max_epochs: 10000}
  - when: {backbone: gcn}
    base: {lr: 1e-2, weight_decay: 5e-4, backbone.hidden: 16, backbone.dropout: 0.5, max_epochs: 500}
  - when: {backbone: sgc}
    base: {lr: 0.2, weight_decay: 5e-6, max_epochs: 500}
  - when: {backbone: [gat, gcn], loss: [mse, mae]}
    base: {lr: 1e-2, weight_decay: 5e-6}
  - when: {backbone: sgc, loss: [mse, mae]}
    base: {lr: 0.1, weight_decay: 0}
rules: [native]
