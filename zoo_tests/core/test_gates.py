import numpy as np
import pytest
import torch
import tree
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import zoo
from zoo.checks.feeding import subject_for
from zoo.checks.samples import select
from zoo.core.gates import needs_decision
from zoo.registry import torch_models
from zoo.spaces.gates import Gate
from zoo_tests.cases import flags, floats, pixels
from zoo_tests.helpers import INTERFACES, assert_close, build_as, outputs_of, small

SPACE = Dict({"action_mask": flags(4), "load": floats(3), "view": pixels(4, 4, 3)})
GATE = {"key": "load", "index": 1, "above": 0.0}


def gated(interface, name, **options):
    options = small(name) | {"gate": GATE, "idle_action": 2, "vf_share_layers": False} | options
    return subject_for(build_as(interface, name, SPACE, Discrete(4), **options))


def count_rows(model, prefix):
    """The rows that reach each layer with weights."""
    counts = {}

    def count(name, layer, inputs):
        axes = 3 if isinstance(layer, torch.nn.Conv2d) else 1
        counts[name] = counts.get(name, 0) + inputs[0].shape[:-axes].numel()

    for name, layer in model.named_modules():
        if name.startswith(prefix) and list(layer.parameters(recurse=False)):
            layer.register_forward_pre_hook(lambda *given, name=name: count(name, *given))
    return counts


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", torch_models())
def test_only_decisions_reach_the_actor(name, interface, training):
    subject = gated(interface, name)
    steps, counts = subject.sample(5, 6), count_rows(subject.model, ("actor", "policy_head"))
    decides = steps["obs"]["load"][..., 1] > 0
    chances = subject.run(steps, training=training).logits.softmax(-1)
    assert len(counts) > 1
    in_the_batch = dict(counts)
    # A layer may have a row for each token, or for each step of its window.
    counts.clear()
    subject.hold_gate_open()
    subject.run(subject.sample(1, 1), training=training)
    assert in_the_batch == {layer: rows * decides.sum() for layer, rows in counts.items()}
    assert (chances[~decides] == torch.tensor([0, 0, 1, 0])).all()
    assert ((chances > 0) == steps["obs"]["action_mask"])[decides].all()


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", ["zoo_gated", "zoo_lstm"])
def test_an_idle_batch_gives_every_parameter_a_gradient(name, interface):
    subject = gated(interface, name, gate=GATE | {"above": 9})
    counts = count_rows(subject.model, ("actor", "policy_head"))
    logits, values, _ = subject.run(subject.sample(2, 3), training=True)
    (logits.log_softmax(-1)[..., 2].sum() + values.sum()).backward()
    assert not counts
    assert all(parameter.grad.isfinite().all() for parameter in subject.model.parameters())


@pytest.mark.parametrize("interface", INTERFACES)
def test_memory_is_held_over_idle_steps(interface):
    subject = gated(interface, "zoo_lstm")
    plain = gated(interface, "zoo_lstm", gate=None, idle_action=None)
    plain.model.load_state_dict(subject.model.state_dict())
    steps = subject.sample(3, 8)
    whole = subject.run(steps)
    for row, decides in enumerate(steps["obs"]["load"][..., 1] > 0):
        only_decisions = plain.run(select(steps, (slice(row, row + 1), decides)))
        assert_close(select(whole[:2], (row, decides)), select(only_decisions[:2], 0))
        assert_close(select(whole.state, row), select(only_decisions.state, 0))


@pytest.mark.parametrize(
    ("name", "options"),
    [("zoo_gated", {}), ("zoo_impala", {}), ("zoo_fc", {"gate": lambda o: o["load"][:, 0] > 0})],
)
def test_the_tensorflow_model(name, options):
    options = small(name) | {"gate": GATE, "idle_action": 2} | options
    original, in_keras = (
        zoo.build(name, SPACE, Discrete(4), api, **options) for api in ("modelv2", "tf")
    )
    zoo.transfer(original, in_keras)
    assert_close(outputs_of(in_keras), outputs_of(original))


@pytest.mark.parametrize(
    ("space", "gate", "shut", "open_"),
    [
        (floats(2), {"above": 0.5}, [0.5, -1], [0, 0.6]),
        (floats(2), {"index": -1, "above": 0}, [1, 0], [0, 1]),
        (floats(2, 2), {"index": 1, "above": 0}, [[1, 1], [0, 0]], [[0, 0], [0, 1]]),
        (floats(2, 2), {"index": [1, 0], "above": 0}, [[1, 1], [0, 1]], [[0, 0], [1, 0]]),
        (Discrete(4, start=-1), {"above": 0}, 0, 1),
        (MultiDiscrete([3, 3]), {"index": 0, "above": 1}, [1, 2], [2, 0]),
        (floats(2), lambda x: x.sum(1) < 0, [1, 0], [0, -1]),
    ],
)
def test_conditions(space, gate, shut, open_):
    found = [needs_decision(Gate(gate, space), np.array(x, space.dtype)) for x in (shut, open_)]
    assert found == [False, True]


@pytest.mark.parametrize(
    ("spaces", "options", "message"),
    [
        ((SPACE, Discrete(4)), {}, "'gate' has no default"),
        ((SPACE, Discrete(4)), {"gate": {"key": "load", "abve": 1}}, "Did you mean 'above'"),
        ((SPACE, Discrete(4)), {"gate": "load > 0"}, "is a dict.*or a function"),
        ((SPACE, Discrete(4)), {"gate": {"key": "load"}}, "needs a number as 'above'"),
        ((SPACE, Discrete(4)), {"gate": GATE | {"key": "lod"}}, "Did you mean 'load'"),
        ((SPACE, Discrete(4)), {"gate": {"above": 1}}, "needs a 'key'.*load"),
        ((SPACE, Discrete(4)), {"gate": GATE | {"index": 3}}, r"outside 'load', of shape \[3\]"),
        ((floats(3), Discrete(4)), {"gate": GATE}, "leave out 'key'"),
        ((SPACE, Discrete(4)), {"gate": GATE, "idle_action": 4}, "not in the action space"),
        ((SPACE, Discrete(4)), {"gate": GATE, "idle_action": 1.5}, "not in the action space"),
        ((SPACE, Discrete(4)), {"gate": GATE, "critic_keys": ["load"]}, "hides from the actor"),
        ((floats(3), Box(1, 2, (2,))), {"gate": {"above": 0}}, "needs `idle_action`"),
        ((floats(3), Box(1, 2, (2,))), {"gate": {"above": 0}, "idle_action": 0}, "environment's"),
        ((floats(3), Discrete(4)), {"gate": lambda x: x > 0}, r"one boolean.*shape \[12, 3\]"),
    ],
)
def test_mistakes(spaces, options, message):
    with pytest.raises(ValueError, match=message):
        outputs_of(zoo.build("zoo_gated", *spaces, **options))


def test_a_function_cannot_read_the_critics_entries():
    options = {"gate": lambda observation: observation["load"][:, 0] > 0, "critic_keys": ["load"]}
    with pytest.raises(KeyError, match="without any critic_keys"):
        outputs_of(zoo.build("zoo_gated", SPACE, Discrete(4), **options))


@pytest.mark.parametrize("interface", [*INTERFACES, "tf"])
@pytest.mark.parametrize("name", ["zoo_fc", "zoo_lstm", "zoo_impala"])
def test_critic_keys_cannot_change_the_logits(name, interface):
    subject = subject_for(
        build_as(interface, name, SPACE, Discrete(4), critic_keys=["load"], **small(name))
    )
    steps = subject.sample(3, 4)
    changed = tree.map_structure(torch.clone, steps)
    changed["obs"]["load"] *= -1
    first, second = subject.run(steps), subject.run(changed)
    assert first.logits.equal(second.logits)
    assert not first.values.equal(second.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"critic_keys": ["lod"]}, "Did you mean 'load'"),
        ({"critic_keys": "load"}, "Bad option critic_keys"),
        ({"critic_keys": ["load", "view"]}, "nothing to observe"),
        ({"critic_keys": ["load"], "vf_share_layers": True}, "needs a separate critic"),
        ({"idle_action": 1}, "give `gate` too"),
    ],
)
def test_mistakes_in_other_models(options, message):
    with pytest.raises(ValueError, match=message):
        zoo.build("zoo_fc", SPACE, Discrete(4), **options)
