"""The learner sees what the actor saw: across chunks, padding, episode ends and batch ends."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import CASES
from zoo_tests.envs import Turns
from zoo_tests.helpers import assert_close, base_config, noise_config, small, use
from zoo_tests.older_ray.installed import is_before

OPTIONS = small("zoo_lstm") | {"max_seq_len": 3}
PREVIOUS = {"lstm_use_prev_action": True, "lstm_use_prev_reward": True}
LSTM_CASES = ["memory and mask", "memory and mixed actions"]


def still_config(route, case):
    """The weights stay put, so what was computed while sampling can be computed again."""
    config = noise_config(route, CASES[case]).env_runners(num_envs_per_env_runner=2)
    return config.training(lr=1e-30, num_epochs=1, minibatch_size=64)


def magnify_heads(algorithm):
    weights = algorithm.get_weights()["default_policy"]
    weights = {name: value * (100 if "head" in name else 1) for name, value in weights.items()}
    if algorithm.config.enable_rl_module_and_learner:
        algorithm.learner_group.set_weights({"default_policy": weights})
        algorithm.get_module().set_state(weights)
    else:
        algorithm.set_weights({"default_policy": weights})


class Replaying(RLlibCallback):
    longest = 0

    def on_learn_on_batch(self, *, policy, train_batch, **kwargs):
        lengths = torch.as_tensor(train_batch["seq_lens"])
        live = (torch.arange(train_batch.max_seq_len) < lengths[:, None]).flatten()
        batch = policy._lazy_tensor_dict(train_batch.copy())
        logits, _ = policy.model(batch)
        assert_close(logits[live], batch["action_dist_inputs"][live])
        assert_close(policy.model.value_function()[live], batch["vf_preds"][live])
        self.longest = max(self.longest, int(lengths.max()))


@pytest.mark.parametrize("route", ["old", "string"])
@pytest.mark.parametrize("case", LSTM_CASES)
def test_old_stack(build_algo, route, case):
    config = still_config(route, case).callbacks(Replaying).training(minibatch_size=32)
    algorithm = build_algo(use(config, route, "zoo_lstm", **OPTIONS, **PREVIOUS))
    magnify_heads(algorithm)
    for _ in range(3):
        algorithm.train()
    assert algorithm.get_policy().callbacks.longest == 3


class RecordingValues(zoo.SeparateLSTMModule):
    def _forward_exploration(self, batch, **kwargs):
        with torch.no_grad():
            return self._forward(batch) | {"sampled_values": self.compute_values(batch)}


class ReplayingLearner(PPOTorchLearner):
    lengths = frozenset()

    def compute_loss_for_module(self, *, module_id, batch, fwd_out, **kwargs):
        live = batch["loss_mask"]
        assert_close(fwd_out["action_dist_inputs"][live], batch["action_dist_inputs"][live])
        if "sampled_values" in batch:
            values = self.module[module_id].compute_values(batch)
            assert_close(values[live], batch["sampled_values"][live])
        self.lengths |= set(batch["seq_lens"].tolist())
        return super().compute_loss_for_module(
            module_id=module_id, batch=batch, fwd_out=fwd_out, **kwargs
        )


@pytest.mark.parametrize("route", ["configure", "subclass in a spec"])
@pytest.mark.parametrize("case", LSTM_CASES)
def test_default_stack(build_algo, route, case):
    if route != "configure" and case == "memory and mask" and is_before("2.47"):
        pytest.skip("Only zoo.configure makes up for RLlib's padding of a Dict.")
    config = set_learner(still_config("new", case), learner_class=ReplayingLearner)
    if route == "configure":
        zoo.configure(config, "zoo_lstm", **OPTIONS, **PREVIOUS)
    else:
        config.rl_module(rl_module_spec=RLModuleSpec(RecordingValues, model_config=OPTIONS))
    algorithm = build_algo(config)
    magnify_heads(algorithm)
    for _ in range(3):
        algorithm.train()
    assert algorithm.learner_group._learner.lengths == {1, 2, 3}


def test_previous_step_is_the_step_before(build_algo):
    config = zoo.configure(still_config("new", "offset"), "zoo_lstm", max_seq_len=99, **PREVIOUS)
    algorithm = build_algo(config)
    learner = algorithm.learner_group._learner
    episodes = algorithm.env_runner.sample(num_episodes=1)[:1]
    actions, rewards = episodes[0].get_actions(), episodes[0].get_rewards()
    batch = learner._learner_connector(rl_module=learner.module, batch={}, episodes=episodes)
    # One step more than the episode has: the one that the value is bootstrapped from.
    columns = {key: value[0] for key, value in batch["default_policy"].items() if "prev" in key}
    steps = len(rewards) + 1
    np.testing.assert_allclose(columns["prev_rewards"][:steps], [0, *rewards], rtol=1e-6)
    np.testing.assert_allclose(columns["prev_actions"][:steps], [[0, 0], *actions], rtol=1e-6)


def turns_config(wait):
    config = set_learner(base_config("new", Turns, wait=wait), learner_class=ReplayingLearner)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    return config.training(lr=1e-30, num_epochs=1)


@pytest.mark.parametrize(("wait", "horizon"), [(1, 1), (6, 1), (40, 50)])
def test_state_outlasts_the_wait_for_a_turn(build_algo, wait, horizon):
    config = turns_config(wait).env_runners(episode_lookback_horizon=horizon)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm", **OPTIONS, **PREVIOUS))
    for _ in range(8):
        algorithm.train()
    assert 3 in algorithm.learner_group._learner.lengths


def test_a_wait_that_is_too_long_names_the_setting(build_algo):
    algorithm = build_algo(zoo.configure(turns_config(40), "zoo_lstm", **OPTIONS))
    with pytest.raises(ValueError, match="episode_lookback_horizon"):
        [algorithm.train() for _ in range(8)]
