"""What each part of a model's two spaces is for. It is worked out once, when the model is built."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..layers.graphs import Links
from ..layers.inputs import Inputs
from ..layers.tokens import presence
from ..spaces.errors import ZooError
from ..spaces.gates import Gate, idle_action_in
from ..spaces.images import images_in
from ..spaces.parts import IntegerPart, Part, Space, observation_parts
from ..spaces.presence import flags_in_tables
from ..spaces.previous import previous_columns, previous_parts
from ..spaces.ranges import Range, flag_range, index_range
from ..spaces.tables import tables_in
from .actions import Actions
from .network import Network
from .options import Options
from .pointers import PointerHead
from .spec import ModelSpec
from .token_actions import TokenActions

# Beyond this, the values of an image that no encoder scales are too large for a network.
LARGEST_RAW_PIXEL = 10.0


class Role(Enum):
    """What a network takes one of its inputs for."""

    PREVIOUS = auto()
    """The previous action or reward."""
    INDICES = auto()
    """Whole numbers to look up."""
    CATEGORIES = auto()
    """One-hot vectors."""
    FLAGS = auto()
    LINKS = auto()
    """What is joined to what in a graph."""
    PIXELS = auto()
    """An image that its encoder scales."""
    IMAGE = auto()
    """An image that the network gets as it is."""
    AMOUNTS = auto()


def network_inputs(spec: ModelSpec, observation_space: Space, actions: Actions) -> Inputs:
    """Return what the network reads: the observation less its mask, and any previous step."""
    mask, reads_integers = actions.mask, spec.network_class.reads_integers
    parts = [x for x in observation_parts(observation_space) if not (mask and mask.holds(x.path))]
    _require_distinct(Inputs(parts), observation_space)
    parts = [replace(x, is_scaled=True) if _needs_scaling(x, spec.options) else x for x in parts]
    parts = [IntegerPart(x.path, x.space) if reads_integers(x, spec.options) else x for x in parts]
    previous = previous_parts(previous_columns(spec.options, actions.space), actions)
    return Inputs([*parts, *previous], actions.space)


class Layout:
    """The two spaces as one network reads them. Its layers declare their tables and images."""

    def __init__(self, network: Network, observation_space: Space, actions: Actions) -> None:
        options, layers = network.options, [*network.modules()]
        self.actions, self.inputs = actions, network.inputs
        self.observation_parts = observation_parts(observation_space)
        """With the mask's, which are no inputs."""
        self.previous_columns = previous_columns(options, actions.space)
        self.tables = tables_in(layers)
        self.links = [layer for layer in layers if isinstance(layer, Links)]
        self.roles = self._find_roles(layers)
        """Each input's, by name."""
        self.critic_only = {x.name for x in self.inputs} - {x.name for x in network.actor_inputs}
        """The names of the inputs that the actor does not see."""
        self.critic_paths = {
            x.path for x in self.inputs if x.name in self.critic_only and not x.is_previous
        }
        """Their places in the observation."""
        self.row_flags = [table.present for table in self.tables if table.present]
        self.float_parts = [part for part in self.inputs if self._can_hold_nan(part)]
        self.ranges = self._find_ranges()
        """What each entry may hold that is read as indices or as flags."""

        head = network.policy_head
        spans = head.spans if isinstance(head, PointerHead) else []
        self.pointers = {
            index: factor_spans for index, factor_spans in enumerate(spans) if factor_spans[0].entry
        }
        """By the index of each action factor that points: the spans of its values."""
        flags = {table.entry: table.present for table in self.tables}
        self.flagged_pointers = {
            index: (present, first.each)
            for index, (first, *_) in self.pointers.items()
            if (present := flags.get(first.entry or ""))
        }
        """For those whose tokens may be absent: their flags, and the values for each token."""

        self._token_actions = None
        if actions.per_token:
            self._token_actions = TokenActions(actions, network.token_grids, self.tables)

        self.gate = None
        if options.gate is not None:
            self.gate = self._checked(Gate(options.gate, observation_space, options.critic_keys))
            idle_action = idle_action_in(actions.space, options.idle_action)
            self.idle_logits = actions.logits_for(idle_action)

    def with_role(self, *roles: Role) -> list[Part]:
        return [part for part in self.inputs if self.roles[part.name] in roles]

    def constrained(
        self, scores: Tensor, observation: Any, x: dict[str, Tensor], if_huge: Callable[[], None]
    ) -> Tensor:
        """Return a head's outputs as logits that follow the mask, and heed which tokens exist."""
        logits = self.actions.constrained(scores, observation, self._present_actions(x), if_huge)
        if self._token_actions is None:
            return logits
        return self._token_actions.fix_idle(logits, observation, x)

    def _present_actions(self, x: dict[str, Tensor]) -> dict[int, Tensor]:
        """Return, by action factor, which values do not point to an absent token."""
        found = {}
        for index, (flags, each) in self.flagged_pointers.items():
            pointing = presence(flags, x).repeat_interleave(each, dim=-1)
            others = self.actions.factors[index].width - pointing.shape[-1]
            found[index] = nn.functional.pad(pointing, (0, others), value=True)
        return found

    def _find_roles(self, layers: list[nn.Module]) -> dict[str, Role]:
        images = {image.part.name for image in images_in(layers)}
        scaling = (layer for layer in layers if getattr(layer, "scales_any_image", False))
        scaled = {image.part.name for image in images_in(scaling)}
        flags = {table.present.name for table in self.tables if table.present}
        links = {part.name for table in self.tables if table.holds_links for part in table.parts}
        in_tables = {part.name for table in self.tables for part in table.parts}

        def role_of(part: Part) -> Role:
            if part.is_previous:
                return Role.PREVIOUS
            if isinstance(part, IntegerPart):
                return Role.INDICES
            if part.is_categorical:
                return Role.CATEGORIES
            if part.name in links:
                return Role.LINKS
            if part.name in flags or not part.is_amount:
                return Role.FLAGS
            has_scale = part.is_scaled or part.space.dtype == np.uint8
            if part.name in scaled or (part.name in images and has_scale):
                return Role.PIXELS
            if part.is_image or (part.name in images and part.has_range_of_pixels):
                holds_counts = part.name in in_tables and highest_value(part) > LARGEST_RAW_PIXEL
                return Role.AMOUNTS if holds_counts else Role.IMAGE
            return Role.AMOUNTS

        return {part.name: role_of(part) for part in self.inputs}

    def _can_hold_nan(self, part: Part) -> bool:
        """Return whether an input may be NaN. Environments give floats even for whole numbers."""
        is_whole = part.is_categorical or isinstance(part, IntegerPart)
        return not (is_whole or part.space.dtype == np.uint8)

    def _find_ranges(self) -> list[Range]:
        flags = [*self.row_flags]
        if mask := self.actions.mask:  # `read_mask` checks any other mask itself.
            flags += [part for part in mask.parts if part.is_categorical]
        ranges = [flag_range(part) for part in flags]
        ranges += [allowed for links in self.links for allowed in links.ranges()]
        for part in self.with_role(Role.CATEGORIES, Role.INDICES):
            ranges.append(index_range(part, flags_in_tables(part, self.tables)))
        by_name: dict[str, Range] = {}
        for allowed in ranges:
            by_name.setdefault(allowed.part.name, allowed)
        return [*by_name.values()]

    def _checked(self, gate: Gate) -> Gate:
        """Return the gate, with the flags of the table that it reads, if it may read that."""
        if gate.function is None:
            if gate.part.name in self.critic_only:
                raise ZooError(
                    f"The gate reads {gate.part.name!r}, which critic_keys hides from the actor. "
                    "Take it out of one of them."
                )
            gate.present = gate.present or flags_in_tables(gate.part, self.tables)
        return gate


def highest_value(part: Part) -> float:
    """Return the upper bound of a Box."""
    return float(part.space.high.max())  # type: ignore[attr-defined]


def has_large_pixels(part: Part) -> bool:
    """Return whether a part has the range of an image, up to 255, and holds no bytes."""
    is_raw = part.has_range_of_pixels and part.space.dtype != np.uint8
    return is_raw and highest_value(part) > LARGEST_RAW_PIXEL


def _needs_scaling(part: Part, options: Options) -> bool:
    entries = options.entries_to_normalize()
    is_normalized = entries if isinstance(entries, bool) else any(map(part.is_in, entries))
    # Options that were stored with their class, by 0.1.0 or 0.2.0, lack the field.
    may_scale = vars(options).get("normalize_raw_images", False)
    return may_scale and not is_normalized and has_large_pixels(part)


def _require_distinct(inputs: Inputs, space: Space) -> None:
    if not inputs.size:
        raise ZooError(
            f"The observation {space} leaves the network nothing to read: a mask is never an "
            "input. Add an entry that describes the state."
        )
    [(name, count)] = Counter(part.name for part in inputs).most_common(1)
    if count > 1:
        raise ZooError(f"Two observation entries have the path {name!r}: rename one of them.")
