"""Every recipe, both applications, and every pipeline in the documentation."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest
import samples
import streams
from networks import Net
from onnx.helper import make_node
from PIL import Image
from support import BUILD, ROOT, call, launch, qcore, qcore_json, save_model

RECIPES = ROOT / "pipelines" / "recipes"
LIBRARIES = f"{BUILD}/libqcore:{BUILD}/elements"
AWKWARD = "my (best) photos! #1"


def recipe(name, *arguments):
    return call(RECIPES / f"{name}.sh", *arguments, timeout=120)


def assert_as_the_command_writes(path, *arguments):
    qcore("quantize", "net.onnx", *arguments, "-o", "command.onnx")
    assert Path(path).read_bytes() == Path("command.onnx").read_bytes()


def test_folder():
    recipe("folder", "net.onnx", Path("photos").rename(AWKWARD), "a b.onnx", "preset=imagenet")
    assert_as_the_command_writes("a b.onnx", AWKWARD, "--preset=imagenet")


def test_video():
    recipe("video", "net.onnx", samples.video(Path("clip.mp4"), 450), "q.onnx")
    assert qcore_json("inspect", "q.onnx")["samples"] == 300
    assert_as_the_command_writes("q.onnx", "clip.mp4")


def test_weights_only():
    recipe("weights-only", "net.onnx", "q.onnx")
    assert_as_the_command_writes("q.onnx", "--weights-only=int8")


def test_exports_and_analysis():
    recipe("exports", "net.onnx", "photos", "out/net")
    assert_as_the_command_writes("out/net.int8.onnx", "--calibration=out/net.qcal")
    assert_as_the_command_writes("out/net.tensorrt.onnx", "photos", "--platform=tensorrt")
    recipe("analysis", "net.onnx", "out/net.int8.onnx", "photos", "report.html")
    assert "second" in Path("report.html").read_text()


def test_shards_under_gnu_parallel():
    def in_parallel(name, *arguments):
        call("parallel", "-q", RECIPES / f"{name}.sh", *arguments, ":::", 1, 2, 3, 4, 5)

    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    in_parallel("shard", "net.onnx", "photos", "{}/5", "out/{}.qcal", "preset=unit")
    recipe("merge", "net.onnx", "out/*.qcal", "q.onnx")
    assert len(samples.names_in(Path("out"))) == 5
    assert_as_the_command_writes("q.onnx", "photos", "--preset=unit")


def until_ctrl_c(name, log_words):
    """Runs a recipe on a camera until its debug log has those words."""
    log = Path("log")
    log.touch()
    env = os.environ | {"SCREEN": "fakesink", "GST_DEBUG": "qcore:LOG", "GST_DEBUG_FILE": "log"}
    with streams.camera([samples.picture(seed, (32, 32)) for seed in range(9)]) as uri:
        process = subprocess.Popen([RECIPES / f"{name}.sh", "net.onnx", uri, "q.onnx"], env=env)
        try:
            deadline = time.monotonic() + 120
            while log_words not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 0
        finally:
            process.kill()
    return len(re.findall(r"<qcobserve0>.* buffer: ", log.read_text()))


def test_camera():
    frames = until_ctrl_c("camera", "<qcobserve0>")
    assert qcore_json("inspect", "q.onnx")["samples"] == frames


def test_live_switch():
    frames = until_ctrl_c("live-switch", "qcore-switched")
    remembered = qcore_json("inspect", "q.onnx")["samples"]
    assert remembered == frames >= 30 or 225 < remembered <= 300 < frames


def test_overlay():
    streams.rectangle_finder("finder.onnx")
    recipe("overlay", "finder.onnx", samples.video(Path("clip.mkv"), 3), "out.mkv", "threshold=0.9")
    launch("filesrc location=out.mkv ! matroskademux ! multifilesink location=out/%d.jpg")
    frames = np.stack([Image.open(path) for path in Path("out").iterdir()])
    assert len(frames) == 3
    assert (np.ptp(frames, axis=3) > 80).any((1, 2)).all()  # the clip has no colour of its own


def test_count():
    streams.rectangle_finder("finder.onnx")
    Path("names.txt").write_text('a "ball"\n')
    clip = samples.video(Path("clip.mkv"), 4)
    words = "labels-file=names.txt", "inference-interval=3"
    counted = recipe("count", "finder.onnx", clip, 'a "ball"', *words).stdout
    assert np.loadtxt(counted.splitlines())[:, 1].tolist() == [1, 1]
    assert recipe("count", "finder.onnx", clip, "person").stdout.count(" 0\n") == 4


def test_classify_objects():
    streams.rectangle_finder("finder.onnx")
    clip = samples.video(Path("clip.mkv"), 2)
    recipe("classify-objects", "finder.onnx", "net.onnx", clip, "r.jsonl", "top-k=2")
    for line in Path("r.jsonl").read_text().splitlines():
        found = [(result["type"], result["region"]) for result in json.loads(line)["results"]]
        assert found == [("detection", found[0][1]), *2 * [("classification", found[0][1])]]


def test_blur():
    """The network calls the left half foreground."""
    net = Net(1, 3, 16, 16)
    nothing = net.op("Mul", net.op("ReduceMax", "x", axes=[1]), 0.0)
    net.op("Add", nothing, np.float32(np.arange(16) < 8))
    net.save_as("left.onnx")
    Image.fromarray(np.uint8(255 * (np.indices((360, 640))[1] % 8 < 4))).save("stripes.png")
    recipe("blur", "left.onnx", "stripes.png", "out.mkv")
    launch("filesrc location=out.mkv ! matroskademux ! filesink location=out.jpg")
    grey = np.array(Image.open("out.jpg").convert("L"))
    assert grey[:, :280].std() > 120 and grey[:, 360:].std() < 10


def test_grid():
    streams.rectangle_finder("finder.onnx")
    uri = samples.video(Path("clip.mkv"), 1).resolve().as_uri()
    env = {"SCREEN": "fakesink", "GST_DEBUG": "qoverlay:LOG", "GST_DEBUG_FILE": "log"}
    call(RECIPES / "grid.sh", "finder.onnx", *4 * [uri], env=env, timeout=120)
    assert len(set(re.findall(r"<(\w+)>\S* drawing 1 regions", Path("log").read_text()))) == 4


def test_the_application_in_c():
    watch, picture = BUILD / "examples" / "watch", samples.picture(0, (32, 32))
    picture.save("scene.jpg")
    [result] = qcore_json("run", "net.onnx", "scene.jpg", "--preset=unit")["results"]
    with streams.camera([picture]) as uri:
        command = ["timeout", "120", watch, "net.onnx", uri, "unit"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            printed = process.stdout.readline(), process.stdout.readline()
            process.terminate()
        assert "absent.onnx" in call(watch, "absent.onnx", uri, "unit", status=1, timeout=60).stderr
    assert printed[0] == f"class {result['top'][0]['class']}\n"
    assert printed[1].startswith("model ")


@pytest.mark.bindings
def test_the_application_in_python():
    streams.rectangle_finder("finder.onnx")
    Path("names.txt").write_text("ball\n")
    arguments = "finder.onnx", samples.video(Path("clip.mp4"), 3), "labels-file=names.txt"
    result = call(sys.executable, ROOT / "examples" / "detect.py", *arguments, timeout=60)
    frames = list(map(json.loads, result.stdout.splitlines()))
    assert result.stderr == ""
    assert np.allclose([frame["seconds"] for frame in frames], [0, 1 / 30, 2 / 30], atol=1e-3)
    assert [found["label"] for frame in frames for found in frame["objects"]] == 3 * ["ball"]


def documented_pipelines():
    """Blocks of shell, which are indented, and of Python, which are fenced."""
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        text = page.read_text()
        blocks = re.findall(r"(?m)^```(\w*)\n((?:.*\n)*?)```|^\n((?:    .*\n)+)", text)
        found = [
            (language, textwrap.dedent(fenced + indented))
            for language, fenced, indented in blocks
            if re.search(r"gst-launch-1.0 |parse_launch|recipes/[\w-]+\.sh", fenced + indented)
        ]
        for number, (language, block) in enumerate(found, 1):
            marks = [pytest.mark.bindings] * (language == "python")
            yield pytest.param(language, block, id=f"{page.stem}-{number}", marks=marks)


# What a test machine lacks.
STAND_INS = {
    **{f"device=/dev/video{number}": "" for number in range(2)},
    "v4l2src": "videotestsrc is-live=true num-buffers=6",
    "autovideosink": "fakesink",
    "cuda": "cpu",
    "vulkan": "cpu",
    "$SLURM_ARRAY_TASK_ID": "1",
}


def provide_the_files_named_in(block):
    makers = {
        "clip.mp4": lambda path: samples.video(path, 5),
        "classes.txt": lambda path: path.write_text("\n".join("abcdefghij")),
        "net.int8.onnx": lambda path: qcore("quantize", "net.onnx", "photos", "-o", path),
        "net.qcal": lambda path: qcore("calibrate", "net.onnx", "photos", "-o", path),
        "detector.onnx": streams.rectangle_finder,
        "matting.onnx": lambda path: save_model(
            path, [make_node("ReduceMax", ["x"], ["y"], axes=[1])], {"x": [1, 3, 16, 16]}, ["y"]
        ),
        "left.npy": lambda path: np.save(path, np.ones((2, 4), np.float32)),
        "right.npy": lambda path: np.save(path, np.ones((2, 4), np.float32)),
        "stereo.onnx": lambda path: save_model(
            path, [make_node("Sub", ["a", "b"], ["y"])], {"a": [1, 4], "b": [1, 4]}, ["y"]
        ),
        "pipelines": lambda path: path.symlink_to(ROOT / "pipelines"),
    }
    for name, make in makers.items():
        if name in block:
            make(Path(name))


@pytest.mark.parametrize(("language", "block"), list(documented_pipelines()))
def test_a_documented_pipeline(language, block):
    if "parallel " in block and not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    provide_the_files_named_in(block)
    for real, stand_in in STAND_INS.items():
        block = block.replace(real, stand_in)
    if language == "python":
        assert call(sys.executable, "-c", block, env={"LD_LIBRARY_PATH": LIBRARIES}).stdout
    else:
        result = call("bash", "-o", "pipefail", "-ec", block, timeout=120)
        assert "WARNING **" not in result.stderr  # as for a value out of range
