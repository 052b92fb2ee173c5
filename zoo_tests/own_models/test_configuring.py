"""`zoo.configure` with the config's own `custom_model`, and with a user's ModelV2."""

import pytest
from gymnasium.spaces import Dict, Discrete
from popgym.baselines.ray_models.ray_gru import GRU
from popgym.baselines.ray_models.ray_s4d import S4D
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.examples._old_api_stack.models import shared_weights_model, simple_rpg_model
from ray.rllib.models import ModelCatalog
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils.spaces.repeated import Repeated

import zoo
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import STACKS, base_config
from zoo_tests.runs import config_for, two_players

from . import models


def shapes(config, policy_id="default_policy"):
    section = zoo.summary(config).sections[policy_id]
    return section.model, {layer.name: layer.output_shape for layer in section.layers}


def naming(stack, model, **options):
    return base_config(stack).training(
        model={"custom_model": model, "custom_model_config": options}
    )


@pytest.mark.parametrize("model", ["zoo_fc", zoo.FreezableFCModel])
@pytest.mark.parametrize("stack", STACKS)
def test_the_config_names_a_zoo_model(stack, model):
    config = zoo.configure(naming(stack, model, fcnet_hiddens=[5], vf_share_layers=True))
    name, layers = shapes(config)
    assert name == {"new": "FreezableFCModule", "old": "FreezableFCModel"}[stack]
    assert layers["shared.layers.0"] == ("B", 5)
    assert shapes(zoo.configure(config, fcnet_hiddens=[6]))[1]["shared.layers.0"] == ("B", 6)


@pytest.mark.parametrize("stack", STACKS)
def test_the_config_names_the_users_model(stack):
    ModelCatalog.register_custom_model("plain", models.Plain)
    config = zoo.configure(naming(stack, "plain", width=5))
    assert config.enable_rl_module_and_learner == (stack == "new")
    assert shapes(config)[1]["trunk"] == ("B", 5)
    assert shapes(zoo.configure(config, "plain", width=6))[1]["trunk"] == ("B", 6)
    assert "actor.layers.0" in shapes(zoo.configure(config, "zoo_fc"))[1]


def each_naming(stack, *own):
    policies = {
        f"p{n}": PolicySpec(config={"model": {"custom_model": x}}) for n, x in enumerate(own)
    }
    return two_players(stack).multi_agent(policies=policies)


@pytest.mark.parametrize(
    ("stack", "first"), [("new", "FreezableFCModule"), ("old", "FreezableFCModel")]
)
def test_each_policy_names_its_own(stack, first):
    config = zoo.configure(each_naming(stack, "zoo_fc", models.Plain))
    assert [shapes(config, key)[0] for key in config.policies] == [first, "Plain"]


def test_a_policy_that_names_no_model(trained, caplog):
    policies = {"p0": PolicySpec(config={"model": {"custom_model": "zoo_fc"}}), "p1": PolicySpec()}
    config = two_players("new").multi_agent(policies=policies)
    with pytest.raises(ValueError, match=r"left to RLlib: p1\. They would get none of the weights"):
        zoo.configure(config, weights=trained("stock players, old").folder).validate()
    zoo.configure(config)
    assert "left to RLlib: p1" in caplog.text


def test_an_option_that_only_the_source_had_is_reported(build_algo):
    source = build_algo(naming("old", models.Plain, width=8))
    report = zoo.transfer(source, build_algo(zoo.configure(base_config("new"), models.Plain)))
    assert report.notes == ["The source has width=8, and the target width=None."]


def test_another_models_options_are_dropped_with_a_warning(caplog):
    assert "trunk" in shapes(zoo.configure(naming("new", "zoo_lstm", gate="x"), models.Plain))[1]
    assert "drops its settings gate" in caplog.text


def test_the_models_options_may_be_set_afterwards():
    config = zoo.configure(base_config("new"), models.Plain)
    assert shapes(config.training(model={"custom_model_config": {"width": 3}}))[1]["trunk"][1] == 3


def test_tune_can_search_the_models_options():
    search = {"custom_model_config": {"width": tune.grid_search([3, 4])}}
    config = zoo.configure(base_config("new").rl_module(model_config=search), models.Plain)
    trials = [
        trial for _, trial in tune.search.variant_generator.generate_variants(config.to_dict())
    ]
    configs = [base_config("new").update_from_dict(trial) for trial in trials]
    assert [shapes(trial)[1]["trunk"] for trial in configs] == [("B", 3), ("B", 4)]


def test_a_model_that_acts_on_more_than_its_weights(caplog):
    zoo.configure(base_config("new"), GRU).validate()
    assert "same weights" not in caplog.text
    zoo.configure(base_config("new"), S4D).validate()
    assert "same weights" in caplog.text


def test_unsorted_keys_keep_their_entries(caplog):
    space = Dict(b=floats(2), a=Discrete(3))
    zoo.summary(zoo.configure(config_for("new", (space, Discrete(2))), models.ByKey))
    assert "['b', 'a'] are not sorted" in caplog.text


def on(space):
    return lambda: config_for("new", (space, Discrete(2)))


@pytest.mark.parametrize(
    ("make_config", "model", "options", "words"),
    [
        (on(floats(3)), None, {}, "has no custom_model"),
        (on(floats(3)), "plane", {}, "Unknown model 'plane'"),
        (on(floats(3)), models.Plain, {"weigths": "."}, "Did you mean 'weights'"),
        (on(floats(3)), GRU, {"frozen": "core"}, "Did you mean 'freeze'"),
        (on(floats(3)), models.ReadsInfos, {}, r"forward\(\) reads 'infos'"),
        (on(floats(3)), models.LossReadsPredictions, {}, r"custom_loss\(\) reads 'vf_preds'"),
        (on(floats(3)), models.ViewsItsOutputs, {}, "view 'before' is of 'vf_preds'"),
        (on(floats(3)), models.NoCritic, {}, "has no value_function"),
        (on(floats(3)), models.WrongHead, {}, "needs 2 numbers"),
        (on(floats(3)), models.Plain, {"freeze": "hidden"}, "cannot tell which layers"),
        (on(floats(3)), models.Plain, {"freeze": "body"}, "matches no layer"),
        (on(floats(3)), models.Plain, {"_time_major": True}, "remove _time_major"),
        (on(floats(3)), models.Plain, {"custom_action_dist": "odd"}, "'odd', is not registered"),
        (on(floats(3)), models.Plain, {"width": tune.choice([1])}, "Bad option width: Tune"),
        (on(floats(3)), simple_rpg_model.CustomTFRPGModel, {}, "no torch module"),
        (on(Repeated(floats(1), 2)), simple_rpg_model.CustomTorchRPGModel, {}, "Pad"),
        (on(pixels(210, 160, 3)), models.Plain, {}, "Atari screen"),
        (DQNConfig, models.Plain, {}, "not under DQN"),
        (lambda: base_config("old"), models.Plain, {"freeze": "pi"}, "need the default stack"),
        (lambda: two_players("old"), models.Plain, {"module_id": "p0"}, "policy's PolicySpec"),
        (lambda: each_naming("new", "zoo_fc", models.WrongHead), None, {}, "needs 2 numbers"),
        (lambda: two_players("new"), shared_weights_model.TorchSharedWeightsModel, {}, "shared it"),
    ],
)
def test_what_is_refused(make_config, model, options, words):
    with pytest.raises(ValueError, match=words):
        zoo.configure(make_config(), model, **options).validate()


def test_on_the_old_stack_it_replaces_a_zoo_model_too(build_algo):
    config = zoo.configure(base_config("old"), "zoo_lstm", lstm_cell_size=4)
    policy = build_algo(zoo.configure(config, models.Plain)).get_policy()
    assert type(policy.model) is models.Plain
    assert not policy.config["_disable_preprocessor_api"]


@pytest.mark.parametrize(
    ("other", "warns"), [(models.Plain, True), ("zoo_fc", False), (None, False)]
)
def test_another_policys_own_model_loses_the_preprocessor_with_a_warning(caplog, other, warns):
    policies = {"p0": PolicySpec(), "p1": PolicySpec(config={"model": {"custom_model": other}})}
    config = two_players("old").multi_agent(policies=policies)
    zoo.configure(config, "zoo_fc", module_id="p0").validate()
    assert ("The model of 'p1'" in caplog.text) == warns
