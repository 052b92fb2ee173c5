"""A release's pickled configs, which are what a Tune experiment holds, still work."""

import numpy as np
import pytest
from ray.tune.impl.placeholder import create_resolvers_map, inject_placeholders
from ray.tune.utils import flatten_dict

import zoo
from zoo_tests.helpers import weights_of, with_filter
from zoo_tests.older_ray.installed import opens_the_archives
from zoo_tests.runs import SCALED, config_for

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


def keys_and_objects(config):
    """What `Tuner.restore` compares, and the places at which it puts the new config's objects."""
    settings, resolvers = config.to_dict(), create_resolvers_map()
    inject_placeholders(settings, resolvers)
    return sorted(flatten_dict(settings)), set(resolvers)


# Release 0.1.0 had other keys on the old stack than 0.2.0 has, and no config can have both.
@pytest.mark.parametrize("name", ["0.1.0-scripts/configs/new", *stored("configs/")[3:]])
@opens_the_archives
def test_the_same_script_gives_a_param_space_that_tune_restores_with(folder):
    config = with_filter(config_for(folder.name, SCALED)).callbacks(zoo.SummaryCallback)
    source = zoo.build("zoo_fc", *SCALED, fcnet_hiddens=[4], fcnet_activation="relu")
    zoo.configure(config, "zoo_fc", weights=source, freeze="critic", fcnet_hiddens=[4])
    (keys, objects), (old_keys, old_objects) = map(keys_and_objects, (config, open_config(folder)))
    assert keys == old_keys
    assert objects >= old_objects
