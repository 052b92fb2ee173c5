"""The commands and their flags. It imports nothing slow, so that `zoo --help` is quick."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..training import ALGORITHMS
from .arguments import assignment, positive_number, whole_number

_MODEL = "a name from `zoo list`, FILE.py, FILE.py:CLASS or MODULE:CLASS"
_ENV: Any = {"metavar": "ENV", "help": "a gymnasium ID, MODULE:ID, FILE.py:CLASS or MODULE:CLASS"}
_PAIRS: Any = {"action": "append", "default": [], "type": assignment, "metavar": "KEY=VALUE"}
_OPTION: Any = _PAIRS | {"help": "a model option, such as fcnet_hiddens=[64,64]"}
_ENV_CONFIG: Any = _PAIRS | {"help": "a setting of the environment, such as size=8"}
_SEED: Any = {"type": whole_number(0, 2**32), "metavar": "N"}
_SOURCE = "a run, a checkpoint, a policy file, or a trained policy from `zoo list`"
_OWN_MODEL: Any = {"metavar": "FILE", "help": "your own network's file, if the policy has one"}
_TRUST: Any = {"action": "store_true", "help": "let the source run its own code and files"}
_COUNT: Any = {"default": 0, "type": whole_number(0), "metavar": "N"}


def make_parser() -> ArgumentParser:
    """Return the parser. In its result, `run` is the name of the command's module."""
    parser = ArgumentParser(prog="zoo", description="Ready-made networks for Ray RLlib.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, brief: str, description: str | None = None) -> Callable[..., Any]:
        subparser = commands.add_parser(name, help=brief, description=description)
        subparser.set_defaults(run=name)
        return subparser.add_argument

    command(
        "list",
        "show the models, their options, and the recipes",
        "Show each model with its options, the recipes, and the trained policies.",
    )

    add = command(
        "summary",
        "show the layers of a checkpoint, or of a model on an environment",
        "Show each layer's output shape and parameters, and whether it is frozen.",
    )
    add("checkpoint", nargs="?", help=_SOURCE)
    add("--model", metavar="NAME", help=_MODEL)
    add("--env", **_ENV)
    add("--env-config", **_ENV_CONFIG)
    add("-o", "--option", **_PAIRS, help="a model option, such as freeze=hidden")
    add("--trust", **_TRUST)

    add = command(
        "check",
        "find a model's faults before training",
        "Build and feed a model as RLlib does. The exit status is 1 if it has a fault.",
    )
    add("model", help=_MODEL)
    add("--env", required=True, **_ENV)
    add("--env-config", **_ENV_CONFIG)
    add("-o", "--option", **_OPTION)

    add = command(
        "train",
        "train a model on a gymnasium environment or a game",
        "Train a model, and leave a checkpoint and a learning curve. It saves every few minutes, "
        "and when it is stopped.",
    )
    add(
        "--resume",
        type=Path,
        metavar="DIR",
        help="go on with this run, to --steps in all; it runs the code in its checkpoint",
    )
    add("--recipe", metavar="NAME", help="settings from `zoo list`, which other flags override")
    add("--env", **_ENV)
    add("--env-config", **_ENV_CONFIG)
    add("--model", metavar="NAME", help=f"{_MODEL} (default: zoo_auto)")
    add("--steps", metavar="N", type=whole_number(1), help="environment steps (default: 100k)")
    add("-o", "--option", **_OPTION)
    add("--set", **_PAIRS, help="a setting of RLlib's config, such as lr=0.001")
    add(
        "--normalize",
        action=BooleanOptionalAction,
        help="add RLlib's MeanStdFilter, which only a _tf model needs, or leave out a checkpoint's",
    )
    add(
        "--reward-scale",
        type=positive_number,
        metavar="X",
        help="multiply the learner's rewards, on the default stack; reported returns stay the same",
    )
    add("--weights", metavar="CHECKPOINT", help="start from this policy, with its model and filter")
    add("--source-id", metavar="ID", help="which of that checkpoint's policies")
    add("--trust", **_TRUST)
    add(
        "--algo",
        "--algorithm",
        type=str.upper,
        choices=ALGORITHMS,
        help="the algorithm (default: PPO)",
    )
    add("--stack", choices=["new", "old"], help="RLlib's API stack (default: new; old for _tf)")
    add("--seed", **_SEED, help="for the environments and the weights")
    add("--env-runners", **_COUNT, help="sampling processes (default: 0, sample in this one)")
    add("--learners", **_COUNT, help="learning processes (default: 0, learn in this one)")
    add("--out", type=Path, metavar="DIR", help="the run's folder (default: runs/ENV-MODEL-TIME)")
    add(
        "--save-every",
        type=positive_number,
        metavar="SECONDS",
        help="between checkpoints (default: 180)",
    )

    add = command(
        "eval",
        "say how well a trained policy plays",
        "Play seeded episodes, and show the mean return beside that of random legal play.",
    )
    _add_playing(add, episodes=20, max_steps=10_000)
    add("--explore", action="store_true", help="sample the actions; by default, the most probable")
    add(
        "--info",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY",
        help="report these from each episode's last info; is_success is reported unasked",
    )
    add("--json", action="store_true", help="print every return and length as JSON")
    add("--gif", type=Path, metavar="FILE", help="record the first episode, to 1,000 steps")

    add = command(
        "diagnose",
        "see why a policy does not learn",
        "Play some episodes, and show each layer's activations. The exit status is 1 if it finds "
        "a fault.",
    )
    _add_playing(add, episodes=10, max_steps=1000)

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
        "write a trained policy as one file",
        "Write a policy with its filter, mask and action scaling: as a policy file if --out ends "
        "in .safetensors, and else as ONNX.",
    )
    add("checkpoint", help=_SOURCE)
    add("--model", **_OWN_MODEL)
    add("--trust", **_TRUST)
    add("--out", type=Path, default="policy.onnx", metavar="FILE", help="default: policy.onnx")
    add("--module-id", metavar="ID", help="which of several policies")
    add("--agent-id", metavar="ID", help="whose observation filter, if the policy has several")
    add("--force", action="store_true", help="overwrite the file")
    return parser


def _add_playing(add: Callable[..., Any], episodes: int, max_steps: int) -> None:
    """Add the arguments of a command that plays episodes."""
    count: Any = {"type": whole_number(1), "metavar": "N"}
    add("source", metavar="RUN", help=_SOURCE)
    add(
        "--env", metavar="ENV", help="another environment than the run's, with none of its settings"
    )
    add("--env-config", **_ENV_CONFIG)
    add("--episodes", **count, default=episodes, help=f"how many to play (default: {episodes})")
    add("--seed", **_SEED, default=0, help="the first episode's (default: 0)")
    add("--max-steps", **count, default=max_steps, help=f"of an episode (default: {max_steps})")
    add("--module-id", metavar="ID", help="which of several policies")
    add("--model", **_OWN_MODEL)
    add("--trust", **_TRUST)
