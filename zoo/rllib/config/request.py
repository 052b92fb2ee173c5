"""What one call of `zoo.configure` asks for."""

import io
import logging
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeVar

from gymnasium import Space

from ... import registry
from ...core.network import Network
from ...core.options import fits, plain
from ..common.adapter import Adapter
from ..common.algorithms import features_of, require_supported
from ..common.kinds import is_modelv2_class, is_users
from ..common.model_config import refuse_memory_wrappers
from ..default_stack.own_modules import is_own_module_class
from ..old_stack.catalog import model_class_of
from ..policies.opening import Snapshots
from .searches import refuse_searches, searched

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Model(NamedTuple):
    """A registered network under its name, or a user's own ModelV2 or RLModule."""

    name: str
    cls: Any

    @property
    def is_network(self) -> bool:
        return issubclass(self.cls, Network)

    @property
    def is_own_module(self) -> bool:
        return is_own_module_class(self.cls)

    @property
    def is_modelv2(self) -> bool:
        return not (self.is_network or self.is_own_module)


def find_model(given: Any) -> Model:
    """Return the model that a name, a `custom_model` string or a user's class stands for."""
    if is_own_module_class(given):
        return Model(given.__name__, given)
    if isinstance(given, str) and given not in registry.networks:
        given = model_class_of({"custom_model": given})
    if isinstance(given, type) and is_modelv2_class(given):
        if not issubclass(given, Adapter) or any(map(is_users, given.__mro__[:-1])):
            return Model(given.__name__, given)
        given = min(
            name for name, network in registry.networks.items() if network is given.network_class
        )
    try:
        return Model(given, registry.lookup(given))
    except (TypeError, ValueError) as error:
        advice = "A ModelV2 goes by its class, or a name that RLlib knows."
        raise type(error)(f"{error} {advice}") from None


class Cache:
    """Keeps what is slow to find out, so that applying a request again costs little."""

    def __init__(self) -> None:
        self._results: dict[Any, Any] = {}

    def get(self, inputs: Any, compute: Callable[[], T]) -> T:
        """Return the result for these inputs or a copy of them, and compute it only once."""
        key = _Fingerprint.of(inputs)
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def warn(self, message: str) -> None:
        """Log a warning, unless it has been logged before."""
        self.get(message, lambda: logger.warning("%s", message))

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


class _Fingerprint(pickle.Pickler):
    """Gives a value and its deep copy the same key, even if they hold arrays or have no `==`."""

    code: list[Any]

    @classmethod
    def of(cls, value: Any) -> Any:
        pickler = cls(data := io.BytesIO())
        pickler.code = []
        try:
            pickler.dump(value)
        except Exception:  # Nothing then shows that it is unchanged.
            return object()
        return data.getvalue(), *pickler.code

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            self.code.append(value)
            return len(self.code)
        return repr(value) if isinstance(value, Space) else None  # Not its random state.


@dataclass(frozen=True, eq=False)
class ModelRequest:
    """The arguments of one call. It never changes, so all copies of a config share it."""

    model: Model | None
    """None stands for the config's `custom_model`, or for the search."""
    options: dict[str, Any]
    module_id: str | None = None
    weights: Snapshots | None = None
    """Those of each policy of the source, as they were at the call."""
    search: Any = None
    """Tune's search space over the model's name, as it was given."""
    candidates: Mapping[Any, Model] = field(default_factory=dict)
    """The model for each value of the search."""
    cache: Cache = field(default_factory=Cache)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def variants(self) -> dict[Any, Self]:
        """Return a request for each value of the search, or else this one under None."""
        return {value: self._for(model) for value, model in self.candidates.items()} or {None: self}

    def _for(self, model: Model) -> Self:
        """Leave out the options that only other candidates have. A misspelt one stays."""
        networks = [other.cls for other in self.candidates.values() if other.is_network]
        others = {name for network in networks for name in network.Options.types()}
        if model.is_network:
            options_class = model.cls.Options
            others -= options_class.usable(self.options)
        options = {name: value for name, value in self.options.items() if name not in others}
        return replace(self, model=model, options=options)

    def fetched(self, network_class: type[Network], options: dict[str, Any]) -> dict[str, Any]:
        """Return the options that name a pretrained encoder, with its description added."""
        fixed = {name: options[name] for name in sorted(options.keys() - searched(options))}

        def fetch() -> dict[str, Any]:
            described = network_class.with_fetched(fixed)
            return {name: x for name, x in described.items() if x is not fixed.get(name)}

        return self.cache.get(("fetch", network_class, fixed), fetch)

    def check(self, algorithm: str) -> None:
        """Refuse the arguments that are wrong whatever the config's settings turn out to be."""
        refuse_searches(self.options)
        if self.model is None or self.model.is_own_module:
            return
        if self.model.is_modelv2:
            require_supported(algorithm, "default", {"modelv2"})
            return
        network_class, options = self.model.cls, self.options
        types = network_class.Options.types()
        if not all(name in types and fits(plain(options[name]), types[name]) for name in options):
            refuse_memory_wrappers(options)
            network_class.Options.parse(options)  # Its error names the option.
        self.fetched(network_class, options)
        features: set[str] = set()
        with suppress(ValueError):  # The config may supply an option that these need beside them.
            parsed = network_class.Options.parse(options)
            features = features_of(network_class, parsed, options)
        require_supported(algorithm, "default", features)
