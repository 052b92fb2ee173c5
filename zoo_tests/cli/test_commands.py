import math
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread
from ray.rllib.algorithms.algorithm import Algorithm

import zoo
from zoo.cli import main
from zoo.cli.arguments import assignment
from zoo.cli.parser import make_parser
from zoo.cli.settings import apply_recipe, make_config
from zoo.registry import torch_models
from zoo.training.recipes import RECIPES
from zoo_tests.helpers import model_of

ZOO = Path(sys.executable).with_name("zoo")
TRAIN = ["train", "--env", "CartPole-v1", "--model", "zoo_fc", "--steps", "100"]


def test_list(capsys):
    assert main(["list"]) == 0
    shown = capsys.readouterr().out
    assert all(f"{name}: " in shown for name in torch_models())
    assert "lstm_cell_size=256" in shown
    assert all(name in shown for name in RECIPES)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=[64, 64]", [64, 64]),
        ("a=3e-4", 3e-4),
        ("a=true", True),
        ("a=False", False),
        ("a=hidden", "hidden"),
        ("a=actor.*", "actor.*"),
        ("a=b=c", "b=c"),
    ],
)
def test_values(text, value):
    assert assignment(text) == ("a", value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "zoo_lsmt"], "Did you mean 'zoo_lstm'"),
        (["--model", "zoo_masked"], "has no mask"),
        (["--env", "CartPol-v1"], "Did you mean: `CartPole`"),
        (["--env", "no_such_module:Env-v0"], "No module named 'no_such_module'"),
        (["-o", "fcnet_hidden=[8]"], "Did you mean 'fcnet_hiddens'"),
        (["-o", "freeze=trunk"], "matches no layer"),
        (["--set", "gama=0.9"], "Did you mean 'gamma'"),
        (["--set", "gamma=high"], "takes a number"),
        (["--set", "num_epochs=many"], "takes a number"),
        (["--set", "use_kl_loss=no"], "takes true or false"),
        (["--set", "fcnet_hiddens=[8]"], "use -o"),
        (["-o", "lr=0.1"], "use --set"),
        (["--set", "observation_filter=MeanStdFilter"], "Use --normalize"),
        (["--set", "sgd_minibatch_size=16"], "Use --set minibatch_size"),
        (["--algo", "DQN", "--set", "num_epochs=4"], "no effect under DQN"),
        (["--algo", "SAC", "--set", "minibatch_size=4"], "no effect under SAC"),
        (["--algo", "SAC", "--set", "q_model_config={'fcnet_hiddens':[8]}"], "-o fcnet_hiddens"),
        (["--set", "use_gae=false"], "Use --set lambda_=1"),
        (["--set", "vf_share_layers=true"], "use -o"),
        (["--set", "clip_rewards=true"], "only with --stack old"),
        (["--set", "lr_schedule=[[0,1]]"], "Use --set lr="),
        (["--set", "monitor=true"], "would have no effect"),
        (["--stack", "old", "--set", "train_batch_size_per_learner=9"], "only with --stack new"),
        (["--set", "gamma=99"], "from 0 to 1"),
        (["--set", "gamma=0,99"], "a decimal point, and no comma"),
        (["--set", "batch_mode=truncate"], "Did you mean 'truncate_episodes'"),
        (["--set", "grad_clip_by=nrm"], "Did you mean 'norm'"),
        (["--set", "lr=-1e-3"], "from 0 up"),
        (["--set", "lr=[[0,0.1],[9,-1]]"], "from 0 up"),
        (["--set", "lr=NaN"], "not NaN"),
        (["--set", "lr=inf"], "a finite number"),
        (["--set", "num_epochs=0"], "a whole number from 1 up"),
        (["--set", "num_epochs=2.5"], "a whole number from 1 up"),
        (["--env-config", "colour=red"], "colour"),
        (["--env", "zoo_tests.wrappers.games:Relay"], "cannot share a policy"),
        (["--resume", "earlier"], "drop --env"),
        (["--env", "zoo.tasks:MaskedTaxi-v0", "--normalize"], "would change the observation's"),
        (["--recipe", "taxi", "--model", "zoo_fc_tf"], "is for the default stack"),
        (["--stack", "old", "--learners", "2"], "no learners"),
        (["--stack", "old", "--reward-scale", "2"], "drop --reward-scale"),
        (["--recipe", "taxy"], "Did you mean 'taxi'"),
        (["--recipe", "taxi", "--algo", "DQN"], "This recipe is for PPO"),
        (["--recipe", "pendulum-tuning"], "Give --weights pendulum"),
        (["-o", "free_log_std=true"], "free_log_std needs a Box"),
        (["--out", "earlier"], "earlier run's checkpoint"),
        (["--env", "Pendulum-v1", "--algo", "DQN"], "DQN needs discrete actions"),
        (["--weights", "earlier"], "not an RLlib checkpoint"),
        (["-o", "weights=earlier"], "use --weights"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(
    arguments, message, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "earlier/checkpoint").mkdir(parents=True)
    assert main([*TRAIN, *arguments]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    "arguments",
    [
        *(["--steps", steps] for steps in ("0", "many", "1.5", "inf", "nan", "k", "")),
        ["--seed", "99999999999"],
        ["-o", "freeze"],
        ["--reward-scale", "0"],
    ],
)
def test_a_malformed_value(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*TRAIN, *arguments])
    assert "expected" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "per_learner"),
    [([], 512), (["--set", "train_batch_size_per_learner=300"], 300)],
)
def test_learners_share_the_batch(arguments, per_learner):
    parsed = make_parser().parse_args([*TRAIN, "--steps", "9000", "--learners", "2", *arguments])
    apply_recipe(parsed)
    assert make_config(parsed).train_batch_size_per_learner == per_learner


@pytest.mark.parametrize("steps", ["1e5", "100k", "0.1M", "100_000"])
def test_values_as_people_write_them(steps):
    options = ["-o", "fcnet_hiddens=64", "-o", "freeze=actor,critic"]
    settings = ["--set", "vf_clip_param=inf", "--set", "grad_clip=none", "--set", "num_epochs=1e1"]
    parsed = make_parser().parse_args([*TRAIN, "--steps", steps, *options, *settings])
    apply_recipe(parsed)
    config = make_config(parsed)
    assert parsed.steps == 100_000
    assert (config.vf_clip_param, config.grad_clip, config.num_epochs) == (math.inf, None, 10)
    assert zoo.summary(config).trainable == (64 * 2 + 2) + (64 + 1)


def open_run(out):
    """The run's network and its number of iterations."""
    assert imread(out / "learning_curve.png").std() > 0
    algorithm = Algorithm.from_checkpoint(str(out / "checkpoint"))
    try:
        return model_of(algorithm).zoo_policy.network, algorithm.iteration
    finally:
        algorithm.stop()


@pytest.mark.one_in(2)
@pytest.mark.parametrize(
    "arguments",
    [
        ["--env", "zoo_tests.envs:Highest-v0", "--seed", "1", "--set", "lr=0.01"],
        ["--stack", "old", "--algo", "appo", "--env-runners", "1"],
    ],
    ids=" ".join,
)
def test_train(ray_cluster, tmp_path, arguments):
    command = [ZOO, *TRAIN, "--model", "zoo_lstm", "-o", "lstm_cell_size=7", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "100/100" in done.stderr
    assert "mean return" in done.stderr
    [out] = (tmp_path / "runs").iterdir()
    assert out.name in done.stdout
    assert open_run(out)[0].actor.lstm.hidden_size == 7


@pytest.mark.parametrize(
    ("stack", "key", "value"),
    [
        ("new", "num_gpus", 0),
        ("new", "observation_filter", "NoFilter"),
        ("old", "num_learners", 0),
        ("old", "observation_filter", "ConcurrentMeanStdFilter"),
    ],
)
def test_a_setting_that_the_run_follows_is_taken_on_either_stack(stack, key, value):
    flags = ["--env", "CartPole-v1", "--model", "zoo_fc", "--steps", "64", "--stack", stack]
    arguments = make_parser().parse_args(["train", *flags, "--set", f"{key}={value}"])
    apply_recipe(arguments)
    assert getattr(make_config(arguments), key) == value
