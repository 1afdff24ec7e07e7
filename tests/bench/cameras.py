"""Eight streams on one model instance, and a live camera that is faster than its model.

    ./run python tests/bench/cameras.py MODEL.int8.onnx SLOW_MODEL.onnx [PROPERTY=VALUE...]

It fails unless each stream gets the results that it gets alone, eight take under 1.5 times the
memory of one, and a synchronised sink shows every frame that the slow model computed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

STREAMS = 8
# The sink has the limits of a video sink.
LIVE = """
videotestsrc is-live=true num-buffers=150
! video/x-raw,format=NV12,width=1280,height=720,framerate=30/1
! queue leaky=downstream max-size-buffers=1 ! qinfer model={model} threads=1 backend=cpu
! queue ! fakesink sync=true qos=true max-lateness=5000000 processing-deadline=15000000 silent=false
"""


def run_streams(numbers, properties, folder):
    """Each stream's results, and the peak memory in MB."""
    pipeline = " ".join(
        f"videotestsrc num-buffers=30 pattern={10 + number} horizontal-speed=5"
        " ! video/x-raw,format=NV12,width=320,height=240"
        f" ! qinfer {properties} ! qresultsink location={folder}/{number}.jsonl"
        for number in numbers
    )
    child = os.posix_spawnp(
        "gst-launch-1.0", ["gst-launch-1.0", "-q", *pipeline.split()], os.environ
    )
    _, status, usage = os.wait4(child, 0)
    if status != 0:
        sys.exit("The pipeline failed.")
    files = [Path(folder, f"{number}.jsonl").read_text().splitlines() for number in numbers]
    results = [[json.loads(line)["results"] for line in lines] for lines in files]
    return results, usage.ru_maxrss * 1024 / 1e6


def main(model, slow_model, *more):
    properties = f"model={model} model-instance-id=net batch-size={STREAMS} {' '.join(more)}"
    with tempfile.TemporaryDirectory() as folder:
        singles = [run_streams([number], properties, folder) for number in range(STREAMS)]
        together, shared_memory = run_streams(range(STREAMS), properties, folder)
    same = together == [results for [results], _ in singles]
    single_memory = min(memory for _, memory in singles)
    print(f"Results as alone   {same}")
    print(
        f"Peak MB            {single_memory:.1f} for one stream, {shared_memory:.1f} for {STREAMS}"
    )

    command = ["gst-launch-1.0", "-mv", *LIVE.format(model=slow_model).split()]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    computed, shown = printed.count("qcore-results"), printed.count("last-message = chain")
    print(f"Live, of 150       {computed} computed, {shown} shown")
    return same and shared_memory < 1.5 * single_memory and shown == computed > 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(0 if main(*sys.argv[1:]) else "A goal was missed.")
