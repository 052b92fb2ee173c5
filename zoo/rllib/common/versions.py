"""All that differs between the versions of Ray that the zoo runs on.

Where it can be, a difference is found by what RLlib has or does, and not by its version number.
"""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import ray
import torch
import tree
from gymnasium.spaces import Discrete
from packaging.version import Version
from ray.rllib import env
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import sac_learner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import AddObservationsFromEpisodesToBatch
from ray.rllib.core import COMPONENT_OPTIMIZER, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule as RLlibsModule
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME, stats
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets
from ray.rllib.utils.postprocessing.zero_padding import split_and_zero_pad
from ray.rllib.utils.replay_buffers import EpisodeReplayBuffer
from ray.rllib.utils.spaces.space_utils import BatchedNdArray, unbatch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from . import private
from .background import is_in_an_actor

logger = logging.getLogger(__name__)

RAY = Version(ray.__version__).release[:2]
NEWEST_TESTED = (2, 61)

if RAY > NEWEST_TESTED and not is_in_an_actor():
    logger.warning(
        "Ray %s is newer than any that this release of the zoo was tested on. If something goes "
        "wrong, upgrade the zoo, or install 'ray[rllib]==%d.%d.*'.",
        ray.__version__,
        *NEWEST_TESTED,
    )


# Names that have moved.

_DISTRIBUTIONS = "ray.rllib.core.distribution"
_CONNECTORS = "ray.rllib.connectors"
_EARLIER_MODULES = {
    f"{_DISTRIBUTIONS}.distribution": "ray.rllib.models.distributions",
    f"{_DISTRIBUTIONS}.torch.torch_distribution": "ray.rllib.models.torch.torch_distributions",
    f"{_CONNECTORS}.common.flatten_observations": (
        f"{_CONNECTORS}.env_to_module.flatten_observations"
    ),
}


def installed_name(module: str, name: str) -> tuple[str, str]:
    """Return the module and the name that the installed Ray has for a class of the newest Ray."""
    if module in _EARLIER_MODULES:
        try:
            import_module(module)
        except ModuleNotFoundError:
            return _EARLIER_MODULES[module], name
    if name.lstrip("_") == "FrameStacking" and module == f"{_CONNECTORS}.common.frame_stacking":
        is_public = hasattr(import_module(module), "FrameStacking")
        return module, "FrameStacking" if is_public else "_FrameStacking"
    return module, name


def _find(module: str, name: str) -> Any:
    module, name = installed_name(module, name)
    return getattr(import_module(module), name)


Distribution = _find(f"{_DISTRIBUTIONS}.distribution", "Distribution")
TorchCategorical, TorchDeterministic, TorchDiagGaussian, TorchSquashedGaussian = (
    _find(f"{_DISTRIBUTIONS}.torch.torch_distribution", f"Torch{kind}")
    for kind in ("Categorical", "Deterministic", "DiagGaussian", "SquashedGaussian")
)
FlattenObservations = _find(f"{_CONNECTORS}.common.flatten_observations", "FlattenObservations")
FrameStacking = _find(f"{_CONNECTORS}.common.frame_stacking", "FrameStacking")

SINGLE_SPACES = getattr(env, "INPUT_ENV_SINGLE_SPACES", None)
"""The key of one environment's spaces. A Ray without it gives every env runner an environment."""
SUM_OF_SQUARES = "std_array" if hasattr(RunningStat(), "std_array") else "sum_sq_diff_array"
"""The attribute in which a filter's statistics keep their sum of squared deviations."""


def pipeline_of(algorithm: Any) -> Any:
    """Return the driver's env-to-module pipeline, which checkpoints store, or None if offline."""
    runner = algorithm.env_runner_group and algorithm.env_runner
    if runner:
        return private.env_to_module.of(runner)
    return getattr(algorithm, "env_to_module_connector", None)


def set_learner(config: AlgorithmConfig, **settings: Any) -> AlgorithmConfig:
    """Set `learner_class` or `learner_connector`, through whichever method this Ray has for it."""
    has_moved = "learner_class" in inspect.signature(AlgorithmConfig.learners).parameters
    return config.learners(**settings) if has_moved else config.training(**settings)


# What an older Ray does otherwise, and the zoo makes up for.


class _SwitchesModes(RLlibsModule):
    """Acts in evaluation mode, and learns in training mode."""

    def forward_inference(self, batch: Any, **kwargs: Any) -> Any:
        return self._evaluating(self._forward_inference, batch, **kwargs)

    def forward_exploration(self, batch: Any, **kwargs: Any) -> Any:
        return self._evaluating(self._forward_exploration, batch, **kwargs)

    def forward_train(self, batch: Any, **kwargs: Any) -> Any:
        self.train()
        return super().forward_train(batch, **kwargs)

    def _evaluating(self, forward: Callable[..., Any], batch: Any, **kwargs: Any) -> Any:
        was_training = self.training
        self.eval()
        try:
            return forward(batch, **kwargs)
        finally:
            self.train(was_training)


TorchRLModule: Any = RLlibsModule if "forward_inference" in vars(RLlibsModule) else _SwitchesModes


def count_restored_steps_once(algorithm: Any) -> None:
    """Reset the step count, which an older RLlib's local runner reports again on a restore."""
    if not (hasattr(stats, "LifetimeSumStats") or algorithm.config.num_env_runners):
        algorithm.metrics.set_value((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), 0)


def reload_optimizers(learner: Any, state: dict[str, Any]) -> None:
    """Load Adam's moments, which an older RLlib loses by making tensors of the parameters' IDs."""
    if RAY >= (2, 56):
        return
    optimizers, device = private.named_optimizers.of(learner), private.device.of(learner)
    for name, saved in state.get(COMPONENT_OPTIMIZER, {}).items():
        if name in optimizers:
            moments = convert_to_torch_tensor(saved["state"]["state"], device=device)
            optimizers[name].load_state_dict(saved["state"] | {"state": moments})


def as_plain_metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    """Unwrap the n-step that a uniform buffer logs as a tuple before Ray 2.47, and fails on."""
    return tree.traverse(lambda x: x[0] if isinstance(x, tuple) else None, metrics)


@cache
def bootstraps_cut_episodes() -> bool:
    """Return whether PPO's value target for a cut episode's last step counts the next value."""
    values, nothing, is_cut = np.array([0.0, 1.0]), np.zeros(2), np.array([1.0, 0.0])
    return compute_value_targets(values, nothing, nothing, is_cut, gamma=1, lambda_=1)[0] == 1


class FlagCutEpisodes(ConnectorV2):
    """Flags the last real step of each cut episode as truncated, as a newer RLlib does.

    It runs after RLlib has given each episode one more step, for the value to bootstrap from.
    """

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **kwargs: Any) -> Any:
        if Columns.TRUNCATEDS not in batch:
            for episode in self.single_agent_episode_iterator(episodes, False):
                flags = np.zeros(len(episode), bool)
                flags[-2] = episode.is_truncated
                self.add_n_batch_items(batch, Columns.TRUNCATEDS, flags, len(flags), episode)
        return batch


def as_one_step_episodes(
    batch: dict[str, Any], values: Tensor, gamma: float, lambda_: float
) -> dict[str, Tensor]:
    """Return the columns from which an older RLlib's GAE gets the right value targets.

    Its formula takes a cut episode for one that ended, and cannot discount a folded row by its
    length. So each row becomes an episode of its own, whose reward is the right target.
    """
    names = Columns.REWARDS, Columns.TERMINATEDS, Columns.TRUNCATEDS
    now, rewards, ends, cuts = (
        tensor.flatten().double().numpy(force=True)
        for tensor in (values, *(batch[name] for name in names))
    )
    discounts = gamma * (1 - ends)
    errors = rewards + discounts * np.append(now[1:], 0) - now
    # Padding comes only after the row that ends a chunk, and so reaches no real row.
    carried = discounts * lambda_ * (1 - cuts)
    for row in reversed(range(len(errors) - 1)):
        errors[row] += carried[row] * errors[row + 1]
    advantages = values.new_tensor(errors).view_as(values)
    # The steps that RLlib adds count when it standardises the advantages.
    advantages = advantages * batch.get(Columns.LOSS_MASK, True)
    return {Columns.REWARDS: values + advantages, Columns.TERMINATEDS: torch.ones_like(values)}


def pads_nested_columns() -> bool:
    """Return whether RLlib can cut batched steps of a Dict or a Tuple into sequences."""
    try:
        [padded] = split_and_zero_pad([{"entry": BatchedNdArray(np.zeros(2))}], max_seq_len=3)
    except ValueError:
        return False
    return padded["entry"].shape == (3,)


class UnbatchNestedColumns(AddObservationsFromEpisodesToBatch):
    """Splits Dict and Tuple columns into steps, so that an older RLlib can pad them.

    It is the last connector before RLlib's own for the learner.
    """

    def __init__(self, *spaces: Any, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs | {"as_learner_connector": True})

    def __call__(self, *, rl_module: Any, **kwargs: Any) -> dict[str, Any]:
        batch = super().__call__(rl_module=rl_module, **kwargs)
        if not rl_module.is_stateful():
            return batch
        for by_episode in batch.values():
            for key, items in by_episode.items():
                by_episode[key] = [step for item in items for step in _steps_in(item)]
        return batch


def _steps_in(item: Any) -> list[Any]:
    if tree.is_nested(item) and any(isinstance(x, BatchedNdArray) for x in tree.flatten(item)):
        return unbatch(tree.map_structure(np.asarray, item))
    return [item]


@cache
def env_runners_get_model_config() -> bool:
    """Return whether a single agent's module gets the config's `model_config` beside its spec's."""
    config = PPOConfig().rl_module(
        model_config={"probe": True}, rl_module_spec=RLModuleSpec(model_config={"own": True})
    )
    spaces: Any = {DEFAULT_MODULE_ID: (Discrete(2), Discrete(2))}
    return "probe" in config.get_rl_module_spec(spaces=spaces).model_config


class GivesModelConfig:
    """An env runner's mixin that gives its module the config's `model_config`, as learners do."""

    config: Any

    def make_module(self) -> None:
        spec = private.rl_module_spec.of(self.config)
        if isinstance(spec, MultiRLModuleSpec):
            spec = spec.rl_module_specs.get(DEFAULT_MODULE_ID)
        if spec and not env_runners_get_model_config():
            spec.model_config = self.config.model_config | private.get_model_config.of(spec)()
        super().make_module()  # type: ignore[misc]


# What an older Ray cannot do.


class OlderRayError(ValueError):
    """A feature needs a later Ray than the installed one."""


def _require(is_there: bool, feature: str, version: str, other_way: str = "") -> None:
    """Refuse a missing feature, but only before `version`: a later Ray may fool the probe."""
    if not is_there and Version(ray.__version__) < Version(version):
        raise OlderRayError(
            f"{feature} needs Ray {version} or later, and this is Ray {ray.__version__}. Run pip "
            f"install 'ray[rllib]>={version}'{other_way and f', or {other_way}'}."
        )


def require_discrete_sac() -> None:
    _require(hasattr(sac_learner, "ACTION_PROBS"), "SAC with Discrete actions", "2.49")


def require_unconfigured_off_policy(algorithm: str) -> None:
    """Refuse DQN or SAC without `zoo.configure` where env runners get no model config."""
    feature = f"{algorithm} with a zoo module in an RLModuleSpec"
    _require(env_runners_get_model_config(), feature, "2.53", "use zoo.configure(config, name)")


def replays_nested_observations() -> bool:
    """Return whether a replay buffer can join the chunks of an episode with a Dict or a Tuple."""
    first, second = (
        SingleAgentEpisode("same", observations=[{"entry": np.zeros(2)}], len_lookback_buffer=0)
        for _ in range(2)
    )
    try:
        first.concat_episode(second)
    except ValueError:
        return False
    return True


def require_nested_replay() -> None:
    feature = "DQN or SAC on Dict or Tuple observations, such as those with a mask,"
    _require(replays_nested_observations(), feature, "2.51")


def require_offline_sequences(config: AlgorithmConfig) -> None:
    draws_them = hasattr(config, "prelearner_use_recorded_module_states")
    _require(draws_them, "BC or MARWIL with a model that has memory", "2.54")


def require_replayed_sequences() -> None:
    """Refuse DQN with memory on a Ray whose replay buffer fails when it samples sequences."""
    buffer = EpisodeReplayBuffer()
    steps = {"observations": [0, 0], "actions": [0], "rewards": [0.0], "len_lookback_buffer": 0}
    buffer.add([SingleAgentEpisode(**steps)])
    try:
        for _ in range(2):
            buffer.sample(num_items=1, n_step=1, sample_episodes=True)
            buffer.get_metrics()
    except ValueError:
        _require(False, "DQN with a model that has memory", "2.47")


@contextmanager
def exporting(model: torch.nn.Module) -> Iterator[None]:
    """Name the cause, if the export fails on an older RLlib's attention layers."""
    try:
        yield
    except ValueError:
        is_other = all(type(layer).__name__ != "GTrXLNet" for layer in model.modules())
        _require(is_other, "An ONNX file of RLlib's use_attention", "2.54")
        raise
