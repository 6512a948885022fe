import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from nodecwr import fit
from nodecwr.classifier.headline import headline
from nodecwr.classifier.predictions import Workload, decision_table
from nodecwr.classifier.split_record import SplitRecord
from nodecwr.data.graph import Graph
from nodecwr.findings import Finding, Option
from nodecwr.reporting.model_report import render_model_report
from nodecwr.rules.rule import Decisions


def text_of(classifier):
    page = render_model_report(classifier)
    return " ".join(html.unescape(re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", page.partition("<body>")[2])).split())


def deciding(classifier, confidence, accepted, **parts):
    probabilities = np.column_stack([confidence, 1 - confidence])
    decisions = Decisions(np.zeros(len(accepted), int), confidence, confidence, accepted, probabilities)
    graph = Graph(class_names=classifier.class_names, **parts)
    table = decision_table(graph, graph.class_names, decisions, None, SplitRecord({}).find_parts(graph, False))
    return replace(classifier, predictions=table, workload=Workload.of(table, None))


def evaluated_on(classifier, labels, guesses, accepted):
    confidence = np.where(accepted, 0.9, 0.5)
    decisions = Decisions(np.array(guesses, dtype=int), confidence, confidence, np.array(accepted, dtype=bool))
    evaluation = replace(classifier.evaluation, labels=np.array(labels, dtype=int), decisions=decisions)
    return replace(classifier, evaluation=evaluation)


def test_the_headline_figures_and_a_dropped_class(classifier):
    labels = [0] * 90 + [1] * 10
    text = text_of(evaluated_on(classifier, labels, [0] * 95 + [1] * 5, [True] * 91 + [False] * 8 + [True]))
    opening = (
        "Of 100 cases it handles 92, gets about 1 of those wrong, and passes on 8; the reviews and mistakes cost 3.4"
    )
    assert text.startswith(f"Predicting the class {opening}, where a wrong answer costs 1.")
    assert "1 (10%) 8 (80%) 1 (10%)" in text
    assert "missed" not in text.lower() and "recall" not in text.replace("--recall", "").lower()
    assert f'Its weakest class is "{classifier.class_names[1]}".' in text
    assert f"92.0% {91 / 92:.1%} 1.0 3.4 ◀ this model" in text and "100.0% 95.0% 5.0 5.0" in text
    assert "none is left" not in text
    assert 'Always answering "common" would be right for 90.0% of the test nodes' in text
    assert "Answered 92.0%" in text
    assert f"Right, of those {91 / 92:.1%}" in text
    assert "Cost a case 0.034 In wrong answers." in text and "Answer all: 0.050. Reject all: 0.300." in text
    assert "avoids 80% of the mistakes: 4 of 5." in text
    rare = classifier.class_names[1]
    assert f'Class "{rare}" is mostly rejected. Of its 10 test nodes, 20% are answered, and 50% of those' in text
    assert text.count("is mostly rejected.") == 1


def test_evenly_treated_classes_raise_no_warning(classifier):
    text = text_of(evaluated_on(classifier, [0, 1] * 20, [0, 1] * 20, [True] * 10 + [False] * 30))
    assert 'Class "' not in text


@pytest.mark.parametrize("count", [0, 1, 40])
def test_no_answers_or_no_test_nodes_show_no_made_up_figure(classifier, count):
    text = text_of(evaluated_on(classifier, [0] * count, [0] * count, [False] * count))
    assert ("Right, of those –" if count else "Nothing was tested.") in text
    assert not re.search(r"\bnan\b", text)


def test_a_million_rejected_nodes_make_a_short_list(classifier):
    count = 1_000_000
    text = text_of(deciding(classifier, np.linspace(0.7, 0.5, count), np.zeros(count, bool), y=np.full(count, -1)))
    assert "leaves 1,000,000 for a person" in text and "first 1 999999 " in text and " 200 999800 " in text
    assert len(text) < 50_000


def test_only_unlabelled_nodes_are_left_for_a_person(classifier):
    ids = ["known", "open", "sure", "sure too"]
    text = text_of(deciding(classifier, np.full(4, 0.5), np.arange(4) > 1, y=[0, -1, -1, -1], node_ids=ids))
    assert "It answers 2 of 3 unlabelled nodes and leaves 1 for a person." in text
    assert " open " in text and " known " not in text


def test_only_a_certified_model_makes_a_promise(classifier, fit_small):
    assert "There is no guarantee." in text_of(classifier)
    certified = text_of(fit_small(risk=0.9))
    assert "at most 90% of the answers are wrong" in certified
    assert "random sample" in certified and "It does not travel." in certified
    refused = text_of(fit_small(risk=0.0001))
    assert "No guarantee could be given." in refused and "The promise." not in refused


def test_thresholds_count_the_reviews_finds_and_misses(fit_small):
    model = fit_small(cost=0.3, miss_cost=2, positive="common")
    probabilities, in_class = model.evaluation.decisions.probabilities[:, 0], model.evaluation.labels == 0
    reviewed, text = probabilities >= 0.3, text_of(model)
    assert text.startswith('Predicting the class = "common"')
    assert f" 30% {reviewed.sum()} {(reviewed & in_class).sum()} {(~reviewed & in_class).sum()} " in text
    assert re.search(r" 70% [^◀]{10,30}◀ this model flags from here 50%", text)
    assert re.search(r" 15% [^◀]{10,30}◀ this model clears below here 10%", text)
    assert f"The average precision is {average_precision_score(in_class, probabilities):.2f}." in text


@pytest.mark.parametrize(
    ("aim", "ending"),
    [
        ({"coverage": 0.8}, r"and passes on \d+"),
        ({"risk": 0.9}, "it is certified that at most 90 in 100 answers are wrong"),
        ({"risk": 0.001}, "handles none, and passes on all; it could not be certified that at most 0.1 in 100 .*"),
        ({"sets": 0.9}, r"about \d+ get a set that holds their true class, and you asked for 90"),
        ({"positive": "common", "recall": 0.8}, "it is certified that it misses at most 20 in 100"),
    ],
)
def test_the_opening_sentence_is_about_the_aim(fit_small, aim, ending):
    assert re.fullmatch(rf"Of 100 .*{ending}\.", headline(fit_small(**aim)))


def test_the_opening_sentence_counts_the_positives(fit_small):
    model = evaluated_on(
        fit_small(cost=0.3, miss_cost=2, positive="common"),
        labels=[0] * 10 + [1] * 40,
        guesses=[0] * 9 + [1] * 41,
        accepted=[False] * 3 + [True] * 47,
    )
    assert headline(model) == (
        'Of 100 "common" cases it flags 60, passes on 30 and misses 10; '
        "of 100 cases of any class it flags 12 and passes on 6; "
        "the reviews and mistakes cost 5.8, where a wrong flag costs 1."
    )


@pytest.mark.parametrize(
    ("aim", "expected"),
    [
        ({"reviews": 40}, r"Of the 1,000 cases without a label it handles 960, gets about \d+ .* passes on 40\."),
        (
            {"reviews": 40, "positive": "bad", "miss_cost": 5},
            r"of the 1,000 cases without a label it flags \d+ and passes on 40\..*not priced",
        ),
        (
            {"cost": 0.3, "positive": "bad", "miss_cost": "sum"},
            r'\d units of "sum"\..* case its "sum".*by probability × sum',
        ),
        ({"coverage": 0.9, "by": "town"}, r'it does worst where "town" is "noisy"\.'),
        ({"recall": 0.8, "positive": "bad", "by": "town"}, r'at most 20 in 100 in each group of "town"\..*no one thr'),
    ],
)
def test_a_report_on_a_users_own_scores_suits_its_aim(aim, expected):
    rng = np.random.default_rng(0)
    cases = pd.DataFrame({"sum": rng.integers(1, 99, 4000), "town": rng.choice(["calm", "noisy"], 4000)})
    cases["score"] = np.where(cases["town"] == "calm", rng.beta(0.1, 0.2, 4000), rng.beta(2, 4, 4000))
    cases["label"] = pd.Series(np.where(rng.random(4000) < cases["score"], "bad", "good")).head(3000)
    scores = "score" if "positive" in aim else "p_"
    cases = cases.assign(p_bad=cases["score"], p_good=1 - cases["score"])
    text = text_of(fit(Graph.from_pandas(cases), scores=scores, **aim))
    assert re.search(expected, text) and "Cases to review" in text and not re.search(r"\b(nan|None)\b", text)


def test_a_finding_is_worded_with_flags_and_stays_text(classifier):
    caution = Finding("leaking_column", "Pass {drop}.", drop=Option("drop", "<b>"))
    text = text_of(replace(classifier, evaluation=replace(classifier.evaluation, cautions=(caution,))))
    assert "Check the data. Pass --drop '<b>'." in text
