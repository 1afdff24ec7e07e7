"""The elements under gst-launch-1.0, where prerolling can deadlock."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import samples
from networks import Net
from PIL import Image
from support import BUILD, call, launch, ort_run, qcore_json, relative_error

IMAGES = "qimagesrc location=photos ! qimagedec"
QUANTIZE = "qobserve model=net.onnx ! qquantize ! qexport location=out/q.onnx"
RAW = "qpreprocess resize=none mean=0 std=1 layout=nhwc ! qtensorsink location=x.npy"


def run(pipeline, **options):
    return launch(pipeline, timeout=60, **options)


def test_settings_travel_through_queue_and_tee():
    run(f"{IMAGES} ! qpreprocess preset=imagenet bgr=true ! {QUANTIZE}")
    direct = Path("out/q.onnx").read_bytes()
    run(
        f"{IMAGES} ! queue ! qpreprocess preset=imagenet bgr=true ! queue ! tee name=t"
        f" t. ! queue ! fakesink  t. ! queue ! qtensorsink location=x.npy  t. ! queue ! {QUANTIZE}"
    )
    assert Path("out/q.onnx").read_bytes() == direct
    assert (
        "bgr=true mean=103.53,116.28,123.675" in qcore_json("inspect", "out/q.onnx")["preprocess"]
    )

    run(
        f"{IMAGES} ! qpreprocess ! tee name=t t. ! queue ! qexec model=net.onnx ! fakesink"
        " t. ! queue ! qexec model=out/q.onnx ! fakesink  t. ! queue ! qtensorsink location=y.npy"
    )
    assert np.array_equal(np.load("y.npy"), np.load("x.npy"))


@pytest.mark.parametrize("sink", ["fakesink", "qexport location=out/q.onnx"])
def test_holding_everything_back_does_not_stall_a_tee(sink):
    run(
        "videotestsrc num-buffers=60 ! tee name=t t. ! queue max-size-buffers=2 ! fakesink"
        f" t. ! queue ! qpreprocess ! qobserve model=net.onnx ! qquantize ! {sink}"
    )


def test_a_pipeline_with_decodebin_always_ends():
    samples.video(Path("clip.mp4"), 5)
    for _ in range(20):  # GStreamer's fault here is a race
        run(f"filesrc location=clip.mp4 ! decodebin ! qpreprocess ! {QUANTIZE}")
    assert qcore_json("inspect", "out/q.onnx")["samples"] == 5


def test_several_targets_from_one_pass():
    run(
        f"{IMAGES} ! qpreprocess ! qobserve model=net.onnx ! tee name=t"
        " t. ! qquantize method=minmax ! qexport location=a.onnx"
        " t. ! queue ! qquantize method=percentile:90 ! qexport location=b.onnx"
        " t. ! queue ! qexport location=s.qcal"
    )
    run(
        "qmodelsrc location=net.onnx calibration=s.qcal ! qquantize method=percentile:90"
        " ! qexport location=c.onnx"
    )
    assert Path("a.onnx").read_bytes() != Path("b.onnx").read_bytes() == Path("c.onnx").read_bytes()


def test_tensor_files_in_and_out():
    x = samples.default_tensors(Path("photos"))
    np.save("x.npy", x)
    result = run("-v qtensorsrc location=x.npy ! qexec model=net.onnx ! qtensorsink location=y.npy")
    assert "types=(string)float32, dimensions=(string)16:16:3:1" in result.stdout
    assert "dimensions=(string)10:1" in result.stdout
    assert relative_error(np.load("y.npy"), ort_run("net.onnx", x)[0]) < 1e-4


def test_tensor_caps_have_the_framerate_and_no_bool():
    net = Net(1, 3, 16, 16)
    net.op("Greater", "x", 0.0)
    net.save_as("bool.onnx")
    printed = run(
        "-v videotestsrc num-buffers=1 ! video/x-raw,framerate=25/1 ! qpreprocess"
        " ! qexec model=bool.onnx ! qtensorsink name=sink location=y.npy"
    ).stdout
    [caps] = [line for line in printed.splitlines() if "sink.GstPad:sink: caps" in line]
    assert " types=(string)uint8" in caps and "framerate=(fraction)25/1" in caps
    assert np.load("y.npy").dtype == bool


@pytest.mark.parametrize("format", ["RGB", "BGRx", "ARGB", "RGBP", "GBR"])
def test_padded_rows(format):
    samples.picture(0, (299, 5)).save("wide.png")
    run(
        "qimagesrc location=wide.png ! qimagedec ! videoconvert"
        f" ! video/x-raw,format={format} ! {RAW}"
    )
    assert np.array_equal(np.load("x.npy")[0], Image.open("wide.png"))


@pytest.mark.parametrize(
    ("format", "pair"), [("uyvy", [94, 123, 175, 123]), ("yuy2", [123, 94, 123, 175])]
)
def test_packed_yuv_of_odd_width(format, pair):
    Path("a.yuv").write_bytes(bytes(pair) * 66 * 67)
    run(f"-f filesrc location=a.yuv ! rawvideoparse format={format} width=131 height=67 ! {RAW}")
    assert np.abs(np.load("x.npy")[0] - [200, 100, 56]).max() <= 1


@pytest.mark.parametrize("format", ["nv12", "i420"])
@pytest.mark.parametrize(
    ("colorimetry", "red", "blue", "limited"),
    [
        ("bt601", 0.299, 0.114, True),
        ("bt709", 0.2126, 0.0722, True),
        ("1:4:0:0", 0.299, 0.114, False),
    ],
)
def test_colour_matrix_and_range(format, colorimetry, red, blue, limited):
    rgb = np.asarray(samples.picture(0, (160, 90)), float)
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = (rgb[..., [2, 0]] - luma[..., None]) / [2 - 2 * blue, 2 - 2 * red]
    chroma = chroma.reshape(45, 2, 80, 2, 2).mean((1, 3))
    if limited:
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    planes = [luma, 128 + (chroma if format == "nv12" else chroma.transpose(2, 0, 1))]
    np.concatenate([plane.ravel() for plane in planes]).round().astype(np.uint8).tofile("a.yuv")
    run(
        f"filesrc location=a.yuv ! rawvideoparse format={format} width=160 height=90"
        f" colorimetry={colorimetry} ! {RAW}"
    )
    assert np.abs(np.load("x.npy")[0] - rgb).mean() < 1
    assert abs((np.load("x.npy")[0] - rgb).mean()) < 0.2


def test_a_stock_source_of_image_files():
    run(
        "multifilesrc location=photos/%03d.png caps=image/png ! qimagedec threads=3"
        " ! qpreprocess model=net.onnx ! qtensorsink location=x.npy"
    )
    assert np.array_equal(np.load("x.npy"), samples.default_tensors(Path("photos")))


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        (f"qimagesrc ! qimagedec ! qpreprocess ! {QUANTIZE}", "'location'"),
        (f"qimagesrc location=out ! qimagedec ! qpreprocess ! {QUANTIZE}", "no images"),
        (f"{IMAGES} ! qpreprocess width=-5 ! {QUANTIZE}", "width"),
        (f"{IMAGES} ! qpreprocess resize=none ! {QUANTIZE}", "000.png"),
        (f"{IMAGES} ! qpreprocess ! qtensorsink location=out/x.npy", "width and height"),
        (f"{IMAGES} ! qpreprocess ! qobserve model=absent.onnx ! fakesink", "absent.onnx"),
        (f"{IMAGES} ! qpreprocess ! {QUANTIZE.replace('out/q', 'net')}", "also an input"),
        (f"videotestsrc num-buffers=0 ! qpreprocess ! {QUANTIZE}", "samples"),
        (f"videotestsrc ! qpreprocess resize=none ! {QUANTIZE}", "resize is none"),
        ("qmodelsrc location=net.onnx ! qquantize ! qexport location=out/q.onnx", "calibrat"),
        (
            f"{IMAGES} ! qpreprocess ! tee name=t t. ! qexec model=wide.onnx ! fakesink"
            f" t. ! {QUANTIZE}",
            "wide.onnx",
        ),
    ],
)
def test_the_error_comes_first_and_no_file(pipeline, cause):
    samples.classifier("wide.onnx", (1, 3, 16, 32))
    result = run(pipeline, status=None)
    errors = [line for line in result.stderr.splitlines() if "from element" in line]
    assert result.returncode != 0
    assert cause in errors[0]
    # A stock source adds one of its own to a flow error.
    assert [
        line for line in errors[1:] if "GstVideoTestSrc" not in line and cause not in line
    ] == []
    assert re.search(r"Additional debug info:\n.*\.c\(\d+\)", result.stderr)
    assert samples.names_in(Path("out")) == []


def test_an_early_error_always_ends_gst_launch():
    for _ in range(30):  # GStreamer's fault here is a race
        run(
            "videotestsrc ! qpreprocess resize=none ! queue ! qexec model=net.onnx ! fakesink",
            status=1,
        )


def test_a_failure_part_of_the_way_writes_on_no_branch():
    Path("photos/007.png").write_text("hello")
    result = run(
        f"{IMAGES} on-error=fail ! qpreprocess ! tee name=t"
        f" t. ! queue ! {QUANTIZE} t. ! queue ! qtensorsink location=out/x.npy",
        status=1,
    )
    assert "007.png" in result.stderr
    assert samples.names_in(Path("out")) == []


def test_images_that_lose_bits_give_one_warning():
    for name in ("003", "004"):
        Image.fromarray(np.full((9, 9), 30000, np.uint16)).save(f"photos/{name}.png")
    printed = run(f"{IMAGES} ! fakesink").stdout
    [warning] = [line for line in printed.splitlines() if line.startswith("WARNING")]
    assert "003.png: has 16 bits" in warning


def test_an_image_that_does_not_fit_in_memory_is_not_skipped():
    Image.new("L", (16000, 16000)).save("photos/005.jpg")
    result = call(
        "prlimit", "--as=600000000", "gst-launch-1.0", *f"{IMAGES} ! fakesink".split(), status=1
    )
    assert "005.jpg" in result.stderr and "memory" in result.stderr


UNSTOPPED = """
import sys, gi
gi.require_version("Gst", "1.0")
from gi.repository import GLib, Gst
Gst.init(None)
pipeline = Gst.parse_launch(sys.argv[1])
bus = pipeline.get_bus()
if sys.argv[2] == "to-the-end":
    pipeline.set_state(Gst.State.PLAYING)
    print(bus.timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.ERROR).parse_error()[0])
    pipeline.set_state(Gst.State.PLAYING)
    bus.timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.EOS)
else:
    pipeline.set_state(Gst.State.PAUSED)
    bus.timed_pop_filtered(Gst.CLOCK_TIME_NONE, Gst.MessageType.ERROR)
    loop = GLib.MainLoop()
    bus.add_signal_watch()
    bus.connect("message::error", lambda _, m: m.src.name == "failing" and loop.quit())
    loop.run()
pipeline.set_state(Gst.State.NULL)
"""


@pytest.mark.bindings
def test_an_error_that_came_before_the_main_loop_is_repeated():
    failing = "qpreprocess name=failing resize=none model=net.onnx"
    call(sys.executable, "-c", UNSTOPPED, f"videotestsrc ! {failing} ! fakesink", "", timeout=60)


@pytest.mark.bindings
def test_a_flow_error_stops_the_source_and_the_other_branches_write_nothing():
    samples.classifier("wide.onnx", (1, 3, 16, 32))
    pipeline = (
        "videotestsrc ! qpreprocess model=net.onnx ! tee name=t"
        f" t. ! queue ! {QUANTIZE} t. ! queue ! qtensorsink location=out/x.npy"
        " t. ! qexec model=wide.onnx batch-size=4 ! fakesink async=false"
    )
    result = call(sys.executable, "-c", UNSTOPPED, pipeline, "to-the-end", timeout=60)
    assert "qc-error" in result.stdout and "wide.onnx" in result.stdout
    assert samples.names_in(Path("out")) == []


APPLICATION = """
import gi
gi.require_versions({"Gst": "1.0", "QCore": "1.0", "QCoreGst": "1.0"})
from gi.repository import Gst, QCore, QCoreGst
Gst.init(None)
pipeline = Gst.parse_launch(
    "qimagesrc location=list.txt ! qimagedec ! videoconvert ! video/x-raw,format=BGRx"
    " ! qpreprocess ! qexec name=net ! appsink name=sink")
pipeline.get_by_name("net").props.model_object = QCore.Model.load("net.onnx")
for _ in range(2):
    pipeline.set_state(Gst.State.PLAYING)
    while sample := pipeline.get_by_name("sink").emit("pull-sample"):
        [scores] = QCoreGst.buffer_get_tensors(sample.get_buffer(), sample.get_caps())
        print(*QCoreGst.buffer_get_sample(sample.get_buffer())[1:], scores.get_dims())
    pipeline.set_state(Gst.State.NULL)
"""


@pytest.mark.bindings
def test_an_application_in_python_that_restarts():
    pytest.importorskip("gi", reason="PyGObject is not installed")
    Path("list.txt").write_text("photos/004.png\t7\nphotos/002.png\t3\n")
    libraries = os.pathsep.join(str(BUILD / folder) for folder in ("libqcore", "elements"))
    result = call(sys.executable, "-c", APPLICATION, env={"LD_LIBRARY_PATH": libraries}, timeout=60)
    expected = ["./photos/004.png 0 7 [1, 10]", "./photos/002.png 1 3 [1, 10]"]
    assert result.stdout.splitlines() == 2 * expected
