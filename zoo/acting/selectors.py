"""Turns a model's outputs into an action. With memory, all tensors have a time axis too."""

from typing import Any, NamedTuple

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn

from ..core.distribution import as_action
from ..core.policy import Policy, Step
from ..core.q_values import SACCritics, dqn_q_values
from ..spaces.actions import ILLEGAL_LOGIT
from ..spaces.parts import Space

_SAC_LOG_STDS = -5, 2  # RLlib's limits.


class Decision(NamedTuple):
    action: Any
    """As it was drawn, which is what a model reads as its previous action."""
    logits: Tensor | None
    value: Tensor | None
    state: Any


class ActionSelector(nn.Module):
    """Runs a zoo network. A subclass can run any other kind of model."""

    model_space: Space | None = None
    """What the network observes. None if the model has code that no policy file can name."""

    def __init__(
        self,
        model: nn.Module,
        policy: Policy | None,
        model_space: Space | None = None,
    ) -> None:
        super().__init__()
        self.model: Any = model
        self.policy, self.model_space = policy, model_space

    @property
    def previous_columns(self) -> dict[str, Space]:
        return getattr(self.policy or self.model, "previous_columns", {})

    def initial_state(self) -> Any:
        return self.model.initial_state()

    def forward(
        self, observation: Any, previous: Any, state: Any, explore: bool, with_value: bool
    ) -> Decision:
        assert self.policy
        step = self.policy.step(observation, previous, state)
        logits, value = step.logits(), self._value(step) if with_value else None
        return Decision(self._choose(logits, explore), logits, value, step.next_state())

    def _value(self, step: Step) -> Tensor:
        return step.values()

    def _choose(self, logits: Tensor, explore: bool) -> Any:
        assert self.policy
        if not explore and isinstance(self.policy.actions.space, Discrete):
            return self.policy.actions.action_at(logits.argmax(dim=-1))
        distribution = self.policy.actions.distribution(logits)
        return distribution.sample() if explore else distribution.mode()


def epsilon_greedy(scores: Tensor, epsilon: float) -> Tensor:
    """Return the best action, or with this chance any legal one."""
    explores = torch.rand_like(scores[..., :1]) < epsilon
    at_random = torch.rand_like(scores).masked_fill(scores == ILLEGAL_LOGIT, -1)
    return torch.where(explores, at_random, scores).argmax(dim=-1)


class _DQNSelector(ActionSelector):
    def _value(self, step: Step) -> Tensor:
        assert self.policy
        return dqn_q_values(step, self.policy.spec.dueling).amax(dim=-1)

    def _choose(self, logits: Tensor, explore: bool) -> Any:
        assert self.policy
        epsilon = self.policy.spec.final_epsilon
        index = epsilon_greedy(logits, epsilon) if explore else logits.argmax(dim=-1)
        return self.policy.actions.action_at(index)


class _SACSelector(ActionSelector):
    def _value(self, step: Step) -> Tensor:
        assert self.policy
        critics = SACCritics(self.policy.actions.space, self.policy.spec.twin_q)
        return critics.value_of(self.policy, step.x, self._choose(step.logits(), explore=False))

    def _choose(self, logits: Tensor, explore: bool) -> Any:
        assert self.policy
        if not self.policy.actions.gaussians:
            return super()._choose(logits, explore)
        mean, log_std = logits.chunk(2, dim=-1)
        std = log_std.clamp(*_SAC_LOG_STDS).exp()
        squashed = (torch.normal(mean, std) if explore else mean).tanh()
        return as_action(self.policy.actions, None, [squashed])


SELECTORS = {"": ActionSelector, "DQN": _DQNSelector, "SAC": _SACSelector}
"""By algorithm, for a network with no RLModule around it."""
