import os
import shutil

import pytest

from zoo.weights.folders import replacing, replacing_file, whole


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
            (folder / "notes").write_text("mine")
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
            assert (folder / "notes").read_text() == "mine"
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


@pytest.mark.parametrize("is_set_aside", [False, True])
def test_a_users_folders_beside_it_stay(tmp_path, is_set_aside):
    theirs = [tmp_path / f"checkpoint.{suffix}" for suffix in ("old", "new", "partial")]
    for folder in theirs:
        write(folder, "mine")
    if not is_set_aside:
        write(tmp_path / "checkpoint", "0")
    write(tmp_path / "checkpoint", "1")
    assert read(tmp_path / "checkpoint") == "1"
    assert [read(folder) for folder in theirs] == ["mine"] * 3


def test_a_linked_checkpoint_stays_as_it_is(tmp_path):
    write(tmp_path / "source", "0")
    (tmp_path / "checkpoint").symlink_to("source")
    for text in "12":
        write(tmp_path / "checkpoint", text)
    assert (read(tmp_path / "source"), read(tmp_path / "checkpoint")) == ("0", "2")


def test_a_file_keeps_its_link_and_its_permissions(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with replacing_file(link) as partial:
        partial.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(tmp_path.iterdir()) == [file, link]
