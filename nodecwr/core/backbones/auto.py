from typing import Literal

from nodecwr.core.settings import Part


class Auto(Part):
    """Not one network, but the blend of `core.portfolio` that validation picks."""

    kind: Literal["auto"] = "auto"
