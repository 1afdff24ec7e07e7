"""qinfer has a GPU scale its YUV frames, and gets the results that the CPU gives."""

from pathlib import Path

import numpy as np
import pytest
import samples
from support import qcore

ON_DEVICE = "frames are scaled on the device"
SHARED = "model-instance-id=net batch-timeout=60000"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    samples.classifier(folder / "float.onnx")
    shape = (4, 3, samples.SIDE, samples.SIDE)
    np.save(folder / "x.npy", np.random.default_rng(0).uniform(-1, 1, shape).astype("f"))
    qcore("quantize", folder / "float.onnx", folder / "x.npy", "-o", folder / "int8.onnx")
    return folder


def infer(backend, model, formats, properties="", height=50):
    """Each stream's results, and the debug log."""
    patterns = ["smpte", "colors", "ball"]
    pipeline = " ".join(
        f"videotestsrc pattern={patterns[i]} horizontal-speed=9 num-buffers={3 + i}"
        f" ! video/x-raw,format={format},width={64 + 30 * i},height={height}"
        f" ! qinfer model={model} backend={backend.name} top-k=3 {properties}"
        f" ! qresultsink location={i}.jsonl"
        for i, format in enumerate(formats)
    )
    result = backend.changed(G_MESSAGES_DEBUG="QCore").call("gst-launch-1.0", *pipeline.split())
    files = [Path(f"{i}.jsonl").read_text().splitlines() for i in range(len(formats))]
    results = [[line[line.index('"results"') :] for line in lines] for lines in files]
    return results, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("formats", "properties"),
    [
        (["NV12"], "resize=letterbox video-direction=90r"),
        (["NV12", "YUY2", "P010_10LE"], f"{SHARED} batch-size=4"),
        # The RGB stream ends first. Until then, the processor makes the whole batch.
        (["RGB", "I420"], f"{SHARED} batch-size=2"),
    ],
)
def test_results_are_the_cpus(gpu, cpu, models, formats, properties):
    actual, log = infer(gpu, models / "int8.onnx", formats, properties)
    assert actual == infer(cpu, models / "int8.onnx", formats, properties)[0]
    assert ON_DEVICE in log


def test_a_float_model_takes_samples_from_the_processor(cuda, models):
    results, log = infer(cuda, models / "float.onnx", ["NV12"])
    assert len(results[0]) == 3 and ON_DEVICE not in log


def test_a_large_frame_with_a_short_filter_is_not_copied(cuda, models):
    results, log = infer(cuda, models / "int8.onnx", ["NV12"], "filter=nearest", height=4000)
    assert len(results[0]) == 3 and ON_DEVICE not in log


def test_without_memory_for_frames_the_processor_scales_them(cuda, cpu, models):
    actual, log = infer(cuda.failing("cuMemAlloc_v2", 3), models / "int8.onnx", ["NV12"])
    assert actual == infer(cpu, models / "int8.onnx", ["NV12"])[0]
    assert log.count("frames are scaled on the processor") == 1
