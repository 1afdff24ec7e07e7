"""Gains for each channel: they win accuracy, and change nothing that the float model computes."""

import json

import library
import numpy as np
import onnx
import pytest
from analyze.analysis import analyze, sqnr
from exports import constants, run_literally
from library import QCore
from networks import Net, noise
from support import ort_run, relative_error

CALIBRATION, UNSEEN = noise(32, 3, 12, 12), noise(8, 3, 12, 12, seed=1)
SPREAD = np.array([30, 0.3] * 4)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spread(net, x="x", inputs=3, gains=SPREAD):
    """A convolution whose channels differ a hundredfold."""
    return net.op("Conv", x, net.weights(8, inputs, 1, 1) * gains[:, None, None, None])


def gather(net, x, gains=SPREAD):
    """A convolution to which the weak channels matter as much as the strong ones."""
    weights = net.weights(4, len(gains), 1, 1) / gains[:, None, None]
    return net.op("Conv", x, weights, net.bias(4))


def silu(net, x):
    return net.op("Mul", x, net.op("Sigmoid", x))


def gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, np.sqrt(2.0))), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5)


def depthwise(net):
    weights = net.weights(8, 1, 3, 3) / SPREAD[:, None, None, None]
    y = net.op("Conv", silu(net, spread(net)), weights, group=8, pads=[1] * 4)
    net.conv(y, 8, 4)


def excited(net):
    y = silu(net, spread(net))
    gate = net.op("Sigmoid", net.conv(gather(net, net.op("GlobalAveragePool", y)), 4, 8))
    gather(net, net.op("Mul", y, gate))


def joined(net):
    both = net.op("Concat", silu(net, spread(net)), net.op("Relu", spread(net)), axis=1)
    pooled = net.op("MaxPool", both, kernel_shape=[2, 2], strides=[2, 2])
    front, back = net.op("Split", pooled, [4, 12], axis=1, outputs=2)
    net.op("Add", gather(net, front, SPREAD[:4]), gather(net, back, np.tile(SPREAD, 2)[4:]))


def mismatched_residual(net):
    """The skip connection is weak in the channels where the sum is strong."""
    skip = silu(net, spread(net))
    total = net.op("Add", spread(net, gather(net, skip), 4, SPREAD[::-1]), skip)
    gather(net, total, np.full(8, 30))


def transposed(net):
    weights = net.weights(3, 8, 2, 2) * SPREAD[:, None, None]
    gather(net, silu(net, net.op("ConvTranspose", "x", weights, strides=[2, 2])))


def flattened(net):
    pooled = net.op("GlobalMaxPool", net.op("Relu", spread(net)))
    net.op("Gemm", net.op("Flatten", pooled), net.weights(4, 8) / SPREAD, transB=1)


BLOCKS = {
    "linear": lambda net: gather(net, spread(net)),
    "relu": lambda net: gather(net, net.op("Relu", spread(net))),
    "silu": lambda net: gather(net, silu(net, spread(net))),
    "gelu": lambda net: gather(net, gelu(net, spread(net))),
    "hardswish": lambda net: gather(net, net.op("HardSwish", spread(net))),
    "residual": lambda net: gather(net, net.op("Add", spread(net), spread(net))),
    "depthwise": depthwise,
    "excited": excited,
    "joined": joined,
    "mismatched_residual": mismatched_residual,
    "transposed": transposed,
    "flattened": flattened,
}


def build(name, folder):
    net = Net("N", 3, 12, 12, opset=14)
    BLOCKS[name](net)
    return net.save(folder)


@pytest.mark.parametrize("name", BLOCKS)
def test_weak_channels_keep_their_precision(name, tmp_path):
    path = build(name, tmp_path)
    (exact,) = ort_run(path, UNSEEN)
    calibrated = library.calibrate(path, CALIBRATION)
    model, plain = library.quantize(calibrated), library.quantize(calibrated, equalize=False)
    (ours,) = library.run(model, UNSEEN)

    assert sqnr(exact, ours) > sqnr(exact, library.run(plain, UNSEEN)[0]) + 6
    assert library.describe(model)["layers"]["float"] == 0
    assert "reference" not in {step["kind"] for step in library.steps(model)}
    library.save(model, "int8.onnx")
    assert sqnr(run_literally("int8.onnx", UNSEEN), ours) > 35
    assert sqnr(ort_run("int8.onnx", UNSEEN)[0], ours) > 35

    # The analysis compares each tensor with a float model that has the same gains.
    assert min(layer["sqnr_db"] for layer in analyze(path, "int8.onnx", UNSEEN)["layers"]) > 15
    with_gains = library.save(model, "float.onnx", "onnx-float")
    assert relative_error(ort_run(with_gains, UNSEEN)[0], exact) < 1e-5


@pytest.mark.parametrize("last", ["Softmax", "Tanh", "Identity"])
def test_a_tensor_that_other_nodes_read_gets_no_gains(last, tmp_path):
    net = Net("N", 3, 12, 12)
    hidden = net.op("Relu", spread(net), name="hidden")
    outputs = gather(net, hidden), net.op(last, hidden)
    library.save(library.quantize(net.save(tmp_path, *outputs), CALIBRATION), "int8.onnx")

    assert not [p for p in onnx.load("int8.onnx").metadata_props if "gains" in p.key]


@pytest.mark.parametrize("options", [{"method": "minmax"}, {"platform": "tensorrt"}])
def test_a_named_method_and_a_platform_without_gains_keep_the_weights(options, tmp_path):
    calibrated = library.calibrate(build("silu", tmp_path), CALIBRATION)
    library.save(library.quantize(calibrated, **options), "on.onnx")
    library.save(library.quantize(calibrated, equalize=False, **options), "off.onnx")

    assert (tmp_path / "on.onnx").read_bytes() == (tmp_path / "off.onnx").read_bytes()


def test_the_summary_says_that_onnx_runtime_is_slow(tmp_path):
    calibrated = library.calibrate(build("silu", tmp_path), CALIBRATION)

    assert any("platform=openvino" in text for text in library.quantize(calibrated).get_warnings())
    for text in library.quantize(calibrated, platform="openvino").get_warnings():
        assert "ONNX Runtime" not in text


def test_a_table_alone_has_the_scales_of_the_users_own_weights(tmp_path):
    calibrated = library.calibrate(build("relu", tmp_path), CALIBRATION)
    for name, equalize in (("on.json", True), ("off.json", False)):
        library.save(library.quantize(calibrated, equalize=equalize), name, "ppq-json")

    assert json.loads((tmp_path / "on.json").read_text())["values"]
    assert (tmp_path / "on.json").read_bytes() == (tmp_path / "off.json").read_bytes()


def test_the_float_model_beside_a_table_has_the_gains(tmp_path):
    path = build("relu", tmp_path)
    calibrated = library.calibrate(path, CALIBRATION, needs=QCore.Needs.EVERY_TENSOR)
    model = library.quantize(calibrated, platform="ncnn")
    QCore.Exporter.find("ncnn-table", None).write(model, "float.onnx", "net.table")
    rows = (line.split() for line in (tmp_path / "net.table").read_text().splitlines())
    table = {row[0]: np.float32(row[1:]) for row in rows}

    # As ncnn does, round each layer's input and weights with the table's reciprocal scales.
    def fake_quantize(x, factors):
        return np.clip(np.rint(x * factors), -127, 127) / factors

    stored, y = constants("float.onnx"), UNSEEN
    for node in onnx.load("float.onnx").graph.node:
        if node.op_type == "Clip":
            y = np.clip(y, *(stored[bound] for bound in node.input[1:]))
            continue
        weights = fake_quantize(
            stored[node.input[1]][..., 0, 0], table[f"{node.name}_param_0"][:, None]
        )
        y = np.einsum("oc,nchw->nohw", weights, fake_quantize(y, table[node.name]))
        y = y + stored[node.input[2]][:, None, None]
    (exact,) = ort_run(path, UNSEEN)
    assert sqnr(exact, y) > sqnr(exact, library.run(model, UNSEEN)[0]) + 10
