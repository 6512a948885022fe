"""From a graph and an aim to a classifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from nodecwr.classifier import inspection
from nodecwr.classifier.aims import RULE_KEYS, for_class, rule_for
from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.predictions import decision_table
from nodecwr.classifier.review import Decided, doubtful_labels
from nodecwr.classifier.training import train
from nodecwr.core.settings import is_plugins_key
from nodecwr.core.types import Progress
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.inductive import Induced
from nodecwr.data.splits import Split, SplitConfig, in_folds, make_split, require_labels
from nodecwr.diagnostics.drift import Profile
from nodecwr.errors import InputError, unknown
from nodecwr.learners import Learner, learner_for_fit, learner_keys
from nodecwr.rules import Rule

MAX_SEED = 2**32 - 1

Announce = Callable[[tuple[str, ...], tuple[str, ...]], None]  # what was understood, and any cautions


def fit(
    graph: Graph,
    *,
    cost: float | None = None,
    coverage: float | None = None,
    risk: float | None = None,
    positive: str | int | None = None,
    miss_cost: float | None = None,
    recall: float | None = None,
    precision: float | None = None,
    base_rate: float | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress | None = None,
    **keys: Any,
) -> Classifier:
    """Train a classifier that may decline to answer. Give exactly one aim.

    Args:
        cost: the price of a rejection, where a wrong answer costs 1. The mean price is minimised.
        coverage: the share of the unlabelled nodes to answer.
        risk: the error rate to certify; as many nodes are answered as that allows.
        positive: the class that matters. The next four are about it.
        miss_cost: with `cost`, the price of clearing a positive.
        recall, precision: the share of positives not cleared, and of flags that are right, to certify. One aim.
        base_rate: its share of the unlabelled nodes, if the labels were not drawn at random.
        device: `cpu` or `cuda`. By default a GPU, if there is one that works and has room.
        progress: called with the share of training done.
        keys: settings as in a search space, such as `backbone="gcn"` or `**{"rule.delta": 0.05}`.
    """
    if not isinstance(graph, Graph):
        raise InputError(
            f"fit takes a Graph, not {type(graph).__name__}. Use load_graph, Graph.from_pandas or Graph.from_pyg."
        )
    aims = {"cost": cost, "coverage": coverage, "risk": risk, "recall": recall, "precision": precision}
    focus = {"positive": positive, "miss_cost": miss_cost, "base_rate": base_rate}
    return Recipe.of(aims | focus, seed, device, keys).fit(graph, progress)


@dataclass(frozen=True)
class Recipe:
    """All that decides a fit but the graph, so that it can be checked before a long read."""

    learner: Learner
    split: SplitConfig
    rule: Rule
    seed: int
    device: str | None
    positive: str | None = None

    @classmethod
    def of(cls, aims: Mapping[str, Any], seed: int, device: str | None, keys: Mapping[str, Any]) -> Self:
        """From the arguments of `fit`."""
        if not (isinstance(seed, Integral) and 0 <= seed <= MAX_SEED):
            raise InputError(f"--seed {seed}: it should be a whole number from 0 to {MAX_SEED:,}.")
        plugins_keys = [key for key in keys if is_plugins_key(key, keys)]
        groups = [*learner_keys(), *plugins_keys], SplitConfig.known_keys(), RULE_KEYS
        train_keys, split_keys, rule_keys = ({key: keys[key] for key in group if key in keys} for group in groups)
        rule = rule_for(aims, rule_keys)
        known = [key for group in groups for key in group]
        if stray := [key for key in keys if key not in known]:
            raise unknown("key", stray[0], known)
        if (aim := train_keys.get("objective")) in ("cost", "coverage") and aims.get(aim):
            train_keys.setdefault(f"objective.{aim}", aims[aim])
        learner = learner_for_fit(train_keys)
        learner.check_plugins()
        if (split := SplitConfig.from_keys(split_keys)).inductive:
            learner.require_inductive()
        positive = None if aims.get("positive") is None else str(aims["positive"])
        return cls(learner, split, rule, int(seed), device, positive)

    def fit(
        self, graph: Graph, progress: Progress | None, announce: Announce | None = None, split: Split | None = None
    ) -> Classifier:
        """Split, unless a sweep already has; `announce`; train; and calibrate."""
        require_labels(graph)
        learner, rule = self.learner, for_class(self.rule, self.positive, graph)
        if split is None:
            drawn = make_split(graph, self.split, self.seed, calibrated=rule.needs_calibration, as_fit=True)
            split = in_folds(graph, self.split, drawn)
        induced = Induced.of(graph, split) if self.split.inductive else None
        encoding = induced.encoding if induced else Encoding.fit(graph)
        understood, cautions = inspection.understood(graph, encoding), inspection.cautions(graph, encoding, split)
        if announce:
            announce(understood, cautions)
        arrays = encoding.apply(graph)
        trained = train(graph, arrays, split, learner, rule, self.device, progress, induced)
        decisions = rule.decide(trained.scores, trained.threshold)
        predictions = decision_table(graph, graph.class_names, decisions, rule.positive, trained.ledger.parts(graph))
        classifier = Classifier(
            name=graph.name,
            seed=self.seed,
            keys=learner.to_keys(),
            model=trained.model,
            device=trained.device,
            encoding=encoding,
            reads=encoding.reads(graph.schema),
            profile=Profile.of(graph, encoding),
            rule=rule,
            threshold=trained.threshold,
            fingerprint=arrays.digest,
            labels_fingerprint=trained.inputs.digest if trained.model.reads_labels() else None,
            ledger=trained.ledger,
            evaluation=Evaluation(
                in_folds=bool(split.folds),
                **vars(trained.tested),
                class_names=graph.class_names,
                sizes=split.sizes | ({"extra": int(graph.extra.sum())} if graph.extra.any() else {}),
                understood=understood,
                cautions=cautions + inspection.unanswered(graph, decisions, rule),
                rule=rule,
            ),
            predictions=predictions,
            doubtful=doubtful_labels(graph, split, trained.scores, trained.threshold),
        )
        decided = Decided(classifier, graph, arrays, trained.inputs, trained.device, decisions)
        reasons, importance = decided.for_the_report(predictions)
        sampling = decided.sampling(np.flatnonzero((graph.y >= 0) & ~graph.extra), split.test.nodes)
        evaluation = replace(classifier.evaluation, sampling=sampling.in_time() if split.in_time else sampling)
        return replace(classifier, evaluation=evaluation, reasons=reasons, importance=importance)
