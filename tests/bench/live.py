"""Runs a model on a live 30 fps source, while it is calibrated anew on the same frames.

    ./run python tests/bench/live.py MODEL.onnx

It fails unless every frame has a result, in order, from at least five int8 models, with flat memory
and with less than two frame times between results. No element is told to drop late frames.
"""

import argparse
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

import gi

gi.require_versions({"Gst": "1.0", "QCoreGst": "1.0"})
from gi.repository import Gst, QCoreGst  # noqa: E402

RATE = 30
FLAT = 1.1
PIPELINE = """
videotestsrc is-live=true horizontal-speed=3 num-buffers={frames}
! video/x-raw,format=NV12,width={width},height={height},framerate={rate}/1 ! tee name=video
video. ! queue ! qinfer name=net preset={preset} threads=1 ! fakesink name=sink
video. ! queue leaky=downstream max-size-buffers=1 ! qpreprocess preset={preset}
! qobserve name=observer threads=1 interval=100 window=200 ! qquantize ! net.model
"""


def resident_megabytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) * 1024 / 1e6


def play(options):
    """Each frame's arrival, number and generation; the switches; and the memory over time."""
    frames, switches, memory = [], [], []

    def note_frame(_, info):
        looked_at, generation = QCoreGst.buffer_get_generation(info.get_buffer())
        if looked_at:
            frames.append((time.perf_counter(), info.get_buffer().offset, generation))
        return Gst.PadProbeReturn.OK

    pipeline = Gst.parse_launch(
        PIPELINE.format(frames=options.seconds * RATE, rate=RATE, **vars(options))
    )
    for name in ("net", "observer"):
        pipeline.get_by_name(name).props.model = options.model
    pipeline.get_by_name("sink").sinkpads[0].add_probe(Gst.PadProbeType.BUFFER, note_frame)
    pipeline.set_state(Gst.State.PLAYING)
    while (
        message := pipeline.get_bus().timed_pop(Gst.CLOCK_TIME_NONE)
    ).type != Gst.MessageType.EOS:
        if message.type == Gst.MessageType.ERROR:
            sys.exit(message.parse_error()[0].message)
        if message.has_name("qcore-switched"):
            switches.append(message.get_structure().get_value("quantized"))
        elif message.has_name("qcore-results"):
            memory.append(resident_megabytes())
    pipeline.set_state(Gst.State.NULL)
    return frames, switches, memory


def main(options):
    frames, switches, memory = play(options)
    times, numbers, generations = zip(*frames, strict=True)
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(times)]
    quarter = len(memory) // 4
    peaks = [max(memory[i * quarter : (i + 1) * quarter]) for i in range(4)]
    in_order = list(numbers) == list(range(options.seconds * RATE))

    print(f"Frames with a result  {len(frames)} of {options.seconds * RATE}, in order: {in_order}")
    print(f"Switches to int8      {sum(switches)}")
    print(f"Gap between results   median {statistics.median(gaps):.1f} ms, longest {max(gaps):.1f}")
    print(f"Peak MB, by quarter   {', '.join(f'{peak:.0f}' for peak in peaks)}")
    return (
        in_order
        and list(generations) == sorted(generations)
        and sum(switches) >= 5
        and max(gaps) < 2000 / RATE
        and peaks[3] < FLAT * peaks[1]  # the window fills in the first quarter
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--preset", default="inception")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--width", type=int, default=1280)
    parser.add_argument("--height", type=int, default=720)
    Gst.init(None)
    sys.exit(0 if main(parser.parse_args()) else "A goal was missed.")
