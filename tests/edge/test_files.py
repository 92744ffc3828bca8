import errno
import os
import stat

import pytest

from sparsecade import InputError
from sparsecade.io.files import read_limited, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def test_a_file_at_the_limit_is_read_and_one_byte_more_is_refused(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"x" * 1_000_000)
    assert read_limited(path, 1) == b"x" * 1_000_000
    os.truncate(path, 1_000_001)
    with pytest.raises(InputError, match="file: larger than the limit of 1 MB"):
        read_limited(path, 1)


@posix
def test_an_endless_file_is_refused(tmp_path):
    (tmp_path / "endless").symlink_to("/dev/zero")
    with pytest.raises(InputError, match="limit"):
        read_limited(tmp_path / "endless", 1)


@posix
@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("", "Is a directory")])
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, name, cause):
    with pytest.raises(InputError) as caught:
        read_limited(tmp_path / name, 1)
    assert str(caught.value).startswith(f"{tmp_path / name}: {cause}")


def test_writing_makes_folders_replaces_the_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "new" / ("long" * 63)
    write_atomically(path, b"the first")
    write_atomically(path, b"second")
    assert path.read_bytes() == b"second"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    path = tmp_path / "model.json"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)) as caught:
        write_atomically(path, b"later")
    assert getattr(caught.value, "filename", str(path)) == str(path)
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_a_private_file_is_its_owners_alone_and_another_follows_the_umask(tmp_path):
    (tmp_path / "ordinary").touch()
    for name in ("public", "private"):
        write_atomically(tmp_path / name, b"", private=name == "private")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes["private"] == 0o600
    assert modes["public"] == modes["ordinary"]


@posix
@pytest.mark.parametrize(
    ("before", "private", "after"),
    [(0o600, False, 0o600), (0o664, False, 0o664), (0o444, False, 0o444), (0o640, True, 0o640), (0o644, True, 0o600)],
)
def test_a_replaced_file_keeps_its_mode_unless_that_shows_private_data_to_all(tmp_path, before, private, after):
    (path := tmp_path / "file").touch()
    path.chmod(before)
    write_atomically(path, b"later", private=private)
    assert stat.S_IMODE(path.stat().st_mode) == after


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    (path := tmp_path / "people.bin").touch()
    os.chown(path, 1234, 5678)
    write_atomically(path, b"", private=True)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
