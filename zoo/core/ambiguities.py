"""Settles what a new model's spaces leave open, or asks. A stored model is never asked."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from ..spaces.flat_actions import action_name, period_of
from ..spaces.gates import has_large_threshold
from ..spaces.images import GuessedImage, layout_of, unstated_layout, unusual_images
from ..spaces.parts import Space, parts_of
from .network import Network
from .pointers import MANY
from .policy import Policy
from .side_effects import errors_only, random_state_kept
from .spec import ModelSpec


def open_options(network_class: type[Network], options: Mapping[str, Any]) -> set[str]:
    """Name the network's options that only the spaces can complete or approve."""
    is_open = {
        "layout": not isinstance(options.get("layout"), str),
        "points_to": "points_to" not in options,
        "action_per": options.get("action_per", True) is not None,
        "gate": has_large_threshold(options.get("gate")),
    }
    return {name for name in is_open.keys() & network_class.Options.types() if is_open[name]}


def settled_options(
    network_class: type[Network],
    observation_space: Space,
    action_space: Space,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the options that state what these leave open, or raise if only the user can say."""
    names = open_options(network_class, options)
    shapes = [part.raw_shape for part in parts_of(observation_space)]
    if all(layout_of(shape) == unstated_layout(shape) for shape in shapes):
        names.discard("layout")
    if not names:
        return {}
    try:
        with errors_only("zoo"), random_state_kept():
            parsed = network_class.Options.parse(options)
            policy = Policy(ModelSpec(network_class, parsed), observation_space, action_space)
    except ValueError:
        if options.get("action_per"):  # It ties the two spaces together, which are both known.
            raise
        return {}  # The real build reports it.
    network = policy.network
    if policy.gate:
        policy.gate.require_exact_threshold()
    layouts = _layouts(network) if "layout" in names else {}
    if "action_per" in names - options.keys():
        _require_no_blind_array(policy)
    if "points_to" in names:
        _require_no_blind_choice(policy)
    return {"layout": {**(options.get("layout") or {}), **layouts}} if layouts else {}


def _layouts(network: Network) -> dict[str, str]:
    layouts: dict[str, str] = {}
    for image in unusual_images(network.modules()):
        if not isinstance(image, GuessedImage):
            continue
        name, shape = image.part.name, image.part.raw_shape
        if (layout := layout_of(shape)) is None:
            first, middle, last = shape[-3:]
            raise ValueError(
                f"The layout of {name!r}, of the shape {shape}, is ambiguous. For a plane of "
                f"{first} x {middle} with {last} channels, give layout='channels_last'. For "
                f"{first} channels of {middle} x {last}, give layout='channels_first'."
            )
        layouts[name] = layout
    return layouts


def _unordered(network: Network) -> dict[str, tuple[int, ...]]:
    """Return the axes of each entry's tokens, where the network is blind to their order."""
    ordered = [x.table.entry for x in network.modules() if getattr(x, "sees_order", False)]  # type: ignore[union-attr]
    return {entry: grid for entry, grid in network.token_grids.items() if entry not in ordered}


def _require_no_blind_array(policy: Policy) -> None:
    """Ask about an array of the action that has the count or the shape of an entry's tokens."""
    pointing = [policy.actions.owners[index].path for index in policy.layout.pointers]
    for part, (entry, grid) in product(
        policy.actions.given_parts, _unordered(policy.network).items()
    ):
        tokens, shape = math.prod(grid), part.raw_shape
        fits = shape[:1] == (tokens,) or shape[: len(grid)] == grid
        period = period_of(part.counts.tolist())  # A flat array may repeat one unit's choices.
        fits = fits or (period > 1 and period * tokens == part.raw_size)
        if fits and tokens > 1 and part.path not in pointing:
            action_per = {part.name: entry} if part.path else entry
            raise ValueError(
                f"It is ambiguous whether {action_name(part)!r}, of the shape "
                f"{list(shape)}, has an action for each of the {tokens} things in {entry!r}. If it "
                f"does, give action_per={action_per!r}: without that, the model is blind to their "
                "order, and cannot tell them apart. If its numbers stand for something else, give "
                "action_per=None."
            )


def _require_no_blind_choice(policy: Policy) -> None:
    """Ask about a choice that has a value for each token. Among many, one more may be a pass."""
    actions = policy.actions
    for index, (entry, grid) in product(actions.choice_places, _unordered(policy.network).items()):
        action, width, tokens = actions.names[index], actions.factors[index].width, math.prod(grid)
        fits = width == tokens > 1 or (width == tokens + 1 and tokens >= MANY)
        if fits and not actions.is_per_token[index]:
            points_to = entry if action == "action" else {action: entry}
            raise ValueError(
                f"It is ambiguous whether {action!r} chooses among the {tokens} things in "
                f"{entry!r}. If it does, give points_to={points_to!r}: without that, the model is "
                "blind to their order, and cannot pick one. If its values stand for something "
                "else, give points_to=None."
            )
