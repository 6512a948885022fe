"""This module takes a graph and an aim to a classifier: it splits, encodes, trains, calibrates and diagnoses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nodecwr.classifier.aims import AIM_OPTIONS, FIT_RULE_KEYS, look_up_positive, rule_for_aim
from nodecwr.classifier.causality import require_causal_rule
from nodecwr.classifier.classifier import Classifier
from nodecwr.classifier.decision_checks import fingerprint_of
from nodecwr.classifier.diagnosis import PredictionContext, find_doubtful_labels
from nodecwr.classifier.evaluation import Evaluation
from nodecwr.classifier.inspection import describe_calibration, find_cautions, find_unanswered_classes, summarise_data
from nodecwr.classifier.own_scores import OwnScores, cases_without_reasons, check_scores
from nodecwr.classifier.periods import measure_periods
from nodecwr.classifier.predictions import Workload, decision_table
from nodecwr.classifier.rule_columns import group_names, read_rule_columns, require_rule_columns, with_rule_columns
from nodecwr.classifier.scored import Scored
from nodecwr.classifier.split_record import NodeParts, SplitRecord
from nodecwr.classifier.threads import limit_threads
from nodecwr.core.settings import is_plugin_key
from nodecwr.core.types import Progress
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.inductive import InductiveView
from nodecwr.data.readers.options import TableOptions
from nodecwr.data.scores_split import split_for_scores
from nodecwr.data.splits import Split, SplitConfig, make_split, require_labels, with_labels_of_split
from nodecwr.diagnostics.drift import Profile
from nodecwr.errors import InputError, NodecwrError, unknown
from nodecwr.findings import Finding, Option
from nodecwr.learners import EPOCH_KEYS, learner_for_fit, learner_keys
from nodecwr.rules import Rule
from nodecwr.rules.plugin_score import PluginScore
from nodecwr.rules.protocol import evaluate

if TYPE_CHECKING:
    from nodecwr.learners.learner import Learner

MAX_SEED = 2**32 - 1

# This hears the summary of the data and any cautions, before training starts.
Announce = Callable[[tuple[Finding, ...], tuple[Finding, ...]], None]


@dataclass(frozen=True)
class Recipe:
    """A recipe holds all that decides a fit but the graph, so that it can be checked before a long read."""

    learner: "Learner | OwnScores"
    split: SplitConfig
    rule: Rule
    seed: int
    device: str | None
    threads: int | None = None

    @classmethod
    def of(
        cls,
        aims: Mapping[str, Any],
        keys: Mapping[str, Any],
        seed: int,
        device: str | None,
        threads: int | None,
        scores: str | None = None,
    ) -> Self:
        """Return the recipe for the arguments of `fit`, or raise an `InputError` that names the faulty one."""
        if not (isinstance(seed, Integral) and 0 <= seed <= MAX_SEED):
            template = "{seed}: it should be a whole number from 0 to {highest:,}."
            raise InputError.of("invalid_seed", template, seed=Option("seed", seed), highest=MAX_SEED)
        if scores is not None:
            rule = rule_for_aim(aims, _rule_keys_only(keys))
            return cls(OwnScores(str(scores)), SplitConfig(), rule, int(seed), "cpu")
        learner_values, split_values, rule_values = _sort_keys(keys)
        rule = rule_for_aim(aims, rule_values)

        objective = learner_values.get("objective")
        if objective in ("cost", "coverage") and aims.get(objective):
            learner_values.setdefault(f"objective.{objective}", aims[objective])
        learner = learner_for_fit(learner_values)
        learner.check_plugins()

        # `split=fit` names the single split, as it does in a sweep.
        default_folds = 1 if split_values.get("split") == "fit" else "auto"
        split = SplitConfig.from_keys({"folds": default_folds} | split_values)
        if split.inductive:
            learner.require_inductive()
        return cls(learner, split, rule, int(seed), device, threads)

    def fit(
        self, graph: Graph, progress: Progress | None, announce: Announce | None = None, split: Split | None = None
    ) -> Classifier:
        """Return the classifier. `split` is for a sweep's cell, which has drawn its own."""
        if isinstance(self.learner, OwnScores):
            graph = self.learner.with_scored_classes(graph)
        with limit_threads(self.threads, isinstance(self.learner, OwnScores), graph.num_nodes):
            return self._fit(graph, progress, announce, split)

    def _fit(
        self, graph: Graph, progress: Progress | None, announce: Announce | None, split: Split | None
    ) -> Classifier:
        require_labels(graph)
        rule = look_up_positive(self.rule, graph)
        for path in rule.plugins():
            PluginScore(path).check(graph.num_classes)
        require_causal_rule(rule, graph)
        require_rule_columns(graph, rule)
        columns = read_rule_columns(graph, [rule])
        draws_calibration = split is None and rule.needs_calibration
        # A model's certificate is about the unlabelled nodes, even where a sweep's was not.
        split = replace(split or self._make_split(graph, rule), columns=columns).with_pool(graph)

        if isinstance(self.learner, OwnScores):
            scored = self.learner.score(graph, split, rule)
            if announce:
                announce(scored.data_summary, scored.cautions)
        else:
            scored = self._train(self.learner, graph, split, draws_calibration, progress, announce)
        scores = replace(scored.every_node, columns=columns)
        threshold, evaluated = evaluate(split.with_columns(scored.by_part), split.held_out, rule)
        decisions = rule.decide(scores, threshold)

        parts = NodeParts.of(graph, split)
        names_of_groups = group_names(graph, rule)
        predictions = decision_table(graph, graph.class_names, decisions, rule.positive, parts, names_of_groups)
        sizes = dict(split.sizes)
        if graph.extra.any():
            sizes["extra"] = int(graph.extra.sum())
        evaluation = Evaluation(
            **vars(evaluated["test"]),
            class_names=graph.class_names,
            group_names=names_of_groups,
            sizes=sizes,
            data_summary=scored.data_summary,
            cautions=scored.cautions + find_unanswered_classes(graph, decisions, rule),
            in_folds=bool(split.test_folds),
            periods=measure_periods(graph, split, evaluated["test"]),
        )

        classifier = Classifier(
            name=graph.name,
            seed=self.seed,
            keys=self.learner.to_keys(),
            model=scored.model,
            device=scored.device,
            encoding=scored.encoding,
            reads=with_rule_columns(scored.reads, graph, rule),
            profile=scored.profile,
            fold_starts=split.folds.starts if split.folds else (),
            rule=rule,
            threshold=threshold,
            fingerprint=fingerprint_of(scored.model, scored.arrays, decisions.groups),
            labels_fingerprint=scored.known.digest if scored.model.reads_labels() else None,
            split_record=SplitRecord.of(graph, parts, list(scored.reads.columns)),
            evaluation=evaluation,
            workload=Workload.of(predictions, evaluation.positive),
            predictions=predictions,
            doubtful=find_doubtful_labels(graph, split, scores, threshold),
        )
        context = PredictionContext(classifier, graph, scored.arrays, scored.known, scored.device, decisions)
        if isinstance(self.learner, OwnScores):
            evaluation = replace(evaluation, sampling=check_scores(context, split, scores))
            return replace(classifier, evaluation=evaluation, cases=cases_without_reasons(context, predictions))
        reasons, importance, cases = context.describe_listed_nodes(predictions)
        evaluation = replace(evaluation, sampling=context.check_fit_sampling(split, scores))
        return replace(classifier, evaluation=evaluation, reasons=reasons, cases=cases, importance=importance)

    def _make_split(self, graph: Graph, rule: Rule) -> Split:
        calibrated = rule.needs_calibration
        if isinstance(self.learner, OwnScores):
            return split_for_scores(graph, self.seed, calibrated)
        return make_split(graph, self.split, self.seed, calibrated=calibrated, as_fit=True, with_graph=rule.reads_graph)

    def _train(
        self,
        learner: "Learner",
        graph: Graph,
        split: Split,
        draws_calibration: bool,
        progress: Progress | None,
        announce: Announce | None,
    ) -> Scored:
        from nodecwr.classifier.pipeline import Problem, train_and_score  # both import torch
        from nodecwr.core.devices import usable_cores

        induced = InductiveView.of(graph, split) if self.split.hides_held_out_nodes(graph) else None
        shown = with_labels_of_split(graph, self.split, split)
        encoding = induced.encoding if induced else Encoding.fit(shown, split.cutoff)
        data_summary = summarise_data(graph, encoding)
        if draws_calibration and not split.in_time:
            data_summary += (describe_calibration(graph, split),)
        cautions = find_cautions(graph, encoding, split)
        if announce:
            announce(data_summary, cautions)

        arrays = encoding.apply(shown)
        problem = Problem.of(graph, arrays, split, induced)
        (trained,) = train_and_score(
            [problem], learner, device=self.device, threads=usable_cores(), progress=progress, score_every_node=True
        )
        model = trained.fit.model
        scores = trained.every_node
        if not (model and scores and np.isfinite(scores.logits).all()):
            raise NodecwrError.of("diverged", "Training diverged: the loss stopped being finite. Try a lower lr.")
        return Scored(
            model=model,
            device=trained.fit.device,
            encoding=encoding,
            reads=encoding.reads(graph.schema),
            profile=Profile.of(graph, encoding),
            arrays=arrays,
            known=problem.known_labels(),
            by_part=trained.scores,
            every_node=scores,
            data_summary=data_summary,
            cautions=cautions,
        )


def _rule_keys_only(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the rule's keys, and refuse those of training. Limits on its epochs are met by not training at all."""
    for key in keys:
        if key not in (*FIT_RULE_KEYS, *EPOCH_KEYS):
            _sort_keys(keys)  # a misspelt key gets its own message
            template = "{key} means nothing beside {scores}, which trains nothing."
            raise InputError.of("inapplicable_key", template, key=key, scores=Option("scores"))
    return {key: value for key, value in keys.items() if key in FIT_RULE_KEYS}


def _sort_keys(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Return the learner's keys, the split's and the rule's, or raise `InputError` for one that is none of these."""
    of_learner = learner_keys()
    of_split = SplitConfig.known_keys()
    learner_values = {}
    split_values = {}
    rule_values = {}
    for key, value in keys.items():
        if key in of_learner or is_plugin_key(key, keys):
            learner_values[key] = value
        elif key in of_split:
            split_values[key] = value
        elif key in FIT_RULE_KEYS:
            rule_values[key] = value
        else:
            raise _unknown_key_error(key, [*of_learner, *of_split, *FIT_RULE_KEYS])
    return learner_values, split_values, rule_values


def _unknown_key_error(key: str, known_keys: list[str]) -> InputError:
    """A misspelt option arrives among the keys, so the nearest name may be an option's."""
    of_fit = [*AIM_OPTIONS, "scores", "seed", "device", "threads"]
    of_tables = [field.name for field in fields(TableOptions)]
    nearest = unknown("key", key, [*known_keys, *of_fit, *of_tables]).fields.get("nearest")
    if nearest in of_fit:
        template = 'Unknown key "{key}". Did you mean {option}?'
        return InputError.of("unknown_name", template, key=key, option=Option(nearest))
    if nearest in of_tables:
        template = 'Unknown key "{key}". Did you mean {option}? It is given where the tables are read.'
        return InputError.of("unknown_name", template, key=key, option=Option(nearest))
    return unknown("key", key, known_keys)
