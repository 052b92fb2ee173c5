"""A Keras 3 model is a source of weights in graph mode, which importing RLlib switches on."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from gymnasium.spaces import Discrete

import zoo
from zoo.weights.sources import read_bare
from zoo_tests.cases import floats


def make_model():
    body = keras.Sequential([keras.layers.Dense(8, name="hidden")], name="body")
    layers = [body, keras.layers.LSTM(3, name="memory"), keras.layers.Dense(2, name="policy_head")]
    return keras.Sequential([keras.Input((5, 4)), *layers])


@pytest.mark.parametrize("way", ["seed", "set_weights", "load_weights", "load_model"])
def test_it_gives_the_weights_that_eager_mode_gives(tmp_path, way):
    keras.utils.set_random_seed(0)
    eager, file = make_model(), tmp_path / "model.keras"
    arrays = eager.get_weights()
    eager.save(file)
    with tf.Graph().as_default():
        keras.utils.set_random_seed(0 if way == "seed" else 1)
        model = keras.models.load_model(file) if way == "load_model" else make_model()
        if way == "set_weights":
            model.set_weights([array + 1 for array in arrays])
            model.set_weights(arrays)
        elif way == "load_weights":
            model.load_weights(file)
        found = read_bare(model).weights
    expected = read_bare(eager).weights
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, atol=1e-6, err_msg=name)


def test_an_open_session_holds_the_weights():
    module = zoo.build("zoo_fc", floats(4), Discrete(2), fcnet_hiddens=[])
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, name="policy_head")])
        with pytest.raises(ValueError, match="Import tensorflow before RLlib"):
            zoo.transfer(model, module)
        session.run(tf.compat.v1.global_variables_initializer())
        step = model.weights[1].value.assign_add([1.0, 2.0])
        for _ in range(2):
            session.run(step)
        zoo.transfer(model, module)
    assert module.policy_head.bias.equal(torch.tensor([2.0, 4.0]))
