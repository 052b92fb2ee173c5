"""Every path that a release's checkpoints and Tune experiments can hold still resolves.

A line is `module:qualname`, or a bare module: with a script's function, cloudpickle stores each
imported submodule of `zoo` whose names the function happens to use. Some lines are methods:
a remote worker stores Ray's subclass of its class whole, with the path of each method it wraps.
"""

import inspect

import pytest

import zoo

from .archives import ARCHIVES, HERE, PATHS, open_path
from .store_paths import zoo_paths_in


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
