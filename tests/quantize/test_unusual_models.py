"""Models that training quantized in part, models of volumes, and inputs of coordinates."""

import library
import numpy as np
import onnx
import pytest
from analyze.analysis import sqnr
from exports import constants
from library import QCore
from networks import Net, noise
from support import ort_run, qcore

CALIBRATION, UNSEEN = noise(32, 3, 12, 12), noise(8, 3, 12, 12, seed=1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_partly_quantized_model_keeps_its_scales(tmp_path):
    net = Net("N", 3, 12, 12)
    scale, zero = net.constant(0.04), net.constant(np.uint8(120))
    x = net.op("DequantizeLinear", net.op("QuantizeLinear", "x", scale, zero), scale, zero)
    integers = np.int8(np.random.default_rng(0).integers(-50, 50, (8, 3, 1, 1)))
    weights = net.op("DequantizeLinear", integers, 0.01, np.int8(0))
    net.conv(net.op("Relu", net.op("Conv", x, weights, name="trained")), 8, 4, name="rest")
    path = net.save(tmp_path)
    model = library.quantize(path, CALIBRATION)
    stored = constants(library.save(model, "int8.onnx"))
    nodes = {node.output[0]: node for node in onnx.load("int8.onnx").graph.node}
    trained = next(node for node in nodes.values() if node.name == "trained")
    given_input, given_weights = (nodes[name].input for name in trained.input[:2])

    assert [stored[name] for name in given_input[1:]] == [np.float32(0.04), 120]
    assert np.array_equal(stored[given_weights[0]], integers)
    assert stored[given_weights[1]] == np.float32(0.01)
    assert library.describe(model)["layers"] == {"int8": 2, "float": 0}
    assert sqnr(ort_run(path, UNSEEN)[0], library.run(model, UNSEEN)[0]) > 30


def test_a_convolution_of_volumes_is_quantized(tmp_path):
    net = Net("N", 2, 4, 6, 6)
    hidden = net.op("Relu", net.op("Conv", "x", net.weights(8, 2, 3, 3, 3), pads=[1] * 6))
    net.op("Conv", hidden, net.weights(4, 8, 1, 1, 1))
    path, x = net.save(tmp_path), noise(8, 2, 4, 6, 6)
    library.save(library.quantize(path, x, effort=QCore.Effort.HIGH), "int8.onnx")
    (ours,) = library.run("int8.onnx", x)

    assert sum(a.dtype == np.int8 and a.ndim == 5 for a in constants("int8.onnx").values()) == 2
    assert sqnr(ort_run(path, x)[0], ours) > 30
    assert sqnr(ort_run("int8.onnx", x)[0], ours) > 35


def test_the_summary_explains_volumes(tmp_path):
    net = Net("N", 2, 4, 6, 6)
    net.op("Conv", "x", net.weights(8, 2, 3, 3, 3))
    np.save("x.npy", noise(8, 2, 4, 6, 6))
    report = qcore("quantize", net.save(tmp_path), "x.npy", "-o", "int8.onnx")
    assert "int8 in the file" in report.stdout + report.stderr


@pytest.mark.parametrize(
    ("activation", "largest", "precision"),
    [("Relu", 16, "int8"), ("Sin", 16, "float"), ("Relu", 640, "float"), ("Sin", 1, "int8")],
)
def test_features_beside_coordinates(tmp_path, activation, largest, precision):
    """Gains pass through a Relu but not a sine, and go only so far."""
    net = Net("N", 3, 12, 12)
    net.inputs["box"] = ["N", 4]
    maps = net.op(activation, net.op("GlobalAveragePool", net.conv("x", 3, 16, 3)))
    joined = net.op("Concat", net.op("Flatten", maps), "box", axis=1)
    weights = net.weights(8, 20) / np.r_[np.ones(16), np.full(4, largest)]
    net.op("Gemm", joined, weights, transB=1, name="head")
    path, box = net.save(tmp_path), np.float32(net.random.uniform(0, largest, (32, 4)))
    model = library.quantize(path, CALIBRATION, box)
    (expected,) = library.run(path, CALIBRATION, box)

    assert library.precisions(model)["head"] == precision
    assert sqnr(expected, library.run(model, CALIBRATION, box)[0]) > 25
