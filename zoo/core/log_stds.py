"""The option `log_std_init`, which says how widely a new Gaussian policy explores."""

import torch
from torch import nn

from ..layers.dense import FreeLogStdHead, output_layer
from ..spaces.actions import ActionLayout
from .pointers import PointerHead


@torch.no_grad()
def start_log_stds(head: nn.Module, layout: ActionLayout, log_std: float) -> None:
    """Set the biases from which a new head gives its Gaussians' log-stds."""
    gaussians = [factor for factor in layout.gaussians if factor.distribution is None]
    if not gaussians:
        raise ValueError(
            f"log_std_init is for a Gaussian, and this model has none for {layout.space}: remove "
            "that option."
        )
    for factor in gaussians:
        index = layout.factors.index(factor)
        if isinstance(head, PointerHead):
            pieces = [(score, slice(None)) for score in head.score_heads(index)]
        else:
            pieces = [(head, factor.outputs)]
        for piece, outputs in pieces:
            if (layer := output_layer(piece)) is None or layer.bias is None:
                raise ValueError(
                    "log_std_init needs a policy head that ends in a Dense or a Linear layer with "
                    "a bias. Remove that option, and set the first log-stds in make_policy_head."
                )
            if isinstance(layer, FreeLogStdHead):
                layer.log_std.fill_(log_std)
            else:
                width = len(layer.bias) if layout.is_per_token[index] else factor.width
                layer.bias[outputs].view(-1, width)[:, width // 2 :] = log_std
