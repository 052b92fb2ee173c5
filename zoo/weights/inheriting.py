"""The options that a model takes from its source of weights, so that it acts as that did."""

from collections.abc import Mapping
from typing import Any

from ..core.options import Options
from ..spaces.masks import DEFAULT_MASK_KEY
from ..spaces.parts import Space, parts_of
from .differences import mean_the_same
from .snapshot import Snapshot, Unknown

# These say how to train, or repeat a setting of RLlib's.
_NEVER = {"freeze", "max_seq_len", "normalize_actions", "normalize_values", "log_std_init"}
_NEVER |= {"sort_masks"}  # The masks' order is the environment's, and has no weights.
_OF_ACTIONS = {"free_log_std", "action_distribution", "depends_on", "points_to", "gate"}
_OF_ACTIONS |= {"action_per"}
# What an algorithm has no place for.
_NOT_UNDER = {
    "DQN": {"gate", "critic_keys", "action_per"},
    "SAC": {"gate", "action_distribution", "vf_share_layers", "action_per"},
}
# An option that starts with one of these is of use only beside the other.
_NEEDS = {
    "idle_action": "gate",
    "actions_per_token": "points_to",
}


def inherited_options(
    source: Snapshot,
    options_class: type[Options],
    given: Mapping[str, Any],
    left_out: set[str],
) -> dict[str, Any]:
    """Return the source's options that the target has too, and the user has not `given`."""
    names = options_class.types().keys()
    options = {
        name: value
        for name, value in source.options.items()
        if name in names - given.keys() - _NEVER - left_out
    }
    if options.get("mask_key") in (None, DEFAULT_MASK_KEY):  # Every model finds that one itself.
        options.pop("mask_key", None)
    chosen = {**options, **given}
    if chosen.get("critic_keys") and chosen.get("vf_share_layers"):
        options.pop("critic_keys", None)
        options.pop("vf_share_layers", None)
    if given.get("vf_share_layers"):
        options.pop("critic_trunk", None)
    for start, needed in _NEEDS.items():
        if needed in names and not chosen.get(needed):
            options = {name: x for name, x in options.items() if not name.startswith(start)}
    for name in options_class.unused(chosen):
        options.pop(name, None)

    unknown = [value for value in options.values() if isinstance(value, Unknown)]
    if unknown:
        raise ValueError(unknown[0].advice)
    # A stored None stays for these two, since it is an answer.
    return {
        name: value
        for name, value in options.items()
        if name in ("points_to", "action_per")
        or not hasattr(options_class, name)
        or not mean_the_same(name, value, getattr(options_class, name))
    }


def not_inherited(
    source: Snapshot, architecture: str, algorithm: str, action_space: Space | None
) -> set[str]:
    """Name the options that have no place in this target, whose action space may be unknown."""
    names = set(_NOT_UNDER.get(algorithm, ()))
    if architecture != source.architecture:
        names.add("vf_share_layers")
    any_size = bool(source.options.get("action_per"))
    if action_space is not None and _kinds(action_space, any_size) != _kinds(
        source.action_space, any_size
    ):
        names |= _OF_ACTIONS
    return names


def _kinds(space: Space, any_size: bool) -> list[tuple[Any, ...]]:
    return [(x.path, type(x.space), None if any_size else len(x.counts)) for x in parts_of(space)]
