"""This module adds a page to MLflow's server, which shows a view and keeps it through Back and reload.

MLflow's own link to a view holds only until Back or reload, and draws 100 runs. Its UI keeps those settings in the
browser's storage, under keys that are private, as is the way to run its server inside another process.

If the server has changed, `app_with_view_pages` returns None, and the caller runs MLflow's plain command.
If the keys have changed, the page's script has no effect, and the page is MLflow's plain UI.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Template

from nodecwr.tracking.store import TrackingStore
from nodecwr.tracking.views import WORKFLOW_TYPE, View, charts_fragment

RUNS_LOADED = 500  # the most that the UI offers

# Every page starts so. Without the workflow type, the UI opens an experiment on the traces of language models.
_SETTINGS_SCRIPT = f"""<script>
localStorage.setItem("mlflow.workflowType_v1", '"{WORKFLOW_TYPE}"');
localStorage.setItem("runs_page.page_size_v0", {RUNS_LOADED});
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", true);
</script>"""

# The UI stores one state for each experiment. This script gives each view its own, or links would overwrite each other.
_VIEW_SCRIPT = Template("""<script>
(() => {
  const experimentKey = {{ experiment_key | tojson }};
  const viewKey = `${experimentKey}-` + {{ view.key | tojson }};
  for (const method of ["getItem", "setItem", "removeItem"]) {
    const original = Storage.prototype[method];
    Storage.prototype[method] = function (key, ...rest) {
      return original.call(this, key === experimentKey ? viewKey : key, ...rest);
    };
  }
  // Later visits keep what the user has changed, unless the view itself is new.
  const state = JSON.stringify({{ view.state | tojson }});
  if (localStorage.getItem(`${viewKey}-initial`) !== state) {
    localStorage.setItem(`${viewKey}-initial`, state);
    localStorage.setItem(viewKey, state);
  }
})();
</script>""")


def view_page_path(experiment_id: str, view: View) -> str:
    """Return the path of the page that shows a view."""
    return f"/charts/{experiment_id}/{view.search_identity}".removesuffix("/")


def app_with_view_pages(store: TrackingStore, find_view: Callable[[str, str], View]) -> Any | None:
    """Return MLflow's Flask app on the store, with the pages of views, or None if this MLflow does not allow that.

    `find_view` takes the id of an experiment and the identity of a search, or "" for the cells.
    The caller has already imported uvicorn, by which MLflow knows that it runs as a server.
    """
    try:
        from flask import redirect, request
        from mlflow.server import app, is_running_as_server
        from mlflow.server.handlers import initialize_backend_stores

        index_page = Path(str(app.static_folder), "index.html").read_text(encoding="utf-8")
        initialize_backend_stores(store.uri, store.uri, store.artifact_location)
    except (ImportError, AttributeError, TypeError, FileNotFoundError):
        return None
    if not is_running_as_server:  # MLflow has then not installed its checks of Host and Origin
        return None

    index_page = index_page.replace("</head>", f"{_SETTINGS_SCRIPT}</head>", 1)

    @app.before_request
    def show_home() -> str | None:
        return index_page if request.path == "/" else None

    # The UI's own links are relative, so its page cannot lie under /charts/.
    @app.get("/charts/<int:experiment_id>")
    @app.get("/charts/<int:experiment_id>/<search_identity>")
    def open_view(experiment_id: int, search_identity: str = "") -> Any:
        view = find_view(str(experiment_id), search_identity)
        fragment = charts_fragment(str(experiment_id), **_filter_and_order(view))
        return redirect(f"/view?experiment={experiment_id}&search={view.search_identity}{fragment}")

    @app.get("/view")
    def show_view() -> str:
        experiment_id = request.args["experiment"]
        view = find_view(experiment_id, request.args["search"])
        experiment_key = f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment_id}"]-ReactComponentState'
        script = _VIEW_SCRIPT.render(experiment_key=experiment_key, view=view)
        return index_page.replace("</head>", f"{script}</head>", 1)

    return app


def _filter_and_order(view: View) -> dict[str, str]:
    """Return the settings that go in the link, so that it finds its runs again after the user has searched others."""
    settings = {"searchFilter": view.state["searchFilter"]}
    if "orderByKey" in view.state:
        settings["orderByKey"] = view.state["orderByKey"]
        settings["orderByAsc"] = json.dumps(view.state["orderByAsc"])
    return settings
