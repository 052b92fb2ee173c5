"""Tells RLlib's kinds of object apart, without importing its old stack."""

import re
import sys
from typing import Any

import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module import RLModule


def is_policy(x: Any) -> bool:
    return isinstance(x, _if_imported("ray.rllib.policy.policy", "Policy"))


def is_modelv2_class(cls: type) -> bool:
    return issubclass(cls, _if_imported("ray.rllib.models.modelv2", "ModelV2"))


def is_live(x: Any) -> bool:
    return isinstance(x, Algorithm | RLModule) or is_policy(x) or is_modelv2_class(type(x))


def has_network(model: Any) -> bool:
    return isinstance(model, torch.nn.Module) or is_modelv2_class(type(model))


def model_of(policy: Any) -> Any:
    """Return a policy's model. A policy with none, such as a random one, stands for itself."""
    model = getattr(policy, "model", None)
    return model if is_modelv2_class(type(model)) else policy


def is_users(cls: type) -> bool:
    """Return whether a class is neither ours nor a library's. RLlib's examples are as a user's."""
    return not re.match(r"(zoo|torch|ray(?!\.rllib\.examples))\.", cls.__module__)


def _if_imported(module: str, name: str) -> Any:
    """Return a class for `isinstance`, without importing its module for that."""
    return getattr(sys.modules.get(module), name, ())
