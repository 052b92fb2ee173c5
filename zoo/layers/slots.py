"""An option that chooses a layer: by name, by class, or by a dict of "kind" and settings."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch import nn


@dataclass(frozen=True)
class Slot:
    """Reads and checks the choices for one place in a tower. `kinds` has the classes by name."""

    kinds: Mapping[str, type[nn.Module]]

    def read(self, choice: Any) -> tuple[Any, dict[str, Any]]:
        """Return the chosen class, and the settings that were given for it."""
        settings = dict(choice) if isinstance(choice, Mapping) else {"kind": choice}
        kind = settings.pop("kind", None)
        return self.kinds.get(kind, kind) if isinstance(kind, str) else kind, settings

    def name_of(self, kind: type) -> str:
        """Return the name by which a user knows this class."""
        return next((name for name, known in self.kinds.items() if known is kind), kind.__name__)

    def check(self, choice: Any, label: str, arguments: list[str]) -> None:
        """Raise a ValueError unless the choice names a class that takes its settings.

        `label` starts the message. `arguments` names what the class gets before its settings.
        """
        kind, settings = self.read(choice)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            fault = "has no 'kind'" if kind is None else f"has the unknown kind {kind!r:.40}"
            raise ValueError(
                f"{label} {fault}. Give one of {', '.join(self.kinds)}, a subclass of nn.Module "
                "and not an instance, or a dict with that as its 'kind'."
            )
        signature = inspect.signature(kind)
        try:
            signature.bind(*arguments, **settings)
        except TypeError as error:
            known = [*signature.parameters][len(arguments) :]
            raise ValueError(
                f"{label} does not fit {self.name_of(kind)}: {error}. That takes "
                f"{' and '.join(arguments)}, and then these options: {', '.join(known) or 'none'}."
            ) from None
        if kind not in self.kinds.values():
            return
        for name, value in settings.items():
            annotation = signature.parameters[name].annotation
            try:
                TypeAdapter(annotation).validate_python(value, strict=True)
            except ValidationError as error:
                raise ValueError(
                    f"{label} has the bad option {name}={value!r}. {error.errors()[0]['msg']}"
                ) from None
