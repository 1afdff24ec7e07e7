"""Inputs that a fuzzer once tripped over now end as the .txt file beside each says."""

import gzip
from pathlib import Path

import pytest
from fuzz import workspace
from support import BUILD, call

REPLAY = BUILD / "tests" / "fuzz" / "replay"
FINDINGS = sorted(Path(__file__).with_name("regressions").glob("*/*.gz"))
TARGETS = ["onnx", "paddle", "pir", "nb", "qcal", "npy", "list", "platform", "dumps", "ncnn"]
TARGETS += ["tflite", "yaml", "coco", "labels", "mask"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return workspace.fill(tmp_path_factory.mktemp("workspace"))


def replay(target, content, folder):
    (folder / "finding").write_bytes(content)
    [verdict] = call(REPLAY, target, "finding", cwd=folder).stdout.splitlines()
    return verdict


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_finding(path, folder):
    verdict = replay(path.parent.name, gzip.decompress(path.read_bytes()), folder)
    assert path.with_suffix(".txt").read_text().strip() in verdict


@pytest.mark.parametrize("target", TARGETS)
def test_rubbish_is_refused_by_name(target, folder):
    assert "input." in replay(target, b"\xff\xfe rubbish", folder)


@pytest.mark.parametrize("target", ["onnx", "qcal"])
def test_a_sound_file_is_taken(target, folder):
    assert replay(target, (folder / f"net.{target}").read_bytes(), folder) == "taken"
