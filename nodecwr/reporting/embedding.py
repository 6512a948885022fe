"""Where the rejected nodes lie: a t-SNE map of one fit's test scores."""

from math import isnan

import numpy as np
from threadpoolctl import threadpool_limits

from nodecwr.reporting.charts import COLOURS, Axis, Chart, Line, Style
from nodecwr.reporting.grouping import Arm, GroupedResults, best_on_validation, split_by
from nodecwr.reporting.wording import describe_keys

MOST_NODES = 400
FEWEST_NODES = 10
MOST_METHODS = 2
SHOWN_COVERAGES = (0.5, 0.7, 0.9)
REJECTED = Style("#000000", "o", "none", size=3.5)


def rejection_map(results: GroupedResults) -> Chart:
    """One map of the first problem, so that the panels differ only in which nodes they reject."""
    arms = [arm for arm in results.arms if arm.rejects and not isnan(arm.mean("coverage"))]
    arms = split_by(arms, results.problem_keys)[0] if arms else []
    chart = Chart("tsne", "Which nodes are rejected", "", Axis(), Axis())
    if not arms:
        return chart
    source = best_on_validation(arms, "error")
    seed = source.finished[0]["seed"]
    fit = source.sweep.stored_fit(source.finished[0]["fit"])
    if len(fit.test.nodes) < FEWEST_NODES:
        return chart
    sample = np.random.default_rng(0).permutation(len(fit.test.nodes))[:MOST_NODES]
    x, y = _tsne(fit.scores["test"].logits[sample]).T

    panels = {}
    for arm in _examples(results, arms):
        for run in (run for run in arm.finished if run["seed"] == seed):
            if not np.array_equal(arm.sweep.stored_fit(run["fit"]).test.nodes, fit.test.nodes):
                continue
            decisions = arm.sweep.decisions(run)
            classes = np.where(decisions.accepted, decisions.best_guess, -1)[sample]
            name = describe_keys(arm.keys, [*results.method_keys, *results.point_keys])
            title = f"{name}: {decisions.accepted.mean():.0%} answered"
            panels[title] = [
                Line("Rejected" if k < 0 else "", x[classes == k], y[classes == k], _style(k))
                for k in np.unique(classes)[::-1]
            ]
    note = (
        f"t-SNE of the class scores of {len(sample)} test nodes ({results.problem(source)}, seed {seed}), from the "
        "model with the lowest validation error. Every panel uses that map. Colours are predicted classes."
    )
    return Chart(chart.name, chart.title, note, chart.x, chart.y, panels)


def _examples(results: GroupedResults, arms: list[Arm]) -> list[Arm]:
    """Arms near a few coverages, from the first method of each objective and then from other methods."""
    methods = split_by(arms, results.method_keys)
    firsts = [same[0] for same in split_by(arms, ["objective"]) if same[0].keys["objective"] != "plain"]
    methods.sort(key=lambda method: method[0] not in firsts)
    nearest = (
        min(method, key=lambda arm: abs(arm.mean("coverage") - coverage))
        for method in methods[:MOST_METHODS]
        for coverage in SHOWN_COVERAGES
    )
    return list(dict.fromkeys(nearest))


def _style(predicted: int) -> Style:
    if predicted < 0:
        return REJECTED
    marker = Style.nth(predicted + predicted // len(COLOURS)).marker
    return Style(Style.nth(predicted).colour, marker, "none", size=3)


def _tsne(points: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    perplexity = min(20, len(points) / 4)
    with threadpool_limits(1):  # so few points that threads only wait for each other
        return TSNE(perplexity=perplexity, init="random", max_iter=350, angle=0.8, random_state=0).fit_transform(points)
