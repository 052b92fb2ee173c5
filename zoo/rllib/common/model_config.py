"""Finds a network's options in RLlib's model config.

A zoo option wins. Next comes a value in RLlib's own place, if the user and not RLlib put it
there. The network's default is last.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from ...core.options import Options, plain

logger = logging.getLogger(__name__)

ZOO_OPTIONS = "custom_model_config"
SHARE_LAYERS = "vf_share_layers"
MEMORY_WRAPPERS = ("use_lstm", "use_attention")
RECORDED_SPACE = "_observation_space"
"""Among an old-stack model's options, but not one of them: see `offsets`."""

# What `configure` tells a model. Checkpoints store these keys.
KEYWORDS = "_zoo_keywords"
"""In a spec: its keywords. As ZOO_OPTIONS they would replace the user's, search spaces and all."""
KEYWORD_NAMES = "_zoo_keyword_names"
"""Among an old-stack model's options: which of them were its keywords."""
ALGORITHM = "_zoo_algorithm"
SEQUENCES = "_zoo_sequences"
"""Whether DQN, BC or MARWIL has been set up to train on sequences."""
ASKS_FOR_SHARING = "_zoo_asks_for_sharing"
"""Whether the `vf_share_layers` in RLlib's place is the user's."""

MODELV2_DEFAULTS = AlgorithmConfig().model
MODULE_DEFAULTS = asdict(DefaultModelConfig())
_RLLIB_DEFAULTS = MODELV2_DEFAULTS | MODULE_DEFAULTS
# RLlib acts on these itself, outside the model.
_NOT_ABOUT_LAYERS = {"custom_model", "custom_action_dist", "framestack", "dim", ZOO_OPTIONS}


def modelv2_options(
    options_class: type[Options], model_config: Mapping[str, Any], keywords: Mapping[str, Any]
) -> Options:
    """The options of an old-stack model."""
    asked = changed(model_config, MODELV2_DEFAULTS)
    # PPO sets this to False and APPO to True, and a model cannot see its algorithm.
    asked.pop(SHARE_LAYERS, None)
    zoo_options = {**(model_config.get(ZOO_OPTIONS) or {}), **keywords}
    zoo_options.pop(RECORDED_SPACE, None)
    if zoo_options.pop(ASKS_FOR_SHARING, False):
        asked[SHARE_LAYERS] = model_config[SHARE_LAYERS]
    is_configured = zoo_options.pop(KEYWORD_NAMES, None) is not None
    return _merge(options_class, asked, zoo_options, is_configured)


def module_options(
    options_class: type[Options], model_config: Mapping[str, Any], from_spec: bool
) -> Options:
    """The options of an RLModule."""
    asked = dict(model_config)
    for key in (ALGORITHM, SEQUENCES):
        asked.pop(key, None)
    keywords, asks_for_sharing = asked.pop(KEYWORDS, None), asked.pop(ASKS_FOR_SHARING, False)
    if MODULE_DEFAULTS.keys() <= asked.keys():
        # A DefaultModelConfig has every key, asked for or not.
        asked = changed(asked, MODULE_DEFAULTS)
    elif from_spec and asked.get(SHARE_LAYERS) is False and not asks_for_sharing:
        # PPO and APPO add this to every spec, and it looks the same as if the user had.
        del asked[SHARE_LAYERS]
        if options_class.vf_share_layers and ZOO_OPTIONS not in asked and keywords is None:
            logger.warning(
                "This model keeps its shared layers: vf_share_layers=False in a spec may be PPO's "
                "or APPO's own. To choose, and to end this warning, use zoo.configure, or "
                "model_config={'custom_model_config': {'vf_share_layers': ...}}."
            )
    zoo_options = {**(model_config.get(ZOO_OPTIONS) or {}), **(keywords or {})}
    return _merge(options_class, asked, zoo_options, is_configured=keywords is not None)


def refuse_memory_wrappers(settings: Mapping[str, Any]) -> None:
    for key in MEMORY_WRAPPERS:
        if settings.get(key):
            raise ValueError(
                f"{key}=True would put RLlib's own memory on top of a zoo model, where it loses "
                f"the model's state and its mask. Remove {key}, and get memory from zoo_lstm, "
                "with its own options lstm_cell_size, max_seq_len, lstm_use_prev_action and "
                "lstm_use_prev_reward, or from zoo_attention."
            )


def _merge(
    options_class: type[Options],
    asked: dict[str, Any],
    zoo_options: dict[str, Any],
    is_configured: bool,
) -> Options:
    refuse_memory_wrappers(asked | zoo_options)
    # All policies share one dict. `configure` has refused what can be meant for none of them.
    others = [name for name in zoo_options if is_configured and name not in options_class.types()]
    zoo_options = {name: value for name, value in zoo_options.items() if name not in others}
    for_rllib = {
        key: asked.pop(key)
        for key in list(asked)
        if key in _RLLIB_DEFAULTS and key not in options_class.types()
    }
    options = options_class.parse(asked | zoo_options)
    ignored = others + [
        key
        for key in changed(for_rllib, _RLLIB_DEFAULTS)
        if key not in _NOT_ABOUT_LAYERS and not key.startswith("_")
    ]
    if ignored:
        logger.warning(
            "The model config sets %s, which this zoo model does not use. Its options are: %s.",
            ", ".join(ignored),
            ", ".join(options_class.types()),
        )
    return options


def changed(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in defaults or plain(value) != defaults[key]
    }


def as_dict(model_config: Any) -> dict[str, Any]:
    return vars(model_config) if is_dataclass(model_config) else model_config or {}
