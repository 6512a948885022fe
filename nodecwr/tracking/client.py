"""This module connects MLflow's client to a store, and turns the client's errors into failures."""

from http import HTTPStatus

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from nodecwr.errors import InputError
from nodecwr.findings import Finding
from nodecwr.tracking import migration
from nodecwr.tracking.failure import Failure
from nodecwr.tracking.store import NOT_A_TRACKING_URI, TrackingStore, without_password

WRONG_LOGIN = Finding(
    "mlflow_wrong_login",
    "the user name or password was refused. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.",
)
NO_SAGEMAKER_PLUGIN = Finding("mlflow_plugin_missing", "an ARN needs Amazon's plug-in: pip install sagemaker-mlflow")
MAX_REASON_LENGTH = 300  # set by judgement: room for a cause, and not for the page of HTML that a proxy may send


def connect(store: TrackingStore) -> MlflowClient:
    """Return a client that has been seen to reach the store. A SQLite file is first created or upgraded."""
    if store.file is None:
        return _checked_client(store)
    with store.lock():
        migration.prepare(store)
        return _checked_client(store)


def _checked_client(store: TrackingStore) -> MlflowClient:
    client = MlflowClient(tracking_uri=store.uri, registry_uri=store.uri)
    client.search_experiments(max_results=1)
    return client


def get_or_create_experiment(
    client: MlflowClient, store: TrackingStore, name: str, tags: dict[str, str] | None = None
) -> str:
    """Return the id of the experiment `name`. A deleted experiment keeps its name, so the next is "name (2)"."""
    full_name = store.full_experiment_name(name)
    candidate = full_name
    number = 1
    while experiment := client.get_experiment_by_name(candidate):
        if experiment.lifecycle_stage == "active":
            return experiment.experiment_id
        number += 1
        candidate = f"{full_name} ({number})"
    return client.create_experiment(candidate, store.artifact_location, tags)


def failure_from(error: Exception, store: TrackingStore) -> Failure:
    """Return the failure that tells a user what an error of MLflow's client means."""
    if isinstance(error, InputError):
        return Failure(store, error.finding, permanent=True)
    if hasattr(error, "supported_uri_schemes"):  # MLflow has three such errors, with no common base of their own
        reason = NO_SAGEMAKER_PLUGIN if store.uri.startswith("arn:") else NOT_A_TRACKING_URI
        return Failure(store, reason, permanent=True)

    status = error.get_http_status_code() if isinstance(error, MlflowException) else None
    if status == HTTPStatus.UNAUTHORIZED and store.uri.startswith("http"):  # others have their own ways to log in
        return Failure(store, WRONG_LOGIN, permanent=True)

    cause = _root_cause(error)
    text = without_password(" ".join(str(cause).split()))
    reason = Finding("mlflow_error", "{text}", text=text[:MAX_REASON_LENGTH] or type(cause).__name__)
    server_refuses = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
    # A database that is down or locked raises its driver's error. MLflow's own is a verdict, as on an old schema.
    client_refuses = store.is_database and isinstance(cause, MlflowException)
    return Failure(store, reason, permanent=server_refuses or client_refuses)


def _root_cause(error: BaseException) -> BaseException:
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    return error
