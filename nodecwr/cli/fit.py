"""This is the command `nodecwr fit`, which trains a model on a user's graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from nodecwr.cli.arguments import DeviceFlag, Flag, Share, TableFlags, key_values
from nodecwr.cli.progress import fit_progress
from nodecwr.cli.terminal import say
from nodecwr.core.malloc import keep_freed_memory

START_GROUP = Group("Start here", sort_key=0)
AIM_GROUP = Group("Aim: give one", sort_key=1)
CLASS_GROUP = Group("One class that matters, with two more aims", sort_key=2)
RUN_GROUP = Group("The run", sort_key=3)
TABLES_GROUP = Group("Tables", sort_key=4)
InStart = Parameter(group=START_GROUP, show_default=False)
InClass = Parameter(group=CLASS_GROUP, show_default=False)
InRun = Parameter(group=RUN_GROUP, show_default=False)


@dataclass(frozen=True, kw_only=True)
class AimFlags:
    cost: Share = None
    """The price of a review, where a wrong answer costs 1. The mean price is minimised."""
    coverage: Share = None
    """The share of the unlabelled nodes to answer."""
    reviews: int | None = None
    """The number of unlabelled nodes to leave for a person. May go with the costs."""
    risk: Share = None
    """The error rate to certify. As many nodes are answered as that allows."""
    sets: Share = None
    """Give each node a set of classes that holds its true one this often. A set of one is an answer."""
    positive: Annotated[str | None, InClass, Parameter(allow_leading_hyphen=True)] = None
    """The class to find, such as fraud. The likeliest are reviewed first."""
    recall: Annotated[Share, InClass] = None
    """An aim: certify that this share of the positives is not cleared. May go with --precision."""
    precision: Annotated[Share, InClass] = None
    """An aim: certify that this share of the flags is right. May go with --recall."""
    miss_cost: Annotated[str | None, InClass, Parameter(allow_leading_hyphen=True)] = None
    """With --cost or --reviews, the price of clearing a positive: a number, or a column such as amount."""
    base_rate: Annotated[Share, InClass] = None
    """The share of positives among the unlabelled nodes, if the labels were not drawn at random."""
    by: Annotated[str | None, InRun] = None
    """A column of groups, such as country. Each gets its own metrics, and a guarantee holds in each."""


@dataclass(frozen=True, kw_only=True)
class FitTables(TableFlags):
    edges: Annotated[Sequence[Path], InStart] = ()
    """An edge table. May be repeated, one for each kind of edge. Without any, nearest neighbours are joined."""
    label: Annotated[str | None, InStart] = None
    """The column of classes, by name or position (0 first, -1 last). Blank cells are unlabelled."""


NO_AIM = AimFlags()
NO_OPTIONS = FitTables()


def fit(
    data: Annotated[str, InStart],
    /,
    *keys: Annotated[str, InRun],
    out: Annotated[Path, InStart],
    aims: Annotated[AimFlags, Parameter(name="*", group=AIM_GROUP)] = NO_AIM,
    scores: Annotated[str | None, InRun] = None,
    json: Annotated[Flag, InRun] = False,
    overwrite: Annotated[Flag, InRun] = False,
    seed: Annotated[int, Parameter(group=RUN_GROUP)] = 0,
    device: Annotated[DeviceFlag, InRun] = None,
    threads: Annotated[int | None, InRun] = None,
    tables: Annotated[FitTables, Parameter(name="*", group=TABLES_GROUP, negative=(), show_default=False)] = NO_OPTIONS,
) -> None:
    """Train a classifier that answers where it is sure, and lists the other nodes for a person.

    Write shares as 0.05 or as 5%. To try it on made-up accounts:

    nodecwr fit demo --positive fraud --cost 0.3 --miss-cost 20 --out model

    Parameters
    ----------
    data
        A node table, a folder of tables, a workbook, GraphML, an .npz file, a benchmark's name, or demo.
    keys
        KEY=VALUE settings, such as backbone=gcn or rule.delta=0.05.
    out
        The folder for the model, its report, metrics and predictions.
    scores
        Train nothing: this column ranks the positive class. For several classes, their columns' prefix, such as p_.
    json
        Print the content of metrics.json, and nothing else on standard output.
    overwrite
        Replace a model that is already there.
    seed
        Decides the split and the training.
    device
        By default a GPU, if there is one that works and has room.
    threads
        The most threads to use. By default, as many as OMP_NUM_THREADS and any CPU quota allow.
    """
    from nodecwr.classifier.fitting import Recipe
    from nodecwr.classifier.folder import check_destination
    from nodecwr.classifier.threads import limit_threads
    from nodecwr.cli.model_output import command_output, write_model
    from nodecwr.data.load import load_graph

    keep_freed_memory()
    check_destination(out, overwrite)
    with command_output(json) as result, limit_threads(threads, has_own_scores=scores is not None):
        recipe = Recipe.of(vars(aims), _parse_keys(key_values(keys)), seed, device, threads, scores)
        if device:
            from nodecwr.core.probe import choose_device

            choose_device(device)  # refuse before a long read
        graph = load_graph(data, **vars(tables))
        with fit_progress() as progress:
            classifier = recipe.fit(graph, progress, _announce)
        write_model(classifier, out, overwrite)
        result |= classifier.metrics()


def _announce(data_summary: Sequence[str], cautions: Sequence[str]) -> None:
    from nodecwr.classifier.summary import as_warning

    say(*data_summary, *map(as_warning, cautions))


def _parse_keys(texts: dict[str, str]) -> dict[str, object]:
    """Our own keys know their types. A plug-in's are read as YAML, as in a sweep."""
    from nodecwr.core.settings import is_plugin_key
    from nodecwr.experiment.space.files import parse_overrides

    plugin_texts = {key: text for key, text in texts.items() if is_plugin_key(key, texts)}
    return texts | parse_overrides(plugin_texts)
