"""The reports in a real browser."""

from dataclasses import replace

from playwright.sync_api import expect

from nodecwr.reporting.model_report import render_model_report
from nodecwr.reporting.sweep_report import write_report
from tests.reporting.conftest import HOSTILE

PHONE, DESKTOP = 360, 1280


def check(browser, path, pictures):
    """It loads nothing, runs nothing, fits any screen, and shows its pictures and the names as typed."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not complaints
    assert not page.locator("script").count()
    assert HOSTILE in page.inner_text("body")
    assert page.locator(".panels img").count() >= pictures
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for width in (PHONE, DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".opening, #choice_ranges td, .findings").first.bounding_box()["y"] < 800
        assert page.locator(".panels img").first.bounding_box()["width"] > 300


def test_a_sweep_report(browser, make_sweep, tmp_path):
    grid = {"data": [HOSTILE], "objective": ["cost"], "objective.cost": [0.3, 0.7], "smoothing": [0, 0.5]}
    check(browser, write_report([make_sweep(grid, name=HOSTILE[-5:])], tmp_path / "report.html"), pictures=4)


def test_a_sweep_report_opens_with_the_method_for_any_d_on_any_screen(browser, make_sweep, tmp_path):
    cost = make_sweep({"objective": ["cost"], "objective.cost": [0.2, 0.4]}, name="cost", rules=["native", "chow"])
    coverage = make_sweep({"objective": ["coverage"], "objective.coverage": [0.5, 0.9]}, name="coverage")
    page = browser.new_page()
    page.goto(write_report([cost, coverage], tmp_path / "report.html").as_uri())
    assert page.locator("main > *").first.inner_text().startswith("Which method for my d?")
    assert page.locator("#choices td[data-label='Your d']", has_text="0.3").count() == 1
    for width in (PHONE, DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        row = page.locator("#choice_ranges tr:has(td)").nth(1)
        for label in ("Your d", "Method", "Setting", "Ties with"):
            expect(row.locator(f"[data-label='{label}']")).to_be_in_viewport(ratio=1)


def test_the_legend_stays_in_view_on_a_phone(browser, make_sweep, tmp_path):
    grid = {"data": ["a", "b", "c", "d"], "objective": ["cost"], "objective.cost": [0.3, 0.7], "smoothing": [0, 0.5]}
    page = browser.new_page(viewport={"width": PHONE, "height": 600})
    page.goto(write_report([make_sweep(grid)], tmp_path / "report.html").as_uri())
    page.locator("#risk_cost .panels img").last.evaluate("image => image.scrollIntoView({block: 'end'})")
    assert page.locator("#risk_cost .legend").bounding_box()["y"] == 0


def test_a_model_report(browser, classifier, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render_model_report(replace(classifier, name=HOSTILE)), encoding="utf-8")
    check(browser, path, pictures=2)


def test_no_row_hides_and_on_a_phone_each_keeps_its_name_and_verdict_in_view(browser, make_sweep, tmp_path):
    costs = [step / 20 for step in range(1, 16)]
    grid = {"objective": ["cost"], "objective.cost": costs, "smoothing": [0, 0.5]}
    page = browser.new_page()
    page.goto(write_report([make_sweep(grid, test_nodes=30)], tmp_path / "report.html").as_uri())
    page.locator("details").evaluate_all("tables => tables.forEach(table => table.open = true)")
    assert page.locator("#results td[data-label=Method]").count() == 30
    for width in (DESKTOP, PHONE):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".scroll").evaluate_all("boxes => boxes.every(box => box.scrollHeight <= box.clientHeight)")
    assert page.locator(".scroll").evaluate_all("boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")
    row = page.locator("#verdicts_smoothing tr:has(td)").first
    name, verdict = (row.locator(f"[data-label={label}]").bounding_box() for label in ("Method", "Verdict"))
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= PHONE for box in (name, verdict))
    assert 0 < verdict["y"] - name["y"] < 60
