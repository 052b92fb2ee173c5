"""A restored learner goes on as the saved one would have."""

import copy
from functools import partial

import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME

import zoo
from zoo.rllib.default_stack.learner_state import COMPONENT
from zoo_tests.older_ray.installed import since

from .learners import MODULE, episodes_of, learner_of, steady, update

BOX = Box(-1, 1, (1,))
KL = "curr_kl_coeffs_per_module"


def tiny(algorithm="PPO", **settings):
    config = steady(algorithm, **({"action_space": BOX} if algorithm == "SAC" else {}))
    return zoo.configure(config.update_from_dict(settings), "zoo_fc", fcnet_hiddens=[4])


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        ("PPO", KL),
        ("APPO", KL),
        ("SAC", "curr_log_alpha"),
        ("MARWIL", "moving_avg_sqd_adv_norms_per_module"),
    ],
)
def test_a_coefficient_is_saved(tmp_path, algorithm, name):
    first, second = learner_of(tiny(algorithm)), learner_of(tiny(algorithm))
    getattr(first, name)[MODULE].detach().fill_(0.375)
    held = getattr(second, name)[MODULE]
    first.save_to_path(tmp_path)
    second.restore_from_path(tmp_path)
    assert held.item() == 0.375


@since("2.55", "the last target update may be among the metrics.")
@pytest.mark.parametrize(
    ("algorithm", "name"), [("DQN", "last_update_ts_by_mid"), ("APPO", "_last_update_ts_by_mid")]
)
def test_the_last_target_update_is_saved(algorithm, name):
    first, second = learner_of(tiny(algorithm)), learner_of(tiny(algorithm))
    getattr(first, name)[MODULE] = 9000
    second.set_state(first.get_state())
    assert getattr(second, name)[MODULE] == 9000
    # In an algorithm that counts from zero again, the target network must not stand still.
    second.after_gradient_based_update(timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: 10})
    assert getattr(second, name)[MODULE] <= 10


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": [[0, 0.01], [100, 0.0]], "entropy_coeff": [[0, 1.0], [100, 0.0]]},
        {"_torch_lr_scheduler_classes": [partial(torch.optim.lr_scheduler.StepLR, step_size=2)]},
    ],
)
def test_ppo_takes_the_same_next_steps(tmp_path, settings):
    config = tiny(**{"lr": 0.01, "minibatch_size": 11} | settings)
    first, second = learner_of(config), learner_of(config)
    episodes = episodes_of(config, first, 20)
    update(first, copy.deepcopy(episodes), 50)
    first.save_to_path(tmp_path)
    second.restore_from_path(tmp_path)
    for learner in (first, second):
        for steps in (60, 70):
            update(learner, copy.deepcopy(episodes), steps)
    torch.testing.assert_close(*(x.module[MODULE].state_dict() for x in (first, second)))


def test_a_setting_that_was_changed_since_wins():
    first, second = learner_of(tiny()), learner_of(tiny(kl_coeff=0.0))
    second.set_state(first.get_state())
    assert getattr(second, KL)[MODULE] == 0


def test_weights_travel_alone():
    assert COMPONENT not in learner_of(tiny()).get_state("rl_module")


def test_from_checkpoint_keeps_the_temperature(build_algo, tmp_path):
    config = tiny("SAC", num_steps_sampled_before_learning_starts=8, train_batch_size_per_learner=4)
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=12)
    first = build_algo(config)
    first.train()
    first.save(str(tmp_path))
    second = Algorithm.from_checkpoint(str(tmp_path))
    was, now = (x.learner_group._learner.curr_log_alpha[MODULE].tolist() for x in (first, second))
    second.stop()
    assert now == was != [0]
