"""Writes a model's spec into RLlib's model config, and reads it from there.

A zoo option wins. Next comes a value in RLlib's own place, if the user and not RLlib put it
there. Last is the default that the model was made with. A model config with no stored spec is
a string's, a hand-written RLModuleSpec's, or that of release 0.1.0 or 0.2.0, and keeps their rules.
"""

import logging
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from ...core.network import Network
from ...core.options import plain
from ...core.spec import ModelSpec, current_defaults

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
"""Among an old-stack model's options: see `with_keywords`."""
SPEC = "_zoo_spec"
"""The model's name, its algorithm and its defaults: see `stored_spec`."""
ALGORITHM = "_zoo_algorithm"
"""The algorithm of a model that has no SPEC: a user's ModelV2, or an earlier release's model."""
SEQUENCES = "_zoo_sequences"
"""Whether DQN, BC or MARWIL has been set up to train on sequences."""
ASKS_FOR_SHARING = "_zoo_asks_for_sharing"
"""Whether the `vf_share_layers` in RLlib's place is the user's."""

MODELV2_DEFAULTS = AlgorithmConfig().model
MODULE_DEFAULTS = asdict(DefaultModelConfig())
_RLLIB_DEFAULTS = MODELV2_DEFAULTS | MODULE_DEFAULTS
# RLlib acts on these itself, outside the model.
_NOT_ABOUT_LAYERS = {"custom_model", "custom_action_dist", "framestack", "dim", ZOO_OPTIONS}
# What these algorithms add to every module's model config. The first key is theirs alone.
_ALGORITHM_SETTINGS: dict[str | None, tuple[str, ...]] = {
    "DQN": ("dueling", "double_q", "epsilon", "num_atoms", "std_init", "v_max", "v_min"),
    "SAC": ("twin_q",),
}


def stored_spec(network_class: type[Network], algorithm: str = "") -> dict[str, Any]:
    """Return the entry that fixes a new model's algorithm and defaults in every checkpoint.

    It goes into a module's model config, or among an old-stack model's options. The options that
    were given stay where they are, so that Tune can search them.
    """
    # As pairs, since RLlib would merge one policy's dict into another's.
    defaults = tuple(current_defaults(network_class).items())
    return {SPEC: {"model": network_class.__name__, "algorithm": algorithm, "defaults": defaults}}


def algorithm_in(model_config: Mapping[str, Any]) -> str | None:
    """Return the algorithm that a module serves, as `ModelSpec.algorithm` has it."""
    if stated := _stated_algorithm(model_config):
        return stated
    for algorithm, (own_key, *_) in _ALGORITHM_SETTINGS.items():
        if own_key in model_config:
            return algorithm
    return "" if SPEC in model_config else None


def with_keywords(
    users: dict[str, Any], keywords: dict[str, Any], implied: dict[str, Any]
) -> dict[str, Any]:
    """Return an old-stack model's options, as `zoo.configure` writes them.

    KEYWORD_NAMES lists the keywords, so that a second call can take them out. Its last item holds
    what the zoo has worked out itself: `Tuner.restore` refuses a config whose keys differ from
    those that an earlier release gave the experiment, and does not look into a list.
    """
    return users | keywords | {KEYWORD_NAMES: [*keywords, implied]}


def without_keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's own among the options that `zoo.configure` has written."""
    ours = [*options[KEYWORD_NAMES], KEYWORD_NAMES, ASKS_FOR_SHARING, SPEC]
    return {name: value for name, value in options.items() if name not in ours}


def modelv2_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return an old-stack model's `custom_model_config`, with the implied options in place."""
    implied = next((x for x in options.get(KEYWORD_NAMES, ()) if isinstance(x, dict)), {})
    return {**options, **implied}


def modelv2_spec(
    network_class: type[Network], model_config: Mapping[str, Any], keywords: Mapping[str, Any]
) -> ModelSpec:
    """Return the spec of an old-stack model."""
    asked = changed(model_config, MODELV2_DEFAULTS)
    # PPO sets this to False and APPO to True, whether or not the user has asked.
    asked.pop(SHARE_LAYERS, None)
    zoo_options = modelv2_options({**(model_config.get(ZOO_OPTIONS) or {}), **keywords})
    zoo_options.pop(RECORDED_SPACE, None)
    if zoo_options.pop(ASKS_FOR_SHARING, False):
        asked[SHARE_LAYERS] = model_config[SHARE_LAYERS]
    is_configured = zoo_options.pop(KEYWORD_NAMES, None) is not None
    stored = zoo_options.pop(SPEC, {})
    return ModelSpec.read(
        network_class,
        _merge(network_class, asked, zoo_options, is_configured),
        _defaults_in(stored, network_class),
        algorithm=stored.get("algorithm", None if model_config.get("custom_model") else ""),
        is_configured=is_configured,
    )


def module_spec(
    network_class: type[Network], model_config: Mapping[str, Any], from_spec: bool
) -> ModelSpec:
    """Return the spec of an RLModule. `from_spec` says that an RLModuleSpec builds it."""
    algorithm = algorithm_in(model_config)
    not_options = SPEC, ALGORITHM, SEQUENCES, *_ALGORITHM_SETTINGS.get(algorithm, ())
    asked = {key: value for key, value in model_config.items() if key not in not_options}
    keywords, asks_for_sharing = asked.pop(KEYWORDS, None), asked.pop(ASKS_FOR_SHARING, False)
    if MODULE_DEFAULTS.keys() <= asked.keys():
        # A DefaultModelConfig has every key, asked for or not.
        asked = changed(asked, MODULE_DEFAULTS)
    elif from_spec and asked.get(SHARE_LAYERS) is False and not asks_for_sharing:
        # PPO and APPO add this to every spec, and it looks the same as if the user had.
        del asked[SHARE_LAYERS]
        if network_class.Options.vf_share_layers and ZOO_OPTIONS not in asked and keywords is None:
            logger.warning(
                "This model keeps its shared layers: vf_share_layers=False in a spec may be PPO's "
                "or APPO's own. To choose, and to end this warning, use zoo.configure, or "
                "model_config={'custom_model_config': {'vf_share_layers': ...}}."
            )
    zoo_options = {**(model_config.get(ZOO_OPTIONS) or {}), **(keywords or {})}
    return ModelSpec.read(
        network_class,
        _merge(network_class, asked, zoo_options, is_configured=keywords is not None),
        _defaults_in(model_config.get(SPEC, {}), network_class),
        algorithm=algorithm,
        is_configured=bool(_stated_algorithm(model_config)),
        draws_sequences=model_config.get(SEQUENCES, False),
        **_off_policy_heads(algorithm, model_config),
    )


def module_config(spec: ModelSpec) -> dict[str, Any]:
    """Return a model config from which `module_spec` reads this spec, with no algorithm around."""
    config = {ZOO_OPTIONS: dict(vars(spec.options)), SEQUENCES: spec.draws_sequences}
    if spec.algorithm == "DQN":
        config |= {"dueling": spec.dueling, "epsilon": spec.final_epsilon, "num_atoms": 1}
    elif spec.algorithm == "SAC":
        config |= {"twin_q": spec.twin_q}
    return config | stored_spec(spec.network_class, spec.algorithm or "")


def _stated_algorithm(model_config: Mapping[str, Any]) -> str | None:
    return model_config.get(SPEC, {}).get("algorithm") or model_config.get(ALGORITHM)


def _defaults_in(stored: Mapping[str, Any], network_class: type[Network]) -> dict[str, Any]:
    """Return the stored defaults, unless an old-stack policy has inherited another model's."""
    return dict(stored["defaults"]) if stored.get("model") == network_class.__name__ else {}


def _off_policy_heads(algorithm: str | None, model_config: Mapping[str, Any]) -> dict[str, Any]:
    if algorithm == "DQN":
        last = float(np.ravel(model_config["epsilon"])[-1])  # Of a number, or of a schedule.
        return {"dueling": bool(model_config["dueling"]), "final_epsilon": last}
    return {"twin_q": bool(model_config["twin_q"])} if algorithm == "SAC" else {}


def refuse_memory_wrappers(settings: Mapping[str, Any]) -> None:
    for key in MEMORY_WRAPPERS:
        if settings.get(key):
            raise ValueError(
                f"{key}=True would put RLlib's own memory on top of a zoo model, where it loses "
                f"the model's state and its mask. Remove {key}, and get memory from zoo_lstm, "
                "with its own options lstm_cell_size, max_seq_len, lstm_use_prev_action and "
                "lstm_use_prev_reward, or from zoo_attention. Other models take memory='lstm'."
            )


def _merge(
    network_class: type[Network],
    asked: dict[str, Any],
    zoo_options: dict[str, Any],
    is_configured: bool,
) -> dict[str, Any]:
    """Join the settings in RLlib's place with the zoo's, and warn of those that have no effect."""
    options_class = network_class.Options
    refuse_memory_wrappers(asked | zoo_options)
    names = options_class.usable(asked | zoo_options)
    # All policies share one dict. `configure` has refused what can be meant for none of them.
    others = [name for name in zoo_options if is_configured and name not in names]
    zoo_options = {name: value for name, value in zoo_options.items() if name not in others}
    for_rllib = {
        key: asked.pop(key) for key in list(asked) if key in _RLLIB_DEFAULTS and key not in names
    }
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
    return asked | zoo_options


def changed(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in defaults or plain(value) != defaults[key]
    }


def as_dict(model_config: Any) -> dict[str, Any]:
    return vars(model_config) if is_dataclass(model_config) else model_config or {}
