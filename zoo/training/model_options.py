"""The model options of `zoo.make_config` and `zoo.imitate`. docs/training.md explains them."""

from collections.abc import Mapping
from typing import Any

from ..registry import is_tensorflow, lookup
from ..spaces.flat_actions import is_continuous
from ..spaces.parts import Space

# A user who gives one of these means both towers.
_OF_LAYERS = ("fcnet_hiddens", "fcnet_activation", "trunk", "vf_share_layers")


def options_for(
    model: str, algorithm: str, action_space: Space, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Return those of the options for small budgets that this model has a use for."""
    options: dict[str, Any] = {
        "fcnet_hiddens": [64, 64] if algorithm == "PPO" else [256, 256],
        "fcnet_activation": "tanh" if algorithm == "PPO" else "relu",
        "lstm_cell_size": 64,
    }
    is_gaussian = given.get("action_distribution", "gaussian") == "gaussian"
    if algorithm == "PPO" and is_continuous(action_space) and is_gaussian:
        options["free_log_std"] = True
    if algorithm == "PPO" and not any(given.get(name) is not None for name in _OF_LAYERS):
        options["critic_trunk"] = "normed"
    if not is_tensorflow(model):
        options["normalize_observations"] = True
    options_class = lookup(model).Options
    unused = options_class.unused(options | dict(given))
    return {
        name: value
        for name, value in options.items()
        if options_class.has_zoos_default(name) and name not in unused
    }
