"""A classifier is a trained model with its encoding and its rule. This package fits, applies, saves and loads one.

Sweeps' workers import only `pipeline`, so nothing heavy is imported here.
"""

from nodecwr.errors import ChangedGraphWarning, VoidGuaranteeWarning

__all__ = ["ChangedGraphWarning", "VoidGuaranteeWarning"]
