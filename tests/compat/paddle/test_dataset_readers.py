"""`proa.compat.paddle.dataset`, on small files in the published formats."""

import functools
import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import numpy as np
import pytest
import support

from proa.compat.paddle import dataset


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A folder of data sets, and a server on this machine in place of the real ones."""
    (served := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("PROA_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PROA_DATA_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(dataset.common, "DATA_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield tmp_path
        server.shutdown()
    dataset.movielens._catalogue.cache_clear()


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_import_leaves_the_mode_alone():
    code = "import sys, proa.dataset.mnist, proa.reader.decorator; print('proa.compat.fluid' in sys.modules)"
    assert support.output_of(support.start_python(code)).strip() == "False"


def test_download(home):
    write(home / "served/a.txt", b"abc")
    url, md5 = f"{dataset._files.Remote('a.txt', '').url}", hashlib.md5(b"abc").hexdigest()
    assert dataset.common.md5file(dataset.common.download(url, "mine", md5, "b.txt")) == md5
    with pytest.raises(RuntimeError, match="checksum"):
        dataset.common.download(url, "mine", "0" * 32)
    assert [path.name for path in (home / "mine").iterdir()] == ["b.txt"]
    with pytest.raises(FileNotFoundError, match=r"(?s)404.*housing\.data"):
        dataset.uci_housing.train()


def test_split_files(home):
    dataset.common.split(lambda: range(5), 2, str(home / "%d.part"))
    assert list(dataset.common.cluster_files_reader(str(home / "*.part"), 2, 0)()) == [0, 1, 4]


def test_mnist(home):
    write(
        home / "mnist/t10k-images-idx3-ubyte.gz",
        gzip.compress(np.array([2051, 1, 28, 28], ">i4").tobytes() + b"\0\xff" * 392),
    )
    write(home / "mnist/t10k-labels-idx1-ubyte.gz", gzip.compress(np.array([2049, 1], ">i4").tobytes() + b"\7"))
    ((image, label),) = dataset.mnist.test()()
    assert (image.tolist(), image.dtype, label) == ([-1, 1] * 392, np.float32, 7)


def test_housing(home):
    write(home / "uci_housing/housing.data", " ".join(map(str, range(70))).encode())
    ((features, price),) = dataset.uci_housing.test()()
    assert (features.tolist(), price.tolist(), len(list(dataset.uci_housing.train()()))) == ([0.5] * 13, [69], 4)


def test_imdb(home):
    reviews = {"aclImdb/train/neg/0.txt": b"Bad, bad film.\n", "aclImdb/train/pos/0.txt": b"A bad film? No!"}
    write(home / "imdb/imdb%2FaclImdb_v1.tar.gz", tar(reviews))
    words = dataset.imdb.build_dict("aclImdb/train", 1)
    assert words == {b"bad": 0, b"film": 1, "<unk>": 2}
    assert list(dataset.imdb.train(words)()) == [([2, 0, 1, 2], 0), ([0, 0, 1], 1)]
    with pytest.raises(ValueError, match="has no file like"):
        dataset.imdb.test(words)


def test_imikolov(home):
    texts = {
        f"./simple-examples/data/ptb.{part}.txt": text for part, text in (("train", b" a b a\n"), ("valid", b"a\n"))
    }
    write(home / "imikolov/simple-examples.tgz", tar(texts))
    words = dataset.imikolov.build_dict(1)
    assert words == {b"a": 0, "<e>": 1, "<s>": 2, "<unk>": 3}
    assert list(dataset.imikolov.train(words, 4)()) == [(2, 0, 3, 0), (0, 3, 0, 1)]
    assert list(dataset.imikolov.test(words, 2, dataset.imikolov.DataType.SEQ)()) == [([2, 0], [0, 1])]


def test_movielens(home):
    (home / "movielens").mkdir()
    with zipfile.ZipFile(home / "movielens/ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/movies.dat", b"3::Caf\xe9 Blue (1995)::War|Drama\n")
        archive.writestr("ml-1m/users.dat", "2::F::25::10::48067\n")
        archive.writestr("ml-1m/ratings.dat", "2::3::4::978300760\n" * 40)
    lens = dataset.movielens
    train, test = list(lens.train()()), list(lens.test()())
    assert train[0] == [2, 1, 2, 10, 3, [1, 0], [1, 0], [3.0]]
    assert (len(train), len(test), lens.max_movie_id(), lens.max_user_id(), lens.max_job_id()) == (36, 4, 3, 2, 10)


def test_conll05(home):
    columns = {"words": b"the\ncat\nsat\n\n", "props": b"- (A0*\n- *)\nsit (V*)\n\n"}
    files = {f"conll05st-release/test.wsj/{k}/test.wsj.{k}.gz": gzip.compress(text) for k, text in columns.items()}
    write(home / "conll05st/conll05st-tests.tar.gz", tar(files))
    for kind, text in (("word", b"<unk>\ncat\nsat\neos\n"), ("verb", b"be\nsit\n"), ("target", b"B-V\nI-A0\nO\n")):
        write(home / f"conll05st/conll05st%2F{kind}Dict.txt", text)
    around = [[word] * 3 for word in (0, 1, 2, 3, 3)]
    assert list(dataset.conll05.test()()) == [([0, 1, 2], *around, [1] * 3, [1] * 3, [0, 1, 2])]


def test_wmt14(home):
    marks = b"<s>\n<e>\n<unk>\n"
    files = {"w/src.dict": marks + b"a\nb\n", "w/trg.dict": marks + b"x\n", "w/train/train": b"a b\tx y\nlone\n"}
    write(home / "wmt14/wmt14.tgz", tar(files))
    assert list(dataset.wmt14.train(4)()) == [([0, 3, 2, 1], [0, 3, 2], [3, 2, 1])]
    assert dataset.wmt14.get_dict(4)[1][3] == "x"


def test_wmt16(home):
    write(home / "wmt16/wmt16.tar.gz", tar({"wmt16/train": b"a b b\tx y\n", "wmt16/val": b"a b\ty\n"}))
    assert list(dataset.wmt16.validation(5, 4, "de")()) == [([0, 4, 1], [0, 2, 3], [2, 3, 1])]


def test_flowers(home):
    savemat, picture = pytest.importorskip("scipy.io").savemat, io.BytesIO()
    pytest.importorskip("PIL.Image").new("RGB", (6, 4), (200, 100, 0)).save(picture, "PNG")
    write(home / "flowers/102flowers.tgz", tar({"jpg/image_00002.jpg": picture.getvalue()}))
    savemat(home / "flowers/imagelabels.mat", {"labels": [[5, 9]]})
    savemat(home / "flowers/setid.mat", {"tstid": [[2]], "trnid": [[2]]})
    for reader in (dataset.flowers.train(), dataset.flowers.test(use_xmap=False)):
        ((image, label),) = reader()
        assert label == 8
        np.testing.assert_allclose(image, np.repeat([-103.94, -16.78, 76.32], 224 * 224), rtol=1e-5)
