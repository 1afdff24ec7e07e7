from pathlib import Path

import pytest
import samples


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    samples.photos(Path("photos"))
    samples.classifier("net.onnx")
