"""The model that one call of `configure` chose, and its options from every place in a config."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ...core.extras import has_extras
from ...core.network import Network
from ...core.options import Options
from ...weights.snapshot import Found
from ..common.model_config import SHARE_LAYERS, ZOO_OPTIONS
from ..default_stack.learner import AddsExtraLosses
from ..default_stack.module import ZooModule
from . import given
from .inheriting import action_scaling
from .record import as_the_user_left
from .searches import one_trial, searched

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    module_class: type[ZooModule]
    options: dict[str, Any]
    sources: dict[str, Found] = field(default_factory=dict)
    """The weights to start from, by the ID of the policy that gets them."""
    asks_for_sharing: bool = False
    """Whether the user had set `vf_share_layers` in RLlib's place."""
    algorithm: str = ""
    trial: dict[str, Any] | None = None
    draws_sequences: bool = False
    needs_own_distribution: bool = False
    fetches: bool = False
    """Whether it has a pretrained encoder, whose weights are to be fetched at build."""
    takes_filter: bool = True
    """Whether a source's observation filter comes with its weights."""

    @property
    def all_options(self) -> dict[str, Any]:
        """Those from every place, as one of Tune's trials would have them."""
        return self.trial or self.options

    @property
    def network_class(self) -> type[Network]:
        return self.module_class.network_class

    @property
    def learner_mixin(self) -> type | None:
        return AddsExtraLosses if has_extras(self.network_class) else None

    @property
    def reads_next_observations(self) -> bool:
        return False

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


def asked_options(config: AlgorithmConfig, choice: Choice, kept: dict[str, Any]) -> dict[str, Any]:
    """The options that the user has given, in any place.

    `kept` is what the config had for the model that this one replaces.
    """
    names, before = choice.network_class.Options.types(), as_the_user_left(config)
    seen = given.seen_by_the_model(before) | kept
    own = seen.get(ZOO_OPTIONS) or {}
    if len(config.policies) > 1:  # The rest may be for another policy's model.
        own = {name: value for name, value in own.items() if name in names}
    in_rllibs_place = {name: value for name, value in seen.items() if name in names}
    asked = in_rllibs_place | own | given.unseen_options(before, names) | choice.options
    # RLlib's own settings for a memory, and those of another policy, ask nothing of this model.
    meant = {*choice.options, *(own if len(config.policies) == 1 else ())}
    unused = choice.network_class.Options.unused(asked) - meant
    return {name: value for name, value in asked.items() if name not in unused}


def with_given_options(
    config: AlgorithmConfig, choice: Choice, module_id: str | None, kept: dict[str, Any]
) -> tuple[Choice, Options]:
    """Checks the options from every place together, and returns them as the model will get them."""
    options_class, before = choice.network_class.Options, as_the_user_left(config)
    given.refuse_searches(choice.options)
    names = options_class.types().keys() & asked_options(config, choice, kept).keys()
    keywords = given.unseen_options(before, names) | choice.options
    normalizes_actions = before.normalize_actions and not action_scaling(before, choice.sources)
    if keywords.get("normalize_actions", normalizes_actions) != normalizes_actions:
        logger.warning(
            "The option normalize_actions only repeats RLlib's setting, which wins. Change that "
            "with config.environment(normalize_actions=...), before zoo.configure."
        )
    if "normalize_actions" in keywords or not normalizes_actions:
        keywords["normalize_actions"] = bool(normalizes_actions)
    if module_id is None or len(config.policies) == 1:
        given.refuse_hidden_searches(before, [keywords])

    seen = given.seen_by_the_model(before) | kept
    # No later call can change a spec's.
    if SHARE_LAYERS in kept and SHARE_LAYERS not in (seen.get(ZOO_OPTIONS) or {}):
        keywords.setdefault(SHARE_LAYERS, kept[SHARE_LAYERS])
    asked = asked_options(config, choice, kept) | keywords
    trial = one_trial(asked)
    parsed = options_class.parse(trial)
    if "gate" in searched(asked):
        trial["gate"] = True  # In some trial.
    checked = {name: getattr(parsed, name) for name in keywords}
    asks = SHARE_LAYERS in seen
    own_kind = parsed.needs_own_distribution() or "action_distribution" in searched(asked)
    choice = replace(choice, options=checked, asks_for_sharing=asks, trial=trial)
    return replace(choice, needs_own_distribution=own_kind), parsed
