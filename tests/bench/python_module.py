"""What the Python module costs: its import, `Session.run` beside the C call, and its memory.

    PYTHON tests/bench/python_module.py MODEL.onnx [import] [run] [memory]

PYTHON has the wheel installed. MODEL is a float classifier with an input of 3x224x224.
"""

import statistics
import subprocess
import sys
import time
from ctypes import c_void_p

import numpy as np
import qcore_int8 as qc
from qcore_int8 import _c, _ffi, _tensors

SHAPE = 1, 3, 224, 224

run_in_c = _ffi.bind("qc_session_run", c_void_p, c_void_p, *_c.Tensors, c_void_p)

IMPORT = "import time; {before}; t = time.perf_counter(); {timed}; print(time.perf_counter() - t)"
MEMORY = """
import re, sys, numpy as np, qcore_int8 as qc
random = np.random.default_rng(0)
pool = random.standard_normal((8, 3, 224, 224), np.float32)
samples = (pool[i % 8] * random.uniform(0.5, 1) for i in range(int(sys.argv[2])))
qc.quantize(sys.argv[1], samples)
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(*words):
    return float(subprocess.check_output([sys.executable, "-c", *words]))


def time_imports():
    cases = {
        "import numpy": ("pass", "import numpy"),
        "import qcore_int8": ("pass", "import qcore_int8"),
        "all of it and the library, after NumPy": ("import numpy", "from qcore_int8 import *"),
    }
    scripts = [IMPORT.format(before=before, timed=timed) for before, timed in cases.values()]
    rounds = [[measure(script) for script in scripts] for _ in range(9)]
    for name, seconds in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {1000 * statistics.median(seconds):.1f} ms")


def time_runs(path, threads):
    samples = np.random.default_rng(0).standard_normal((20, *SHAPE), np.float32)
    x = samples[0]
    session = qc.Session(qc.quantize(path, samples), threads=threads)
    feed, tensor = {session.get_inputs()[0].name: x}, _tensors.to_tensor(x, copy=False)
    arguments = session._handle, *_ffi.pointers([tensor]), None
    bare, whole = [], []
    for _ in range(1000):
        started = time.perf_counter()
        outputs = run_in_c(*arguments)
        bare.append(time.perf_counter() - started)
        _c.List(outputs)
        started = time.perf_counter()
        session.run(None, feed)
        whole.append(time.perf_counter() - started)
    in_c = statistics.median(bare)
    added = statistics.median(python - c for python, c in zip(whole, bare, strict=True))
    print(f"threads={threads}: C {1e6 * in_c:.0f} us, plus {1e6 * added:.0f}: {added / in_c:+.1%}")


if __name__ == "__main__":
    model, *parts = sys.argv[1:]
    if "import" in parts or not parts:
        time_imports()
    for threads in (1, 2) if "run" in parts or not parts else ():
        time_runs(model, threads)
    for count in (500, 5000) if "memory" in parts or not parts else ():
        print(f"{count} samples: {measure(MEMORY, model, str(count)) / 1024:.1f} MiB at most")
