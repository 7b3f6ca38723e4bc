import hashlib
import io
import socket
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from asd_pd_assets import InputError, fetch_dataset
from asd_pd_assets.sources import downloads
from asd_pd_assets.sources.downloads import OPEN_DATASETS
from asd_pd_assets.study.file import load_study
from asd_pd_assets_tests.factories.records import create_answers
from asd_pd_assets_tests.shared_data import require_shared_path


class PublisherHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        content = self.server.files.get(self.path[1:])
        if content is None:
            self.send_error(404)
            return
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status != 200:
            content = b"<html>Checking your browser</html>"
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.server.is_truncated else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), PublisherHandler) as server:
        server.files, server.is_truncated, server.request_count = {}, False, 0
        server.statuses = []  # Of the first responses.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def redirect_downloads(monkeypatch, name, port, hashes=None):
    files = [
        replace(
            file, url=f"http://127.0.0.1:{port}/{file.name}", hash=(hashes or {}).get(file.name, file.hash)
        )
        for file in OPEN_DATASETS[name].downloads
    ]
    monkeypatch.setitem(OPEN_DATASETS, name, replace(OPEN_DATASETS[name], downloads=tuple(files)))


def create_archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def uci_server(server, monkeypatch):
    hashes = {}
    for seed, file in enumerate(OPEN_DATASETS["uci-autism"].downloads):
        text = create_answers(40, seed).write_csv().strip().encode()
        hashes[file.name] = f"sha256:{hashlib.sha256(text).hexdigest()}"
        server.files[file.name] = create_archive(
            {"about.txt": b"About", file.name: text.replace(b"\n", b"\r\n")}
        )
    redirect_downloads(monkeypatch, "uci-autism", server.server_port, hashes)
    return server


def test_fetch_verifies_credits_and_downloads_once(uci_server, tmp_path, run_cli):
    for _ in range(2):
        assert "Thabtah" in run_cli("fetch", "uci-autism", lake=tmp_path)
    assert uci_server.request_count == 3
    assert [source.name for source in load_study(tmp_path).screening.sources] == list(uci_server.files)


@pytest.mark.parametrize("fault", ["truncated", "not an archive", "other content", "missing"])
def test_fetch_dataset_adds_nothing_after_failed_download_and_can_retry(uci_server, tmp_path, fault):
    name, valid_files = "Autism-Adult-Data.arff", dict(uci_server.files)
    uci_server.is_truncated = fault == "truncated"
    uci_server.files[name] = {
        "not an archive": b"<html>",
        "other content": create_archive({name: b"a,b"}),
        "missing": None,
    }.get(fault, valid_files[name])
    with pytest.raises(InputError, match="answered: 404" if fault == "missing" else "cut off or damaged"):
        fetch_dataset(tmp_path, "uci-autism")
    assert load_study(tmp_path).simulated and not list(tmp_path.rglob(name))
    uci_server.files, uci_server.is_truncated = valid_files, False
    fetch_dataset(tmp_path, "uci-autism")
    assert len(load_study(tmp_path).screening.sources) == 3


def test_fetch_dataset_retries_a_bad_gateway(uci_server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_BACKOFF_SECONDS", 0)
    uci_server.statuses = [502, 503, 200, 502]
    fetch_dataset(tmp_path, "uci-autism")
    assert uci_server.request_count == 6
    assert len(load_study(tmp_path).screening.sources) == 3


@pytest.mark.parametrize(
    ("status", "request_count", "message"),
    [(502, 5, "answered: 502"), (403, 1, "answered: 403"), (202, 1, "challenge that only a web browser")],
)
def test_fetch_dataset_names_a_persistent_status(
    uci_server, tmp_path, monkeypatch, status, request_count, message
):
    monkeypatch.setattr(downloads, "_RETRY_BACKOFF_SECONDS", 0)
    uci_server.statuses = [status] * 10
    with pytest.raises(InputError, match=message) as failure:
        fetch_dataset(tmp_path, "uci-autism")
    assert uci_server.request_count == request_count
    assert "asd-pd add screening" in str(failure.value)


@pytest.mark.parametrize("is_truncated", [False, True])
def test_fetch_dataset_discards_file_with_wrong_hash(server, monkeypatch, tmp_path, is_truncated):
    server.files["Demographics_age_sex.xlsx"], server.is_truncated = b"something else", is_truncated
    redirect_downloads(monkeypatch, "uams-voice", server.server_port)
    with pytest.raises(InputError, match="cut off or damaged"):
        fetch_dataset(tmp_path, "uams-voice")
    assert not list((tmp_path / "downloads" / "uams-voice").iterdir())


@pytest.mark.parametrize(("name", "command"), [("uci-autism", "add screening"), ("uams-voice", "add speech")])
def test_fetch_dataset_lists_urls_when_publisher_is_unreachable(monkeypatch, tmp_path, name, command):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        redirect_downloads(monkeypatch, name, closed_socket.getsockname()[1])
        with pytest.raises(InputError, match="cannot be reached") as failure:
            fetch_dataset(tmp_path, name)
    assert command in str(failure.value) and all(
        file.url in str(failure.value) for file in OPEN_DATASETS[name].downloads
    )


def test_fetch_dataset_hashes_match_uci_files(server, monkeypatch, tmp_path):
    server.files = {
        path.name: create_archive({path.name: path.read_bytes()})
        for path in require_shared_path("data/aq10/uci").iterdir()
    }
    redirect_downloads(monkeypatch, "uci-autism", server.server_port)
    fetch_dataset(tmp_path, "uci-autism")
    assert len(load_study(tmp_path).screening.sources) == 3


@pytest.mark.slow
def test_fetch_dataset_unpacks_and_adds_uams(server, monkeypatch, tmp_path):
    root = require_shared_path("data/speech/uams")
    for directory in ("PD_AH", "HC_AH"):
        server.files[f"{directory}.zip"] = create_archive(
            {f"{directory}/{path.name}": path.read_bytes() for path in (root / directory).iterdir()}
        )
    hashes = {name: f"md5:{hashlib.md5(content).hexdigest()}" for name, content in server.files.items()}
    server.files["Demographics_age_sex.xlsx"] = (root / "Demographics_age_sex.xlsx").read_bytes()
    redirect_downloads(monkeypatch, "uams-voice", server.server_port, hashes)
    result = fetch_dataset(tmp_path, "uams-voice")
    (source,) = load_study(tmp_path).speech.sources
    assert len(list(source.path.glob("*/*.wav"))) == 81 and "figshare" in result.summary
