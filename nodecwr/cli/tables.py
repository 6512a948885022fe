"""The table options as flags, shared by every command that reads DATA."""

from typing import Annotated

from cyclopts import Parameter

from nodecwr.data.tables.options import TableOptions

Tables = Annotated[TableOptions, Parameter(name="*", group="Tables", negative=(), show_default=False)]
NO_OPTIONS = TableOptions()
