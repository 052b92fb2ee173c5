"""Keeps a small file from asking for a huge model."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_BASE_BYTES = 128 * 2**20
# For the first values, their copies while they are drawn, and a trial pass.
_TIMES_THE_WEIGHTS = 8
# Python's own objects for a layer. Without them, a million empty layers would be free.
_BYTES_A_TENSOR = 8192

_MAKERS = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.eye}
_MAKERS |= {torch.arange, torch.linspace, torch.Tensor.new_zeros, torch.Tensor.new_ones}


class OverBudgetError(MemoryError):
    pass


class Budget(TorchFunctionMode):
    """A limit on memory. As a context, it charges each new tensor before its memory is taken."""

    def __init__(self, bytes_of_weights: int) -> None:
        super().__init__()
        self._left = _BASE_BYTES + _TIMES_THE_WEIGHTS * bytes_of_weights

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise OverBudgetError("It asks for far more memory than its weights take.")

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _MAKERS:
            self.spend(_BYTES_A_TENSOR + func(*args, **kwargs | {"device": "meta"}).nbytes)
        return func(*args, **kwargs)
