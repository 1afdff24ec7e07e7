"""A quantized file that is loaded again knows what a fresh result does."""

import re

import library
import numpy as np
import onnx
import pytest
from exports import SAMPLES, branching_net, key_file, ports
from networks import Net
from support import qcore, qcore_json


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def summarize(model):
    """Clamps are left out, since a file drops those that saturation does."""
    return {
        key: (port.get_role().value_nick, port.get_scales(), port.get_zero_points())
        for key, port in ports(model).items()
        if port.get_scales() and port.get_operator() not in ("Relu", "Clip")
    }


def states(model):
    return {key: port.get_state().value_nick for key, port in ports(model).items()}


@pytest.mark.parametrize("platform", ["tensorrt", "ncnn", "mnn", "paddle"])
def test_symmetric_platforms_give_the_same_ports(platform):
    fresh = library.quantize(branching_net(), SAMPLES, platform=platform)
    loaded = library.load(library.save(fresh, "out.onnx"))

    assert len(summarize(fresh)) >= 14
    assert summarize(loaded) == summarize(fresh)
    assert {key: states(loaded)[key] for key in summarize(fresh)} == {
        key: states(fresh)[key] for key in summarize(fresh)
    }


@pytest.mark.parametrize("platform", ["onnxruntime", "openvino"])
def test_a_dropped_clamp_leaves_its_scale_to_the_layer(platform):
    fresh = library.quantize(branching_net(), SAMPLES, platform=platform)
    loaded = library.load(library.save(fresh, "out.onnx"))

    def by_node(model):
        return sorted((node, *entry) for (node, _), entry in summarize(model).items())

    assert by_node(loaded) == by_node(fresh)
    assert states(loaded)["stem", "stem_relu"] == "active"


@pytest.mark.parametrize(
    "rounding", ["half-up", "half-down", "half-towards-zero", "half-away-from-zero", "up"]
)
def test_a_rounding_that_is_spelt_out_is_read_back(rounding):
    platform = key_file(
        f"[platform]\nbased-on=onnxruntime\n[activation]\nbits=6\nrounding={rounding}"
    )
    fresh = library.quantize(branching_net(), SAMPLES, platform=platform)
    loaded = library.load(library.save(fresh, "out.onnx"))

    assert ports(loaded)["mix", "mix"].get_scales() == ports(fresh)["mix", "mix"].get_scales()


def test_inspect_gives_the_plan_and_the_fitted_rules(tmp_path):
    net = Net(1, 3, 12, 12)
    hidden = net.op("Relu", net.conv("x", 3, 8, 3, name="stem"))
    mask = net.op("Sigmoid", net.conv(hidden, 8, 1, name="mask"))
    sides = net.conv(net.op("Softmax", hidden, axis=1), 8, 1, name="sides")
    library.save(library.quantize(net.save(tmp_path, mask, sides), SAMPLES), "out.onnx")
    described = qcore_json("inspect", "out.onnx")

    assert {(rule["name"], rule["subject"]) for rule in described["rules"]} == {
        ("probability-map", "mask"),
        ("expectation-layer", "sides"),
    }
    assert re.search(
        r"Rules that fired\n.*probability-map", qcore("inspect", "out.onnx").stdout, re.S
    )
    convolutions = [step for step in described["plan"]["steps"] if step["kind"] == "conv"]
    assert [(step["node"], step["outputs"][0]["dtype"]) for step in convolutions] == [
        ("stem", "float32"),
        ("mask", "float32"),
        ("sides", "float32"),
    ]
    weights = onnx.load("out.onnx").graph.initializer
    stored = [t for t in weights if not t.name.endswith(("_scale", "_zero_point"))]
    assert described["weight_bytes"] == np.sum([len(t.raw_data) for t in stored])
