"""Every path that a release can have pickled still leads somewhere. No line is ever removed.

A line is `module:qualname`, or a bare module: with a script's function, cloudpickle stores each
imported submodule of `zoo` whose names the function happens to use. Some lines are methods:
a remote worker stores Ray's subclass of its class whole, with the path of each method it wraps.
"""

import inspect
import pickletools
import zipfile

import pytest

import zoo

from .archives import ARCHIVES, HERE, PATHS, open_path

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


def pickles_in(folder):
    yield from (file.read_bytes() for file in folder.rglob("*.pkl"))
    for file in folder.rglob("*.pt"):
        with zipfile.ZipFile(file) as opened:
            yield from (opened.read(name) for name in opened.namelist() if name.endswith(".pkl"))


def zoo_paths_in(folder):
    paths = {path for content in set(pickles_in(folder)) for path in paths_in(content)}
    return {path for path in paths if path.replace(":", ".").split(".")[0] == "zoo"}


def test_each_path_opens():
    public = {name: getattr(zoo, name) for name in zoo.__all__}
    faults = {}
    for path in PATHS:
        try:
            found = open_path(path)
        except (ImportError, AttributeError) as error:
            faults[path] = repr(error)
        else:
            assert callable(found) if ":" in path else inspect.ismodule(found), path
    assert not faults, "\n".join(f"{path}: {fault}" for path, fault in faults.items())
    # Importing a submodule sets an attribute of its package, which could hide a public name.
    assert public == {name: getattr(zoo, name) for name in zoo.__all__}


@pytest.mark.parametrize("archive", ARCHIVES)
def test_the_list_has_every_path_in_the_archive(unpacked, archive):
    listed = (HERE / f"{archive.partition('-')[0]}-paths.txt").read_text().split()
    assert listed == sorted(set(listed))
    found = zoo_paths_in(unpacked / archive)
    assert found
    assert found - set(listed) == set()


def test_the_search_finds_every_kind_of_path(unpacked):
    scripts = unpacked / "0.1.0-scripts"
    assert {"zoo.options", "zoo.networks.fc:FreezableFC.Options"} <= zoo_paths_in(
        scripts / "script_fc-new"
    )
    assert "zoo.networks.wiring:Wiring" in zoo_paths_in(scripts / "objects/model-old")
