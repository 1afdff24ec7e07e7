"""Networks with a known weakness, and whether the report finds it."""

from pathlib import Path

import library
import numpy as np
from analyze.analysis import analyze, by_name, quantized, sqnr
from library import QCore
from networks import Net, noise
from pytest import approx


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
    assert worst["options"] == ["--effort=high", "--keep-float=wide,depthwise"]

    assert before["sqnr_db"] < 6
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
