import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodecwr.errors import InputError
from nodecwr.files import atomic_write, write_csv, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_an_unwritable_path_is_bad_input(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "a.csv"):
        with pytest.raises(InputError, match="Cannot write"):
            write_csv(pd.DataFrame({"a": [1]}), path)


def test_csv_defuses_formulas_but_not_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    harmless = ["-1", "+4.5", "007", "a=b", "x\r=1", "NA"]
    write_csv(pd.DataFrame({"=name": [*formulas, *harmless, None], "number": -1.5}), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "number"]
    assert rows == [[cell, "-1.5"] for cell in (*(f"'{cell}" for cell in formulas), *harmless, "")]


def test_parquet_keeps_text_exact(tmp_path):
    frame = pd.DataFrame({"id": ["=1+1", "007", " a"]})
    write_table(frame, tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "a.parquet"), frame)


@given(st.lists(st.tuples(st.text('ab ,"\r\n\xe9'), st.floats(), st.integers(-9, 9), st.booleans()), max_size=5))
def test_a_csv_reads_back_as_the_one_that_pandas_writes(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=['a,"b"', "x", "n", "flag"]).astype({"x": float, "n": "Int64", "flag": bool})
    frame = frame.assign(**{'a,"b"': "t" + frame['a,"b"'].astype("str"), "n": frame["n"].where(frame["flag"])})
    ours, theirs = (tmp_path_factory.mktemp("csv") / name for name in ("ours.csv", "theirs.csv"))
    write_csv(frame, ours)
    frame.to_csv(theirs, index=False, lineterminator="\r\n")
    found, wanted = (pd.read_csv(path) for path in (ours, theirs))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-15, atol=0)
