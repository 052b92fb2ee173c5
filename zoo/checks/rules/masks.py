"""Rules for an observation with an action mask."""

import torch
from torch import Tensor

from ..samples import read_flags, write_flags
from ..subjects import Subject
from .outputs import usable_logits
from .rule import ROWS, TIME, Mismatch, rule


@rule(
    "Apply the mask to the logits, in acting and in training: "
    "logits.masked_fill(mask == 0, -1e9). Multiplying by it, or a small penalty, is not enough."
)
def illegal_actions_have_no_probability(subject: Subject) -> Mismatch:
    if subject.mask is None:
        return None
    steps = subject.sample(ROWS, TIME)
    masks = torch.split(read_flags(subject.mask, steps), subject.actions.choice_sizes, dim=-1)
    runs = [subject.run(steps), subject.run(steps, training=True)]
    for outputs in runs + subject.other_calls(subject.batch(steps)):
        outputs = outputs._replace(logits=outputs.logits.reshape(ROWS, TIME, -1))
        logits = usable_logits(subject, outputs)
        for index, (choice, legal) in enumerate(zip(subject.actions.choices, masks, strict=True)):
            if logits is None:
                chances = torch.arange(choice.size) == outputs.logits[..., index, None]
            else:
                chances = logits[..., choice.outputs].softmax(dim=-1)
            if worst := (chances * ~legal).max().item():
                return "a probability of 0 for illegal actions", f"up to {worst:.3g}"
    return None


@rule(
    "Fill with a large finite number, such as -1e9: -inf gives NaN in the entropy and the KL term. "
    "A mask of zeros, as in padding and last observations, must pass too."
)
def masked_loss_is_finite(subject: Subject) -> Mismatch:
    if subject.mask is None:
        return None
    steps = subject.sample(ROWS, TIME)
    flags = read_flags(subject.mask, steps)
    for kind in ("an ordinary mask", "a mask of zeros"):
        outputs = subject.run(steps, training=True)
        is_spoilt = kind == "a mask of zeros" and not outputs.logits.isfinite().all()
        if is_spoilt or not _has_finite_loss(subject, usable_logits(subject, outputs)):
            return "a finite loss and gradient", f"NaN or infinity, for {kind}"
        write_flags(subject.mask, steps, flags & (torch.arange(TIME) < TIME - 1)[:, None])
    return None


def _has_finite_loss(subject: Subject, logits: Tensor | None) -> bool:
    """PPO's terms, between the policy and one that has moved a little."""
    if logits is None:
        return True
    logits = logits.flatten(0, 1)
    change = (0.01 * torch.randn_like(logits)).requires_grad_()
    old, new = subject.distribution(logits), subject.distribution(logits + change)
    terms = [new.logp(old.sample()), new.entropy(), old.kl(new)]
    loss = torch.stack([term.mean() for term in terms]).sum()
    return bool(loss.isfinite() and torch.autograd.grad(loss, change)[0].isfinite().all())
