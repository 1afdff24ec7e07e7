"""Weights whose pairs cannot saturate AVX2's multiply-add of bytes."""

import library
import numpy as np
import onnx
import pytest
from exports import port
from networks import Net, noise
from onnx import numpy_helper
from support import ort_run, qcore_json, relative_error

SAMPLES = noise(16, 3, 8, 8)


@pytest.fixture
def net(tmp_path):
    net = Net("N", 3, 8, 8)
    y = net.op("Relu", net.conv("x", 3, 12, 3, name="first"))
    y = net.op("Relu", net.conv(y, 12, 12, 3, group=2, name="grouped"))
    y = net.op("Relu", net.conv(y, 12, 12, 3, group=12, name="depthwise"))
    y = net.op("ConvTranspose", y, net.weights(12, 6, 2, 2), strides=[2, 2], name="transposed")
    y = net.op("Flatten", net.op("GlobalAveragePool", net.conv(y, 6, 40, name="point")))
    net.op("MatMul", y, net.weights(40, 30), name="product")
    return net.save(tmp_path)


def quantize(net, keys, **options):
    platform = net.with_name("pairs.ini")
    platform.write_text(f"[platform]\nbased-on=onnxruntime\n[weight]\n{keys}\n")
    model = library.quantize(net, SAMPLES, platform=str(platform), **options)
    return library.save(model, net.with_name("int8.onnx"))


def read_filters(path):
    """By layer, as outputs x taps x inputs."""
    graph = onnx.load(path).graph
    stored = {
        tensor.name: numpy_helper.to_array(tensor).astype(int) for tensor in graph.initializer
    }
    sources = {node.output[0]: node.input[0] for node in graph.node}
    filters = {}
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose", "MatMul"):
            weights = stored[sources[node.input[1]]]
            weights = weights if node.op_type == "Conv" else weights.swapaxes(0, 1)
            filters[node.name] = weights.reshape(*weights.shape[:2], -1).swapaxes(1, 2)
    return filters


def largest_pairs(path):
    """In a first layer, a pair may start at any weight."""
    largest = {}
    for name, weights in read_filters(path).items():
        rows = weights.reshape(len(weights), -1)
        sums = abs(rows[:, :-1] + rows[:, 1:])
        largest[name] = (sums if name == "first" else sums[:, ::2]).max()
    del largest["depthwise"]
    return largest


@pytest.mark.parametrize("effort", [library.QCore.Effort.FAST, library.QCore.Effort.HIGH])
def test_no_pair_is_too_large_and_no_range_is_wasted(net, effort):
    assert min(largest_pairs(quantize(net, "safe-pairs=false")).values()) > 128

    model = quantize(net, "safe-pairs=true", effort=effort)
    assert all(120 < largest <= 128 for largest in largest_pairs(model).values())
    assert relative_error(ort_run(model, SAMPLES)[0], ort_run(net, SAMPLES)[0]) < 0.03


def test_depthwise_layers_keep_their_range(net):
    filters = read_filters(quantize(net, "safe-pairs=true"))
    assert set(abs(filters["depthwise"]).max(axis=(1, 2))) == {127}


def test_scales_stay_powers_of_two(net):
    model = quantize(net, "safe-pairs=true\npower-of-two=true")
    assert max(largest_pairs(model).values()) <= 128
    assert not np.any(np.log2(port(library.load(model), "point", "weight").get_scales()) % 1)


def test_avx2_multiplies_them_as_bytes(net):
    model = library.save(
        library.quantize(net, SAMPLES, platform="avx2"), net.with_name("int8.onnx")
    )
    report = qcore_json(
        "bench", model, "--runs=1", "--profile", "--backend=cpu", env={"QCORE_CPU": "avx2"}
    )
    kernels = {step["name"]: step["kernel"] for step in report["steps"] if step["macs"]}
    if report["device"] != "cpu (avx2)":
        pytest.skip("the processor lacks avx2, or QCORE_CPU rules it out")
    assert {kernels[name] for name in ("grouped", "transposed", "point", "product")} == {
        "gemm-avx2-pairs"
    }
