"""Settles what a new model's spaces leave open, or asks. A stored model is never asked."""

from collections.abc import Mapping
from typing import Any

from ..spaces.gates import has_large_threshold
from ..spaces.images import GuessedImage, layout_of, unstated_layout, unusual_images
from ..spaces.parts import Space, parts_of
from .network import Network
from .policy import Policy
from .side_effects import errors_only, random_state_kept
from .spec import ModelSpec


def open_options(network_class: type[Network], options: Mapping[str, Any]) -> set[str]:
    """Name the network's options that only the spaces can complete or approve."""
    is_open = {
        "layout": not isinstance(options.get("layout"), str),
        "points_to": "points_to" not in options,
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
    except ValueError:  # The real build reports it.
        return {}
    network = policy.network
    if policy.gate:
        policy.gate.require_exact_threshold()
    layouts = _layouts(network) if "layout" in names else {}
    if "points_to" in names:
        _require_no_blind_choice(network)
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


def _require_no_blind_choice(network: Network) -> None:
    ordered = [x.table.entry for x in network.modules() if getattr(x, "sees_order", False)]  # type: ignore[union-attr]
    blind = [choice for choice in network._row_choices if choice.entry not in ordered]
    if not blind:
        return
    action, entry, tokens = blind[0]
    points_to = entry if action == "action" else {action: entry}
    raise ValueError(
        f"It is ambiguous whether {action!r} chooses among the {tokens} things in {entry!r}. If "
        f"it does, give points_to={points_to!r}: without that, the model is blind to their "
        "order, and cannot pick one. If its values stand for something else, give points_to=None."
    )
