"""Every memory under DQN, BC and MARWIL, which draw single steps unless they are set up not to."""

import gymnasium
import pytest
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.utils.replay_buffers import PrioritizedEpisodeReplayBuffer

import zoo
from zoo.rllib.common.versions import set_learner
from zoo_tests.envs import MaskedRecall, Noise
from zoo_tests.helpers import small
from zoo_tests.offline import imitating, record_episodes
from zoo_tests.rllib.test_algorithms import replaying
from zoo_tests.runs import MASKED, PREVIOUS, two_players

MEMORIES = [
    ("zoo_lstm", {}),
    ("zoo_gru", {}),
    ("zoo_attention", {}),
    ("zoo_auto", {"memory": "gru", "lstm_cell_size": 8}),
]


def greedy_return(algorithm):
    agent, env, total = zoo.load(algorithm), MaskedRecall(), 0
    for seed in range(20):
        agent.reset()
        observation, reward, is_over = env.reset(seed=seed)[0], 0.0, False
        while not is_over:
            observation, reward, is_over, *_ = env.step(agent.act(observation, reward=reward))
            total += reward
    return total / 20


def iterations_to_recall(algorithm, limit):
    assert greedy_return(algorithm) < 1
    return next(
        (n for n in range(limit) if algorithm.train() and greedy_return(algorithm) == 1), None
    )


@pytest.mark.one_in(4)
@pytest.mark.parametrize(("name", "options"), MEMORIES)
def test_dqn_learns_to_recall(build_algo, name, options):
    config = replaying(DQNConfig, MaskedRecall)
    zoo.configure(config, name, max_seq_len=4, **small(name) | options)
    assert iterations_to_recall(build_algo(config), limit=40) is not None


def test_dqn_without_memory_cannot(build_algo):
    config = zoo.configure(replaying(DQNConfig, MaskedRecall), "zoo_fc", **small("zoo_fc"))
    assert iterations_to_recall(build_algo(config), limit=10) is None


class Comparing(DQNTorchLearner):
    """With `lr=0`, the Q values of a step and of the next must be those that sampling saw."""

    def compute_loss_for_module(self, *, batch, fwd_out, **kwargs):
        is_real, mask = batch["loss_mask"], batch["obs"]["action_mask"]
        has_next = is_real[:, 1:]
        following = fwd_out["qf_next_preds"][:, :-1][has_next]
        torch.testing.assert_close(following, fwd_out["qf_preds"][:, 1:][has_next])
        assert mask.gather(-1, batch["actions"][..., None].long())[is_real].all()
        rows = zip(batch["obs"]["observation"][is_real], fwd_out["qf_preds"][is_real], strict=True)
        for observation, q_values in rows:
            torch.testing.assert_close(q_values, SAMPLED[observation[0].item()], atol=1e-4, rtol=0)
            self.compared = getattr(self, "compared", 0) + 1
        return super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)


SAMPLED = {}


def note_q_values(*, episode, **_):
    q_values = episode.get_extra_model_outputs("action_dist_inputs", -1)
    SAMPLED[episode.get_observations(-2)["observation"][0].item()] = torch.as_tensor(q_values)


@pytest.mark.parametrize("name", ["zoo_lstm", "zoo_attention"])
def test_dqn_replays_sequences_as_they_were_sampled(build_algo, name):
    config = replaying(DQNConfig, Noise, observation_space=MASKED[0], action_space=MASKED[1])
    set_learner(config.training(lr=0, dueling=False), learner_class=Comparing)
    config.callbacks(on_episode_step=note_q_values)
    options = small(name) | PREVIOUS | {"max_seq_len": 4, "normalize_observations": False}
    algorithm = build_algo(zoo.configure(config, name, **options))
    algorithm.train()
    assert algorithm.learner_group._learner.compared > 100


@pytest.mark.one_in(2)
@pytest.mark.parametrize(
    ("algorithm", "name", "options"),
    [
        ("BC", "zoo_lstm", PREVIOUS | {"lstm_use_prev_action": False}),
        ("MARWIL", "zoo_attention", {}),
    ],
)
def test_imitation_learns_to_recall(build_algo, tmp_path, algorithm, name, options):
    def choose(env):
        return env.cue if env.time == 3 else env.np_random.integers(2)

    config = imitating(algorithm, record_episodes(MaskedRecall(), choose, tmp_path), MaskedRecall)
    with pytest.raises(ValueError, match=r"an episode of one step.*input_read_episodes=True"):
        zoo.configure(config, name).validate()
    config.offline_data(input_read_episodes=True, input_read_batch_size=32)
    zoo.configure(config, name, max_seq_len=4, **small(name) | options)
    assert iterations_to_recall(build_algo(config), limit=30) is not None


class OwnBuffer(PrioritizedEpisodeReplayBuffer):
    pass


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (lambda: DQNConfig().training(n_step=3), "only with n_step=1"),
        (lambda: DQNConfig().training(replay_buffer_config={"type": OwnBuffer}), "prioritized"),
        (lambda: two_players("new").to_dict(), "With several agents"),
    ],
)
def test_what_gives_no_sequences_is_refused(config, message):
    made = config()
    made = DQNConfig().multi_agent(policies=made["policies"]) if isinstance(made, dict) else made
    with pytest.raises(ValueError, match=message):
        zoo.configure(made, "zoo_gru").get_state()


def test_a_spec_alone_is_refused():
    env, settings = gymnasium.make("CartPole-v1"), DQNConfig().model_config
    spec = RLModuleSpec(
        zoo.SeparateGRUModule, env.observation_space, env.action_space, model_config=settings
    )
    with pytest.raises(ValueError, match=r"only once zoo\.configure"):
        spec.build()
