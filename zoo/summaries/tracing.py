"""Lists a model's layers, and runs a copy of it once to see their output shapes.

torchinfo does not serve here. It runs the model itself, which overwrites a ModelV2's last values,
can only call `model(x)`, and names layers by class, where `freeze` needs their paths.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import tree
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..checks.feeding import subject_for
from ..checks.feeding.rlmodule import target_modules
from ..core.side_effects import random_state_kept
from ..layers.grid import Grid
from ..rllib.classes import build_module
from ..rllib.common.adapter import zoo_policy_of
from ..rllib.common.kinds import has_network, is_modelv2_class
from ..rllib.default_stack.base import holds_modelv2
from ..spaces.images import images_in
from ..weights.keras import keras_names
from .keras import describe_keras
from .tables import Layer, Section

# Sizes that a layer's own axes are unlikely to start with.
_ROWS, _TIME = 3, 7


@random_state_kept()
def describe(model: Any, as_keras: bool = False) -> Section:
    """List a model's layers. `as_keras` counts only the parameters of its Keras version."""
    if holds_modelv2(model):
        section = describe(model.model)  # The module around it holds its frozen layers still.
        return replace(section, layers=[replace(x, statistics_move=False) for x in section.layers])
    if (policy := zoo_policy_of(model)) and not isinstance(model, nn.Module):
        spaces = model.flattening.original_space, model.action_space
        in_torch = build_module(model.network_class, *spaces, vars(policy.network.options))
        return replace(describe(in_torch, as_keras=True), model=type(model).__name__)
    if not has_network(model):
        return describe_without_network(type(model).__name__)
    if not isinstance(model, nn.Module):
        return describe_keras(model)
    notes = list(_zoo_notes(model))
    targets = target_modules(model)
    if targets:
        notes.append("The target network, a copy that the algorithm keeps, is not listed.")
    shapes: dict[str, tuple[int | str, ...]] = {}
    moving: set[str] = set()
    try:
        _trace(model, shapes)
        moving = _moving_in_spite_of_freezing(model)
    except Exception as error:  # A model that cannot run is one that its author wants to see.
        notes.append(f"Some output shapes are unknown, since a trial batch failed: {error!r}")

    layers, counted = [], set()
    for name, module in model.named_modules():
        # A parameter that two layers share counts once.
        named = dict(module.named_parameters(recurse=False))
        uncounted = [named[key] for key in (keras_names(named) if as_keras else named)]
        uncounted = [parameter for parameter in uncounted if parameter not in counted]
        counted.update(uncounted)
        if module not in targets and (uncounted or _reshapes(module)):
            sizes = (
                sum(p.numel() for p in uncounted),
                sum(p.numel() for p in uncounted if _trains(p, model)),
            )
            kind, shape = type(module).__name__, shapes.get(name)
            layers.append(Layer(name or "(top)", kind, shape, *sizes, name in moving))
    if any(_trains(p, model) and not p.requires_grad for p in counted):
        notes.append(
            "Some parameters have requires_grad off, but keep an old gradient, so the optimizer "
            "still moves them. To freeze them, set their grad to None."
        )
    return Section(type(model).__name__, layers, _state_shapes(model), notes)


def describe_without_network(name: str) -> Section:
    return Section(name, [], {}, ["It has no torch or Keras weights."])


def _trains(parameter: Tensor, model: nn.Module) -> bool:
    # The old stack fills gradients with zeros, where the default stack removes them.
    return parameter.requires_grad or (is_modelv2_class(type(model)) and parameter.grad is not None)


def _moving_in_spite_of_freezing(model: Any) -> set[str]:
    """Return the layers with only frozen parameters, whose buffers a training pass changes."""
    frozen = {
        name: module
        for name, module in model.named_modules()
        if list(module.buffers(recurse=False))
        and (direct := list(module.parameters(recurse=False)))
        and not any(_trains(parameter, model) for parameter in direct)
    }
    if not frozen or getattr(model, "inference_only", False):
        return set()
    clone = _copy(model)
    _run(clone, training=True)
    return {
        name
        for name, module in frozen.items()
        if not all(map(torch.equal, module.buffers(), clone.get_submodule(name).buffers()))
    }


def _reshapes(module: nn.Module) -> bool:
    return isinstance(module, nn.Flatten) or type(module).__module__.endswith(".pooling")


def _state_shapes(model: Any) -> dict[str, tuple[int, ...]]:
    if policy := zoo_policy_of(model):  # By name, and in the order of a ModelV2's list.
        towers = policy.network.initial_state().items()
        states = [((tower, key), x) for tower, tensors in towers for key, x in tensors.items()]
    else:
        states = tree.flatten_with_path(model.get_initial_state() or {})
    return {"/".join(map(str, path)): tuple(tensor.shape) for path, tensor in states}


def _zoo_notes(model: nn.Module) -> Iterator[str]:
    if policy := zoo_policy_of(model):  # Without a target network.
        yield from dict.fromkeys(
            line
            for layer in policy.network.modules()
            for line in getattr(layer, "summary_note", "").splitlines()
        )
        moving = policy.moving_statistics()
        for statistics in policy.normalizer.statistics if policy.normalizer else []:
            if statistics in moving or statistics.count:
                status = "moving" if statistics in moving else "frozen"
                yield f"Normalised: {statistics.entry!r}, by {status} statistics"
            else:
                yield f"Not normalised: {statistics.entry!r}, whose statistics are frozen and empty"
    in_grids = images_in(layer for layer in model.modules() if isinstance(layer, Grid))
    for image in images_in(model.modules()):
        is_scaled = image.part.name not in [grid.part.name for grid in in_grids]
        yield (
            f"Image {image.part.name!r} {list(image.part.shape)}: read as {image.layout}, "
            f"{image.channels} x {' x '.join(map(str, image.plane))}"
            + (f", divided by {image.scale:g}" if is_scaled else "")
        )
    if policy and policy.actions.mask:
        yield f"Action mask: {policy.actions.mask.name!r}"
    if policy and policy.gate:
        yield f"Gate: {getattr(policy.gate.spec, '__name__', policy.gate.spec)}"
    if policy and policy.network.options.critic_keys:
        yield f"Only for the critic: {', '.join(policy.network.options.critic_keys)}"


def _trace(model: Any, shapes: dict[str, tuple[int | str, ...]]) -> None:
    clone, time = _copy(model), _time_steps(model)

    def record(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        tensor = next((leaf for leaf in tree.flatten(output) if isinstance(leaf, Tensor)), None)
        if tensor is not None:
            shapes.setdefault(name, _with_named_axes(tuple(tensor.shape), time))

    for name, module in clone.named_modules():
        module.register_forward_hook(partial(record, name))
    _run(clone, training=False)


def _copy(model: Any) -> Any:
    with _DetachingCopies():
        return copy.deepcopy(model)


def _time_steps(model: Any) -> int:
    return _TIME if model.get_initial_state() else 1


def _run(clone: Any, training: bool) -> None:
    subject = subject_for(clone)
    subject.hold_gate_open()
    subject.hold_statistics()
    device = next(clone.parameters(), torch.empty(0)).device
    batch = subject.batch(subject.sample(_ROWS, _time_steps(clone)))
    subject.call(convert_to_torch_tensor(batch, device), training=training)


def _with_named_axes(shape: tuple[int, ...], time: int) -> tuple[int | str, ...]:
    if time > 1 and shape[:2] == (_ROWS, time):
        return "B", "T", *shape[2:]
    return ("B", *shape[1:]) if shape[:1] in [(_ROWS,), (_ROWS * time,)] else shape


class _DetachingCopies(TorchFunctionMode):
    """A ModelV2 keeps its last outputs, and torch refuses to copy a tensor that is in a graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach()
        return func(*args, **(kwargs or {}))
