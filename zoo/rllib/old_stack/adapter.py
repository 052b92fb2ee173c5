"""The part of a ModelV2 that is the same in torch and in TensorFlow."""

import threading
from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import MultiDiscrete
from ray.rllib.evaluation.rollout_worker import get_global_worker
from ray.rllib.models.modelv2 import restore_original_dimensions
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.policy.view_requirement import ViewRequirement

from ...core.policy import Policy
from ...core.spec import ModelSpec
from ...spaces.errors import ZooError
from ...spaces.flat_actions import require_flat
from ...spaces.parts import Space
from ...spaces.previous import PREV_ACTIONS, PREV_REWARDS
from ..common.adapter import Adapter
from ..common.algorithms import require_supported
from ..common.model_config import ZOO_OPTIONS, modelv2_spec, stored_spec
from .catalog import DISTRIBUTION
from .offsets import record_offsets, with_offsets
from .preprocessor import Flattening

_SOURCE_COLUMNS = {PREV_ACTIONS: SampleBatch.ACTIONS, PREV_REWARDS: SampleBatch.REWARDS}


class _LastBatch(threading.local):
    """The last batch's outputs, by thread: APPO's and IMPALA's learner shares the model."""

    result: Any = None

    def get(self) -> Any:
        if self.result is None:
            raise RuntimeError("value_function() gives the last batch's values: call the model.")
        return self.result

    def __reduce__(self) -> tuple[Any, ...]:
        return _LastBatch, ()  # A copy of the model starts without one.


class OldStackAdapter(Adapter):
    """A mixin that makes a torch or a TensorFlow ModelV2 of a network."""

    obs_space: Space
    framework: str
    view_requirements: dict[str, ViewRequirement]

    def __init__(
        self,
        obs_space: Space,
        action_space: Space,
        num_outputs: int,
        model_config: dict[str, Any],
        name: str,
        **keywords: Any,  # All are taken, or RLlib would silently try again without any.
    ) -> None:
        obs_space = with_offsets(obs_space, model_config)
        super().__init__(obs_space, action_space, num_outputs, model_config, name)  # type: ignore[call-arg]
        self.time_major = False

        spec = modelv2_spec(self.network_class, model_config, keywords)
        require_flat(action_space)
        if spec.options.action_settings().get("action_per"):
            require_supported("PPO", "old", {"action_per"})
        self.flattening = Flattening(obs_space)
        self.zoo_policy = Policy(spec, self.flattening.original_space, action_space)
        if not self.zoo_policy.actions.is_rllibs:
            self._take_own_distribution(model_config)
        elif num_outputs != self.zoo_policy.actions.num_outputs:
            raise ZooError(
                f"RLlib asks for {num_outputs} outputs, but a policy over {action_space} has "
                f"{self.zoo_policy.actions.num_outputs}. On the old stack, zoo models work with "
                "PPO, APPO and IMPALA, and their usual action distributions."
            )
        record_offsets(self.flattening.original_space, model_config)

        if self.zoo_policy.is_recurrent:
            # This dict is the policy's, which cuts its sequences by what it finds there.
            model_config["max_seq_len"] = spec.options.max_seq_len
        for column, space in self.zoo_policy.previous_columns.items():
            self.view_requirements[column] = ViewRequirement(
                _SOURCE_COLUMNS[column], space=space, shift=-1
            )
        self._state_keys = [
            (tower, key)
            for tower, tensors in self.zoo_policy.initial_state().items()
            for key in tensors
        ]
        self._last = _LastBatch()

    def _take_own_distribution(self, model_config: dict[str, Any]) -> None:
        spec, actions = self.zoo_policy.spec, self.zoo_policy.actions
        self.num_outputs = actions.num_outputs
        if spec.algorithm == "" or self.framework != "torch":
            model_config["custom_action_dist"] = DISTRIBUTION
        elif spec.algorithm in ("APPO", "IMPALA") and isinstance(actions.space, MultiDiscrete):
            raise ZooError(
                "On the old stack, APPO and IMPALA split a MultiDiscrete's logits themselves, and "
                "so cannot follow depends_on. Make the action space a Tuple of Discretes."
            )
        elif model_config.get("custom_action_dist") != DISTRIBUTION:
            raise ZooError(
                "depends_on and action_distribution need the zoo's own distribution. Set the "
                "model with zoo.configure(config, name), with no custom_action_dist of yours, or "
                f"put 'custom_action_dist': {DISTRIBUTION!r} beside 'custom_model'."
            )

    def _defers_errors(self) -> bool:
        """Say whether to leave a faulty input in the samples, for the learner to find.

        Only `configure` has a remote worker's error stop the run.
        """
        is_remote = getattr(get_global_worker(), "worker_index", 0) > 0
        return is_remote and not self.zoo_policy.spec.is_configured

    def _observation(self, input_dict: Mapping[str, Any]) -> Any:
        return self.flattening.undo(input_dict[SampleBatch.OBS], self.zoo_policy.actions.mask)

    def _observation_in_training(self, batch: Mapping[str, Any]) -> Any:
        """Return a training batch's observations, which RLlib unpacks only for `forward`."""
        nested = restore_original_dimensions(batch[SampleBatch.OBS], self.obs_space, self.framework)
        return self._observation({SampleBatch.OBS: nested})

    def _previous(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        previous = {}
        for column in self.zoo_policy.previous_columns:
            if column not in input_dict:
                raise ZooError(
                    f"This model reads {column!r}. Pass prev_action and prev_reward when you "
                    "compute an action; at the start of an episode they are zeros in the action's "
                    "shape, and 0."
                )
            previous[column] = input_dict[column]
        if PREV_ACTIONS in previous:
            previous[PREV_ACTIONS] = self.zoo_policy.actions.as_nested(previous[PREV_ACTIONS])
        return previous

    def _as_list(self, state: Mapping[str, Mapping[str, Any]]) -> list[Any]:
        return [state[tower][key] for tower, key in self._state_keys]

    def _by_tower(self, state: list[Any]) -> dict[str, dict[str, Any]]:
        if len(state) < len(self._state_keys):
            raise ZooError(
                f"This model needs {len(self._state_keys)} state tensors, and got {len(state)}. "
                "Start an episode with get_initial_state(), then pass on the state of each step."
            )
        by_tower: dict[str, dict[str, Any]] = {}
        for (tower, key), tensor in zip(self._state_keys, state, strict=False):
            by_tower.setdefault(tower, {})[key] = tensor
        return by_tower


def modelv2_config(spec: ModelSpec) -> dict[str, Any]:
    """Return the model settings from which an old-stack model with this spec is built again."""
    stored = {} if spec.algorithm is None else stored_spec(spec.network_class, spec.algorithm)
    config: dict[str, Any] = {ZOO_OPTIONS: vars(spec.options) | stored}
    if spec.options.needs_own_distribution():
        config["custom_action_dist"] = DISTRIBUTION
    return config
