import pytest
import torch
from torch.nn.utils import parametrizations, prune

from zoo.layers import Dense


@pytest.mark.parametrize(
    "change", [lambda x: prune.l1_unstructured(x, "weight", 0.5), parametrizations.orthogonal]
)
def test_a_layer_uses_a_weight_that_torch_has_replaced(change):
    layer, inputs = Dense(4, 3), torch.rand(2, 4)
    before = layer(inputs)
    change(layer)
    assert not torch.allclose(layer(inputs), before)
    torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)
