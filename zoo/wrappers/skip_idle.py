"""Shows the agent only the steps that need a decision."""

from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
import tree
from gymnasium.utils import RecordConstructorArgs

from ..core.gates import gate_fault, needs_decision
from ..spaces.errors import ZooError
from ..spaces.gates import Gate, GateSpec, idle_action_in
from ..spaces.parts import Part, nest, parts_of

Info = dict[str, Any]
Step = tuple[Any, SupportsFloat, bool, bool, Info]

_MOST_IDLE_EPISODES = 1000


class SkipIdle(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Takes the idle action itself while the gate is shut, so the agent sees only decisions.

    A step's reward is the sum over the steps that it spans, discounted by `gamma`. The info has
    their number as "idle_steps". After `reset` it also has their reward, as "idle_reward".

    Args:
        env: A gymnasium environment.
        gate: When a step needs a decision, as the models' option `gate` says it.
        idle_action: What to do while the gate is shut. For a Discrete action it defaults to 0.
        gamma: The discount between the steps that one step spans.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        gate: GateSpec,
        idle_action: Any = None,
        gamma: float = 1.0,
    ) -> None:
        RecordConstructorArgs.__init__(self, gate=gate, idle_action=idle_action, gamma=gamma)
        super().__init__(env)
        if not 0 <= gamma <= 1:
            raise ZooError(f"gamma must be between 0 and 1, not {gamma!r}.")
        self._gate = Gate(gate, env.observation_space)
        self._gate.reads_float64 = True
        self._idle_action = idle_action_in(env.action_space, idle_action)
        self._gamma = gamma

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset to the first decision. An episode that needs none is played out, for the next."""
        for _ in range(_MOST_IDLE_EPISODES):
            observation, info = self.env.reset(seed=seed, options=options)
            observation, reward, *ends, info = self._skip((observation, 0, False, False, info), 1)
            if not any(ends):
                return observation, info | {"idle_reward": reward}
            seed = None
        raise ZooError(
            f"The gate stayed shut through {_MOST_IDLE_EPISODES} whole episodes. Check its key "
            "and its threshold."
        )

    def step(self, action: Any) -> Step:
        return self._skip(self.env.step(action), self._gamma)

    def _skip(self, step: Step, discount: float) -> Step:
        observation, reward, terminated, truncated, info = step
        total, count = float(reward), 0
        while not (terminated or truncated or self._needs_decision(observation)):
            observation, reward, terminated, truncated, info = self.env.step(self._idle_action)
            total += discount * self._gamma**count * float(reward)
            count += 1
        return observation, total, terminated, truncated, info | {"idle_steps": count}

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_of(self.env.observation_space)

    @cached_property
    def _float_parts(self) -> list[Part]:
        """Those that the gate may read, and that can hold NaN."""
        read = self._parts if self._gate.function else [self._gate.part]
        boxes = [part for part in read if isinstance(part.space, gymnasium.spaces.Box)]
        return [part for part in boxes if np.issubdtype(part.space.dtype, np.floating)]

    def _needs_decision(self, observation: Any) -> bool:
        """Return whether the gate opens for one observation, in which a Box may be a list."""
        pairs = [(part.raw_shape, part.pick(observation)) for part in self._parts]
        if any(shape and isinstance(value, list) for shape, value in pairs):
            arrays = (np.asarray(value) if shape else value for shape, value in pairs)
            observation = nest(self.env.observation_space, arrays)
        if needs_decision(self._gate, observation):
            return True
        # No model sees this step, so nothing else would find the NaN that kept the gate shut.
        if any(np.isnan(part.pick(observation)).any() for part in self._float_parts):
            batch = tree.map_structure(lambda leaf: np.array([leaf]), observation)
            if fault := gate_fault(self._gate, batch, batch_axes=1):
                raise ZooError(fault)
        return False
