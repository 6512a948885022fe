"""Which methods a study compares, and the verdict on each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import inf, isnan

import numpy as np

from nodecwr.experiment.results import RULE_COLUMNS
from nodecwr.metrics import Interval
from nodecwr.reporting.paired import Difference, Outcomes
from nodecwr.reporting.study import Arm, Study, grouped, split_by
from nodecwr.rules import Threshold

PLAIN = "plain"  # the factor of comparisons with a threshold on a plain model
FIRST_FACTORS = ["variant", "method", "objective", PLAIN, "loss", "smoothing"]
HIGH_COST = 0.5
MOST_PAIRED = 5  # with more values of a key than this, each is compared with the first alone
FEWEST_ANSWERS = 10  # the accuracy of fewer answers is noise that would drown an average
THRESHOLD_RULES = ["chow", "coverage", "risk", "native"]
BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "needs 2 seeds"

Method = list[Arm]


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


def compare(study: Study) -> Comparisons:
    found = Comparisons([], [])
    for arms in split_by((arm for arm in study.arms if arm.finished), ["data"]):
        outcomes = _outcome_reader(arms)
        for factor, method, other in _pairs(study, split_by(arms, study.method_keys)):
            for metric in ("risk", "accuracy"):
                matches = list(_matches(study, factor, metric, method, other, outcomes))
                found.points.extend(_summarise(factor, metric, [match]) for match in matches)
                pools = grouped(matches, lambda match: _pool(study, factor, match[0]))  # noqa: B023
                verdicts = (_summarise(factor, metric, pool) for pool in pools)
                found.verdicts.extend(verdict for verdict in verdicts if verdict.seeds)
    found.verdicts.sort(key=lambda one: FIRST_FACTORS.index(one.factor) if one.factor in FIRST_FACTORS else inf)
    return found


def _pairs(study: Study, methods: list[Method]) -> Iterator[tuple[str, Method, Method]]:
    """Cost and coverage models against the nearest plain one, then methods that differ in one key."""
    plain = [method for method in methods if method[0].keys["objective"] == "plain"]
    baselines = {
        method[0]: min(plain, key=lambda other: _distance(method[0], other[0]))
        for method in methods
        if plain and method not in plain
    }
    yield from ((PLAIN, method, baselines[method[0]]) for method in methods if method[0] in baselines)
    for pair in combinations(methods, 2):
        other, method = sorted(pair, key=lambda some: (some[0].rejects, some[0].keys["objective"] == "cost"))
        factor = _factor(study, method[0], other[0], [some[0] for some in methods])
        if factor and baselines.get(method[0]) is not other and baselines.get(other[0]) is not method:
            yield factor, method, other


def _distance(arm: Arm, plain: Arm) -> tuple[bool, int, int]:
    apart = [key for key in plain.keys if arm.keys.get(key) != plain.keys[key] and key not in ("sweep", *RULE_COLUMNS)]
    return "backbone" in apart, len(apart), THRESHOLD_RULES.index(plain.keys["rule"])


def _factor(study: Study, arm: Arm, other: Arm, methods: list[Arm]) -> str | None:
    """The one key in which two methods differ, if they are worth comparing."""
    keys = [key for key in study.method_keys if not _agree(arm, other, [key])]
    if keys == ["method", "rule"] and {arm, other} <= {same[0] for same in split_by(methods, ["method"])}:
        return "method"
    if len(keys) != 1 or (keys == ["objective"] and "plain" in (arm.keys[keys[0]], other.keys[keys[0]])):
        return None
    levels = [same[0].values(keys) for same in split_by(methods, keys)]
    every_pair = len(levels) <= MOST_PAIRED
    return keys[0] if every_pair or levels[0] in (arm.values(keys), other.values(keys)) else None


Match = tuple[Arm, Arm, Difference]


def _matches(
    study: Study, factor: str, metric: str, method: Method, other: Method, outcomes: Callable[[Arm], Outcomes]
) -> Iterator[Match]:
    """Risk pairs arms of equal d. Accuracy takes the arm of nearest coverage, then makes the coverage equal."""
    if metric == "accuracy" and factor == "rule" and _same_ranking(method[0], other[0]):
        return
    if metric == "risk" and factor == PLAIN and not other[0].rejects:
        return
    rivals = {arms[0].values(study.problem_keys): arms for arms in split_by(other, study.problem_keys)}
    for arm in method:
        candidates = [
            rival for rival in rivals.get(arm.values(study.problem_keys), []) if _agree(arm, rival, study.swept_keys)
        ]
        if metric == "risk":
            same_aim = [rival for rival in candidates if rival.cost and _agree(arm, rival, study.aim_keys)]
            if not arm.cost or len(same_aim) != 1:
                continue
            rival = same_aim[0]
            difference = Difference.in_risk(outcomes(arm), outcomes(rival), arm.cost)
        else:
            answers = outcomes(arm).accepted.sum(axis=1)[[run["seed"] for run in arm.finished]]
            if not candidates or (arm.rejects and answers.min() < FEWEST_ANSWERS):
                continue
            rival = min(candidates, key=lambda rival: _coverage_gap(study, arm, rival))
            difference = Difference.in_accuracy(outcomes(arm), outcomes(rival))
        if difference.paired.any():
            yield arm, rival, difference


def _same_ranking(arm: Arm, other: Arm) -> bool:
    """Only the native rule of a cost or coverage model ranks nodes by anything but their confidence."""
    return arm.keys["objective"] == "plain" or "native" not in (arm.keys["rule"], other.keys["rule"])


def _agree(arm: Arm, other: Arm, keys: Sequence[str]) -> bool:
    return all(arm.keys[key] == other.keys[key] for key in keys if key in arm.keys and key in other.keys)


def _coverage_gap(study: Study, arm: Arm, other: Arm) -> tuple[float, bool]:
    gap = abs(arm.mean("coverage", "val") - other.mean("coverage", "val"))
    return round(gap, 2), not _agree(arm, other, study.aim_keys)


def _pool(study: Study, factor: str, arm: Arm) -> tuple:
    """Arms with the same value here are averaged into one verdict."""
    if arm.rejects:
        return arm.values(study.problem_keys), factor == "smoothing" and has_high_cost(arm)
    along = "labels_per_class" if "labels_per_class" in arm.keys else "noise"
    return arm.values(key for key in study.problem_keys if key != along), bool(arm.keys.get(along))


def has_high_cost(arm: Arm) -> bool:
    return arm.keys.get("objective.cost", 0) >= HIGH_COST


def _summarise(factor: str, metric: str, matches: list[Match]) -> Comparison:
    arms, others, parts = map(list, zip(*matches, strict=True))
    difference = Difference.average(parts) if len(parts) > 1 else parts[0]
    seeds = int(difference.paired.sum())
    value, other_value = (float(np.nansum(side)) / max(seeds, 1) for side in (difference.first, difference.second))
    intervals = difference.over_seeds(), difference.over_seeds_and_nodes()
    return Comparison(factor, metric, arms, others, value, other_value, seeds, *intervals)


def _outcome_reader(arms: list[Arm]) -> Callable[[Arm], Outcomes]:
    """Reads the outcomes of one graph's arms, on demand, onto a common grid of seeds and test nodes."""
    seeds = 1 + max(run["seed"] for arm in arms for run in arm.runs)
    sweeps = {run["fit"]: arm.sweep for arm in arms for run in arm.finished}

    @cache
    def fits() -> tuple[dict, np.ndarray]:
        stored = {fit: sweep.stored_fit(fit) for fit, sweep in sweeps.items()}
        tested = np.zeros(1 + max(fit.test_nodes.max(initial=0) for fit in stored.values()), dtype=bool)
        for fit in stored.values():
            tested[fit.test_nodes] = True
        return stored, np.cumsum(tested) - 1

    @cache
    def outcomes(arm: Arm) -> Outcomes:
        stored, column = fits()
        shape = seeds, column[-1] + 1
        tested, correct, accepted = np.zeros((3, *shape), dtype=bool)
        score = np.full(shape, -np.inf)
        for run in arm.finished:
            fit = stored[run["fit"]]
            decisions = Threshold.model_validate_json(run["threshold"]).decide(fit.test_scores)
            at = run["seed"], column[fit.test_nodes]
            tested[at], correct[at] = True, decisions.best_guess == fit.test_labels
            accepted[at], score[at] = decisions.accepted, decisions.score
        return Outcomes(tested, correct, accepted, score)

    return outcomes
