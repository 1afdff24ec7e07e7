"""Paddle's files and operators, against NumPy and ONNX Runtime."""

import library
import numpy as np
import pytest
from paddle_programs import Program, convolve, every_operator, record
from PIL import Image, ImageDraw
from support import data, ort_run, qcore, relative_error


def refusal(path):
    with pytest.raises(library.Error) as caught:
        library.load(path)
    return caught.value.message


@pytest.mark.parametrize("copy", [None, "again.pdmodel", "again.nb"])
def test_every_operator(tmp_path, copy):
    program, x, expected = every_operator()
    model = library.load(program.save(tmp_path / "net"))
    actual = library.run(library.save(model, tmp_path / copy) if copy else model, x)
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        assert relative_error(*pair) < 1e-5, f"output {index}"


@pytest.mark.parametrize("size", [(48, 192), (32, 100)])
def test_direction_classifier_equals_the_onnx_model(size):
    x = np.random.default_rng(0).uniform(-1, 1, (1, 3, *size)).astype(np.float32)
    (expected,) = ort_run(data("models/ppocr_v2_cls.onnx"), x)
    assert relative_error(library.run(data("paddle/ppocr_v2_cls"), x)[0], expected) < 1e-4


def test_the_rule_that_frees_an_input_is_named(tmp_path, network):
    p = Program()
    pooled = p.op("pool2d", p.feed(-1, 3, 32, 100), pooling_type="avg", global_pooling=True)
    p.op("shape", {"Input": pooled})
    p.fetch(pooled)
    description = library.describe(p.save(tmp_path / "free"))

    assert [rule["name"] for rule in description["rules"]] == ["free-input-size"]
    assert description["inputs"][0]["shape"][2:] == [-1, -1]
    assert library.describe(network.save(tmp_path / "fixed"))["rules"] == []


def test_mtcnn_proposes_at_any_size():
    x = np.random.default_rng(0).uniform(-1, 1, (1, 3, 20, 30)).astype(np.float32)
    model = library.load(data("paddle/mtcnn_pnet"))
    whole, corner = library.run(model, x), library.run(model, x[..., :12, :12])
    assert [output.shape for output in whole] == [(1, n, 5, 10) for n in (2, 4, 10)]
    assert relative_error(whole[1][..., :1, :1], corner[1]) < 1e-5


@pytest.mark.parametrize(
    ("graph", "parameters", "named"),
    [
        ("__model__", None, ""),
        ("__model__", None, "__model__"),
        ("__model__", "__params__", ""),
        ("model", "params", ""),
        ("Net.pdmodel", "Net.pdiparams", ""),
        ("Net.pdmodel", "Net.pdiparams", "Net"),
        ("Net.pdmodel", "Net.pdiparams", "Net.pdiparams"),
    ],
)
def test_file_sets(tmp_path, network, images, graph, parameters, named):
    expected = library.run(network.save(tmp_path / "usual") / "model.pdmodel", images)
    actual = library.run(network.save(tmp_path / "net", graph, parameters) / named, images)
    assert np.array_equal(actual, expected)


def test_bad_parameter_files_are_named(tmp_path, network):
    folder = network.save(tmp_path / "apart", "__model__", None)
    path = folder / next(iter(network.parameters))
    path.write_bytes(path.read_bytes()[:-1])
    assert f"{path}: is too short" in refusal(folder)
    path.write_bytes(record(np.zeros(3, np.float32)))
    assert "but 8x3x3x3 in the model" in refusal(folder)
    path.unlink()
    assert f"{path}: this parameter file is missing" in refusal(folder)

    path = network.save(tmp_path / "joined") / "model.pdiparams"
    path.write_bytes(path.read_bytes() + b"\0")
    assert f"{path}: holds more" in refusal(path.parent)
    path.unlink()
    assert str(path) in refusal(path.parent)


def test_other_files_are_explained(tmp_path, network):
    assert "holds no Paddle model" in refusal(tmp_path)
    network.save(network.save(tmp_path, "a.pdmodel"), "b.pdmodel")
    assert "several .pdmodel files" in refusal(tmp_path)


def test_unsupported_operators_are_listed_at_once(tmp_path):
    p = Program()
    p.fetch(p.op("rnn", p.op("yolo_box", p.op("rnn", p.feed(1, 4)))))
    assert "operators: rnn, yolo_box\n" in qcore("inspect", p.save(tmp_path), status=1).stderr


@pytest.mark.parametrize("name", ["net.pdmodel", "net.pdiparams", "net.nb"])
def test_damaged_files_give_errors(tmp_path, network, images, name):
    model = library.quantize(network.save(tmp_path / "float"), images, platform="paddle")
    path = library.save(model, tmp_path / name.replace("pdiparams", "pdmodel")).with_name(name)
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for length in range(0, len(whole) - 2, 97):
        path.write_bytes(whole[:length])
        assert "net." in refusal(path)
    for _ in range(300):
        changed = np.frombuffer(whole, np.uint8).copy()
        changed[random.integers(len(whole), size=2)] = random.integers(256, size=2)
        path.write_bytes(changed.tobytes())
        try:
            library.load(path)
        except library.Error:
            refused += 1
    assert refused > 0


def mark_old(p, x, integers, thresholds):
    limit = p.parameter([2])
    x = p.op("fake_quantize_range_abs_max", {"X": x, "InScale": limit}, bit_length=8)
    x = p.op("conv2d", {"Input": x, "Filter": p.parameter(integers)}, "Output")
    if len(set(thresholds)) == 1:
        return p.op(
            "fake_dequantize_max_abs", {"X": x, "Scale": limit}, max_range=127**2 / thresholds[0]
        )
    scales = [p.parameter(thresholds), limit]
    return p.op(
        "fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": scales}, quant_bits=[8, 8]
    )


def mark_new(p, x, integers, thresholds):
    limit = p.parameter([2])
    for kind in "quantize_linear", "dequantize_linear":
        x = p.op(kind, {"X": x, "Scale": limit}, "Y", quant_axis=-1)
    stored = {"X": p.parameter(integers, "int8"), "Scale": p.parameter(thresholds)}
    return p.op("conv2d", {"Input": x, "Filter": p.op("dequantize_linear", stored, "Y")}, "Output")


@pytest.mark.parametrize("thresholds", [[0.5, 3.0], [0.5, 0.5]])
@pytest.mark.parametrize(("mark", "lowest"), [(mark_old, -127), (mark_new, -128)])
def test_markings(tmp_path, images, mark, lowest, thresholds):
    integers, p = np.random.default_rng(0).integers(-127, 128, (2, 3, 3, 3)), Program()
    stats = {"Scale": [2, -3], "Bias": [1, 0], "Mean": [0, 0], "Variance": [1, 1]}
    stats = {slot: p.parameter(values) for slot, values in stats.items()}
    x = mark(p, p.feed(-1, 3, 8, 8), integers, thresholds)
    p.fetch(p.op("batch_norm", {"X": x} | stats, "Y", epsilon=0.0))

    quantized = np.rint(images * 127 / 2).clip(lowest, 127) * 2 / 127
    weights = integers * np.reshape(np.multiply(thresholds, [2, -3]), (2, 1, 1, 1)) / 127
    expected = convolve(quantized, weights) + np.reshape([1, 0], (2, 1, 1))
    assert relative_error(library.run(p.save(tmp_path), images)[0], expected) < 1e-5
    description = library.describe(tmp_path)
    assert description["layers"] == {"int8": 1, "float": 0}
    assert not {"Mul", "Add"} & {node["op"] for node in description["nodes"]}


def test_file_from_the_real_opt(tmp_path):
    """The file is a separately trained, quantized version of the ONNX model."""
    reference = data("models/ppocr_v2_cls.onnx")
    model = library.load(data("formats/ch_ppocr_mobile_v2.0_cls_slim_opt.nb"))
    lines = ["Quantized vision", "the quick brown fox", "Room 1024, floor 7", "Paddle reads text"]
    for index, line in enumerate(lines):
        image = Image.new("RGB", (192, 48), "white")
        ImageDraw.Draw(image).text((4, 10), line, "black", font_size=22)
        for angle in 0, 180:
            image.rotate(angle).save(tmp_path / f"{index}-{angle:03}.png")
    x = library.preprocess(reference, tmp_path, preset="inception", width="192", height="48")

    assert library.describe(model)["layers"] == {"int8": 54, "float": 0}
    assert list(ort_run(reference, x)[0].argmax(1)) == [0, 1] * len(lines)
    assert list(library.run(model, x)[0].argmax(1)) == [0, 1] * len(lines)
