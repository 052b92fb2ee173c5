"""Records what a policy sees, expects and earns while it plays."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..acting.agent import Agent
from ..acting.playing import Episode
from ..core.layout import Role
from ..spaces.actions import ILLEGAL_LOGIT
from .activations import Activations, Moments

_MOST_FEATURES = 256
_RULED_OUT = ILLEGAL_LOGIT / 2


@dataclass
class Trajectory:
    """One agent's steps in one episode."""

    features: list[NDArray[np.float32]] = field(default_factory=list)
    """Some of the numbers of each observation."""
    values: list[float] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    is_terminated: bool = False


class Recording:
    """All that `zoo.diagnose` measures of one agent."""

    def __init__(self, agent: Agent) -> None:
        self.agent, self.actor, self.activations = agent, agent._actor, Activations()
        self.trajectories: list[Trajectory] = []
        self.episodes: list[Episode] = []
        self.random_episodes: list[Episode] = []
        """On the same seeds."""
        self.entropies: list[float] = []
        """Of each step that had a choice, as a share of the most that its legal actions allow."""
        self.stds: list[float] = []
        """Of each step with a Gaussian action: that of its widest number."""
        self.observations: set[int] = set()
        """The hash of each, in random play too."""
        self._entries: dict[str, Moments] = {}
        self._running: dict[Any, Trajectory] = {}

    @property
    def inputs(self) -> dict[str, Moments]:
        """The amounts that reach the layers with no normaliser before them, by a label."""
        if self.actor.policy:
            return {f"the entry {name!r}": x for name, x in self._entries.items()}
        return {f"the input of {name}": x for name, x in self.activations.first_inputs.items()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(self.activations.hooked_into(self.actor.selector.model))
            if policy := self.actor.policy:
                tower = getattr(policy.network, "shared", None) or policy.network.actor
                hooks.enter_context(tower.register_forward_pre_hook(self._note_entries))
            yield

    def player(self, seat: Any, instead: Any = None) -> "_Watched":
        """Return the agent as a player. With `instead`, it only looks on while that one plays."""
        return _Watched(self, seat, instead)

    def finish(self, episode: Episode, is_own: bool) -> None:
        (self.episodes if is_own else self.random_episodes).append(episode)
        for seat, trajectory in self._running.items():
            trajectory.rewards.append(episode.returns[seat] - sum(trajectory.rewards))
            trajectory.is_terminated = bool(episode.terminated & {seat, "__all__"})
            self.trajectories.append(trajectory)
        self._running = {}

    def note(self, seat: Any, arrays: list[NDArray[Any]], reward: float | None, step: Any) -> None:
        trajectory = self._running.setdefault(seat, Trajectory())
        if reward is not None:
            trajectory.rewards.append(reward)
        numbers = np.concatenate([x.ravel() for x in arrays], dtype=np.float32)
        trajectory.features.append(numbers[:: 1 + len(numbers) // _MOST_FEATURES].copy())
        if step.value is not None and self.actor.has_values:
            trajectory.values.append(float(step.value))
        if step.logits is not None and step.logits.shape[-1] == self.actor.actions.num_outputs:
            self._note_spread(step.logits[0])

    def _note_spread(self, logits: Tensor) -> None:
        actions = self.actor.actions
        choices = [(logits[x.outputs], x.rows) for x in actions.choices]
        if any(rows > 1 for _, rows in choices) or actions.bounds:
            return  # A table's or a Beta's outputs say nothing at a glance.
        most = sum((x > _RULED_OUT).sum().clamp(min=1).log() for x, _ in choices)
        if most:
            entropy = sum(torch.special.entr(x.softmax(-1)).sum() for x, _ in choices)
            self.entropies.append(float(entropy / most))
        if log_stds := [logits[x.outputs].chunk(2)[1] for x in actions.gaussians if x.rows == 1]:
            self.stds.append(float(torch.cat(log_stds).max().exp()))

    def _note_entries(self, _: Any, inputs: tuple[Any, ...]) -> None:
        policy = self.actor.policy
        assert policy
        normalized = [x.entry for x in policy.normalizer.statistics] if policy.normalizer else []
        for part in policy.layout.with_role(Role.AMOUNTS, Role.IMAGE):
            if part.name in inputs[0] and part.name not in normalized:
                values = inputs[0][part.name].reshape(-1, part.size)
                self._entries.setdefault(part.name, Moments()).add(values)


class _Watched:
    def __init__(self, recording: Recording, seat: Any, instead: Any) -> None:
        self._recording, self._seat, self._instead = recording, seat, instead
        self._agent = copy.copy(recording.agent)

    def reset(self) -> None:
        self._agent.reset()
        if self._instead:
            self._instead.reset()

    @torch.no_grad()
    def act(self, observation: Any, reward: float | None, explore: bool) -> Any:
        agent, recording = self._agent, self._recording
        arrays, _ = agent._read_all(observation)
        recording.observations.add(hash(tuple(x.tobytes() for x in arrays)))
        with recording.activations:
            action, step = agent._decide(arrays, True, reward, explore, with_value=True)
        taken = agent._take(action, step, is_single=True)
        if self._instead:
            return self._instead.act(observation)
        recording.note(self._seat, arrays, reward, step)
        return taken
