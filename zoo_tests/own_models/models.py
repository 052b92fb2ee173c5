"""ModelV2s as their users write them, for the old stack. None knows of the zoo."""

import torch
from gymnasium.spaces import Box
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.rnn_sequencing import add_time_dimension
from ray.rllib.policy.view_requirement import ViewRequirement
from torch import nn


class Plain(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name, width=8):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.trunk = nn.LazyLinear(width)
        self.pi, self.vf = nn.Linear(width, num_outputs), nn.Linear(width, 1)
        self.gain = nn.Parameter(torch.ones(1))

    def read(self, input_dict):
        return [input_dict["obs_flat"]]

    def forward(self, input_dict, state, seq_lens):
        inputs = torch.cat([x[..., None].flatten(1).float() for x in self.read(input_dict)], 1)
        self.features = self.trunk(inputs).tanh()
        return self.gain * self.pi(self.features), state

    def value_function(self):
        return self.vf(self.features).squeeze(1)


class ByKey(Plain):
    def read(self, input_dict):
        entries = self.obs_space.original_space.spaces
        return [input_dict["obs_flat"], *(input_dict["obs"][key] for key in entries)]


class Unflattened(Plain):
    def read(self, input_dict):
        return [value for _, value in sorted(input_dict["obs"].items())]


class LooksBack(Plain):
    def __init__(self, obs_space, action_space, *arguments):
        super().__init__(obs_space, action_space, *arguments)
        self.view_requirements |= {
            "frames": ViewRequirement("obs", shift="-2:0", space=obs_space),
            "moves": ViewRequirement("actions", shift="-3:-1", space=action_space),
            "payment": ViewRequirement("rewards", shift=-2),
        }

    def read(self, input_dict):
        return [input_dict[key] for key in ("frames", "moves", "payment")]


class ReadsPrevious(Plain):
    """It has no memory, and declares no view."""

    def read(self, input_dict):
        return [input_dict[key] for key in ("obs", "prev_actions", "prev_rewards")]


class TwoLSTMs(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        size = obs_space.shape[0] + 1
        self.actor, self.critic = (nn.LSTM(size, n, batch_first=True) for n in (16, 5))
        self.pi, self.vf = nn.Linear(16, num_outputs), nn.Linear(5, 1)

    def get_initial_state(self):
        return [torch.zeros(16), torch.full([16], 0.5), torch.zeros(5), torch.zeros(5)]

    def forward(self, input_dict, state, seq_lens):
        flat = torch.cat([input_dict["obs_flat"], input_dict["prev_rewards"][:, None]], 1)
        steps = add_time_dimension(flat.float(), seq_lens=seq_lens, framework="torch")
        acted, first = self.actor(steps, [x[None] for x in state[:2]])
        self.judged, second = self.critic(steps, [x[None] for x in state[2:]])
        return self.pi(acted).flatten(0, 1), [x[0] for x in (*first, *second)]

    def value_function(self):
        return self.vf(self.judged).flatten()


class Predicts(Plain):
    """Its own loss trains a layer that nothing else does."""

    def __init__(self, obs_space, *arguments):
        super().__init__(obs_space, *arguments)
        self.decoder = nn.Linear(8, obs_space.shape[0])

    def custom_loss(self, policy_loss, loss_inputs):
        assert loss_inputs["actions"].shape[0] == loss_inputs["rewards"].shape[0]
        self.error = (self.decoder(self.features) - loss_inputs["new_obs"]).square().mean()
        return [loss + self.error for loss in policy_loss]

    def metrics(self):
        return {"error": self.error, "best": None, "phase": "early"}


class Normalised(Plain):
    def __init__(self, obs_space, *arguments):
        super().__init__(obs_space, *arguments)
        self.trunk = nn.Sequential(nn.Linear(obs_space.shape[0], 8), nn.BatchNorm1d(8))


class MasksWithInfinity(Plain):
    def forward(self, input_dict, state, seq_lens):
        logits, _ = super().forward(input_dict, state, seq_lens)
        return logits.masked_fill(input_dict["obs"]["action_mask"] == 0, -torch.inf), state


class ReadsInfos(Plain):
    def read(self, input_dict):
        return [input_dict["infos"]]


class LossReadsPredictions(Plain):
    def custom_loss(self, policy_loss, loss_inputs):
        return [policy_loss[0] + loss_inputs["vf_preds"].mean()]


class ViewsItsOutputs(Plain):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.view_requirements["before"] = ViewRequirement("vf_preds", Box(0, 1, ()), shift=-1)


class NoCritic(Plain):
    value_function = TorchModelV2.value_function


class WrongHead(Plain):
    def forward(self, *arguments):
        return super().forward(*arguments)[0][:, :1], []
