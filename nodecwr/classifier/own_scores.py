"""`fit --scores` trains nothing. This module puts a user's own scores in the place of a learner and its features."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nodecwr.classifier.diagnosis import PredictionContext
from nodecwr.classifier.inspection import summarise_data
from nodecwr.classifier.predictions import listed_nodes
from nodecwr.classifier.rule_columns import column_name, unknown_column_error
from nodecwr.classifier.scored import Scored
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import NO_LABELS, BoolArray, FloatArray, Labelled, Scores
from nodecwr.data.columns import loose_spellings, name_positions
from nodecwr.data.encoders.left_out import reason_to_leave_out
from nodecwr.data.encoders.scores import ScoreColumns
from nodecwr.data.encoding import Encoding
from nodecwr.data.folds import NO_FOLD
from nodecwr.data.graph import Graph
from nodecwr.data.schema import NO_TABLES, ColumnType, Schema
from nodecwr.data.splits import Split
from nodecwr.data.tables import CASES
from nodecwr.data.timing import Timing
from nodecwr.diagnostics.cases import CaseReader, ListedCases
from nodecwr.diagnostics.drift import Profile
from nodecwr.diagnostics.sampling import Sampling, check_own_scores
from nodecwr.diagnostics.shown_columns import ShownColumns
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option
from nodecwr.learners.given_scores import GivenScores, OddsCurve, score_of_class
from nodecwr.learners.scoring import NO_GROUP, KnownLabels
from nodecwr.metrics import roc_auc
from nodecwr.phrases import listing
from nodecwr.rules import Rule
from nodecwr.rules.confidence_scores import confidence, log_odds
from nodecwr.rules.temperature import fit_platt_scaling, fit_temperature

# A score is refused if it ranks the positives last by this many standard errors, as a useless one does once in 30,000.
REVERSED_Z_SCORE = 4
# Probabilities are suspect if their log-odds must be stretched by this factor to suit the labels, and each of two
# classes has enough labels to tell. Both were set by judgement.
SUSPECT_STRETCH = 1.4
LABELS_TO_SUSPECT = 100


@dataclass(frozen=True)
class OwnScores:
    """`name` is the column that ranks one of two classes, or the prefix of a column for each class."""

    name: str

    def to_keys(self) -> dict[str, Any]:
        """Return what stands for a learner's keys in a model's record."""
        return {"scores": self.name}

    def with_scored_classes(self, graph: Graph) -> Graph:
        """Return the graph with any classes that have a column but no label, if the rows need them to sum to 1."""
        by_class = self._numbers_by_class(graph)
        positions = name_positions(list(by_class), graph.class_names)
        unlabelled = [name for name, position in zip(by_class, positions, strict=True) if position < 0]
        if not unlabelled or graph.column(self.name) is not None:
            return graph
        total = sum(np.nanmean(column) for column in by_class.values())
        total_without = total - sum(np.nanmean(by_class[name]) for name in unlabelled)
        if not abs(total - 1) < abs(total_without - 1):
            return graph
        graph = copy(graph)
        graph.class_names = (*graph.class_names, *unlabelled)
        return graph

    def score(self, graph: Graph, split: Split, rule: Rule) -> Scored:
        """Return what training would, or raise `InputError` for scores that cannot be used."""
        encoding = self._encoding(graph, split.task.val)
        arrays = encoding.apply(graph)
        model = self._scorer(graph, encoding, arrays, split.task.val, rule)
        scores = model.scores(arrays)
        if rule.reads_graph:
            scores = scores.with_edges(arrays.edge_index)
        fold_of_node = np.full(graph.num_nodes, NO_FOLD, np.int8)
        group_of_node = np.full(graph.num_nodes, NO_GROUP, np.int8)
        return Scored(
            model=model,
            device="cpu",
            encoding=encoding,
            reads=_schema(graph, encoding, model.reads_edges()),
            profile=Profile.of(graph, encoding).model_copy(update={"labels": 0}),  # it makes no histories of them
            arrays=arrays,
            known=KnownLabels(NO_LABELS, fold_of_node, group_of_node),
            by_part={part: scores[nodes] for part, nodes in split.scored.items()},
            every_node=scores,
            data_summary=summarise_data(graph, encoding),
            cautions=_find_cautions(encoding, arrays, split),
        )

    def _encoding(self, graph: Graph, val: Labelled) -> Encoding:
        """Return the encoding whose only features are the scores."""
        encoder = ScoreColumns.fit(graph, self._columns(graph), val.nodes)
        timing = Timing.of(graph)
        if timing:
            timing = timing.model_copy(update={"has_edges": False})
        return Encoding(encoders=[encoder], left_out={}, joins_neighbours=False, timing=timing)

    def _scorer(self, graph: Graph, encoding: Encoding, arrays: GraphArrays, val: Labelled, rule: Rule) -> GivenScores:
        """Return the scorer. With two classes, the validation nodes fit its curve."""
        rule_reads_edges = rule.reads_graph and graph.num_edges > 0
        if graph.num_classes > 2:
            return GivenScores(rule_reads_edges=rule_reads_edges)

        x = np.asarray(arrays.x[val.nodes], float)
        ranked_class = 1 if rule.positive is None else rule.positive
        if rule.positive is None and x.shape[1] == 1 and roc_auc(x[:, 0], val.labels == 1) < 0.5:
            ranked_class = 0
        score = score_of_class(x, ranked_class)
        is_ranked = val.labels == ranked_class
        self._refuse_reversed(score, is_ranked, graph.class_names[ranked_class])
        (encoder,) = encoding.encoders_of(ScoreColumns)
        curve = OddsCurve.fit(score, is_ranked, is_log_odds=encoder.floor is not None)
        return GivenScores(curve=curve, ranked_class=ranked_class, rule_reads_edges=rule_reads_edges)

    def _columns(self, graph: Graph) -> list[str]:
        if graph.column(self.name) is not None:
            if graph.num_classes == 2:
                return [column_name(graph, self.name)]
            raise self._too_many_classes_error(graph.class_names)

        prefixed = self._prefixed_columns(graph)
        if not prefixed:
            raise unknown_column_error(graph, self._option)
        positions = name_positions(graph.class_names, [name[len(self.name) :] for name in prefixed])
        for name, position in zip(graph.class_names, positions, strict=True):
            if position < 0:
                template = '{option}: the class "{name}" has no column "{column}". There are: {columns}.'
                fields = {"name": name, "column": self.name + name, "columns": listing(prefixed)}
                raise InputError.of("class_without_scores", template, option=self._option, **fields)
        columns = [prefixed[position] for position in positions]
        self._refuse_shared_column(columns, graph.class_names)
        return columns

    def _too_many_classes_error(self, class_names: Sequence[str]) -> InputError:
        """One stray OK among the labels ok and fraud makes a third class, for which more columns are no cure."""
        template = "{option} is one column, which ranks one of two classes, but there are {count:,}: {classes}. "
        if len(set(loose_spellings(class_names))) == 2:
            template += "If those that differ only in spelling are one class, pass {merge}."
        else:
            template += "Give each class a column of probabilities, and name their prefix, as in {example}."
        return InputError.of(
            "one_score_column",
            template,
            option=self._option,
            count=len(class_names),
            classes=listing(class_names),
            merge=Option("merge_labels", True),
            example=Option("scores", "p_"),
        )

    def _refuse_shared_column(self, columns: list[str], class_names: Sequence[str]) -> None:
        """Columns match in any spelling, so labels such as ok and OK would both get `p_ok`."""
        class_of_column: dict[str, str] = {}
        for column, name in zip(columns, class_names, strict=True):
            first = class_of_column.setdefault(column, name)
            if first != name:
                template = (
                    '{option}: the classes "{first}" and "{name}" have only one column, "{column}". '
                    "If they are one class, pass {merge}."
                )
                fields = {"first": first, "name": name, "column": column, "merge": Option("merge_labels", True)}
                raise InputError.of("class_without_scores", template, option=self._option, **fields)

    def _prefixed_columns(self, graph: Graph) -> list[str]:
        return [name for name in graph.columns if name.lower().startswith(self.name.lower())]

    def _numbers_by_class(self, graph: Graph) -> dict[str, FloatArray]:
        columns = {name[len(self.name) :]: graph.columns[name] for name in self._prefixed_columns(graph)}
        numeric = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
        return {name: column for name, column in numeric.items() if not np.isnan(column).all()}

    def _refuse_reversed(self, score: FloatArray, is_ranked: BoolArray, class_name: str) -> None:
        area = roc_auc(score, is_ranked)
        num_pairs = max(int(is_ranked.sum()) * int((~is_ranked).sum()), 1)
        standard_error = np.sqrt((len(score) + 1) / (12 * num_pairs))  # of a useless score, as in the Mann-Whitney test
        if area < 0.5 - REVERSED_Z_SCORE * standard_error:
            template = (
                '{option} should be higher for "{name}", but is lower: the area under its ROC curve is {area:.2f}. '
                "Is it the other class's score?"
            )
            raise InputError.of("reversed_scores", template, option=self._option, name=class_name, area=area)

    @property
    def _option(self) -> Option:
        return Option("scores", self.name)


def _find_cautions(encoding: Encoding, arrays: GraphArrays, split: Split) -> tuple[Finding, ...]:
    """A model can fit its labels too well and still score them as it does other rows, which no test would then see."""
    (encoder,) = encoding.encoders_of(ScoreColumns)
    labels = np.concatenate([part.labels for part in split.held_out.values()])
    x = np.asarray(arrays.x[np.concatenate([part.nodes for part in split.held_out.values()])], float)
    if encoder.floor is None or np.sort(np.bincount(labels, minlength=2))[-2] < LABELS_TO_SUSPECT:
        return ()
    if x.shape[1] > 2:
        stretch = 1 / fit_temperature(x, labels)
    else:  # a lone column may rank either class
        stretch = max(fit_platt_scaling(score_of_class(x, label), labels == label, None)[0] for label in (0, 1))
    if stretch < SUSPECT_STRETCH:
        return ()
    template = (
        "The labels agree with the scores far better than the scores themselves expect, as they do if the model was "
        "trained on those labels. If it was, neither the metrics nor a promise hold: score the labelled rows by "
        "cross-validation. If it was not, calibration has mended the scores."
    )
    return (Finding("scores_too_good", template),)


def _schema(graph: Graph, encoding: Encoding, reads_edges: bool) -> Schema:
    """Return how a model of own scores reads tables. It needs the scores, and none of the other tables or keys."""
    schema = graph.schema or NO_TABLES
    (encoder,) = encoding.encoders_of(ScoreColumns)
    columns = {name: schema.columns.get(name, ColumnType("number")) for name in encoder.columns}
    reads = replace(encoding.reads(schema), columns=columns, tables={}, foreign_keys={}, links=(), link_table=None)
    return reads if reads_edges else replace(reads, has_edges=False, edge_tables={})


def check_scores(context: PredictionContext, split: Split, scores: Scores) -> Sampling:
    """Return whether the labelled nodes' scores stand for the others'. None has trained, so all are compared."""
    rule = context.stored.rule
    labelled = np.concatenate([part.nodes for part in split.held_out.values()])
    logits = rule.calibrated(scores, context.stored.threshold)
    ranks_one_class = rule.positive is not None or logits.shape[1] == 2
    ranking = log_odds(logits, rule.positive or 0) if ranks_one_class else confidence(logits)
    return check_own_scores(context.compare_means(labelled, labelled), context.graph, labelled, ranking, rule)


def cases_without_reasons(context: PredictionContext, predictions: pd.DataFrame) -> ListedCases:
    """Return the cases that the report lists. No encoder has looked at their other columns, so this finds the ids."""
    graph = context.graph
    left_out = {}
    for table_name, table in graph.tables.items():
        for name, column in table.columns.items():
            reason = reason_to_leave_out(name, column)
            if reason:
                left_out[name if table_name == CASES else f"{name} of {table_name}"] = reason
    encoding = context.stored.encoding.model_copy(update={"left_out": left_out})
    columns = ShownColumns(graph, encoding, importance={})
    reader = CaseReader(graph, encoding, context.arrays, context.probabilities, context.stored.rule.positive, columns)
    listed = listed_nodes(predictions)
    return reader.read(listed, reasons=[[] for _ in listed])
