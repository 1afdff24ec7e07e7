"""Times qcore's int8 against its own float, in turns, on one thread. QCORE_CPU caps both.

python tests/bench/speedup.py PHOTOS MODEL.onnx... [-- OPTION...]

The options are those of `qcore quantize`.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from latency import open_qcore, qcore, take_turns

ROUNDS = 5


def main(photos, models, options, quantized):
    print("| Model | Float, ms | Int8, ms | Float / int8 |\n|---|---|---|---|")
    for model in models:
        qcore("quantize", model, photos, "-o", quantized, *options)
        engines = {path: open_qcore(path, None, 1) for path in (model, quantized)}
        slow, fast = map(statistics.median, take_turns(engines, ROUNDS).values())
        print(f"| {Path(model).stem} | {slow:.2f} | {fast:.2f} | {slow / fast:.2f} |", flush=True)


if __name__ == "__main__":
    words = [*sys.argv[1:], "--"]
    end = words.index("--")
    if end < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(words[0], words[1:end], words[end + 1 : -1], Path(folder) / "int8.onnx")
