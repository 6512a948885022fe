"""nodecwr fit"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from nodecwr.cli.arguments import DeviceFlag, Flag, Share, TableFlags, key_values
from nodecwr.cli.progress import fit_progress
from nodecwr.cli.terminal import say
from nodecwr.core.malloc import keep_freed_memory

FIRST, AIM, CLASS, RUN, TABLES = (
    Group(title, sort_key=place)
    for place, title in enumerate(["Start here", "Aim: give one", "One class that matters", "The run", "Tables"])
)
First, OfClass, OfRun = (Parameter(group=group, show_default=False) for group in (FIRST, CLASS, RUN))


@dataclass(frozen=True, kw_only=True)
class AimFlags:
    cost: Share = None
    """The price of a review, where a wrong answer costs 1. The mean price is minimised."""
    coverage: Share = None
    """The share of the unlabelled nodes to answer."""
    risk: Share = None
    """The error rate to certify. As many nodes are answered as that allows."""
    recall: Share = None
    """Certify that this share of the positives is not cleared. May go with --precision."""
    precision: Share = None
    """Certify that this share of the flags is right. May go with --recall."""
    positive: Annotated[str | None, OfClass, Parameter(allow_leading_hyphen=True)] = None
    """The class to find, such as fraud. The likeliest are reviewed first."""
    miss_cost: Annotated[float | None, OfClass] = None
    """With --cost, the price of clearing a positive."""
    base_rate: Annotated[Share, OfClass] = None
    """The share of positives among the unlabelled nodes, if the labels were not drawn at random."""


@dataclass(frozen=True, kw_only=True)
class FitTables(TableFlags):
    edges: Annotated[Sequence[Path], First] = ()
    """An edge table. May be repeated, one for each kind of edge. Without any, nearest neighbours are joined."""
    label: Annotated[str | None, First] = None
    """The column of classes, by name or position (0 first, -1 last). Blank cells are unlabelled."""


NO_AIM, NO_OPTIONS = AimFlags(), FitTables()


def fit(
    data: Annotated[str, First],
    /,
    *keys: Annotated[str, OfRun],
    out: Annotated[Path, First],
    aims: Annotated[AimFlags, Parameter(name="*", group=AIM)] = NO_AIM,
    json: Annotated[Flag, OfRun] = False,
    overwrite: Annotated[Flag, OfRun] = False,
    seed: Annotated[int, Parameter(group=RUN)] = 0,
    device: Annotated[DeviceFlag, OfRun] = None,
    tables: Annotated[FitTables, Parameter(name="*", group=TABLES, negative=(), show_default=False)] = NO_OPTIONS,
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
    json
        Print the content of metrics.json, and nothing else on standard output.
    overwrite
        Replace a model that is already there.
    seed
        Decides the split and the training.
    device
        By default a GPU, if there is one that works and has room.
    """
    from nodecwr.classifier import Recipe, check_destination
    from nodecwr.cli.model_output import output, write_model
    from nodecwr.core.probe import choose_device
    from nodecwr.data.load import load_graph

    keep_freed_memory()
    check_destination(out, overwrite)
    with output(json) as result:
        recipe = Recipe.of(vars(aims), seed, device, _typed(key_values(keys)))
        if device:
            choose_device(device)  # refuse before a long read
        graph = load_graph(data, **vars(tables))
        with fit_progress() as progress:
            classifier = recipe.fit(graph, progress, _announce)
        write_model(classifier, out, overwrite)
        result |= classifier.metrics()


def _announce(understood: Sequence[str], cautions: Sequence[str]) -> None:
    say(*understood, *(f"Warning: {caution}" for caution in cautions))


def _typed(texts: dict[str, str]) -> dict[str, object]:
    """Our own keys know their types. A plug-in's are read as YAML, as in a sweep."""
    from nodecwr.core.settings import is_plugins_key
    from nodecwr.experiment.space.files import parse_overrides

    return texts | parse_overrides({key: text for key, text in texts.items() if is_plugins_key(key, texts)})
