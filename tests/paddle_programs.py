"""Paddle inference models, written byte by byte, and one with every operator that qcore reads."""

import math
import struct

import numpy as np

CODES = {"int16": 1, "int32": 2, "int64": 3, "float32": 5, "int8": 21}
erf = np.vectorize(math.erf)


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """A protobuf field, repeated for a list."""
    if isinstance(value, list | tuple):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def parse(data):
    """The fields of a message that has only integers and nested parts: a list for each number."""
    fields, at = {}, 0

    def number():
        nonlocal at
        at += 1
        return data[at - 1] if data[at - 1] < 128 else data[at - 1] - 128 + (number() << 7)

    while at < len(data):
        key, value = number(), number()
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields.setdefault(key >> 3, []).append(value)
    return fields


def op_types(path):
    block = parse(parse(path.read_bytes())[1][0])
    return [parse(op)[3][0].decode() for op in block[4]]


def parameter_shapes(path):
    """Of a graph file's stored tensors, by name."""
    shapes = {}
    for variable in map(parse, parse(parse(path.read_bytes())[1][0])[3]):
        kind = parse(variable[2][0])
        if variable.get(3) == [1] and kind[1] == [7]:
            shapes[variable[1][0].decode()] = parse(parse(kind[3][0])[1][0])[2]
    return shapes


def describe(dtype, shape):
    return field(1, CODES[dtype]) + field(2, list(shape))


def record(array):
    description = describe(array.dtype.name, array.shape)
    return struct.pack("<IQIi", 0, 0, 0, len(description)) + description + array.tobytes()


def generate_weights(graph, folder):
    """A model in `folder`, from a graph file that came without its parameters."""
    random = np.random.default_rng(0)
    folder.mkdir()
    (folder / "__model__").write_bytes(graph.read_bytes())
    for name, shape in parameter_shapes(graph).items():
        spread = (2 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.05
        values = random.normal(name.endswith(("_scale", "_variance")), spread, shape)
        (folder / name).write_bytes(record(values.astype(np.float32)))
    return folder


def attribute(name, value):
    """A tuple is a list of 64-bit integers."""
    if isinstance(value, tuple):
        return field(1, name) + field(2, 11) + field(15, value)
    is_list = isinstance(value, list)
    kind = type(value[0] if value else 0) if is_list else type(value)
    scalars = {int: (0, 3), float: (1, 4), str: (2, 5), bool: (6, 10)}
    code, number = ({int: (3, 6), float: (4, 7)} if is_list else scalars)[kind]
    return field(1, name) + field(2, code) + field(number, value)


class Program:
    def __init__(self):
        self.variables, self.ops, self.parameters = [], [], {}
        self.n_inputs = self.n_outputs = 0
        for name, kind in ("feed", 9), ("fetch", 10):
            self.variables.append(field(1, name) + field(2, field(1, kind)) + field(3, 1))

    def declare(self, shape=(), dtype="float32", stored=False):
        name = f"v{len(self.variables)}"
        kind = field(1, 7) + field(3, field(1, describe(dtype, shape)))
        self.variables.append(field(1, name) + field(2, kind) + field(3, stored))
        return name

    def parameter(self, values, dtype="float32"):
        array = np.asarray(values, dtype)
        name = self.declare(array.shape, dtype, stored=True)
        self.parameters[name] = array
        return name

    def op(self, kind, inputs, outputs="Out", **attributes):
        """`inputs` may be just X. `outputs` are slots, or the names of slots for new variables."""
        inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
        if isinstance(outputs, str):
            outputs = {slot: self.declare() for slot in outputs.split()}
        self.ops.append(
            field(1, [field(1, slot) + field(2, names) for slot, names in inputs.items()])
            + field(2, [field(1, slot) + field(2, names) for slot, names in outputs.items()])
            + field(3, kind)
            + field(4, [attribute(*item) for item in attributes.items()])
        )
        return next(iter(outputs.values()))

    def feed(self, *shape):
        self.n_inputs += 1
        return self.op("feed", "feed", {"Out": self.declare(shape)}, col=self.n_inputs - 1)

    def fetch(self, name):
        self.n_outputs += 1
        self.op("fetch", name, {"Out": "fetch"}, col=self.n_outputs - 1)

    def save(self, folder, graph="model.pdmodel", parameters="model.pdiparams"):
        """Without a name for the parameters, each gets a file."""
        folder.mkdir(exist_ok=True)
        block = field(1, 0) + field(2, -1) + field(3, self.variables) + field(4, self.ops)
        (folder / graph).write_bytes(field(1, block))
        records = {name: record(array) for name, array in sorted(self.parameters.items())}
        files = {parameters: b"".join(records.values())} if parameters else records
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return folder


def windows(x, size, strides=(1, 1), pads=(0, 0, 0, 0), fill=0):
    """N, C, H, W, and the window's two axes. `pads` are top, bottom, left and right."""
    padded = np.pad(x, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))
    return view[:, :, :: strides[0], :: strides[1]]


def convolve(x, weights, **geometry):
    return np.einsum("nchwij,ocij->nohw", windows(x, weights.shape[2:], **geometry), weights)


def interpolate(x, rows, columns):
    for axis, places in (2, rows), (3, columns):
        known = np.arange(x.shape[axis])
        x = np.apply_along_axis(lambda line, p=places, k=known: np.interp(p, k, line), axis, x)
    return x


def layer_cases(p, v, x, random):
    w, deep, up = (random.normal(size=s) for s in [(3, 4, 3, 3), (4, 1, 3, 3), (4, 2, 2, 2)])
    matrix, small = random.normal(size=(192, 5)), random.normal(size=(8, 3))
    gain, shift, mean, variance = random.uniform(0.5, 2, (4, 4, 1, 1))

    def conv(kind, weights, **attributes):
        attributes = {"strides": [1, 1], "paddings": [0, 0], "groups": 1} | attributes
        inputs = {"Input": v, "Filter": p.parameter(weights)}
        return p.op(kind, inputs, "Output", dilations=[1, 1], **attributes)

    def pool(kind, size, **attributes):
        attributes = {"strides": [2, 2], "paddings": [0, 0]} | attributes
        return p.op("pool2d", v, pooling_type=kind, ksize=size, **attributes)

    yield conv("conv2d", w, paddings=[1, 0, 2, 1]), convolve(x, w, pads=(1, 0, 2, 1))
    same = conv("conv2d", w, strides=[2, 2], padding_algorithm="SAME")
    yield same, convolve(x, w, strides=(2, 2), pads=(0, 1, 0, 1))
    padded = windows(x, (3, 3), pads=(1, 1, 1, 1))
    yield (
        conv("depthwise_conv2d", deep, groups=4, paddings=[1, 1]),
        (padded * deep[:, None]).sum((4, 5)),
    )
    larger = np.einsum("nchw,coij->nohiwj", x, up).reshape(-1, 2, 12, 16)
    yield conv("conv2d_transpose", up, strides=[2, 2]), larger

    stats = {"Scale": gain, "Bias": shift, "Mean": mean, "Variance": variance}
    stats = {slot: p.parameter(values.ravel()) for slot, values in stats.items()}
    slots = {slot: p.declare() for slot in ["Y", "SavedMean", "SavedVariance"]}
    slots |= {"MeanOut": stats["Mean"], "VarianceOut": stats["Variance"]}
    normal = p.op("batch_norm", {"X": v} | stats, slots, epsilon=0.001, is_test=True)
    yield normal, (x - mean) / np.sqrt(variance + 0.001) * gain + shift

    yield (
        pool("max", [3, 3], ceil_mode=True),
        windows(x, (3, 3), (2, 2), (0, 1, 0, 1), -99).max((4, 5)),
    )
    cells = windows(x, (3, 3), (2, 2), (1, 1, 1, 1), np.nan)
    yield pool("avg", [3, 3], paddings=[1, 1]), np.nanmean(cells, (4, 5))
    yield pool("avg", [3, 3], paddings=[1, 1], exclusive=False), np.nansum(cells, (4, 5)) / 9
    yield pool("max", [7, 2]), windows(x, (6, 2), (2, 2)).max((4, 5))
    yield pool("avg", [2, 2], adaptive=True), windows(x, (3, 4), (3, 4)).mean((4, 5))
    yield pool("max", [0, 0], global_pooling=True), x.max((2, 3), keepdims=True)

    yield p.op("mul", {"X": v, "Y": p.parameter(matrix)}), x.reshape(-1, 192) @ matrix
    product = p.op("mul", {"X": v, "Y": p.parameter(matrix)})
    biased = p.op("elementwise_add", {"X": product, "Y": p.parameter(matrix[0])}, axis=1)
    yield biased, x.reshape(-1, 192) @ matrix + matrix[0]
    yield p.op("matmul", {"X": v, "Y": p.parameter(small)}, alpha=0.5), x @ small / 2
    yield p.op("matmul_v2", {"X": v, "Y": v}, trans_y=True), x @ x.swapaxes(2, 3)
    yield p.op("softmax", v, axis=1), np.exp(x) / np.exp(x).sum(1, keepdims=True)
    yield p.op("reduce_mean", v, dim=[1], keep_dim=True), x.mean(1, keepdims=True)
    yield p.op("reduce_max", v, dim=[2], keep_dim=False), x.max(2)
    yield p.op("reduce_sum", v, dim=[3], keep_dim=True), x.sum(3, keepdims=True)
    yield p.op("log_softmax", v, axis=3), x - np.log(np.exp(x).sum(3, keepdims=True))

    gains, shifts = random.uniform(0.5, 2, (2, 6, 8))
    lists = {"X": v, "Scale": p.parameter(gains.ravel()), "Bias": p.parameter(shifts.ravel())}
    centred = x - x.mean((2, 3), keepdims=True)
    yield (
        p.op("layer_norm", lists, "Y Mean Variance", begin_norm_axis=2, epsilon=0.001),
        centred / np.sqrt(x.var((2, 3), keepdims=True) + 0.001) * gains + shifts,
    )

    def resize(kind, **attributes):
        attributes = {"align_corners": False, "interp_method": kind.split("_")[0]} | attributes
        return p.op(kind, v, **attributes)

    doubled = x.repeat(2, 2).repeat(2, 3)
    yield resize("nearest_interp", scale=2.0), doubled
    yield resize("nearest_interp_v2", scale=[2.0, 2.0]), doubled
    corners = resize("bilinear_interp", out_h=9, out_w=5, align_corners=True)
    yield corners, interpolate(x, np.linspace(0, 5, 9), np.linspace(0, 7, 5))
    centres = resize("bilinear_interp_v2", scale=[2.0, 2.0], align_mode=0)
    yield centres, interpolate(x, np.arange(12) / 2 - 0.25, np.arange(16) / 2 - 0.25)


def pointwise_cases(p, v, x, random):
    channels = random.uniform(0.5, 2, (4, 1, 1))
    stored, sigmoid = p.parameter(channels.ravel()), 1 / (1 + np.exp(-x))

    yield p.op("relu", v), x.clip(0)
    yield p.op("relu6", v, threshold=6.0), x.clip(0, 6)
    yield p.op("clip", v, min=-1.0, max=2.0), x.clip(-1, 2)
    yield p.op("leaky_relu", v, alpha=0.1), np.maximum(x, x / 10)
    yield p.op("prelu", {"X": v, "Alpha": stored}, mode="channel"), np.where(x < 0, x * channels, x)
    yield p.op("hard_sigmoid", v, slope=0.25, offset=0.4), (x / 4 + 0.4).clip(0, 1)
    yield p.op("hard_swish", v, threshold=6.0, scale=6.0, offset=3.0), x * (x + 3).clip(0, 6) / 6
    yield p.op("sigmoid", v), sigmoid
    yield p.op("swish", v), x * sigmoid
    yield p.op("tanh", v), np.tanh(x)
    yield p.op("sqrt", p.op("exp", v)), np.exp(x / 2)
    yield p.op("elu", v, alpha=0.5), np.where(x < 0, np.expm1(x) / 2, x)
    yield p.op("gelu", v, approximate=False), x / 2 * (1 + erf(x / 2**0.5))
    yield p.op("mish", v, threshold=20.0), x * np.tanh(np.log1p(np.exp(x)))
    yield p.op("log", p.op("square", v)), np.log(x * x)
    yield p.op("pow", p.op("abs", v), factor=1.5), np.abs(x) ** 1.5
    yield p.op("sum", [v, p.op("tanh", v), v]), 2 * x + np.tanh(x)
    yield p.op("scale", v, scale=2.0, bias=1.0, bias_after_scale=False), 2 * (x + 1)
    yield p.op("dropout", v, dropout_prob=0.25, is_test=True), x * 0.75
    for name, function in {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "max": np.maximum,
        "min": np.minimum,
    }.items():
        yield p.op(f"elementwise_{name}", {"X": v, "Y": stored}, axis=1), function(x, channels)


def shape_cases(p, v, x, random):
    def move(kind, source=v, **attributes):
        return p.op(kind, source, "Out XShape", **attributes)

    yield move("transpose2", axis=[0, 2, 3, 1]), x.transpose(0, 2, 3, 1)
    yield move("reshape2", shape=[0, -1, 8]), x.reshape(-1, 24, 8)
    yield move("flatten_contiguous_range", start_axis=1, stop_axis=2), x.reshape(-1, 24, 8)
    wider = move("unsqueeze2", axes=[1, 5])
    yield move("squeeze2", wider, axes=[1, 2]), x[..., None]
    first, second = p.op(
        "split", v, {"Out": [p.declare(), p.declare()]}, axis=1, sections=[1, -1], num=0
    )
    yield p.op("concat", [second, first], axis=1), np.roll(x, -1, 1)
    bounds = {"axes": [2], "starts": [1], "infer_flags": [1]}
    yield p.op("slice", {"Input": v}, ends=[2], decrease_axis=[2], **bounds), x[:, :, 1]
    yield p.op("strided_slice", {"Input": v}, ends=[99], strides=[2], **bounds), x[:, :, 1::2]
    shuffled = x.reshape(-1, 2, 2, 6, 8).swapaxes(1, 2).reshape(x.shape)
    yield p.op("shuffle_channel", v, group=2), shuffled
    pixels = x.reshape(-1, 2, 2, 6, 8).transpose(0, 3, 1, 4, 2).reshape(-1, 1, 12, 16)
    yield p.op("pixel_shuffle", v, upscale_factor=2), pixels
    deep = move("unsqueeze2", axes=[2])
    deep = p.op("pad3d", deep, paddings=[1, 2, 3, 0, 0, 0], mode="reflect", data_format="NCDHW")
    yield move("squeeze2", deep, axes=[2]), np.pad(x, [(0, 0), (0, 0), (3, 0), (1, 2)], "reflect")
    inputs = {"Input": p.op("tanh", v), "ValueTensor": first}
    yield (
        p.op("set_value", inputs, axes=(1,), starts=(2,), ends=(3,), steps=(1,)),
        np.concatenate([np.tanh(x[:, :2]), x[:, :1], np.tanh(x[:, 3:])], 1),
    )

    shape = p.op("shape", {"Input": v}, {"Out": p.declare([4], "int32")})
    size = {"Out": p.declare([1], "int32")}
    batch = p.op("slice", {"Input": shape}, size, axes=[0], starts=[0], ends=[1], infer_flags=[1])
    x_and_y = {
        slot: p.op(
            "fill_constant", {}, {"Out": p.declare([1], "int32")}, dtype=2, shape=[1], value=n
        )
        for slot, n in {"X": 385.0, "Y": 2.0}.items()
    }
    rest = p.op("elementwise_floordiv", x_and_y, {"Out": p.declare([1], "int32")})
    yield (
        move("reshape2", {"X": v, "ShapeTensor": [batch, rest]}, shape=[-1, -1]),
        x.reshape(-1, 192),
    )


def arm_cases(p, v, x, random):
    """Paddle-Lite has no kernels for these on x86."""
    yield p.op("erf", v), erf(x)
    squares = np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)])
    sums = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    yield (
        p.op("lrn", v, "Out MidOut", n=3, k=1.5, alpha=0.1, beta=0.5),
        x / (1.5 + sums / 10) ** 0.5,
    )


def every_operator(part=0, n_parts=1, target="arm"):
    """A program, its input, and what NumPy makes of each output. A pipeline takes 16 at most."""
    random, program, expected = np.random.default_rng(0), Program(), []
    x = random.normal(0, 3, (1, 4, 6, 8)).astype(np.float32)
    source = program.feed(-1, 4, 6, 8)
    families = [layer_cases, pointwise_cases, shape_cases] + [arm_cases] * (target == "arm")
    cases = [case for family in families for case in family(program, source, x, random)]
    for name, result in cases[part::n_parts]:
        program.fetch(name)
        expected.append(result)
    return program, x, expected
