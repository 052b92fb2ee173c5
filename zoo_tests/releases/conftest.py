import sys

import pytest

from .archives import ARCHIVES, unpack


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    for name, file in ARCHIVES.items():
        unpack(file, root / name)
    return root


@pytest.fixture
def folder(unpacked, name, monkeypatch, own_registry):
    """Where `name` is unpacked. Its archive's ejected files can be imported, for this test only."""
    archive = unpacked / name.partition("/")[0]
    monkeypatch.syspath_prepend(archive)
    yield unpacked / name
    for file in archive.glob("*.py"):
        sys.modules.pop(file.stem, None)
