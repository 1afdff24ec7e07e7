"""Calibrating on a stream that goes on: snapshots, windows, drift, and frames of a video."""

import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import real_models
import samples
from PIL import Image
from streams import read_messages
from support import data, launch, qcore, qcore_json

IMAGES = "qimagesrc location=photos ! qimagedec ! qpreprocess"


def write_list(name, paths):
    Path(name).write_text("".join(f"{path}\n" for path in paths))
    return name


@pytest.mark.parametrize(
    ("properties", "remembered"),
    [("interval=5", 12), ("window=8", 8), ("window=8 interval=3", 8), ("window=1", 1)],
)
def test_the_last_model_is_that_of_the_remembered_samples(properties, remembered):
    launch(
        f"{IMAGES} ! qobserve model=net.onnx {properties} ! tee name=t"
        " t. ! qquantize ! qexport location=live.onnx t. ! qexport location=live.qcal"
    )
    latest = write_list("list.txt", sorted(Path("photos").iterdir())[-remembered:])
    qcore("quantize", "net.onnx", latest, "-o", "still.onnx")
    qcore("calibrate", "net.onnx", latest, "-o", "still.qcal")

    assert Path("live.onnx").read_bytes() == Path("still.onnx").read_bytes()
    assert Path("live.qcal").read_bytes() == Path("still.qcal").read_bytes()


def test_a_snapshot_in_every_interval():
    result = launch(f"-m {IMAGES} ! qobserve model=net.onnx interval=5 ! qexport location=s.qcal")
    assert result.stdout.count("qcore-written") == 3


def test_from_dark_to_bright():
    model, photos = data("models/mobilenet_v2.onnx"), sorted(data("images/calib").iterdir())
    Path("dark").mkdir()
    for path in photos[:40]:
        Image.open(path).point(lambda level: level // 8).save(f"dark/{path.stem}.bmp")
    write_list("list.txt", sorted(Path("dark").iterdir()) + photos[40:])

    def calibrate(frames, out):
        printed = launch(
            f"-m qimagesrc location=list.txt num-buffers={frames} ! qimagedec"
            f" ! qpreprocess preset=inception ! qobserve model={model} interval=20 window=40"
            f" ! qquantize ! qexport location={out}"
        ).stdout
        return [drift["samples"] for drift in read_messages(printed, "qcore-drift")]

    def classify(path):
        qcore("run", path, data("images/eval"), "--preset=inception", "--num-buffers=100", "-oout")
        return np.load("out/output_0.npy")

    assert calibrate(40, "stale.onnx") == []
    assert calibrate(100, "fresh.onnx") == [60]
    reference = classify(model)
    stale, fresh = (real_models.flips(classify(f"{n}.onnx"), reference) for n in ("stale", "fresh"))
    assert fresh < stale / 2


def test_a_still_camera_that_is_stopped_by_hand():
    pipeline = (
        "-e -m videotestsrc is-live=true pattern=colors ! video/x-raw,framerate=50/1"
        " ! qpreprocess frames=300 ! qobserve model=net.onnx interval=1 ! tee name=t"
        " t. ! qquantize ! qexport location=out/q.onnx t. ! qexport location=s.qcal"
    )
    with subprocess.Popen(
        ["timeout", "--foreground", "120", "gst-launch-1.0", *pipeline.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        snapshots = (line for line in process.stdout if re.search("written.*s.qcal", line))
        for _ in range(8):
            next(snapshots)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    assert process.returncode == 0, rest

    # Each sample gave a snapshot, and the end one more.
    samples_seen = 8 + len(re.findall("written.*s.qcal", rest)) - 1
    assert qcore_json("inspect", "out/q.onnx")["samples"] == samples_seen
    assert f"the {samples_seen} calibration samples are nearly identical" in rest
    assert samples.names_in(Path("out")) == ["q.onnx"]


def test_a_live_source_is_sampled_over_time():
    printed = launch(
        "-v videotestsrc is-live=true num-buffers=33 ! video/x-raw,framerate=30/1"
        " ! qpreprocess model=net.onnx frames=300 ! fakesink silent=false"
    ).stdout
    times = np.array(re.findall(r"chain .* pts: 0:00:([\d.]+)", printed), float)
    assert np.allclose(times - times[0], [0, 0.5, 1], atol=0.04)


def test_the_command_spreads_frames_over_a_video():
    clip = samples.video(Path("my clip.mp4"), frames=60)

    def frames_of(source, *options):
        return [one["sample"] for one in qcore_json("run", "net.onnx", source, *options)["results"]]

    assert len(frames_of(clip)) == 60
    for source in (clip, clip.resolve().as_uri()):
        numbers = [int(name.split()[1]) for name in frames_of(source, "--frames=4")]
        assert np.allclose(numbers, [0, 15, 30, 45], atol=1)
    assert qcore_json("quantize", "net.onnx", clip, "--frames=10", "-oq.onnx")["samples"] == 10
    assert "only to a video" in qcore("run", "net.onnx", "photos", "--frames=4", status=2).stderr


def refusals(source, properties="", preprocess=""):
    """Offers qinfer one model, calibrated on `source`, while it has frames to run."""
    result = launch(
        "-m videotestsrc num-buffers=2 ! video/x-raw,width=32,height=32"
        f" ! qinfer name=net model=net.onnx {properties} ! fakesink"
        f" {source} ! qpreprocess {preprocess} ! qobserve model=net.onnx ! qquantize"
        " ! tee name=t t. ! net.model t. ! qexport location=q.onnx",
        timeout=60,
    )
    return result.stdout.count("the previous model stays")


@pytest.mark.parametrize(
    ("scene", "preprocess"),
    [
        ("black", "preset=unit"),
        ("blue", "preset=imagenet"),
        ("noise", "preset=imagenet"),
        ("noise", "preset=imagenet resize=letterbox pad=114"),
    ],
)
def test_blank_frames_never_replace_a_model(scene, preprocess):
    random = np.random.default_rng(0)
    for path in Path("photos").iterdir():
        noise = Image.fromarray(random.integers(4, 12, (48, 64, 3), np.uint8))
        (noise if scene == "noise" else Image.new("RGB", (64, 48), scene)).save(path)
    assert refusals("qimagesrc location=photos ! qimagedec", preprocess=preprocess) == 1


def test_a_still_scene_is_refused_only_on_request():
    still = f"qimagesrc location={write_list('list.txt', 9 * ['photos/001.png'])} ! qimagedec"
    assert refusals(still) == 0
    assert refusals(still, "require-variety=true") == 1
    assert refusals("qimagesrc location=photos ! qimagedec", "require-variety=true") == 0
