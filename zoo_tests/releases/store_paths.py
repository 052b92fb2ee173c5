"""Writes the list of paths that this version's checkpoints can hold. Run it after the archives."""

import inspect
import pickletools
import pkgutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import zoo

from .archives import HERE, unpack

_PUTS = {"PUT", "BINPUT", "LONG_BINPUT"}
_GETS = {"GET", "BINGET", "LONG_BINGET"}


def paths_in(content):
    """What a pickle imports, and any pickle inside it. Nothing is unpickled."""
    pushed, memo = [None], {}
    for operation, argument, _ in pickletools.genops(content):
        kind = operation.name
        if kind == "MEMOIZE" or kind in _PUTS:
            memo[len(memo) if kind == "MEMOIZE" else argument] = pushed[-1]
        elif kind in ("GLOBAL", "STACK_GLOBAL"):
            yield (path := ":".join(argument.split() if argument else pushed[-2:]))
            pushed.append(path)
        elif kind != "FRAME":
            value = memo[argument] if kind in _GETS else argument
            if isinstance(pushed[-1], str) and pushed[-1].endswith("cloudpickle:subimport"):
                yield value
            if isinstance(value, bytes) and value.startswith(b"\x80") and b"zoo" in value:
                yield from paths_in(value)
            pushed.append(value)


def zoo_paths_in(folder):
    pickles = {file.read_bytes() for file in folder.rglob("*.pkl")}
    paths = {path for content in pickles for path in paths_in(content)}
    return set(filter(is_ours, paths))


def module_paths():
    """Those that cloudpickle stores with a script's function that happens to use their name."""
    yield "zoo"
    for package in ("zoo", "zoo.layers", "zoo.spaces", "zoo.tf", "zoo.wrappers"):
        folder = Path(zoo.__file__).parents[1].joinpath(*package.split("."))
        yield from (module.name for module in pkgutil.iter_modules([folder], f"{package}."))


def public_paths(holder, names):
    """Those of the functions and classes, and of what the classes define."""
    for value in (getattr(holder, name) for name in names):
        if inspect.ismodule(value):
            yield from public_paths(value, value.__all__)
        elif (inspect.isclass(value) or inspect.isfunction(value)) and is_ours(value.__module__):
            yield f"{value.__module__}:{value.__qualname__}"
            yield from public_paths(value, [x for x in vars(value) if not x.startswith("_")])


def is_ours(path):
    return path.replace(":", ".").split(".")[0] == "zoo"


if __name__ == "__main__":
    paths = {*module_paths(), *public_paths(zoo, zoo.__all__)}
    for file in HERE.glob(f"{version('rllib-zoo')}*.tar.xz"):
        with tempfile.TemporaryDirectory() as folder:
            unpack(file, folder)
            paths |= zoo_paths_in(Path(folder))
    with (HERE / f"{version('rllib-zoo')}-paths.txt").open("x") as listing:
        print(*sorted(paths), sep="\n", file=listing)
