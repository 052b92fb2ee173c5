"""Works out which of a source's layers fit a target. It changes neither."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.freezing import layer_of
from ..core.value_normalizer import VALUE_NORMALIZER
from ..spaces.actions import ActionLayout
from ..spaces.masks import DEFAULT_MASK_KEY
from ..spaces.parts import Part, parts_of
from .differences import differences, filters_to_carry, option_advice
from .frozen import require_same_computation
from .report import TransferReport
from .snapshot import Filter, Named, Snapshot, Weights, WeightSource, by_layer
from .stock import WHAT_IS_READ, first_layers

# `zoo_lstm` keeps the layers of `zoo_fc` and `zoo_impala` one level further down.
_ENCODER_LEVEL = re.compile(r"^(\w+)\.(?:mlp|cnn)\.")
_BY_ENTRY = re.compile(r"(^normalizer|\.encoders)\.(?!\d+\.)[^.]+\.")
_OF_OUTPUTS = {"action_distribution": "gaussian", "depends_on": None}
_CRITIC = "critic.", "value_head."
_STAND_INS = {"actor": "shared", "critic": "shared", "shared": "actor", "twin_critic": "critic"}


@dataclass(frozen=True)
class Fit:
    weights: Weights
    """All of the target's, as they are to be."""
    filters: dict[Any, Filter]
    """Statistics for the target's observation filters, by their keys."""
    report: TransferReport


def fit(
    source: WeightSource, target: Snapshot, frozen: Collection[str], takes_filter: bool = False
) -> Fit:
    """Fit a source's weights to a target. Raise if none fit, or if a frozen layer would differ.

    With `takes_filter`, the target's filter gets the source's settings with its statistics, since
    the old stack lets no user choose those.
    """
    _require_not_diverged(name for name, x in source.weights.items() if np.isnan(x).any())
    name_of_source = source.architecture
    if isinstance(source, Named):
        source = _as_if_the_targets(source, _as_named(target) if target.keeps_its_names else target)
    if target.keeps_its_names:
        is_modelv2, source, target = source.as_named, _as_named(source), _as_named(target)
        unset = dict.fromkeys(source.options | target.options if is_modelv2 else ())
        source, target = (replace(x, options=unset | x.options) for x in (source, target))
    else:
        source = _without_untrained_critic(source, target)
        source = _with_the_targets_key(_without_mask_input(source, target), target)
    filters = filters_to_carry(source, target)
    if takes_filter and filters:
        target = replace(target, preprocessing=replace(target.preprocessing, filters=filters))
    theirs, ours = by_layer(source.weights), by_layer(target.weights)
    # They bear only on how a critic learns, so either model may lack them.
    statistics, own_statistics = theirs.pop(VALUE_NORMALIZER, {}), ours.pop(VALUE_NORMALIZER, {})
    weights = dict(target.weights)
    used, skipped = {}, {}
    offered = {name: _counterpart(name, theirs, target.keeps_its_names) for name in ours}
    for name, layer in ours.items():
        other = offered[name]
        if other is None:
            skipped[name] = "the source has no such layer"
        elif reason := _misfit(theirs[other], layer) or _other_meaning(name, source, target):
            skipped[name] = reason
        else:
            used[name] = other
            weights |= {
                f"{name}.{key}".removeprefix("."): array for key, array in theirs[other].items()
            }

    if any(name.startswith("value_head") for name in used):
        for key, array in own_statistics.items():
            weights[f"{VALUE_NORMALIZER}.{key}"] = statistics.get(key, np.zeros_like(array))

    # An infinite constant, such as an attention mask, is in the target too.
    changed = {
        name: x for name, x in weights.items() if not np.array_equal(x, target.weights[name])
    }
    _require_not_diverged(name for name, x in changed.items() if np.isinf(x).any())
    advice = "".join([option_advice(source, target), *(f" {note}" for note in source.notes)])
    if not used:
        raise ValueError(
            f"No layer of the source ({name_of_source}) fits the target "
            f"({target.architecture}). Layers go by name, and the zoo knows those of "
            f"{WHAT_IS_READ}. For any other, give zoo.Source(weights, rename={{'theirs': 'ours'}})."
            f"{advice}\nThe source has: {_listing(theirs)}.\n"
            f"The target has: {_listing(ours)}."
        )
    if stuck := [name for name in skipped if name in map(layer_of, frozen)]:
        reasons = "; ".join(f"{name} ({skipped[name]})" for name in stuck)
        raise ValueError(
            f"These layers would be frozen without getting weights from the source: {reasons}. "
            f"Freeze only layers that are loaded: {', '.join(used)}.{advice}"
        )
    unused = [name for name in theirs if name not in offered.values()]
    require_same_computation(source, target, {*map(layer_of, frozen)} & used.keys(), unused)

    notes = [*source.notes, *differences(source, target)]
    if unused:
        notes.append(f"The target has no place for the source's {', '.join(unused)}.")
    return Fit(weights, filters, TransferReport([name or "(top)" for name in used], skipped, notes))


def _require_not_diverged(spoilt: Iterable[str]) -> None:
    for name in spoilt:
        raise ValueError(
            f"The source's {name} is not finite: its training had diverged. Use an earlier "
            "checkpoint."
        )


def _as_if_the_targets(bare: Named, target: Snapshot) -> Snapshot:
    """Describe bare weights with the target's settings, since their own are unknown."""
    preprocessing = replace(target.preprocessing, filters={}, is_known=False, trains_critic=True)
    return replace(
        target, weights=bare.weights, preprocessing=preprocessing, notes=(), as_named=None
    )


def _as_named(snapshot: Snapshot) -> Snapshot:
    return (
        replace(snapshot, notes=(), **snapshot.as_named._asdict())
        if snapshot.as_named
        else snapshot
    )


def _counterpart(name: str, theirs: Collection[str], is_exact: bool) -> str | None:
    """Name the source's layer for one of the target's. A shared tower stands in for both."""
    if name in theirs or is_exact:
        return name if name in theirs else None
    by_plain_name = {_ENCODER_LEVEL.sub(r"\1.", other): other for other in theirs}
    tower, dot, rest = _ENCODER_LEVEL.sub(r"\1.", name).partition(".")
    stand_in = _STAND_INS.get(tower, tower)
    return by_plain_name.get(tower + dot + rest) or by_plain_name.get(stand_in + dot + rest)


def _misfit(theirs: Weights, ours: Weights) -> str | None:
    if {key: a.shape for key, a in theirs.items()} == {key: a.shape for key, a in ours.items()}:
        return None
    return f"it is {_shapes(ours)}, and the source's is {_shapes(theirs)}"


def _other_meaning(name: str, source: Snapshot, target: Snapshot) -> str | None:
    """Say why a head of the right shape is still the wrong head, if it is."""
    head = name.partition(".")[0]
    if head == "value_head" and _has(source, "critic") and _has(target, "shared"):
        return "the source's reads a separate critic, and the target shares its layers"
    if head != "policy_head":
        return None
    for option, default in _OF_OUTPUTS.items():
        theirs, ours = (x.options.get(option) or default for x in (source, target))
        if theirs != ours:
            return f"the source has {option}={theirs!r}, and the target {ours!r}"
    # The layers of a head that reads tokens are each for one part of the action, at any size.
    points = all(
        x.options.get("points_to") or x.options.get("action_per") for x in (source, target)
    )
    if source.action_space != target.action_space and not points:
        with suppress(ValueError):  # The source's may be a space that no zoo model has.
            theirs, ours = (ActionLayout(x.action_space).factors for x in (source, target))
            if theirs == ours:
                return None
        return f"the actions were {source.action_space}, and are {target.action_space}"
    return None


def _without_untrained_critic(source: Snapshot, target: Snapshot) -> Snapshot:
    """Drop a critic that the source never trained, unless the target never reads its own."""
    trained = {name: x for name, x in source.weights.items() if not name.startswith(_CRITIC)}
    is_misleading = target.preprocessing.trains_critic and not source.preprocessing.trains_critic
    if not is_misleading or len(trained) == len(source.weights):
        return source
    note = "The source's algorithm never trained its critic."
    return replace(source, weights=trained, notes=(*source.notes, note))


def _has(snapshot: Snapshot, tower: str) -> bool:
    return any(name.startswith(f"{tower}.") for name in snapshot.weights)


def _with_the_targets_key(source: Snapshot, target: Snapshot) -> Snapshot:
    """Rename the layers of a sole entry, whose key may change when a mask is added."""
    if not len(source.inputs) == len(target.inputs) == 1:
        return source
    in_target = {found[1]: found[0] for name in target.weights if (found := _BY_ENTRY.search(name))}

    def renamed(name: str) -> str:
        return _BY_ENTRY.sub(lambda found: in_target.get(found[1], found[0]), name)

    return replace(source, weights={renamed(name): x for name, x in source.weights.items()})


def _without_mask_input(source: Snapshot, target: Snapshot) -> Snapshot:
    """Drop the weights with which a stock network read the mask. Zoo models never do."""
    inputs, whole = source.inputs, parts_of(target.preprocessing.observation_space)
    if _size(target.inputs) == _size(whole):  # It reads all, if only flattened.
        return source
    if not source.preprocessing.is_known and _size(inputs) == _size(whole) and len(inputs) == 1:
        inputs = whole  # A module on its own knows only the flattened space.
    unread = {part.path for part in whole} - {part.path for part in target.inputs}
    masks = [part for part in inputs if part.path in unread or DEFAULT_MASK_KEY in part.path]
    masks = [part for part in masks if part not in target.inputs]
    layers = first_layers(source.weights)
    if not masks or not layers or source.weights[f"{layers[0]}.weight"].shape[1] != _size(inputs):
        return source

    is_mask = np.concatenate([np.full(part.size, part in masks) for part in inputs])
    # The bias takes over what the mask added when all was legal. A filter centred that on zero.
    all_legal = np.concatenate(
        [np.resize([0, 1] if p.is_categorical else 1, p.size) for p in masks]
    )
    usual = all_legal.astype(np.float32) * (not source.preprocessing.filters)
    weights = dict(source.weights)
    for layer in layers:
        weight = weights[f"{layer}.weight"]
        weights[f"{layer}.weight"] = weight[:, ~is_mask]
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] + weight[:, is_mask] @ usual
    note = (
        f"The source took the mask ({', '.join(part.name for part in masks)}) as an input, and "
        "the target does not. Those input weights are dropped, so the outputs differ."
    )
    inputs = [part for part in inputs if part not in masks]
    return replace(source, weights=weights, inputs=inputs, notes=(*source.notes, note))


def _size(parts: list[Part]) -> int:
    return sum(part.size for part in parts)


def _shapes(layer: Weights) -> str:
    return " + ".join(str(list(array.shape)) for array in layer.values())


def _listing(layers: dict[str, Weights]) -> str:
    return "; ".join(f"{name} {_shapes(layer)}" for name, layer in layers.items())
