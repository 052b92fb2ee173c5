"""Where a run shows its progress."""

import sys
from typing import Any

from tqdm import tqdm


class Console:
    """Shows a run's progress on stderr, in a script or a notebook. The command has a subclass."""

    def say(self, line: str) -> None:
        tqdm.write(line, file=sys.stderr)

    def bar(self, **settings: Any) -> Any:
        """Return a progress bar. If it is disabled, the run says a line for each iteration."""
        return tqdm(**settings)
