"""The built-in platforms' dialects of QDQ. tests/peers/targets.py loads them in their targets."""

from pathlib import Path

import library
import numpy as np
import onnx
import pytest
from exports import HERE, SAMPLES, branching_net, constants, port, run_literally
from library import QCore
from networks import Net, noise
from support import ort_run, ort_session, relative_error

PLATFORMS = [
    "mnn",
    "mnn-asymmetric",
    "ncnn",
    "onnxruntime",
    "onnxruntime-avx2",
    "openvino",
    "tensorrt",
]


def export(platform, net=None, samples=SAMPLES):
    """The nodes of the QDQ file, by their outputs' names."""
    library.save(library.quantize(net or branching_net(), samples, platform=platform), "out.onnx")
    return {node.output[0]: node for node in onnx.load("out.onnx").graph.node}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_one_saved_calibration_serves_every_method(platform):
    net = branching_net()
    library.save(library.calibrate(net, SAMPLES, needs=QCore.Needs.EVERY_TENSOR), "net.qcal")
    model = library.load(net).with_statistics(QCore.Statistics.load(["net.qcal"]))
    (in_float,) = ort_run(net, SAMPLES)

    for method in ["auto", "minmax", "percentile", "kl", "mse"]:
        library.save(library.quantize(model, platform=platform, method=method), "out.onnx")
        literal = run_literally("out.onnx", SAMPLES)
        assert 0 < relative_error(literal, in_float) < 0.1
        # Integer kernels round a float bias, so a few values move by a step.
        assert relative_error(library.run("out.onnx", SAMPLES)[0], literal) < 0.02


def test_tensorrt_gets_int8_with_zero_points_of_0_and_float_biases():
    net = Net("N", 3, 12, 12)
    hidden = net.op("Relu", net.conv("x", 3, 8, 3))
    net.op("Softmax", net.conv(hidden, 8, 4), axis=1)
    nodes, stored = export("tensorrt", net.save(HERE)).values(), constants("out.onnx")

    zero_points = [stored[n.input[2]] for n in nodes if n.op_type.endswith("uantizeLinear")]
    assert len(zero_points) == 8
    assert all(z.dtype == np.int8 and not z.any() for z in zero_points)
    assert [stored[n.input[2]].dtype for n in nodes if n.op_type == "Conv"] == [np.float32] * 2
    assert [n.op_type for n in nodes].count("Relu") == 1


def test_tensorrt_8_gets_no_int8_constant_but_zero_points():
    nodes, stored = export("tensorrt"), constants("out.onnx")
    dequantized = [n.input[0] for n in nodes.values() if n.op_type == "DequantizeLinear"]

    assert {nodes[name].op_type for name in dequantized} == {"QuantizeLinear"}
    assert all(name.endswith("_zero_point") for name, a in stored.items() if a.dtype == np.int8)


def test_tensorrt_quantizes_only_the_skip_connection_of_a_residual_block():
    nodes = export("tensorrt")

    assert [nodes[name].op_type for name in nodes["add"].input] == ["Conv", "DequantizeLinear"]


def test_tensorrt_gives_a_transposed_convolution_one_scale():
    net = Net("N", 3, 12, 12)
    net.op("ConvTranspose", "x", net.weights(3, 4, 2, 2), strides=[2, 2])
    export("tensorrt", net.save(HERE))

    assert constants("out.onnx")["constant0_scale"].shape == ()


@pytest.mark.parametrize("platform", ["ncnn", "mnn"])
def test_a_target_that_takes_a_table_gets_no_warning_about_other_runtimes(platform):
    model = library.quantize(branching_net(), SAMPLES, platform=platform)

    assert not [text for text in model.get_warnings() if "ONNX Runtime" in text or "kernel" in text]


@pytest.mark.parametrize("platform", ["onnxruntime", "openvino"])
def test_the_skip_branch_is_quantized_and_a_conv_stays_with_its_activation(platform):
    nodes = export(platform)
    add = next(node for node in nodes.values() if node.name == "add")

    assert [nodes[name].op_type for name in add.input] == ["DequantizeLinear"] * 2
    for node in nodes.values():
        if node.op_type in ("Relu", "Clip"):
            assert nodes[node.input[0]].op_type == "Conv"


@pytest.mark.parametrize("platform", ["avx2", "onnxruntime", "onnxruntime-avx2"])
def test_onnx_runtime_fuses_every_layer(platform):
    library.save(
        library.quantize(branching_net(), SAMPLES, platform=platform, equalize=False), "out.onnx"
    )
    ort_session("out.onnx", optimized_path="fused.onnx")
    operators = [node.op_type for node in onnx.load("fused.onnx").graph.node]

    assert operators.count("QLinearConv") == 6
    assert {"QLinearAdd", "QGemm"} <= set(operators)


def test_seven_bit_weights_cannot_saturate_a_pair_of_products():
    export("onnxruntime-avx2")
    weights = [a for a in constants("out.onnx").values() if a.dtype == np.int8 and a.ndim > 1]

    assert len(weights) == 7
    assert {abs(a).max() for a in weights} == {63}


def test_ncnn_rounds_inputs_only_and_leaves_room_for_winograd():
    model = library.quantize(branching_net(), SAMPLES, platform="ncnn")
    scaled = {p.get_role().value_nick for p in model.list_ports() if p.get_scales()}

    assert scaled == {"input", "weight"}
    layers = ["stem", "depthwise", "grouped", "mix"]
    assert [port(model, name, "weight").props.max for name in layers] == [31, 127, 127, 127]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_linear_bottleneck_keeps_its_negative_half(platform):
    net = Net("N", 3, 12, 12)
    first = net.conv("x", 3, 8)
    total = net.op("Add", net.conv(first, 8, 8), first)
    net.op("Conv", total, np.eye(8).reshape(8, 8, 1, 1))
    export(platform, net.save(HERE))
    (in_float,) = ort_run("net.onnx", SAMPLES)

    assert in_float.min() < -0.5 * in_float.max()
    assert relative_error(run_literally("out.onnx", SAMPLES), in_float) < 0.05
    assert relative_error(library.run("out.onnx", SAMPLES)[0], in_float) < 0.05


@pytest.mark.parametrize("platform", [name for name in PLATFORMS if name != "tensorrt"])
def test_the_file_shrinks_to_a_quarter(platform):
    net = Net("N", 512, 2, 2)
    net.conv("x", 512, 512)
    export(platform, net.save(HERE), noise(2, 512, 2, 2))

    assert Path("out.onnx").stat().st_size < 0.26 * Path("net.onnx").stat().st_size
