"""Reads RLlib's own fully connected networks as `zoo_fc`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..spaces.parts import Part
from .snapshot import Weights, by_layer

ARCHITECTURE = "FreezableFC"
WHAT_IS_READ = "RLlib's fully connected network (without layer norm or no_final_linear)"


@dataclass(frozen=True)
class Modules:
    """The modules that hold a network's dense layers."""

    actor: str
    policy_head: str
    critic: str | None = None
    value_head: str | None = None
    note: str | None = None


_KNOWN = [
    # The default stack: PPO, APPO, IMPALA and MARWIL; then BC, DQN and SAC.
    Modules("encoder.actor_encoder.net", "pi.net", "encoder.critic_encoder.net", "vf.net"),
    Modules("encoder.encoder.net", "pi.net", "encoder.encoder.net", "vf.net"),
    Modules("_encoder.net", "_pi_head.net"),
    Modules(
        "encoder.net",
        "af.net",
        "encoder.net",
        "vf.net",
        "The source is DQN's: its Q values become logits, so only its greedy actions carry over.",
    ),
    Modules(
        "pi_encoder.net",
        "pi.net",
        note="The source is SAC's, which squashes continuous actions with tanh. Here they are "
        "clipped instead.",
    ),
    # The old stack, with separate and with shared layers.
    Modules("_hidden_layers", "_logits", "_value_branch_separate", "_value_branch"),
    Modules("_hidden_layers", "_logits", "_hidden_layers", "_value_branch"),
    # There, one Box of two axes, or one Discrete with the preprocessor off, gets a wrapper.
    *(
        Modules(tower, "logits_layer", tower, "value_layer")
        for tower in ("flatten.0._hidden_layers", "one_hot.0._hidden_layers")
    ),
]
_LOG_STDS = ("pi.log_std", "_pi_head.log_std", "_append_free_log_std.log_std")
# What the wrapper has for further inputs, or after joining them.
_WIDER_WRAPPER = re.compile(r"cnns\.|(flatten|one_hot)\.[1-9]|post_fc_stack\._hidden_layers")


@dataclass(frozen=True)
class StockFC:
    weights: Weights
    """Under the names of `zoo_fc`."""
    options: dict[str, Any]
    notes: tuple[str, ...]


def read_stock_fc(weights: Weights, model_config: Mapping[str, Any]) -> StockFC | None:
    """None if the weights are of some other network. `model_config` has RLlib's defaults in it."""
    layers = by_layer(weights)

    def dense(module: str | None) -> list[Weights]:
        return [layer for name, layer in layers.items() if f"{name}.".startswith(f"{module}.")]

    fitting = [modules for modules in _KNOWN if dense(modules.actor) and dense(modules.policy_head)]
    if not fitting or any(map(_WIDER_WRAPPER.match, layers)):
        return None
    modules = next((modules for modules in fitting if dense(modules.critic)), fitting[0])
    actor = dense(modules.actor) + dense(modules.policy_head)
    critic = dense(modules.critic) + dense(modules.value_head) if dense(modules.value_head) else []
    if any(layer["weight"].ndim != 2 for layer in actor + critic):  # Convolutions, layer norm.
        return None

    # A head's own hidden layers join its tower, which then is no longer the other head's too.
    head_has_hiddens = len(dense(modules.policy_head)) > 1
    is_shared = modules.actor == modules.critic and bool(critic) and not head_has_hiddens
    renamed = _chain("shared" if is_shared else "actor", "policy_head", actor)
    renamed |= _chain("shared" if is_shared else "critic", "value_head", critic)
    for name in weights.keys() & set(_LOG_STDS):
        renamed["policy_head.log_std"] = weights[name]

    activation = model_config["fcnet_activation"]
    notes = [modules.note] if modules.note else []
    if head_has_hiddens and model_config["head_fcnet_activation"] != activation:
        notes.append(
            f"The source's heads had hidden layers with the activation "
            f"{model_config['head_fcnet_activation']!r}. Here all layers have the same one."
        )
    options = {
        "fcnet_hiddens": [len(layer["weight"]) for layer in actor[:-1]],
        "fcnet_activation": getattr(activation, "__name__", activation),
        "vf_share_layers": is_shared,
        "free_log_std": "policy_head.log_std" in renamed,
    }
    return StockFC(renamed, options, tuple(notes))


def _chain(tower: str, head: str, layers: list[Weights]) -> Weights:
    names = [f"{tower}.layers.{index}" for index in range(len(layers) - 1)] + [head]
    return {
        f"{name}.{key}": array
        for name, layer in zip(names, layers, strict=False)
        for key, array in layer.items()
    }


def first_layers(weights: Weights) -> list[str]:
    """The layers of a `zoo_fc` that read the observation."""
    names = (f"{tower}.layers.0" for tower in ("actor", "critic", "shared"))
    return [name for name in names if f"{name}.weight" in weights]


def absorb_ram_scaling(stock: StockFC, inputs: list[Part], rescaled: list[Part]) -> StockFC:
    """The same function of x, for a network that the old stack fed (x - 128) / 128."""
    columns = np.concatenate([np.full(part.size, part in rescaled) for part in inputs])
    weights = dict(stock.weights)
    for layer in first_layers(weights):
        weight = weights[f"{layer}.weight"]
        weights[f"{layer}.weight"] = np.where(columns, weight / 128, weight)
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] - weight[:, columns].sum(axis=1)
    return replace(stock, weights=weights)
