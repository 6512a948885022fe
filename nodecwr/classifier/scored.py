"""Training leaves this record for a rule to be calibrated on. So do a user's own scores, which take its place."""

from typing import NamedTuple

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Scores
from nodecwr.data.encoding import Encoding
from nodecwr.data.schema import Schema
from nodecwr.diagnostics.drift import Profile
from nodecwr.findings import Finding
from nodecwr.learners.scorer import Scorer
from nodecwr.learners.scoring import KnownLabels


class Scored(NamedTuple):
    """This is a model with what it reads, its scores of the fit's graph, and what was found in that graph."""

    model: Scorer
    device: str
    encoding: Encoding
    reads: Schema
    profile: Profile
    arrays: GraphArrays
    known: KnownLabels
    by_part: dict[str, Scores]
    every_node: Scores
    data_summary: tuple[Finding, ...]
    cautions: tuple[Finding, ...]
