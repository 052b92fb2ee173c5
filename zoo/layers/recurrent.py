"""Recurrent layers over `[batch, time, features]`, with the state as a dict."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from .tower import State


class LSTM(nn.LSTM):
    """One LSTM layer of `size` units, whose state has the keys "h" and "c"."""

    is_repeatable = True

    def __init__(self, in_features: int, size: PositiveInt) -> None:
        super().__init__(in_features, size, batch_first=True)

    @property
    def size(self) -> int:
        return self.hidden_size

    def initial_state(self) -> State:
        return {key: next(self.parameters()).new_zeros(self.size) for key in ("h", "c")}

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:  # type: ignore[override]
        h, c = state["h"], state["c"]
        if _is_one_step_on_a_cpu(inputs):
            h, c = torch.lstm_cell(inputs[:, 0], (h, c), *self.all_weights[0])
            return h[:, None], {"h": h, "c": c}
        outputs, (h, c) = super().forward(inputs, (h[None].contiguous(), c[None].contiguous()))
        return outputs, {"h": h[0], "c": c[0]}


class GRU(nn.GRU):
    """One GRU layer of `size` units, whose state has the key "h"."""

    is_repeatable = True

    def __init__(self, in_features: int, size: PositiveInt) -> None:
        super().__init__(in_features, size, batch_first=True)

    @property
    def size(self) -> int:
        return self.hidden_size

    def initial_state(self) -> State:
        return {"h": next(self.parameters()).new_zeros(self.size)}

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:  # type: ignore[override]
        if _is_one_step_on_a_cpu(inputs):
            h = torch.gru_cell(inputs[:, 0], state["h"], *self.all_weights[0])
            return h[:, None], {"h": h}
        outputs, h = super().forward(inputs, state["h"][None].contiguous())
        return outputs, {"h": h[0]}


def _is_one_step_on_a_cpu(inputs: Tensor) -> bool:
    """Return whether to use the cell: the kernel for sequences is slow to start on a CPU."""
    return inputs.is_cpu and inputs.shape[1] == 1
