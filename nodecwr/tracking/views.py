"""A view chooses the runs, columns and charts that MLflow's UI shows for an experiment.

Views are saved as tags of the experiment, in the form in which the UI saves its own. They are plain data, so a UI that
no longer knows the form just shows its usual table.
"""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

Json = dict[str, Any]

# Without this in a link, the UI opens on the traces of language models.
WORKFLOW_TYPE = "machine_learning"
EXPERIMENTS_FRAGMENT = f"#/experiments?workflowType={WORKFLOW_TYPE}"
# A pruned trial was measured on one seed, and perhaps early. Its metrics have this prefix, so that no list that is
# sorted by a goal puts it above the winner. Every trial has its goals under the prefix too, for the chart of them all.
LAST_STAGE_PREFIX = "last_"

CELLS_KEY = "nodecwr"
CURVE_METRICS = ("train_objective", "val_monitor")
CHART_HEIGHT = 420  # with the page's own headings, this fills a window that is 800 pixels high
_TAG_PREFIX = "mlflow.sharedViewState."
_SEARCH_KEY_PREFIX = f"{CELLS_KEY}-"


class Shades(NamedTuple):
    """An objective has one colour, in a dark and a light shade."""

    dark: str
    light: str


OBJECTIVE_SHADES = {
    "cost": Shades("#0b5394", "#6fb7f0"),
    "coverage": Shades("#b8430b", "#f6b26b"),
    "plain": Shades("#444444", "#a0a0a0"),
}
PLUGIN_SHADES = Shades("#00785a", "#6fd6b4")


@dataclass(frozen=True)
class View:
    """A view has a name for the UI's menu, and the state that it restores. It shows one search, or else the cells."""

    name: str
    state: Json
    search_identity: str = ""

    @property
    def key(self) -> str:
        """The name by which MLflow knows the view, which is unique in its experiment."""
        return _SEARCH_KEY_PREFIX + self.search_identity if self.search_identity else CELLS_KEY

    @property
    def tag(self) -> str:
        """The name of the experiment's tag that holds the view."""
        return _TAG_PREFIX + self.key

    def to_json(self) -> str:
        """Return the value of that tag."""
        now = int(1000 * time.time())
        return json.dumps({"name": self.name, "createdAt": now, "state": json.dumps(self.state)})

    def is_saved_in(self, tags: Mapping[str, str]) -> bool:
        """Return whether an experiment with these tags holds the view as it is now."""
        return self.tag in tags and json.loads(tags[self.tag]).get("state") == json.dumps(self.state)


def cells_view() -> View:
    """Return the view that draws the test metrics of every cell and rule."""
    charts = [
        _scatter_chart(x="test_coverage", y="test_accuracy"),
        _scatter_chart(x="d", y="test_risk"),
        _scatter_chart(x="c", y="test_accuracy"),
    ]
    state = {
        **_chart_state("Test nodes", charts),
        "searchFilter": "params.rule != ''",  # trials would use up the runs that the UI loads
        "selectedColumns": ["tags.`sweep`", *_columns("metrics", ["test_accuracy", "test_coverage", "test_risk"])],
    }
    return View("Accuracy against coverage", state)


def search_view(search_identity: str, name: str, params: Sequence[str], goals: Sequence[str], maximize: bool) -> View:
    """Return the view that draws a search's trials in parallel coordinates, and lists the winner first."""
    drawn_metrics = ["epochs", *(LAST_STAGE_PREFIX + goal for goal in goals)]
    charts: list[Json] = [{"type": "PARALLEL", "selectedParams": list(params), "selectedMetrics": drawn_metrics}]
    if len(goals) > 1:
        charts.append(_scatter_chart(x=goals[1], y=goals[0]))
    state = {
        "searchFilter": f"tags.search = '{search_identity}'",
        # In the order of dates, the UI would fold the trials away under their search, and not draw them.
        "orderByKey": f"metrics.`{goals[0]}`",
        "orderByAsc": not maximize,
        "selectedColumns": [*_columns("params", ["state", *params]), *_columns("metrics", [*goals, *drawn_metrics])],
        **_chart_state("Trials", charts),
    }
    return View(name, state, search_identity)


def saved_search_views(tags: Mapping[str, str]) -> list[View]:
    """Return the views of searches that an experiment with these tags holds, the newest first."""
    prefix = _TAG_PREFIX + _SEARCH_KEY_PREFIX
    views = []
    created_at = {}
    for tag, value in tags.items():
        if tag.startswith(prefix):
            saved = json.loads(value)
            views.append(View(saved["name"], json.loads(saved["state"]), search_identity=tag.removeprefix(prefix)))
            created_at[tag] = saved["createdAt"]
    return sorted(views, key=lambda view: created_at[view.tag], reverse=True)


def run_colour(params: Mapping[str, str]) -> str:
    """Return a run's colour. Runs of one objective share it, so that their points read as a curve."""
    has_plugin = any(":" in params.get(key, "") for key in ("backbone", "loss", "objective", "rule.score"))
    shades = PLUGIN_SHADES if has_plugin else OBJECTIVE_SHADES.get(params["objective"], OBJECTIVE_SHADES["plain"])
    return shades.dark if params["rule"] == "native" else shades.light


def charts_fragment(experiment_id: str, **settings: str) -> str:
    """Return the part of a link, from its #, that opens MLflow's UI on an experiment's charts."""
    query = {"workflowType": WORKFLOW_TYPE, "compareRunsMode": "CHART", **settings}
    return f"#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"


def _chart_state(heading: str, charts: list[Json]) -> Json:
    """Return the state that draws every loaded run on `charts`, and below them on the learning curves."""
    charts_by_heading = {heading: charts, "Learning curves": [_line_chart(metric) for metric in CURVE_METRICS]}
    # There is one chart a row. With MLflow's usual three, a laptop's window leaves each plot 44 pixels.
    layout = {"display": True, "isReordered": True, "columns": 1, "cardHeight": CHART_HEIGHT}
    sections = []
    placed_charts = []
    for section_name, section_charts in charts_by_heading.items():
        section_id = f"{CELLS_KEY} {section_name}"
        sections.append({"uuid": section_id, "name": section_name, **layout})
        for position, chart in enumerate(section_charts):
            placed_charts.append(chart | {"uuid": f"{section_id} {position}", "metricSectionId": section_id})
    return {
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": sections,
        "compareRunCharts": placed_charts,
    }


def _scatter_chart(x: str, y: str) -> Json:
    return {"type": "SCATTER", "xaxis": {"type": "METRIC", "key": x}, "yaxis": {"type": "METRIC", "key": y}}


def _line_chart(metric: str) -> Json:
    return {"type": "LINE", "metricKey": metric, "xAxisKey": "step", "scaleType": "linear", "lineSmoothness": 0}


def _columns(kind: str, names: Sequence[str]) -> list[str]:
    return [f"{kind}.`{name}`" for name in names]
