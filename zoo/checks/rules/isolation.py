"""Rules that a call leaves no trace, and that rows keep to themselves."""

import copy
from contextlib import suppress
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns

from ..report import NotCheckedError
from ..samples import mix, select
from ..subjects import ROWS, Batch, Subject, has_logits, shape_of
from .rule import (
    NOT_REPEATABLE,
    Mismatch,
    difference,
    require_repeatable,
    require_trained,
    rule,
)
from .running import acting_batch


@rule("Write x = x / 255, not x /= 255, and leave the batch's entries alone: RLlib reuses it.")
def input_is_unchanged(subject: Subject) -> Mismatch:
    batches = {False: acting_batch(subject), True: subject.training_batch(subject.sample())}
    for training, batch in batches.items():
        if changed := _changes(subject, batch, training):
            return "the batch as it was given", f"{changed} changed in place"
    batch = acting_batch(subject)
    batch[Columns.OBS] = tree.map_structure(
        lambda x: x.float() if x.dtype == torch.uint8 else x, batch[Columns.OBS]
    )
    with suppress(Exception):  # It may insist on bytes, which is its right.
        if changed := _changes(subject, batch, training=False):
            subject.notes.append(
                f"It would change {changed} in place if the bytes came as floats, as they do from "
                "inside a Dict on the old stack. Write x = x / 255, not x /= 255."
            )
    return None


@rule("Keep nothing from one call for the next: memory goes into the state that you return.")
def calls_are_independent(subject: Subject) -> Mismatch:
    require_trained(subject)
    steps = subject.short_sample()
    first = subject.act(steps)
    subject.act(subject.short_sample(seed=1))
    if gap := difference(first, subject.act(steps)):
        # We cannot repeat TensorFlow's random numbers, or those of an action space.
        if subject.model.framework == "tf" or not has_logits(first):
            raise NotCheckedError(NOT_REPEATABLE)
        return "the same outputs for the same batch", f"outputs that differ by {gap:.3g}"
    if subject.is_noisy:
        subject.notes.append(
            "It draws random numbers while acting. If that is dropout, pass training=self.training."
        )
    return None


@rule(
    "Never reduce, normalise, reshape or run an RNN across the batch axis. Check each dim=, and "
    "batch_first=True. Batch norm must use its running statistics while acting."
)
def rows_are_independent(subject: Subject) -> Mismatch:
    require_repeatable(subject)
    steps, others = (subject.short_sample(seed) for seed in (0, 1))
    whole = subject.act(steps)
    for row in range(ROWS):
        keep = torch.zeros(shape_of(steps), dtype=torch.bool)
        # Without memory, each step is a row of its own.
        keep[row, slice(None) if subject.is_stateful else row] = True
        mixed = subject.act(mix(keep, steps, others))
        gaps = [difference(select(whole[:2], keep), select(mixed[:2], keep))]
        if all(len(tensor) == ROWS for tensor in tree.flatten(whole.state)):
            gaps.append(difference(select(whole.state, row), select(mixed.state, row)))
        if gap := max(gaps):
            return "outputs that ignore the other rows", f"a change of {gap:.3g} with those rows"
    return None


def _changes(subject: Subject, batch: Batch, training: bool) -> str:
    before = dict(tree.flatten_with_path(copy.deepcopy(batch)))
    try:
        subject.call(batch, training=True) if training else subject.infer(batch)
    except NotImplementedError as error:
        if not subject.excuse(error):
            raise
    after = dict(tree.flatten_with_path(batch))
    paths = [path for path, x in before.items() if path not in after or not _same(x, after[path])]
    return ", ".join("/".join(map(str, path)) for path in paths)


def _same(before: torch.Tensor, after: Any) -> bool:
    # A conversion to float that keeps every value does no harm.
    return isinstance(after, torch.Tensor) and before.double().equal(after.detach().double())
