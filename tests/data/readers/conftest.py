import pandas as pd
import pytest

from nodecwr.data.load import load_graph


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Load a folder whose tables are given as text, bytes or frames."""
    monkeypatch.chdir(tmp_path)

    def read(nodes="id,size,label\na,1.5,x\nb,2.5,y\nc,3.5,\n", edges=None, features=None, **options):
        files = {"nodes.csv": nodes, "edges.csv": edges}
        files["features.json" if str(features)[0] in "{[" else "features.csv"] = features
        for name, content in files.items():
            if isinstance(content, pd.DataFrame):
                content.to_csv(name, index=False)
            elif content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_graph(".", **options)

    return read
