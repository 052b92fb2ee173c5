"""One step from the environment's observation to its action, all in torch so that it exports."""

import logging
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import tree
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space
from torch import Tensor, nn

from ..networks.base import Network
from ..networks.inputs import as_vector, encode, join
from ..rllib.rlmodule import ZooModule
from ..rllib.saved import Saved
from ..rllib.sources import pick, pick_source, read_source
from ..spaces.parts import Path, Space, observation_parts
from ..spaces.previous import PREV_REWARDS
from ..weights.snapshot import Filter

logger = logging.getLogger(__name__)

_FILTER_EPSILON = 1e-6


class Step(NamedTuple):
    action: Any
    """In the environment's units."""
    raw_action: Any
    """As it was drawn, which is what a model reads as its previous action."""
    state: Any
    logits: Tensor | None
    value: Tensor | None


class Actor(nn.Module):
    """Every tensor that goes in or out has a batch axis, and no time axis."""

    _filter_reads_float32 = True  # For an agent that release 0.1.0 pickled.

    def __init__(self, saved: Saved, agent_id: Any) -> None:
        super().__init__()
        self._filter_reads_float32 = saved.filter_reads_float32
        saved = saved.as_module()
        self.handling = handling = saved.handling
        if handling.other_steps:
            raise ValueError(
                f"This policy was trained with {', '.join(handling.other_steps)}, which only "
                "RLlib can run, and would act wrongly without. Use Algorithm.from_checkpoint, or "
                "do that work in an environment wrapper."
            )
        self.module = saved.build().eval()
        self.observation_space: Space = handling.observation_space
        self.action_space: Space = saved.action_space
        self.observation_parts = observation_parts(self.observation_space)
        self._flattens = saved.observation_space.shape != self.observation_space.shape
        self._filter = _choose_filter(handling.filters, agent_id)
        self.wiring = wiring = self.module.wiring if isinstance(self.module, ZooModule) else None
        self.previous_columns: dict[str, Space] = wiring.previous_columns if wiring else {}

    @cached_property
    def unread(self) -> set[Path]:
        return _for_the_critic_alone(self.wiring.network) if self.wiring else set()

    def initial_state(self, rows: int) -> Any:
        return tree.map_structure(
            lambda state: torch.stack([torch.as_tensor(state)] * rows).detach(),
            self.module.get_initial_state(),
        )

    def forward(
        self,
        observation: Any,
        previous: dict[str, Any],
        state: Any,
        explore: bool = False,
        with_value: bool = False,
    ) -> Step:
        module = self.module
        batch = {Columns.OBS: self._prepare(observation), **previous}
        if PREV_REWARDS in batch:
            batch[PREV_REWARDS] = self._clip_rewards(batch[PREV_REWARDS])
        if state:
            batch = tree.map_structure(lambda tensor: tensor.unsqueeze(1), batch)
            batch[Columns.STATE_IN] = state

        # DQN explores by a schedule over `t`, and a trained policy is at its end. Any other zoo
        # model would take `t` for the sign of an env runner, which may go on past a bad number.
        steps = {"t": 2**62} if self.wiring is None or module.algorithm == "DQN" else {}
        outputs = (
            module.forward_exploration(dict(batch), **steps)
            if explore
            else module.forward_inference(dict(batch))
        )
        has_value = (
            with_value and isinstance(module, ValueFunctionAPI) and not module.inference_only
        )
        logits, raw_action, value = tree.map_structure(
            lambda tensor: tensor.squeeze(1) if state and tensor is not None else tensor,
            (
                outputs.get(Columns.ACTION_DIST_INPUTS),
                outputs.get(Columns.ACTIONS),
                module.compute_values(batch) if has_value else None,
            ),
        )
        if raw_action is None:
            raw_action = self._draw(logits, explore)
        action = tree.map_structure(
            self._to_environment, raw_action, get_base_struct_from_space(self.action_space)
        )
        return Step(action, raw_action, outputs.get(Columns.STATE_OUT, {}), logits, value)

    def _prepare(self, observation: Any) -> Any:
        """What RLlib's flattening and filter made of the observation."""
        parts = self.observation_parts
        if not (self._flattens or self._filter):
            return tree.map_structure(_to_single_precision, observation)
        tensors = [
            encode(part, observation, 1)
            if part.is_categorical or self._filter_reads_float32
            else part.pick(observation)
            for part in parts
        ]
        vectors = [as_vector(part, tensor) for part, tensor in zip(parts, tensors, strict=True)]
        if self._filter:
            vectors = _normalise(vectors, self._filter)
        vectors = [vector.float() for vector in vectors]
        if self._flattens:
            return join(vectors)
        return tree.unflatten_as(
            observation,
            [vector.reshape(-1, *part.shape) for vector, part in zip(vectors, parts, strict=True)],
        )

    def _clip_rewards(self, rewards: Tensor) -> Tensor:
        limit = self.handling.clip_rewards
        if limit is True:
            return rewards.sign()
        return rewards.clamp(-limit, limit) if limit else rewards

    def _draw(self, logits: Tensor, explore: bool) -> Any:
        if explore:
            return self.module.get_exploration_action_dist_cls().from_logits(logits).sample()
        distribution = self.module.get_inference_action_dist_cls().from_logits(logits)
        return distribution.to_deterministic().sample()

    def _to_environment(self, action: Tensor, space: Space) -> Tensor:
        if not isinstance(space, spaces.Box):
            return action
        # A float64 space's bounds are no float32 numbers.
        precision = np.float32 if space.dtype in (np.float16, np.float32) else np.float64
        low, high = (torch.tensor(bound.astype(precision)) for bound in (space.low, space.high))
        normalises = self.handling.normalize_actions and space.is_bounded()
        scales = normalises and space.dtype in (np.float32, np.float64)
        if scales:
            # The ends are set apart, since the width may be infinite, or be rounded.
            scaled = low + (action + 1) * (high - low) / 2
            action = torch.where(action <= -1, low, torch.where(action >= 1, high, scaled))
        elif normalises and np.issubdtype(space.dtype, np.integer):
            action = low + action
        if scales or self.handling.clip_actions:
            return action.to(low.dtype).clamp(low, high)
        return action


def open_actor(source: Any, module_id: str | None, agent_id: Any) -> Actor:
    saved = pick_source(read_source(source), module_id, "module_id")
    actor = Actor(saved, agent_id)
    if not saved.handling.is_known:
        logger.warning(
            "A model on its own does not say how it was run. This assumes RLlib's defaults: no "
            "observation filter, and normalize_actions=True. Its Algorithm's checkpoint would say."
        )
    return actor


def _for_the_critic_alone(network: Network) -> set[Path]:
    paths = {part.path for part in network.inputs if not part.is_previous}
    return paths - {part.path for part in network.actor_inputs if not part.is_previous}


def _choose_filter(filters: dict[Any, Filter], agent_id: Any) -> Filter | None:
    if not filters or None in filters:
        return filters.get(None)
    by_name = {str(agent): trained for agent, trained in filters.items()}
    if agent_id is None and len(filters) > 1:
        raise ValueError(
            f"Each of this policy's agents has its own observation filter: {', '.join(by_name)}. "
            "Choose one with agent_id."
        )
    return pick(by_name, None if agent_id is None else str(agent_id), "agent_id")


def _to_single_precision(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def _normalise(vectors: list[Tensor], trained: Filter) -> list[Tensor]:
    """As RLlib's filter does: in float64, and back to each dtype, so whole numbers stay whole."""
    flat = join([vector.double() for vector in vectors])
    if trained.centres:
        flat = flat - torch.tensor(trained.mean)
    if trained.scales:
        flat = flat / torch.tensor(trained.std + _FILTER_EPSILON)
    if trained.clip:
        limit = flat.new_tensor(trained.clip)
        flat = flat.maximum(-limit).minimum(limit)
    pieces = torch.split(flat, [vector.shape[1] for vector in vectors], dim=1)
    return [piece.to(vector.dtype) for piece, vector in zip(pieces, vectors, strict=True)]
