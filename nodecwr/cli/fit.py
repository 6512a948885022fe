"""nodecwr fit"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from nodecwr.cli.tables import NO_OPTIONS, Tables
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError

if TYPE_CHECKING:
    from nodecwr.classifier import Classifier
    from nodecwr.classifier.evaluation import Evaluation
    from nodecwr.metrics import Interval

LOG_LINE_SECONDS = 30
MAX_LISTED = 10


def fit(
    data: str,
    /,
    *keys: str,
    out: Path,
    cost: float | None = None,
    coverage: float | None = None,
    risk: float | None = None,
    seed: int = 0,
    overwrite: Annotated[bool, Parameter(negative=())] = False,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Train a classifier that answers where it is sure, and lists the other nodes for a person.

    Give one aim: --cost, --coverage or --risk.

    Parameters
    ----------
    data
        A node table, a folder of tables, an .npz file or a benchmark's name.
    keys
        KEY=VALUE settings, such as backbone=gcn or rule.delta=0.05.
    out
        The folder for the model, its report, metrics and predictions.
    cost
        The price of a rejection, where a wrong answer costs 1. The mean price is minimised.
    coverage
        The share of nodes to answer.
    risk
        The error rate to certify. As many nodes are answered as that allows.
    seed
        Decides the split and the training.
    overwrite
        Replace a model that is already there.
    """
    from nodecwr.classifier import check_destination, train_classifier
    from nodecwr.classifier.fitting import settings_for
    from nodecwr.classifier.split import split_for_fit
    from nodecwr.data.load import load_graph

    check_destination(out, overwrite)
    aims = {"cost": cost, "coverage": coverage, "risk": risk}
    config, split_config, rule = settings_for(aims, seed, _settings(keys))
    graph = load_graph(data, **vars(tables))
    split = split_for_fit(graph, split_config, seed, calibrated=rule.needs_calibration)
    with progress_bar() as progress:
        classifier = train_classifier(graph, config, split, rule, progress, announce=_announce)
    write_model(classifier, out, overwrite)


def write_model(classifier: Classifier, out: Path, overwrite: bool) -> None:
    """Save a freshly trained classifier with its report and predictions, and print how it did."""
    from nodecwr.classifier.folder import PREDICTIONS, REPORT, model_folder
    from nodecwr.files import write_csv
    from nodecwr.reporting.model_report import render_model_report

    assert classifier.predictions is not None
    with model_folder(out, overwrite) as folder:
        classifier.write_into(folder)
        write_csv(classifier.predictions, folder / PREDICTIONS)
        (folder / REPORT).write_text(render_model_report(classifier, classifier.predictions), encoding="utf-8")
    accepted = classifier.predictions["accepted"]
    say(*_summary(classifier), f"Answered {accepted.sum():,} of {len(accepted):,} nodes: {out / PREDICTIONS}")
    say(f"Report: {out / REPORT}")


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and an occasional line in a log. It appears when training starts."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    on_terminal = sys.stdout.isatty()
    columns = "Training", BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, refresh_per_second=2, transient=True, disable=not on_terminal)
    task = bar.add_task("", total=1)
    logged = monotonic()

    def show(share: float) -> None:
        nonlocal logged
        bar.update(task, completed=share)
        if on_terminal:
            bar.start()
        elif monotonic() - logged > LOG_LINE_SECONDS:
            logged = monotonic()
            say(f"Training: {share:.0%}")

    try:
        yield show
    finally:
        if on_terminal:
            bar.stop()


def _settings(words: Sequence[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    for word in words:
        key, _, value = word.partition("=")
        if not (key and value):
            raise InputError(f'"{word}" is not KEY=VALUE. An edge table is given with --edges.')
        if settings.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {settings[key]} and as {value}.")
    return settings


def _announce(understood: Sequence[str], cautions: Sequence[str]) -> None:
    say(*understood, *(f"Warning: {caution}" for caution in cautions))


def _summary(classifier: Classifier) -> Iterator[str]:
    evaluation = classifier.evaluation
    yield ""
    yield "Labels: " + ", ".join(f"{count:,} {part}" for part, count in evaluation.sizes.items() if count)
    yield f"Model: {classifier.model.describe()}; it {classifier.threshold.describe()}."
    if promise := classifier.promise():
        yield promise
    if len(evaluation.labels):
        yield from _test_figures(evaluation)
    yield from (f"Warning: {caution}" for caution in evaluation.cautions)


def _test_figures(evaluation: Evaluation) -> Iterator[str]:
    figures = evaluation.figures
    yield f"On {len(evaluation.labels):,} test nodes, which took no part in any choice (95% intervals):"
    yield f"  coverage                 {_shown(figures['coverage'])}"
    yield f"  accuracy of the answers  {_shown(figures['accuracy'])}"
    yield f"  accuracy, answering all  {_shown(figures['accuracy_answering_all'])}"
    if "risk" in figures:
        trivial = f"answering all {1 - evaluation.correct.mean():.3f}, rejecting all {evaluation.cost:.3f}"
        yield f"  0-d-1 risk               {_shown(figures['risk'], '.3f')}; {trivial}"
    for one in evaluation.neglected[:MAX_LISTED]:
        wrong = "" if isnan(one.error.estimate) else f", and {one.error.estimate:.0%} of those wrongly"
        yield (
            f'Warning: class "{one.name}" is seldom found. '
            f"Of its {one.nodes:,} test nodes, {one.coverage.estimate:.0%} are answered{wrong}."
        )


def _shown(figure: Interval, form: str = ".1%") -> str:
    if isnan(figure.estimate):
        return "undefined"
    bounds = "" if isnan(figure.low) else f" ({figure.low:{form}} to {figure.high:{form}})"
    return f"{figure.estimate:{form}}{bounds}"
