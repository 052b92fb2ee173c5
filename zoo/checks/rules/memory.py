"""Rules about the state."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
import tree
from ray.rllib.core.columns import Columns
from torch import Tensor

from ..report import IN_THE_WAY, NotCheckedError
from ..samples import Steps, mix, select
from ..subjects import ROWS, Features, Subject, has_logits, named, shapes
from .rule import (
    NOT_REPEATABLE,
    Mismatch,
    difference,
    is_identical,
    is_noisy_in_evaluation,
    require_repeatable,
    require_trained,
    rule,
)

# A slow part of a memory gets this many steps to show itself.
_LONG = 16


@rule(
    "get_initial_state gives each tensor without a batch axis. Return the same tensors with the "
    "batch axis first; nn.LSTM puts its layer axis first."
)
def state_has_the_declared_shapes(subject: Subject) -> Mismatch:
    if subject.is_stateful and not _has_state(subject):
        return None
    return _wrong_shapes(subject, ROWS) or _wrong_shapes(subject, 1)


@rule("Give the recurrent layer the state that comes in, and not zeros or None.")
def state_is_used(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    require_repeatable(subject)
    _require_declared_shapes(subject)
    unused, reaches_logits = list(named(subject.initial_state(ROWS))), False
    for steps, state, other in _probes(subject):
        usual = subject.act(steps, state)
        for name in list(unused):
            changed = subject.act(steps, _with_tensor(state, other, name))
            reaches_logits |= not is_identical(usual.logits, changed.logits)
            if not is_identical(usual[:2], changed[:2]):
                unused.remove(name)
        if not unused:
            break
    # A counter of steps may serve only some of a model's options.
    unused = [name for name in unused if not _is_counter(subject, name)]
    if unused and not subject.critic_error and has_logits(usual):
        return "outputs that depend on the state", f"no effect of the state {', '.join(unused)}"
    if _remembers_without_gradient(subject):
        subject.notes.append(
            "No gradient flows from a step back to the steps before it, so the model cannot learn "
            "what to remember. Do not detach the state inside a sequence."
        )
    if not reaches_logits and has_logits(usual) and _only_values_remember(subject):
        subject.notes.append("Only the critic has memory: the logits ignore the state.")
    return None


@rule("Return each recurrent layer's new state, the critic's too, and not the one that came in.")
def state_advances(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    _require_declared_shapes(subject)
    stuck = list(named(subject.initial_state(ROWS)))
    for steps, *states in _probes(subject):
        for state in states:
            before, after = named(state), named(subject.step_through(steps, state).state)
            stuck = [name for name in stuck if is_identical(before[name], after[name])]
        if not stuck:
            return None
    if stuck:
        return "a new state after each call", f"the state {', '.join(stuck)} came back as it was"
    return None


@rule(
    "RLlib acts a step at a time, and trains on sequences. Run the recurrent layer forwards along "
    "the time axis, from the state that comes in, and return its tensors in the order in which you "
    "read them."
)
def stepping_equals_the_sequence(subject: Subject) -> Mismatch:
    if not _has_state(subject):
        return None
    require_trained(subject)
    _require_declared_shapes(subject)
    if is_noisy_in_evaluation(subject):
        raise NotCheckedError(NOT_REPEATABLE)
    with subject.in_evaluation():
        starts = {"": None, ", for a sequence that starts inside an episode": reached(subject)}
        for where, state in starts.items():
            stepped, steps = subject.explore(subject.sample(), state)
            whole = subject.train(steps, state)
            logits = stepped.logits if has_logits(stepped) and has_logits(whole) else None
            if gap := difference([logits, stepped.values], whole[:2]):
                return "the same outputs either way", f"outputs that differ by {gap:.3g}{where}"
    return None


@rule("Never pool, normalise or look forwards along the time axis: sequences end in padding.")
def padding_does_not_leak(subject: Subject) -> Mismatch:
    if not subject.is_stateful:
        return None
    require_repeatable(subject)
    time = subject.time
    lengths = [time, *(min(length, time) for length in range(1, ROWS))]
    is_real = torch.arange(time) < torch.tensor(lengths)[:, None]
    steps, others = (subject.sample(seed=seed) for seed in (0, 1))
    with subject.in_evaluation():
        one, other = (subject.train(x, None, lengths) for x in (steps, mix(is_real, steps, others)))
    if gap := difference(select(one[:2], is_real), select(other[:2], is_real)):
        return "real steps that ignore the padding", f"a change of {gap:.3g} with the padding"
    return None


def reached(subject: Subject, time: int = 2, seed: int = 2) -> Any:
    """Return the state after some steps."""
    state = subject.step_through(subject.sample(time=time, seed=seed)).state
    return tree.map_structure(lambda x: torch.as_tensor(x).detach(), state)


def _has_state(subject: Subject) -> bool:
    if subject.is_stateful and not subject.has_plain_state:
        raise NotCheckedError("its state spans several steps")
    return subject.is_stateful


def _wrong_shapes(subject: Subject, rows: int) -> Mismatch:
    declared = shapes(subject.initial_state(rows))
    returned = shapes(subject.step_through(subject.sample(rows, 1)).state)
    if returned != declared:
        return f"the state {declared or 'to be empty'}", str(returned or "none")
    return None


def _require_declared_shapes(subject: Subject) -> None:
    if _wrong_shapes(subject, ROWS):
        raise NotCheckedError(IN_THE_WAY)


def _probes(subject: Subject) -> Iterator[tuple[Steps, Any, Any]]:
    """Yield steps, and two states to start them from. Real states come first, as any is valid."""
    state = reached(subject)
    yield subject.sample(time=1), state, reached(subject, time=1, seed=3)
    steps = subject.sample()
    yield steps, state, reached(subject, time=3, seed=3)
    shaken = tree.map_structure(
        lambda x: x + torch.rand_like(x) + 0.5 if x.is_floating_point() else x, state
    )
    long = subject.sample(time=max(min(_LONG, subject.max_seq_len - 5), subject.time))
    for probe in [(steps, state, shaken), (long, state, shaken)]:
        try:
            subject.step_through(probe[0], shaken)
        except Exception:  # No episode leads to this state, so the model may refuse it.
            yield probe[0], state, subject.initial_state(ROWS)
        else:
            yield probe


def _with_tensor(state: Any, other: Any, name: str) -> Any:
    return tree.unflatten_as(state, list((named(state) | {name: named(other)[name]}).values()))


def _is_counter(subject: Subject, name: str) -> bool:
    """Return whether this part of the state goes with the number of steps alone."""
    first, again, later = (
        named(reached(subject, time, seed))[name] for time, seed in [(2, 0), (2, 1), (3, 0)]
    )
    return is_identical(first, again) and not is_identical(first, later)


def _only_values_remember(subject: Subject) -> bool:
    steps, state = subject.sample(), reached(subject)
    one, other = subject.act(steps, state), subject.act(steps, reached(subject, seed=3))
    return is_identical(one.logits, other.logits) and not is_identical(one.values, other.values)


def _remembers_without_gradient(subject: Subject) -> bool:
    """Return whether the last step's logits depend on earlier steps, with no gradient."""
    steps, time = subject.sample(), subject.time
    is_last = (torch.arange(time) == time - 1).expand(ROWS, time)
    with suppress(Exception), subject.in_evaluation():  # It may not take a gradient on its input.
        others = mix(is_last, steps, steps | {Columns.OBS: subject.sample(seed=1)[Columns.OBS]})
        one, other = subject.train(steps), subject.train(others)
        if not isinstance(one, Features) and difference(one.logits[:, -1], other.logits[:, -1]):
            felt = _felt_steps(subject, steps, one.logits.shape[-1])
            return bool(felt[time - 1] and not felt[: time - 1].any())
    return False


def _felt_steps(subject: Subject, steps: Steps, width: int) -> Tensor:
    """Return which steps' observations give the last step's logits a gradient."""
    batch, length = subject.training_batch(steps), subject.training_time(subject.time)
    floats = {k: x for k, x in named(batch[Columns.OBS]).items() if x.is_floating_point()}

    def logits(entries: dict[str, Any]) -> Any:
        given = subject.native(batch)
        leaves = named(given[Columns.OBS]) | entries
        given[Columns.OBS] = tree.unflatten_as(given[Columns.OBS], list(leaves.values()))
        return subject.call_natively(given, training=True).logits

    weights = torch.zeros(ROWS, length, width)
    weights[:, subject.time - 1] = torch.rand(ROWS, width)
    slopes = subject.gradient(logits, floats, weights).values()
    return torch.cat([x.reshape(ROWS, length, -1) for x in slopes], dim=2).any(dim=2).any(dim=0)
