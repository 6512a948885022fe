import re
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.generated_sweeps import generate_sweep
from nodecwr.cli import main
from nodecwr.experiment.results import load_sweep
from nodecwr.reporting.sweep_report import sweep_page
from nodecwr.reporting.wording import format_metric
from tests.reporting.conftest import HOSTILE, blocks, printed

COSTS = {"objective": ["cost"], "objective.cost": [0.2, 0.5, 0.8]}
REJECTION = {"choice_ranges", "choices", "price_cost", "prices", "accuracy_coverage", "risk_coverage", "tsne", "areas"}


def charts_and_tables(*sweeps):
    return blocks(sweep_page(sweeps))


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ({}, set()),
        ({"noise": [0, 0.2], "loss": ["ce", "mae"]}, {"accuracy_noise", "scoreboard", "verdicts_loss"}),
        ({"labels_per_class": [5, 20]}, {"accuracy_labels_per_class"}),
        ({"lr": {"low": 1e-4, "high": 0.1, "log": True, "samples": 6}}, {"accuracy_lr"}),
        ({"objective": ["coverage"], "objective.coverage": [0.5, 0.9]}, REJECTION),
        (COSTS, {*REJECTION, "risk_cost"}),
        ({**COSTS, "noise": [0, 0.2]}, {*REJECTION, "risk_cost", "noise_coverage", "risk_noise"}),
    ],
)
def test_sections_follow_what_the_results_hold(make_sweep, grid, expected):
    assert charts_and_tables(make_sweep(grid, test_nodes=40)).keys() == {"results", *expected}


def test_risk_is_drawn_and_listed_with_both_trivial_policies(make_sweep):
    sweep = make_sweep(COSTS)
    by_name, by_cost = charts_and_tables(sweep), sweep.results.groupby("rule.cost")
    lines = {line.label: line for line in by_name["risk_cost"].panels["digits"]}
    method = lines["NodeCwR-Cost"]
    assert list(method.x) == [0.2, 0.5, 0.8]
    assert method.y == pytest.approx(by_cost["test_risk"].mean())
    assert method.error_bars[1] - method.y == pytest.approx(by_cost["test_risk"].std())
    answer_all = by_cost["test_error"].mean()[by_cost["val_error"].mean().idxmin()]
    assert lines["Answer all"].y == pytest.approx([answer_all] * 2)
    assert lines["Reject all"].x == lines["Reject all"].y
    row, runs = by_name["results"].rows[1].shown, by_cost.get_group(0.5)
    assert row["0-d-1 risk"] == f"{runs['test_risk'].mean():.3f} ± {runs['test_risk'].std():.3f}"
    assert row["Reject all"] == "0.500"
    assert {row.shown["Answer all"] for row in by_name["results"].rows} == {f"{answer_all:.3f}"}
    assert f"{answer_all:.3f} for answering all" in sweep_page([sweep]).highlights[0].text
    assert printed(sweep).count(f" {answer_all:.3f} ") >= 3


def test_the_curve_ends_at_the_error_of_answering_all_and_black_nodes_are_the_rejected(make_sweep):
    sweep = make_sweep({"objective": ["cost"]})
    by_name = charts_and_tables(sweep)
    assert by_name["risk_coverage"].panels["digits"][0].y[-1] == pytest.approx(sweep.results["test_error"].mean())
    [lines] = by_name["tsne"].panels.values()
    [black] = (line for line in lines if line.style.colour == "#000000")
    assert len(black.x) == round(200 * (1 - sweep.results["test_coverage"][0]))


def test_validation_chooses_the_headline(make_sweep):
    sweep = make_sweep({"loss": ["ce", "mse"]}, skill=lambda keys, seed: 3 if keys["loss"] == "mse" else 1)
    sweep.results["test_accuracy"] = sweep.results["test_accuracy"].to_numpy()[::-1]
    sweep.results["test_error"] = 1 - sweep.results["test_accuracy"]
    assert sweep_page([sweep]).highlights[0].text.startswith("MSE is best on validation")


def test_a_mean_says_when_it_covers_fewer_seeds(make_sweep):
    sweep = make_sweep({"objective": ["cost"], "objective.cost": [0.01]}, skill=lambda _, seed: 3 * seed, test_nodes=20)
    [row] = charts_and_tables(sweep)["results"].rows
    assert row.shown["Seeds"] == "3"
    assert row.shown["Accuracy (%)"].endswith("(n=2)")


def test_diverged_and_missing_fits_are_named(make_sweep, tmp_path):
    make_sweep({"loss": ["ce", "mse"]}, skill=lambda keys, seed: nan if seed == 1 else 2.5)
    manifest = tmp_path / "sweep" / "manifests" / "1.jsonl"
    manifest.write_text("".join(manifest.read_text().splitlines(keepends=True)[:-1]))
    page = sweep_page([load_sweep(tmp_path, "sweep")])
    assert page.warnings[0].lead == "1 fit diverged and 3 fits missing."
    assert [(row.shown["Seeds"], row.shown["Outcome"]) for row in blocks(page)["failures"].rows] == [
        ("1", "diverged"),
        ("0, 1, 2", "missing: the sweep stopped early"),
    ]


@pytest.mark.parametrize(
    "odd",
    [{"skill": lambda keys, seed: nan}, {"test_nodes": 0}, {"test_nodes": 1}, {"seeds": 1, "test_nodes": 12}],
    ids=["all diverged", "no test node", "one test node", "one seed"],
)
def test_scant_results_still_make_a_report(make_sweep, odd):
    sweep = make_sweep(COSTS, rules=["native", "chow"], **odd)
    html = re.sub(r'src="data:[^"]*"', "", sweep_page([sweep]).to_html())
    assert "All results" in html
    assert not re.search(r"\bnan\b", html + printed(sweep))


def test_a_sweep_that_stopped_before_its_first_cell_says_so(make_sweep, tmp_path):
    make_sweep(COSTS)
    manifest = tmp_path / "sweep" / "manifests" / "1.jsonl"
    manifest.write_text(manifest.read_text().splitlines(keepends=True)[0])
    assert "9 fits missing" in sweep_page([load_sweep(tmp_path, "sweep")]).to_html()


def test_a_damaged_fit_costs_only_what_needs_its_scores(make_sweep):
    sweep = make_sweep(COSTS, rules=["native", "chow"])
    damaged = sweep.store.path(sweep.results["fit"][0])
    damaged.write_bytes(damaged.read_bytes()[:100])
    page = sweep_page([sweep])
    assert damaged.name in page.warnings[0].text
    assert blocks(page).keys() == {
        "accuracy_coverage",
        "risk_cost",
        "results",
        "areas",
        "choice_ranges",
        "choices",
        "price_cost",
        "prices",
    }


def test_published_figures_stand_beside_ours(tmp_path):
    keys = {"data": "cora", "noise": 0, "objective": "cost", "smoothing": 0, "objective.cost": [0.5, 0.51], "seeds": 2}
    sweep = generate_sweep(tmp_path, "any_name", "paper_cost", keys, test_nodes=40)
    [row] = charts_and_tables(sweep)["published"].rows
    assert (row.shown["d"], row.shown["Paper's risk"], row.shown["Reject all"]) == ("0.5", "0.305 ± 0.009", "0.500")


def test_the_command_puts_sweeps_on_one_page_and_exports_it(make_sweep, tmp_path, capsys):
    cost = make_sweep(COSTS, name="cost")
    make_sweep({"objective": ["coverage"], "objective.coverage": [0.5, 0.9]}, name="coverage")
    main(["report", "cost", "coverage", "--out", str(tmp_path), "--export", str(tmp_path / "paper")])
    page = tmp_path / "cost+coverage" / "report.html"
    assert str(page) in capsys.readouterr().out
    assert "NodeCwR-Cost against NodeCwR-Cov" in page.read_text(encoding="utf-8")
    assert (tmp_path / "paper" / "accuracy_coverage.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "paper" / "verdicts_objective.tex").read_text().startswith(r"\begin{tabular}")
    exported = pd.read_csv(tmp_path / "paper" / "results.csv")
    assert list(exported["risk_mean"][:3]) == pytest.approx(list(cost.summary["test_risk_mean"]), abs=1e-6)


@pytest.mark.parametrize(("names", "message"), [([], "at least one sweep"), (["swep"], 'Did you mean "sweep"')])
def test_the_command_refuses_a_wrong_name(make_sweep, tmp_path, capsys, names, message):
    make_sweep({})
    with pytest.raises(SystemExit) as stop:
        main(["report", *names, "--out", str(tmp_path)])
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


def test_names_stay_text_in_every_export_and_in_the_terminal(make_sweep, tmp_path):
    cases = [{"when": {"method": "other"}, "base": {"loss": "mse"}}]
    sweep = make_sweep({"method": [HOSTILE, "other"], "noise": [0, 0.2]}, name="[red]x", cases=cases)
    sweep_page([sweep]).export(tmp_path, "svg")
    assert pd.read_csv(tmp_path / "results.csv")["method"][0] == f"'{HOSTILE}"
    assert r"{[}bold]\$\textbackslash{}frac\{a\$ 50\%\_\&" in (tmp_path / "results.tex").read_text()
    assert "&lt;script&gt;" in (picture := (tmp_path / "accuracy_noise.svg").read_text(encoding="utf-8"))
    assert r"[bold]$\frac{a$" in picture
    assert "[red]x on digits" in printed(sweep)
    assert "[bold]" in printed(sweep)


def test_the_terminal_table_is_whole_when_short_and_short_when_long(make_sweep):
    short = make_sweep({**COSTS, "smoothing": [0, 0.5]}, name="short", rules=["native", "chow"])
    text = printed(short)
    assert all(f"{row.test_risk_mean:.3f}±{row.test_risk_std:.3f}" in text for row in short.summary.itertuples())
    grid = {**COSTS, "objective.cost": [n / 20 for n in range(1, 16)], "noise": [0, 0.1, 0.2], "loss": ["ce", "mse"]}
    text = printed(make_sweep(grid, name="long", seeds=1, test_nodes=10))
    assert len(text.splitlines()) <= 32
    assert "of 90 rows" in text


def test_named_methods_lead_with_one_curve_each(tmp_path):
    sweep = generate_sweep(tmp_path, "any_name", "baselines", {"seeds": 2}, test_nodes=60)
    page = sweep_page([sweep])
    curves, areas = page.sections[0].blocks
    methods = list(sweep.summary["method"].unique())
    assert [line.label.partition(",")[0] for line in curves.panels["digits"]] == methods
    chosen = sweep.summary.loc[sweep.summary.groupby("method")["val_aurc_mean"].idxmin()].set_index("method")
    assert [row.exact["augrc_mean"] for row in areas.rows] == list(chosen.loc[methods, "test_augrc_mean"])


def test_findings_name_a_rule_as_a_rule_and_say_which_rules_they_cover(make_sweep):
    cost = make_sweep(COSTS, name="cost", rules=["native", "chow"])
    grid = {"objective": ["coverage"], "objective.coverage": [0.5, 0.9]}
    page = sweep_page([cost, make_sweep(grid, name="coverage", rules=["native", "coverage"])])
    text = " ".join(map(" ".join, page.highlights))
    assert "NodeCwR-Cost against NodeCwR-Cov, under the native rule." in text
    assert re.search(r"the coverage rule is better in \d and worse in \d", text)


@given(st.sampled_from(["risk", "accuracy", "aurc"]), st.floats(-1, 1).filter(lambda value: abs(value) > 1e-9))
@example("risk", -0.0004)
def test_a_rounded_difference_keeps_its_side_of_zero(metric, value):
    assert np.sign(float(format_metric(metric, value, signed=True))) == np.sign(value)
    assert float(format_metric(metric, value, signed=True)) == pytest.approx(
        value * (100 if metric == "accuracy" else 1), abs=0.051
    )
    assert format_metric(metric, 0.1 + 0.2 - 0.3, signed=True).strip("0.") == ""


def test_panels_and_charts_side_by_side_have_the_same_axes(make_sweep):
    grid = {"data": ["a", "b"], **COSTS, "loss": ["ce", "mse"], "smoothing": [0, 0.5]}
    sweep = make_sweep(
        grid, skill=lambda keys, _: 1 + 2 * (keys["data"] == "a"), rules=["native", "chow"], test_nodes=50
    )
    by_name = charts_and_tables(sweep)
    charts = by_name["accuracy_coverage"], by_name["accuracy_coverage_thresholds"]
    pictures = [picture for chart in charts for picture in chart.panel_svgs(2).values()]
    ticks = {tuple(re.findall(rb"<text.*?</text>", picture)) for picture in pictures}
    assert len(set(pictures)) == 4 and len(ticks) == 1 and len(ticks.pop()) > 6
