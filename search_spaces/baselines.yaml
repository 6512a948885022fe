about: "Both NodeCwR models, softmax response and the default of `fit`, on one risk-coverage plot."
seeds: 3
grid:
  data: [digits]
  method: [NodeCwR-Cost, NodeCwR-Cov, softmax-response, default]
cases:
  - when: {method: NodeCwR-Cost}
    base: {backbone: gat, objective: cost}
    grid: {objective.cost: [0.3, 0.5, 0.7, 0.85]}
  - when: {method: NodeCwR-Cov}
    base: {backbone: gat, objective: coverage}
    grid: {objective.coverage: [0.3, 0.5, 0.7, 0.9]}
  - when: {method: softmax-response}
    base: {backbone: gat, objective: plain}
  - when: {data: digits, method: [NodeCwR-Cost, NodeCwR-Cov, softmax-response]}
    base: {lr: 0.02, rescale: true, max_epochs: 500}
  - when: {method: default}
    base: {backbone: auto}
  - when: {method: [softmax-response, default]}  # one fit serves every cost and coverage
    base: {rule.cost: [0.3, 0.5, 0.7, 0.85], rule.coverage: [0.3, 0.5, 0.7, 0.9]}
    rules: [chow, coverage]
rules: [native]
