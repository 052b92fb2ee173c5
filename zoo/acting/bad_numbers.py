"""Refuses NaN and infinity in an agent's inputs, unless they have no bearing on the action.

A network computes in float32, so a float64 that is too large for that counts as infinite.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import torch
import tree
from numpy.typing import NDArray
from torch import Tensor

from ..spaces.parts import Path, path_name
from ..spaces.previous import PREV_REWARDS
from .actor import Actor
from .arrays import cast


def require_finite_inputs(
    actor: Actor, observation: Any, previous: dict[str, Any], state: Any
) -> None:
    """Before any filter, whose clipping would hide an inf, and for other people's modules too."""
    if actor.policy and actor.policy.gate:
        return  # It has no filter, and only its own pass knows which steps are idle.
    inputs = observation, previous
    paths = [path for path, x in tree.flatten_with_path(inputs) if not is_usable(x.numpy())]
    for path in paths:
        if path[0] == 0 and path[1:] in actor.unread:
            continue
        if _matters(actor, inputs, state, path, paths):
            raise ValueError(_complaint(actor, path))


def require_finite_outputs(actions: list[NDArray[Any]], logits: Tensor | None) -> None:
    is_lost = logits is not None and np.count_nonzero(np.isnan(logits.float().numpy()))
    if is_lost or not all(x.dtype.kind != "f" or np.isfinite(x).all() for x in actions):
        raise ValueError(
            "The policy's output is not finite. Either this observation is so large that the "
            "network overflows, or its training had diverged."
        )


def is_usable(array: NDArray[Any]) -> bool:
    """NumPy takes a fraction of torch's time over small arrays."""
    if array.dtype.kind != "f":
        return True
    single = array if array.dtype == np.float32 else cast(array, np.float32)
    return np.count_nonzero(np.isfinite(single)) == array.size


def _is_bad(tensor: Tensor) -> Tensor:
    return ~tensor.float().isfinite()


def _matters(actor: Actor, inputs: Any, state: Any, path: Path, all_bad: Collection[Path]) -> bool:
    """Whether the actor's results depend on the bad values at this path.

    Only a trial can tell, since a network of the user's may pass over an entry.
    """

    def replaced(number: float | None, where: Path, values: Tensor) -> Tensor:
        """Other bad values become 0, so that the blame falls on the right input."""
        if where != path:
            return values.masked_fill(_is_bad(values), 0) if where in all_bad else values
        return values if number is None else values.masked_fill(_is_bad(values), number)

    results = []
    for number in (None, 0, torch.nan):
        try:
            _, step = actor(*tree.map_structure_with_path(partial(replaced, number), inputs), state)
        except (RuntimeError, ValueError):  # A distribution has refused the NaN.
            return True
        if step.logits is None:
            return True
        own_state = step.state
        if isinstance(own_state, dict):
            own_state = {key: x for key, x in own_state.items() if key != "critic"}
        results.append(tree.flatten([step.logits, own_state]))
    return not all(all(map(torch.equal, results[0], other)) for other in results[1:])


def _complaint(actor: Actor, path: Path) -> str:
    what = "NaN, infinity, or a number too large for float32"
    if path[0] == 1:
        name = "reward" if path[1] == PREV_REWARDS else "previous action"
        return f"The {name} is {what}, and this model reads it."
    [part] = [part for part in actor.observation_parts if part.path == path[1:]]
    return (
        f"The input {path_name(part.path)!r} holds a value that is not in {part.space}, or is "
        f"of no use to a network: {what}. Replace it with a finite number."
    )
