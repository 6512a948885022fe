"""This module puts together the report on one or more sweeps. Empty sections are left out."""

from collections.abc import Sequence
from pathlib import Path

from nodecwr.errors import NodecwrError
from nodecwr.experiment.results import Sweep
from nodecwr.phrases import counted, join_with_and
from nodecwr.reporting import sweep_charts, sweep_tables
from nodecwr.reporting.choice_blocks import choice_blocks, range_table
from nodecwr.reporting.choice_by_cost import choose_by_cost
from nodecwr.reporting.choice_ties import find_ties
from nodecwr.reporting.comparison_tables import comparison_blocks
from nodecwr.reporting.comparisons import Comparisons, compare
from nodecwr.reporting.differing_settings import unnamed_settings
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.highlights import sweep_highlights, sweep_warnings
from nodecwr.reporting.page import Block, Page, Paragraph, Section
from nodecwr.reporting.rejection_map import rejection_map
from nodecwr.reporting.searches import search_blocks
from nodecwr.reporting.split_means import split_means_table


def write_report(sweeps: Sequence[Sweep], path: Path) -> Path:
    """Write the report on the sweeps as HTML, and return its path."""
    return sweep_page(sweeps).write(path)


def sweep_page(sweeps: Sequence[Sweep]) -> Page:
    """Return the report on the sweeps. If a stored fit cannot be read, it says so and leaves out what needs scores."""
    results = GroupedResults(sweeps)
    warnings = sweep_warnings(results)
    problems = choose_by_cost(results)
    try:
        ties = {choice: ties for problem in problems for choice, ties in find_ties(problem).items()}
        comparisons = compare(results)
        curve_charts = [sweep_charts.risk_coverage_curves(results)]
        rejection_maps = [rejection_map(results)]
    except NodecwrError as error:
        ties = {}
        comparisons = Comparisons([], [])
        curve_charts = []
        rejection_maps = []
        warnings.append(Paragraph("Paired comparisons, ties and curves are left out.", error.finding))
    unnamed_keys = unnamed_settings(results)

    choice_section = Section("Prices at each d", choice_blocks(results, problems, ties))
    curve_section = Section("Every threshold", [*curve_charts, sweep_tables.areas_table(results)])
    paper_blocks: list[Block] = [sweep_charts.ours_against_published(results), sweep_tables.published_table(results)]
    sections = [
        Section("Results", _result_blocks(results, unnamed_keys)),
        choice_section,
        Section("Search", search_blocks(results)),
        Section("Paired comparisons", comparison_blocks(results, comparisons)),
        Section("Beside the papers", paper_blocks),
        curve_section,
        Section("Rejected nodes", rejection_maps),
        Section("Fits without a result", [sweep_tables.failures_table(results)]),
    ]
    if "method" in results.method_keys:  # Named methods share no d or c, so their curves are the main result.
        _move_to_front(sections, curve_section)
    if len(sweeps) > 1:
        _move_to_front(sections, choice_section)
    return Page(
        title=" + ".join(results.names),
        subtitle=_subtitle(results),
        highlights=sweep_highlights(results, comparisons.pooled, problems, ties, unnamed_keys),
        warnings=warnings,
        opening_tables=[range_table(results, problems, ties)],
        sections=sections,
        footer="Made by nodecwr. For these tables as CSV and LaTeX and these figures as PDF, run: "
        f"nodecwr report {' '.join(results.names)} --export FOLDER",
    )


def _result_blocks(results: GroupedResults, unnamed_keys: Sequence[str]) -> list[Block]:
    blocks: list[Block] = [split_means_table(results), sweep_charts.frontiers(results)]
    if results.frontier_search_arms() != results.arms:  # Otherwise the frontiers' chart has shown every arm.
        blocks += sweep_charts.accuracy_against_coverage(results)
        blocks.append(sweep_charts.risk_against_cost(results))
    blocks.append(sweep_charts.noise_and_rejection(results))
    blocks += [sweep_charts.metric_against(results, key) for key in results.axis_keys]
    blocks.append(sweep_tables.results_table(results, unnamed_keys))
    return blocks


def _move_to_front(sections: list[Section], section: Section) -> None:
    sections.remove(section)
    sections.insert(0, section)


def _subtitle(results: GroupedResults) -> str:
    """Return a few sentences on how much was trained."""
    seconds_of_fit = {run["fit"]: run["seconds"] for arm in results.arms for run in arm.runs}
    seconds = sum(seconds_of_fit.values())
    duration = counted(round(seconds), "second") if seconds < 120 else counted(round(seconds / 60), "minute")
    num_cells = len({arm.summary["cell"] for arm in results.arms})
    text = f"{counted(num_cells, 'cell')} and {counted(len(seconds_of_fit), 'fit')}"
    if results.graphs:
        text += f" on {', '.join(results.graphs)}"
    text += f"; {duration} of training."

    fits_per_trial = [trial.get("fits") for sweep in results.sweeps for trial in sweep.trials.to_dict("records")]
    if fits_per_trial:
        counts = [counted(len(fits_per_trial), "trial")]
        if None not in fits_per_trial:
            counts.append(counted(sum(fits_per_trial), "fit"))
        text += f" Searching took {join_with_and(counts)}."
    return f"{text} Figures are means over seeds, on test nodes."
