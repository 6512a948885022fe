"""Rules turn a finished fit's scores into accept or reject. They never retrain."""

from nodecwr.rules.guarantee import Certificate
from nodecwr.rules.rule import RULE_KEYS, RULE_NAMES, Rule, expand_rules
from nodecwr.rules.threshold import Decisions, Threshold

__all__ = ["RULE_KEYS", "RULE_NAMES", "Certificate", "Decisions", "Rule", "Threshold", "expand_rules"]
