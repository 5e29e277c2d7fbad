import io
import json
import pickle
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import proa
from proa._lib.files.errors import FormatError

SAMPLES = Path(__file__).parent / "samples"
OWN = ["proa1_half.pdparams", "proa1_half.safetensors"]


def load(source):
    return proa.load(io.BytesIO(source) if isinstance(source, bytes) else source, return_numpy=True)


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


@pytest.mark.parametrize("sample", OWN)
def test_no_flipped_bit_and_no_cut_loads(sample):
    good = (SAMPLES / sample).read_bytes()
    for size in range(len(good)):
        with pytest.raises(FormatError, match="Cannot load the BytesIO"):
            load(good[:size])
    for bit in range(8 * len(good)):
        with pytest.raises(FormatError):
            load(flipped(good, bit))


def fuzz(data, rounds, seed):
    """Whatever the bytes, the outcome is a value or a FormatError."""
    rng, refused = random.Random(seed), 0
    for _ in range(rounds):
        changed = bytearray(data)
        for _ in range(rng.randint(1, 4)):
            at, other, size = rng.randrange(len(changed)), rng.randrange(len(data)), rng.randint(0, 12)
            changed[at : at + rng.choice([1, 1, size])] = rng.choice([rng.randbytes(1), data[other : other + size]])
        try:
            proa.load(io.BytesIO(changed))
        except FormatError:
            refused += 1
    return refused


@pytest.mark.parametrize("sample", ["paddle185_dygraph.pdopt", "paddle331_nested.pdparams", "proa1_half.safetensors"])
def test_fuzzed_files_without_a_checksum(sample):
    assert 0 < fuzz((SAMPLES / sample).read_bytes().replace(b'proa.checksum":"1:', b'something.new":"no'), 500, 0) < 500


class Calls:
    def __init__(self, function, *arguments, state=None):
        self.reduced = function, arguments, state

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize("protocol", [0, 2, 4])
@pytest.mark.parametrize("call", [Calls(print, "ran"), Calls(eval, "print('ran')")], ids=["print", "eval"])
def test_loading_runs_no_code(tmp_path, capsys, call, protocol):
    (tmp_path / "m.pdparams").write_bytes(pickle.dumps({"weight": call}, protocol))
    for read in proa.load, proa.Model(proa.nn.Linear(1, 1)).load:
        with pytest.raises(pickle.UnpicklingError, match=rf"m\.pdparams: .*builtins\.{call.reduced[0].__name__}"):
            read(tmp_path / "m.pdparams")
    assert capsys.readouterr().out == ""


def header(entries):
    text = json.dumps(entries).encode()
    return len(text).to_bytes(8, "little") + text


def array_of(shape, dtype, data):
    return pickle.dumps(Calls(np.ndarray, (0,), state=(1, shape, dtype, False, data)))


HUGE = (2**40).to_bytes(8, "little")
BAD = {
    "empty": (b"", "empty"),
    "zip": (b"PK\x03\x04" + bytes(30), "PyTorch"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    "text": (b"weights", "neither a Paddle pickle nor safetensors"),
    "newer": ((SAMPLES / OWN[0]).read_bytes().replace(b"proa:0001", b"proa:0002"), "version 2.*newer proa"),
    "newer-safetensors": ((SAMPLES / OWN[1]).read_bytes().replace(b'm":"1:', b'm":"2:'), "version 2.*newer proa"),
    "nameless": ((SAMPLES / OWN[1]).read_bytes().replace(b"proa.checksum", b"?" * 13), "name of its checksum"),
    "cut": ((SAMPLES / OWN[0]).read_bytes()[:-1], "cut short"),
    "longer": ((SAMPLES / OWN[0]).read_bytes() + b"x", "bytes follow"),
    "cut-paddle": ((SAMPLES / "paddle331_adam.pdparams").read_bytes()[:400], "cut short"),
    "bytes": (b"\x80\x04\x8e" + HUGE, "asks for 1,099,511,627,776 bytes"),
    "bytearray": (b"\x80\x05\x96" + HUGE, "asks for"),
    "frame": (b"\x80\x04\x95" + HUGE, "asks for"),
    "memo": (b"\x80\x02Nr\xff\xff\xff\x7f", "cut short"),
    "count": (pickle.dumps(Calls(bytearray, 2**40)), "cannot be made"),
    "shape": (array_of((2**40,), np.dtype("f4"), b"1234"), "claims to be"),
    "objects": (array_of((1,), np.dtype("O"), b"12345678"), "damaged"),
    "rank": (array_of((1,) * 33, np.dtype("u1"), b"1"), "33 axes"),
    "hollow": (pickle.dumps(Calls(np.ndarray, (2**40,))), "ends before"),
    "records": (pickle.dumps(np.zeros(1, "i4,f4")), "type 'V8'"),
    "deep-lists": (b"\x80\x02" + b"]" * 5000 + b"a" * 4999 + b".", "100 deep"),
    "deep-key": (b"\x80\x02})" + b"\x85" * 500_000 + b"Ns.", "100 deep"),
    "doubling-key": (b"\x80\x02})" + b"2\x86" * 60 + b"Ns.", "items"),
    "patching": (b"\x80\x02ccollections\nOrderedDict\n}b.", "sets the state"),
    "extension": (b"\x80\x02\x82\x01.", "extension"),
    "header": ((2**39).to_bytes(8, "little") + b"{}", "claims a header"),
    "deep-header": ((10**5 + 5).to_bytes(8, "little") + b'{"a":' + b"[" * 10**5, "header is damaged"),
    "offsets": (header({"a": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}), "damaged or cut"),
    "float8": (header({"a": {"dtype": "F8_E8M0", "shape": [0], "data_offsets": [0, 0]}}), "F8_E8M0"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_named_with_its_cause_and_takes_no_memory(tmp_path, case):
    data, cause = BAD[case]
    (tmp_path / "bad").write_bytes(data)
    load(SAMPLES / OWN[1])  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match=f"Cannot load .*bad: .*{cause}"):
            proa.load(tmp_path / "bad")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("obj", "options", "error", "message"),
    [
        ({"net": proa.nn.ReLU()}, {}, ValueError, "state_dict"),
        (nested(101), {}, ValueError, "100 deep"),
        (np.zeros(1, "i4,f4"), {}, TypeError, "could not be loaded"),
        (1, {"protocol": 5}, ValueError, "protocol"),
        (1, {"use_binary_format": True}, NotImplementedError, "use_binary_format"),
        ({"epoch": 1}, {"safetensors": True}, TypeError, "'epoch'"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, obj, options, error, message):
    proa.save(nested(100), tmp_path / "file")
    with pytest.raises(error, match=message):
        proa.save(obj, tmp_path / "file", **options)
    assert proa.load(tmp_path / "file") == nested(100)


def test_bad_paths(tmp_path):
    proa.save(1, tmp_path / "m.pdparams")
    with pytest.raises(FileNotFoundError, match=r"no such file. Try .*m\.pdparams"):
        proa.load(tmp_path / "m")
    for call in lambda: proa.load(tmp_path), lambda: proa.load(3), lambda: proa.save(1, f"{tmp_path}/"):
        with pytest.raises(ValueError, match=r"is a folder|expected a path|no file name"):
            call()
