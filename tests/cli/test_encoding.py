import io

import pytest

from uwbkit.cli import main


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", r"\u0141ód\u017a"), ("utf-8", "Łódź")])
def test_letters_that_a_pipe_lacks_are_escaped(encoding, shown, tmp_path, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    monkeypatch.setattr("sys.stdout", pipe)
    monkeypatch.setenv("UWBKIT_CACHE", str(tmp_path / "Łódź"))
    assert main(["cache"]) == 0
    assert shown in pipe.buffer.getvalue().decode(encoding)
