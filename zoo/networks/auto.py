"""An encoder for each entry of the observation, then dense layers, then any memory."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from gymnasium.spaces import Box
from pydantic import PositiveInt, TypeAdapter, ValidationError
from torch import Tensor, nn

from zoo import (
    AttentionMemory,
    BoardEncoder,
    ConvEncoder,
    Features,
    GraphEncoder,
    ImpalaEncoder,
    Inputs,
    Network,
    Part,
    PointingOptions,
    SetEncoder,
    Transformer,
)
from zoo.layers import (
    GRU,
    LSTM,
    ByEntry,
    Dense,
    Embedding,
    Flat,
    Pretrained,
    Series,
    TokenEncoder,
    activation_class,
    gather,
)

# One-hot, such a component would be twice as wide as its embedding.
_MANY_VALUES = 64
_LARGEST_TABLE = 2**23


class AutoNet(Network):
    """Encodes each entry as its space suggests, or as `encoders` says."""

    @dataclass(kw_only=True)
    class Options(PointingOptions, AttentionMemory.Options):
        encoders: Mapping[str, Any] | None = None
        memory: Literal["lstm", "gru", "attention"] | None = None
        lstm_cell_size: PositiveInt = 256

        def __post_init__(self) -> None:
            super().__post_init__()
            for entry, choice in (self.encoders or {}).items():
                require_known_choice(entry, choice)
            for name, value in vars(self).items() if not self.memory else ():
                if name.startswith(("lstm_", "attention_")) and value != getattr(type(self), name):
                    raise ValueError(f"The option {name} is for a memory: set `memory`.")

        def names_entries(self) -> bool:
            return bool(self.encoders) or super().names_entries()

    @classmethod
    def will_be_recurrent(cls, options: Any) -> bool:
        return options.memory is not None

    @classmethod
    def reads_integers(cls, part: Part, options: Any) -> bool:
        is_embedded = choice_for(part, options)[1] is Embedding
        return is_embedded and fits(Embedding, part)

    @classmethod
    def with_fetched(cls, options: dict[str, Any]) -> dict[str, Any]:
        checked = AutoNet.Options(encoders=options.get("encoders"))
        for entry, choice in (checked.encoders or {}).items():
            kind, settings = read_choice(choice)
            if kind is Pretrained and "description" not in settings:
                described = {**choice, "description": Pretrained.describe(settings["model"])}
                options = options | {"encoders": {**options["encoders"], entry: described}}
        return options

    def make_actor(self, inputs: Inputs) -> nn.Module:
        for entry in self.options.encoders or {}:
            self.inputs.entry(entry, "encoders")
        self.inputs.images(self.options.layout)  # Refuses a layout for an unknown entry.
        return (RecurrentTower if self.options.memory else AutoTower)(inputs, self.options)


class AutoTower(nn.Module):
    """The encoders that give tokens run last, with what the others found as their context."""

    is_repeatable = True

    def __init__(self, inputs: Inputs, options: AutoNet.Options) -> None:
        super().__init__()
        self.previous, observation = inputs.split(lambda part: part.is_previous)
        tables = [*token_encoders(observation, options)]
        _, others = observation.split(lambda part: any(own.reads(part) for own in tables))
        self.encoders, size, kinds = ByEntry(), self.previous.size, {}
        for entry, kind, settings, parts in entries_of(others, options):
            encoder = make_encoder(entry, kind, parts, defaults_for(kind, options) | settings)
            self.encoders.add(entry, encoder)
            size, kinds[entry] = size + measure(entry, encoder, parts), kind
        for own in tables:
            own.inform(others, size)
            self.encoders.add(own.table.entry, own)
            kinds[own.table.entry] = type(own)
        size += sum(own.size for own in tables)
        notes = (f"Encoder of {entry!r}: {kind_name(kind)}" for entry, kind in kinds.items())
        self.summary_note = "\n".join(notes)
        self.layers = nn.ModuleList()
        for width in options.fcnet_hiddens:
            self.layers.append(Dense(size, width))
            size = width
        self.size, self.activation = size, activation_class(options.fcnet_activation)()

    def forward(self, x: dict[str, Tensor]) -> Features:
        encoders = self.encoders.values()
        plain = [encoder(x) for encoder in encoders if not isinstance(encoder, TokenEncoder)]
        plain += [self.previous.flatten(x)] if self.previous else []
        known = gather(plain) if plain else None
        context = known and known.vector
        tables = [encoder(x, context) for encoder in encoders if isinstance(encoder, TokenEncoder)]
        vector, tokens = gather([known, *tables])
        for layer in self.layers:
            vector = self.activation(layer(vector))
        return Features(vector, tokens)


class RecurrentTower(AutoTower):
    is_repeatable = True

    def __init__(self, inputs: Inputs, options: AutoNet.Options) -> None:
        super().__init__(inputs, options)
        self.memory: LSTM | GRU | Transformer
        if options.memory == "attention":
            self.memory = Transformer(self.size, options)
        else:
            self.memory = (GRU if options.memory == "gru" else LSTM)(
                self.size, options.lstm_cell_size
            )

    def initial_state(self) -> dict[str, Tensor]:
        return self.memory.initial_state()

    def forward(  # type: ignore[override]
        self, x: dict[str, Tensor], state: dict[str, Tensor]
    ) -> tuple[Features, dict[str, Tensor]]:
        vector, tokens = super().forward(x)
        vector, state = self.memory(vector, state)
        return Features(vector, tokens), state


KINDS: dict[str, type[nn.Module]] = {
    "flat": Flat,
    "embedding": Embedding,
    "series": Series,
    "cnn": ConvEncoder,
    "impala": ImpalaEncoder,
    "pretrained": Pretrained,
    "set": SetEncoder,
    "graph": GraphEncoder,
    "board": BoardEncoder,
}
_NEEDS = {
    Embedding: f"a Discrete, a MultiDiscrete or a Box of at most {_LARGEST_TABLE:,} integers",
    Series: "a Box of [time] or [time, features]",
    ConvEncoder: "a Box of two or more axes",
    ImpalaEncoder: "a Box of two or more axes",
    Pretrained: "an image of 1 or 3 channels, with finite bounds",
}


def fits(kind: type, part: Part) -> bool:
    if kind is Embedding:
        space = part.space
        if isinstance(space, Box) and space.dtype.kind in "iu":  # type: ignore[union-attr]
            return int(space.high.max()) - int(space.low.min()) < _LARGEST_TABLE
        return part.is_categorical
    if kind is Series:
        return not part.is_categorical and len(part.shape) in (1, 2)
    if kind is Pretrained:
        return Pretrained.reads(part)
    return len(part.shape) >= 2


def token_encoders(inputs: Inputs, options: AutoNet.Options) -> Iterator[TokenEncoder]:
    """Each gets all inputs, since its flags or its edges may lie beside its entry."""
    named = options.encoders or {}
    guessed = {
        entry: kind
        for entry, kind in inputs.padded().items()
        if not any(part.is_in(key) for part in inputs.entry(entry, "encoders") for key in named)
    }
    for entry, choice in sorted({**guessed, **named}.items()):
        kind, settings = read_choice(choice)
        if issubclass(kind, TokenEncoder) and inputs.has(entry):
            if kind is SetEncoder and is_flagged_as_usual(inputs, entry, named):
                settings = {"present": "present"} | settings
            yield kind(inputs, entry, **defaults_for(kind, options) | settings)


def is_flagged_as_usual(inputs: Inputs, entry: str, named: Mapping[str, Any]) -> bool:
    """Whether an entry "present" fits this table, and can be meant for nothing else."""
    tables = [key for key in named if read_choice(named[key])[0] in (SetEncoder, GraphEncoder)]
    if [key for key in tables if key not in inputs.padded()] != [entry] or "present" in named:
        return False
    rows = (inputs.table(entry).count,)
    return any(part.name == "present" and part.raw_shape == rows for part in inputs)


def entries_of(
    inputs: Inputs, options: AutoNet.Options
) -> Iterator[tuple[str, type, dict[str, Any], Inputs]]:
    """Each encoder's entry, class, options and parts."""
    while inputs:
        entry, kind, settings = choice_for(next(iter(inputs)), options)
        parts, inputs = inputs.split(partial(is_encoded_in, entry, options))
        yield entry, kind, settings, parts


def is_encoded_in(entry: str, options: AutoNet.Options, part: Part) -> bool:
    return choice_for(part, options)[0] == entry


def choice_for(part: Part, options: AutoNet.Options) -> tuple[str, type, dict[str, Any]]:
    """The entry that the part is encoded in, the encoder's class, and its options."""
    if named := [entry for entry in options.encoders or {} if part.is_in(entry)]:
        entry = max(named, key=len)
        kind, settings = read_choice((options.encoders or {})[entry])
        if not issubclass(kind, TokenEncoder):  # A graph's Dict may hold other things too.
            return entry, kind, settings
    if part.is_categorical and part.counts.mean() > _MANY_VALUES:
        return part.name, Embedding, {}
    return part.name, ConvEncoder if part.is_image else Flat, {}


def read_choice(choice: Any) -> tuple[Any, dict[str, Any]]:
    settings = dict(choice) if isinstance(choice, Mapping) else {"kind": choice}
    kind = settings.pop("kind", None)
    return KINDS.get(kind, kind) if isinstance(kind, str) else kind, settings


def defaults_for(kind: type, options: AutoNet.Options) -> dict[str, Any]:
    """The network's own options of these names serve each encoder that takes them."""
    if kind is BoardEncoder:
        return {"layout": options.layout, "flatten": not options.points_to}
    shared = ["channels", "pooling"] if kind is ImpalaEncoder else []
    shared += ["layout"] if kind in (ImpalaEncoder, ConvEncoder, Pretrained) else []
    return {name: getattr(options, name) for name in shared}


def kind_name(kind: type) -> str:
    return next((name for name, known in KINDS.items() if known is kind), kind.__name__)


def require_known_choice(entry: str, choice: Any) -> None:
    kind, settings = read_choice(choice)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        fault = "has no 'kind'" if kind is None else f"has the unknown kind {kind!r:.40}"
        raise ValueError(
            f"The encoder of {entry!r} {fault}. Give one of {', '.join(KINDS)}, a subclass of "
            "nn.Module and not an instance, or a dict with that as its 'kind'."
        )
    signature = inspect.signature(kind)
    given = ["inputs", "entry"] if issubclass(kind, TokenEncoder) else ["inputs"]
    try:
        signature.bind(*given, **settings)
    except TypeError as error:
        known = [*signature.parameters][len(given) :]
        raise ValueError(
            f"The encoder of {entry!r} does not fit {kind_name(kind)}: {error}. That takes the "
            f"inputs, and then these options: {', '.join(known) or 'none'}."
        ) from None
    for name, value in settings.items() if kind in KINDS.values() else ():
        try:
            TypeAdapter(signature.parameters[name].annotation).validate_python(value, strict=True)
        except ValidationError as error:
            raise ValueError(
                f"The encoder of {entry!r} has the bad option {name}={value!r}. "
                f"{error.errors()[0]['msg']}"
            ) from None


def make_encoder(entry: str, kind: type, parts: Inputs, settings: dict[str, Any]) -> nn.Module:
    if kind in _NEEDS and not (len(parts) == 1 and fits(kind, *parts)):
        found = " and ".join(str(part.space) for part in parts)
        raise ValueError(
            f"The kind {kind_name(kind)!r} needs {_NEEDS[kind]}, but the entry {entry!r} is "
            f"{found}. Give it another kind in `encoders`, or none."
        )
    return kind(parts, **settings)


@torch.no_grad()
def measure(entry: str, encoder: nn.Module, parts: Inputs) -> int:
    features = encoder.eval()(parts.zeros(2))
    encoder.train()
    features = features.vector if isinstance(features, Features) else features
    if not isinstance(features, Tensor) or features.shape[:-1] != (2,):
        raise ValueError(f"The encoder of {entry!r} must return one vector of features a row.")
    return features.shape[-1]
