"""An MLflow client for a store, and its errors in plain words. Only child processes import this."""

from itertools import count

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from nodecwr.tracking import migration
from nodecwr.tracking.store import URI_ADVICE, Failure, Store
from nodecwr.tracking.view import View

LOGIN_ADVICE = "the user name or password was refused. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
NEWER_ADVICE = "a newer MLflow wrote it. Upgrade MLflow, or move the file away to start a new one."
SCHEMA_ADVICE = "its schema is another MLflow version's. If that was older, back it up and run: mlflow db upgrade URI"


def connect(store: Store) -> MlflowClient:
    """A client that has been seen to reach the store. A missing SQLite file is made, and a folder's own upgraded."""
    if store.file is None:
        return _client(store)
    with store.lock():
        if not store.file.exists():
            migration.create(store.file)
        elif not store.given and migration.is_stale(store):  # a given store is not ours to change
            migration.upgrade(store.file)
        return _client(store)


def _client(store: Store) -> MlflowClient:
    client = MlflowClient(store.uri, store.uri)
    client.search_experiments(max_results=1)
    return client


def find_experiment(client: MlflowClient, store: Store, name: str, tags: dict[str, str] | None = None) -> str:
    """The id of the experiment called `name`, made if need be. A deleted one keeps its name, so count up."""
    candidate, numbers = name, count(2)
    while experiment := client.get_experiment_by_name(candidate):
        if experiment.lifecycle_stage == "active":
            return experiment.experiment_id
        candidate = f"{name} ({next(numbers)})"
    return client.create_experiment(candidate, store.artifacts, tags)


def save_view(client: MlflowClient, experiment: str, view: View) -> None:
    """Add the view, or replace what an earlier nodecwr wrote under its key."""
    if not view.is_among(client.get_experiment(experiment).tags):
        client.set_experiment_tag(experiment, view.tag, view.to_json())


def explain(error: Exception, store: Store) -> Failure:
    status = error.get_http_status_code() if isinstance(error, MlflowException) else None
    if status == 401:
        return Failure.at(store, LOGIN_ADVICE, refused=True)
    if hasattr(error, "supported_uri_schemes"):  # MLflow has three such errors, with no common base of their own
        return Failure.at(store, URI_ADVICE, refused=True)
    if migration.is_mismatch(error):
        return Failure.at(store, SCHEMA_ADVICE if store.given else NEWER_ADVICE, refused=True)
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return Failure.at(store, " ".join(str(cause).split())[:300] or type(cause).__name__, refused=status in (403, 404))
