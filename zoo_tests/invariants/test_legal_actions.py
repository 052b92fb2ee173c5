"""No finite observation gives an illegal action, however far it drives the logits."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.checks.feeding import subject_for
from zoo.registry import lookup
from zoo_tests.cases import flags, masked
from zoo_tests.helpers import INTERFACES, build_as, model_cases, small

SPACE = masked(Box(-np.inf, np.inf, (8,)), flags(6))
SIZES = [1e6, 1.8e12, 1e25]


def unbounded(name):
    """Tanh would keep the logits small."""
    known = lookup(name).Options.types()
    return small(name) | ({"fcnet_activation": "relu"} if "fcnet_activation" in known else {})


def huge_steps(subject, size):
    steps = subject.sample(8, 8)
    values = steps["obs"]["observation"]
    values.copy_((torch.randint(2, values.shape) * 2 - 1) * size)
    return steps


@pytest.mark.parametrize("actions", [Discrete(6), MultiDiscrete([2, 4])], ids=str)
@pytest.mark.parametrize(
    ("name", "interface"),
    [*model_cases(INTERFACES), ("zoo_masked", "tf")],
)
def test_every_model(name, interface, actions):
    options = unbounded(name)
    if "gate" in options:
        options["idle_action"] = np.zeros(actions.shape, int)
    subject = subject_for(build_as(interface, name, SPACE, actions, **options))
    for size in SIZES:
        steps = huge_steps(subject, size)
        choices = subject.run(steps).logits.split(
            np.ravel(getattr(actions, "nvec", 6)).tolist(), -1
        )
        chances = torch.cat([logits.softmax(-1) for logits in choices], dim=-1)
        assert chances.isfinite().all()
        assert not chances[steps["obs"]["action_mask"] == 0].any()


@pytest.mark.parametrize("interface", [*INTERFACES, "tf"])
def test_an_overflow_to_nan_is_an_error(interface):
    model = build_as(interface, "zoo_masked", SPACE, Discrete(6), **unbounded("zoo_masked"))
    subject = subject_for(model)
    with pytest.raises(ValueError, match="so large that the network overflows"):
        subject.run(huge_steps(subject, 3.4e38))


def test_the_best_legal_action_stays_the_best(caplog):
    module = zoo.build("zoo_masked", SPACE, Discrete(6), fcnet_hiddens=[])
    module.policy_head.bias.detach().copy_(torch.tensor([0, -3e12, -2e12, -4e12, 0, 0]))
    observation = {
        "observation": torch.ones(1, 8),
        "action_mask": torch.tensor([[0, 1, 1, 1, 0, 0]]),
    }
    logits = module.forward_inference({"obs": observation})["action_dist_inputs"]
    assert logits.softmax(-1).tolist() == [[0, 0, 1, 0, 0, 0]]
    assert "Scale the observation's large numbers" in caplog.text

    module.policy_head.bias.detach().fill_(torch.nan)
    with pytest.raises(ValueError, match="training has diverged"):
        module.forward_inference({"obs": observation})


@pytest.mark.parametrize("size", SIZES)
def test_dqn_neither_takes_one_nor_bootstraps_from_one(size):
    settings = DQNConfig().model_config | {"fcnet_activation": "relu"}
    module = RLModuleSpec(zoo.ActionMaskedModule, SPACE, Discrete(6), model_config=settings).build()
    mask = torch.tensor([0, 1, 0, 1, 1, 0]).expand(64, 6)
    batch = {"obs": {"observation": torch.randn(64, 8) * size, "action_mask": mask}}
    best = module.compute_q_values(batch)["qf_preds"].argmax(-1)
    for actions in (best, module.forward_exploration(batch, t=5000)["actions"]):
        assert mask[0, actions].all()
