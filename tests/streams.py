"""Video for the elements, and the messages that they post."""

import contextlib
import io
import itertools
import re
import socket
import threading

import numpy as np
from networks import Net
from support import launch


def read_fields(text):
    """The simple fields of a printed GstStructure."""
    found = re.findall(r'([\w-]+)=\((\w+)\)("[^"]*"|[^,;\]]*)', text)
    return {
        name: value.strip('"') if kind in ("string", "boolean") else float(value)
        for name, kind, value in found
    }


def read_messages(printed, name):
    """From `gst-launch-1.0 -m`. Each has "results", a list of what is nested in it."""
    messages = []
    for line in re.findall(rf"\(element\): {name}, (.*)", printed):
        head, _, nested = line.replace("\\", "").partition("results=")
        parts = re.split(r"(?:detection|classification), (?=label=)", nested)[1:]
        messages.append(read_fields(head) | {"results": list(map(read_fields, parts))})
    return messages


def infer(source, properties, **options):
    """The results of qinfer, as a list for each frame."""
    printed = launch(f"-m {source} ! qinfer {properties} ! fakesink", timeout=120, **options).stdout
    return [message["results"] for message in read_messages(printed, "qcore-results")]


def rectangle_finder(path, side=64):
    """A detector whose one box is around all that is brighter than grey, in fractions."""
    net = Net(1, 3, side, side)
    steps = np.arange(1, side + 1) / side
    bright = net.op("Cast", net.op("Greater", "x", 0.25), to=1)

    def reach(across, weights):
        line = net.op("ReduceMax", bright, axes=[1, across], keepdims=0)
        return net.op("ReduceMax", net.op("Mul", line, weights), axes=[1])

    near = [net.op("Sub", 1.0, reach(across, steps[::-1])) for across in (2, 3)]
    far = [reach(across, steps) for across in (2, 3)]
    net.op("Reshape", net.op("Concat", *near, *far, axis=1), [1, 1, 4], name="boxes")
    net.op("Reshape", net.op("ReduceMax", bright), [1, 1, 1], name="scores")
    return net.save_as(path, "scores", "boxes")


@contextlib.contextmanager
def camera(pictures):
    """The URI of an endless stream of these pictures as JPEG."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    frames = [io.BytesIO() for _ in pictures]
    for picture, frame in zip(pictures, frames, strict=True):
        picture.save(frame, "JPEG")
    done = threading.Event()

    def send():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for frame in itertools.takewhile(
                lambda _: not done.wait(0.005), itertools.cycle(frames)
            ):
                sender.sendto(frame.getvalue(), address)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield f"udp://127.0.0.1:{address[1]}"
    finally:
        done.set()
        thread.join()
