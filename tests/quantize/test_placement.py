"""What is rounded, and what is not."""

import library
import numpy as np
import onnx
import pytest
from networks import Net, noise
from onnx import TensorProto
from support import ort_run

X = noise(8, 3, 6, 6)


def rounded_tensors(model, folder):
    graph = onnx.load(library.save(model, folder / "int8.onnx")).graph
    return {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}


def error(model, folder):
    (exact,) = ort_run(folder / "net.onnx", X)
    return np.abs(library.run(model, X)[0] - exact).max() / np.abs(exact).max()


def classifier(folder):
    net = Net(1, 3, 6, 6)
    y = net.op("Relu", net.conv("x", 3, 8, 3, name="stem"), name="stem.relu")
    y = net.op("Relu", net.conv(y, 8, 8, name="body"), name="body.relu")
    y = net.op("Flatten", net.op("GlobalAveragePool", y, name="pool"), name="flat")
    y = net.op("Gemm", y, net.weights(8, 5), net.bias(5), name="fc", alpha=0.5, beta=2.0)
    net.op("Softmax", y, name="softmax")
    return net.save(folder)


def test_outputs_are_left_unrounded_unless_asked(tmp_path):
    model = library.calibrate(classifier(tmp_path), X)
    inner = {"x", "stem.relu", "body.relu", "pool", "flat"}
    assert rounded_tensors(library.quantize(model), tmp_path) == inner
    assert rounded_tensors(library.quantize(model, force_int8="fc"), tmp_path) == inner | {"fc"}
    assert rounded_tensors(library.quantize(model, float_outputs=False), tmp_path) == inner | {"fc"}


def test_a_rounded_output_keeps_its_name(tmp_path):
    net = Net(1, 3, 6, 6)
    features = net.op("Relu", net.conv("x", 3, 4), name="features")
    model = net.save(tmp_path, features, net.conv(features, 4, 2, name="head"))
    path = library.save(library.quantize(model, X, float_outputs=False), tmp_path / "int8.onnx")
    assert [output.name for output in onnx.load(path).graph.output] == ["features", "head"]
    assert all(len(np.unique(y)) <= 256 for y in ort_run(path, X))


def test_a_detectors_tail_stays_float(tmp_path):
    net = Net(1, 3, 6, 6)
    features = net.op("Relu", net.conv("x", 3, 8, 3), name="features")
    bins = net.op("Softmax", net.conv(features, 8, 16), axis=1)
    sides = net.op("Conv", bins, np.arange(16.0).reshape(1, 16, 1, 1), name="expectation")
    scores = net.op("Sigmoid", net.conv(features, 8, 2))
    net.op("Concat", net.op("Mul", net.op("Neg", sides), -40.0), scores, axis=1)
    model = library.quantize(net.save(tmp_path), X)

    assert rounded_tensors(model, tmp_path) == {"x", "features"}
    (exact,), (y,) = ort_run(tmp_path / "net.onnx", X), library.run(model, X)
    assert np.abs(y - exact)[:, 1:].max() < 0.01


def test_normalisation_and_shape_arithmetic_are_not_rounded(tmp_path):
    net = Net("N", 3, "H", "W")
    normal = net.op("Div", net.op("Sub", "x", 0.5), 2.0, name="normal")
    y = net.conv(normal, 3, 4, 3, name="first")
    size = net.op("Cast", net.op("Slice", net.op("Shape", y), [2], [4]), to=TensorProto.FLOAT)
    size = net.op("Cast", net.op("Floor", net.op("Mul", size, 1.5)), to=TensorProto.INT64)
    sizes = net.op("Concat", net.op("Slice", net.op("Shape", y), [0], [2]), size, axis=0)
    net.conv(net.op("Resize", y, "", "", sizes, name="larger"), 4, 2)
    model = library.quantize(net.save(tmp_path), X)

    assert rounded_tensors(model, tmp_path) == {"normal", "first", "larger"}
    assert ort_run(tmp_path / "int8.onnx", noise(1, 3, 300, 10))[0].shape == (1, 2, 450, 15)


def test_nothing_is_rounded_inside_an_activation(tmp_path):
    net = Net(1, 3, 6, 6)
    y = net.op("Conv", "x", 10 * net.weights(8, 3, 1, 1), name="before")
    net.conv(net.op("Mul", y, net.op("Sigmoid", y), name="silu"), 8, 2)
    assert rounded_tensors(library.quantize(net.save(tmp_path), X), tmp_path) == {"x", "silu"}
    model = library.quantize(net.save(tmp_path), X, equalize=False)
    assert rounded_tensors(model, tmp_path) == {"x", "before", "silu"}

    # Far below 0 SiLU is flat, so levels are not spent there.
    tensor = next(t for t in library.describe(model)["tensors"] if t["name"] == "before")
    assert model.get_statistics().get_range("before").min < -25
    assert -9 < -tensor["zero_point"] * tensor["scale"] < -4
    assert error(model, tmp_path) < 0.02


def test_a_second_consumer_still_sees_negative_values(tmp_path):
    net = Net(1, 3, 6, 6)
    y = net.conv("x", 3, 4, name="signed")
    net.conv(net.op("Add", net.op("Relu", y), y), 4, 2)
    model = library.quantize(net.save(tmp_path), X)
    assert "signed" in rounded_tensors(model, tmp_path)
    assert error(model, tmp_path) < 0.02


@pytest.mark.parametrize(
    ("symmetric", "low", "high", "stays"),
    [
        (False, 0.0, 6.0, False),
        (False, 0.0, 1.0, False),
        (False, 0.5, 1.0, True),
        (True, 0.0, 6.0, True),
    ],
)
def test_a_clamp_goes_only_where_saturation_equals_it(symmetric, low, high, stays, tmp_path):
    platform = tmp_path / "int8.ini"
    platform.write_text(
        f"[platform]\nbased-on=onnxruntime\n[activation]\nmin=-128\nmax=127\nsymmetric={symmetric}\n"
    )
    net = Net(1, 3, 6, 6)
    net.op("Clip", net.conv("x", 3, 4), low, high, name="clip")
    model = library.quantize(net.save(tmp_path), X, platform=str(platform), float_outputs=False)

    assert ("clip" in library.precisions(model)) == stays
    for (y,) in (library.run(model, X), ort_run(library.save(model, tmp_path / "int8.onnx"), X)):
        assert y.min() == pytest.approx(low, abs=low / 100)
        assert y.max() <= high


def test_concat_shares_a_scale_only_where_that_costs_nothing(tmp_path):
    net = Net(1, 3, 6, 6)
    large, own = (
        net.op("Conv", "x", 20 * net.weights(4, 3, 1, 1), name=n) for n in ("large", "own")
    )
    small, positive = (
        net.conv("x", 3, 4, name="small"),
        net.op("Relu", net.conv("x", 3, 4), name="relu"),
    )
    joined = net.op("Concat", large, own, small, positive, axis=1, name="joined")
    net.op("Add", net.conv(joined, 16, 2), net.conv(small, 4, 2))
    tensors = library.describe(library.quantize(net.save(tmp_path), X, equalize=False))["tensors"]

    scales = {tensor["name"]: tensor.get("scale") for tensor in tensors}
    assert scales["large"] == scales["own"] == scales["joined"]
    assert max(scales["small"], scales["relu"]) < scales["joined"] / 5


@pytest.mark.parametrize(
    ("keep_float", "floats"),
    [
        ("fc", {"fc"}),
        (" stem , fc", {"stem", "fc"}),
        ("b*y", {"body"}),
        ("*", {"stem", "body", "fc"}),
    ],
)
def test_keep_float(keep_float, floats, tmp_path):
    model = library.quantize(classifier(tmp_path), X, keep_float=keep_float)
    precisions = library.precisions(model)
    assert {name for name in ("stem", "body", "fc") if precisions[name] == "float"} == floats
    assert error(model, tmp_path) < 0.02


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float": "stem,bdy"}, "keep-float: no node matches 'bdy'"),
        ({"force_int8": "softmax"}, r"cannot quantize node 'softmax' \(Softmax\)"),
        ({"keep_float": "fc", "force_int8": "fc"}, "'fc' is in both"),
        ({"platform": "npu"}, "unknown platform 'npu'; the known ones are .*onnxruntime"),
    ],
)
def test_wrong_options_are_found_before_calibration(options, message, tmp_path):
    with pytest.raises(library.Error, match=message):
        library.QCore.Quantizer(**options).check(library.load(classifier(tmp_path)))


def test_a_quantized_model_is_not_quantized_again(tmp_path):
    path = library.save(library.quantize(classifier(tmp_path), X), tmp_path / "int8.onnx")
    with pytest.raises(library.Error, match="int8.onnx: the model is quantized already"):
        library.quantize(path, X)


def test_heavy_clipping_is_reported(tmp_path):
    model = library.quantize(classifier(tmp_path), X, method="percentile:90")
    assert any("% of the non-zero values of tensor" in warning for warning in model.get_warnings())
