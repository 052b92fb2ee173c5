"""A trained policy that remembers its episode."""

from typing import Any

import numpy as np
import torch
import tree
from numpy.typing import ArrayLike
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space

from ..spaces.parts import Space
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS
from .actor import Actor, open_actor
from .batches import read_observations, zeros


def load(checkpoint: Any, module_id: str | None = None, *, agent_id: Any = None) -> "Agent":
    """Open a checkpoint, or copy a live policy, as an agent that needs no running Ray.

    `module_id` picks one of several policies. `agent_id` is needed only if that policy served
    several agents, each with its own observation filter.
    """
    return Agent(open_actor(checkpoint, module_id, agent_id))


class Agent:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self.observation_space: Space = actor.observation_space
        self.action_space: Space = actor.action_space
        self._remembers = bool(actor.initial_state(1) or actor.previous_columns)
        self.reset()

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Start a new episode: in all rows of a batch, or in those given as indices or booleans."""
        if rows is None:
            self._is_running = np.zeros(0, bool)
            self._memory: Any = None
        elif self._memory is not None and np.size(rows):
            self._is_running[np.asarray(rows)] = False

    @torch.no_grad()
    def act(
        self, observation: Any, *, reward: ArrayLike | None = None, explore: bool = False
    ) -> Any:
        """The action for one observation, or the actions for a batch, in the environment's units.

        It is the likeliest action, or with `explore` a sampled one. `reward` is what the
        previous action earned, and only a model that reads it needs it.
        """
        actor = self._actor
        batch, is_single = read_observations(observation, self.observation_space)
        # A vector environment also asks for actions on last observations, whose masks may be empty.
        if actor.wiring and is_single:
            actor.wiring.require_legal_action(observation)
        rows = len(tree.flatten(batch)[0])
        state, previous_actions = self._recall(rows)
        previous = {PREV_ACTIONS: previous_actions} if previous_actions is not None else {}
        if PREV_REWARDS in actor.previous_columns:
            previous[PREV_REWARDS] = self._previous_rewards(reward, rows)

        step = actor(batch, previous, state, explore)
        if self._remembers:
            self._memory = step.state, step.raw_action if PREV_ACTIONS in previous else None
            self._is_running = np.ones(rows, bool)
        return tree.map_structure(
            lambda actions, space: actions.numpy().astype(space.dtype)[0 if is_single else ...],
            step.action,
            get_base_struct_from_space(self.action_space),
        )

    def _recall(self, rows: int) -> Any:
        """The state and the previous actions, which start anew in rows that were reset."""
        space = self._actor.previous_columns.get(PREV_ACTIONS)
        fresh = self._actor.initial_state(rows), None if space is None else zeros(space, rows)
        if not self._is_running.any():
            return fresh
        if rows != len(self._is_running):
            raise ValueError(
                f"The agent remembers {len(self._is_running)} episodes, and got {rows} "
                "observations. Call reset() before the batch size changes."
            )

        def choose(kept: Any, initial: Any) -> Any:
            if kept is None:
                return None
            is_running = torch.tensor(self._is_running).view(-1, *[1] * (kept.dim() - 1))
            return torch.where(is_running, kept, initial.to(kept.dtype))

        return tree.map_structure(choose, self._memory, fresh)

    def _previous_rewards(self, reward: ArrayLike | None, rows: int) -> torch.Tensor:
        if not self._is_running.any():
            return torch.zeros(rows)
        if reward is None or np.size(reward) != rows:
            raise ValueError(
                "This model reads the previous reward. After an episode's first step, call "
                f"act(observation, reward=...) with one for each observation, not {reward!r}."
            )
        return torch.tensor(np.where(self._is_running, np.ravel(reward), 0), dtype=torch.float32)
