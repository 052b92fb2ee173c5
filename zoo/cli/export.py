"""`zoo export`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..acting.actor import open_actor
from ..acting.export import export_onnx
from .arguments import UsageError, mistakes_as_usage_errors


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "export",
        help="write a trained policy as an ONNX file",
        description="Write one step of a policy as ONNX, with its filter, mask and action scaling.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("checkpoint", help="a checkpoint folder")
    add("--out", type=Path, default="policy.onnx", metavar="FILE", help="default: %(default)s")
    add("--module-id", metavar="ID", help="which of several policies")
    add("--agent-id", metavar="ID", help="whose observation filter, if the policy has several")
    add("--force", action="store_true", help="overwrite the file")


def run(arguments: Namespace) -> int:
    out = arguments.out
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give a file, such as --out {out / 'policy.onnx'}.")
    if out.exists() and not arguments.force:
        raise UsageError(f"{out} exists. Give another --out, or --force.")
    with mistakes_as_usage_errors():
        actor = open_actor(arguments.checkpoint, arguments.module_id, arguments.agent_id)
        out.parent.mkdir(parents=True, exist_ok=True)
        inputs, outputs = export_onnx(actor, out)
    print(f"Wrote {out}\nInputs:  {', '.join(inputs)}\nOutputs: {', '.join(outputs)}")
    return 0
