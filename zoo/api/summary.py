"""`zoo.summary` and `zoo.SummaryCallback`."""

from dataclasses import replace
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from ..core.side_effects import random_state_kept
from ..rllib.common.kinds import has_network, is_live
from ..rllib.config.configured import pending_sources
from ..rllib.policies.from_config import models_of_config
from ..rllib.policies.live import map_models
from ..rllib.policies.opening import open_policies
from ..rllib.policies.pipelines import is_trained
from ..rllib.policies.saved import Saved
from ..rllib.policies.updating import try_loading
from ..summaries.tables import Section, Summary
from ..summaries.tracing import describe, describe_without_network


@random_state_kept()
def summary(x: Any, *, trust: bool = False) -> Summary:
    """Return a table of a model's layers, with their shapes, their sizes and what is frozen.

    Print the result, or let a notebook show it. It changes neither `x` nor any random state.

    Args:
        x: An Algorithm, a config, a Policy, a ModelV2, an RLModule, a checkpoint or a policy file.
        trust: Whether a checkpoint may run the code that came with it.
    """
    if isinstance(x, AlgorithmConfig):
        models = models_of_config(x)
        for key, source in pending_sources(x).items():  # Raises what the build would.
            if has_network(models[key]):
                try_loading(models[key], source)
        sections = {key: describe(model) for key, model in models.items()}
        trained = {key for key in sections if is_trained(key, x)}
    elif is_live(x):
        sections = map_models(x, describe)
        config = x.config if isinstance(x, Algorithm) else {}
        trained = {key for key in sections if is_trained(key, config)}
    else:
        policies = open_policies(x, trust)
        sections = {key: _describe_saved(saved) for key, saved in policies.items()}
        trained = {key for key, saved in policies.items() if saved.is_trained}
    return Summary({key: s if key in trained else _untrained(s) for key, s in sections.items()})


def _describe_saved(saved: Saved) -> Section:
    if not saved.has_network:
        return describe_without_network(saved.name)
    return describe(saved.build(), saved.is_tensorflow)


def _untrained(section: Section) -> Section:
    layers = [replace(layer, trainable=0, statistics_move=False) for layer in section.layers]
    notes = [*section.notes, "Nothing trains, since this policy is not in policies_to_train."]
    return replace(section, layers=layers, notes=notes)


class SummaryCallback(RLlibCallback):
    """Prints the summary when the algorithm is built: `config.callbacks(zoo.SummaryCallback)`."""

    def on_algorithm_init(self, *, algorithm: Algorithm, **kwargs: Any) -> None:
        print(summary(algorithm), flush=True)
