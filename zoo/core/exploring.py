"""How DQN explores."""

import torch
from torch import Tensor

from ..spaces.actions import ILLEGAL_LOGIT


def epsilon_greedy(scores: Tensor, epsilon: float) -> Tensor:
    """The best action, or with this chance any legal one."""
    explores = torch.rand_like(scores[..., :1]) < epsilon
    at_random = torch.rand_like(scores).masked_fill(scores == ILLEGAL_LOGIT, -1)
    return torch.where(explores, at_random, scores).argmax(dim=-1)
