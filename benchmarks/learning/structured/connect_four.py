"""Connect Four, learned by self-play and scored against players that it has never met."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from numpy.lib.stride_tricks import sliding_window_view

from .runner import FLAT, STOCK, Exam, Model, Rule, Task, falling, random_legal

STEPS = 500_000
ROWS, COLUMNS = 6, 7
LONGEST_OPENING = 12
MOVER, WAITER = 0, 1  # The board's channels.


def _lines() -> np.ndarray:
    """The cells of each of the 69 ways to win."""
    cells = np.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS)
    straight = [sliding_window_view(cells, 4, axis) for axis in (0, 1)]
    squares = [sliding_window_view(x, (4, 4)) for x in (cells, cells[::-1])]
    diagonal = [x.diagonal(axis1=2, axis2=3) for x in squares]
    return np.concatenate([x.reshape(-1, 4) for x in straight + diagonal])


LINES = _lines()


def with_stone(board: np.ndarray, column: int, player: int) -> np.ndarray:
    board = board.copy()
    board[ROWS - 1 - board[:, column].sum(), column, player] = 1
    return board


def has_won(board: np.ndarray, player: int) -> bool:
    return bool(board[..., player].ravel()[LINES].all(axis=1).any())


class SelfPlay(gymnasium.Env):
    """One agent makes the moves of both sides, and sees the board as the side that is to move.

    A winning move earns 1. With a negative discount, that is a loss for the move before it, a win
    for the one before that, and so on.
    """

    action_space = Discrete(COLUMNS)
    observation_space = Dict(
        board=Box(0, 1, (ROWS, COLUMNS, 2), np.int8), action_mask=Box(0, 1, (COLUMNS,), np.int8)
    )

    def __init__(self, config=None, longest_opening: int = LONGEST_OPENING) -> None:
        self.longest_opening = longest_opening

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.board = np.zeros((ROWS, COLUMNS, 2), np.int8)
        # Random first moves keep the agent from playing the same few games over and over.
        for _ in range(self.np_random.integers(self.longest_opening + 1)):
            _, _, is_over, *_ = self.step(random_legal(self.observe(), self.np_random))
            if is_over:
                return self.reset()
        return self.observe(), {}

    def step(self, action):
        self.board = with_stone(self.board, action, MOVER)[..., [WAITER, MOVER]]
        is_won, observation = has_won(self.board, WAITER), self.observe()
        return observation, float(is_won), is_won or not observation["action_mask"].any(), False, {}

    def observe(self):
        return {"board": self.board, "action_mask": np.int8(~self.board[0].any(axis=1))}


class Match(gymnasium.Wrapper):
    """A game against a rule. A draw scores as a loss."""

    def __init__(self, opponent: Rule, moves_second: bool) -> None:
        super().__init__(SelfPlay(longest_opening=0))
        self.opponent, self.moves_second = opponent, moves_second

    def reset(self, *, seed=None, options=None):
        observation, _ = self.env.reset(seed=seed)
        return self.reply(observation)[0] if self.moves_second else observation, {}

    def step(self, action):
        observation, won, is_over, *_ = self.env.step(action)
        if not is_over:
            observation, _, is_over, *_ = self.reply(observation)
        return observation, won, is_over, False, {"score": won}

    def reply(self, observation):
        return self.env.step(self.opponent(observation, self.np_random))


def win_or_block(observation, random) -> int:
    """Takes a win, or else blocks a loss, or else moves at random."""
    for player in (MOVER, WAITER):
        for column in np.flatnonzero(observation["action_mask"]):
            if has_won(with_stone(observation["board"], column, player), player):
                return column
    return random_legal(observation, random)


def _against(label: str, opponent: Rule) -> Exam:
    return Exam(label, 1000, lambda game: Match(opponent, moves_second=game % 2 == 1))


TASK = Task(
    "connect-four",
    SelfPlay,
    models=[Model("zoo_board", {"vf_share_layers": True}), FLAT, STOCK],
    rules={"win or block": win_or_block, "random": random_legal},
    exams=[
        _against("wins against win or block", win_or_block),
        _against("against random", random_legal),
    ],
    steps=STEPS,
    settings={"lr": falling(2e-3, STEPS), "gamma": -0.97, "lambda_": 0.7, "entropy_coeff": 0.05}
    | {"num_envs_per_env_runner": 64, "num_epochs": 2},
)
