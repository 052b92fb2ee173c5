"""The description of a model, from which it is built the same in every release."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, Self

import tree

from .network import Network
from .options import Options


@dataclass(frozen=True)
class ModelSpec:
    """A model as plain data: its network, every option, and the algorithm that it serves.

    The options include memory, the previous steps that it reads, and the scaling of its actions.
    """

    network_class: type[Network]
    options: Options
    algorithm: str | None = ""
    """Empty for a model on its own. None if RLlib runs it and has not said under which."""
    is_configured: bool = False
    """Whether `zoo.configure` set it up, and so added the zoo's connectors and callbacks."""
    draws_sequences: bool = False
    """Whether DQN, BC or MARWIL has been set up to train on sequences."""
    dueling: bool = False
    """Whether DQN adds the value head's output to the policy head's."""
    final_epsilon: float = 0.0
    """Where DQN's schedule of exploration ends."""
    twin_q: bool = False
    """Whether SAC has two critics."""

    def __post_init__(self) -> None:
        if self.algorithm is None and self.options.acted_on("normalize_values"):
            raise ValueError(
                "normalize_values needs the zoo's learner. Set the model with "
                "zoo.configure(config, name), or remove the option."
            )

    @classmethod
    def read(
        cls,
        network_class: type[Network],
        options: Mapping[str, Any],
        defaults: Mapping[str, Any] | None = None,
        **training: Any,
    ) -> Self:
        """Complete the options that were given or stored, as the model's own release did.

        `defaults` are what `current_defaults` gave when the model was made. An option that they
        lack is newer than the model, or the model was stored without any. It then gets the value
        that its field declares as `metadata={"was": value}`, or else its default.
        """
        today, implied = current_defaults(network_class), {}
        for field in fields(network_class.Options):
            if defaults and field.name in defaults:
                value = defaults[field.name]
            else:
                value = field.metadata.get("was", MISSING)
            if value is not MISSING and value != today.get(field.name, MISSING):
                implied[field.name] = value
        if options.get("critic_keys"):  # That implies separate towers, whatever the default.
            implied.pop("vf_share_layers", None)
        for name in network_class.Options.unused({**implied, **options}):
            implied.pop(name, None)
        values = {**implied, **options}
        if training.get("algorithm") == "SAC":  # It trains its actor and its critics apart.
            values["vf_share_layers"] = False
        return cls(network_class, network_class.Options.parse(values), **training)

    @property
    def is_off_policy(self) -> bool:
        return self.algorithm in ("DQN", "SAC")

    @property
    def imitates(self) -> bool:
        return self.algorithm in ("BC", "MARWIL")


def current_defaults(network_class: type[Network]) -> dict[str, Any]:
    """Return this release's default for each option. One that is code stays with its class."""
    # A script's class that was unpickled has a copy of MISSING, so `is` would not know it.
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in fields(network_class.Options)
    }
    return {name: value for name, value in defaults.items() if _is_data(value)}


def _is_data(value: Any) -> bool:
    return all(type(leaf) in (type(None), bool, int, float, str) for leaf in tree.flatten(value))
