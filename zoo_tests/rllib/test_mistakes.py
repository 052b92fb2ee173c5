"""Mistakes that only show inside an algorithm."""

import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Text
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module import RLModuleSpec

import zoo
from zoo.rllib.common.versions import FlattenObservations
from zoo_tests.cases import CASES, Case, flags, floats, masked, pixels
from zoo_tests.helpers import ROUTES, STACKS, base_config, noise_config, use, with_filter

MASKED = CASES["memory and mask"]


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("step", [0, 2])
@pytest.mark.parametrize("case", ["memory and mask", "mask for each component"])
def test_empty_mask_on_a_live_step(build_algo, stack, step, case):
    config = use(noise_config(stack, CASES[case], empty_at=step), stack, CASES[case].model)
    algorithm = build_algo(config)
    with pytest.raises(ValueError, match="The environment produced an empty mask"):
        algorithm.train()


def test_one_empty_component_is_an_empty_mask():
    module = zoo.build("zoo_fc", masked(floats(1), flags(5)), MultiDiscrete([2, 3]))
    mask = module.zoo_policy.actions.mask
    with pytest.raises(ValueError, match="allows no action for action component 1"):
        mask.require_legal_action({"action_mask": [1, 1, 0, 0, 0]})


@pytest.mark.parametrize(
    ("stack", "connector"),
    [("old", MeanStdFilter), ("new", MeanStdFilter), ("new", FlattenObservations)],
)
def test_filter_over_the_mask(build_algo, stack, connector):
    config = use(with_filter(noise_config(stack, MASKED), connector), stack, "zoo_fc")
    with pytest.raises(ValueError, match=f"{connector.__name__}.* would change the .*mask"):
        build_algo(config)


def test_filter_over_the_mask_of_a_plain_string(build_algo):
    config = with_filter(noise_config("string", MASKED, strict=False))
    algorithm = build_algo(use(config, "string", "zoo_masked"))
    with pytest.raises(ValueError, match=r"must hold only 0.*MeanStdFilter"):
        algorithm.train()


# The default stack's filter cannot read a Dict, whatever the model.
@pytest.mark.parametrize(
    ("route", "space"),
    [(route, floats(3)) for route in ROUTES] + [("old", Dict({"a": floats(3), "b": Discrete(2)}))],
)
def test_filter_without_a_mask_is_fine(build_algo, route, space):
    config = with_filter(noise_config(route, Case("", space, Discrete(2))))
    result = build_algo(use(config, route, "zoo_fc")).train()
    assert result["num_env_steps_sampled_lifetime"] == 64


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (floats(128), "Atari RAM"),
        (pixels(4, 4, 3), "uint8 image 'observation'"),
        (Dict({"camera": pixels(4, 4, 3)}), "uint8 image 'camera'"),
    ],
)
def test_filter_over_what_it_would_ruin(build_algo, space, message):
    config = with_filter(noise_config("old", Case("", space, Discrete(2))))
    with pytest.raises(ValueError, match=rf"{message}\. Remove the filter"):
        build_algo(use(config, "old", "zoo_fc"))


@pytest.mark.parametrize("name", ["zoo_lstm", "zoo_masked"])
@pytest.mark.parametrize("wrapper", ["use_lstm", "use_attention"])
def test_rllibs_memory_on_top_of_a_plain_string(build_algo, name, wrapper):
    config = use(noise_config("string", MASKED), "string", name, fcnet_hiddens=[4])
    with pytest.raises(ValueError, match=f"{wrapper}=True.* lstm_cell_size"):
        build_algo(config.training(model={wrapper: True}))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Dict(state=floats(5), action_mask=flags(5)), r"key order \['state', 'action_mask'\]"),
        (Dict({"outer": Dict(b=floats(1), a=floats(2))}), r"key order \['b', 'a'\]"),
        (pixels(210, 160, 3), "Atari screen"),
    ],
)
def test_what_the_preprocessor_would_spoil(build_algo, space, message):
    config = use(noise_config("string", Case("", space, Discrete(5))), "string", "zoo_impala")
    with pytest.raises(ValueError, match=f"{message}.*zoo.configure.*_disable_preprocessor_api"):
        build_algo(config)
    result = build_algo(config.experimental(_disable_preprocessor_api=True)).train()
    assert result["num_env_steps_sampled_lifetime"] == 64


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ((floats(2), Text(3)), "TransformAction"),
        ((Dict({"mission": Text(5), "x": floats(2)}), Discrete(2)), "'mission' is a Text"),
    ],
)
def test_spaces_that_rllib_would_trip_over_first(build_algo, stack, spaces, message):
    with pytest.raises(ValueError, match=message):
        build_algo(use(noise_config(stack, Case("", *spaces)), stack, "zoo_fc"))


@pytest.mark.one_in(2)
@pytest.mark.parametrize("stack", STACKS)
def test_a_remote_runners_error_reaches_the_user(build_algo, stack):
    config = use(base_config(stack).env_runners(num_env_runners=1), stack, "zoo_masked")
    with pytest.raises(
        (RuntimeError, ValueError), match="The observation has no mask 'action_mask'"
    ):
        build_algo(config)


def test_previous_action_in_a_bare_spec(build_algo):
    spec = RLModuleSpec(zoo.SeparateLSTMModule, model_config={"lstm_use_prev_action": True})
    algorithm = build_algo(base_config("new").rl_module(rl_module_spec=spec))
    with pytest.raises(ValueError, match=r"zoo\.configure"):
        algorithm.train()


def test_plain_string_under_an_algorithm_that_wants_other_outputs(build_algo):
    config = SACConfig().api_stack(False, False).environment("Pendulum-v1")
    config.training(
        q_model_config={"custom_model": "zoo_fc"},
        replay_buffer_config={"type": "MultiAgentReplayBuffer"},
    )
    with pytest.raises(ValueError, match="work with PPO, APPO and IMPALA"):
        build_algo(config)
