"""Finds and adds the wrappers without which a zoo model could not read an environment."""

from collections.abc import Callable, Iterable
from typing import Any

from ..spaces.masks import DEFAULT_MASK_KEY
from ..spaces.padding import needs_padding
from ..spaces.parts import Space, parts_of, walk
from .games import IN_TURNS, infos_of, kind_of, spaces_by_agent
from .mask_from_env import MaskFromEnv
from .pad import Pad

# Checkpoints store these names.
_WRAPPERS: dict[str, Callable[[Any], Any]] = {
    "mask": MaskFromEnv,
    "pad": Pad,
}


def wrappers_needed(env: Any) -> list[str]:
    """Name the wrappers that this environment or game needs, in order. It may be reset for that."""
    observed = [*spaces_by_agent(env).values()] if kind_of(env) else [env.observation_space]
    is_needed = {
        "mask": not any(map(has_mask, observed)) and offers_mask(env),
        "pad": any(needs_padding(part.space) for x in observed for part in parts_of(x)),
    }
    return [name for name in _WRAPPERS if is_needed[name]]


def wrapped(env: Any, names: Iterable[str]) -> Any:
    """Put the named wrappers around an environment."""
    for name in names:
        env = _WRAPPERS[name](env)
    return env


def has_mask(space: Space) -> bool:
    """Return whether an observation has an entry under the usual key of a mask."""
    return any(path[-1:] == (DEFAULT_MASK_KEY,) for path, _ in walk(space))


def offers_mask(env: Any) -> bool:
    """Return whether an environment has a mask where `MaskFromEnv` looks. It may be reset."""
    kind = kind_of(env)
    if not kind and env.has_wrapper_attr("action_masks"):
        return True
    started = env.reset(seed=0)
    if not kind:
        return DEFAULT_MASK_KEY in started[1]
    infos = infos_of(env, {} if kind == IN_TURNS else started[1])
    return any(isinstance(info, dict) and DEFAULT_MASK_KEY in info for info in infos.values())
