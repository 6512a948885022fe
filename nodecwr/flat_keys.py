"""These are the dotted keys that code at the edge has to name: YAML, the command line, CSV, MLflow and reports."""

# These are what a reject rule aims at, once a model is trained.
RULE_COST = "rule.cost"
RULE_COVERAGE = "rule.coverage"
RULE_RISK = "rule.risk"
RULE_DELTA = "rule.delta"

# These are what an objective trains a model for.
TRAINED_COST = "objective.cost"
TRAINED_COVERAGE = "objective.coverage"

# This is the number of the one split of the graph's own that all seeds of a cell follow.
PUBLISHED_SPLIT = "published_split"

# These are the letters that the papers use.
SYMBOLS = {TRAINED_COST: "d", TRAINED_COVERAGE: "c", "objective.penalty": "λ", "objective.mix": "α", "smoothing": "ε"}
