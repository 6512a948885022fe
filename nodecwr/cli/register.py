"""nodecwr register"""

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
        Allow the model to import and run the module or loss that it names.
    """
    from nodecwr.tracking.registry import register_model
    from nodecwr.tracking.store import Store

    name = model.resolve().name if name is None else name
    uri = register_model(model, name, out=out, tracking_uri=tracking_uri, trust_code=trust_code)
    store = shlex.quote(Store.without_password(Store.choose(out, tracking_uri).uri))
    print(f"Registered {uri}. To serve it:")
    print(f"  MLFLOW_TRACKING_URI={store} mlflow models serve -m {shlex.quote(uri)} --env-manager local --port 5001")
