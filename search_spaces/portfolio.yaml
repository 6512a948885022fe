about: "The candidates for the default model, each in folds. `benchmarks/portfolio.py` chooses among them."
seeds: 1
base: {data: digits, folds: 5, rule.cost: 0.3, max_epochs: 300, monitor: calibrated, rescale: true}
grid:
  method:
    - label propagation
    - trees with known labels
    - random trees
    - small trees
    - large random trees
    - SIGN
    - wide SIGN
    - MLP
    - MLP with consistency
    - linear
    - APPNP with consistency
    - patient APPNP
    - robust APPNP
    - GAT with consistency
    - residual GCN
    - residual GAT
    - residual SAGE
    - deep SAGE
    - wide GCN
    - plain GCN
    - wide GAT
# Each weight_decay is for 1,000 labels. The script and the default model scale it to the labels that there are.
cases:
  - when: {method: label propagation}
    base: {backbone: propagation}
  - when: {method: trees with known labels}
    base: {backbone: trees, backbone.leaves: 10, backbone.rate: 0.08, backbone.reads_labels: true, patience: 20}
  - when: {method: random trees}
    base: {backbone: trees, backbone.leaves: 10, backbone.rate: 0.12, backbone.random_cuts: true, patience: 20}
  - when: {method: small trees}
    base: {backbone: trees, backbone.leaves: 4, backbone.rate: 0.04, backbone.columns: 0.15,
           backbone.reads_labels: true, patience: 50}
  - when: {method: large random trees}
    base: {backbone: trees, backbone.leaves: 31, backbone.rate: 0.04, backbone.columns: 0.15,
           backbone.random_cuts: true, backbone.reads_labels: true, patience: 40}
  - when: {method: SIGN}
    base: {backbone: sign, lr: 0.02, weight_decay: 5.0e-3, patience: 20}
  - when: {method: wide SIGN}
    base: {backbone: sign, backbone.hidden: 128, backbone.dropout: 0.5, lr: 0.01, weight_decay: 2.0e-3, patience: 30}
  - when: {method: MLP}
    base: {backbone: mlp, backbone.hidden: 32, lr: 0.02, weight_decay: 1.0e-3, patience: 30}
  - when: {method: MLP with consistency}
    base: {backbone: mlp, backbone.hidden: 32, consistency: 2, lr: 0.04, weight_decay: 1.0e-4, patience: 50}
  - when: {method: linear}
    base: {backbone: sage, backbone.layers: 1, backbone.dropout: 0.3, lr: 0.1, weight_decay: 1.0e-4, patience: 20}
  - when: {method: APPNP with consistency}
    base: {backbone: appnp, backbone.hidden: 32, backbone.steps: 6, backbone.teleport: 0.15,
           backbone.node_dropout: 0.3, consistency: 3, lr: 0.04, weight_decay: 1.5e-4, patience: 60}
  - when: {method: patient APPNP}
    base: {backbone: appnp, backbone.hidden: 32, backbone.node_dropout: 0.5, consistency: 3, lr: 0.06,
           weight_decay: 4.0e-4, patience: 100}
  - when: {method: robust APPNP}
    base: {backbone: appnp, backbone.hidden: 32, backbone.node_dropout: 0.5, loss: gce, consistency: 3, lr: 0.02,
           weight_decay: 2.0e-4, patience: 100}
  - when: {method: GAT with consistency}
    base: {backbone: gat, backbone.heads: 4, backbone.dropout: 0.5, consistency: 2, lr: 0.02, weight_decay: 3.0e-4,
           patience: 50}
  - when: {method: residual GCN}
    base: {backbone: gcn, backbone.hidden: 32, backbone.residual: true, lr: 0.02, weight_decay: 5.0e-4, patience: 30}
  - when: {method: residual GAT}
    base: {backbone: gat, backbone.heads: 4, backbone.residual: true, backbone.dropout: 0.4, lr: 0.02,
           weight_decay: 5.0e-4, patience: 30}
  - when: {method: residual SAGE}
    base: {backbone: sage, backbone.layers: 3, backbone.hidden: 32, backbone.residual: true, backbone.norm: batch,
           backbone.dropout: 0.3, backbone.labels: 0.6, lr: 0.02, weight_decay: 5.0e-4, patience: 30}
  - when: {method: deep SAGE}
    base: {backbone: sage, backbone.layers: 8, backbone.hidden: 16, backbone.residual: true, backbone.norm: batch,
           backbone.dropout: 0, backbone.labels: 0.7, lr: 0.04, weight_decay: 2.0e-3, patience: 50}
  - when: {method: wide GCN}
    base: {backbone: gcn, backbone.layers: 4, backbone.hidden: 128, backbone.residual: true, backbone.norm: batch,
           lr: 0.005, weight_decay: 4.0e-4, patience: 50}
  - when: {method: plain GCN}
    base: {backbone: gcn, backbone.layers: 4, backbone.hidden: 128, backbone.dropout: 0.2, lr: 0.005,
           weight_decay: 4.0e-4, patience: 30}
  - when: {method: wide GAT}
    base: {backbone: gat, backbone.hidden: 32, backbone.heads: 4, backbone.residual: true, backbone.norm: layer,
           backbone.dropout: 0.4, lr: 0.01, weight_decay: 1.0e-4, patience: 50}
rules: [chow]
