"""Plans against ONNX Runtime, with each kind of block between two convolutions."""

import library
import numpy as np
import onnx
import pytest
from networks import Net, noise
from onnxruntime import quantization
from runtime.blocks import INTEGER, MIXED
from support import ort_run, relative_error

BLOCKS = INTEGER | MIXED
X = noise(16, 3, 9, 10)


def network(folder, *blocks):
    net = Net(1, 3, 9, 10)
    x, channels = net.conv("x", 3, 8, 3), 8
    for block in blocks:
        x, channels = block(net, x)
    net.conv(x, channels, 4)
    return net.save(folder)


def distance(a, b):
    return np.linalg.norm(a - b)


@pytest.mark.parametrize("name", BLOCKS)
def test_float(name, tmp_path):
    model = network(tmp_path, BLOCKS[name])
    assert relative_error(library.run(model, X)[0], ort_run(model, X)[0]) < 1e-5


@pytest.mark.parametrize("float_outputs", [True, False])
@pytest.mark.parametrize("name", BLOCKS)
def test_quantized(name, float_outputs, tmp_path):
    model = network(tmp_path, BLOCKS[name])
    quantized = library.quantize(model, X, float_outputs=float_outputs)
    path = library.save(quantized, tmp_path / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)

    (exact,), (theirs,), (ours,) = ort_run(model, X), ort_run(path, X), library.run(path, X)
    assert distance(ours, exact) < 0.05 * np.linalg.norm(exact)
    assert distance(ours, theirs) < 0.5 * distance(ours, exact)
    assert np.array_equal(ours, library.run(quantized, X, threads=3)[0])


@pytest.mark.parametrize("name", INTEGER)
def test_no_float_between_convolutions(name, tmp_path):
    quantized = library.quantize(network(tmp_path, INTEGER[name]), X)
    steps = library.steps(quantized)
    assert [s["kind"] for s in steps if s["precision"] == "float"] in (
        ["quantize"],
        ["quantize", "copy"],
    )
    assert set(library.precisions(quantized).values()) == {"int8"}


@pytest.mark.parametrize("name", ["silu", "spelt_out_hardswish", "relu6", "residual", "fire"])
def test_fusion_leaves_only_convolutions(name, tmp_path):
    steps = library.steps(library.quantize(network(tmp_path, INTEGER[name]), X))
    assert {step["kind"] for step in steps[1:-1]} == {"conv"}


@pytest.mark.parametrize("seed", range(40))
def test_random_sequences(seed, tmp_path):
    same_shape = [
        "silu",
        "residual",
        "squeeze_and_excite",
        "fire",
        "shuffle",
        "scale_cycle",
        "prelu",
        "relu6",
        "leaky",
        "depthwise",
        "reversed",
        "position",
        "difference",
        "average with padding",
    ]
    random = np.random.default_rng(seed)
    names = [*random.choice(same_shape, 4), random.choice(list(BLOCKS))]
    model = network(tmp_path, *(BLOCKS[name] for name in names))
    path = library.save(library.quantize(model, X), tmp_path / "int8.onnx")

    (exact,), (theirs,), (ours,) = ort_run(model, X), ort_run(path, X), library.run(path, X)
    assert relative_error(library.run(model, X)[0], exact) < 1e-5, names
    assert distance(ours, theirs) < distance(ours, exact) < 0.1 * np.linalg.norm(exact), names


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = ({"x": x[None]} for x in X)

    def get_next(self):
        return next(self.samples, None)


@pytest.mark.parametrize("per_channel", [True, False])
@pytest.mark.parametrize(
    ("form", "activations", "weights"),
    [
        ("QDQ", "QUInt8", "QInt8"),
        ("QDQ", "QInt8", "QInt8"),
        ("QDQ", "QUInt8", "QUInt8"),
        ("QOperator", "QUInt8", "QInt8"),
        ("QOperator", "QUInt8", "QUInt8"),
    ],
)
def test_models_from_onnx_runtimes_quantizer(form, activations, weights, per_channel, tmp_path):
    names = (
        "residual",
        "fire",
        "silu",
        "depthwise",
        "leaky",
        "squeeze_and_excite",
        "fully_connected",
    )
    model, path = network(tmp_path, *(INTEGER[name] for name in names)), tmp_path / "theirs.onnx"
    quantization.quantize_static(
        model,
        path,
        Samples(),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
        weight_type=quantization.QuantType[weights],
    )

    (exact,), (theirs,), (ours,) = ort_run(model, X), ort_run(path, X), library.run(path, X)
    assert distance(ours, theirs) < 0.5 * distance(theirs, exact)
    assert library.describe(path)["layers"]["float"] == 0
