"""qinfer's batches, of several streams, on a GPU."""

import json
import re
from pathlib import Path

import samples
from support import launch, qcore

PATTERNS = ["ball", "pinwheel", "spokes", "smpte"]


def cameras(properties):
    return " ".join(
        f"videotestsrc pattern={pattern} horizontal-speed=3 num-buffers=3"
        " ! video/x-raw,format=NV12,width=64,height=48"
        f" ! qinfer model=q.onnx {properties} ! qresultsink location={pattern}.jsonl"
        for pattern in PATTERNS
    )


def read_results():
    files = [Path(f"{pattern}.jsonl").read_text().splitlines() for pattern in PATTERNS]
    return [[json.loads(line)["results"] for line in lines] for lines in files]


def test_streams_form_batches_and_keep_their_results(gpu):
    qcore("quantize", samples.classifier("net.onnx"), samples.photos(Path("photos")), "-oq.onnx")
    launch(cameras("backend=cpu"))
    alone = read_results()

    shared = cameras(f"backend={gpu.name} model-instance-id=net batch-size=4 batch-timeout=60000")
    logged = gpu.changed(GST_DEBUG="qcore:DEBUG", GST_DEBUG_FILE="log")
    logged.call("gst-launch-1.0", *shared.split())
    sizes = [int(size) for size in re.findall(r"running a batch of (\d+)", Path("log").read_text())]

    assert read_results() == alone
    assert sum(sizes) == 12 and max(sizes) > 1
