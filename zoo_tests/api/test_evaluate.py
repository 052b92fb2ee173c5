import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Dict, Discrete, MultiBinary, Sequence
from pettingzoo.classic import tictactoe_v3
from pettingzoo.utils import parallel_to_aec
from scipy import stats

import zoo
from zoo.api.evaluate import players
from zoo_tests.cases import CASES, floats
from zoo_tests.choosing import Workshop
from zoo_tests.envs import Highest, Noise, Recorded
from zoo_tests.helpers import small
from zoo_tests.runs import MASKED, PREVIOUS, assert_plays, two_players
from zoo_tests.wrappers.games import Native, Relay


def always(action, observations, actions=2):
    module = zoo.build("zoo_fc", observations, Discrete(actions), fcnet_hiddens=[])
    module.policy_head.bias.data[action] = 100
    return zoo.load(module)


def untrained(env, name="zoo_fc", **options):
    return zoo.load(
        zoo.build(name, env.observation_space, env.action_space, **small(name) | options)
    )


def test_it_gives_what_a_loop_by_hand_does():
    env = gymnasium.make("CartPole-v1")
    lengths = []
    for seed in range(5, 12):
        env.reset(seed=seed)
        lengths.append(next(n for n in range(1, 99) if env.step(1)[2]))
    result = zoo.evaluate(always(1, env.observation_space), "CartPole-v1", 7, seed=5)
    assert result.returns == result.lengths == lengths
    assert result.mean == pytest.approx(np.mean(lengths))
    assert result.interval == pytest.approx(stats.ttest_1samp(lengths, 0).confidence_interval())
    assert not any(result.was_cut)


def test_sampling_is_seeded_and_disturbs_nothing():
    env = gymnasium.make("CartPole-v1")
    agent, state = untrained(env, "zoo_lstm"), torch.get_rng_state()
    agent.act(np.ones((3, 4)))
    first, again, greedy = (zoo.evaluate(agent, env, 4, explore=x) for x in (True, True, False))
    assert first == again != greedy
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="remembers 3 episodes"):
        agent.act(np.ones(4))


def test_memory_and_previous_rewards():
    env = Recorded({"observation_space": MASKED[0], "action_space": MASKED[1]})
    module = zoo.build("zoo_lstm", *MASKED, **small("zoo_lstm"), **PREVIOUS)
    for parameter in module.parameters():
        parameter.data.normal_()
    Recorded.log.clear()
    assert zoo.evaluate(module, env, 5).lengths == [len(episode) for episode in Recorded.log]
    assert_plays(zoo.load(module), Recorded.log)


def test_the_step_limit_is_reported(caplog):
    result = zoo.evaluate("random", "Pendulum-v1", 2, max_steps=7)
    assert (result.lengths, result.was_cut) == ([7, 7], [True, True])
    assert "max_steps=7 cut 2 of the 2" in caplog.text
    assert "the step limit cut 2" in str(result)
    assert zoo.evaluate("random", "Pendulum-v1", 1, max_steps=200).was_cut == [False]


def test_one_episode_bounds_nothing():
    assert zoo.evaluate("random", Highest(), 1).interval == (-np.inf, np.inf)


def test_random_play_is_even_over_the_legal_actions():
    low, high = zoo.evaluate("random", Highest(), 600).interval
    assert 0.27 < low < 1 / 3 < high < 0.4


@pytest.mark.parametrize("case", CASES)
def test_random_play_is_legal(case):
    _, observations, actions = CASES[case]
    env = Noise({"observation_space": observations, "action_space": actions})  # It raises if not.
    assert zoo.evaluate("random", env, 3) == zoo.evaluate("random", env, 3)


@pytest.mark.parametrize("sizes", [(5, 4), (4, 4)])
def test_random_play_finds_the_dependence_in_the_mask(sizes):
    low, high = zoo.evaluate("random", Workshop({"sizes": sizes}), 100).interval  # It raises too.
    assert 0.15 < low < high < 0.5


def test_a_mask_that_leaves_the_dependence_open_is_refused():
    mask = Dict(a=MultiBinary(2), b=MultiBinary(2), c=MultiBinary([2, 3]))
    actions = Dict(a=Discrete(2), b=Discrete(2), c=Discrete(3))
    env = Noise({"observation_space": Dict(action_mask=mask), "action_space": actions})
    with pytest.raises(ValueError, match="mask of 'c' has 2 rows"):
        zoo.evaluate("random", env)


def test_the_baseline_pads_as_the_agent_does():
    mask = Dict(job=Sequence(Discrete(2)), machine=Sequence(MultiBinary(3)))
    env = gymnasium.Env()
    env.observation_space = Dict(action_mask=mask, jobs=Sequence(floats(1)))
    env.action_space = Dict(job=Discrete(4), machine=Discrete(3))
    padded = zoo.wrappers.Pad(env, rows=4)
    agent = untrained(padded, "zoo_set", points_to={"job": "jobs"}, depends_on={"machine": "job"})
    seen = {"action_mask": {"job": (1, 1), "machine": ([0, 0, 1], [1, 0, 0])}, "jobs": ([0], [1])}
    for player, observation in [
        (players(agent, env, at_random=True)(None), seen),
        (players("random", padded)(None), padded.observation(seen)),
    ]:
        assert {(*player.act(observation).values(),) for _ in range(30)} == {(0, 2), (1, 0)}
    with pytest.raises(ValueError, match=r"zoo\.wrappers\.Pad"):
        players("random", env)(None)


def test_a_name_of_tunes_gets_its_fix():
    with pytest.raises(gymnasium.error.NameNotFound, match="give its class or its function"):
        zoo.evaluate("random", "dispatch")


def test_the_baseline_knows_the_models_own_mask():
    space = Dict(allowed=MultiBinary(4), x=floats(1))
    env = Noise({"observation_space": space, "action_space": Discrete(4)})
    player = players(untrained(env, mask_key="allowed"), env, at_random=True)(None)
    assert {player.act({"allowed": [0, 1, 0, 1], "x": [0]}) for _ in range(30)} == {1, 3}


@pytest.mark.parametrize("form", [Relay, lambda: parallel_to_aec(Relay()), lambda: Native(Relay())])
def test_each_agent_of_a_game_has_its_own_source(form):
    spaces = Relay().observation_spaces
    result = zoo.evaluate({key: always(1, space) for key, space in spaces.items()}, form(), 2)
    assert result.returns == [6, 6]
    assert {key: own.mean for key, own in result.by_agent.items()} == {"a": 4, "b": 2}
    mixed = zoo.evaluate({"a": "random", "b": always(0, spaces["b"])}, form(), 30).by_agent
    assert mixed["b"].mean == 0
    assert 1.5 < mixed["a"].mean < 2.5


def test_a_game_of_turns_with_masks():
    """An illegal move would cost one player 1, and pay the other nothing."""
    result = zoo.evaluate("random", tictactoe_v3.env(), 60)
    assert set(result.returns) == {0}
    assert result.by_agent["player_1"].mean > 0.1
    assert 5 <= min(result.lengths) < max(result.lengths) == 9


@pytest.mark.parametrize("stack", ["new", "old"])
def test_a_checkpoint_knows_which_policy_serves_whom(trained, stack):
    run = trained(f"stock players, {stack}")
    game = run.algorithm.config.env({"num_agents": 2})
    by_hand = zoo.evaluate({n: zoo.load(run.folder, f"p{n}") for n in (0, 1)}, game, 3)
    assert zoo.evaluate(run.folder, game, 3, trust=True) == by_hand
    assert zoo.evaluate(run.algorithm, game, 3) == by_hand
    assert by_hand != zoo.evaluate({n: zoo.load(run.folder, f"p{1 - n}") for n in (0, 1)}, game, 3)


@pytest.mark.parametrize(
    ("source", "env", "options", "words"),
    [
        ("random", "CartPole-v1", {"episodes": 0}, "episodes is a whole number from 1"),
        ("random", 5, {}, "its ID, or its class"),
        ({"a": "random"}, Relay(), {}, r"one for each of \['b', 'a'\]"),
        ({"a": "random"}, "CartPole-v1", {}, "this is no game"),
        ("taxi", "CartPole-v1", {}, r"acts in Discrete\(6\), and this environment in Discrete\(2"),
    ],
)
def test_mistakes(source, env, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        zoo.evaluate(source, env, **options)


def in_a_dict(env):
    space = Dict(cell=env.observation_space)
    return gymnasium.wrappers.TransformObservation(env, lambda cell: {"cell": cell}, space)


@pytest.mark.parametrize("wrap", [gymnasium.Wrapper, in_a_dict])
def test_a_policy_for_other_discrete_observations_is_refused(wrap):
    large, little = (wrap(gymnasium.make(name)) for name in ("FrozenLake8x8-v1", "FrozenLake-v1"))
    policy = untrained(large)
    assert len(zoo.evaluate(policy, large, episodes=2).returns) == 2
    with pytest.raises(ValueError, match=r"observes .*Discrete\(64\).* this environment gives"):
        zoo.evaluate(policy, little)


def test_the_old_stacks_mapping_may_ask_for_the_worker(build_algo, tmp_path):
    config = two_players("old").multi_agent(policy_mapping_fn=lambda n, episode, worker: f"p{n}")
    algorithm = build_algo(zoo.configure(config, "zoo_fc", fcnet_hiddens=[4]))
    algorithm.save(str(tmp_path))
    game = config.env({"num_agents": 2})
    by_hand = zoo.evaluate({n: zoo.load(algorithm, f"p{n}") for n in (0, 1)}, game, 3)
    with pytest.raises(ImportError, match="a source for each agent"):
        zoo.evaluate(tmp_path, game, 3)
    assert (
        zoo.evaluate(algorithm, game, 3) == zoo.evaluate(tmp_path, game, 3, trust=True) == by_hand
    )
