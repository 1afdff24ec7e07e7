"""The module as a guest in a process: memory, threads, fork, Ctrl-C and the terminal."""

import contextlib
import os
import pty
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import qcore_int8 as qc
from networks import Net, noise
from support import BUILD, ROOT, call, qcore

pytestmark = pytest.mark.filterwarnings("ignore::qcore_int8.QcoreWarning")

ENVIRONMENT = {
    "PYTHONPATH": str(ROOT / "python"),
    "LD_LIBRARY_PATH": str(BUILD / "python" / "native"),
}
PRELUDE = """
import os, re, signal, sys, threading, time, warnings
import numpy as np, qcore_int8 as qc
net = sys.argv[1]
shape = qc.load(net).inputs[0].shape[1:]
def noise(count):
    return np.random.default_rng(count).standard_normal((count, *shape), np.float32)
"""


def script(text, *arguments):
    return call(sys.executable, "-c", PRELUDE + text, *arguments, env=ENVIRONMENT, timeout=120)


@pytest.fixture(scope="module")
def slow_net(tmp_path_factory):
    net = Net("n", 3, 64, 64)
    x = net.conv("x", 3, 64, 3)
    for _ in range(8):
        x = net.conv(net.op("Relu", x), 64, 64, 3)
    return net.save(tmp_path_factory.mktemp("slow"))


def test_the_version_is_the_commands():
    assert qcore("--version").stdout.split() == ["qcore", qc.__version__]


def test_memory_is_flat(net):
    measure = """
model = qc.quantize(net, (noise(50) for _ in range(int(sys.argv[2]))))
session, feed = qc.Session(model), {"x": noise(1)}
for _ in range(model.summary["samples"]):
    session.run(None, feed)
qc.evaluate(model, (noise(50) for _ in range(int(sys.argv[2]))), reference=net)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""
    few, many = (int(script(measure, net, batches).stdout) for batches in (10, 100))

    # The 4,500 further samples are 13,500 KiB.
    assert many - few < 1024


def test_contiguous_arrays_are_not_copied(tmp_path):
    net = Net("n", 3, 256, 256)
    net.op("GlobalAveragePool", net.conv("x", 3, 4))
    path, x = net.save(tmp_path), noise(4, 3, 256, 256)
    session = qc.Session(path)

    def peak(job):
        tracemalloc.start()
        job()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(lambda: session.run(None, {"x": x})) < x[0].nbytes / 4
    assert peak(lambda: qc.quantize(path, x)) < x[0].nbytes / 4
    assert peak(lambda: session.run(None, {"x": x[..., ::-1]})) > x.nbytes


def test_threads_share_a_session_and_quantize_at_once(net, x):
    model = qc.quantize(net, x)
    session = qc.Session(model)

    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: session.run(None, {"x": row[None]})[0], x))
        models = list(pool.map(lambda _: qc.quantize(net, x).to_bytes(), range(4)))
    assert np.array_equal(np.concatenate(rows), session.run(None, {"x": x})[0])
    assert set(models) == {model.to_bytes()}


def test_other_threads_run_while_it_computes(slow_net):
    """With so long an interval, this thread gets the lock only if the other gives it up."""
    session, feed, events = qc.Session(slow_net, threads=1), {"x": noise(24, 3, 64, 64)}, []
    worker = threading.Thread(target=lambda: events.append(session.run(None, feed) and "ran"))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        worker.start()
        events.append("went on")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["went on", "ran"]


def test_a_forked_child_runs_and_quantizes(net, photos):
    script(
        """
import multiprocessing
model = qc.quantize(net, sys.argv[2], threads=2)
session = qc.Session(model, threads=2)
def work(_):
    again = qc.quantize(net, sys.argv[2], threads=2)
    return session.run(None, {"x": noise(3)})[0].tolist(), again.to_bytes()
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, range(2)) == [expected, expected]
""",
        net,
        photos,
    )


@pytest.mark.parametrize(
    "job",
    [
        "qc.Session(net, threads=1).run(None, {'x': noise(200)})",
        "qc.quantize(net, noise(8), effort='high', threads=1)",
        "qc.analyze(net, quantized, noise(4), threads=1)",
    ],
    ids=["run", "quantize", "analyze"],
)
def test_ctrl_c_stops_a_long_call(slow_net, job):
    """The signal comes as the call starts, and the call itself must end as cancelled."""
    result = script(
        f"""
from qcore_int8 import _c, _ffi, _session
# A shell's background job inherits the signal as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
quantized = qc.quantize(net, noise(2), check=False)
def interrupt(cancellable, push=_c.cancellable_push_current):
    push(cancellable)
    os.kill(os.getpid(), signal.SIGINT)
def run(handle, inputs, error, run=_session._session_run):
    run(handle, inputs, error)
    raise _ffi.take_exception(error)
def report(error, take=_ffi.take_exception):
    print(error.contents.message)
    return take(error)
_c.cancellable_push_current, _session._session_run, _ffi.take_exception = interrupt, run, report
try:
    {job}
except KeyboardInterrupt:
    print("interrupted")
""",
        slow_net,
    )
    assert "interrupted" in result.stdout and "cancelled" in result.stdout


@pytest.mark.parametrize("quiet", [False, True])
def test_a_terminal_gets_a_bar_that_is_cleared(net, quiet):
    job = f"""
class Loader(list):
    def __iter__(self):
        for count in super().__iter__():
            time.sleep(0.11)
            yield noise(count)
warnings.simplefilter("ignore")
qc.quantize(net, Loader([4, 5]), quiet={quiet})
"""
    controller, terminal = pty.openpty()
    environment = os.environ | ENVIRONMENT | {"TERM": "xterm"}
    command = [sys.executable, "-c", PRELUDE + job, net]
    subprocess.run(command, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = ""
    with contextlib.suppress(OSError):
        shown = os.read(controller, 65536).decode()
    os.close(controller)

    if quiet:
        assert shown == script(job.replace("quiet=True", ""), net).stderr == ""
    else:
        assert shown.startswith("\r[############------------] 1 samples")
        assert shown.endswith(" \r") and "\n" not in shown
