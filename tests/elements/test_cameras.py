"""Several streams, live ones, and the elements that take results out of a pipeline."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import samples
import streams
from networks import Net
from PIL import Image
from support import call, launch

PHOTOS = "qimagesrc location=photos ! qimagedec"
PATTERNS = ["ball", "pinwheel", "spokes", "smpte"]


def camera(pattern, frames=6, more=""):
    return (
        f"videotestsrc pattern={pattern} horizontal-speed=3 num-buffers={frames} {more}"
        " ! video/x-raw,format=NV12,width=64,height=48,framerate=30/1"
    )


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n")[:-1]]


def results_in(path):
    return [frame["results"] for frame in read_lines(path)]


def batch_sizes(pipeline):
    launch(pipeline, env={"GST_DEBUG": "qcore:DEBUG", "GST_DEBUG_FILE": "log"}, timeout=60)
    return [int(size) for size in re.findall(r"running a batch of (\d+)", Path("log").read_text())]


def test_streams_that_share_an_instance_get_their_own_results():
    def branch(index, properties):
        # The streams end one after another, and no batch may wait for those that have.
        return (
            f"{camera(PATTERNS[index], 3 * index + 3)} ! qinfer model=net.onnx top-k={index + 1}"
            f" mean={40 * index} {properties} ! qresultsink location={index}.jsonl"
        )

    launch(" ".join(branch(index, "") for index in range(4)))
    alone = [results_in(f"{index}.jsonl") for index in range(4)]
    shared = "model-instance-id=net batch-size=4 batch-timeout=60000"
    sizes = batch_sizes(" ".join(branch(index, shared) for index in range(4)))

    assert [results_in(f"{index}.jsonl") for index in range(4)] == alone
    assert len({json.dumps(frames[0][0]) for frames in alone}) == 4
    assert sum(sizes) == 30 and max(sizes) > 1


def test_one_instance_is_one_model():
    samples.classifier("other.onnx")
    pipeline = " ".join(
        f"{camera('ball')} ! qinfer model={model} model-instance-id=net ! fakesink"
        for model in ("net.onnx", "other.onnx")
    )
    assert "already runs another model" in launch(pipeline, status=255).stderr


def test_regions_run_as_a_batch():
    net = Net(1, 3, 16, 16)
    nothing = net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0)
    corners = np.float32([[[i / 5, 0, (i + 1) / 5, 1] for i in range(5)]])
    scores = np.full((1, 5, 1), 0.9, np.float32)
    net.save_as("five.onnx", *(net.op("Add", nothing, output) for output in (scores, corners)))

    def classify(batch_size):
        sizes = batch_sizes(
            f"{camera('smpte', 1)} ! qinfer model=five.onnx decoder=boxes ! qinfer model=net.onnx"
            f" inference-region=roi-list batch-size={batch_size} ! qresultsink location=r.jsonl"
        )
        return sizes[1:], results_in("r.jsonl")

    (singly, expected), (in_batches, got) = classify(1), classify(3)
    assert (singly, in_batches) == ([1] * 5, [3, 2])
    assert got == expected
    assert [result["type"] for result in got[0]] == 5 * ["detection", "classification"]


def test_intervals_count_for_each_stream():
    sources = " ".join(f"{camera(pattern)} ! funnel." for pattern in PATTERNS)
    printed = launch(
        f"-m {sources} funnel name=funnel ! qinfer model=net.onnx inference-interval=4"
        " ! qresultsink location=r.jsonl"
    ).stdout
    frames = read_lines("r.jsonl")
    names = {frame["stream"] for frame in frames}

    assert len(names) == 4
    for name in names:
        own = [frame["generation"] for frame in frames if frame["stream"] == name]
        assert own == [0, None, None, None, 0, None]
    assert {
        message["stream"] for message in streams.read_messages(printed, "qcore-results")
    } == names


def test_a_slow_model_reports_its_latency():
    net = Net(1, 3, 256, 256)
    x = net.conv("x", 3, 64, 3)
    for _ in range(6):
        x = net.op("Relu", net.conv(x, 64, 64, 3))
    net.op("Flatten", net.op("GlobalAveragePool", x))
    net.save_as("slow.onnx")
    launch(
        f"{camera('ball', 2, 'is-live=true')} ! qinfer model=slow.onnx threads=1"
        " ! fakesink sync=true",
        env={"GST_DEBUG": "bin:DEBUG", "GST_DEBUG_FILE": "log"},
    )
    latencies = re.findall(
        r"<pipeline0>\S* latency min 0:00:([\d.]+).*live 1", Path("log").read_text()
    )
    assert float(latencies[0]) > 1 / 30 + 0.005  # the source's own is one frame


def test_results_as_lines_of_json():
    label = 'a "b"\t\\ \x1f\u2028 é'
    Path("names.txt").write_text(label + "\n")
    scene = Image.new("RGB", (64, 64))
    scene.paste("white", (8, 16, 40, 48))
    scene.save("scene.png")
    streams.rectangle_finder("finder.onnx")
    printed = launch(
        "-q qimagesrc location=scene.png ! qimagedec ! qinfer model=finder.onnx"
        " labels-file=names.txt ! videoscale ! video/x-raw,width=128,height=128"
        " ! qresultsink location=-"
    ).stdout
    frame = json.loads(printed)

    assert printed.count("\n") == 1
    assert (frame["sample"], frame["timestamp"], frame["generation"]) == ("scene.png", None, 0)
    [found] = frame["results"]
    assert (found["class"], found["label"], found["score"]) == (0, label, 1)
    assert found["box"] == [16, 32, 64, 64]


@pytest.mark.parametrize(
    ("location", "cause"),
    [("net.onnx", "also an input"), ("absent/r.jsonl", "absent"), ("/dev/full", "No space")],
)
def test_results_that_cannot_be_written(location, cause):
    result = launch(
        f"{PHOTOS} ! qinfer model=net.onnx ! qresultsink location={location}", status=None
    )
    assert result.returncode != 0 and cause in result.stderr


@pytest.mark.parametrize(
    "settings", ["layout=nchw", "layout=nhwc", "layout=nchw bgr=true", "dtype=uint8", "dtype=int8"]
)
def test_a_picture_comes_back_from_its_tensor(settings):
    samples.picture(0, (37, 21)).save("odd.png")
    levels = "" if "dtype" in settings else "mean=0 std=255"
    launch(
        f"qimagesrc location=odd.png ! qimagedec ! qpreprocess resize=none {settings} {levels}"
        f" ! qtensorvideo bgr={'bgr' in settings} ! videoconvert ! pngenc"
        " ! filesink location=back.png"
    )
    assert np.array_equal(Image.open("back.png"), Image.open("odd.png"))


def test_a_matte_with_levels_of_its_own():
    np.save("matte.npy", np.float32([[[[-2, -1, 0.004, 1], [2, np.nan, 0.5, -0.5]]]]))
    launch("qtensorsrc location=matte.npy ! qtensorvideo black=-1 white=1 ! filesink location=grey")
    assert list(Path("grey").read_bytes()) == [0, 0, 128, 255, 255, 0, 191, 64]
    refused = launch(
        f"{PHOTOS} ! qpreprocess ! qexec model=net.onnx ! qtensorvideo tensor=1 ! fakesink",
        status=1,
    )
    assert "has only 1" in refused.stderr


def test_stock_decoders_read_the_tensor_meta():
    if call("gst-inspect-1.0", "--exists", "yolov8tensordec", status=None).returncode:
        pytest.skip("the reader came with GStreamer 1.28; see tests/peers/gstreamer.sh")
    output = np.zeros((1, 6, 84), np.float32)
    output[0, :, 7] = 32, 24, 20, 10, 0.1, 0.9
    net = Net(1, 3, 48, 64)
    net.op("Add", net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0), output)
    net.save_as("yolo.onnx")
    Path("names.txt").write_text("cat\ndog\n")
    launch(
        f"{camera('ball', 1)} ! qinfer model=yolo.onnx tensor-meta=true threshold=1"
        " ! yolov8tensordec label-file=names.txt ! qresultsink location=r.jsonl"
    )
    [[found]] = results_in("r.jsonl")
    assert (found["label"], found["box"]) == ("dog", [22, 19, 20, 10])

    launch(
        f"{camera('ball', 1)} ! qinfer model=net.onnx ! qresultsink location=own.jsonl"
        f" {camera('ball', 1)} ! qinfer model=net.onnx decoder=none tensor-meta=true"
        " ! classifiertensordecoder class-confidence-threshold=0 ! qresultsink location=r.jsonl"
    )
    [[own]], [[stock]] = results_in("own.jsonl"), results_in("r.jsonl")
    assert stock["label"] == own["label"]
    assert stock["score"] == pytest.approx(own["score"], abs=1e-5)
