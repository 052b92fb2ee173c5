"""MeanStdFilter keeps the statistics of what the environments gave, wherever they run."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.multi_agent_env import make_multi_agent
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.utils.filter import MeanStdFilter as Statistics

import zoo
from zoo.rllib.policies.opening import open_policies
from zoo_tests.envs import Noise, live_observation
from zoo_tests.helpers import assert_trained, base_config, patient, weights_of, with_filter

SPACE = Box(90, 110, (2, 3))
STD = 20 / 12**0.5


class OwnFilter(MeanStdFilter):
    """A user's subclass."""


def noise(stack, space=SPACE, algorithm=PPOConfig, **more):
    spaces = {"observation_space": space, "action_space": Discrete(2)}
    return base_config(stack, Noise, algorithm, **spaces, **more)


def connected(config, connectors):
    return config.env_runners(env_to_module_connector=lambda *_: connectors())


def two_agents():
    config = noise("new", num_agents=2).environment(make_multi_agent(Noise))
    config.multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
    return connected(config, lambda: MeanStdFilter(multi_agent=True))


def assert_right(source):
    [saved] = open_policies(source).values()
    assert saved.preprocessing.filters
    for statistics in saved.preprocessing.filters.values():
        np.testing.assert_allclose(statistics.mean, 100, atol=1.5)
        np.testing.assert_allclose(statistics.std, STD, atol=0.8)
    return statistics.count


@pytest.mark.one_in(3)
@pytest.mark.parametrize(
    ("make", "runners"),
    [
        (lambda: with_filter(noise("new")), 1),
        (lambda: with_filter(noise("old")), 1),
        (lambda: patient(with_filter(noise("new", algorithm=APPOConfig))), 1),
        (
            lambda: connected(
                noise("new", Dict(a=SPACE)), lambda: [FlattenObservations(), MeanStdFilter()]
            ),
            2,
        ),
        (two_agents, 1),
    ],
    ids=["default stack", "old stack", "APPO", "not first", "two agents"],
)
def test_with_remote_runners(build_algo, tmp_path, make, runners):
    config = zoo.configure(make().env_runners(num_env_runners=runners), "zoo_fc", fcnet_hiddens=[])
    algorithm = build_algo(config)
    steps = 0
    while steps < (500 if isinstance(config, PPOConfig) else 3000):  # APPO syncs now and then.
        steps = algorithm.train().get("num_env_steps_sampled_lifetime", 0)
    algorithm.save(str(tmp_path))
    count = assert_right(tmp_path)
    if isinstance(config, PPOConfig):  # Each episode has one observation more than it has steps.
        assert 0.5 * steps < count < 1.3 * steps
        if not config.enable_rl_module_and_learner:  # It cannot restore in mid-episode.
            algorithm = build_algo(config)
        algorithm.restore(str(tmp_path))
        algorithm.train()
        assert count < assert_right(algorithm) < count + 100


def test_a_users_subclass_is_mended_too():
    config = zoo.configure(connected(noise("new"), OwnFilter), "zoo_fc")
    driver, runner = (config.build_env_to_module_connector(Noise(config.env_config)) for _ in "ab")
    [own] = runner[OwnFilter]
    for value in (90, 100, 110):
        episode = SingleAgentEpisode(observations=[np.full(SPACE.shape, value, np.float32)])
        own(rl_module=None, batch={}, episodes=[episode])
        runner.set_state(driver.merge_states([runner.get_state()]))
    statistics = own._filters[None].running_stats
    assert (statistics.n, statistics.mean[0, 0], statistics.std[0, 0]) == (3, 100, 10)


class OneEntry(MeanStdFilter):
    def _init_new_filters(self):
        self._filters = {None: Statistics(np.array(SPACE.shape))}

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in episodes:
            values = self._filters[None](episode.get_observations(-1)["a"])
            episode.set_observations(at_indices=-1, new_data={"a": values})
        return batch


def test_a_subclass_that_reads_a_dict_itself_is_left_alone():
    config = zoo.configure(connected(noise("new", Dict(a=SPACE)), OneEntry), "zoo_fc")
    [own] = config.build_env_to_module_connector(Noise(config.env_config))[OneEntry]
    assert type(own) is OneEntry


@pytest.mark.parametrize("space", [Dict(a=SPACE, b=Discrete(2)), Tuple([SPACE, SPACE])])
def test_a_nested_observation(build_algo, space):
    with pytest.raises(ValueError, match=r"cannot read a .* FlattenObservations .* the old stack"):
        build_algo(zoo.configure(with_filter(noise("new", space)), "zoo_fc"))
    flattened = connected(noise("new", space), lambda: [FlattenObservations(), MeanStdFilter()])
    for config in (flattened, with_filter(noise("old", space))):
        algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[]))
        before = weights_of(algorithm)
        algorithm.train()
        assert_trained(before, weights_of(algorithm))
        assert zoo.load(algorithm).act(live_observation(space)) in Discrete(2)
