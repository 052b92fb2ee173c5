"""A memory that lays the last few steps side by side."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from .tower import State


class Stack(nn.Module):
    """Gives the features of the last `steps` steps, oldest first, with zeros before an episode."""

    is_repeatable = True

    def __init__(self, in_features: int, steps: Annotated[int, Field(ge=2)] = 4) -> None:
        super().__init__()
        self.steps = steps
        self.blank: Tensor
        self.register_buffer("blank", torch.zeros(steps - 1, in_features), persistent=False)

    def initial_state(self) -> State:
        return {"earlier": torch.zeros_like(self.blank)}

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        history, time = torch.cat([state["earlier"], inputs], dim=1), inputs.shape[1]
        shifted = [history[:, start : start + time] for start in range(self.steps)]
        return torch.cat(shifted, dim=-1), {"earlier": history[:, time:]}
