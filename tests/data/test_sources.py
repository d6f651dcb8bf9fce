import hashlib
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from pathlib import Path

import pytest

from cfsim_core.data import sources
from cfsim_core.data.sources import MINDSETS, NHANES, DataFile, get_data_cache_directory
from cfsim_core.errors import DataError

CONTENT = b"a,b\n1,2\n"
OK_HEADER = b"HTTP/1.0 200 OK\r\n\r\n"
# By path: the first bytes, the bytes that then repeat forever, and the interval in seconds.
ENDLESS_RESPONSES = {
    "/silent": (b"", b"", 0.02),
    "/slow-header": (b"HTTP/1.0 200 OK\r\nName: ", b"x", 0.02),
    "/slow-body": (OK_HEADER, b"x", 0.02),
    "/endless": (OK_HEADER, b"x" * 100_000, 0),
    "/redirect": (b"HTTP/1.0 302 Found\r\nLocation: /file\r\n\r\n", b"x", 0.02),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        if self.path in ENDLESS_RESPONSES:
            first_bytes, repeated_bytes, interval_seconds = ENDLESS_RESPONSES[self.path]
            with suppress(OSError):
                self.wfile.write(first_bytes)
                while not self.server.stopped.wait(interval_seconds):
                    self.wfile.write(repeated_bytes)
        elif self.path == "/truncated":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\n" + CONTENT)
        elif self.path == "/corrupt":
            self.wfile.write(OK_HEADER + CONTENT[::-1])
        else:
            self.send_response(200 if self.path == "/file" else 404)
            self.end_headers()
            self.wfile.write(CONTENT)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.request_count, server.stopped = 0, threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.stopped.set()
        server.shutdown()


@pytest.fixture
def source(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("CFSIM_DATA", raising=False)
    if not get_data_cache_directory().is_relative_to(tmp_path):
        pytest.skip("this platform's cache directory cannot be redirected")
    url = f"http://127.0.0.1:{server.server_port}/file"
    return DataFile("test data", "credit", "terms", url, hashlib.sha256(CONTENT).hexdigest(), "test.csv")


def test_download_is_cached_and_repeated_after_corruption(source, server):
    assert not source.is_available()
    assert source.fetch().read_bytes() == source.fetch().read_bytes() == CONTENT
    assert (source.is_available(), server.request_count) == (True, 1)
    source.fetch().write_bytes(b"damaged")
    assert (source.fetch().read_bytes(), server.request_count) == (CONTENT, 2)


def test_workers_share_one_download(source, server):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        files = list(pool.map(source.fetch, [None] * 3))
    assert ([file.read_bytes() for file in files], server.request_count) == ([CONTENT] * 3, 1)


def test_local_copies_need_no_network(source, server, tmp_path, monkeypatch):
    file = tmp_path / "test.csv"
    file.write_bytes(CONTENT)
    assert source.fetch(file) == source.fetch(tmp_path) == file
    for configured_path in (file, tmp_path):
        monkeypatch.setenv("CFSIM_DATA", str(configured_path))
        assert source.fetch() == file
    file.write_bytes(b"edited")
    assert not source.is_available()
    with pytest.raises(DataError, match="checksum differs"):
        source.fetch()
    with pytest.raises(DataError, match="does not exist"):
        source.fetch(tmp_path / "absent.csv")
    assert server.request_count == 0


def test_download_error_names_the_url_and_the_cache_path(source, server):
    with pytest.raises(DataError, match="wrong checksum"):
        replace(source, sha256="0" * 64).fetch()
    with pytest.raises(DataError, match="answered 404"):
        replace(source, url=source.url + "s").fetch()
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="no connection") as error_info:
        source.fetch()
    assert all(
        part in str(error_info.value)
        for part in (source.url, str(get_data_cache_directory() / "test.csv"), "CFSIM_DATA")
    )
    assert not (get_data_cache_directory() / "test.csv").exists()


@pytest.mark.parametrize(
    ("path", "settings", "cause"),
    [
        ("/silent", {"_TIMEOUT_SECONDS": 0.2}, "no response for 0.2 seconds"),
        ("/slow-header", {"_DEADLINE_SECONDS": 0.2}, "not complete after 0.2 seconds"),
        ("/slow-body", {"_DEADLINE_SECONDS": 0.2}, "not complete after 0.2 seconds"),
        ("/endless", {"_MAX_DOWNLOAD_BYTES": 10**6}, "limit of 1,000,000 bytes"),
        ("/truncated", {}, "interrupted"),
        ("/corrupt", {}, "wrong checksum"),
    ],
)
def test_failed_download_names_the_cause_and_leaves_no_file(source, monkeypatch, path, settings, cause):
    for name, value in settings.items():
        monkeypatch.setattr(sources, name, value)
    with pytest.raises(DataError, match=cause):
        replace(source, url=source.url.replace("/file", path)).fetch()
    assert [file.name for file in get_data_cache_directory().iterdir() if file.suffix != ".lock"] == []


def test_redirect_is_followed_without_reading_its_body(source, monkeypatch):
    monkeypatch.setattr(sources, "_DEADLINE_SECONDS", 30)
    assert replace(source, url=source.url.replace("/file", "/redirect")).fetch().read_bytes() == CONTENT


def test_docs_link_to_the_download_urls():
    page = (Path(__file__).parents[2] / "docs" / "data-files.md").read_text("utf-8")
    assert f"({MINDSETS.url})" in page
    assert f"({NHANES.url})" in page
