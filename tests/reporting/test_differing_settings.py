"""A verdict names every setting in which its sides differ, on the page, in the exports and in the terminal."""

import html
import json

import pandas as pd
import pytest

from nodecwr.experiment.results import load_sweep
from nodecwr.reporting.comparisons import compare
from nodecwr.reporting.grouping import GroupedResults
from nodecwr.reporting.sweep_report import sweep_page
from tests.reporting.conftest import HOSTILE, blocks, printed


def with_plan(sweep, **fields):
    """Return the sweep as if its manifest had recorded these fields of the plan."""
    plan, *records = sweep.manifest.path.read_text().splitlines(keepends=True)
    sweep.manifest.path.write_text("".join([json.dumps(json.loads(plan) | fields) + "\n", *records]))
    return load_sweep(sweep.out, sweep.name)


def settings_in(page, table):
    return [row.exact["settings_that_differ"] for row in blocks(page)[table].rows]


def test_a_setting_that_comes_with_the_compared_key_is_named_everywhere(make_sweep, tmp_path):
    cases = [{"when": {"loss": "mse"}, "base": {"monitor": "calibrated", "lr": 0.00500001}}]
    sweep = make_sweep({"loss": ["ce", "mse"]}, base={"monitor": "error"}, cases=cases)
    page = sweep_page([sweep])
    expected = "loss: mse against ce; lr: 0.00500001 against 0.005; monitor: calibrated against error"

    assert expected in page.to_html()
    assert page.highlights[1].text.endswith("The sides differ in loss, lr and monitor.")
    page.export(tmp_path / "paper")
    assert list(pd.read_csv(tmp_path / "paper" / "verdicts_loss.csv")["settings_that_differ"]) == [expected]
    assert expected in (tmp_path / "paper" / "verdicts_loss.tex").read_text()
    assert list(pd.read_csv(tmp_path / "paper" / "scoreboard.csv")["Settings that differ"]) == ["loss, lr, monitor"]
    assert list(pd.read_csv(tmp_path / "paper" / "results.csv")["monitor"]) == ["error", "calibrated"]
    assert "The rows also differ in lr and monitor;" in " ".join(printed(sweep).split())


def test_a_league_names_the_settings_too(make_sweep):
    sweep = make_sweep({"loss": ["ce", "mse", "mae"]}, cases=[{"when": {"loss": "mae"}, "base": {"patience": 7}}])
    assert sweep_page([sweep]).highlights[1].text.endswith("The sides differ in loss and patience.")


def test_across_sweeps_the_named_settings_are_exactly_those_that_differ_in_the_results(make_sweep):
    sweeps = [
        make_sweep({"objective": ["cost"], "backbone": ["gat", "gcn"]}, name="cost", base={"weight_decay": 0}),
        make_sweep({"objective": ["coverage"]}, name="coverage"),
        make_sweep({"backbone": ["gat", "sgc"]}, name="plain", rules=["chow"], base={"rule.cost": 0.5}),
    ]

    def stored_settings(arm):
        row = arm.sweep.results.set_index("cell").loc[arm.summary["cell"]].iloc[0]
        columns = [*arm.sweep.key_columns, *(column for column in row.index if column.startswith("rule"))]
        return set(row[columns].dropna().items())

    comparisons = compare(GroupedResults(sweeps)).pointwise
    assert {comparison.factor for comparison in comparisons} == {"plain", "objective", "backbone"}
    for comparison in comparisons:
        differing = stored_settings(comparison.arms[0]) ^ stored_settings(comparison.others[0])
        assert {setting.key for setting in comparison.differing_settings} == {key for key, _ in differing}


def test_a_pooled_verdict_names_a_setting_that_differs_at_only_some_points(make_sweep):
    grid = {"objective": ["cost"], "objective.cost": [0.5, 0.6, 0.8], "loss": ["ce", "mse"]}
    cases = [{"when": {"loss": "mse", "objective.cost": 0.8}, "base": {"lr": 0.1}}]
    page = sweep_page([make_sweep(grid, cases=cases, test_nodes=60)])
    assert settings_in(page, "verdicts_loss")[0] == "loss: mse against ce; lr: 0.1 against 0.005"
    assert settings_in(page, "comparisons")[0] == "loss: mse against ce"


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"sources": {"digits": {"drop": ["age", HOSTILE], "id": 0}}}, f"--drop: age,{HOSTILE} against age; --id: 0"),
        ({"sources": {"digits": {"drop": ["age"]}}, "set_aside": True}, "set_aside: true against false"),
        ({"sources": {"digits": {"drop": ["age"], "text": [], "directed": False, "label": None}}}, "none"),
    ],
)
def test_sweeps_that_read_or_split_their_data_differently_say_so(make_sweep, plan, expected):
    first = with_plan(make_sweep({}, name="first"), sources={"digits": {"drop": "age"}})
    second = with_plan(make_sweep({}, name="second", skill=lambda keys, seed: 4), **plan)
    page = sweep_page([first, second])
    [settings] = settings_in(page, "verdicts_sweep")
    assert settings.removesuffix(" against not set") == expected
    assert "<script" not in page.to_html()


def test_rows_that_differ_only_in_their_columns_get_no_remark(make_sweep):
    sweep = make_sweep({"objective": ["cost"], "objective.cost": [0.3, 0.6], "smoothing": [0, 0.5]}, test_nodes=9)
    assert "also differ" not in " ".join(printed(sweep).split())
    assert "also differ" not in blocks(sweep_page([sweep]))["results"].note


def test_a_sweeps_notes_come_first_and_once_even_without_a_search(make_sweep):
    note = f"Nearly every edge of {HOSTILE} is listed one way only."
    sweeps = [with_plan(make_sweep({}, name=name), notes=[note]) for name in ("first", "second")]
    page = sweep_page(sweeps)
    assert [warning.text for warning in page.warnings] == [note]
    assert html.unescape(page.to_html()).count(note) == 1
