"""Finds and adds the wrappers without which a zoo model could not read an environment."""

import math
from collections.abc import Callable
from typing import Any

from ..spaces.actions import ActionLayout, ActionPer
from ..spaces.flat_actions import period_of
from ..spaces.masks import DEFAULT_MASK_KEY
from ..spaces.padding import needs_padding
from ..spaces.parts import Space, parts_of, walk
from .games import IN_TURNS, action_space_of, infos_of, kind_of, spaces_by_agent
from .mask_from_env import MaskFromEnv
from .pad import Pad

# Checkpoints store these names.
_WRAPPERS: dict[str, Callable[..., Any]] = {"mask": MaskFromEnv, "pad": Pad}

Wrappers = dict[str, dict[str, Any]]
"""Each wrapper's settings by its name, from the innermost."""


def wrappers_needed(env: Any, action_per: ActionPer | None = None) -> Wrappers:
    """Name the wrappers that this environment or game needs. It may be reset for that."""
    lacks_mask = not any(map(has_mask, _observation_spaces(env).values())) and offers_mask(env)
    return ({"mask": {}} if lacks_mask else {}) | padding_needed(env, action_per)


def _observation_spaces(env: Any) -> dict[Any, Space]:
    return spaces_by_agent(env) if kind_of(env) else {None: env.observation_space}


def padding_needed(env: Any, action_per: ActionPer | None) -> Wrappers:
    """Name `Pad` if this environment or game has lists, graphs or texts."""
    by_agent, wrappers = _observation_spaces(env), Wrappers()
    parts = [part for space in by_agent.values() for part in parts_of(space)]
    if unpadded := {part.name for part in parts if needs_padding(part.space)}:
        wrappers["pad"] = {}
        if action_per:
            actions = (
                action_space_of(env, next(iter(by_agent))) if kind_of(env) else env.action_space
            )
            units = _units(ActionLayout(actions, action_per=action_per))
            wrappers["pad"]["rows"] = {key: units[key] for key in unpadded & units.keys()}
    return wrappers


def _units(layout: ActionLayout) -> dict[str, int]:
    """Return, by entry, the most units that its parts of the action have numbers for."""
    units: dict[str, int] = {}
    for index, entry in layout.per_token.items():
        first, *others = layout.given_parts[index].raw_shape or (1,)
        count = first if others else first // period_of(layout.parts[index].counts.tolist())
        units[entry] = math.gcd(units.get(entry, 0), count)
    return units


def wrapped(env: Any, wrappers: Wrappers) -> Any:
    """Put the named wrappers around an environment."""
    for name, settings in wrappers.items():
        env = _WRAPPERS[name](env, **settings)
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
