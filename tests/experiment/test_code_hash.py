import subprocess
import sys

import pytest

from nodecwr.experiment.store.code_hash import PACKAGE, TRAINING_CODE, syntax_of
from nodecwr.experiment.store.source_files import users_files

FILES = {
    "lab/__init__.py": "from .settings import POWER\n",
    "lab/settings.py": "POWER = 2\n",
    "lab/unused.py": "",
    "lab/parts/maths.py": "from .. import constants\n",
    "lab/constants.py": "",
    "lab/losses.py": "import json, torch, nodecwr\nfrom .parts import maths\n\ndef focal(x):\n    import late\n",
    "late.py": "import lab.losses, not_installed, broken\n",
    "broken.py": "def (",
    "notes.py": "",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_a_plugin_depends_on_the_files_that_it_imports_and_on_no_others(project):
    found = {path.relative_to(project).as_posix() for path in users_files(["lab.losses"]).values()}
    assert found == FILES.keys() - {"lab/unused.py", "notes.py"}
    assert "lab" not in sys.modules


def test_only_an_edit_to_what_runs_changes_the_hash_of_our_own_code():
    plain = b"class Net:\n    def rate(self):\n        return 0.5\n"
    explained = b"'Nets.'\n\nclass Net:  # why\n    'A net.'\n    def rate(self):\n        'Half.'\n        return .5\n"
    assert syntax_of(plain) == syntax_of(explained)
    assert syntax_of(plain) != syntax_of(plain.replace(b"0.5", b"0.6"))
    assert syntax_of(b"NAME = 'a'") != syntax_of(b"NAME = 'b'")


def test_every_pattern_of_the_training_code_names_a_file():
    assert all(list(PACKAGE.glob(pattern)) for pattern in TRAINING_CODE)


@pytest.mark.slow
def test_editing_a_file_that_a_plugin_imports_changes_the_hash(project):
    def code_hash():
        program = (
            "from nodecwr.experiment.store.code_hash import training_code_hash\n"
            "from nodecwr.learners import learner_from_keys\n"
            "print(training_code_hash(learner_from_keys({'loss': 'lab.losses:focal'})))"
        )
        return subprocess.check_output([sys.executable, "-c", program], cwd=project)

    before = code_hash()
    (project / "notes.py").write_text("# edited")
    assert code_hash() == before
    (project / "lab/settings.py").write_text("POWER = 30\n")
    assert code_hash() != before
