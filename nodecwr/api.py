"""`sweep` runs a whole sweep from Python: it plans, trains, tracks and reports."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.results import Sweep
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.schedule import SweepProgress
from nodecwr.experiment.space.data_sources import SweepData, find_sources, name_graphs
from nodecwr.experiment.space.files import find_space, read_document
from nodecwr.experiment.space.plan import Plan, make_plan
from nodecwr.experiment.store.manifest import check_name
from nodecwr.findings import Finding
from nodecwr.tracking.tracker import Tracker

# An error message names this many, so that it fits a terminal. The manifest has them all.
MOST_CELLS_NAMED = 20
MOST_TRACEBACKS_SHOWN = 3

SpaceSource = str | Path | Mapping[str, Any] | Plan


class IncompleteSweep(NodecwrError):
    """Some planned fits have no result. The message names them, after the tracebacks from their workers.

    Args:
        sweep: The results of the other fits, which have been written. Its `missing` and `tracebacks` are complete.
        refused: Whether some fit was refused as bad input, for which the command line exits with 2.

    Example:
        >>> try:
        ...     sweep = nodecwr.sweep("cost_grid", loss=["ce", "my_losses:focal"])
        ... except nodecwr.IncompleteSweep as error:
        ...     sweep = error.sweep
        ...     print(sweep.missing[0].reason)
    """

    sweep: Sweep

    def __init__(self, sweep: Sweep, refused: bool = False) -> None:
        self.sweep = sweep
        if refused:
            self.exit_code = InputError.exit_code
        seeds_by_cause = defaultdict(list)
        for label, seed, reason in sweep.missing:
            seeds_by_cause[label, reason].append(str(seed))
        lines = [f"  {label}, seed {', '.join(seeds)}: {reason}" for (label, reason), seeds in seeds_by_cause.items()]
        is_cut_short = len(lines) > MOST_CELLS_NAMED or len(sweep.tracebacks) > MOST_TRACEBACKS_SHOWN
        template = "{tracebacks}Missing fits: {count:,}. The same command tries only these again.\n{cells}"
        if is_cut_short:
            template += "\n  ... and more, all listed in {manifest}"
        super().__init__(
            Finding(
                "incomplete_sweep",
                template,
                tracebacks="".join(f"{traceback}\n\n" for traceback in sweep.tracebacks[:MOST_TRACEBACKS_SHOWN]),
                count=len(sweep.missing),
                cells="\n".join(lines[:MOST_CELLS_NAMED]),
                manifest=sweep.manifest.path,
            )
        )


def plan_sweep(space: SpaceSource, /, **keys: Any) -> Plan:
    """Return the validated cells of a space, in which `keys` replace the space's own. It reads no data."""
    if isinstance(space, Plan):
        return make_plan(space.space.to_document(), keys) if keys else space
    if isinstance(space, Mapping):
        return make_plan(dict(space), keys)
    return make_plan(read_document(find_space(space)), keys)


def sweep(
    space: SpaceSource,
    /,
    *,
    data: "SweepData | Sequence[SweepData] | None" = None,
    out: str | Path = "runs",
    name: str | None = None,
    inline: bool = False,
    address: str | None = None,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    tracking_uri: str | None = None,
    tables: Mapping[str, Any] | None = None,
    progress: SweepProgress = lambda done, total: None,
    **keys: Any,
) -> Sweep:
    """Train every cell of a space with several seeds, and write its tables, its report and its MLflow runs.

    Fits that `out` already holds are not trained again, so the same call resumes or extends a sweep.

    Args:
        space: A shipped space's name, the path of a YAML file, or a dict with the same fields.
        data: The graph, or a list of them, in place of the space's own. Each is a benchmark's name, a path,
            `module:function`, `torch_geometric.datasets:CLASS`, a `Graph` or a PyG `Data`.
        out: The folder of the fit store, the MLflow store and each sweep's report.
        name: The sweep's name. By default it is the space's, or "sweep" for a dict.
        inline: Whether to train in this process, one cell at a time, without Ray.
        address: A running Ray cluster, as HOST:PORT or "auto". By default a private Ray starts on this machine.
            If this process has called `ray.init`, the sweep joins that Ray.
        cpus_per_trial: The cores, and threads, of each trial.
        gpus_per_trial: Each trial's share of a GPU. By default it is 0.25 where there are GPUs.
        tracking_uri: An MLflow server. By default it is MLFLOW_TRACKING_URI, or else OUT/mlflow.db.
        tables: The table options of `load_graph`, for the graphs that are read from tables.
        progress: A function that gets the number of fits trained and the number to train.
        **keys: Each is a value, a list or a range, which replaces that key everywhere in the space. `seeds`,
            `rules` and `metrics` replace the fields of those names.

    Raises:
        InputError: The space, a key, a graph or an option is wrong. Nothing has been trained.
        IncompleteSweep: A fit failed. The results of the others have been written.

    Example:
        >>> sweep = nodecwr.sweep("cost_grid", data="cora", seeds=5, **{"objective.cost": [0.2, 0.5]})
        >>> sweep.summary[["objective.cost", "smoothing", "rule", "test_risk_mean"]]
    """
    graphs: dict[str, Any] = {}
    if data is not None:
        names, graphs = name_graphs(data)
        keys = {"data": names, **keys}
    plan = plan_sweep(space, **keys)
    name = check_name(name or _default_name(space))
    resources = Resources(inline, address, cpus_per_trial, gpus_per_trial)
    resources.check()

    sources = find_sources(plan.data, dict(tables or {}), graphs)
    runner = Runner(plan, sources, Path(out), name, progress, graphs)
    with Tracker(Path(out), name, tracking_uri) as tracker:
        result = runner.run(resources, on_result=tracker.log, on_end=_report, while_ray_starts=_import_for_report)
    if tracker.unsynced:
        warning = Finding(
            "mlflow_incomplete",
            "MLflow lacks some of this sweep ({problem}). The results are safe in {folder}; "
            "once that is mended, the same command fills MLflow in without training.",
            problem=tracker.problem,
            folder=result.folder,
        )
        logging.getLogger(__name__).warning(warning)
    if result.missing:
        raise IncompleteSweep(result, runner.schedule.any_refused)
    return result


def _default_name(space: SpaceSource) -> str:
    return Path(space).stem if isinstance(space, str | Path) else "sweep"


def _import_for_report() -> None:
    """Import the report's slowest libraries now, or the user would wait for them at the end."""
    import_module("nodecwr.reporting.sweep_report")
    import_module("sklearn.manifold")


def _report(result: Sweep) -> None:
    if result.results.empty:
        return
    from nodecwr.reporting.sweep_report import write_report  # it is slow to import, and training comes first

    write_report([result], result.folder / "report.html")
