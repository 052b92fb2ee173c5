"""Advice that holds for nested observations, filters and TensorFlow too."""

from functools import partial

import pytest
from gymnasium import wrappers
from gymnasium.spaces import Dict, Discrete, OneOf
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.wrappers import SkipIdle
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import model_of, use, with_filter
from zoo_tests.runs import VECTOR

from .following import advice, assert_trains, built, config_of, each, follow, noise, play, train
from .test_commands import TRAIN, assert_command_trains, assert_refused
from .test_configs import ALARM, GATE, OPTIONS, framework
from .test_environments import without_preprocessor
from .test_models import InInfo, from_info

UNSORTED = partial(noise, Dict(b=floats(2), a=floats(3)))
RAM = partial(noise, Dict(a=floats(128), b=floats(3)))
NESTED = partial(noise, Dict(o=Dict(t=OneOf([Discrete(2), Discrete(3)]), x=floats(2))))


def flat_and_normalised():
    return wrappers.NormalizeObservation(wrappers.FlattenObservation(RAM()))


def without_either():
    return wrappers.TransformObservation(NESTED(), lambda obs: obs["o"]["x"], floats(2))


def old_tf2(config):
    return config.api_stack(False, False).framework("tf2")


@each(
    advice(
        train,
        {"zoo_impala scales": {"before": ..., "name": "zoo_impala"}},
        route="old",
        env=partial(noise, pixels(6, 6)),
        before=with_filter,
    ),
    advice(
        train,
        {
            "Remove any observation_filter": {"before": ...},
            "or add": {"route": "string", "before": without_preprocessor},
        },
        route="old",
        env=UNSORTED,
        before=with_filter,
    ),
    advice(
        train,
        {"after FlattenObservation": {"before": ..., "env": flat_and_normalised}},
        route="old",
        env=RAM,
        before=with_filter,
    ),
    advice(
        train,
        {"no gate": {"name": "zoo_fc", "gate": ..., "env": lambda: SkipIdle(ALARM(), GATE)}},
        name="zoo_gated",
        algorithm=DQNConfig,
        env=ALARM,
        gate=GATE,
    ),
    advice(train, {"api_stack(False, False).framework": {"before": old_tf2}}, name="zoo_fc_tf"),
    advice(
        train,
        {"zoo.configure(config.framework('tf2')": {"route": "old", "before": framework("tf2")}},
        name="zoo_fc_tf",
        route="string",
    ),
    advice(
        train,
        {"without _tf": {"name": "zoo_lstm", "route": "old"}},
        name="zoo_lstm_tf",
        route="tf2",
        env=ALARM,
        gate=GATE,
    ),
    advice(
        play,
        {"obs[KEY][:, 0]": {"gate": lambda obs: obs["a"][:, 0] > 0.9}},
        observations=Dict(a=floats(2)),
        gate=lambda obs: obs[:, 0] > 0.9,
    ),
    advice(
        play,
        {"leave out `mask_key`": {"env": from_info("legal", key="legal"), "mask_key": ...}},
        env=partial(InInfo, "legal"),
        mask_key="legal",
    ),
    advice(play, {"or drop it, with": {"env": without_either}}, env=NESTED),
)
def test_tables(mistake, words, fix, caplog, ray_cluster):
    follow(mistake, words, fix, caplog)


def test_learners_with_tensorflow(capsys, ray_cluster):
    assert_refused(f"{TRAIN} --model zoo_fc_tf --reward-scale 2", "any _tf", capsys)
    assert_command_trains(f"{TRAIN} --reward-scale 2")


def test_building_again_with_the_options(ray_cluster):
    config = zoo.configure(config_of("tf"), "zoo_fc", fcnet_activation="relu")
    with built(config) as algorithm:
        with pytest.raises(ValueError, match="other options"):
            zoo.freeze(algorithm, "hidden")
        zoo.configure(config, "zoo_fc", weights=algorithm, freeze="hidden", fcnet_activation="relu")
    assert_trains(config)


def test_configure_keeps_a_specs_options(build_algo):
    spec = RLModuleSpec(zoo.SeparateLSTMModule, model_config=OPTIONS)
    config = config_of().rl_module(rl_module_spec=spec)
    with pytest.raises(ValueError, match=r"Set the model with zoo\.configure"):
        assert_trains(config)
    algorithm = build_algo(zoo.configure(config, "zoo_lstm"))
    assert model_of(algorithm).zoo_policy.network.options.lstm_use_prev_action


def test_configure_keeps_a_strings_options(build_algo):
    config = use(config_of("string", UNSORTED), "string", "zoo_fc", fcnet_hiddens=[3])
    with pytest.raises(ValueError, match=r"zoo\.configure"):
        assert_trains(config)
    algorithm = build_algo(zoo.configure(config, "zoo_fc"))
    assert model_of(algorithm).zoo_policy.network.options.fcnet_hiddens == [3]


def test_a_function_is_not_advised_as_a_string():
    source = zoo.build("zoo_fc", *VECTOR, gate=lambda obs: obs[:, 0] > 0, fcnet_hiddens=[3])
    with pytest.raises(ValueError, match=r"set fcnet_hiddens=\[3\]\."):
        zoo.transfer(source, zoo.build("zoo_fc", *VECTOR))
