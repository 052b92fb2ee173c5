"""A memory that attends to the latest steps."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from .dense import Dense


class Attention(nn.Module):
    """A transformer over `[batch, time, features]`. Its state is what each block read earlier.

    The keys and values of those steps are worked out anew, so their weights learn from them too.
    """

    is_repeatable = True

    def __init__(
        self,
        in_features: int,
        size: PositiveInt,
        window: Annotated[int, Field(ge=2)],
        heads: PositiveInt,
        blocks: PositiveInt,
    ) -> None:
        super().__init__()
        self.size, self.window = size, window
        self.project = Dense(in_features, size)
        self.blocks = nn.ModuleList(Block(size, heads, window) for _ in range(blocks))
        self.norm = nn.LayerNorm(size)

    @staticmethod
    def require_equal_heads(size: int, heads: int) -> None:
        if size % heads:
            raise ValueError(
                f"The heads share attention_dim={size} between them: make it a multiple of "
                f"attention_num_heads={heads}."
            )

    def initial_state(self) -> dict[str, Tensor]:
        zeros, earlier = self.norm.weight.new_zeros, self.window - 1
        return {"cache": zeros(len(self.blocks), earlier, self.size), "filled": zeros(earlier)}

    def forward(self, inputs: Tensor, state: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        steps, time = self.project(inputs), inputs.shape[1]
        filled = nn.functional.pad(state["filled"], (0, time), value=1)
        places = torch.arange(filled.shape[1], device=inputs.device)
        ages = places[-time:, None] - places
        # A step always sees itself, so no row of scores is all hidden.
        is_hidden = (ages < 0) | (ages >= self.window) | (filled[:, None, None] < 0.5)
        ages, caches = ages.clamp(0, self.window - 1), []
        for block, cache in zip(self.blocks, state["cache"].unbind(1), strict=True):
            history = torch.cat([cache, steps], dim=1)
            caches.append(history[:, time:])
            steps = block(history, ages, is_hidden)
        return self.norm(steps), {"cache": torch.stack(caches, dim=1), "filled": filled[:, time:]}


class Block(nn.Module):
    """Attention, then two dense layers. Each reads a layer norm, and adds to its input."""

    is_repeatable = True

    def __init__(self, size: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(size)
        self.query, self.value, self.merge = (nn.Linear(size, size) for _ in range(3))
        self.key = nn.Linear(size, size, bias=False)  # A bias would move all scores alike.
        self.age_keys = nn.Parameter(torch.randn(heads, size // heads, window))
        self.mlp = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size)
        )

    def forward(self, history: Tensor, ages: Tensor, is_hidden: Tensor) -> Tensor:
        """Attend to `history`, whose step j was `ages[i, j]` steps before the new step i."""
        time, normed = ages.shape[0], self.norm(history)
        queries = self.by_head(self.query(normed[:, -time:]))
        keys, values = self.by_head(self.key(normed)), self.by_head(self.value(normed))
        by_content = queries @ keys.mT
        by_age = (queries @ self.age_keys).gather(-1, ages.expand_as(by_content))
        scores = (by_content + by_age) / math.sqrt(queries.shape[-1])
        read = scores.masked_fill(is_hidden, -math.inf).softmax(-1) @ values
        steps = history[:, -time:] + self.merge(read.transpose(1, 2).flatten(2))
        return steps + self.mlp(steps)

    def by_head(self, steps: Tensor) -> Tensor:
        return torch.unflatten(steps, -1, (self.heads, -1)).transpose(1, 2)
