"""What a network does with a training batch, besides giving its outputs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from .extras import Extras, extras_of, has_extras
from .network import Pass
from .wiring import Wiring


def takes_from_batches(wiring: Wiring) -> bool:
    return wiring.normalizer is not None or has_extras(type(wiring.network))


def learn_from(
    wiring: Wiring, run: Pass, batch: Mapping[str, Any], is_real: Tensor | None, waits: bool
) -> Extras | None:
    """Call it after the pass. `batch` has its "actions" and "rewards", with the pass's axes.

    `is_real` is false for padding. With `waits`, new statistics are held back for the next batch.
    """
    if not takes_from_batches(wiring):
        return None
    network = wiring.network
    part = next(iter(network.inputs))
    first = run.x[part.name]
    real = first.new_ones(first.shape[: first.dim() - len(part.shape)], dtype=torch.bool)
    for flags in (is_real, run.decides):
        real = real if flags is None else real & flags.bool()

    if wiring.normalizer is not None and wiring.normalizer.training and torch.is_grad_enabled():
        moving = wiring.moving_statistics()
        for own in wiring.normalizer.statistics:
            if own in moving:
                own.observe(run.raw, real, at_once=not waits)
            elif not own.count:
                wiring.screen.warn_once(
                    f"The statistics of {own.entry!r} are frozen before they have seen a step, so "
                    "it is not normalised. Start from weights that have them, freeze less, or set "
                    "normalize_observations=False."
                )
    if has_extras(type(network)) and "rewards" in batch:
        return extras_of(network, run, batch["actions"], batch["rewards"], real)
    return None
