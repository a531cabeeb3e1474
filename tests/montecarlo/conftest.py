import pytest


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UWBKIT_JOBS", "1")
    return tmp_path / "cache"
