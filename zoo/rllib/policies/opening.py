"""Opens whatever a user may name as a trained policy."""

import logging
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ray import train, tune
from ray.rllib.core import DEFAULT_MODULE_ID

from ...acting.agent import Agent
from ...acting.files import find_file
from ...core.side_effects import random_state_kept
from ...suggestions import pick
from ...weights.policy_file.format import is_policy_file
from ...weights.snapshot import Named, WeightSource
from ...weights.sources import Source, edited, read_bare
from ..common.kinds import is_live
from .checkpoints import read_checkpoint
from .files import read_policy_file, saved_actor
from .live import read_live
from .saved import Saved

logger = logging.getLogger(__name__)

_SOURCE_ID = "source_id, or on the command line --source-id"

Snapshots = dict[str, WeightSource | ValueError | None]
"""A source's weights by its policies' IDs. None is for a policy that has no network."""


@random_state_kept()  # The user's policy_mapping_fn gets called.
def open_policies(source: Any, trust: bool = False) -> Mapping[str, Saved]:
    """Return the source's policies by ID. `trust` lets a checkpoint run its own code."""
    if not isinstance(trust, bool):
        raise TypeError(f"trust is True or False, not {trust!r}.")
    if is_live(source):
        return read_live(source)
    if isinstance(source, Agent):
        return {DEFAULT_MODULE_ID: saved_actor(source._actor)}
    if file := find_file(source):
        return {DEFAULT_MODULE_ID: read_policy_file(file)}
    # What Algorithm.save returns, and a Tune trial's result, each hold a checkpoint.
    checkpoint = getattr(source, "checkpoint", source)
    if isinstance(checkpoint, str) and "://" in checkpoint:
        checkpoint = tune.Checkpoint(checkpoint)
    if isinstance(checkpoint, tune.Checkpoint | train.Checkpoint):
        with checkpoint.as_directory() as folder:
            return read_checkpoint(Path(folder), trust)
    if isinstance(checkpoint, str | os.PathLike):
        return read_checkpoint(Path(checkpoint).expanduser().resolve(), trust)
    given = "one with no checkpoint" if checkpoint is not source else f"a {type(source).__name__}"
    raise TypeError(
        "Give a checkpoint folder, a Tune Checkpoint or Result, an Algorithm, a Policy, an "
        f"RLModule or a ModelV2, not {given}."
    )


def open_snapshots(
    policy_ids: Collection[str], source: Any, source_id: str | None, trust: bool = False
) -> dict[str, WeightSource]:
    """Return the weights for each policy, by its ID.

    They are those of the source's policy that `source_id` names, of its policy with the same ID,
    or of its only one.
    """
    return pair_snapshots(policy_ids, read_snapshots(source, source_id, trust, policy_ids))


def read_snapshots(
    source: Any, source_id: str | None, trust: bool, policy_ids: Collection[str] | None
) -> Snapshots:
    """Read the weights that these policies can get, or that any can if their IDs are not known."""
    if isinstance(source, Source):
        found = read_snapshots(source.weights, source_id, trust or source.trust, policy_ids)
        return _each(found, lambda weights: edited(weights, source))
    if bare := bare_weights(source):
        if source_id is not None:
            raise ValueError(
                "source_id picks a policy of a checkpoint, and this source is one model."
            )
        return {DEFAULT_MODULE_ID: bare}
    policies = open_policies(source, trust)
    keys = list(policies if policy_ids is None else policy_ids)
    if source_id is None and policies.keys() >= set(keys):
        if any(policies[key].has_network for key in keys):
            chosen = {key: policies[key] if policies[key].has_network else None for key in keys}
            return _each(chosen, lambda saved: saved.snapshot())
        source_id = keys[0]  # For the error that names it.
    return {
        DEFAULT_MODULE_ID: pick_source(
            policies, source_id, "source_id" if source_id else _SOURCE_ID
        ).snapshot()
    }


def _each(policies: Mapping[str, Any], read: Callable[[Any], WeightSource]) -> Snapshots:
    """Read each policy. One that fails holds its error, which counts only if it is needed."""
    results: Snapshots = dict(policies)
    for key, policy in policies.items():
        if policy is not None and not isinstance(policy, ValueError):
            try:
                results[key] = read(policy)
            except ValueError as error:
                if len(policies) == 1:
                    raise
                results[key] = error
    return results


def pair_snapshots(policy_ids: Collection[str], snapshots: Snapshots) -> dict[str, WeightSource]:
    """Give each policy the weights with its own ID, or else the only ones."""
    with_weights = {key: found for key, found in snapshots.items() if found is not None}
    if snapshots.keys() >= set(policy_ids):
        paired = {key: with_weights[key] for key in policy_ids if key in with_weights}
        for key in sorted(set(policy_ids) - paired.keys()):
            lack = f"The source's policy {key!r} has no weights to give to yours."
            if not paired:
                raise ValueError(lack)
            logger.warning(lack)
    else:
        paired = dict.fromkeys(policy_ids, pick(with_weights, None, _SOURCE_ID))
    results = {}
    for key, found in paired.items():
        if isinstance(found, ValueError):
            raise found
        results[key] = found
    return results


def bare_weights(source: Any) -> Named | None:
    """Return the weights of a source that is only tensors, or None if it is a whole policy."""
    is_policy = is_live(source) or ((file := find_file(source)) and is_policy_file(file))
    return None if is_policy else read_bare(source)


def pick_source(policies: Mapping[str, Saved], policy_id: str | None, argument: str) -> Saved:
    """Return the policy that the user's argument names, or else the only one with weights."""
    if policy_id is None:
        with_network = {key: saved for key, saved in policies.items() if saved.has_network}
        policies = with_network or dict([next(iter(policies.items()))])
    saved = pick(policies, policy_id, argument)
    if not saved.has_network:
        raise ValueError(
            f"The policy is a {saved.name}, which has no torch or Keras weights to load. Only "
            "RLlib can run it."
        )
    return saved
