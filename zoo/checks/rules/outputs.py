"""Rules about the logits and the values."""

from collections.abc import Iterator

import torch
import tree
from gymnasium import spaces
from ray.rllib.core.columns import Columns

from ..feeding import ModuleSubject
from ..samples import read_flags, write_flags
from ..subjects import Outputs, Subject
from .rule import ROWS, TIME, Mismatch, NotCheckedError, difference, is_identical, is_noisy, rule
from .running import calls


def _calls_and_one_row(subject: Subject) -> Iterator[tuple[tuple[int, ...], Outputs]]:
    yield from calls(subject)
    yield subject.batch_shape(1, 1), subject.call(subject.batch(subject.sample(1, 1)), False)


@rule(
    "End in a policy head, a linear layer with num_outputs units; a Box needs a mean and a log-std "
    "for each action. Keep the leading axes of the input, and squeeze only an axis that you name."
)
def logits_have_the_right_shape(subject: Subject) -> Mismatch:
    for leading, outputs in _calls_and_one_row(subject):
        expected = [*leading, subject.num_outputs()]
        if subject.gives_logits and list(outputs.logits.shape) != expected:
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
    outputs = subject.run(subject.sample(ROWS, TIME))
    for name, tensor in zip(("logits", "values"), outputs[:2], strict=True):
        if tensor is not None and tensor.dtype != torch.float32:
            return f"{name} of the dtype float32", str(tensor.dtype).removeprefix("torch.")
    return None


@rule(
    "Guard each log, root and division with an epsilon. Mask with a large finite number, such as "
    "-1e9, and never with -inf."
)
def outputs_are_finite(subject: Subject) -> Mismatch:
    steps = subject.sample(ROWS, TIME)
    batches = {"ordinary observations": subject.batch(steps)}
    if subject.is_stateful or not isinstance(subject, ModuleSubject):
        zeros = subject.batch(steps)
        zeros[Columns.OBS] = tree.map_structure(torch.zeros_like, zeros[Columns.OBS])
        batches["zeros, which RLlib uses for padding and for a dummy batch"] = zeros
    for kind, batch in batches.items():
        for name, tensors in subject.call(batch, training=False)._asdict().items():
            if not all(x is None or x.isfinite().all() for x in tree.flatten(tensors)):
                return "finite outputs", f"NaN or infinity in the {name}, for {kind}"
    return None


@rule("Remove the softmax: RLlib applies its own.")
def logits_are_not_probabilities(subject: Subject) -> Mismatch:
    steps = subject.sample(ROWS, TIME)
    if subject.mask:
        write_flags(subject.mask, steps, torch.ones_like(read_flags(subject.mask, steps)))
    logits = subject.run(steps).logits
    totals = logits.sum(dim=-1)
    are_many = subject.gives_logits and logits.shape[-1] > 1
    if are_many and (logits >= 0).all() and torch.allclose(totals, totals.round().clamp(min=1)):
        return "unnormalised logits", "numbers that are never negative, and sum to 1"
    return None


@rule("Compute the logits from this batch's observation, and scale it so that no layer saturates.")
def logits_depend_on_the_observation(subject: Subject) -> Mismatch:
    first = subject.sample(ROWS, TIME)
    second = first | {Columns.OBS: subject.sample(ROWS, TIME, seed=1)[Columns.OBS]}
    if is_identical(first, second):
        return None
    one, other = subject.run(first), subject.run(second)
    if one.values is not None and is_identical(one.values, other.values):
        subject.notes.append("The values are the same for all observations, so PPO has no critic.")
    is_choice = (
        isinstance(subject.model.action_space, spaces.Discrete) and subject.num_outputs() > 1
    )
    varies = is_choice or not isinstance(subject.model.action_space, spaces.Discrete)
    if subject.gives_logits and varies and is_identical(one.logits, other.logits):
        return "other logits for other observations", "the same logits"
    return None


@rule(
    "Give every forward method the same layers and scaling. compute_values must find the same "
    "embeddings by itself as forward_train hands it."
)
def training_sees_what_acting_saw(subject: Subject) -> Mismatch:
    if not (isinstance(subject, ModuleSubject) and subject.has_critic) or is_noisy(subject):
        return None
    steps = subject.sample(ROWS, TIME)
    acted, again = (subject.other_calls(subject.batch(steps))[0] for _ in range(2))
    trained = subject.train_without_dropout(subject.batch(steps))
    for name, first, second, other in zip(
        ("logits", "values"), acted, again, trained, strict=False
    ):
        if (
            first.shape == other.shape
            and is_identical(first, second)
            and (gap := difference(first, other))
        ):
            return f"the same {name} in acting and in training", f"{name} that differ by {gap:.3g}"
    return None


@rule(
    "Set self.action_dist_cls in setup(): RLlib has one by default only for Discrete and Box.",
    is_about_errors=True,
)
def actions_can_be_drawn(subject: Subject) -> Mismatch:
    logits = usable_logits(subject, subject.run(subject.sample(ROWS, TIME)))
    if logits is not None:
        distribution = subject.distribution(logits.flatten(0, 1))
        distribution.logp(distribution.sample())
    return None


def usable_logits(subject: Subject, outputs: Outputs) -> torch.Tensor | None:
    """None if the module draws its actions itself."""
    if not subject.gives_logits:
        return None
    if outputs.logits.shape[-1] != subject.num_outputs() or outputs.logits.isnan().any():
        raise NotCheckedError("a failure above is in its way")
    return outputs.logits.detach().float()
