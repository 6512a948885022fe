"""The saved view that each experiment is born with, in the form in which MLflow's UI saves its own."""

import json
import time
from collections.abc import Mapping

VIEW_KEY = "nodecwr"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_KEY}"
VIEW_NAME = "Accuracy against coverage"
CHARTS = [("test_coverage", "test_accuracy"), ("d", "test_risk"), ("c", "test_accuracy")]
COLOURS = {"cost": ("#0b5394", "#6fb7f0"), "coverage": ("#b8430b", "#f6b26b"), "plain": ("#444444", "#a0a0a0")}
PLUGIN_COLOURS = ("#00785a", "#6fd6b4")
TRAINING_MODE = "workflowType=machine_learning"  # or the UI opens on traces of language models
COLUMNS = ["test_accuracy", "test_coverage", "test_risk"]


def experiment_tags() -> dict[str, str]:
    charts = [
        {
            "uuid": f"{y}-{x}",
            "type": "SCATTER",
            "metricSectionId": VIEW_KEY,
            "xaxis": {"type": "METRIC", "key": x},
            "yaxis": {"type": "METRIC", "key": y},
        }
        for x, y in CHARTS
    ]
    state = {
        "runsHiddenMode": "SHOW_ALL",
        "selectedColumns": ["tags.`sweep`", *(f"metrics.`{name}`" for name in COLUMNS)],
        "compareRunSections": [{"uuid": VIEW_KEY, "name": VIEW_NAME, "display": True, "isReordered": True}],
        "isAccordionReordered": True,
        "compareRunCharts": charts,
    }
    view = {"name": VIEW_NAME, "createdAt": int(1000 * time.time()), "state": json.dumps(state)}
    return {
        "mlflow.experimentKind": "custom_model_development",
        VIEW_TAG: json.dumps(view),
    }


def run_colour(params: Mapping[str, str]) -> str:
    """One colour an objective, so that its points read as a curve, and one for the user's own code. Native is dark."""
    plugged_in = any(":" in params.get(part, "") for part in ("backbone", "loss"))
    native, other = PLUGIN_COLOURS if plugged_in else COLOURS.get(params["objective"], COLOURS["plain"])
    return native if params["rule"] == "native" else other


def chart_path(experiment_id: str) -> str:
    return f"/#/experiments/{experiment_id}/runs?{TRAINING_MODE}&viewStateShareKey={VIEW_KEY}&compareRunsMode=CHART"
