"""Times the whole quantization job, and a first result, beside ONNX Runtime's.

    python tests/bench/job.py MODEL.onnx PHOTOS

The model takes 3 x 224 x 224 with the inception preset. The command's times are those of whole
processes; the others leave out starting Python and its imports. Run it with `./run shell`.
"""

# A child's peak memory starts from its parent's, so this file imports nothing large.
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
QCORE = Path(os.getenv("QCORE_BUILD", HERE.parents[1] / "build")) / "pipelines" / "qcore"
THEIR_FIRST_RESULT = """
import sys, time, numpy, onnxruntime
x, options = numpy.load(sys.argv[2]), onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {session.get_inputs()[0].name: x})
print(time.perf_counter() - start)
"""
OUR_FIRST_RESULT = """
import sys, time, numpy
from gi.repository import GLib, QCore
x = numpy.load(sys.argv[2])
tensor = QCore.Tensor.new(QCore.DType.FLOAT32, x.shape, GLib.Bytes.new(x.tobytes()))
start = time.perf_counter()
QCore.Session.new(QCore.Model.load(sys.argv[1]), "cpu", 1).run([tensor])
print(time.perf_counter() - start)
"""


def measure_once(words):
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{words[0]} failed")
    seconds = time.perf_counter() - start if words[0] == QCORE else float(output)
    return seconds, usage.ru_maxrss * 1024 / 1e6


def row(title, runs, *words):
    seconds, megabytes = map(
        statistics.median, zip(*(measure_once(words) for _ in range(runs)), strict=True)
    )
    print(f"| {title} | {seconds:.3f} | {megabytes:.0f} |", flush=True)


def main(model, photos, folder):
    files = sorted(photos.resolve().iterdir())
    out, sample = folder / "int8.onnx", folder / "sample.npy"
    job = [QCORE, "quantize", "--preset=inception", "--threads=2", "-q", "-o", out, model]

    print("| Job | Seconds | Peak MB |\n|---|---|---|")
    for method, runs in (("MinMax", 3), ("Percentile", 1), ("Entropy", 1)):
        row(
            f"ONNX Runtime, {method}, {len(files)} photos",
            runs,
            sys.executable,
            HERE / "peers.py",
            method,
            model,
            photos,
            out,
        )
    row(f"qcore, kl, {len(files)} photos", 5, *job, photos, "--method=kl")
    row(f"qcore, effort=high, {len(files)} photos", 1, *job, photos, "--effort=high")
    row(f"qcore, defaults, {len(files)} photos", 5, *job, photos)
    for times in (10, 100):
        (folder / "list.txt").write_text("".join(f"{path}\n" for path in files * times))
        row(f"qcore, defaults, {len(files) * times} photos", 1, *job, folder / "list.txt")

    measure_once([QCORE, "preprocess", "-q", out, files[0], "-o", sample])
    for name, program in (("ONNX Runtime", THEIR_FIRST_RESULT), ("qcore", OUR_FIRST_RESULT)):
        python = [sys.executable, "-Wignore", "-c", program]
        row(f"{name}, load and first result in Python", 21, *python, out, sample)
    row("`qcore run`, the whole process", 21, QCORE, "run", "-q", "--threads=1", out, sample)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
