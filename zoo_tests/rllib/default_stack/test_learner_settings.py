"""The learners follow RLlib's settings, and work wherever RLlib's do."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.env.multi_agent_env import make_multi_agent
from torch import nn

import zoo
from zoo.rllib.common.versions import set_learner

from .learners import MODULE, Steady, episodes_of, learner_of, steady, update


class OwnLearner(PPOTorchLearner):
    """Has RLlib's loss, optimizer and gradient step."""


@pytest.mark.parametrize(
    "settings",
    [
        {"vf_clip_param": None},
        {"vf_clip_param": float("inf"), "vf_loss_coeff": 0.3, "clip_param": 0.01},
        {"use_critic": False, "use_kl_loss": False},
        {"entropy_coeff": [[0, 0.5], [10, 0.0]], "lr": [[0, 0.01], [10, 0.001]]},
        {"grad_clip": 0.01, "grad_clip_by": "value", "torch_skip_nan_gradients": True},
        {"algorithm_config_overrides_per_module": {MODULE: {"vf_clip_param": None, "lr": 0.02}}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_quick_learner_takes_rllibs_steps(settings):
    weights, episodes = [], None
    for learner_class in (PPOTorchLearner, OwnLearner):
        config = steady().update_from_dict({"lr": 0.01, "minibatch_size": 11} | settings)
        set_learner(config, learner_class=learner_class)
        learner = learner_of(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))
        episodes = episodes or episodes_of(config, learner, 20)
        for steps in (5, 10):
            update(learner, copy.deepcopy(episodes), steps)
        weights.append(learner.module[MODULE].state_dict())
    assert weights[0]["policy_head.bias"].any()
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


class WithExtras(zoo.FreezableFC):
    def make_extra_head(self, in_features):
        return nn.Linear(in_features, 1)

    def extra_losses(self, steps):
        return {"error": (self.extra_head(steps.features)[:, 0] - 1).square()}

    def extra_metrics(self, steps):
        return {"length": steps.features.norm(dim=-1)}


def test_a_torch_without_its_distributed_package(own_registry, monkeypatch):
    zoo.register("with_extras", WithExtras)
    config = zoo.configure(steady().training(minibatch_size=11), "with_extras", fcnet_hiddens=[4])
    learner = learner_of(config)
    episodes = episodes_of(config, learner, 10)
    monkeypatch.setattr(torch.distributed, "is_available", lambda: False)
    monkeypatch.delattr(torch.distributed, "is_initialized")
    before = learner.module[MODULE].extra_head.bias.item()
    update(learner, episodes)
    assert learner.module[MODULE].extra_head.bias.item() > before


def test_two_sac_learners_agree_on_every_policy(build_algo, own_registry):
    """Learners that sent the policies' gradients in different orders would mix them up."""
    zoo.register("with_extras", WithExtras)
    policies = ["p0", "p1", "p2", "p3"]
    config = steady("SAC", action_space=Box(-1, 1, (1,)), num_agents=4).learners(num_learners=2)
    config.environment(make_multi_agent(Steady))
    config.multi_agent(policies={*policies}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    config.training(num_steps_sampled_before_learning_starts=8, train_batch_size_per_learner=8)
    config.training(replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer"})
    config.reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=12)
    zoo.configure(config, "with_extras", fcnet_hiddens=[4])
    zoo.configure(config, "zoo_fc", module_id="p3", fcnet_hiddens=[], freeze="policy_head")
    algorithm = build_algo(config)
    results = algorithm.train()["learners"]
    assert results["p0"]["extra_metrics"]["length"] > 0
    copies = algorithm.learner_group.foreach_learner(lambda learner: learner.module.get_state())
    first, second = (result.get() for result in copies)
    for key in policies:
        trained = [name for name in first[key] if not name.startswith("target.")]
        np.testing.assert_equal(*([own[key][name] for name in trained] for own in (first, second)))
        assert first[key]["value_head.bias"].any()
    assert first["p0"]["extra_head.bias"] != 0
