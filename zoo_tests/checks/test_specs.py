"""`zoo.check` builds a module with its Catalog, and from an RLModuleSpec."""

import pytest
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.dqn.dqn_catalog import DQNCatalog
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.models.configs import MLPEncoderConfig
from ray.rllib.core.models.torch.encoder import TorchMLPEncoder
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.models.torch.fcnet import FullyConnectedNetwork

import zoo
from zoo.checks.building import builder_for
from zoo_tests.cases import floats
from zoo_tests.helpers import base_config

TABLE, VECTOR = (floats(2, 3), Discrete(2)), (floats(4), Discrete(2))


class TableEncoder(TorchMLPEncoder):
    def _forward(self, inputs, **kwargs):
        rows = inputs["obs"].flatten(1)
        return super()._forward({"obs": rows - rows.mean(0) if self.config.centres else rows})


class TableEncoderConfig(MLPEncoderConfig):
    def build(self, framework="torch"):
        return TableEncoder(self)


class TableCatalog(PPOCatalog):
    """RLlib's own catalog has no encoder for a Box of two axes."""

    @classmethod
    def _get_encoder_config(cls, observation_space, model_config_dict, **kwargs):
        config = TableEncoderConfig(input_dims=[6], hidden_layer_dims=[8], output_layer_dim=8)
        config.centres = model_config_dict.get("centres")
        return config


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (DefaultPPOTorchRLModule, {"catalog_class": TableCatalog}),
        (RLModuleSpec(DefaultPPOTorchRLModule, *TABLE, catalog_class=TableCatalog), {}),
        (RLModuleSpec(catalog_class=TableCatalog), {}),
    ],
)
def test_the_catalogs_own_network_is_checked(model, options):
    report = zoo.check(model, *TABLE, **options)
    assert report.ok, report
    faulty = zoo.check(model, *TABLE, centres=True, **options)
    assert "rows_are_independent" in [failure.rule for failure in faulty.failures]


def test_the_catalog_tells_the_algorithm():
    config = DefaultModelConfig(fcnet_hiddens=[8])
    report = zoo.check(RLModuleSpec(catalog_class=DQNCatalog, model_config=config), *VECTOR)
    assert report.ok, report
    assert "DQN" in str(report)


def test_keywords_go_on_top_of_the_specs_model_config():
    spec = RLModuleSpec(catalog_class=TableCatalog, model_config={"centres": True})
    assert not zoo.check(spec, *TABLE).ok
    assert zoo.check(spec, *TABLE, centres=False).ok


@pytest.mark.parametrize("is_configured", [False, True])
def test_a_spec_of_a_zoo_model_keeps_its_options(is_configured):
    spec = RLModuleSpec(zoo.FreezableFCModule, model_config={"fcnet_hiddens": [5]})
    if is_configured:
        spec = zoo.configure(base_config("new"), "zoo_fc", fcnet_hiddens=[5]).rl_module_spec
    assert zoo.check(spec, *VECTOR).ok
    for options, width in [({}, 5), ({"fcnet_hiddens": [6]}, 6)]:
        module = builder_for(spec, *VECTOR, options).build_subject().model
        assert module.policy_head.weight.shape == (2, width)


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        (RLModuleSpec(), {}, ValueError, "Give it a module_class"),
        (RLModuleSpec(DefaultPPOTorchRLModule, *TABLE), {}, ValueError, "spec.observation_space"),
        (MultiRLModuleSpec(rl_module_specs={}), {}, TypeError, "check each"),
        (DefaultPPOTorchRLModule, {"catalog_class": "mine"}, TypeError, "subclass of RLlib's"),
        (FullyConnectedNetwork, {"catalog_class": PPOCatalog}, ValueError, "takes no catalog"),
    ],
)
def test_a_mistake_in_the_call_is_raised(model, options, error, words):
    with pytest.raises(error, match=words):
        zoo.check(model, *VECTOR, **options)
