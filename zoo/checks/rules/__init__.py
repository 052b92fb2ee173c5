"""The contract: one small function a rule, in the order in which they are reported."""

from . import building, running, outputs, weights, isolation, memory, masks, agreement  # noqa: I001
from .rule import Rule

RULES = [
    rule
    for topic in (building, running, outputs, weights, isolation, memory, masks, agreement)
    for rule in vars(topic).values()
    if isinstance(rule, Rule)
]
