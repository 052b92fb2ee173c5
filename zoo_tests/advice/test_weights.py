"""Advice about checkpoints, transfers and freezing."""

import importlib
import re
import shutil
import sys
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork
from ray.rllib.policy.policy import Policy
from ray.tune.registry import RLLIB_MODEL, _global_registry

import zoo
from zoo_tests.api.test_fine_tuning import moved
from zoo_tests.cases import floats
from zoo_tests.helpers import STACKS, model_of, trained_model_of, weights_of
from zoo_tests.rllib.policies.test_opening import assert_same_function
from zoo_tests.runs import VECTOR, config_for

from .following import advice, built, config_of, each, follow, noise, play_with

HEADS = {"policy_head", "value_head"}
fc = partial(zoo.build, "zoo_fc", *VECTOR)


def trained_layers(algorithm):
    before = weights_of(algorithm)
    algorithm.train()
    return moved(before, weights_of(algorithm))


def transfer(source, target=fc, **options):
    assert zoo.transfer(source(), target(**options)).loaded


def freeze(layers):
    model = fc(fcnet_hiddens=[4])
    zoo.freeze(model, layers)
    assert not model.actor.layers[0].weight.requires_grad


@each(
    advice(
        transfer,
        {"set fcnet_hiddens=[5, 6]": {"fcnet_hiddens": [5, 6]}},
        source=partial(fc, fcnet_hiddens=[5, 6]),
    ),
    advice(
        transfer,
        {"are loaded: actor.layers.1": {"freeze": ["actor.layers.1"]}},
        source=partial(zoo.build, "zoo_fc", floats(2), Discrete(5)),
        freeze="hidden",
    ),
    advice(
        freeze,
        {
            "'hidden'": {"layers": "hidden"},
            "a glob": {"layers": "a*"},
            "a list": {"layers": ["a*"]},
        },
        layers=0,
    ),
)
def test_layers(mistake, words, fix, caplog):
    follow(mistake, words, fix, caplog)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda config, _: zoo.freeze(config, "hidden"), "For a config, use zoo.configure"),
        (lambda _, stock: zoo.freeze(stock, "hidden"), "'zoo_fc', weights=target, freeze="),
        (lambda config, _: zoo.configure(config, "zoo_fc", source_id="p"), "`weights`"),
        (lambda _, stock: fc(weights=stock), "zoo.configure(config, name, weights="),
    ],
    ids=["config", "stock", "source_id", "option"],
)
def test_what_leads_to_weights_in_configure(trained, build_algo, stack, mistake, words):
    stock, config = trained(f"stock, {stack}").algorithm, config_for(stack)
    with pytest.raises((TypeError, ValueError), match=re.escape(words)):
        mistake(config, stock)
    zoo.configure(config, "zoo_fc", weights=stock, source_id="default_policy", freeze="hidden")
    algorithm = build_algo(config)
    assert_same_function(model_of(algorithm), trained_model_of(stock))
    assert trained_layers(algorithm) == HEADS


def test_an_env_runners_copy(trained, build_algo, caplog):
    source, algorithm = trained("stock, new").algorithm, build_algo(config_with("new"))
    with pytest.raises(ValueError, match="Pass the algorithm"):
        zoo.freeze(algorithm.get_module(), "hidden")
    zoo.freeze(algorithm, "hidden")
    with pytest.raises(ValueError, match="pass its algorithm"):
        zoo.transfer(source.get_module(), algorithm)
    follow(
        lambda: zoo.transfer(source, algorithm.get_module()),
        "pass the algorithm",
        lambda: zoo.transfer(source, algorithm),
        caplog,
    )
    assert_same_function(trained_model_of(algorithm), trained_model_of(source))
    assert trained_layers(algorithm) == HEADS


def config_with(route, **options):
    return zoo.configure(config_for(route), "zoo_fc", **options)


def test_building_a_graph_again(build_algo):
    config = config_with("tf")
    algorithm = build_algo(config)
    with pytest.raises(ValueError, match=r"weights=algorithm, freeze="):
        zoo.freeze(algorithm, "hidden")
    again = build_algo(zoo.configure(config, "zoo_fc", weights=algorithm, freeze="hidden"))
    assert not moved(weights_of(algorithm), weights_of(again))
    assert trained_layers(again) == HEADS


def test_a_folder_of_checkpoints(trained, tmp_path):
    shutil.copytree(trained("stock, new").folder, tmp_path / "trial/checkpoint_000000")
    with pytest.raises(ValueError, match="such as") as error:
        zoo.load(tmp_path)
    play_with(zoo.load(re.search(r"such as (\S+)\.", str(error.value))[1]), noise(*VECTOR))


def test_a_folder_written_by_a_policy(trained, tmp_path):
    with pytest.raises(ValueError, match="a Policy"):
        zoo.load(tmp_path)
    trained("stock, old").algorithm.get_policy().export_checkpoint(str(tmp_path))
    play_with(zoo.load(tmp_path), noise(*VECTOR))


class Shifted(zoo.tf.FreezableFCModel):
    def forward(self, input_dict, state, seq_lens):
        logits, state = super().forward(input_dict, state, seq_lens)
        return logits + 1, state


def test_what_only_the_old_stack_runs(ray_cluster, tmp_path):
    config = PPOConfig.from_state(zoo.configure(config_of("tf2"), "zoo_fc").get_state())
    with built(config.training(model={"custom_model": Shifted})) as algorithm:
        algorithm.save(str(tmp_path))
    with pytest.raises(ValueError, match=r"Policy\.from_checkpoint"):
        zoo.load(tmp_path)
    policy = Policy.from_checkpoint(str(tmp_path))["default_policy"]
    action, *_ = policy.compute_single_action(np.zeros(3), policy.get_initial_state())
    assert action in policy.action_space


def test_a_name_that_is_not_registered(ray_cluster, tmp_path):
    ModelCatalog.register_custom_model("forgotten", FullyConnectedNetwork)
    with built(config_of("old").training(model={"custom_model": "forgotten"})) as algorithm:
        algorithm.save(str(tmp_path))
    _global_registry.unregister(RLLIB_MODEL, "forgotten")
    with pytest.raises(ValueError, match="Register it first"):
        zoo.load(tmp_path)
    ModelCatalog.register_custom_model("forgotten", FullyConnectedNetwork)
    play_with(zoo.load(tmp_path), noise())


def test_a_network_that_cannot_be_imported(tmp_path, monkeypatch, own_registry):
    (tmp_path / "far_away.py").write_text("import zoo\nclass Far(zoo.FreezableFC): ...")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        zoo.register("far", importlib.import_module("far_away").Far)
        zoo.build("far", *VECTOR).save_to_path(tmp_path / "module")
    del sys.modules["far_away"]
    with pytest.raises(ImportError, match="put its folder on PYTHONPATH"):
        zoo.load(tmp_path / "module", trust=True)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="define or import it first"):
        zoo.load(tmp_path / "module")
    importlib.import_module("far_away")
    play_with(zoo.load(tmp_path / "module"), noise(*VECTOR))
