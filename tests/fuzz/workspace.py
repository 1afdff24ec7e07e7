"""The files that the targets expect in the folder that they run in."""

import numpy as np
import samples
from image.test_dataset import NAMES
from onnx.helper import make_node
from support import qcore, save_model

FILE_SEPARATOR = b"\n--next file--\n"


def ramp(*shape):
    """Not random: stored statistics hold a hash of the weights, and NumPy's streams can change."""
    return (np.arange(np.prod(shape), dtype=np.float32) % 7 / 8 - 0.375).reshape(shape)


def fill(folder):
    nodes = [
        make_node("Conv", ["x", "w1"], ["a"], "first", pads=[1] * 4),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "w2"], ["c"], "second", pads=[1] * 4, group=2),
        make_node("Add", ["b", "c"], ["d"]),
        make_node("GlobalAveragePool", ["d"], ["e"]),
        make_node("Flatten", ["e"], ["f"]),
        make_node("Gemm", ["f", "w3"], ["y"], "last", transB=1),
    ]
    weights = {"w1": ramp(2, 1, 3, 3), "w2": ramp(2, 1, 3, 3), "w3": ramp(3, 2)}
    save_model(folder / "net.onnx", nodes, {"x": ["n", 1, "h", "w"]}, ["y"], weights)
    np.save(folder / "x.npy", ramp(6, 1, 2, 2))
    qcore("calibrate", "net.onnx", "x.npy", "-o", "net.qcal", cwd=folder)

    for name in "float", "quant", "sub", "images", "labels", "masks":
        (folder / name).mkdir(exist_ok=True)
    for name in *NAMES, "images/input.jpg":
        samples.picture(0).save(folder / name, "JPEG")
    return folder
