"""The table that a sweep ends with."""

from rich import box
from rich.table import Table
from rich.text import Text

from nodecwr.experiment.results import Sweep
from nodecwr.reporting.study import Study, best_on_validation, split_by
from nodecwr.reporting.wording import METRIC_NAMES, counted, figure, key_name, value_name

MOST_ROWS = 24


def summary_table(sweep: Sweep) -> Table:
    """Every cell and rule if they are few. Otherwise the best on validation, for a spread of settings."""
    study = Study([sweep])
    arms, seeds = study.arms, sorted({len(arm.finished) for arm in study.arms} or {0})
    caption = (
        "Test mean ± deviation over " + (f"{seeds[0]} to " if seeds[1:] else "") + counted(seeds[-1], "seed") + "."
    )
    if len(arms) > MOST_ROWS:
        arms = [best_on_validation(same) for same in split_by(arms, [*study.problem_keys, *study.aim_keys])]
        arms = arms[:: -(-len(arms) // MOST_ROWS)]
        caption += f" {len(arms)} of {len(study.arms):,} rows, each the best on validation for its setting."
    if diverged := sweep.results.loc[sweep.results["status"] == "diverged", "fit"].nunique():
        caption += f" {counted(diverged, 'fit')} diverged."

    keys = [key for key in study.keys if len(split_by(study.arms, [key])) > 1 or key in study.aim_keys]
    columns = {key_name(key): [value_name(key, arm.keys.get(key)) for arm in arms] for key in keys}
    for metric in ["accuracy", "coverage"] if study.rejects else ["accuracy"]:
        columns[METRIC_NAMES[metric]] = [arm.shown(metric) for arm in arms]
    if any(arm.cost for arm in arms):
        columns[METRIC_NAMES["risk"]] = [arm.shown("risk") for arm in arms]
        columns["Answer all"] = [figure("risk", arm.mean("error")) for arm in arms]
        caption += " Rejecting all has risk d."

    graphs = ", ".join(dict.fromkeys(arm.keys["data"] for arm in study.arms))
    table = Table(
        title=Text(f"{sweep.name} on {graphs}", style="bold"),
        caption=Text(caption, style="dim"),
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 1, 0, 0),
    )
    for place, heading in enumerate(columns):
        is_key = place < len(keys)
        table.add_column(Text(heading), justify="left" if is_key else "right", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*(Text(cell.replace(" ± ", "±").removeprefix("NodeCwR-")) for cell in row))
    return table
