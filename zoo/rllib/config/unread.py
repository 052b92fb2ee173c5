"""Refuses the settings of RLlib's that bear on a zoo model, and that nothing would act on."""

from collections.abc import Mapping

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..common.algorithms import IMITATING, ON_POLICY, algorithm_of
from ..common.model_config import MODELV2_DEFAULTS, MODULE_DEFAULTS, ZOO_OPTIONS, changed
from ..old_stack.catalog import DISTRIBUTION
from . import given
from .inheriting import filtered
from .models import ResolvedModel
from .searches import searched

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


def refuse_settings(config: AlgorithmConfig, models: Mapping[str, ResolvedModel]) -> None:
    """Raise for the first setting that these models, by policy ID, would leave without effect."""
    if config.enable_rl_module_and_learner:
        _refuse_old_stack_settings(config, list(models.values()))
    if len(models) == len(config.policies):  # Else they may be for a model that is not ours.
        _refuse_hidden_searches(config, list(models.values()))
        for model in models.values():
            if model.target.model.is_network:
                _refuse_model_settings(config, model)


def _refuse_hidden_searches(config: AlgorithmConfig, models: list[ResolvedModel]) -> None:
    """Refuse a Tune search that no model follows, since another setting overrides it."""
    passed = given.passed_settings(config)
    nested = passed.get(ZOO_OPTIONS) or {}
    for name in searched(passed) | searched(nested):
        is_fixed = name in nested and name not in searched(nested)
        if is_fixed or all(name in model.keywords | model.implied for model in models):
            rival = f"its value in {ZOO_OPTIONS}" if is_fixed else "the keyword of zoo.configure"
            raise ValueError(
                f"The config searches over {name}, but {rival} wins, so every trial would have "
                "the same network. Remove one of the two."
            )


def _refuse_old_stack_settings(config: AlgorithmConfig, models: list[ResolvedModel]) -> None:
    """Refuse two settings that the default stack accepts and does nothing with."""
    gets_filter = filtered(model.target.source for model in models)
    if config.observation_filter not in (None, "NoFilter") and not gets_filter:
        advice = "give the model the option normalize_observations=True"
        if not all(model.target.model.is_network for model in models):
            several = ", multi_agent=True" if config.is_multi_agent else ""
            advice = (
                "write config.env_runners(env_to_module_connector=lambda *_: "
                f"MeanStdFilter(clip_by_value=np.inf{several}))"
            )
        raise ValueError(f"The default stack ignores observation_filter. Remove it, and {advice}.")
    if config.clip_rewards:
        if algorithm_of(config) in IMITATING:
            advice = "clip the rewards in the recorded data"
        elif config.is_multi_agent:
            advice = "clip the rewards in the environment's step"
        elif config.clip_rewards is True:
            advice = "wrap the environment in gymnasium.wrappers.TransformReward(env, np.sign)"
        else:
            advice = "wrap the environment in gymnasium.wrappers.ClipReward(env, -limit, limit)"
        raise ValueError(f"The default stack ignores clip_rewards. Remove it, and {advice}.")


def _refuse_model_settings(config: AlgorithmConfig, model: ResolvedModel) -> None:
    """Refuse what RLlib's own network would act on."""
    is_default_stack = config.enable_rl_module_and_learner
    for_policy = (
        model.kept if is_default_stack else given.policy_settings(config, model.target.policy_id)
    )
    settings = given.changed_model(config) | given.passed_settings(config) | for_policy
    asked = changed(settings, MODELV2_DEFAULTS | MODULE_DEFAULTS)
    if is_default_stack and asked.get("custom_action_dist") not in (None, DISTRIBUTION):
        advice = _without_distribution(algorithm_of(config))
        raise ValueError(f"The default stack ignores custom_action_dist. {advice}")
    if "log_std_clip_param" in asked:
        raise ValueError(
            "Zoo models do not read log_std_clip_param: they clamp their log-stds to ±20. Remove "
            "it. To keep a Box's draws within its bounds, see the option action_distribution."
        )
    if model.target.source:  # The layers and their first weights are then the source's.
        return
    for name in sorted(asked.keys() - model.target.model.cls.Options.types()):
        for ending, advice in _ABOUT_LAYERS.items():
            if name.endswith(ending) and asked[name]:
                raise ValueError(f"This zoo model does not read {name}. Remove it, or {advice}.")
    defaults = vars(config.algo_class.get_default_config())
    for name in ("hiddens", "policy_model_config", "q_model_config"):  # DQN's and SAC's.
        if name in defaults and vars(config)[name] and vars(config)[name] != defaults[name]:
            raise ValueError(f"The default stack ignores {name}. Remove it, and {_WIDTHS}.")


def _without_distribution(algorithm: str) -> str:
    if algorithm in ON_POLICY:
        return "Remove it, or use the old stack, with config.api_stack(False, False)."
    if algorithm in IMITATING:
        return "Remove it. For a Box with bounds, there is the option action_distribution='beta'."
    return f"Remove it: {algorithm} draws its actions by a rule of its own."
