"""PPO's part of `normalize_values`: it scales the critic's loss, and its output layer's steps."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from torch import Tensor

from ...core.policy import Policy
from ...layers.dense import output_layer

DEFAULT_VALUE_CLIP = PPOConfig().vf_clip_param
"""RLlib gives a larger squared error no gradient, and so the critic cannot learn from it."""


class ValueScaling:
    """How one model's critic learns from the present batch."""

    def __init__(self, policy: Policy, config: Any, columns: Mapping[str, Any]) -> None:
        """Update the model's statistics with the batch's value targets."""
        statistics, head = policy.value_normalizer, policy.network.value_head
        assert statistics is not None
        output = output_layer(head)
        self._outputs = [x for x in output.parameters() if x.requires_grad] if output else []
        if any(parameter.requires_grad for parameter in head.parameters()):
            statistics.update(columns[Columns.VALUE_TARGETS][_real_steps(columns)])
            if output and len(self._outputs) == 2 and not output.weight.any():
                output.bias.data.copy_(statistics.running_mean)  # An untrained head's best guess.

        self.config = copy.copy(config)
        """The settings for this model's loss."""
        vars(self.config)["vf_loss_coeff"] = config.vf_loss_coeff / statistics.scale**2
        if config.vf_clip_param == DEFAULT_VALUE_CLIP:
            vars(self.config)["vf_clip_param"] = math.inf
        # To divide by a power of two and to multiply again rounds nothing off.
        self._unit = 2.0 ** round(math.log2(statistics.scale))

    def scale_gradients(self) -> None:
        """Give the output layer the gradients that it would have in standardised units."""
        for parameter in self._outputs:
            if parameter.grad is not None:
                parameter.grad.mul_(self._unit)

    @contextmanager
    def standardised(self) -> Iterator[None]:
        """Hold the output layer in standardised units, for the optimizer's step."""
        for parameter in self._outputs:
            parameter.data.div_(self._unit)
        try:
            yield
        finally:
            for parameter in self._outputs:
                parameter.data.mul_(self._unit)


def standardised_advantages(columns: Mapping[str, Any]) -> Tensor:
    """Standardise the advantages by the real steps alone.

    RLlib also counts the step that it appends to each episode, whose advantage is minus its value.
    """
    advantages = columns[Columns.ADVANTAGES]
    std, mean = torch.std_mean(advantages[_real_steps(columns)], correction=0)
    return (advantages - mean) / std.clamp(min=1e-6)


def _real_steps(columns: Mapping[str, Any]) -> Tensor:
    if Columns.LOSS_MASK in columns:
        return columns[Columns.LOSS_MASK].bool()
    return torch.ones_like(columns[Columns.VALUE_TARGETS], dtype=torch.bool)
