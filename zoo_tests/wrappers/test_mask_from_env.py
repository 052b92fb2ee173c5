"""Masks in every form that gymnasium and PettingZoo document, and games of turns."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from pettingzoo.classic import tictactoe_v3
from pettingzoo.utils import BaseWrapper
from pettingzoo.utils.conversions import turn_based_aec_to_parallel
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

import zoo
from zoo.wrappers import MaskFromEnv
from zoo.wrappers.turns import hide_waiting_agents
from zoo_tests.helpers import STACKS, base_config

from .games import FORMS, Relay, episode

TWO, THREE, AMOUNT = Discrete(2), Discrete(3), Box(0, 1, (1,))


def flags(*values):
    return np.int8(values)


class Fixed(gymnasium.Env):
    """It shows one mask in its info, and notes the actions."""

    observation_space = Discrete(1)

    def __init__(self, actions, mask):
        self.action_space, self.info, self.taken = actions, {"action_mask": mask}, []

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert action in self.action_space
        self.taken.append(action)
        return 0, 0.0, True, False, self.info


def choices(space, actions):
    """The distinct actions, where every value of a Box counts as the same."""
    return {tuple(np.ceil(flatten(space, action))) for action in actions}


FOR_MODELS = [
    (THREE, None),
    (MultiDiscrete([2, 3]), (flags(0, 1), flags(1, 0, 1))),
    (Tuple([AMOUNT, TWO, THREE]), (None, None, flags(0, 0, 1))),
    (Dict({"a": TWO, "b": THREE}), {"b": flags(1, 0, 0), "a": flags(0, 1)}),
    (Dict(b=TWO, a=TWO, c=AMOUNT), {"b": flags(1, 0), "a": flags(0, 1), "c": None}),
    (
        Dict(z=Tuple([AMOUNT, TWO, MultiDiscrete([2, 2])]), a=TWO),
        {"z": (None, flags(0, 1), (flags(1, 0), flags(0, 1))), "a": None},
    ),
]
FOR_RANDOM_PLAY = [
    (Discrete(3, start=5), flags(0, 1, 1)),
    (MultiBinary(3), flags(0, 1, 2)),
    (MultiDiscrete([[2], [3]], start=[[1], [4]]), ((flags(0, 1),), (flags(1, 0, 1),))),
]


@pytest.mark.parametrize("wrap", [MaskFromEnv, gymnasium.Wrapper])
@pytest.mark.parametrize(("actions", "mask"), FOR_MODELS + FOR_RANDOM_PLAY)
def test_random_play_takes_the_actions_that_gymnasium_samples(actions, mask, wrap):
    env = wrap(Fixed(actions, mask))
    assert env.reset()[0] in env.observation_space
    zoo.evaluate("random", env, 30)
    actions.seed(0)
    legal = choices(actions, [actions.sample(mask) for _ in range(30)])
    assert choices(actions, env.unwrapped.taken) == legal


@pytest.mark.parametrize(("actions", "mask"), FOR_MODELS)
def test_a_model_takes_them_too(actions, mask):
    env = MaskFromEnv(Fixed(actions, mask))
    model = zoo.build("zoo_masked", env.observation_space, actions, fcnet_hiddens=[4])
    zoo.evaluate(zoo.load(model), env, 30, explore=True)
    actions.seed(0)
    samples = [actions.sample(mask) for _ in range(30)]
    is_discrete = np.ptp([flatten(actions, x) for x in samples], axis=0) % 1 == 0
    taken, legal = (
        {tuple(flatten(actions, x)[is_discrete]) for x in own} for own in (env.env.taken, samples)
    )
    assert taken == legal


@pytest.mark.parametrize(
    ("actions", "mask", "words"),
    [
        (MultiDiscrete([2, 3]), (flags(1, 1, 1), flags(1, 1)), r"\[2, 3\] flags.*\[3, 2\]"),
        (Tuple([TWO, THREE]), (flags(1, 1, 1), flags(1, 1)), "2 flags.*gave 3"),
        (Dict(a=TWO, b=TWO), {"a": flags(1, 1), "c": flags(1, 1)}, r"keys \['a', 'b'\]"),
        (Dict(b=TWO, a=TWO), flags(1, 0, 0, 1), "ambiguous"),
        (TWO, flags(1, 2), "each 0 or 1"),
    ],
)
def test_a_mask_that_does_not_fit(actions, mask, words):
    with pytest.raises(ValueError, match=words):
        MaskFromEnv(Fixed(actions, mask)).reset()


class MaskedRelay(Relay):
    """Only the action that pays is legal. An agent that is done gets no mask."""

    render_mode = "ansi"

    def render(self):
        return "a relay"

    def infos(self, agents):
        return {x: {"legal": flags(0, 1)} if x in self.agents else {} for x in agents}

    def reset(self, seed=None, options=None):
        seen, infos = super().reset(seed, options)
        return seen, self.infos(infos)

    def step(self, actions):
        *rest, infos = super().step(actions)
        return *rest, self.infos(infos)


@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_game_gets_its_masks(form):
    game = FORMS[form](lambda env: MaskFromEnv(env, key="legal"), MaskedRelay())
    first, *_, last = episode(game)
    assert first["b"]["action_mask"].tolist() == [0, 1]
    assert last["a"]["action_mask"].tolist() == [0, 0]
    assert zoo.evaluate("random", game, 3).returns == [6, 6, 6]
    with pytest.raises(ValueError, match=r"'b' has to act.*\['legal'\]"):
        episode(FORMS[form](MaskFromEnv, MaskedRelay()))


@pytest.mark.parametrize("adapt", [lambda game: game, ParallelPettingZooEnv])
def test_a_wrapped_game_renders_and_pickles(adapt):
    game = pickle.loads(pickle.dumps(MaskFromEnv(adapt(MaskedRelay()), key="legal")))
    assert (game.render_mode, game.render()) == ("ansi", "a relay")
    assert game.reset()[0]["a"]["action_mask"].tolist() == [0, 1]


class TicTacToeWithInfos(BaseWrapper):
    """Only the player who has to move finds a mask, in its info."""

    def __init__(self):
        super().__init__(tictactoe_v3.env())

    def observation_space(self, agent):
        return self.env.observation_space(agent)["observation"]

    def observe(self, agent):
        return self.env.observe(agent)["observation"]

    @property
    def infos(self):
        infos, mover = {agent: {} for agent in self.agents}, self.agent_selection
        if mover in infos:
            infos[mover]["action_mask"] = self.env.observe(mover)["action_mask"]
        return infos


def as_parallel():
    return turn_based_aec_to_parallel(tictactoe_v3.env())


TICTACTOES = {
    "info": lambda: MaskFromEnv(TicTacToeWithInfos()),
    "info, adapted": lambda: MaskFromEnv(PettingZooEnv(TicTacToeWithInfos())),
    "info, parallel": lambda: MaskFromEnv(turn_based_aec_to_parallel(TicTacToeWithInfos())),
    "parallel": as_parallel,
    "parallel, adapted": lambda: ParallelPettingZooEnv(as_parallel()),
}


@pytest.fixture(scope="module")
def player():
    """It has memory, so a step on which it was asked out of turn would show."""
    game = tictactoe_v3.env()
    spaces = game.observation_space("player_1"), game.action_space("player_1")
    return zoo.load(zoo.build("zoo_lstm", *spaces, fcnet_hiddens=[4], lstm_cell_size=4))


@pytest.mark.parametrize("form", TICTACTOES)
def test_a_game_of_turns_plays_the_same_in_every_form(form, player):
    for source in ("random", player):
        expected = zoo.evaluate(source, tictactoe_v3.env(), 5, explore=True)
        assert zoo.evaluate(source, TICTACTOES[form](), 5, explore=True) == expected


def test_random_play_keeps_to_a_games_infos():
    assert set(zoo.evaluate("random", TicTacToeWithInfos(), 10).returns) == {0}


class NoMoves(BaseWrapper):
    def observe(self, agent):
        return self.env.observe(agent) | {"action_mask": np.zeros(9, np.int8)}


def test_an_empty_mask_on_ones_own_turn_is_an_error(player):
    for source in ("random", player):
        with pytest.raises(ValueError, match="empty mask"):
            zoo.evaluate(source, turn_based_aec_to_parallel(NoMoves(tictactoe_v3.env())))


class PaysEveryStep(BaseWrapper):
    @property
    def rewards(self):
        return dict.fromkeys(self.agents, 1)


def test_rllib_sees_only_who_moves_and_loses_no_reward():
    game = ParallelPettingZooEnv(turn_based_aec_to_parallel(PaysEveryStep(tictactoe_v3.env())))
    hide_waiting_agents(game)
    seen, paid = game.reset(seed=0)[0], []
    for cell in (0, 3, 1, 4, 2):
        [mover] = seen
        seen, rewards, *_ = game.step({mover: cell})
        paid += rewards.values()
    assert paid == [1, 2, 2, 2, 1, 2]


@pytest.mark.parametrize("stack", STACKS)
def test_a_parallel_game_of_turns_trains(build_algo, stack):
    """Tic-tac-toe lasts five moves at least, unless an illegal one ends it."""
    tune.register_env("in turns", lambda _: ParallelPettingZooEnv(as_parallel()))
    config = base_config(stack, "in turns").environment(disable_env_checking=True)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    algorithm = build_algo(zoo.configure(config, "zoo_masked", fcnet_hiddens=[4]))
    result = algorithm.train()["env_runners"]
    assert result["episode_len_mean"] >= 5
    assert result["episode_return_mean"] == 0
