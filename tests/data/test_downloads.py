import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mmtrain.data import downloads
from mmtrain.data.downloads import download
from mmtrain.errors import DataError

BODY = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/absent" else 200)
        self.send_header("Content-Type", "text/html" if self.path == "/login" else "application/octet-stream")
        if self.path != "/unsized":
            self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        if self.path != "/absent":
            self.wfile.write(BODY[:100_000] if self.path == "/cut" else BODY)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["file", "unsized"])
def test_a_file_arrives_whole_and_only_once(server, tmp_path, name):
    target = tmp_path / "new" / "set.csv"
    assert download(f"{server}/{name}", target).read_bytes() == BODY
    assert download(f"{server}/absent", target).read_bytes() == BODY
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("name", "cause"), [("cut", "after 100,000 of 256,000 bytes"), ("absent", "404"), ("login", "a web page")]
)
def test_a_failed_download_leaves_nothing(server, tmp_path, name, cause):
    with pytest.raises(DataError, match=cause):
        download(f"{server}/{name}", tmp_path / "set.csv")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_nothing(server, tmp_path, monkeypatch):
    def interrupt(self, size):
        raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download(f"{server}/file", tmp_path / "set.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_offline_the_message_says_what_to_fetch_and_where_to_put_it(tmp_path, monkeypatch, listens):
    monkeypatch.setattr(downloads, "PATIENCE", 0.05)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/set.csv"
        with pytest.raises(DataError) as caught:
            download(url, tmp_path / "set.csv")
    assert str(caught.value).startswith(f"{tmp_path / 'set.csv'}: ") and url in str(caught.value)
