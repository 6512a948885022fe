"""This module puts a saved model into MLflow's registry. The child process `registrar` does the talking to MLflow."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from nodecwr.child import Child
from nodecwr.classifier.classifier import Classifier, warn_about
from nodecwr.classifier.compatibility import as_graph, encode_checked
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS
from nodecwr.data.graph import Graph
from nodecwr.data.held.storage import write_graph
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.tracking.failure import NO_ANSWER, Failure
from nodecwr.tracking.registration import HELD_GRAPH, Registration
from nodecwr.tracking.requirements import pip_requirements
from nodecwr.tracking.store import TrackingStore, client_environment

if TYPE_CHECKING:
    from torch_geometric.data import Data

REGISTERED_FILES = (DESCRIPTION, WEIGHTS, METRICS)  # the predictions and the report name nodes, so they stay behind
STOP_SECONDS = 5  # for an interrupted registrar to close its run; set by judgement

# Inside a uv project, MLflow would copy that project's lock file into the model, and build its environment from that.
_IGNORE_UV_PROJECT = {"MLFLOW_UV_AUTO_DETECT": "false"}


def register_model(
    model: str | Path,
    name: str,
    *,
    graph: "Graph | Data | None" = None,
    allow_drift: bool = False,
    out: str | Path = "runs",
    tracking_uri: str | None = None,
    trust_code: bool = False,
) -> str:
    """Add a saved model to MLflow's registry, from where `mlflow models serve` can answer with it.

    The registered model holds a copy of this package and a list of its requirements, so it also loads in an
    environment without nodecwr. MLflow runs in a child process, and the caller's own MLflow settings stay as they are.

    Args:
        model: The folder that `Model.save`, `nodecwr fit` or `nodecwr export` wrote.
        name: The model's name in the registry. A name that is already there gets a new version.
        graph: A graph to store with the model, so that a request needs only its new rows. Whoever can read the
            registry can then read its ids, keys, edges, labels and the columns that the model uses.
        allow_drift: Whether to store that graph even if it is plainly broken.
        out: The folder whose `mlflow.db` holds the registry, unless a tracking URI is set.
        tracking_uri: The MLflow server or database to use instead. By default it is MLFLOW_TRACKING_URI.
        trust_code: Whether the model may import and run the plug-ins that it names, now and wherever it is served.

    Returns:
        The URI of the new version, such as `models:/accounts/1`.

    Raises:
        InputError: The folder is no model, the model names untrusted code, or the name, URI or password is wrong.
        NodecwrError: MLflow could not be reached.

    Example:
        >>> nodecwr.fit(graph, cost=0.3).save("model")
        >>> nodecwr.register_model("model", "accounts")
        'models:/accounts/1'
    """
    uri, findings = register_with_findings(model, name, graph, allow_drift, Path(out), tracking_uri, trust_code)
    warn_about(findings)
    return uri


def register_with_findings(
    model: str | Path,
    name: str,
    graph: "Graph | Data | None",
    allow_drift: bool,
    out: Path,
    tracking_uri: str | None,
    trust_code: bool,
) -> tuple[str, list[Finding]]:
    """Return what `register_model` does, and its warnings as a list instead of raising them."""
    if not name.strip() or set(name) & set("/:@"):
        template = "{option}: a model's name must not be blank or hold / : or @."
        raise InputError.of("bad_model_name", template, option=Option("name", name))
    classifier = Classifier.load(model, trust_code)
    store = TrackingStore.choose(out, tracking_uri)
    files = [Path(model, file_name) for file_name in REGISTERED_FILES]
    description = f"{classifier.model.describe()}; {classifier.rule.describe(classifier.threshold)}."
    findings: list[Finding] = []
    with TemporaryDirectory() as scratch:
        if graph is not None:
            graph = classifier.encoding.timed(as_graph(graph))
            _, findings = encode_checked(classifier, graph, allow_drift)
            files.append(Path(scratch, HELD_GRAPH))
            write_graph(graph, classifier.reads, files[-1])
            description += f" It holds the data of a graph of {graph.num_nodes:,} nodes."
        registration = Registration(
            name=name,
            description=description,
            params=_params(classifier),
            files=[file for file in files if file.exists()],
            requirements=pip_requirements(_extras_needed(classifier)),
            trust_code=trust_code,
        )
        version = _run_registrar(store, registration)
    return f"models:/{name}/{version}", findings


def _params(classifier: Classifier) -> dict[str, str]:
    keys = classifier.keys | classifier.rule.to_keys() | {"data": classifier.name, "seed": classifier.seed}
    return {key: str(value) for key, value in keys.items() if value is not None}


def _extras_needed(classifier: Classifier) -> list[str]:
    has_text_model = any(encoder.kind == "embedded" for encoder in classifier.encoding.encoders)
    return ["text"] if has_text_model else []


def _run_registrar(store: TrackingStore, registration: Registration) -> str:
    """Return the version that the child process registered, or raise what kept it from that."""
    registrar = Child("nodecwr.tracking.registrar", client_environment() | _IGNORE_UV_PROJECT)
    try:
        registrar.send((store, registration))
        answer: str | Failure = registrar.receive()
    except EOFError:
        answer = Failure(store, NO_ANSWER)
    finally:
        registrar.process.terminate()
        registrar.stop(STOP_SECONDS)
    if isinstance(answer, Failure):
        raise answer.to_error()
    return answer
