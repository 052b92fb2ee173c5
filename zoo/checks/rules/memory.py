"""Rules about the state."""

from typing import Any

import torch
import tree

from ..samples import mix, select
from ..subjects import Subject
from .rule import (
    ROWS,
    TIME,
    Mismatch,
    NotCheckedError,
    difference,
    is_identical,
    is_noisy,
    require_repeatable,
    rule,
)


@rule(
    "get_initial_state gives each tensor without a batch axis. Return the same tensors with the "
    "batch axis first; nn.LSTM puts its layer axis first."
)
def state_has_the_declared_shapes(subject: Subject) -> Mismatch:
    if subject.is_stateful and not _has_state(subject):
        return None
    for rows, time in [(ROWS, TIME), (1, 1)]:
        declared = _shapes(subject.initial_state(rows))
        returned = _shapes(subject.run(subject.sample(rows, time)).state)
        if returned != declared:
            return f"the state {declared or 'to be empty'}", str(returned or "none")
    return None


@rule("Give the recurrent layer the state that comes in, and not zeros or None.")
def state_is_used(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    require_repeatable(subject)
    steps, initial = subject.sample(ROWS, TIME), subject.initial_state(ROWS)
    usual, unused = subject.run(steps, initial), []
    for index, (name, tensor) in enumerate(_named(initial).items()):
        tensors = tree.flatten(initial)
        if tensor.is_floating_point():
            tensors[index] = tensor + torch.rand_like(tensor) + 0.5
            if is_identical(usual[:2], subject.run(steps, tree.unflatten_as(initial, tensors))[:2]):
                unused.append(name)
    other = subject.run(steps, tree.map_structure(lambda x: x + x.is_floating_point(), initial))
    if not unused and subject.gives_logits and is_identical(usual.logits, other.logits):
        subject.notes.append("Only the critic has memory: the logits ignore the state.")
    if unused and subject.use_critic:
        return "outputs that depend on the state", f"no effect of the state {', '.join(unused)}"
    return None


@rule("Return each recurrent layer's new state, the critic's too, and not the one that came in.")
def state_advances(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    before = _named(subject.initial_state(ROWS))
    after = _named(subject.run(subject.sample(ROWS, TIME)).state)
    if stuck := [
        name for name in before if name in after and is_identical(before[name], after[name])
    ]:
        return "a new state after each call", f"the state {', '.join(stuck)} came back as it was"
    return None


@rule(
    "RLlib acts a step at a time, and trains on sequences. Run the recurrent layer forwards along "
    "the time axis, and return its tensors in the order in which you read them."
)
def stepping_equals_the_sequence(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    if is_noisy(subject):
        raise NotCheckedError("the same input does not give the same output")
    steps = subject.sample(ROWS, TIME)
    whole, state, parts = subject.run(steps), None, []
    if _shapes(whole.state) != _shapes(subject.initial_state(ROWS)):
        raise NotCheckedError("a failure above is in its way")
    for time in range(TIME):
        *outputs, state = subject.run(select(steps, (slice(None), slice(time, time + 1))), state)
        parts.append(outputs)
    stepped = [
        None if column[0] is None else torch.cat(column, 1) for column in zip(*parts, strict=True)
    ]
    if gap := difference(whole, [*stepped, state]):
        return "the same outputs either way", f"outputs that differ by {gap:.3g}"
    return None


@rule("Never pool, normalise or look forwards along the time axis: sequences end in padding.")
def padding_does_not_leak(subject: Subject) -> Mismatch:
    if not subject.is_stateful:
        return None
    require_repeatable(subject)
    lengths = [TIME, *range(1, ROWS)]
    is_real = torch.arange(TIME) < torch.tensor(lengths)[:, None]
    steps, others = (subject.sample(ROWS, TIME, seed) for seed in (0, 1))
    one, other = (subject.run(x, lengths=lengths) for x in (steps, mix(is_real, steps, others)))
    if gap := difference(select(one[:2], is_real), select(other[:2], is_real)):
        return "real steps that ignore the padding", f"a change of {gap:.3g} with the padding"
    return None


def _has_state(subject: Subject) -> bool:
    if subject.is_stateful and not subject.has_plain_state:
        raise NotCheckedError("its state spans several steps")
    return subject.is_stateful


def _named(state: Any) -> dict[str, Any]:
    return {"/".join(map(str, path)): tensor for path, tensor in tree.flatten_with_path(state)}


def _shapes(state: Any) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in _named(state).items()}
