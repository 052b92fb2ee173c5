"""The options that every network has, and how options are checked against their types."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Annotated, Any, Literal, Self, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, PositiveInt, TypeAdapter, ValidationError

from ..spaces.actions import LOG_STD_LIMIT, DependsOn
from ..spaces.gates import GateSpec, require_gate_form
from ..suggestions import suggest
from .distribution import DISTRIBUTIONS
from .factors import FactorDistribution, Gaussian

_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)

_OF_OTHER_MODELS = {
    "points_to": "The models that point are zoo_set, zoo_graph, zoo_board and zoo_auto.",
    "action_per": "It is for zoo_set, zoo_graph, zoo_board and zoo_auto, which have tokens.",
    "present": "It is zoo_set's and zoo_graph's. Under zoo_auto, it goes into `encoders`.",
    "memory": "It is for the models that have no memory of their own. To give it to a network "
    "of yours, derive its Options from zoo.MemoryOptions.",
    "trunk": "zoo_auto has it, over any of the other models' encoders.",
}

# Up to release 0.2.0 the zoo lacked these, or did not act on one that a user's class declared. A
# model with `ignore_redeclared` keeps that rule, and the zoo acts on the value here instead.
_ONCE_REDECLARABLE = {
    "normalize_observations": False,
    "depends_on": None,
    "action_distribution": "gaussian",
    "memory": None,
    "normalize_values": False,
    "log_std_init": 0.0,
    "action_per": None,
}

PointsTo = str | Mapping[str | int, str]
PerToken = PositiveInt | Mapping[str | int, PositiveInt]


def _require_distribution(name: str) -> None:
    if name not in DISTRIBUTIONS:
        raise ValueError(suggest(name, DISTRIBUTIONS))


@dataclass(kw_only=True)
class Options:
    """The options of every network. A network's nested `Options` dataclass extends this one.

    A field's metadata may have "was", its value in a model that was stored without it, and
    "needs", another option without which it has no use.
    """

    freeze: str | Sequence[str] | None = None
    """The layers that do not train: "hidden" for all but the heads, a glob, or a list of globs."""
    mask_key: str | None = None
    """The observation entry that holds the action mask, if it is not "action_mask"."""
    sort_masks: bool = field(default=False, metadata={"was": True})
    """Whether a `MultiDiscrete` may take a `Dict` of masks of one size, in sorted order."""
    free_log_std: bool = False
    """Whether a Gaussian's log-stds are parameters, and not outputs. All are clamped to ±20."""
    vf_share_layers: bool = False
    """Whether one tower serves both the actor and the critic."""
    max_seq_len: PositiveInt = 20
    """For a model with memory, the number of steps that gradients flow back through."""
    critic_keys: Sequence[str] = ()
    """The observation entries that only the critic sees."""
    gate: GateSpec | None = None
    """The condition under which a step needs a decision."""
    idle_action: Any = None
    """The action while the gate is shut. It is 0 for a `Discrete`, and otherwise required."""
    normalize_actions: bool = True
    """A copy of RLlib's setting of this name, which `zoo.configure` fills in."""
    normalize_observations: bool | str | Sequence[str] = False
    """Whether to standardise the inputs by running statistics, or which entries. Torch only."""
    normalize_raw_images: bool = field(default=True, metadata={"was": False})
    """Whether a raw image with values above 10 is normalised too, or else scaled by its CNN."""
    action_distribution: Annotated[str, AfterValidator(_require_distribution)] = "gaussian"
    """How a `Box` action is drawn: "gaussian", or "beta" to stay inside its bounds. Torch only."""
    depends_on: DependsOn | None = None
    """By action part, the part that is drawn before it. Torch only."""
    normalize_values: bool = False
    """Whether the critic learns in standardised units. `zoo.configure` sets it under PPO."""
    log_std_init: Annotated[float, Field(gt=-LOG_STD_LIMIT, lt=LOG_STD_LIMIT)] = 0.0
    """Where a new Gaussian's log-stds start. A lower value explores less. Torch only."""
    ignore_redeclared: bool = field(default=False, metadata={"was": True})
    """Whether the zoo passes over an option that your own class declares under one of its names."""

    def __post_init__(self) -> None:
        if self.gate is not None:
            require_gate_form(self.gate)
        for name, hint in self.types().items():
            value = plain(getattr(self, name))
            _check_type(name, value, hint)
            setattr(self, name, value)
        if unused := sorted(self.unused(vars(self))):
            needed = self.__dataclass_fields__[unused[0]].metadata["needs"]
            raise ValueError(f"The option {unused[0]} is for a {needed}: set `{needed}`.")
        if vars(self).get("ignore_redeclared"):  # It stays set only where it has an effect.
            self.ignore_redeclared = any(map(self._is_redeclared, _ONCE_REDECLARABLE))
        for name in _ONCE_REDECLARABLE.keys() & Options.types():
            if self._is_redeclared(name) and not fits(self.acted_on(name), Options.types()[name]):
                raise ValueError(
                    f"The zoo acts on the option {name}, and cannot take {getattr(self, name)!r}. "
                    "Rename your own option of that name, or give ignore_redeclared=True."
                )
        if self.gate is None and self.idle_action is not None:
            raise ValueError("idle_action is what is done while the gate is shut: give `gate` too.")
        if self.critic_keys and self.vf_share_layers:
            raise ValueError("critic_keys needs a separate critic: remove vf_share_layers=True.")

    def acted_on(self, name: str) -> Any:
        """Return the value of one of `_ONCE_REDECLARABLE` that the zoo acts on."""
        # Options that were stored with their class, by 0.1.0 or 0.2.0, lack the field.
        if vars(self).get("ignore_redeclared", True) and self._is_redeclared(name):
            return _ONCE_REDECLARABLE[name]
        return getattr(self, name)

    @classmethod
    def _is_redeclared(cls, name: str) -> bool:
        """Return whether a user's class has declared an option of this name."""
        declarers = [base for base in cls.__mro__ if name in inspect.get_annotations(base)]
        return bool(declarers) and not declarers[0].__module__.startswith("zoo.")

    def entries_to_normalize(self) -> bool | Sequence[str]:
        """Return the entries that get a normaliser, or whether all that suit one do."""
        return as_entries(self.acted_on("normalize_observations"))

    def box_distribution(self) -> type[FactorDistribution]:
        """Return the class that `action_distribution` names."""
        return DISTRIBUTIONS[self.acted_on("action_distribution")]

    def action_settings(self) -> dict[str, Any]:
        """Return the keywords of an `ActionLayout`. Each is None where RLlib's own way serves."""
        distribution = self.box_distribution()
        return {
            "depends_on": self.acted_on("depends_on"),
            "distribution": None if distribution is Gaussian else distribution,
        }

    def needs_own_distribution(self) -> bool:
        """Return whether RLlib's action distributions cannot read this model's outputs."""
        return any(self.action_settings().values())

    def pointing(self) -> tuple[PointsTo, PerToken] | None:
        """Return `points_to` and `actions_per_token`, if any action points."""
        return None

    def memory_choice(self) -> dict[str, Any] | None:
        """Return the class and the settings of the memory that is to end each tower, if any."""
        return None

    def names_entries(self) -> bool:
        """Return whether `zoo.configure` has to check these options against the spaces."""
        return not isinstance(self.entries_to_normalize(), bool) or self.needs_own_distribution()

    @classmethod
    def has_zoos_default(cls, name: str) -> bool:
        """Return whether there is such an option, for which no user's class has its own default."""
        return name in cls.types() and not cls._is_redeclared(name)

    @classmethod
    def unused(cls, values: Mapping[str, Any]) -> set[str]:
        """Name the options that `values` changes, though it lacks the option that they need."""
        return {
            option.name
            for option in fields(cls)
            if (needed := option.metadata.get("needs"))
            and values.get(needed, getattr(cls, needed, None)) is None
            and plain(values.get(option.name, option.default)) != option.default
        }

    @classmethod
    def usable(cls, values: Mapping[str, Any]) -> set[str]:
        """Name the options that this model has, less those that have no use among `values`."""
        return cls.types().keys() - cls.unused(values)

    @classmethod
    def types(cls) -> dict[str, Any]:
        """Return each option's type, by name."""
        # Kept on the class: one defined in a script or a notebook reaches Ray's workers
        # without the imports that its annotations name.
        if "_types" not in vars(cls):
            hints = get_type_hints(cls, include_extras=True)
            cls._types = {option.name: hints[option.name] for option in fields(cls)}  # type: ignore[attr-defined]
        return vars(cls)["_types"]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the options, with a ValueError for a name that is unknown or missing."""
        for name in values:
            if name == "weights" and name not in cls.types():
                raise ValueError(
                    "`weights` is not an option of a model. Use zoo.configure(config, name, "
                    "weights=...), or zoo.transfer(source, model) once it is built."
                )
            if name not in cls.types():
                hint = _OF_OTHER_MODELS.get(name) or suggest(name, cls.types())
                raise ValueError(f"Unknown option {name!r}. {hint}")
        for option in fields(cls):
            required = option.default is MISSING and option.default_factory is MISSING
            if required and option.name not in values:
                raise ValueError(f"The option {option.name!r} has no default: give it a value.")
        if values.get("critic_keys"):
            values = {"vf_share_layers": False, **values}
        return cls(**values)


def as_entries(choice: bool | str | Sequence[str]) -> bool | Sequence[str]:
    """Put a single entry's name into a list."""
    return [choice] if isinstance(choice, str) else choice


def plain(value: Any) -> Any:
    """Turn NumPy values, which hyperparameter searches produce, into Python's own."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if type(value) in (list, tuple):
        return type(value)(plain(item) for item in value)
    return value


def fits(value: Any, hint: Any) -> bool:
    """Return whether an option of this type would take the value."""
    try:
        _check_type("", value, hint)
    except ValueError:
        return False
    return True


def _check_type(name: str, value: Any, hint: Any) -> None:
    try:
        # The list admits any hint: pydantic takes no config for a bare dataclass.
        TypeAdapter(list[hint], config=_STRICT).validate_python([value])
    except ValidationError as error:
        # Of a union's complaints, the deepest is about the member that the user meant.
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        if fault["type"] == "literal_error":
            reason = suggest(fault["input"], dict.fromkeys(_literals(hint)))
        elif fault["type"] == "sequence_str":
            reason = f"Give a list, such as {[value]}."
        elif fault["type"] == "value_error":
            reason = str(fault["ctx"]["error"])
        else:
            reason = f"{fault['msg']}, not {fault['input']!r}."
        raise ValueError(f"Bad option {name}={value!r}. {reason}") from None


def _literals(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Literal:
        yield from get_args(hint)
    else:
        for argument in get_args(hint):
            yield from _literals(argument)
