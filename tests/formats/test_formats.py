"""Formats that hold scales. tests/peers/targets.py loads them in their targets."""

import json
import struct
from pathlib import Path

import library
import numpy as np
import onnx
import pytest
from exports import HERE, SAMPLES, branching_net, constants, key_file, one_conv, port, ports, row
from google.protobuf import empty_pb2, unknown_fields
from library import QCore
from networks import Net, noise
from support import ort_run, relative_error

SCALE_FORMATS = ["tensorrt-cache", "ncnn-table", "mnn-scales", "mnn-compression", "ppq-json"]

# What pnnx makes of the branching network: other names, and the two branches in the other order.
PARAM = """7767517
13 15
Input                in0        0 1 in0
Convolution          convrelu_0 1 1 in0 1 0=8 1=3 5=1 6=216 9=1
Split                split_0    1 2 1 2 3
ConvolutionDepthWise convdw_0   1 1 3 4 0=8 1=3 -23310=2,0.0,6.0 5=1 6=72 7=8 9=3
Convolution          conv_1     1 1 4 5 0=8 1=1 5=1 6=64
BinaryOp             add_0      2 1 5 2 6 0=0
Pooling              maxpool_0  1 1 6 7 0=0 1=2 2=2
Split                split_1    1 2 7 8 9
ConvolutionDepthWise convdw_1   1 1 8 10 0=4 1=3 5=1 6=144 7=2
Convolution          convrelu_1 1 1 9 11 0=4 1=1 5=1 6=32 9=1
Concat               cat_0      2 1 11 10 12 0=0
Convolution          conv_2     1 1 12 13 0=16 1=1 5=1 6=128
InnerProduct         linear_0   1 1 13 out0 0=5 1=1 2=80
"""


def quantized(platform, net=None, samples=SAMPLES):
    return library.quantize(net or branching_net(), samples, platform=platform, method="minmax")


def write(model, format, path="out", config=None, **options):
    exporter = QCore.Exporter.find(format, None)
    for key, value in options.items():
        exporter.set_option(key, value)
    exporter.write(model, path, config)
    return Path(config or path)


def read_table(path):
    records = (line.split(" ") for line in path.read_text().splitlines())
    return {key: np.array(values, float) for key, *values, _ in records}


def ncnn_table(param, model=None):
    Path("net.param").write_bytes(param.encode())
    return read_table(write(model or quantized("ncnn"), "ncnn-table", param="net.param"))


def test_a_tensorrt_cache_has_the_bits_of_each_scale():
    model = quantized("tensorrt", one_conv([[2]]), row(-1, 0.5))

    assert write(model, "tensorrt-cache").read_text() == (
        "TRT-8601-EntropyCalibration2\nx: 3c010204\n"
    )
    header = "TRT-100300-MinMaxCalibration"
    assert write(model, "tensorrt-cache", header=header).read_text().splitlines()[0] == header
    with pytest.raises(library.Error, match="'header' is '8601'"):
        write(model, "tensorrt-cache", header="8601")


def test_a_cache_has_each_tensor_once_with_the_scale_of_the_qdq_file():
    model = quantized("tensorrt")
    lines = write(model, "tensorrt-cache").read_text().splitlines()[1:]
    cache = dict(line.rsplit(": ", 1) for line in lines)
    stored = constants(library.save(model, "out.onnx"))
    nodes = onnx.load("out.onnx").graph.node
    quantizers = [n for n in nodes if n.op_type == "QuantizeLinear" and n.input[0] not in stored]

    assert len(cache) == len(lines) >= len(quantizers) > 8
    for node in quantizers:
        assert cache[node.input[0]] == struct.pack(">f", stored[node.input[1]]).hex()


def test_an_ncnn_table_has_reciprocals_and_warns_without_a_param_file():
    exporter, warnings = QCore.Exporter.find(None, "net.table"), []
    exporter.connect("warning", lambda _, text: warnings.append(text))
    exporter.write(quantized("ncnn", one_conv([[0.5], [-4]]), row(-2, 1)), "net.table", None)

    assert Path("net.table").read_text() == "conv_param_0 254 31.75 \nconv 63.5 \n"
    assert ["pnnx" in text for text in warnings] == [True]


def test_ncnn_keys_come_from_the_param_file():
    table = ncnn_table(PARAM)
    weights = {name: abs(a) for name, a in constants("net.onnx").items()}
    nodes = {node.name: node for node in onnx.load("net.onnx").graph.node}
    layers = {
        "convrelu_0": ("stem", 8, 31),
        "convdw_0": ("depthwise", 8, 127),
        "conv_1": ("project", 8, 127),
        "convrelu_1": ("left", 4, 127),
        "convdw_1": ("grouped", 2, 127),
        "conv_2": ("mix", 16, 127),
        "linear_0": ("dense", 5, 127),
    }

    assert list(table) == [f"{key}_param_0" for key in layers] + list(layers)
    for key, (node, count, top) in layers.items():
        largest = weights[nodes[node].input[1]].reshape(count, -1).max(1)
        np.testing.assert_allclose(table[f"{key}_param_0"], top / largest, rtol=1e-6)
    assert table["convrelu_0"] == pytest.approx(127 / abs(SAMPLES).max())


def test_layers_of_one_size_are_told_apart_by_what_they_follow():
    net = Net("N", 3, 12, 12)
    first, second = net.conv("x", 3, 4, name="a"), net.conv("x", 3, 4, 3, name="b")
    net.op("Add", net.conv(first, 4, 4, name="after_a"), net.conv(second, 4, 4, name="after_b"))
    model = quantized("ncnn", net.save(HERE))
    table = ncnn_table(
        "7767517\n5 5\nInput in0 0 1 in0\n"
        "Convolution c0 1 1 in0 1 0=4 6=108\nConvolution c1 1 1 1 2 0=4 6=16\n"
        "Convolution c2 1 1 in0 3 0=4 6=12\nConvolution c3 1 1 3 4 0=4 6=16\n",
        model,
    )

    for key, node in [("c1", "after_b"), ("c3", "after_a")]:
        assert 1 / table[f"{key}_param_0"] == pytest.approx(
            port(model, node, "weight").get_scales()
        )


def test_a_param_file_as_people_save_it():
    clean = ncnn_table(PARAM)
    for text in ["\ufeff" + PARAM, PARAM.replace("\n", "\r\n\r\n"), PARAM.replace(" ", "\t")]:
        np.testing.assert_equal(ncnn_table(text), clean)


@pytest.mark.parametrize(
    ("param", "message"),
    [
        ("", "not an ncnn .param file"),
        (PARAM[8:], "not an ncnn .param file"),
        (PARAM.replace("1 1 4 5", "1 99 4 5"), "line 7"),
        (PARAM.replace("6=64", "6=65"), "no layer for node 'project'"),
        (PARAM[: PARAM.index("InnerProduct")], "no layer for node 'dense'"),
        ("7767517\n1 1\nnn.Conv2d conv 1 1 0 1 bias=True\n", "none of the layers.*ncnn.param"),
        (PARAM.replace("conv_1", "conv_param_1"), "cannot read 'conv_param_1'"),
    ],
)
def test_a_param_file_that_does_not_fit(param, message):
    with pytest.raises(library.Error, match=message) as caught:
        ncnn_table(param)
    assert "param" in caught.value.message
    assert not Path("out").exists()


CONV_LINE = "Convolution conv 1 1 in0 1 0=4 6=12"
FACTOR_LINES = {
    "channels": "MemoryData m 0 1 m 0=4\nReshape r 1 1 m f\nBinaryOp factor 2 1 1 f 2 0=2",
    "scalar": "BinaryOp factor 1 1 1 2 0=3 1=1 2=0.25",
    "behind an offset": "BinaryOp add 1 1 1 a 1=1 2=1\nBinaryOp factor 1 1 a 2 0=2 1=1 2=4",
    "normalisation": "BatchNorm factor 1 1 1 2 0=4",
}


def scaled_conv(factor):
    net = Net("N", 3, 12, 12)
    net.op("Relu", net.op("Mul", net.conv("x", 3, 4, name="scaled"), factor))
    return quantized("ncnn", net.save(HERE))


def param_of(*lines):
    return "\n".join(["7767517", "9 9", "Input in0 0 1 in0", *lines])


@pytest.mark.parametrize("form", FACTOR_LINES)
def test_a_factor_that_only_qcore_folds_is_refused(form):
    model = scaled_conv(np.reshape([0.05, 1, 2, 4], (4, 1, 1)))
    with pytest.raises(library.Error, match="'factor' applies.*'scaled'.*qcore convert"):
        ncnn_table(param_of(CONV_LINE, FACTOR_LINES[form]), model)
    assert "conv" in ncnn_table(param_of(CONV_LINE + " 9=1", FACTOR_LINES[form]), model)


def test_a_factor_that_neither_folds_is_taken():
    model = scaled_conv(noise(12, 12))
    assert "conv" in ncnn_table(param_of(CONV_LINE, FACTOR_LINES["channels"]), model)


def test_layers_that_ncnn2int8_quantizes_by_itself_are_named():
    exporter, warnings = QCore.Exporter.find("ncnn-table", None), []
    exporter.connect("warning", lambda _, text: warnings.append(text))
    Path("net.param").write_text(PARAM + "Gemm gemm_0 1 1 out0 out1 5=1")
    exporter.set_option("param", "net.param")
    exporter.write(quantized("ncnn"), "out", None)

    assert ["Gemm 'gemm_0'" in text for text in warnings] == [True]


def test_a_layer_that_is_kept_float_has_neither_record():
    model = library.quantize(branching_net(), SAMPLES, platform="ncnn", keep_float="project")

    assert [key for key in ncnn_table(PARAM, model) if key.startswith("conv_")] == [
        "conv_2_param_0",
        "conv_2",
    ]


def test_the_param_file_is_never_overwritten():
    Path("net.param").write_text(PARAM)
    with pytest.raises(library.Error, match="also an input"):
        write(quantized("ncnn"), "ncnn-table", "./net.param", param="net.param")
    assert Path("net.param").read_text() == PARAM


def test_mnn_scales_name_each_operator_after_its_fused_output():
    model = quantized("mnn")
    operators = {op["name"]: op for op in json.loads(write(model, "mnn-scales").read_text())}

    assert list(operators)[:3] == ["stem_relu", "clip", "project"]
    assert operators["stem_relu"]["inputs"][0]["scales"] == [
        pytest.approx(abs(SAMPLES).max() / 127)
    ]
    assert operators["project"]["inputs"] == operators["clip"]["outputs"]
    assert all(op["outputs"][0]["zeropoint"] == [0] for op in operators.values())


def fields(data):
    """A protobuf message with no schema: lists of values by field number."""
    found = {}
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data)):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def test_mnn_compression_as_json_or_binary_by_the_files_name():
    model = quantized("mnn", one_conv([[0.5], [-4]]), row(-2, 1))
    pipeline = json.loads(write(model, "mnn-compression", "out.json").read_text())
    layer, renamed = pipeline["algo"][0]["quant_params"]["layer"]

    assert layer["input"][0]["scales"] == pytest.approx([2 / 127])
    assert layer["weight"][0]["scales"] == pytest.approx([0.5 / 127, 4 / 127])
    assert layer["output"] == [
        {"name": "conv", "bits": 8, "scales": pytest.approx([8 / 127])}
        | {"zero_point": 0, "clamp_min": -127, "clamp_max": 127}
    ]
    assert renamed["output"][0]["name"] == "conv__before_tr"
    message = fields(write(model, "mnn-compression", "out.bin").read_bytes())
    for number in (2, 2, 4, 3):
        message = fields(message[number][0])
    scale = int(np.float32(8 / 127).view(np.uint32))
    assert message == {1: [b"conv"], 2: [8], 3: [scale], 4: [0], 5: [2**64 - 127], 6: [127]}


@pytest.mark.parametrize(("outputs", "names"), [(255, ["conv", "dense"]), (256, ["conv"])])
def test_a_matrix_that_mnnconvert_would_corrupt_is_left_out(outputs, names):
    net = Net("N", 3, 12, 12)
    flat = net.op("Flatten", net.op("GlobalMaxPool", net.conv("x", 3, 256, name="conv")))
    net.op("Gemm", flat, net.weights(outputs, 256), transB=1, name="dense")
    exporter, warnings = QCore.Exporter.find("mnn-compression", None), []
    exporter.connect("warning", lambda _, text: warnings.append(text))
    exporter.write(quantized("mnn", net.save(HERE)), "out.json", None)
    layers = json.loads(Path("out.json").read_text())["algo"][0]["quant_params"]["layer"]

    assert [layer["output"][0]["name"] for layer in layers] == names
    assert ["'dense'" in text for text in warnings] == [True] * (2 - len(names))


@pytest.mark.parametrize("platform", ["onnxruntime", "ncnn"])
def test_ppq_json_leads_from_each_port_to_its_scale(platform):
    model = quantized(platform)
    root = json.loads(write(model, "ppq-json").read_text())
    states = set()

    assert list(root) == ["configs", "dispatchings", "values"]
    assert (
        root["dispatchings"]["stem"]
        == {"onnxruntime": "ONNXRUNTIME", "ncnn": "NCNN_INT8"}[platform]
    )
    for (node, tensor), config in ports(model).items():
        if not config.get_scales():
            continue
        entry = root["configs"][node][tensor]
        value = root["values"][str(entry["dominator"])]
        assert list(np.ravel(value["scale"])) == config.get_scales()
        assert list(np.ravel(value["zero_point"])) == config.get_zero_points()
        assert entry["policy"]["PER_CHANNEL"] == isinstance(value["scale"], list)
        assert (entry["quant_min"], entry["quant_max"]) == (config.props.min, config.props.max)
        states.add(entry["state"])
    assert states >= {"ACTIVATED", "OVERLAPPED", "BAKED"}


def test_onnx_float_is_the_network_as_it_was():
    path = write(quantized("onnxruntime"), "onnx-float")

    assert not any("uantize" in node.op_type for node in onnx.load(path).graph.node)
    assert relative_error(ort_run(path, SAMPLES)[0], ort_run("net.onnx", SAMPLES)[0]) < 1e-6


@pytest.mark.parametrize("format", SCALE_FORMATS)
def test_with_a_config_location_the_float_model_is_written_too(format):
    model = quantized(QCore.Exporter.find(format, None).get_platform())

    assert (
        write(model, format, "both.onnx", "both").read_bytes() == write(model, format).read_bytes()
    )
    assert Path("both.onnx").read_bytes() == write(model, "onnx-float").read_bytes()
    with pytest.raises(library.Error, match="missing/out.onnx"):
        write(model, format, "missing/out.onnx", "lonely")
    assert not Path("lonely").exists()


def relu_net():
    net = Net(None, 3, 9, 9)
    y = net.op("Clip", net.conv("x", 3, 8), 0.0, 2.0)
    y = net.op("Relu", net.conv(y, 8, 8, 3, group=8, pads=[0, 1, 2, 1], strides=[2, 1]))
    unbiased = net.op("Conv", y, net.weights(4, 8, 1, 1))
    summed = net.op("Relu", net.op("Add", unbiased, net.conv(y, 8, 4, 5)))
    net.conv(summed, 4, 2)
    return net.save(HERE)


def test_the_float_model_for_ncnn_uses_the_negative_levels_too():
    net, samples = relu_net(), noise(16, 3, 9, 9)
    model = library.quantize(net, samples, platform="ncnn")
    table = read_table(write(model, "ncnn-table", "float.onnx", "net.table"))

    # Only the weights' rounding sets the two apart.
    assert relative_error(ort_run("float.onnx", samples)[0], ort_run(net, samples)[0]) < 0.03
    written, stored = onnx.load("float.onnx"), constants("float.onnx")
    convs = [node for node in written.graph.node if node.op_type == "Conv"]
    written.graph.output.extend(onnx.ValueInfoProto(name=conv.input[0]) for conv in convs[1:])
    onnx.save(written, "probed.onnx")
    inputs = ort_run("probed.onnx", samples)[1:]
    levels = [x * table[conv.name][0] for x, conv in zip(inputs, convs[1:], strict=True)]
    assert [x.min() < 0 and x.max() == 127 for x in levels] == [True, True, True, False]
    for conv in convs:
        weights = stored[conv.input[1]]
        levels = weights * table[f"{conv.name}_param_0"].reshape(-1, 1, 1, 1)
        np.testing.assert_allclose(levels, np.rint(levels), atol=1e-3)


def test_mnn_gets_zero_points_with_its_float_model():
    model = library.quantize(relu_net(), noise(16, 3, 9, 9), platform="mnn")

    def zero_points(path):
        layers = json.loads(path.read_text())["algo"][0]["quant_params"]["layer"]
        return [layer["input"][0]["zero_point"] for layer in layers]

    assert not any(zero_points(write(model, "mnn-compression", "alone.json")))
    assert -127 in zero_points(write(model, "mnn-compression", "float.onnx", "pair.json"))


@pytest.mark.parametrize(
    ("format", "given", "wanted"),
    [
        ("tensorrt-cache", "onnxruntime", "tensorrt"),
        ("ncnn-table", "onnxruntime", "ncnn"),
        ("ncnn-table", "tensorrt", "ncnn"),
        ("mnn-scales", "openvino", "mnn"),
        ("mnn-compression", "onnxruntime", "mnn"),
        ("mnn-compression", "ncnn", "mnn"),
    ],
)
def test_a_format_that_cannot_hold_the_configs_names_the_platform(format, given, wanted):
    Path("out").write_text("earlier")
    with pytest.raises(library.Error, match=f"out: .*platform {given} .*set platform={wanted}"):
        write(quantized(given), format)
    assert Path("out").read_text() == "earlier"


@pytest.mark.parametrize("groups", ["[activation]\nbits=16", "[activation]\nper-channel=true"])
@pytest.mark.parametrize("format", SCALE_FORMATS[:-1])
def test_nor_does_a_users_platform_slip_through(format, groups):
    base = QCore.Exporter.find(format, None).get_platform()
    with pytest.raises(library.Error, match=f"set platform={base}"):
        write(quantized(key_file(f"[platform]\nbased-on={base}\n{groups}")), format)


@pytest.mark.parametrize("format", SCALE_FORMATS[:-1])
def test_models_without_scales_are_refused(format):
    net = branching_net()
    with pytest.raises(library.Error, match="quantize the model first"):
        write(library.load(net), format)
    with pytest.raises(library.Error, match="without weights-only"):
        write(library.quantize(net, weights_only=QCore.WeightsOnly.INT8), format)


@pytest.mark.parametrize("format", SCALE_FORMATS[:-1])
def test_a_loaded_file_gives_the_scales_of_a_fresh_model(format):
    fresh = quantized(QCore.Exporter.find(format, None).get_platform())
    loaded = library.load(library.save(fresh, "int8.onnx"))
    texts = [write(model, format, "out.json").read_text() for model in (loaded, fresh)]

    assert texts[0] == texts[1]
    with pytest.raises(library.Error, match="quantized already"):
        write(loaded, format, "float.onnx", "scales")


def test_a_loaded_file_gives_the_same_values_to_ppq():
    fresh = quantized("onnxruntime")
    loaded = library.load(library.save(fresh, "int8.onnx"))
    roots = [json.loads(write(model, "ppq-json").read_text()) for model in (loaded, fresh)]

    assert list(roots[0]["values"].values()) == list(roots[1]["values"].values()) != []


def test_a_loaded_file_finds_its_layers_in_a_param_file():
    loaded = library.load(library.save(quantized("ncnn"), "int8.onnx"))
    np.testing.assert_equal(ncnn_table(PARAM, loaded), ncnn_table(PARAM))


def test_scales_alone_cannot_stand_for_a_tuned_model():
    samples = noise(64, 3, 12, 12)
    platform = key_file("[platform]\nbased-on=ncnn\n[weight]\nbits=3")
    model = library.quantize(branching_net(), samples, platform=platform, effort=QCore.Effort.HIGH)

    with pytest.raises(library.Error, match="set effort=fast"):
        write(model, "ncnn-table")


def test_nor_for_a_loaded_file_that_was_equalized():
    file = onnx.load(library.save(quantized("tensorrt"), "int8.onnx"))
    file.metadata_props.add(key="qcore.gains:stem_relu", value="1,2,1,1,1,1,1,1")
    onnx.save(file, "int8.onnx")

    with pytest.raises(library.Error, match="set effort=fast"):
        write(library.load("int8.onnx"), "tensorrt-cache")


def test_wrong_options_and_locations():
    model = quantized("tensorrt")
    with pytest.raises(library.Error, match="'heder' is unknown; the known ones are header"):
        write(model, "tensorrt-cache", heder="")
    with pytest.raises(library.Error, match="no second file"):
        write(model, "onnx", "out.onnx", "out.json")
    with pytest.raises(library.Error, match="a file of its own"):
        write(model, "ppq-json", "out", "./out")


@pytest.mark.parametrize("format", SCALE_FORMATS)
def test_dead_filters_have_finite_positive_scales(format):
    net = one_conv([[0, 0], [1e-25, 0], [1, 2]], [0.5, 0.5, 0.5])
    platform = QCore.Exporter.find(format, None).get_platform()
    model = quantized(platform, net, noise(2, 2, 1, 9))
    text = write(model, format, "out.json").read_text().lower()

    assert all(0 < scale < 1 for scale in port(model, "conv", "weight").get_scales())
    assert [word for word in ("inf", "nan", "null") if word in text] == []


def test_exporting_changes_nothing():
    model = quantized("mnn")
    before = write(model, "onnx").read_bytes()
    for format in ["onnx-float", "qcal", "mnn-scales", "mnn-compression", "ppq-json"]:
        assert write(model, format, "a").read_bytes() == write(model, format, "b").read_bytes()
    assert write(model, "onnx").read_bytes() == before
