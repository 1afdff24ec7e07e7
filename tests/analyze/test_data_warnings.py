"""Warnings about the data that a model is calibrated on."""

from pathlib import Path

import library
import numpy as np
import pytest
import samples
from networks import Net, noise
from real_models import PREPROCESSING
from support import data, ort_run, qcore, qcore_json

PHRASES = ("first BatchNorm", "seems too large", "nearly identical", "saw only")


def kinds(warnings):
    return [phrase for phrase in PHRASES for warning in warnings if phrase in warning]


def warnings_for(path, x):
    return kinds(library.quantize(path, x).get_warnings())


def pictures(count, first=0):
    return samples.default_tensors([samples.picture(first + i) for i in range(count)])


def normalized_net():
    """Its BatchNorm has the statistics of pictures from -1 to 1."""
    net = Net("n", 3, 16, 16)
    first = net.conv("x", 3, 16, 3, pads=[0] * 4)
    (responses,) = ort_run(net.save(Path()), pictures(64, 100))
    moments = responses.mean((0, 2, 3)), responses.var((0, 2, 3))
    normal = net.op("BatchNormalization", first, np.ones(16), np.zeros(16), *moments)
    net.conv(net.op("Relu", normal), 16, 4)
    return net.save(Path())


@pytest.mark.parametrize(
    "gain, offset, wrong", [(1, 0, False), (128, 128, True), (1 / 128, 0, True), (1, 2, True)]
)
def test_an_input_far_from_what_the_batch_norm_implies(gain, offset, wrong):
    x = pictures(24) * gain + offset
    assert warnings_for(normalized_net(), x) == ["first BatchNorm"] * wrong


def test_a_still_camera_and_too_few_samples():
    path = normalized_net()
    still = pictures(1, 3) + noise(30, 3, 16, 16) / 100
    assert "nearly identical" in warnings_for(path, still)
    assert "nearly identical" in warnings_for(path, pictures(1, 3).repeat(9, 0))
    assert warnings_for(path, np.concatenate([still, pictures(20)])) == []
    assert "saw only" in warnings_for(path, pictures(3))


def test_saved_statistics_warn_alike_in_any_order_and_any_parts():
    path = normalized_net()
    x = (pictures(1, 3) + noise(20, 3, 16, 16) / 100) * 128 + 128
    for name, part in {"all": x, "reversed": x[::-1], "part1": x[:3], "part2": x[3:]}.items():
        np.save(f"{name}.npy", part)
        qcore("calibrate", path, f"{name}.npy", "-o", f"{name}.qcal")
    assert Path("all.qcal").read_bytes() == Path("reversed.qcal").read_bytes()

    direct = qcore_json("quantize", path, "all.npy", "-o", "q.onnx")["warnings"]
    assert kinds(direct) == ["first BatchNorm", "nearly identical"]
    assert (
        qcore_json("quantize", path, "--calibration=part*.qcal", "-o", "q.onnx")["warnings"]
        == direct
    )


@pytest.mark.parametrize("name", PREPROCESSING)
def test_good_data_draws_no_warning(name):
    path = data(f"models/{name}.onnx")
    x = library.preprocess(path, data("images/objects"), **PREPROCESSING[name])
    assert warnings_for(path, x) == []


@pytest.mark.parametrize(
    "name, warning",
    [
        ("ultraface_rfb_320", "first BatchNorm"),
        ("ppocr_v2_cls", "first BatchNorm"),
        ("mobilenet_v1_025", "seems too large"),
    ],
)
def test_raw_pixels_into_a_real_model(name, warning):
    path = data(f"models/{name}.onnx")
    settings = PREPROCESSING[name] | {"mean": "0", "std": "1"}
    assert warnings_for(path, library.preprocess(path, data("images/objects"), **settings)) == [
        warning
    ]
