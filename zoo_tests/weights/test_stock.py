"""RLlib's own LSTM and CNN, moved into the zoo's, act as they did."""

from collections import OrderedDict
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter

import zoo
from zoo_tests.cases import floats, pixels
from zoo_tests.helpers import assert_close, outputs_of, trained_model_of, with_filter
from zoo_tests.runs import (
    NESTED,
    PREVIOUS,
    SCALED,
    assert_plays,
    config_for,
    greedy_episodes,
    stock,
    train_and_save,
)

SIZES = {"fcnet_hiddens": [9, 7], "lstm_cell_size": 6, "max_seq_len": 4}
STEERING = SCALED[1]
TOLERANCE = 1e-3  # Its range is 100.
CHOICE = Discrete(9)
CHOICE.n = 9  # With NumPy's integer, stock RLlib cannot build its LSTM on today's torch.
FILTERS = [[4, 3, 2], [6, [2, 3], 1, "valid"]]


def move(build_algo, folder, source, name, spaces, target=lambda config: config, **options):
    run = train_and_save(build_algo(source), folder)
    algorithm = build_algo(zoo.configure(target(config_for("new", spaces)), name, **options))
    report = zoo.transfer(folder, algorithm)
    episodes = greedy_episodes(run.algorithm)
    assert_plays(zoo.load(folder), episodes, TOLERANCE)
    assert_plays(zoo.load(algorithm), episodes, TOLERANCE)
    return report, run.algorithm, algorithm


@pytest.mark.parametrize(
    ("stack", "spaces", "settings", "options"),
    [
        ("new", SCALED, {}, {}),
        ("new", SCALED, {"vf_share_layers": True}, {}),
        ("new", (NESTED[0], STEERING), {}, {}),
        ("old", SCALED, {}, {}),
        ("old", (NESTED[0], STEERING), {}, PREVIOUS),
        ("old", (pixels(128), CHOICE), {}, {"lstm_use_prev_action": True}),
        (
            "old",
            (floats(3, 2), Tuple([CHOICE, STEERING])),
            {"_disable_action_flattening": True},
            PREVIOUS,
        ),
    ],
)
def test_an_lstm(build_algo, tmp_path, stack, spaces, settings, options):
    source = stock(stack, spaces, use_lstm=True, **SIZES | options | settings)
    source.experimental(_disable_action_flattening="_disable_action_flattening" in settings)
    report, *_ = move(build_algo, tmp_path, source, "zoo_lstm", spaces, **SIZES | options)
    is_shared = stack == "old" or "vf_share_layers" in settings
    assert report.skipped == {}
    assert ["Each tower gets a copy" in note for note in report.notes] == [True] * is_shared


def test_an_lstm_with_its_filter(build_algo, tmp_path):
    source = with_filter(stock("old", SCALED, use_lstm=True, **SIZES))
    move(build_algo, tmp_path, source, "zoo_lstm", SCALED, with_filter, **SIZES)


def test_a_filtered_dict_goes_behind_rllibs_flattening(build_algo, tmp_path):
    def target(config):
        steps = FlattenObservations, partial(MeanStdFilter, clip_by_value=np.inf)
        return config.env_runners(env_to_module_connector=lambda *_: [step() for step in steps])

    spaces = NESTED[0], STEERING
    report, *_ = move(
        build_algo, tmp_path, with_filter(stock("old", spaces)), "zoo_fc", spaces, target
    )
    assert (report.skipped, report.notes) == ({}, [])


@pytest.mark.parametrize(
    "options",
    [
        {"vf_share_layers": True},
        {"vf_share_layers": False, "head_fcnet_hiddens": [5, 4], "free_log_std": True},
    ],
)
def test_a_cnn(build_algo, tmp_path, options):
    spaces, options = (floats(9, 8, 3), STEERING), options | {"conv_filters": FILTERS}
    report, *both = move(
        build_algo, tmp_path, stock("new", spaces, **options), "zoo_cnn", spaces, **options
    )
    assert (report.skipped, report.notes) == ({}, [])
    assert_close(*(outputs_of(trained_model_of(algorithm)).values for algorithm in both))


def test_a_cnn_goes_on_reading_large_floats_as_they_are(build_algo):
    spaces = Box(0, 255, (9, 8, 3), seed=0), STEERING
    source = build_algo(stock("new", spaces, conv_filters=FILTERS, vf_share_layers=True))
    moved = build_algo(zoo.configure(config_for("new", spaces), "zoo_cnn", weights=source))
    image = spaces[0].sample()
    assert zoo.load(moved).value(image) == pytest.approx(zoo.load(source).value(image), rel=1e-4)


def test_a_cnn_with_separate_towers_gives_its_actor(build_algo, tmp_path):
    spaces = floats(9, 8, 3), STEERING
    source = stock("new", spaces, conv_filters=FILTERS)
    report, *_ = move(build_algo, tmp_path, source, "zoo_cnn", spaces, conv_filters=FILTERS)
    assert list(report.skipped) == ["value_head"]


def test_the_filters_that_rllib_chose_are_named(build_algo):
    spaces = floats(10, 10, 1), Discrete(3)
    report = zoo.transfer(
        build_algo(stock("new", spaces)), zoo.build("zoo_cnn", *spaces, conv_filters=[[16, 5, 1]])
    )
    assert "The source has conv_filters=[[16, [5, 5], 2], " in str(report)


def test_the_old_stacks_post_layers_alone_have_their_own_activation(build_algo, tmp_path):
    source = stock("old", SCALED, fcnet_hiddens=[], post_fcnet_hiddens=[9, 7])
    move(
        build_algo,
        tmp_path,
        source,
        "zoo_fc",
        SCALED,
        fcnet_hiddens=[9, 7],
        fcnet_activation="relu",
    )


def test_keys_that_the_old_stack_may_have_read_in_another_order(build_algo, tmp_path, caplog):
    spaces = Dict(OrderedDict(z=floats(2), a=floats(2))), STEERING
    if [*spaces[0]] != ["z", "a"]:
        pytest.skip("This gymnasium sorts the keys of an OrderedDict too.")
    build_algo(stock("old", spaces, fcnet_hiddens=[4])).save(str(tmp_path))
    target = zoo.build("zoo_fc", *spaces, fcnet_hiddens=[4])
    for use in (zoo.load, lambda source: zoo.transfer(source, target)):
        caplog.clear()
        use(tmp_path)
        assert "The keys ['z', 'a'] are not sorted" in caplog.text
