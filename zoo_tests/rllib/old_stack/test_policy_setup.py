import pytest

import zoo
from zoo.rllib.common.algorithms import ALGORITHMS
from zoo_tests.envs import Highest
from zoo_tests.helpers import base_config


@pytest.mark.parametrize("name", ["APPO", "IMPALA"])
def test_a_dict_observation_is_not_padded(build_algo, name):
    config = zoo.configure(base_config("old", Highest, ALGORITHMS[name]), "zoo_masked")
    algorithm, batches = build_algo(config), []
    algorithm.get_policy().model.zoo_policy.require_trainable = lambda obs, *_: batches.append(obs)
    assert any(algorithm.train() and batches for _ in range(100))
    assert batches[0]["action_mask"].any(dim=1).all()
