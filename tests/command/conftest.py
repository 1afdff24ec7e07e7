from pathlib import Path

import pytest
import samples
from support import qcore


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test runs in a folder that has net.onnx, photos/ and an empty out/."""
    monkeypatch.chdir(tmp_path)
    samples.classifier("net.onnx")
    samples.photos(Path("photos"))
    Path("out").mkdir()


@pytest.fixture
def refused():
    """Runs a command that must print one line with all of `words`, and write nothing."""

    def run(command, *words, status=1):
        result = qcore(*command.split(), status=status, timeout=60)
        assert len(result.stderr.splitlines()) == 1, result.stderr
        assert [word for word in words if word not in result.stderr] == [], result.stderr
        assert result.stdout == ""
        assert samples.names_in(Path("out")) == []

    return run
