"""This is the command `nodecwr fit`, which trains a model on a user's graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from nodecwr.cli.arguments import AsTableFlags, DeviceFlag, Flag, Share, TableFlags, key_values
from nodecwr.cli.brief_help import names_unless_help_all
from nodecwr.cli.progress import fit_progress
from nodecwr.cli.terminal import say
from nodecwr.core.malloc import keep_freed_memory

START_GROUP = Group("Start here", sort_key=0)
AIM_GROUP = Group("The aim: give one", sort_key=1)
CLASS_GROUP = Group("To find one class, such as fraud", sort_key=2)
MORE_GROUP = Group("More options", sort_key=3, help_formatter=names_unless_help_all)
InStart = Parameter(group=START_GROUP, show_default=False)
InClass = Parameter(group=CLASS_GROUP, show_default=False)
InMore = Parameter(group=MORE_GROUP, show_default=False)


@dataclass(frozen=True, kw_only=True)
class AimFlags:
    cost: Share = None
    """Minimise the cost, where a review costs this much and a wrong answer 1."""
    coverage: Share = None
    """Answer this share of the unlabelled nodes, such as 80% or 0.8."""
    reviews: int | None = None
    """Leave this many unlabelled nodes for a person. May go with the costs."""
    risk: Share = None
    """Certify that at most this share of the answers is wrong."""
    sets: Share = None
    """Give each node a set of classes that holds its true class this often."""
    positive: Annotated[str | None, InClass, Parameter(allow_leading_hyphen=True)] = None
    """The class to find. Each node is flagged, cleared or left for review."""
    miss_cost: Annotated[str | None, InClass, Parameter(allow_leading_hyphen=True)] = None
    """With --cost or --reviews, the cost of a miss: a number or a column."""
    recall: Annotated[Share, InClass] = None
    """An aim: certify that this share of the positives is not cleared."""
    precision: Annotated[Share, InClass] = None
    """An aim, also beside --recall: certify that this share of flags is right."""
    by: Annotated[str | None, InStart] = None
    """A column of groups, such as country. Each gets its metrics and guarantee."""
    base_rate: Annotated[Share, InMore] = None
    """The share of positives among the unlabelled nodes, if the labels were not drawn at random."""


@dataclass(frozen=True, kw_only=True)
class FitTables(TableFlags):
    # These are the commonest table options, so `--help` describes them, each in one line.
    edges: Annotated[Sequence[Path], InStart] = ()
    """An edge table. May be repeated. By default, nearest neighbours are joined."""
    table: Annotated[Sequence[Path], InStart] = ()
    """A table that describes the nodes, such as their shops. May be repeated."""
    label: Annotated[str | None, InStart] = None
    """The column of classes, by name or position. A blank cell is unlabelled."""
    drop: Annotated[Sequence[str], InStart] = ()
    """A column to leave out. May be repeated."""
    link: Annotated[Sequence[str], InStart] = ()
    """A column of keys, such as a card, that joins nodes. May be repeated."""
    time: Annotated[str | None, InStart] = None
    """The column that says when each row came, so that no score uses the future."""


NO_AIM = AimFlags()
NO_OPTIONS = FitTables()


def fit(
    data: Annotated[str, InStart],
    /,
    *keys: Annotated[str, InStart],
    out: Annotated[Path, InStart],
    tables: Annotated[FitTables, AsTableFlags] = NO_OPTIONS,
    aims: Annotated[AimFlags, Parameter(name="*", group=AIM_GROUP)] = NO_AIM,
    scores: Annotated[str | None, InStart] = None,
    json: Annotated[Flag, InMore] = False,
    overwrite: Annotated[Flag, InMore] = False,
    seed: Annotated[int, Parameter(group=MORE_GROUP)] = 0,
    device: Annotated[DeviceFlag, InMore] = None,
    threads: Annotated[int | None, InMore] = None,
) -> None:
    """Train a classifier that answers where it is sure, and lists the other nodes for a person.

    To try it offline: nodecwr fit demo --positive fraud --cost 0.3 --miss-cost 20 --out model

    Parameters
    ----------
    data
        A node table, a folder, a graph's file, or a name such as demo.
    keys
        KEY=VALUE settings, such as backbone=gcn or rule.delta=0.05.
    out
        The folder for the model, its report and its predictions.
    scores
        Train nothing, and use your own model's scores: a column, or their prefix.
    json
        Print the content of metrics.json, and nothing else on standard output.
    overwrite
        Replace a model that is already there.
    seed
        The seed of the split and of the training.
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
