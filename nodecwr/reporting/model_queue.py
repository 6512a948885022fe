"""This module makes the part of a model's report in which a reviewer opens cases and records verdicts.

The lists are HTML, so they show without a script. The cases are JSON, which `templates/case.js` draws.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from string import digits
from typing import Any, NamedTuple

import pandas as pd
from markupsafe import Markup

from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.predictions import listed_rows
from nodecwr.data.readers.verdicts import EXTRA, SPLIT_COLUMN, as_csv_cell
from nodecwr.diagnostics.cases import ListedCase, RelatedRows
from nodecwr.phrases import clipped, counted, listing, shown_name
from nodecwr.reporting.model_refit import Refit
from nodecwr.reporting.page import Widget

# Everything else on the page is cut to a length, and together it stays under 5 MB.
MAX_CASE_BYTES = 2_400_000
MAX_CLASS_BYTES = 500_000
MAX_REASON_LENGTH = 200
MAX_LISTED_REASON_LENGTH = 70


class _Detail(NamedTuple):
    """A case shows at most so many of each."""

    fields: int
    relations: int
    rows: int


# A case gets the first of these that fits its share of the bytes.
_DETAILS = [_Detail(100, 12, 20), _Detail(100, 12, 8), _Detail(25, 12, 3), _Detail(10, 4, 1), _Detail(0, 0, 0)]
_NO_CASE = ListedCase(fields=[], likeliest=[], reasons=[], related=[])


class _Entry(NamedTuple):
    position: int
    node_id: str
    score: str
    reason: str


@dataclass(frozen=True)
class _CaseList:
    """This is one list of the page: `rows` of the predictions, out of `total` such nodes."""

    name: str
    title: str
    order: str
    rows: pd.DataFrame
    total: int
    entries: list[_Entry] = field(default_factory=list)

    @property
    def note(self) -> str:
        """This says how many of them are listed, and in which order."""
        shown = len(self.entries)
        return f"{shown:,}{f' of {self.total:,}' if shown < self.total else ''}, {self.order}"


def queue_widgets(classifier: Classifier) -> list[Widget]:
    """Return the head of the queue and the first flags, if there are any, as a block to work in."""
    lists = _case_lists(classifier)
    cases = _fill_lists(classifier, lists)
    if not cases:
        return []
    refit = Refit.after(classifier.command)
    reads = classifier.reads
    header = _column_name(reads.id, "node_id"), _column_name(reads.label, "label"), SPLIT_COLUMN
    data = {
        "store": _digest([classifier.fingerprint, classifier.name, reads.label, classifier.class_names]),
        "file_name": refit.file_name,
        "header": ",".join(map(as_csv_cell, header)),
        "extra": EXTRA,
        "order": "the latest first" if classifier.encoding.timing else "the labelled first",
        "positive": classifier.rule.positive,
        "num_classes": len(classifier.class_names),
        "classes": dict(_classes(classifier, cases)),
        "cases": cases,
    }
    widget = Widget.render(
        "queue",
        scripts=("case.js", "queue.js"),
        note=_note(classifier),
        lists=[case_list for case_list in lists if case_list.entries],
        num_cases=len(cases),
        refit=refit,
        data=Markup(_to_json(data)),
    )
    return [widget]


def _case_lists(classifier: Classifier) -> list[_CaseList]:
    workload = classifier.workload
    if classifier.predictions is None or workload is None:
        return []
    positive = classifier.evaluation.positive
    queue, flags = listed_rows(classifier.predictions)
    order = "the least sure first" if positive is None else "the likeliest first"
    if classifier.rule.cost_column is not None:
        order = f"by probability × {shown_name(classifier.rule.cost_column)}"
    return [
        _CaseList("queue", "Left for a person", order, queue, workload.review),
        _CaseList("flags", f'Flagged as "{shown_name(positive)}"', order, flags, workload.flagged or 0),
    ]


def _fill_lists(classifier: Classifier, lists: list[_CaseList]) -> list[dict[str, Any]]:
    """Give the lists their entries, and return those entries' cases, each in as much detail as there is room for."""
    by_node = classifier.cases.by_node if classifier.cases else {}
    positive = classifier.rule.positive
    label_of_name = {name: label for label, name in enumerate(classifier.class_names)}
    cases: list[dict[str, Any]] = []
    spare_bytes = MAX_CASE_BYTES
    for case_list in lists:
        rows = case_list.rows
        probabilities = rows["confidence" if positive is None else f"p_{classifier.evaluation.positive}"]
        for node, node_id, guess, probability in zip(
            rows.index, rows["node_id"], rows["best_guess"], probabilities, strict=True
        ):
            case = by_node.get(node, _NO_CASE)
            bare_case = {
                "node": node,
                "key": _digest(str(node_id)),
                "id": shown_name(node_id),
                "cell": as_csv_cell(str(node_id)),
                "guess": label_of_name[guess],
                "place": f"{case_list.title}, no. {len(case_list.entries) + 1}",
                "likeliest": case.likeliest or [(label_of_name[guess] if positive is None else positive, probability)],
                **_content(case, _DETAILS[-1]),
            }
            if _size(bare_case) > spare_bytes:  # An id is never cut, so very long ones shorten the lists.
                continue
            spare_bytes -= _size(bare_case)
            score = f"{probability:.0%} {_class_name(guess)}" if positive is None else f"{probability:.1%}"
            reason = clipped(case.reasons[0].text, MAX_LISTED_REASON_LENGTH) if case.reasons else ""
            case_list.entries.append(_Entry(len(cases), shown_name(node_id), score, reason))
            cases.append(bare_case)
    _add_details(cases, by_node, spare_bytes)
    return cases


def _add_details(cases: list[dict[str, Any]], by_node: Mapping[int, ListedCase], spare_bytes: int) -> None:
    """Give each case the most detail that fits its share of the bytes. What one leaves over goes to those after it."""
    for position, content in enumerate(cases):
        case = by_node.get(content["node"], _NO_CASE)
        bare_size = _size(_content(case, _DETAILS[-1]))
        for detail in _DETAILS:
            details = _content(case, detail)
            added_size = _size(details) - bare_size
            if added_size <= spare_bytes / (len(cases) - position):
                content.update(details)
                spare_bytes -= added_size
                break


def _content(case: ListedCase, detail: _Detail) -> dict[str, Any]:
    return {
        "fields": case.fields[: detail.fields],
        "is_cut": len(case.fields) > detail.fields or len(case.related) > detail.relations,
        "reasons": [(clipped(text, MAX_REASON_LENGTH), round(effect, 2)) for text, effect in case.reasons],
        "related": [_first_rows(related, detail.rows) for related in case.related[: detail.relations]],
        "further": case.further if detail == _DETAILS[0] else {},
    }


def _first_rows(related: RelatedRows, limit: int) -> dict[str, Any]:
    return vars(related) | {"rows": related.rows[:limit], "drawn": related.drawn if limit >= _DETAILS[1].rows else []}


def _classes(classifier: Classifier, cases: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, str | None]]]:
    """Yield each class as it is shown and as it is saved. If there is no room for all, the likely ones come first."""
    likely = [label for case in cases for label, _ in case["likeliest"]]
    bytes_left = MAX_CLASS_BYTES
    for label in dict.fromkeys([*likely, *range(len(classifier.class_names))]):
        name = classifier.class_names[label]
        content = {"name": _class_name(name), "digit": name if name in set(digits) else None, "cell": as_csv_cell(name)}
        size = _size({label: content})
        if size <= bytes_left:
            bytes_left -= size
            yield label, content


def _class_name(name: str) -> str:
    """A bare number would run into the counts and percentages beside it."""
    return f"class {shown_name(name)}" if re.fullmatch(r"-?[0-9.]+", name) else shown_name(name)


def _note(classifier: Classifier) -> str:
    sentences = ["Open a case, and give it a class by click or by key. predictions.csv has every case."]
    if classifier.encoding.timing:
        sentences.append("A case shows the rows and labels that were known when it was decided.")
    if classifier.cases:
        sentences.append("This page holds rows of your tables, so share it only as you would them.")
        withheld = classifier.cases.withheld_columns
        if withheld:
            names = listing(list(map(shown_name, withheld)))
            sentences.append(f"It leaves out {counted(len(withheld), 'column')} of ids: {names}.")
    return " ".join(sentences)


def _column_name(name: str | None, default: str) -> str:
    """Return the user's own name for a column, unless it is only a position or would confuse the reader."""
    is_usable = name and re.fullmatch(r"[^\W\d][\w .-]{0,100}", name) and name.lower() not in (SPLIT_COLUMN, "label")
    return name if name and is_usable else default


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _size(value: object) -> int:
    return len(_to_json(value).encode())


def _to_json(value: object) -> str:
    """Return JSON for a script element. Without any "<", no text in it can end that element or start a comment."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
