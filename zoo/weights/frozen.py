"""Refuses a transfer in which a frozen layer would compute something else than in its source.

A layer that trains can adapt to such a change. A frozen one never could.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

from .differences import (
    differing_options,
    filter_difference,
    inputs_differ,
    option_difference,
    scaling_difference,
    steps_difference,
)
from .snapshot import Snapshot, by_layer

# These only decide which layers there are, or what becomes of the outputs. So each layer that
# fits still computes what it did. Of any other option, a user's too, that is not known.
_LEAVE_LAYERS_ALONE = {
    *("fcnet_hiddens", "head_fcnet_hiddens", "channels", "pooling", "width", "depth"),
    *("actor_width", "actor_blocks", "critic_width", "critic_blocks"),
    *("memory", "lstm_cell_size", "lstm_use_prev_action", "lstm_use_prev_reward"),
    *("attention_dim", "attention_window", "attention_num_transformer_units"),
    *("vf_share_layers", "critic_keys", "normalize_observations", "gate", "idle_action"),
    *("free_log_std", "action_distribution", "depends_on", "points_to", "actions_per_token"),
}
# The layers that a change bears on, as patterns for the start of their names.
_ALL = r"(?!normalizer\.)"
_BEARS_ON = {
    "fcnet_activation": _ALL + r"(?!\w+\.(cnn|encoders)\.)",
    "trunk": _ALL + r"(?!\w+\.encoders\.)",
    "head_fcnet_activation": r"\w+_head\.\d",
    "attention_num_heads": r"\w+\.(attention|memory)\.|\w+_head",
    "layout": _ALL + r"(?!\w+\.mlp\.)",
}
_AFTER_THE_MODEL = {
    "custom_action_dist",
    "module_to_env_connector",
    "the old stack's heads for DQN or SAC",
}
_TOWERS = {"policy_head": ("actor.", "shared."), "value_head": ("critic.", "shared.")}


def require_same_computation(
    source: Snapshot, target: Snapshot, frozen: Collection[str], unused: Collection[str]
) -> None:
    """Raise if a loaded, `frozen` layer would compute something other than in the source."""
    for change, pattern in _changes(source, target, unused):
        if layers := sorted(name for name in frozen if re.match(pattern, name)):
            raise ValueError(
                f"The frozen layers {', '.join(layers)} would not compute what they did. {change} "
                "Make the target like the source: what you leave out of zoo.configure(config, "
                "name, weights=...) comes from there. If the change is meant, load the weights "
                "with nothing frozen, and then call zoo.freeze."
            )


def _changes(
    source: Snapshot, target: Snapshot, unused: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each difference in words, with the pattern of the layers that it bears on."""
    for name, (theirs, ours) in differing_options(source, target).items():
        if name == "encoders":
            yield option_difference(name, theirs, ours), _after(_changed_keys(theirs, ours))
        elif name not in _LEAVE_LAYERS_ALONE:
            yield option_difference(name, theirs, ours), _BEARS_ON.get(name, _ALL)

    if not inputs_differ(source, target):  # If they do, the first layers have to learn anew.
        yield from _changed_inputs(source, target)
    is_known = source.preprocessing.is_known and target.preprocessing.is_known
    if is_known and (change := scaling_difference(source, target)):
        yield change, "policy_head"
    for head, towers in _TOWERS.items():
        if lost := [name for name in unused if name.startswith(towers)]:
            yield f"The target lacks the source's {', '.join(lost)}.", head


def _changed_inputs(source: Snapshot, target: Snapshot) -> Iterator[tuple[str, str]]:
    theirs, ours = _normalized(source), _normalized(target)
    if theirs != ours:
        change = f"normalize_observations covers {theirs} in the source, and {ours} in the target."
        yield change, _after({*theirs} ^ {*ours}) + r"(?!\w+\.cnn\.)"
    steps = {*source.preprocessing.other_steps} ^ {*target.preprocessing.other_steps}
    if steps - _AFTER_THE_MODEL and (other_steps := steps_difference(source, target)):
        yield other_steps, _ALL
    if source.preprocessing.is_known and (other_filter := filter_difference(source, target)):
        yield other_filter, _ALL


def _normalized(snapshot: Snapshot) -> list[str]:
    names = [name for name in by_layer(snapshot.weights) if name.startswith("normalizer.")]
    return sorted(name.removeprefix("normalizer.") for name in names)


def _changed_keys(theirs: Any, ours: Any) -> set[str]:
    theirs, ours = theirs or {}, ours or {}
    return {key for key in {*theirs, *ours} if theirs.get(key) != ours.get(key)}


def _after(entries: Collection[str]) -> str:
    """Return the pattern of all layers but the encoders of other entries."""
    pattern = "|".join(re.escape(entry.replace(".", "_")) for entry in entries)
    return _ALL + rf"(?!\w+\.encoders\.(?!({pattern})_*[./]))"
