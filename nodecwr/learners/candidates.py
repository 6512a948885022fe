"""These are the default model's candidates, in order of worth.

Except for SIGN, `benchmarks/portfolio.py` chose those for static graphs from the search space `portfolio`, in which
they have the same names and keys. docs/default-model.md gives the result. Their allowances were set by judgement.
"""

from nodecwr.learners.portfolio import Candidate, Portfolio

# A candidate's `weight_decay` is for this many labels. It falls as they grow, as a prior does against the data.
NOMINAL_LABELS = 1_000

SIGN = Candidate("SIGN", 0.1, {"backbone": "sign", "lr": 0.02, "weight_decay": 0.005, "patience": 20}, needs_edges=True)

STATIC = Portfolio(
    usual=[
        Candidate(
            "random trees",
            0.2,
            {
                "backbone": "trees",
                "backbone.leaves": 10,
                "backbone.rate": 0.12,
                "backbone.random_cuts": True,
                "patience": 20,
            },
        ),
        Candidate(
            "APPNP with consistency",
            0.2,
            {
                "backbone": "appnp",
                "backbone.hidden": 32,
                "backbone.steps": 6,
                "backbone.teleport": 0.15,
                "backbone.node_dropout": 0.3,
                "consistency": 3,
                "lr": 0.04,
                "weight_decay": 0.00015,
                "patience": 60,
            },
            needs_edges=True,
            is_ensemble=True,
        ),
        Candidate(
            "deep SAGE",
            0.25,
            {
                "backbone": "sage",
                "backbone.layers": 8,
                "backbone.hidden": 16,
                "backbone.residual": True,
                "backbone.norm": "batch",
                "backbone.dropout": 0,
                "backbone.labels": 0.7,
                "lr": 0.04,
                "weight_decay": 0.002,
                "patience": 50,
            },
            needs_edges=True,
        ),
        Candidate("label propagation", 0.1, {"backbone": "propagation"}, needs_edges=True),
        Candidate(
            "trees with known labels",
            0.3,
            {
                "backbone": "trees",
                "backbone.leaves": 10,
                "backbone.rate": 0.08,
                "backbone.reads_labels": True,
                "patience": 20,
            },
        ),
        Candidate(
            "MLP with consistency",
            0.1,
            {
                "backbone": "mlp",
                "backbone.hidden": 32,
                "consistency": 2,
                "lr": 0.04,
                "weight_decay": 0.0001,
                "patience": 50,
            },
        ),
        Candidate(
            "robust APPNP",
            0.1,
            {
                "backbone": "appnp",
                "backbone.hidden": 32,
                "backbone.node_dropout": 0.5,
                "loss": "gce",
                "consistency": 3,
                "lr": 0.02,
                "weight_decay": 0.0002,
                "patience": 100,
            },
            needs_edges=True,
            is_ensemble=True,
        ),
        Candidate(
            "MLP",
            0.1,
            {"backbone": "mlp", "backbone.hidden": 32, "lr": 0.02, "weight_decay": 0.001, "patience": 30},
            is_ensemble=True,
        ),
        # The script's graphs were all small. On a large one, only SIGN can afford every label's whole neighbourhood.
        SIGN,
    ],
    further=[
        Candidate(
            "plain GCN",
            0.2,
            {
                "backbone": "gcn",
                "backbone.layers": 4,
                "backbone.hidden": 128,
                "backbone.dropout": 0.2,
                "lr": 0.005,
                "weight_decay": 0.0004,
                "patience": 30,
            },
            needs_edges=True,
        ),
        Candidate(
            "GAT with consistency",
            0.1,
            {
                "backbone": "gat",
                "backbone.heads": 4,
                "backbone.dropout": 0.5,
                "consistency": 2,
                "lr": 0.02,
                "weight_decay": 0.0003,
                "patience": 50,
            },
            needs_edges=True,
        ),
        Candidate(
            "residual GAT",
            0.1,
            {
                "backbone": "gat",
                "backbone.heads": 4,
                "backbone.residual": True,
                "backbone.dropout": 0.4,
                "lr": 0.02,
                "weight_decay": 0.0005,
                "patience": 30,
            },
            needs_edges=True,
        ),
        Candidate(
            "residual SAGE",
            0.1,
            {
                "backbone": "sage",
                "backbone.layers": 3,
                "backbone.hidden": 32,
                "backbone.residual": True,
                "backbone.norm": "batch",
                "backbone.dropout": 0.3,
                "backbone.labels": 0.6,
                "lr": 0.02,
                "weight_decay": 0.0005,
                "patience": 30,
            },
            needs_edges=True,
        ),
    ],
)

# With times, the features hold the histories and the known labels, so no candidate reads labels itself. Such tables
# are wide, and the trees lead on them. These were chosen by hand, on the tasks that docs/time.md lists.
IN_TIME = Portfolio(
    usual=[
        Candidate(
            "trees",
            0.4,
            {
                "backbone": "trees",
                "backbone.leaves": 10,
                "backbone.rate": 0.07,
                "backbone.columns": 0.5,
                "patience": 30,
            },
        ),
        Candidate(
            "random trees",
            0.4,
            {
                "backbone": "trees",
                "backbone.leaves": 20,
                "backbone.rate": 0.08,
                "backbone.columns": 0.5,
                "backbone.random_cuts": True,
                "patience": 30,
            },
        ),
        SIGN,
        Candidate(
            "MLP",
            0.1,
            {"backbone": "mlp", "backbone.hidden": 32, "lr": 0.02, "weight_decay": 0.001, "patience": 30},
            is_ensemble=True,
        ),
    ],
    work_per_label=2e6,
)
