"""Times vision transformers at batch 1, with the peers in their transformer modes.

    python tests/bench/vision_transformers.py PHOTOS MODEL.onnx...

ONNX Runtime takes the faster of qcore's file and its own dynamic quantization, which it recommends
for transformers. OpenVINO takes the faster of NNCF's transformer mode and its default one. With
--float, all three run the float model in float32. latency.py says how times are taken.
"""

import argparse
import logging
import statistics
import tempfile
from functools import partial
from pathlib import Path

import latency
import nncf
import numpy as np
import onnxruntime
import openvino
import peers
from onnxruntime import quantization

# Ranges change no timing.
CALIBRATION_IMAGES = 2


def quantize_with_nncf(source, samples, model_type, target):
    advanced = nncf.AdvancedQuantizationParameters(disable_bias_correction=True)
    model = peers.quantize_with_nncf(
        source, samples, model_type=model_type, advanced_parameters=advanced
    )
    openvino.save_model(model, target, compress_to_fp16=False)


def quantize_dynamically(source, target):
    quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul", "Gemm"])


def make_files(source, images, samples, folder):
    """Files that are in `folder` are kept."""
    with_nncf = partial(quantize_with_nncf, source, samples)
    makers = {
        "qcore.onnx": lambda path: latency.qcore("quantize", *images, "--no-check", "-o", path),
        "dynamic.onnx": partial(quantize_dynamically, source),
        "nncf-transformer.xml": partial(with_nncf, nncf.ModelType.TRANSFORMER),
        "nncf.xml": partial(with_nncf, None),
    }
    files = {Path(name).stem: folder / f"{source.stem}.{name}" for name in makers}
    for path, make in zip(files.values(), makers.values(), strict=True):
        if not path.exists():
            make(path)
    return files


def open_engines(source, arguments, folder):
    images = [source, arguments.photos, "--num-buffers", CALIBRATION_IMAGES, "--preset", "imagenet"]
    latency.qcore("preprocess", *images, "-o", folder / "samples.npy")
    samples = np.load(folder / "samples.npy")
    sample, threads = samples[:1], arguments.threads

    if arguments.float:
        return {
            "qcore": latency.open_qcore(source, sample, threads),
            "ONNX Runtime": latency.open_onnxruntime(source, sample, threads),
            "OpenVINO": latency.open_openvino(source, sample, threads, precision="f32"),
        }

    files = make_files(source, images, samples, folder)
    engines = {"qcore": latency.open_qcore(files["qcore"], sample, threads)}
    for maker, path in files.items():
        if path.suffix == ".onnx":
            engines[f"ONNX Runtime ({maker})"] = latency.open_onnxruntime(path, sample, threads)
        else:
            engines[f"OpenVINO ({maker})"] = latency.open_openvino(path, sample, threads)
    return engines


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder to calibrate on")
    parser.add_argument("models", type=Path, nargs="+", help="float models with one image input")
    parser.add_argument("--float", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="keep the int8 files here, and use those there")
    arguments = parser.parse_args()

    onnxruntime.set_default_logger_severity(3)
    logging.disable(logging.WARNING)
    print(latency.describe_peers() + "\n")
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for source in arguments.models:
            turns = latency.take_turns(open_engines(source, arguments, folder), arguments.rounds)
            times = {name: statistics.median(rounds) for name, rounds in turns.items()}
            ours, *others = times.values()
            cells = ", ".join(f"{name} {ms:.1f}" for name, ms in times.items())
            print(f"{source.stem}: {cells} ms; faster peer / qcore {min(others) / ours:.2f}")


if __name__ == "__main__":
    main()
