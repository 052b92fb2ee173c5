"""Writes an actor's greedy step as an ONNX file."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from torch import Tensor, nn
from torch.distributions import Distribution

from ..core.side_effects import errors_only
from ..spaces.flat_actions import is_continuous
from ..spaces.parts import nest
from ..spaces.previous import PREV_ACTIONS
from ..weights.folders import replacing_file
from .actor import Actor
from .trial_batches import plain_batch

# With fewer, the exporter takes the batch size for a constant.
_ROWS = 2


class _FlatActor(nn.Module):
    """Runs an actor on lists of named tensors, since ONNX has no nesting."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor
        previous = {key: plain_batch(space, _ROWS) for key, space in actor.previous_columns.items()}
        self.examples = {
            "obs": plain_batch(actor.observation_space, _ROWS),
            "state_in": actor.initial_state(_ROWS),
            **tree.map_structure(lambda x: x if x.is_floating_point() else x.long(), previous),
        }

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return list(self.named_outputs(inputs).values())

    def named_outputs(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        previous = tree.unflatten_as(self.examples, inputs)
        observation, state = previous.pop("obs"), previous.pop("state_in")
        action, step = self.actor(observation, previous, state, with_value=True)
        actions = self.actor.actions
        outputs = {
            "action": nest(
                actions.space, (_typed(p.pick(action), p.space) for p in actions.given_parts)
            ),
            "logits": step.logits,
            "value": step.value,
            "state_out": step.state,
        }
        if PREV_ACTIONS in previous:
            # In the dtypes of the input that it is fed back to, and as tensors of its own.
            outputs["raw_action"] = tree.map_structure(
                lambda raw, like: raw.to(like.dtype, copy=True),
                step.action,
                previous[PREV_ACTIONS],
            )
        return _named(outputs)


def export_onnx(actor: Actor, file: Path) -> tuple[list[str], list[str]]:
    """Write the file, and return the names of its inputs and of its outputs."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ImportError('Export needs the extra [onnx]: pip install ".[onnx]" in rllib-zoo.')
    flat = _FlatActor(actor).eval()
    inputs = _named(flat.examples)
    tensors = list(inputs.values())
    try:
        output_names = list(flat.named_outputs(tensors))
    except Exception as error:
        raise ValueError(
            "The policy cannot be exported: it failed on the values of its observation space that "
            f"are nearest to zero, with which it is traced. {type(error).__name__}: {error}"
        ) from error
    batch = torch.export.Dim("batch")
    # It warns of its own internals, and of every torchvision operator that it lacks.
    with (
        errors_only("torch.onnx"),
        warnings.catch_warnings(action="ignore"),
        _without_validation(),
        _explained(),
    ):
        program: Any = torch.onnx.export(
            flat,
            (tensors,),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=([{0: batch}] * len(tensors),),
            verbose=False,
        )
    for name, state in _named({"state_in": actor.initial_state(1)}).items():
        program.model.metadata_props[name] = json.dumps(state[0].tolist())
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    with replacing_file(file) as partial:
        program.save(partial, external_data=False)
    return list(inputs), output_names


def _typed(action: Tensor, space: Any) -> Tensor:
    """Give whole numbers their space's dtype, and round float64 to a float32 within the bounds."""
    if not is_continuous(space):
        return action.to(torch.from_numpy(np.zeros(1, space.dtype)).dtype)
    if action.dtype != torch.float64:
        return action
    with np.errstate(over="ignore"):
        low, high = space.low.astype(np.float32), space.high.astype(np.float32)
        low = np.where(low < space.low, np.nextafter(low, np.float32(np.inf)), low)
        high = np.where(high > space.high, np.nextafter(high, np.float32(-np.inf)), high)
    if (low > high).any():
        return action
    return action.float().clamp(torch.tensor(low), torch.tensor(high))


def _named(nested: dict[str, Any]) -> dict[str, Tensor]:
    return {
        "/".join(map(str, path)): tensor
        for path, tensor in tree.flatten_with_path(nested)
        if tensor is not None
    }


@contextmanager
def _without_validation() -> Iterator[None]:
    """Stop torch's distributions from checking their arguments, which is a branch over values."""
    was_validating = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_validating)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise ValueError(
            "The policy cannot be exported. A gate or a network of your own must use only torch "
            f"operations, with no NumPy, and no loop or branch over values. ({cause})"
        ) from error
