import os
import shutil

import pytest

from zoo.weights.folders import replacing, whole


class Killed(BaseException):
    pass


def write(folder, text):
    with replacing(folder) as new:
        for name in "ab":
            (new / name).write_text(text)


def read(folder):
    [text] = {(whole(folder) / name).read_text() for name in "ab"}
    return text


def test_a_whole_one_is_left_wherever_the_writer_dies(tmp_path, monkeypatch):
    """From its last call on, nothing more reaches the disk: no clean-up either."""
    left = []
    for first in range(14):
        for second in range(14):
            folder = tmp_path / f"{first}-{second}"
            write(folder, "0")
            for text, calls in [("1", first), ("2", second)]:
                before, allowed = read(folder), iter(range(calls))
                with monkeypatch.context() as patch:
                    for owner, name in [(os, "rename"), (os, "fsync"), (shutil, "rmtree")]:
                        patch.setattr(owner, name, limited(getattr(owner, name), allowed))
                    try:
                        write(folder, text)
                    except Killed:
                        assert read(folder) in (before, text)
                    else:
                        assert read(folder) == text
                left.append((folder.exists(), read(folder)))
            write(folder, "3")
            assert [path.name for path in tmp_path.glob(f"{folder.name}.*")] == []
    assert {(True, "0"), (False, "1"), (True, "2")} <= set(left)


def limited(function, allowed):
    def call(*arguments, **keywords):
        if next(allowed, None) is None:
            raise Killed
        return None if function is os.fsync else function(*arguments, **keywords)

    return call


def test_a_full_disk_leaves_the_last_one_and_frees_its_space(tmp_path):
    write(tmp_path / "checkpoint", "0")
    with pytest.raises(OSError, match="No space"), replacing(tmp_path / "checkpoint") as new:
        (new / "a").symlink_to("/dev/full") or (new / "a").write_text("1")
    assert read(tmp_path / "checkpoint") == "0"
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint"]
