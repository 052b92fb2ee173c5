"""The Q values that DQN and SAC make of a network."""

import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn
from torch.func import functional_call

from ..layers.inputs import Inputs
from ..spaces.actions import LOWEST_LOGIT
from ..spaces.flat_actions import flat_part
from ..spaces.parts import Part, Space
from .network import Network, read_by
from .policy import Policy, Step

_ACTION = "actions"


def dqn_q_values(step: Step, is_dueling: bool) -> Tensor:
    """Return every action's Q value. An illegal action has one that no maximum picks."""
    scores = step.logits()
    if not is_dueling:
        return scores
    legal = step.legal()
    mean = (scores * legal).sum(dim=-1, keepdim=True) / legal.sum(dim=-1, keepdim=True)
    q_values = scores - mean + step.values()[..., None]
    return torch.where(legal, q_values.clamp(min=LOWEST_LOGIT), scores)


class SACCritics:
    """SAC's one or two Q networks, which take the place of a network's critic."""

    def __init__(self, action_space: Space, has_twin: bool) -> None:
        self._action_space, self._prefixes = action_space, ["", "twin_"] if has_twin else [""]
        self._action = None
        """The input that holds the action. Discrete actions each have an output instead."""
        if not isinstance(action_space, Discrete):
            self._action = Part((_ACTION,), flat_part(Part((), action_space)).space, True)

    def add_to(self, network: Network) -> None:
        parts = [*network.inputs, self._action] if self._action else [*network.inputs]
        inputs = Inputs(parts, self._action_space)
        for prefix in self._prefixes:
            tower, head = network.another_critic(inputs, by_action=not self._action)
            network.add_module(f"{prefix}critic", tower)
            network.add_module(f"{prefix}value_head", head)

    def q_values(
        self, network: Network, x: dict[str, Tensor], actions: Tensor | None, trains: bool = True
    ) -> list[Tensor]:
        """Return each critic's Q values: of every action if they are discrete, or else of these."""

        def call(name: str, given: object) -> Tensor:
            layer: nn.Module = getattr(network, name)
            if trains:
                return layer(given)
            return functional_call(
                layer, {k: p.detach() for k, p in layer.named_parameters()}, (given,)
            )

        if self._action and actions is not None:
            dtype = next(network.parameters()).dtype
            x = x | {self._action.name: actions.to(dtype).reshape(-1, self._action.size)}
        found = []
        for prefix in self._prefixes:
            head, features = f"{prefix}value_head", call(f"{prefix}critic", x)
            found.append(call(head, read_by(getattr(network, head), features)))
        return [q_values[:, 0] for q_values in found] if self._action else found

    def value_of(self, policy: Policy, x: dict[str, Tensor], actions: Tensor) -> Tensor:
        """Return the lower Q value of one action for each row."""
        q_values = lowest(self.q_values(policy.network, x, actions))
        if self._action:
            return q_values
        return q_values.gather(1, policy.actions.index_of(actions)[:, None])[:, 0]


def lowest(q_values: list[Tensor]) -> Tensor:
    """Return the lower of two critics' Q values, or those of the only one."""
    return torch.minimum(q_values[0], q_values[-1])
