"""Putting a saved model into MLflow's registry."""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import nodecwr
from nodecwr.classifier import load_model
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS
from nodecwr.errors import InputError, NodecwrError
from nodecwr.tracking.client import IMPATIENT, connect, explain, find_experiment
from nodecwr.tracking.store import Store, quieten

EXPERIMENT = "models"
REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "safetensors", "scipy", "torch")


def register_model(
    model: str | Path, name: str, *, out: str | Path = "runs", tracking_uri: str | None = None, trust_code: bool = False
) -> str:
    """Log the model folder as a pyfunc and register it. Returns its URI, such as `models:/name/1`.

    The store is that of sweeps: `tracking_uri`, else MLFLOW_TRACKING_URI, else a SQLite file in `out`.
    """
    if not name.strip() or set(name) & set("/:@"):
        raise InputError(f'--name "{name}": a model\'s name must not be blank or hold / : or @.')
    classifier, store = load_model(model, trust_code), Store.choose(Path(out), tracking_uri)
    quieten(**IMPATIENT)
    from mlflow.entities import Param
    from mlflow.exceptions import MlflowException

    keys = classifier.keys | classifier.rule.to_keys() | {"data": classifier.name, "seed": classifier.seed}
    params = [Param(key, str(value)) for key, value in keys.items() if value is not None]
    try:
        client = connect(store)
        with TemporaryDirectory() as scratch, store.lock():
            pyfunc = _save_pyfunc(Path(model), Path(scratch))
            run = client.create_run(find_experiment(client, store, EXPERIMENT), run_name=name).info
            status = "FAILED"
            try:
                client.log_batch(run.run_id, params=params)
                client.log_artifacts(run.run_id, str(pyfunc), "model")
                status = "FINISHED"
            finally:
                client.set_terminated(run.run_id, status)
            try:
                client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            summary = f"{classifier.model.describe()}; {classifier.threshold.describe()}."
            added = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id, description=summary)
    except (MlflowException, OSError) as error:
        failure = explain(error, store)
        raise (InputError if failure.refused else NodecwrError)(f"Cannot use {failure.message}") from None
    return f"models:/{name}/{added.version}"


def _save_pyfunc(model: Path, scratch: Path) -> Path:
    """The package travels with the model. The user's predictions and report, which name nodes, do not."""
    import mlflow.pyfunc

    data = scratch / "classifier"
    data.mkdir()
    for name in (DESCRIPTION, WEIGHTS, METRICS):
        if (model / name).exists():
            shutil.copy(model / name, data)
    mlflow.pyfunc.save_model(
        scratch / "pyfunc",
        loader_module="nodecwr.tracking.serving",
        data_path=str(data),
        code_paths=list(nodecwr.__path__),
        pip_requirements=[f"{package}=={version(package).partition('+')[0]}" for package in REQUIREMENTS],
    )
    return scratch / "pyfunc"
