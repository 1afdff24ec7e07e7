"""Compares what quantization costs in qcore, ONNX Runtime and, where it is installed, NNCF.

    python tests/bench/accuracy.py CALIBRATION_PHOTOS LIST MODEL.onnx:PRESET...

Every quantizer gets the same tensors, and each result runs in its maker's own runtime. A cell has
the percentages of flipped and of right top classes, and the logits' SQNR in dB.
"""

import contextlib
import importlib.util
import io
import itertools
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import peers

BUILD = Path(os.getenv("QCORE_BUILD", Path(__file__).resolve().parents[2] / "build"))
OUR_OPTIONS = [
    "",
    "--no-equalize",
    "--method=minmax",
    "--method=percentile",
    "--method=kl",
    "--method=mse",
    "--bias-correction=false",
    "--effort=high",
    "--weight-bits=4 --effort=high",
    "--max-flips=3",
]


def qcore(*words):
    subprocess.run([BUILD / "pipelines" / "qcore", *words, "-q"], check=True, capture_output=True)


def run_in_onnxruntime(path, samples):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: x[None]})[0] for x in samples])


def nncf_results(model, calibration, samples):
    import nncf
    import openvino

    best = {
        "preset": nncf.QuantizationPreset.MIXED,
        "fast_bias_correction": False,
        "advanced_parameters": nncf.AdvancedQuantizationParameters(
            overflow_fix=nncf.OverflowFix.DISABLE
        ),
    }
    for kind, (title, options) in itertools.product(
        ["ONNX", "OpenVINO"], [("defaults", {}), ("tuned", best)]
    ):
        try:
            quantized = peers.quantize_with_nncf(model, calibration, kind == "ONNX", **options)
        except Exception as error:
            print(f"NNCF fails on {model}: {error!r}", file=sys.stderr)
            scores = None
        else:
            if kind == "ONNX":
                scores = run_in_onnxruntime(quantized.SerializeToString(), samples)
            else:
                compiled = openvino.compile_model(quantized, "CPU")
                scores = np.concatenate([compiled(x[None])[0] for x in samples])
        yield f"NNCF for {kind}, {title}", scores


def results(model, folder):
    calibration, samples = folder / "calibration.npy", folder / "samples.npy"
    out = folder / "int8.onnx"
    for options in OUR_OPTIONS:
        qcore("quantize", model, calibration, "-o", out, *options.split())
        qcore("run", out, samples, "-o", folder / "outputs")
        yield f"qcore `{options}`" if options else "qcore", np.load(folder / "outputs/output_0.npy")

    calibration, samples = np.load(calibration), np.load(samples, mmap_mode="r")
    for method in ("MinMax", "Percentile"):
        with contextlib.redirect_stdout(io.StringIO()):
            peers.quantize_with_onnxruntime(model, calibration, out, method)
        yield f"ONNX Runtime, {method}, per channel", run_in_onnxruntime(out, samples)
    if importlib.util.find_spec("nncf"):
        yield from nncf_results(model, calibration, samples)


def judge(scores, exact, labels):
    if scores is None:
        return "fails"
    top = scores.argmax(1)
    cell = f"{100 * np.mean(top != exact.argmax(1)):.1f} / {100 * np.mean(top == labels):.1f}"
    if exact.min() >= 0:
        # Probabilities give their logits back, unless they were rounded to 0.
        if np.mean(scores == 0) > 0.5:
            return f"{cell} / -"
        scores, exact = (
            np.log(p.clip(1e-30)) - np.log(p.clip(1e-30)).mean(1, keepdims=True)
            for p in (scores, exact)
        )
    return f"{cell} / {20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(scores - exact)):.1f}"


def main(photos, listed, models, folder):
    labels = np.array([int(line.split()[-1]) for line in Path(listed).read_text().splitlines()])
    table = {}
    for model, preset in models:
        for source, name in ((photos, "calibration.npy"), (listed, "samples.npy")):
            qcore("preprocess", model, source, "--preset", preset, "-o", folder / name)
        exact = run_in_onnxruntime(model, np.load(folder / "samples.npy", mmap_mode="r"))
        table.setdefault("Float", []).append(
            f"0 / {100 * np.mean(exact.argmax(1) == labels):.1f} / -"
        )
        for title, scores in results(model, folder):
            table.setdefault(title, []).append(judge(scores, exact, labels))

    print("| Flips / top-1 / SQNR | " + " | ".join(Path(model).stem for model, _ in models) + " |")
    print("|---" * (len(models) + 1) + "|")
    for title, cells in table.items():
        print(f"| {title} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2], [m.rsplit(":", 1) for m in sys.argv[3:]], Path(temporary))
