"""Which methods a report compares, and the verdict on each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import inf, isnan

import numpy as np

from nodecwr.experiment.results import RULE_COLUMNS, decide_again
from nodecwr.flat_keys import TRAINED_COST
from nodecwr.metrics import Interval
from nodecwr.reporting.grouping import AIM_KEYS, Arm, GroupedResults, grouped, split_by
from nodecwr.reporting.paired import Difference, Outcomes
from nodecwr.rules import RULES

PLAIN = "plain"  # the factor of comparisons with a threshold on a plain model
FIRST_FACTORS = ["variant", "method", "objective", PLAIN, "loss", "smoothing"]
HIGH_COST = 0.5
MOST_PAIRED = 5  # with more values of a key than this, each is compared with the first alone
FEWEST_ANSWERS = 10  # the accuracy of fewer answers is noise that would drown an average
THRESHOLD_RULES = ["chow", "coverage", "risk", "native"]
BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "needs 2 seeds"

Method = list[Arm]
Match = tuple[Arm, Arm, Difference]
Reader = Callable[[Arm], Outcomes]


@dataclass(frozen=True)
class Comparison:
    """`arms` against `others`, one to one and averaged, in "risk" or in "accuracy" at matched coverage."""

    factor: str
    metric: str
    arms: list[Arm]
    others: list[Arm]
    value: float
    other_value: float
    seeds: int
    over_seeds: Interval
    over_seeds_and_nodes: Interval

    @property
    def measure(self) -> str:
        if self.metric == "risk":
            return "0-d-1 risk"
        return "accuracy at matched coverage" if self.arms[0].rejects else "accuracy"

    @property
    def verdict(self) -> str:
        estimate, low, high = self.over_seeds_and_nodes
        if isnan(low):
            return UNTESTED
        if low <= 0 <= high:
            return UNCLEAR
        return BETTER if (estimate > 0) == (self.metric == "accuracy") else WORSE


@dataclass(frozen=True)
class Comparisons:
    """`points` has a comparison for each arm. `verdicts` averages them along d, c, noise or labels."""

    points: list[Comparison]
    verdicts: list[Comparison]


def compare(results: GroupedResults) -> Comparisons:
    found = Comparisons([], [])
    for arms in split_by((arm for arm in results.arms if arm.finished), ["data"]):
        outcomes = _outcome_reader(arms)
        for factor, method, other in _pairs(results, split_by(arms, results.method_keys)):
            for metric, pair_up in (("risk", _risk_matches), ("accuracy", _accuracy_matches)):
                matches = [
                    match for match in pair_up(results, factor, method, other, outcomes) if match[2].paired.any()
                ]
                for pool in grouped(matches, lambda match: _pool(results, factor, match[0])):  # noqa: B023
                    points = [_summarise(factor, metric, [match]) for match in pool]
                    verdict = _summarise(factor, metric, pool) if pool[1:] else points[0]
                    found.points.extend(points)
                    if verdict.seeds:
                        found.verdicts.append(verdict)
    found.verdicts.sort(key=_place)
    return found


def _place(verdict: Comparison) -> float:
    if verdict.arms[0].on_frontier and verdict.others[0].on_frontier:
        return -1  # what such a search is run for
    return FIRST_FACTORS.index(verdict.factor) if verdict.factor in FIRST_FACTORS else inf


def _pairs(results: GroupedResults, methods: list[Method]) -> Iterator[tuple[str, Method, Method]]:
    """Cost and coverage models against the nearest plain one, then methods that differ in one key."""
    plain = [method for method in methods if method[0].keys["objective"] == "plain"]
    baselines = {
        method[0]: min(plain, key=lambda other: _distance(method[0], other[0]))
        for method in methods
        if plain and method not in plain
    }
    yield from ((PLAIN, method, baselines[method[0]]) for method in methods if method[0] in baselines)
    for factor, pair in _one_key_apart(results, methods):
        other, method = sorted(pair, key=lambda some: (some[0].rejects, some[0].keys["objective"] == "cost"))
        if baselines.get(method[0]) is not other and baselines.get(other[0]) is not method:
            yield factor, method, other


def _distance(arm: Arm, plain: Arm) -> tuple[bool, int, int]:
    apart = [key for key in plain.keys if arm.keys.get(key) != plain.keys[key] and key not in ("sweep", *RULE_COLUMNS)]
    return "backbone" in apart, len(apart), [*THRESHOLD_RULES, *RULES].index(plain.keys["rule"])


def _one_key_apart(results: GroupedResults, methods: list[Method]) -> Iterator[tuple[str, tuple[Method, Method]]]:
    """A key that only one of two methods has does not part them. Nor does the first rule of a named method."""
    firsts = [method[0] for method in methods]
    levels = {key: [same[0].keys.get(key) for same in split_by(firsts, [key])] for key in results.method_keys}
    named = {same[0] for same in split_by(firsts, ["method"])}
    universal = [key for key in results.method_keys if None not in levels[key]]
    for factor in results.method_keys:
        fixed = [key for key in universal if key != factor and (factor, key) != ("method", "rule")]
        for alike in grouped(methods, lambda method: method[0].values(fixed)):  # noqa: B023
            for pair in combinations(alike, 2):
                one, other = pair[0][0], pair[1][0]
                apart = [key for key in results.method_keys if not _agree(one, other, [key])]
                if apart != [factor] and not (apart == [factor, "rule"] and {one, other} <= named):
                    continue
                values = one.keys[factor], other.keys[factor]
                against_plain = factor == "objective" and "plain" in values
                if not against_plain and (len(levels[factor]) <= MOST_PAIRED or levels[factor][0] in values):
                    yield factor, pair


def _risk_matches(
    results: GroupedResults, factor: str, method: Method, other: Method, outcomes: Reader
) -> Iterator[Match]:
    """Arms with the same aims, d among them."""
    if factor == PLAIN and not other[0].rejects:
        return
    keys = [*AIM_KEYS, *_shared(results.point_keys, method[0], other[0])]
    for arms, rivals in _side_by_side(method, other, [*results.problem_keys, *keys]):
        for arm in arms:
            if arm.cost and len(rivals) == 1:
                yield arm, rivals[0], Difference.in_risk(outcomes(arm), outcomes(rivals[0]), arm.cost)


def _accuracy_matches(
    results: GroupedResults, factor: str, method: Method, other: Method, outcomes: Reader
) -> Iterator[Match]:
    """Each arm meets the rival of nearest validation coverage, which is then moved to exactly the arm's."""
    if factor == "rule" and _same_ranking(method[0], other[0]):
        return
    keys = _shared(results.swept_keys, method[0], other[0])
    for arms, rivals in _side_by_side(method, other, [*results.problem_keys, *keys]):
        coverages = np.array([rival.mean("coverage", "val") for rival in rivals])
        for arm in arms:
            answers = outcomes(arm).accepted.sum(axis=1)[[run["seed"] for run in arm.finished]]
            if arm.rejects and answers.min() < FEWEST_ANSWERS:
                continue
            gaps = abs(coverages - arm.mean("coverage", "val")).round(2)
            nearest = [rivals[index] for index in np.flatnonzero(gaps == gaps.min())]
            rival = next((rival for rival in nearest if _agree(arm, rival, results.aim_keys)), nearest[0])
            yield arm, rival, Difference.in_accuracy(outcomes(arm), outcomes(rival))


def _side_by_side(method: Method, other: Method, keys: Sequence[str]) -> Iterator[tuple[list[Arm], list[Arm]]]:
    rivals = {same[0].values(keys): same for same in split_by(other, keys)}
    return ((same, rivals[values]) for same in split_by(method, keys) if (values := same[0].values(keys)) in rivals)


def _same_ranking(arm: Arm, other: Arm) -> bool:
    """Only the native rule of a cost or coverage model ranks nodes by anything but their confidence."""
    return arm.keys["objective"] == "plain" or "native" not in (arm.keys["rule"], other.keys["rule"])


def _shared(keys: Sequence[str], arm: Arm, other: Arm) -> list[str]:
    return [key for key in keys if key in arm.keys and key in other.keys]


def _agree(arm: Arm, other: Arm, keys: Sequence[str]) -> bool:
    return all(arm.keys[key] == other.keys[key] for key in _shared(keys, arm, other))


def _pool(results: GroupedResults, factor: str, arm: Arm) -> tuple:
    """Arms with the same value here are averaged into one verdict."""
    if arm.rejects:
        return arm.values(results.problem_keys), factor == "smoothing" and has_high_cost(arm)
    along = "labels_per_class" if "labels_per_class" in arm.keys else "noise"
    return arm.values(key for key in results.problem_keys if key != along), bool(arm.keys.get(along))


def has_high_cost(arm: Arm) -> bool:
    return arm.keys.get(TRAINED_COST, 0) >= HIGH_COST


def _summarise(factor: str, metric: str, matches: list[Match]) -> Comparison:
    arms, others, parts = map(list, zip(*matches, strict=True))
    difference = Difference.average(parts) if len(parts) > 1 else parts[0]
    seeds = int(difference.paired.sum())
    value, other_value = (float(np.nansum(side)) / max(seeds, 1) for side in (difference.first, difference.second))
    intervals = difference.over_seeds(), difference.over_seeds_and_nodes()
    return Comparison(factor, metric, arms, others, value, other_value, seeds, *intervals)


def _outcome_reader(arms: list[Arm]) -> Reader:
    """Reads the outcomes of one graph's arms, on demand, onto a common grid of seeds and test nodes."""
    seeds = 1 + max(run["seed"] for arm in arms for run in arm.runs)
    sweeps = {run["fit"]: arm.sweep for arm in arms for run in arm.finished}

    @cache
    def fits() -> tuple[dict, np.ndarray]:
        stored = {fit: sweep.stored_fit(fit) for fit, sweep in sweeps.items()}
        tested = np.zeros(1 + max(fit.test.nodes.max(initial=0) for fit in stored.values()), dtype=bool)
        for fit in stored.values():
            tested[fit.test.nodes] = True
        return stored, np.cumsum(tested) - 1

    @cache
    def outcomes(arm: Arm) -> Outcomes:
        stored, column = fits()
        shape = seeds, column[-1] + 1
        tested, correct, accepted = np.zeros((3, *shape), dtype=bool)
        score = np.full(shape, -np.inf)
        for run in arm.finished:
            fit = stored[run["fit"]]
            decisions = decide_again(run, fit)
            at = run["seed"], column[fit.test.nodes]
            tested[at], correct[at] = True, decisions.best_guess == fit.test.labels
            accepted[at], score[at] = decisions.accepted, decisions.score
        return Outcomes(tested, correct, accepted, score)

    return outcomes
