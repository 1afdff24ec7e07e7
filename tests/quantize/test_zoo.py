"""Exports of common families. Set QCORE_ZOO to a folder that tests/peers/export_zoo.py filled."""

import os
from pathlib import Path

import library
import numpy as np
import onnx
import pytest
from support import data, ort_run, ort_session, qcore, qcore_json, relative_error

if not os.getenv("QCORE_ZOO"):
    pytest.skip("QCORE_ZOO is not set; making the models needs PyTorch", allow_module_level=True)

ZOO = Path(os.environ["QCORE_ZOO"])
FIXED_BATCH = sorted(ZOO.glob("*batch32*.onnx"))


@pytest.mark.parametrize(
    "model", sorted({*ZOO.glob("*.onnx")} - {*FIXED_BATCH}), ids=lambda p: p.stem
)
def test_against_onnx_runtime(model, tmp_path):
    faces, out = data("images/faces"), tmp_path / "int8.onnx"
    qcore("quantize", model, faces, "--preset=imagenet", "-o", out)
    onnx.checker.check_model(out, full_check=True)
    x = library.preprocess(model, faces, preset="imagenet")

    exact = ort_run(model, x)
    for ours, theirs in zip(library.run(model, x), exact, strict=True):
        assert relative_error(ours, theirs) <= 1e-4
    for ours, theirs, real in zip(library.run(out, x), ort_run(out, x), exact, strict=True):
        assert np.linalg.norm(ours - theirs) < min(np.linalg.norm(y - real) for y in (ours, theirs))


@pytest.mark.parametrize("shape", [(32, 32, 3, 224, 224), (1024, 3, 224, 224)], ids=str)
@pytest.mark.parametrize("model", FIXED_BATCH, ids=lambda p: p.stem)
def test_a_fixed_batch(model, shape, tmp_path):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    np.save(tmp_path / "x.npy", x)
    qcore("quantize", model, tmp_path / "x.npy", "-o", tmp_path / "int8.onnx")
    (tmp_path / "x.npy").unlink()
    assert qcore_json("inspect", tmp_path / "int8.onnx")["samples"] == 1024

    session, batch = ort_session(tmp_path / "int8.onnx"), x.reshape(-1, 3, 224, 224)[:32]
    assert session.get_inputs()[0].shape == [32, 3, 224, 224]
    (theirs,) = session.run(None, {session.get_inputs()[0].name: batch})
    assert relative_error(library.run(tmp_path / "int8.onnx", batch)[0], theirs) < 0.01
