"""`utils.download`, against a server on loopback."""

import gzip
import hashlib
import http.server
import io
import tarfile
import threading
import urllib.parse
import zipfile
from pathlib import Path

import pytest
from support import needs_links

from proa._lib.data import download
from proa.utils.download import get_path_from_url


@pytest.fixture
def serve(monkeypatch):
    """Gives the address at which `body` is served. Its `requests` lists what was asked for."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            offer.requests.append(self.path)
            replies = files[urllib.parse.unquote(self.path)]
            body, length, status, headers = replies.pop(0) if len(replies) > 1 else replies[0]
            self.send_response(status)
            for name, value in {"Content-Length": str(length or len(body)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def offer(name, body, length=None, status=200, headers=()):
        """A name that is offered again gets the replies in turn."""
        files.setdefault(name if "://" in name else f"/{name}", []).append((body, length, status, dict(headers)))
        return f"http://127.0.0.1:{server.server_port}/{name}"

    monkeypatch.setattr(download, "_BACKOFF_SECONDS", 0)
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
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if not path.is_dir())


def test_a_file_is_fetched_again_only_if_it_is_damaged(serve, tmp_path):
    url, md5 = serve("w.pdparams", b"weights"), hashlib.md5(b"weights").hexdigest()
    path = Path(get_path_from_url(url, tmp_path, md5))
    assert get_path_from_url(url, tmp_path, md5.upper()) == str(tmp_path / "w.pdparams") and len(serve.requests) == 1
    path.write_bytes(b"weigh")
    assert Path(get_path_from_url(url, tmp_path, md5)).read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("reply", "md5", "cause"),
    [
        ({}, "0" * 32, "MD5"),
        ({"length": 9}, None, "5 more expected"),
        ({"status": 404}, None, "404"),
        ({"status": 503}, None, "503"),
        ({"status": 206}, None, "206"),
        ({"status": 204}, None, "204"),
        ({"status": 304}, None, "304"),
        ({"headers": {"Content-Encoding": "gzip"}}, None, "failed to decode"),
        ({"headers": {"Content-Encoding": "compress"}}, None, "encoding 'compress'"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, None, "broken"),
    ],
)
def test_a_failure_leaves_nothing(serve, tmp_path, reply, md5, cause):
    with pytest.raises(RuntimeError, match=cause):
        get_path_from_url(serve("w", b"half", **reply), tmp_path, md5)
    assert files_in(tmp_path) == []


@pytest.mark.parametrize("name", ["a b", "模型"])
def test_passing_failures_and_a_redirect(serve, tmp_path, name):
    serve(name, b"busy", status=503)
    serve(name, b"wei", length=7)
    url = serve(name, b"", status=302, headers={"Location": serve("moved", b"weights")})
    assert get_path_from_url(url, tmp_path) == str(tmp_path / name) and (tmp_path / name).read_bytes() == b"weights"


def test_an_encoded_reply_gives_the_file(serve, tmp_path):
    packed, headers = gzip.compress(b"weights"), {"Content-Encoding": "gzip"}
    assert Path(get_path_from_url(serve("w", packed, headers=headers), tmp_path)).read_bytes() == b"weights"
    url, md5 = serve("w.gz", packed, headers=headers), hashlib.md5(packed).hexdigest()
    assert Path(get_path_from_url(url, tmp_path, md5)).read_bytes() == packed


def test_a_proxy_is_used(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy := serve("", b""))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    serve(url := f"{proxy}w", b"by proxy")  # Only a proxy is asked for the whole address.
    assert Path(get_path_from_url(url, tmp_path)).read_bytes() == b"by proxy"


@needs_links
def test_a_tar_keeps_links_and_programs(serve, tmp_path):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, kind, link in ("./d/run", tarfile.REGTYPE, ""), ("d/soft", b"2", "run"), ("d/hard", b"1", "./d/run"):
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size, member.mode = kind, link, 0 if link else 2, 0o4777
            tar.addfile(member, io.BytesIO(b"ok"))
    folder = Path(get_path_from_url(serve("a.tar", buffer.getvalue()), tmp_path))
    assert [(folder / name).read_bytes() for name in ("run", "soft", "hard")] == [b"ok"] * 3
    assert (folder / "soft").is_symlink() and (folder / "run").stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize("kind", ["zip", "tgz"])
def test_unpacking(serve, tmp_path, kind):
    def fetched(name, names):
        return Path(get_path_from_url(serve(f"{name}.{kind}", archive(kind, names)), tmp_path))

    assert fetched("one", ["data/a"]) == fetched("two", ["data/sub/b"]) == tmp_path / "data"
    assert files_in(tmp_path / "data") == ["a", "sub/b"]
    assert fetched("loose", ["a", "b"]) == tmp_path / "loose" and files_in(tmp_path / "loose") == ["a", "b"]
    assert fetched("single", ["c"]) == tmp_path / "c"


@pytest.mark.parametrize(
    ("kind", "name", "link"),
    [("zip", "../../x", None), ("tgz", "../../x", None), pytest.param("tgz", "x", "../..", marks=needs_links)],
)
def test_an_archive_stays_in_its_folder(serve, tmp_path, kind, name, link):
    with pytest.raises(ValueError, match="outside"):
        get_path_from_url(serve("a", archive(kind, ["fine", name], link)), tmp_path / "root")
    assert files_in(tmp_path) == ["root/a"]


def test_only_web_addresses_of_files(tmp_path):
    for url in (str(tmp_path / "a"), "http://127.0.0.1/folder/"):
        with pytest.raises(ValueError, match="address of a file"):
            get_path_from_url(url, tmp_path)
