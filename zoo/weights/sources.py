"""Weights from outside RLlib, and any source's weights under other names."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from ..core.freezing import layer_of, select
from ..suggestions import suggest
from .keras import is_keras_model, keras_tensors, read_keras_file
from .snapshot import Named, Weights, WeightSource


@dataclass(frozen=True, eq=False)
class Source:
    """A source of weights, with some of its layers renamed, and some left out.

    Args:
        weights: Anything that `zoo.transfer` takes as its source.
        rename: Maps the start of a layer's name to what the target calls it. The longest match
            wins.
        skip: Globs, as `freeze` takes them, over the old names or the new.
        trust: Whether a checkpoint may run the code that came with it.
    """

    weights: Any
    _: KW_ONLY
    rename: Mapping[str, str] = field(default_factory=dict)
    skip: str | Sequence[str] = ()
    trust: bool = False

    def __post_init__(self) -> None:
        rename = self.rename
        if not (
            isinstance(rename, Mapping)
            and all(isinstance(x, str) for x in [*rename, *rename.values()])
        ):
            raise TypeError(
                f"Give rename as a dict, such as {{'pi': 'policy_head'}}, not {rename!r}."
            )


def edited(found: WeightSource, source: Source) -> WeightSource:
    """Apply a `Source`'s names. Of a ModelV2's two sets of names, keep those that they fit."""
    if isinstance(found, Named):
        return found._replace(weights=_edit(found.weights, source))
    as_named = None
    with suppress(ValueError):
        as_named = found.as_named and found.as_named._replace(
            weights=_edit(found.as_named.weights, source)
        )
    try:
        return replace(found, weights=_edit(found.weights, source), as_named=as_named)
    except ValueError:
        if as_named is None:
            raise
        return replace(found, weights=as_named.weights, as_named=as_named)


def read_bare(source: Any) -> Named | None:
    """Return the weights of a torch module, a state dict, a file or a Keras model.

    None for all else.
    """
    if isinstance(source, str | Path) and (file := Path(source).expanduser()).suffix in _READERS:
        return None if file.is_dir() else Named(file.name, arrays_of(_read_file(file)), {})
    if isinstance(source, torch.nn.Module):
        return Named(type(source).__name__, arrays_of(source.state_dict()), {})
    if is_keras_model(source):
        return Named(type(source).__name__, arrays_of(keras_tensors(source)), {})
    return Named("a state dict", arrays_of(source), {}) if isinstance(source, Mapping) else None


def _load_torch(file: Path) -> Any:
    try:
        return torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "It holds more than tensors, or is damaged. If you trust it, open it yourself with "
            "torch.load, and pass the module or the state dict."
        ) from None


_READERS = {
    ".pt": _load_torch,
    ".pth": _load_torch,
    ".safetensors": safetensors.torch.load_file,
    ".keras": read_keras_file,
    ".h5": read_keras_file,
}


def _read_file(file: Path) -> Any:
    if not file.exists():
        raise FileNotFoundError(f"There are no weights at {file}: that path does not exist.")
    try:
        return _READERS[file.suffix](file)  # type: ignore[operator]
    except Exception as error:  # Damaged bytes can raise anything.
        raise ValueError(f"{file} cannot be read. {error}") from error


def arrays_of(state: Any) -> Weights:
    """Copy a state's arrays, and join the keys of inner dicts with dots."""

    def walk(value: Any, name: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Mapping):
            for key, inner in value.items():
                yield from walk(inner, f"{name}.{key}".removeprefix("."))
        elif isinstance(value, torch.Tensor):
            yield name, (value.float() if value.is_floating_point() else value).numpy(force=True)
        elif isinstance(value, np.ndarray):
            yield name, value

    if not (weights := {name: np.array(array) for name, array in walk(state, "") if name}):
        raise ValueError("The source has no weights: give tensors by name, as state_dict() does.")
    return weights


def _edit(weights: Weights, source: Source) -> Weights:
    for prefix in source.rename:
        if not any(_starts_with(name, prefix) for name in weights):
            layers = dict.fromkeys(layer_of(name) or name for name in weights)
            raise ValueError(
                f"rename names {prefix!r}, which the source lacks. {suggest(prefix, layers)}"
            )
    new_names = {name: _renamed(name, source.rename) for name in weights}
    skipped = select([*new_names, *new_names.values()], source.skip)
    origins: dict[str, str] = {}
    for old, new in new_names.items():
        if not {old, new} & skipped and origins.setdefault(new, old) != old:
            raise ValueError(
                f"The source's {origins[new]} and {old} would both be called {new}. Rename them "
                "apart, or skip one."
            )
    return {new: weights[old] for new, old in origins.items()}


def _renamed(name: str, rename: Mapping[str, str]) -> str:
    if prefixes := [prefix for prefix in rename if _starts_with(name, prefix)]:
        prefix = max(prefixes, key=len)
        pieces = rename[prefix], name.removeprefix(prefix)
        return ".".join(filter(None, (piece.strip(".") for piece in pieces)))
    return name


def _starts_with(name: str, prefix: str) -> bool:
    """Match whole words: "pi" is the start of "pi.weight", and not of "pixels.weight"."""
    return not prefix or f"{name}.".startswith(f"{prefix.removesuffix('.')}.")
