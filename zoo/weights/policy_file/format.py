"""Writes and reads the file. Reading builds no model, runs no code and imports nothing."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from ...core.options import plain
from ...spaces.parts import Space
from ..folders import replacing_file
from ..snapshot import Filter, Preprocessing, Weights
from . import options, spaces
from .budget import Budget, OverBudgetError

SUFFIX = ".safetensors"
FORMAT = 1

_VERSION, _HEADER, _CHECKSUM = "zoo_format", "zoo_policy", "zoo_sha256"


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class AlgorithmHead(_Strict):
    """What an algorithm made of the network. With no name, its outputs are a policy's logits."""

    name: Literal["", "DQN", "SAC"] = ""
    dueling: bool = False
    epsilon: float = Field(default=0.0, ge=0, le=1)
    """Where DQN's schedule ends."""
    twin_q: bool = False


class _Filter(_Strict):
    count: NonNegativeInt
    mean: list[float]
    std: list[float]
    centres: bool
    scales: bool
    clip: PositiveFloat | None


class _Header(_Strict):
    written_by: str
    model: str
    is_users: bool = False
    options: dict[str, Any]
    role: AlgorithmHead
    observation_space: dict[str, Any]
    model_space: dict[str, Any]
    action_space: dict[str, Any]
    filter: _Filter | None
    flattens: bool
    filter_reads_float32: bool
    frames: PositiveInt
    normalize_actions: bool
    clip_actions: bool
    clip_rewards: bool | float
    trains_critic: bool = True


_OF_PREPROCESSING = [name for name in _Header.model_fields if name in Preprocessing.__annotations__]
_OF_PREPROCESSING.remove("observation_space")


@dataclass(frozen=True)
class StoredPolicy:
    model: str
    options: dict[str, Any]
    role: AlgorithmHead
    model_space: Space
    """What the network observes, after all that `preprocessing` does."""
    action_space: Space
    preprocessing: Preprocessing
    weights: Weights
    is_users: bool = False
    """Whether the model is a user's, whose name the zoo may have too, now or in a later release."""

    def budget(self) -> Budget:
        return _budget(self.weights)


def write(policy: StoredPolicy, file: Path) -> None:
    """Write a policy file whole, or else leave it as it was."""
    preprocessing, trained = policy.preprocessing, policy.preprocessing.filters.get(None)
    header = {
        "written_by": f"rllib-zoo {version('rllib-zoo')}",
        "model": policy.model,
        "is_users": policy.is_users,
        "options": {name: options.describe(value) for name, value in policy.options.items()},
        "role": policy.role.model_dump(),
        "observation_space": spaces.describe(preprocessing.observation_space),
        "model_space": spaces.describe(policy.model_space),
        "action_space": spaces.describe(policy.action_space),
        "filter": trained and asdict(trained) | {"count": int(trained.count)},
        **{name: getattr(preprocessing, name) for name in _OF_PREPROCESSING},
    }
    if preprocessing.trains_critic:  # The file then opens in release 0.2.0 too.
        del header["trains_critic"]
    text = json.dumps(header, default=plain)
    try:
        _policy(_Header.model_validate_json(text), policy.weights)
    except OverBudgetError:
        raise ValueError(
            f"The spaces of this policy are so much larger than its weights that {file} would be "
            "refused when it is opened. Keep its checkpoint, or export it as ONNX."
        ) from None
    with replacing_file(file) as partial:
        partial.write_bytes(pack(text, policy.weights))


def pack(header: str, weights: Weights) -> bytes:
    weights = {name: np.array(array, order="C") for name, array in weights.items()}
    metadata = {_VERSION: str(FORMAT), _HEADER: header, _CHECKSUM: _checksum(header, weights)}
    return safetensors.numpy.save(weights, metadata)


def is_policy_file(file: Path) -> bool:
    """Return whether the zoo wrote it, as far as can be told."""
    try:
        return _VERSION in _metadata(file)
    except (OSError, safetensors.SafetensorError):
        return False


def read(file: Path) -> StoredPolicy:
    with refused_if_unsound(file):
        metadata = _metadata(file)
    if _VERSION not in metadata:
        raise ValueError(
            f"{file} holds weights, but is no policy file: it names no model. Give it as "
            "zoo.configure(config, name, weights=...). agent.save writes a policy file."
        )
    if (stated := metadata[_VERSION]).isdecimal() and int(stated[:9]) > FORMAT:
        raise ValueError(
            f"{file} has the format {stated:.9}, and this release of the zoo reads up to {FORMAT}. "
            "Upgrade rllib-zoo."
        )
    with refused_if_unsound(file):
        weights = safetensors.numpy.load(file.read_bytes())
        if (stated, metadata[_CHECKSUM]) != (str(FORMAT), _checksum(metadata[_HEADER], weights)):
            raise ValueError("Its content does not match its checksum.")
        return _policy(_Header.model_validate_json(metadata[_HEADER]), weights)


@contextmanager
def refused_if_unsound(file: Path) -> Iterator[None]:
    try:
        yield
    except OverBudgetError as error:
        raise ValueError(f"The policy file {file} is refused. {error}") from None
    except ImportError:  # It names the extra that the model needs.
        raise
    except Exception as error:  # Damaged bytes can raise anything.
        raise ValueError(
            f"The policy file {file} is damaged, or is not one. Copy or export it again. "
            f"({type(error).__name__}: {error!s:.400})"
        ) from error


def _policy(header: _Header, weights: Weights) -> StoredPolicy:
    budget = _budget(weights)
    observed, model_space, actions = (
        spaces.rebuild(space, budget)
        for space in (header.observation_space, header.model_space, header.action_space)
    )
    filters: dict[Any, Filter] = {}
    if stored_filter := header.filter:
        arrays: Any = {"mean": np.array(stored_filter.mean), "std": np.array(stored_filter.std)}
        filters[None] = Filter(**stored_filter.model_dump() | arrays)
    preprocessing = Preprocessing(
        observed, filters, **{name: getattr(header, name) for name in _OF_PREPROCESSING}
    )
    given = {name: options.rebuild(value) for name, value in header.options.items()}
    rest = header.role, model_space, actions, preprocessing, weights, header.is_users
    return StoredPolicy(header.model, given, *rest)


def _budget(weights: Weights) -> Budget:
    return Budget(sum(array.nbytes for array in weights.values()))


def _metadata(file: Path) -> dict[str, str]:
    with safetensors.safe_open(file, "numpy") as opened:
        return opened.metadata() or {}


def _checksum(header: str, weights: Weights) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(weights.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
