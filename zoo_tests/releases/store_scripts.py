"""Writes a release's second archive: what users' scripts, and the `zoo` command, leave on disk.

Run this file by its path, so that its classes are a script's. docs/architecture.md has the command.

Each checkpoint is a folder at the top. `configs/` has pickled configs, as a Tune experiment
holds them. Each has an `expected.pkl` beside it, of plain data.
"""

import pickle
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from shutil import rmtree

import gymnasium
import numpy as np
import ray
import torch
from gymnasium.spaces import Dict, Discrete
from ray import cloudpickle
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.policy import Policy
from torch import nn

import zoo
import zoo.cli
from zoo_tests.cases import floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config, weights_of, with_filter
from zoo_tests.releases.archives import play
from zoo_tests.releases.store import ACTIONS, OBSERVATIONS, OPTIONS
from zoo_tests.releases.writing import expect, new_archive, observations_for
from zoo_tests.runs import PREVIOUS, SCALED, config_for, train_and_save, two_players

MODULE = "learner_group/learner/rl_module/default_policy"
POLICY = "policies/default_policy"
WITH_IMAGE = OBSERVATIONS, ACTIONS
NO_IMAGE = Dict({key: space for key, space in OBSERVATIONS.items() if key != "image"}), ACTIONS
TINY = {"fcnet_hiddens": [4]}


# A method that names both `zoo` and `options` makes cloudpickle store the module `zoo.options`.
class ScriptFC(zoo.FreezableFC):
    @dataclass(kw_only=True)
    class Options(zoo.FreezableFC.Options):
        width: int = 3

    def make_actor(self, inputs):
        tower = zoo.FreezableFC.make_actor(self, inputs)
        return nn.Sequential(tower, nn.Linear(self.options.fcnet_hiddens[-1], self.options.width))


class ScriptLSTM(zoo.SeparateLSTM):
    @dataclass(kw_only=True)
    class Options(zoo.SeparateLSTM.Options):
        critic_sees_previous: bool = False

    def make_critic(self, inputs):
        if not self.options.critic_sees_previous:
            inputs = zoo.Inputs(part for part in inputs if not part.is_previous)
        return super().make_critic(inputs)


class NarrowEncoder(zoo.ImpalaEncoder):
    size = 4


class ScriptCNN(zoo.ImpalaCNN):
    @dataclass(kw_only=True)
    class Options(zoo.ImpalaCNN.Options):
        is_narrow: bool = True

    def make_actor(self, inputs):
        encoder = NarrowEncoder if self.options.is_narrow else zoo.ImpalaEncoder
        return encoder(inputs, self.options.channels, self.options.pooling)


class Tower(nn.Module):
    def __init__(self, inputs: zoo.Inputs, size):
        super().__init__()
        self.inputs = inputs
        self.gru = nn.GRU(inputs.size, size, batch_first=True)

    def initial_state(self):
        return {"h": torch.zeros(self.gru.hidden_size)}

    def forward(self, x, state):
        features, h = self.gru(self.inputs.flatten(x), state["h"][None])
        return features, {"h": h[0]}


class ScriptGRU(zoo.Network):
    @dataclass
    class Options(zoo.Network.Options):
        size: int = 2

    def make_actor(self, inputs):
        return Tower(zoo.Inputs(inputs), self.options.size)


class RowByRow(zoo.layers.TokenEncoder):
    def forward(self, x, context):
        return self.finish(*self.embed(x, context))


class ScriptPointer(zoo.Network):
    @dataclass(kw_only=True)
    class Options(zoo.PointingOptions):
        pass

    def make_actor(self, inputs):
        return zoo.layers.TokenTower(inputs, [RowByRow(inputs.table("jobs"), 2)], [4], "relu")

    def extra_losses(self, steps):
        return {"size": steps.features.square().mean(-1)}


class OwnModel(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.pi, self.vf = (nn.Linear(obs_space.shape[0], size) for size in (num_outputs, 1))

    def forward(self, input_dict, state, seq_lens):
        self.seen = input_dict["obs_flat"]
        return self.pi(self.seen), state

    def value_function(self):
        return self.vf(self.seen).squeeze(1)


class ScriptModule(zoo.FreezableFCModule):
    def setup(self):
        super().setup()
        self.models = zoo.list_models()


class ScriptModel(zoo.FreezableFCModel):
    def metrics(self):
        return {"models": len(zoo.list_models())}


class Choices(Noise):
    def action_masks(self):
        return [1, 0, 1]


def make_env():
    env = Choices({"observation_space": floats(2), "action_space": Discrete(3)})
    gate = {"key": "observation", "index": 0, "above": -0.5}
    return zoo.wrappers.SkipIdle(zoo.wrappers.MaskFromEnv(env), gate, idle_action=0)


class ScriptEnv(gymnasium.Wrapper):
    """A checkpoint stores an environment's class, and only the name of a registered creator."""

    def __init__(self, config):
        super().__init__(make_env())


class ScriptLearner(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, **kwargs):
        self.metrics.log_value((module_id, "script_learner"), 1.0, window=1)
        return super().compute_loss_for_module(module_id=module_id, **kwargs)


class ScriptCallbacks(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["script_callbacks"] = True


class ScriptConnector(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        return batch


def runs():
    networks = {
        "fc": (ScriptFC, NO_IMAGE, TINY),
        "lstm": (ScriptLSTM, NO_IMAGE, TINY | PREVIOUS | {"lstm_cell_size": 2}),
        "impala": (ScriptCNN, WITH_IMAGE, OPTIONS["zoo_impala"]),
        "network": (ScriptGRU, NO_IMAGE, {}),
    }
    for name, (network, spaces, options) in networks.items():
        zoo.register(f"script_{name}", network)
        for route in STACKS:
            config = config_for(route, spaces)
            yield f"script_{name}-{route}", zoo.configure(config, f"script_{name}", **options)

    zoo.register("script_pointer", ScriptPointer)
    config = config_for("new", (Dict(jobs=floats(3, 2)), Discrete(3)))
    yield "script_pointer-new", zoo.configure(config, "script_pointer", points_to="jobs")
    yield "script_own-new", zoo.configure(config_for("new", NO_IMAGE), OwnModel)

    spec = RLModuleSpec(ScriptModule, model_config=TINY)
    yield "script_module-new", config_for("new", SCALED).rl_module(rl_module_spec=spec)
    model = {"custom_model": ScriptModel, "custom_model_config": TINY}
    yield "script_model-old", config_for("old", SCALED).training(model=model)
    yield "script_env-new", zoo.configure(base_config("new", ScriptEnv), "zoo_masked", **TINY)

    config = config_for("new", SCALED).callbacks(ScriptCallbacks)
    config.learners(learner_class=ScriptLearner, learner_connector=lambda *_: ScriptConnector())
    config.env_runners(env_to_module_connector=lambda *_: ScriptConnector())
    yield "script_hooks-new", zoo.configure(config, "zoo_fc", **TINY)
    config = config_for("old", SCALED).callbacks(ScriptCallbacks)
    yield "script_hooks-old", zoo.configure(config, "zoo_fc", **TINY)

    yield "filter-new", zoo.configure(with_filter(config_for("new", SCALED)), "zoo_fc", **TINY)
    for route in STACKS:
        yield f"weights-{route}", with_weights(route, zoo.SummaryCallback)
    yield "appo-new", zoo.configure(config_for("new", NO_IMAGE, APPOConfig), "zoo_masked", **TINY)

    options = networks["lstm"][2]
    yield "ejected-new", zoo.configure(config_for("new", NO_IMAGE), ejected("zoo_lstm"), **options)


@cache
def ejected(name):
    """The name of its copy. The tests import the files of all releases in one process."""
    own = f"{name}_of_{version('rllib-zoo').replace('.', '_')}".replace("zoo", "ejected")
    command(f"eject {name} {own}.py")
    return import_module(own).__name__


def with_weights(route, callbacks):
    config = with_filter(config_for(route, SCALED)).callbacks(callbacks)
    return zoo.configure(config, "zoo_fc", weights="filter-new", freeze="critic", **TINY)


def command(text):
    assert zoo.cli.main(text.split()) == 0


def store_commands():
    common = "--steps 32 --seed 0 -o fcnet_hiddens=[2] --out run"
    cartpole = "--env zoo.tasks:CartPoleNoVelocity-v0 --model zoo_fc --normalize"
    commands = {
        "recipe-new": "--recipe taxi -o vf_share_layers=True --set train_batch_size=32 "
        "--set minibatch_size=32 --set num_envs_per_env_runner=2",
        "command-old": f"{cartpole} --algo APPO --stack old --set train_batch_size=32 "
        "--set rollout_fragment_length=16 --set learner_queue_timeout=3600",
        "command-new": f"{cartpole} --algo PPO --stack new --reward-scale 0.1 --set num_epochs=1 "
        "--weights command-old --source-id default_policy --env-runners 1 --learners 1",
    }
    for label, flags in commands.items():
        command(f"train {flags} {common}")
        Path("run/checkpoint").rename(label)
        rmtree("run")


def describe_checkpoint(folder):
    """`part_actions` are those of its RLModule, which has no filter, or of its Policy."""
    if (folder / MODULE).exists():
        part = RLModule.from_checkpoint(str((folder / MODULE).resolve()))
        weights = pickle.loads((folder / MODULE / "module_state.pkl").read_bytes())
    else:
        part = Policy.from_checkpoint(str(folder / POLICY))
        weights = part.get_weights()
    observations = observations_for(zoo.load(part))
    # `zoo.load` refuses a run with a connector that it does not know.
    can_load = folder.name != "script_hooks-new"
    expect(
        folder,
        observations=observations,
        actions=play(zoo.load(folder), observations) if can_load else None,
        part_actions=play(zoo.load(part), observations),
        weights={name: np.array(array) for name, array in weights.items()},
    )


def store_game():
    config = zoo.configure(two_players("new"), "zoo_fc", **TINY)
    algorithm, folder = train_and_save(config.build_algo(), Path("games/players").resolve())
    expect(folder, weights={key: weights_of(algorithm, key) for key in config.policies})
    algorithm.stop()


def store_configs():
    for route in (*STACKS, "tf2"):
        folder = Path("configs", route)
        content = cloudpickle.dumps(with_weights(route, ScriptCallbacks))
        folder.mkdir(parents=True)
        (folder / "whole.pkl").write_bytes(content)
        algorithm = pickle.loads(content).build_algo()
        observations = observations_for(agent := zoo.load(algorithm))
        actions, weights = play(agent, observations), weights_of(algorithm)
        expect(folder, observations=observations, actions=actions, weights=weights)
        algorithm.stop()


def store_all(root):
    store_commands()  # Each starts and ends its own Ray.
    ray.init("local", num_cpus=2, include_dashboard=False)
    for label, config in runs():
        train_and_save(config.build_algo(), root / label).algorithm.stop()
    for folder in sorted(root.glob("*-*")):
        describe_checkpoint(folder)
    store_game()
    store_configs()
    for name in OPTIONS:
        ejected(name)


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # Of the ejected file.
    with new_archive("-scripts") as root:
        sys.path.append(str(root))
        store_all(root)
