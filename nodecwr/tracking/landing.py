"""The page behind a printed link. It makes a view the browser's own, and goes on to MLflow's charts.

MLflow's own link to a view holds only until Back or reload, draws 100 runs, and on a first visit opens an assistant
beside them. Its UI keeps all three settings in the browser's storage, which only a page of the same server can write.
"""

from typing import Any

from jinja2 import Template

from nodecwr.tracking.view import VIEW_KEY, chart_path

RUNS_LOADED = 500  # the most that the UI offers

PAGE = """<!doctype html>
<meta charset="utf-8">
<title>MLflow</title>
<script>
const key = {{ key | tojson }}, view = {{ state | tojson }}, before = JSON.parse(localStorage.getItem(key)) ?? {};
for (const part of ["compareRunCharts", "compareRunSections"]) {
  const addedByUser = one => !one.isGenerated && !one.uuid.startsWith({{ ours | tojson }});
  view[part].push(...(before[part] ?? []).filter(addedByUser));
}
for (const chart of view.compareRunCharts) {
  if (!view.compareRunSections.some(section => section.uuid === chart.metricSectionId)) {
    chart.metricSectionId = view.compareRunSections[0].uuid;
  }
}
localStorage.setItem(key, JSON.stringify(view));
localStorage.setItem("runs_page.page_size_v0", {{ runs }});
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
location.replace({{ charts | tojson }});
</script>
"""


def landing_page(experiment_id: int, state: dict[str, Any]) -> str:
    key = f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment_id}"]-ReactComponentState'
    return Template(PAGE).render(
        key=key, state=state, ours=VIEW_KEY, runs=RUNS_LOADED, charts=chart_path(experiment_id)
    )
