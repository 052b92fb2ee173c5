"""A policy as one file. `invariants/test_agents.py` plays one of every model on each stack."""

import json
import random
import sys
from dataclasses import dataclass
from enum import IntEnum
from inspect import signature

import numpy as np
import pytest
import safetensors.numpy
import torch
import tree
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.sac import SACConfig

import zoo
from zoo import registry
from zoo.cli import main
from zoo.weights.policy_file import format as policy_file
from zoo_tests import structures
from zoo_tests.cases import CASES, floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import module_of, run_python, small
from zoo_tests.own_network import Lopsided
from zoo_tests.runs import (
    MASKED,
    PREVIOUS,
    SCALED,
    VECTOR,
    assert_plays,
    assert_same_action,
    greedy_episodes,
)

from .test_onnx import assert_matches_torch


@pytest.fixture
def file(tmp_path):
    return tmp_path / "policy.safetensors"


def shaken(module):
    """An untrained head gives nearly the same action for every observation."""
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module


def actions_of(agent, explore, steps=12):
    env = Noise({"observation_space": agent.observation_space, "action_space": agent.action_space})
    torch.manual_seed(0)
    agent.reset()
    rows = [[env.reset(seed=3 * step + row)[0] for row in range(3)] for step in range(steps)]
    return [agent.act(batch, reward=[1, 0, -1], explore=explore) for batch in rows]


def assert_round_trip(module, file, explores=(False, True), **code):
    zoo.load(module).save(file)
    for explore in explores:
        ours, theirs = (actions_of(x, explore) for x in (zoo.load(file, **code), zoo.load(module)))
        assert_same_action(ours, theirs, tolerance=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_space(file, case):
    name, observations, actions = CASES[case]
    assert_round_trip(shaken(zoo.build(name, observations, actions, **small(name))), file)
    agent = zoo.load(file)
    assert (agent.observation_space, agent.action_space) == (observations, actions)


def test_options_with_numbers_as_keys(file):
    actions = MultiDiscrete([2, 3])
    options = {"depends_on": {1: 0}, "fcnet_hiddens": (np.int64(4),)}
    assert_round_trip(shaken(zoo.build("zoo_fc", floats(3), actions, **options)), file)


@pytest.mark.parametrize("kind", structures.KINDS)
def test_actions_that_point(file, kind):
    assert_round_trip(structures.shaken(*structures.KINDS[kind](4)), file)


@pytest.mark.parametrize(
    ("config", "spaces"),
    [
        (lambda: DQNConfig().training(epsilon=[[0, 1.0], [10, 0.5]]), MASKED),
        (lambda: DQNConfig().training(epsilon=0.5, dueling=False), VECTOR),
        (SACConfig, SCALED),
        (lambda: SACConfig().training(twin_q=False), MASKED),
    ],
)
def test_dqn_and_sac(file, tmp_path, config, spaces):
    module = shaken(module_of(zoo.configure(config(), "zoo_fc", fcnet_hiddens=[8]), spaces))
    assert_round_trip(module, file)
    # Their critics survive an agent that has no use for them.
    zoo.load(file).save(tmp_path / "again.safetensors")
    assert not zoo.transfer(tmp_path / "again.safetensors", module).skipped
    assert zoo.summary(file).total == zoo.summary(module).total


def test_a_frozen_sac_policy_opens_and_stays_frozen(file, tmp_path):
    config = zoo.configure(SACConfig(), "zoo_fc", fcnet_hiddens=[8], freeze="twin_critic")
    module = shaken(module_of(config, SCALED))
    assert_round_trip(module, file)
    zoo.load(file).save(again := tmp_path / "again.safetensors")
    assert zoo.summary(again).trainable == zoo.summary(module).trainable < zoo.summary(module).total


@pytest.mark.skipif("dtype" not in signature(Discrete).parameters, reason="an older gymnasium")
def test_a_discrete_space_keeps_its_dtype(file):
    spaces = Discrete(3, dtype=np.uint8), Discrete(2, dtype=np.int32)
    assert_round_trip(shaken(zoo.build("zoo_fc", *spaces)), file)
    agent = zoo.load(file)
    assert (agent.observation_space, agent.action_space) == spaces


@pytest.mark.parametrize("name", ["stock nested, new", "stock filtered, old", "zoo_lstm, tf2"])
def test_what_runs_as_a_zoo_model(trained, file, name):
    run = trained(name)
    if name.endswith("new"):  # RLlib's own module runs as itself.
        with pytest.raises(ValueError, match="move its weights into a zoo model"):
            zoo.load(run.folder).save(file)
        return
    assert main(["export", str(run.folder), "--out", str(file)]) == 0
    assert_same_action(actions_of(zoo.load(file), False), actions_of(zoo.load(run.folder), False))


def test_it_is_a_source_of_weights_and_their_filter(trained, build_algo, file):
    run = trained("zoo_fc, new")
    zoo.load(run.folder).save(file)
    config = zoo.configure(run.algorithm.config.copy(copy_frozen=False), "zoo_fc", weights=file)
    assert_plays(zoo.load(build_algo(config)), greedy_episodes(run.algorithm))
    assert str(zoo.summary(file)) == str(zoo.summary(run.folder))


@pytest.mark.slow
def test_it_is_a_source_for_onnx(file, tmp_path):
    module, out = shaken(zoo.build("zoo_fc", *VECTOR, fcnet_hiddens=[4])), tmp_path / "x.onnx"
    zoo.load(module).save(file)
    assert main(["export", str(file), "--out", str(out)]) == 0
    assert_matches_torch(module, out, [([np.linspace(-1, 1, 7)] * 2, None)])


NO_RAY = """
import sys, zoo
from zoo_tests.own_network import Lopsided
zoo.register("lopsided", Lopsided)
score = zoo.evaluate("taxi", "zoo.tasks:MaskedTaxi-v0").mean
print(zoo.load(sys.argv[1]).act([0.5] * 7), score > 0)
print({"ray", "tensorflow", "keras", "tf_keras"} & sys.modules.keys())
"""


@pytest.mark.slow
def test_it_opens_without_ray_or_tensorflow(own_registry, file):
    zoo.register("lopsided", Lopsided)
    agent = zoo.load(shaken(zoo.build("lopsided", *VECTOR)))
    agent.save(file)
    shown = run_python("-c", NO_RAY, file, tensorflow=True)
    assert shown.splitlines() == [f"{agent.act([0.5] * 7)} True", "set()"]


def test_a_users_network_has_to_be_registered(own_registry, file):
    zoo.register("lopsided", Lopsided)
    assert_round_trip(shaken(zoo.build("lopsided", *VECTOR, size=3)), file)
    del registry.networks["lopsided"]
    with pytest.raises(ValueError, match=r"'lopsided', which is not registered.*zoo\.register"):
        zoo.load(file)


def test_the_command_line_takes_a_users_network_as_its_error_says(own_registry, file, capsys):
    zoo.register("mine", Lopsided)
    zoo.load(zoo.build("mine", *VECTOR, size=3)).save(file)
    del registry.networks["mine"]
    assert main(["summary", str(file)]) == 2
    assert "give its file as --model" in capsys.readouterr().err
    assert main(["summary", str(file), "--model", "zoo_tests.own_network:Lopsided"]) == 0
    assert "policy_head" in capsys.readouterr().out


class Louder(zoo.SimBa):
    """It has the layers of the zoo's."""


def test_a_users_model_and_the_zoos_of_one_name_are_told_apart(own_registry, file, tmp_path):
    zoos = zoo.build("zoo_simba", *VECTOR)
    zoo.register("zoo_simba", Louder, replace=True)
    zoo.load(zoos).save(file)
    zoo.load(zoo.build("zoo_simba", *VECTOR)).save(users := tmp_path / "users.safetensors")
    kinds = [type(zoo.load(x)._actor.policy.network) for x in (file, users)]
    assert kinds == [zoo.SimBa, Louder]
    registry.networks["zoo_simba"] = zoo.SimBa
    with pytest.raises(ValueError, match="your model 'zoo_simba', which is not registered"):
        zoo.load(users)


class Choice(IntEnum):
    WAIT = 1


class WithEnum(zoo.FreezableFC):
    @dataclass(kw_only=True)
    class Options(zoo.FreezableFC.Options):
        choice: Choice = Choice.WAIT


def test_an_enum_is_given_again_unless_it_is_the_idle_action(own_registry, file):
    zoo.register("with_enum", WithEnum)
    module = zoo.build("with_enum", *VECTOR, gate={"above": 0.5}, idle_action=Choice.WAIT)
    assert_round_trip(shaken(module), file, choice=Choice.WAIT)
    with pytest.raises(ValueError, match=r"zoo\.load\(file, choice=\.\.\.\)"):
        zoo.load(file)


def test_a_file_that_would_be_refused_is_not_written(file):
    space = Box(0, 255, (1080, 1920, 3), np.uint8)
    agent = zoo.load(zoo.build("zoo_cnn", space, Discrete(2), conv_filters=[[2, 120, 120]]))
    with pytest.raises(ValueError, match="would be refused when it is opened"):
        agent.save(file)
    assert not file.exists()


def is_high(observation):
    return observation[:, 0] > 0


def test_a_function_gate_has_to_be_given(file, tmp_path, capsys):
    module = shaken(zoo.build("zoo_gated", *VECTOR, gate=is_high, fcnet_hiddens=[4]))
    assert_round_trip(module, file, gate=is_high)
    with pytest.raises(ValueError, match=r"lacks is_high.*zoo\.load\(file, gate=\.\.\.\)"):
        zoo.load(file)
    with pytest.raises(ValueError, match="not fcnet_hiddens"):
        zoo.load(file, gate=is_high, fcnet_hiddens=[4])
    assert main(["export", str(file), "--out", str(tmp_path / "x.onnx")]) == 2
    assert "lacks is_high" in capsys.readouterr().err
    assert not zoo.transfer(file, module).skipped


@pytest.fixture
def parts(file):
    """The header and the weights of a sound file."""
    module = zoo.build("zoo_lstm", *MASKED, **small("zoo_lstm"), **PREVIOUS)
    zoo.load(module).save(file)
    with safetensors.safe_open(file, "numpy") as opened:
        return json.loads(opened.metadata()["zoo_policy"]), safetensors.numpy.load_file(file)


def forge(file, header, weights):
    """With a checksum that fits."""
    file.write_bytes(policy_file.pack(json.dumps(header), weights))


def test_other_files_are_refused(file, parts):
    safetensors.numpy.save_file(parts[1], file)
    with pytest.raises(ValueError, match=r"is no policy file.*weights=\.\.\."):
        zoo.load(file)
    safetensors.numpy.save_file(parts[1], file, {"zoo_format": "2"})
    with pytest.raises(ValueError, match=r"has the format 2.*Upgrade"):
        zoo.load(file)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        zoo.load(file.with_stem("other"))
    with pytest.raises(ValueError, match=r"ends in \.safetensors"):
        zoo.load(zoo.build("zoo_fc", *VECTOR)).save(file.with_suffix(".pt"))


@pytest.mark.parametrize("name", ["this", "this:s", "this.s"])
def test_it_imports_no_module_that_it_names(file, parts, name):
    header, weights = parts
    for changes in [{"model": name}, {"options": header["options"] | {"fcnet_activation": name}}]:
        forge(file, header | changes, weights)
        with pytest.raises(ValueError, match=r"not registered|damaged"):
            zoo.load(file)
    assert "this" not in sys.modules


HUGE_BOX = {"Box": [[10**5, 10**5], "float32", 0, 1]}


@pytest.mark.parametrize(
    "changes",
    [
        {"options": {"fcnet_hiddens": [10**5, 10**5]}},
        {"options": {"lstm_cell_size": 10**6}},
        {"model": "zoo_attention", "options": {"attention_window": 10**9}},
        {"model": "zoo_simba", "options": {"actor_blocks": 10**9, "actor_width": 1}},
        {"model_space": HUGE_BOX},
        {"observation_space": {"Discrete": [10**12, 0]}},
        {"action_space": {"MultiDiscrete": [[10**10], "int64", 2, 0]}},
        {"frames": 10**11},
    ],
)
def test_a_small_file_cannot_ask_for_a_huge_model(file, parts, changes):
    forge(file, parts[0] | changes, parts[1])
    with pytest.raises(ValueError, match="far more memory than its weights take"):
        zoo.load(file)


def test_a_large_space_with_few_weights_opens(file):
    space = Box(0, 255, (480, 640, 3), np.uint8)
    zoo.load(zoo.build("zoo_cnn", space, Discrete(2), conv_filters=[[2, 32, 32]])).save(file)
    assert zoo.load(file).observation_space == space


def test_any_damage_to_the_bytes_is_refused_or_harmless(file, parts):
    sound, draw = file.read_bytes(), random.Random(0)
    expected, refused = actions_of(zoo.load(file), False, 2), 0
    for _ in range(300):
        start = draw.randrange(draw.choice([8, 3000, len(sound)]))
        end = draw.choice([start, start + 1, start + draw.randrange(40), len(sound)])
        file.write_bytes(sound[:start] + draw.randbytes(draw.choice([0, 1, 1, 8])) + sound[end:])
        try:
            agent = zoo.load(file)
        except ValueError as error:
            refused += str(file) in str(error)
        else:
            assert_same_action(actions_of(agent, False, 2), expected, tolerance=0)
    assert refused > 250


ODD = [None, True, -1, 0, 3, 10**12, 10**30, 1.5, float("nan"), "", "x", [], {}, [[]], [10**7] * 2]
ODD += [{"left_out": "f"}, {"dict": [[[], 1]]}, {"tuple": [1]}, HUGE_BOX, "object", "zoo_auto"]


def test_any_forged_header_is_refused_or_gives_an_agent(file, parts):
    (header, weights), draw, outcomes = parts, random.Random(0), []
    paths = [path for path, _ in tree.flatten_with_path(header)]
    for _ in range(400):
        forged = place = json.loads(json.dumps(header))
        *outer, last = (path := draw.choice(paths))[: draw.randint(1, len(path))]
        for key in outer:
            place = place[key]
        place[last] = draw.choice(ODD)
        forge(file, forged, weights)
        try:
            outcomes.append(hasattr(zoo.load(file), "act"))
        except ValueError as error:
            outcomes.append(str(file) in str(error) and "refused")
    assert set(outcomes) == {True, "refused"}
