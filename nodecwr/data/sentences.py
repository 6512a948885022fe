"""This module embeds text with the optional sentence-transformers, and never runs code that a text model names."""

import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nodecwr.core.types import FloatArray
from nodecwr.errors import InputError
from nodecwr.findings import Option

MAX_TEXTS = 200_000  # distinct ones in a column; by judgement, since so many abstracts take hours of CPU time

_PROBE_SENTENCE = "the same model gives this sentence the same numbers"

# How far two embeddings of the probe by one model may lie apart, as a share of their length. A wider limit would
# pass a slightly fine-tuned model for the fit's. Weights of 16 bits need one: bfloat16 keeps under three digits.
_TOLERANCE = 0.01
_HALF_PRECISION_TOLERANCE = 0.05

# Before version 6, sentence-transformers imports whatever a model's files name, whatever `trust_remote_code` says.
# These modules of its own name nothing to import, but for Dense's activation, which is checked.
# Router and WordEmbeddings are missing because their settings name further classes.
_SAFE_MODULE = re.compile(
    r"sentence_transformers(\.[a-z_]+)*\.(models|modules)(\.\w+)?\."
    r"(Transformer|Pooling|Normalize|Dense|LayerNorm|Dropout|StaticEmbedding|WeightedLayerPooling|WordWeights|BoW|CNN|LSTM)"
)
_SAFE_ACTIVATION = re.compile(r"torch\.nn\.(modules\.(activation|linear)\.)?[A-Z]\w*")


class Embeddings(NamedTuple):
    """These are a text model's vectors for some texts, and for the probe sentence by which the model is known."""

    vectors: FloatArray
    probe: FloatArray
    tolerance: float

    def matches(self, other_probe: FloatArray) -> bool:
        """Return whether the same model gave `other_probe`."""
        if len(other_probe) != len(self.probe):
            return False
        return bool(np.linalg.norm(self.probe - other_probe) <= self.tolerance * np.linalg.norm(self.probe))


def embed(texts: list[str], model: str) -> Embeddings:
    """Embed the texts with a model from a folder or the Hugging Face hub.

    It runs on the CPU in float32, so that a text's vector depends neither on the machine nor on the rest of its batch.
    """
    if len(texts) > MAX_TEXTS:
        template = "{option}: a column has {count:,} distinct texts; the limit is {limit:,}."
        raise InputError.of("too_many_texts", template, option=Option("text_model"), count=len(texts), limit=MAX_TEXTS)
    import torch  # slow to import, and no other encoder needs it

    network = _load(model)
    is_half_precision = any(weights.dtype in (torch.bfloat16, torch.float16) for weights in network.parameters())
    vectors = network.float().encode([*texts, _PROBE_SENTENCE], show_progress_bar=sys.stderr.isatty())
    return Embeddings(vectors[:-1], vectors[-1], _HALF_PRECISION_TOLERANCE if is_half_precision else _TOLERANCE)


def _load(model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        template = '{option} needs the extra "text": pip install ".[text]" in a checkout.'
        raise InputError.of("missing_extra", template, option=Option("text_model")) from None

    try:
        code = _code_named_by(model)
        if not code:
            return SentenceTransformer(model, device="cpu", trust_remote_code=False)
    except Exception as error:  # the hub's client, the file readers and the model each have their own
        reason = str(error).strip().partition("\n")[0]
        template = "{option} is neither a model's folder nor on the hub: {reason}"
        option = Option("text_model", model)
        raise InputError.of("unreadable_text_model", template, option=option, reason=reason) from error

    template = (
        "The text model {model} names code to import, which is never run: {code}. "
        "Choose another model, or embed the text yourself and give it as a column of vectors."
    )
    raise InputError.of("text_model_has_code", template, model=model, code=", ".join(code))


def _code_named_by(model: str) -> list[str]:
    """Return the classes that loading the model would import, other than those known to be safe."""
    if "/" not in model and not Path(model).exists():
        model = f"sentence-transformers/{model}"  # where the library looks for a bare name

    code = []
    for module in _read_json(model, "modules.json") or []:
        if not _SAFE_MODULE.fullmatch(module["type"]):
            code.append(module["type"])
        elif module["type"].endswith(".Dense"):
            settings = _read_json(model, "config.json", module["path"]) or {}
            activation = settings.get("activation_function")
            if activation and not _SAFE_ACTIVATION.fullmatch(activation):
                code.append(activation)
    return code


def _read_json(location: str, name: str, subfolder: str = "") -> Any:
    """Return the content of a file in a model's folder or repository, or None if it has no such file."""
    from huggingface_hub.errors import RepositoryNotFoundError
    from sentence_transformers.util import load_file_path

    try:
        path = load_file_path(location, name, subfolder=subfolder)
    except RepositoryNotFoundError:  # a bare name may also be one of the hub's plain models, such as bert-base-uncased
        return None
    return None if path is None else json.loads(Path(path).read_bytes())
