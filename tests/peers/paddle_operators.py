"""Checks that each export of a random model either equals ONNX Runtime in the real Paddle-Lite or
Paddle, or is refused by name; and that qcore reads the export back to the same result.

    ./run python tests/peers/paddle_operators.py paddle-lite|paddle PEER_PYTHON [COUNT]

PEER_PYTHON has NumPy and paddlepaddle, or paddlelite 2.12, whose wheels end at Python 3.7. COUNT
pools, resizes and transposed convolutions are tried, and a quarter as many layers with activations.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import library
import numpy as np
import paddle_cases
from support import call, relative_error

RUN = {
    "paddle-lite": """
from paddlelite.lite import MobileConfig, create_paddle_predictor
def run(path, x):
    config = MobileConfig()
    config.set_model_from_file(path)
    engine = create_paddle_predictor(config)
    engine.get_input(0).from_numpy(x)
    engine.run()
    return engine.get_output(0).numpy().copy()
""",
    "paddle": """
from paddle.inference import Config, create_predictor
def run(path, x):
    config = Config(path + "/model.pdmodel", path + "/model.pdiparams")
    config.disable_glog_info()
    config.disable_mkldnn()  # Its nearest-neighbour resize is not the one that Paddle defines.
    engine = create_predictor(config)
    engine.get_input_handle(engine.get_input_names()[0]).copy_from_cpu(x)
    engine.run()
    return engine.get_output_handle(engine.get_output_names()[0]).copy_to_cpu()
""",
}
# Each model runs in a process of its own, since a peer that dislikes one may abort.
RUN_EACH = """
import os, sys, numpy as np
for path in sys.argv[1:]:
    if os.fork() == 0:
        np.save(path + ".y.npy", run(path, np.load(path + ".x.npy")))
        os._exit(0)
    os.wait()
"""


def is_equal(actual, expected):
    return actual.shape == expected.shape and relative_error(actual, expected) < 1e-4


def main(folder, format, peer, count="200"):
    exporter = library.QCore.Exporter.find(format, None)
    if format == "paddle-lite":
        exporter.set_option("target", "x86")
    windows = [paddle_cases.pool, paddle_cases.resize, paddle_cases.transposed_convolution]
    verdicts, written = Counter(), []
    for kinds, n_cases in (windows, int(count)), ([paddle_cases.layer], int(count) // 4):
        (part := folder / kinds[0].__name__).mkdir()
        for source, kind, x, expected in paddle_cases.cases(part, kinds, n_cases):
            path = source.with_suffix(".nb" if format == "paddle-lite" else "")
            try:
                exporter.write(library.load(source), str(path), None)
            except library.Error as error:
                assert "(node '" in error.message, error.message
                verdicts[kind, "refused: " + error.message.split(": ")[-1].split(" (")[0]] += 1
                continue
            np.save(f"{path}.x.npy", x)
            written.append((path, kind, x, expected))

    call(peer, "-c", RUN[format] + RUN_EACH, *(path for path, *_ in written), timeout=None)
    for path, kind, x, expected in written:
        result = Path(f"{path}.y.npy")
        if not result.exists() or not is_equal(np.load(result), expected):
            verdict = f"WRONG in {format}" if result.exists() else f"WRONG: {format} failed"
        elif not is_equal(library.run(path, x)[0], expected):
            verdict = "WRONG when read back"
        else:
            verdict = "equal"
        verdicts[kind, verdict] += 1
        if verdict != "equal":
            print(path, verdict)
    for (kind, verdict), number in sorted(verdicts.items()):
        print(f"{number:4} {kind}: {verdict}")
    return any(verdict.startswith("WRONG") for _, verdict in verdicts)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    sys.exit(main(Path(tempfile.mkdtemp(prefix="paddle-operators-")), *sys.argv[1:]))
