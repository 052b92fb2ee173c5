"""A run is never lost, and goes on where it stopped."""

import json
import os
import pty
import shutil
import signal
import subprocess
import tarfile
import time
import traceback
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from tensorboardX.proto.event_pb2 import Event

import zoo
from zoo.cli import main
from zoo.rllib.default_stack.learner_state import COEFFICIENTS
from zoo.training import resuming
from zoo.training.curve import Curve
from zoo.training.folder import claimed, make_folder
from zoo_tests.helpers import weights_of
from zoo_tests.older_ray.installed import opens_the_archives
from zoo_tests.releases.archives import ARCHIVES

from .test_commands import ZOO

TINY = ["--model", "zoo_fc", "-o", "fcnet_hiddens=8", "--seed", "0", "--out", "run"]
PPO = [*TINY, "--set", "train_batch_size=64", "--set", "minibatch_size=32", "--set", "num_epochs=2"]
PPO += ["--set", "num_envs_per_env_runner=1", "--set", "use_kl_loss=true"]
CARTPOLE = ["train", "--env", "CartPole-v1", *PPO]

JOBS = """
import gymnasium

class Jobs(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config):
        self.observation_space = gymnasium.spaces.Discrete(config["size"])
        self.pay = 1 + config.worker_index

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}

class Plain(Jobs):
    def __init__(self, size=2, pay=1):
        self.observation_space, self.pay = gymnasium.spaces.Discrete(size), pay

class Broken(Plain):
    steps = 0

    def step(self, action):
        self.steps += 1
        return 0, 1 / (self.steps < 100), True, False, {}
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def zoo_here(ray_cluster, monkeypatch):
    """Runs the command in this process, and gives the algorithm's state at each `train()`."""
    monkeypatch.setattr("zoo.cli.runs.ray_for", lambda *_: nullcontext())
    states, train = [], Algorithm.train

    def noting(algorithm):
        states.append(state_of(algorithm))
        result = train(algorithm)
        states.append(state_of(algorithm))
        return result

    def run(*arguments, status=0):
        states.clear()
        assert main([*map(str, arguments)]) == status
        return [*states]

    monkeypatch.setattr(Algorithm, "train", noting)
    return run


def state_of(algorithm):
    state = {"weights": weights_of(algorithm)}
    if algorithm.learner_group is not None:
        learner = algorithm.learner_group._learner
        optimizers = [own for _, own in learner.get_optimizers_for_module("default_policy")]
        schedule = getattr(learner, "entropy_coeff_schedulers_per_module", None)
        acting = algorithm.env_runner.module.policy_head.bias.tolist()
        for name in COEFFICIENTS.keys() & vars(learner):
            state[name] = {key: x.tolist() for key, x in getattr(learner, name).items()}
        state |= {
            "moments": [x["exp_avg"].tolist() for own in optimizers for x in own.state.values()],
            "lr": [np.float32(float(own.param_groups[0]["lr"])) for own in optimizers],
            "entropy": schedule and float(schedule["default_policy"].get_current_value()),
            "filter": [x.mean.tolist() for x in [zoo.load(algorithm)._actor._filter] if x],
            "acts with them": acting == state["weights"]["policy_head.bias"].tolist(),
        }
    if getattr(algorithm, "local_replay_buffer", None) is not None:
        state["buffer"] = algorithm.local_replay_buffer.get_num_timesteps()
    return state


def curve():
    return Curve.read(Path("run/learning_curve.csv"))


def logged_returns():
    found = {}
    for file in Path("run").glob("events.out.tfevents.*"):
        data = file.read_bytes()
        while data:
            size = int.from_bytes(data[:8], "little")
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            for value in event.summary.value:
                if value.tag == "ray/tune/env_runners/episode_return_mean":
                    found[event.step] = value.simple_value
    return found


def test_ppo_goes_on_where_it_stopped(zoo_here, capsys):
    schedules = ["--set", "lr=[[0,0.01],[640,0.0]]", "--set", "entropy_coeff=[[0,0.1],[640,0.0]]"]
    *_, last = zoo_here(*CARTPOLE, *schedules, "--normalize", "--steps", 192)
    before = curve().training
    first, *_, end = states = zoo_here("train", "--resume", "run", "--steps", 320)
    np.testing.assert_equal(first, last)
    assert last["curr_kl_coeffs_per_module"]["default_policy"] != pytest.approx(0.2)
    assert len(states) == 4
    assert (end["lr"], end["entropy"]) == (pytest.approx([0.005]), pytest.approx(0.05))
    assert end["acts with them"]

    assert [*curve().training] == [64, 128, 192, 256, 320]
    assert curve().training.items() > before.items()
    logged = logged_returns()
    assert sorted(logged) == [*curve().training]
    assert logged[64] == pytest.approx(curve().training[64])
    record = json.loads(Path("run/run.json").read_bytes())
    assert (record["env"], record["steps"], record["normalize"]) == ("CartPole-v1", 320, True)
    assert record["versions"][0].keys() >= {"ray", "torch", "rllib-zoo"}

    for flags, words in [
        ([], "has 320 steps. Give a higher total"),
        (["--steps", "1k", "--seed", 1], "drop --seed"),
    ]:
        zoo_here("train", "--resume", "run", *flags, status=2)
        assert words in capsys.readouterr().err
    assert main(["eval", "run", "--episodes", "2"]) == 0


@pytest.mark.parametrize(("algorithm", "env"), [("SAC", "Pendulum-v1"), ("DQN", "CartPole-v1")])
def test_the_buffer_is_refilled_and_the_temperature_kept(zoo_here, capfd, algorithm, env):
    settings = ["num_steps_sampled_before_learning_starts=40", "train_batch_size_per_learner=8"]
    flags = [word for setting in settings for word in ("--set", setting)]
    *_, last = zoo_here("train", "--env", env, "--algo", algorithm, *TINY, *flags, "--steps", 60)
    first, *_ = zoo_here("train", "--resume", "run", "--steps", 61)
    assert "Filling it with 40 new steps" in capfd.readouterr().err
    assert 40 <= first.pop("buffer") < last.pop("buffer")
    np.testing.assert_equal(first, last)
    assert algorithm == "DQN" or last["curr_log_alpha"]["default_policy"] != [0]


BOUNDED = """
import torch, zoo
from zoo.layers import MLP

class Tower(MLP):
    def __init__(self, inputs):
        super().__init__(inputs, [8], "tanh")
        self.register_buffer("high", torch.tensor(torch.inf))

    def forward(self, x):
        return super().forward(x).minimum(self.high)

class Bounded(zoo.FreezableFC):
    def make_actor(self, inputs):
        return Tower(inputs)
"""


def test_a_constant_that_is_infinite_is_no_divergence(zoo_here, own_registry):
    Path("bounded.py").write_text(BOUNDED)
    zoo_here(*CARTPOLE, "--model", "bounded.py", "-o", "fcnet_hiddens=[8]", "--steps", 64)
    agent = zoo.load("run")
    target = zoo.build("Bounded", agent.observation_space, agent.action_space)
    assert not zoo.transfer("run", target).skipped


def test_a_resumed_run_saves_as_often_as_before(zoo_here, monkeypatch):
    zoo_here(*CARTPOLE, "--steps", 64, "--save-every", 1e-6)
    saves, save = [], resuming.save
    monkeypatch.setattr(resuming, "save", lambda *args: saves.append(args[1]) or save(*args))
    zoo_here("train", "--resume", "run", "--steps", 192)
    assert saves == [128, 192]


def test_a_run_with_only_its_best_is_not_said_to_resume(tmp_path, capsys):
    (tmp_path / "best").mkdir()
    assert main([*CARTPOLE, "--steps", "64", "--out", str(tmp_path)]) == 2
    assert f"--weights {tmp_path / 'best'}" in capsys.readouterr().err


def test_a_point_of_the_curve_stands_for_ten_episodes_or_more():
    resumed = Curve({100: 900.0})
    for steps, mean, episodes in [(200, 0.0, 1), (300, 500.0, 2), (400, 7.0, 30)]:
        resumed.add(steps, mean, episodes)
    assert resumed.training == {100: 900, 200: 810, 300: 730, 400: 7}


def test_the_old_stack_resumes(zoo_here):
    *_, last = zoo_here(*CARTPOLE, "--stack", "old", "--steps", 64)
    first, _ = zoo_here("train", "--resume", "run", "--steps", 128)
    np.testing.assert_equal(first, last)
    assert [*curve().training] == [64, 128]


@opens_the_archives
def test_a_run_of_the_first_release_resumes(zoo_here, capfd):
    with tarfile.open(ARCHIVES["0.1.0-scripts"]) as archive:
        archive.extractall("all", filter="data")
    shutil.copytree("all/recipe-new", "run/checkpoint")
    Path("run/learning_curve.csv").write_text("steps,mean_return\n")  # No episode had ended.
    assert len(zoo_here("train", "--resume", "run", "--steps", 96)) == 4
    assert "lacks the KL coefficient" in capfd.readouterr().err
    assert resuming.progress_in(Path("run/checkpoint"))[0] == 96
    assert main(["eval", "run", "--episodes", "1"]) == 0


def test_the_best_evaluation_is_kept(zoo_here, capfd):
    evaluating = ["--set", "evaluation_interval=2", "--set", "evaluation_duration=3"]
    zoo_here(*CARTPOLE, *evaluating, "--steps", 512)
    points, shown = curve().evaluation, capfd.readouterr()
    assert [*points] == [128, 256, 384, 512]
    assert f"evaluation {points[128]:.4g}" in shown.err
    assert resuming.progress_in(Path("run/best"))[0] == max(points, key=points.get)
    assert "run/best" in shown.out


def test_a_picture_that_cannot_be_written_costs_no_checkpoint(zoo_here, capfd):
    Path("run/learning_curve.png").mkdir(parents=True)
    zoo_here(*CARTPOLE, "--steps", 1)
    assert "Could not write run/learning_curve.png" in capfd.readouterr().err
    assert zoo.load("run").act(np.zeros(4)) in (0, 1)


def test_one_step_is_enough(zoo_here):
    *_, last = zoo_here("train", "--env", "CartPole-v1", *TINY, "--steps", 1)
    assert all(np.isfinite(array).all() for array in last["weights"].values())


def test_a_fault_in_the_environment_shows_and_the_run_is_saved(zoo_here):
    Path("broken_jobs.py").write_text(JOBS)
    with pytest.raises((RuntimeError, ZeroDivisionError)) as raised:
        zoo_here("train", "--env", "broken_jobs.py:Broken", *PPO, "--steps", 640)
    assert "division by zero" in "".join(traceback.format_exception(raised.value))
    assert resuming.progress_in(Path("run/checkpoint"))[0] == 64


def test_a_run_knows_its_own_files_and_settings(zoo_here, own_registry, capsys):
    Path("own").mkdir()
    Path("own/paid_jobs.py").write_text(JOBS)
    env = "--env", "own/paid_jobs.py:Plain"
    zoo_here("train", *env, "--env-config", "pay=7", *PPO, "--steps", 1)
    for flags in [("--trust",), env, (*env, "--env-config", "size=2")]:
        assert main(["eval", "run", *flags]) == 0
        assert "Mean return:  7 ± 0" in capsys.readouterr().out
    shutil.rmtree("own")
    assert main(["eval", "run", "--trust"]) == 2
    assert main(["train", "--resume", "run", "--steps", "99"]) == 2
    assert capsys.readouterr().err.count("put a link in its old place") == 2


def test_two_runs_never_share_a_folder(capsys):
    assert len({make_folder(None, "CartPole-v1", "zoo_fc") for _ in range(3)}) == 3
    Path("run").mkdir()
    with claimed(Path("run")):
        assert main([*CARTPOLE, "--steps", "1"]) == 2
    assert "Another run is writing to run" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["check"], ["summary", "--model"]])
def test_an_own_environment_takes_keywords_or_a_config(command, capsys):
    Path(file := f"{command[0]}_jobs.py").write_text(JOBS)
    for name in ("Jobs", "Plain"):
        assert main([*command, "zoo_fc", "--env", f"{file}:{name}", "--env-config", "size=77"]) == 0
    assert command == ["check"] or capsys.readouterr().out.count("19,968") == 4
    assert main([*command, "zoo_fc", "--env", f"{file}:Jbos"]) == 2
    assert "Did you mean 'Jobs'" in capsys.readouterr().err


@contextmanager
def started(*arguments, **streams):
    """In a group of its own, as a shell starts a command, even if the tests run under nohup."""
    command = [ZOO, *map(str, arguments)]
    hearing = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen(command, process_group=0, preexec_fn=hearing, **streams) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for(process, condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.one_in(3)
@pytest.mark.slow
def test_ctrl_c_saves_when_the_pipe_has_gone_too(own_registry):
    """As under `2>&1 | tee log`. The remote runner imports the user's files by itself."""
    Path("elsewhere").mkdir()
    Path("elsewhere/jobs.py").write_text(JOBS)
    main(["eject", "zoo_fc", "elsewhere/far_net.py"])
    flags = ["--env", "elsewhere/jobs.py:Jobs", "--env-config", "size=3", "--env-runners", 1]
    flags += ["--model", "elsewhere/far_net.py"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with started("train", *PPO, *flags, "--steps", "1e7", **pipes) as process:
        shown = [next(process.stdout), next(process.stdout)]
        process.stdout.close()
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
    assert shown[0].startswith("Training into run.")
    assert shown[1] == "64/10000000 steps, mean return 2\n"
    assert Path("run/train.log").stat().st_size
    assert main(["export", "run", "--trust", "--out", "policy.safetensors"]) == 0
    assert zoo.load("policy.safetensors").observation_space.n == 3


@pytest.mark.full_suite
@pytest.mark.slow
def test_sigterm_saves_a_remote_learner():
    with started(*CARTPOLE, "--learners", 1, "--steps", "1e7", stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"mean return" in line)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(120) == 143
    assert resuming.progress_in(Path("run/checkpoint"))[0] == max(curve().training)


@pytest.mark.one_in(2)
@pytest.mark.slow
def test_a_killed_run_resumes_and_survives_its_terminal():
    with started(*CARTPOLE, "--steps", "1e7", "--save-every", 0.01) as process:
        wait_for(process, Path("run/learning_curve.png").exists)
    assert zoo.load("run/checkpoint").act(np.zeros(4)) in (0, 1)

    screen, terminal = pty.openpty()
    with started("train", "--resume", "run", stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"mean return" not in shown:
            shown += os.read(screen, 1000)
        os.close(screen)
        for _ in range(2):  # One from the kernel, and one from the shell.
            os.killpg(process.pid, signal.SIGHUP)
        assert process.wait(120) == 129
    steps = [*curve().training]
    assert steps == list(range(64, steps[-1] + 1, 64))
    assert resuming.progress_in(Path("run/checkpoint"))[0] == steps[-1] > 64
