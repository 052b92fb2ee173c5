"""Tells whether this process trains together with others through torch.distributed."""

import torch.distributed


def is_distributed() -> bool:
    """Return whether this process has joined a process group, as one of several learners does."""
    # A build of torch without the distributed package has only `is_available`.
    return torch.distributed.is_available() and torch.distributed.is_initialized()
