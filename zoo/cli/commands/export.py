"""`zoo export`."""

from argparse import Namespace

from ...acting.onnx import export_onnx
from ...rllib.common.versions import exporting
from ...rllib.policies.actors import open_actor
from ..errors import UsageError, mistakes_as_usage_errors


def run(arguments: Namespace) -> int:
    out = arguments.out
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give a file, such as --out {out / 'policy.onnx'}.")
    if out.exists() and not arguments.force:
        raise UsageError(f"{out} exists. Give another --out, or --force.")
    with mistakes_as_usage_errors():
        actor = open_actor(arguments.checkpoint, arguments.module_id, arguments.agent_id)
        out.parent.mkdir(parents=True, exist_ok=True)
        with exporting(actor):
            inputs, outputs = export_onnx(actor, out)
    print(f"Wrote {out}\nInputs:  {', '.join(inputs)}\nOutputs: {', '.join(outputs)}")
    return 0
