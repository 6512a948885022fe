"""A sweep says when a graph that may be meant as undirected lists its edges one way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nodecwr.experiment.results import load_sweep
from nodecwr.reporting.sweep_report import write_report
from tests.experiment.support import run, runner_for, tiny_graph

SPACE = {"seeds": 1, "base": {"data": "tiny.npz", "backbone": "gcn", "max_epochs": 2}}
CHAIN = np.array([np.arange(100), np.arange(1, 101)])
LOOPS = np.array([np.arange(150)] * 2)


def write_edges(*parts):
    np.savez("tiny.npz", **tiny_graph() | {"edge_index": np.hstack(parts)})


def test_the_note_reaches_the_log_the_sweep_and_the_report(caplog):
    write_edges(CHAIN)
    run(SPACE)
    sweep = load_sweep("runs", "tiny")
    write_report([sweep], Path("report.html"))
    for text in (caplog.text, *sweep.notes, Path("report.html").read_text()):
        assert "tiny.npz lists 100% of its edges one way only" in text and "list each edge in both directions" in text
    assert len(sweep.notes) == 1


@pytest.mark.parametrize(
    ("parts", "share"),
    [
        ([CHAIN, CHAIN, LOOPS], 1),
        ([CHAIN, CHAIN[::-1, :3]], 97 / 103),
        ([CHAIN, CHAIN[::-1, :50]], None),
        ([CHAIN, CHAIN[::-1]], None),
        ([LOOPS], None),
    ],
    ids=["repeats and loops", "a few twins", "half", "both ways", "only loops"],
)
def test_only_nearly_all_counts(parts, share):
    write_edges(*parts)
    assert [note.fields["share"] for note in runner_for(SPACE).notes] == ([pytest.approx(share)] if share else [])


def test_tables_get_it_only_if_they_are_read_as_directed():
    graph = tiny_graph()
    pd.DataFrame(graph["x"]).add_prefix("f").assign(label=graph["y"]).rename_axis("id").to_csv("nodes.csv")
    pd.DataFrame(CHAIN.T, columns=["source", "target"]).to_csv("edges.csv", index=False)
    assert runner_for(SPACE, data="nodes.csv", tables={"edges": "edges.csv"}).notes == []
    (note,) = runner_for(SPACE, data="nodes.csv", tables={"edges": "edges.csv", "directed": True}).notes
    assert "read it without --directed" in note.with_flags()
