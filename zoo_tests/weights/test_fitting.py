"""The layers that fit are loaded, and the report says what else differs."""

import pytest
import torch
from gymnasium.spaces import Discrete, MultiDiscrete
from ray.rllib.models.catalog import MODEL_DEFAULTS

import zoo
from zoo.rllib.policies.actors import open_actor
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import STACKS, assert_close, outputs_of, trained_model_of
from zoo_tests.runs import MASKED, SCALED, VECTOR

OBSERVATIONS, ACTIONS = VECTOR


@pytest.mark.parametrize(
    ("spaces", "skipped", "reason"),
    [
        ((OBSERVATIONS, Discrete(3)), ["policy_head"], r"[3, 256] + [3], and the source's is [5,"),
        ((OBSERVATIONS, MultiDiscrete([2, 3])), ["policy_head"], "the actions were Discrete(5)"),
        ((floats(9), ACTIONS), ["actor.layers.0", "critic.layers.0"], "it is [256, 9]"),
    ],
)
def test_changed_spaces(spaces, skipped, reason):
    source, target = zoo.build("zoo_fc", *VECTOR), zoo.build("zoo_fc", *spaces)
    fresh = {name: tensor.clone() for name, tensor in target.state_dict().items()}
    report = zoo.transfer(source, target)
    assert list(report.skipped) == skipped
    assert reason in str(report)
    for name, tensor in target.state_dict().items():
        is_loaded = name.rpartition(".")[0] in report.loaded
        assert tensor.equal((source.state_dict() if is_loaded else fresh)[name]), name


def test_a_skipped_layer_may_not_be_frozen():
    target = zoo.build("zoo_fc", floats(9), ACTIONS, freeze="hidden")
    before = outputs_of(target)
    with pytest.raises(ValueError, match=r"frozen without getting weights.*actor\.layers\.0"):
        zoo.transfer(zoo.build("zoo_fc", *VECTOR), target)
    torch.testing.assert_close(outputs_of(target), before, rtol=0, atol=0)


def test_no_layer_matches():
    source = zoo.build("zoo_fc", *VECTOR, fcnet_hiddens=[3])
    with pytest.raises(ValueError, match="No layer of the source") as error:
        zoo.transfer(source, zoo.build("zoo_fc", *VECTOR))
    for part in ("actor.layers.0 [3, 7]", "actor.layers.0 [256, 7]", "set fcnet_hiddens=[3]"):
        assert part in str(error.value)


@pytest.mark.parametrize("stack", STACKS)
def test_a_stock_lstm_of_other_sizes(trained, stack):
    with pytest.raises(ValueError, match=r"No layer of the source.*\n.*lstm"):
        zoo.transfer(trained(f"stock lstm, {stack}").folder, zoo.build("zoo_fc", *VECTOR))


class Causal(zoo.FreezableFC):
    def make_actor(self, inputs):
        tower, size = super().make_actor(inputs), self.options.max_seq_len
        tower.register_buffer("causal", torch.full((size, size), -torch.inf).triu(1))
        return tower


@pytest.mark.parametrize(("length", "skipped"), [(4, []), (8, ["actor", "critic"])])
def test_an_infinite_constant_is_no_divergence(own_registry, length, skipped):
    zoo.register("causal", Causal)
    source, target = (zoo.build("causal", *VECTOR, max_seq_len=n) for n in (4, length))
    assert [*zoo.transfer(source, target).skipped] == skipped


@pytest.mark.parametrize("number", [torch.nan, torch.inf])
def test_a_diverged_source(number):
    source = zoo.build("zoo_fc", *VECTOR)
    source.value_head.bias.detach().fill_(number)
    with pytest.raises(ValueError, match=r"value_head\.bias is not finite"):
        zoo.transfer(source, zoo.build("zoo_fc", *VECTOR))


@pytest.mark.parametrize(
    ("name", "space", "layer"),
    [
        ("zoo_fc", OBSERVATIONS, "critic.mlp.layers.1"),
        ("zoo_impala", pixels(8, 8, 3), "actor.cnn.dense"),
    ],
)
def test_an_lstm_takes_an_encoder(name, space, layer):
    report = zoo.transfer(zoo.build(name, space, ACTIONS), zoo.build("zoo_lstm", space, ACTIONS))
    assert layer in report.loaded
    assert "actor.lstm" in report.skipped


def test_another_activation_is_reported(trained):
    target = zoo.build("zoo_fc", *VECTOR, fcnet_activation="relu")
    [note] = zoo.transfer(trained("stock, old").folder, target).notes
    assert note == "The source has fcnet_activation='tanh', and the target fcnet_activation='relu'."


@pytest.mark.parametrize("stack", STACKS)
def test_a_missing_filter_is_reported(trained, stack):
    target = zoo.build("zoo_fc", *SCALED, fcnet_hiddens=[8])
    [note] = zoo.transfer(trained(f"stock filtered, {stack}").folder, target).notes
    assert "trained with a MeanStdFilter" in note


@pytest.mark.parametrize("stack", STACKS)
def test_a_source_that_read_the_mask(trained, stack):
    run, target = trained(f"stock masked, {stack}"), zoo.build("zoo_masked", *MASKED)
    report = zoo.transfer(run.folder, target)
    assert not report.skipped
    assert "took the mask (action_mask) as an input" in str(report)

    # Where every action is legal, the two still agree.
    observation = {"action_mask": torch.ones(4, 5), "observation": torch.randn(4, 7)}
    batch, source = {"obs": torch.cat([*observation.values()], 1)}, trained_model_of(run.algorithm)
    logits = (
        source.forward_inference(batch)["action_dist_inputs"]
        if stack == "new"
        else source(batch)[0]
    )
    ours = target.forward_inference({"obs": observation})["action_dist_inputs"]
    torch.testing.assert_close(ours, logits, rtol=0, atol=1e-5)


def test_the_target_must_be_a_zoo_model(trained):
    run = trained("stock, new")
    with pytest.raises(ValueError, match=r"no zoo model.*weights=target"):
        zoo.transfer(run.folder, run.algorithm)
    with pytest.raises(TypeError, match=r"For a config, use zoo\.configure"):
        zoo.transfer(run.folder, run.algorithm.config)


class Shifted(zoo.FreezableFCModel):
    def forward(self, *arguments):
        logits, state = super().forward(*arguments)
        return logits + 1, state


def test_a_subclass_with_its_own_forward():
    source = Shifted(*VECTOR, 5, dict(MODEL_DEFAULTS), "shifted")
    [note] = zoo.transfer(source, zoo.build("zoo_fc", *VECTOR)).notes
    assert "has its own Shifted.forward" in note
    seen = torch.randn(3, 7)
    _, decision = open_actor(source, None, None)(seen, {}, {})
    assert_close(decision.logits, source({"obs": seen})[0])


def test_an_env_runners_copy_has_no_critic(trained):
    source = trained("stock, new").algorithm.get_module()
    with pytest.raises(ValueError, match="no critic: pass its algorithm"):
        zoo.transfer(source, zoo.build("zoo_fc", *VECTOR, freeze="hidden"))
