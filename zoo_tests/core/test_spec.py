"""A stored model keeps the defaults that it was made with, whatever a later release changes."""

from dataclasses import dataclass, field

import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModule, RLModuleSpec
from ray.rllib.models import ModelCatalog

import zoo
from zoo.rllib.policies.from_config import models_of_config
from zoo_tests.cases import floats
from zoo_tests.helpers import STACKS, base_config, model_of, module_of, use

SPACES = floats(4), Discrete(2)
OLD, NEW = ("tanh", False), ("relu", True)


@dataclass(kw_only=True)
class LaterOptions(zoo.FreezableFC.Options):
    """One default has changed, and one option is new."""

    fcnet_activation: str = "relu"
    is_improved: bool = field(default=True, metadata={"was": False})


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(zoo.FreezableFC, "Options", LaterOptions)


def choices_of(policy):
    return policy.spec.options.fcnet_activation, policy.spec.options.is_improved


@pytest.mark.parametrize("stack", STACKS)
def test_a_checkpoint_and_its_policy_file(build_algo, upgrade, tmp_path, stack):
    folder, file = tmp_path / "checkpoint", tmp_path / "policy.safetensors"
    build_algo(zoo.configure(base_config(stack), "zoo_fc", fcnet_hiddens=[4])).save(str(folder))
    zoo.load(folder).save(file)
    upgrade()
    restored = Algorithm.from_checkpoint(str(folder))
    assert choices_of(model_of(restored).zoo_policy) == OLD
    restored.stop()
    assert [choices_of(zoo.load(source)._actor.policy) for source in (folder, file)] == [OLD, OLD]
    [fresh] = models_of_config(zoo.configure(base_config(stack), "zoo_fc")).values()
    assert choices_of(fresh.zoo_policy) == NEW


def test_a_model_from_build(upgrade, tmp_path):
    zoo.build("zoo_fc", *SPACES).save_to_path(tmp_path)
    upgrade()
    assert choices_of(RLModule.from_checkpoint(tmp_path).zoo_policy) == OLD
    for api in ("rlmodule", "modelv2"):
        assert choices_of(zoo.build("zoo_fc", *SPACES, api).zoo_policy) == NEW


def test_a_string_and_a_hand_written_spec_get_what_an_option_was(upgrade):
    upgrade()
    settings = use(base_config("old"), "string", "zoo_fc").model
    settings["custom_model"] = zoo.FreezableFCModel
    old_stack = ModelCatalog.get_model_v2(*SPACES, 2, settings, "torch")
    for model in (old_stack, RLModuleSpec(zoo.FreezableFCModule, *SPACES).build()):
        assert not model.zoo_policy.spec.options.is_improved
        assert model.zoo_policy.spec.algorithm is None


@pytest.mark.parametrize(
    ("config_class", "stated", "unstated"), [(PPOConfig, "PPO", None), (DQNConfig, "DQN", "DQN")]
)
def test_the_algorithm(config_class, stated, unstated):
    configured = zoo.configure(config_class().environment("CartPole-v1"), "zoo_fc")
    by_hand = config_class().rl_module(rl_module_spec=RLModuleSpec(zoo.FreezableFCModule))
    specs = [module_of(config, SPACES).zoo_policy.spec for config in (configured, by_hand)]
    assert [(x.algorithm, x.is_configured) for x in specs] == [(stated, True), (unstated, False)]
