"""The saved views of an experiment, in the form in which MLflow's UI saves its own."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

VIEW_KEY = "nodecwr"
TRAINING_MODE = "workflowType=machine_learning"  # or the UI opens on traces of language models
COLOURS = {"cost": ("#0b5394", "#6fb7f0"), "coverage": ("#b8430b", "#f6b26b"), "plain": ("#444444", "#a0a0a0")}
PLUGIN_COLOURS = ("#00785a", "#6fd6b4")
TEST_CHARTS = [("test_coverage", "test_accuracy"), ("d", "test_risk"), ("c", "test_accuracy")]
CURVES = ("train_objective", "val_monitor")
CHART_HEIGHT = 420  # with the page's own headings, this fills a window 800 pixels high

Json = dict[str, Any]


class View(NamedTuple):
    """`tag` is the experiment's tag that holds it, and `state` what the UI restores."""

    tag: str
    name: str
    state: Json

    def to_json(self) -> str:
        return json.dumps({"name": self.name, "createdAt": int(1000 * time.time()), "state": json.dumps(self.state)})

    def is_among(self, tags: Mapping[str, str]) -> bool:
        return self.tag in tags and json.loads(tags[self.tag]).get("state") == json.dumps(self.state)


def _charts(heading: str, charts: list[Json]) -> Json:
    """Every loaded run on these charts, and then on the learning curves."""
    sections = {heading: charts, "Learning curves": [_line(name) for name in CURVES]}
    # One chart a row: of MLflow's usual three, a laptop's window leaves each plot 44 pixels.
    layout = {"display": True, "isReordered": True, "columns": 1, "cardHeight": CHART_HEIGHT}
    return {
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [{"uuid": f"{VIEW_KEY} {name}", "name": name, **layout} for name in sections],
        "compareRunCharts": [
            chart | {"uuid": f"{VIEW_KEY} {name} {place}", "metricSectionId": f"{VIEW_KEY} {name}"}
            for name, own in sections.items()
            for place, chart in enumerate(own)
        ],
    }


def _scatter(x: str, y: str) -> Json:
    return {"type": "SCATTER", "xaxis": {"type": "METRIC", "key": x}, "yaxis": {"type": "METRIC", "key": y}}


def _line(metric: str) -> Json:
    return {"type": "LINE", "metricKey": metric, "xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}


def _columns(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]


CELLS = View(
    f"mlflow.sharedViewState.{VIEW_KEY}",
    "Accuracy against coverage",
    {
        **_charts("Test nodes", [_scatter(*axes) for axes in TEST_CHARTS]),
        "searchFilter": "params.rule != ''",  # no trials: they would use up the runs that the UI loads
        "selectedColumns": ["tags.`sweep`", *_columns("metrics", ["test_accuracy", "test_coverage", "test_risk"])],
    },
)


def search_view(search: str, name: str, params: Sequence[str], goal: Sequence[str], maximize: bool) -> View:
    """A search's trials, the best first. In any order but by date MLflow lists them, unfolded, and so draws them."""
    parallel = {"type": "PARALLEL", "selectedParams": list(params), "selectedMetrics": ["epochs", *goal]}
    state = {
        "searchFilter": f"tags.search = '{search}'",
        "orderByKey": f"metrics.`{goal[0]}`",
        "orderByAsc": not maximize,
        "selectedColumns": [*_columns("params", ["state", *params]), *_columns("metrics", ["epochs", *goal])],
    }
    trade_off = [_scatter(goal[1], goal[0])] if goal[1:] else []
    return View(f"{CELLS.tag}-{search}", name, state | _charts("Trials", [parallel, *trade_off]))


def run_colour(params: Mapping[str, str]) -> str:
    """One colour an objective, so that its points read as a curve, and one for the user's own code. Native is dark."""
    plugged_in = any(":" in params.get(part, "") for part in ("backbone", "loss", "objective", "rule.score"))
    native, other = PLUGIN_COLOURS if plugged_in else COLOURS.get(params["objective"], COLOURS["plain"])
    return native if params["rule"] == "native" else other


def chart_path(experiment_id: int) -> str:
    return f"/#/experiments/{experiment_id}/runs?{TRAINING_MODE}&compareRunsMode=CHART"
