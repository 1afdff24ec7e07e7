"""How many threads qcore takes, and what happens when it cannot have them."""

import json
import os
import sys
from pathlib import Path

import library
import pytest
from networks import Net, noise
from support import call, ort_run, qcore_json, relative_error

PROCESSORS = sorted(os.sched_getaffinity(0))

# Each script runs in a process of its own, since it changes that process for good.
PRELUDE = """
import os, resource, signal, sys
import library
from networks import noise
signal.alarm(100)
model, x = library.load(sys.argv[1]), noise(6, 3, 64, 64)
"""

FORK = """
session = library.QCore.Session.new(model, None, 2)
def results():
    (y,) = session.run([library.to_tensor(x)])
    return library.to_array(y).tobytes(), library.describe(library.quantize(model, x))
expected = results()
if os.fork() == 0:
    signal.alarm(100)
    os._exit(results() != expected)
sys.exit(os.wait()[1] != 0)
"""

# A thread's stack is as large as the limit on the main one's, here 1 GiB.
REFUSE_THREADS = """
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
for job in library.run, library.calibrate:
    job(model, x, threads=1)
    try:
        job(model, x, threads=2)
    except library.Error as error:
        print(error.message)
"""


@pytest.fixture
def model(tmp_path):
    net = Net("n", 3, 64, 64)
    net.conv(net.conv("x", 3, 16, 3), 16, 16, 3)
    return net.save(tmp_path)


def python(script, model, *wrapper):
    env = {"PYTHONPATH": str(Path(__file__).parent.parent), "OPENBLAS_NUM_THREADS": "1"}
    return call(*wrapper, sys.executable, "-c", PRELUDE + script, model, env=env).stdout


@pytest.mark.parametrize("threads", [0, 64])
def test_threads_follow_affinity(model, threads):
    bench = ["qcore", "bench", model, "--runs=1", "--json", f"--threads={threads}"]
    report = call("taskset", "-c", PROCESSORS[0], *bench)
    assert json.loads(report.stdout)["threads"] == 1


def test_a_forked_child_runs_and_calibrates(model):
    python(FORK, model)


def test_a_refused_thread_is_an_error(model):
    if qcore_json("bench", model, "--runs=1", "--threads=2")["threads"] < 2:
        pytest.skip("there is only one processor")
    messages = python(REFUSE_THREADS, model, "prlimit", f"--stack={2**30}").splitlines()
    assert len(messages) == 2
    assert all("net.onnx" in text and "cannot start a worker thread" in text for text in messages)


def test_threads_share_a_large_operator_that_has_no_kernel(tmp_path):
    net = Net(1, 3, 150, 151)
    net.op("Where", net.op("Less", "x", 0.5), net.op("Atan", "x"), net.op("Div", "x", 3.0))
    model, x = net.save(tmp_path), noise(1, 3, 150, 151)

    (shared,) = library.run(model, x, threads=2)
    assert shared.tobytes() == library.run(model, x, threads=1)[0].tobytes()
    assert relative_error(shared, ort_run(model, x)[0]) < 1e-6
