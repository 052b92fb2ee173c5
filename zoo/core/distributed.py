"""What a model needs when several learners train it together through torch.distributed."""

from collections.abc import Iterable

import torch.distributed
from torch import Tensor


def is_distributed() -> bool:
    """Return whether this process has joined a process group, as one of several learners does."""
    # A build of torch without the distributed package has only `is_available`.
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def sum_over_learners(total: Tensor) -> Tensor:
    """Add every other learner's tensor to this one, in place, and return it."""
    if is_distributed():
        torch.distributed.all_reduce(total)
    return total


def with_zero_gradients(tensor: Tensor, unused: Iterable[Tensor]) -> Tensor:
    """Return the same tensor, with a gradient of zero for what it does not depend on.

    With several learners, DDP waits for every parameter's gradient.
    """
    links = [x.flatten()[:0] for x in unused if x.requires_grad] if torch.is_grad_enabled() else []
    return torch.cat([tensor.flatten(), *links]).view_as(tensor) if links else tensor
