"""This module works out what role each key plays in a set of sweeps, so that a report needs no template per space.

A *problem* is a graph with its split, its label noise and any positive class. A *method* is a line in a chart: the
arms that differ only in their problem and in their point along that line.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan, nan

from nodecwr.data.splits import SplitConfig
from nodecwr.experiment.results import RULE_COLUMNS, Sweep
from nodecwr.flat_keys import PUBLISHED_SPLIT, TRAINED_COST, TRAINED_COVERAGE
from nodecwr.reporting.arms import (
    AIM_KEYS,
    SECONDARY_AIM_KEYS,
    Arm,
    best_on_validation,
    distinct_values,
    extra_metrics,
    group_by,
    read_arms,
    split_by,
    varies,
)
from nodecwr.reporting.wording import describe_keys

# These make a problem harder by degrees, so they get a chart whenever they vary.
DIFFICULTY_KEYS = ["noise", "labels_per_class"]
OTHER_SPLIT_KEYS = [key for key in SplitConfig.known_keys() if key not in DIFFICULTY_KEYS]
OTHER_PROBLEM_KEYS = [*OTHER_SPLIT_KEYS, PUBLISHED_SPLIT, "rule.positive"]
# These choose the parts that a method is made of.
PART_KEYS = ["objective", "backbone", "loss", "rule"]
# These only name an arm, and set nothing.
NAME_KEYS = ["method", "variant", "sweep"]
KEYS_WITH_A_FIXED_ROLE = {
    "data",
    *DIFFICULTY_KEYS,
    *OTHER_PROBLEM_KEYS,
    *AIM_KEYS,
    *SECONDARY_AIM_KEYS,
    *PART_KEYS,
    *NAME_KEYS,
}
# A number that takes more values than this is drawn as an axis, and not as a line for each. Set by judgement.
MAX_LEVELS = 4


class GroupedResults:
    """Grouped results hold the arms of one or more sweeps, and the keys that tell them apart, by role.

    A key that merely follows from the others has no role, like a learning rate that a space sets for each loss.

    Attributes:
        problem_keys: The keys of the graph, its split, noise and positive class. Only arms of one problem are compared.
        method_keys: The keys that name a method.
        aim_keys: d, c and the like.
        swept_keys: Other numbers that take many values.
        point_keys: The aim keys and the swept keys, which place an arm along its method's line.
        keys: All keys that have a role.
        axis_keys: The keys, other than d and c, that get a chart along them.
        extra_metrics: The metrics that these sweeps have and others may not, such as `set_size` or a user's own.
    """

    def __init__(self, sweeps: Sequence[Sweep]) -> None:
        self.sweeps = list(sweeps)
        self.names = _distinct_names(sweeps)
        self.arms = read_arms(dict(zip(self.names, sweeps, strict=True)))
        self.extra_metrics = list(dict.fromkeys(metric for sweep in sweeps for metric in extra_metrics(sweep)))
        self.any_rejects = any(arm.rejects for arm in self.arms)
        self.graphs = list(dict.fromkeys(arm.keys["data"] for arm in self.arms))
        self.num_diverged = len({run["fit"] for arm in self.arms for run in arm.runs if run["status"] == "diverged"})

        self.problem_keys = ["data", *self._varying(DIFFICULTY_KEYS)]
        self.problem_keys += self._independent(OTHER_PROBLEM_KEYS, given=self.problem_keys)
        problems = split_by(self.arms, self.problem_keys)
        self.arms = [arm for problem in problems for arm in problem]
        self._most_accurate = {}
        for problem in problems:
            selective = [arm for arm in problem if arm.is_selective]  # Other rules may change a node's best guess.
            self._most_accurate[problem[0].values(self.problem_keys)] = best_on_validation(
                selective or problem, "error"
            )

        naming_keys = self._naming_keys()
        aim_keys = [key for key in AIM_KEYS if any(key in arm.keys for arm in self.arms)]
        other_keys = self._other_keys(given=[*self.problem_keys, *naming_keys, *aim_keys])
        hyperparameters = [key for key in other_keys if key not in SECONDARY_AIM_KEYS]

        self.aim_keys = aim_keys + [key for key in other_keys if key in SECONDARY_AIM_KEYS]
        self.swept_keys = [key for key in hyperparameters if self._is_swept(key)]
        self.method_keys = naming_keys + [key for key in hyperparameters if key not in self.swept_keys]
        self.point_keys = self.aim_keys + self.swept_keys
        self.keys = self.problem_keys + self.method_keys + self.point_keys
        self.axis_keys = [key for key in self.keys if self._is_axis(key)]

    @property
    def main_metrics(self) -> list[str]:
        """Return the test metrics that a summary shows: accuracy, and those others that mean something here."""
        metrics = ["accuracy"]
        if self.any_rejects:
            metrics.append("coverage")
        if any(arm.cost for arm in self.arms):
            metrics.append("risk")
        return metrics + self.extra_metrics

    def method_name(self, arm: Arm) -> str:
        """Return the name of an arm's method, such as "NodeCwR-Cost, chow rule"."""
        keys = self.method_keys
        if arm.rejects and "method" not in arm.keys:
            keys = ["objective", *keys]
        return describe_keys(arm.keys, dict.fromkeys(keys)) or describe_keys(arm.keys, ["objective", "backbone"])

    def problem_name(self, arm: Arm) -> str:
        """Return the name of an arm's problem, such as "cora, noise = 0.2"."""
        return describe_keys(arm.keys, self.problem_keys)

    def model_name(self, arm: Arm) -> str:
        """Return an arm's name without its rule, which is all that matters when no node is rejected."""
        keys = dict.fromkeys(["objective", *self.method_keys, TRAINED_COST, TRAINED_COVERAGE, *self.swept_keys])
        return describe_keys(arm.keys, [key for key in keys if key not in RULE_COLUMNS])

    def most_accurate(self, arm: Arm) -> Arm:
        """Return the model behind "answer all": that with the lowest validation error on this arm's problem."""
        return self._most_accurate[arm.values(self.problem_keys)]

    def answer_all_risk(self, arm: Arm, part: str = "test") -> float:
        """Return the risk of answering every node of this arm's problem with its most accurate model.

        It is NaN where a miss has a price of its own, which a share of errors does not tell.
        """
        if "rule.miss_cost" in arm.keys:
            return nan
        return self.most_accurate(arm).mean("error", part)

    def first_problem_of_each_graph(self, arms: Iterable[Arm]) -> list[list[Arm]]:
        """Return, for each graph among `arms`, the arms of its first problem."""
        return [split_by(graph_arms, self.problem_keys)[0] for graph_arms in split_by(arms, ["data"])]

    def frontier_search_arms(self) -> list[Arm]:
        """Return the points of all frontiers, and the untuned arms that their searches started from."""
        searched_cells = {arm.summary["grid_cell"] for arm in self.arms if arm.on_frontier}
        return [arm for arm in self.arms if arm.summary["grid_cell"] in searched_cells]

    def best_rankers(self) -> list[Arm]:
        """Return, for each problem and each way of ranking nodes, the arm with the lowest validation AURC."""
        if not self.any_rejects:
            return []
        arms = [arm for arm in self.arms if arm.is_selective and not isnan(arm.mean("aurc"))]
        methods = split_by(arms, [*self.problem_keys, *self.method_keys])
        best_arms = [best_on_validation(method, "aurc") for method in methods]
        # Rules that rank one cell's nodes alike share a curve, which is named after one that rejects.
        same_curves = group_by(best_arms, lambda arm: (arm.summary["cell"], arm.mean("aurc")))
        return [max(same_curve, key=lambda arm: arm.rejects) for same_curve in same_curves]

    def _naming_keys(self) -> list[str]:
        """Return `method` if the space names its methods, the parts that such names leave open, and `variant`."""
        method_key = self._varying(["method"])
        part_keys = [key for key in PART_KEYS if self._independent([key], given=method_key)]
        return [*method_key, *part_keys, *self._varying(["variant"])]

    def _other_keys(self, given: Sequence[str]) -> list[str]:
        """Return the remaining axes of the grids, and then any further keys that it takes to tell all arms apart."""
        all_keys = dict.fromkeys(key for arm in self.arms for key in arm.keys)
        remaining = [key for key in all_keys if key not in KEYS_WITH_A_FIXED_ROLE]
        grid_axes = {key for sweep in self.sweeps for key in sweep.varied_keys}
        axes = self._varying(key for key in remaining if key in grid_axes)
        candidates = [*SECONDARY_AIM_KEYS, *(key for key in remaining if key not in axes), "sweep"]
        return axes + self._independent(candidates, given=[*given, *axes])

    def _varying(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if varies(self.arms, [key])]

    def _independent(self, candidates: Sequence[str], given: Sequence[str]) -> list[str]:
        """Return the candidates, less each that `given` and the others determine. The last are dropped first."""
        kept = self._varying(candidates)
        num_groups = len(distinct_values(self.arms, [*given, *kept]))
        for key in kept[::-1]:
            without_key = [other for other in kept if other != key]
            if len(distinct_values(self.arms, [*given, *without_key])) == num_groups:
                kept = without_key
        return kept

    def _is_swept(self, key: str) -> bool:
        values = {arm.keys[key] for arm in self.arms if key in arm.keys}
        return len(values) > MAX_LEVELS and all(isinstance(value, int | float) for value in values)

    def _is_axis(self, key: str) -> bool:
        return key in DIFFICULTY_KEYS or (key not in AIM_KEYS and self._is_swept(key))


def _distinct_names(sweeps: Sequence[Sweep]) -> list[str]:
    """Return each sweep's name, as NAME@NUMBER where several have the same."""
    counts = Counter(sweep.name for sweep in sweeps)
    return [f"{sweep.name}@{sweep.invocation}" if counts[sweep.name] > 1 else sweep.name for sweep in sweeps]
