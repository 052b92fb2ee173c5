"""Says why the same weights would behave differently in a transfer's target."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.options import plain
from ..layers.dense import activation_class
from ..spaces.actions import ActionLayout
from ..spaces.parts import Part, parts_of
from .snapshot import Filter, Snapshot

# These have no bearing on what the layers compute.
_HARMLESS = {"freeze", "mask_key", "max_seq_len", "normalize_actions"}
_ACTIVATIONS = {"fcnet_activation", "conv_activation", "head_fcnet_activation"}


def differences(source: Snapshot, target: Snapshot) -> Iterator[str]:
    if source.architecture != target.architecture:
        yield f"The source is a {source.architecture}, and the target a {target.architecture}."
    for name, (theirs, ours) in _differing_options(source, target).items():
        yield f"The source has {name}={theirs!r}, and the target {name}={ours!r}."
    if _inputs_differ(source, target):
        yield f"The source read {_describe(source.inputs)}; the target, {_describe(target.inputs)}."
    if source.action_space != target.action_space:
        yield f"The actions were {source.action_space}, and are {target.action_space}."
    yield from _handling_differences(source, target)


def option_advice(source: Snapshot, target: Snapshot) -> str:
    """The end of an error message, if other options would make more layers fit."""
    options = _differing_options(source, target).items()
    # A function has no bearing on the layers, and no text that could be pasted.
    listed = ", ".join(
        f"{name}={theirs!r}" for name, (theirs, _) in options if not callable(source.options[name])
    )
    return f" For a network like the source's, set {listed}." if listed else ""


def filters_to_carry(source: Snapshot, target: Snapshot) -> dict[Any, Filter]:
    """For each of the target's filters: the same agent's in the source, or its only one."""
    theirs = source.handling.filters
    only = next(iter(theirs.values())) if len(theirs) == 1 else None
    return {
        agent: carried
        for agent, own in target.handling.filters.items()
        if (carried := theirs.get(agent, only)) and carried.mean.size == own.mean.size
    }


def _differing_options(source: Snapshot, target: Snapshot) -> dict[str, tuple[Any, Any]]:
    ignored = _HARMLESS | ({"vf_share_layers"} if _fills_any_towers(source) else set())
    pairs = {
        name: (_comparable(value), _comparable(target.options[name]))
        for name, value in source.options.items()
        if name in target.options and name not in ignored
    }
    return {name: pair for name, pair in pairs.items() if not _mean_the_same(name, *pair)}


def _mean_the_same(option: str, first: Any, second: Any) -> bool:
    if first == second:
        return True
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


def _inputs_differ(source: Snapshot, target: Snapshot) -> bool:
    """The previous action and reward are options, and so are compared with those."""
    theirs, ours = ([part for part in x.inputs if not part.is_previous] for x in (source, target))
    if len(theirs) == len(ours) == 1:  # Its key may change as a mask is added.
        return theirs[0].size != ours[0].size
    whole = parts_of(target.handling.observation_space)
    is_flattened = len(ours) == 1 and _describe(theirs) == _describe(whole)
    if is_flattened or (not source.handling.is_known and len(theirs) == 1):
        return sum(part.size for part in theirs) != sum(part.size for part in ours)
    return _describe(theirs) != _describe(ours)


def _describe(inputs: list[Part]) -> str:
    return ", ".join(f"{part.name} {list(part.shape)}" for part in inputs)


def _handling_differences(source: Snapshot, target: Snapshot) -> Iterator[str]:
    theirs, ours = source.handling, target.handling
    filters = [
        str(next(iter(handling.filters.values()), "no observation filter"))
        for handling in (theirs, ours)
    ]
    if filters[0] != filters[1] and theirs.is_known:
        yield (
            f"The source was trained with {filters[0]}, and the target has {filters[1]}, so the "
            "layers get other numbers than they learned from."
        )
    elif ours.filters.keys() - filters_to_carry(source, target).keys():
        yield "An observation filter starts afresh: the source has none for this agent and size."
    if theirs.other_steps != ours.other_steps and theirs.is_known:
        yield (
            f"The source ran with the further steps {list(theirs.other_steps)}, and the target "
            f"with {list(ours.other_steps)}."
        )
    if (
        theirs.normalize_actions != ours.normalize_actions
        and ActionLayout(target.action_space).gaussians
    ):
        yield (
            f"The source has normalize_actions={theirs.normalize_actions}, and the target "
            f"{ours.normalize_actions}, so the same outputs are other actions."
        )
    for their_part, our_part in zip(source.inputs, target.inputs, strict=False):
        if (their_part.space.dtype == np.uint8) != (our_part.space.dtype == np.uint8):
            yield f"The input {our_part.name!r} was {their_part.space}, and is {our_part.space}."
