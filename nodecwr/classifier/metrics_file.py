"""This module puts together the content of `metrics.json`."""

from typing import Any

from nodecwr.classifier.groups import group_status
from nodecwr.classifier.storage import FORMAT_VERSION, StoredModel
from nodecwr.rules import RULE_KEYS
from nodecwr.rules.rule import Threshold


def metrics_content(stored: StoredModel) -> dict[str, Any]:
    """Return a model's result as data."""
    covers = stored.evaluation.sampling.covers
    any_passed = any(certificate.certified for certificate in stored.threshold.all_certificates)
    evaluation = stored.evaluation.to_json()
    if stored.threshold.groups:
        for group, fields in enumerate(evaluation["groups"]):
            status = group_status(stored.threshold, group)
            fields["certified"] = status == "certified" and covers == "unlabelled"
            fields["too_few_labels"] = status == "too few labels"
            fields |= _certificate_fields(stored, stored.threshold.of_group(group) or stored.threshold)

    rule = dict.fromkeys(["name", *RULE_KEYS.values()]) | stored.rule.model_dump()
    del rule["positive_name"]
    return {
        "format_version": FORMAT_VERSION,
        "data": stored.name,
        "model": stored.model.describe(),
        "device": stored.device,
        "rule": rule | {"positive": stored.evaluation.positive},
        "certified": stored.certified,
        "promise_covers": covers if any_passed and covers != "none" else None,
        **_certificate_fields(stored, stored.threshold),
        "coverage": stored.workload and stored.workload.coverage,
        "unlabelled": stored.workload and stored.workload.model_dump(),
        **evaluation,
        "importance": stored.importance,
    }


def _certificate_fields(stored: StoredModel, threshold: Threshold) -> dict[str, Any]:
    """A certificate whose calibration nodes do not stand for the unlabelled ones is not shown as certified."""
    certificates = {
        "certificate": threshold.certificate,
        "recall_certificate": threshold.recall,
        "precision_certificate": threshold.precision,
    }
    void = {} if stored.evaluation.sampling.covers == "unlabelled" else {"certified": False}
    return {name: certificate and certificate.model_dump() | void for name, certificate in certificates.items()}
