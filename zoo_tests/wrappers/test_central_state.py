import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence
from pettingzoo.test import api_test, parallel_api_test
from pettingzoo.utils import parallel_to_aec
from ray.tune import register_env

import zoo
from zoo.wrappers import CentralState
from zoo_tests.helpers import STACKS, assert_trained, base_config, model_of, weights_of

from .games import FORMS, Native, Relay, episode


class WithState(Relay):
    state_space = Box(0, 4, (1,))

    def __init__(self):
        super().__init__()
        self.kept = np.zeros(1)

    def state(self):
        self.kept[0] = self.time
        return self.kept


@pytest.mark.parametrize("form", FORMS)
def test_observations_are_joined_in_the_games_order_with_zeros_for_who_has_left(form, caplog):
    env = FORMS[form](CentralState, Relay())
    steps = episode(env)
    assert [*env.get_observation_space("a")] == ["state", "time"]
    assert [*env.get_observation_space("b")] == ["observation", "state"]
    assert steps[0]["b"]["observation"].tolist() == [7, 1]
    assert steps[0]["b"]["state"].tolist() == [7, 1, 1, 0, 0, 0, 0]
    assert steps[-1]["a"]["state"].tolist() == [0, 0, 0, 0, 0, 0, 1]
    assert "CentralState" not in caplog.text


@pytest.mark.parametrize("form", FORMS)
def test_the_games_own_state_is_copied(form):
    steps = episode(FORMS[form](CentralState, WithState()))
    assert (steps[0]["b"]["state"], steps[-1]["a"]["state"]) == ([0], [4])


def test_pettingzoo_accepts_it():
    parallel_api_test(CentralState(Relay()))
    game = Relay()
    game.observation_spaces["a"], game.see = Box(1, 9, (2,)), lambda agent: np.float32([1, 2])
    api_test(CentralState(parallel_to_aec(game)))


@pytest.mark.parametrize("form", FORMS)
def test_it_can_be_pickled(form):
    env = FORMS[form](CentralState, WithState())
    np.testing.assert_equal(episode(pickle.loads(pickle.dumps(env))), episode(env))


def test_rllibs_older_attributes():
    env = Native(Relay())
    env.observation_space, env.observation_spaces = Dict(env.observation_spaces), None
    env.possible_agents, env._agent_ids = [], {"b", "a"}
    wrapped = CentralState(gymnasium.Wrapper(env))
    assert (wrapped.possible_agents, wrapped.game) == (["a", "b"], env.game)
    assert wrapped.reset(seed=0)[0] in wrapped.observation_space


def test_mistakes(caplog):
    def changed(game, **attributes):
        vars(game).update(attributes)
        return game

    with pytest.raises(TypeError, match="takes a PettingZoo game"):
        CentralState(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match="'b' has an entry 'state' already"):
        CentralState(CentralState(Relay()))
    with pytest.raises(ValueError, match="Set its possible_agents"):
        CentralState(changed(Native(Relay()), possible_agents=[]))
    with pytest.raises(ValueError, match=r"shape \[1\], but its state_space"):
        CentralState(changed(WithState(), state_space=Box(0, 1, (2,)))).reset()
    listed = dict.fromkeys("ab", Dict(jobs=Sequence(Discrete(2))))
    with pytest.raises(ValueError, match=r"'jobs' is a Sequence.*Pad"):
        CentralState(changed(Relay(), observation_spaces=listed))
    CentralState(changed(WithState(), state_space=None))
    assert "only one of state() and state_space" in caplog.text


@pytest.mark.parametrize("form", ["parallel", "adapter in turns", "native"])
@pytest.mark.parametrize("stack", STACKS)
def test_mappo(stack, form, build_algo):
    register_env("relay", lambda _: FORMS[form](CentralState, Relay()))
    config = base_config(stack, "relay").multi_agent(
        policies={"a", "b"}, policy_mapping_fn=lambda agent, *_, **__: agent
    )
    algorithm = build_algo(
        zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], critic_keys=["state"])
    )
    before = weights_of(algorithm, "a")
    algorithm.train()
    assert_trained(before, weights_of(algorithm, "a"))
    assert zoo.load(model_of(algorithm, "a")).act({"time": 1}) in Discrete(2)


def test_a_setting_reaches_an_rllib_game():
    game = Native(Relay())
    game.level = 0
    env = CentralState(game)
    env.unwrapped.level = 3
    assert game.level == env.level == 3
    assert game.observation_spaces != env.observation_spaces
