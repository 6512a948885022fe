"""Findings are data, worded with keywords in Python and with flags on the command line."""

import ast
import pickle
import shlex
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

import nodecwr
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option, join_findings


@given(st.text())
def test_a_users_text_stays_text_in_both_wordings_and_when_stored(column):
    inner = Finding("leak", "{column} {drop}", column=column, drop=Option("drop_it", column))
    finding = join_findings("both", [inner, column])
    for copy in finding, pickle.loads(pickle.dumps(finding)), Finding.from_json(finding.to_json()):
        assert copy == f"{column} drop_it={column!r} {column}" and copy.kind == "both"
        assert copy.with_flags() == f"{column} --drop-it {shlex.quote(column)} {column}"


def test_an_error_keeps_its_kind_and_fields_across_processes():
    error = pickle.loads(pickle.dumps(InputError.of("few", "Only {count}.", count=3)))
    assert (type(error), str(error), error.kind, error.fields) == (InputError, "Only 3.", "few", {"count": 3})


def test_no_error_is_raised_as_bare_text_and_no_template_is_an_f_string():
    faults = []
    for path in Path(nodecwr.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            if not (isinstance(call, ast.Call) and call.args):
                continue
            name = ast.unparse(call.func)
            is_bare = name in ("InputError", "NodecwrError") and isinstance(call.args[0], ast.Constant | ast.JoinedStr)
            takes_template = name in ("InputError.of", "NodecwrError.of", "Finding") and len(call.args) > 1
            if is_bare or (takes_template and isinstance(call.args[1], ast.JoinedStr)):
                faults.append(f"{path.name}:{call.lineno}")
    assert not faults
