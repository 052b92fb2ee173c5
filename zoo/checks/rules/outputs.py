"""Rules about the logits and the values."""

from collections.abc import Iterator
from contextlib import suppress

import torch
import tree
from gymnasium import spaces
from ray.rllib.core.columns import Columns

from ..report import IN_THE_WAY, NotCheckedError
from ..samples import read_flags, write_flags
from ..subjects import Outputs, Subject, has_logits
from .rule import Mismatch, is_identical, rule
from .running import acting_batch, calls


def _calls_and_one_row(subject: Subject) -> Iterator[tuple[tuple[int, ...], Outputs]]:
    yield from calls(subject)
    with suppress(NotImplementedError):  # It is only for training, or `calls` has raised.
        yield subject.batch_shape(1, 1), subject.infer(subject.batch(subject.sample(1, 1)))
    if subject.has_critic and not subject.is_modelv2:
        # A minibatch may be of one row.
        with subject.in_evaluation():
            outputs = subject.call(subject.training_batch(subject.sample(1, 1)), training=True)
        yield subject.batch_shape(1, subject.training_time(1)), outputs


@rule(
    "End in a policy head, a linear layer with num_outputs units; a Box needs a mean and a log-std "
    "for each action. Keep the leading axes of the input, and squeeze only an axis that you name."
)
def logits_have_the_right_shape(subject: Subject) -> Mismatch:
    for leading, outputs in _calls_and_one_row(subject):
        if not has_logits(outputs):
            continue
        expected = [*leading, subject.num_outputs() or outputs.logits.shape[-1]]
        if list(outputs.logits.shape) != expected:
            return f"logits of shape {expected}", str(list(outputs.logits.shape))
    return None


@rule("Value the last batch with a head of one unit, and drop just that axis: .squeeze(-1).")
def values_have_the_right_shape(subject: Subject) -> Mismatch:
    for leading, (_, values, _) in _calls_and_one_row(subject):
        if values is not None and values.shape != leading:
            return f"values of shape {list(leading)}, one a row", str(list(values.shape))
    return None


@rule("Return float32, as RLlib's batches have it.")
def outputs_are_float32(subject: Subject) -> Mismatch:
    outputs = subject.act(subject.short_sample())
    for name, tensor in zip(("logits", "values"), outputs[:2], strict=True):
        if tensor is not None and tensor.dtype != torch.float32:
            return f"{name} of the dtype float32", str(tensor.dtype).removeprefix("torch.")
    return None


@rule(
    "Guard each log, root and division with an epsilon. Mask with a large finite number, such as "
    "-1e9, and never with -inf."
)
def outputs_are_finite(subject: Subject) -> Mismatch:
    runs = {"ordinary observations": subject.act(subject.short_sample())}
    zeros = "zeros, which RLlib uses for padding and for a dummy batch"
    if subject.is_modelv2:
        runs[zeros] = subject.infer(subject.dummy_batch())
    elif subject.is_stateful and subject.is_trained:
        padded = subject.call(subject.training_batch(subject.sample(time=1)), training=True)
        runs[zeros] = padded._replace(state={})
    for kind, outputs in runs.items():
        for name, tensors in outputs._asdict().items():
            if not all(
                x is None or torch.as_tensor(x).isfinite().all() for x in tree.flatten(tensors)
            ):
                return "finite outputs", f"NaN or infinity in the {name}, for {kind}"
    return None


@rule("Remove the softmax: RLlib applies its own.")
def logits_are_not_probabilities(subject: Subject) -> Mismatch:
    steps = subject.short_sample()
    if subject.mask:
        write_flags(subject.mask, steps, torch.ones_like(read_flags(subject.mask, steps)))
    outputs = subject.act(steps)
    if subject.has_own_distribution or not has_logits(outputs):
        return None
    logits, totals = outputs.logits, outputs.logits.sum(dim=-1)
    are_many = logits.shape[-1] > 1
    if are_many and (logits >= 0).all() and torch.allclose(totals, totals.round().clamp(min=1)):
        return "unnormalised logits", "numbers that are never negative, and sum to 1"
    return None


@rule(
    "Compute the logits from this batch's observation, and scale it so that no layer saturates. "
    "Of two layers in a row, at most one may start at zero."
)
def logits_depend_on_the_observation(subject: Subject) -> Mismatch:
    first = subject.sample()
    second = first | {Columns.OBS: subject.sample(seed=1)[Columns.OBS]}
    if is_identical(first, second):
        return None
    one, other = subject.act(first), subject.act(second)
    if one.values is not None and is_identical(one.values, other.values):
        subject.notes.append("The values are the same for all observations, so PPO has no critic.")
    space = subject.model.action_space
    has_choice = not isinstance(space, spaces.Discrete) or int(space.n) > 1
    if has_logits(one) and has_choice and is_identical(one.logits, other.logits):
        return "other logits for other observations", "the same logits"
    return None


@rule(
    "Set self.action_dist_cls in setup(): RLlib has one by default only for Discrete and Box.",
    is_about_errors=True,
)
def actions_can_be_drawn(subject: Subject) -> Mismatch:
    outputs = subject.infer(acting_batch(subject), explore=True)
    if not has_logits(outputs):
        return None
    require_usable_logits(subject, outputs)
    if subject.has_own_distribution:
        subject.sample_actions(outputs.logits.clone(), greedy=True)
    _, steps = subject.explore(subject.short_sample())
    if subject.is_trained:
        batch = subject.native(subject.training_batch(steps))
        outputs = subject.call_natively(batch, training=True)
        if has_logits(outputs):
            subject.distribution(outputs.logits).logp(batch[Columns.ACTIONS])
    return None


def require_usable_logits(subject: Subject, outputs: Outputs) -> None:
    logits = outputs.logits
    if subject.num_outputs() not in (None, logits.shape[-1]) or logits.isnan().any():
        raise NotCheckedError(IN_THE_WAY)
