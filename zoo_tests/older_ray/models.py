"""A user's own model, which both the older Rays and the tests import."""

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn

NAME = "older_ray_residual"


class Residual(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name, width):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.first = nn.Linear(obs_space.shape[0], width)
        self.second = nn.Linear(width, width)
        self.policy = nn.Linear(width, num_outputs)
        self.value = nn.Linear(width, 1)

    def forward(self, input_dict, state, seq_lens):
        first = self.first(input_dict["obs_flat"].float())
        self.features = first + torch.sin(self.second(first))
        return self.policy(self.features), state

    def value_function(self):
        return self.value(self.features).squeeze(1)
