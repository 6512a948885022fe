about: "The loss study under label noise: Table I and Figures 1 and 3."
seeds: 10
base: {objective: plain, monitor: error, patience: 100}
grid:
  data: [cora, citeseer, pubmed, dblp, wikics]
  backbone: [sgc, gcn, gat]
  loss: [ce, hinge, mse, mae]
  noise: [0, 0.1, 0.2, 0.3, 0.4, 0.5]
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

  - when: {data: dblp}
    base: {split: random, train_size: 800, val_size: 400}
  - when: {data: dblp, backbone: gat, loss: [mse, mae]}
    base: {lr: 5e-3}
  - when: {data: dblp, backbone: gcn, loss: [mse, mae]}
    base: {lr: 0.1}
  - when: {data: dblp, backbone: sgc, loss: [mse, mae]}
    base: {lr: 0.3}

  - when: {data: wikics, backbone: gat}
    base: {lr: 7e-3, backbone.heads: 5, backbone.hidden: 14}
  - when: {data: wikics, backbone: gcn}
    base: {lr: 2e-2, weight_decay: 0, backbone.hidden: 33}
  - when: {data: wikics, loss: [mse, mae]}
    base: {lr: 5e-3, weight_decay: 0}
rules: [native]
