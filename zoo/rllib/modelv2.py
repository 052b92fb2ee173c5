"""Serves any network as a torch ModelV2, on the old stack."""

import threading
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import tree
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.policy.view_requirement import ViewRequirement
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from torch import Tensor, nn

from ..networks.base import Network, Pass, State
from ..networks.wiring import Wiring
from ..spaces.parts import Space
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS
from .model_config import modelv2_options
from .offsets import record_offsets, with_offsets
from .preprocessing import Preprocessing
from .restoring import require_same_layers

_SOURCE_COLUMNS = {PREV_ACTIONS: SampleBatch.ACTIONS, PREV_REWARDS: SampleBatch.REWARDS}


class _LastPass(threading.local):
    """One for each thread: under APPO and IMPALA a learner thread shares the sampler's model."""

    run: Pass | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _LastPass, ()  # A copy of the model starts without one.


class ZooModel(TorchModelV2, nn.Module):
    """A subclass names its `network_class`."""

    network_class: ClassVar[type[Network]]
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
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        self.time_major = False

        options = modelv2_options(self.network_class.Options, model_config, keywords)
        self.preprocessing = Preprocessing(obs_space)
        self.wiring = Wiring(
            self.network_class, self.preprocessing.original_space, action_space, options
        )
        if num_outputs != self.wiring.actions.num_outputs:
            raise ValueError(
                f"RLlib asks for {num_outputs} outputs, but a policy over {action_space} has "
                f"{self.wiring.actions.num_outputs}. On the old stack, zoo models work with PPO, "
                "APPO and IMPALA, and their usual action distributions."
            )
        self.wiring.lend_layers(self)
        record_offsets(self.preprocessing.original_space, model_config)

        if self.wiring.network.is_recurrent:
            # This dict is the policy's, which cuts its sequences by what it finds there.
            model_config["max_seq_len"] = options.max_seq_len
        for column, space in self.wiring.previous_columns.items():
            self.view_requirements[column] = ViewRequirement(
                _SOURCE_COLUMNS[column], space=space, shift=-1
            )
        self._state_keys = [
            (tower, key)
            for tower, tensors in self.wiring.network.initial_state().items()
            for key in tensors
        ]
        self._last = _LastPass()

    def get_initial_state(self) -> list[Tensor]:
        return self._as_list(self.wiring.network.initial_state())

    def forward(
        self, input_dict: Mapping[str, Any], state: list[Tensor], seq_lens: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        network = self.wiring.network
        observation = self.preprocessing.undo(input_dict[SampleBatch.OBS], self.wiring.mask)
        x = self.wiring.read(observation, self._previous(input_dict), batch_axes=1)
        by_tower = self._by_tower(state)
        if network.is_recurrent:
            # Rows come as equally padded sequences, end to end, with one state for each.
            x = {name: torch.unflatten(rows, 0, (len(state[0]), -1)) for name, rows in x.items()}
        self._last.run = run = Pass(network, x, by_tower)
        logits = self.wiring.finish(run.logits().flatten(0, -2), observation)
        return logits, self._as_list(run.next_state())

    def value_function(self) -> Tensor:
        if self._last.run is None:
            raise RuntimeError("value_function() gives the last batch's values: call the model.")
        return self._last.run.values().flatten()

    def variables(self, as_dict: bool = False) -> list[nn.Parameter] | dict[str, nn.Parameter]:
        # RLlib's version pairs names with the wrong tensors once a layer has a buffer.
        return dict(self.named_parameters()) if as_dict else list(self.parameters())

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        if strict:
            require_same_layers(self, state_dict)
        return super().load_state_dict(state_dict, strict, assign)

    def __getattr__(self, name: str) -> Any:
        # The one sign of the framework that a model gets: RLlib asks TensorFlow models for this.
        if name == "var_list":
            raise ValueError(
                f"{type(self).__name__} is a torch model, but the config's framework is "
                "TensorFlow. Use config.framework('torch')."
            )
        return super().__getattr__(name)

    def _previous(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        previous = {}
        for column in self.wiring.previous_columns:
            if column not in input_dict:
                raise ValueError(
                    f"This model reads {column!r}. Pass prev_action and prev_reward when you "
                    "compute an action; both are zero at the start of an episode."
                )
            previous[column] = input_dict[column]
        actions = self.wiring.actions
        # RLlib stores a Tuple's or a Dict's action as one flat vector.
        if isinstance(previous.get(PREV_ACTIONS), Tensor) and actions.parts[0].path:
            pieces = previous[PREV_ACTIONS].split([part.raw_size for part in actions.parts], dim=1)
            previous[PREV_ACTIONS] = tree.unflatten_as(
                get_base_struct_from_space(actions.space),
                [
                    piece.reshape(-1, *part.raw_shape)
                    for piece, part in zip(pieces, actions.parts, strict=True)
                ],
            )
        return previous

    def _as_list(self, state: State) -> list[Tensor]:
        return [state[tower][key] for tower, key in self._state_keys]

    def _by_tower(self, state: list[Tensor]) -> State:
        if len(state) < len(self._state_keys):
            raise ValueError(
                f"This model needs {len(self._state_keys)} state tensors, and got {len(state)}. "
                "Start an episode with get_initial_state(), then pass on the state of each step."
            )
        by_tower: State = {}
        for (tower, key), tensor in zip(self._state_keys, state, strict=False):
            by_tower.setdefault(tower, {})[key] = tensor
        return by_tower
