"""This module deals arms into a chart's panels and lines, and gives each method the same style in every chart."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from nodecwr.reporting.arms import Arm, distinct_values, split_by
from nodecwr.reporting.charts import COLOURS, DASHES, Line, Style
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.wording import describe_keys

# These keys vary a method without making it another, so they may change its dash and keep its colour.
DASHED_KEYS = ("smoothing", "variant")

# It takes a line's label, arms and style.
LineMaker: TypeAlias = Callable[[str, list[Arm], Style], Line]
# It takes a panel's arms.
BaselineMaker: TypeAlias = Callable[[list[Arm]], list[Line]]


def make_panels(
    results: GroupedResults,
    arms: Sequence[Arm],
    panel_keys: Sequence[str],
    line_keys: Sequence[str],
    make_line: LineMaker,
    make_baselines: BaselineMaker | None = None,
) -> dict[str, list[Line]]:
    """Return a panel for each value of `panel_keys`, with a line for each value of `line_keys`.

    Line keys for which there are too few colours and dashes become panel keys.
    """
    dash_keys = _dash_keys(results, line_keys)
    colour_keys = _colour_keys(results, [key for key in line_keys if key not in dash_keys])
    unstyled_keys = [key for key in line_keys if key not in colour_keys + dash_keys]
    panel_keys = [*panel_keys, *unstyled_keys]
    line_keys = [key for key in line_keys if key not in panel_keys]

    # Styles are counted over all the results, and not over this chart's arms, so that they agree between charts.
    colour_values = distinct_values(results.arms, colour_keys)
    dash_values = distinct_values(results.arms, dash_keys)

    def style_indices(line_arms: list[Arm]) -> tuple[int, int]:
        arm = line_arms[0]
        return colour_values.index(arm.values(colour_keys)), dash_values.index(arm.values(dash_keys))

    panels = {}
    for panel_arms in split_by(arms, panel_keys):
        lines = []
        for line_arms in sorted(split_by(panel_arms, line_keys), key=style_indices):
            label = describe_keys(line_arms[0].keys, line_keys) or results.method_name(line_arms[0])
            lines.append(make_line(label, line_arms, Style.nth(*style_indices(line_arms))))
        if make_baselines is not None:
            lines += make_baselines(panel_arms)
        panels[describe_keys(panel_arms[0].keys, panel_keys)] = lines
    return panels


def _dash_keys(results: GroupedResults, line_keys: Sequence[str]) -> list[str]:
    """Return the one key that gets dashes, or none. The first line key always gets colours."""
    for key in line_keys[1:]:
        if key in DASHED_KEYS and len(distinct_values(results.arms, [key])) <= len(DASHES):
            return [key]
    return []


def _colour_keys(results: GroupedResults, keys: Sequence[str]) -> list[str]:
    """Return the keys that the colours can tell apart. The backbone is tried last, as it makes a natural panel."""
    colour_keys: list[str] = []
    for key in sorted(keys, key=lambda key: key == "backbone"):
        num_colours = len(distinct_values(results.arms, [*colour_keys, key]))
        if not colour_keys or num_colours <= len(COLOURS):
            colour_keys.append(key)
    return colour_keys
