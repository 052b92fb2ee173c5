"""What a checkpoint holds and this process cannot run never gives an answer."""

import opcode
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from ray import cloudpickle
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.connectors.env_to_module import AgentToModuleMapping

import zoo
from zoo.rllib.common.versions import FlattenObservations
from zoo.rllib.policies.bytecode import is_native
from zoo.rllib.policies.pickles import unpickle
from zoo.rllib.policies.pipelines import module_preprocessing
from zoo.rllib.policies.stand_ins import stand_in

SPACES = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)
# Of `lambda agent, *_: agent.upper()`.
BYTECODES = {
    (3, 10): "7c00a000a1005300",
    (3, 11): "97007c00a0000000000000000000000000000000000000000000a6000000ab0000000000000000005300",
    (3, 12): "97007c006a01000000000000000000000000000000000000ab000000000000005300",
    (3, 13): "95005500520100000000000000000000000000000000000035000000000000002400",
}


def as_if_from_another_python(file, function):
    ours = function.__code__.co_code
    theirs = bytes([opcode.opmap["NOP"], *ours[1:]])
    assert ours in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(ours, theirs))


@pytest.mark.parametrize("version", BYTECODES)
def test_only_this_pythons_bytecode_is_native(version):
    assert is_native(bytes.fromhex(BYTECODES[version])) == (version == sys.version_info[:2])


def test_all_of_this_pythons_bytecode_is_native():
    codes = [compile(Path(pickle.__file__).read_text(), "pickle", "exec")]
    for code in codes:
        assert is_native(code.co_code)
        codes += [x for x in code.co_consts if isinstance(x, type(code))]


def test_a_gate_from_another_python_decides_nothing(tmp_path):
    def gate(observation):
        return observation[:, 0] > 0

    zoo.build("zoo_gated", *SPACES, gate=gate, idle_action=0).save_to_path(tmp_path)
    as_if_from_another_python(tmp_path / "class_and_ctor_args.pkl", gate)
    with pytest.raises(ImportError, match=r"\.gate, which was stored as the bytecode of another"):
        zoo.load(tmp_path, trust=True).act(np.ones(3))


def test_an_initializer_from_another_python_is_not_needed(tmp_path):
    def initialize(tensor):
        tensor.data.fill_(0.5)

    DefaultPPOTorchRLModule(
        observation_space=SPACES[0],
        action_space=SPACES[1],
        model_config={"fcnet_hiddens": [4], "fcnet_kernel_initializer": initialize},
    ).save_to_path(tmp_path)
    before = zoo.load(tmp_path).act(np.eye(3))
    as_if_from_another_python(tmp_path / "class_and_ctor_args.pkl", initialize)
    np.testing.assert_equal(zoo.load(tmp_path, trust=True).act(np.eye(3)), before)


def test_a_function_that_encloses_another_pythons_is_a_stand_in(tmp_path):
    def outer():
        return lambda x: x.upper()

    (tmp_path / "file").write_bytes(cloudpickle.dumps({"outer": outer}))
    as_if_from_another_python(tmp_path / "file", outer())
    with pytest.raises(ImportError, match=r"outer, which was stored as the bytecode"):
        unpickle(tmp_path / "file", trust=True)["outer"]()


def test_a_function_that_cannot_be_imported_gives_no_answer(tmp_path):
    content = pickle.dumps({"function": pickle.loads}).replace(b"_pickle", b"far_off")
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(ImportError, match=r"needs far_off\.loads, which cannot be imported"):
        unpickle(tmp_path / "file", trust=True)["function"]("agent")


class Changed:
    def __reduce__(self):
        return Changed, ("an argument that it once took",)


def test_a_whole_file_is_not_called_damaged(tmp_path):
    (tmp_path / "file").write_bytes(pickle.dumps({"object": Changed()}))
    with pytest.raises(ValueError, match=r"looks whole.*Changed\(\) takes no arguments"):
        unpickle(tmp_path / "file", trust=True)


def test_without_its_mapping_a_policy_gets_no_agents_observations_by_chance():
    agents = spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(0, 1, (3,)), c=spaces.Discrete(4))
    steps = [(FlattenObservations, (), {"multi_agent": True}), (AgentToModuleMapping, (), {})]
    config = vars(PPOConfig()) | {"policy_mapping_fn": stand_in("far_off.mapping")}

    def handling(size):
        pipeline = (agents, None), {"connectors": steps}
        return module_preprocessing("policy", spaces.Box(0, 1, (size,)), config, pipeline, {})

    assert handling(4).observation_space == agents["c"]
    assert "policy_mapping_fn" in handling(3).other_steps[0]
