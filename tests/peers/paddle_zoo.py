"""Saves PaddleClas's networks with generated weights, for the `zoo` checks of the two other
scripts. Needs paddlepaddle and paddleclas.

    paddle_zoo.py WORK_FOLDER [NAME...]
"""

import importlib.util
import sys
from pathlib import Path

# Loaded after Paddle 2.6, this crashes in the zlib that Paddle brings.
import sklearn.metrics  # noqa: F401

# isort: split
import paddle

# The package's own __init__ wants all that training and serving need.
sys.path += importlib.util.find_spec("paddleclas").submodule_search_locations

from ppcls.arch import backbone  # noqa: E402
from ppcls.utils import logger  # noqa: E402

NAMES = [
    "MobileNetV1_x0_25",
    "MobileNetV2_x0_25",
    "MobileNetV3_small_x0_35",
    "MobileNetV3_large_x0_35",
    "MobileNetV4_conv_small",
    "PPLCNet_x0_25",
    "PPLCNetV2_small",
    "PPHGNet_tiny",
    "PPHGNetV2_B0",
    "ShuffleNetV2_x0_25",
    "ShuffleNetV2_swish",
    "ESNet_x0_25",
    "GhostNet_x0_5",
    "EfficientNetB0",
    "MixNet_S",
    "ReXNet_1_0",
    "MobileNeXt_x1_0",
    "PeleeNet",
    "SqueezeNet1_1",
    "ResNet18_vd",
    "MobileViT_XXS",
]
SHAPE = [3, 224, 224]


def save(name, folder):
    paddle.seed(0)
    network = getattr(backbone, name)(class_num=10)
    for numbers in network.parameters():
        numbers.set_value(numbers + paddle.uniform(numbers.shape, min=0, max=0.01))
    # Without the statistics of real activations, the signal dies out before the last layer.
    for layer in network.sublayers():
        if hasattr(layer, "_momentum"):
            layer._momentum = 0.0
    with paddle.no_grad():
        network(paddle.uniform([4, *SHAPE]) * paddle.uniform([4, 3, 1, 1], min=0.3))
    network.eval()
    port = paddle.static.InputSpec([None, *SHAPE], name="x")
    paddle.jit.save(network, str(folder / name / "inference"), [port])


if __name__ == "__main__":
    logger.init_logger(log_level="ERROR")
    for chosen in sys.argv[2:] or NAMES:
        with paddle.utils.unique_name.guard():
            save(chosen, Path(sys.argv[1]) / "zoo")
