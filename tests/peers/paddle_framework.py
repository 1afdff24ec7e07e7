"""Checks qcore against real Paddle. Needs paddlepaddle, onnxruntime, ../shared/data, and qcore on
PATH. Paddle's own quantization, in `markings`, `thresholds` and `zoo`, needs version 2.6.

    paddle_framework.py WORK_FOLDER [floats] [markings] [thresholds] [accuracy] [zoo]

`zoo` takes each model in WORK_FOLDER/zoo, such as those of paddle_zoo.py.
"""

import contextlib
import io
import logging
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import paddle
from paddle.static.quantization import PostTrainingQuantization

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
WORK = Path(sys.argv[1])
sys.path.insert(0, str(ROOT / "tests"))

from paddle_programs import every_operator, generate_weights  # noqa: E402

MOBILENET = DATA / "models/mobilenet_v2.onnx"
SHUFFLENET = DATA / "paddle/shufflenet_v2"
CLASSIFIER = DATA / "paddle/ppocr_v2_cls"
CALIBRATION, EVALUATION = DATA / "images/calib", DATA / "images/eval.txt"
LAYERS = ["conv2d", "depthwise_conv2d", "mul", "matmul", "matmul_v2"]
failures = []


def report(name, value, passed=True):
    print(f"{'ok  ' if passed else 'FAIL'} {name}: {value}", flush=True)
    failures.extend([] if passed else [name])


def qcore(*words):
    subprocess.run(["qcore", *map(str, words), "-q"], check=True, stdout=subprocess.DEVNULL)


def qcore_run(model, x):
    np.save(WORK / "x.npy", x)
    for old in WORK.glob("out/*"):
        old.unlink()
    qcore("run", model, WORK / "x.npy", "-o", WORK / "out")
    return [np.load(WORK / f"out/output_{i}.npy") for i in range(len(list(WORK.glob("out/*"))))]


def preprocess(model, images, *options):
    qcore("preprocess", model, images, "-o", WORK / "images.npy", *options)
    return np.load(WORK / "images.npy")


def predictor(folder, optimize=False):
    """Paddle Inference, as a function from a batch to the outputs."""
    graph = next(folder.glob("*.pdmodel"), None)
    files = [graph, graph.with_suffix(".pdiparams")] if graph else [folder]
    config = paddle.inference.Config(*map(str, files))
    config.disable_glog_info()
    config.switch_ir_optim(optimize)
    engine = paddle.inference.create_predictor(config)

    def run(x):
        engine.get_input_handle(engine.get_input_names()[0]).copy_from_cpu(x)
        engine.run()
        return [engine.get_output_handle(name).copy_to_cpu() for name in engine.get_output_names()]

    return run


def difference(actual, expected):
    pairs = zip(actual, expected, strict=True)
    return max(np.abs(a.reshape(b.shape) - b).max() / np.abs(b).max() for a, b in pairs)


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def check_float(model, x):
    expected = predictor(model)(x)
    error = difference(qcore_run(model, x), expected)
    report(f"import of {model.name} at {x.shape}", f"{error:.1e}", error < 1e-4)
    qcore("convert", model, "--format", "paddle", "-o", WORK / "again")
    error = difference(predictor(WORK / "again")(x), expected)
    report("  and its export", f"{error:.1e}", error < 1e-4)
    return expected


def floats():
    parts = [every_operator(part, 5) for part in range(5)]
    cases = [(p.save(WORK / f"operators-{i}"), x) for i, (p, x, _) in enumerate(parts)]
    cases += [(SHUFFLENET, noise(2, 3, 224, 224))]
    cases += [(CLASSIFIER, noise(2, 3, *size)) for size in [(48, 192), (32, 100)]]
    cases += [(DATA / "paddle/mtcnn_pnet", noise(2, 3, *size)) for size in [(12, 12), (61, 80)]]
    cases += [(DATA / "paddle/mtcnn_onet", noise(2, 3, 48, 48))]
    for graph in DATA.glob("paddle/graph-only/*/__model__"):
        folder = WORK / graph.parent.name
        cases += [
            (folder if folder.exists() else generate_weights(graph, folder), noise(1, 3, 224, 224))
        ]
    for model, x in cases:
        check_float(model, x)


def calibrate(folder, x, output, **options):
    """Paddle's own quantization, in batches of ten."""
    graph = next(folder.glob("*.pdmodel"))
    name = load(graph)[1][0]
    with paddle.static.program_guard(paddle.static.Program()):
        port = paddle.static.data(name, [-1, *x.shape[1:]])

    class Images(paddle.io.Dataset):
        def __len__(self):
            return len(x)

        def __getitem__(self, index):
            return x[index]

    loader = paddle.io.DataLoader(
        Images(), [port], paddle.CPUPlace(), return_list=False, batch_size=10
    )
    names = {"model_filename": graph.name, "params_filename": graph.stem + ".pdiparams"}
    options = {"quantizable_op_type": LAYERS} | options
    with (
        paddle.static.scope_guard(paddle.static.Scope()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        job = PostTrainingQuantization(
            paddle.static.Executor(), str(folder), data_loader=loader, **names, **options
        )
        job.quantize()
        job.save_quantized_model(str(output))
    return output


def load(graph):
    return paddle.static.load_inference_model(str(graph.with_suffix("")), paddle.static.Executor())


def read_thresholds(folder):
    ops = load(folder / "model.pdmodel")[0].global_block().ops
    scope = paddle.static.global_scope()
    return {
        op.input("X")[0]: np.array(scope.find_var(op.input("InScale")[0]).get_tensor()).item()
        for op in ops
        if op.type == "fake_quantize_range_abs_max"
    }


def simulate(model, x):
    """What qcore imports, run in float as Paddle does. qcore's kernels also round the biases."""
    qcore("convert", model, "-o", WORK / "imported.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(WORK / "imported.onnx", options)
    return session.run(None, {session.get_inputs()[0].name: x})


def typical_difference(actual, expected):
    """Of the median sample: in a few, a float's last bit tips a rounding, and that spreads."""
    samples = [[[y[i] for y in side] for side in (actual, expected)] for i in range(len(actual[0]))]
    return np.median([difference(*sample) for sample in samples])


def report_marking(name, model, x, optimize=False):
    expected = predictor(model, optimize)(x)
    error = typical_difference(simulate(model, x), expected)
    integers = difference(qcore_run(model, x), expected)
    report(name, f"{error:.1e}, and {integers:.1e} on integer kernels", error < 1e-4)


def build_blocks():
    """A shallow network with the parts of MobileNetV3 and of the OCR detector."""
    nn = paddle.nn

    class Blocks(nn.Layer):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.Hardswish())
            self.deep = nn.Sequential(nn.Conv2D(8, 8, 3, 1, 1, groups=8), nn.ReLU())
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(8, 8, 1), nn.Hardsigmoid())
            self.map = nn.Sequential(nn.Conv2DTranspose(16, 2, 2, 2), nn.Sigmoid())
            self.head = nn.Sequential(nn.MaxPool2D(2), nn.Flatten(), nn.Linear(128, 5))

        def forward(self, x):
            x = self.stem(x)
            y = self.deep(x)
            y = x + y * self.gate(y)
            return self.map(paddle.concat([x, y], 1)), self.head(y)

    paddle.seed(0)
    return Blocks()


def save_blocks(x):
    """In float, and in both markings after quantization-aware training."""
    paddle.disable_static()
    ports = [paddle.static.InputSpec([None, *x.shape[1:]], name="x")]
    paddle.jit.save(build_blocks(), str(WORK / "blocks/model"), ports)
    for onnx_format in False, True:
        network = build_blocks()
        trainer = paddle.quantization.ImperativeQuantAware(
            weight_quantize_type="channel_wise_abs_max", onnx_format=onnx_format
        )
        trainer.quantize(network)
        network(paddle.to_tensor(x))
        trainer.save_quantized_model(network, str(WORK / f"trained-{onnx_format}/model"), ports)
    paddle.enable_static()


def markings():
    small = noise(20, 3, 16, 16)
    save_blocks(small)
    for onnx_format in False, True:
        name = f"trained-{onnx_format}"
        report_marking(f"import of blocks, trained, onnx_format={onnx_format}", WORK / name, small)
    for model, x in (WORK / "blocks", small), (DATA / "paddle/mtcnn_onet", noise(20, 3, 48, 48)):
        for name, options in {
            "fake_quantize": {},
            "fake_quantize, per tensor": {"weight_quantize_type": "abs_max"},
            "fake_quantize, every operator": {"quantizable_op_type": []},
            "quantize_linear": {"onnx_format": True},
            "quantize_linear, every operator": {"onnx_format": True, "quantizable_op_type": []},
        }.items():
            theirs = calibrate(model, x, WORK / name, algo="abs_max", **options)
            report_marking(f"import of {model.name}, {name}", theirs, x)
        for platform in "paddle", ROOT / "pipelines/paddle-operators.ini":
            for marking in "onnx-format=false", "onnx-format=true":
                ours = quantize(model, x, "--platform", platform, "--options", marking)
                name = f"export of {model.name}, {Path(platform).name}, {marking}"
                report_marking(name, ours, x)
                report_marking("  with Paddle's passes", ours, x, optimize=True)


def quantize(model, x, *options):
    np.save(WORK / "x.npy", x)
    qcore("quantize", model, WORK / "x.npy", "--format", "paddle", "-o", WORK / "ours", *options)
    return WORK / "ours"


def distance(actual, expected):
    return np.linalg.norm(actual[0] - expected[0]) / np.linalg.norm(expected[0])


def zoo():
    """Deep networks amplify any tipped rounding, so two runs of a quantized one are held only to
    lie about as near each other as to the float one."""
    x = preprocess(MOBILENET, DATA / "images/objects", "--num-buffers", 2, "--preset", "inception")
    for model in sorted(WORK.glob("zoo/*")):
        expected = check_float(model, x)
        for name, quantized in {
            "qcore's": quantize(model, x),
            "Paddle's fake_quantize": calibrate(model, x, WORK / "old", algo="abs_max"),
            "Paddle's quantize_linear": calibrate(
                model, x, WORK / "new", algo="abs_max", onnx_format=True, quantizable_op_type=[]
            ),
        }.items():
            theirs = predictor(quantized)(x)
            apart, loss = distance(qcore_run(quantized, x), theirs), distance(theirs, expected)
            report(f"  {name}", f"{apart:.1e} apart, {loss:.1e} from float", apart < 1.5 * loss)


def thresholds():
    qcore("convert", MOBILENET, "--format", "paddle", "-o", WORK / "float")
    x = preprocess(MOBILENET, CALIBRATION, "--preset", "inception")
    qcore("calibrate", MOBILENET, WORK / "images.npy", "-o", WORK / "saved.qcal")
    for method, algo in {
        "kl-paddle": "KL",
        "hist": "hist",
        "avg": "avg",
        "abs-max": "abs_max",
    }.items():
        theirs = read_thresholds(calibrate(WORK / "float", x, WORK / f"paddle-{algo}", algo=algo))
        options = ["--method", method, "--format", "paddle", "-o", WORK / method]
        qcore("quantize", MOBILENET, "--calibration", WORK / "saved.qcal", *options)
        ours = read_thresholds(WORK / method)
        errors = np.array([abs(ours[name] / value - 1) for name, value in theirs.items()])
        close = errors <= 0.02
        text = f"{close.sum()} of {len(close)} within 2%, at most {errors.max():.2%}"
        report(f"{method} against {algo}", text, close.mean() >= 0.95)


def classify(folder, x):
    run = predictor(folder)
    return np.concatenate([run(x[i : i + 4])[0].argmax(1) for i in range(0, len(x), 4)])


def accuracy():
    labels = np.array([int(line.split()[-1]) for line in EVALUATION.read_text().splitlines()])
    for model, preset, methods in [
        (MOBILENET, "inception", {"auto": 4.5, "kl-paddle": 100}),
        (SHUFFLENET, "imagenet", {"auto": 5}),
    ]:
        x = preprocess(model, EVALUATION, "--preset", preset)
        reference = qcore_run(model, x)[0].argmax(1)
        for method, limit in methods.items():
            output = WORK / f"{model.stem}-{method}"
            options = [] if method == "auto" else ["--method", method]
            qcore(
                "quantize",
                model,
                CALIBRATION,
                "--preset",
                preset,
                "--format",
                "paddle",
                "-o",
                output,
                *options,
            )
            classes = classify(output, x)
            flips, top1 = 100 * np.mean(classes != reference), 100 * np.mean(classes == labels)
            report(output.name, f"{flips:.1f}% flips, top-1 {top1:.1f}", flips <= limit)


if __name__ == "__main__":
    paddle.enable_static()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    WORK.mkdir(exist_ok=True)
    print("Paddle", paddle.__version__)
    checks = {check.__name__: check for check in [floats, markings, thresholds, accuracy, zoo]}
    for chosen in sys.argv[2:] or checks:
        checks[chosen]()
    sys.exit(1 if failures else 0)
