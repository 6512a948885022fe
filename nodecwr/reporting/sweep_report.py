"""The report on one or more sweeps. A section appears when the results hold something for it."""

from collections.abc import Sequence
from pathlib import Path

from nodecwr.errors import NodecwrError
from nodecwr.experiment.results import Sweep
from nodecwr.reporting import sweep_charts, sweep_tables
from nodecwr.reporting.charts import Chart
from nodecwr.reporting.comparisons import Comparisons, compare
from nodecwr.reporting.embedding import rejection_map
from nodecwr.reporting.findings import findings, scoreboard, warnings
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.page import Page, Paragraph, Section
from nodecwr.reporting.price_list import price_blocks
from nodecwr.reporting.prices import choices
from nodecwr.reporting.searches import search_blocks, trials_made
from nodecwr.reporting.tables import Table
from nodecwr.reporting.wording import counted

CURVES, PRICES = "Every threshold", "Which method for my d?"
HOW_TO_READ = Paragraph(
    "How to read these.",
    "Both methods see the same seeds, splits and test nodes. Risk is compared at equal d. For accuracy, the other "
    "method's threshold is moved until it answers exactly as many nodes. A verdict needs the 95% interval over "
    "seeds and test nodes to exclude zero. Intervals are not widened for the number of comparisons, so up to "
    "one in twenty between equal methods will look clear.",
)


def write_report(sweeps: Sequence[Sweep], path: Path) -> Path:
    return sweep_page(sweeps).write(path)


def sweep_page(sweeps: Sequence[Sweep]) -> Page:
    results = GroupedResults(sweeps)
    notices = warnings(results)
    try:
        comparisons = compare(results)
        curves, scatter = [sweep_charts.risk_coverage_curves(results)], [rejection_map(results)]
    except NodecwrError as error:
        comparisons, curves, scatter = Comparisons([], []), [], []
        notices.append(Paragraph("Paired comparisons and curves are left out.", str(error)))

    grids = [*sweep_charts.accuracy_against_coverage(results), sweep_charts.risk_against_cost(results)]
    chosen = choices(results)
    verdicts = sweep_tables.verdict_tables(results, comparisons)
    sections: dict[str, Sequence[Chart | Table | Paragraph]] = {
        "Results": [
            sweep_charts.frontiers(results),
            *(grids if results.of_frontier_searches() != results.arms else []),
            sweep_charts.noise_and_rejection(results),
            *(sweep_charts.metric_against(results, key) for key in results.axis_keys),
            sweep_tables.results_table(results),
        ],
        PRICES: price_blocks(results, chosen),
        "Search": search_blocks(results),
        "Paired comparisons": [HOW_TO_READ, scoreboard(comparisons.verdicts), *verdicts] if verdicts else [],
        "Beside the papers": [
            sweep_charts.ours_against_published(results),
            sweep_tables.published_table(results),
        ],
        CURVES: [*curves, sweep_tables.areas_table(results)],
        "Rejected nodes": scatter,
        "Fits without a result": [sweep_tables.failures_table(results)],
    }
    if "method" in results.method_keys:  # unlike methods share no d or c, so their curves are the main result
        sections = {CURVES: sections[CURVES]} | sections
    if len(sweeps) > 1:
        sections = {PRICES: sections[PRICES]} | sections
    return Page(
        title=" + ".join(results.names),
        subtitle=_size(results),
        highlights=findings(results, comparisons.verdicts, chosen),
        warnings=notices,
        sections=[Section(title, blocks) for title, blocks in sections.items()],
        footer="Made by nodecwr. For these tables as CSV and LaTeX and these figures as PDF, run: "
        f"nodecwr report {' '.join(results.names)} --export FOLDER",
    )


def _size(results: GroupedResults) -> str:
    runs = {run["fit"]: run for arm in results.arms for run in arm.runs}.values()
    cells = {arm.summary["cell"] for arm in results.arms}
    seconds = sum(run["seconds"] for run in runs)
    time = counted(round(seconds), "second") if seconds < 120 else counted(round(seconds / 60), "minute")
    graphs = f" on {', '.join(results.graphs)}" if results.graphs else ""
    size = f"{counted(len(cells), 'cell')} and {counted(len(runs), 'fit')}{graphs}"
    trials, fits = trials_made(results.sweeps)
    searched = f" Searching took {counted(trials, 'trial')} and {counted(fits, 'fit')}." if trials else ""
    return f"{size}; {time} of training.{searched} Figures are means over seeds, on test nodes."
