"""What to tell of a network before it trains: what it will cost, and what of it will not run."""

import logging
from collections.abc import Sequence

from torch.nn.modules.batchnorm import _BatchNorm

from ..layers.inputs import Inputs
from ..layers.pretrained import pretrained_in
from ..spaces.actions import ActionLayout
from ..spaces.flat_actions import FEWER_OUTPUTS, action_label
from ..spaces.parts import FEWER_INPUTS
from ..spaces.tables import Table
from .network import Network

logger = logging.getLogger(__name__)

_MANY_VALUES = 50_000
_PPO_BATCH = 4000

_NEVER_CALLED = {
    "forward": "Compute in the towers that make_actor and make_critic return",
    "custom_loss": "Return the loss from extra_losses(self, steps)",
    "metrics": "Return them from extra_metrics(self, steps)",
}


def warn_of_unused_methods(network_class: type[Network]) -> None:
    for name, advice in _NEVER_CALLED.items():
        method = getattr(network_class, name, None)
        if callable(method) and method is not getattr(Network, name, None):
            logger.warning(
                "%s.%s is never called when RLlib trains or acts. %s.",
                network_class.__name__,
                name,
                advice,
            )


def warn_of_blank_batch_norms(network: Network) -> None:
    fetched = tuple(f"{name}." for name in pretrained_in(network))
    for name, layer in network.named_modules():
        is_blank = isinstance(layer, _BatchNorm) and layer.num_batches_tracked == 0
        is_blank = is_blank and not name.startswith(fetched)
        if is_blank and layer.affine and not any(p.requires_grad for p in layer.parameters()):
            logger.warning(
                "The batch norm %s is frozen before it has any statistics, and will learn none. "
                "Unless you load weights into it, fix only its scale and shift, with affine=False.",
                name,
            )


def warn_of_wide_parts(inputs: Inputs, actions: ActionLayout) -> None:
    wide = [
        *((part, f"The observation entry {part.name!r}", FEWER_INPUTS) for part in inputs),
        *(
            (part, action_label(given), FEWER_OUTPUTS)
            for part, given in zip(actions.parts, actions.given_parts, strict=True)
        ),
    ]
    for part, label, advice in wide:
        if part.is_categorical and not part.is_previous and part.size >= _MANY_VALUES:
            logger.warning(
                "%s takes %s numbers a step. That is %.1f GiB of memory for each copy of PPO's "
                "default batch of %s, and %.1f GiB to train a layer of 256 units on them. %s",
                label,
                f"{part.size:,}",
                part.size * 4 * _PPO_BATCH / 2**30,
                f"{_PPO_BATCH:,}",
                part.size * 4 * 256 * 4 / 2**30,  # With its gradient, and Adam's two moments.
                advice,
            )


def warn_of_likely_masks(inputs: Inputs, tables: Sequence[Table], actions: ActionLayout) -> None:
    """Warn of an input that looks like a mask, unless it flags rows, nodes or edges."""
    flags = [table.present for table in tables]
    flags += [part for table in tables if table.holds_links for part in table.parts]
    for part in inputs:
        is_like_one = "mask" in part.name.lower() and part.raw_size == sum(actions.choice_sizes)
        if is_like_one and not part.is_previous and part not in flags:
            logger.warning(
                "The observation entry %r looks like an action mask, but is only an input. "
                "To have it forbid actions, set mask_key=%r.",
                part.name,
                part.name,
            )
