"""Checkpoints that older Rays wrote act as they did there, or are refused with the true cause."""

import shutil

import numpy as np
import pytest

import zoo
from zoo.rllib.policies.opening import open_policies

from .archives import STORED, assert_plays, episodes_of, is_from_this_python

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*policies_to_train cannot run", "ignore:numpy.core:DeprecationWarning"
)

PREVIEWS = [name for name in STORED if name.endswith("preview")]
IN_OTHER_SCRIPTS = [x for x in STORED if x.endswith("in-script") and not is_from_this_python(x)]
OPENING = [name for name in STORED if name not in PREVIEWS + IN_OTHER_SCRIPTS]
OLDEST = "ray-2.9.3-python-3.10"
CROWD = "ray-2.44.1-python-3.10/new-agents"


def test_every_known_fault_has_its_checkpoint():
    assert set(OPENING) >= {
        f"{OLDEST}/old",
        f"{OLDEST}/old-no-connectors",
        "ray-2.40.0-python-3.11/new",
        "ray-2.44.1-python-3.11/new-flatten",
        "ray-2.44.1-python-3.11/new-filter",
    }


@pytest.mark.parametrize("name", OPENING)
def test_it_acts_as_it_did(unpacked, name):
    episodes = episodes_of(unpacked / name)
    assert episodes
    for agent, episode in episodes.items():
        choice = {"module_id": agent and f"for_{agent}", "agent_id": agent}
        assert_plays(zoo.load(unpacked / name, **choice, trust="in-script" in name), episode)


@pytest.mark.parametrize("name", OPENING)
def test_it_has_a_summary(unpacked, name):
    text = str(zoo.summary(unpacked / name, trust="in-script" in name))
    assert "Linear" in text
    assert "trial batch failed" not in text


@pytest.mark.parametrize("name", [x for x in OPENING if x.endswith(("/old", "-filter"))])
def test_a_zoo_model_can_start_from_it(unpacked, name):
    [saved] = open_policies(unpacked / name).values()
    target = zoo.build("zoo_fc", *spaces_of(saved), fcnet_hiddens=[4], fcnet_activation="tanh")
    report = zoo.transfer(unpacked / name, target)
    assert not report.skipped
    weights = [np.ravel(array).tolist() for array in saved.weights.values()]
    assert all(tensor.ravel().tolist() in weights for tensor in target.parameters())


def spaces_of(saved):
    return saved.preprocessing.observation_space, saved.action_space


@pytest.mark.parametrize("name", PREVIEWS)
def test_the_preview_of_the_new_stack_is_refused(unpacked, name):
    for folder in [unpacked / name, *(unpacked / name).rglob("default_policy")]:
        with pytest.raises(ValueError, match=r"preview of RLlib's new API stack, before Ray 2\.40"):
            zoo.load(folder)


@pytest.mark.parametrize("name", IN_OTHER_SCRIPTS)
@pytest.mark.parametrize("use", [zoo.load, zoo.summary])
def test_a_model_from_another_pythons_script_is_refused(unpacked, name, use):
    with pytest.raises(ImportError, match=r"model needs .*InScript.* bytecode of another Python"):
        use(unpacked / name, trust=True)


def test_a_policy_without_connectors_finds_its_filter_or_is_refused(unpacked, tmp_path):
    whole = unpacked / OLDEST / "old-no-connectors"
    policy = whole / "policies/default_policy"
    assert_plays(zoo.load(policy), episodes_of(whole)[None])
    with pytest.raises(FileNotFoundError, match=r"filter is in its Algorithm's algorithm_state"):
        zoo.load(shutil.copytree(policy, tmp_path / "alone"))


def test_a_mapping_that_cannot_run_is_not_guessed(unpacked):
    with pytest.raises(ValueError, match=r"own observation filter: a, b\. Choose one"):
        zoo.load(unpacked / CROWD, "for_b")
    # No other agent's observations fit this one.
    assert_plays(zoo.load(unpacked / CROWD, "for_c"), episodes_of(unpacked / CROWD)["c"])


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith("agents")])
def test_which_policies_train_is_right_or_said_to_be_unknown(unpacked, name):
    if is_from_this_python(name):
        assert str(zoo.summary(unpacked / name, trust=True)).count("Nothing trains") == 2
    else:
        with pytest.warns(UserWarning, match=r"policies_to_train cannot run.*another Python"):
            zoo.summary(unpacked / name, trust=True)
