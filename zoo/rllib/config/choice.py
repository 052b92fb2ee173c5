"""The model that one call of `configure` chose, and its options from every place in a config."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec

from ...networks.base import Network
from ...options import Options
from ...weights.snapshot import Snapshot
from ..callbacks import Callbacks
from ..catalog import model_class_of
from ..connectors import EnvToModuleConnectors
from ..guard import as_the_user_left
from ..model_config import ASKS_FOR_SHARING, KEYWORD_NAMES, SHARE_LAYERS, ZOO_OPTIONS
from ..old_stack import OldStackAdapter
from ..rlmodule import ZooModule
from . import given
from .searches import one_trial, searched

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    module_class: type[ZooModule]
    model_class: type[OldStackAdapter]
    options: dict[str, Any]
    sources: dict[str, Snapshot] = field(default_factory=dict)
    """The weights to start from, by the ID of the policy that gets them."""
    mend_policy: Callable[[type], type] | None = None
    """Gives the policy class that the model needs, for the one that would have been used."""
    asks_for_sharing: bool = False
    """Whether the user had set `vf_share_layers` in RLlib's place."""
    algorithm: str = ""
    trial: dict[str, Any] | None = None

    @property
    def all_options(self) -> dict[str, Any]:
        """Those from every place, as one of Tune's trials would have them."""
        return self.trial or self.options

    @property
    def network_class(self) -> type[Network]:
        return self.module_class.network_class

    def misreads_sharing(self, config: AlgorithmConfig) -> bool:
        """Whether a later call has left a False in RLlib's place that is not what it seems."""
        seen = given.seen_by_the_model(config)
        return (
            isinstance(config._model_config, dict)
            and config.enable_rl_module_and_learner
            and self.network_class.Options.vf_share_layers
            and SHARE_LAYERS not in {**self.options, **(seen.get(ZOO_OPTIONS) or {})}
            and seen.get(SHARE_LAYERS) is not True
            and self.asks_for_sharing != (SHARE_LAYERS in seen)
        )


def with_given_options(
    config: AlgorithmConfig, choice: Choice, module_id: str | None
) -> tuple[Choice, Options]:
    """Checks the options from every place together, and returns them as the model will get them."""
    options_class, before = choice.network_class.Options, as_the_user_left(config)
    names, seen = options_class.types(), given.seen_by_the_model(before)
    given.refuse_searches(choice.options)
    keywords = given.unseen_options(before, names) | choice.options
    if keywords.get("normalize_actions", config.normalize_actions) != config.normalize_actions:
        logger.warning(
            "The option normalize_actions only repeats RLlib's setting, which wins. Change that "
            "with config.environment(normalize_actions=...), before zoo.configure."
        )
    if "normalize_actions" in keywords or not config.normalize_actions:
        keywords["normalize_actions"] = bool(config.normalize_actions)
    if module_id is None or len(config.policies) == 1:
        given.refuse_hidden_searches(before, [keywords])

    if config.enable_rl_module_and_learner:
        spec = before._rl_module_spec
        if isinstance(spec, MultiRLModuleSpec):
            spec = spec.rl_module_specs.get(module_id or next(iter(config.policies)))
        kept = kept_settings(before, spec, choice)
        seen |= kept
        own = seen.get(ZOO_OPTIONS) or {}
        if SHARE_LAYERS in kept and SHARE_LAYERS not in own:  # No later call can change a spec's.
            keywords.setdefault(SHARE_LAYERS, kept[SHARE_LAYERS])
    else:
        own = kept_options(before, before.model, choice)
    if len(config.policies) > 1:  # The rest may be for another policy's model.
        own = {name: value for name, value in own.items() if name in names}
    asked = {name: value for name, value in seen.items() if name in names} | own | keywords
    trial = one_trial(asked)
    parsed = options_class.parse(trial)
    if "gate" in searched(asked):
        trial["gate"] = True  # In some trial.
    checked = {name: getattr(parsed, name) for name in keywords}
    asks = SHARE_LAYERS in seen
    return replace(choice, options=checked, asks_for_sharing=asks, trial=trial), parsed


def kept_options(
    config: AlgorithmConfig, model: Mapping[str, Any], choice: Choice
) -> dict[str, Any]:
    """The user's `custom_model_config` on the old stack, unless it was for another model."""
    options = model.get(ZOO_OPTIONS) or {}
    if KEYWORD_NAMES in options:  # A second call replaces the first.
        earlier = {*options[KEYWORD_NAMES], KEYWORD_NAMES, ASKS_FOR_SHARING}
        return {name: value for name, value in options.items() if name not in earlier}
    model_class = model_class_of(model)
    is_same = getattr(model_class, "network_class", None) is choice.network_class
    # Release 0.1.0 left nothing but its keywords there.
    return dict(options) if model_class is None or (is_same and not was_configured(config)) else {}


def was_configured(config: AlgorithmConfig) -> bool:
    """Whether it is a built algorithm's, or a checkpoint's, and so has no record to undo."""
    callbacks = config.callbacks_class
    return isinstance(config._env_to_module_connector, EnvToModuleConnectors) or (
        isinstance(callbacks, type) and issubclass(callbacks, Callbacks)
    )


def kept_settings(
    config: AlgorithmConfig, spec: RLModuleSpec | None, choice: Choice
) -> dict[str, Any]:
    """The model config of the user's spec, unless it was written for another class."""
    if spec is None or (spec.module_class and was_configured(config)):
        return {}
    is_ours = spec.module_class is None or issubclass(choice.module_class, spec.module_class)
    return given.in_model_config(spec.model_config) if is_ours else {}
