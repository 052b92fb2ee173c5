"""How a table of advice is written, and the things that its users attempt."""

import traceback
from contextlib import contextmanager
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig

import zoo
from zoo_tests.cases import floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import base_config, use, weights_of


def advice(attempt, fixes, **mistake):
    """The cases for one mistake, which is a call of `attempt` with these keywords.

    `fixes` maps words of the message to the keywords that they tell the user to change.
    A keyword that becomes `...` is left out.
    """
    return [
        pytest.param(
            partial(attempt, **mistake),
            words,
            partial(attempt, **{key: x for key, x in (mistake | fix).items() if x is not ...}),
            id=f"{words}, {mistake['route']}" if "route" in mistake else words,
        )
        for words, fix in fixes.items()
    ]


def each(*tables):
    cases = [case for table in tables for case in table]
    return pytest.mark.parametrize(("mistake", "words", "fix"), cases)


def follow(mistake, words, fix, caplog):
    """The mistake raises or logs these words. The fix does neither."""
    try:
        mistake()
    except Exception as error:
        said = "".join(traceback.format_exception_only(error)) + logged(caplog)
    else:
        said = logged(caplog)
    assert words in said, said
    caplog.clear()
    fix()
    assert words not in logged(caplog), caplog.text


def logged(caplog):
    return "\n".join(
        record.getMessage() for record in caplog.records if record.name.startswith("zoo.")
    )


def unchanged(value):
    return value


def noise(observations=None, actions=None, **settings):
    spaces = {
        "observation_space": floats(3) if observations is None else observations,
        "action_space": Discrete(4) if actions is None else actions,
    }
    return Noise(spaces | settings)


def play(name="zoo_fc", observations=None, actions=None, env=None, api=None, **options):
    """Build a model, and have it play an episode. `Noise` raises on an illegal action."""
    env = env() if env else noise(observations, actions)
    model = zoo.build(name, env.observation_space, env.action_space, api, **options)
    play_with(zoo.load(model), env)


def play_with(agent, env):
    (observation, _), reward = env.reset(seed=0), 0.0
    for _ in range(10):
        action = agent.act(observation, reward=reward, explore=True)
        assert action in env.action_space
        observation, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            break


def config_of(route="new", env=noise, algorithm=PPOConfig):
    """The least that takes a training step. `env` makes the environment."""
    if algorithm in (DQNConfig, SACConfig):
        config = algorithm().api_stack(route == "new", route == "new").debugging(seed=0)
        config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=8)
        config.training(num_steps_sampled_before_learning_starts=4, train_batch_size=4)
    else:
        config = base_config(route, None, algorithm)
    if algorithm is PPOConfig:
        config.training(train_batch_size=32, num_epochs=1)
    return config.environment(Made, env_config={"make": env}, disable_env_checking=True)


class Made(gymnasium.Wrapper):
    def __init__(self, config):
        super().__init__(config["make"]())


def train(
    name="zoo_fc",
    route="new",
    env=noise,
    algorithm=PPOConfig,
    before=unchanged,
    after=unchanged,
    **options,
):
    """`before` and `after` change the config, on either side of choosing the model."""
    config = before(config_of(route, env, algorithm))
    assert_trains(after(use(config, route, name, **options) if name else config))


@contextmanager
def built(config):
    algorithm = config.build_algo()
    try:
        yield algorithm
    finally:
        algorithm.stop()


def assert_trains(config):
    with built(config) as algorithm:
        assert_takes_a_step(algorithm)


def assert_takes_a_step(algorithm):
    """Some weight moves, and all stay finite. APPO and IMPALA learn a little later."""
    policy_id = min(algorithm.config.policies)
    before = weights_of(algorithm, policy_id)
    for _ in range(50):
        algorithm.train()
        after = weights_of(algorithm, policy_id)
        assert all(np.isfinite(array).all() for array in after.values())
        if any((before[name] != after[name]).any() for name in before):
            return
    pytest.fail("No weight has moved.")
