"""A user's network, in a module of its own that registers nothing."""

from dataclasses import dataclass

import torch
from torch import nn

import zoo


class Memory(nn.Module):
    def __init__(self, inputs, size):
        super().__init__()
        self.inputs = inputs
        self.gru = nn.GRU(inputs.size, size, batch_first=True)

    def initial_state(self):
        return {"h": torch.zeros(self.gru.hidden_size)}

    def forward(self, x, state):
        features, h = self.gru(self.inputs.flatten(x), state["h"][None])
        return features, {"h": h[0]}


class Plain(nn.Linear):
    def __init__(self, inputs, size):
        super().__init__(inputs.size, size)
        self.inputs = inputs

    def forward(self, x):
        return super().forward(self.inputs.flatten(x)).tanh()


class Lopsided(zoo.Network):
    """An actor with memory, and a critic of another width without."""

    @dataclass
    class Options(zoo.Network.Options):
        size: int = 6

    def make_actor(self, inputs):
        return Memory(inputs, self.options.size)

    def make_critic(self, inputs):
        return Plain(inputs, 11)
