"""The recipes run. `make recipes` measures how well they learn."""

import gymnasium
import numpy as np
import pytest
import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter

import zoo
from zoo.cli import main
from zoo.cli.parser import make_parser
from zoo.cli.settings import apply_recipe, make_config
from zoo.training import budget, recipes
from zoo.training.recipes import RECIPES
from zoo_tests.helpers import assert_trained, model_of, weights_of
from zoo_tests.older_ray.installed import is_before

SHORT = ["--set", "train_batch_size=256", "--set", "minibatch_size=128", "--set", "num_epochs=1"]
SHORT_REPLAY = ["--set", "num_steps_sampled_before_learning_starts=8"]
SHORT_REPLAY += ["--set", "min_sample_timesteps_per_iteration=16"]


def config_of(*flags):
    arguments = make_parser().parse_args(["train", "--seed", "0", *map(str, flags)])
    apply_recipe(arguments)
    return make_config(arguments)


@pytest.mark.one_in(3)
@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_trains(build_algo, tmp_path, name):
    flags = SHORT if RECIPES[name].algo == "PPO" else SHORT_REPLAY
    if source := RECIPES[name].starts_from:
        build_algo(config_of("--recipe", source)).save(str(tmp_path))
        flags = [*flags, "--weights", tmp_path]
    algorithm = build_algo(config_of("--recipe", name, *flags))
    before = weights_of(algorithm)
    algorithm.train()
    # A new critic is right as it is, until a batch has a reward.
    layers = ("policy_head.",) if source else ("actor.", "shared.", "policy_head.")
    assert_trained({k: x for k, x in before.items() if k.startswith(layers)}, weights_of(algorithm))
    env = gymnasium.make(RECIPES[name].env)
    assert zoo.load(algorithm).act(env.reset(seed=0)[0]) in env.action_space


def test_a_recipe_adds_to_the_defaults_and_flags_override_both(build_algo):
    flags = ["-o", "attention_dim=8", "--set", "num_epochs=3"]
    algorithm = build_algo(config_of("--recipe", "repeat-previous-medium", *flags))
    options, config = model_of(algorithm).zoo_policy.network.options, algorithm.config
    assert (options.attention_dim, options.max_seq_len, options.normalize_values) == (8, 52, True)
    assert (config.num_epochs, config.gamma, config.lambda_) == (3, 0.5, 0.97)


def test_another_model_takes_the_options_that_it_has():
    summary = zoo.summary(config_of("--recipe", "repeat-previous-hard", "--model", "zoo_fc"))
    assert summary.total == 2 * (4 * 64 + 64 + 64 * 64 + 64) + (64 * 4 + 4) + (64 + 1)


def test_a_recipes_schedule_stretches_to_the_steps():
    assert config_of("--recipe", "lava-gap", "--steps", 1000).lr == [[0, 3e-4], [1000, 3e-5]]
    assert budget.fitted(zoo.make_config(recipe="lava-gap"), 1000)[0].lr[-1] == [1000, 3e-5]


def test_no_normalize_leaves_out_the_sources_filter(trained):
    flags = ["--recipe", "pendulum", "--weights", trained("stock filtered, new").folder]
    flags += ["-o", "fcnet_hiddens=[8]"]
    env = gymnasium.make("Pendulum-v1")
    for flag, count in [([], 1), (["--no-normalize"], 0)]:
        pipeline = config_of(*flags, *flag).build_env_to_module_connector(env)
        assert len(pipeline[MeanStdFilter]) == count


def test_scaled_rewards_reach_the_learner_and_not_the_reports(build_algo):
    algorithm = build_algo(config_of("--recipe", "cartpole-memory", "--reward-scale", 0.25, *SHORT))
    learner, episodes = algorithm.learner_group._learner, algorithm.env_runner.sample()
    steps = sum(map(len, episodes))
    batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes)
    assert batch["default_policy"]["rewards"].sum() == 0.25 * steps
    assert sum(episode.get_return() for episode in episodes) == steps


def test_draws_from_one_episode_keep_their_own_scaled_rewards(build_algo):
    flags = ["--env", "Pendulum-v1", "--model", "zoo_fc", "--algo", "SAC", "--steps", 400]
    flags += ["--set", "replay_buffer_config={'type':'EpisodeReplayBuffer'}"]
    algorithm = build_algo(config_of(*flags, "--reward-scale", 0.5))
    learner, buffer = algorithm.learner_group._learner, algorithm.local_replay_buffer
    buffer.add(algorithm.env_runner.sample(num_episodes=2))
    draws = buffer.sample(num_items=32, n_step=1, batch_length_T=0, sample_episodes=True)
    expected = [0.5 * draw.get_rewards(0) for draw in draws]
    batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=draws)
    np.testing.assert_allclose(batch["default_policy"]["rewards"], expected, rtol=1e-5)


@pytest.mark.skipif(is_before("2.47"), reason="The zoo refuses DQN with memory there.")
def test_dqns_targets_read_the_reward_as_the_agent_did(build_algo):
    flags = ["--env", "CartPole-v1", "--model", "zoo_lstm", "--algo", "DQN", "--steps", 40]
    flags += ["-o", "lstm_use_prev_reward=true", "-o", "lstm_cell_size=4", "-o", "max_seq_len=4"]
    flags += ["--set", "num_steps_sampled_before_learning_starts=20", "--reward-scale", 0.25]
    algorithm, read = build_algo(config_of(*flags)), set()
    algorithm.learner_group._learner.module["default_policy"].target.actor.register_forward_hook(
        lambda _, inputs, __: read.update(inputs[0]["@prev_rewards"].flatten().tolist())
    )
    algorithm.train()
    assert read - {0} == {1}  # The zeros are padding.


def test_the_size_of_sacs_batch_can_be_set_as_any_others():
    recipe = ["--recipe", "pendulum-sac"]
    assert config_of(*recipe).total_train_batch_size == 64
    assert config_of(*recipe, "--set", "train_batch_size=32").total_train_batch_size == 32


def test_a_file_of_bare_weights_is_a_source(build_algo, tmp_path):
    env, file = gymnasium.make("CartPole-v1"), tmp_path / "weights.pt"
    weights = zoo.build("zoo_fc", env.observation_space, env.action_space).state_dict()
    torch.save(weights, file)
    flags = ["--env", "CartPole-v1", "--model", "zoo_fc", "--steps", 64, "--weights", file]
    loaded = weights_of(build_algo(config_of(*flags)))
    np.testing.assert_array_equal(loaded["policy_head.weight"], weights["policy_head.weight"])


def test_the_budget_has_the_default_of_make_config():
    assert config_of("--env", "CartPole-v1").lr == zoo.make_config("CartPole-v1").lr


def test_what_is_missing_is_named(capsys, monkeypatch):
    assert main(["train", "--steps", "100"]) == 2
    assert "Give --env, or a --recipe" in capsys.readouterr().err
    monkeypatch.setattr(recipes, "find_spec", lambda name: None)
    assert main(["train", "--recipe", "lava-gap"]) == 2
    assert "pip install minigrid" in capsys.readouterr().err
