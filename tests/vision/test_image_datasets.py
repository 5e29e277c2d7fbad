import gzip
import hashlib
import http.server
import io
import pickle
import re
import sys
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

import proa
from proa.vision import datasets, transforms

DIGITS = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)
IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


FILES = {IMAGES: gzip.compress(idx(DIGITS)), LABELS: gzip.compress(idx(np.array([7, 0, 9])))}


class Tiny(datasets.MNIST):
    _MD5 = {"test": [hashlib.md5(content).hexdigest() for content in FILES.values()]}  # noqa: RUF012


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.wfile.write(self.server.respond(FILES.get(self.path.removeprefix("/mnist/"), b"")))


def whole(content):
    return b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content)


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """Every test's downloads go to this server."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.respond = [], whole
        monkeypatch.setenv("PROA_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("PROA_DATA_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_dataset_is_downloaded_once(mirror):
    image, label = Tiny(mode="test")[2]
    assert (image.mode, np.asarray(image).tolist(), label.tolist()) == ("L", DIGITS[2].tolist(), [9])
    image, label = Tiny(mode="Test", download=False, backend="cv2")[0]
    assert (image.dtype, image.tolist(), label.dtype) == (np.float32, DIGITS[0].tolist(), np.int64)
    assert mirror.requests == [f"/mnist/{IMAGES}", f"/mnist/{LABELS}"]


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (lambda content: b"HTTP/1.0 404 Not Found\r\n\r\n", "404"),
        (lambda content: whole(b"<html>Sign in</html>"), "checksum"),
        (lambda content: whole(content)[:-5], "checksum|IncompleteRead"),
        (lambda content: b"", "closed"),
        (lambda content: b"nonsense\r\n", "BadStatusLine"),
    ],
    ids=["missing", "other-content", "cut", "hung-up", "not-http"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(mirror, tmp_path, respond, cause):
    mirror.respond, folder = respond, tmp_path / "home" / "mnist"
    with pytest.raises(FileNotFoundError, match=cause) as caught:
        Tiny(mode="test")
    assert all(text in str(caught.value) for text in (str(folder), f"/mnist/{IMAGES}", f"/mnist/{LABELS}"))
    assert not list(folder.iterdir())


def test_nothing_is_fetched_when_that_is_forbidden_or_a_path_is_given(mirror, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"(?s)download=False.*home/cifar.*cifar-100-python.tar.gz"):
        datasets.Cifar100(download=False)
    with pytest.raises(FileNotFoundError, match="typo does not exist"):
        datasets.FashionMNIST(tmp_path / "typo")
    with pytest.raises(FileNotFoundError, match="does not hold train-images"):
        datasets.FashionMNIST(tmp_path)
    assert not mirror.requests


@pytest.mark.parametrize("name", [IMAGES, "t10k-images.idx3-ubyte", "T10K-images-idx3-ubyte/t10k-images-idx3-ubyte"])
@pytest.mark.parametrize("is_packed", [True, False])
def test_idx_files_are_found_as_tools_leave_them(tmp_path, name, is_packed):
    write(tmp_path / name, FILES[IMAGES] if is_packed else idx(DIGITS))
    write(tmp_path / LABELS, FILES[LABELS])
    dataset = datasets.FashionMNIST(tmp_path, mode="test", transform=transforms.ToTensor())
    ((images, labels),) = proa.io.DataLoader(dataset, batch_size=3)
    np.testing.assert_allclose(images.numpy(), DIGITS[:, None] / 255, rtol=1e-6)
    assert labels.tolist() == [[7], [0], [9]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES[IMAGES][:-9], "ended"),
        (FILES[IMAGES][:-8] + bytes(8), "CRC"),
        (idx(DIGITS)[:-1], "59 bytes follow"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 20, "8 bytes follow"),
        (FILES[LABELS], "not an IDX file of images"),
        (b"", "not an IDX file"),
        (idx(DIGITS[:2]), "has 2 images"),
    ],
    ids=["cut-gzip", "crc", "cut", "huge", "swapped", "empty", "mismatch"],
)
def test_a_damaged_idx_file_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"{IMAGES}.*{message}"):
        datasets.MNIST(write(tmp_path / IMAGES, content), write(tmp_path / LABELS, FILES[LABELS]))


PLANES = np.random.RandomState(0).randint(256, size=(2, 3, 32, 32), dtype=np.uint8)


def cifar_batch(labels, key=b"labels", data=PLANES):
    return pickle.dumps({key: labels, b"data": data.reshape(2, -1), b"batch_label": b"some"}, 2)


def archive(path, members):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def test_cifar_from_an_archive_or_a_folder(tmp_path):
    members = {f"data_batch_{number}": cifar_batch([number, 0]) for number in (4, 1, 5, 3, 2)}
    dataset = datasets.Cifar10(archive(tmp_path / "a.tgz", members))
    assert [int(label) for _, label in dataset][::2] == [1, 2, 3, 4, 5]
    np.testing.assert_array_equal(dataset[1][0], PLANES[1].transpose(1, 2, 0))
    write(tmp_path / "home/cifar/cifar-100-python/test", cifar_batch([98, 99], "fine_labels"))
    image, label = datasets.Cifar100(mode="test", backend="cv2")[1]
    assert (image.dtype, image.shape, label.shape, int(label)) == (np.float32, (32, 32, 3), (), 99)


def test_cifar_as_python_2_wrote_it(tmp_path):
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x00\x0c\x00\x00" + PLANES[0].tobytes() + b"tb"
    )
    write(tmp_path / "test_batch", b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x06au.")
    ((image, label),) = datasets.Cifar10(tmp_path, "test")
    assert (np.asarray(image).tolist(), int(label)) == (PLANES[0].transpose(1, 2, 0).tolist(), 6)


@pytest.mark.parametrize(
    ("members", "damage", "message"),
    [
        ({"test_batch": b"cbuiltins\nprint\n(S'ran'\ntR."}, bytes, "builtins.print"),
        ({"test_batch": cifar_batch([1])}, bytes, "not a batch"),
        ({"test_batch": cifar_batch([1, 2], data=PLANES.view(np.int8))}, bytes, "not a batch"),
        ({"test_batch": cifar_batch([1, 2])[:99]}, bytes, ""),
        ({"test": cifar_batch([1, 2])}, bytes, "lacks test_batch"),
        ({"test_batch": cifar_batch([1, 2])}, lambda content: content[:3000], "ended"),
        ({"test_batch": cifar_batch([1, 2])}, lambda content: content[:-8] + bytes(8), "CRC"),
        ({}, lambda content: b"<html>", ""),
    ],
    ids=["code", "labels", "dtype", "cut-pickle", "other-set", "cut", "crc", "not-tar"],
)
def test_a_damaged_cifar_archive_is_named(tmp_path, capsys, members, damage, message):
    path = archive(tmp_path / "c.tar.gz", members)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{message}"):
        datasets.Cifar10(write(path, damage(path.read_bytes())), "test")
    assert not capsys.readouterr().out


@pytest.fixture
def photos(tmp_path):
    """Mid-grey in many forms, among the litter of several systems."""
    grey, root = Image.new("L", (6, 4), 128), tmp_path / "photos [1]"
    for name, image in {
        "cats/A.JPG": grey.convert("RGB"),
        "cats/cmyk.jpeg": grey.convert("CMYK"),
        "cats/deep.png": Image.fromarray(np.full((4, 6), 128 << 8, np.uint16)),
        "cats/more/grey.Png": grey,
        "狗/größe 1.png": grey.convert("RGBA"),
        "狗/palette.bmp": grey.convert("P"),
    }.items():
        image.save(write(root / name, b""))
    for name in ".DS_Store", "cats/._A.JPG", "cats/Thumbs.db", ".ipynb_checkpoints/a.png", "__MACOSX/cats/a.png":
        write(root / name, b"litter")
    if sys.platform != "win32":  # where only administrators make links
        (root / "cats/more/loop").symlink_to(root / "cats")
        (root / "cats/top").symlink_to(root)
    return root


@pytest.mark.parametrize("backend", ["pil", "cv2"])
def test_image_folders_as_people_keep_them(photos, monkeypatch, backend):
    monkeypatch.setattr("proa._lib.data.images._backend", "pil")
    proa.vision.set_image_backend(backend)
    dataset = datasets.DatasetFolder(photos, transform=transforms.ToTensor())
    assert (dataset.class_to_idx, dataset.targets) == ({"cats": 0, "狗": 1}, [0, 0, 0, 0, 1, 1])
    ((images, labels),) = proa.io.DataLoader(dataset, batch_size=6)
    assert labels.tolist() == dataset.targets
    np.testing.assert_allclose(images.numpy(), np.full((6, 3, 4, 6), 128 / 255), atol=0.01)
    assert [np.shape(image) for (image,) in datasets.ImageFolder(photos)] == [(4, 6, 3)] * 6


def test_files_are_chosen_by_extension_or_by_test(photos):
    assert len(datasets.ImageFolder(photos, extensions=".PNG")) == 3
    dataset = datasets.DatasetFolder(photos, loader=str, is_valid_file=lambda path: path.endswith(".db"))
    assert list(dataset) == [(str(photos / "cats/Thumbs.db"), 0)]
    with pytest.raises(RuntimeError, match="subfolder for each class"):
        datasets.DatasetFolder(photos / "狗")
    with pytest.raises(FileNotFoundError, match="dogs"):
        datasets.ImageFolder(photos / "dogs")


@pytest.mark.parametrize("keep", [0, 20, 50])
def test_an_unreadable_image_is_named(photos, keep):
    path = photos / "狗/größe 1.png"
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(OSError, match=r"Cannot read the image .*größe 1\.png"):
        list(datasets.DatasetFolder(photos))


def test_image_load_gives_the_files_mode_or_blue_first(tmp_path):
    Image.new("RGBA", (1, 1), (1, 2, 3, 4)).save(tmp_path / "a.png")
    assert proa.vision.image_load(tmp_path / "a.png").mode == "RGBA"
    assert proa.vision.image_load(tmp_path / "a.png", "cv2").tolist() == [[[3, 2, 1]]]
