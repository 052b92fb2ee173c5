"""BC and MARWIL learn recorded actions in the units in which the model gives them."""

import msgpack
import msgpack_numpy
import numpy as np
import pyarrow
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from pyarrow import parquet
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_prelearner import OfflinePreLearner
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, unsquash_action

import zoo
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo.rllib.config.configured import applied
from zoo_tests.older_ray.installed import since

from .learners import MODULE, Steady, episodes_of, learner_of, steady

SEEN, WIDE = Steady.observation_space, Box(0, 10, (2,))
EXPERT, NORMALIZED = np.float32([8, 2]), np.float32([0.6, -0.6])


def imitating(algorithm, action_space, **settings):
    config = ALGORITHMS[algorithm]().environment(observation_space=SEEN, action_space=action_space)
    config.offline_data(input_read_episodes=True).debugging(seed=0)
    return config.update_from_dict({"train_batch_size_per_learner": 8} | settings)


def episode_with(action, steps=4):
    episode = SingleAgentEpisode()
    episode.add_env_reset(np.zeros(3, np.float32))
    for step in range(steps):
        episode.add_env_step(np.zeros(3, np.float32), action, 1.0, truncated=step == steps - 1)
    return episode


def prelearner_of(config):
    config, spaces = applied(config), (SEEN, config.action_space)
    spec = config.get_multi_rl_module_spec(spaces={MODULE: spaces})
    state = spec.build().get_state()
    return config.prelearner_class(
        config=config, spaces=spaces, module_spec=spec, module_state=state
    )


def batch_from(prelearner, episodes):
    pipeline, module = prelearner._learner_connector, prelearner._module
    return pipeline(rl_module=module, batch={}, episodes=episodes, shared_data={})[MODULE]


def batch_for(config, episodes, name="zoo_fc", **options):
    zoo.configure(config, name, fcnet_hiddens=[4], **options)
    return batch_from(prelearner_of(config), episodes)


@pytest.mark.parametrize("as_arrays", [False, True])
@pytest.mark.parametrize("algorithm", ["BC", "MARWIL"])
@pytest.mark.parametrize(
    ("space", "action"),
    [
        (WIDE, EXPERT),
        (Box(np.float32([-3, 5]), np.float32([1, 5])), np.float32([0, 5])),
        (Box(0, np.inf, (2,)), EXPERT),
        (Dict(move=WIDE, kind=Discrete(3)), {"move": EXPERT, "kind": 2}),
        (Tuple([Discrete(3), Tuple([WIDE])]), (2, (EXPERT,))),
    ],
)
def test_what_is_learned_is_played_as_it_was_recorded(algorithm, space, action, as_arrays):
    episode = episode_with(action).to_numpy() if as_arrays else episode_with(action)
    actions = batch_for(imitating(algorithm, space), [episode])["actions"]
    learned = tree.map_structure(lambda x: np.asarray(x[0]), actions)
    played = unsquash_action(learned, get_base_struct_from_space(space))
    tree.map_structure(lambda *x: np.testing.assert_allclose(*x, atol=1e-5), played, action)


@pytest.mark.parametrize("is_normalized", [False, True])
@pytest.mark.parametrize("normalizes", [False, True])
def test_rllibs_two_settings(normalizes, is_normalized):
    config = imitating("BC", WIDE, normalize_actions=normalizes)
    config.offline_data(actions_in_input_normalized=is_normalized)
    batch = batch_for(config, [episode_with(NORMALIZED if is_normalized else EXPERT)])
    np.testing.assert_allclose(batch["actions"][0], NORMALIZED if normalizes else EXPERT, atol=1e-6)


def test_what_rllib_recorded_is_not_scaled_twice():
    source = zoo.configure(steady(action_space=WIDE), "zoo_fc", fcnet_hiddens=[4])
    [episode] = episodes_of(source, learner_of(source), 4)
    drawn = np.array(episode.get_actions())
    np.testing.assert_equal(np.array(batch_for(imitating("BC", WIDE), [episode])["actions"]), drawn)


def test_normalised_actions_that_are_not_declared_are_refused():
    with pytest.raises(ValueError, match="actions_in_input_normalized=True"):
        batch_for(imitating("BC", WIDE), [episode_with(NORMALIZED)])


@since("2.54", "BC draws no sequences.")
def test_previous_actions_are_as_the_agent_will_get_them():
    config = imitating("BC", WIDE)
    zoo.configure(config, "zoo_lstm", lstm_cell_size=4, max_seq_len=4, lstm_use_prev_action=True)
    prelearner, whole = prelearner_of(config), episode_with(EXPERT).to_numpy()
    for _ in range(2):  # A buffer draws from one episode again and again.
        chunks = whole[:2], whole.slice(slice(2, 4), len_lookback_buffer=1)
        start, rest = (batch_from(prelearner, [x])["prev_actions"][0] for x in chunks)
        np.testing.assert_allclose(start[:2], [[0, 0], NORMALIZED], atol=1e-6)
        np.testing.assert_allclose(rest[:2], [NORMALIZED] * 2, atol=1e-6)


@pytest.mark.parametrize("distribution", [{}, {"action_distribution": "beta"}])
def test_a_recorded_idle_action_is_the_gates(distribution):
    options = {"gate": {"index": 0, "above": 0.5}, "idle_action": [0.3, 7.1], **distribution}
    config = zoo.configure(imitating("BC", WIDE), "zoo_fc", fcnet_hiddens=[4], **options)
    prelearner = prelearner_of(config)
    batch = batch_from(prelearner, [episode_with(np.array([0.3, 7.1]))])
    logits = prelearner._module[MODULE].forward_train(batch)["action_dist_inputs"]
    assert torch.equal(logits[:, :2], batch["actions"])


def test_marwil_finds_right_targets_in_minibatches_with_no_graph():
    config = zoo.configure(imitating("MARWIL", WIDE), "zoo_fc", fcnet_hiddens=[4])
    prelearner, passes = prelearner_of(config), []
    head = prelearner._module[MODULE].value_head
    head.weight.detach().zero_(), head.bias.detach().fill_(100)
    head.register_forward_hook(lambda _, x, values: passes.append(values))
    batch = batch_from(prelearner, [episode_with(EXPERT, steps=20)])
    np.testing.assert_allclose(batch["value_targets"][:20], 100, rtol=1e-5)
    assert [(len(values), values.requires_grad) for values in passes] == [(7, False)] * 3


def test_a_users_prelearner_is_kept_and_converts_once():
    class Own(OfflinePreLearner):
        pass

    config = zoo.configure(imitating("BC", WIDE, prelearner_class=Own), "zoo_fc")
    batch = batch_for(config, [episode_with(EXPERT)])
    assert issubclass(applied(config).prelearner_class, Own)
    np.testing.assert_allclose(batch["actions"][0], NORMALIZED, atol=1e-6)


@since("2.56", "RLlib may have no importance sampling on this stack.")
def test_importance_sampling_keeps_rllibs_reader():
    config = zoo.configure(imitating("BC", WIDE, offline_evaluation_type="is"), "zoo_fc")
    assert config.get_evaluation_config_object().prelearner_class is None


@pytest.mark.one_in(3)
@since("2.54", "RLlib reads this table otherwise.")
def test_a_beta_clones_an_expert(build_algo, tmp_path):
    state = episode_with(EXPERT, steps=16).to_numpy().get_state()
    rows = [{"item": msgpack.packb(state, default=msgpack_numpy.encode)}] * 800
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "data.parquet")
    config = imitating("BC", WIDE, lr=0.1, dataset_num_iters_per_learner=80)
    config.offline_data(input_=[str(tmp_path)], map_batches_kwargs={"concurrency": 1})
    zoo.configure(config, "zoo_fc", fcnet_hiddens=[4], action_distribution="beta")
    algorithm = build_algo(config)
    algorithm.train()
    np.testing.assert_allclose(zoo.load(algorithm).act(np.zeros(3)), EXPERT, atol=0.5)
