"""A nested space as a flat list of parts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from .errors import ZooError
from .padding import needs_padding

Space = spaces.Space[Any]
Path = tuple[Any, ...]

# At this width a layer of 256 units has 8 GiB of weights, and a batch of 4,000 rows takes 125 GiB.
MOST_VALUES = 2**23
FEWER_INPUTS = (
    "With gymnasium.wrappers.TransformObservation, give an amount as a Box, and split an ID into "
    "the digits of a MultiDiscrete."
)


@dataclass(frozen=True)
class Part:
    """One array of a nested value: a Box, a MultiBinary, a Discrete or a MultiDiscrete."""

    path: Path
    space: Space
    is_previous: bool = False
    """Whether it is of the previous action or reward, and not of the observation."""
    is_scaled: bool = field(default=False, compare=False, kw_only=True)
    """Whether a CNN divides it by its upper bound, as it does bytes."""

    action_per = cast(str | None, None)
    """Of a previous action with numbers for each token: the tokens' entry."""

    @cached_property
    def name(self) -> str:
        # The mark keeps it apart from an observation entry that is called `prev_actions`.
        return "@" * self.is_previous + path_name(self.path)

    @cached_property
    def is_categorical(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def is_amount(self) -> bool:
        """Whether it holds measurements, and not flags or indices."""
        space = self.space
        if not isinstance(space, spaces.Box):
            return False
        is_whole = not np.issubdtype(space.dtype, np.floating)
        return not (is_whole and (space.low >= 0).all() and (space.high <= 1).all())

    @property
    def is_image(self) -> bool:
        """Whether its space says so: bytes on two axes or more, or the range of pixels on three."""
        if len(self.shape) < 3 or not isinstance(self.space, spaces.Box):
            return len(self.shape) > (1 if self.space.dtype == np.uint8 else 2)
        return self.has_range_of_pixels

    @property
    def has_range_of_pixels(self) -> bool:
        box = self.space
        return isinstance(box, spaces.Box) and bool(((box.low >= -1) & (box.high <= 255)).all())

    def is_table(self, axes: int = 1) -> bool:
        """Return whether it has several axes, and like things along the first `axes`."""
        rows = math.prod(self.raw_shape[:axes])
        counts = self.counts.reshape(rows, -1) if self.is_categorical else self.counts
        return len(self.raw_shape) > 1 and bool((counts == counts[:1]).all())

    def is_in(self, entry: str) -> bool:
        """Return whether it is this entry of the observation, or lies inside it."""
        return f"{self.name}/".startswith(f"{entry}/")

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How many values each component can take. Empty unless the part is categorical."""
        if isinstance(self.space, spaces.Discrete):
            return np.array([self.space.n], np.int64)
        if isinstance(self.space, spaces.MultiDiscrete):
            return self.space.nvec.ravel().astype(np.int64)
        return np.array([], np.int64)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The lowest value of each component. Empty unless the part is categorical."""
        return np.ravel(getattr(self.space, "start", [])).astype(np.int64)

    @cached_property
    def raw_shape(self) -> tuple[int, ...]:
        """The shape in which the environment gives it."""
        return tuple(self.space.shape or ())

    @property
    def raw_size(self) -> int:
        return math.prod(self.raw_shape)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape in which a network gets it: categorical parts are one-hot."""
        return (sum(self.counts.tolist()),) if self.is_categorical else self.raw_shape

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each component begins in the one-hot vector."""
        return self.counts.cumsum() - self.counts

    @cached_property
    def lasts(self) -> NDArray[np.int64]:
        """The highest value of each component. Empty unless the part is categorical."""
        return self.starts + self.counts - 1

    @cached_property
    def shifts(self) -> NDArray[np.int64]:
        """What to add to each component's value to get its place in the one-hot vector."""
        return self.offsets - self.starts

    @cached_property
    def one_hot_slots(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each place in the one-hot vector: its component, and the value that it stands for."""
        owners = np.repeat(np.arange(self.raw_size), self.counts)
        return owners, np.arange(len(owners)) + (self.starts - self.offsets)[owners]

    def is_encoded(self, batch_shape: Sequence[Any], batch_axes: int, is_float: bool) -> bool:
        """Return whether a batch has the network's shape. If not, it needs one-hot encoding."""
        shape = tuple(batch_shape[batch_axes:])
        # The old stack's preprocessor hands over categorical parts that are one-hot already.
        if shape == self.shape and (is_float or not self.is_categorical):
            return True
        if shape != self.raw_shape:
            expected = ", ".join(map(str, [*["batch", "time"][:batch_axes], *self.raw_shape]))
            raise ZooError(
                f"The input {self.name!r} has the shape {list(batch_shape)}, but its space "
                f"{self.space} calls for [{expected}]."
            )
        return False

    def pick(self, value: Any) -> Any:
        """Return this part of a nested value."""
        for key in self.path:
            value = value[key]
        return value


class IntegerPart(Part):
    """A part that a network gets as int64, counted from its lowest value, and not one-hot."""

    is_amount = is_image = False

    @cached_property
    def one_hot(self) -> Part:
        return Part(self.path, self.space)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.raw_shape

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        if isinstance(self.space, spaces.Box):
            return self.space.high.ravel().astype(np.int64) - self.starts + 1
        return self.one_hot.counts

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        if isinstance(self.space, spaces.Box):
            return self.space.low.ravel().astype(np.int64)
        return self.one_hot.starts


def path_name(path: Path) -> str:
    return "/".join(map(str, path)) if path else "observation"


def walk(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    """Yield the space and every space inside it, with Dict keys sorted as RLlib sorts them."""
    yield path, space
    if isinstance(space, spaces.Dict):
        for key in sorted(space.keys()):
            yield from walk(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space):
            yield from walk(child, (*path, index))


def parts_of(space: Space, path: Path = ()) -> list[Part]:
    return [
        Part(child_path, child)
        for child_path, child in walk(space, path)
        if not isinstance(child, spaces.Dict | spaces.Tuple)
    ]


def nest(space: Space, values: Iterable[Any]) -> Any:
    """Put one value for each of the space's parts into dicts and tuples like the space's."""
    rest = iter(values)
    if isinstance(space, spaces.Dict):
        found = {key: nest(space[key], rest) for key in sorted(space.keys())}
        return {key: found[key] for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(child, rest) for child in space)
    return next(rest)


def unsorted_keys(space: Space) -> list[Any]:
    """Return the keys of the first Dict in the space that is not sorted, if there is one."""
    for _, child in walk(space):
        if isinstance(child, spaces.Dict) and list(child.keys()) != sorted(child.keys()):
            return list(child.keys())
    return []


def observation_parts(space: Space) -> list[Part]:
    """Return the parts of an observation space, and refuse one that no network can read."""
    parts = parts_of(space)
    for part in parts:
        if not (part.is_categorical or isinstance(part.space, spaces.Box | spaces.MultiBinary)):
            fix = (
                "Wrap the environment in zoo.wrappers.Pad, which gives it one."
                if needs_padding(part.space)
                else "Encode it as a Box or drop it, with gymnasium.wrappers.TransformObservation."
            )
            raise ZooError(
                f"The observation entry {part.name!r} is a {type(part.space).__name__} space, "
                f"which has no fixed size. {fix} To drop a top-level entry, use "
                "gymnasium.wrappers.FilterObservation."
            )
        if part.is_categorical and part.size > MOST_VALUES:
            raise ZooError(
                f"The observation entry {part.name!r} would be {part.size:,} one-hot inputs, and "
                f"the limit is {MOST_VALUES:,}. {FEWER_INPUTS}"
            )
    return parts
