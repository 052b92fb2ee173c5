"""Value targets are right at a time limit, and finding them takes a minibatch's memory."""

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors import learner as connectors
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.minibatch_utils import ShardEpisodesIterator

import zoo
from zoo.rllib.common.versions import set_learner
from zoo.rllib.default_stack.module import FROZEN
from zoo_tests.helpers import assert_close, small

from .learners import MODULE, batch_of, episodes_of, learner_of, steady

GATE = {"gate": {"index": 0, "above": 0.0}}
MODELS = {
    "plain": ("zoo_fc", small("zoo_fc")),
    "memory": ("zoo_lstm", small("zoo_lstm") | {"max_seq_len": 4}),
    "gate": ("zoo_fc", small("zoo_fc") | GATE),
    "ModelV2": (FullyConnectedNetwork, {"fcnet_hiddens": [8]}),
}


def configured(config, model):
    name, options = MODELS[model]
    return zoo.configure(config, name, **options)


def value_head(learner):
    module = learner.module[MODULE]
    return module.model._value_branch._model[0] if module.holds_modelv2 else module.value_head


@torch.no_grad()
def make_values_constant(learner, value):
    value_head(learner).weight.zero_()
    value_head(learner).bias.fill_(value)


def real(batch, column):
    return batch[column][batch["loss_mask"].bool()]


@pytest.mark.parametrize("lambda_", [1.0, 0.9])
@pytest.mark.parametrize("model", MODELS)
def test_a_cut_episode_goes_on_at_its_last_value(model, lambda_):
    """A reward of 1 for ever is worth 100. The last episode is cut by the end of the batch."""
    config = configured(steady().training(gamma=0.99, lambda_=lambda_), model)
    learner = learner_of(config)
    make_values_constant(learner, 100)
    batch = batch_of(learner, episodes_of(config, learner, 27))
    np.testing.assert_allclose(real(batch, "value_targets"), 100, rtol=1e-5)
    assert real(batch, "rewards").max() < 10


@pytest.mark.parametrize("model", ["plain", "memory"])
def test_an_episode_that_ends_has_no_future(model):
    config = configured(steady(ends=True, length=3).training(gamma=0.5), model)
    learner = learner_of(config)
    make_values_constant(learner, 100)
    batch = batch_of(learner, episodes_of(config, learner, 6))
    np.testing.assert_allclose(real(batch, "value_targets"), [1.75, 1.5, 1] * 2, atol=1e-4)


@pytest.mark.parametrize("model", ["plain", "ModelV2"])
@pytest.mark.parametrize("algorithm", ["APPO", "IMPALA"])
def test_v_trace_goes_on_at_a_cut_episodes_last_value(algorithm, model):
    config = steady(algorithm).training(gamma=0.99).env_runners(rollout_fragment_length=11)
    learner = learner_of(configured(config, model))
    make_values_constant(learner, 100)
    batch = {MODULE: SampleBatch(batch_of(learner, episodes_of(config, learner, 20)))}
    learner.compute_losses(fwd_out=learner.module.forward_train(batch), batch=batch)
    assert float(learner.metrics.peek((MODULE, "vf_loss"))) == pytest.approx(0, abs=1e-4)
    assert batch[MODULE]["rewards"].max() == 1


class OwnLearner(PPOTorchLearner):
    pass


def passes_through(layer):
    """Collects the number of steps in each pass, and whether it kept a graph."""
    passes = []

    def note(layer, inputs, output):
        passes.append((output.shape[:-1].numel(), torch.is_grad_enabled()))

    layer.register_forward_hook(note)
    return passes


@pytest.mark.parametrize("learner_class", [PPOTorchLearner, OwnLearner])
@pytest.mark.parametrize("model", ["plain", "memory", "ModelV2"])
def test_values_are_found_in_minibatches_with_no_graph(model, learner_class):
    found = {}
    for size in (8, None):
        config = set_learner(steady().training(minibatch_size=size), learner_class=learner_class)
        learner = learner_of(configured(config, model))
        episodes, passes = episodes_of(config, learner, 40), passes_through(value_head(learner))
        found[size] = batch_of(learner, episodes)["value_targets"]
        steps, graphs = zip(*passes, strict=True)
        assert sum(steps) == found[size].numel()
        assert max(steps) <= (size or sum(steps))
        assert not any(graphs)
    assert_close(found[8], found[None])


def test_frozen_features_are_found_in_minibatches():
    config = steady().training(minibatch_size=8)
    learner = learner_of(zoo.configure(config, "zoo_fc", fcnet_hiddens=[8], freeze="actor"))
    module = learner.module[MODULE]
    episodes, passes = episodes_of(config, learner, 40), passes_through(module.actor)
    batch = batch_of(learner, episodes)
    assert max(steps for steps, _ in passes) <= 8
    assert_close(batch[FROZEN], module.frozen_features({"obs": batch["obs"]}))


def test_a_gate_discounts_as_the_users_own_estimator_does():
    def whole_pipeline(*_):
        return [
            connectors.AddOneTsToEpisodesAndTruncate(),
            connectors.AddObservationsFromEpisodesToBatch(as_learner_connector=True),
            connectors.AddColumnsFromEpisodesToTrainBatch(),
            connectors.BatchIndividualItems(),
            connectors.NumpyToTensor(as_learner_connector=True),
            connectors.GeneralAdvantageEstimation(gamma=0.9, lambda_=1.0),
        ]

    config = steady().update_from_dict({"add_default_connectors_to_learner_pipeline": False})
    learner = learner_of(configured(set_learner(config, learner_connector=whole_pipeline), "gate"))
    make_values_constant(learner, 10)
    targets = real(batch_of(learner, episodes_of(config, learner, 40)), "value_targets")
    assert len(targets) < 40
    np.testing.assert_allclose(targets, 10, rtol=1e-5)


def test_an_agent_with_no_step_in_a_learners_share_is_left_out():
    def turn(agent):
        return {agent: np.zeros(3, np.float32)}

    game = MultiAgentEpisode(agent_to_module_mapping_fn=lambda *_: MODULE)
    game.add_env_reset(observations=turn("a"))
    for mover, waiting in ("ab", "ba", "ab", "ba"):
        game.add_env_step(turn(waiting), actions={mover: 0}, rewards={mover: 1.0})
    share, _ = ShardEpisodesIterator([game.to_numpy()], 2)
    assert [len(steps) for steps in share[0].agent_episodes.values()] == [1, 0]

    learner = learner_of(configured(steady(), "plain"))
    pipeline, batch = learner._learner_connector.connectors, {}
    last = [type(x) for x in pipeline].index(connectors.AddOneTsToEpisodesAndTruncate)
    for connector in pipeline[: last + 1]:
        batch = connector(rl_module=learner.module, batch=batch, episodes=share, shared_data={})
    assert [*batch["loss_mask"].values()] == [[True, False]]
