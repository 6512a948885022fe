"""This module brings the `model.json` of an earlier format up to date. No other code knows of those formats.

- Format 2 added the device, how tables were read, a profile of them, the split record and a checksum.
- Format 3 added findings as data, whom a guarantee covers, the workload and a sketch of the rows. Each learner lists
  only its own keys.

Format 1 kept some facts only in the sentences that `fit` printed, so this module has to read those.
"""

import json
import re
from collections.abc import Sequence
from math import isclose, log
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.special import ndtri

from nodecwr.core.types import FloatArray
from nodecwr.data.encoders import CLIP
from nodecwr.data.encoders.curves import Number
from nodecwr.data.encoders.vocabularies import Category
from nodecwr.data.encoding import Encoding
from nodecwr.data.schema import NO_TABLES, Schema
from nodecwr.diagnostics.drift import ColumnProfile, Profile
from nodecwr.learners import drop_inapplicable_keys
from nodecwr.learners.scorer import Arrays
from nodecwr.rules.rule import Threshold

FORMAT_VERSION = 3

Stored = dict[str, Any]

# A format 1 model's tables are still read where a new fit would refuse them.
_FORMAT_1_READING_RULES = {"refuses_totals": False, "refuses_measurements": False, "guesses_ends": True}
_LEFT_OUT_CODES = {
    "one value": "constant",
    "an id": "id",
    "ids, or words that hardly repeat": "rarely_repeats",
    "no word occurs twice": "no_repeated_word",
    "no key is shared": "no_shared_key",
}
_VOID_BY_TIME = "With --time nothing is certified for later nodes, which may differ from the earlier ones."
_SCHEMA_ADAPTER = TypeAdapter(Schema)


def has_checksum(stored: Stored) -> bool:
    """Return whether a description of this format carries a checksum of itself."""
    return stored["format_version"] != 1


def migrate(stored: Stored, test_decisions: Arrays) -> Stored:
    """Return the description in the current format. A damaged one raises whatever its damage leads to."""
    if stored["format_version"] == 1:
        stored = _format_1_to_2(stored, test_decisions)
    if stored["format_version"] == 2:
        stored = _format_2_to_3(stored)
    return stored


def _format_1_to_2(stored: Stored, test_decisions: Arrays) -> Stored:
    json.dumps(stored, allow_nan=False)  # raises on a number that is not finite
    stored = dict(stored)
    encoding = Encoding.model_validate(_with_left_out_codes(stored["encoding"]))
    layout = stored.pop("layout")
    schema = NO_TABLES
    if layout is not None:
        schema = _SCHEMA_ADAPTER.validate_python({**layout, "rules": _FORMAT_1_READING_RULES})
    _cross_check(stored, schema, encoding, test_decisions)

    ensembles = stored["model"]["ensembles"]
    learners = [dict(ensemble["keys"]) for ensemble in ensembles]
    # `rescale` said what was allowed, and now says what was done. It only ever changed a matrix of counts.
    if [encoder.kind for encoder in encoding.encoders] != ["counts"]:
        for keys in learners:
            keys["rescale"] = False
    stored["model"] = {"learners": learners, "mix": {"shares": [ensemble["share"] for ensemble in ensembles]}}
    stored["fingerprint"] = stored.pop("graph_sha256")
    stored["reads"] = _SCHEMA_ADAPTER.dump_python(encoding.reads(schema))
    return stored | {"format_version": 2, "device": "cpu"}


def _format_2_to_3(stored: Stored) -> Stored:
    stored = dict(stored)
    stored["encoding"] = _with_left_out_codes(stored["encoding"])
    stored["data_summary"] = stored.pop("understood")
    stored["rare_class"] = stored.pop("rare", None)
    stored["keys"] = drop_inapplicable_keys(stored["keys"])
    learners = [drop_inapplicable_keys(keys) for keys in stored["model"]["learners"]]
    stored["model"] = stored["model"] | {"learners": learners}
    stored["tested_in_folds"] = len(learners) > len(stored["model"]["mix"]["shares"])

    # A format 1 model that was saved again has format 2, but is lenient and has no profile.
    stored["reads"] = dict(stored["reads"])
    if stored["reads"].pop("lenient", False):
        stored["reads"]["rules"] = _FORMAT_1_READING_RULES
    if not stored.get("profile"):
        stored["profile"] = guess_profile(Encoding.model_validate(stored["encoding"]), stored["data_summary"])

    sampling = stored.get("sampling", {})
    covers = {None: "unlabelled", _VOID_BY_TIME: "calibration_period"}.get(sampling.get("void"), "none")
    stored["sampling"] = {"warning": sampling.get("warning"), "covers": covers}
    return stored | {"format_version": 3, "row_sketch": None}


def guess_profile(encoding: Encoding, data_summary: Sequence[str]) -> Profile:
    """Return a cautious profile for a model that stored none, from its encoders and its account of the fit."""
    summary = "\n".join(data_summary).replace(",", "")
    nodes = re.match(r"Nodes: (\d+)", summary)
    num_nodes = int(nodes[1]) if nodes else 1
    edge_counts = {}
    edges = re.search(r"\nEdges: (\d+) (undirected)?", summary)
    if edges:
        edge_counts["edges"] = int(edges[1]) * (2 if edges[2] else 1)

    # The shares are low guesses, so that only a column that is plainly broken is refused.
    columns = {}
    for encoder in encoding.encoders:
        if isinstance(encoder, Number):
            guess = ColumnProfile.of(_values_like(encoder), None).model_dump()
            guess["filled"] = 0.1 if encoder.flags_missing else 1
        elif isinstance(encoder, Category):
            filled = 0.1 if "" in encoder.categories else 1
            guess = {"filled": filled, "known": filled / 5 if any(encoder.categories) else 0}
        else:
            continue
        guess |= {"rows": num_nodes, "exact": False}
        columns[f'Column "{encoder.column}"'] = ColumnProfile.model_validate(guess)
    return Profile(nodes=num_nodes, edges=edge_counts, columns=columns)


def _values_like(curve: Number) -> FloatArray:
    """Return a sample like the one that a curve was fitted on, or zeros if it has too few knots to tell."""
    z_scores = ndtri(np.linspace(0.001, 0.999, 1000))
    if curve.heights == [-CLIP, CLIP]:
        return np.interp(z_scores, curve.heights, curve.knots)
    if len(curve.knots) < 20:
        return np.zeros(len(z_scores))
    nearest = np.abs(z_scores[:, None] - curve.heights).argmin(axis=1)
    return np.array(curve.knots)[nearest]


def _with_left_out_codes(encoding: Stored) -> Stored:
    left_out = {name: _LEFT_OUT_CODES.get(reason, reason) for name, reason in encoding["left_out"].items()}
    return encoding | {"left_out": left_out}


def _cross_check(stored: Stored, schema: Schema, encoding: Encoding, test_decisions: Arrays) -> None:
    """Raise `ValueError` if a format 1 model contradicts itself. It has no checksum, but says some things twice."""
    rule = stored["rule"]
    threshold = Threshold.model_validate(stored["threshold"])
    summary = "\n".join(stored["understood"])
    class_names = stored["class_names"]
    listed_classes = ", ".join(rf"{re.escape(name)} \([\d,]+\)" for name in class_names[:20])
    has_selection = stored["keys"]["objective"] != "plain" and rule["name"] == "native"

    agreements = {
        "class_names": bool(re.search(rf"\nClasses: {len(class_names):,}: {listed_classes}", summary)),
        "threshold.cut": np.array_equal(test_decisions["score"] >= threshold.cut, test_decisions["accepted"]),
        "threshold.score": has_selection == (threshold.score == "selection"),
    }
    if rule["name"] == "chow" and 0 < rule["cost"] < 1:
        agreements["rule.cost or threshold.cut"] = isclose(threshold.cut, log(1 / rule["cost"] - 1), abs_tol=1e-9)
    if schema.has_edges:
        agreements["layout.directed"] = schema.directed == bool(re.search(r"\nEdges: \S+ directed", summary))
    if schema is not NO_TABLES:
        agreements["layout.has_edges"] = schema.has_edges != encoding.joins_neighbours
    for entry, agrees in agreements.items():
        if not agrees:
            raise ValueError(f"{entry} disagrees with the record of the fit")
