"""Reading a checkpoint runs no code that came with it. Each bad one would make a marker file."""

import base64
import enum
import io
import os
import pickle
import pickletools
import shutil
import sys
import zlib
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray import cloudpickle
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import zoo
from zoo.cli import main
from zoo.cli.parser import make_parser
from zoo.cli.settings import make_config
from zoo.rllib.policies.pickles import unpickle
from zoo.rllib.policies.stand_ins import is_stand_in
from zoo.training.environments import NamedEnv
from zoo.training.folder import write_record
from zoo_tests.cases import floats
from zoo_tests.envs import Noise
from zoo_tests.helpers import STACKS, base_config

SPACES = floats(4), spaces.Discrete(2)
CONSTRUCTOR = "class_and_ctor_args.pkl"
POLICY = "policies/default_policy/policy_state.pkl"
TWO_WAYS = r"define or import it first.*trust=True, or --trust"


class Call:
    """Is unpickled by calling the function."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced

    def __call__(self):
        """Pickle stores a call only of what is callable."""


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "marker"


@pytest.fixture
def payload(marker):
    return Call(os.makedirs, str(marker), 0o700, True)


@pytest.fixture
def bad_module(tmp_path, marker, monkeypatch):
    """The name of an importable module that makes the marker."""
    code = f"open({str(marker)!r}, 'w').close()\nfrom gymnasium.envs.classic_control import *\n"
    (tmp_path / "downloaded.py").write_text(code + "import zoo\nclass Net(zoo.FreezableFC): ...")
    monkeypatch.syspath_prepend(tmp_path)
    yield "downloaded"
    sys.modules.pop("downloaded", None)


@pytest.fixture
def module(tmp_path):
    zoo.build("zoo_fc", *SPACES, fcnet_hiddens=[2]).save_to_path(tmp_path / "module")
    return tmp_path / "module"


def edit(file, change):
    content = pickle.loads(file.read_bytes())
    change(content)
    file.write_bytes(cloudpickle.dumps(content))


def copy_of(run, tmp_path):
    return shutil.copytree(run.folder, tmp_path / "copy")


def read(content, tmp_path, trust=False):
    file = tmp_path / "file.pkl"
    file.write_bytes(content if isinstance(content, bytes) else cloudpickle.dumps(content))
    return unpickle(file, trust=trust)


def command(*arguments, trust):
    assert main([*map(str, arguments), *(["--trust"] if trust else [])]) == 0


def train(folder, trust):
    flags = f"train --env CartPole-v1 --model zoo_fc --steps 8 --algo PPO --weights {folder}"
    make_config(make_parser().parse_args(flags.split() + (["--trust"] if trust else [])))


def target():
    return zoo.build("zoo_fc", *SPACES, fcnet_hiddens=[2])


USES = {
    "load": zoo.load,
    "summary": zoo.summary,
    "evaluate": lambda x, trust: zoo.evaluate(x, "CartPole-v1", 1, trust=trust),
    "transfer": lambda x, trust: zoo.transfer(x, target(), trust=trust),
    "Source": lambda x, trust: zoo.transfer(zoo.Source(x, trust=trust), target()),
    "configure": lambda x, trust: zoo.configure(
        base_config("new"), "zoo_fc", weights=x, trust=trust
    ),
    "zoo summary": lambda x, trust: command("summary", x, trust=trust),
    "zoo eval": lambda x, trust: command(
        "eval", x, "--env", "CartPole-v1", "--episodes", 1, trust=trust
    ),
    "zoo export": lambda x, trust: command(
        "export", x, "--force", "--out", x.parent / "a.safetensors", trust=trust
    ),
    "zoo train": train,
}


@pytest.mark.parametrize("use", USES)
def test_only_trust_runs_a_pickle(module, payload, marker, use):
    edit(module / CONSTRUCTOR, lambda content: content.update(extra=payload))
    USES[use](module, trust=False)
    assert not marker.exists()
    USES[use](module, trust=True)
    assert marker.exists()


def test_trust_is_a_boolean(module):
    with pytest.raises(TypeError, match="trust is True or False"):
        zoo.load(module, trust="no")


@pytest.mark.parametrize("stack", STACKS)
def test_no_file_of_an_algorithm_is_run(trained, tmp_path, payload, marker, stack):
    run = trained(f"stock filtered, {stack}")
    for file in (folder := copy_of(run, tmp_path)).rglob("*.pkl"):
        # The call comes first, and its result is dropped.
        call = pickletools.optimize(pickle.dumps(payload, protocol=2)).removesuffix(pickle.STOP)
        file.write_bytes(call + pickle.POP + file.read_bytes())
    seen = np.float32([[11, 20, 29]])
    np.testing.assert_equal(zoo.load(folder).act(seen), zoo.load(run.algorithm).act(seen))
    assert not marker.exists()
    zoo.load(folder, trust=True)
    assert marker.exists()


def as_npy(value):
    stream = io.BytesIO()
    np.save(stream, np.array([value], object))
    return base64.b64encode(zlib.compress(stream.getvalue())).decode()


def in_space(state, text):
    state["policy_spec"]["observation_space"]["space"]["low"] = text


def in_filter(state, text):
    steps = dict(state["connector_configs"]["agent"][1])
    steps["MeanStdObservationFilterAgentConnector"]["running_stats"][0]["mean_array"] = text


@pytest.mark.parametrize("put", [in_space, in_filter])
def test_an_array_stored_as_text_hides_no_pickle(trained, tmp_path, payload, marker, put):
    folder = copy_of(trained("stock filtered, old"), tmp_path)
    edit(folder / POLICY, lambda state: put(state, as_npy(payload)))
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        zoo.load(folder)
    assert not marker.exists()


def test_a_class_path_is_not_imported(trained, tmp_path, bad_module, marker):
    folder = copy_of(trained("stock, old"), tmp_path)
    path = {"custom_model": f"{bad_module}.Net"}
    edit(folder / POLICY, lambda state: state["policy_spec"]["config"]["model"].update(path))
    with pytest.raises(ImportError, match=rf"needs downloaded\.Net\..*{TWO_WAYS}"):
        zoo.summary(folder)
    assert not marker.exists()


def test_a_storage_hides_no_pickle(tmp_path, payload, marker):
    content = {"x": Call(torch.storage._load_from_bytes, pickle.dumps(payload, protocol=2))}
    with pytest.raises(ValueError, match=r"file\.pkl"):
        read(content, tmp_path)
    assert not marker.exists()


def name(module, qualname):
    return pickle.GLOBAL + f"{module}\n{qualname}\n".encode()


def holding(opcodes):
    """A pickle of a dict, whose "x" is what the opcodes leave."""
    return b"\x80\x04}Vx\n" + opcodes + b"s."


def test_no_route_to_a_call_is_taken(tmp_path, payload, marker, bad_module):
    arguments = f"(V{marker}\n".encode()
    contents = [
        {"x": np.array([payload], object)},
        {"x": Call(eval, f"open({str(marker)!r}, 'w')")},
        {"x": Call(Call(getattr, Call(__import__, "os"), "mkdir"), str(marker))},
        {"x": Call(cloudpickle.cloudpickle.subimport, bad_module)},
        {"x": Call(NamedEnv, {"zoo_env": f"{bad_module}:CartPoleEnv"})},
        holding(name(bad_module, "Net")),
        holding(name("zoo.weights.folders", "os.mkdir") + arguments + b"tR"),
        holding(arguments + b"ios\nmkdir\n"),
        holding(b"(" + name("os", "mkdir") + arguments[1:] + b"o"),
        holding(name("io", "FileIO") + arguments + b"Vw\nt\x81"),
    ]
    for content in contents:
        assert is_stand_in(read(content, tmp_path)["x"])
    assert not marker.exists()


def test_no_class_of_this_process_is_changed(tmp_path):
    set_attribute = b"N}Vcontains\nNs\x86b"
    with suppress(ValueError):
        read(holding(name("gymnasium.spaces.box", "Box") + set_attribute), tmp_path)
    assert spaces.Box.contains is not None


@pytest.mark.parametrize(
    "found", [os.system, eval, shutil.rmtree, torch.load, np.load, zoo.load, NamedEnv, Path]
)
def test_a_librarys_function_is_not_handed_on(tmp_path, found):
    assert is_stand_in(read({"gate": found}, tmp_path)["gate"])


@pytest.mark.filterwarnings("ignore:.*policies_to_train cannot run")
def test_a_mapping_is_not_called(trained, tmp_path, marker):
    def mapping(agent, *_, **__):
        marker.touch()
        return f"p{agent}"

    run = trained("stock players, new")
    settings = {"policy_mapping_fn": mapping, "policies_to_train": mapping}
    folder, game = copy_of(run, tmp_path), run.algorithm.config.env({"num_agents": 2})
    edit(folder / CONSTRUCTOR, lambda x: x["ctor_args_and_kwargs"][0][0].update(settings))
    with pytest.warns(UserWarning, match="policies_to_train cannot run"):
        agents = {n: zoo.load(folder, f"p{n}") for n in (0, 1)}
    with pytest.raises(ImportError, match=rf"a source for each agent.*mapping\..*{TWO_WAYS}"):
        zoo.evaluate(folder, game, 1)
    assert not marker.exists()
    assert zoo.evaluate(folder, game, 1, trust=True) == zoo.evaluate(agents, game, 1)


def is_high(observations):
    return observations[:, 0] > 0


def test_a_gate_is_yours_or_needs_trust(tmp_path):
    seen = np.float32([[-1, 0, 0, 0]])
    for label, gate in {"named": is_high, "lambda": lambda x: x[:, 0] > 0}.items():
        zoo.build("zoo_gated", *SPACES, gate=gate, idle_action=1).save_to_path(tmp_path / label)
    assert zoo.load(tmp_path / "named").act(seen) == [1]
    with pytest.raises(ImportError, match=rf"needs .*<lambda>\..*{TWO_WAYS}"):
        zoo.load(tmp_path / "lambda")
    assert zoo.load(tmp_path / "lambda", trust=True).act(seen) == [1]


SCRIPT = """
import zoo

class Scripted(zoo.FreezableFC):
    def make_actor(self, inputs):
        return super().make_actor(inputs)
"""


@pytest.mark.parametrize("way", ["same process", "define", "register", "trust"])
def test_a_scripts_class(tmp_path, monkeypatch, own_registry, way):
    def run_script():
        monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
        exec(SCRIPT, vars(script))
        return script.Scripted

    zoo.register("scripted", run_script())
    model = zoo.build("scripted", *SPACES, fcnet_hiddens=[2])
    model.save_to_path(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    if way != "same process":
        del zoo.registry.networks["scripted"]
        for tracker in ("_DYNAMIC_CLASS_TRACKER_BY_ID", "_DYNAMIC_CLASS_TRACKER_BY_CLASS"):
            monkeypatch.setattr(cloudpickle.cloudpickle, tracker, {})
        with pytest.raises(ImportError, match=rf"needs __main__\.Scripted\..*{TWO_WAYS}"):
            zoo.load(tmp_path)
    if way == "define":
        run_script()
    elif way == "register":
        zoo.register("another_name", type("Scripted", (zoo.FreezableFC,), {}))
    seen = np.eye(4)
    found = zoo.load(tmp_path, trust=way == "trust").act(seen)
    np.testing.assert_equal(found, zoo.load(model).act(seen))


class Colour(enum.IntEnum):
    RED = 3


class Pair(NamedTuple):
    first: int
    second: str


@dataclass(frozen=True)
class Sizes:
    widths: tuple


@pytest.mark.parametrize("protocol", [4, 5])
def test_data_comes_back_as_it_was(tmp_path, protocol):
    nested = spaces.Dict(b=spaces.Tuple([floats(2), spaces.Text(3)]), a=spaces.MultiBinary(2))
    nested.seed(0)
    plain = {
        "spaces": [nested, spaces.Discrete(3, start=1), spaces.Sequence(floats(2))],
        "own": [Colour.RED, Pair(1, "a"), Sizes((1, 2)), Noise, is_high],
        "other": [DefaultModelConfig(fcnet_hiddens=[3]), OrderedDict(b=1, a=2), {1}, Path("a")],
        "types": [torch.nn.ReLU, torch.float16, np.float32, np.dtype(">i2"), range(3)],
        np.int64(3): [np.float32(0.5), np.str_("a"), np.bool_(True)],
    }
    cube = np.arange(24.0).reshape(2, 3, 4)
    arrays = [cube, cube.T, cube[:, ::2], cube.transpose(1, 0, 2), cube.astype(">f4"), cube[:0]]
    tensors = [torch.arange(6).view(2, 3).T[1:], torch.nn.Parameter(torch.ones(2).bfloat16())]
    content = {"plain": plain, "arrays": arrays, "tensors": tensors, "cycle": (cycle := [])}
    cycle.append(cycle)
    found = read(pickle.dumps(content, protocol), tmp_path)
    assert found["plain"] == plain
    assert [*found["plain"]["spaces"][0]] == ["b", "a"]
    assert found["plain"]["spaces"][0].sample() in nested
    assert found["cycle"][0] is found["cycle"]
    np.testing.assert_equal(found["arrays"], arrays)
    torch.testing.assert_close(found["tensors"], tensors)


@pytest.fixture
def cartpole_run(trained, module, tmp_path):
    """Makes a run's folder whose checkpoint has this environment, and whose record this model."""

    def make(env, model="zoo_fc"):
        folder = shutil.copytree(trained("stock, new").folder, tmp_path / "run/checkpoint")
        policy = folder / "learner_group/learner/rl_module/default_policy"
        shutil.copytree(module, policy, dirs_exist_ok=True)
        edit(folder / CONSTRUCTOR, lambda x: x["ctor_args_and_kwargs"][0][0].update(env))
        write_record(folder.parent, {"model": model})
        return ["eval", str(folder.parent), "--episodes", "1"]

    return make


@pytest.mark.parametrize("name", ["downloaded:CartPole-v1", "downloaded.py:CartPoleEnv"])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_runs_environment(
    cartpole_run, bad_module, marker, capsys, monkeypatch, name, is_wrapped
):
    monkeypatch.chdir(marker.parent)
    wrapped = {"env": NamedEnv, "env_config": {"zoo_env": name}}
    evaluate = cartpole_run(wrapped if is_wrapped else {"env": name, "env_config": {}})
    assert main(evaluate) == 2
    assert "as --env, or if you trust the run, give --trust" in capsys.readouterr().err
    assert main([*evaluate, "--env", "CartPole-v1"]) == 0
    assert not marker.exists()
    assert main([*evaluate, "--trust"]) == 0
    assert marker.exists()


def test_a_runs_model(cartpole_run, bad_module, marker, capsys, own_registry):
    file = str(marker.with_name("downloaded.py"))
    evaluate = cartpole_run({"env": "CartPole-v1", "env_config": {}}, file)
    for arguments in (evaluate, ["summary", evaluate[1]], ["export", evaluate[1]]):
        assert main(arguments) == 2
        assert "as --model, or if you trust the run, give --trust" in capsys.readouterr().err
    assert not marker.exists()
    assert main([*evaluate, "--trust"]) == main([*evaluate, "--model", file]) == 0
    assert marker.exists()


def test_a_plain_run_needs_no_flag_and_no_working_folder(cartpole_run, monkeypatch):
    monkeypatch.setattr(sys, "path", path := [*sys.path])
    before = [*path]
    assert main(cartpole_run({"env": "CartPole-v1", "env_config": {}})) == 0
    assert path == before
