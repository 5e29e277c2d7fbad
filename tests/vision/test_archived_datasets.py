"""Flowers and VOC2012, on small archives in the published layouts."""

import io
import tarfile

import numpy as np
import pytest
from PIL import Image

from proa.vision import datasets


def encoded(level, kind):
    Image.new("RGB" if kind == "JPEG" else "L", (6, 4), level).save(data := io.BytesIO(), kind)
    return data.getvalue()


def packed(path, mode, files):
    with tarfile.open(path, mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def test_voc_pairs_photographs_with_their_classes(tmp_path):
    files = {
        "ImageSets/Segmentation/val.txt": b"a\n",
        "JPEGImages/a.jpg": encoded((90, 90, 90), "JPEG"),
        "SegmentationClass/a.png": encoded(7, "PNG"),
    }
    path = packed(tmp_path / "voc.tar", "w", {f"VOCdevkit/VOC2012/{name}": data for name, data in files.items()})
    dataset = datasets.VOC2012(path, "valid", lambda image: image // 2, False, "cv2")
    image, classes = dataset[0]
    assert (len(dataset), image.shape, image.mean(), classes.tolist()) == (1, (4, 6, 3), 45, [[7] * 6] * 4)
    with pytest.raises(ValueError, match=r"lacks .*trainval\.txt"):
        datasets.VOC2012(path, download=False)


def test_flowers_train_on_the_published_test_split(tmp_path):
    savemat = pytest.importorskip("scipy.io").savemat
    savemat(tmp_path / "imagelabels.mat", {"labels": np.array([[5, 9]], "uint8")})
    savemat(tmp_path / "setid.mat", {"tstid": [[2]], "trnid": [[1]]})
    packed(tmp_path / "102flowers.tgz", "w:gz", {"jpg/image_00002.jpg": encoded((90, 90, 90), "JPEG")})
    image, label = datasets.Flowers(tmp_path, tmp_path, tmp_path, download=False)[0]
    assert (image.size, label.tolist(), label.dtype) == ((6, 4), [9], np.int64)
