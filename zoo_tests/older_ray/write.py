"""Writes tiny checkpoints with whichever Ray and Python run it, and what each policy then did.

    PYTHONPATH=OLD_RAY python scripts/loopback.py \\
        python zoo_tests/older_ray/write.py zoo_tests/older_ray CASE...

OLD_RAY is a folder that `pip install --target` has filled with that Ray, its gymnasium, and
numpy 1.26. The cases go into one archive, named after the two versions. The script imports no zoo,
and has to run under Python 3.10.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
import tree
from gymnasium import spaces
from models import NAME, Residual
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

STEPS = 6
# Far from a mean of 0 and a deviation of 1, so that a policy without its filter acts otherwise.
BOX = spaces.Box(np.float32([2, -30, 0]), np.float32([4, -10, 0.1]))
DICT = spaces.Dict(kind=spaces.Discrete(3), place=BOX)
ACTIONS = spaces.Box(-2, 6, (2,))
SIZES = {"fcnet_hiddens": [4]}

episodes = []


class Noise(gym.Env):
    """Notes each observation that it gives, and the action that it gets for it."""

    def __init__(self, config):
        self.observation_space, self.action_space = config["space"], config.get("actions", ACTIONS)
        self.agent = config.get("agent")
        self.observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        self.episode = {"agent": self.agent, "observations": [], "actions": []}
        episodes.append(self.episode)
        return self.observe(), {}

    def step(self, action):
        self.episode["actions"].append(np.array(action))
        is_over = len(self.episode["actions"]) == STEPS
        return self.observe(), float(np.sum(action)), is_over, False, {}

    def observe(self):
        self.episode["observations"].append(self.observation_space.sample())
        return tree.map_structure(np.array, self.episode["observations"][-1])


class Crowd(MultiAgentEnv):
    def __init__(self, config):
        super().__init__()
        self.envs = {key: Noise({"space": space, "agent": key}) for key, space in config.items()}
        self.agents = self.possible_agents = list(config)
        self._agent_ids = set(config)
        self.observation_spaces = dict(config)
        self.action_spaces = dict.fromkeys(config, ACTIONS)
        self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
        self.observation_space = spaces.Dict(self.observation_spaces)
        self.action_space = spaces.Dict(self.action_spaces)

    def reset(self, *, seed=None, options=None):
        return {key: env.reset()[0] for key, env in self.envs.items()}, {}

    def step(self, actions):
        steps = {key: env.step(actions[key]) for key, env in self.envs.items()}
        observations, rewards, ends = ({key: x[i] for key, x in steps.items()} for i in range(3))
        return (
            observations,
            rewards,
            {**ends, "__all__": all(ends.values())},
            {"__all__": False},
            {},
        )


def set_known(config, **settings):
    """Most settings have had two names."""
    for name in settings.keys() & vars(config).keys():
        setattr(config, name, settings[name])
    return config


def tiny(space, default_stack, algorithm=PPOConfig):
    config = algorithm().framework("torch").environment(Noise, env_config={"space": space})
    return set_known(
        config.debugging(seed=0).training(train_batch_size=24, lr=0.03),
        num_rollout_workers=0,
        num_env_runners=0,
        sgd_minibatch_size=24,
        minibatch_size=24,
        num_sgd_iter=3,
        num_epochs=3,
        min_sample_timesteps_per_iteration=0,
        min_time_s_per_iteration=0,
        disable_env_checking=True,
        _enable_new_api_stack=default_stack,
        enable_rl_module_and_learner=default_stack,
        enable_env_runner_and_connector_v2=default_stack,
    )


def old(space=BOX, **model):
    config = tiny(space, False).training(model={**SIZES, **model})
    exploration = {"type": "StochasticSampling"}
    return set_known(config, observation_filter="MeanStdFilter", exploration_config=exploration)


def new(space=BOX, *steps, algorithm=PPOConfig, **model):
    """`steps` pairs the names of connectors with their arguments."""
    from ray.rllib.connectors import env_to_module

    config = tiny(space, True, algorithm)
    model = {**SIZES, **model}
    return set_known(
        config.env_runners(
            env_to_module_connector=lambda *_, **__: [
                getattr(env_to_module, name)(**arguments) for name, arguments in steps
            ]
        ),
        exploration_config={},
        _model_config=model,
        _model_config_dict=model,
    )


def new_filtered(**arguments):
    return new(DICT, ("FlattenObservations", arguments), ("MeanStdFilter", arguments))


def for_agents(config):
    """A policy for each agent, of which only b's trains. Only c's space has its own shape."""
    agents = {"a": BOX, "b": spaces.Box(5, 9, (3,)), "c": spaces.Box(-9, -5, (2,))}
    config.environment(Crowd).env_config = agents
    return config.multi_agent(
        policies={f"for_{agent}": (None, space, ACTIONS, {}) for agent, space in agents.items()},
        policy_mapping_fn=lambda agent, *_, **__: f"for_{agent}",
        policies_to_train=lambda policy, *_: policy.endswith("b"),
    )


class InScript(FullyConnectedNetwork):
    """A checkpoint holds this class whole, bytecode and all."""

    def value_function(self):
        return 2 * super().value_function()


def module_in_script():
    from ray.rllib.algorithms.ppo.torch.ppo_torch_rl_module import PPOTorchRLModule
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec

    class InScript(PPOTorchRLModule):
        def compute_values(self, *arguments, **keywords):
            return 2 * super().compute_values(*arguments, **keywords)

    return new().rl_module(rl_module_spec=RLModuleSpec(InScript))


def dqn():
    return new(algorithm=DQNConfig).environment(env_config={"actions": spaces.Discrete(5)})


def preview():
    """The new API stack, while it still had to be asked for."""
    config = tiny(BOX, True).training(model=SIZES)
    return set_known(config, exploration_config={}, _model_config_dict=SIZES)


CASES = {
    "old": lambda: old(DICT),
    "old-no-connectors": lambda: set_known(old(DICT), enable_connectors=False),
    "old-agents": lambda: for_agents(old()),
    "old-agents-no-connectors": lambda: set_known(for_agents(old()), enable_connectors=False),
    "old-lstm": lambda: old(use_lstm=True, lstm_cell_size=4, max_seq_len=STEPS),
    "old-custom": lambda: old(custom_model=NAME, custom_model_config={"width": 4}),
    "old-in-script": lambda: old(custom_model=InScript),
    "new": new,
    "new-flatten": lambda: new(DICT, ("FlattenObservations", {})),
    "new-filter": new_filtered,
    "new-agents": lambda: for_agents(new_filtered(multi_agent=True)),
    "new-lstm": lambda: new(use_lstm=True, lstm_cell_size=4, max_seq_len=STEPS),
    "new-in-script": module_in_script,
    "new-dqn": dqn,
    "new-sac": lambda: set_known(new(algorithm=SACConfig), lr=None),
    "preview": preview,
}


def play(algorithm):
    """Whole episodes from RLlib's own sampler, with no exploration and the filter at rest."""
    runner = getattr(algorithm, "env_runner", None) or algorithm.workers.local_worker()
    episodes.clear()
    if hasattr(runner, "policy_map"):
        for key, policy in runner.policy_map.items():
            policy.config["explore"] = False
            if policy.agent_connectors:
                policy.agent_connectors.in_eval()
            else:
                runner.filters[key] = at_rest(runner.filters[key])
        runner.sample()
    else:
        for step in runner._env_to_module.connectors:
            step._update_stats = False
        runner.sample(num_episodes=2, explore=False)
    whole = {x["agent"]: x for x in episodes if len(x["actions"]) == STEPS}
    return [{**x, "observations": x["observations"][:STEPS]} for x in whole.values()]


def at_rest(observation_filter):
    return lambda observation: observation_filter(observation, update=False)


def write(case, folder):
    algorithm = CASES[case]().build()
    algorithm.train()
    algorithm.save(str(folder))
    if case != "preview":  # That one is refused.
        played = tree.map_structure(lambda x: np.asarray(x).tolist(), play(algorithm))
        (folder / "episodes.json").write_text(json.dumps(played))
    algorithm.stop()


def hide_paths(folder):
    """Bytecode names its source file. A pickle stays valid if the length of a string does."""
    paths = {*sys.path, sys.prefix, tempfile.gettempdir() + "/"} - {""}
    for file in filter(Path.is_file, folder.rglob("*")):
        content = file.read_bytes()
        for path in sorted(map(str.encode, paths), key=len, reverse=True):
            content = content.replace(path, b"_" * len(path))
        file.write_bytes(content)


def without_owner(member):
    member.uname = member.gname = ""
    return member


def main(destination, *cases):
    ray.init(num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    ModelCatalog.register_custom_model(NAME, Residual)
    name = "ray-{}-python-{}.{}.tar.xz".format(ray.__version__, *sys.version_info)
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            write(case, Path(scratch, case))
        hide_paths(Path(scratch))
        with tarfile.open(Path(destination, name), "w:xz") as archive:
            for case in cases:
                archive.add(Path(scratch, case), case, filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])
