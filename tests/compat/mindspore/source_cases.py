"""Annotated sources, records, boxes and text. Running this file on MindSpore 2.10 writes `source_cases.json`.

It also writes `samples/rows.mindrecord*`.
"""

import json
import os
import struct
import tempfile
from pathlib import Path

import numpy as np
import recorded
from PIL import Image

SAMPLE = Path(__file__).with_name("samples") / "rows.mindrecord"
SCHEMA = {
    "name": {"type": "string"}, "n": {"type": "int32"}, "share": {"type": "float64"}, "data": {"type": "bytes"},
    "ids": {"type": "int64", "shape": [-1]}, "pairs": {"type": "float32", "shape": [-1, 2]},
}  # fmt: skip


def row(n):
    ids, pairs = (np.arange(n + 1) * (-77) ** n).astype("int64"), np.full((n % 2 + 1, 2), n / 4, "float32")
    return {"name": "é" * n + "x", "n": n, "share": n / 3, "data": bytes(range(65, 66 + n)), "ids": ids, "pairs": pairs}


def write_rows(mindrecord, path):
    writer = mindrecord.FileWriter(str(path), 2, overwrite=True)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(SCHEMA)
    writer.add_index(["n"])
    writer.write_raw_data([row(n) for n in range(6)])
    writer.write_raw_data([row(n) for n in range(6, 8)])
    writer.commit()


def _field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def _masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tf_records(numbers):
    whole = b""
    for n in numbers:
        lists = {b"z": (3, bytes([n, 2, 3, 4])), b"a": (2, struct.pack("<f", 1.5)), b"n": (3, bytes([n]))}
        features = [_field(1, key) + _field(2, _field(kind, _field(1, raw))) for key, (kind, raw) in lists.items()]
        example = _field(1, b"".join(_field(1, feature) for feature in features))
        size = struct.pack("<Q", len(example))
        whole += size + _masked_crc(size) + example + _masked_crc(example)
    return whole


def _thing(name, more=""):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5</xmax><ymax>4.5</ymax></bndbox>"
    return f"<object><name>{name}</name>{more}{box}</object>"


def write_files():
    notes = [
        {"id": n, "image_id": image, "category_id": kind, "bbox": [1, 2, 3, 4.5], "iscrowd": 0, "area": 5,
         "segmentation": [outline], "keypoints": [1, 2, 2, 3, 4, 1], "num_keypoints": 2}
        for n, (image, kind, outline) in enumerate([(5, 3, [1, 2, 3, 4]), (2, 9, [5, 6]), (5, 9, [1, 2])])
    ]  # fmt: skip
    images = [{"id": number, "file_name": f"{name}.jpg"} for number, name in zip((5, 7, 2), "bca")]
    kinds = [{"id": number, "name": name, "supercategory": "s"} for number, name in ((3, "x"), (9, "a"))]
    listed = [("a", "TRAIN", ["dog"]), ("b", "train", ["cat", "dog"]), ("c", "eval", ["ant"])]
    columns = {"z": {"type": "int32", "rank": 2, "shape": [2, 2]}, "n": {"type": "int64", "rank": 0}}
    texts = {
        "ImageSets/Main/train.txt": "b\na\n", "ImageSets/Segmentation/train.txt": "b\na\n",
        "Annotations/a.xml": f"<annotation>{_thing('dog', '<difficult>1</difficult>')}{_thing('cat')}</annotation>",
        "Annotations/b.xml": f"<annotation>{_thing('zebra')}</annotation>",
        "coco.json": json.dumps({"images": images, "annotations": notes, "categories": kinds}),
        "JPEGImages/list_attr_celeba.txt": "2\nA B C\na.jpg -1  1 1\nb.jpg 1 -1 -1\n",
        "JPEGImages/list_eval_partition.txt": "a.jpg 0\nb.jpg 2\n",
        "list.manifest": "\n".join(
            json.dumps({"source": f"JPEGImages/{name}.jpg", "usage": usage, "annotation": [
                {"type": "modelarts/image_classification", "name": label} for label in labels]})
            for name, usage, labels in listed
        ),
        "schema.json": json.dumps({"datasetType": "TF", "numRows": 2, "columns": columns}),
        "SegmentationClass/unused": "",
    }  # fmt: skip
    for path, text in texts.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    for width, name in enumerate("abc", 1):
        Image.new("RGB", (width, 1)).save(f"JPEGImages/{name}.jpg")
        Image.new("L", (width, 1), width).save(f"SegmentationClass/{name}.png")
    Path("0.tf").write_bytes(tf_records(range(3)))
    Path("1.tf").write_bytes(tf_records(range(10, 12)))


SOURCES = """
ds.VOCDataset(".", "Detection", **plain); ds.VOCDataset(".", "Detection", class_indexing={"cat": 7}, **plain)
ds.VOCDataset(".", **plain); ds.CocoDataset("JPEGImages", "coco.json", **plain)
ds.CocoDataset("JPEGImages", "coco.json", "Stuff", **plain)
ds.CocoDataset("JPEGImages", "coco.json", "Keypoint", **plain)
ds.CelebADataset("JPEGImages", usage="test", **plain); ds.ManifestDataset("list.manifest", **plain)
ds.TFRecordDataset("1.tf", shuffle=False); ds.TFRecordDataset("0.tf", "schema.json", shuffle=False)
ds.TFRecordDataset(["0.tf", "1.tf"], None, ["n"], shuffle=False, num_shards=2, shard_id=1)
ds.TFRecordDataset(["0.tf", "1.tf"], None, ["n"], shuffle=False, num_shards=2, shard_id=1, shard_equal_rows=True)
ds.MindDataset(rows + "0", ["name", "n", "share", "ids", "pairs"], shuffle=False)
ds.MindDataset([rows + "1"], ["n"], shuffle=False); ds.MindDataset(rows + "0", ["n"], shuffle=False, num_samples=3)
ds.MindDataset(rows + "0", ["n"], shuffle=False, num_shards=3, shard_id=2)
ds.MindDataset(rows + "0", ["n"], shuffle=False, num_shards=3, shard_id=2, padded_sample={"n": -1}, num_padded=1)
boxes(V.ResizeWithBBox((6, 2))); boxes(V.RandomHorizontalFlipWithBBox(1)); boxes(V.RandomVerticalFlipWithBBox(1))
boxes(V.RandomCropWithBBox((5, 6), 1))
V.NormalizePad([1, 2, 3], [2, 2, 2], is_hwc=False)(image); V.PadToSize((4, 5), (1, 0), 5)(image)
T.BasicTokenizer(True, with_offsets=True)(text); T.BertTokenizer(vocab, lower_case=True, with_offsets=True)(text)
T.WhitespaceTokenizer(True)(text); T.RegexTokenizer("[ ,]", ",", True)(text); T.CaseFold()(text)
T.Ngram([2, 7], ("_", 1), ("&", 3), "-")(words); T.SlidingWindow(4)(words); T.AddToken("x", False)(words)
T.TruncateSequencePair(5)(words, words[:4]); T.Lookup(vocab, "[UNK]")(["the", "q"])
"""
CASES = [call.strip() for line in SOURCES.strip().splitlines() for call in line.split(";")]


def _plain(result):
    if isinstance(result, (list, tuple)):
        return list(map(_plain, result))
    if hasattr(result, "create_dict_iterator"):
        return [{k: _plain(v) for k, v in item.items()} for item in result.create_dict_iterator(1, True)]
    return np.asarray(result).tolist() if np.asarray(result).dtype.kind == "U" else result


def outcome(ds, case):
    """In a folder where `write_files` has run."""
    image = np.zeros((3, 4, 3), "uint8") + np.arange(4, dtype="uint8")[:, None] // 4

    def boxes(transform):
        pairs = image[None].copy(), np.array([[[1, 1, 2, 1, 7]]], "float32")
        return ds.NumpySlicesDataset(pairs, ["image", "boxes"]).map(transform, ["image", "boxes"])

    names = {
        "ds": ds, "V": ds.vision, "T": ds.text, "plain": {"shuffle": False, "decode": True}, "rows": str(SAMPLE),
        "boxes": boxes, "image": image, "words": np.array(list("abcde")), "text": "The  unaffable,中文 Café\tx",
        "vocab": ds.text.Vocab.from_list(["the", "un", "##aff", "##able", ",", "中", "[UNK]", "cafe", "[CLS]"]),
    }  # fmt: skip
    return _plain(eval(case, names))


if __name__ == "__main__":
    import mindspore as ms
    import mindspore.mindrecord

    SAMPLE, script = SAMPLE.resolve(), os.path.abspath(__file__)
    write_rows(ms.mindrecord, SAMPLE)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_files()
        recorded.write(script, {case: outcome(ms.dataset, case) for case in CASES})
