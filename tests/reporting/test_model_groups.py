import pytest

from nodecwr import Graph, fit
from nodecwr.reporting.model_report import render_model_report
from tests.reporting.conftest import HOSTILE
from tests.scored import payments

TABLE = payments()[0].replace({"country": {"India": HOSTILE}})
GRAPH = Graph.from_pandas(TABLE.assign(email=TABLE["id"] + "@example.org"))


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_lists_the_groups_as_text_with_the_worst_first(browser, tmp_path, width):
    model = fit(GRAPH, scores="score", positive="fraud", recall=0.8, by="country")
    html = render_model_report(model)
    assert "@example.org" not in html
    (tmp_path / "report.html").write_text(html, encoding="utf-8")
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    names = page.locator("#groups td[data-label='Group']").all_inner_texts()
    promises = page.locator("#groups td[data-label='Promise']").all_inner_texts()
    assert names[0] == model.evaluation.worst_group.name
    expected = dict.fromkeys(["France", "Ghana", HOSTILE], "certified") | {"Nauru": "too few labels: left to people"}
    assert dict(zip(names, promises, strict=True)) == expected
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_without_groups_there_is_no_such_section():
    assert 'id="groups"' not in render_model_report(fit(GRAPH, scores="score", cost=0.2))
