"""Rules for an observation with an action mask."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from ...core.distribution import table_of
from ...spaces.actions import FIXED_LOGIT
from ..report import NotCheckedError
from ..samples import read_flags, write_flags
from ..subjects import Choices, Outputs, Subject, has_logits
from .outputs import require_usable_logits
from .rule import Mismatch, rule


@rule(
    "Apply the mask to the logits, in acting and in training: "
    "logits.masked_fill(mask == 0, -1e9). Multiplying by it, or a small penalty, is not enough."
)
def illegal_actions_have_no_probability(subject: Subject) -> Mismatch:
    if subject.mask is None or subject.mask.flags_tokens:
        return None
    steps = subject.sample()
    flags, places = read_flags(subject.mask, steps), subject.mask.places
    flags = flags if places is None else flags[..., places]
    masks = torch.split(flags, subject.actions.choice_sizes, dim=-1)
    passes: list[Callable[[], Outputs]] = [
        lambda: subject.step_through(steps),
        lambda: subject.step_through(steps, None, True),
    ]
    if subject.is_trained:
        passes.append(lambda: subject.train(subject.explore(steps)[1]))
    for run in passes:
        for probs, legal in zip(_probs(subject, run()), masks, strict=False):
            if worst := (probs * ~legal).max().item():
                return "a probability of 0 for illegal actions", f"up to {worst:.3g}"
    return None


@rule(
    "Fill with a large finite number, such as -1e9: -inf gives NaN in the entropy and the KL term. "
    "A mask of zeros, as in padding and last observations, must pass too."
)
def masked_loss_is_finite(subject: Subject) -> Mismatch:
    if subject.mask is None:
        return None
    steps = subject.sample()
    flags = read_flags(subject.mask, steps)
    for kind in ("an ordinary mask", "a mask of zeros"):
        outputs = subject.train(steps)
        if not has_logits(outputs):
            return None
        is_spoilt = kind == "a mask of zeros" and not outputs.logits.isfinite().all()
        if is_spoilt or not _has_finite_loss(subject, outputs):
            return "a finite loss and gradient", f"NaN or infinity, for {kind}"
        is_last = torch.arange(subject.time) == subject.time - 1
        write_flags(subject.mask, steps, flags & ~is_last[:, None])
    return None


def _probs(subject: Subject, outputs: Outputs) -> Iterator[Tensor]:
    """Yield the probability of each value, for each discrete choice."""
    logits, choices = outputs.logits, subject.actions.choices
    if isinstance(outputs, Choices):
        index = 0
        for factor in subject.actions.factors:
            if factor.is_choice:
                yield torch.arange(factor.size) == logits[..., index, None]
            index += 1 if factor.is_choice else factor.size // 2
    elif has_logits(outputs):
        require_usable_logits(subject, outputs)
        if not subject.has_own_distribution:
            for choice in choices:
                table = table_of(choice, logits.detach())
                # An idle token takes a fixed action, whatever its mask says.
                yield (table.softmax(-1) * (table != FIXED_LOGIT)).flatten(-2)
        elif isinstance(subject.model.action_space, spaces.Discrete) and not subject.is_stateful:
            rows = logits.detach().flatten(0, 1).clone()
            distribution = subject.distribution(subject.native(rows))
            actions = torch.arange(choices[0].size)[:, None].repeat(1, len(rows))
            logps = subject.to_torch([distribution.logp(subject.native(x)) for x in actions])
            yield torch.stack(logps, dim=-1).exp().reshape(*logits.shape[:2], -1)
        else:
            raise NotCheckedError("its own distribution decides what the logits mean")


def _has_finite_loss(subject: Subject, outputs: Outputs) -> bool:
    """Return whether PPO's terms are finite between the policy and one that has moved a little."""
    require_usable_logits(subject, outputs)
    logits = outputs.logits.detach().float().flatten(0, 1)
    actions = subject.native(subject.sample_actions(logits.clone())[0])
    losses = []

    def loss(moved: Any) -> Any:
        old = subject.distribution(subject.native(logits.clone()), training=False)
        new = subject.distribution(moved)
        total = new.logp(actions) + new.entropy()
        with suppress(NotImplementedError):  # Only PPO's KL term needs it, and that is optional.
            total = total + old.kl(new)
        losses.append(subject.to_torch(total))
        return total

    slope = subject.gradient(
        loss, logits + 0.01 * torch.randn_like(logits), torch.ones(len(logits))
    )
    return bool(losses[0].mean().isfinite() and slope.isfinite().all())
