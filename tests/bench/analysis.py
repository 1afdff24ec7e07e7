"""Checks that `qcore analyze` is linear in depth, and that a large image takes bounded memory.

    python tests/bench/analysis.py PPOCR_V2_CLS.onnx PHOTO

Ten times the layers may take at most 15 times the processor time. One photo, scaled to 1920 x 1080,
may take at most 600 MB. Run it with `./run shell`.
"""

# A child's peak memory starts from its parent's, so this file imports nothing large.
import os
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
QCORE = Path(os.getenv("QCORE_BUILD", TESTS.parent / "build")) / "pipelines" / "qcore"
WRITE_NETWORK = """
import sys, numpy
from networks import Net, noise
net = Net(1, 16, 32, 32)
x = "x"
for _ in range(int(sys.argv[1])):
    x = net.op("Relu", net.op("Conv", x, 2**0.5 * net.weights(16, 16, 3, 3), pads=[1] * 4))
net.save_as("net.onnx")
numpy.save("x.npy", noise(16, 16, 32, 32))
"""


def qcore(*words):
    """Returns the processor time in seconds, and the peak memory in megabytes."""
    child = subprocess.Popen([QCORE, *words, "-q", "--threads=1"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"qcore {words[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def time_depth(layers):
    environment = os.environ | {"PYTHONPATH": str(TESTS)}
    subprocess.run([sys.executable, "-c", WRITE_NETWORK, str(layers)], env=environment, check=True)
    qcore("quantize", "net.onnx", "x.npy", "-o", "int8.onnx")
    return min(qcore("analyze", "net.onnx", "int8.onnx", "x.npy")[0] for _ in range(2))


def main(model, photo):
    shallow, deep = time_depth(20), time_depth(200)
    print(f"20 layers: {shallow:.2f} s; 200 layers: {deep:.2f} s; ratio {deep / shallow:.1f}")

    size = "--width=1920", "--height=1080"
    qcore("quantize", model, photo, "--preset=inception", *size, "-o", "int8.onnx")
    seconds, megabytes = qcore("analyze", model, "int8.onnx", photo)
    print(f"One 1080p image: {seconds:.1f} s, {megabytes:.0f} MB")
    return deep > 15 * shallow or megabytes > 600


if __name__ == "__main__":
    paths = [Path(word).resolve() for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main(*paths))
