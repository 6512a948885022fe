"""An MLflow client for a store, and its errors in plain words."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from nodecwr.tracking.store import URI_ADVICE, Store, quieten

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's own retries would hold a sweep for minutes; the tracker retries later instead.
IMPATIENT = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "5", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
LOGIN_ADVICE = "the user name or password was refused. Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."


class Failure(NamedTuple):
    """`refused` means that waiting will not help: the password or the URI is wrong."""

    message: str
    refused: bool

    @classmethod
    def at(cls, store: Store, reason: str, refused: bool = False) -> Failure:
        return cls(store.without_password(f"MLflow at {store}: {reason}"), refused)


def connect(store: Store) -> MlflowClient:
    """A client that has been seen to reach the store, which is created if it is a missing SQLite file."""
    quieten()
    from mlflow import MlflowClient

    store.create()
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


def explain(error: Exception, store: Store) -> Failure:
    from mlflow.exceptions import MlflowException

    status = error.get_http_status_code() if isinstance(error, MlflowException) else None
    if status == 401:
        return Failure.at(store, LOGIN_ADVICE, refused=True)
    if hasattr(error, "supported_uri_schemes"):  # MLflow has three such errors, with no common base of their own
        return Failure.at(store, URI_ADVICE, refused=True)
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return Failure.at(store, " ".join(str(cause).split())[:300] or type(cause).__name__, refused=status in (403, 404))
