"""qcore opt, and the .nb files that it writes."""

import library
import lite_file
import numpy as np
import pytest
from paddle_programs import Program, generate_weights, op_types
from support import data, ort_run, qcore, relative_error


def kernels(path):
    return [op.attrs[lite_file.KERNEL] for op in lite_file.read(path)[0]]


def test_mobilenet_v1_has_the_published_sizes(tmp_path):
    generate_weights(data("paddle/graph-only/mobilenet_v1/__model__"), tmp_path / "mobilenet_v1")
    line = """opt --model_dir=mobilenet_v1 --optimize_out_type=naive_buffer
        --optimize_out=mobilenet_v1_int8_opt --valid_targets=arm --quant_model=true
        --quant_type=QUANT_INT8"""

    def size(command):
        qcore(*command.split(), cwd=tmp_path)
        return (tmp_path / "mobilenet_v1_int8_opt.nb").stat().st_size

    assert size(line) <= 4.3 * 2**20
    assert size(line.replace("QUANT_INT8", "QUANT_INT16")) <= 8.3 * 2**20
    assert 16.5e6 < size(line.replace("=true", "=false")) < 17.5e6


def test_mobilenet_v2_gets_int8_kernels(tmp_path):
    photos = [data("images/calib"), "--num-buffers", 8, "--preset", "inception"]
    folder = tmp_path / "mobilenet_v2_quant"
    qcore("quantize", data("models/mobilenet_v2.onnx"), *photos, "--format", "paddle", "-o", folder)
    line = """opt --model_dir=./mobilenet_v2_quant --optimize_out_type=naive_buffer
        --optimize_out=mobilenet_v2_quant --valid_targets=arm --prefer_int8_kernel=true"""
    qcore(*line.split(), cwd=tmp_path)

    path = folder.with_suffix(".nb")
    layers = [tag for tag in kernels(path) if "conv2d/" in tag or tag.startswith("fc/")]
    assert len(layers) == 53 and all(tag.endswith("/4/2/1") for tag in layers)
    printed = [
        qcore("run", model, photos[0], "--num-buffers", 2).stdout for model in (path, folder)
    ]
    assert printed[0] == printed[1]


def test_integers_pass_between_layers(tmp_path, network, images):
    model = library.quantize(network.save(tmp_path / "float"), images, platform="paddle")
    path = library.save(model, tmp_path / "net.nb")
    calib = "calib/fp32_to_int8/4/2/1"
    assert kernels(path) == [
        "feed/def/1/4/2",
        calib,
        "conv2d/fp32_out/4/2/1",
        calib,
        "depthwise_conv2d/int8_out/4/2/1",
        "conv2d/fp32_out/4/2/1",
        "elementwise_add/def/4/1/1",
        "pool2d/def/4/1/1",
        calib,
        "fc/fp32out/4/2/1",
        "fetch/def/1/4/2",
    ]
    ops, parameters = lite_file.read(path)
    assert all(list(op.attrs) == sorted(op.attrs) for op in ops)
    assert [ops[2].attrs["act_type"], ops[4].attrs["act_type"]] == ["relu6", "relu"]
    assert ops[4].attrs["Output0_scale"] == ops[5].attrs["Input0_scale"]
    assert [ops[3].attrs["scale"]] == ops[4].attrs["Input0_scale"]
    assert ops[4].inputs["Input"] == ops[3].outputs["Out"]
    weights = parameters[ops[9].inputs["W"][0]] * np.array(ops[9].attrs["W0_scale"])
    assert relative_error(weights, list(network.parameters.values())[-1]) < 1 / 250
    assert relative_error(library.run(path, images)[0], library.run(model, images)[0]) < 0.005
    refused = qcore(
        "opt", f"--model_dir={path}", "--optimize_out=x", "--valid_targets=x86", status=1
    )
    assert "format paddle" in refused.stderr


def test_fusions(tmp_path, images):
    random, p = np.random.default_rng(0), Program()
    x = p.feed(-1, 3, 8, 8)
    for kind, shape in ("conv2d", (3, 3, 1, 1)), ("depthwise_conv2d", (3, 1, 1, 1)):
        inputs = {"Input": x, "Filter": p.parameter(random.normal(size=shape))}
        x = p.op("hard_swish", p.op(kind, inputs, "Output", groups=3 // shape[1]))
    y = p.op("scale", p.op("scale", x, scale=2.0, bias=1.0), scale=-3.0, bias=0.5)
    x = p.op("relu", p.op("elementwise_add", {"X": x, "Y": y}))
    x = p.op("matmul_v2", {"X": x, "Y": p.parameter(random.normal(size=(8, 4)))})
    p.fetch(p.op("relu", p.op("elementwise_add", {"X": x, "Y": p.parameter([1, 2, 3, 4])})))
    model = library.load(p.save(tmp_path / "float"))

    path = library.save(model, tmp_path / "net.nb")
    assert [op.type for op in lite_file.read(path)[0][1:-1]] == [
        "conv2d",
        "depthwise_conv2d",
        "hard_swish",
        "scale",
        "fusion_elementwise_add_activation",
        "fc",
    ]
    assert relative_error(library.run(path, images)[0], library.run(model, images)[0]) < 1e-5


def test_x86_lacks_some_kernels(tmp_path):
    p = Program()
    p.fetch(p.op("erf", p.feed(1, 4)))
    flags = [f"--model_dir={p.save(tmp_path)}", "--optimize_out=out", "--valid_targets=x86"]
    assert "erf only on arm" in qcore("opt", *flags, status=1, cwd=tmp_path).stderr


@pytest.mark.parametrize(("bits", "limit"), [(8, 0.02), (16, 1e-4)])
def test_weights_only_for_x86(tmp_path, network, images, bits, limit):
    source = network.save(tmp_path / "float", "graph.bin", "numbers.bin")
    files = ["--model_file", source / "graph.bin", "--param_file", source / "numbers.bin"]
    flags = ["--quant_model", "true", f"-quant_type=QUANT_INT{bits}", "--valid_targets=x86,host"]
    qcore("opt", *files, *flags, "--optimize_out", tmp_path / "net")

    ops, parameters = lite_file.read(tmp_path / "net.nb")
    assert ops[1].attrs[lite_file.KERNEL] == "conv2d/def/2/1/1"
    assert ops[1].attrs["quantize_weight_bits"] == bits
    assert parameters[ops[1].inputs["Filter"][0]].dtype == f"int{bits}"
    (expected,) = library.run(network.save(tmp_path / "usual"), images)
    assert 0 < relative_error(library.run(tmp_path / "net.nb", images)[0], expected) < limit


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("fastestdet", {}),
        ("ppocr_v2_cls", {"width": "192", "height": "48"}),
        ("selfie_segmentation", {}),
    ],
)
def test_onnx_models_keep_their_meaning(tmp_path, name, size):
    source = data(f"models/{name}.onnx")
    x = library.preprocess(source, min(data("images/faces").iterdir()), preset="unit", **size)
    path = library.save(library.load(source), tmp_path / "net.nb")
    assert relative_error(library.run(path, x)[0], ort_run(source, x)[0]) < 1e-4


def test_protobuf_output(tmp_path, network, images):
    source, folder = network.save(tmp_path / "float"), tmp_path / "out"
    qcore(
        "opt", f"--model_dir={source}", f"--optimize_out={folder}", "--optimize_out_type=protobuf"
    )
    assert "fc" in op_types(folder / "model") and (folder / "params").exists()
    assert np.array_equal(library.run(folder, images), library.run(source, images))


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--valid_targets=opencl,arm", "Paddle-Lite's own opt"),
        ("--enable_fp16=true", "Paddle-Lite's own opt"),
        ("--quant_type=INT4", "QUANT_INT16 or QUANT_INT8"),
        ("--quant_model=perhaps", "true or false"),
        ("--model_file=model", "--param_file"),
        ("--optimize_out=", "--optimize_out is missing"),
        ("--colour=red", "no flag --colour=red"),
    ],
)
def test_wrong_flags(tmp_path, flag, words):
    result = qcore("opt", "--model_dir=net", "--optimize_out=out", flag, status=2, cwd=tmp_path)
    assert words in result.stderr
