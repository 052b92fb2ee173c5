"""`zoo train`."""

from argparse import Namespace

from ..terminal import output_caught, print_if_open

NOT_SAVED = 1
_SIGNALLED = 128


def run(arguments: Namespace) -> int:
    with output_caught() as terminal:
        # Imported here, since RLlib and TensorFlow are noisy even then.
        from ...training.curve import PICTURE
        from ...training.folder import BEST, CHECKPOINT
        from .. import runs

        done = (runs.resume if arguments.resume else runs.start)(arguments, terminal)
    places = {"Checkpoint:": CHECKPOINT, "Best:": BEST, "Learning curve:": PICTURE}
    paths = {label: done.folder / name for label, name in places.items()}
    lines = (f"{label:<16}{path}" for label, path in paths.items() if path.exists())
    print_if_open("\n".join([done.curve.summary(), *lines]))
    if done.findings:
        print_if_open(f"\n{done.findings}")
    if done.steps and done.saved_steps != done.steps:
        return NOT_SAVED
    return _SIGNALLED + done.stop.signal if done.stop.signal else 0
