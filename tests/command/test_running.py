"""run, eval, preprocess, convert, inspect and bench, against ONNX Runtime and Pillow."""

import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from onnx.helper import make_node
from PIL import Image
from support import call, launch, ort_run, qcore, qcore_json, relative_error, save_model


def scores(model="net.onnx"):
    return ort_run(model, samples.default_tensors(Path("photos")))[0]


def preprocessed(model, *words):
    qcore("preprocess", model, *words, "-o", "x.npy")
    return np.load("x.npy")


def outputs(model, *words):
    qcore("run", model, *words, "-o", "new/results")
    return [np.load(path) for path in sorted(Path("new/results").iterdir())]


def test_run_writes_outputs():
    assert relative_error(outputs("net.onnx", "photos")[0], scores()) < 1e-4


def test_run_prints_top_classes():
    Path("names.txt").write_bytes("\ufeff".encode() + b"".join(b"n %d\r\n" % i for i in range(10)))
    words = ["run", "net.onnx", "photos/003.png", "photos/001.png", "--labels-file", "names.txt"]
    results = qcore_json(*words, "--top", 99)["results"]
    for result, expected in zip(results, scores()[[3, 1]], strict=True):
        order = np.argsort(-expected).tolist()
        assert [entry["class"] for entry in result["top"]] == order
        assert [entry["label"] for entry in result["top"]] == [f"n {i}" for i in order]
        assert [entry["score"] for entry in result["top"]] == pytest.approx(
            expected[order], abs=1e-5
        )

    lines = qcore(*words).stdout.splitlines()
    assert [lines[0], lines[6], len(lines)] == ["photos/003.png", "photos/001.png", 12]
    assert lines[1].endswith(f"n {scores()[3].argmax()}")


def test_names_must_match_the_classes(refused):
    Path("names.txt").write_text("name\n" * 11)
    refused("run net.onnx photos --labels-file names.txt", "names.txt", "11", "10 classes")


def test_run_describes_outputs_that_are_not_classes():
    samples.echo("echo.onnx")
    x = samples.default_tensors(Path("photos"))[0]
    [result] = qcore_json("run", "echo.onnx", "photos/000.png")["results"]
    assert result["outputs"] == [
        {"name": "y", "shape": "1x3x16x16", "min": x.min(), "max": x.max()}
    ]


def test_several_inputs_and_outputs():
    nodes = [
        make_node("Relu", ["big"], ["p"]),
        make_node("GlobalAveragePool", ["small"], ["pooled"]),
        make_node("Flatten", ["pooled"], ["flat"]),
        make_node("Add", ["flat", "vector"], ["q"]),
    ]
    shapes = {"big": [1, 3, 8, 8], "small": [1, 3, 4, 4], "vector": [1, 3]}
    save_model("three.onnx", nodes, shapes, ["p", "q"])
    inputs = [np.random.default_rng(0).normal(size=(5, *shape[1:])) for shape in shapes.values()]
    for name, values in zip(shapes, inputs, strict=True):
        np.save(f"{name}.npy", values)

    actual = outputs("three.onnx", *[f"{name}.npy" for name in shapes])
    expected = ort_run("three.onnx", *[values.astype(np.float32) for values in inputs])
    assert all(relative_error(a, e) < 1e-4 for a, e in zip(actual, expected, strict=True))


@pytest.mark.parametrize("stored", [(3, 5, 5), (4, 3, 5, 5)])
def test_an_input_without_a_batch_axis(stored):
    samples.echo("echo.onnx", (3, 5, 5))
    x = np.random.default_rng(0).normal(size=stored).astype(np.float32)
    np.save("x.npy", x)
    assert np.array_equal(outputs("echo.onnx", "x.npy")[0].ravel(), x.ravel())


def test_eval():
    samples.classifier("other.onnx", seed=1)
    ours, theirs = np.argsort(-scores()), np.argsort(-scores("other.onnx"))
    labels = ours[np.arange(12), np.arange(12) % 7]
    lines = [f"photos/{i:03}.png\t{label}" for i, label in enumerate(labels)]
    Path("list.txt").write_text("\n".join([*lines, "photos/gone.png\t1"]))

    report = qcore_json("eval", "net.onnx", "list.txt", "--reference", "other.onnx")
    assert (report["samples"], report["labelled"], report["skipped"]) == (12, 12, 1)
    assert report["top1"] == pytest.approx(100 * 2 / 12)
    assert report["top5"] == pytest.approx(100 * 10 / 12)
    assert report["reference_top1"] == pytest.approx(100 * np.mean(theirs[:, 0] == labels))
    assert report["flips"] == pytest.approx(100 * np.mean(ours[:, 0] != theirs[:, 0]))
    assert "16.67%" in qcore("eval", "net.onnx", "list.txt").stdout

    Path("list.txt").write_text(
        "\n".join(f"photos/{i:03}.png\t{ours[i, 0] + 1}" for i in range(12))
    )
    assert qcore_json("eval", "net.onnx", "list.txt", "--label-offset", -1)["top1"] == 100


def test_eval_feeds_both_models_as_the_first_says():
    qcore("convert", "net.onnx", "--mean", 0, "--std", 9, "--bgr", "-o", "stored.onnx")
    report = qcore_json("eval", "stored.onnx", "photos", "--reference", "net.onnx")
    assert (report["flips"], report["top1"], report["warnings"]) == (0, None, [])
    assert "bgr=true mean=0 std=9" in report["preprocess"]


def test_one_stored_description_serves_calibration_and_deployment():
    samples.echo("echo.onnx", (1, 3, 4, 4))
    Image.new("RGB", (4, 2), (255, 0, 0)).save("red.png")
    options = ["--resize", "letterbox", "--pad", 10, "--bgr", "--mean", "10,20,30", "--std", 2]
    expected = np.full((1, 3, 4, 4), 10, np.float32)
    expected[:, :, 1:3] = np.reshape([0, 0, 255], (3, 1, 1))
    expected = (expected - np.reshape([10, 20, 30], (3, 1, 1))) / 2

    qcore("convert", "echo.onnx", *options, "-o", "stored.onnx")
    assert np.array_equal(outputs("stored.onnx", "red.png")[0], expected)
    samples.classifier("four.onnx", (1, 3, 4, 4))
    report = qcore_json("quantize", "four.onnx", "red.png", *options, "-o", "q.onnx")
    assert report["input_ranges"] == [{"name": "x", "min": -10, "max": 112.5}]
    assert np.array_equal(preprocessed("q.onnx", "red.png"), expected)
    assert qcore("run", "q.onnx", "red.png").stderr == ""
    assert "stores the preprocessing" in qcore("run", "q.onnx", "red.png", "--std", 3).stderr


def test_scale_conventions():
    samples.classifier("wide.onnx", (1, 3, 6, 10))
    Image.new("RGB", (30, 40), "white").save("white.png")
    x = preprocessed("wide.onnx", "white.png", "--mean", 128, "--std", 128)
    assert np.array_equal(x, np.full((1, 3, 6, 10), 0.9921875))
    assert "to 0.9922" in qcore("quantize", "wide.onnx", "white.png", "-o", "q.onnx").stdout


@pytest.mark.parametrize("channels", [1, 3])
def test_a_mixed_folder(channels):
    samples.classifier("net.onnx", (1, channels, 22, 37))
    folder = Path("mixed")
    folder.mkdir()
    for name, mode in {"a.png": "RGB", "b.BMP": "L", "c.png": "RGBA", "d.tif": "P"}.items():
        samples.picture(1).convert(mode).save(folder / name)
    samples.picture(2).convert("CMYK").save(folder / "e.jpg")
    samples.picture(3).save(folder / "f.webp")
    expected = [Image.open(path).convert("RGB") for path in sorted(folder.iterdir())]
    deep = np.random.default_rng(0).integers(0, 65536, (22, 37), np.uint16)
    Image.fromarray(deep).save(folder / "g.png")
    expected.append(Image.fromarray((deep >> 8).astype(np.uint8)).convert("RGB"))
    (folder / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0")

    pixels = np.stack([np.atleast_3d(i.convert("L" if channels == 1 else "RGB")) for i in expected])
    x = preprocessed("net.onnx", folder, "--mean", 0, "--std", 1)
    assert np.abs(x - pixels.transpose(0, 3, 1, 2)).max() <= 1


def test_a_video_is_turned_upright():
    launch(
        "videotestsrc num-buffers=2 ! video/x-raw,width=64,height=32 ! jpegenc ! qtmux"
        " ! filesink location=flat.mov"
    )
    one = 1 << 16
    straight, turned = (struct.pack(">5i", *m) for m in ([one, 0, 0, 0, one], [0, one, 0, -one, 0]))
    movie, track = Path("flat.mov").read_bytes().split(b"tkhd")
    Path("phone.mov").write_bytes(movie + b"tkhd" + track.replace(straight, turned, 1))
    samples.echo("free.onnx", ("n", 3, "h", "w"))
    flat, phone = (preprocessed("free.onnx", n, "--resize=none") for n in ("flat.mov", "phone.mov"))
    assert np.abs(phone - np.rot90(flat, -1, (2, 3))).mean() < 0.05


def test_dynamic_sizes(refused):
    samples.classifier("free.onnx", ("n", 3, "h", "w"))
    refused("quantize free.onnx photos -o out/q.onnx", "free.onnx", "width and height", status=2)
    assert preprocessed("free.onnx", "photos", "--input-shape", "1x3x6x9").shape == (12, 3, 6, 9)
    qcore("quantize", "free.onnx", "photos", "--resize", "none", "-o", "q.onnx")
    assert ort_run("q.onnx", np.zeros((1, 3, 50, 9), np.float32))[0].shape == (1, 10)
    assert qcore_json("bench", "q.onnx", "--input-shape", "1x3x20x20", "--runs", 1)["runs"] == 1


def test_inspect_and_bench():
    qcore("quantize", "net.onnx", "photos", "--preset", "unit", "-o", "q.onnx")
    rows = [line.split() for line in qcore("inspect", "q.onnx").stdout.splitlines()]
    assert ["x", "float32", "?x3x16x16", "NCHW"] in [row[:4] for row in rows]
    assert ["second", "Conv", "int8"] in [row[:3] for row in rows]
    assert any("std=255" in row for row in rows)
    assert any("scale" in row for row in rows)
    steps = qcore_json("inspect", "q.onnx")["plan"]["steps"]
    plan = rows[[row[:1] for row in rows].index(["Plan,"]) + 1 :]
    assert [row[0] for row in plan[: len(steps)]] == [step["kind"] for step in steps]
    assert any("second" in row and "uint8" in row for row in plan)

    report = qcore_json("bench", "q.onnx", "--runs", 3, "--threads", 1)
    assert (report["runs"], report["threads"]) == (3, 1)
    assert report["median_ms"] > 0
    text = qcore("bench", "q.onnx", "--runs", 3, "--profile").stdout
    assert report["device"] in text
    assert "second" in text


@pytest.mark.parametrize("data", ["photos", "clip.mkv", "x.npy"])
def test_the_printed_pipeline_does_the_same(data):
    samples.video(Path("clip.mkv"))
    np.save("x.npy", samples.default_tensors(Path("photos")))
    output = Path('out/it\'s "a" $b, c!\\d.onnx')
    words = ["quantize", "net.onnx", data, "--mean", "1, 2, 3", "--no-float-outputs", "-o", output]
    line = qcore(*words, "--print-pipeline").stdout
    assert not output.exists()
    call("sh", "-c", line)
    launched = output.read_bytes()
    qcore(*words)
    assert output.read_bytes() == launched


def test_the_rows_from_a_video_have_an_index():
    samples.video(Path("clip.mp4"), 40)
    every = qcore_json("run", "net.onnx", "clip.mp4", "-o", "all")
    some = qcore_json("run", "net.onnx", "clip.mp4", "--frames", 5, "-o", "some")
    frames = np.loadtxt("some/frames.txt", int)
    assert every["frames"] == list(range(40))
    assert some["frames"] == frames.tolist() and len(frames) == 5
    assert np.array_equal(np.load("some/output_0.npy"), np.load("all/output_0.npy")[frames])
    assert "--frames 0" in qcore("run", "net.onnx", "clip.mp4", "--frames", 5, "-o", "some").stdout


def test_the_help_and_gst_inspect_show_one_declaration():
    inspected = " ".join(call("gst-inspect-1.0", "qpreprocess").stdout.split())
    helped = " ".join(qcore("preprocess", "--help").stdout.split())
    choices = "nearest, bilinear, bicubic, lanczos, linear-cv"
    assert choices in inspected and choices in helped
    assert "Range: -1 - 255" in inspected
    assert "two a second from a live source" in inspected
    assert "two a second from a live source" in helped


@pytest.mark.parametrize("word", ["off", "No", "0", "false"])
def test_flags_and_key_files_take_the_same_words(word):
    Path("p.ini").write_text(f"[platform]\nbased-on=onnxruntime\nbias-correction={word}\n")
    words = ["quantize", "net.onnx", "photos", "-oq.onnx"]
    qcore(*words, "--platform=p.ini")
    line = qcore(*words, f"--bias-corr={word}", "--print-pipeline").stdout
    assert "bias-correction=false" in line


def test_help():
    assert "calibrate" in qcore("--help").stdout
    assert "Usage" in qcore(status=2).stderr
    text = qcore("quantize", "--help").stdout
    assert all(option in text for option in ("--method", "--preset", "--[no-]bias-correction"))


def letterboxed(path, side, corner):
    """YOLOX's and Ultralytics' placement, with OpenCV's bilinear filter from its formula."""
    pixels = np.asarray(Image.open(path), np.float64)
    scale = side / max(pixels.shape[:2])
    for axis in 0, 1:
        size = pixels.shape[axis]
        scaled = int(size * scale) if corner else round(size * scale)
        centres = (np.arange(scaled) + 0.5) * size / scaled - 0.5
        pixels = np.apply_along_axis(
            lambda line, at=centres: np.interp(at, np.arange(len(line)), line), axis, pixels
        )
    height, width, _ = pixels.shape
    top, left = (0, 0) if corner else ((side - height) // 2, (side - width) // 2)
    canvas = np.full((side, side, 3), 114.0)
    canvas[top : top + height, left : left + width] = pixels
    return canvas.transpose(2, 0, 1)


@pytest.mark.parametrize("size", [(37, 22), (22, 37), (9, 7)])
def test_the_presets_of_yolo_and_yolox(size):
    samples.picture(3, size).save("a.png")
    qcore("preprocess", "net.onnx", "a.png", "--preset", "yolo", "-o", "yolo.npy")
    qcore("preprocess", "net.onnx", "a.png", "--preset", "yolox", "-o", "yolox.npy")
    assert np.abs(np.load("yolo.npy")[0] * 255 - letterboxed("a.png", 16, False)).max() < 1.1
    assert np.abs(np.load("yolox.npy")[0, ::-1] - letterboxed("a.png", 16, True)).max() < 1.1


@pytest.mark.parametrize(
    ("task", "words"),
    [("detect", "resize=letterbox pad=114"), ("classify", "resize=crop crop-from=32")],
)
def test_an_ultralytics_export_needs_no_option(task, words):
    model = onnx.load(samples.echo("echo.onnx", ("n", 3, "h", "w")))
    onnx.helper.set_model_props(model, {"author": "Ultralytics", "task": task, "imgsz": "[32, 64]"})
    onnx.save(model, "echo.onnx")
    report = qcore_json("preprocess", "echo.onnx", "photos", "-o", "x.npy")
    assert words in report["preprocess"] and "mean=0 std=255" in report["preprocess"]
    assert not report["default_preprocess"]
    assert np.load("x.npy").shape == (12, 3, 32, 64)
