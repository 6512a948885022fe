from itertools import product
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nodecwr.cli.arguments import key_values
from nodecwr.errors import InputError
from nodecwr.experiment.space.files import parse_overrides, read_document
from nodecwr.experiment.space.plan import make_plan
from tests.experiment.support import SEARCH

CASES = """
seeds: 10
base: {backbone: gat, objective: cost, lr: 5e-3}
grid:
  data: [cora, pubmed]
  objective.cost: [0.2, 0.5, 0.8]
cases:
  - when: {data: pubmed}
    base: {lr: 1e-2}
    grid: {objective.cost: [0.2, 0.4]}
    rules: [chow]
"""


def plan(text, *overrides):
    Path("space.yaml").write_text(text)
    return make_plan(read_document(Path("space.yaml")), parse_overrides(key_values(overrides)))


def values(plan, *keys):
    return [tuple(cell.keys.get(key) for key in keys) for cell in plan.cells]


def test_a_case_replaces_values_axes_and_rules():
    cases = plan(CASES)
    assert values(cases, "data", "objective.cost", "lr") == [
        *[("cora", cost, 0.005) for cost in (0.2, 0.5, 0.8)],
        *[("pubmed", cost, 0.01) for cost in (0.2, 0.4)],
    ]
    assert [cell.rules[0].name for cell in cases.cells] == ["native"] * 3 + ["chow"] * 2
    assert cases.varied_keys == ["data", "objective.cost"]
    assert cases.label(cases.cells[-1]) == "pubmed d=0.4"


def test_an_override_wins_everywhere():
    narrowed = plan(CASES, "objective.cost=0.3,0.7", "lr=1e-3", "seeds=3", "rules=native")
    assert values(narrowed, "data", "objective.cost", "lr") == list(product(["cora", "pubmed"], [0.3, 0.7], [1e-3]))
    assert {rule.name for cell in narrowed.cells for rule in cell.rules} == {"native"}
    assert narrowed.fits == 12


@pytest.mark.parametrize("data", ["pubmed", "PubMed"])
def test_narrowing_the_data_keeps_its_cases(data):
    assert values(plan(CASES, f"data={data}"), "objective.cost") == [(0.2,), (0.4,)]


def test_a_number_in_quotes_matches_its_case():
    quoted = plan("grid: {noise: ['0.3']}\ncases: [{when: {noise: 0.3}, base: {patience: '7'}}]")
    assert values(quoted, "noise", "patience") == [(0.3, 7)]


def test_keys_of_another_part_drop_out():
    mixed = plan("grid: {backbone: [gat, gcn], backbone.heads: [4, 8]}")
    assert values(mixed, "backbone", "backbone.heads") == [("gat", 4), ("gat", 8), ("gcn", None)]
    assert len(plan(CASES, "objective=plain", "rules=native").cells) == 2


def test_rule_values_multiply_rules_and_not_cells():
    (cell,) = plan("rules: [chow]", "rule.cost=0.2,0.4").cells
    assert [rule.cost for rule in cell.rules] == [0.2, 0.4]


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("objective.cost={low: 0.1, high: 0.9, samples: 5}", [0.1, 0.3, 0.5, 0.7, 0.9]),
        ("lr={low: 1e-3, high: 1e-1, log: true, samples: 3}", [1e-3, 1e-2, 1e-1]),
        ("labels_per_class={low: 1, high: 4, samples: 9}", [1, 2, 3, 4]),
        ("backbone.hidden={low: 4, high: 9, samples: 3}", [4, 6, 9]),
        ("weight_decay={low: 0, high: 1, samples: 3}", [0, 0.5, 1]),
    ],
)
def test_a_range_is_sampled(override, expected):
    key = override.partition("=")[0]
    assert [cell.keys[key] for cell in plan("base: {objective: cost}", override).cells] == expected


axes = st.dictionaries(
    st.sampled_from(["noise", "smoothing", "weight_decay"]),
    st.lists(st.sampled_from([0.0, 0.1, 0.2]), min_size=1, unique=True),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(grid=axes, cases=st.lists(st.tuples(axes.filter(bool), axes), max_size=3), overrides=axes)
def test_expansion_agrees_with_applying_each_case_to_each_cell(grid, cases, overrides):
    grid = {"noise": [0.0], "smoothing": [0.0], "weight_decay": [0.0]} | grid

    def expanded(axes):
        return [dict(zip(axes, chosen, strict=True)) for chosen in product(*axes.values())]

    cells = expanded(grid | overrides)
    for when, then in cases:
        free = {key: own for key, own in then.items() if key not in overrides}
        cells = [
            cell | change
            for cell in cells
            for change in expanded(free if all(cell[key] in when[key] for key in when) else {})
        ]
    space = {"grid": grid, "cases": [{"when": when, "grid": then} for when, then in cases]}
    assert sorted(values(make_plan(space, overrides), *grid)) == sorted({tuple(cell.values()) for cell in cells})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("", [], "should be a mapping"),
        ("grid: {lr: [1, 2}", [], r"space.yaml, line 1: this is not valid YAML"),
        ("seeds: 1\nseeds: 2", [], "line 2.*duplicate key"),
        ("base: !!python/object/apply:os.getcwd []", [], "not valid YAML"),
        (BOMB, [], "over 200,000 values"),
        ("a: &a [*a]", [], "nested too deeply"),
        ("gird: {}", [], 'Did you mean "grid"'),
        ("base: {smothing: 0.1}", [], 'Did you mean "smoothing"'),
        ("base: {lr: [1, 2]}", [], "belongs in grid"),
        ("base: {lr: 1}\ngrid: {lr: [1, 2]}", [], "both base and grid"),
        ("grid: {lr: []}", [], "lr should be a value"),
        ("grid: {lr: {low: 1, high: 2}}", [], "samples"),
        ("grid: {lr: {low: 0, high: 2, log: true, samples: 3}}", [], "0 < low < high"),
        ("grid: {objective.cost: [0.2]}", [], "objective.cost means nothing for objective plain"),
        ("cases: [{base: {lr: 1}}]", [], "needs a condition"),
        ("cases: {when: {lr: 1}}", [], "should be a list"),
        ("cases: [{when: {loss: mae}, base: {lr: 1}}]", [], "depends on loss"),
        ("rules: [chow]", [], "needs rule.cost"),
        ("base: {backbone: 'nowhere:Net'}", [], "Cannot import nowhere:Net"),
        ("base: {loss: focal}", [], "Your own is named as module:name"),
        ("base: {loss: 'mine.py:focal'}", [], "write mine:focal, without the .py"),
        ("base: {loss: 'torch.nn.functional:cross_entropy'}", [], "A loss takes no labels"),
        (CASES, ["objective.cots=0.5"], 'Did you mean "objective.cost"'),
        (CASES, ["objective.cost=1.5"], "objective.cost=1.5"),
        (CASES, ["objective.coverage=0.5"], "means nothing for objective cost"),
        (CASES, ["objective=coverage", "objective.coverage=0"], "objective.coverage=0"),
        (CASES, ["noise=1"], "noise=1"),
        (CASES, ["lr=.nan"], "lr=nan"),
        (CASES, ["lr=true"], "lr=True"),
        (CASES, ["seeds=0"], "seeds=0"),
        (CASES, ["seeds=1,2"], "seeds="),
        (CASES, ["seeds"], "should be KEY=VALUE"),
        (CASES, ["seeds=1", "seeds=2"], "given twice"),
        (CASES, ["rules=chou"], 'Did you mean "chow"'),
        (CASES, ["tune.trials=5"], "no tune section"),
        (CASES, [f"{key}={{low: 0.1, high: 0.9, samples: 99}}" for key in ("lr", "noise", "smoothing")], "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_space_is_refused_with_its_cause(text, overrides, message):
    with pytest.raises(InputError, match=message):
        plan(text, *overrides)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[
            ({"params": {key: [0.1, 0.2]}}, f"{key} cannot be tuned")
            for key in ("objective.cost", "objective.coverage", "rule.cost", "noise", "data", "labels_per_class")
        ],
        ({"minimize": "test_risk"}, "tune.minimize=test_risk"),
        ({"minimize": "val_selective_error"}, "fixes the coverage"),
        ({"params": {"smoothing": {"low": 0, "high": 2}}}, "smoothing=2"),
        ({"params": {"objective.mix": [0.1, 0.2]}}, "objective.mix means nothing"),
        ({"params": {}}, "nothing to search"),
    ],
)
def test_a_bad_search_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        make_plan(SEARCH | {"tune": SEARCH["tune"] | change}, {})


def test_a_key_on_the_command_line_leaves_the_search():
    tuning = make_plan(SEARCH, {"lr": 0.02, "tune.trials": 4}).space.tune
    assert (list(tuning.params), tuning.trials) == (["smoothing"], 4)
