"""Times an int8 text recogniser whose input changes width on every call, on one thread.

    python tests/bench/widths.py [MODEL]

The float model takes 1x3x48xW. By default it is PP-OCRv5's, with generated weights. The fixed time
of a width is that of a call which follows one of the same width.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import library
from networks import noise
from pir_programs import generate_pir_weights
from support import data

WIDTHS = range(160, 417, 16)
ROUNDS = 7


def main(model):
    quantized = library.quantize(model, noise(2, 3, 48, 320))
    session = library.QCore.Session.new(quantized, "cpu", 1)
    inputs = [library.to_tensor(noise(1, 3, 48, width)) for width in WIDTHS]

    def time_call(x):
        start = time.perf_counter()
        session.run([x])
        return (time.perf_counter() - start) * 1e3

    first = statistics.mean(map(time_call, inputs))
    rounds = [[(time_call(x), time_call(x)) for x in inputs] for _ in range(ROUNDS)]
    changing, fixed = (
        statistics.mean(
            statistics.median(pair[turn] for pair in pairs) for pairs in zip(*rounds, strict=True)
        )
        for turn in (0, 1)
    )
    print("| Fixed, ms | Changing, ms | Changing / fixed | A width's first call, ms |")
    print("|---|---|---|---|")
    print(f"| {fixed:.2f} | {changing:.2f} | {changing / fixed:.2f} | {first:.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        program = "paddle/graph-only/ppocr_v5_rec/inference.json"
        main(sys.argv[1] if sys.argv[1:] else generate_pir_weights(data(program), Path(folder)))
