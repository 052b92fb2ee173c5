"""Sets DQN, BC and MARWIL up to train a model with memory. By default they draw single steps."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from pydoc import locate
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

from ... import registry
from ...core.network import Network
from ...core.options import Options
from ...core.policy import Policy
from ...core.quiet import errors_only
from ...core.randomness import random_state_kept
from ...core.spec import ModelSpec
from ..common.algorithms import IMITATING, WITHOUT_MEMORY, require_sequences
from ..common.versions import require_offline_sequences, require_replayed_sequences
from .record import Record
from .spaces import Spaces

_LENGTH = "max_seq_len"


def has_memory(
    network_class: type[Network],
    options: Options,
    policy_id: str | None,
    find_spaces: Callable[[], Spaces],
) -> bool:
    """Return whether the model has memory.

    A user's network need not declare it, and is then built on its real spaces, if they are known.
    """
    is_declared = network_class.will_be_recurrent(options)
    if is_declared or network_class in registry.OWN.values():
        return is_declared
    with errors_only("zoo"), random_state_kept():
        return any(
            Policy(ModelSpec(network_class, options), *spaces).network.is_recurrent
            for key, spaces in find_spaces().items()
            if policy_id in (None, key)
        )


def require_source_of_sequences(config: AlgorithmConfig, algorithm: str, length: int) -> None:
    require_sequences(algorithm, is_set_up=True)
    if config.is_multi_agent:
        raise ValueError(
            f"With several agents, {algorithm} cannot train a model with memory: RLlib's buffers "
            f"for them give only single steps. {WITHOUT_MEMORY}"
        )
    if algorithm in IMITATING and not config.input_read_episodes:
        raise ValueError(
            f"RLlib gives {algorithm} each row of a table as an episode of one step, from which a "
            "model with memory cannot learn. Record whole episodes, and set "
            f"config.offline_data(input_read_episodes=True). {WITHOUT_MEMORY}"
        )
    if algorithm != "DQN":
        require_offline_sequences(config)
        return
    if config.n_step != 1 or length < 2:
        raise ValueError(
            f"DQN trains a model with memory only with n_step=1 and a max_seq_len of 2 or more, "
            f"not {config.n_step} and {length}. {WITHOUT_MEMORY}"
        )
    kind = config.replay_buffer_config["type"]
    kind = locate(kind) if isinstance(kind, str) else kind  # A user's class is given by its path.
    if isinstance(kind, type) and PrioritizedEpisodeReplayBuffer in kind.__mro__[1:]:
        raise ValueError(
            f"{kind.__name__} is a prioritized buffer, and so gives only single steps. For a model "
            "with memory, extend EpisodeReplayBuffer instead."
        )
    require_replayed_sequences()


def draw_sequences(config: AlgorithmConfig, record: Record, algorithm: str, length: int) -> None:
    # These algorithms read the length from RLlib's place, and never ask the module.
    given: Any = config._model_config
    if is_dataclass(given):
        if isinstance(getattr(given, _LENGTH), int):
            record.set(config, "_model_config", replace(given, **{_LENGTH: length}))  # type: ignore[type-var]
    elif isinstance(given.get(_LENGTH, length), int):  # Not a search space.
        record.set(config, "_model_config", given | {_LENGTH: length})
    if algorithm == "DQN":
        settings = config.replay_buffer_config
        name = str(getattr(settings["type"], "__name__", settings["type"])).rpartition(".")[2]
        if name == PrioritizedEpisodeReplayBuffer.__name__:
            settings = settings | {"type": "EpisodeReplayBuffer"}
        record.set(config, "replay_buffer_config", settings)
        record.keep(config, "n_step")
    else:
        record.keep(config, "input_read_episodes")
    record.keep(config, "policies")
