"""A trained policy that remembers its episode."""

import os
from collections.abc import Set
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from numpy.typing import ArrayLike, NDArray

from ..spaces.parts import Space, nest
from ..spaces.previous import PREV_ACTIONS, PREV_REWARDS
from .actor import Actor
from .batches import Reader, as_numbers, as_tensors, cast, reader_for, zeros
from .files import save_actor
from .probabilities import by_part, marginals_of
from .selectors import Decision

_PASS_BOOLEANS = "For a flag on each row, pass booleans: reset(np.asarray(flags, bool))."


class Agent:
    """A trained policy that acts in the environment's units. `zoo.load` makes one."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self.observation_space: Space = actor.observation_space
        self.action_space: Space = actor.action_space
        self._remembers = bool(actor.initial_state(1) or actor.previous_columns)
        self.reset()

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the episode so far, as at the start of a new one.

        Args:
            rows: The rows of a batch that start anew, as indices or booleans. By default all do.
        """
        if rows is None:
            self._is_running = np.zeros(0, bool)
            self._memory: Any = None
        elif self._remembers:
            chosen = _read_rows(rows, len(self._is_running) if self._memory else None)
            if self._memory:
                self._is_running[chosen] = False

    @torch.no_grad()
    def act(
        self, observation: Any, *, reward: ArrayLike | None = None, explore: bool = False
    ) -> Any:
        """Return the action for one observation, or the actions for a batch.

        Args:
            observation: One observation, a list of them, or a stacked batch. A list, a graph or a
                text in it may come as `Pad` gives it, or as it was before.
            reward: What the previous action earned. Only a model that reads it needs it.
            explore: Whether to sample the action, instead of taking the most probable.
        """
        arrays, is_single = self._read(observation)
        action, decision = self._decide(arrays, is_single, reward, explore)
        return self._take(action, decision, is_single)

    @torch.no_grad()
    def value(self, observation: Any, *, reward: ArrayLike | None = None) -> Any:
        """Return the critic's estimate of the discounted return, as a float or an array of them.

        Under DQN and SAC that is the Q value of the best action. The memory does not advance.

        Args:
            observation: As for `act`, and with any entries that are for the critic alone.
            reward: As for `act`.
        """
        arrays, is_single = self._read_all(observation)
        values = self._decide(arrays, is_single, reward, with_value=True, looks_ahead=True)[1].value
        if values is None or not self._actor.has_values:
            raise ValueError(
                "This policy has no trained critic, as after imitation, or in an env runner's copy "
                "of a model. Train it with PPO, or load its algorithm."
            )
        array = values.float().numpy().reshape(-1)
        _require_finite_outputs([array], None)
        return float(array[0]) if is_single else array

    @torch.no_grad()
    def probabilities(self, observation: Any, *, reward: ArrayLike | None = None) -> Any:
        """Return how probable each discrete action is under `act(observation, explore=True)`.

        A Discrete action has one array. Any other is nested like its space: a MultiDiscrete has a
        tuple of arrays, and a MultiBinary the probability of each 1. The memory does not advance.

        Args:
            observation: As for `act`. For a batch, each array has a batch axis.
            reward: As for `act`.
        """
        arrays, is_single = self._read(observation)
        with torch.random.fork_rng([]):  # A user's module may have other logits when it explores.
            explore = self._actor.runs_other_code
            logits = self._decide(arrays, is_single, reward, explore, looks_ahead=True)[1].logits
        marginals = [x.numpy() for x in marginals_of(self._actor, logits)]
        _require_finite_outputs(marginals, None)
        return by_part(self._actor.actions, [x[0] if is_single else x for x in marginals])

    def _decide(
        self,
        arrays: list[NDArray[Any]],
        is_single: bool,
        reward: ArrayLike | None,
        explore: bool = False,
        with_value: bool = False,
        looks_ahead: bool = False,
    ) -> tuple[Any, Decision]:
        """Check a batch, and run the model on it from the present memory.

        A batch that `looks_ahead` may hold many positions that follow one remembered episode.
        """
        actor = self._actor
        batch, rows = as_tensors(self.observation_space, arrays), len(arrays[0])
        state, previous_actions = self._recall(rows, looks_ahead) if self._remembers else ({}, None)
        previous = {PREV_ACTIONS: previous_actions} if previous_actions is not None else {}
        if PREV_REWARDS in actor.previous_columns:
            previous[PREV_REWARDS] = self._previous_rewards(reward, rows)
        for index, part in actor.unchecked:
            if not _is_finite(arrays[index]):
                raise ValueError(
                    f"The observation entry {part.name!r} holds NaN, inf or a number too large "
                    "for float32. Replace it with a finite number."
                )
        if actor.policy and (check := actor.policy.live_check).is_needed:
            if is_single:
                check.one(nest(self.observation_space, (x[0] for x in arrays)), actor.unread)
            else:
                check.batch(nest(self.observation_space, arrays), actor.unread)
        return actor.forward(batch, previous, state, explore, with_value)

    def _take(self, action: Any, decision: Decision, is_single: bool) -> Any:
        """Advance the memory, and return the action as the environment takes it."""
        actor = self._actor
        parts = actor.actions.given_parts
        actions = [part.pick(action).numpy() for part in parts]
        _require_finite_outputs(actions, decision.logits if actor.runs_other_code else None)
        if self._remembers:
            reads_action = PREV_ACTIONS in actor.previous_columns
            self._memory = decision.state, decision.action if reads_action else None
            self._is_running = np.ones(len(actions[0]), bool)
        typed = (x.astype(p.space.dtype) for p, x in zip(parts, actions, strict=True))
        return nest(self.action_space, (array[0] if is_single else array for array in typed))

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the policy as one .safetensors file, which `zoo.load` opens without Ray."""
        save_actor(self._actor, Path(file).expanduser())

    @cached_property
    def _read(self) -> Reader:
        return reader_for(self.observation_space, self._actor.unread)

    @cached_property
    def _read_all(self) -> Reader:
        return reader_for(self.observation_space)

    def _recall(self, rows: int, may_share: bool) -> Any:
        """Return the state and the previous actions, which start anew in rows that were reset."""
        space = self._actor.previous_columns.get(PREV_ACTIONS)
        fresh = self._actor.initial_state(rows), None if space is None else zeros(space, rows)
        if not self._is_running.any():
            return fresh
        if len(self._is_running) not in (rows, 1 if may_share else rows):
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
        rewards = as_numbers(reward)
        if rewards is None or rewards.size != rows:
            raise ValueError(
                "This model reads the previous reward. After an episode's first step, call "
                f"act(observation, reward=...) with one for each observation, not {reward!r}."
            )
        rewards = cast(np.where(self._is_running, rewards.ravel(), 0), np.float32)
        if not _is_finite(rewards):
            raise ValueError(
                "The reward is NaN, infinity, or a number too large for float32, and this model "
                "reads it."
            )
        return torch.from_numpy(rewards)


def _is_finite(array: NDArray[Any]) -> bool:
    """Return whether all numbers are finite in float32, in which a network computes."""
    if array.dtype.kind != "f":
        return True
    single = array if array.dtype == np.float32 else cast(array, np.float32)
    return np.count_nonzero(np.isfinite(single)) == array.size


def _require_finite_outputs(actions: list[NDArray[Any]], logits: torch.Tensor | None) -> None:
    has_nan = logits is not None and logits.isnan().any()
    if has_nan or not all(x.dtype.kind != "f" or np.isfinite(x).all() for x in actions):
        raise ValueError(
            "The policy's output is not finite. Either this observation is so large that the "
            "network overflows, or its training had diverged."
        )


def _read_rows(given: Any, count: int | None) -> NDArray[Any]:
    """Read indices or booleans, for a batch of `count` rows, if that is known yet."""
    rows = as_numbers(list(given) if isinstance(given, Set) else given)
    if rows is not None and not rows.size:
        return np.zeros(0, int)
    if rows is None or rows.dtype.kind == "f":
        raise ValueError(f"reset takes integer indices, not {given!r}. {_PASS_BOOLEANS}")
    if rows.dtype == bool:
        if rows.ndim and count not in (None, rows.size):
            raise ValueError(f"reset got {rows.size} booleans, for a batch of {count} rows.")
        return rows.ravel() if rows.ndim else rows
    indices = rows.ravel().astype(np.int64)
    if len(np.unique(indices)) == len(indices) and count:
        if indices.min() < -count or indices.max() >= count:
            raise IndexError(f"reset got the rows {indices.tolist()}, for a batch of {count} rows.")
        indices %= count
    if len(np.unique(indices)) < len(indices):
        raise ValueError(
            f"reset takes integers as indices, and {rows.ravel().tolist()} names a row twice. "
            f"{_PASS_BOOLEANS}"
        )
    return indices
