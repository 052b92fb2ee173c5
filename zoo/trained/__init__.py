"""The policies that come with the package, each under the name of its recipe."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent
SCORES = FOLDER / "scores.json"


def trained_policies() -> dict[str, dict[str, Any]]:
    """Return each trained policy's `env`, `score`, `margin` and `random` score, by name."""
    return json.loads(SCORES.read_bytes())


def find_trained(source: Any) -> Path | None:
    """Return the file that a name stands for. A path that exists wins."""
    is_name = isinstance(source, str) and source in trained_policies()
    return FOLDER / f"{source}.safetensors" if is_name and not Path(source).exists() else None
