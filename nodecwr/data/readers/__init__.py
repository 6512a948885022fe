"""The readers turn the tables that people have into graphs. Nothing is dropped or retyped without a note or an error.

`opening.py` is the way in. It finds the files (`locating.py`) and opens each as a `Table`, whose subclasses know the
formats. `nodes.py` and `edges.py` give the columns their roles, `cells.py` gives them their types, and `assemble.py`
puts the results together.
"""

from typing import Any

GraphArguments = dict[str, Any]  # the keyword arguments of `Graph`, which is what every reader returns
