"""`zoo eject` and `zoo check`."""

import ast
import importlib
import sys
from pathlib import Path

import pytest
import torch

import zoo
from zoo.cli import main
from zoo.registry import torch_models
from zoo_tests.cases import CASES
from zoo_tests.helpers import outputs_of, run_python, small

SPACES = CASES["memory and image"][1:]
GALLERY = Path(__file__).parents[1] / "checks/gallery.py"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch, own_registry):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("mine", "gallery"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", torch_models())
def test_the_file_is_sound_short_and_the_same_network(name, capsys):
    assert main(["eject", name, "mine.py"]) == 0
    source = Path("mine.py").read_text()
    assert len(source.splitlines()) < (350 if name == "zoo_auto" else 210)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("zoo"):
            public = {"zoo": zoo.__all__, "zoo.layers": zoo.layers.__all__}[node.module]
            assert {alias.name for alias in node.names} <= set(public)
    run_python(
        "-m", "ruff", "check", "--isolated", "--select", "E,F,I", "--line-length=100", "mine.py"
    )

    gate = ["-o", 'gate={"key": "hint", "above": 0}'] if name == "zoo_gated" else []
    assert main(["check", "mine.py", "--env", "zoo_tests.envs:Highest-v0", *gate]) == 0
    assert "no faults" in capsys.readouterr().out
    original, copy = (zoo.build(model, *SPACES, **small(name)) for model in (name, "mine"))
    assert type(copy.zoo_policy.network).__module__ == importlib.import_module("mine").__name__
    report = zoo.transfer(original, copy)
    assert (report.skipped, report.notes) == ({}, [])
    torch.testing.assert_close(outputs_of(copy), outputs_of(original), rtol=0, atol=0)


TO_HEADS = '''
        """The transformer's width."""
        attention_num_heads: PositiveInt = '''
EDITS = {
    "zoo_fc": ("(256, 256)", "(11,)"),
    "zoo_gated": ("(256, 256)", "(11,)"),
    "zoo_masked": ("(256, 256)", "(11,)"),
    "zoo_lstm": ("lstm_cell_size: PositiveInt = 256", "lstm_cell_size: PositiveInt = 11"),
    "zoo_impala": ("size = 256", "size = 11"),
    "zoo_cnn": ("512", "11"),
    "zoo_simba": ("actor_width: PositiveInt = 128", "actor_width: PositiveInt = 11"),
    "zoo_gru": ("self.options.lstm_cell_size", "11"),
    "zoo_attention": (f"64{TO_HEADS}4", f"11{TO_HEADS}1"),
    **{f"zoo_{kind}": ("(128,)", "(11,)") for kind in ("set", "graph", "board")},
    "zoo_auto": ("self.fcnet_hiddens", "[11]"),
}
# One policy for each file, so that each stack starts one remote runner.
TRAIN = """
import importlib, sys
import zoo
from ray.rllib.env.multi_agent_env import make_multi_agent
from zoo_tests.cases import CASES
from zoo_tests.envs import Noise
from zoo_tests.helpers import assert_trained, base_config, weights_of

names = sys.argv[1:]
_, observations, actions = CASES["memory and image"]
for stack in ("new", "old"):
    settings = dict(observation_space=observations, action_space=actions, num_agents=len(names))
    config = base_config(stack, make_multi_agent(Noise), strict=False, **settings)
    config.env_runners(num_env_runners=1)
    config.multi_agent(policies=set(names), policy_mapping_fn=lambda agent, *_, **__: names[agent])
    config.fault_tolerance(restart_failed_env_runners=False)
    for name in names:
        importlib.import_module(name)
        gate = {"key": "observation/1", "above": 0} if "gated" in name else None
        zoo.configure(config, name, module_id=name, gate=gate)
    algorithm = config.build_algo()
    before = {name: weights_of(algorithm, name) for name in names}
    algorithm.train()
    for name in names:
        assert_trained(before[name], weights_of(algorithm, name))
        print("features", before[name]["policy_head.weight"].shape[1])
    algorithm.stop()
"""


@pytest.mark.parametrize("name", torch_models())
def test_each_edit_finds_its_place(name):
    main(["eject", name, "mine.py"])
    assert EDITS[name][0] in Path("mine.py").read_text()


@pytest.mark.one_in(8)
def test_edited_files_train_on_both_stacks_with_a_remote_runner(shared_ray):
    for name in torch_models():
        file = Path(f"my_{name}.py")
        main(["eject", name, str(file)])
        file.write_text(file.read_text().replace(*EDITS[name]))
    shown = run_python("-c", TRAIN, *(f"my_{name}" for name in torch_models()))
    assert shown.count("features 11") == 2 * len(torch_models())


def test_it_overwrites_no_file_unasked(capsys):
    Path("mine.py").write_text("precious")
    assert main(["eject", "zoo_fc", "mine.py"]) == 2
    assert "--force" in capsys.readouterr().err
    assert Path("mine.py").read_text() == "precious"
    assert main(["eject", "zoo_fc", "mine.py", "--force"]) == 0
    assert main(["summary", "--model", "mine.py", "--env", "CartPole-v1"]) == 0
    assert "134,915 in total" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["eject", "zoo_fc", 'a"; b.py'], "cannot import"),
        (["eject", "zoo_fc", "zoo.py"], "is taken"),
        (["eject", "zoo_lsmt", "mine.py"], "Did you mean 'zoo_lstm'"),
        (["eject", "zoo_fc_tf", "mine.py"], "Use 'zoo_fc'"),
        (["check", "nowhere.py:Model", "--env", "CartPole-v1"], "no file nowhere.py"),
        (["check", f"{GALLERY}:Plane", "--env", "CartPole-v1"], "Did you mean 'Plain'"),
        (["check", str(GALLERY), "--env", "CartPole-v1"], "Choose one"),
    ],
)
def test_mistakes(command, message, capsys):
    assert main(command) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_a_fault_gives_the_exit_status_1(capsys):
    assert main(["check", f"{GALLERY}:Plain", "--env", "CartPole-v1"]) == 1
    assert "forward_runs" in capsys.readouterr().out
