"""The probabilities with which an actor explores, in the form that gymnasium's spaces take."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import MultiBinary
from numpy.typing import NDArray
from torch import Tensor

from ..core.actions import Actions
from ..spaces.actions import ILLEGAL_LOGIT
from ..spaces.flat_actions import is_continuous
from ..spaces.parts import Part, nest
from .actor import Actor


def marginals_of(actor: Actor, logits: Tensor | None) -> list[Tensor]:
    """Return each choice's probabilities, with a batch axis."""
    actions, spec = actor.actions, actor.policy and actor.policy.spec
    if not actions.choices:
        raise ValueError(
            f"Probabilities are for discrete actions, and this policy acts in {actions.space}. To "
            "see its spread, sample some actions with act(observation, explore=True)."
        )
    if logits is not None and spec and spec.algorithm == "DQN":
        return _epsilon_greedy(actions, logits.double(), spec.final_epsilon)
    if logits is None or logits.shape[-1] != actions.num_outputs:
        raise ValueError(
            f"A {type(actor.selector.model).__name__} gives no logits for {actions.space}. Move "
            "its weights into a zoo model, with zoo.configure(config, name, weights=...)."
        )
    return actions.distribution(logits.double()).marginals()


def by_part(actions: Actions, marginals: list[NDArray[Any]]) -> Any:
    """Nest the choices' probabilities like the action. A Box of floats has None."""
    remaining = iter(marginals)
    return nest(actions.space, (_of_part(part, remaining) for part in actions.given_parts))


def _of_part(part: Part, marginals: Iterator[NDArray[Any]]) -> Any:
    if is_continuous(part.space):
        return None
    if isinstance(part.space, MultiBinary):
        ones = np.stack([x[..., 1] for x in islice(marginals, part.raw_size)], axis=-1)
        return ones.reshape(*ones.shape[:-1], *part.raw_shape)
    return _tuples(part.raw_shape, marginals)


def _tuples(shape: tuple[int, ...], marginals: Iterator[NDArray[Any]]) -> Any:
    if not shape:
        return next(marginals)
    return tuple(_tuples(shape[1:], marginals) for _ in range(shape[0]))


def _epsilon_greedy(actions: Actions, scores: Tensor, epsilon: float) -> list[Tensor]:
    is_legal = (scores != ILLEGAL_LOGIT).double()
    best = torch.zeros_like(scores).scatter(-1, scores.argmax(-1, keepdim=True), 1)
    joint = (1 - epsilon) * best + epsilon * is_legal / is_legal.sum(-1, keepdim=True)
    table = joint.reshape(len(joint), *actions.choice_sizes, 1)
    return [table.movedim(axis, 1).flatten(2).sum(2) for axis in range(1, table.dim() - 1)]
