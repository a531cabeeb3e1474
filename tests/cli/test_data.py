"""`uwbkit data` against a server on loopback. The real registry is never in reach here."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from uwbkit import datasets
from uwbkit.cli import main
from uwbkit.datasets import registry

FILES = {"LICENCE": b"free to use", "a folder/ranges.csv": b"1,2,3\n"}


@pytest.fixture(autouse=True)
def origin(tmp_path, monkeypatch):
    served, requests = tmp_path / "origin", []
    refusals, waits_s = [], []
    for path, content in FILES.items():
        (served / path).parent.mkdir(exist_ok=True)
        (served / path).write_bytes(content)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not refusals:
                return super().do_GET()
            self.send_response(refusals.pop())
            self.send_header("Retry-After", "17")
            return self.end_headers()

        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        files = tuple(
            registry.DataFile(path, len(content), hashlib.sha256(content).hexdigest())
            for path, content in FILES.items()
        )
        address = f"http://127.0.0.1:{server.server_port}/"
        sets = {n: registry.Dataset(n, "The authors", "MIT", address, files) for n in ("a", "b")}
        monkeypatch.setattr(registry, "registry", lambda: sets)
        monkeypatch.setenv("UWBKIT_DATA", str(tmp_path / "my data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", waits_s.append)
        yield SimpleNamespace(folder=served, requests=requests, refusals=refusals, waits_s=waits_s)
        server.shutdown()


def stored(name):
    folder = registry.data_root() / name
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_every_set_is_fetched_once_and_credited(origin, capsys):
    assert main(["data"]) == 0
    assert stored("a") == stored("b") == FILES
    assert "The authors (MIT)" in capsys.readouterr().out
    assert main(["data"]) == 0
    assert len(origin.requests) == 4


def test_a_busy_server_is_asked_again_when_it_says(origin):
    origin.refusals.extend([429, 503, 429])
    assert main(["data", "a"]) == 0
    assert stored("a") == FILES
    assert origin.waits_s == [17, 17, 17]


def test_a_server_that_stays_busy_is_given_up(origin, capsys):
    origin.refusals.extend([429] * 100)
    assert main(["data", "a"]) == 2
    assert "too many 429" in capsys.readouterr().err
    assert len(origin.requests) == 7


def test_downloads_have_the_mode_of_any_new_file(origin):
    assert main(["data", "a"]) == 0
    fetched, plain = datasets.folder("a") / "LICENCE", origin.folder / "LICENCE"
    assert fetched.stat().st_mode == plain.stat().st_mode


def test_only_the_named_set_is_fetched():
    assert main(["data", "b"]) == 0
    assert datasets.folder("b") == registry.data_root() / "b"
    with pytest.raises(FileNotFoundError, match="make data"):
        datasets.folder("a")


def test_a_changed_file_is_fetched_again_and_the_users_version_is_kept():
    main(["data", "a"])
    (datasets.folder("a") / "LICENCE").write_bytes(b"free")
    assert not datasets.is_present("a")
    assert main(["data", "a"]) == 0
    (kept,) = datasets.folder("a").glob("LICENCE.changed-*")
    assert stored("a") == FILES | {kept.name: b"free"}


@pytest.mark.parametrize(("content", "message"), [(b"9,9,9\n", "differs"), (None, "404")])
def test_a_wrong_or_absent_file_is_not_kept_and_a_rerun_resumes(origin, capsys, content, message):
    served = origin.folder / "a folder/ranges.csv"
    served.write_bytes(content) if content else served.unlink()
    assert main(["data", "a"]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert stored("a") == {"LICENCE": FILES["LICENCE"]}

    served.write_bytes(FILES["a folder/ranges.csv"])
    assert main(["data", "a"]) == 0
    assert origin.requests.count("/LICENCE") == 1


def test_an_unknown_name_is_refused_before_any_download(origin, capsys):
    assert main(["data", "a", "c"]) == 2
    assert "choose from a, b" in capsys.readouterr().err
    assert not origin.requests


def test_listing_fetches_nothing(origin, capsys):
    assert main(["data", "--list"]) == 0
    assert capsys.readouterr().out.count("absent") == 2
    assert not origin.requests
