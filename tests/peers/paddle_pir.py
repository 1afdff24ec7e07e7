"""Checks qcore's reading of .json programs against Paddle 3. Needs paddlepaddle, ../shared/data,
and qcore on PATH.

    paddle_pir.py WORK_FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data" / "paddle"
WORK = Path(sys.argv[1])
sys.path.insert(0, str(ROOT / "tests"))

from pir_programs import generate_pir_weights  # noqa: E402


def halves_swapped(x):
    first, second = paddle.split(x, 2, axis=1)
    return paddle.concat([second, first], axis=1)


LAYERS = {
    "convolutions": nn.Sequential(
        nn.Conv2D(4, 8, 3, 2, 1),
        nn.BatchNorm2D(8),
        nn.PReLU(8),
        nn.Conv2DTranspose(8, 4, 3, 2, output_padding=1),
        nn.Conv2DTranspose(4, 4, 2, 2, groups=4),
    ),
    "dense": nn.Sequential(nn.Flatten(2), nn.LayerNorm(48), nn.Linear(48, 5), nn.Dropout(0.3)),
    "activations": lambda x: (
        F.relu6(x) + F.hardswish(x) + F.hardsigmoid(x) + F.silu(x) + F.swish(x) + F.mish(x)
    ),
    "slopes": lambda x: F.leaky_relu(x, 0.3) + F.elu(x, 0.5) + F.gelu(x, True) + F.log_softmax(x),
    "arithmetic": lambda x: paddle.maximum(x.clip(-1, 0.5), (2 - x) / (x.abs() ** 1.5 + 1)),
    "pools": lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True) + F.adaptive_avg_pool2d(x, (3, 4)),
    "resizes": lambda x: F.interpolate(
        F.interpolate(x, scale_factor=2), size=(7, 9), mode="bilinear", align_corners=True
    ),
    "fractions": lambda x: F.interpolate(x, scale_factor=0.7, mode="bilinear"),
    "computed size": lambda x: F.interpolate(x[:, :, ::2], paddle.shape(x)[2:], mode="bilinear"),
    "reductions": lambda x: x.mean([2, 3]) + x.sum([2, 3]) + x.max([2, 3]),
    "halves": halves_swapped,
    "sections": lambda x: paddle.split(x, [1, -1], axis=1)[1],
    "shuffles": lambda x: F.pixel_shuffle(F.channel_shuffle(x, 2), 2),
    "padding": lambda x: F.pad(x, [1, 2, 3, 0], mode="reflect"),
    "shapes": lambda x: x.reshape([paddle.shape(x)[0], -1, 8]).unsqueeze(1).transpose([0, 3, 1, 2]),
    "stack": lambda x: paddle.stack([x[:, 0], x[:, 2]], axis=-1),
    "classes": lambda x: x.argmax(1).cast("float32"),
}


class Function(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function, self.gain = function, self.create_parameter([1])

    def forward(self, x):
        return self.function(x * (self.gain + 2))


def compare(name, folder, shape):
    x = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    config = paddle.inference.Config(f"{folder}/inference.json", f"{folder}/inference.pdiparams")
    config.disable_glog_info()
    config.disable_mkldnn()
    engine = paddle.inference.create_predictor(config)
    (expected,) = (output.numpy() for output in engine.run([paddle.to_tensor(x)]))

    np.save(WORK / "x.npy", x)
    command = ["qcore", "run", folder, WORK / "x.npy", "-q", "-o", WORK / "out"]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        print(f"FAIL {name}: refused")
        return False
    actual = np.load(WORK / "out/output_0.npy")
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    passed = actual.shape == expected.shape and error < 1e-4
    print("ok  " if passed else "FAIL", f"{name}: {error:.1e}", flush=True)
    return passed


def models():
    yield "pplcnet_textline", DATA / "pplcnet_textline", (2, 3, 80, 160)
    for name, shape in ("ppocr_v5_det", (1, 3, 96, 160)), ("ppocr_v5_rec", (2, 3, 48, 160)):
        program = DATA / "graph-only" / name / "inference.json"
        yield name, generate_pir_weights(program, WORK / name), shape
    for name, layer in LAYERS.items():
        network = Function(layer)
        network.eval()
        specification = [paddle.static.InputSpec([None, 4, 6, 8], name="x")]
        paddle.jit.save(network, str(WORK / name / "inference"), specification)
        yield name, WORK / name, (2, 4, 6, 8)


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    verdicts = [compare(*model) for model in models()]
    sys.exit(0 if all(verdicts) else 1)
