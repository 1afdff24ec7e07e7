"""Reading files as people have them, and as they get damaged."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

CONV = "(float[N,3,5,5] x) => (float[N,2,3,3] y) { c = Conv(x, w, b)  y = Relu(c) }"
WEIGHTS = {"w": (2, 3, 3, 3), "b": (2,)}


def save_external(model, path, location="weights.bin"):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(copy, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(location)
    path.write_bytes(model.SerializeToString())


def assert_runs_like(tool, path, model):
    inputs = tool.noise(model)
    np.testing.assert_allclose(
        tool.run(path, inputs)[0], tool.reference(model, inputs)[0], atol=1e-5
    )


def test_unknown_opset(tool):
    assert "opset 30; only 1 to 29" in tool.error(tool.parse(CONV, 30, **WEIGHTS))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = Relu(ghost)", "tensor 'ghost' is not defined"),
        ("y = Relu(x)  y = Neg(x)", "tensor 'y' is defined twice"),
        ("a = Add(x, y)  y = Relu(a)", "cycle"),
        ("a = Relu(x)", "tensor 'y' is not defined"),
    ],
)
def test_broken_graph(tool, body, cause):
    message = tool.error(tool.parse(f"(float[4] x) => (float[4] y) {{ {body} }}"))
    assert message.startswith(str(tool.source))
    assert cause in message


def test_files_that_are_not_models(tool):
    whole = tool.parse(CONV, **WEIGHTS).SerializeToString()
    for contents, cause in (b"", "empty"), (b"<html>", "not an ONNX"), (whole[:200], "cut short"):
        tool.source.write_bytes(contents)
        assert f"{tool.source}: " in tool.error(tool.source)
        assert cause in tool.error(tool.source)
    assert "absent.onnx: cannot be read" in tool.error(tool.folder / "absent.onnx")
    assert "it is a folder" in tool.error(tool.folder)


def test_weights_of_the_wrong_size(tool):
    model = tool.parse(CONV, **WEIGHTS)
    model.graph.initializer[0].raw_data = bytes(12)
    assert "tensor 'w'" in tool.error(model)


def test_nodes_out_of_order_and_weights_listed_as_inputs(tool):
    model = tool.parse(CONV, **WEIGHTS)
    model.graph.node.reverse()
    model.graph.input.insert(0, helper.make_tensor_value_info("b", TensorProto.FLOAT, [2]))
    assert [port.name for port in tool.check(model).graph.input] == ["x"]


@pytest.mark.parametrize(
    "dtype",
    ["?", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"],
)
def test_elements_listed_by_type(tool, dtype):
    values = np.array([0, 1, 100, -3]).astype(dtype)
    model = tool.parse("(float[4] x) => (float[4] y) { c = Cast<to=1>(k)  y = Add(x, c) }")
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("k", kind, [4], values))
    assert not model.graph.initializer[0].raw_data
    (result,) = tool.run(model, [np.zeros(4, np.float32)])
    np.testing.assert_array_equal(result, values.astype(np.float32))


def test_float16_is_widened(tool):
    text = """(float16[N,3,5,5] x) => (float16[N,2,3,3] y) {
        wide = Cast<to=1>(x)  narrow = Cast<to=10>(wide)  c = Conv(narrow, w, b)  y = Relu(c) }"""
    weights = np.random.default_rng(0).standard_normal((2, 3, 3, 3)).astype(np.float16)
    weights[1] *= np.float16(1e-6)
    bias = np.float16([60000, 0])
    exact = tool.parse(CONV, w=weights.astype(np.float32), b=bias.astype(np.float32))
    inputs = tool.noise(exact)
    (result,) = tool.run(tool.parse(text, w=weights, b=bias), inputs, "write", tool.result)
    np.testing.assert_allclose(result, tool.reference(exact, inputs)[0], rtol=1e-5, atol=1e-11)
    assert tool.ops(onnx.load(tool.result)) == "Conv Relu"


def test_uint8_input_and_several_inputs(tool):
    text = """(uint8[N,3,5,5] x, float[N,3,4,4] z, float[N,2] v)
        => (float[N,2,3,3] y, float[N,2] u) {
        f = Cast<to=1>(x)  unit = Div(f, top)  y = Conv(unit, w, b)
        c = Conv(z, w)  p = ReduceMean<axes=[2,3], keepdims=0>(c)  u = Add(p, v) }"""
    model = tool.parse(text, **WEIGHTS, top=255.0)
    inputs = [np.arange(150, dtype=np.uint8).reshape(2, 3, 5, 5), *tool.noise(model)[1:]]
    assert tool.check(model, inputs).graph.input == model.graph.input


def test_metadata_is_kept(tool):
    model = tool.parse(CONV, **WEIGHTS)
    helper.set_model_props(model, {"names": "{0: 'café'}", "author": ""})
    entries = [(entry.key, entry.value) for entry in tool.check(model).metadata_props]
    assert entries == [("author", ""), ("names", "{0: 'café'}")]


@pytest.mark.parametrize("location", ["weights.bin", "sub folder/weights.bin"])
def test_external_data_is_found_beside_the_model(tool, location):
    model = tool.parse(CONV, **WEIGHTS)
    path = save_external(model, tool.folder / "net" / "model.onnx", location)
    assert_runs_like(tool, path, model)
    tool.call("model.onnx", cwd=path.parent)


def test_external_data_in_a_cache_of_links(tool):
    model = tool.parse(CONV, **WEIGHTS)
    blobs = save_external(model, tool.folder / "blobs" / "model.onnx").parent
    for name, blob in ("model.onnx", "1"), ("weights.bin", "2"):
        (tool.folder / "snapshot").mkdir(exist_ok=True)
        (tool.folder / "snapshot" / name).symlink_to((blobs / name).rename(blobs / blob))
    assert_runs_like(tool, tool.folder / "snapshot" / "model.onnx", model)


def test_external_data_missing_or_short(tool):
    path = save_external(tool.parse(CONV, **WEIGHTS), tool.source)
    weights = tool.folder / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "'weights.bin' is cut short" in tool.error(path)
    weights.unlink()
    assert "'weights.bin' cannot be read" in tool.error(path)


def test_external_data_stays_inside_the_folder(tool):
    path = save_external(tool.parse(CONV, **WEIGHTS), tool.folder / "net" / "model.onnx")
    outside = (path.parent / "weights.bin").rename(tool.folder / "net.bin")
    (path.parent / "link.bin").symlink_to(outside)
    for location in "../net.bin", outside, "link.bin":
        relocate(path, location)
        assert "outside the model's folder" in tool.error(path)


def test_damaged_bytes_never_crash(tool):
    text = """(float[1,3,5,5] x) => (float[1,?] y)
        <int64[8] pads = {0,0,1,1,0,0,1,1}, int64[2] picks = {0,3}, int64[2] rows = {1,-1}> {
        p = Pad(x, pads)  c = Conv<strides=[2,2]>(p, w, b)  r = Resize(c, "", scales)
        t = Transpose<perm=[0,2,3,1]>(r)  g = Gather<axis=1>(t, picks)  y = Reshape(g, rows) }"""
    model = tool.parse(text, w=(2, 3, 1, 1), b=(2,), scales=[1, 1, 2.0, 2])
    tool.feed(tool.noise(model))
    whole, random, statuses = model.SerializeToString(), np.random.default_rng(0), set()
    for place in range(len(whole)):
        tool.source.write_bytes(
            whole[:place] + bytes([random.choice([0, 1, 5, 255])]) + whole[place + 1 :]
        )
        statuses.add(tool.call(tool.source, "optimize", "run", tool.folder, status=None).returncode)
    assert statuses == {0, 1}


def test_quantization_nodes_do_not_count_against_the_limit(tool):
    """Otherwise a model within the limit could quantize to a file that is past it."""
    model = tool.parse("(float[2] t0) => (float[2] y) { y = Neg(t102000) }", scale=0.5)
    ops = ["Abs", "QuantizeLinear", "DequantizeLinear"]
    for i in range(102_000):
        inputs = [f"t{i}", "scale"] if i % 3 else [f"t{i}"]
        model.graph.node.append(onnx.helper.make_node(ops[i % 3], inputs, [f"t{i + 1}"]))
    tool.call(model, "write", tool.result)
    assert len(onnx.load(tool.result).graph.node) == 102_001
