"""The command `nodecwr register` adds a model to MLflow's registry, and prints the command that serves it."""

import shlex
from pathlib import Path

from nodecwr.cli.arguments import DEFAULT_OUT, NO_OPTIONS, Flag, Tables
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError
from nodecwr.findings import Option


def register(
    model: Path,
    /,
    *,
    name: str | None = None,
    graph: str | None = None,
    allow_drift: Flag = False,
    out: Path = DEFAULT_OUT,
    tracking_uri: str | None = None,
    trust_code: Flag = False,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Add a saved model to MLflow's registry, from where `mlflow models serve` answers with it.

    Parameters
    ----------
    model
        The folder that `fit` or `export` wrote.
    name
        Its name in the registry; by default the folder's. A name already there gets a new version.
    graph
        Data to store with the model, as `predict` takes it, so that a request needs only its new rows. Whoever can
        read the registry can then read that data.
    allow_drift
        Store the graph even if it looks broken.
    out
        The folder whose mlflow.db holds the registry.
    tracking_uri
        An MLflow server to use instead. By default MLFLOW_TRACKING_URI.
    trust_code
        Allow the model to import and run the module or loss that it names, here and wherever it is served.
    """
    from nodecwr.classifier.classifier import Classifier
    from nodecwr.classifier.summary import as_warning
    from nodecwr.data.load import load_graph
    from nodecwr.tracking.registry import register_with_findings
    from nodecwr.tracking.store import TrackingStore, without_password

    if name is None:
        name = model.resolve().name
    held = None
    if graph is not None:
        held = load_graph(graph, expected=Classifier.load(model, trust_code).reads, **vars(tables))
        say(*held.notes)
    elif tables.given():
        template = "{option} says how to read {graph}, which is not given."
        raise InputError.of("no_graph", template, option=Option(next(iter(tables.given()))), graph=Option("graph"))
    model_uri, findings = register_with_findings(model, name, held, allow_drift, out, tracking_uri, trust_code)
    say(*map(as_warning, findings))
    if held is not None:
        print(
            f"The registered model holds your data: the {held.num_nodes:,} nodes of {graph}, with their ids, keys, "
            "edges, labels and the columns that it uses. Whoever can read the registry can read those."
        )

    store = TrackingStore.choose(out, tracking_uri)
    store_uri = shlex.quote(without_password(store.uri))
    settings = f"MLFLOW_TRACKING_URI={store_uri}"
    if store.is_databricks:  # MLflow would look in Unity Catalog, and the model is in the workspace's own registry
        settings += f" MLFLOW_REGISTRY_URI={store_uri}"
    print(f"Registered {model_uri}. To serve it:")
    print(f"  {settings} mlflow models serve -m {shlex.quote(model_uri)} --env-manager local --port 5001")
