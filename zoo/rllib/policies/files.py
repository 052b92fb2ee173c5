"""Makes an RLModule of a policy file, for a summary, a transfer or an ONNX file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import tree

from ...acting.files import read_actor
from ...weights.policy_file.format import read
from ...weights.policy_file.options import LeftOut
from ...weights.snapshot import Snapshot, Unknown
from ..classes import module_class_for
from ..common.model_config import module_config
from ..common.versions import FrameStacking
from .saved import Saved

_LOST_GATE = Unknown(
    "a function",
    "The source's gate was a function, and a policy file holds no code. Give it again, as "
    "gate=function. To train with no gate, give gate=None.",
)


@dataclass(frozen=True)
class _FromFile(Saved):
    @property
    def filter_reads_float32(self) -> bool:
        return self.preprocessing.filter_reads_float32

    def snapshot(self) -> Snapshot:
        snapshot = super().snapshot()
        if snapshot.options["gate"] is not _always_open:
            return snapshot
        return replace(snapshot, options=snapshot.options | {"gate": _LOST_GATE})


def read_policy_file(file: Path) -> Saved:
    """Read a policy file. A function gate has no weights, so an open gate stands in for it."""
    lacks_gate = isinstance(read(file).options.get("gate"), LeftOut)
    actor, policy = read_actor(file, {"gate": _always_open} if lacks_gate else {})
    preprocessing = policy.preprocessing
    if preprocessing.frames > 1:
        stacking = (FrameStacking.__name__,)
        preprocessing = replace(
            preprocessing, observation_space=policy.model_space, other_steps=stacking
        )
    assert actor.policy
    spec = actor.policy.spec
    settings = module_config(spec)
    spaces = policy.model_space, policy.action_space
    module_class = module_class_for(spec.network_class).serving(settings)
    return _FromFile(module_class, settings, *spaces, policy.weights, preprocessing)


def _always_open(observation: Any) -> torch.Tensor:
    return torch.ones(len(tree.flatten(observation)[0]), dtype=torch.bool)
