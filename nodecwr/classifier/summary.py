"""A classifier's result in words, for the terminal, a notebook and the report."""

import shlex
from collections.abc import Iterator, Mapping
from math import isnan

import numpy as np
import pandas as pd

from nodecwr.classifier.evaluation import ClassFigures, Evaluation
from nodecwr.classifier.predictions import tally
from nodecwr.metrics import Interval

MOST_CLASSES = 10
NO_BETTER = 1.1  # times the model's cost


def first_warnings(evaluation: Evaluation) -> list[str]:
    """What makes the figures misleading, and so comes before them."""
    return [warning for warning in (evaluation.sampling.warning, _trivial(evaluation)) if warning]


def _trivial(evaluation: Evaluation) -> str | None:
    """If always answering the commonest class already meets the aim."""
    if not (len(evaluation.labels) and evaluation.uneven):
        return None
    rule, commonest, weights = evaluation.rule, evaluation.commonest, evaluation.weights
    aims, accepted = rule.model_dump(), evaluation.decisions.accepted
    error = np.average(evaluation.labels != commonest, weights=weights)
    if rule.name in ("chow", "costs"):
        prices = evaluation.prices_of_answering(commonest), rule.prices(evaluation.decisions, evaluation.labels)
        always, own = np.average(np.array(prices), axis=1, weights=weights)
        met = always <= NO_BETTER * own and f"costs {always:.3f} a node, against this model's {own:.3f}"
    elif rule.name == "coverage" and accepted.any():
        own = np.average(~evaluation.correct[accepted], weights=weights[accepted])
        unfound = any(not one.found for one in outcomes(evaluation)[:1])
        met = (
            error <= own or unfound
        ) and f"is wrong for {error:.1%} of the nodes, and this model's answers for {own:.1%}"
    else:
        bound = 1 - aims["precision"] if aims.get("precision") and commonest == rule.positive else aims.get("risk", -1)
        met = error <= bound and f"is wrong for only {error:.1%} of the nodes, which already meets the aim"
    if not met:
        return None
    said = f'Always answering "{evaluation.class_names[commonest]}" {met}.'
    if rule.name == "costs":
        return f"{said} At these costs the model adds little; --recall 90% would find that share of the positives."
    rare = min((one for one in evaluation.classes if one.nodes), key=lambda one: one.nodes).name
    positive = shlex.quote(rare if rule.positive in (None, commonest) else str(evaluation.positive))
    return f"{said} To find a rare class, use --positive {positive} with --recall 90%, or with --cost and --miss-cost."


def outcomes(evaluation: Evaluation) -> list[ClassFigures]:
    """The tested classes: the positive one, then the rarest first."""
    tested = (one for one in evaluation.classes if one.nodes)
    return sorted(tested, key=lambda one: (one.name != evaluation.positive, one.nodes))


def figure_lines(evaluation: Evaluation) -> Iterator[str]:
    if not (count := len(evaluation.labels)):
        return
    limit = "" if evaluation.representative else "; they do not stand for the unlabelled nodes"
    yield f"On {count:,} test nodes, whose labels took no part in their scores (95% intervals){limit}:"
    if evaluation.uneven:
        yield from _outcome_lines(evaluation)
    figures, rows = evaluation.figures, {}
    if evaluation.positive is not None:
        rows["recall (not cleared)"] = _shown(figures["recall"])
    if evaluation.rule.base_rate:
        yield from (f"  {name:<24} {shown}" for name, shown in rows.items())
        yield at_base_rate(evaluation)
        return
    if evaluation.flagged.any():
        rows["precision of the flags"] = _shown(figures["precision"])
    baseline = evaluation.baseline()
    always = f'always answering "{baseline["name"]}"'
    rows["coverage"] = _shown(figures["coverage"])
    rows["accuracy of the answers"] = _shown(figures["accuracy"])
    rows["accuracy, answering all"] = (
        f"{_shown(figures['accuracy_answering_all'])}; {always} {baseline['accuracy']:.1%}"
    )
    if "risk" in figures:
        priced = evaluation.rule.name == "costs"
        trivial = f"{always} {baseline['risk']:.3f}" if priced else f"answering all {1 - evaluation.correct.mean():.3f}"
        shown = f"{_shown(figures['risk'], '.3f')}; {trivial}, rejecting all {evaluation.cost:.3f}"
        rows["cost a node" if priced else "0-d-1 risk"] = shown
    yield from (f"  {name:<24} {shown}" for name, shown in rows.items())


def at_base_rate(evaluation: Evaluation) -> str:
    weights, flagged, rule = evaluation.weights, evaluation.flagged, evaluation.rule
    shares = [f"{weights @ ~evaluation.decisions.accepted / len(weights):.1%} left for review"]
    if flagged.any():
        right = np.average(evaluation.correct[flagged], weights=weights[flagged])
        shares.append(f"{weights @ flagged / len(weights):.1%} flagged, {right:.0%} of them rightly")
    if (prices := rule.prices(evaluation.decisions, evaluation.labels)) is not None:
        always = np.average(np.array(evaluation.prices_of_answering(evaluation.commonest)), weights=weights)
        name = evaluation.class_names[evaluation.commonest]
        shares.append(
            f'a cost of {weights @ prices / len(weights):.3f} a node (always answering "{name}" {always:.3f})'
        )
    return f"If the base rate is {100 * (rule.base_rate or 0):.3g}%, expect {'; '.join(shares)}."


def labels_line(sizes: Mapping[str, int], folds: int) -> str:
    """In folds a label has several uses, so the parts overlap."""
    if folds == 1:
        return "Labels: " + ", ".join(f"{count:,} {part}" for part, count in sizes.items() if count)
    extra = f" ({sizes['extra']:,} of them extra)" if sizes.get("extra") else ""
    calibration = f"; {sizes['calibration']:,} calibrate the guarantee" if sizes["calibration"] else ""
    return f"Labels: {sizes['training']:,} train in folds{extra}, of which {sizes['test']:,} also test{calibration}"


def tally_line(predictions: pd.DataFrame, positive: str | None) -> str | None:
    counts = tally(predictions, positive)
    if not counts["nodes"]:
        return None
    line = f"Left for a person: {counts['review']:,} of the {counts['nodes']:,} without a label"
    return (
        line
        if positive is None
        else f'{line}; flagged as "{positive}": {counts["flagged"]:,}; cleared: {counts["cleared"]:,}'
    )


def _outcome_lines(evaluation: Evaluation) -> Iterator[str]:
    classes = outcomes(evaluation)
    width = max(24, *(len(one.name) for one in classes[:MOST_CLASSES]))
    yield f"  {'':<{width}} {'found':>16} {'left for review':>16} {'missed':>16}"
    for one in classes[:MOST_CLASSES]:
        cells = (f"{count:,} ({count / one.nodes:.0%})" for count in (one.found, one.review, one.missed))
        yield f"  {one.name:<{width}} " + " ".join(f"{cell:>16}" for cell in cells)
    if classes[MOST_CLASSES:]:
        yield f"  and {len(classes) - MOST_CLASSES:,} larger classes, which the report lists"


def _shown(figure: Interval, form: str = ".1%") -> str:
    if isnan(figure.estimate):
        return "undefined"
    bounds = "" if isnan(figure.low) else f" ({figure.low:{form}} to {figure.high:{form}})"
    return f"{figure.estimate:{form}}{bounds}"
