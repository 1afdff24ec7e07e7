"""The machine fails under a running command. What was there stays, and the exit code tells."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import samples
from networks import Net
from support import call, qcore

WRITERS = [
    "quantize net.onnx photos -o out/q.onnx",
    "quantize net.onnx photos --format ppq-json -o out/q.json",
    "quantize net.onnx photos --format ncnn-table -o out/q.table",
    "convert net.onnx -o out/net.pdmodel",
    "convert net.onnx -o out/net.nb",
    "calibrate net.onnx photos -o out/s.qcal",
    "preprocess net.onnx photos -o out/x.npy",
    "run two/net.onnx photos -o out",
    "analyze net.onnx int8.onnx photos -o out/report.html",
]


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def run_with_room(command, size):
    """Past `size` bytes of one file, the kernel sends SIGXFSZ and fails the write."""

    def prepare():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)

    words = ["qcore", *command.split()]
    return subprocess.run(words, preexec_fn=prepare, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("command", WRITERS)
def test_no_room_for_the_last_write(command):
    Path("two").mkdir()
    net = Net("n", 3, 4, 4)
    net.save(Path("two"), net.conv("x", 3, 1), net.conv("x", 3, 2))
    if "int8" in command:
        qcore("quantize", "net.onnx", "photos", "-o", "int8.onnx")
    qcore(*command.split())
    # A report holds a time, whose digits may be fewer in the next run.
    room = max(map(len, files_in("out").values())) - 16
    for path in Path("out").iterdir():
        path.write_text("precious")
    before = files_in("out")

    result = run_with_room(command, room)
    assert (result.returncode, result.stdout) == (1, "")
    assert "out/" in result.stderr and "cannot be written: File too large" in result.stderr
    assert files_in("out") == before


def test_a_kill_in_mid_write_leaves_nothing():
    samples.picture(0, (2000, 2000)).save("large.jpg")
    Path("list.txt").write_text("photos/000.png\n" * 50 + "gone.png\n" + "large.jpg\n" * 20000)
    Path("out/x.npy").write_text("precious")
    words = ["qcore", "preprocess", "net.onnx", "list.txt", "-o", "out/x.npy"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        assert "gone.png" in process.stderr.readline()
        process.kill()
    assert files_in("out") == {"x.npy": b"precious"}


@pytest.mark.parametrize("exists", [True, False])
def test_an_output_that_is_a_link_stays_one(exists):
    Path("store").mkdir()
    if exists:
        Path("store/v1.onnx").write_text("old")
    Path("store/latest.onnx").symlink_to("v1.onnx")
    Path("out/net.onnx").symlink_to("../store/latest.onnx")
    qcore("convert", "net.onnx", "-o", "out/net.onnx")
    qcore("convert", "net.onnx", "-o", "plain.onnx")
    assert Path("out/net.onnx").is_symlink() and Path("store/latest.onnx").is_symlink()
    assert Path("store/v1.onnx").read_bytes() == Path("plain.onnx").read_bytes()


def test_an_output_that_is_a_loop_of_links(refused):
    Path("loop.onnx").symlink_to("loop.onnx")
    refused("convert net.onnx -o loop.onnx", "loop.onnx", "symbolic links")


REFUSE_THREADS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

int pthread_create(void *thread, void *attributes, void *function, void *data)
{
  static _Atomic int started;
  int (*create)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");

  return started++ < atoi(getenv("THREADS")) ? create(thread, attributes, function, data) : EAGAIN;
}
"""


@pytest.mark.parametrize(
    "command",
    [
        "quantize net.onnx photos -o out/q.onnx",
        "quantize net.onnx photos --effort high -o out/q.onnx",
        "analyze net.onnx int8.onnx photos -o out/report.html",
        "eval int8.onnx photos --reference net.onnx",
        "quantize net.onnx clip.mp4 -o out/q.onnx",
    ],
)
def test_threads_are_refused_at_every_count(command):
    Path("refuse.c").write_text(REFUSE_THREADS)
    call("cc", "-shared", "-fPIC", "-w", "refuse.c", "-o", "refuse.so")
    qcore("quantize", "net.onnx", "photos", "-o", "int8.onnx")
    samples.video(Path("clip.mp4"), 3)
    for allowed in range(100):
        environment = {"LD_PRELOAD": "./refuse.so", "THREADS": str(allowed)}
        result = qcore(*command.split(), "--threads", 3, env=environment, status=None, timeout=60)
        if result.returncode == 0:
            break
        assert result.returncode == 1, (allowed, result.stderr)
        assert "thread" in result.stderr.splitlines()[-1], allowed
        assert samples.names_in(Path("out")) == []
    assert allowed > 0 and result.returncode == 0


def test_a_replaced_file_keeps_its_mode():
    Path("q.onnx").touch(0o600)
    qcore("convert", "net.onnx", "-o", "q.onnx")
    assert Path("q.onnx").stat().st_mode & 0o777 == 0o600


def test_a_closed_standard_output_is_an_error():
    for command in "inspect net.onnx", "run net.onnx photos":
        assert "standard output" in call("sh", "-c", f"qcore {command} >&-", status=1).stderr


def test_warnings_to_closed_streams_reach_no_file():
    Path("photos/005.png").write_text("hello")
    qcore("preprocess", "net.onnx", "photos", "-o", "clean.npy")
    call("sh", "-c", "qcore preprocess net.onnx photos -o x.npy <&- 2>&-")
    assert Path("x.npy").read_bytes() == Path("clean.npy").read_bytes()


def run_and_meddle(arguments, meddle):
    """Calls `meddle` in mid-run. The command cannot get far, since nobody reads its results yet."""
    reader, writer = os.pipe()
    with open(reader) as results:
        words = ["qcore", "run", "net.onnx", *arguments]
        process = subprocess.Popen(words, stdout=writer, stderr=subprocess.PIPE, text=True)
        os.close(writer)
        printed = results.read(1)
        meddle()
        printed += results.read()
    return printed, process.communicate(timeout=300)[1], process.returncode


@pytest.mark.parametrize(("on_error", "status"), [("skip", 0), ("fail", 1)])
def test_files_that_vanish(on_error, status):
    name = "long" * 50 + ".png"
    samples.picture(0).save(name)
    Path("list.txt").write_text(f"{name}\n" * 1000 + "photos/000.png\n")

    def remove():
        for path in "photos/000.png", "list.txt", "net.onnx":
            os.unlink(path)

    printed, errors, code = run_and_meddle(["list.txt", "--on-error", on_error], remove)
    assert code == status
    assert "photos/000.png: cannot be read: No such file" in errors
    assert status or printed.count(name) == 1000


def test_tensors_that_are_cut_short_in_mid_run():
    np.save("x.npy", np.zeros((5000, 3, 16, 16), np.float32))
    _, errors, code = run_and_meddle(["x.npy"], lambda: os.truncate("x.npy", 200))
    assert code == 1
    assert "x.npy: the .npy file is truncated" in errors
