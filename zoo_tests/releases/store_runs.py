"""Writes a release's third archive: whole run folders, and policy files of their agents.

They come from `zoo.make_config`, so they hold its environment class, wrappers and learners.
"""

from pathlib import Path

import gymnasium
import ray
from gymnasium.spaces import Dict, MultiDiscrete, Sequence, Text

import zoo
import zoo.cli
from zoo_tests.cases import floats, pixels

from .archives import play
from .writing import expect, new_archive, observations_for

STEPS = 32
TINY = {"steps": STEPS, "fcnet_hiddens": [4]}
SMALL_BATCH = {"train_batch_size": STEPS, "minibatch_size": 16, "num_envs_per_env_runner": 2}
EARLY_START = {"num_steps_sampled_before_learning_starts": 8, "train_batch_size": 8}
EARLY_START |= {"min_sample_timesteps_per_iteration": STEPS}
UNITS = {
    "observation_space": Dict(maze=pixels(3, 3, 1), order=Text(8), units=Sequence(floats(2))),
    "action_space": MultiDiscrete([[3, 2]] * 64),
}
SLOTS = {
    "encoders": {
        "maze": {"kind": "grid", "channels": 2, "size": 4},
        "order": {"kind": "text", "size": 2},
        "units": {"kind": "set", "width": 4, "depth": 0},
    },
    "trunk": {"kind": "simba", "width": 4},
    "critic_trunk": {"kind": "normed", "hiddens": [4]},
    "memory": {"kind": "lru", "size": 2, "width": 4},
    "action_per": "units",
}


def make_clone():
    env = gymnasium.make("Pendulum-v1")
    observations = [env.reset(seed=seed)[0] for seed in range(40)]
    actions = [observation[:1] for observation in observations]
    return zoo.imitate("zoo_fc", observations, actions, env=env, fcnet_hiddens=[4])


def configs(clone):
    make = zoo.make_config
    yield "clone", make("Pendulum-v1", weights=clone, steps=STEPS), SMALL_BATCH
    yield "game", make("pettingzoo.classic.tictactoe_v3:env", "zoo_masked", **TINY), SMALL_BATCH
    yield "stack", make("CartPole-v1", "zoo_fc", memory="stack", **TINY), SMALL_BATCH
    yield "units", make("zoo_tests.envs:Noise", env_config=UNITS, steps=STEPS, **SLOTS), SMALL_BATCH
    yield "dqn", make("CartPole-v1", algo="DQN", **TINY), EARLY_START
    yield "sac", make("Pendulum-v1", algo="SAC", **TINY), EARLY_START


def describe(agent, folder):
    agent.reset()
    observations = observations_for(agent)
    expect(folder, observations=observations, actions=play(agent, observations), steps=STEPS)


def store_file(agent, label):
    (folder := Path("files", label)).mkdir(parents=True)
    agent.save(folder / "policy.safetensors")
    describe(agent, folder)


def store_run(label):
    folder = Path("runs", label)
    for file in (*folder.glob("events.*"), *folder.glob("*.log")):  # They name this machine.
        file.unlink()
    describe(agent := zoo.load(folder), folder)
    store_file(agent, label)


if __name__ == "__main__":
    with new_archive("-runs"):
        settings = SMALL_BATCH | {"evaluation_interval": 1, "evaluation_duration": 1}
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        flags += f"--steps {STEPS} --seed 0 -o fcnet_hiddens=4 --out runs/command".split()
        assert zoo.cli.main(["train", "--env", "Taxi-v3", *flags]) == 0
        store_run("command")
        store_file(clone := make_clone(), "imitated")
        ray.init("local", num_cpus=1, include_dashboard=False)
        for label, config, settings in configs(clone):
            zoo.train(config.update_from_dict(settings | {"seed": 0}), out=Path("runs", label))
            store_run(label)
