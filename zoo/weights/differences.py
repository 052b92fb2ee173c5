"""Says why the same weights would behave differently in a transfer's target."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.layout import has_large_pixels
from ..core.options import plain
from ..layers.dense import activation_class
from ..spaces.actions import ActionLayout
from ..spaces.parts import Part, parts_of
from .snapshot import Filter, Snapshot, Unknown

# These have no bearing on what the layers compute.
_HARMLESS = {"freeze", "mask_key", "max_seq_len", "normalize_actions"}
_HARMLESS |= {"normalize_values", "log_std_init", "sort_masks"}
_ACTIVATIONS = {"fcnet_activation", "conv_activation", "head_fcnet_activation"}


def differences(source: Snapshot, target: Snapshot) -> Iterator[str]:
    if source.architecture != target.architecture:
        yield f"The source is a {source.architecture}, and the target a {target.architecture}."
    for name, (theirs, ours) in differing_options(source, target).items():
        yield option_difference(name, theirs, ours)
    if inputs_differ(source, target):
        yield f"The source read {_describe(source.inputs)}; the target, {_describe(target.inputs)}."
    if source.action_space != target.action_space:
        yield f"The actions were {source.action_space}, and are {target.action_space}."
    yield from _preprocessing_differences(source, target)


def option_difference(name: str, theirs: Any, ours: Any) -> str:
    return f"The source has {name}={theirs!r:.300}, and the target {name}={ours!r:.300}."


def option_advice(source: Snapshot, target: Snapshot) -> str:
    """Return the end of an error message, if other options would make more layers fit."""
    options = differing_options(source, target).items()
    # A function has no bearing on the layers, and no text that could be pasted.
    listed = ", ".join(
        f"{name}={theirs!r}"
        for name, (theirs, _) in options
        if not (callable(source.options[name]) or isinstance(theirs, Unknown))
    )
    return f" For a network like the source's, set {listed}." if listed else ""


def filters_to_carry(source: Snapshot, target: Snapshot) -> dict[Any, Filter]:
    """Match each of the target's filters to the same agent's in the source, or its only one."""
    theirs = source.preprocessing.filters
    only = next(iter(theirs.values())) if len(theirs) == 1 else None
    return {
        agent: carried
        for agent, agents_filter in target.preprocessing.filters.items()
        if (carried := theirs.get(agent, only)) and carried.mean.size == agents_filter.mean.size
    }


def differing_options(source: Snapshot, target: Snapshot) -> dict[str, tuple[Any, Any]]:
    ignored = _HARMLESS | ({"vf_share_layers"} if _fills_any_towers(source) else set())
    ignored |= _unused_options(source) | _unused_options(target)
    pairs = {
        name: (_comparable(value), _comparable(target.options[name]))
        for name, value in source.options.items()
        if name in target.options and name not in ignored
    }
    return {name: pair for name, pair in pairs.items() if not mean_the_same(name, *pair)}


def _unused_options(snapshot: Snapshot) -> set[str]:
    """Name the options that have nothing to act on in this model."""
    unused = set()
    if snapshot.options.get("memory", "its own") is None:
        unused |= {name for name in snapshot.options if name.startswith(("lstm_", "attention_"))}
    if not any(part.is_image and len(part.shape) == 2 for part in snapshot.inputs):
        unused.add("convolve_grey")
    if not any(len(part.shape) >= 2 for part in snapshot.inputs):
        unused.add("largest_grid")
    images = [x for x in snapshot.inputs if len(x.shape) >= 2 and x.has_range_of_pixels]
    normalizes = snapshot.options.get("normalize_observations") is True and images
    convolves = any(array.ndim == 4 for array in snapshot.weights.values())
    if not (normalizes or (convolves and any(map(has_large_pixels, images)))):
        unused.add("normalize_raw_images")
    return unused


def mean_the_same(option: str, first: Any, second: Any) -> bool:
    first, second = _comparable(first), _comparable(second)
    if first == second:
        return True
    if isinstance(first, Unknown):
        return False
    if option == "conv_filters" and first and second:
        return _spelt_out(first) == _spelt_out(second)
    return option in _ACTIVATIONS and _same_activation(first, second)


def _spelt_out(filters: list[Any]) -> list[Any]:
    return [
        (channels, np.resize(kernel, 2).tolist(), np.resize(stride, 2).tolist(), rest or ["same"])
        for channels, kernel, stride, *rest in filters
    ]


def _fills_any_towers(source: Snapshot) -> bool:
    return not any(name.startswith("critic.") for name in source.weights)


def _comparable(value: Any) -> Any:
    if callable(value):  # A function that was pickled is never equal to itself.
        return f"<function {getattr(value, '__name__', type(value).__name__)}>"
    if isinstance(value, dict):
        return {key: _comparable(plain(item)) for key, item in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _same_activation(first: str | None, second: str | None) -> bool:
    try:
        return activation_class(first) is activation_class(second)
    except ValueError:  # One that only RLlib has.
        return False


def inputs_differ(source: Snapshot, target: Snapshot) -> bool:
    """Return whether the two read other observations. The previous step counts as an option."""
    theirs, ours = ([part for part in x.inputs if not part.is_previous] for x in (source, target))
    if len(theirs) == len(ours) == 1:  # Its key may change as a mask is added.
        return theirs[0].size != ours[0].size
    whole = parts_of(target.preprocessing.observation_space)
    is_flattened = len(ours) == 1 and _describe(theirs) == _describe(whole)
    if is_flattened or (not source.preprocessing.is_known and len(theirs) == 1):
        return sum(part.size for part in theirs) != sum(part.size for part in ours)
    return _describe(theirs) != _describe(ours)


def _describe(inputs: list[Part]) -> str:
    return ", ".join(f"{part.name} {list(part.shape)}" for part in inputs)


def filter_difference(source: Snapshot, target: Snapshot) -> str | None:
    theirs, ours = (
        str(next(iter(x.preprocessing.filters.values()), "no observation filter"))
        for x in (source, target)
    )
    if theirs != ours and source.preprocessing.is_known:
        return (
            f"The source was trained with {theirs}, and the target has {ours}, so the layers get "
            "other numbers than they learned from."
        )
    if target.preprocessing.filters.keys() - filters_to_carry(source, target).keys():
        return "An observation filter starts afresh: the source has none for this agent and size."
    return None


def steps_difference(source: Snapshot, target: Snapshot) -> str | None:
    theirs, ours = source.preprocessing.other_steps, target.preprocessing.other_steps
    if theirs == ours or not source.preprocessing.is_known:
        return None
    return f"The source ran with the further steps {[*theirs]}, and the target with {[*ours]}."


def scaling_difference(source: Snapshot, target: Snapshot) -> str | None:
    theirs, ours = source.preprocessing.normalize_actions, target.preprocessing.normalize_actions
    if theirs == ours or not ActionLayout(target.action_space).gaussians:
        return None
    return (
        f"The source has normalize_actions={theirs}, and the target {ours}, so the same outputs "
        "are other actions."
    )


def _preprocessing_differences(source: Snapshot, target: Snapshot) -> Iterator[str]:
    for find in (filter_difference, steps_difference, scaling_difference):
        if difference := find(source, target):
            yield difference
    for their_part, our_part in zip(source.inputs, target.inputs, strict=False):
        if (their_part.space.dtype == np.uint8) != (our_part.space.dtype == np.uint8):
            yield f"The input {our_part.name!r} was {their_part.space}, and is {our_part.space}."
