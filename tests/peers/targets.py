"""Loads each export in the tool that it is meant for, and prints flips against float there.

    pip install numpy onnx onnxruntime openvino ncnn MNN && pip install --no-deps pnnx
    ./run shell python tests/peers/targets.py [--targets ncnn,MNN] [--images 1000] [MODEL...]

It needs ../shared/data. "In qcore" is what qcore's own run of the same platform predicts; for ncnn
and MNN that is without the gains, offsets and bias correction of the float model beside the table.
"""

import argparse
import importlib.metadata
import importlib.util
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
PRESETS = {
    "mobilenet_v2": "inception",
    "mobilenet_v1_025": "inception",
    "squeezenet_1_1": "imagenet",
}
NCNN_INT8_TAG = 0x000D4B38


def call(*words):
    result = subprocess.run([*map(str, words)], capture_output=True, text=True, errors="replace")
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


def export(path, *options):
    call("qcore", "quantize", "net.onnx", "--calibration", "net.qcal", "-o", path, *options)
    return path


def in_onnxruntime(path, images):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = "fused.onnx", 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    return [session.run(None, {name: x[None]})[0] for x in images]


def onnxruntime_target(options, images):
    import onnx

    scores = in_onnxruntime(export("out.onnx", *options), images)
    operators = [node.op_type for node in onnx.load("fused.onnx").graph.node]
    return scores, operators.count("QLinearConv") + operators.count("QGemm")


def openvino_target(options, images):
    import openvino

    model = openvino.Core().read_model(export("out.onnx", *options))
    model.reshape([1, *images.shape[1:]])
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.compile_model(model, "CPU", settings)
    layers = [op.get_rt_info() for op in compiled.get_runtime_model().get_ops()]
    integer = sum(
        layer["layerType"].astype(str) in ("Convolution", "FullyConnected")
        and layer["runtimePrecision"].astype(str) in ("u8", "i8")
        for layer in layers
    )
    return [compiled(x[None])[0] for x in images], integer


def apply_ncnn_table(stem, table_path):
    """Stands in for ncnn2int8, which no package has, and writes int8.param and int8.bin."""
    records = (line.split() for line in Path(table_path).read_text().splitlines())
    table = {key: np.array(values, np.float32) for key, *values in records}
    lines = Path(f"{stem}.param").read_text().splitlines()
    with open(f"{stem}.bin", "rb") as source, open("int8.bin", "wb") as target:
        for index, line in enumerate(lines):
            kind, name = (line.split() * 2)[:2]
            if kind not in ("Convolution", "ConvolutionDepthWise", "InnerProduct"):
                continue
            settings = dict(word.split("=") for word in line.split() if "=" in word)
            size, has_bias = ("2", "1") if kind == "InnerProduct" else ("6", "5")
            weights = np.frombuffer(source.read(4 + 4 * int(settings[size]))[4:], np.float32)
            bias = source.read(4 * int(settings["0"]) * int(settings.get(has_bias, 0)))
            scales = table[f"{name}_param_0"]
            steps = weights.reshape(len(scales), -1) * scales[:, None]
            assert abs(steps).max() < 127.01, f"{name} has another layer's scales"
            codes = np.trunc(steps + np.copysign(0.5, steps)).astype(np.int8).tobytes()
            target.write(struct.pack("<I", NCNN_INT8_TAG) + codes + bytes(-len(codes) % 4))
            target.write(bias + scales.tobytes() + table[name].tobytes())
            lines[index] += " 8=1" if kind == "ConvolutionDepthWise" else " 8=2"
        assert not source.read(), "a layer of another type has weights"
    Path("int8.param").write_text("\n".join(lines) + "\n")
    return len(table) // 2


def ncnn_target(options, images):
    import ncnn

    pnnx = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")
    table = *options, "--format", "ncnn-table", "--config-location", "net.table"
    export("float.onnx", *table)
    call(pnnx, "float.onnx", f"inputshape={[1, *images.shape[1:]]}".replace(" ", ""), "fp16=0")
    export("float.onnx", *table, "--options", "param=float.ncnn.param")
    integer = apply_ncnn_table("float.ncnn", "net.table")
    net, scores = ncnn.Net(), []
    net.opt.num_threads = 1
    net.opt.use_bf16_storage = net.opt.use_fp16_storage = False
    assert net.load_param("int8.param") == 0 and net.load_model("int8.bin") == 0
    for x in images:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(np.array(x)).clone())
            scores.append(np.array(extractor.extract("out0")[1]))
    return scores, integer


def mnn_convert(*options):
    # The mnnconvert command is this call, and a report to MNN's makers.
    call(sys.executable, "-c", "import sys, _tools; _tools.mnnconvert(sys.argv)", *options)


def mnn_target(options, images):
    import MNN

    converted = []
    for path in ("compression.json", "compression.bin"):
        export("float.onnx", *options, "--format", "mnn-compression", "--config-location", path)
        mnn_convert(
            *("-f", "ONNX", "--modelFile", "float.onnx", "--MNNModel", f"{path}.mnn"),
            *("--compressionParamsFile", path),
        )
        converted.append(Path(f"{path}.mnn").stat().st_size)
    assert converted[0] == converted[1] < Path("net.onnx").stat().st_size

    interpreter = MNN.Interpreter("compression.json.mnn")
    session = interpreter.createSession({"precision": "high", "numThread": 1})
    port, shape = interpreter.getSessionInput(session), (1, *images.shape[1:])
    interpreter.resizeTensor(port, shape)
    interpreter.resizeSession(session)
    output = interpreter.getSessionOutput(session)
    scores, kinds = [], []

    def on_host(array):
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    result = on_host(np.zeros(output.getShape(), np.float32))
    for x in images:
        port.copyFrom(on_host(np.array(x[None])))
        interpreter.runSession(session)
        output.copyToHostTensor(result)
        scores.append(np.array(result.getData()))

    def note(tensors, operator):
        kinds.append(operator.getType())
        return True

    interpreter.runSessionWithCallBackInfo(session, note, lambda *_: True)
    return scores, sum(kind.startswith("Conv") and "int8" in kind.lower() for kind in kinds)


# The package, the options of `qcore quantize`, and what loads its export.
TARGETS = [
    ("onnxruntime", "--platform onnxruntime", onnxruntime_target),
    ("onnxruntime", "--platform onnxruntime-avx2", onnxruntime_target),
    ("onnxruntime", "--platform tensorrt", onnxruntime_target),
    ("onnxruntime", "--weights-only int16", onnxruntime_target),
    ("onnxruntime", "--weights-only int8", onnxruntime_target),
    ("openvino", "--platform openvino", openvino_target),
    ("ncnn", "--platform ncnn", ncnn_target),
    ("MNN", "--platform mnn", mnn_target),
]
# MNN would average SqueezeNet's last layer in the coarse steps of its input.
EXTRAS = {"squeezenet_1_1": [("MNN", "--platform mnn --keep-float Conv_61", mnn_target)]}


def check_one_conv_in_mnn():
    """MNNConvert renames a tensor that is the graph's output."""
    import onnx

    text = "g (float[1, 8, 9, 9] x) => (float[1, 64, 7, 7] y) { y = Conv(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {text}')
    random = np.random.default_rng(0)
    weights, x = (random.standard_normal(s, np.float32) for s in [(64, 8, 3, 3), (4, 8, 9, 9)])
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "net.onnx")
    np.save("x.npy", x)
    call("qcore", "calibrate", "net.onnx", "x.npy", "-o", "net.qcal")
    outputs, integer = mnn_target([], x)
    expected = np.ravel(in_onnxruntime("net.onnx", x))
    assert integer == 1
    assert abs(np.ravel(outputs) - expected).max() < 0.03 * abs(expected).max()


def top_classes(scores):
    return np.array([np.argmax(row) for row in scores])


def measure(model, packages, count):
    Path("net.onnx").write_bytes((DATA / "models" / f"{model}.onnx").read_bytes())
    preset = "--preset", PRESETS[model]
    call("qcore", "calibrate", "net.onnx", DATA / "images/calib", *preset, "-o", "net.qcal")
    photos = DATA / "images/eval.txt", "--num-buffers", count
    call("qcore", "preprocess", "net.onnx", *photos, *preset, "-o", "images.npy")
    images = np.load("images.npy", mmap_mode="r")
    reference = top_classes(in_onnxruntime("net.onnx", images))

    for package, options, run in TARGETS + EXTRAS.get(model, []):
        if package not in packages:
            continue
        scores, integer = run(options.split(), images)
        own = export("own.onnx", *options.split())
        call("qcore", "run", own, "images.npy", "--threads", 1, "-o", ".")
        there, here = (
            100 * np.mean(top_classes(s) != reference) for s in (scores, np.load("output_0.npy"))
        )
        version = importlib.metadata.version(package)
        cells = model, options, f"{package} {version}", integer, f"{there:.1f}", f"{here:.1f}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(PRESETS))
    parser.add_argument("--targets", default=",".join({package for package, *_ in TARGETS}))
    parser.add_argument("--images", type=int, default=1000)
    options = parser.parse_args()

    packages = options.targets.split(",")

    print("| Model | Options | Loaded by | Layers in int8 | Flips, % | In qcore |")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if "MNN" in packages:
            check_one_conv_in_mnn()
        for model in options.models:
            measure(model, packages, options.images)


if __name__ == "__main__":
    main()
