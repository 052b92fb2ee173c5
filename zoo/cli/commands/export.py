"""`zoo export`."""

import sys
from argparse import Namespace

from ...acting.files import save_actor
from ...acting.onnx import export_onnx
from ...rllib.common.versions import exporting
from ...rllib.policies.actors import open_actor
from ...weights.policy_file.format import SUFFIX
from ..errors import UsageError, mistakes_as_usage_errors
from ..sources import import_own_model


def run(arguments: Namespace) -> int:
    out = arguments.out
    if out.is_dir():
        raise UsageError(f"{out} is a folder. Give a file, such as --out {out / 'policy.onnx'}.")
    if out.exists() and not arguments.force:
        raise UsageError(f"{out} exists. Give another --out, or --force.")
    if out.suffix not in (".onnx", SUFFIX):
        # Release 0.1.0 took any name.
        print(f"zoo: {out} gets ONNX. A policy file's name ends in {SUFFIX}.", file=sys.stderr)
    with mistakes_as_usage_errors():
        import_own_model(arguments.checkpoint, arguments.model, arguments.trust)
        actor = open_actor(
            arguments.checkpoint, arguments.module_id, arguments.agent_id, arguments.trust
        )
        if out.suffix == SUFFIX:
            save_actor(actor, out)
            print(f"Wrote {out}")
            return 0
        with exporting(actor):
            inputs, outputs = export_onnx(actor, out)
    print(f"Wrote {out}\nInputs:  {', '.join(inputs)}\nOutputs: {', '.join(outputs)}")
    return 0
