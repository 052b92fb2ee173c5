"""The model's name as a search space of Tune's."""

import pytest
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.tune.impl.placeholder import (
    create_resolvers_map,
    inject_placeholders,
    resolve_placeholders,
)
from ray.tune.search.variant_generator import generate_variants

import zoo
from zoo.rllib.policies.from_config import models_of_config
from zoo_tests.helpers import STACKS, base_config
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import two_players

NAMES = ["zoo_fc", "zoo_gru"]
NETWORKS = {"zoo_fc": zoo.FreezableFC, "zoo_gru": zoo.SeparateGRU}


def trials(config):
    """As a Tuner makes them: it searches with placeholders in place of all objects."""
    resolvers = create_resolvers_map()
    for _, trial in generate_variants(inject_placeholders(config.to_dict(), resolvers), False, 0):
        resolve_placeholders(trial, resolvers)
        yield config.plain_class().update_from_dict(trial)


def network_of(trial, policy_id="default_policy"):
    return models_of_config(trial)[policy_id].zoo_policy.network


@pytest.mark.parametrize("stack", STACKS)
def test_it_goes_with_a_search_over_options_and_each_model_gets_its_keywords(stack):
    config = zoo.configure(base_config(stack), tune.grid_search(NAMES), lstm_cell_size=6)
    sizes = {"custom_model_config": {"fcnet_hiddens": tune.grid_search([[3], [5]])}}
    config.rl_module(model_config=sizes) if stack == "new" else config.training(model=sizes)
    found = set()
    for trial in trials(config):
        network = network_of(trial)
        assert type(network) is NETWORKS[trial.zoo_model]
        assert trial.zoo_model == "zoo_fc" or network.options.lstm_cell_size == 6
        found.add((trial.zoo_model, *network.options.fcnet_hiddens))
    assert found == {(name, size) for name in NAMES for size in (3, 5)}


@pytest.mark.parametrize("stack", STACKS)
def test_each_policy_may_have_its_own_search(stack):
    config = zoo.configure(two_players(stack), tune.choice(["zoo_gru"]))
    zoo.configure(config, tune.grid_search(NAMES), module_id="p1")
    found = {
        trial.zoo_model_p1: [type(network_of(trial, key)) for key in ("p0", "p1")]
        for trial in trials(config)
    }
    assert found == {name: [zoo.SeparateGRU, NETWORKS[name]] for name in NAMES}


@since("2.47", "Its DQN trains no memory.")
def test_each_trial_gets_the_settings_that_its_model_needs():
    config = zoo.configure(DQNConfig(), tune.grid_search(NAMES))
    found = {
        trial.zoo_model: "Prioritized" in str(trial.replay_buffer_config["type"])
        for trial in trials(config)
    }
    assert found == {"zoo_fc": True, "zoo_gru": False}


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        (tune.grid_search(["zoo_fc", "zoo_grue"]), {}, "Did you mean 'zoo_gru'"),
        (tune.grid_search(NAMES), {"cell_size": 3}, "Unknown option 'cell_size'"),
        (tune.sample_from(lambda _: "zoo_fc"), {}, "has to list them"),
    ],
)
def test_a_mistake_is_refused_at_the_call(name, options, words):
    with pytest.raises(ValueError, match=words):
        zoo.configure(PPOConfig(), name, **options)


def test_only_tune_can_build_it():
    with pytest.raises(ValueError, match="as its param_space"):
        zoo.configure(base_config("new"), tune.grid_search(NAMES)).build_algo()


@pytest.mark.one_in(2)  # The manual has such a run too.
@pytest.mark.parametrize("stack", STACKS)
def test_a_tuner_trains_each_model(ray_cluster, tmp_path, stack):
    config = zoo.configure(base_config(stack), tune.grid_search(NAMES), fcnet_hiddens=[4])
    run_config = tune.RunConfig(stop={"training_iteration": 1}, storage_path=tmp_path, verbose=0)
    results = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert sorted(result.config["zoo_model"] for result in results) == NAMES
    for result in results:
        assert result.metrics["training_iteration"] == 1
        assert NETWORKS[result.config["zoo_model"]].__name__ in str(zoo.summary(result))
