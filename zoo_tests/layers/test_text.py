import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Text

import zoo
from zoo.acting.onnx import export_onnx
from zoo.cli import main
from zoo.spaces.text import word_hashes
from zoo.wrappers import Pad
from zoo_tests.acting.test_onnx import assert_matches_torch
from zoo_tests.cases import floats


class Orders(gymnasium.Env):
    """The same words in two orders call for two actions."""

    observation_space = Dict(order=Text(40), clock=floats(1))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.right = self.np_random.integers(2)
        return self.observe(), {}

    def observe(self):
        orders = ["put the cup on the plate", "put the plate on the cup"]
        return {"order": orders[self.right], "clock": np.zeros(1, np.float32)}

    def step(self, action):
        return self.observe(), float(action == self.right), True, False, {}


def padded(space, **limits):
    env = gymnasium.Env()
    env.observation_space = space
    return Pad(env, **limits)


def test_the_numbers_of_a_word_never_change():
    assert np.packbits(word_hashes("Go!")).tobytes().hex() == "68940d6c0072"
    np.testing.assert_array_equal(word_hashes(" CAFÉ,\n ｇｏ "), word_hashes("cafe\u0301 , go"))  # noqa: RUF001


def test_it_learns_what_turns_on_the_order_of_words(build_algo, tmp_path):
    algorithm = build_algo(zoo.make_config(Orders, steps=256).debugging(seed=0))
    assert zoo.evaluate(algorithm, Orders).mean < 0.9
    for _ in range(6):
        algorithm.train()
    assert zoo.evaluate(algorithm, Orders).mean == 1
    zoo.load(algorithm).save(tmp_path / "policy.safetensors")
    orders = ["Put the cup on the plate", "put the plate  on the cup"]
    agent = zoo.load(tmp_path / "policy.safetensors")
    assert agent.act({"order": orders, "clock": np.zeros((2, 1))}).tolist() == [0, 1]


def test_a_bare_text_and_a_text_in_each_row():
    bare = padded(Text(20), words=4)
    model = zoo.build("zoo_auto", bare.observation_space, floats(2))
    assert "Encoder of 'observation': text" in str(zoo.summary(model))
    assert model.is_repeatable
    agent = zoo.load(model)
    together = agent.act(["", "left", "go far left now"])
    assert len(np.unique(together[:, 0])) == 3
    np.testing.assert_allclose(agent.act("left"), together[1], atol=1e-6)

    rows = padded(Dict(items=Sequence(Dict(name=Text(9), price=floats(1)))), rows=3, words=2)
    observation = rows.observation({"items": [{"name": "tea", "price": [0.5]}]})
    assert observation in rows.observation_space
    assert observation["items"]["rows"]["name"]["word_hashes"].any(-1).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [("a b c.", r"4 words, and its limit is 3.*words=\{'order': 4\}"), (7, "takes a string")],
)
def test_what_does_not_fit_is_an_error(given, message):
    with pytest.raises(ValueError, match=message):
        padded(Dict(order=Text(9)), words=3).observation({"order": given})


def test_an_unpadded_text_names_the_wrapper():
    with pytest.raises(ValueError, match=r"zoo\.wrappers\.Pad"):
        zoo.build("zoo_auto", Orders.observation_space, Discrete(2))


@pytest.mark.slow
def test_onnx(tmp_path):
    torch.manual_seed(0)
    env = padded(Orders.observation_space, words=4)
    model = zoo.build("zoo_auto", env.observation_space, Discrete(3))
    export_onnx(zoo.load(model)._actor, tmp_path / "policy.onnx")
    texts = [{"order": x, "clock": np.ones(1, np.float32)} for x in ("", "go left", "go on now")]
    assert_matches_torch(model, tmp_path / "policy.onnx", [([*map(env.observation, texts)], None)])


def test_a_text_scales_the_features_of_an_image():
    env = padded(Dict(order=Text(9), view=Box(0, 1, (5, 5, 2))), words=2)
    tower = zoo.build("zoo_auto", env.observation_space, Discrete(2)).actor
    view, found = torch.rand(1, 5, 5, 2), []
    for order in ("red", "blue"):
        flags = env.observation({"order": order, "view": None})["order"]["word_hashes"]
        x = {"order/word_hashes": torch.tensor(flags)[None].float(), "view": view}
        found.append(tower.encode(x).vector[0, 32:])
    assert not torch.allclose(*found)


def test_what_counts_as_a_word():
    texts = {"नमस्ते दुनिया": 2, "İstanbul": 1, "red_ball 3.5": 6, "拿起 红球": 4, " \n": 0}
    assert {text: len(word_hashes(text)) // 24 for text in texts} == texts


def test_the_commands_pad_a_mission(capsys):
    assert main(["summary", "zoo_auto", "--env", "minigrid:BabyAI-GoToObj-v0"]) == 0
    shown = capsys.readouterr().out
    assert "Encoder of 'mission': text" in shown
    assert "divided by" not in shown
