"""The command `nodecwr register` adds a model to MLflow's registry, and prints the command that serves it."""

import shlex
from pathlib import Path

from nodecwr.cli.arguments import DEFAULT_OUT, Flag


def register(
    model: Path,
    /,
    *,
    name: str | None = None,
    out: Path = DEFAULT_OUT,
    tracking_uri: str | None = None,
    trust_code: Flag = False,
) -> None:
    """Add a saved model to MLflow's registry, from where `mlflow models serve` answers with it.

    Parameters
    ----------
    model
        The folder that `fit` or `export` wrote.
    name
        Its name in the registry; by default the folder's. A name already there gets a new version.
    out
        The folder whose mlflow.db holds the registry.
    tracking_uri
        An MLflow server to use instead. By default MLFLOW_TRACKING_URI.
    trust_code
        Allow the model to import and run the module or loss that it names, here and wherever it is served.
    """
    from nodecwr.tracking.registry import register_model
    from nodecwr.tracking.store import TrackingStore, without_password

    if name is None:
        name = model.resolve().name
    model_uri = register_model(model, name, out=out, tracking_uri=tracking_uri, trust_code=trust_code)

    store = TrackingStore.choose(out, tracking_uri)
    store_uri = shlex.quote(without_password(store.uri))
    settings = f"MLFLOW_TRACKING_URI={store_uri}"
    if store.is_databricks:  # MLflow would look in Unity Catalog, and the model is in the workspace's own registry
        settings += f" MLFLOW_REGISTRY_URI={store_uri}"
    print(f"Registered {model_uri}. To serve it:")
    print(f"  {settings} mlflow models serve -m {shlex.quote(model_uri)} --env-manager local --port 5001")
