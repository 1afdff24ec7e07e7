"""Graphs after public bug reports about quantizers: each runs, and quantizes, as ONNX Runtime's."""

import numpy as np
import onnx
import pytest
from support import data, ort_session, qcore, relative_error

QUANTIZED_WELL = [
    "einsum_head",
    "empty_tensors",
    "frames_on_axis_zero",
    "grid_sample",
    "if_from_squeeze",
    "image_and_box_inputs",
    "instance_norm_3d",
    "linear_resize",
    "local_functions",
    "lstm_head",
    "mask_of_minus_infinity",
    "position_embedding",
    "qat_partly_quantized",
    "suppression_tail",
]
OTHERS = ["dynamically_quantized"]


def files(name):
    model = data(f"cases/{name}.onnx")
    return model, sorted(model.parent.glob(f"{name}.*.npy"))


def run(model, arrays, folder):
    """Each output, with the elements of all samples in a row, since their shapes may differ."""
    qcore("run", model, *arrays, "-o", folder)
    return [np.load(path).ravel() for path in sorted(folder.glob("output_?.npy"))]


def run_onnx_runtime(model, arrays):
    session = ort_session(model, threads=1)
    rows = max(onnx.load(model).graph.input[0].type.tensor_type.shape.dim[0].dim_value, 1)
    feeds = {
        port.name: np.load(path) for port, path in zip(session.get_inputs(), arrays, strict=True)
    }
    runs = [
        session.run(None, {name: x[first : first + rows] for name, x in feeds.items()})
        for first in range(0, len(np.load(arrays[0])), rows)
    ]
    return [np.concatenate(parts, axis=None) for parts in zip(*runs, strict=True)]


def sqnr(actual, expected):
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-30))


@pytest.mark.parametrize("name", QUANTIZED_WELL + OTHERS)
def test_it_runs(name, tmp_path):
    model, arrays = files(name)
    expected = run_onnx_runtime(model, arrays)
    for ours, theirs in zip(run(model, arrays, tmp_path / "out"), expected, strict=True):
        assert relative_error(ours, theirs) < 1e-4


@pytest.mark.parametrize("name", QUANTIZED_WELL)
def test_it_quantizes(name, tmp_path):
    """Only the last output is compared, since a suppression may pick other boxes."""
    model, arrays = files(name)
    qcore("quantize", model, *arrays, "-o", tmp_path / "int8.onnx")
    ours = run(tmp_path / "int8.onnx", arrays, tmp_path / "out")[-1]
    assert sqnr(ours, run_onnx_runtime(model, arrays)[-1]) >= 25
    assert sqnr(run_onnx_runtime(tmp_path / "int8.onnx", arrays)[-1], ours) >= 30
