import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import zoo
from zoo_tests.helpers import outputs_of

VECTOR, ROWS = Box(-1, 1, (4,)), Box(-1, 1, (3, 4))
PUSH = Box(-1, 1, (2,))
MIXED = Dict(job=Discrete(3), push=PUSH)


@pytest.mark.parametrize(
    ("name", "observed", "actions", "options"),
    [
        ("zoo_fc", VECTOR, PUSH, {}),
        ("zoo_fc", VECTOR, PUSH, {"free_log_std": True}),
        ("zoo_fc", VECTOR, MIXED, {}),
        ("zoo_fc", VECTOR, MIXED, {"depends_on": {"push": "job"}}),
        ("zoo_cnn", Box(0, 1, (8, 8, 1)), PUSH, {"head_fcnet_hiddens": [8]}),
        ("zoo_set", ROWS, MIXED, {"points_to": {"job": "observation"}}),
        (
            "zoo_set",
            ROWS,
            MIXED,
            {"points_to": {"job": "observation"}, "depends_on": {"push": "job"}},
        ),
    ],
)
def test_only_the_log_stds_start_elsewhere(name, observed, actions, options):
    def built(**more):
        torch.manual_seed(0)
        return zoo.build(name, observed, actions, **options, **more)

    usual, narrow = built(), built(log_std_init=-2)
    shift = outputs_of(narrow).logits - outputs_of(usual).logits
    expected = torch.tensor(np.isfinite(usual.zoo_policy.actions.limits) * -2.0).float()
    torch.testing.assert_close(shift, expected.expand_as(shift))


@pytest.mark.parametrize(
    ("actions", "options"), [(Discrete(2), {}), (PUSH, {"action_distribution": "beta"})]
)
def test_it_needs_a_gaussian(actions, options):
    with pytest.raises(ValueError, match="log_std_init is for a Gaussian"):
        zoo.build("zoo_fc", VECTOR, actions, log_std_init=-1.0, **options)
