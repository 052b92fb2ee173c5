"""Reads RLlib's own networks as `zoo_fc`, `zoo_lstm` and `zoo_cnn`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..spaces.parts import Part
from .snapshot import Unknown, Weights, by_layer

FULLY_CONNECTED = "FreezableFC"
WHAT_IS_READ = (
    "RLlib's fully connected network (without layer norm or no_final_linear), use_lstm over that, "
    "and the default stack's CNN"
)


@dataclass(frozen=True)
class Modules:
    """The modules that hold a network's layers."""

    actor: str
    policy_head: str
    critic: str | None = None
    value_head: str | None = None
    note: str | None = None
    lstms: tuple[str, ...] = ()
    """The actor's, and the critic's if it has its own."""


@dataclass(frozen=True)
class Parts:
    """The layers in those modules."""

    actor: list[Weights]
    policy_head: list[Weights]
    critic: list[Weights]
    value_head: list[Weights]
    is_shared: bool
    log_std: Any

    @property
    def towers(self) -> list[str]:
        return ["shared"] if self.is_shared else ["actor", "critic"][: 1 + bool(self.value_head)]

    def named(self, stack: str) -> Weights:
        """Return the weights under the zoo's names, with `stack` as the list inside a tower.

        In a head of several layers, activations count.
        """
        layers: dict[str, Weights] = {}
        for tower, tower_layers in zip(self.towers, [self.actor, self.critic], strict=False):
            layers |= {
                f"{tower}.{stack}.{index}": layer for index, layer in enumerate(tower_layers)
            }
        last = {} if self.log_std is None else {"log_std": self.log_std}
        policy_head = [*self.policy_head[:-1], self.policy_head[-1] | last]
        for head, tower_layers in [("policy_head", policy_head), ("value_head", self.value_head)]:
            layers |= {
                f"{head}.{2 * i}" if tower_layers[1:] else head: x
                for i, x in enumerate(tower_layers)
            }
        return {f"{name}.{key}": x for name, layer in layers.items() for key, x in layer.items()}


_WRAPPED = "flatten.0._hidden_layers", "one_hot.0._hidden_layers"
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
    *(Modules(tower, "logits_layer", tower, "value_layer") for tower in _WRAPPED),
    # With use_lstm: the default stack's two forms, and the old stack's, which is always shared.
    Modules(
        "encoder.actor_encoder.tokenizer",
        "pi.net",
        "encoder.critic_encoder.tokenizer",
        "vf.net",
        lstms=("encoder.actor_encoder.lstm", "encoder.critic_encoder.lstm"),
    ),
    Modules(
        "encoder.encoder.tokenizer",
        "pi.net",
        "encoder.encoder.tokenizer",
        "vf.net",
        lstms=("encoder.encoder.lstm",),
    ),
    *(
        Modules(tower, "_logits_branch", tower, "_value_branch", lstms=("lstm",))
        for tower in ("_hidden_layers", *_WRAPPED)
    ),
]
_LOG_STDS = ("pi.log_std", "_pi_head.log_std", "_append_free_log_std.log_std")
# What the wrapper has for further inputs, or after joining them.
_WIDER_WRAPPER = re.compile(r"cnns\.|(flatten|one_hot)\.[1-9]|post_fc_stack\._hidden_layers")


@dataclass(frozen=True)
class Stock:
    architecture: str
    weights: Weights
    """Under the names of that zoo model."""
    options: dict[str, Any]
    notes: tuple[str, ...]


def read_stock(weights: Weights, model_config: Mapping[str, Any]) -> Stock | None:
    """Read the layers of RLlib's default network, or return None for any other network.

    `model_config` has RLlib's defaults in it.
    """
    layers = by_layer(weights)

    def inside(module: str | None) -> list[Weights]:
        return [layer for name, layer in layers.items() if f"{name}.".startswith(f"{module}.")]

    fitting = [
        modules
        for modules in _KNOWN
        if all(map(inside, [modules.actor, modules.policy_head, *modules.lstms[:1]]))
    ]
    if not fitting or any(map(_WIDER_WRAPPER.match, layers)):
        return None
    modules = next((modules for modules in fitting if inside(modules.critic)), fitting[0])
    parts = Parts(
        inside(modules.actor),
        inside(modules.policy_head),
        inside(modules.critic),
        inside(modules.value_head),
        is_shared=modules.actor == modules.critic and bool(inside(modules.value_head)),
        log_std=next((weights[name] for name in _LOG_STDS if name in weights), None),
    )
    axes = {layer["weight"].ndim for layer in parts.actor + parts.critic}
    if any(layer["weight"].ndim != 2 for layer in parts.policy_head + parts.value_head):
        return None
    if modules.lstms and axes == {2}:
        stock = _as_lstm(parts, [x for name in modules.lstms for x in inside(name)], model_config)
    elif not modules.lstms and axes == {2}:
        stock = _as_fc(parts, model_config)
    elif not modules.lstms and axes == {4}:
        stock = _as_cnn(parts, model_config)
    else:  # Layer norm, or convolutions that no zoo model has.
        return None
    options = stock.options | {
        "free_log_std": parts.log_std is not None,
        "normalize_observations": False,
    }
    return replace(stock, options=options, notes=(*filter(None, [modules.note]), *stock.notes))


def _as_fc(parts: Parts, model_config: Mapping[str, Any]) -> Stock:
    # A head's own hidden layers join its tower, which then is no longer the other head's too.
    head_has_hiddens = len(parts.policy_head) > 1
    joined = replace(
        parts,
        actor=parts.actor + parts.policy_head[:-1],
        policy_head=parts.policy_head[-1:],
        critic=parts.critic + parts.value_head[:-1],
        value_head=parts.value_head[-1:],
        is_shared=parts.is_shared and not head_has_hiddens,
    )
    options = _dense_options(joined, model_config) | {"vf_share_layers": joined.is_shared}
    in_towers, in_heads = options["fcnet_activation"], model_config.get("head_fcnet_activation")
    if head_has_hiddens and in_heads != model_config["fcnet_activation"]:
        options["fcnet_activation"] = Unknown(
            f"{in_towers}, and {in_heads} in the heads",
            f"The source has the activation {in_towers!r}, but {in_heads!r} in the hidden layers "
            "of its heads. A zoo model has one for all, and so cannot act as the source did. To "
            "start from these weights all the same, give fcnet_activation, and freeze nothing.",
        )
    return Stock(FULLY_CONNECTED, joined.named("layers"), options, ())


def _as_lstm(parts: Parts, lstms: list[Weights], model_config: Mapping[str, Any]) -> Stock:
    weights = parts.named("layers")
    for tower, lstm in zip(parts.towers, lstms, strict=False):
        weights |= {f"{tower}.lstm.{key}": array for key, array in lstm.items()}
    # The default stack has these settings too, but leaves their work to connectors.
    reads_more = lstms[0]["weight_ih_l0"].shape[1] > len(parts.actor[-1]["weight"])
    options = _dense_options(parts, model_config) | {
        "convolve_grey": False,
        "lstm_cell_size": lstms[0]["weight_hh_l0"].shape[1],
        "lstm_use_prev_action": reads_more and model_config["lstm_use_prev_action"],
        "lstm_use_prev_reward": reads_more and model_config["lstm_use_prev_reward"],
    }
    note = "The source has one encoder and one LSTM for both heads. Each tower gets a copy."
    return Stock("SeparateLSTM", weights, options, (note,) * parts.is_shared)


def _as_cnn(parts: Parts, model_config: Mapping[str, Any]) -> Stock:
    hiddens = [len(layer["weight"]) for layer in parts.policy_head[:-1]]
    options = {
        "conv_filters": model_config["conv_filters"],
        "conv_activation": model_config["conv_activation"],
        "head_fcnet_hiddens": hiddens,
        **({"head_fcnet_activation": model_config["head_fcnet_activation"]} if hiddens else {}),
        "vf_share_layers": parts.is_shared,
        "normalize_raw_images": False,
    }
    return Stock("PlainCNN", parts.named("stacks.0.convs"), options, ())


def _dense_options(parts: Parts, model_config: Mapping[str, Any]) -> dict[str, Any]:
    activation = model_config["fcnet_activation"]
    return {
        "fcnet_hiddens": [len(layer["weight"]) for layer in parts.actor],
        "fcnet_activation": getattr(activation, "__name__", activation),
    }


def first_layers(weights: Weights) -> list[str]:
    """Return the layers of a `zoo_fc` that read the observation."""
    names = (f"{tower}.layers.0" for tower in ("actor", "critic", "shared"))
    return [name for name in names if f"{name}.weight" in weights]


def absorb_ram_scaling(stock: Stock, inputs: list[Part], rescaled: list[Part]) -> Stock:
    """Move the old stack's scaling of Atari's RAM, (x - 128) / 128, into the first layers."""
    columns = np.concatenate([np.full(part.size, part in rescaled) for part in inputs])
    weights = dict(stock.weights)
    for layer in first_layers(weights):
        weight = weights[f"{layer}.weight"]
        weights[f"{layer}.weight"] = np.where(columns, weight / 128, weight)
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] - weight[:, columns].sum(axis=1)
    return replace(stock, weights=weights)
