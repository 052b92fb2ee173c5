"""The fast paths of a learner's optimizers."""

import math
from typing import Any

from torch import Tensor

from . import gate


def fuse_adam(learner: Any, module_id: str) -> None:
    """Have a module's optimizers use torch's fused kernel."""
    if not gate.is_on("fused Adam"):
        return
    for _, optimizer in learner.get_optimizers_for_module(module_id):
        for group in optimizer.param_groups:
            if all(x.is_floating_point() and x.is_contiguous() for x in group["params"]):
                group["fused"] = True


def step_if_finite(learner: Any, gradients: dict[Any, Tensor]) -> bool:
    """Apply the gradients if one sum shows them finite, and return whether it did.

    RLlib tests each number of each of them twice.
    """
    if not gate.is_on("gradient check") or learner._lr_scheduler_classes or learner._grad_scalers:
        return False
    for reference, gradient in gradients.items():
        learner._params[reference].grad = gradient
    # Under `log_gradients`, RLlib may leave gradients out of the dict, and still apply them.
    if not math.isfinite(sum(x.grad.sum() for x in learner._params.values() if x.grad is not None)):
        return False
    for optimizer in learner._named_optimizers.values():
        optimizer.step()
    return True
