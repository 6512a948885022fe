"""A reviewer works the queue in a real browser, and the command on the page takes the verdicts."""

import csv
import shlex
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nodecwr import Graph, fit
from nodecwr.cli import main
from nodecwr.reporting.model_refit import Refit
from nodecwr.reporting.model_report import render_model_report
from nodecwr.tracking.registry import REGISTERED_FILES

PHONE, DESKTOP = 360, 1280
COUNT = 300
MARKUP = '</script><!-- <img src=x onerror="alert(1)"> {{7*7}} ${7} \\u003c'
POSITIVE = '=cmd|"<b>",x'
ODD_IDS = ["=1+1", "'=1+1", "007", "+7", "@a", 'a,"b"', "a;=2", "é\n中", "-5", MARKUP]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A fit from the command line, whose first listed nodes have the odd ids."""
    folder = tmp_path_factory.mktemp("queue")
    rng = np.random.default_rng(0)
    ids = np.array([*ODD_IDS, *(f"n{row}" for row in range(len(ODD_IDS), COUNT))])
    is_positive = rng.random(COUNT) < 0.4
    nodes = pd.DataFrame({"id": ids, "size": (rng.normal(size=COUNT) + is_positive).round(2)})
    nodes[MARKUP] = rng.choice([MARKUP, "plain"], COUNT)
    nodes["email"] = [f"person{row}@example.org" for row in range(COUNT)]
    nodes["card"] = 4111_1111_1111_0001 + 10 * rng.integers(40, size=COUNT)
    nodes["secret"] = rng.choice(["hush-one", "hush-two"], COUNT)
    nodes["status"] = pd.Series(np.where(is_positive, POSITIVE, "ok")).where(nodes.index >= len(ODD_IDS))
    ends = rng.integers(COUNT, size=(2, 4 * COUNT))
    edges = pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]], "amount": rng.integers(1, 900, 4 * COUNT)})
    nodes.to_csv(folder / "my nodes.csv", index=False)
    edges[ends[0] != ends[1]].to_csv(folder / "edges.csv", index=False)
    options = "--edges edges.csv --label status --link card --drop secret --cost 0.01 --miss-cost 20 --out model"
    with chdir(folder):
        main(["fit", "my nodes.csv", "--positive", POSITIVE, *options.split(), "backbone=sgc", "max_epochs=5"])
    return folder


@pytest.fixture
def page(browser, folder):
    """The report, which may load nothing and complain of nothing."""
    with browser.new_context(viewport={"width": DESKTOP, "height": 800}) as context:
        page, faults = context.new_page(), []
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda fault: faults.append(str(fault)))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto((folder / "model" / "report.html").as_uri())
        yield page
        assert not faults


def verdicts_shown(page):
    return page.locator(".entry .verdict").all_text_contents()


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == path.name
    download.value.save_as(path)
    return list(csv.reader(path.open(encoding="utf-8-sig", newline="")))


def test_a_case_opens_to_its_columns_edges_and_picture(page, folder):
    nodes = pd.read_csv(folder / "my nodes.csv", dtype={"id": str}).set_index("id")
    outgoing = pd.read_csv(folder / "edges.csv", dtype={"source": str}).query("source == '007'")
    page.locator(".entry", has=page.get_by_text("007", exact=True)).click()
    assert page.locator("#case .fields dt").all_text_contents() == ["size", MARKUP[:59] + "…"]
    assert page.locator("#case .fields dd").first.inner_text().split()[0] == f"{nodes['size']['007']:g}"

    rows = page.locator("#case .body > div", has_text="Outgoing edges").locator("tbody tr").all()
    shown = {tuple(row.locator("td").all_text_contents()) for row in rows}
    labels = nodes["status"][outgoing["target"]].fillna("")
    assert len(shown) == len(outgoing) > 1
    assert {(node, "" if "model:" in label else label, amount) for node, label, amount in shown} == set(
        zip(outgoing["target"], labels, outgoing["amount"].astype(str), strict=True)
    )
    assert page.locator("#case svg circle").count() > len(outgoing) and page.locator("#case svg rect").count() == 1


def test_verdicts_by_click_and_key_survive_a_reload(page):
    page.keyboard.press("1")  # the case is out of sight
    assert not any(verdicts_shown(page)) and page.locator("#save").is_disabled()
    page.locator(".entry").first.click()
    page.get_by_role("button", name="ok", exact=True).dblclick()
    for key in "1", "j", "2", "2", "u":
        page.keyboard.press(key)
    assert verdicts_shown(page)[:6] == ["ok", POSITIVE, "", "ok", "", ""]

    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    other_tab.locator(".entry").first.click()
    other_tab.keyboard.press("x")
    page.get_by_text("2 of 10 have a verdict").wait_for()
    page.reload()
    assert verdicts_shown(page)[:6] == ["", POSITIVE, "", "ok", "", ""]
    assert "007" not in page.evaluate("Object.keys(localStorage).flatMap(key => key.split(' '))")


def test_the_saved_file_runs_no_formula_and_the_command_takes_it(page, folder, monkeypatch):
    page.locator(".entry").first.click()
    shown_ids = set()
    for _ in ODD_IDS:
        shown_ids.add(page.locator("#case h3").text_content())
        page.keyboard.press("1")
    assert shown_ids == {*ODD_IDS[:-1], MARKUP[:59] + "…"} and not page.locator("#review img, #review b").count()
    rows = saved(page, folder / "verdicts.csv")
    assert rows[0] == ["id", "status", "split"] and len(rows) == 1 + len(ODD_IDS)
    assert [cell for row in rows for cell in row if cell[0] in "=+-@"] == ["-5"]

    monkeypatch.chdir(folder)
    program, *words = shlex.split(page.inner_text("#command"))
    main(words)
    refitted = pd.read_csv("model2/predictions.csv").head(len(ODD_IDS))
    assert program == "nodecwr" and set(refitted["part"]) == {"extra"} and set(refitted["label"]) == {"'" + POSITIVE}


def test_on_a_phone_a_case_covers_the_list_and_keeps_its_buttons_in_view(page):
    page.set_viewport_size({"width": PHONE, "height": 640})
    page.reload()
    assert page.locator("#case").is_hidden() and page.locator(".opening").bounding_box()["y"] < 200
    assert page.locator("#tally").bounding_box()["height"] < 50
    page.locator(".entry").first.click()
    for element in *page.locator("#case .choice").all(), page.locator("#case .close"):
        box = element.bounding_box()
        assert box["x"] + box["width"] <= PHONE and 0 <= box["y"] <= 640 - box["height"] and box["height"] >= 32
    assert page.locator("html, #case .body").evaluate_all(f"all => all.every(box => box.scrollWidth <= {PHONE})")
    page.locator("#case .choice").last.click()
    page.click("#case .close")
    assert page.locator("#case").is_hidden() and verdicts_shown(page)[0] == "ok"


def test_without_storage_it_says_so_and_still_saves(page, tmp_path):
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied') } })")
    page.reload()
    page.locator(".entry").first.click()
    page.keyboard.press("2")
    assert page.locator("#not-kept").is_visible() and saved(page, tmp_path / "verdicts.csv")[1][1:] == ["ok", "extra"]


def test_no_file_holds_a_key_a_dropped_column_or_a_column_of_ids(folder):
    for file in (folder / "model").iterdir():
        assert not any(secret in file.read_bytes() for secret in (b"411111111111", b"hush-", b"@example.org"))
    for name in REGISTERED_FILES:  # these go to MLflow
        assert name != "report.html" and b"=1+1" not in (folder / "model" / name).read_bytes()
    assert "It leaves out 1 column of ids: email." in (folder / "model" / "report.html").read_text(encoding="utf-8")


def test_many_classes_are_chosen_from_a_menu(browser, tmp_path):
    rng = np.random.default_rng(0)
    y = np.where(np.arange(COUNT) < 5, -1, np.arange(COUNT) % 12)
    model = fit(Graph(x=rng.normal(size=(COUNT, 3)), y=y), cost=0.01, backbone="sgc", max_epochs=2, folds=1)
    model.save(tmp_path / "model")
    page = browser.new_page()
    page.goto((tmp_path / "model" / "report.html").as_uri())
    page.locator(".entry").first.click()
    assert "Most similar cases" in page.inner_text("#case")
    page.select_option("#case select", "11")
    page.keyboard.press("1")
    second = model.predictions.query("priority == 2").squeeze()
    rows = saved(page, tmp_path / "verdicts.csv")
    assert rows[1][1] == "11" and rows[2] == [str(second["node_id"]), second["best_guess"], "extra"]


@pytest.mark.slow
def test_the_page_stays_under_5_mb():
    """It has long ids and names that grow when escaped, wide tables, and hubs."""
    rng = np.random.default_rng(0)
    count = 900
    ids = np.array([f"{row}" + "<中" * (30_000 if row % 100 == 0 else 40) for row in range(count)], object)
    words = [f"{letter}" + "<中" * 400 for letter in "abc"]
    nodes = pd.DataFrame({"id": ids, **{f"{column}" + "<" * 200: rng.choice(words, count) for column in range(45)}})
    nodes["label"] = pd.Series(rng.choice(words, count)).where(nodes.index >= 450)
    nodes["hub"] = "one"
    ends = rng.integers(count, size=(2, 8 * count))
    edges = pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]], "note": rng.choice(words, 8 * count)})
    graph = Graph.from_pandas(nodes, edges, link="hub", categorical=list(range(1, 46)))
    model = fit(graph, cost=0.01, backbone="sgc", max_epochs=1, folds=1)
    page = render_model_report(replace(model, name="<" * 10**6))
    assert len(page.encode()) < 5_000_000 and page.count('class="entry"') == 200


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("fit d --out=m/ --overwrite --cost 0.3", "fit d --cost 0.3 --labels verdicts.csv --out m2"),
        ("fit d --labels a/verdicts.csv --out m09", "fit d --labels a/verdicts.csv --labels verdicts2.csv --out m10"),
    ],
)
def test_the_command_overwrites_neither_the_model_nor_earlier_verdicts(typed, expected):
    refit = Refit.after(typed.split())
    assert refit.command == f"nodecwr {expected}" and Path(expected.split()[-3]).name == refit.file_name
