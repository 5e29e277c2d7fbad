"""MindRecord, against files that MindSpore 2.10 wrote."""

import contextlib
import gzip
import io
import json
import pickle
import random
import shutil
import sqlite3
import struct
from pathlib import Path

import numpy as np
import pytest
from compat.mindspore.source_cases import SAMPLE, SCHEMA, row, write_rows
from PIL import Image

import proa.compat.mindspore.dataset as ds
from proa._lib.files.errors import FormatError, MissingFileError
from proa.compat.mindspore import mindrecord as mr


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(path):
    return list(mr.FileReader(str(path)).get_next())


def assert_rows(path, count):
    np.testing.assert_equal(sorted(rows_of(path), key=lambda each: each["n"]), list(map(row, range(count))))


def test_mindspores_file_is_read():
    assert_rows(f"{SAMPLE}1", 8)


def test_the_file_that_is_written_has_mindspores_pages_and_index():
    write_rows(mr, SAMPLE.name)
    assert_rows(f"{SAMPLE.name}0", 8)
    found = []
    for path in f"{SAMPLE}0", f"{SAMPLE.name}0":
        data = Path(path).read_bytes()
        header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
        with contextlib.closing(sqlite3.connect(f"file:{path}.db?immutable=1", uri=True)) as index:
            numbers = index.execute("SELECT ROW_ID, n_0 FROM INDEXES ORDER BY ROW_ID").fetchall()
        found.append([header["schema"][0]["schema"], header["page_size"], header["index_fields"], numbers])
    assert found[0] == found[1]


def test_rows_are_appended_and_nothing_is_overwritten_unasked():
    write_rows(mr, "a")
    writer = mr.FileWriter.open_for_append("a0")
    writer.write_raw_data([row(8)])
    writer.commit()
    other = mr.FileWriter("a", 2)
    other.add_schema(SCHEMA)
    with pytest.raises(RuntimeError, match="overwrite=True"):
        other.write_raw_data([row(0)])
    assert_rows("a0", 9)


def test_rows_fill_many_pages():
    writer = mr.FileWriter("a")
    writer.set_page_size(1 << 15)
    writer.add_schema({"text": {"type": "string"}, "data": {"type": "bytes"}})
    rows = [{"text": "x" * (n * 37 % 900), "data": bytes([n]) * (n * 91 % 2000 + 1)} for n in range(200)]
    writer.write_raw_data(rows)
    writer.commit()
    assert rows_of("a") == rows


def test_a_missing_index_is_named():
    write_rows(mr, "a")
    Path("a1.db").unlink()
    with pytest.raises(MissingFileError, match=r"a1\.db is missing"):
        rows_of("a0")


def test_a_damaged_file_is_read_or_named():
    rng, errors = random.Random(0), 0
    for turn in range(150):
        for path in SAMPLE.parent.glob(f"{SAMPLE.name}*"):
            shutil.copyfile(path, path.name)
        victim = Path(f"{SAMPLE.name}0" + ".db" * (turn % 3 == 0))
        data = bytearray(victim.read_bytes())
        place = rng.choice(np.flatnonzero(data).tolist())
        data[place] ^= rng.randrange(1, 256)
        victim.write_bytes(data[:place] if turn % 5 == 0 else data)
        try:
            assert len(rows_of(f"{SAMPLE.name}0")) == 8
        except (FormatError, MissingFileError) as error:
            errors += 1
            assert "mindrecord" in str(error) or isinstance(error, MissingFileError)
    assert errors > 50


def test_a_data_set_is_saved():
    ds.NumpySlicesDataset({"x": np.arange(6, dtype="float32").reshape(3, 2), "y": [4, 5, 6]}, shuffle=False).save("a")
    assert [(each["x"].tolist(), each["y"]) for each in rows_of("a")] == [([0, 1], 4), ([2, 3], 5), ([4, 5], 6)]


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def test_mnist_and_cifar_are_converted():
    for prefix in "train", "t10k":
        images = struct.pack(">4I", 2051, 1, 28, 28) + bytes([90]) * 784
        Path(f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(struct.pack(">2IB", 2049, 1, 7)))
    for name in "data_batch_1", "test_batch":
        Path(name).write_bytes(pickle.dumps({b"data": np.full((1, 3072), 90, "uint8"), b"labels": [7]}))
    mr.MnistToMR(".", "m").transform()
    mr.Cifar10ToMR(".", "c").transform(["label"])
    for path, shape in ("m_test.mindrecord", (28, 28)), ("c_test", (32, 32, 3)):
        (found,) = rows_of(path)
        assert found["label"] == 7
        np.testing.assert_array_equal(pixels(found["data"]), np.full(shape, 90))


def test_a_folder_of_images_is_converted():
    Path("cat").mkdir()
    Path("cat/a.JPEG").write_bytes(b"pixels")
    Path("map").write_text("\ufeffcat 3\r\n\r\nabsent 4\r\n", "utf-8")
    mr.ImageNetToMR("map", ".", "a").transform()
    assert [(each["label"], each["image"]) for each in rows_of("a")] == [(3, b"pixels")]


def test_a_graph_is_read():
    numbers = {name: {"type": "int64"} for name in ("first_id", "second_id", "third_id", "type")}
    lists = {f"node_feature_{end}": {"type": "int32", "shape": [-1]} for end in ("index", 1)}
    writer = mr.FileWriter("g")
    writer.add_schema(numbers | lists | {"attribute": {"type": "string"}})
    for kind, first, source, target in [*(("n", n, 0, 0) for n in range(3)), ("e", 0, 0, 1), ("e", 1, 0, 2)]:
        features = {"node_feature_index": np.array([1]), "node_feature_1": np.array([first, 9])}
        ids = {"first_id": first, "second_id": source, "third_id": target}
        writer.write_raw_data([ids | features | {"type": 0, "attribute": kind}])
    writer.commit()
    graph = ds.GraphData("g")
    assert graph.get_all_neighbors(graph.get_all_nodes(0), 0).tolist() == [[0, 1, 2], [1, -1, -1], [2, -1, -1]]
    assert graph.get_node_feature([2, -1], [1])[0].tolist() == [[2, 9], [0, 0]]
    assert graph.get_sampled_neighbors([1], [2], [0]).tolist() == [[1, -1, -1]]
