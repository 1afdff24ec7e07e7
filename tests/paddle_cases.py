"""Seeded random ONNX models of the operators whose meaning differs between ONNX and Paddle."""

import numpy as np
from networks import Net, noise
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException
from support import ort_run

GRIDS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
ROUNDINGS = ["floor", "floor", "round_prefer_floor", "round_prefer_ceil", "ceil"]
SCALES = [0.25, 0.5, 0.5, 0.7, 1, 1.2, 1.5, 2, 2, 2, 3, 4]


def pair(random, least, most):
    first, second = random.integers(least, most + 1, 2).tolist()
    return [first, first if random.random() < 0.5 else second]


def padding(random, kernel):
    if random.random() < 0.2:
        return {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    begin, end = random.integers(0, kernel, (2, 2)).tolist()
    return {"pads": begin + (begin if random.random() < 0.6 else end)}


def pool(net, random):
    kernel = pair(random, 1, 4)
    attributes = {"strides": pair(random, 1, 3), "ceil_mode": int(random.integers(2))}
    attributes |= padding(random, kernel)
    # ONNX Runtime shifts the windows by a negative automatic padding, against the specification.
    if "auto_pad" in attributes:
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    op = random.choice(["MaxPool", "AveragePool", "AveragePool"])
    if op == "AveragePool":
        attributes["count_include_pad"] = int(random.integers(2))
    net.op(op, "x", kernel_shape=kernel, **attributes)


def resize(net, random):
    attributes = {
        "mode": random.choice(["linear", "nearest"]),
        "coordinate_transformation_mode": random.choice(GRIDS),
        "nearest_mode": random.choice(ROUNDINGS),
    }
    if random.random() < 0.5:
        net.op("Resize", "x", "", np.array([1, 1, *random.choice(SCALES, 2)]), **attributes)
    elif random.random() < 0.8:
        net.op("Resize", "x", "", "", [1, 4, *pair(random, 1, 24)], **attributes)
    else:
        attributes["keep_aspect_ratio_policy"] = random.choice(["not_larger", "not_smaller"])
        net.op("Resize", "x", "", "", pair(random, 4, 24), axes=[2, 3], **attributes)


def maybe_activate(net, x, random):
    activation = random.choice(["", "", "Relu", "Relu", "Clip", "LeakyRelu", "HardSwish"])
    if activation:
        net.op(activation, x, *([0.0, 6.0] if activation == "Clip" else []))


def maybe_bias(net, count, random):
    return [net.bias(count)] if random.random() < 0.5 else []


def transposed_convolution(net, random):
    kernel, strides, group = pair(random, 1, 4), pair(random, 1, 3), int(random.choice([1, 2, 4]))
    attributes = {"strides": strides, "dilations": pair(random, 1, 2), "group": group}
    if random.random() < 0.25:
        reach = (np.array(kernel) - 1) * attributes["dilations"] + 1
        natural = (np.array(net.size) - 1) * strides + reach
        attributes["output_shape"] = (natural + random.integers(-2, 3, 2)).tolist()
    else:
        attributes |= padding(random, kernel)
        attributes["output_padding"] = random.integers(0, strides).tolist()
    parameters = [net.weights(4, 4 // group, *kernel), *maybe_bias(net, 4, random)]
    maybe_activate(net, net.op("ConvTranspose", "x", *parameters, **attributes), random)


def layer(net, random):
    """A convolution or a matrix product, for the activations that Paddle-Lite fuses."""
    if random.random() < 0.6:
        kernel, group = pair(random, 1, 3), int(random.choice([1, 2, 4]))
        parameters = [net.weights(4, 4 // group, *kernel), *maybe_bias(net, 4, random)]
        attributes = {"strides": pair(random, 1, 2), "group": group} | padding(random, kernel)
        x = net.op("Conv", "x", *parameters, **attributes)
    else:
        x = net.op("Flatten", net.op("GlobalMaxPool", "x"), axis=1)
        x = net.op("MatMul", x, net.weights(4, 6))
        for bias in maybe_bias(net, 6, random):
            x = net.op("Add", x, bias)
    maybe_activate(net, x, random)


def cases(folder, kinds, count):
    """Yields a model's path, its kind of operator, an input and ONNX Runtime's output.
    A quarter of the models leave their height and width free."""
    seed = 0
    for index in range(count):
        kind, expected = kinds[index % len(kinds)], None
        while expected is None or expected.size == 0:
            seed += 1
            random = np.random.default_rng(seed)
            size = pair(random, 5, 15)
            net = Net(1, 4, *(size if random.random() < 0.75 else "hw"), seed=seed, opset=19)
            net.size = size
            kind(net, random)
            path, x = net.save_as(folder / f"case{index}.onnx"), noise(1, 4, *size, seed=seed)
            try:
                (expected,) = ort_run(path, x)
            except (Fail, InvalidArgument, RuntimeException):
                expected = None
        yield path, kind.__name__, x, expected
