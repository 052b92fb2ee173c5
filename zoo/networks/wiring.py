"""A network wired to its spaces: all that the adapters for RLlib's interfaces have in common."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from torch import Tensor, nn

from ..options import Options
from ..spaces.actions import Actions
from ..spaces.masks import find_mask
from ..spaces.parts import Space, observation_parts
from ..spaces.previous import previous_columns, previous_parts
from ..weights.freezing import freeze_layers
from .base import Network
from .inputs import Inputs, encode
from .masking import apply_mask, read_mask


class Wiring:
    """Builds a network for two spaces, reads its inputs, and finishes its logits."""

    def __init__(
        self,
        network_class: type[Network],
        observation_space: Space,
        action_space: Space,
        options: Options,
    ) -> None:
        parts = observation_parts(observation_space)
        self.actions = Actions(action_space)
        self.mask = find_mask(observation_space, options.mask_key, self.actions)
        self.previous_columns = previous_columns(options, action_space)
        if self.mask:
            parts = [part for part in parts if not self.mask.holds(part.path)]
        _require_distinct_inputs(Inputs(parts), observation_space)
        if options.free_log_std and not isinstance(action_space, spaces.Box):
            raise ValueError(
                f"free_log_std needs a Box action space, not {action_space}: remove that option."
            )

        inputs = Inputs([*parts, *previous_parts(self.previous_columns)])
        self.network = network_class(inputs, self.actions.num_outputs, options)
        _require_layers_in_towers(self.network)
        if options.freeze is not None:
            freeze_layers(self.network, options.freeze)

    def lend_layers(self, adapter: nn.Module) -> None:
        """Make the towers and heads the adapter's own, so that their names have no prefix."""
        for name, layer in self.network.named_children():
            adapter.add_module(name, layer)

    def read(
        self, observation: Any, previous: Mapping[str, Any], batch_axes: int
    ) -> dict[str, Tensor]:
        """The network's `x`. `previous` holds the `previous_columns`."""
        return {
            part.name: encode(part, previous if part.is_previous else observation, batch_axes)
            for part in self.network.inputs
        }

    def finish(self, logits: Tensor, observation: Any) -> Tensor:
        """Clamp the log-stds and apply the mask."""
        # Half precision cannot hold an illegal action's logit.
        logits = logits.float()
        if self.actions.gaussians:
            limit = logits.new_tensor(self.actions.limits)
            logits = logits.clamp(-limit, limit)
        if self.mask:
            flags = read_mask(self.mask, observation, batch_axes=logits.dim() - 1)
            logits = apply_mask(logits, flags, self.actions)
        return logits


def _require_distinct_inputs(inputs: Inputs, space: Space) -> None:
    if not inputs.size:
        raise ValueError(
            f"The observation {space} leaves the network nothing to read: a mask is never an "
            "input. Add an entry that describes the state."
        )
    [(name, count)] = Counter(part.name for part in inputs).most_common(1)
    if count > 1:
        raise ValueError(f"Two observation entries have the path {name!r}: rename one of them.")


def _require_layers_in_towers(network: Network) -> None:
    strays = [name for name in network.state_dict() if "." not in name]
    if strays:
        raise ValueError(
            f"{type(network).__name__} holds {strays} itself, where RLlib would neither train nor "
            "save them. Move them into a tower."
        )
