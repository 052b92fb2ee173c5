"""What a network does with a training batch, besides giving its outputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .extras import Extras, extras_of, has_extras
from .network import Pass
from .policy import Policy
from .spec import ModelSpec


def takes_from_batches(policy: Policy) -> bool:
    return policy.normalizer is not None or has_extras(type(policy.network))


def learn_from(
    policy: Policy, run: Pass, batch: Mapping[str, Any], is_real: Tensor | None
) -> Extras | None:
    """Call it after the pass. `batch` has its "actions" and "rewards", with the pass's axes.

    `is_real` is false for padding.
    """
    if not takes_from_batches(policy):
        return None
    network = policy.network
    part = next(iter(network.inputs))
    first = run.x[part.name]
    real = first.new_ones(first.shape[: first.dim() - len(part.shape)], dtype=torch.bool)
    for flags in (is_real, run.decides):
        real = real if flags is None else real & flags.bool()

    if policy.normalizer is not None and policy.normalizer.training and torch.is_grad_enabled():
        moving = policy.moving_statistics()
        for own in policy.normalizer.statistics:
            if own in moving:
                own.observe(run.raw, real, at_once=not _trains_on_sampled_odds(policy.spec, batch))
            elif not own.count:
                policy.screen.warn_once(
                    f"The statistics of {own.entry!r} are frozen before they have seen a step, so "
                    "it is not normalised. Start from weights that have them, freeze less, or set "
                    "normalize_observations=False."
                )
    if has_extras(type(network)) and "rewards" in batch:
        return extras_of(network, run, batch["actions"], batch["rewards"], real)
    return None


def _trains_on_sampled_odds(spec: ModelSpec, batch: Mapping[str, Any]) -> bool:
    """PPO does, so new statistics have to wait for its next batch."""
    if spec.algorithm:
        return spec.algorithm == "PPO"
    return "advantages" in batch and "action_logp" in batch
