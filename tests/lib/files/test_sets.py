"""Files that belong together are those of one save, whatever happens to the writer."""

import concurrent.futures
import errno
import functools
import itertools
import os
import shutil
import signal
import stat
import sys
import threading
import time

import numpy as np
import pytest
from support import needs_fork, not_on_windows, output_of, start_python

import proa
from proa._lib.files import atomic, folders, journal, scratch

STEPS = ("mkdir", "rename", "replace", "unlink", "rmdir", "fsync", "chmod")


def save(folder, value, names="ab", dropped=""):
    writers = {name: lambda file: proa.save(value, file) for name in names}
    folders.write(str(folder), writers | dict.fromkeys(dropped))


def load(folder, names="abc"):
    return {name: proa.load(folder / name) for name in names if journal.is_file(str(folder / name))}


def before_step(patch, number, action):
    """Call `action` just before that change to the file system."""
    counter = itertools.count()

    def step(real, *arguments, **options):
        if next(counter) == number:
            action()
        return real(*arguments, **options)

    for name in STEPS:
        patch.setattr(os, name, functools.partial(step, getattr(os, name)))


def is_killed(work, number):
    if (child := os.fork()) == 0:
        try:
            before_step(pytest.MonkeyPatch(), number, lambda: os.kill(os.getpid(), signal.SIGKILL))
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitpid(child, 0)[1]
    assert status in (0, signal.SIGKILL)
    return bool(status)


def refuse_renames(patch, target, code):
    """As onto a mounted file, or from another disk."""

    def replace(source, to, real=os.replace):
        if to == str(target) and not (code == errno.EXDEV and source.startswith(str(target.parent))):
            raise OSError(code, os.strerror(code))
        real(source, to)

    patch.setattr(os, "replace", replace)


@pytest.fixture
def local_locks(monkeypatch):
    """Each machine wins its own."""
    if sys.platform != "win32":  # which takes none
        monkeypatch.setattr("fcntl.flock", lambda *_: None)


@needs_fork
@pytest.mark.parametrize("kind", ["plain", "mounted", "linked", "sticky"])
def test_a_kill_at_each_step(tmp_path, monkeypatch, kind):
    folder, seen = tmp_path / "run", []
    save(folder, 0)
    if kind == "linked":
        save(tmp_path / "disk", 0, "b")
        (folder / "b").unlink()
        (folder / "b").symlink_to(tmp_path / "disk/b")
        refuse_renames(monkeypatch, tmp_path / "disk/b", errno.EXDEV)
    elif kind == "mounted":
        refuse_renames(monkeypatch, folder / "b", errno.EBUSY)
    elif kind == "sticky":
        folder.chmod(0o1777)
    for number in itertools.count():
        save(folder, 1, "abc")
        assert sorted(os.listdir(folder)) == [*"abc"] and load(folder) == dict.fromkeys("abc", 1)
        was_killed = is_killed(lambda: save(folder, 2, dropped="c"), number)
        seen.append(found := load(folder))
        assert found in (dict.fromkeys("abc", 1), dict.fromkeys("ab", 2)) and folders.names(str(folder)) == [*found]
        assert kind == "linked" or load(shutil.copytree(folder, tmp_path / str(number))) == found
        if not was_killed:
            break
    assert min(sum(each["a"] == value for each in seen) for value in (1, 2)) > 3
    assert (folder / "b").is_symlink() == (kind == "linked")


@needs_fork
@pytest.mark.parametrize("name", ["b", "c", "sub/d"])
def test_one_file_saved_after_a_kill_wins(tmp_path, name):
    names = ["a", "b", "sub/d"]
    for number in itertools.count(0, 2):
        save(tmp_path, 1, [*names, "c"])
        if not is_killed(lambda: save(tmp_path, 2, names, "c"), number):
            break
        assert proa.load(tmp_path / "sub/d") == proa.load(tmp_path / "a")
        proa.save(3, tmp_path / name)
        assert proa.load(tmp_path / name) == 3
        save(tmp_path, 4, "x")
        assert proa.load(tmp_path / name) == 3


ENDS_ABRUPTLY = """
import os, sys, proa
from proa._lib.files import folders

def replace(source, target, real=os.replace):
    real(source, target)
    os._exit(0)

os.replace = replace
folders.write(sys.argv[1], dict.fromkeys("ab", lambda file: proa.save(2, file)))
"""


def test_a_writer_that_ends_between_two_renames_has_saved_both_files(tmp_path):
    save(tmp_path, 1)
    output_of(start_python(ENDS_ABRUPTLY, tmp_path))
    assert journal.waiting_in(str(tmp_path)) and load(tmp_path) == {"a": 2, "b": 2}
    save(tmp_path, 3, "c")
    assert (sorted(os.listdir(tmp_path)), load(tmp_path)) == ([*"abc"], {"a": 2, "b": 2, "c": 3})


def test_after_ctrl_c_other_programs_too_find_one_save(tmp_path, monkeypatch, request):
    # A shell starts background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    for number in itertools.count():
        save(tmp_path, 1, "abc")
        try:
            with monkeypatch.context() as patch:
                before_step(patch, number, lambda: signal.raise_signal(signal.SIGINT))
                save(tmp_path, 2, dropped="c")
            break
        except KeyboardInterrupt:
            assert journal.waiting_in(str(tmp_path)) is None
            assert load(tmp_path) in (dict.fromkeys("abc", 1), dict.fromkeys("ab", 2))
    assert number > 10


@pytest.mark.parametrize("theirs", ["xy", "abc"])
def test_another_machine_saves_at_each_step(tmp_path, monkeypatch, local_locks, theirs):
    for number in itertools.count():
        save(tmp_path, 1, "abcxy")
        met = []
        with monkeypatch.context() as patch:
            before_step(patch, number, lambda met=met: met.append(save(tmp_path, 3, theirs)))
            save(tmp_path, 2, dropped="c")
        if not met:
            break
        assert load(tmp_path, theirs) == dict.fromkeys(theirs, 3) or theirs == "abc"
        assert load(tmp_path) in ({"a": 2, "b": 2}, dict.fromkeys(theirs, 3))
        assert not [name for name in os.listdir(tmp_path) if name.startswith(".")]
    assert number > 10


def test_writers_and_readers_without_locks(tmp_path, local_locks):
    def work(number):
        for turn in range(15):
            save(tmp_path, (number, turn))
            proa.save(turn, tmp_path / str(number))
            found = folders.read(str(tmp_path), [str(tmp_path / name) for name in "ab"], lambda: load(tmp_path))
            assert found["a"] == found["b"] and proa.load(tmp_path / str(number)) == turn

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert sorted(os.listdir(tmp_path)) == [*"012ab"]


def test_a_save_between_two_reads_is_noticed(tmp_path, local_locks):
    def reader():
        first = proa.load(tmp_path / "a")
        if first == 1:
            save(tmp_path, "newer")
        return first, proa.load(tmp_path / "b")

    save(tmp_path, 1)
    assert folders.read(str(tmp_path), [str(tmp_path / name) for name in "ab"], reader) == ("newer", "newer")


@needs_fork
def test_what_another_machine_left_goes_once_it_is_old(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scratch, "_machine", lambda: "0" * 8)
        assert is_killed(lambda: save(tmp_path, 1), 5)
    proa.save(1, tmp_path / "x")
    (left,) = tmp_path.glob(".proa-*")
    for path in left, *left.iterdir():
        os.utime(path, (0, time.time() - 4000))
    proa.save(1, tmp_path / "x")
    assert os.listdir(tmp_path) == ["x"]


@not_on_windows("way to remove an open file")
def test_a_writer_whose_files_are_taken_saves_nothing(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(OSError, match="Cannot write"):
        folders.write(
            str(tmp_path),
            {"a": lambda file: shutil.rmtree(os.path.dirname(file.name)), "b": lambda file: proa.save(2, file)},
        )
    assert load(tmp_path) == {"a": 1, "b": 1}


@pytest.mark.parametrize("name", ["m.pdparams", "m.safetensors"])
def test_a_mounted_file_is_written_in_place(tmp_path, monkeypatch, name):
    proa.save({"w": np.ones(9)}, path := tmp_path / name)
    before = path.stat().st_ino
    refuse_renames(monkeypatch, path, errno.EBUSY)
    proa.save({"w": np.zeros(1)}, path)
    assert (proa.load(path)["w"].tolist(), path.stat().st_ino, os.listdir(tmp_path)) == ([0], before, [name])


def test_mounted_files_in_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    save(tmp_path, "long and old")
    before = tmp_path.stat().st_mtime_ns
    monkeypatch.setattr(os, "access", lambda path, _: path != str(tmp_path))
    monkeypatch.setattr(atomic, "is_mounted", os.path.isfile)
    save(tmp_path, 2, dropped="c")
    proa.save(3, tmp_path / "b")
    assert load(tmp_path) == {"a": 2, "b": 3} and tmp_path.stat().st_mtime_ns == before


@not_on_windows("pipes among its files")
def test_a_pipe_in_a_set_stays_one(tmp_path):
    os.mkfifo(tmp_path / "a")
    received = []
    (reader := threading.Thread(target=lambda: received.append((tmp_path / "a").read_bytes()), daemon=True)).start()
    save(tmp_path, 1)
    reader.join(10)
    assert received == [(tmp_path / "b").read_bytes()] and stat.S_ISFIFO((tmp_path / "a").stat().st_mode)


def momentum_model():
    model = proa.Model(net := proa.nn.Linear(2, 2))
    model.prepare(optimizer := proa.optimizer.Momentum(parameters=net.parameters()))
    net(proa.ones([1, 2])).sum().backward()
    optimizer.step()
    return model, lambda: [*net.parameters(), *optimizer.state_dict().values()]


@needs_fork
def test_a_model_killed_at_each_step_of_its_save(tmp_path):
    model, state = momentum_model()

    def fill(value):
        for tensor in state():
            tensor.set_value(np.full(tensor.shape, value, "float32"))

    for number in itertools.count():
        fill(1)
        model.save(tmp_path / "m")
        fill(2)
        was_killed = is_killed(lambda: model.save(tmp_path / "m"), number)
        fill(3)
        model.load(tmp_path / "m")
        assert {tensor.numpy().flat[0] for tensor in state()} == {proa.load(tmp_path / "m.pdparams")["bias"][0].item()}
        if not was_killed:
            break


@not_on_windows("backslashes in names")
def test_weights_alone_take_the_old_optimizer_state_away(tmp_path):
    model, _ = momentum_model()
    model.save(path := tmp_path / "..\\m")  # as a script for Windows has it
    proa.Model(model.network).save(path)
    assert os.listdir(tmp_path) == ["..\\m.pdparams"]


FULL_DISK = """
import errno, gc, os, resource, sys, proa
from proa._lib.files import ckpt
os.chdir(sys.argv[1])
net = proa.nn.Linear(200, 200)
state = net.state_dict()
proa.save(state, "m.pdparams")
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, -1))

def fail(save):
    try:
        save()
    except OSError as error:
        cycle = error  # which holds the frames of the save until the collector comes
        print(errno.errorcode[error.errno])

for name in "m.pdparams", "m.safetensors":
    fail(lambda: proa.save(state, name))
fail(lambda: proa.Model(net).save("m"))
fail(lambda: ckpt.write("m.ckpt", state))
gc.collect()
print(*os.listdir(), *proa.load("m.pdparams"))
"""


@not_on_windows("limit on the size of a file")
def test_a_program_lives_on_after_a_full_disk(tmp_path):
    assert output_of(start_python(FULL_DISK, tmp_path)).split() == [*["EFBIG"] * 4, "m.pdparams", "weight", "bias"]
