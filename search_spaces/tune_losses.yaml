about: "Search lr and weight decay for each backbone and loss, with 30% of training labels flipped."
seeds: 5
base: {objective: plain, monitor: error, noise: 0.3, max_epochs: 500}
grid:
  data: [digits]
  backbone: [sgc, gcn, gat]
  loss: [ce, hinge, mse, mae]
cases:
  # The untuned settings are those of the loss study's Table III for the citation graphs.
  - when: {backbone: gat}
    base: {lr: 5e-3, weight_decay: 5e-4, max_epochs: 10000}
  - when: {backbone: gcn}
    base: {lr: 1e-2, weight_decay: 5e-4, backbone.hidden: 16, backbone.dropout: 0.5}
  - when: {backbone: sgc}
    base: {lr: 0.2, weight_decay: 5e-6}
  - when: {backbone: [gat, gcn], loss: [mse, mae]}
    base: {lr: 1e-2, weight_decay: 5e-6}
  - when: {backbone: sgc, loss: [mse, mae]}
    base: {lr: 0.1, weight_decay: 0}
  - when: {data: digits}
    base: {rescale: true, max_epochs: 200}
tune:
  minimize: val_error
  trials: 15
  seeds: 3
  params:
    lr: {low: 1e-3, high: 0.5, log: true}
    weight_decay: {low: 1e-7, high: 5e-3, log: true}
rules: [native]
