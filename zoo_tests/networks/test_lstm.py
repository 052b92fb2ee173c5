import pytest
import torch
import tree
from gymnasium.spaces import Dict, Discrete

import zoo
from zoo.checks.feeding import subject_for
from zoo.checks.samples import select
from zoo_tests.cases import Case, floats, pixels
from zoo_tests.helpers import INTERFACES, assert_close, build_as, module_of, noise_config, small


def lstm_subject(interface, **options):
    return subject_for(
        build_as(interface, "zoo_lstm", floats(3), Discrete(4), lstm_cell_size=5, **options)
    )


@pytest.mark.parametrize("interface", INTERFACES)
def test_state_is_four_zero_vectors(interface):
    state = tree.flatten(lstm_subject(interface).model.get_initial_state())
    assert [tensor.tolist() for tensor in state] == [[0] * 5] * 4


@pytest.mark.parametrize("index", range(4))
def test_each_state_reaches_its_own_tower_only(index):
    tower = ["actor", "actor", "critic", "critic"][index]
    subject = lstm_subject("modelv2")
    steps, state = subject.sample(2, 3), subject.initial_state(2)
    before = subject.run(steps, state)
    state[index] += 1
    after = subject.run(steps, state)
    assert before.logits.equal(after.logits) == (tower == "critic")
    assert before.values.equal(after.values) == (tower == "actor")


def test_h_comes_before_c():
    subject = lstm_subject("modelv2")
    logits, values, (actor_h, _, critic_h, _) = subject.run(subject.sample(2, 3))
    assert_close(subject.model.policy_head(actor_h), logits[:, -1])
    assert_close(subject.model.value_head(critic_h), values[:, -1])


@pytest.mark.parametrize("interface", INTERFACES)
def test_padding_does_not_reach_the_steps_before_it(interface):
    subject = lstm_subject(interface)
    steps, start = subject.sample(2, 6), (slice(None), slice(3))
    assert_close(select(subject.run(steps)[:2], start), subject.run(select(steps, start))[:2])


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("asked", ["prev_action", "prev_reward"])
@pytest.mark.parametrize("changed", ["prev_action", "prev_reward"])
def test_previous_step_matters_only_if_asked_for(interface, asked, changed):
    subject = lstm_subject(interface, **{f"lstm_use_{asked}": True})
    steps = subject.sample(2, 3)
    other = steps | {f"{changed}s": 3 - steps[f"{changed}s"]}
    assert subject.run(steps).logits.equal(subject.run(other).logits) == (asked != changed)


def test_a_matrix_of_floats_is_no_image():
    space = Dict({"image": pixels(8, 8, 3), "matrix": floats(4, 5)})
    tower = zoo.build("zoo_lstm", space, Discrete(2)).actor
    assert isinstance(tower.cnn, zoo.ImpalaEncoder)
    assert len(tower.cnn.resnets) == 1
    assert tower.mlp.layers[0].in_features == 20


@pytest.mark.parametrize("name", ["zoo_lstm", "zoo_gru", "zoo_attention"])
def test_a_grey_frame_is_convolved_but_a_stored_model_keeps_its_dense_layer(name):
    spaces = {"observation_space": pixels(40, 40), "action_space": Discrete(2)}
    module = zoo.build(name, *spaces.values(), **small(name))
    assert (len(module.actor.cnn.resnets), module.actor.mlp) == (1, None)
    stored = type(module)(**spaces, model_config={"custom_model_config": small(name)})
    assert (stored.actor.cnn, stored.actor.mlp.layers[0].in_features) == (None, 1600)

    config = zoo.configure(noise_config("new", Case("", *spaces.values())), name, weights=stored)
    assert module_of(config, (*spaces.values(),)).actor.cnn is None


@pytest.mark.parametrize(
    ("interface", "message"), [("rlmodule", "zoo.configure"), ("modelv2", "Pass prev_action")]
)
def test_missing_previous_action(interface, message):
    subject = lstm_subject(interface, lstm_use_prev_action=True)
    batch = subject.batch(subject.sample(1, 1))
    with pytest.raises(ValueError, match=message):
        subject.call({key: x for key, x in batch.items() if key != "prev_actions"}, training=False)


def test_missing_state():
    with pytest.raises(ValueError, match="needs 4 state tensors, and got 0"):
        lstm_subject("modelv2").model({"obs": torch.zeros(1, 3)})


def test_missing_time_axis():
    with pytest.raises(ValueError, match=r"\[2, 3\].* \[batch, time, 3\]"):
        lstm_subject("rlmodule").model.forward_inference({"obs": torch.zeros(2, 3), "state_in": {}})
