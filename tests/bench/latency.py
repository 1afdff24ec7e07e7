"""Times int8 inference at batch 1 in qcore, in ONNX Runtime and, where they are installed, in
OpenVINO and in LiteRT with XNNPACK.

    python tests/bench/latency.py PHOTOS MODEL.onnx...

Each float model is quantized by qcore, by ONNX Runtime and, where it is installed, by NNCF. Each
peer then runs whichever of those files it is fastest on; LiteRT has qcore's exports for it, with
and without equalization. The engines take turns, so that a change in the machine's speed reaches
all of them. A time is the median of the rounds' medians, from float input to float output; its
spread is half the interquartile range of the rounds.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import logging
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import peers
from onnxruntime import quantization

BUILD = Path(os.getenv("QCORE_BUILD", Path(__file__).resolve().parents[2] / "build"))
CALIBRATION_IMAGES = 8
FOR_AVX2 = "qcore, platform avx2"
TURN_SECONDS = 0.15
# Long enough for the last engine's workers to stop spinning.
PAUSE_SECONDS = 0.05


def output_of(*words):
    return subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, check=True).stdout


def qcore(*words):
    return json.loads(output_of(BUILD / "pipelines" / "qcore", *words, "--json"))


def installed(name):
    return importlib.util.find_spec(name) is not None


def quantize_with_onnxruntime(source, samples, target):
    model = peers.load_with_batch_1(source)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, target)
    quantization.quant_pre_process(target, target, skip_symbolic_shape=True)
    peers.quantize_with_onnxruntime(target, samples, target)


def quantize_with_nncf(source, samples, target):
    import openvino

    openvino.save_model(peers.quantize_with_nncf(source, samples), target, compress_to_fp16=False)


def prepare(source, photos, folder):
    """Returns one input, and the int8 files by maker. Files that are in `folder` are kept."""
    images = [source, photos, "--num-buffers", CALIBRATION_IMAGES, "--preset", "imagenet"]
    tensors = folder / f"{source.stem}.npy"
    if not tensors.exists():
        qcore("preprocess", *images, "-o", tensors)
    samples = np.load(tensors)

    def with_options(*options):
        return lambda path: qcore("quantize", *images, "--no-check", *options, "-o", path)

    makers = {
        "qcore.onnx": with_options(),
        "qcore-int8-outputs.onnx": with_options("--float-outputs=false"),
        "qcore-avx2.onnx": with_options("--platform=avx2"),
        "onnxruntime.onnx": lambda path: quantize_with_onnxruntime(source, samples, path),
    }
    if installed("nncf") and installed("openvino"):
        makers["nncf.xml"] = lambda path: quantize_with_nncf(source, samples, path)
    if installed("ai_edge_litert"):
        makers["equalized.tflite"] = with_options("--platform=litert")
        makers["plain.tflite"] = with_options("--platform=litert", "--equalize=false")

    files = {Path(name).stem: folder / f"{source.stem}.{name}" for name in makers}
    for path, make in zip(files.values(), makers.values(), strict=True):
        if not path.exists():
            make(path)
    return samples[:1], files


def timer_of(run):
    """An engine is a function from a number of runs to their median, in milliseconds."""

    def time_once():
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1e3

    def median_of(runs):
        for _ in range(3):
            run()
        return statistics.median(time_once() for _ in range(runs))

    return median_of


def open_qcore(path, sample, threads):
    return lambda runs: qcore(
        "bench", path, "--backend", "cpu", "--threads", threads, "--runs", runs
    )["median_ms"]


def open_onnxruntime(path, sample, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    model = peers.load_with_batch_1(path).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: sample}
    return timer_of(lambda: session.run(None, feed))


def open_openvino(path, sample, threads, precision=None):
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(list(sample.shape))
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if precision:
        settings["INFERENCE_PRECISION_HINT"] = precision
    if os.getenv("ONEDNN_MAX_CPU_ISA") == "AVX2":
        # It would still choose bfloat16 where the processor has that, and then fail.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(sample))
    return timer_of(lambda: request.infer(share_outputs=True))


def open_litert(path, sample, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    (port,) = interpreter.get_input_details()
    pixels = np.ascontiguousarray(sample.transpose(0, 2, 3, 1))

    def run():
        interpreter.set_tensor(port["index"], pixels)
        interpreter.invoke()

    return timer_of(run)


def take_turns(engines, rounds):
    """The median of each round, by engine."""
    runs = {name: max(5, round(TURN_SECONDS * 1e3 / engine(3))) for name, engine in engines.items()}
    times = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            time.sleep(PAUSE_SECONDS)
            times[name].append(engine(runs[name]))
    return times


def at_its_best(open_engine, files, sample, threads):
    engines = {maker: open_engine(path, sample, threads) for maker, path in files.items()}
    times = take_turns(engines, 3)
    maker = min(times, key=lambda name: min(times[name]))
    return maker, engines[maker]


def choose_engines(files, sample, threads, capped):
    """A cap on the instruction set leaves out the peers that have no way to obey it."""

    def best(open_engine, *suffixes):
        usable = {maker: path for maker, path in files.items() if path.suffix in suffixes}
        usable.pop("qcore-avx2", None)  # to a peer, it is the same as the default file
        return at_its_best(open_engine, usable, sample, threads)

    chosen = {"qcore": ("qcore", open_qcore(files["qcore"], sample, threads))}
    if capped:
        chosen[FOR_AVX2] = ("qcore-avx2", open_qcore(files["qcore-avx2"], sample, threads))
    else:
        chosen["ONNX Runtime"] = best(open_onnxruntime, ".onnx")
    if installed("openvino"):
        chosen["OpenVINO"] = best(open_openvino, ".onnx", ".xml")
    if installed("ai_edge_litert") and not capped:
        chosen["LiteRT"] = best(open_litert, ".tflite")
    return chosen


def compare(files, sample, thread_counts, rounds, capped):
    """By thread count and engine. The counts take turns too, so that they can be compared."""
    chosen = {
        (threads, name): choice
        for threads in thread_counts
        for name, choice in choose_engines(files, sample, threads, capped).items()
    }
    results = {threads: {} for threads in thread_counts}
    turns = take_turns({key: engine for key, (_, engine) in chosen.items()}, rounds)
    for (threads, name), times in turns.items():
        low, median, high = np.percentile(times, [25, 50, 75])
        spread, file = (high - low) / 2 / median, chosen[threads, name][0]
        results[threads][name] = {"ms": median, "spread": spread, "file": file}
    return results


def measure(source, arguments, folder):
    sample, files = prepare(source, arguments.photos, folder)
    macs = qcore("bench", files["qcore"], "--runs", 1)["macs"]
    peak = float(output_of(BUILD / "tests" / "cpu" / "peak"))
    results = compare(files, sample, arguments.threads, arguments.rounds, arguments.avx2)
    for threads, engines in results.items():
        ours = engines["qcore"]["ms"]
        others = [result["ms"] for name, result in engines.items() if not name.startswith("qcore")]
        yield {
            "model": source.stem,
            "threads": threads,
            "engines": engines,
            "ratio": min(others) / ours,
            "ratio_for_avx2": min(others) / engines[FOR_AVX2]["ms"] if arguments.avx2 else None,
            "peak_gmacs": peak,
            "share": macs / ours / 1e6 / peak / threads if peak else None,
        }


def print_row(row, with_heading):
    cells = {"Model": row["model"], "Threads": row["threads"]}
    for name, result in row["engines"].items():
        file = "" if name.startswith("qcore") else f" ({result['file']})"
        cells[f"{name}, ms"] = f"{result['ms']:.2f} ±{result['spread']:.0%}{file}"
    cells["Faster peer / qcore"] = f"{row['ratio']:.2f}"
    if row["ratio_for_avx2"]:
        cells[f"Faster peer / {FOR_AVX2}"] = f"{row['ratio_for_avx2']:.2f}"
    if row["share"]:
        cells["Share of peak"] = f"{row['share']:.0%} of {row['peak_gmacs']:.0f} GMAC/s a core"
    if with_heading:
        print("| " + " | ".join(cells) + " |\n" + "|---" * len(cells) + "|")
    print("| " + " | ".join(map(str, cells.values())) + " |", flush=True)


def describe_peers():
    names = [
        name for name in ("onnxruntime", "openvino", "nncf", "ai_edge_litert") if installed(name)
    ]
    text = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and "amx_int8" in cpuinfo.read_text():
        text += (
            "\nThis processor has AMX, which the peers may use and qcore does not."
            " ONEDNN_MAX_CPU_ISA=AVX512_CORE_VNNI turns it off in OpenVINO."
        )
    return text


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder to calibrate on")
    parser.add_argument("models", type=Path, nargs="+", help="float models with one image input")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--avx2", action="store_true", help="cap qcore and OpenVINO to AVX2")
    parser.add_argument("--keep", type=Path, help="keep the int8 files here, and use those there")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()

    if arguments.avx2:
        if not installed("openvino"):
            parser.error("--avx2 needs OpenVINO, the only peer that can be capped")
        os.environ.update(QCORE_CPU="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    onnxruntime.set_default_logger_severity(3)
    logging.disable(logging.WARNING)
    print(describe_peers() + "\n")
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for source in arguments.models:
            for row in measure(source, arguments, folder):
                print_row(row, with_heading=not rows)
                rows.append(row)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2) + "\n")


if __name__ == "__main__":
    main()
