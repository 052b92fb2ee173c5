"""`zoo.configure`."""

import copy
from typing import Any, TypeVar

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

from ..rllib.common import private
from ..rllib.common.algorithms import algorithm_of
from ..rllib.config.apply import ask_about_options
from ..rllib.config.configured import add_request, users_settings
from ..rllib.config.request import ModelRequest, find_model
from ..rllib.config.searches import values_of_search
from ..rllib.policies.opening import read_snapshots

Config = TypeVar("Config", bound=AlgorithmConfig)


def configure(
    config: Config,
    name: Any = None,
    *,
    module_id: str | None = None,
    weights: Any = None,
    source_id: str | None = None,
    trust: bool = False,
    **options: Any,
) -> Config:
    """Make an RLlib config use a model, on whichever stack and framework the config has.

    The model is set up when RLlib takes the config, so your other settings may come before this
    call or after it. Your callbacks and connectors are kept, beside the zoo's. A second call for
    the same policies replaces the first.

    Args:
        config: A config of a supported algorithm, such as `PPOConfig()`.
        name: A zoo model's name, a torch RLModule class of your own, or a ModelV2 of your own as a
            class or a registered string. For Tune, a `tune.grid_search` or `tune.choice` of those.
            By default it is the config's `custom_model`.
        module_id: The one policy that gets the model. By default every policy does.
        weights: A checkpoint, a policy file or a live object to start from, as for
            `zoo.transfer`. It is read now, and loaded when the algorithm is built.
        source_id: The policy to take from `weights`, if that has several.
        trust: Whether a checkpoint in `weights` may run the code that came with it.
        **options: The model's options, such as `fcnet_hiddens=[64]` or `freeze="hidden"`.

    Returns:
        The same config.

    Raises:
        ValueError: If an argument is wrong, or if the weights or the environment leave an option
            to you. The config is then as it was. An error in the config's other settings comes
            when RLlib takes it.
    """
    if not isinstance(config, AlgorithmConfig):
        raise TypeError(
            f"zoo.configure takes an AlgorithmConfig, such as PPOConfig(), not "
            f"{config!r:.80}. For a dict, use PPOConfig().update_from_dict(...)."
        )
    if private.is_frozen.of(config):
        raise ValueError(
            "This config belongs to a built algorithm, and cannot change. Configure "
            "config.copy(copy_frozen=False), and build that."
        )
    algorithm, searched = algorithm_of(config), values_of_search(name)
    candidates = {value: find_model(value) for value in searched or ()}
    model = None if name is None or searched else find_model(name)
    if source_id is not None and weights is None:
        raise ValueError("source_id picks a policy out of `weights`: give that too.")
    snapshots = None
    if weights is not None:
        snapshots = read_snapshots(weights, source_id, trust, [module_id] if module_id else None)
    search = copy.deepcopy(name) if searched else None
    request = ModelRequest(model, copy.deepcopy(options), module_id, snapshots, search, candidates)
    for variant in request.variants().values():
        variant.check(algorithm)
        ask_about_options(users_settings(config), variant)
    add_request(config, request)
    return config
