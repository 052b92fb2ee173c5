"""`agent.value` and `agent.probabilities`."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.torch import TorchRLModule

import zoo
from zoo_tests.cases import Case
from zoo_tests.helpers import module_of, noise_config
from zoo_tests.older_ray.installed import new_gymnasium

VECTOR = Box(-1, 1, (3,))
X = np.float32([0.5, -0.2, 0.9])


def sharpened(module):
    """Make an untrained model's outputs differ."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            if "_head" in name:
                parameter.normal_(0, 0.5)
    return module


def agent_for(actions, space=VECTOR, model="zoo_fc", **options):
    return zoo.load(sharpened(zoo.build(model, space, actions, fcnet_hiddens=[8], **options)))


def frequencies(agent, observation, count):
    actions = agent.act([observation] * 4000, explore=True)
    return np.stack([(actions == value).mean(0) for value in range(count)], axis=-1)


def test_they_are_the_odds_of_exploring_within_the_mask():
    agent = agent_for(Discrete(4), Dict(x=VECTOR, action_mask=MultiBinary(4)))
    observation = {"x": X, "action_mask": [1, 0, 1, 1]}
    found = agent.probabilities(observation)
    assert found[1] == 0
    np.testing.assert_allclose(found, frequencies(agent, observation, 4), atol=0.03)
    np.testing.assert_allclose(agent.probabilities([observation] * 2), [found] * 2, atol=1e-6)
    with pytest.raises(ValueError, match="empty mask"):
        agent.probabilities(observation | {"action_mask": [0] * 4})


def test_a_choice_that_depends_on_another_has_its_marginal():
    agent = agent_for(MultiDiscrete([3, 3]), depends_on={1: 0})
    np.testing.assert_allclose(agent.probabilities(X), frequencies(agent, X, 3), atol=0.03)


@new_gymnasium
def test_several_parts_have_the_form_that_gymnasium_samples_from():
    choices = Dict(a=Discrete(3, start=5), b=MultiDiscrete([[2, 4]]), c=MultiBinary([2, 2]))
    agent = agent_for(Dict({**choices, "d": Box(-1, 1, (2,))}))
    found = agent.probabilities(X)
    assert found.pop("d") is None
    assert choices.sample(probability=found) in choices
    greedy = agent.act(X)
    assert (found["a"].argmax() + 5, found["b"][0][1].argmax()) == (greedy["a"], greedy["b"][0, 1])
    np.testing.assert_array_equal(found["c"] > 0.5, greedy["c"])


class Tempered(TorchRLModule):
    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": torch.tensor([[2.0, 0.0]])}

    def _forward_exploration(self, batch, **kwargs):
        return {"action_dist_inputs": torch.zeros(1, 2)}


def test_they_are_those_of_a_modules_own_way_to_explore():
    agent = zoo.load(Tempered(observation_space=VECTOR, action_space=Discrete(2)))
    state = torch.get_rng_state()
    assert agent.probabilities(X).tolist() == [0.5, 0.5]
    assert torch.equal(torch.get_rng_state(), state)


def test_a_continuous_action_has_none():
    with pytest.raises(ValueError, match="for discrete actions"):
        agent_for(Box(-1, 1, (2,))).probabilities(X)


def test_they_read_the_memory_and_leave_it():
    agent = agent_for(Discrete(3), model="zoo_lstm", lstm_cell_size=4, lstm_use_prev_action=True)
    first = agent.value(X), *agent.probabilities(X)
    assert (agent.value(X), *agent.probabilities(X)) == first
    agent.act(X)
    later = agent.value(X), *agent.probabilities(X)
    assert all(x != y for x, y in zip(first, later, strict=True))
    assert agent.value([X, -X, X])[2] == pytest.approx(later[0], abs=1e-6)
    agent.reset()
    agent.act(X)
    assert (agent.value(X), *agent.probabilities(X)) == later


def test_the_value_is_the_critics_and_needs_its_entries():
    space = Dict(x=VECTOR, secret=VECTOR)
    module = sharpened(zoo.build("zoo_fc", space, Discrete(2), critic_keys=["secret"]))
    agent, batch = zoo.load(module), {"x": np.stack([X, X]), "secret": np.stack([X, -X])}
    expected = module.compute_values({"obs": {k: torch.tensor(x) for k, x in batch.items()}})
    np.testing.assert_allclose(agent.value(batch), expected.detach(), atol=1e-6)
    assert agent.value({"x": X, "secret": X}) == pytest.approx(expected[0].item(), abs=1e-6)
    with pytest.raises(ValueError, match=r"'secret'.* is missing"):
        agent.value({"x": X})


@pytest.mark.parametrize(
    ("algorithm", "actions", "settings"),
    [
        (DQNConfig, Discrete(3), {"dueling": False, "epsilon": 0.3}),
        (DQNConfig, MultiDiscrete([3, 3]), {"epsilon": 0.3}),
        (SACConfig, Discrete(3), {}),
        (SACConfig, Box(-2, 2, (2,)), {}),
    ],
)
def test_a_policy_file_has_the_q_values_of_its_module(tmp_path, algorithm, actions, settings):
    config = noise_config("new", Case("zoo_fc", VECTOR, actions), algorithm).training(**settings)
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[8])
    module = sharpened(module_of(config, (VECTOR, actions)))
    expected = module.compute_values({"obs": torch.tensor(X[None])}).item()
    zoo.load(module).save(tmp_path / "policy.safetensors")
    for agent in (zoo.load(module), zoo.load(tmp_path / "policy.safetensors")):
        assert agent.value(X) == pytest.approx(expected, abs=1e-5)
        if not isinstance(actions, Box):
            np.testing.assert_allclose(agent.probabilities(X), frequencies(agent, X, 3), atol=0.03)
