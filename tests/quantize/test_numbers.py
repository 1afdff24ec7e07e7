"""Weights, biases and activations that are hard to give a scale."""

import library
import numpy as np
import onnx
import pytest
from networks import Net, noise
from onnx import TensorProto, numpy_helper
from support import ort_run

X = noise(8, 2, 6, 6)


def quantize(net, folder, x=X, outputs=(), **options):
    """The quantized model, and its first output; ONNX Runtime must agree on that."""
    quantized = library.quantize(net.save(folder, *outputs), x, **options)
    path = library.save(quantized, folder / "int8.onnx")
    onnx.checker.check_model(path, full_check=True)
    for constant in onnx.load(path).graph.initializer:
        if "_scale" in constant.name:
            scales = numpy_helper.to_array(constant)
            assert (np.isfinite(scales) & (scales >= np.finfo(np.float32).tiny)).all()

    ours = library.run(path, x)[0]
    assert np.abs(ours - ort_run(path, x)[0]).max() <= 0.01 * np.abs(ours).max()
    assert library.describe(path)["layers"]["float"] == 0
    return quantized, ours


def port(model, node, role):
    return next(
        p for p in model.list_ports() if p.get_node() == node and p.get_role().value_nick == role
    )


def test_dead_filters(tmp_path):
    net = Net(1, 2, 6, 6)
    net.op("Conv", "x", np.reshape([0, 0, 1e-25, 1e-25, 1, -1], (3, 2, 1, 1)), [0.5] * 3, name="c")
    model, y = quantize(net, tmp_path, float_outputs=False)
    assert np.abs(y[:, :2] - 0.5).max() <= port(model, "c", "output").get_scales()[0]


def test_a_bias_beyond_int32_widens_the_weights_scale(tmp_path):
    net = Net(1, 2, 6, 6)
    net.op("Conv", "x", np.full((1, 2, 3, 3), 1e-8), [3.0], name="c")
    model, y = quantize(net, tmp_path, X.clip(-2.55, 2.55))
    assert port(model, "c", "input").get_scales()[0] == pytest.approx(0.02, rel=0.01)
    assert y == pytest.approx(3, rel=1e-4)


def test_a_relu_that_never_fires(tmp_path):
    net = Net(1, 2, 6, 6)
    silent = net.op(
        "Relu", net.op("Conv", "x", net.weights(2, 2, 1, 1), [-99.0] * 2), name="silent"
    )
    net.op("Conv", silent, net.weights(1, 2, 1, 1), [0.25])
    model, y = quantize(net, tmp_path)
    assert y == pytest.approx(0.25, abs=1e-4)
    assert "tensor 'silent' was constant, always 0" in model.get_warnings()[0]


def test_weights_that_are_not_finite(tmp_path):
    net = Net(1, 2, 6, 6)
    net.op("Conv", "x", np.full((1, 2, 1, 1), np.inf), name="c")
    with pytest.raises(library.Error, match="net.onnx: node 'c': its weights hold NaN or infinity"):
        library.quantize(net.save(tmp_path), weights_only=library.QCore.WeightsOnly.INT8)


def test_half_precision_keeps_tiny_and_huge_activations(tmp_path):
    net = Net(1, 1, 4, 4)
    half = net.op("Cast", "x", to=TensorProto.FLOAT16)
    results = []
    for name, gain in (("tiny", 1e-5), ("huge", 60000)):
        scaled = net.op("Conv", half, np.full((1, 1, 1, 1), gain, np.float16), name=name)
        results.append(net.op("Conv", scaled, np.ones((1, 1, 1, 1), np.float16)))
    x = np.float32(np.linspace(0, 1, 64)).reshape(4, 1, 4, 4)
    model = library.quantize(net.save(tmp_path, *results), x)

    for name, gain, y in zip(("tiny", "huge"), (1e-5, 60000), library.run(model, x), strict=True):
        assert port(model, name, "output").get_scales()[0] == pytest.approx(gain / 255, rel=0.01)
        assert np.abs(y / gain - x).max() < 0.01


def test_uneven_weight_channels_are_scaled_after_folding(tmp_path):
    net = Net(1, 2, 6, 6)
    y = net.op("Conv", "x", np.ones((2, 1, 3, 3)), group=2, name="c")
    net.op("BatchNormalization", y, [0.01, 50.0], [0.0] * 2, [0.0] * 2, [1.0] * 2, epsilon=0.0)
    model, _ = quantize(net, tmp_path)
    assert port(model, "c", "weight").get_scales() == pytest.approx([0.01 / 127, 50 / 127])


def test_shared_weights_and_bias(tmp_path):
    net = Net(1, 2, 6, 6)
    weights, bias = net.constant(net.weights(3, 2, 3, 3)), net.constant([1.0, -2.0, 3.0])
    outputs = [
        net.op("Conv", x, weights, bias, name=name)
        for name, x in (("a", "x"), ("b", net.op("Mul", net.op("Abs", "x"), 10.0)))
    ]
    model, _ = quantize(net, tmp_path, outputs=outputs)

    for y, exact in zip(library.run(model, X), ort_run(tmp_path / "net.onnx", X), strict=True):
        assert np.abs(y - exact).max() < 0.02 * np.abs(exact).max()
    types = [constant.data_type for constant in onnx.load(tmp_path / "int8.onnx").graph.initializer]
    assert types.count(TensorProto.INT32) == 2


@pytest.mark.parametrize(
    ("op", "shape", "axis", "attributes"),
    [
        ("ConvTranspose", (3, 8, 2, 2), 1, {}),
        ("ConvTranspose", (3, 2, 2, 2), 1, {"group": 3}),
        ("ConvTranspose", (3, 1, 2, 2), 0, {"group": 3}),
        ("Gemm", (3, 5), 1, {"transB": 0}),
        ("Gemm", (5, 3), 0, {"transB": 1}),
    ],
)
def test_scales_follow_output_channels(op, shape, axis, attributes, tmp_path):
    x = noise(32, 3) if op == "Gemm" else noise(4, 3, 5, 5)
    gains = np.logspace(-2, 2, shape[axis]).reshape(
        [-1 if a == axis else 1 for a in range(len(shape))]
    )
    net = Net(1, *x.shape[1:])
    bias = [np.zeros((1, 5))] if op == "Gemm" else []
    net.op(op, "x", net.random.uniform(0.5, 1, shape) * gains, *bias, **attributes)
    _, y = quantize(net, tmp_path, x)

    (exact,) = ort_run(tmp_path / "net.onnx", x)
    for channel in range(y.shape[1]):
        assert np.abs(y - exact)[:, channel].max() < 0.03 * np.abs(exact[:, channel]).max()
    graph = onnx.load(tmp_path / "int8.onnx").graph
    vectors = {c.name for c in graph.initializer if len(c.dims) == 1}
    per_channel = [
        n for n in graph.node if n.op_type == "DequantizeLinear" and n.input[1] in vectors
    ]
    assert per_channel and all(n.attribute[0].name == "axis" for n in per_channel)


@pytest.mark.parametrize(
    ("op", "shape", "attributes"),
    [
        ("Conv", (6, 4, 3, 3), {"pads": [1] * 4}),
        ("Conv", (4, 1, 5, 5), {"pads": [2] * 4, "group": 4, "strides": [2, 2]}),
        ("ConvTranspose", (4, 3, 3, 3), {"strides": [2, 2], "group": 2}),
    ],
)
def test_bias_correction_restores_the_mean(op, shape, attributes, tmp_path):
    net = Net(1, 4, 4, 4)
    net.op(op, "x", net.weights(*shape), **attributes)
    # Each channel is a constant that has an exact code, so only the weights' rounding is left.
    x = np.tile(np.float32([255, 100, 30, 200]).reshape(1, 4, 1, 1), (2, 1, 4, 4))
    (exact,) = ort_run(net.save(tmp_path), x)

    def shift(**options):
        return np.abs((quantize(net, tmp_path, x, **options)[1] - exact).mean((0, 2, 3))).max()

    assert shift() < 0.03 * shift(bias_correction=False)


def test_pixels_that_lie_between_two_levels_round_alike(tmp_path):
    net = Net(1, 1, 1, 256)
    net.op("Conv", "x", np.ones((1, 1, 1, 1)))
    x = np.float32((np.arange(256) - 127.5) / 127.5).reshape(1, 1, 1, -1)
    assert len(np.unique(quantize(net, tmp_path, x)[1])) == 255
