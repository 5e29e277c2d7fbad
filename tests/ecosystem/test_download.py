"""`utils.download`, against a server on loopback."""

import hashlib
import http.server
import io
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

from proa.utils.download import get_path_from_url


@pytest.fixture
def serve(monkeypatch):
    """Gives the address at which `body` is served. Its `requests` lists what was asked for."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            offer.requests.append(self.path)
            body, length, status = files[self.path]
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

    def offer(name, body, length=None, status=200):
        files[f"/{name}"] = body, length, status
        return f"http://127.0.0.1:{server.server_port}/{name}"

    offer.requests = []
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield offer
        server.shutdown()


def archive(kind, names, link=None):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as bundle:
            for name in names:
                bundle.writestr(name, "")
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
            for member in map(tarfile.TarInfo, names):
                member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
                tar.addfile(member)
    return buffer.getvalue()


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir())


def test_a_file_is_fetched_again_only_if_it_is_damaged(serve, tmp_path):
    url, md5 = serve("w.pdparams", b"weights"), hashlib.md5(b"weights").hexdigest()
    path = Path(get_path_from_url(url, tmp_path, md5))
    assert get_path_from_url(url, tmp_path, md5.upper()) == str(tmp_path / "w.pdparams") and len(serve.requests) == 1
    path.write_bytes(b"weigh")
    assert Path(get_path_from_url(url, tmp_path, md5)).read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("reply", "md5", "cause"),
    [({}, "0" * 32, "MD5"), ({"length": 9}, None, "last 5 bytes"), ({"status": 404}, None, "404")],
)
def test_a_failure_leaves_nothing(serve, tmp_path, reply, md5, cause):
    with pytest.raises(RuntimeError, match=cause):
        get_path_from_url(serve("w", b"half", **reply), tmp_path, md5)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("kind", ["zip", "tgz"])
def test_unpacking(serve, tmp_path, kind):
    def fetched(name, names):
        return Path(get_path_from_url(serve(f"{name}.{kind}", archive(kind, names)), tmp_path))

    assert fetched("one", ["data/a"]) == fetched("two", ["data/sub/b"]) == tmp_path / "data"
    assert files_in(tmp_path / "data") == ["a", "sub/b"]
    assert fetched("loose", ["a", "b"]) == tmp_path / "loose" and files_in(tmp_path / "loose") == ["a", "b"]
    assert fetched("single", ["c"]) == tmp_path / "c"


@pytest.mark.parametrize(
    ("kind", "name", "link"), [("zip", "../../x", None), ("tgz", "../../x", None), ("tgz", "x", "../..")]
)
def test_an_archive_stays_in_its_folder(serve, tmp_path, kind, name, link):
    with pytest.raises(ValueError, match="outside"):
        get_path_from_url(serve("a", archive(kind, ["fine", name], link)), tmp_path / "root")
    assert files_in(tmp_path) == ["root/a"]


def test_only_web_addresses_of_files(tmp_path):
    for url in (str(tmp_path / "a"), "http://127.0.0.1/folder/"):
        with pytest.raises(ValueError, match="address of a file"):
            get_path_from_url(url, tmp_path)
