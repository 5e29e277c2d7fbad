"""Whatever happens to the kernels on disk costs a recompile and nothing else."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import support

from proa._engine.backends.cpu import cache
from proa._engine.backends.cpu.codegen import jit
from proa._engine.backends.cpu.codegen.builder import Builder

_COUNT_COMPILES = """
import numpy as np
from proa._engine.core.tensor import from_array, read
from proa._engine.ir import profile

profile.active = profile.Profile()
assert read(from_array(np.arange(37.0)) * 2).tolist() == list(range(0, 74, 2))
print(profile.active.phase_calls["compiling"])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PROA_CACHE_DIR", str(tmp_path))
    return cache.directory()


def start():
    return support.start_python(_COUNT_COMPILES, PROA_THREADS=1)


def compiles():
    """How many kernels a new process compiles on its way to a right result."""
    return int(support.output_of(start()))


def test_damaged_kernels_are_compiled_again(folder):
    cold = compiles()
    assert cold > 0 and compiles() == 0
    for number, path in enumerate(sorted(folder.iterdir())):
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2] if number % 2 else content[:100] + bytes(len(content) - 100))
    assert compiles() == cold
    assert compiles() == 0


def test_a_recipe_leads_to_a_kernel_only_for_the_same_generators_and_plain_options(folder, monkeypatch):
    written = []

    def generator(option):
        written.append(option)
        return Builder()

    generator.__module__ = "proa.test"
    for option in (1, (2, "x"), range(3)) * 2:
        assert jit.generated(generator)(option).address
    monkeypatch.setattr(jit, "_GENERATORS", "edited")
    jit.generated(generator)(1)
    assert written == [1, (2, "x"), range(3), range(3), 1]


def test_processes_that_write_at_once_leave_a_whole_cache(folder):
    for process in [start() for _ in range(4)]:
        support.output_of(process)
    assert compiles() == 0
    assert not list(folder.glob("partial*"))


def test_a_process_runs_without_a_cache(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("not a folder")
    monkeypatch.setenv("PROA_CACHE_DIR", str(tmp_path / "file"))
    assert compiles() > 0


DAMAGE = {
    "emptied": lambda content: b"",
    "cut in the digest": lambda content: content[:10],
    "cut at the end": lambda content: content[:-1],
    "lengthened": lambda content: content + b"\0",
    "one bit flipped": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_entry_is_a_miss_until_stored_again(folder, damage):
    cache.store("key", b"code")
    (path,) = folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert cache.load("key") is None
    cache.store("key", b"code")
    assert cache.load("key") == b"code"


def test_entry_under_another_key_is_a_miss(folder):
    cache.store("first", b"code")
    (path,) = folder.iterdir()
    path.rename(path.with_stem("second"))
    assert cache.load("second") is None


def test_folder_in_place_of_an_entry_is_a_miss(folder):
    cache.store("key", b"code")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    cache.store("key", b"code")
    assert cache.load("key") is None
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC], ids=errno.errorcode.get)
@pytest.mark.parametrize("call", ["tempfile.mkstemp", "os.replace"])
def test_cache_that_cannot_be_written_still_serves(folder, monkeypatch, call, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    cache.store("old", b"code")
    # Permissions would not stop a superuser, so the calls themselves fail.
    monkeypatch.setattr(call, refuse)
    monkeypatch.setattr("os.utime", refuse)
    cache.store("new", b"code")
    assert (cache.load("old"), cache.load("new")) == (b"code", None)
    assert len(list(folder.iterdir())) == 1


@support.not_on_windows("modes or user ids")
def test_cache_is_private_whatever_the_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("PROA_CACHE_DIR", str(tmp_path))
    umask = os.umask(0)
    try:
        cache.store("key", b"code")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in sorted(tmp_path.rglob("*"))] == [0o700, 0o600]


@support.not_on_windows("modes or user ids")
@pytest.mark.parametrize("permissions", [0o777, 0o770], ids=oct)
def test_folder_that_others_can_write_is_not_used(folder, permissions):
    cache.store("old", b"code")
    folder.chmod(permissions)
    cache.store("new", b"code")
    assert cache.load("old") is None
    assert len(list(folder.iterdir())) == 1


@support.not_on_windows("modes or user ids")
def test_entry_that_others_can_write_is_a_miss(folder):
    cache.store("key", b"code")
    next(folder.iterdir()).chmod(0o666)
    assert cache.load("key") is None


@support.not_on_windows("modes or user ids")
def test_folder_of_another_user_is_not_used(folder, monkeypatch):
    cache.store("key", b"code")
    monkeypatch.setattr("os.geteuid", lambda: folder.stat().st_uid + 1)
    assert cache.load("key") is None


def test_reader_never_sees_half_an_entry(folder):
    versions = [bytes([number]) * 200_000 for number in range(4)]

    def write_and_read(code):
        cache.store("key", code)
        return cache.load("key") in versions

    with ThreadPoolExecutor(4) as workers:
        assert all(workers.map(write_and_read, versions * 25))


def test_size_is_bounded_by_dropping_the_least_recently_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 100_000)
    for number in range(300):
        cache.store(f"key{number}", bytes(1000))
        os.utime(next(folder.glob(f"key{number}.*")), (number, number))
        assert cache.load("key0") is not None
        assert cache.size() <= cache.LIMIT
    assert cache.size() > cache.LIMIT // 2
    assert cache.load("key1") is None and cache.load("key298") is not None
