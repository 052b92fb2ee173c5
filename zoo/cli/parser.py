"""The commands and their flags. It imports nothing slow, so that `zoo --help` is quick."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .arguments import assignment, positive_number, whole_number

_MODEL = "a name from `zoo list`, FILE.py, FILE.py:CLASS or MODULE:CLASS"
_ENV: Any = {"metavar": "ID", "help": "a gymnasium ID, or MODULE:ID to import first"}
_PAIRS: Any = {"action": "append", "default": [], "type": assignment, "metavar": "KEY=VALUE"}
_OPTION: Any = _PAIRS | {"help": "a model option, such as fcnet_hiddens=[64,64]"}
_COUNT: Any = {"default": 0, "type": whole_number(0), "metavar": "N"}
_ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")


def make_parser() -> ArgumentParser:
    """What it parses has, as `run`, the name of the command and of its file."""
    parser = ArgumentParser(prog="zoo", description="Ready-made networks for Ray RLlib.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, brief: str, description: str | None = None) -> Callable[..., Any]:
        own = commands.add_parser(name, help=brief, description=description)
        own.set_defaults(run=name)
        return own.add_argument

    command("list", "show the models, their options, and the recipes")

    add = command(
        "summary",
        "show the layers of a checkpoint, or of a model on an environment",
        "Show each layer's output shape and parameters, and whether it is frozen.",
    )
    add("checkpoint", nargs="?", help="a checkpoint folder")
    add("--model", metavar="NAME", help=_MODEL)
    add("--env", **_ENV)
    add("-o", "--option", **_PAIRS, help="a model option, such as freeze=hidden")

    add = command(
        "check",
        "find a model's faults before training",
        "Build and feed a model as RLlib does. The exit status is 1 if it has a fault.",
    )
    add("model", help=_MODEL)
    add("--env", required=True, **_ENV)
    add("-o", "--option", **_OPTION)

    add = command(
        "train",
        "train a model on a gymnasium environment",
        "Train a model, and leave a checkpoint and a learning curve. Ctrl-C stops early, and "
        "still leaves both.",
    )
    add("--recipe", metavar="NAME", help="settings from `zoo list`, which other flags override")
    add("--env", **_ENV)
    add("--model", metavar="NAME", help=_MODEL)
    add("--steps", metavar="N", type=whole_number(1), help="environment steps")
    add("-o", "--option", **_OPTION)
    add("--set", **_PAIRS, help="a setting of RLlib's config, such as lr=0.001")
    add("--normalize", action=BooleanOptionalAction, help="standardise the observations")
    add("--reward-scale", type=positive_number, metavar="X", help="multiply the learner's rewards")
    add("--weights", metavar="CHECKPOINT", help="start from these weights")
    add("--source-id", metavar="ID", help="which of that checkpoint's policies")
    add("--algo", "--algorithm", type=str.upper, choices=_ALGORITHMS, help="default: PPO")
    add("--stack", choices=["new", "old"], help="RLlib's API stack (default: new; old for _tf)")
    add("--seed", type=whole_number(0), metavar="N", help="for the environments and the weights")
    add("--env-runners", **_COUNT, help="sampling processes (default: 0, sample in this one)")
    add("--learners", **_COUNT, help="learning processes (default: 0, learn in this one)")
    add("--out", type=Path, metavar="DIR", help="default: runs/ENV-MODEL-TIME")

    add = command(
        "eject",
        "write a model as one file of your own",
        "Write an architecture's source as one file, to change as you like.",
    )
    add("model", help="a name from `zoo list`")
    add("file", type=Path, help="such as my_model.py; the model gets its name")
    add("--force", action="store_true", help="overwrite the file")

    add = command(
        "export",
        "write a trained policy as an ONNX file",
        "Write one step of a policy as ONNX, with its filter, mask and action scaling.",
    )
    add("checkpoint", help="a checkpoint folder")
    add("--out", type=Path, default="policy.onnx", metavar="FILE", help="default: %(default)s")
    add("--module-id", metavar="ID", help="which of several policies")
    add("--agent-id", metavar="ID", help="whose observation filter, if the policy has several")
    add("--force", action="store_true", help="overwrite the file")
    return parser
