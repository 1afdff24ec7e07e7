"""Networks with a known weakness, and whether the report finds it."""

import shlex
from pathlib import Path

import library
import numpy as np
import pytest
from analyze.analysis import analyze, by_name, quantized, spoil, sqnr
from library import QCore
from networks import Net, noise
from pytest import approx
from support import ort_run


def test_a_flattering_cosine_does_not_hide_lost_scores():
    net = Net("n", 3, 8, 8)
    hidden = net.op("Relu", net.conv("x", 3, 8, 3))
    boxes = net.op("Mul", net.op("Sigmoid", net.conv(hidden, 8, 4)), 640.0)
    net.op("Concat", boxes, net.op("Sigmoid", net.conv(hidden, 8, 2)), axis=1, name="y")
    path, x = net.save(Path()), noise(8, 3, 8, 8)

    model = quantized(path, x, float_outputs=False)
    assert not library.run(model, x)[0][:, 4:].any(), "every score rounds to 0"
    result = analyze(path, model, x)
    (output,) = result["output_errors"]
    assert output["cosine_distance"] < 1e-4
    assert output["worst_channel"]["index"] in (4, 5)
    assert output["worst_channel"]["sqnr_db"] == approx(0)
    assert result["verdict"] == "severe"
    assert "of output 'y' is lost" in result["summary"]
    assert result["worst"][0]["options"][0] == "--float-outputs=true"
    assert analyze(path, quantized(path, x), x)["verdict"] == "close"


def uneven_net(small=0.03):
    """Half the channels of 'uneven' span about 0.1, and the others 90."""
    net = Net("n", 3, 8, 8)
    gains = np.array([small, 27] * 4).reshape(8, 1, 1, 1)
    wide = net.op("Conv", "x", net.weights(8, 3, 3, 3) * gains, name="wide")
    uneven = net.op("Relu", wide, name="uneven")
    mixed = net.op("Conv", uneven, net.weights(8, 1, 3, 3) / gains, group=8, name="depthwise")
    net.conv(net.op("Relu", mixed), 8, 4)
    return net.save(Path()), noise(64, 3, 8, 8)


def test_uneven_channels_are_named_and_the_advice_helps():
    path, x = uneven_net()
    before = analyze(path, quantized(path, x), x)
    worst = before["worst"][0]
    assert (worst["tensor"], worst["cause"]) == ("uneven", "uneven-channels")
    assert "4 of the 8 channels of tensor 'uneven'" in worst["explanation"]
    assert worst["options"] == ["--equalize=true", "--effort=high", "--keep-float=wide,depthwise"]

    assert before["sqnr_db"] < 6
    assert analyze(path, quantized(path, x, equalize=True), x)["sqnr_db"] > 15
    assert analyze(path, quantized(path, x, keep_float="wide,depthwise"), x)["sqnr_db"] > 30
    assert analyze(path, quantized(path, x, effort=QCore.Effort.HIGH), x)["sqnr_db"] > 15


def test_equalized_tensors_are_compared_with_ones_scaled_alike():
    path, x = uneven_net(small=2)
    result = analyze(path, quantized(path, x, effort=QCore.Effort.HIGH), x)
    assert any("equalized" in note for note in result["notes"])
    plain = by_name(analyze(path, quantized(path, x), x))["wide"]
    scaled = by_name(result)["wide"]
    assert scaled["float_norm"] > 1.2 * plain["float_norm"]
    assert scaled["sqnr_db"] > 30


def test_drift_with_depth_is_told_from_a_layers_own_error():
    net = Net("n", 8, 6, 6)
    total = "x"
    for index in range(30):
        inner = net.op("Relu", net.conv(total, 8, 8, 3))
        branch = net.op("Conv", inner, net.weights(8, 8, 1, 1) / 2)
        total = net.op("Add", branch, total, name=f"block{index}")
    net.conv(total, 8, 4)
    path, x = net.save(Path()), noise(8, 8, 6, 6)
    model = quantized(path, x)
    result = analyze(path, model, x)

    first, last = (by_name(result)[name] for name in ("block0", "block29"))
    assert first["integer"] and last["integer"]
    assert last["sqnr_db"] < first["sqnr_db"] - 5
    assert last["local_sqnr_db"] > first["local_sqnr_db"] - 3
    assert "spread out" in result["summary"]

    effects = result["effects"]
    assert effects["real_sqnr_db"] == approx(result["sqnr_db"])
    assert effects["simulated_sqnr_db"] == approx(effects["real_sqnr_db"], abs=2)


def test_methods_can_be_compared_by_output_error():
    net = Net("n", 1, 32, 32)
    peaks = net.op("Relu", net.op("Conv", "x", np.ones((4, 1, 1, 1)), name="peaks"))
    net.op("GlobalMaxPool", net.op("Conv", peaks, np.ones((1, 4, 1, 1))))
    path = net.save(Path())
    x = np.random.default_rng(0).random((32, 1, 32, 32), np.float32)
    x[:, 0, 0, 0] = 20

    results = {}
    for method in ("minmax", "percentile:99"):
        model = quantized(path, x, method=method)
        results[method] = analyze(path, model, x)
        expected = sqnr(library.run(path, x)[0], library.run(model, x)[0])
        assert min(results[method]["sqnr_db"] or 90, 90) == approx(min(expected, 90), abs=0.5)
    assert results["minmax"]["verdict"] == "close"
    clipped = results["percentile:99"]
    assert clipped["verdict"] == "severe"
    assert clipped["worst"][0]["cause"] == "clipping"
    assert clipped["worst"][0]["options"][0] == "--method=minmax"
    assert 0.09 < by_name(clipped)["x"]["clipped"] < 1.1


def test_a_tensor_that_is_always_zero():
    net = Net("n", 3, 4, 4)
    silent = net.op("Relu", net.op("Conv", "x", net.weights(4, 3, 1, 1), np.full(4, -99.0)))
    net.conv(silent, 4, 2)
    path, x = net.save(Path()), noise(4, 3, 4, 4)
    layer = by_name(analyze(path, quantized(path, x), x))["conv0"]
    figures = ("max_rate", "min_rate", "float_norm", "cosine_distance", "normalized_distance")
    assert [layer[key] for key in figures] == [0] * 5
    assert layer["sqnr_db"] is None


def ranked_detector(gather=True):
    """As YOLOv10 ends: the 30 best of 256 places, each as a box and its score."""
    net = Net(1, 3, 16, 16)
    hidden = net.op("Relu", net.conv("x", 3, 16, 3), name="hidden")
    boxes = net.op("Mul", net.op("Sigmoid", net.conv(hidden, 16, 4)), 640.0)
    scores = net.op("Reshape", net.op("Sigmoid", net.conv(hidden, 16, 1)), [1, 256])
    best, places = net.op("TopK", scores, [30], outputs=2)
    if not gather:
        return net.save(Path(), places), noise(8, 3, 16, 16)
    rows = net.op("Transpose", net.op("Reshape", boxes, [1, 4, 256]), perm=[0, 2, 1])
    indices = net.op("Tile", net.op("Unsqueeze", places, [2]), [1, 1, 4])
    chosen = net.op("GatherElements", rows, indices, axis=1)
    net.op("Concat", chosen, net.op("Unsqueeze", best, [2]), axis=2, name="y")
    return net.save(Path()), noise(8, 3, 16, 16)


def test_rows_that_swap_places_are_no_loss():
    path, x = ranked_detector()
    model = quantized(path, x)
    assert sqnr(ort_run(path, x)[0], ort_run(model, x)[0]) < 20, "rows do swap"
    result = analyze(path, model, x)
    assert result["verdict"] == "close" and result["sqnr_db"] > 35
    assert any("TopK" in note for note in result["notes"])

    broken = analyze(path, spoil(model, "hidden_scale", 1 / 16), x)
    assert (broken["verdict"], broken["worst"][0]["tensor"]) == ("severe", "hidden")


def test_indices_that_are_the_result_are_compared_as_they_are():
    path, x = ranked_detector(gather=False)
    model = quantized(path, x)
    unequal = 100 * np.mean(ort_run(path, x)[0] != ort_run(model, x)[0])
    assert analyze(path, model, x)["output_errors"][0]["unequal"] == approx(unequal, abs=5)
    assert unequal > 10


def test_a_model_that_suppresses_boxes_is_compared_ahead_of_that():
    net = Net(1, 3, 8, 8)
    hidden = net.op("Relu", net.conv("x", 3, 16, 3), name="hidden")
    corners = net.op("Reshape", net.conv(hidden, 16, 4), [1, 4, 64])
    boxes = net.op("Transpose", corners, perm=[0, 2, 1], name="boxes")
    scores = net.op("Reshape", net.conv(hidden, 16, 1), [1, 1, 64], name="scores")
    kept = net.op("NonMaxSuppression", boxes, scores, [64], [0.3], [0.0])
    net.op("Gather", boxes, net.op("Gather", kept, 2, axis=1), axis=1)
    path, x = net.save(Path()), noise(12, 3, 8, 8)
    model = quantized(path, x, effort=QCore.Effort.HIGH)
    result = analyze(path, model, x)
    assert [output["name"] for output in result["output_errors"]] == ["boxes", "scores"]
    assert result["verdict"] == "close"
    assert analyze(path, spoil(model, "hidden_scale", 1 / 16), x)["verdict"] == "severe"


def pixels_and_probabilities(then_a_layer):
    net = Net("n", 3, 8, 8)
    hidden = net.op("Relu", net.conv("x", 3, 8, 3))
    boxes = net.op("Relu", net.op("Conv", hidden, 200 * abs(net.weights(4, 8, 1, 1))))
    joined = net.op("Concat", boxes, net.op("Sigmoid", net.conv(hidden, 8, 2)), axis=1)
    if then_a_layer:
        net.op("Conv", joined, np.ones((6, 1, 1, 1)), group=6)
    return net.save(Path()), noise(16, 3, 8, 8)


@pytest.mark.parametrize(
    "then_a_layer, options",
    [(False, {"float_outputs": False}), (False, {"platform": "npu.ini"}), (True, {})],
)
def test_all_advice_helps_on_other_samples(then_a_layer, options):
    path, x = pixels_and_probabilities(then_a_layer)
    Path("npu.ini").write_text("[platform]\nbased-on=onnxruntime\nfloat-outputs=false\n")
    unseen = noise(16, 3, 8, 8, seed=1)
    (exact,) = ort_run(path, unseen)

    def quality_of_scores(*flags):
        quantizer = QCore.Quantizer(**options)
        for key, value in (shlex.split(flag)[0][2:].split("=") for flag in flags):
            quantizer.set_property(key, {"true": True, "high": QCore.Effort.HIGH}.get(value, value))
        model = quantizer.run(library.calibrate(path, x, needs=quantizer.get_needs()))
        return sqnr(exact[:, 4:], ort_run(library.save(model, Path("new.onnx")), unseen)[0][:, 4:])

    result = analyze(path, quantized(path, x, **options), x)
    worst = result["worst"][0]
    assert result["verdict"] == "severe" and worst["options"]
    assert min(worst["gains_db"]) > 6
    for flag in worst["options"]:
        assert quality_of_scores(flag) > quality_of_scores() + 6, flag


def test_the_headline_is_the_outputs_sqnr_by_channel():
    path, x = pixels_and_probabilities(False)
    model = quantized(path, x)
    exact, real = ort_run(path, x)[0], ort_run(model, x)[0]
    noises = [10 ** (-sqnr(exact[:, i], real[:, i]) / 10) for i in range(6)]
    result = analyze(path, model, x)
    (output,) = result["output_errors"]
    assert result["sqnr_db"] == output["channel_sqnr_db"]
    assert result["sqnr_db"] == approx(-10 * np.log10(np.mean(noises)), abs=0.1)
    assert output["sqnr_db"] == approx(sqnr(exact, real), abs=0.1)
