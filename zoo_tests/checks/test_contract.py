"""Every registered model keeps the contract on every interface, as does each case's own model."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import zoo
from zoo.registry import lookup, torch_models
from zoo.rllib.classes import module_class_for
from zoo.rllib.old_stack.catalog import model_class_for
from zoo.spaces.actions import ActionLayout
from zoo.spaces.masks import mask_entries
from zoo.spaces.parts import parts_of
from zoo_tests.cases import CASES, flags, floats, masked
from zoo_tests.helpers import FIRST_MODELS, INTERFACES, small


def assert_contract(interface, name, observation_space, action_space, **options):
    if lookup(name).Options.mask_key and not mask_entries(observation_space, None):
        if not ActionLayout(action_space).choices:
            action_space = Tuple([action_space, Discrete(3)])
        size = sum(choice.size for choice in ActionLayout(action_space).choices)
        observation_space = masked(observation_space, flags(size))
    if name == "zoo_gated":
        action_space.seed(0)
        options["idle_action"] = action_space.sample()
    model_class = model_class_for(lookup(name), in_tensorflow=interface == "tf")
    if interface == "rlmodule":
        model_class = module_class_for(lookup(name))
    if interface in ("modelv2", "tf"):
        options["_disable_preprocessor_api"] = True
    report = zoo.check(model_class, observation_space, action_space, **small(name) | options)
    assert (report.failures, report.unchecked, report.notes) == ([], {}, [])


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.one_in(2)
def test_a_cases_own_model(case, interface):
    assert_contract(interface, *CASES[case])


# Between them, they have every kind of part, of image and of action, and a mask.
DEMANDING = ["every kind of part", "several images", "memory and image"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "interface", "case"),
    [
        (name, INTERFACES[(row + column) % 3], case)
        for row, case in enumerate(DEMANDING)
        for column, name in enumerate(torch_models())
    ],
)
@pytest.mark.one_in(2)
def test_every_model_on_every_interface(name, interface, case):
    assert_contract(interface, name, CASES[case].observation_space, CASES[case].action_space)


@pytest.mark.one_in(5)
@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_the_tensorflow_models(case):
    assert_contract("tf", *CASES[case])


@pytest.mark.slow
@pytest.mark.parametrize(
    "interface", ["rlmodule", "preprocessed", pytest.param("tf", marks=pytest.mark.one_in(4))]
)
@pytest.mark.parametrize(
    ("name", "case", "options"),
    [
        ("zoo_fc", "matrix", {"vf_share_layers": True}),
        ("zoo_fc", "matrix", {"fcnet_hiddens": []}),
        ("zoo_fc", "scalar", {"free_log_std": True, "freeze": "hidden"}),
        ("zoo_impala", "several images", {"vf_share_layers": False, "pooling": "average"}),
        ("zoo_impala", "narrow image", {"channels": [2] * 6, "layout": "channels_first"}),
        ("zoo_lstm", "offset", {"free_log_std": True, "lstm_use_prev_action": True}),
        ("zoo_lstm", "memory and image", {"lstm_use_prev_reward": True, "freeze": "*.cnn"}),
        ("zoo_lstm", "memory and mixed actions", {"lstm_use_prev_action": True}),
    ],
)
def test_options(name, case, options, interface):
    case = CASES[case]
    assert_contract(interface, name, case.observation_space, case.action_space, **options)


def nested(leaves):
    def containers(children):
        return st.lists(children, min_size=1, max_size=3).map(Tuple) | st.dictionaries(
            st.sampled_from("abc"), children, min_size=1
        ).map(lambda spaces: Dict(sorted(spaces.items())))

    return st.recursive(leaves, containers, max_leaves=4)


sizes = st.integers(1, 6)
shapes = st.lists(sizes, max_size=4).map(tuple)
counts = st.lists(st.integers(2, 5), min_size=1, max_size=3)
dtypes = st.sampled_from([np.float32, np.float64, np.uint8, np.int32])
observation_spaces = nested(
    st.builds(Box, st.just(0), st.just(9), shapes, dtypes)
    | st.builds(Discrete, sizes, start=st.integers(-3, 3))
    | counts.map(lambda nvec: MultiDiscrete(nvec, start=[-1] * len(nvec)))
    | counts.map(MultiBinary)
)
action_spaces = nested(sizes.map(Discrete) | counts.map(MultiDiscrete) | sizes.map(floats))


@pytest.mark.one_in(6)
@pytest.mark.slow
@pytest.mark.parametrize("name", torch_models())
def test_any_nested_spaces(name):
    @settings(max_examples=25 if name in FIRST_MODELS else 8)
    @given(st.sampled_from(INTERFACES), observation_spaces, action_spaces)
    def check(interface, observation_space, action_space):
        # Beside a mask, the checker would rightly note that the critic has nothing to read.
        assume(any(x.size > 1 or not x.is_categorical for x in parts_of(observation_space)))
        assert_contract(interface, name, observation_space, action_space)

    check()
