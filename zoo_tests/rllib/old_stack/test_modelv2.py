from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gymnasium.spaces import Discrete

import zoo
from zoo_tests.cases import floats


@pytest.fixture
def model():
    return zoo.build("zoo_fc", floats(3), Discrete(2), api="modelv2")


def test_another_threads_batch_does_not_replace_the_values(model):
    model({"obs": torch.zeros(5, 3)})
    with ThreadPoolExecutor() as pool:
        pool.submit(model, {"obs": torch.zeros(1, 3)}).result()
    assert model.value_function().shape == (5,)


def test_values_before_any_batch(model):
    with pytest.raises(RuntimeError, match="call the model"):
        model.value_function()


def test_variables_are_named_by_layer(model):
    assert model.variables(as_dict=True)["policy_head.bias"] is model.policy_head.bias
