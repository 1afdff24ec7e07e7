"""The figures of a report, against ONNX Runtime and NumPy."""

import json
from pathlib import Path

import library
import numpy as np
import onnx
import pytest
from analyze.analysis import (
    analyze,
    by_name,
    constants_of,
    distances,
    quantized,
    set_constant,
    small_net,
    spoil,
    sqnr,
    tensors,
)
from gi.repository import Gio
from library import QCore
from networks import Net, noise
from onnx import helper
from onnxruntime import quantization
from pytest import approx
from real_models import PREPROCESSING, flips
from support import data


def test_accumulated_errors_are_those_of_onnx_runtime():
    path, x = small_net()
    model = quantized(path, x[:4])
    x = x * 1.5
    layers = [layer for layer in analyze(path, model, x)["layers"] if "range" in layer]
    assert [layer["tensor"] for layer in layers][:7] == ["x", "r0", "r1", "c2", "sum", "pool", "r3"]

    constants = constants_of(onnx.load(model))
    producers = {node.output[0]: node for node in onnx.load(model).graph.node}
    for layer in layers:
        name = layer["tensor"]
        (exact,) = tensors(onnx.load(path), [name], x) if name != "x" else [x]
        codes, real = tensors(onnx.load(model), [f"{name}_quantized", f"{name}_dequantized"], x)
        for key, value in distances(exact, real).items():
            per_sample = np.sqrt(len(x)) if key.endswith("norm") or key == "distance" else 1
            assert layer[key] == approx(value / per_sample, rel=0.01), (name, key)
        assert layer["sqnr_db"] == approx(sqnr(exact, real), abs=0.1)
        nonzero = codes[codes != constants[producers[f"{name}_quantized"].input[2]]]
        assert layer["max_rate"] == approx(100 * np.mean(nonzero == 255), abs=0.03)
        assert layer["min_rate"] == approx(100 * np.mean(nonzero == 0), abs=0.03)
    assert layers[0]["max_rate"] > 0.3 and layers[0]["min_rate"] > 0.3


def test_own_effects_are_those_of_one_layer_quantized_by_hand():
    path, x = small_net()
    model = onnx.load(quantized(path, x))
    layers = by_name(analyze(path, "int8.onnx", x))
    constants = constants_of(model)

    for name, tensor in {"c0": "r0", "c1": "r1", "c2": "c2", "c3": "r3"}.items():
        variant = onnx.load(path)
        exact, local = tensors(variant, ["y", tensor], x)
        ours, theirs = (next(n for n in m.graph.node if n.name == name) for m in (variant, model))
        for constant, real in zip(ours.input[1:], tensors(model, theirs.input[1:], x), strict=True):
            set_constant(variant, constant, real)
        output, alone = tensors(variant, ["y", tensor], x)
        assert layers[name]["effect"]["weights_sqnr_db"] == approx(sqnr(exact, output), abs=0.05)

        scale, zero = constants[f"{tensor}_scale"], int(constants[f"{tensor}_zero_point"])
        alone = (np.clip(np.rint(alone / scale) + zero, 0, 255) - zero) * scale
        assert layers[name]["local_sqnr_db"] == approx(sqnr(local, alone), abs=0.05)

        variant = onnx.load(path)
        grid = [f"{tensor}_scale", f"{tensor}_zero_point"]
        variant.graph.initializer.extend(t for t in model.graph.initializer if t.name in grid)
        next(n for n in variant.graph.node if n.output[0] == tensor).output[0] = "exact"
        variant.graph.node.append(helper.make_node("QuantizeLinear", ["exact", *grid], ["codes"]))
        variant.graph.node.append(helper.make_node("DequantizeLinear", ["codes", *grid], [tensor]))
        expected = sqnr(exact, *tensors(variant, ["y"], x))
        assert layers[name]["effect"]["activations_sqnr_db"] == approx(expected, abs=0.05)
    assert layers["pool"]["effect"]["share"] == 0, "it only moves rounded values"
    assert sum(layer["effect"]["share"] for layer in layers.values()) == approx(100)


@pytest.mark.parametrize("name", ["mobilenet_v2", "fastestdet", "selfie_segmentation"])
def test_watching_does_not_change_the_integer_run(name):
    path = data(f"models/{name}.onnx")
    x = library.preprocess(path, data("images/objects"), **PREPROCESSING[name])[:3]
    model = quantized(path, x)
    result = analyze(path, model, x, samples=1)

    (exact,), (real,) = library.run(path, x), library.run(model, x)
    assert result["output_errors"][0]["sqnr_db"] == approx(sqnr(exact, real), abs=0.002)
    assert result["flips"] == (flips(real, exact) if name == "mobilenet_v2" else None)
    assert result["unmatched"] == []


@pytest.mark.parametrize("factor, cause", [(1 / 8, "clipping"), (16, "wide-range")])
@pytest.mark.parametrize("tensor", ["x", "r0", "r1", "c2", "sum", "r3"])
def test_a_spoiled_scale_is_ranked_first(tensor, factor, cause):
    path, x = small_net()
    worst = analyze(path, spoil(quantized(path, x), f"{tensor}_scale", factor), x)["worst"][0]
    assert (worst["tensor"], worst["cause"]) == (tensor, cause)
    assert worst["share"] > 50


def test_a_spoiled_weight_scale_is_ranked_first():
    path, x = small_net()
    weights = next(node for node in onnx.load(path).graph.node if node.name == "c2").input[1]
    worst = analyze(path, spoil(quantized(path, x), f"{weights}_scale", 2), x)["worst"][0]
    assert (worst["name"], worst["cause"]) == ("c2", "wrong-weights")


def test_a_spoiled_scale_is_ranked_first_in_a_real_model():
    path = data("models/mobilenet_v1_025.onnx")
    x = library.preprocess(path, data("images/faces"), preset="inception")[:8]
    model = quantized(path, x)
    layer = by_name(analyze(path, model, x, samples=4))["Conv_32"]
    assert layer["effect"]["rank"] > 3

    result = analyze(path, spoil(model, layer["tensor"] + "_scale", 1 / 4), x)
    assert result["worst"][0]["name"] == "Conv_32"
    assert result["verdict"] == "severe"


def test_neither_order_nor_threads_change_the_effects():
    path, x = small_net()
    model = quantized(path, x)
    one = analyze(path, model, x, threads=1, samples=5)
    other = analyze(path, model, x[::-1], threads=3, samples=5)
    assert (one["samples"], one["effects"]["samples"]) == (12, 5)
    for ours, theirs in zip(one["layers"], other["layers"], strict=True):
        assert ours["effect"] == approx(theirs["effect"], abs=0.01)


@pytest.mark.parametrize(
    "options",
    [{"platform": name} for name in ("tensorrt", "mnn", "ncnn", "openvino")]
    + [{"float_outputs": False}, {"keep_float": "c1"}, {"weight_bits": 4}],
    ids=str,
)
def test_every_layer_is_found_on_any_platform(options):
    path, x = small_net()
    result = analyze(path, quantized(path, x, **options), x)
    assert result["unmatched"] == []
    assert result["effects"]["simulated_sqnr_db"] == approx(result["sqnr_db"], abs=1.5)


def test_weights_only_has_no_activation_effects():
    path, x = small_net()
    model = library.quantize(path, weights_only=QCore.WeightsOnly.INT8)
    layers = analyze(path, model, x)["layers"]
    assert layers and all(layer["effect"]["activations_sqnr_db"] is None for layer in layers)
    assert all(30 < layer["effect"]["weights_sqnr_db"] < 70 for layer in layers)
    assert not any(layer["integer"] for layer in layers)


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_a_model_from_onnx_runtimes_quantizer(form):
    path, x = small_net()

    class Reader(quantization.CalibrationDataReader):
        samples = iter([{"x": x}])

        def get_next(self):
            return next(self.samples, None)

    kind = quantization.QuantType.QUInt8
    quantization.quantize_static(path, "ort.onnx", Reader(), form, activation_type=kind)
    result = analyze(path, "ort.onnx", x)
    expected = sqnr(*(tensors(onnx.load(file), ["y"], x)[0] for file in (path, "ort.onnx")))
    assert result["sqnr_db"] == approx(expected, abs=0.5)
    assert all(by_name(result)[f"c{i}"]["effect"]["weights_sqnr_db"] > 25 for i in range(4))
    assert analyze(path, spoil("ort.onnx", "c2_scale", 1 / 8), x)["worst"][0]["name"] == "c2"


def test_a_fixed_batch_and_changing_sizes():
    net = Net(4, 3, "h", "w")
    net.conv(net.op("Relu", net.conv("x", 3, 8, 3)), 8, 2, 3)
    path = net.save(Path())
    model = quantized(path, noise(4, 3, 8, 8))
    analyzer = QCore.Analyzer.new(library.load(path), library.load(model), None, 2, 0)
    analyzer.push([library.to_tensor(noise(3, 3, 8, 8))])
    analyzer.push([library.to_tensor(noise(2, 3, 6, 10))])
    result = json.loads(analyzer.finish(None, None).to_json())
    assert (result["samples"], result["effects"]["samples"]) == (5, 3)
    assert result["verdict"] == "close"


def test_finishing_can_be_cancelled_and_taken_up_again():
    path, x = small_net()
    analyzer = QCore.Analyzer.new(library.load(path), library.load(quantized(path, x)), "cpu", 2, 0)
    with pytest.raises(library.Error, match="no samples"):
        analyzer.finish(None, None)
    analyzer.push([library.to_tensor(x)])
    cancellable = Gio.Cancellable()
    cancellable.cancel()
    with pytest.raises(library.Error, match="cancelled"):
        analyzer.finish(None, cancellable)
    assert json.loads(analyzer.finish(None, None).to_json()) == analyze(path, "int8.onnx", x)
    with pytest.raises(library.Error, match="finished already"):
        analyzer.push([library.to_tensor(x)])


def deep_net(depth=60):
    net = Net("n", 8, 6, 6)
    total = "x"
    for index in range(depth):
        inner = net.op("Relu", net.conv(total, 8, 8, 3, name=f"c{index}"), name=f"r{index}")
        total = net.op("Add", net.op("Conv", inner, net.weights(8, 8, 1, 1) / 4), total)
    net.conv(total, 8, 4)
    return net.save(Path()), noise(6, 8, 6, 6)


def effect_by_hand(path, model, tensor, x):
    variant, grid = onnx.load(path), [f"{tensor}_scale", f"{tensor}_zero_point"]
    (exact,) = tensors(variant, [variant.graph.output[0].name], x)
    variant.graph.initializer.extend(t for t in model.graph.initializer if t.name in grid)
    next(n for n in variant.graph.node if n.output[0] == tensor).output[0] = "exact"
    variant.graph.node.append(helper.make_node("QuantizeLinear", ["exact", *grid], ["integers"]))
    variant.graph.node.append(helper.make_node("DequantizeLinear", ["integers", *grid], [tensor]))
    return sqnr(exact, *tensors(variant, [variant.graph.output[0].name], x))


def test_a_deep_networks_worst_layers_are_measured_and_the_rest_estimated():
    path, x = deep_net()
    model = spoil(quantized(path, x), "r37_scale", 40)
    result = analyze(path, model, x)
    layers = by_name(result)
    assert result["worst"][0]["tensor"] == "r37"
    assert not any(layers[worst["name"]]["effect"]["estimated"] for worst in result["worst"])
    estimated = [layer for layer in layers.values() if layer["effect"]["estimated"]]
    assert any(f"{len(estimated)} of the {len(layers)} layers" in note for note in result["notes"])

    errors = [
        layer["effect"]["activations_sqnr_db"]
        - effect_by_hand(path, onnx.load(model), layer["tensor"], x)
        for layer in estimated[1:-1:8]
    ]
    assert len(errors) > 10 and np.median(np.abs(errors)) < 5


def test_progress_moves_throughout():
    path, x = deep_net(20)
    analyzer = QCore.Analyzer.new(library.load(path), library.load(quantized(path, x)), "cpu", 2, 0)
    seen = [0]
    analyzer.connect("progress", lambda _, fraction: seen.append(fraction))
    analyzer.push([library.to_tensor(x)])
    analyzer.finish(None, None)
    assert seen[-1] == 1 and min(np.diff(seen)) >= 0 and max(np.diff(seen)) < 0.25


@pytest.mark.parametrize("moment", [0.1, 0.4, 0.7])
def test_a_cancellation_stops_the_work_at_once_and_loses_nothing(moment):
    path, x = deep_net(4)
    analyzer = QCore.Analyzer.new(library.load(path), library.load(quantized(path, x)), "cpu", 2, 0)
    cancellable, late = Gio.Cancellable(), []

    def watch(_, fraction):
        if fraction > moment:
            late.append(fraction)
            cancellable.cancel()

    analyzer.connect("progress", watch)
    analyzer.push([library.to_tensor(x)])
    with pytest.raises(library.Error, match="cancelled"):
        analyzer.finish(None, cancellable)
    assert len(late) == 1
    assert json.loads(analyzer.finish(None, None).to_json()) == analyze(path, "int8.onnx", x)


def test_tensors_too_large_to_hold_at_once_give_the_same_figures():
    """Over 96 MB of them, with a connection that crosses from the first segment to the last."""
    net = Net(1, 1, 768, 768)
    y = first = net.op("Relu", net.conv("x", 1, 16), name="first")
    for _ in range(2):
        y = net.op("Relu", net.conv(y, 16, 16))
    net.conv(net.op("Add", y, first, name="sum"), 16, 1, name="y")
    path, x = net.save(Path()), noise(1, 1, 768, 768)
    model = quantized(path, x)
    (exact,) = tensors(onnx.load(path), ["sum"], x)
    (real,) = tensors(onnx.load(model), ["sum_dequantized"], x)
    layer = by_name(analyze(path, model, x))["sum"]
    assert layer["integer"] and layer["sqnr_db"] == approx(sqnr(exact, real), abs=0.05)
