"""SimBa (Lee et al., 2024): normalised inputs, then residual blocks with layer norm."""

from dataclasses import dataclass

from pydantic import PositiveInt
from torch import Tensor, nn

from zoo import Inputs, Network, NormalizedOptions
from zoo.layers import Dense


class SimBa(Network):
    """A residual network for vectors, which stays steady under SAC's and DQN's many updates."""

    @dataclass(kw_only=True)
    class Options(NormalizedOptions):
        actor_width: PositiveInt = 128
        actor_blocks: PositiveInt = 1
        critic_width: PositiveInt = 128
        critic_blocks: PositiveInt = 2

    def make_actor(self, inputs: Inputs) -> nn.Module:
        return SimBaTower(inputs, self.options.actor_width, self.options.actor_blocks)

    def make_critic(self, inputs: Inputs) -> nn.Module:
        return SimBaTower(inputs, self.options.critic_width, self.options.critic_blocks)


class SimBaTower(nn.Module):
    is_repeatable = True

    def __init__(self, inputs: Inputs, width: int, blocks: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.project = Dense(inputs.size, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(blocks)))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: dict[str, Tensor]) -> Tensor:
        return self.norm(self.blocks(self.project(self.inputs.flatten(x))))


class Block(nn.Module):
    is_repeatable = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.widen = Dense(width, 4 * width, gain=2**0.5)
        self.narrow = Dense(4 * width, width, gain=2**0.5)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.narrow(self.widen(self.norm(features)).relu())
