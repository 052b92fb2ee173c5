"""`normalize_values` makes PPO learn the same at any scale of the rewards."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.wrappers import TransformReward
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.core.value_normalizer import ValueNormalizer
from zoo.rllib.common.versions import set_learner
from zoo_tests.helpers import base_config, module_of, outputs_of, weights_of

from .learners import MODULE, Steady, batch_of, episodes_of, learner_of, steady, update

SPACES = Steady.observation_space, Steady({}).action_space


class Scaled(TransformReward):
    def __init__(self, config):
        super().__init__(Steady(config), lambda reward: reward * config["scale"])


class UsersLearner(PPOTorchLearner):
    pass


def trained(scale=1.0, learner_class=PPOTorchLearner, updates=3, **options):
    config = steady(ends=True, scale=scale).environment(Scaled)
    set_learner(config, learner_class=learner_class)
    config.training(train_batch_size=60, minibatch_size=30, lr=0.01, grad_clip=0.5)
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], **options)
    torch.manual_seed(0)
    learner = learner_of(config)
    for _ in range(updates):
        update(learner, episodes_of(config, learner, 60))
    return config, learner, learner.module[MODULE]


@pytest.mark.parametrize("scale", [2.0**10, 2.0**-10])
@pytest.mark.parametrize("learner_class", [PPOTorchLearner, UsersLearner])
def test_scaled_rewards_give_the_same_policy_and_scaled_values(scale, learner_class):
    options = {"learner_class": learner_class, "vf_share_layers": True}
    plain, scaled = (outputs_of(trained(x, **options)[2]) for x in (1.0, scale))
    torch.testing.assert_close(scaled.logits, plain.logits, rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(scaled.values / scale, plain.values, rtol=1e-3, atol=1e-4)
    assert 3 < plain.values.mean() < 8  # The mean of an episode's returns is 5.3.

    without = outputs_of(trained(scale, normalize_values=False, **options)[2])
    assert not torch.allclose(without.values / scale, plain.values, rtol=0.2)


def test_the_advantages_of_the_real_steps_are_standardised():
    config, learner, _ = trained()
    batch = batch_of(learner, episodes_of(config, learner, 60))
    real = batch["advantages"][batch["loss_mask"].bool()]
    assert len(real) < len(batch["advantages"])
    assert (real.mean(), real.std(correction=0)) == pytest.approx((0, 1), abs=1e-4)


def test_the_statistics_are_those_of_all_batches_so_far():
    statistics, batches = ValueNormalizer(), [torch.arange(8.0), 100 + 3 * torch.arange(8.0)]
    for batch in batches:
        statistics.update(batch)
    assert statistics.running_mean == pytest.approx(torch.cat(batches).mean())
    assert statistics.running_std == pytest.approx(torch.cat(batches).std(correction=0))


def test_a_frozen_head_keeps_its_statistics():
    config, learner, module = trained()
    zoo.freeze(module, "value_head")
    before = copy.deepcopy(module.get_state())
    update(learner, episodes_of(config, learner, 60))
    moved = {name for name, x in module.get_state().items() if not np.array_equal(x, before[name])}
    assert {name.partition(".")[0] for name in moved} == {"actor", "critic", "policy_head"}


@pytest.mark.parametrize("in_source", [False, True])
@pytest.mark.parametrize("in_target", [False, True])
def test_a_critic_gives_its_sources_values_with_or_without_statistics(in_source, in_target):
    source = trained(1000.0, normalize_values=in_source)[2]
    moved, restored = (
        zoo.build("zoo_fc", *SPACES, fcnet_hiddens=[8], normalize_values=in_target) for _ in "ab"
    )
    report = zoo.transfer(source, moved)
    assert not report.skipped
    assert not [note for note in report.notes if "value" in note]
    restored.inference_only = True  # RLlib then refuses weights that lack a name.
    restored.set_state(source.get_state())
    for target in (moved, restored):
        assert torch.equal(outputs_of(target).values, outputs_of(source).values)
        if in_target:
            assert target.value_normalizer.count == (3 if in_source else 0)


@pytest.mark.parametrize(
    ("algorithm", "is_on"), [("PPO", True), ("APPO", False), ("IMPALA", False), ("DQN", False)]
)
def test_it_is_on_by_default_under_ppo(algorithm, is_on):
    module = module_of(zoo.configure(steady(algorithm), "zoo_fc"), SPACES)
    assert hasattr(module, "value_normalizer") == is_on


def test_it_is_refused_where_no_learner_would_act_on_it():
    for config in (steady("APPO"), base_config("old")):
        with pytest.raises(ValueError, match="is for PPO on the default stack"):
            zoo.configure(config, "zoo_fc", normalize_values=True).validate()
    spec = RLModuleSpec(zoo.FreezableFCModule, model_config={"normalize_values": True})
    with pytest.raises(ValueError, match="needs the zoo's learner"):
        module_of(steady().rl_module(rl_module_spec=spec), SPACES)


@pytest.mark.parametrize(("given", "used"), [({}, np.inf), ({"vf_clip_param": 50.0}, 50.0)])
def test_the_old_stack_loses_only_rllibs_own_value_clip(given, used):
    config = zoo.configure(base_config("old"), "zoo_fc").training(**given)
    assert config.to_dict()["vf_clip_param"] == used


@pytest.mark.one_in(2)
def test_the_critic_explains_pendulum_at_rllibs_defaults(build_algo):
    config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0)
    algorithm = build_algo(zoo.configure(config.debugging(seed=0), "zoo_fc"))
    scores = (algorithm.train()["learners"][MODULE]["vf_explained_var"] for _ in range(6))
    assert any(score > 0.5 for score in scores)


@pytest.mark.one_in(2)
def test_two_learners_agree(build_algo):
    config = base_config("new").learners(num_learners=2)
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8]))
    algorithm.train()
    states = algorithm.learner_group.foreach_learner(lambda x: x.module[MODULE].get_state())
    first, second = (state.get() for state in states)
    assert weights_of(algorithm)["value_normalizer.running_std"] > 0
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)
