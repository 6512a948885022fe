"""Training on a split, in folds if it has them, and grading the result."""

from dataclasses import dataclass, replace

import numpy as np

from nodecwr.classifier.ledger import Ledger, fold_name
from nodecwr.classifier.scoring import Inputs
from nodecwr.core.arrays import GraphArrays
from nodecwr.core.devices import usable_cores
from nodecwr.core.types import FloatArray, Progress, Scores, Task
from nodecwr.data.graph import Graph
from nodecwr.data.inductive import Induced
from nodecwr.data.splits import Split
from nodecwr.errors import NodecwrError
from nodecwr.learners.folds import CrossFit, cross_fit
from nodecwr.learners.learner import Fit, Learner, Scorer
from nodecwr.learners.seeds import fit_seeds, hardware_for
from nodecwr.rules.protocol import Graded, evaluate
from nodecwr.rules.rule import Decisions, Rule, Threshold


@dataclass(frozen=True)
class Training:
    """`scores` has every node's, just as `predict` finds them. `tested` is in the order of `Split.test`."""

    model: Scorer
    device: str
    ledger: Ledger
    inputs: Inputs
    scores: Scores
    threshold: Threshold
    tested: Graded


def train(
    graph: Graph,
    arrays: GraphArrays,
    split: Split,
    learner: Learner,
    rule: Rule,
    device: str | None,
    progress: Progress | None,
    induced: Induced | None = None,
) -> Training:
    ledger, folds = _ledger(graph, split), None
    inputs = Inputs.of(graph, graph.class_names, ledger, len(split.folds) or 1)

    def left_out(scorer: Scorer, task: Task, device: str) -> FloatArray:
        if split.in_time:  # as for a new node, only earlier labels are known
            return scorer.scores(arrays, task.val.nodes, device, task.train).logits
        return inputs.scores(scorer, arrays, device, task.val.nodes).logits

    fit: CrossFit | Fit | None
    if split.folds:
        hardware = hardware_for(device, usable_cores())
        fit = folds = cross_fit(arrays, learner, split.folds, split.pilots, left_out, hardware, progress)
    else:
        shown, task = (induced.arrays, induced.renumbered(split.task)) if induced else (arrays, split.task)
        (fit,) = fit_seeds(shown, learner, [task], device=device, threads=usable_cores(), progress=progress)
    if not (fit and fit.model and np.isfinite((scores := inputs.scores(fit.model, arrays, fit.device)).logits).all()):
        raise NodecwrError(f"Training diverged: the loss stopped being finite. Try an lr below {learner.lr:g}.")
    scored = {part: scores[own] for part, own in split.scored.items()}
    if folds:
        threshold, tested = _graded_in_folds(folds, scored, split, rule)
    else:
        threshold, graded = evaluate(scored, split.held_out, rule)
        tested = graded["test"]
    return Training(fit.model, fit.device, ledger, inputs, scores, threshold, tested)


def _ledger(graph: Graph, split: Split) -> Ledger:
    trained = (split.task, *split.folds)[-1].train.nodes
    extra = {"extra": trained[graph.extra[trained]]}
    if not split.folds:
        parts = {"validation" if part == "val" else part: own.nodes for part, own in split.held_out.items()}
        return Ledger.of(graph, extra | {"training": trained} | parts)
    parts = {fold_name(fold): task.val.nodes for fold, task in enumerate(split.folds)}
    parts |= {part: own.nodes for part, own in split.held_out.items() if part == "calibration"}
    return Ledger.of(graph, parts | extra | {"training": trained})


def _graded_in_folds(folds: CrossFit, scored: dict[str, Scores], split: Split, rule: Rule) -> tuple[Threshold, Graded]:
    """All the folds choose the threshold. Each is tested under the mix and the threshold that the others choose."""
    val, numbers = (
        split.held_out["val"],
        np.repeat(range(len(split.folds)), [len(one.val.nodes) for one in split.folds]),
    )
    scored = scored | {"val": folds.scores(numbers >= 0)}
    threshold, graded = evaluate(scored, split.held_out, rule)
    decided = []
    for fold in np.unique(numbers)[split.pilots :]:
        own, scores = numbers == fold, folds.scores(numbers != fold)
        parts = split.held_out | {"val": val[~own], "test": val[own]}
        decided.append(evaluate(scored | {"val": scores[~own], "test": scores[own]}, parts, rule)[1]["test"].decisions)
    return threshold, replace(graded["test"], decisions=Decisions.joined(decided))
