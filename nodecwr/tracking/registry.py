"""Putting a saved model into MLflow's registry."""

from pathlib import Path

from nodecwr.child import Child
from nodecwr.classifier import load_model
from nodecwr.classifier.folder import DESCRIPTION, METRICS, WEIGHTS
from nodecwr.errors import InputError
from nodecwr.tracking.store import IMPATIENT, Failure, Store, quiet_environment

SERVED = (DESCRIPTION, WEIGHTS, METRICS)  # not the predictions or the report, which name nodes
REQUIREMENTS = ("mlflow", "numba", "numpy", "pandas", "psutil", "pyarrow", "pydantic", "safetensors", "scipy", "torch")
FAREWELL_SECONDS = 5


def register_model(
    model: str | Path, name: str, *, out: str | Path = "runs", tracking_uri: str | None = None, trust_code: bool = False
) -> str:
    """Log the model folder as a pyfunc and register it. Returns its URI, such as `models:/name/1`.

    The store is that of sweeps: `tracking_uri`, else MLFLOW_TRACKING_URI, else a SQLite file in `out`.
    """
    if not name.strip() or set(name) & set("/:@"):
        raise InputError(f'--name "{name}": a model\'s name must not be blank or hold / : or @.')
    classifier, store = load_model(model, trust_code), Store.choose(Path(out), tracking_uri)
    keys = classifier.keys | classifier.rule.to_keys() | {"data": classifier.name, "seed": classifier.seed}
    files = [file for part in SERVED if (file := Path(model, part)).exists()]
    params = {key: str(value) for key, value in keys.items() if value is not None}
    summary = f"{classifier.model.describe()}; {classifier.rule.describe(classifier.threshold)}."
    embeds = any(encoder.kind == "embedded" for encoder in classifier.encoding.encoders)
    needs = [*REQUIREMENTS, *["sentence-transformers"] * embeds]
    registrar = Child("nodecwr.tracking.registrar", quiet_environment(**IMPATIENT))
    try:
        registrar.send((store, name, files, params, summary, needs))
        answer = registrar.receive()
    except EOFError:
        answer = Failure.at(store, "it did not answer")
    finally:
        registrar.process.terminate()
        registrar.stop(FAREWELL_SECONDS)
    if isinstance(answer, Failure):
        raise answer.error()
    return f"models:/{name}/{answer}"
