"""With `lr=0` and random weights, the learner gives each action the chance that sampling gave."""

import gymnasium
import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    ObservationPreprocessor,
)

import zoo
from zoo.registry import torch_models
from zoo.rllib.common.versions import set_learner
from zoo_tests.cases import flags, floats, masked
from zoo_tests.envs import Noise
from zoo_tests.helpers import (
    STACKS,
    base_config,
    in_turn,
    model_of,
    small,
    trained_model_of,
    with_filter,
)
from zoo_tests.runs import remembering

MASKED = masked(Dict({"load": floats(2), "phase": Discrete(3), "view": floats(4, 4, 2)}), flags(5))
GATE = {"key": "observation/load", "index": 0, "above": 0}


class Refilling(gymnasium.Wrapper):
    """Fills the same arrays again at each step. Its rewards are worth clipping."""

    def __init__(self, config):
        super().__init__(Noise(config))
        self.arrays = tree.map_structure(np.array, self.observation_space.sample())

    def reset(self, **kwargs):
        return self.refill(self.env.reset(**kwargs)[0]), {}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return self.refill(observation), 5 * reward, *rest

    def refill(self, observation):
        tree.map_structure(np.copyto, self.arrays, observation)
        return self.arrays


class ClipRewards(ConnectorV2):
    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes, False):
            episode.rewards.data = np.clip(episode.rewards.data, -1, 1)
        return batch


class Mirror(ObservationPreprocessor):
    def preprocess(self, observation, episode=None):
        inner = observation["observation"]
        return observation | {"observation": inner | {"load": -inner["load"]}}


class Shaping(RLlibCallback):
    def on_episode_step(self, *, episode, **kwargs):
        episode.set_rewards(new_data=episode.get_rewards(-1) + 3, at_indices=-1)


def compare(record, distribution, logits, batch, live):
    """Record how many rows differ."""
    old, new = distribution(batch["action_dist_inputs"]), distribution(logits)
    drift = new.logp(batch["actions"]) - batch["action_logp"]
    is_same = torch.maximum(drift.abs(), old.kl(new).abs())[live] < 1e-4
    assert len(is_same)
    record.append(int((~is_same).sum()))


class Comparing(PPOTorchLearner):
    def compute_loss_for_module(self, *, module_id, batch, fwd_out, **kwargs):
        distribution = self.module[module_id].get_train_action_dist_cls().from_logits
        logits, record = fwd_out["action_dist_inputs"], vars(self).setdefault("record", [])
        compare(record, distribution, logits, batch, batch["loss_mask"])
        return super().compute_loss_for_module(
            module_id=module_id, batch=batch, fwd_out=fwd_out, **kwargs
        )


class ComparingOnTheOldStack(RLlibCallback):
    def on_learn_on_batch(self, *, policy, train_batch, **kwargs):
        live = slice(None)
        if policy.is_recurrent():
            lengths = torch.as_tensor(train_batch["seq_lens"])
            live = (torch.arange(train_batch.max_seq_len) < lengths[:, None]).flatten()
        batch, record = policy._lazy_tensor_dict(train_batch.copy()), policy.config["record"]
        logits, _ = policy.model(batch)
        compare(record, lambda x: policy.dist_class(x, policy.model), logits, batch, live)


def replay(build_algo, stack, name, spaces, change=lambda config: config, **options):
    config = base_config(stack, Refilling, observation_space=spaces[0], action_space=spaces[1])
    config.env_config["strict"] = False
    config.environment(disable_env_checking=True).env_runners(num_envs_per_env_runner=2)
    config.training(lr=0, num_epochs=1, train_batch_size=46, minibatch_size=46)
    if stack == "new":
        set_learner(config, learner_class=Comparing)
    else:
        config.callbacks(ComparingOnTheOldStack)
    options |= remembering(name)
    config = zoo.configure(change(config), name, max_seq_len=4, **small(name) | options)
    algorithm = build_algo(config)

    for parameter in trained_model_of(algorithm).parameters():
        torch.nn.init.normal_(parameter, std=0.5 / parameter[0].numel() ** 0.5)
    model_of(algorithm).load_state_dict(trained_model_of(algorithm).state_dict())
    early_rows = 0
    if trained_model_of(algorithm).zoo_policy.normalizer:
        if stack == "old":
            # Its sampler takes each environment's first step of a batch before the update.
            early_rows = 2 * (4 if algorithm.get_policy().is_recurrent() else 1)
            algorithm.get_policy().config["record"] = []
        algorithm.train()  # The first batch was sampled with no statistics.
    record = []
    if stack == "new":
        algorithm.learner_group._learner.record = record
    else:
        algorithm.get_policy().config["record"] = record
    for _ in range(3):
        algorithm.train()
    assert len(record) >= 3
    assert max(record) <= early_rows


GATES = [{"gate": GATE, "idle_action": (1, np.float32([0.5]))}, {}]


@pytest.mark.parametrize(("name", "gate", "stack"), in_turn(torch_models(), GATES, STACKS))
def test_with_a_mask_and_the_users_connectors(build_algo, name, stack, gate):
    def change(config):
        if stack == "old":
            return config.environment(clip_rewards=True)
        set_learner(config, learner_connector=lambda *_: ClipRewards()).callbacks(Shaping)
        return config.env_runners(env_to_module_connector=lambda *_: Mirror())

    actions = Tuple([Discrete(5), floats(1)]) if gate else Discrete(5)
    replay(build_algo, stack, name, (MASKED, actions), change, **gate)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("name", ["zoo_fc", "zoo_gru"])
def test_with_statistics_that_move_over_several_epochs(build_algo, name, stack):
    def change(config):
        return config.training(num_epochs=3, minibatch_size=16)

    spaces = Box(1e6, 1e6 + 100, (3,)), floats(2)
    replay(build_algo, stack, name, spaces, change, normalize_observations=True)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(("name", "has_filter"), [("zoo_lstm", True), ("zoo_fc", False)])
def test_with_a_bare_box(build_algo, name, stack, has_filter):
    if has_filter:
        replay(build_algo, stack, name, (Box(90, 110, (3,)), floats(2)), with_filter)
    else:
        replay(build_algo, stack, name, (floats(3), floats(2)))
