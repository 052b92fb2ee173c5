"""The zoo's errors on a remote env runner stop the run, where RLlib would restart the runner."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Sequence
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig

import zoo
from zoo_tests.helpers import base_config, patient

FAULTS = {
    "too many jobs": "its limit is 4",
    "empty mask": "empty mask",
    "NaN": "NaN",
    "no such machine": "not in Discrete",
}


class Queue(gymnasium.Env):
    """Its third episode has the fault, so a runner that restarts gets two good ones again."""

    observation_space = Dict(
        action_mask=MultiBinary(2), jobs=Sequence(Box(0, 1, (2,))), machine=Discrete(3)
    )
    action_space = Discrete(2)
    has_crashed = False

    def __init__(self, fault):
        self.fault, self.episodes = fault, 0

    def reset(self, *, seed=None, options=None):
        self.time, self.episodes = 0, self.episodes + 1
        return self.observe(None), {}

    def step(self, action):
        self.time += 1
        fault = self.fault if (self.episodes, self.time) == (3, 2) else None
        if fault == "crash" and not Queue.has_crashed:  # Else RLlib would start over for ever.
            Queue.has_crashed = True
            raise ConnectionError("The simulator has gone.")
        return self.observe(fault), 1.0, self.time == 4, False, {}

    def observe(self, fault):
        jobs = np.full((9 if fault == "too many jobs" else 2, 2), 0.5, np.float32)
        return {
            "action_mask": np.int8([fault != "empty mask"] * 2),
            "jobs": tuple(jobs * np.nan if fault == "NaN" else jobs),
            "machine": 3 if fault == "no such machine" else 0,
        }


class PaddedQueue(zoo.wrappers.Pad):
    def __init__(self, config):
        super().__init__(Queue(config["fault"]), rows=4)


def config_with(fault, stack="new", algorithm=PPOConfig):
    config = patient(base_config(stack, PaddedQueue, algorithm, fault=fault))
    return config.environment(disable_env_checking=True).env_runners(num_env_runners=1)


def build(build_algo, config):
    return build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("fault", "stack", "algorithm"),
    [
        ("too many jobs", "new", PPOConfig),
        ("too many jobs", "old", APPOConfig),
        ("empty mask", "new", APPOConfig),
        ("empty mask", "old", PPOConfig),
        ("NaN", "new", PPOConfig),
        ("no such machine", "new", PPOConfig),
    ],
)
def test_it_reaches_train(build_algo, fault, stack, algorithm):
    built = build(build_algo, config_with(fault, stack, algorithm))
    with pytest.raises(ValueError, match=FAULTS[fault]):
        [built.train() for _ in range(40)]  # APPO's first iterations only ask for samples.


@pytest.mark.one_in(2)
@pytest.mark.parametrize("stack", ["new", "old"])
def test_restarting_the_environment_does_not_hide_it(build_algo, stack):
    config = config_with("too many jobs", stack).env_runners(num_env_runners=0)
    config.fault_tolerance(restart_failed_sub_environments=True)
    with pytest.raises(ValueError, match="its limit is 4"):
        build(build_algo, config).train()


def test_it_reaches_evaluate(build_algo):
    config = config_with(None).env_runners(num_env_runners=0)
    config.evaluation(
        evaluation_num_env_runners=1,
        evaluation_duration=5,
        evaluation_config={"env_config": {"fault": "NaN"}},
    )
    with pytest.raises(ValueError, match="NaN"):
        build(build_algo, config).evaluate()


def test_an_environments_own_crash_is_still_rllibs_to_handle(build_algo):
    config = config_with("crash").env_runners(num_env_runners=0)
    config.fault_tolerance(restart_failed_sub_environments=True)
    assert build(build_algo, config).train()["num_env_steps_sampled_lifetime"] > 0
    assert Queue.has_crashed
