"""The table options as flags, shared by every command that reads DATA."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from nodecwr.data.tables.options import TableOptions


@dataclass(frozen=True, kw_only=True)
class TableFlags(TableOptions):
    no_header: Annotated[bool | None, Parameter(negative="--header")] = None
    """Whether the first row holds data or column names, where that is not plain to see."""


Tables = Annotated[TableFlags, Parameter(name="*", group="Tables", negative=(), show_default=False)]
NO_OPTIONS = TableFlags()
