"""The command as a process: interrupts and the terminal."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import samples
import streams
from networks import Net, noise
from support import call, launch, qcore_json


@contextlib.contextmanager
def on_terminal(command, shown):
    """Starts a command, and waits until its standard error has matched `shown`."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        command.split(), stdout=subprocess.PIPE, stderr=theirs, env=environment
    )
    os.close(theirs)
    try:
        text = b""
        while not shown(text):
            assert select.select([ours], [], [], 60)[0], text
            text += os.read(ours, 4096)
        yield process, text.decode()
    finally:
        process.kill()
        process.communicate()
        os.close(ours)


@pytest.mark.parametrize(
    ("command", "number"),
    [
        ("quantize net.onnx list.txt -o out/q.onnx", signal.SIGINT),
        ("eval net.onnx list.txt --reference net.onnx", signal.SIGTERM),
        ("run net.onnx list.txt -o out/results", signal.SIGINT),
        ("preprocess net.onnx list.txt -o out/x.npy", signal.SIGTERM),
    ],
)
def test_progress_and_an_interrupt(command, number):
    samples.picture(0, (2000, 2000)).save("large.jpg")
    Path("list.txt").write_text("large.jpg\n" * 20000)
    with on_terminal(f"qcore {command}", lambda text: b"left" in text) as (process, text):
        assert "[#---" in text
        assert "/20000 samples" in text
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert samples.names_in(Path("out")) == []


def test_an_interrupt_stops_high_effort():
    net = Net(1, 16, 64, 64)
    x = "x"
    for _ in range(40):
        x = net.op("Relu", net.conv(x, 16, 16, 3))
    np.save("x.npy", noise(32, 16, 64, 64))
    command = ["qcore", "quantize", net.save(Path()), "x.npy", "--effort=high", "-oout/q.onnx"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"G_MESSAGES_DEBUG": "QCore"}
    ) as job:
        trials = (line for line in job.stdout if "held-out noise" in line)
        next(trials)
        job.send_signal(signal.SIGINT)
        assert list(trials) == [], "the last trial comes after every layer has been fitted"
    assert job.returncode == 130
    assert samples.names_in(Path("out")) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_an_analysis_after_its_last_sample(number):
    net = Net(1, 16, 96, 96)
    x = "x"
    for _ in range(60):
        x = net.op("Relu", net.conv(x, 16, 16, 3))
    np.save("x.npy", noise(8, 16, 96, 96))
    model = net.save(Path())
    qcore_json("quantize", model, "x.npy", "-o", "q.onnx")
    command = f"qcore analyze {model} q.onnx x.npy -o out/report.html"
    with on_terminal(command, lambda text: b"finishing: " in text) as (process, _):
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert samples.names_in(Path("out")) == []


@pytest.fixture
def camera():
    with streams.camera([samples.picture(0, (32, 32))]) as uri:
        yield uri


def test_ctrl_c_ends_a_live_stream(camera):
    def has_frames(text):
        return any(line[:1] in b"123456789" for line in text.split(b"\x1b[K")[1:] if line)

    command = f"qcore quantize net.onnx {camera} -o q.onnx --json"
    with on_terminal(command, has_frames) as (process, _):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        report = json.load(process.stdout)
    assert qcore_json("inspect", "q.onnx")["samples"] == report["samples"] > 0


def test_a_full_standard_output_is_an_error():
    assert (
        "standard output" in call("sh", "-c", "qcore inspect net.onnx >/dev/full", status=1).stderr
    )


def test_the_progress_of_an_analysis_only_grows():
    qcore_json("quantize", "net.onnx", "photos", "-o", "q.onnx")
    printed = launch(
        "-m qimagesrc location=photos ! qimagedec ! qpreprocess"
        " ! qanalyze model=q.onnx reference=net.onnx"
    ).stdout
    fractions = [float(text) for text in re.findall(r"fraction=\(double\)([\d.e-]+)", printed)]
    assert fractions == sorted(fractions) and len(set(fractions)) > 3 and fractions[-1] <= 1
