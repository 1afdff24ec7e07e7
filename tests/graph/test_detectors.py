"""Whole detectors as PyTorch exports them, with their suppression, against ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import data, ort_session, qcore, qcore_json, relative_error

FOLDER = Path(os.getenv("QCORE_ZOO", "")) / "detectors"
SIZES = {"detr": 480, "faster_rcnn": 320, "mask_rcnn": 320, "ssdlite": 320, "yolo_nms": 320}

pytestmark = pytest.mark.skipif(
    not FOLDER.exists(), reason="QCORE_ZOO has no detectors/ from tests/peers/export_detectors.py"
)


def photos(size, count):
    paths = sorted(data("coco/images/val2017").iterdir())[:count]
    images = [np.asarray(Image.open(path).convert("RGB").resize((size, size))) for path in paths]
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2) / np.float32(255))


def run_both(model, x, folder):
    np.save(folder / "one.npy", x)
    qcore("run", model, folder / "one.npy", "-o", folder / "out")
    session = ort_session(model)
    theirs = session.run(None, {session.get_inputs()[0].name: x})
    return [np.load(path) for path in sorted((folder / "out").iterdir())], theirs


def rows(array):
    return array.reshape(-1, array.shape[-1])


@pytest.mark.parametrize("name", SIZES)
def test_it_runs(name, tmp_path):
    """Boxes with nearly equal scores may change places, so each is looked for among all."""
    ours, theirs = run_both(FOLDER / f"{name}.onnx", photos(SIZES[name], 1), tmp_path)
    assert [a.shape for a in ours] == [b.shape for b in theirs]
    distances = np.abs(rows(ours[0])[:, None] - rows(theirs[0])[None]).max(axis=2).min(axis=1)
    assert np.mean(distances < 1e-3 * np.abs(theirs[0]).max()) >= 0.95
    if name == "detr":
        assert max(map(relative_error, ours, theirs)) < 1e-3


@pytest.mark.parametrize("name", SIZES)
def test_it_quantizes(name, tmp_path):
    x, model = photos(SIZES[name], 4), tmp_path / "int8.onnx"
    np.save(tmp_path / "x.npy", x)
    qcore("quantize", FOLDER / f"{name}.onnx", tmp_path / "x.npy", "-o", model)
    assert qcore_json("inspect", model)["layers"]["int8"] > 40
    ours, theirs = run_both(model, x[:1], tmp_path)
    assert [a.shape[1:] for a in ours] == [b.shape[1:] for b in theirs]
    assert all(np.isfinite(a).all() for a in ours)
