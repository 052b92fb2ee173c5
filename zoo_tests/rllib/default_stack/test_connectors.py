"""Our connectors among a user's, which may write the batch or be the whole pipeline."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from ray.rllib.connectors import env_to_module, learner
from ray.rllib.connectors.connector_v2 import ConnectorV2

import zoo
from zoo.rllib.common.versions import set_learner
from zoo.rllib.config.configured import applied
from zoo_tests.helpers import base_config, weights_of
from zoo_tests.runs import PREVIOUS, two_players

MEMORY = PREVIOUS | {"fcnet_hiddens": [4], "lstm_cell_size": 4, "max_seq_len": 5}
GATE = {"gate": {"index": 2, "above": 0.0}}


class AddsMask(ConnectorV2):
    """Writes the batch, and leaves the episodes without a mask."""

    def __init__(self, flags, multi_agent=False):
        self.flags, self.multi_agent = np.int8(flags), multi_agent
        super().__init__()

    def recompute_output_observation_space(self, observations, actions):
        def masked(space):
            return Dict(action_mask=Box(0, 1, (2,), np.int8), x=space)

        if self.multi_agent:
            return Dict({agent: masked(space) for agent, space in observations.items()})
        return masked(observations)

    def __call__(self, *, batch, episodes, **kwargs):
        for episode in self.single_agent_episode_iterator(episodes):
            flags = self.flags * (not episode.is_done)
            item = {"action_mask": flags, "x": episode.get_observations(-1)}
            self.add_batch_item(batch, "obs", item, episode)
        return batch


def sample_with_mask(flags, multi_agent):
    config = two_players("new") if multi_agent else base_config("new")
    config.env_runners(env_to_module_connector=lambda *_: AddsMask(flags, multi_agent))
    config = applied(zoo.configure(config, "zoo_masked", fcnet_hiddens=[4]))
    episodes = config.env_runner_cls(config=config).sample(num_timesteps=30)
    return ConnectorV2.single_agent_episode_iterator(episodes, False)


@pytest.mark.parametrize("multi_agent", [False, True])
def test_a_mask_that_is_only_in_the_batch(multi_agent):
    episodes = sample_with_mask([0, 1], multi_agent)
    assert {action for episode in episodes for action in episode.get_actions()} == {1}
    with pytest.raises(ValueError, match="empty mask"):
        sample_with_mask([0, 0], multi_agent)


def to_module(*_):
    return [
        env_to_module.AddObservationsFromEpisodesToBatch(),
        Notes(),
        env_to_module.AddTimeDimToBatchAndZeroPad(),
        env_to_module.AddStatesFromEpisodesToBatch(),
        env_to_module.BatchIndividualItems(),
        env_to_module.NumpyToTensor(),
    ]


class Notes(ConnectorV2):
    """Keeps the pipeline from being fused."""

    def __call__(self, *, batch, **kwargs):
        return batch


def to_learner(*_):
    return [
        learner.AddOneTsToEpisodesAndTruncate(),
        learner.AddObservationsFromEpisodesToBatch(as_learner_connector=True),
        learner.AddColumnsFromEpisodesToTrainBatch(),
        learner.AddTimeDimToBatchAndZeroPad(as_learner_connector=True),
        learner.AddStatesFromEpisodesToBatch(as_learner_connector=True),
        learner.BatchIndividualItems(),
        learner.NumpyToTensor(as_learner_connector=True),
        learner.GeneralAdvantageEstimation(gamma=0.99, lambda_=1.0),
    ]


class DoesItAll(ConnectorV2):
    """Batches by means that the zoo cannot see."""

    steps = to_module()

    def __call__(self, *, batch, **kwargs):
        for connector in self.steps:
            batch = connector(batch=batch, **kwargs)
        return batch


@pytest.mark.parametrize("options", [MEMORY, MEMORY | GATE], ids=["memory", "gate"])
def test_a_whole_pipeline_of_the_users_learns_what_rllibs_does(build_algo, options):
    def trained(config):
        torch.manual_seed(0)
        algorithm = build_algo(zoo.configure(config, "zoo_lstm", **options))
        for _ in range(2):  # The second batch starts in the middle of an episode.
            algorithm.train()
        return weights_of(algorithm)

    expected = trained(base_config("new"))
    for own in (to_module, lambda *_: DoesItAll()):
        config = base_config("new").env_runners(env_to_module_connector=own)
        set_learner(config, learner_connector=to_learner)
        config.add_default_connectors_to_env_to_module_pipeline = False
        config.add_default_connectors_to_learner_pipeline = False
        for name, array in trained(config).items():
            np.testing.assert_allclose(array, expected[name], atol=1e-5, err_msg=name)
