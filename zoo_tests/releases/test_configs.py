"""A release's pickled configs, which are what a Tune experiment holds, still work."""

import numpy as np
import pytest

import zoo
from zoo_tests.helpers import weights_of
from zoo_tests.older_ray.installed import opens_the_archives

from .archives import assert_plays, expected_of, open_config, stored


@pytest.mark.parametrize("name", stored("configs/"))
@opens_the_archives
def test_a_config_loads_its_weights_and_trains(build_algo, folder):
    algorithm, expected = build_algo(open_config(folder)), expected_of(folder)
    before = weights_of(algorithm)
    np.testing.assert_equal(before, expected["weights"])
    assert_plays(algorithm, expected)
    assert algorithm.train()["script_callbacks"]
    moved = [key for key, x in weights_of(algorithm).items() if not np.array_equal(x, before[key])]
    assert moved
    assert not any("critic" in key for key in moved)  # It is frozen.


@pytest.mark.parametrize("name", stored("configs/"))
@opens_the_archives
def test_a_config_can_be_configured_again(build_algo, folder):
    # The pending weights do not fit these layers, so the build would fail if they stayed.
    algorithm = build_algo(zoo.configure(open_config(folder), "zoo_fc", fcnet_hiddens=[5]))
    assert {(5, 3), (3, 5)} & {array.shape for array in weights_of(algorithm).values()}
    summary = zoo.summary(algorithm)
    assert summary.trainable == summary.total
    assert algorithm.train()["script_callbacks"]
