"""Pretrained models on real photos, through the command."""

import functools

import library
import numpy as np
import onnx
import onnx.utils
import pytest
from onnx import helper
from real_models import PREPROCESSING, faces_found_again, flips, mask_agreement
from support import data, ort_run, ort_session, qcore, qcore_json, relative_error

MOST_FLIPS = {"mobilenet_v2": 4.0, "mobilenet_v1_025": 11.0, "squeezenet_1_1": 4.9}


def float_model(name):
    return data(f"models/{name}.onnx")


def photos(name, location):
    return library.preprocess(float_model(name), data(f"images/{location}"), **PREPROCESSING[name])


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    @functools.cache
    def make(name, folder):
        path = tmp_path_factory.mktemp(name) / "int8.onnx"
        options = [f"--{key}={value}" for key, value in PREPROCESSING[name].items()]
        qcore("quantize", float_model(name), data(f"images/{folder}"), "-o", path, *options)
        return path

    return make


@pytest.mark.parametrize("name", MOST_FLIPS)
def test_flips(name, quantized):
    model = quantized(name, "calib")
    result = qcore_json("eval", model, data("images/eval.txt"), "--reference", float_model(name))
    assert result["flips"] <= MOST_FLIPS[name]


def test_onnx_runtime_runs_the_export_on_integers(quantized, tmp_path):
    model = quantized("mobilenet_v2", "calib")
    assert model.stat().st_size <= 0.28 * float_model("mobilenet_v2").stat().st_size
    ort_session(model, optimized_path=tmp_path / "fused.onnx")
    ops = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert [op for op in ops if "Conv" in op] == ["QLinearConv"] * 52 + ["Conv"]

    x = photos("mobilenet_v2", "eval.txt")
    assert flips(library.run(model, x)[0], ort_run(model, x)[0]) <= 2.5


def test_each_layer_on_onnx_runtimes_own_input(quantized, tmp_path):
    model = onnx.shape_inference.infer_shapes(onnx.load(quantized("mobilenet_v2", "calib")))
    producers = {node.output[0]: node for node in model.graph.node}
    roundings = [node for node in model.graph.node if node.op_type == "QuantizeLinear"]
    names = [node.output[0] for node in roundings]
    extractor = onnx.utils.Extractor(model)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    x = photos("mobilenet_v2", "objects")[:2]
    codes = dict(zip(names, ort_run(model, x)[1:], strict=True))

    assert len(roundings) > 60
    for rounding in roundings[1:]:
        reals = producers[rounding.input[0]].input
        inputs = [name for real in reals if (name := producers[real].input[0]) in codes]
        onnx.save(extractor.extract_model(inputs, rounding.output), tmp_path / "layer.onnx")
        (ours,) = library.run(tmp_path / "layer.onnx", *(codes[name] for name in inputs))
        difference = np.abs(np.int16(ours) - codes[rounding.output[0]])
        assert difference.max() <= 1 and np.mean(difference > 0) <= 0.001, rounding.name


@pytest.mark.parametrize("name", PREPROCESSING)
def test_against_onnx_runtime(name, quantized):
    x, model = photos(name, "faces"), quantized(name, "faces")
    onnx.checker.check_model(model, full_check=True)
    assert library.describe(model)["layers"]["float"] == 0

    exact = ort_run(float_model(name), x)
    for ours, theirs in zip(library.run(float_model(name), x), exact, strict=True):
        assert relative_error(ours, theirs) <= 1e-4
    for ours, theirs, real in zip(library.run(model, x), ort_run(model, x), exact, strict=True):
        apart = np.linalg.norm(ours - theirs)
        assert apart < min(np.linalg.norm(ours - real), np.linalg.norm(theirs - real))


def on_unseen_faces(name):
    """Outputs of int8 and of float. Each half of the photos calibrates for the other."""
    x = photos(name, "faces")
    halves = x[::2], x[1::2]
    runs = [
        library.run(library.quantize(float_model(name), seen), unseen)
        for seen, unseen in (halves[::-1], halves)
    ]
    outputs = [np.concatenate(parts) for parts in zip(*runs, strict=True)]
    return outputs, ort_run(float_model(name), np.concatenate(halves))


def test_faces_are_found_again():
    found = faces_found_again(*on_unseen_faces("ultraface_rfb_320"))
    print(f"{found:.1f}% of the faces are found again")
    assert found >= 97


def test_the_mask_agrees():
    (mask,), (exact,) = on_unseen_faces("selfie_segmentation")
    everywhere, where_sure = mask_agreement(mask, exact)
    print(f"{everywhere:.1f}% of the pixels agree, and {where_sure:.1f}% of the sure ones")
    assert everywhere >= 96.5 and where_sure >= 99


def test_a_silu_detector_loses_under_one_point_of_map(tmp_path):
    path, coco, out = float_model("yolox_nano"), data("coco/data.yaml"), tmp_path / "int8.onnx"
    qcore("quantize", path, coco, "--preset=yolox", "--decoder=yolox", "-o", out)
    result = qcore_json("eval", out, coco, "--reference", path)

    assert result["reference_map"] > 30
    assert result["map"] > result["reference_map"] - 1
