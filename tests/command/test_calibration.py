"""quantize and calibrate: what they report, and what their result may depend on."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from PIL import Image
from support import call, launch, ort_run, qcore, qcore_json, relative_error


def quantized(*words, model="net.onnx"):
    qcore("quantize", model, *words, "-o", "q.onnx")
    return Path("q.onnx").read_bytes()


def test_the_model_is_valid_and_close_to_float():
    quantized("photos")
    onnx.checker.check_model("q.onnx", full_check=True)
    x = samples.default_tensors(Path("photos"))
    assert relative_error(ort_run("q.onnx", x)[0], ort_run("net.onnx", x)[0]) < 0.03


def test_the_summary():
    report = qcore_json("quantize", "net.onnx", "photos", "-o", "q.onnx")
    x = samples.default_tensors(Path("photos"))
    assert (report["samples"], report["skipped"]) == (12, 0)
    assert report["input_ranges"] == [{"name": "x", "min": x.min(), "max": x.max()}]
    assert report["layers"] == qcore_json("inspect", "q.onnx")["layers"]
    assert report["size_before"] == Path("net.onnx").stat().st_size
    assert report["size_after"] == Path("q.onnx").stat().st_size

    text = qcore("quantize", "net.onnx", "photos", "-o", "q.onnx").stdout
    assert "12 used, 0 skipped" in text
    assert f"{x.min():.4g} to {x.max():.4g}" in text
    assert "{int8} in int8, {float} in float".format(**report["layers"]) in text
    assert "default preset" in text
    text = qcore("quantize", "net.onnx", "photos", "-o", "q.onnx", "--preset", "unit").stdout
    assert "default preset" not in text


def test_the_quantizer_s_warnings_are_in_the_summary():
    Image.new("RGB", (9, 9), (128, 128, 128)).save("grey.png")
    warnings = qcore_json("quantize", "net.onnx", "grey.png", "-o", "q.onnx")["warnings"]
    text = qcore("quantize", "net.onnx", "grey.png", "-o", "q.onnx").stdout
    assert warnings
    assert all(warning in text for warning in warnings)


def test_options_reach_the_quantizer():
    usual = quantized("photos")
    assert quantized("photos", "--bias-correction") == usual
    without = quantized("photos", "--no-bias-correction")
    assert without != usual
    assert quantized("--bias-correction", "false", "photos") == without
    assert quantized("--bias-correction=no", "photos") == without
    assert quantized("photos", "--method", "percentile:90") != usual

    quantized("photos", "--keep-float", "first", "--keep-float", "last")
    precision = {
        node["name"]: node["precision"] for node in qcore_json("inspect", "q.onnx")["nodes"]
    }
    assert [precision[name] for name in ("first", "second", "last")] == ["float", "int8", "float"]


def test_order_threads_and_shards_change_nothing():
    folder = samples.photos(Path("many"), 64)
    Path("backwards.txt").write_text("\n".join(map(str, sorted(folder.iterdir(), reverse=True))))
    expected = quantized("many", "--threads", 1)
    assert quantized("backwards.txt", "--threads", 1) == expected
    assert quantized("many", "--shuffle", "--seed", 7, "--threads", 5) == expected

    for part in (1, 2, 3):
        qcore("calibrate", "net.onnx", "many", "--shard", f"{part}/3", "-o", f"part,{part}.qcal")
    assert quantized("--calibration", "part*.qcal") == expected
    assert quantized(*[f"--calibration=part,{part}.qcal" for part in (3, 1, 2)]) == expected
    qcore("calibrate", "net.onnx", "--calibration", "part*.qcal", "-o", "all.qcal")
    assert quantized("--calibration", "all.qcal") == expected


def test_batches_change_nothing():
    x = samples.default_tensors(samples.photos(Path("many"), 64))
    np.save("single.npy", x)
    np.save("batches.npy", x.reshape(4, 16, *x.shape[1:]))
    assert quantized("batches.npy") == quantized("single.npy")
    assert quantized("single.npy", "--preset", "default") == quantized("many")


def test_a_black_first_frame():
    np.save("first.npy", np.insert(samples.default_tensors(Path("photos"))[:1], 0, 0, axis=0))
    np.save("last.npy", np.load("first.npy")[::-1])
    assert quantized("first.npy") == quantized("last.npy")


def test_three_images_at_batch_eight():
    samples.classifier("eight.onnx", (8, 3, 16, 16))
    words = ["photos", "--num-buffers", 3, "--mean", -10, "-o", "q.onnx"]
    free = qcore_json("quantize", "net.onnx", *words)
    fixed = qcore_json("quantize", "eight.onnx", *words)
    assert fixed["samples"] == 3
    assert fixed["input_ranges"] == free["input_ranges"]
    assert fixed["input_ranges"][0]["min"] > 0
    assert qcore_json("inspect", "q.onnx")["inputs"][0]["shape"] == [8, 3, 16, 16]


@pytest.mark.parametrize("option", ["--method=minmax", "--method=kl", "--keep-float=second"])
def test_saved_statistics_serve_any_method(option):
    qcore("calibrate", "net.onnx", "photos", "--preset", "inception", "-o", "s.qcal")
    expected = quantized("photos", "--preset", "inception", option)
    shutil.rmtree("photos")
    assert quantized("--calibration", "s.qcal", option) == expected
    assert quantized("--calibration", "s.qcal", "--preset", "inception", option) == expected


def test_stale_statistics(refused):
    qcore("calibrate", "net.onnx", "photos", "-o", "s.qcal")
    qcore("calibrate", "net.onnx", "photos", "--mean", 100, "-o", "other.qcal")
    model = onnx.load("net.onnx")
    weights = model.graph.initializer[0]
    weights.raw_data = np.float32(0.5).tobytes() + weights.raw_data[4:]
    onnx.save(model, "changed.onnx")

    refused("quantize changed.onnx --calibration s.qcal -o out/q.onnx", "s.qcal", "model")
    command = "quantize net.onnx --calibration s.qcal -o out/q.onnx"
    refused(f"{command} --mean 100", "s.qcal", "mean=128", "mean=100")
    refused(f"{command} --calibration other.qcal", "other.qcal", "preprocess")


def test_weights_only_needs_no_data():
    quantized("--weights-only", "int8")
    x = samples.default_tensors(Path("photos"))
    assert 0 < relative_error(ort_run("q.onnx", x)[0], ort_run("net.onnx", x)[0]) < 0.03


def test_the_size_before_counts_external_weights():
    model = onnx.load(samples.classifier("large.onnx", classes=1000))
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights")
    report = qcore_json("quantize", "split.onnx", "photos", "-o", "q.onnx")
    assert report["size_before"] == pytest.approx(Path("large.onnx").stat().st_size, rel=0.05)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_key_file_with_other_line_ends(line_end):
    text = "# Mine\n[platform]\nbased-on=tensorrt\n"
    for name, end in ("clean", "\n"), ("other", line_end):
        Path("mine.ini").write_text(text, newline=end)
        qcore("quantize", "net.onnx", "photos", "--platform", "mine.ini", "-o", f"{name}.onnx")
    assert Path("other.onnx").read_bytes() == Path("clean.onnx").read_bytes()


def test_video():
    samples.video(Path("clip.mkv"), 20).rename("my clip #1.mkv")
    words = ["quantize", "net.onnx", "-o", "q.onnx"]
    assert qcore_json(*words, "my clip #1.mkv")["samples"] == 20
    assert qcore_json(*words, Path("my clip #1.mkv").resolve().as_uri())["samples"] == 20
    assert qcore_json(*words, "my clip #1.mkv", "--num-buffers", 7)["samples"] == 7


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("clip.mp4", "h264", True),
        ("clip.mkv", "h264", True),
        ("clip.mp4", "h265", False),
        ("clip.mp4", "mpeg4", False),
    ],
)
def test_the_usual_codecs(name, codec, sound):
    samples.video(Path(name), 12, codec, sound)
    report = qcore_json("quantize", "net.onnx", name, "-o", "q.onnx")
    # The MP4 that GStreamer makes from MPEG-4 ends a frame early, so a stock player counts them.
    # On a busy machine gst-launch-1.0 can hang with a decodebin, so this names the elements.
    demuxer = "qtdemux" if name.endswith(".mp4") else "matroskademux"
    parser = "mpeg4videoparse" if codec == "mpeg4" else f"{codec}parse"
    played = launch(
        f"-v filesrc location={name} ! {demuxer} ! {parser} ! avdec_{codec} ! fakesink silent=false"
    )
    assert report["samples"] == played.stdout.count("chain") >= 11
    # The clip is a white ball on black.
    assert report["input_ranges"][0]["min"] < -0.95 and report["input_ranges"][0]["max"] > 0.8


# A child's peak counts the process that started it, so that one must be small.
PEAK_MEMORY = """import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)"""


def test_memory_does_not_grow_with_the_data():
    samples.picture(0, (96, 96)).save("a.jpg")
    peaks = []
    Path("list.txt").write_text("a.jpg\n" * 10000)  # the list itself is held in memory
    for count in (100, 10000):
        command = ["qcore", "quantize", "net.onnx", "list.txt", "-o", "q.onnx", "--threads", 2]
        printed = call(
            sys.executable, "-S", "-c", PEAK_MEMORY, *command, "--num-buffers", count
        ).stdout
        assert f"{count} used" in printed
        peaks.append(int(printed.split()[-1]))
    assert peaks[1] < 1.1 * peaks[0]
