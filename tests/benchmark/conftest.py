import pytest


@pytest.fixture(autouse=True)
def one_job(monkeypatch):
    monkeypatch.setenv("UWBKIT_JOBS", "1")
