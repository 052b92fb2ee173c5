"""With the same weights, the torch and the TensorFlow models compute the same."""

import pytest
import torch
import tree
from gymnasium.spaces import Dict, Discrete

import zoo
from zoo.layers.dense import ACTIVATIONS
from zoo_tests.cases import CASES, floats, pixels
from zoo_tests.helpers import outputs_of, small
from zoo_tests.runs import MASKED, PREVIOUS, VECTOR


def assert_alike(name, spaces, **options):
    options = small(name) | options
    original = zoo.build(name, *spaces, "modelv2", **options)
    for parameter in original.parameters():  # Biases start at zero, and heads nearly so.
        parameter.detach().add_(0.1 * torch.randn_like(parameter))
    in_keras = zoo.build(name, *spaces, "tf", **options)
    back = zoo.build(name, *spaces, "modelv2", **options)
    for source, target in [(original, in_keras), (in_keras, back)]:
        report = zoo.transfer(source, target)
        assert (report.skipped, report.notes) == ({}, [])
        theirs, ours = (tree.flatten(outputs_of(model)) for model in (original, target))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_every_case(case):
    name, *spaces = CASES[case]
    assert_alike(name, spaces, **PREVIOUS if name == "zoo_lstm" else {})


@pytest.mark.parametrize("shape", [(8, 8, 3), (7, 9, 3), (11, 6, 1), (3, 10, 5), (2, 3, 9, 6)])
@pytest.mark.parametrize("pooling", ["flatten", "average"])
def test_odd_and_even_images(shape, pooling):
    assert_alike("zoo_impala", (pixels(*shape), Discrete(3)), pooling=pooling)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    assert_alike("zoo_fc", VECTOR, fcnet_activation=activation)


@pytest.mark.parametrize(
    "options", [{"free_log_std": True}, {"vf_share_layers": True}, {"fcnet_hiddens": []}]
)
def test_options(options):
    assert_alike("zoo_fc", (Dict({"ä ö/": floats(2), "b": floats()}), floats(3)), **options)


@pytest.mark.parametrize("name", ["zoo_fc_tf", "zoo_lstm_tf", "zoo_impala_tf", "zoo_masked_tf"])
def test_keras_and_the_zoo_summarise_alike(name):
    model = zoo.build(name, *CASES["memory and image"][1:], freeze="hidden", **small(name))
    lines, summary = [], zoo.summary(model)
    model.base_model.summary(print_fn=lambda line, **_: lines.append(line))
    assert f"Total params: {summary.total} " in "\n".join(lines)
    assert f"Trainable params: {summary.trainable} " in "\n".join(lines)
    [section] = summary.sections.values()
    assert {layer.name: layer.total for layer in section.layers if layer.total} == {
        layer.name: layer.count_params() for layer in model.base_model.layers if layer.weights
    }
    assert {v.name.partition("/")[0] for v in model.trainable_variables()} == {
        "policy_head",
        "value_head",
    }


@pytest.mark.parametrize(
    ("name", "spaces", "options"),
    [
        ("zoo_masked", VECTOR, {}),
        ("zoo_fc", (MASKED[0], Discrete(4)), {}),
        ("zoo_fc", VECTOR, {"fcnet_hidden": [8]}),
        ("zoo_lstm", VECTOR, {"freeze": "trunk"}),
    ],
)
def test_the_same_errors(name, spaces, options):
    messages = set()
    for api in ("modelv2", "tf"):
        with pytest.raises(ValueError, match=r"mask|option|layer") as error:
            zoo.build(name, *spaces, api, **options)
        messages.add(str(error.value))
    assert len(messages) == 1
