import concurrent.futures
import errno
import itertools
import os
import random
import signal
import stat
import sys
import threading
import time

import numpy as np
import pytest
from support import needs_fork, not_on_windows

import proa
from proa._lib.files import busy, folders
from proa._lib.files.atomic import replacing

only_on_windows = pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")


def kill_while_saving(path, kills, size, longest):
    """Returns how many of the kills left a save unfinished."""
    states = [{name: np.full(size, value, "float32") for name in "ab"} for value in (1, 2)]
    proa.save(states[0], path)
    rng, unfinished = random.Random(0), 0
    for _ in range(kills):
        ours, theirs = os.pipe()
        if (child := os.fork()) == 0:
            try:
                for state in itertools.cycle(states[::-1]):
                    proa.save(state, path)
                    os.write(theirs, b".")
            finally:
                os._exit(1)
        os.close(theirs)
        os.read(ours, 1)
        time.sleep(rng.uniform(0, longest))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(ours)
        loaded = proa.load(path, return_numpy=True)
        assert any(all(np.array_equal(loaded[name], state[name]) for name in "ab") for state in states)
        names = os.listdir(path.parent)
        assert len(names) <= 2
        unfinished += len(names) - 1
    proa.save(states[0], path.with_name("other"))
    assert set(os.listdir(path.parent)) == {path.name, "other"}
    return unfinished


@needs_fork
@pytest.mark.parametrize("name", ["m.pdparams", "m.safetensors"])
def test_a_kill_leaves_the_old_state_or_the_new(tmp_path, name):
    kill_while_saving(tmp_path / name, 8, 1 << 18, 0.02)


@not_on_windows("limit on the size of a file")
def test_a_disk_that_fills_up(tmp_path):
    import resource

    proa.save("old", tmp_path / "file")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 22, before[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*file: File too large") as caught:
            proa.save(np.zeros(1 << 20), tmp_path / "file")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (caught.value.errno, proa.load(tmp_path / "file"), os.listdir(tmp_path)) == (errno.EFBIG, "old", ["file"])


@pytest.mark.parametrize(("call", "code"), [("mkdir", errno.EROFS), ("fsync", errno.ENOSPC), ("replace", errno.EIO)])
def test_a_failure_at_each_stage(tmp_path, monkeypatch, call, code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    proa.save("old", tmp_path / "file")
    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"Cannot write .*file: {os.strerror(code)}"):
        patch.setattr(os, call, fail)
        proa.save("new", tmp_path / "file")
    assert (proa.load(tmp_path / "file"), os.listdir(tmp_path)) == ("old", ["file"])


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="modes stop neither root nor Windows")
@pytest.mark.parametrize("locked", ["folder", "folder/file"])
def test_what_is_read_only_stays(tmp_path, locked):
    proa.save("old", tmp_path / "folder/file")
    (tmp_path / locked).chmod(0o500)
    with pytest.raises(PermissionError, match=r"Cannot write .*folder/file"):
        proa.save("new", tmp_path / "folder/file")
    (tmp_path / locked).chmod(0o700)
    assert proa.load(tmp_path / "folder/file") == "old"


@not_on_windows("way to sync a folder")
def test_the_bytes_are_on_disk_before_the_rename_and_the_rename_after(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), (tmp_path / "file").exists())))
    with replacing(tmp_path / "file") as file:
        file.write(b"abc")
    assert [(stat.S_ISDIR(status.st_mode), exists) for status, exists in seen] == [(False, False), (True, True)]
    assert seen[0][0].st_size == 3


def test_ctrl_c_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file"):
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []


@not_on_windows("modes")
def test_links_and_permissions_stay(tmp_path):
    target, link, usual = tmp_path / "store/file", tmp_path / "link", tmp_path / "usual"
    usual.touch()
    proa.save("old", target)
    assert target.stat().st_mode == usual.stat().st_mode
    target.chmod(0o640)
    link.symlink_to("store/file")
    proa.save("new", link)
    assert (link.is_symlink(), proa.load(target), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o640)


@only_on_windows
@pytest.mark.parametrize("is_set", [False, True])
def test_a_save_waits_for_a_reader_to_close_the_file(tmp_path, is_set):
    proa.save("old", path := tmp_path / "file")
    with open(path, "rb") as reader:
        threading.Timer(0.3, reader.close).start()
        if is_set:
            folders.write(str(tmp_path), {"file": lambda file: proa.save("new", file)})
        else:
            proa.save("new", path)
        assert reader.closed
    assert (proa.load(path), os.listdir(tmp_path)) == ("new", ["file"])


@only_on_windows
def test_a_file_that_stays_open_keeps_its_contents(tmp_path, monkeypatch):
    monkeypatch.setattr(busy, "PATIENCE_SECONDS", 0.1)
    proa.save("old", path := tmp_path / "file")
    with open(path, "rb"), pytest.raises(PermissionError, match=r"Cannot write .*file: .*may have the file open"):
        proa.save("new", path)
    assert (proa.load(path), os.listdir(tmp_path)) == ("old", ["file"])


def test_writers_in_one_folder_do_not_meet(tmp_path):
    def write(number):
        for _ in range(10):
            proa.save(number, tmp_path / str(number))
            proa.save(number, tmp_path / "shared")
            assert proa.load(tmp_path / str(number)) == number
            assert proa.load(tmp_path / "shared") in range(4)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert sorted(os.listdir(tmp_path)) == [*"0123", "shared"]
