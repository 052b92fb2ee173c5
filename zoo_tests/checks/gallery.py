"""Models as users write them. Each subclass changes one thing about a sound one."""

import torch
from ray.rllib.algorithms.dqn.dqn_torch_model import DQNTorchModel
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork
from ray.rllib.models.torch.recurrent_net import RecurrentNetwork
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.utils.torch_utils import FLOAT_MIN
from torch import nn
from torch.nn import functional

from zoo.rllib.common.versions import TorchCategorical

WIDTH = 8


class Plain(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.body = nn.Sequential(nn.Linear(7, WIDTH), nn.Tanh())
        self.policy, self.value = nn.Linear(WIDTH, num_outputs), nn.Linear(WIDTH, 1)
        self.adjust()

    def adjust(self):
        pass

    def encode(self, input_dict):
        return self.body(input_dict["obs"])

    def finish(self, logits, input_dict):
        return logits

    def forward(self, input_dict, state, seq_lens):
        self.features = self.encode(input_dict)
        return self.finish(self.policy(self.features), input_dict), state

    def value_function(self):
        return self.value(self.features).squeeze(-1)


class Masked(Plain):
    def encode(self, input_dict):
        return self.body(input_dict["obs"]["observation"])

    def finish(self, logits, input_dict):
        return self.mask(logits, input_dict["obs"]["action_mask"].float())

    def mask(self, logits, mask):
        return logits + mask.log().clamp(min=FLOAT_MIN)


class Recurrent(RecurrentNetwork, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        nn.Module.__init__(self)
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.lstm = nn.LSTM(7, WIDTH, batch_first=True)
        self.policy, self.value = nn.Linear(WIDTH, num_outputs), nn.Linear(WIDTH, 1)

    def get_initial_state(self):
        return [torch.zeros(WIDTH), torch.zeros(WIDTH)]

    def remember(self, inputs, h, c):
        features, (h, c) = self.lstm(inputs, (h[None], c[None]))
        return features, [h[0], c[0]]

    def forward_rnn(self, inputs, state, seq_lens):
        self.features, state = self.remember(inputs, *state)
        return self.policy(self.features), state

    def value_function(self):
        return self.value(self.features).flatten()


class Bare(TorchRLModule):
    def setup(self):
        self.body = nn.Sequential(nn.Linear(7, WIDTH), nn.Tanh())
        self.policy, self.value = nn.Linear(WIDTH, 5), nn.Linear(WIDTH, 1)

    def _forward(self, batch, **kwargs):
        return {Columns.ACTION_DIST_INPUTS: self.policy(self.body(batch["obs"]))}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.body(batch["obs"])).squeeze(-1)


class Module(Bare, ValueFunctionAPI):
    pass


class Remembering(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.cell = nn.GRUCell(7, WIDTH)
        self.policy, self.value = nn.Linear(WIDTH, 5), nn.Linear(WIDTH, 1)

    def get_initial_state(self):
        return {"h": torch.zeros(WIDTH)}

    def step(self, x, h):
        return self.cell(x, h)

    def remember(self, batch):
        states = [batch["state_in"]["h"]]
        for x in batch["obs"].unbind(1):
            states.append(self.step(x, states[-1]))
        return torch.stack(states[1:], dim=1)

    def _forward(self, batch, **kwargs):
        features = self.remember(batch)
        return {"action_dist_inputs": self.policy(features), "state_out": {"h": features[:, -1]}}

    def compute_values(self, batch, embeddings=None):
        return self.value(self.remember(batch)).squeeze(-1)


class DrawsAHint(Module):
    """Its logits depend on a draw, which training reads from the batch."""

    def _forward(self, batch, **kwargs):
        hint = self.hint(batch)
        logits = self.policy(self.body(batch["obs"] + hint))
        actions = torch.distributions.Categorical(logits=logits).sample()
        logp = TorchCategorical(logits).logp(actions)
        return {"action_dist_inputs": logits, "actions": actions, "action_logp": logp, "hint": hint}

    def hint(self, batch):
        return batch["hint"] if "hint" in batch else torch.randn_like(batch["obs"])


class QModel(DQNTorchModel):
    """For DQN alone: its output is an embedding, and it has no critic."""

    def __init__(self, obs_space, action_space, num_outputs, model_config, name, **options):
        super().__init__(obs_space, action_space, WIDTH, model_config, name, dueling=True)
        self.body = nn.Linear(7, WIDTH)

    def forward(self, input_dict, state, seq_lens):
        return self.body(input_dict["obs"]), state


class Encoder(TorchRLModule):
    def setup(self):
        self.body = nn.Linear(7, WIDTH)

    def _forward(self, batch, **kwargs):
        return {"features": self.body(batch["obs"])}


class SharedCritic(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.head = nn.Linear(7, 1)

    def compute_values(self, batch, embeddings=None):
        return self.head(batch["obs"]).squeeze(-1)


class DropPath(nn.Module):
    def forward(self, x):
        return x * torch.rand_like(x).round() if self.training else x


def variant(base, **methods):
    return type(base.__name__, (base,), {"__module__": __name__, **methods})


def _set(**makers):
    def adjust(self):
        for name, make in makers.items():
            setattr(self, name, make(self))

    return adjust


def _body(*layers):
    return _set(body=lambda _: nn.Sequential(nn.Linear(7, WIDTH), *(make() for make in layers)))


def _late_layer(self, logits, _):
    if not hasattr(self, "late"):
        self.late = nn.Linear(5, 5)
    return self.late(logits)


def _own_memory(self, logits, _):
    self.last = logits.detach().mean() + getattr(self, "last", 0)
    return logits + self.last


def _scaled_in_place(self, input_dict):
    x = input_dict["obs"].float()
    x /= 255
    return self.body(x)


def _replaces_the_observation(self, batch, **kwargs):
    batch["obs"] = batch["obs"] * 2
    return Module._forward(self, batch)


class TakesOneOption(Plain):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name, size=3):
        super().__init__(obs_space, action_space, num_outputs, model_config, name)


def _pools_time(self, inputs, h, c):
    return Recurrent.remember(self, inputs + inputs.mean(1, keepdim=True), h, c)


class ReadsItsConfig(TakesOneOption):
    def adjust(self):
        self.scale = self.model_config["custom_model_config"].get("scale", 1)


def _with_distribution(**methods):
    distribution = type("Own", (TorchCategorical,), {"__module__": __name__, **methods})
    return variant(Module, get_inference_action_dist_cls=lambda _: distribution)


def _zeroed(*names):
    def adjust(self):
        for name in names:
            for parameter in getattr(self, name).parameters():
                nn.init.zeros_(parameter)

    return adjust


def _resets_a_shared_layer(self, layer=nn.Linear(WIDTH, WIDTH)):  # noqa: B008
    layer.reset_parameters()
    self.body.append(layer)


def _cached_head(self, logits, _):
    if not hasattr(self, "cache"):
        self.cache = self.policy.bias.detach().clone()
    return logits + self.cache


def _fixed_length(self, batch, embeddings=None):
    return Remembering.compute_values(self, batch).view(-1, self.model_config["max_seq_len"])


def _forgets_in_training(self, batch, **kwargs):
    return self._forward(batch | {"state_in": {"h": batch["state_in"]["h"] * 0}})


class StaleValues(Plain):
    def value_function(self):
        if not hasattr(self, "values"):
            self.values = super().value_function()
        return self.values


class WrapsStock(TorchModelV2, nn.Module):
    """Leaves the critic of the network inside it unused."""

    def __init__(self, *arguments):
        TorchModelV2.__init__(self, *arguments)
        nn.Module.__init__(self)
        self.inner, self.value = FullyConnectedNetwork(*arguments), nn.Linear(7, 1)

    def forward(self, input_dict, state, seq_lens):
        self.observation = input_dict["obs"]
        return self.inner(input_dict)

    def value_function(self):
        return self.value(self.observation).squeeze(1)


class DropsItsBody(Module, InferenceOnlyAPI):
    def get_non_inference_attributes(self):
        return ["body"]


SOUND = {
    "plain": Plain,
    "recurrent": Recurrent,
    "module": Module,
    "dropout": variant(Plain, adjust=_body(nn.Dropout)),
    "batch norm": variant(Plain, adjust=_body(lambda: nn.BatchNorm1d(WIDTH))),
    "lazy layer": variant(Plain, adjust=_body(lambda: nn.LazyLinear(WIDTH))),
    "frozen body": variant(Plain, adjust=lambda self: self.body.requires_grad_(False)),
    "only the critic trains": variant(
        Plain, adjust=lambda self: nn.ModuleList([self.body, self.policy]).requires_grad_(False)
    ),
    "zero head": variant(Plain, adjust=lambda self: nn.init.zeros_(self.policy.weight)),
    "list of registered layers": variant(Plain, adjust=_set(heads=lambda m: [m.policy, m.value])),
    "log softmax": variant(Plain, finish=lambda _, logits, __: logits.log_softmax(-1)),
    "noisy": variant(Plain, finish=lambda _, logits, __: logits + torch.randn_like(logits)),
    "detached critic input": variant(
        Plain, value_function=lambda self: self.value(self.features.detach()).squeeze(1)
    ),
    "reads more columns": variant(
        Plain, finish=lambda _, x, batch: x + batch["prev_rewards"][:, None] * batch.is_training
    ),
    "wraps stock": WrapsStock,
    "module with memory": Remembering,
    "reads seq_lens in training": variant(
        Remembering, _forward_train=lambda m, b: m._forward(b) | {"n": b["seq_lens"]}
    ),
    "counts on the padding": variant(Remembering, compute_values=_fixed_length),
    "reads its draw from the batch": DrawsAHint,
    "infers actions": variant(
        Module, _forward_inference=lambda m, b: {"actions": m.policy(m.body(b["obs"])).argmax(-1)}
    ),
    "normalised only while exploring": variant(
        Module,
        _forward_exploration=lambda m, b, **_: {
            "action_dist_inputs": m.policy(m.body(b["obs"])).log_softmax(-1)
        },
    ),
    "temperature": _with_distribution(from_logits=classmethod(lambda cls, x: cls(x / 0.3))),
    "for DQN": QModel,
    "a layer that the class shares": variant(Plain, adjust=_resets_a_shared_layer),
    "zero gate": variant(
        Plain,
        adjust=_set(gain=lambda _: nn.Parameter(torch.zeros(1))),
        finish=lambda m, x, _: m.gain * x,
    ),
    "central critic": variant(
        Plain,
        adjust=_set(central=lambda _: nn.Linear(9, 1)),
        central_value=lambda m, x: m.central(x),
    ),
}

DROPOUT = "Dropout, batch norm or the like"
# Each is legal, and has a part of its note.
NOTED = {
    "dropout": (SOUND["dropout"], DROPOUT),
    "batch norm": (SOUND["batch norm"], DROPOUT),
    "noisy": (SOUND["noisy"], "draws random numbers while acting"),
    "dropout as a function": (
        variant(
            Module,
            _forward=lambda m, b, **_: Module._forward(m, {"obs": functional.dropout(b["obs"])}),
        ),
        DROPOUT,
    ),
    "dropout of its own": (
        variant(Module, setup=lambda m: (Module.setup(m), m.body.append(DropPath()))),
        DROPOUT,
    ),
    "dropout with memory": (
        variant(
            Remembering, step=lambda m, x, h: m.cell(functional.dropout(x, 0.5, m.training), h)
        ),
        DROPOUT,
    ),
    "detached state": (
        variant(Remembering, step=lambda m, x, h: m.cell(x, h.detach())),
        "Do not detach the state",
    ),
    "dead critic": (
        variant(
            Plain,
            adjust=lambda m: (
                setattr(m, "value", nn.Sequential(nn.Linear(WIDTH, 3), nn.ReLU(), nn.Linear(3, 1))),
                _zeroed("value")(m),
            ),
        ),
        "values are the same",
    ),
    "layer switched off": (
        variant(
            Plain,
            adjust=_set(extra=lambda _: nn.Linear(5, 5)),
            finish=lambda m, x, _: m.extra(x) if m.model_config["free_log_std"] else x,
        ),
        "no pass uses extra.weight",
    ),
    "encoder": (Encoder, "as a part of a MultiRLModule"),
    "shared critic": (SharedCritic, "as a part of a MultiRLModule"),
}

SAMPLED = "training_gives_the_sampled_log_probability"
# Each with the rules that it breaks. The first is the one that names the mistake.
BROKEN = {
    "no nn.Module.__init__": (
        variant(Plain, __init__=lambda self, *_: setattr(self, "x", nn.Linear(1, 1))),
        ["constructor_runs"],
    ),
    "num_outputs lost": (
        variant(Plain, adjust=_set(num_outputs=lambda _: None)),
        ["num_outputs_is_kept"],
    ),
    "critic undeclared": (Bare, ["critic_is_declared"]),
    "late layer": (variant(Plain, finish=_late_layer), ["layers_exist_before_the_first_call"]),
    "wrong input size": (
        variant(Plain, adjust=_set(body=lambda _: nn.Linear(3, WIDTH))),
        ["forward_runs"],
    ),
    "no state returned": (variant(Plain, forward=lambda m, d, *_: m.encode(d)), ["forward_runs"]),
    "wrong output key": (
        variant(Module, _forward=lambda *_, **__: {"logits": 0}),
        ["forward_runs"],
    ),
    "no critic": (variant(Plain, value_function=TorchModelV2.value_function), ["critic_runs"]),
    "bare squeeze": (
        variant(Plain, encode=lambda m, d: m.body(d["obs"]).squeeze().flatten(1)),
        ["one_row_runs"],
    ),
    "no keywords": (
        variant(Module, _forward_exploration=lambda m, batch: m._forward(batch)),
        ["every_way_of_calling_runs"],
    ),
    "values from the last pass": (
        variant(Module, compute_values=lambda m, batch, embeddings=None: m.kept),
        ["critic_runs"],
    ),
    "explores without logits": (
        variant(Module, _forward_exploration=lambda m, batch, **_: {"actions": batch["obs"][:, 0]}),
        ["every_way_of_calling_runs"],
    ),
    "scales only in training": (
        variant(Module, _forward_train=lambda m, batch: m._forward({"obs": batch["obs"] / 2})),
        ["training_sees_what_acting_saw"],
    ),
    "draws again in training": (
        variant(DrawsAHint, hint=lambda _, batch: torch.randn_like(batch["obs"])),
        [SAMPLED],
    ),
    "noise under PPO": (
        variant(
            Module,
            _forward=lambda m, b, **_: Module._forward(m, {"obs": torch.normal(b["obs"])}),
        ),
        [SAMPLED],
    ),
    "temperature in place": (
        _with_distribution(from_logits=classmethod(lambda cls, x: cls(x.div_(0.9)))),
        [SAMPLED],
    ),
    "temperature only while acting": (
        variant(Plain, finish=lambda m, x, _: x if m.training else x / 2),
        [SAMPLED],
    ),
    "the same, behind dropout": (
        variant(SOUND["dropout"], finish=lambda m, x, _: x if m.training else x / 2),
        [SAMPLED],
    ),
    "draws without a log-probability": (
        variant(
            Module,
            _forward_exploration=lambda m, b, **_: m._forward(b) | {"actions": b["obs"][:, 0] > 0},
        ),
        ["every_way_of_calling_runs"],
    ),
    "forgets in training": (
        variant(Remembering, _forward_train=_forgets_in_training),
        ["stepping_equals_the_sequence"],
    ),
    "reads seq_lens while acting": (
        variant(Remembering, _forward_inference=lambda m, b: m._forward(b) | {"n": b["seq_lens"]}),
        ["forward_runs"],
    ),
    "the old stack's column": (
        variant(Module, _forward=lambda m, b, **_: Module._forward(m, {"obs": b["obs_flat"]})),
        ["forward_runs"],
    ),
    "forward for _forward": (
        variant(Module, _forward=TorchRLModule._forward, forward=Module._forward),
        ["forward_runs"],
    ),
    "encoder with a detach": (
        variant(Encoder, _forward=lambda m, b, **_: {"features": m.body(b["obs"]).detach()}),
        ["gradients_reach_what_should_train"],
    ),
    "DQN model with a spare layer": (
        variant(QModel, forward=lambda m, d, state, _: (d["obs"].repeat(1, 2)[:, :WIDTH], state)),
        ["gradients_reach_what_should_train"],
    ),
    "two layers at zero": (
        variant(Plain, adjust=_zeroed("body", "policy", "value")),
        ["logits_depend_on_the_observation", ...],
    ),
    "cache of the first weights": (
        variant(Plain, finish=_cached_head),
        ["weights_are_saved_and_restored"],
    ),
    "wrong head": (
        variant(Plain, adjust=_set(policy=lambda _: nn.Linear(WIDTH, 4))),
        ["logits_have_the_right_shape"],
    ),
    "values in a column": (
        variant(Plain, value_function=lambda m: m.value(m.features)),
        ["values_have_the_right_shape"],
    ),
    "squeezed values": (
        variant(Plain, value_function=lambda m: m.value(m.features).squeeze()),
        ["values_have_the_right_shape"],
    ),
    "stale values": (StaleValues, ["values_have_the_right_shape", ...]),
    "double": (variant(Plain, finish=lambda _, x, __: x.double()), ["outputs_are_float32"]),
    "divides by a norm": (
        variant(Plain, encode=lambda m, d: m.body(d["obs"] / d["obs"].norm(dim=1, keepdim=True))),
        ["outputs_are_finite"],
    ),
    "softmax": (
        variant(Plain, finish=lambda _, x, __: x.softmax(-1)),
        ["logits_are_not_probabilities"],
    ),
    "blind": (
        variant(Plain, encode=lambda m, d: m.body(d["obs"] * 0)),
        ["logits_depend_on_the_observation"],
    ),
    "plain list": (
        variant(
            Plain,
            adjust=_set(extra=lambda _: [nn.Linear(5, 5)]),
            finish=lambda m, x, _: m.extra[0](x),
        ),
        ["layers_are_registered", "weights_are_saved_and_restored"],
    ),
    "layer made in each call": (
        variant(Plain, finish=lambda _, x, __: nn.Linear(5, 5)(x)),
        ["layers_are_registered"],
    ),
    "bare tensor": (
        variant(
            Plain,
            adjust=_set(bias=lambda _: torch.zeros(5, requires_grad=True)),
            finish=lambda m, x, _: x + m.bias,
        ),
        ["layers_are_registered"],
    ),
    "detached body": (
        variant(Plain, encode=lambda m, d: m.body(d["obs"]).detach()),
        ["gradients_reach_what_should_train"],
    ),
    "unused layer": (
        variant(Plain, adjust=_set(spare=lambda _: nn.Linear(1, 1))),
        ["gradients_reach_what_should_train"],
    ),
    "all frozen": (
        variant(Plain, adjust=lambda m: m.requires_grad_(False)),
        ["gradients_reach_what_should_train"],
    ),
    "rounded": (
        variant(Plain, finish=lambda _, x, __: (9 * x).round()),
        ["outputs_can_be_trained"],
    ),
    "random constant": (
        variant(
            Plain, adjust=_set(bias=lambda _: torch.randn(5)), finish=lambda m, x, _: x + m.bias
        ),
        ["weights_are_saved_and_restored"],
    ),
    "runner lacks a layer": (DropsItsBody, ["weights_are_saved_and_restored"]),
    "scales in place": (variant(Plain, encode=_scaled_in_place), ["input_is_unchanged"]),
    "replaces the observation": (
        variant(Module, _forward=_replaces_the_observation),
        ["input_is_unchanged", "training_sees_what_acting_saw"],
    ),
    "memory in an attribute": (variant(Plain, finish=_own_memory), ["calls_are_independent"]),
    "normalises over the batch": (
        variant(Plain, encode=lambda m, d: m.body(d["obs"] - d["obs"].mean(0))),
        ["rows_are_independent"],
    ),
    "batch norm always training": (
        variant(Plain, finish=lambda _, x, __: functional.batch_norm(x, None, None, training=True)),
        ["rows_are_independent", "one_row_runs"],
    ),
    "layer axis kept": (
        variant(
            Recurrent,
            remember=lambda m, x, h, c: (lambda y, s: (y, [*s]))(*m.lstm(x, (h[None], c[None]))),
        ),
        ["state_has_the_declared_shapes"],
    ),
    "state ignored": (
        variant(Recurrent, remember=lambda m, x, h, c: Recurrent.remember(m, x, h * 0, c * 0)),
        ["state_is_used", "stepping_equals_the_sequence"],
    ),
    "state stuck": (
        variant(Recurrent, remember=lambda m, x, h, c: (Recurrent.remember(m, x, h, c)[0], [h, c])),
        ["state_advances", "stepping_equals_the_sequence"],
    ),
    "state swapped": (
        variant(Recurrent, remember=lambda m, x, h, c: Recurrent.remember(m, x, c, h)),
        ["stepping_equals_the_sequence"],
    ),
    "pools over time": (
        variant(Recurrent, remember=_pools_time),
        ["padding_does_not_leak", "stepping_equals_the_sequence"],
    ),
}

BROKEN_MASKS = {
    "after a softmax": (
        lambda m, logits, mask: Masked.mask(m, logits.softmax(-1), mask),
        ["logits_are_not_probabilities"],
    ),
    "ignored": (lambda _, logits, mask: logits, ["illegal_actions_have_no_probability"]),
    "multiplied": (lambda _, logits, mask: logits * mask, ["illegal_actions_have_no_probability"]),
    "inverted": (
        lambda _, logits, mask: logits - 1e9 * mask,
        ["illegal_actions_have_no_probability"],
    ),
    "weak": (
        lambda _, logits, mask: logits - 30 * (1 - mask),
        ["illegal_actions_have_no_probability"],
    ),
    "only while acting": (
        lambda m, logits, mask: logits - 1e9 * (1 - mask) * (not m.training),
        ["illegal_actions_have_no_probability"],
    ),
    "infinite": (
        lambda _, logits, mask: logits + mask.log(),
        ["masked_loss_is_finite", "outputs_are_finite"],
    ),
}


class ForumImpala(TorchModelV2, nn.Module):
    """Five mistakes at once."""

    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        TorchModelV2.__init__(self, obs_space, action_space, None, model_config, name)
        nn.Module.__init__(self)
        self.stages = [nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)]
        self.dense = nn.Linear(32 * 4 * 4, 256)

    def forward(self, input_dict, state, seq_lens):
        x = input_dict["obs"].float()
        x /= 255
        x = x.permute(0, 3, 1, 2)
        for stage in self.stages:
            x = functional.max_pool2d(stage(x), 3, 2, 1).relu()
        self.features = self.dense(x.flatten(1)).relu()
        return self.features, state

    def value_function(self):
        return self.features.reshape(-1)
