"""Takes the chance out of a torch model's passes."""

import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

_MODAL_LAYERS = _DropoutNd, _NormBase, nn.RNNBase, nn.MultiheadAttention, nn.RReLU
_DROPOUTS = {
    function
    for holder in (functional, torch)
    for name, function in vars(holder).items()
    if "dropout" in name and not name.startswith(("_", "native")) and inspect.isroutine(function)
}


def seed_everything(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def evaluation_mode(model: Any, everything: bool) -> Iterator[None]:
    """Hold layers in evaluation mode, though RLlib or the model calls `train()` in each pass."""
    modules = model.modules() if isinstance(model, nn.Module) else []
    held = [module for module in modules if everything or isinstance(module, _MODAL_LAYERS)]
    for module in held:
        vars(module).update(training=False, train=lambda mode=True, module=module: module)
    try:
        with _WithoutDropout():
            yield
    finally:
        for module in held:
            vars(module).pop("train", None)


class _WithoutDropout(TorchFunctionMode):
    """Switches off dropout that is a function call, and no layer."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS:
            return args[0] if args else kwargs["input"]
        if func is functional.scaled_dot_product_attention and "dropout_p" in kwargs:
            kwargs["dropout_p"] = 0.0
        return func(*args, **kwargs)
