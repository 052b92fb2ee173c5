"""When a step needs a decision, and what is done when it needs none."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..suggestions import suggest
from .errors import ZooError
from .parts import Part, Path, Space, parts_of, path_name
from .presence import RowFlags, flags_from_pad

GateSpec = Mapping[str, Any] | Callable[[Any], Any]

FILTER_ADVICE = (
    "The gate would then read normalised numbers. Remove the filter. In torch, the option "
    "normalize_observations=True leaves the gate its raw values."
)
MEND_OBSERVATIONS = (
    "Mend the environment, or replace such values with gymnasium.wrappers.TransformObservation."
)
_EXAMPLE = "as in: lambda obs: obs[:, 0] > 0.9 for a vector, or obs[KEY][:, 0] > 0.9 for a Dict"
_KEYS = ("key", "index", "above")
# From here on, float32 lacks some whole numbers.
_FLOAT32_LIMIT = 2**24
_INT64 = np.iinfo(np.int64)


def require_gate_form(spec: Any) -> None:
    """Check the option `gate`, as far as that is possible without the spaces."""
    if callable(spec):
        return
    if not isinstance(spec, Mapping):
        raise ZooError(f"A gate is a dict, such as {{'above': 0.9}}, or a function, not {spec!r}.")
    for key in spec:
        if key not in _KEYS:
            raise ZooError(
                f"The gate has an unknown key {key!r}. {suggest(key, _KEYS)} For any other "
                "condition, give a function."
            )
    if not isinstance(spec.get("above"), Real) or math.isnan(spec["above"]):
        raise ZooError(f"The gate needs a number as 'above', not {spec.get('above')!r}.")


def nan_in_gate(path: Path) -> str:
    """Return the error's message for a NaN that the gate reads in this entry."""
    return f"The gate reads NaN in {path_name(path)!r}. {MEND_OBSERVATIONS}"


def has_large_threshold(spec: Any) -> bool:
    """Return whether a gate's threshold lies where float32 cannot tell whole numbers apart."""
    above = spec.get("above") if isinstance(spec, Mapping) else None
    return isinstance(above, Real) and _FLOAT32_LIMIT <= abs(float(above)) < math.inf


class Gate:
    """Tells which steps need a decision: by the user's `function`, or a threshold on a `part`."""

    present: RowFlags | None = None
    """Where the part is a list or a table, only the rows that exist can open the gate."""
    reads_float64 = False
    """Whether it sits before RLlib, which rounds every float to float32."""

    def __init__(self, spec: GateSpec, space: Space, hidden: Sequence[str] = ()) -> None:
        require_gate_form(spec)
        self.spec = spec
        self._hidden = hidden
        self.is_held_open = False
        """For a tool that has to see the actor run."""
        self.function = None if isinstance(spec, Mapping) else spec
        if isinstance(spec, Mapping):
            self.part = _find_part(space, spec.get("key"))
            self.above = float(spec["above"])
            self.elements = _find_elements(self.part, spec.get("index"))
            self.present = flags_from_pad(self.part, parts_of(space))

    def call(self, observations: Any) -> Any:
        """Call the function on a batch, less the entries that only the critic may see."""
        assert self.function is not None
        try:
            return self.function(self._visible(observations, ""))
        except Exception as error:
            error.add_note(
                "A gate gets a batch of observations as tensors, without any critic_keys, and "
                f"gives one boolean a row, {_EXAMPLE}."
            )
            raise

    def _visible(self, value: Any, prefix: str) -> Any:
        if not (self._hidden and isinstance(value, Mapping)):
            return value
        shown = [key for key in value if f"{prefix}{key}" not in self._hidden]
        return {key: self._visible(value[key], f"{prefix}{key}/") for key in shown}

    @cached_property
    def opening_slots(self) -> NDArray[np.bool_]:
        """The places in a categorical part's one-hot vector whose value opens the gate."""
        owners, values = self.part.one_hot_slots
        is_watched = (self.elements.start <= owners) & (owners < self.elements.stop)
        return is_watched & (values > self.above_as_integer)

    @cached_property
    def above_as_integer(self) -> int:
        """The int64 that a whole number must exceed, which unlike a float is exact."""
        assert isinstance(self.spec, Mapping)
        return math.floor(min(max(self.spec["above"], _INT64.min), _INT64.max))

    @cached_property
    def above_as_float32(self) -> float:
        """The number that a float32 must exceed."""
        if not has_large_threshold(self.spec):
            return self.above  # It is rounded as the values are, so 0.1 is not above 0.1.
        with np.errstate(over="ignore"):
            nearest = np.float32(self.above)
        return float(np.nextafter(nearest, -np.inf) if float(nearest) > self.above else nearest)

    @cached_property
    def reads_integers(self) -> bool:
        """Whether the threshold is on an entry that is declared to hold whole numbers."""
        return not np.issubdtype(self.part.space.dtype, np.floating)

    def require_exact_threshold(self) -> None:
        """Refuse a threshold that RLlib's rounding of float64 would move by a whole unit."""
        if has_large_threshold(self.spec) and self.part.space.dtype == np.float64:
            self._refuse_rounding(
                "RLlib rounds float64 to float32",
                "Declare the entry as int64, or subtract a constant from it in the environment.",
            )

    def require_exact_on_floats(self) -> None:
        """Refuse a large threshold on whole numbers that have arrived as floats."""
        if self.reads_integers and has_large_threshold(self.spec):
            self._refuse_rounding(
                "the entry reaches the model as float32",
                "Have the environment give integers. On the old stack, set the model with "
                "zoo.configure(config, name), which switches off RLlib's preprocessor.",
            )

    def _refuse_rounding(self, cause: str, advice: str) -> None:
        raise ZooError(
            f"The gate cannot open exactly above {self.above:,} in {self.part.name!r}: {cause}, "
            f"which cannot tell whole numbers beyond {_FLOAT32_LIMIT:,} apart. {advice}"
        )

    def require_one_flag_a_row(self, shape: list[Any], is_boolean: bool, rows: Any) -> None:
        if len(shape) != 1 or not is_boolean or (None not in (rows, *shape) and shape != [rows]):
            raise ZooError(
                f"The gate must give one boolean for each of the batch's {rows} observations, and "
                f"gave {'booleans' if is_boolean else 'numbers'} of shape {shape}. Keep the first "
                f"axis, {_EXAMPLE}."
            )


def idle_action_in(space: Space, given: Any) -> Any:
    """Return the option `idle_action` as a member of the action space."""
    if given is None and not isinstance(space, spaces.Discrete):
        raise ZooError(f"A gate over the actions {space} needs `idle_action`: give one of them.")
    try:
        return _as_member(space, space.start if given is None else given)  # type: ignore[attr-defined]
    except (LookupError, TypeError, ValueError):
        raise ZooError(
            f"idle_action={given!r} is not in the action space {space}. Give it in the "
            "environment's units."
        ) from None


def _as_member(space: Space, value: Any) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(value) != len(space):
        raise ValueError
    if isinstance(space, spaces.Dict):
        return {key: _as_member(child, value[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_as_member(child, value[index]) for index, child in enumerate(space))
    array = np.broadcast_to(value, space.shape or ())
    member = array.astype(space.dtype)
    if member not in space or not np.allclose(member, array):
        raise ValueError
    return member[()] if isinstance(space, spaces.Discrete) else member


def _find_part(space: Space, key: Any) -> Part:
    parts = {part.name: part for part in parts_of(space)}
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        if key is not None:
            raise ZooError(f"The gate reads {key!r}, but {space} has no entries: leave out 'key'.")
        return Part((), space)
    if key is None:
        raise ZooError(f"The gate needs a 'key'. The observation has: {', '.join(parts)}.")
    if str(key) not in parts:
        raise ZooError(f"The gate reads {key!r}, which is no entry. {suggest(key, parts)}")
    return parts[str(key)]


def _find_elements(part: Part, index: Any) -> slice:
    """Return the slice of the flattened part that an index along its leading axes selects."""
    places = np.arange(part.raw_size).reshape(part.raw_shape)
    indices = () if index is None else tuple(index) if isinstance(index, list | tuple) else (index,)
    try:
        if not all(isinstance(number, Integral) for number in indices):
            raise IndexError
        chosen = np.ravel(places[indices])
    except IndexError:
        raise ZooError(
            f"The gate's index {index!r} is outside {part.name!r}, of shape "
            f"{list(part.raw_shape)}. A list has one index for each axis."
        ) from None
    return slice(int(chosen[0]), int(chosen[-1]) + 1)
