"""Refuses the settings of RLlib's that bear on a zoo model, and that nothing would act on."""

from collections.abc import Mapping
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...weights.snapshot import Snapshot
from ..common.algorithms import IMITATING, ON_POLICY
from ..common.model_config import MODELV2_DEFAULTS, MODULE_DEFAULTS, changed
from ..default_stack.base import holds_modelv2
from ..old_stack.catalog import DISTRIBUTION
from . import given
from .choice import Choice
from .record import Record

_OWN_NETWORK = "write a network of your own, starting from what `zoo eject` gives"
_WIDTHS = "give the layers' widths as options of the model, such as fcnet_hiddens"
# By how their names end. A model that has an option of the same name takes it.
_ABOUT_LAYERS = {
    "_initializer": _OWN_NETWORK,
    "_use_layernorm": "use zoo_simba, which has layer norms",
    "head_fcnet_hiddens": _WIDTHS,
    "post_fcnet_hiddens": _WIDTHS,
    "no_final_linear": _OWN_NETWORK,
}


def refuse_old_stack_settings(config: AlgorithmConfig, record: Record) -> None:
    """The default stack accepts these two, and does nothing with them."""
    choices = list(record.choices.values())
    is_offline = choices[0].algorithm in IMITATING
    sources = [source for choice in choices for source in choice.sources.values()]
    gets_filter = any(isinstance(x, Snapshot) and x.handling.filters for x in sources)
    if config.observation_filter not in (None, "NoFilter") and not gets_filter:
        advice = "give the model the option normalize_observations=True"
        if any(holds_modelv2(choice.module_class) for choice in choices):
            several = ", multi_agent=True" if config.is_multi_agent else ""
            advice = (
                "write config.env_runners(env_to_module_connector=lambda *_: "
                f"MeanStdFilter(clip_by_value=np.inf{several}))"
            )
        raise ValueError(f"The default stack ignores observation_filter. Remove it, and {advice}.")
    if config.clip_rewards:
        if is_offline:
            advice = "clip the rewards in the recorded data"
        elif config.is_multi_agent:
            advice = "clip the rewards in the environment's step"
        elif config.clip_rewards is True:
            advice = "wrap the environment in gymnasium.wrappers.TransformReward(env, np.sign)"
        else:
            advice = "wrap the environment in gymnasium.wrappers.ClipReward(env, -limit, limit)"
        raise ValueError(f"The default stack ignores clip_rewards. Remove it, and {advice}.")
    record.keep(config, "observation_filter")
    record.keep(config, "clip_rewards")


def refuse_model_settings(config: AlgorithmConfig, choice: Choice, own: Mapping[str, Any]) -> None:
    """Refuse what RLlib's own network would act on. `own` holds one policy's model settings."""
    if holds_modelv2(choice.module_class):
        return
    shared = given.in_model(config) | given.seen_by_the_model(config)
    asked = changed(shared | dict(own), MODELV2_DEFAULTS | MODULE_DEFAULTS)
    is_default_stack = config.enable_rl_module_and_learner
    if is_default_stack and asked.get("custom_action_dist") not in (None, DISTRIBUTION):
        raise ValueError(
            f"The default stack ignores custom_action_dist. {_without_distribution(choice)}"
        )
    if "log_std_clip_param" in asked:
        raise ValueError(
            "Zoo models do not read log_std_clip_param: they clamp their log-stds to ±20. Remove "
            "it. To keep a Box's draws within its bounds, see the option action_distribution."
        )
    if choice.sources:  # The layers and their first weights are then the source's.
        return
    for name in sorted(asked.keys() - choice.network_class.Options.types()):
        for ending, advice in _ABOUT_LAYERS.items():
            if name.endswith(ending) and asked[name]:
                raise ValueError(f"This zoo model does not read {name}. Remove it, or {advice}.")
    defaults = vars(config.algo_class.get_default_config())
    for name in ("hiddens", "policy_model_config", "q_model_config"):  # DQN's and SAC's.
        if name in defaults and vars(config)[name] and vars(config)[name] != defaults[name]:
            raise ValueError(f"The default stack ignores {name}. Remove it, and {_WIDTHS}.")


def _without_distribution(choice: Choice) -> str:
    if choice.algorithm in ON_POLICY:
        return "Remove it, or use the old stack, with config.api_stack(False, False)."
    if choice.algorithm in IMITATING:
        return "Remove it. For a Box with bounds, there is the option action_distribution='beta'."
    return f"Remove it: {choice.algorithm} draws its actions by a rule of its own."
