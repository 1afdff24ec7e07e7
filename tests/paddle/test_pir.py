"""Paddle 3's .json programs and inference.yml. tests/peers/paddle_pir.py runs Paddle itself."""

import json

import library
import numpy as np
import onnx
import pytest
from networks import noise
from paddle_programs import convolve, windows
from pir_programs import PirProgram, generate_pir_weights, tensor_type
from support import data, qcore, qcore_json, relative_error

X = noise(2, 4, 6, 8)
CONFIG = """PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR}
  - ResizeImage: {resize_short: 10, backend: pil, interpolation: bicubic}
  - CropImage: {size: 8}
  - NormalizeImage: {scale: 1./255., mean: [0.2, 0.4, 0.6], std: [1, 0.2, 0.4]}
  - ToCHWImage: null
PostProcess:
  Topk:
    label_list: [cat, 狗, "no: 3"]
"""


def cases(p, x):
    weights, matrix = noise(3, 4, 3, 3), noise(5, 8)
    window = {"strides": [1, 1], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
    yield p.op("conv2d", x, p.parameter(weights), **window), convolve(X, weights, pads=(1,) * 4)

    # Over ten parameters, since the file has w_10 ahead of w_2.
    for seed in range(3):
        mean, variance, gain, shift = statistics = np.exp(noise(4, 4, 1, 1, seed=seed))
        operands = [p.parameter(values.ravel()) for values in statistics]
        yield (
            p.op("batch_norm_", x, *operands, types=[tensor_type([])] * 6, epsilon=0.5),
            (X - mean) / np.sqrt(variance + 0.5) * gain + shift,
        )
    pool = p.op("pool2d", x, p.ints(2, 2), pooling_type="max", strides=[2, 2], paddings=[0, 0])
    yield pool, windows(X, (2, 2), (2, 2)).max((4, 5))
    yield p.op("matmul", x, p.parameter(matrix), transpose_y=True), X @ matrix.T
    yield p.op("scale", x, 2.0, bias=1, bias_after_scale=True), 2 * X + 1
    unbounded = p.op(
        "full", value={"#": "0.a_f64", "VD": "INF"}, dtype={"#": "1.a_dtype", "D": "float32"}
    )
    yield p.op("clip", x, -0.5, unbounded), X.clip(-0.5)
    yield p.op("leaky_relu", x, negative_slope=0.25), np.maximum(X, X / 4)
    yield p.op("dropout", x, 0, 0.25, mode="downgrade_in_infer"), X * 0.75
    yield p.op("mean", x, p.ints(2, 3), keepdim=False), X.mean((2, 3))
    yield p.op("transpose", x, perm=[0, 2, 3, 1]), X.transpose(0, 2, 3, 1)
    yield p.op("argmax", x, p.full(1, "int64"), keepdims=False), X.argmax(1)
    doubled = p.op("nearest_interp", x, 0, 0, 0, scale=[2.0, 2.0], align_corners=False)
    yield doubled, X.repeat(2, 2).repeat(2, 3)

    halves = [tensor_type([])] * 2
    parts = p.op("split_with_num", x, p.full(1, "int32"), types=[{"#": "0.t_vec", "D": halves}])
    first = p.op("0.split", parts, types=halves)
    yield p.op("concat", [first + 1, first], p.full(1, "int32")), np.roll(X, 2, 1)
    yield p.op("0.slice", parts, index=1), X[:, 2:]

    batch = p.op("slice", p.op("shape64", x), p.ints(0), p.ints(1), axes=[0], decrease_axis=[0])
    sizes = p.op("stack", [batch, p.full(24, "int64", ()), p.full(8, "int64", ())], axis=0)
    yield p.op("reshape", x, sizes), X.reshape(2, 24, 8)


def classifier(folder, config=None):
    p = PirProgram()
    p.fetch(p.op("mean", p.op("relu", p.data(-1, 3, 8, 8)), p.ints(2, 3), keepdim=False))
    p.save(folder)
    if config is not None:
        (folder / "inference.yml").write_bytes(config.encode())
    return folder


def labels(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}["qcore.labels"]


def refusal(path):
    with pytest.raises(library.Error) as caught:
        library.load(path)
    return caught.value.message


def test_operators(tmp_path):
    p = PirProgram()
    values, expected = zip(*cases(p, p.data(-1, 4, 6, 8)), strict=True)
    for value in values:
        p.fetch(value)
    model = library.load(p.save(tmp_path))

    assert model.get_output(0).get_name() == "fetch_name_0"
    for index, pair in enumerate(zip(library.run(model, X), expected, strict=True)):
        assert relative_error(*pair) < 1e-5, f"output {index}"


@pytest.mark.parametrize("name", ["", "inference", "inference.json", "inference.pdiparams"])
def test_any_of_its_files_names_a_model(tmp_path, name):
    x = noise(1, 3, 8, 8)
    (actual,) = library.run(classifier(tmp_path) / name, x)
    assert relative_error(actual, x.clip(0).mean((2, 3))) < 1e-6


def test_the_text_line_classifier_needs_no_option(tmp_path):
    model, output = data("paddle/pplcnet_textline"), tmp_path / "int8.onnx"
    (scores,) = library.run(model, np.zeros((1, 3, 80, 160), np.float32))
    # As Paddle 3.3.1 computes them.
    assert scores[0] == pytest.approx([0.494097, 0.505903], abs=1e-5)

    qcore("quantize", model, data("images/calib"), "--num-buffers", 8, "-o", output)
    description = qcore_json("inspect", output)
    assert description["layers"]["float"] == 0
    assert "mean=123.675,116.28,103.53" in description["preprocess"]
    assert labels(output) == "0_degree\n180_degree"


@pytest.mark.parametrize(
    ("name", "size", "shape"),
    [("ppocr_v5_det", (64, 96), (1, 1, 64, 96)), ("ppocr_v5_rec", (48, 80), (1, 10, 18385))],
)
def test_the_ocr_graphs_run(tmp_path, name, size, shape):
    folder = generate_pir_weights(data(f"paddle/graph-only/{name}/inference.json"), tmp_path)
    (output,) = library.run(folder, noise(1, 3, *size))
    assert output.shape == shape and output.std() > 0


@pytest.mark.parametrize("config", [CONFIG, "\ufeff" + CONFIG, CONFIG.replace("\n", " \r\n")])
def test_preprocessing_and_labels(tmp_path, config):
    model = library.load(classifier(tmp_path, config))
    settings = dict(word.split("=") for word in model.get_preprocess().to_string().split())

    assert settings == {
        "resize": "crop",
        "crop-from": "10",
        "filter": "bicubic",
        "width": "8",
        "height": "8",
        "bgr": "true",
        "mean": "51,102,153",
        "std": "255,51,102",
    }
    written = library.load(library.save(model, tmp_path / "net.nb"))
    assert labels(library.save(written, tmp_path / "net.onnx")) == "cat\n狗\nno: 3"


@pytest.mark.parametrize(
    ("transform", "settings"),
    [
        ("RecResizeImg: {image_shape: [3, 48, 320]}", {"height=48", "width=320", "std=127.5"}),
        ("DetResizeForTest: {resize_long: 960}", {"mean=0", "std=1"}),
    ],
)
def test_the_configs_of_paddleocr(tmp_path, transform, settings):
    transforms = ["DecodeImage: {img_mode: BGR}", "MultiLabelEncode: null", transform, "KeepKeys"]
    config = "PreProcess:\n  transform_ops:\n" + "".join(f"  - {line}\n" for line in transforms)
    stored = library.load(classifier(tmp_path, config)).get_preprocess().to_string()
    assert set(stored.split()) >= settings | {"bgr=true"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG.replace("CropImage", "Rotate"), "transform Rotate is not supported"),
        (CONFIG.replace("0.4, 0.6", "x"), "NormalizeImage: its mean is not three numbers"),
        (CONFIG.replace("size: 8", "size: [8]"), "CropImage: .*height"),
        (CONFIG.replace("  - To", "\t- To"), "line 7: this is not YAML"),
        ("", "is empty"),
        ("[" * 100000, "limit of 64 levels"),
        ("".join(f"- &a{i} 0\n" for i in range(2000)), "1024 anchors"),
    ],
    ids=range(7),
)
def test_a_config_that_cannot_be_followed(tmp_path, config, message):
    with pytest.raises(library.Error, match=f"inference.yml: .*{message}.*rename this file"):
        library.load(classifier(tmp_path, config))


def test_unsupported_operators_are_listed_at_once(tmp_path):
    p = PirProgram()
    p.fetch(p.op("2.if", p.op("mul", p.op("yolo_box", p.data(1, 4)))))
    assert refusal(p.save(tmp_path)).endswith("pd_op.yolo_box, pd_op.mul, pd_op.2.if")


def test_faults_of_a_program_are_named(tmp_path):
    p = PirProgram()
    x = p.data(1, 4, 6, 8)
    p.fetch(p.op("pool2d", x, x))
    assert "operator 2, 1.pool2d: its operand 1 must be a constant" in refusal(p.save(tmp_path))
    p.ops[1]["I"][0]["%"] = 99
    assert "nothing has written" in refusal(p.save(tmp_path))

    path = tmp_path / "inference.json"
    for text, message in ("[" * 1000, "nested over 64"), ("{}", "not a program"), ("{", "JSON"):
        path.write_text(text)
        assert message in refusal(tmp_path) and str(path) in refusal(tmp_path)


def test_any_part_may_hold_the_wrong_kind_of_value(tmp_path):
    p = PirProgram()
    for value, _ in cases(p, p.data(-1, 4, 6, 8)):
        p.fetch(value)
    path = p.save(tmp_path) / "inference.json"
    text, random, n_refused = path.read_text(), np.random.default_rng(0), 0
    for _ in range(300):
        root = json.loads(text)
        parent = root["program"]["regions"][0]["blocks"][0]["ops"]
        while True:
            key = random.choice(list(parent) if isinstance(parent, dict) else len(parent))
            if not isinstance(parent[key], dict | list) or not parent[key] or random.random() < 0.2:
                break
            parent = parent[key]
        parent[key] = [None, "", -1, 2**40, 0.5, [], {}][random.integers(7)]
        path.write_text(json.dumps(root))
        try:
            library.load(tmp_path)
        except library.Error:
            n_refused += 1
    assert n_refused > 100
