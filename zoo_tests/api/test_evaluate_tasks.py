"""What `zoo.evaluate` shows beside the return: an episode's last info, and who has won."""

import json

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from pettingzoo.classic import tictactoe_v3

import zoo
from zoo.cli import main


class Parking(gymnasium.Env):
    """Action 1 parks on an even seed, and crashes on an odd one."""

    observation_space = action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.is_free = np.bool_(seed % 2 == 0)
        return 0, {}

    def step(self, action):
        info = {"is_success": np.float32(action and self.is_free), "speed": np.float32(3 * action)}
        if action and not self.is_free:
            info |= {"crashed": np.True_, "cause": "wall"}
        return 0, 1.0, True, False, info


def test_the_last_infos_are_reported():
    result = zoo.evaluate(lambda _: 1, Parking, 4, info=["crashed", "speed", "cause"])
    assert result.info["is_success"] == [1, 0, 1, 0]
    assert result.info["crashed"] == [None, True, None, True]
    for line in ["is_success: 2 of 4 episodes, 50%", "crashed: 2 of 4", "speed: 3 on", "wall in 2"]:
        assert line in str(result)
    assert [*zoo.evaluate(lambda _: 1, Parking, 1).info] == ["is_success"]
    assert "speed" in zoo.evaluate(lambda _: 1, Parking, 1, info="speed").info


def test_a_key_that_no_episode_has_is_an_error():
    with pytest.raises(ValueError, match="Did you mean 'crashed'"):
        zoo.evaluate(lambda _: 1, Parking, 2, info=["crash"])


def test_the_command_reports_them(capsys):
    flags = ["eval", "random", "--env", f"{__name__}:Parking", "--info", "speed,crashed"]
    assert main([*flags, "--json"]) == 0
    assert {*json.loads(capsys.readouterr().out)["info"]["speed"]} == {0, 3}
    assert main(flags) == 0
    assert "crashed: " in capsys.readouterr().out


class Counter:
    steps = None

    def reset(self):
        self.steps = 0

    def __call__(self, observation):
        self.steps += 1
        return self.steps % 2


def test_a_function_plays_and_is_reset():
    rule = zoo.evaluate(lambda x: int(x @ [0.1, 0.5, 10, 2] > 0), "CartPole-v1", 2)
    assert rule.returns == [500, 500]
    assert zoo.evaluate(player := Counter(), "CartPole-v1", 2).lengths[-1] == player.steps
    with pytest.raises(ValueError, match="returned no action"):
        zoo.evaluate(lambda _: None, "CartPole-v1")


def first_free(observation):
    return observation["action_mask"].argmax()


def test_players_swap_seats_and_keep_their_keys():
    alike = dict.fromkeys(["player_1", "player_2"], first_free)  # Who starts, wins.
    fixed = zoo.evaluate(alike, tictactoe_v3.env(), 5).by_agent["player_1"]
    assert (fixed.wins, fixed.draws, fixed.losses) == (5, 0, 0)
    swapped = zoo.evaluate(alike, tictactoe_v3.env(), 5, swap_seats=True)
    assert swapped.by_agent["player_1"].returns == [1, -1, 1, -1, 1]
    assert "won 2, drew 0, lost 3" in str(swapped).splitlines()[2]

    seen = []
    players = {"player_1": lambda x: seen.append(x["action_mask"].sum()) or first_free(x)}
    zoo.evaluate(players | {"player_2": "random"}, tictactoe_v3.env(), 2, swap_seats=True)
    assert {9, 8} <= {*seen}
    with pytest.raises(ValueError, match="a dict of its two players"):
        zoo.evaluate("random", tictactoe_v3.env(), swap_seats=True)
