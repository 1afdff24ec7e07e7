"""Platform paddle, its methods, and format paddle."""

import library
import numpy as np
import pytest
from onnx import helper
from paddle_programs import op_types
from support import ROOT, call, data, ort_run, qcore, qcore_json, relative_error, save_model


def histogram(x):
    counts, edges = np.histogram(np.abs(x), 2048)
    return counts, edges[1] - edges[0]


def kl_threshold(x):
    counts, width = histogram(x)
    losses = {}
    for kept in np.flatnonzero(counts[1022:2047]) + 1023:
        p, used = counts[:kept].copy(), counts[:kept] > 0
        level = np.minimum(np.arange(kept) // (kept // 127), 126)
        q = (np.bincount(level, p) / np.bincount(level, used).clip(1))[level][used]
        p[-1] += counts[kept:].sum()
        losses[kept] = np.sum(p[used] * np.log(p[used] / p.sum() / (q / q.sum())))
    return (min(losses, key=losses.get) + 0.5) * width


def hist_threshold(x):
    counts, width = histogram(x)
    return (np.argmax(counts.cumsum() >= 0.99999 * x.size) + 0.5) * width


THRESHOLDS = {
    "abs-max": lambda x: np.abs(x).max(),
    "avg": lambda x: np.abs(x).max((1, 2, 3)).mean(),
    "hist": hist_threshold,
    "kl-paddle": kl_threshold,
}


def one_layer(path, *more):
    nodes = [helper.make_node("Conv", ["x", "w"], ["y"])]
    nodes += [helper.make_node(op, ["y"], [op], name=op.lower()) for op in more]
    weights = {"w": np.ones((1, 4, 1, 1), np.float32)}
    return save_model(path, nodes, {"x": ["N", 4, 96, 96]}, more or ["y"], weights)


@pytest.mark.parametrize("method", THRESHOLDS)
@pytest.mark.parametrize("bounds", [(-3.1, 2), (0, np.inf), (0, 1.7)])
def test_methods(tmp_path, method, bounds):
    x = np.random.default_rng(0).normal(size=(16, 4, 96, 96)).clip(*bounds).astype(np.float32)
    model = library.quantize(one_layer(tmp_path / "net.onnx"), x, platform="paddle", method=method)
    (scale,) = model.list_ports()[0].get_scales()
    assert 127 * scale == pytest.approx(THRESHOLDS[method](x), rel=0.02)


@pytest.mark.parametrize(
    ("option", "marker", "count"),
    [
        ("onnx-format=false", "fake_quantize_range_abs_max", 4),
        ("onnx-format=true", "quantize_linear", 4),
    ],
)
def test_the_folder_holds_what_was_quantized(tmp_path, network, images, option, marker, count):
    source, folder = network.save(tmp_path / "float"), tmp_path / "quantized"
    np.save(tmp_path / "x.npy", images)
    for output in f"{folder}/", folder:
        qcore(
            "quantize",
            source,
            tmp_path / "x.npy",
            "--format",
            "paddle",
            "--options",
            option,
            "-o",
            output,
        )
    assert sorted(path.name for path in folder.iterdir()) == ["model.pdiparams", "model.pdmodel"]
    assert op_types(folder / "model.pdmodel").count(marker) == count
    assert library.describe(folder)["layers"] == {"int8": 4, "float": 0}

    in_onnx = library.save(
        library.quantize(source, images, platform="paddle"), tmp_path / "in_onnx.onnx"
    )
    (actual,) = library.run(folder, images)
    assert relative_error(actual, ort_run(in_onnx, images)[0]) < 0.005
    assert relative_error(actual, library.run(source, images)[0]) < 0.03


def test_other_operators_can_be_chosen(tmp_path, network, images):
    platform = str(ROOT / "pipelines/paddle-operators.ini")
    model = library.quantize(network.save(tmp_path / "float"), images, platform=platform)
    path = library.save(model, tmp_path / "net.pdmodel")
    assert "fake_quantize_dequantize_moving_average_abs_max" in op_types(path)
    assert relative_error(library.run(path, images)[0], library.run(model, images)[0]) < 0.005


@pytest.mark.parametrize(("name", "bits"), [("out.pdmodel", 8), ("out.pdmodel", 4), ("out.nb", 8)])
def test_quantized_outputs_keep_their_names_and_limits(tmp_path, network, images, name, bits):
    groups = f"[activation]\nsymmetric=true\nbits={bits}\n[weight]\nsymmetric=true"
    (platform := tmp_path / "npu.ini").write_text(
        f"[platform]\noperators=Conv,Gemm,Add,Relu,Clip\nfloat-outputs=false\n{groups}"
    )
    model = library.quantize(network.save(tmp_path / "float"), images, platform=str(platform))
    written = library.load(library.save(model, tmp_path / name))

    assert written.get_output(0).get_name() == model.get_output(0).get_name()
    assert relative_error(library.run(written, images)[0], library.run(model, images)[0]) < 0.03


def test_refusals(tmp_path, network, images):
    source, inputs = network.save(tmp_path / "float"), tmp_path / "x.npy"
    np.save(inputs, images)

    def refusal(*words, output=tmp_path / "out"):
        result = qcore(*words, "--format", "paddle", "-o", output, status=None)
        assert result.returncode != 0 and not (tmp_path / "out").exists()
        return result.stderr

    listing = refusal("convert", one_layer(tmp_path / "net.onnx", "Cos", "Sin"))
    assert "Cos (node 'cos'); Sin (node 'sin')" in listing
    assert "paddle-lite" in refusal("quantize", source, "--weights-only", "int8")
    library.save(library.quantize(source, images), tmp_path / "uint8.onnx")
    assert "platform paddle" in refusal("convert", tmp_path / "uint8.onnx")
    assert "being read" in refusal("convert", source, output=source / "model.pdmodel")
    other = network.save(tmp_path / "other", "__model__", None)
    assert "holds another model" in refusal("convert", source, output=other)


def test_the_recipe_warns_of_clipping(tmp_path):
    recipe = ROOT / "pipelines/paddle-static-kl.sh"
    result = call(
        recipe, data("models/mobilenet_v2.onnx"), data("images/eval.txt"), tmp_path / "out"
    )
    assert "100 used" in result.stdout and "are clipped" in result.stdout
    stored = library.load(tmp_path / "out").get_preprocess().to_string()
    assert (
        "resize=stretch" in stored and "filter=lanczos" in stored and "mean=128 std=128" in stored
    )


def test_shufflenet_keeps_its_accuracy(tmp_path):
    model, output = data("paddle/shufflenet_v2"), tmp_path / "net.pdmodel"
    qcore("quantize", model, data("images/calib"), "--preset", "imagenet", "-o", output)
    sample = [data("images/eval.txt"), "--num-buffers", 100]
    result = qcore_json("eval", output, *sample, "--reference", model)
    assert result["top1"] >= 70 and result["flips"] <= 8
