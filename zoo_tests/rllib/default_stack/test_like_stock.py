"""From the same weights, a zoo model learns what RLlib's own does."""

import numpy as np
import pytest
import torch

import zoo
from zoo_tests.helpers import weights_of
from zoo_tests.older_ray.installed import since
from zoo_tests.runs import VECTOR, config_for, stock


@pytest.mark.parametrize(
    ("name", "options"), [("zoo_fc", {}), ("zoo_lstm", {"lstm_cell_size": 8, "max_seq_len": 5})]
)
@since("2.56", "RLlib counts a cut episode as ended, and the zoo does not.")
def test_one_iteration_gives_stocks_weights(build_algo, name, options):
    options = options | {"fcnet_hiddens": [8], "vf_share_layers": False}
    theirs = build_algo(stock("new", use_lstm=name == "zoo_lstm", **options))
    ours = build_algo(
        zoo.configure(config_for("new"), name, weights=theirs, normalize_values=False, **options)
    )
    before = weights_of(ours)
    for algorithm in (ours, theirs):
        torch.manual_seed(0)
        np.random.seed(0)
        algorithm.train()

    expected = zoo.build(name, *VECTOR, **options)
    zoo.transfer(theirs, expected)
    for layer, weights in weights_of(ours).items():
        assert np.abs(weights - before[layer]).max() > 1e-3
        np.testing.assert_allclose(weights, expected.state_dict()[layer], atol=1e-5)
