"""Times what qinfer spends on a frame beyond its model, beside videoconvertscale to that size.

    ./run python tests/bench/frames.py MODEL.int8.onnx [PROPERTY=VALUE...]

It is processor time on one thread, with the contestants taking turns. It fails if 1080p NV12 takes
more than 1.25 times as long as in videoconvertscale, or 4K more than 4 times as long as 1080p.
"""

import statistics
import sys
import time

import gi
import numpy as np

gi.require_versions({"Gst": "1.0", "GstVideo": "1.0", "QCore": "1.0"})
from gi.repository import GLib, Gst, GstVideo, QCore  # noqa: E402

FULL_HD, UHD = (1920, 1080), (3840, 2160)
CASES = [
    ("NV12", FULL_HD),
    ("NV12", UHD),
    *((format, FULL_HD) for format in ["I420", "YUY2", "P010_10LE", "RGB", "BGRx"]),
]
ROUNDS, FRAMES_IN_A_ROUND = 15, 8
POOL = 4  # frames that a decoder would cycle through


def open_filter(description, caps, frames):
    """A function that takes one frame through the element, on the caller's thread."""
    pipeline = Gst.parse_launch(f"{description} ! fakesink async=false enable-last-sample=false")
    pad = pipeline.get_by_name("filter").get_static_pad("sink")
    segment = Gst.Segment()
    segment.init(Gst.Format.TIME)
    if pipeline.set_state(Gst.State.PLAYING) == Gst.StateChangeReturn.FAILURE:
        sys.exit(pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR).parse_error()[0].message)
    pad.send_event(Gst.Event.new_stream_start("frames"))
    pad.send_event(Gst.Event.new_caps(caps))
    pad.send_event(Gst.Event.new_segment(segment))

    def push(number):
        if pad.chain(frames[number % POOL]) != Gst.FlowReturn.OK:
            sys.exit(f"{pipeline.name} failed: {description}")

    return push


def open_model(path):
    """A function that runs the model alone, and the width and height of its input."""
    model = QCore.Model.load(path)
    dims = [max(size, 1) for size in model.get_input(0).get_dims()]
    zeros = GLib.Bytes(np.zeros(dims, np.float32).tobytes())
    sample = QCore.Tensor.new(QCore.DType.FLOAT32, dims, zeros)
    session = QCore.Session.new(model, "cpu", 1)
    height, width = dims[2:] if dims[1] <= 3 else dims[1:3]
    return lambda _: session.run([sample]), width, height


def milliseconds(contestants):
    times = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, run in contestants.items():
            run(POOL - 1)
            began = time.thread_time()
            for number in range(FRAMES_IN_A_ROUND):
                run(number)
            times[name].append(1000 * (time.thread_time() - began) / FRAMES_IN_A_ROUND)
    return {name: statistics.median(values) for name, values in times.items()}


def main(path, *properties):
    run_model, width, height = open_model(path)
    ours = f"qinfer name=filter model={path} backend=cpu threads=1 {' '.join(properties)}"
    stock = (
        "videoconvertscale name=filter add-borders=false"
        f" ! video/x-raw,format=RGB,width={width},height={height}"
    )
    contestants = {"model": run_model}
    for format, size in CASES:
        caps = Gst.Caps.from_string(f"video/x-raw,format={format},width={size[0]},height={size[1]}")
        noise = np.random.default_rng(0).bytes(GstVideo.VideoInfo.new_from_caps(caps).size)
        frames = [Gst.Buffer.new_wrapped(noise) for _ in range(POOL)]
        for element in (ours, stock):
            contestants[format, size, element] = open_filter(element, caps, frames)

    times = milliseconds(contestants)
    beyond = {case: times[(*case, ours)] - times["model"] for case in CASES}
    print(f"The model takes {times['model']:.2f} ms.\n")
    print("| Frame | `qinfer` beyond the model, ms | `videoconvertscale`, ms | Ratio |")
    print("|---|---|---|---|")
    for (format, size), own in beyond.items():
        other = times[format, size, stock]
        print(f"| {size[1]}p {format} | {own:.2f} | {other:.2f} | {own / other:.2f} |")
    growth = beyond["NV12", UHD] / beyond["NV12", FULL_HD]
    print(f"\n4K takes {growth:.2f} times as long as 1080p.")
    return beyond["NV12", FULL_HD] <= 1.25 * times["NV12", FULL_HD, stock] and growth <= 4


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Gst.init(None)
    sys.exit(0 if main(*sys.argv[1:]) else "A goal was missed.")
