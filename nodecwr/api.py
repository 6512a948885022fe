"""A whole sweep from Python: plan, train, track and report."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nodecwr.errors import NodecwrError
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.executors.schedule import SweepProgress
from nodecwr.experiment.results import Sweep
from nodecwr.experiment.runner import Runner
from nodecwr.experiment.space.data_sources import find_sources, name_graphs
from nodecwr.experiment.space.files import find_space, read_document
from nodecwr.experiment.space.plan import Plan, make_plan
from nodecwr.experiment.store.manifest import check_name
from nodecwr.tracking.tracker import Tracker

MOST_CELLS_NAMED = 20
SpaceSource = str | Path | Mapping[str, Any] | Plan


class IncompleteSweep(NodecwrError):
    """Some planned fits have no result. `sweep` holds those that do."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        seeds = defaultdict(list)
        for label, seed, reason in sweep.missing:
            seeds[label, reason].append(str(seed))
        lines = [f"  {label}, seed {', '.join(own)}: {reason}" for (label, reason), own in seeds.items()]
        if len(lines) > MOST_CELLS_NAMED:
            lines[MOST_CELLS_NAMED:] = [f"  ... and more, all listed in {sweep.manifest.path}"]
        super().__init__(
            "\n".join([f"Missing fits: {len(sweep.missing):,}. The same command tries only these again.", *lines])
        )


def plan_sweep(space: SpaceSource, /, **keys: Any) -> Plan:
    """The validated cells of a space, which is a shipped one's name, a YAML file, a mapping or a plan."""
    if isinstance(space, Plan):
        return make_plan(space.space.to_document(), keys) if keys else space
    return make_plan(dict(space) if isinstance(space, Mapping) else read_document(find_space(space)), keys)


def sweep(
    space: SpaceSource,
    /,
    *,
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
    """Train the fits that `out` lacks, log the cells to MLflow, and write the tables and the report.

    `keys` replace those of the space: `sweep("cost_grid", data="cora", **{"objective.cost": [0.2, 0.5]})`.
    `data` may also be a `Graph` or a PyG `Data`, or a list with some.
    `tables` holds the table options of `load_graph`. `progress` gets the number of fits trained and the
    number to train. Raises `IncompleteSweep`, after writing what there is, if any fit failed.
    """
    graphs: dict[str, Any] = {}
    if "data" in keys:
        keys["data"], graphs = name_graphs(keys["data"])
    plan = plan_sweep(space, **keys)
    name = check_name(name or (Path(space).stem if isinstance(space, str | Path) else "sweep"))
    resources = Resources(inline, address, cpus_per_trial, gpus_per_trial)
    resources.check()
    runner = Runner(plan, find_sources(plan.data, dict(tables or {}), graphs), Path(out), name, progress, graphs)
    with Tracker(Path(out), name, tracking_uri) as tracker:
        result = runner.run(resources, tracker.log, _report, tracker.log)
    if tracker.unsynced:
        logging.getLogger(__name__).warning(
            f"MLflow lacks some of this sweep ({tracker.problem}). The results are safe in {result.folder}; "
            "once that is mended, the same command fills MLflow in without training."
        )
    if result.missing:
        raise IncompleteSweep(result)
    return result


def _report(result: Sweep) -> None:
    if len(result.results):
        from nodecwr.reporting.sweep_report import write_report  # slow to import, and training comes first

        write_report([result], result.folder / "report.html")
