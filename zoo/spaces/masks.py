"""Where the action mask lies in an observation, and whether it fits the actions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .actions import ActionLayout
from .errors import ZooError
from .flat_actions import action_name
from .padding import PRESENT, ROWS
from .parts import Path, Space, parts_of, path_name, unsorted_keys, walk
from .tables import padded_entries

DEFAULT_MASK_KEY = "action_mask"

FILTER_ADVICE = (
    "An observation filter such as MeanStdFilter normalises the mask with the rest, and so "
    "destroys it. Remove the filter. In torch, the option normalize_observations=True spares it."
)


class Mask:
    """One flag for each logit of a discrete choice, in the order of the logits."""

    places: NDArray[np.int64] | None = None
    """Under `depends_on`, each logit's flag: one row of flags may serve a whole table."""
    doubt = ""
    """Why the sorted order of its keys may not be the order of the choices, if it may not."""
    _is_one_choice = False

    def __init__(self, path: Path, space: Space, actions: ActionLayout) -> None:
        self.path = path
        self.name = path_name(path)
        # In a list from Pad, an absent row is all zeros, and so needs no further flag.
        padded = padded_entries(parts := parts_of(space, path))
        self.parts = [part for part in parts if part.name.removesuffix(f"/{PRESENT}") not in padded]
        self.choice_sizes = actions.choice_sizes
        self._actions = actions
        self._is_one_choice = len(self.parts) == len(self.choice_sizes) == 1
        self._require_flags()
        self.flags_tokens = bool(actions.per_token) and not actions.choices
        """Whether it has one flag for each token, since the tokens' actions are all Boxes."""
        if self.flags_tokens:
            self.choice_sizes = [sum(part.raw_size for part in self.parts)]
        elif actions.has_tables:
            self.places = self._find_places(actions)
        else:
            self._require_fit(actions)

    def holds(self, path: Path) -> bool:
        """Return whether the observation's part at this path belongs to the mask."""
        return path[: len(self.path)] == self.path

    def flags(self, observation: Any) -> NDArray[np.bool_]:
        """Return whether one observation allows each logit of the discrete choices."""
        flags = np.concatenate([np.ravel(part.pick(observation)) for part in self.parts]) != 0
        return flags if self.places is None else flags[self.places]

    def require_legal_action(self, observation: Any) -> None:
        """Raise unless one observation, on which the agent must act, leaves it an action."""
        if self.flags_tokens:
            return
        if self._is_one_choice and np.count_nonzero(self.parts[0].pick(observation)):
            return
        has_action = leaves_an_action(self.flags(observation), self._actions)
        if not has_action.all():
            is_one = len(has_action) == 1 or self.places is not None
            where = "" if is_one else f" for action component {has_action.argmin()}"
            pairs = " Under depends_on, a choice also needs a legal value in its row of the table."
            raise ZooError(
                f"The environment produced an empty mask: {self.name!r} allows no action{where}, "
                "and the episode is not over. Keep one action legal, such as a no-op, or end "
                f"the episode on that step.{'' if self.places is None else pairs}"
            )

    def complaint(self, value: str) -> str:
        return (
            f"The mask {self.name!r} holds {value}, but must hold only 0 (illegal) and "
            f"1 (legal). If the environment's own mask is right, look for a filter. {FILTER_ADVICE}"
        )

    def _require_flags(self) -> None:
        for part in self.parts:
            if (part.counts != 2).any() or part.starts.any():
                raise ZooError(
                    f"The mask {part.name!r} is {part.space}, but must be one flag, 0 or 1, for "
                    "each action. Declare it as a MultiBinary or a Box."
                )

    def _find_places(self, actions: ActionLayout) -> NDArray[np.int64]:
        if not any(factor.parent is not None for factor in actions.choices):
            self._require_fit(actions)
            return np.arange(sum(self.choice_sizes))
        sizes = [part.raw_size for part in self.parts]
        runs = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        flags = [run.reshape(part.raw_shape) for part, run in zip(self.parts, runs, strict=True)]
        by_name = {
            path_name(part.path[len(self.path) :]).removesuffix(f"/{ROWS}"): part_flags
            for part, part_flags in zip(self.parts, flags, strict=True)
        }
        for part in actions.parts:  # One entry may serve all the choices of an array.
            name = action_name(part)
            if part.raw_shape and name in by_name and by_name[name].size == part.size:
                pieces = np.split(by_name.pop(name).ravel(), part.offsets[1:])
                by_name |= {f"{name}/{index}": piece for index, piece in enumerate(pieces)}
        places, wanted = [], {}
        for name, factor in zip(actions.names, actions.factors, strict=True):
            if factor.is_choice:
                table = factor.rows, factor.width
                shapes = [(factor.width,)] if factor.parent is None else [(factor.width,), table]
                wanted[name] = " or ".join(str(list(shape)) for shape in shapes)
                if name in by_name and by_name[name].shape in [*shapes, (factor.size,)]:
                    factor_flags = by_name.pop(name).reshape(-1, factor.width)
                    places.append(np.broadcast_to(factor_flags, table).ravel())
        if by_name or len(places) < len(wanted):
            given = {part.name: list(part.raw_shape) for part in self.parts}
            raise ZooError(
                f"With depends_on, the mask {self.name!r} must be a Dict or a Tuple with an entry "
                f"for each choice, of these shapes: {wanted}. A table has a row for each value of "
                f"the earlier choice. It holds {given}."
            )
        self.choice_sizes = [
            len(row) for part_flags in flags for row in part_flags.reshape(-1, part_flags.shape[-1])
        ]
        return np.concatenate(places)

    def _require_fit(self, actions: ActionLayout) -> None:
        if not actions.choices:
            raise ZooError(
                f"The observation has the mask {self.name!r}, but masks need discrete actions "
                f"and the action space is {actions.space}. Rename or remove that entry, and use "
                "a model that needs no mask, such as zoo_fc."
            )
        discrete = [part for part in actions.parts if part.is_categorical]
        size = sum(part.raw_size for part in self.parts)
        needed = sum(actions.choice_sizes)
        if size != needed:
            has_table = len(discrete) > 1 and any(len(part.raw_shape) > 1 for part in self.parts)
            raise ZooError(
                f"The mask {self.name!r} has {size} flags, but the action space "
                f"{actions.space} needs {needed}: one for each value of each discrete "
                f"component.{' A table by an earlier choice needs depends_on.' * has_table}"
            )
        if len(self.parts) == 1:
            if len(discrete) > 1 and (keys := unsorted_keys(actions.space)):
                raise ZooError(
                    f"The mask {self.name!r} is flat, but RLlib lays out the actions {keys} in "
                    f"the order {sorted(keys)}. Make the mask a Dict with the actions' keys, or "
                    "put both the action space and the mask in sorted order."
                )
            return
        # The right total can hide parts that are misnamed or swapped.
        for action in discrete:
            path = (*self.path, *action.path)
            inside = [part for part in self.parts if part.path[: len(path)] == path]
            given = [part.raw_size for part in inside]
            if given not in ([action.size], action.counts.tolist()):
                raise ZooError(
                    f"The mask {self.name!r} is not shaped like the action space "
                    f"{actions.space}: {path_name(path)!r} should hold {action.size} flags for "
                    f"{action.space}, but holds {given or 'none'}."
                )
            is_named = any(isinstance(key, str) for key in inside[0].path[len(path) :])
            if is_named and len(set(given)) < len(given):
                self.doubt = (
                    f"The components of {action.space} have no names, so it is ambiguous which "
                    f"of the masks {[part.name for part in inside]} is for which. Make them a "
                    "Tuple, in the components' order."
                )


def legal_flags(
    flags: Any,
    actions: ActionLayout,
    present: Mapping[int, Any],
    concatenate: Callable[[list[Any], int], Any] = np.concatenate,
) -> Any:
    """Clear the flag of each value that `present` rules out, or that leaves a later choice none.

    `flags` is an array or a tensor, with one for each logit of the choices.
    """
    tables, spans = {}, {}
    for index in sorted({*actions.linked, *present}):
        factor, start = actions.factors[index], actions.flag_starts[actions.choice_places[index]]
        spans[index] = slice(int(start), int(start) + factor.size)
        tables[index] = flags[..., spans[index]].reshape(
            *flags.shape[:-1], factor.rows, factor.width
        )
    for index, factor_flags in present.items():
        tables[index] = tables[index] & factor_flags[..., None, :]
    for index in reversed(actions.linked):
        if (parent := actions.factors[index].parent) is not None:
            tables[parent] = tables[parent] & tables[index].any(-1)[..., None, :]
    pieces, end = [], 0
    for index, span in spans.items():
        table = tables[index].reshape(*flags.shape[:-1], span.stop - span.start)
        pieces += [flags[..., end : span.start], table]
        end = span.stop
    return concatenate([*pieces, flags[..., end:]], -1) if pieces else flags


def leaves_an_action(
    flags: NDArray[np.bool_], actions: ActionLayout, present: Mapping[int, Any] | None = None
) -> NDArray[np.bool_]:
    """Return, for each choice, whether one observation leaves it a value, or it needs none."""
    legal = legal_flags(flags, actions, present or {})
    return np.logical_or.reduceat(legal, actions.flag_starts[:-1]) | actions.may_be_empty


def find_dependences(mask: Space, actions: ActionLayout) -> dict[str | int, str | int]:
    """Return the `depends_on` that a mask implies by having a row for each earlier value."""
    widths = {
        name: factor.width
        for name, factor in zip(actions.names, actions.factors, strict=True)
        if factor.is_choice
    }
    found: dict[str | int, str | int] = {}
    for part in parts_of(mask):
        name = part.name.removesuffix(f"/{ROWS}")
        if name in widths and part.raw_size > widths[name]:
            rows = part.raw_size / widths[name]
            earlier = [other for other, width in widths.items() if width == rows and other != name]
            if len(earlier) != 1:
                raise ZooError(
                    f"The mask of {name!r} has {rows:g} rows, which does not show which of the "
                    f"choices {widths} it depends on. `zoo eval` takes that from a trained model."
                )
            found[name] = earlier[0]
    return found


def mask_entries(space: Space, key: str | None) -> dict[Path, Space]:
    """Return the entries, at any depth, whose key or whole path is the mask's."""
    key = key or DEFAULT_MASK_KEY
    return {
        path: child for path, child in walk(space) if path and key in (path[-1], path_name(path))
    }


def find_mask(space: Space, key: str | None, actions: ActionLayout) -> Mask | None:
    """Find the observation's mask. With a `key` it must be there; `action_mask` only may be."""
    entries = mask_entries(space, key)
    if not entries:
        if key is None:
            return None
        keys = [path_name(path) for path, _ in walk(space) if path]
        has = f"its keys are {keys}" if keys else f"it is {space}, not a Dict"
        raise ZooError(
            f"The observation has no mask {key!r}: {has}. Add that entry to a Dict observation, "
            "or set `mask_key` to the key that holds the mask. zoo.wrappers.MaskFromEnv takes "
            "one from the environment's info, and calls it 'action_mask': leave out `mask_key` "
            "then."
        )
    depth = min(map(len, entries))
    outermost = [path for path in entries if len(path) == depth]
    if len(outermost) > 1:
        raise ZooError(
            f"The observation has several masks: {[path_name(path) for path in outermost]}. "
            "Set `mask_key` to the one that limits this agent's actions."
        )
    return Mask(outermost[0], entries[outermost[0]], actions)
