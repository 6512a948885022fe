"""This module shows where the rejected nodes lie, on a t-SNE map of one fit's test scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from nodecwr.core.types import FloatArray, IntArray, has_output
from nodecwr.experiment.store.fits import StoredFit
from nodecwr.reporting.arms import Arm, best_on_validation, split_by
from nodecwr.reporting.charts import COLOURS, Axis, Chart, Line, Style
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.wording import describe_keys

# These trade the map's detail against the time that t-SNE adds to every report. They were set by judgement.
MAX_NODES = 400
MAX_PERPLEXITY = 20
TSNE_ITERATIONS = 350
TSNE_ANGLE = 0.8

MIN_NODES = 10
# Two methods at three coverages fill two rows of panels.
MAX_METHODS = 2
SHOWN_COVERAGES = (0.5, 0.7, 0.9)

REJECTED = -1  # It stands in the place of a predicted class.
REJECTED_STYLE = Style.scatter("#000000", "o", size=3.5)


def rejection_map(results: GroupedResults) -> Chart:
    """Return panels of the first problem's test nodes. All use one map, and differ only in what they predict."""
    empty_chart = Chart("tsne", "Which nodes are rejected", "", Axis(), Axis())
    rejecting_arms = [arm for arm in results.arms if arm.rejects and arm.has_test_metrics]
    if not rejecting_arms:
        return empty_chart
    arms = split_by(rejecting_arms, results.problem_keys)[0]
    mapped_arm = best_on_validation(arms, "error")
    mapped_run = mapped_arm.finished_runs[0]
    seed = mapped_run["seed"]
    fit = mapped_arm.sweep.stored_fit(mapped_run["fit"])
    if len(fit.test.nodes) < MIN_NODES:
        return empty_chart
    sample = np.random.default_rng(0).permutation(len(fit.test.nodes))[:MAX_NODES]
    positions = _tsne(_test_logits(fit)[sample])

    panels = {}
    for arm in _example_arms(results, arms):
        run = next((run for run in arm.finished_runs if run["seed"] == seed), None)
        if run is None or not np.array_equal(arm.sweep.stored_fit(run["fit"]).test.nodes, fit.test.nodes):
            continue
        decisions = arm.sweep.decisions(run)
        predictions = np.where(decisions.accepted, decisions.best_guess, REJECTED)
        name = describe_keys(arm.keys, [*results.method_keys, *results.point_keys])
        panels[f"{name}: {decisions.accepted.mean():.0%} answered"] = _scatter(positions, predictions[sample])
    note = (
        f"t-SNE of the class scores of {len(sample)} test nodes ({results.problem_name(mapped_arm)}, seed {seed}), "
        "from the model with the lowest validation error. Every panel uses that map. Colours are predicted classes."
    )
    return replace(empty_chart, note=note, panels=panels)


def _example_arms(results: GroupedResults, arms: Sequence[Arm]) -> list[Arm]:
    """Return arms near each shown coverage. The first method of each rejecting objective is preferred."""
    first_of_each_objective = [same_objective[0] for same_objective in split_by(arms, ["objective"])]
    preferred = [arm for arm in first_of_each_objective if arm.keys["objective"] != "plain"]
    methods = sorted(split_by(arms, results.method_keys), key=lambda method: method[0] not in preferred)
    examples = [_nearest_arm(method, coverage) for method in methods[:MAX_METHODS] for coverage in SHOWN_COVERAGES]
    return list(dict.fromkeys(examples))


def _nearest_arm(arms: Sequence[Arm], coverage: float) -> Arm:
    return min(arms, key=lambda arm: abs(arm.mean("coverage") - coverage))


def _scatter(positions: FloatArray, predictions: IntArray) -> list[Line]:
    lines = []
    for prediction in np.unique(predictions)[::-1]:  # The rejected nodes come last, and so lie on top.
        x, y = positions[predictions == prediction].T
        if prediction == REJECTED:
            lines.append(Line("Rejected", x, y, REJECTED_STYLE))
        else:
            lines.append(Line("", x, y, _class_style(prediction)))
    return lines


def _class_style(label: int) -> Style:
    # Each time that the colours start again, the markers shift by one, so that more classes can be told apart.
    marker = Style.nth(label + label // len(COLOURS)).marker
    return Style.scatter(Style.nth(label).colour, marker, size=3)


def _test_logits(fit: StoredFit) -> np.ndarray:
    """Return the test nodes' logits of the classes that have an output. In folds, they are the last of `val`."""
    scores = fit.scores.get("test") or fit.scores["val"]
    logits = scores.logits[-len(fit.test.nodes) :]
    return logits[:, has_output(logits)]


def _tsne(logits: FloatArray) -> FloatArray:
    from sklearn.manifold import TSNE  # It is slow to import, and many reports have no map.

    perplexity = min(MAX_PERPLEXITY, len(logits) / 4)
    tsne = TSNE(perplexity=perplexity, init="random", max_iter=TSNE_ITERATIONS, angle=TSNE_ANGLE, random_state=0)
    with threadpool_limits(1):  # With so few points, threads only wait for each other.
        return tsne.fit_transform(logits)
