"""Adds to a model's options what the user has left to the config, the source and the spaces."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...core.ambiguities import open_options, settled_options
from ...spaces.masks import DEFAULT_MASK_KEY
from ...weights.inheriting import inherited_options, not_inherited
from ...weights.snapshot import Snapshot
from ..policies.saved import architecture_of
from .choice import Choice
from .inheriting import filtered, require_room_for_filter
from .searches import one_trial
from .spaces import Spaces


def with_implied_options(
    config: AlgorithmConfig,
    choice: Choice,
    policy_id: str,
    asked: dict[str, Any],
    find_spaces: Callable[[], Spaces],
) -> Choice:
    """The choice for one policy. Finding the spaces makes an environment, so it is done at need."""
    network_class, source = choice.network_class, choice.sources.get(policy_id)
    implied: dict[str, Any] = {}
    if config.action_mask_key not in (None, DEFAULT_MASK_KEY) and "mask_key" not in asked:
        implied["mask_key"] = config.action_mask_key

    if isinstance(source, Snapshot):
        observations, actions = find_spaces().get(policy_id, (None, None))
        left_out = not_inherited(source, architecture_of(network_class), choice.algorithm, actions)
        inherited = inherited_options(source, network_class.Options, asked | implied, left_out)
        implied |= inherited
        takes_filter = "normalize_observations" not in asked
        if takes_filter and filtered([source]):
            require_room_for_filter(asked | implied, observations)
        # The source may lack a tower, whose pretrained encoder then needs its weights.
        encoders = (inherited.get("encoders") or {}).values()
        fetches = any(isinstance(own, dict) and "description" in own for own in encoders)
        choice = replace(choice, takes_filter=takes_filter, fetches=choice.fetches or fetches)

    options = asked | implied
    if open_options(network_class, options) and (spaces := find_spaces().get(policy_id)):
        implied |= settled_options(network_class, *spaces, one_trial(options))
    return replace(choice, options=choice.options | implied)
