"""Writes a release's second archive: what users' scripts, and the `zoo` command, leave on disk.

Run this file by its path, so that its classes are a script's. docs/architecture.md has the command.

Each checkpoint is a folder at the top. Whole pickles are in `configs/` and `objects/`. Each has
an `expected.pkl` beside it, of plain data.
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
import tree
from gymnasium.spaces import Dict, Discrete
from ray import cloudpickle
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.spaces.space_utils import batch as stack
from torch import nn

import zoo
import zoo.cli
from zoo_tests.cases import floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config, weights_of, with_filter
from zoo_tests.releases.archives import play
from zoo_tests.releases.store import ACTIONS, OBSERVATIONS, OPTIONS, SPACES
from zoo_tests.releases.writing import expect, new_archive, observations_for
from zoo_tests.runs import (
    PREVIOUS,
    SCALED,
    config_for,
    off_policy,
    stock,
    train_and_save,
    two_players,
)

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


class Doubled(zoo.FreezableFCModule):
    """Has a fault for `zoo.check` to report."""

    def compute_values(self, batch, embeddings=None):
        return super().compute_values(batch, embeddings).repeat(2)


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


def keep(path, value, pickler=pickle):
    """Returns the folder, and the value as the release itself opens it again."""
    folder = Path(path)
    folder.mkdir(parents=True)
    (folder / "whole.pkl").write_bytes(content := pickler.dumps(value))
    return folder, pickle.loads(content)


def store_game():
    config = zoo.configure(two_players("new"), "zoo_fc", **TINY)
    algorithm, folder = train_and_save(config.build_algo(), Path("games/players").resolve())
    expect(folder, weights={key: weights_of(algorithm, key) for key in config.policies})
    algorithm.stop()


def store_configs():
    for route in (*STACKS, "tf2"):
        folder, config = keep(f"configs/{route}", with_weights(route, ScriptCallbacks), cloudpickle)
        algorithm = config.build_algo()
        observations = observations_for(agent := zoo.load(algorithm))
        actions, weights = play(agent, observations), weights_of(algorithm)
        expect(folder, observations=observations, actions=actions, weights=weights)
        algorithm.stop()


def as_tensors(arrays):
    return tree.map_structure(torch.as_tensor, arrays)


def as_arrays(tensors):
    return tree.map_structure(lambda tensor: tensor.numpy(force=True), tensors)


def store_modules():
    def off_policy_module(kind, spaces):
        config = zoo.configure(off_policy(kind, spaces).debugging(seed=0), "zoo_fc", **TINY)
        algorithm = config.build_algo()
        algorithm.stop()
        return algorithm.learner_group._learner.module["default_policy"]

    lstm = TINY | {"lstm_cell_size": 2, "free_log_std": True}
    modules = {
        "lstm": (zoo.build("zoo_lstm", *SCALED, **lstm), pickle),
        "impala": (zoo.build("zoo_impala", OBSERVATIONS, Discrete(3), channels=[1]), pickle),
        "dqn": (off_policy_module(DQNConfig, (NO_IMAGE[0], Discrete(3))), cloudpickle),
        "sac": (off_policy_module(SACConfig, SCALED), cloudpickle),
    }
    for name, options in OPTIONS.items():
        for own in (name, ejected(name)):
            modules[own] = zoo.build(own, *SPACES.get(name, WITH_IMAGE), **options), cloudpickle
    for name, (original, pickler) in modules.items():
        observations = observations_for(original)
        batch = {"obs": stack(observations)}
        if original.is_stateful():  # The steps are then one sequence.
            batch["state_in"] = as_arrays(original.get_initial_state())
            if original.zoo_policy.previous_columns:
                batch["prev_actions"] = stack([original.action_space.sample()] * len(observations))
                batch["prev_rewards"] = np.ones(len(observations), np.float32)
            batch = tree.map_structure(lambda array: array[None], batch)
        original.forward_inference(as_tensors(batch))  # Fills what it caches on first use.
        folder, module = keep(f"objects/module-{name}", original, pickler)
        expect(
            folder,
            observations=observations,
            actions=play(zoo.load(module), observations),
            batch=batch,
            outputs=as_arrays(module.forward_inference(as_tensors(batch))),
            values=as_arrays(module.compute_values(as_tensors(batch))),
        )


def store_native_model():
    config = zoo.configure(config_for("old", NO_IMAGE), "zoo_gated", **OPTIONS["zoo_gated"])
    algorithm, folder = config.build_algo(), Path("objects/model-old")
    algorithm.train()
    algorithm.get_policy().export_model(str(folder))
    algorithm.stop()
    model = torch.load(folder / "model.pt", weights_only=False)
    observations = observations_for(agent := zoo.load(model))
    batch = {"obs": stack(observations)}
    expect(
        folder,
        observations=observations,
        actions=play(agent, observations),
        batch=batch,
        outputs=as_arrays(model(as_tensors(batch))[0]),
        values=as_arrays(model.value_function()),
    )


def store_agents():
    algorithm = stock("new", SCALED, **TINY).build_algo()
    memory = zoo.build("zoo_lstm", *SCALED, lstm_cell_size=2, **TINY, **PREVIOUS)
    agents = {
        "filter": (zoo.load("filter-new"), pickle),
        "memory": (zoo.load(memory), pickle),
        "script": (zoo.load("script_lstm-old"), cloudpickle),
        "stock": (zoo.load(algorithm), cloudpickle),
        "own": (zoo.load("script_own-new"), cloudpickle),
        "file": (zoo.load("pendulum"), pickle),
    }
    algorithm.stop()
    for name, (original, pickler) in agents.items():
        observations = observations_for(original)
        play(original, observations[:3])  # It is stored in the middle of an episode.
        folder, agent = keep(f"objects/agent-{name}", original, pickler)
        actions = play(agent, observations)
        agent.reset()
        after_reset = play(agent, observations)
        expect(folder, observations=observations, actions=actions, after_reset=after_reset)


def store_reports():
    wider = zoo.build("zoo_fc", SCALED[0], Discrete(3), **TINY)
    reports = {
        "summary": zoo.summary("weights-new"),
        "check": zoo.check(Doubled, *SCALED, **TINY),
        "transfer": zoo.transfer("filter-new", wider),
        "evaluation": zoo.evaluate("random", "CartPole-v1", 3),
    }
    assert reports["check"].failures
    assert reports["transfer"].skipped
    members = {
        "summary": ("total", "trainable"),
        "check": ("ok", "notes", "unchecked"),
        "transfer": ("loaded", "skipped", "notes"),
        "evaluation": ("mean", "interval"),
    }
    for name, original in reports.items():
        folder, report = keep(f"objects/report-{name}", original)
        expect(folder, text=str(report), members={m: getattr(report, m) for m in members[name]})


def store_envs():
    lists = Dict(jobs=gymnasium.spaces.Sequence(floats(2)))
    padded = zoo.wrappers.Pad(Noise({"observation_space": lists, "action_space": Discrete(3)}))
    for name, original in {"wrapped": make_env(), "padded": padded}.items():
        folder, env = keep(f"objects/env-{name}", original, cloudpickle)
        expect(folder, first=env.reset(seed=0)[0], step=env.step(2))


def store_all(root):
    store_commands()  # Each starts and ends its own Ray.
    ray.init("local", num_cpus=2, include_dashboard=False)
    for label, config in runs():
        train_and_save(config.build_algo(), root / label).algorithm.stop()
    for folder in sorted(root.glob("*-*")):
        describe_checkpoint(folder)
    store_game()
    store_configs()
    store_modules()
    store_native_model()
    store_agents()
    store_reports()
    store_envs()


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # Of the ejected file.
    with new_archive("-scripts") as root:
        sys.path.append(str(root))
        store_all(root)
