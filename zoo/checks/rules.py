"""The rules. Each takes a `Subject`, and raises a `ContractError` if the model breaks it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns
from torch import Tensor

from .samples import select
from .subjects import Subject

Rule = Callable[[Subject], None]
RULES: list[Rule] = []

ROWS, TIME = 3, 4
TOLERANCE = 1e-4


class ContractError(AssertionError):
    pass


def rule(function: Rule) -> Rule:
    RULES.append(function)
    return function


@rule
def logits_and_values_have_one_row_a_step(subject: Subject) -> None:
    for rows, time in [(1, 1), (ROWS, 1), (ROWS, TIME)]:
        shape = subject.batch_shape(rows, time)
        for training in (False, True):
            logits, values, _ = subject.call(subject.batch(subject.sample(rows, time)), training)
            _require_shape("logits", logits, [*shape, subject.actions.num_outputs])
            _require_shape("values", values, shape)


@rule
def outputs_are_finite(subject: Subject) -> None:
    for tensor in tree.flatten(subject.run(subject.sample(ROWS, TIME))):
        if not tensor.isfinite().all():
            raise ContractError("The logits, values or state hold NaN or infinity.")


@rule
def state_keeps_its_shapes(subject: Subject) -> None:
    for rows in (1, ROWS):
        declared = tree.flatten(subject.initial_state(rows))
        returned = tree.flatten(subject.run(subject.sample(rows, TIME)).state)
        if len(returned) != len(declared):
            raise ContractError(f"Expected {len(declared)} state tensors, got {len(returned)}.")
        for before, after in zip(declared, returned, strict=True):
            _require_shape("state", after, before.shape)


@rule
def gradients_reach_every_trainable_parameter(subject: Subject) -> None:
    missed = [
        name
        for name, gradient in subject.gradients(subject.sample(ROWS, TIME)).items()
        if gradient is None or not gradient.isfinite().all()
    ]
    if missed:
        raise ContractError(f"No finite gradient reaches {missed}.")


@rule
def input_is_unchanged(subject: Subject) -> None:
    for training in (False, True):
        batch = subject.batch(subject.sample(ROWS, TIME))
        before = dict(tree.flatten_with_path(copy.deepcopy(batch)))
        subject.call(batch, training)
        after = dict(tree.flatten_with_path(batch))
        for path in before.keys() | after.keys():
            if path not in before or path not in after or not before[path].equal(after[path]):
                raise ContractError(f"The model changed its input batch at {list(path)}.")


@rule
def rows_are_independent(subject: Subject) -> None:
    steps = subject.sample(ROWS, TIME)
    together = subject.run(select(steps, ...))
    for row in range(ROWS):
        index = slice(row, row + 1)
        alone = subject.run(select(steps, index))
        _require_close("A row alone and in a batch", alone, select(together, index))


@rule
def stepping_equals_the_sequence(subject: Subject) -> None:
    steps = subject.sample(ROWS, TIME)
    whole = subject.run(select(steps, ...))
    state = None
    for time in range(TIME):
        index = (slice(None), slice(time, time + 1))
        logits, values, state = subject.run(select(steps, index), state)
        _require_close("A step and the sequence", (logits, values), select(whole[:2], index))
    _require_close("The last step and the sequence", state, whole.state)


@rule
def illegal_actions_have_no_probability(subject: Subject) -> None:
    if subject.mask is None:
        return
    steps = subject.sample(ROWS, TIME)
    parts = [part.pick(steps[Columns.OBS]).reshape(ROWS, TIME, -1) for part in subject.mask.parts]
    flags = torch.cat([part.float() for part in parts], dim=-1) == 1
    masks = torch.split(flags, subject.actions.choice_sizes, dim=-1)
    for training in (False, True):
        logits = subject.run(select(steps, ...), training=training).logits
        for choice, legal in zip(subject.actions.choices, masks, strict=True):
            illegal = ~legal & legal.any(dim=-1, keepdim=True)
            if logits[..., choice.outputs].softmax(dim=-1)[illegal].any():
                raise ContractError("An action that the mask forbids has a probability above 0.")


def _require_shape(what: str, tensor: Tensor, expected: Sequence[int]) -> None:
    if list(tensor.shape) != list(expected):
        raise ContractError(f"Expected {what} of shape {list(expected)}, got {list(tensor.shape)}.")


def _require_close(what: str, first: Any, second: Any) -> None:
    for one, other in zip(tree.flatten(first), tree.flatten(second), strict=True):
        if not torch.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE):
            raise ContractError(
                f"{what} give outputs that differ by {(one - other).abs().max():g}."
            )
